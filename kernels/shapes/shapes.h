/* The tables and kernels of shapes. Only members of positive energy have weight in a mean. */
#ifndef CP_SHAPES_SHAPES_H
#define CP_SHAPES_SHAPES_H

#include <calopipe/clusters.h>
#include <calopipe/sum.h>
#include <moments/jacobi.h>

#define SHOWERS_COLUMNS(X) X(uint32_t, seed_hit, 1, CP_NEVER_NONE, "", "a row of the hits")
CP_TABLE(showers, SHOWERS_COLUMNS)

#define SHARES_COLUMNS(X)                                       \
    X(uint32_t, cluster, 1, CP_ROW_INDEX, "", "its cluster")    \
    X(uint32_t, hit, 1, CP_NEVER_NONE, "", "a row of the hits") \
    X(float, weight, 1, 0, "", "the hit's share in that cluster")
CP_TABLE(shares, SHARES_COLUMNS)

#define DEPOSITS_COLUMNS(X)                             \
    X(float, x, 1, 0, "mm", "position")                 \
    X(float, y, 1, 0, "mm", "position")                 \
    X(float, z, 1, 0, "mm", "position")                 \
    X(float, energy, 1, 0, "MeV", "may be negative")    \
    X(int32_t, layer, 1, CP_OPTIONAL, "", "any number") \
    X(float, time, 1, CP_OPTIONAL, "ns", "not finite if it is unknown")
CP_TABLE(deposits, DEPOSITS_COLUMNS)

#define SHAPES_COLUMNS(X)                                                                               \
    X(uint32_t, n_hits, 1, 0, "", "number of members")                                                  \
    X(float, center_x, 1, 0, "mm", "energy-weighted centre of the positive members")                    \
    X(float, center_y, 1, 0, "mm", "likewise")                                                          \
    X(float, center_z, 1, 0, "mm", "likewise")                                                          \
    X(float, log_x, 1, 0, "mm", "centre with logarithmic weights")                                      \
    X(float, log_y, 1, 0, "mm", "likewise")                                                             \
    X(float, log_z, 1, 0, "mm", "likewise")                                                             \
    X(float, axis_x, 1, 0, "", "unit vector along the largest spread, pointing away from the origin")   \
    X(float, axis_y, 1, 0, "", "likewise")                                                              \
    X(float, axis_z, 1, 0, "", "likewise")                                                              \
    X(float, length, 1, 0, "mm", "root mean square distance from the centre along the axis")            \
    X(float, width, 1, 0, "mm", "root mean square distance from the axis")                              \
    X(float, thickness, 1, 0, "mm", "root mean square distance from the centre along the least spread") \
    X(int32_t, first_layer, 1, 0, "", "least layer of a member, if the hits have layers")               \
    X(int32_t, last_layer, 1, 0, "", "the largest")                                                     \
    X(float, time, 1, 0, "ns", "mean time, weighted by the squared energy, if the hits have times")     \
    X(float, second_time, 1, 0, "ns^2", "its variance")
CP_TABLE(shape_columns, SHAPES_COLUMNS)

#define SPREADS_COLUMNS(X)                                     \
    X(uint32_t, first, 1, 0, "", "the cluster's first member") \
    X(double, matrix, 6, 0, "", "second moments about the centre: xx, yy, zz, xy, xz and yz")
CP_TABLE(spreads, SPREADS_COLUMNS)

typedef struct shapes_state {
    float log_weight_offset, log_radius;
    cp_table clusters, members, hits, shapes, spreads;
} shapes_state;

CP_KERNEL(find_members, shapes_state) {
    const shares_const shares = shares_read(event, self->members);
    const cp_members_const members = {shares.cluster, NULL, NULL, shares.rows, shares.capacity};
    cp_member_ranges(team, members, cp_rows(event, self->clusters), spreads_write(event, self->spreads).first);
}

/* One cluster's members, and what the first pass over them finds. */
typedef struct shower {
    deposits_const hits;
    const uint32_t *hit;
    const float *weight;
    uint32_t size, leader; /* the row of the hit that gives the most energy; of equals, the first */
    double energy, centre[3], time;
} shower;

CP_DEVICE double energy_of(const shower *own, uint32_t i) {
    return (double)own->weight[i] * (double)own->hits.energy[own->hit[i]];
}

CP_DEVICE void offset_of(const shower *own, uint32_t row, const double from[3], double offset[3]) {
    offset[0] = (double)own->hits.x[row] - from[0];
    offset[1] = (double)own->hits.y[row] - from[1];
    offset[2] = (double)own->hits.z[row] - from[2];
}

CP_DEVICE void position_of(const shower *own, uint32_t row, double position[3]) {
    const double origin[3] = {0, 0, 0};
    offset_of(own, row, origin, position);
}

CP_DEVICE bool is_timed(const shower *own, uint32_t row) {
    return own->hits.time && cp_finitef(own->hits.time[row]);
}

/* Finds the leading hit, and writes the first and last layer. A cluster without members is led by its seed. */
CP_DEVICE void find_extremes(cp_team team, shower *own, uint32_t seed, shape_columns out, uint32_t cluster) {
    const uint32_t sign = 0x80000000u; /* flipping it orders signed numbers as unsigned ones */
    uint32_t key = CP_NONE, leader = seed, low = CP_NONE, high = 0;
    CP_FOR_RANKS (team, i, own->size) {
        const uint32_t descending = ~cp_order_key((float)energy_of(own, i));
        const uint32_t layer = own->hits.layer ? (uint32_t)own->hits.layer[own->hit[i]] ^ sign : sign;
        leader = descending < key ? own->hit[i] : leader;
        key = descending < key ? descending : key;
        low = layer < low ? layer : low;
        high = layer > high ? layer : high;
    }
    own->leader = cp_team_argmin(team, key, leader);
    low = cp_team_min(team, low);
    high = cp_team_max(team, high);
    if (team.rank == 0 && out.first_layer) {
        out.first_layer[cluster] = own->size ? (int32_t)(low ^ sign) : 0;
        out.last_layer[cluster] = own->size ? (int32_t)(high ^ sign) : 0;
    }
}

/* Without positive energy, the centre is at the leading hit and the time is 0. */
CP_DEVICE void find_centre(cp_team team, shower *own) {
    double sums[6], leader[3];
    position_of(own, own->leader, leader);
    CP_SUM (team, sums, terms, i, own->size) {
        const double energy = cp_max(energy_of(own, i), 0);
        double offset[3];
        offset_of(own, own->hit[i], leader, offset);
        CP_UNROLL
        for (uint32_t k = 0; k < 3; k++)
            terms[k] += energy * offset[k];
        terms[3] += energy;
        if (is_timed(own, own->hit[i])) {
            terms[4] += energy * energy;
            terms[5] += energy * energy * (double)own->hits.time[own->hit[i]];
        }
    }
    own->energy = sums[3];
    own->time = sums[4] > 0 ? sums[5] / sums[4] : 0;
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++)
        own->centre[k] = leader[k] + (sums[3] > 0 ? sums[k] / sums[3] : 0);
}

/* Writes the second moments in space and in time. */
CP_DEVICE void find_spread(cp_team team, const shower *own, double *matrix, float *second_time) {
    double sums[8];
    CP_SUM (team, sums, terms, i, own->size) {
        const double energy = cp_max(energy_of(own, i), 0);
        double d[3];
        offset_of(own, own->hit[i], own->centre, d);
        terms[0] += energy * d[0] * d[0];
        terms[1] += energy * d[1] * d[1];
        terms[2] += energy * d[2] * d[2];
        terms[3] += energy * d[0] * d[1];
        terms[4] += energy * d[0] * d[2];
        terms[5] += energy * d[1] * d[2];
        if (is_timed(own, own->hit[i])) {
            const double late = (double)own->hits.time[own->hit[i]] - own->time;
            terms[6] += energy * energy;
            terms[7] += energy * energy * late * late;
        }
    }
    if (team.rank != 0)
        return;
    CP_UNROLL
    for (uint32_t k = 0; k < 6; k++)
        matrix[k] = own->energy > 0 ? sums[k] / own->energy : 0;
    if (second_time)
        *second_time = sums[6] > 0 ? (float)(sums[7] / sums[6]) : 0;
}

/* If no member has a logarithmic weight, this is the plain centre, or with a radius the leading hit. */
CP_DEVICE void find_log_centre(const shapes_state *self, cp_team team, const shower *own, double centre[3]) {
    const double reach = self->log_radius > 0 ? (double)self->log_radius * (double)self->log_radius : CP_INFINITY;
    double sums[4], leader[3];
    position_of(own, own->leader, leader);
    CP_SUM (team, sums, terms, i, own->size) {
        const double energy = energy_of(own, i);
        double d[3];
        offset_of(own, own->hit[i], leader, d);
        if (!(energy > 0) || d[0] * d[0] + d[1] * d[1] + d[2] * d[2] > reach)
            continue;
        const double weight = cp_max((double)self->log_weight_offset + cp_log(energy / own->energy), 0);
        CP_UNROLL
        for (uint32_t k = 0; k < 3; k++)
            terms[k] += weight * d[k];
        terms[3] += weight;
    }
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++)
        centre[k] = sums[3] > 0 ? leader[k] + sums[k] / sums[3] : self->log_radius > 0 ? leader[k] : own->centre[k];
}

/* A few lanes go over each cluster's members, and write all but its axis and widths. */
CP_KERNEL(sum_members, shapes_state) {
    const showers_const clusters = showers_read(event, self->clusters);
    const shares_const members = shares_read(event, self->members);
    const shape_columns out = shape_columns_write(event, self->shapes);
    const spreads spread = spreads_write(event, self->spreads);
    const cp_team lanes = cp_split(team, CP_SUM_LANES);
    CP_FOR_TEAMS (lanes, c, clusters.rows) {
        const uint32_t first = spread.first[c];
        shower own = {deposits_read(event, self->hits),
                      members.hit + first,
                      members.weight + first,
                      spread.first[c + 1] - first,
                      0,
                      0,
                      {0, 0, 0},
                      0};
        double log_centre[3];
        find_extremes(lanes, &own, clusters.seed_hit[c], out, c);
        find_centre(lanes, &own);
        find_spread(lanes, &own, spread.matrix + 6 * (size_t)c, out.second_time ? out.second_time + c : NULL);
        find_log_centre(self, lanes, &own, log_centre);
        if (lanes.rank != 0)
            continue;
        out.n_hits[c] = own.size;
        out.center_x[c] = (float)own.centre[0];
        out.center_y[c] = (float)own.centre[1];
        out.center_z[c] = (float)own.centre[2];
        out.log_x[c] = (float)log_centre[0];
        out.log_y[c] = (float)log_centre[1];
        out.log_z[c] = (float)log_centre[2];
        if (out.time)
            out.time[c] = (float)own.time;
    }
}

/* A thread finds each cluster's axis. Without any spread, that is the direction of the centre, or else of z. */
CP_KERNEL(find_axes, shapes_state) {
    const shape_columns out = shape_columns_write(event, self->shapes);
    const double *const matrices = spreads_read(event, self->spreads).matrix;
    CP_FOR (team, c, cp_rows(event, self->clusters)) {
        const double centre[3] = {(double)out.center_x[c], (double)out.center_y[c], (double)out.center_z[c]};
        const double range = cp_sqrt(centre[0] * centre[0] + centre[1] * centre[1] + centre[2] * centre[2]);
        double values[3], u[3], v[3], w[3], axis[3], outwards = 0;
        axis_eigenvectors(matrices + 6 * (size_t)c, values, u, v, w);
        const double most = cp_max(values[0], cp_max(values[1], values[2]));
        CP_UNROLL
        for (uint32_t k = 0; k < 3; k++) {
            const double principal = values[0] == most ? u[k] : values[1] == most ? v[k] : w[k];
            axis[k] = most > 0 ? principal : range > 0 ? centre[k] / range : k == 2;
            outwards += axis[k] * centre[k];
        }
        const double sign = outwards < 0 ? -1 : 1;
        out.axis_x[c] = (float)(sign * axis[0]);
        out.axis_y[c] = (float)(sign * axis[1]);
        out.axis_z[c] = (float)(sign * axis[2]);
        out.length[c] = (float)cp_sqrt(cp_max(most, 0));
        out.width[c] = (float)cp_sqrt(cp_max(values[0] + values[1] + values[2] - most, 0));
        out.thickness[c] = (float)cp_sqrt(cp_max(cp_min(values[0], cp_min(values[1], values[2])), 0));
    }
}

#endif
