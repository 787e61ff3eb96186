/* A cluster's principal axis, and the moments along and across it. One thread takes a cluster. */
#ifndef CP_MOMENTS_AXIS_H
#define CP_MOMENTS_AXIS_H

#include "moments/jacobi.h"
#include "moments/totals.h"

/* Finds the least |eigenvalue| and two eigenvectors of the matrix in `shape`. */
CP_DEVICE void axis_diagonalise(double *shape, size_t stride) {
    const double matrix[6] = {shape[0],          shape[stride],     shape[2 * stride],
                              shape[3 * stride], shape[4 * stride], shape[5 * stride]};
    double values[3], u[3], v[3], w[3];
    axis_eigenvectors(matrix, values, u, v, w);
    shape[SHAPE_FLATNESS * stride] = cp_min(cp_abs(values[0]), cp_min(cp_abs(values[1]), cp_abs(values[2])));
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        shape[(SHAPE_VECTORS + k) * stride] = u[k];
        shape[(SHAPE_VECTORS + 3 + k) * stride] = v[k];
    }
}

CP_DEVICE double axis_dot(const double a[3], const double b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

CP_DEVICE void axis_cross(const double a[3], const double b[3], double product[3]) {
    product[0] = a[1] * b[2] - a[2] * b[1];
    product[1] = a[2] * b[0] - a[0] * b[2];
    product[2] = a[0] * b[1] - a[1] * b[0];
}

/* The eigenvector, of either sign, at the smallest angle to `towards`. */
CP_DEVICE void axis_nearest(const double *shape, size_t stride, const double towards[3], double nearest[3]) {
    double vectors[3][3], best = -1;
    CP_UNROLL
    for (uint32_t k = 0; k < 6; k++)
        vectors[k / 3][k % 3] = shape[(SHAPE_VECTORS + k) * stride];
    axis_cross(vectors[0], vectors[1], vectors[2]);
    CP_UNROLL
    for (uint32_t i = 0; i < 3; i++) {
        const double along = axis_dot(vectors[i], towards), sign = along < 0 ? -1 : 1;
        CP_UNROLL
        for (uint32_t k = 0; k < 3; k++)
            nearest[k] = i == 0 || cp_abs(along) > best ? sign * vectors[i][k] : nearest[k];
        best = cp_max(best, cp_abs(along));
    }
}

/* The angle between two unit vectors, and their differences in polar angle and azimuth. */
CP_DEVICE void axis_deltas(const double c[3], const double u[3], double deltas[3]) {
    double normal[3];
    axis_cross(u, c, normal);
    const double c_rho = cp_sqrt(c[0] * c[0] + c[1] * c[1]), u_rho = cp_sqrt(u[0] * u[0] + u[1] * u[1]);
    const double c_x = c_rho > 0 ? c[0] : 1, u_x = u_rho > 0 ? u[0] : 1; /* along the beam, phi is 0 */
    deltas[0] = cp_atan2(cp_sqrt(axis_dot(normal, normal)), axis_dot(c, u));
    deltas[1] = cp_atan2(c_rho * u[2] - c[2] * u_rho, c[2] * u[2] + c_rho * u_rho);
    deltas[2] = cp_atan2(c[1] * u_x - c_x * u[1], c_x * u_x + c[1] * u[1]);
}

/* The second moments along and across `axis`. They follow from the matrix, so the members are not read again. */
CP_DEVICE void axis_widths(const moments_state *self, cp_event event, uint32_t cluster, const double axis[3]) {
    const moment_sums_const sums = moment_sums_read(event, self->sums);

    const double *const m = sums.spread + 6 * (size_t)cluster, *const centre = sums.centre + 3 * (size_t)cluster;
    const double turned[3] = {m[0] * axis[0] + m[3] * axis[1] + m[4] * axis[2],
                              m[3] * axis[0] + m[1] * axis[1] + m[5] * axis[2],
                              m[4] * axis[0] + m[5] * axis[1] + m[2] * axis[2]};
    const uint32_t positives = sums.positives[cluster];
    const double along = positives > 1 ? cp_max(axis_dot(turned, axis), 0) : 0;
    const double across = positives > 1 ? cp_max((m[0] + m[1] + m[2]) * axis_dot(axis, axis) - along, 0) : 0;
    double rest[2] = {across * sums.positive[cluster], along * sums.positive[cluster]}, leading[2] = {0, 0};
    for (uint32_t i = 0; i < 2 && positives > 2; i++) {
        const moment_cell *const cell = &self->cell[sums.leading_cell[2 * (size_t)cluster + i]];
        const double e = sums.leading_energy[2 * (size_t)cluster + i];
        const double d[3] = {(double)cell->x - centre[0], (double)cell->y - centre[1], (double)cell->z - centre[2]};
        double normal[3];
        axis_cross(d, axis, normal);
        const double r2 = axis_dot(normal, normal), lambda = axis_dot(d, axis),
                     length = cp_max(lambda, self->min_longitudinal);
        rest[0] = cp_max(rest[0] - e * r2, 0);
        rest[1] = cp_max(rest[1] - e * lambda * lambda, 0);
        leading[0] += e * cp_max(r2, self->min_lateral * self->min_lateral);
        leading[1] += e * length * length;
    }
    const moment_columns out = moment_columns_write(event, self->columns);
    moment_put(out.second_r, cluster, across);
    moment_put(out.second_lambda, cluster, along);
    moment_put(out.lateral, cluster, positives > 2 ? moment_ratio(rest[0], rest[0] + leading[0]) : 0);
    moment_put(out.longitudinal, cluster, positives > 2 ? moment_ratio(rest[1], rest[1] + leading[1]) : 0);
}

CP_DEVICE void axis_moments(const moments_state *self, cp_event event, uint32_t cluster) {
    const moment_sums sums = moment_sums_write(event, self->sums);
    double *const shape = sums.shape + cluster;
    const double *const stored = sums.centre + 3 * (size_t)cluster;
    const double centre[3] = {stored[0], stored[1], stored[2]};
    double axis[3], principal[3] = {0, 0, 0}, deltas[3] = {0, 0, 0};
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++)
        axis[k] = self->has_direction ? self->direction[k] : centre[k] - self->origin[k];
    const double scale = moment_ratio(1, cp_sqrt(axis_dot(axis, axis)));
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++)
        axis[k] *= scale;
    if (sums.positives[cluster] > 2 && shape[SHAPE_FLATNESS * (size_t)sums.capacity] >= 1e-6 && scale != 0) {
        axis_nearest(shape, sums.capacity, axis, principal);
        axis_deltas(axis, principal, deltas);
        CP_UNROLL
        for (uint32_t k = 0; k < 3; k++)
            axis[k] = deltas[0] < self->max_axis_angle ? principal[k] : axis[k];
    }

    axis_widths(self, event, cluster, axis);
    const moment_columns out = moment_columns_write(event, self->columns);
    moment_put(out.delta_alpha, cluster, deltas[0]);
    moment_put(out.delta_theta, cluster, deltas[1]);
    moment_put(out.delta_phi, cluster, deltas[2]);
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++)
        shape[(SHAPE_AXIS + k) * (size_t)sums.capacity] = axis[k];
    if (self->fronts.count) {
        shape[SHAPE_ETA * (size_t)sums.capacity] =
            cp_asinh(centre[2] / cp_sqrt(centre[0] * centre[0] + centre[1] * centre[1]));
        shape[SHAPE_PHI * (size_t)sums.capacity] = cp_atan2(centre[1], centre[0]);
    }
    moment_put(out.center_lambda, cluster, 0);
}

CP_KERNEL_AS(moments_finish, moments_state, CP_SHAPE_WIDE, 32, 0) {
    const moment_sums sums = moment_sums_write(event, self->sums);
    const uint32_t count = self->wants_axis ? cp_rows(event, self->clusters) : 0;
    CP_FOR (team, cluster, cp_rows(event, self->clusters))
        totals_of_cluster(self, event, cluster);
    CP_INDEPENDENT
    CP_FOR (team, cluster, count)
        axis_diagonalise(sums.shape + cluster, sums.capacity);
    CP_FOR (team, cluster, count)
        axis_moments(self, event, cluster);
}

/* A team of `lanes` for each cluster: center_lambda. */
CP_DEVICE void moments_depths(const moments_state *self, cp_event event, cp_team lanes) {
    const moment_sums_const sums = moment_sums_read(event, self->sums);
    const size_t stride = sums.capacity, count = cp_rows(event, self->clusters);
    const double *const etas = sums.shape + SHAPE_ETA * stride, *const phis = sums.shape + SHAPE_PHI * stride;
    CP_FOR_TEAMS (lanes, cluster, (uint32_t)count) {
        if (CP_SERIAL && cluster + 4 < count) {
            front_prefetch(self->fronts, etas[cluster + 4], phis[cluster + 4], false);
            front_prefetch(self->fronts, etas[cluster + 2], phis[cluster + 2], true);
        }
        const front_sampling *const covering = front_covering(self->fronts, etas[cluster]);
        if (!covering || !sums.positives[cluster])
            continue;
        const front_sampling front = *covering;
        const front_nearest nearest = front_search(&front, lanes, etas[cluster], phis[cluster]);
        const double *const axis = sums.shape + SHAPE_AXIS * stride + cluster;
        const double a[3] = {axis[0], axis[stride], axis[2 * stride]};
        if (lanes.rank == 0 && nearest.point != CP_NONE)
            moment_put(moment_columns_write(event, self->columns).center_lambda, cluster,
                       front_distance(&front, nearest.point, sums.centre + 3 * (size_t)cluster, a));
    }
}

/* In a batch, one thread for each cluster wastes the least. */
CP_KERNEL_AS(moments_depth, moments_state, CP_SHAPE_WIDE, 64, 0) {
    moments_depths(self, event, cp_split(team, 1));
}

#endif
