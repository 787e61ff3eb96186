/* The calorimeter's front, for center_lambda: an exact search for the nearest cell of a sampling in eta and phi.
 *
 * A sampling's cells are binned on a grid, with a row for each step in phi. The part of a row that lies within a disc
 * is one run of memory. The search takes the rows outwards from the point, and the disc shrinks with each nearer cell.
 */
#ifndef CP_MOMENTS_FRONT_H
#define CP_MOMENTS_FRONT_H

#include <calopipe/clusters.h>

typedef struct __attribute__((aligned(16))) front_point {
    float eta, phi;
    uint32_t cell;
    float depth; /* its dr in the barrel, and otherwise its dz */
} front_point;

typedef struct front_sampling {
    double covers[2][2]; /* least and greatest eta, for the cells with eta >= 0 and for the others */
    double least_eta, columns_per_eta, row_height;
    double radius;         /* of the first disc: one that usually holds a cell */
    const uint32_t *first; /* point of each bin */
    const front_point *points;
    uint32_t rows, columns;
    bool barrel;
} front_sampling;

typedef struct moment_fronts {
    const front_sampling *sampling; /* in order of preference */
    uint32_t count;
} moment_fronts;

typedef struct front_nearest {
    double distance; /* squared */
    uint32_t cell;   /* CP_NONE while the distance is only the disc's */
    float depth;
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
    for (uint32_t i = first[front_column(front, eta - reach)], end = first[front_column(front, eta + reach) + 1];
         i < end; i++) {
        const front_point at = front->points[i];
        const double deta = (double)at.eta - eta, dphi = cp_delta_phi((double)at.phi, phi);
        const double distance = deta * deta + dphi * dphi;
        const bool nearer =
            (distance < best->distance) | ((distance == best->distance) & (at.cell + 1 > best->cell + 1));
        best->distance = cp_min(distance, best->distance);
        best->cell = nearer ? at.cell : best->cell;
        best->depth = nearer ? at.depth : best->depth;
    }
}

/* The sampling has at least one cell. */
CP_DEVICE front_nearest front_search(const front_sampling *front, double eta, double phi) {
    const uint32_t rows = front->rows, home = front_row(front, phi);
    const double height = front->row_height, above = phi + CP_PI - home * height;
    front_nearest best = {0, CP_NONE, 0};
    for (uint32_t doublings = 0; best.cell == CP_NONE && doublings < 64; doublings++) {
        best.distance =
            front->radius * front->radius * (double)((uint64_t)1 << doublings) * (double)((uint64_t)1 << doublings);
        for (uint32_t step = 0; step <= rows / 2; step++) {
            const double behind = ((double)step - 1) * height;
            if (step > 1 && behind * behind > best.distance + 1e-9)
                break;
            front_search_row(front, home + step - (home + step < rows ? 0 : rows), step * height - above, eta, phi,
                             &best);
            if (step)
                front_search_row(front, home - step + (home >= step ? 0 : rows), behind + above, eta, phi, &best);
        }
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

/* The distance along the axis `a` from the centre `c` to the front face of a cell at `x`, or 0 if the line misses. */
CP_DEVICE double front_distance(bool barrel, const double x[3], double depth, const double c[3], const double a[3]) {
    if (!barrel)
        return a[2] != 0 ? cp_abs((x[2] - ((x[2] > 0) - (x[2] < 0)) * depth / 2 - c[2]) / a[2]) : 0;
    const double radius = cp_sqrt(x[0] * x[0] + x[1] * x[1]) - depth / 2;
    const double square = a[0] * a[0] + a[1] * a[1], half = a[0] * c[0] + a[1] * c[1];
    const double discriminant = half * half - square * (c[0] * c[0] + c[1] * c[1] - radius * radius);
    return square > 0 && discriminant > 0 ? cp_abs(cp_abs(half) - cp_sqrt(discriminant)) / square : 0;
}

static inline float front_width(const float *widths, uint32_t cell) {
    return widths ? widths[cell] : 0;
}

/* Notes the eta that a sampling covers, and chooses about two bins for each cell. Returns the number of cells. */
static inline uint32_t front_lay_out(const cp_geometry *geometry, uint32_t sampling, front_sampling *front) {
    double least = CP_INFINITY, most = -CP_INFINITY, diagonals = 0;
    uint32_t count = 0;
    front->covers[0][0] = front->covers[1][0] = least;
    front->covers[0][1] = front->covers[1][1] = most;
    for (uint32_t cell = 0; cell < geometry->cells; cell++) {
        if (geometry->sampling[cell] != sampling)
            continue;
        const double eta = (double)cp_finite_eta(geometry->eta[cell]),
                     width = (double)front_width(geometry->deta, cell);
        double *const covers = front->covers[eta < 0];
        covers[0] = cp_min(covers[0], eta - width / 2);
        covers[1] = cp_max(covers[1], eta + width / 2);
        least = cp_min(least, eta);
        most = cp_max(most, eta);
        diagonals += cp_max(width, (double)front_width(geometry->dphi, cell));
        count++;
    }
    const double span = count ? most - least : 0, bins = 2.0 * count + 1;
    const double side = cp_max(cp_sqrt(2 * CP_PI * span / bins), 2 * CP_PI / bins);
    front->rows = 1 + (uint32_t)(CP_PI / side);
    front->columns = 1 + (uint32_t)(2 * span / side);
    front->least_eta = least;
    front->columns_per_eta = 2 / side;
    front->row_height = 2 * CP_PI / front->rows;
    front->radius = cp_max(side, cp_min(0.6 * diagonals / (count + 1), 1));
    return count;
}

static inline size_t front_bin(const front_sampling *front, front_point point) {
    return (size_t)front_row(front, cp_wrap_phi((double)point.phi)) * front->columns +
           front_column(front, (double)point.eta);
}

static inline int front_index_sampling(cp_context *context, uint32_t sampling, bool barrel, front_sampling *front) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    const size_t count = front_lay_out(geometry, sampling, front), bins = (size_t)front->rows * front->columns;
    uint32_t *const first = (uint32_t *)cp_alloc(context, bins + 1, sizeof *first);
    front_point *const points = (front_point *)cp_alloc(context, count + 1, sizeof *points);
    front_point *const loose = (front_point *)cp_temporary(context, count + 1, sizeof *loose);
    if (!first || !points || !loose)
        return CP_ERROR;
    for (uint32_t cell = 0, i = 0; cell < geometry->cells; cell++)
        if (geometry->sampling[cell] == sampling) {
            const front_point point = {cp_finite_eta(geometry->eta[cell]), geometry->phi[cell], cell,
                                       front_width(barrel ? geometry->dr : geometry->dz, cell)};
            first[front_bin(front, loose[i++] = point)]++;
        }
    for (size_t bin = 0; bin < bins; bin++)
        first[bin + 1] += first[bin];
    for (size_t i = 0; i < count; i++)
        points[--first[front_bin(front, loose[i])]] = loose[i];
    front->barrel = barrel;
    front->first = (const uint32_t *)cp_upload(context, first, (bins + 1) * sizeof *first);
    front->points = (const front_point *)cp_upload(context, points, (count + 1) * sizeof *points);
    return CP_OK;
}

/* In `setup`. Returns CP_OK, or fails the callback. */
static inline int front_setup(cp_context *context, const cp_samplings *barrel, const cp_samplings *endcap,
                              moment_fronts *fronts) {
    const uint32_t samplings = cp_get_geometry(context)->samplings;
    front_sampling *const list = (front_sampling *)cp_alloc(context, 2 * (size_t)samplings, sizeof *list);
    if (!list)
        return CP_ERROR;
    for (uint32_t side = 0; side < 2; side++) {
        const cp_samplings *const set = side ? endcap : barrel;
        for (uint32_t entry = 0; entry < set->entries; entry++)
            for (uint32_t sampling = 0; sampling < samplings; sampling++)
                if (cp_has_sampling(set, sampling) && set->entry[sampling] == entry &&
                    front_index_sampling(context, sampling, side == 0, &list[fronts->count++]))
                    return CP_ERROR;
    }
    fronts->sampling = (const front_sampling *)cp_upload(context, list, 2 * (size_t)samplings * sizeof *list);
    return CP_OK;
}

#endif
