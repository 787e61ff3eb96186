/* The calorimeter's front, for center_lambda: an exact search for the nearest cell of a sampling in eta and phi.
 *
 * A sampling's cells are binned on a grid, with a row for each step in phi. The part of a row that lies within a disc
 * is one run of memory. A team shares the rows. Each thread takes its own outwards from the point, and its disc
 * shrinks with each nearer cell.
 */
#ifndef CP_MOMENTS_FRONT_H
#define CP_MOMENTS_FRONT_H

#include <calopipe/clusters.h>

typedef struct __attribute__((aligned(8))) front_point {
    float eta, phi;
} front_point;

typedef struct front_sampling {
    double covers[2][2]; /* least and greatest eta, for the cells with eta >= 0 and for the others */
    double least_eta, columns_per_eta, row_height;
    double radius;         /* of the first disc: one that usually holds a cell */
    const uint32_t *first; /* point of each bin */
    const front_point *points;
    const uint32_t *cell;  /* of each point */
    const double *surface; /* the radius or z of its front face */
    uint32_t rows, columns;
    bool barrel;
} front_sampling;

typedef struct moment_fronts {
    const front_sampling *sampling; /* in order of preference */
    uint32_t count;
} moment_fronts;

typedef struct front_nearest {
    double distance; /* squared */
    uint32_t point;  /* CP_NONE while the distance is only the disc's */
} front_nearest;

CP_INLINE uint32_t front_column(const front_sampling *front, double eta) {
    return (uint32_t)cp_min(cp_max((eta - front->least_eta) * front->columns_per_eta, 0), front->columns - 1);
}

CP_INLINE uint32_t front_row(const front_sampling *front, double phi) {
    return (uint32_t)cp_min(cp_max((phi + CP_PI) / front->row_height, 0), front->rows - 1);
}

/* Looks at the cells of a row that may be nearer than `best`. The row is at least `gap` away in phi. */
CP_DEVICE void front_search_row(const front_sampling *front, uint32_t row, double gap, double eta, double phi,
                                front_nearest *best) {
    const double clear = cp_max(gap - 1e-9, 0), room = best->distance - clear * clear;
    if (room < 0)
        return;
    const double reach = (double)cp_sqrtf((float)room) * 1.000001 + 1e-9;
    const uint32_t *const first = front->first + (size_t)row * front->columns;
    const uint32_t end = first[front_column(front, eta + reach) + 1];
    for (uint32_t begin = first[front_column(front, eta - reach)]; begin < end; begin += CP_AT_ONCE) {
        double distance[CP_AT_ONCE];
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            const front_point at = front->points[begin + k < end ? begin + k : begin];
            const double deta = (double)at.eta - eta, dphi = cp_delta_phi((double)at.phi, phi);
            distance[k] = begin + k < end ? deta * deta + dphi * dphi : CP_INFINITY;
        }
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            if (__builtin_expect(distance[k] == best->distance, 0) &&
                (best->point == CP_NONE || front->cell[begin + k] > front->cell[best->point]))
                best->point = begin + k;
            best->point ^= (best->point ^ (begin + k)) & (0 - (uint32_t)(distance[k] < best->distance));
            best->distance = cp_min(distance[k], best->distance);
        }
    }
}

/* The nearest of the threads' points, and of equals that of the largest cell. */
CP_DEVICE front_nearest front_agree(const front_sampling *front, cp_team team, front_nearest own) {
    if (team.size == 1)
        return own;
    const uint64_t nearness = own.point == CP_NONE ? 0 : ~cp_double_bits(own.distance);
    const bool nearest = cp_team_max64(team, nearness) == nearness && nearness;
    own.point =
        (uint32_t)cp_team_max64(team, nearest ? (uint64_t)front->cell[own.point] << 32 | (own.point + 1) : 0) - 1;
    return own;
}

/* One team finds the nearest point. The sampling has at least one cell. */
CP_DEVICE front_nearest front_search(const front_sampling *front, cp_team team, double eta, double phi) {
    const uint32_t rows = front->rows, home = front_row(front, phi);
    const double height = front->row_height, above = phi + CP_PI - home * height;
    front_nearest best = {0, CP_NONE};
    for (uint32_t doublings = 0; best.point == CP_NONE && doublings < 64; doublings++) {
        const double radius = front->radius * (double)((uint64_t)1 << doublings);
        best.distance = radius * radius;
        CP_FOR_RANKS (team, turn, rows + 1) {
            const uint32_t step = (turn + 1) / 2;
            const double behind = ((double)step - 1) * height;
            if (step > 1 && behind * behind > best.distance + 1e-9)
                break;
            const uint32_t row = turn % 2 ? home + step : home + rows - step;
            front_search_row(front, row - (row < rows ? 0 : rows), turn % 2 ? step * height - above : behind + above,
                             eta, phi, &best);
        }
        best = front_agree(front, team, best);
    }
    return best;
}

/* The first front sampling that covers an eta, or NULL. */
CP_DEVICE const front_sampling *front_covering(moment_fronts fronts, double eta) {
    for (const front_sampling *front = fronts.sampling; front < fronts.sampling + fronts.count; front++)
        if ((eta >= front->covers[0][0] && eta <= front->covers[0][1]) ||
            (eta >= front->covers[1][0] && eta <= front->covers[1][1]))
            return front;
    return NULL;
}

/* For the CPU, some clusters before the search: fetches the bins around a point, and later their cells. */
CP_DEVICE void front_prefetch(moment_fronts fronts, double eta, double phi, bool cells) {
    const front_sampling *const front = front_covering(fronts, eta);
    if (!front)
        return;
    const uint32_t home = front_row(front, phi), column = front_column(front, eta);
    for (uint32_t row = home < 2 ? 0 : home - 2; row < home + 3 && row < front->rows; row++) {
        const uint32_t *const bin = &front->first[(size_t)row * front->columns + column];
        CP_PREFETCH(bin);
        if (cells) {
            CP_PREFETCH(&front->points[*bin - (*bin < 8 ? 0 : 8)]);
            CP_PREFETCH(&front->points[*bin]);
            CP_PREFETCH(&front->surface[*bin]);
        }
    }
}

/* The distance along the axis `a` from the centre `c` to a point's front face, or 0 if the line misses it. */
CP_DEVICE double front_distance(const front_sampling *front, uint32_t point, const double c[3], const double a[3]) {
    if (!front->barrel)
        return a[2] != 0 ? cp_abs((front->surface[point] - c[2]) / a[2]) : 0;
    const double radius = front->surface[point];
    const double square = a[0] * a[0] + a[1] * a[1], half = a[0] * c[0] + a[1] * c[1];
    const double discriminant = half * half - square * (c[0] * c[0] + c[1] * c[1] - radius * radius);
    return square > 0 && discriminant > 0 ? cp_abs(cp_abs(half) - cp_sqrt(discriminant)) / square : 0;
}

#endif
