/* Builds, in `setup`, the grids that front.h searches. */
#ifndef CP_MOMENTS_FRONT_INDEX_H
#define CP_MOMENTS_FRONT_INDEX_H

#include "moments/front.h"
#include <calopipe/tools.h>

static inline float front_width(const float *widths, uint32_t cell) {
    return widths ? widths[cell] : 0;
}

static inline uint64_t front_place(const cp_geometry *geometry, uint32_t cell) {
    return (uint64_t)cp_float_bits(geometry->eta[cell]) << 32 | cp_float_bits(geometry->phi[cell]);
}

/* Lists the cells that a search can find: of those at one eta and phi, as in a tower, it always takes the last. */
static inline uint32_t *front_list_cells(cp_context *context, uint32_t sampling, uint32_t *count) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    size_t room = 1;
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        room += geometry->sampling[cell] == sampling;
    uint32_t *const cells = (uint32_t *)cp_alloc(context, 3 * room, sizeof *cells);
    *count = 0;
    for (uint32_t cell = geometry->cells; cells && cell-- > 0;) {
        if (geometry->sampling[cell] != sampling)
            continue;
        uint32_t *const seen = cells + room; /* a hash table of cells, counted from 1 */
        const uint64_t place = front_place(geometry, cell);
        size_t slot = ((place ^ place >> 29) * 0x9E3779B97F4A7C15u >> 32) % (2 * room);
        while (seen[slot] && front_place(geometry, seen[slot] - 1) != place)
            slot = (slot + 1) % (2 * room);
        if (!seen[slot]) {
            seen[slot] = cell + 1;
            cells[(*count)++] = cell;
        }
    }
    return cells;
}

/* Notes the eta that a sampling covers, and chooses about two bins for each of its `points`. */
static inline void front_lay_out(const cp_geometry *geometry, uint32_t sampling, uint32_t points,
                                 front_sampling *front) {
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
    const double span = count ? most - least : 0, bins = 2.0 * points + 1;
    const double side = cp_max(cp_sqrt(2 * CP_PI * span / bins), 2 * CP_PI / bins);
    front->rows = 1 + (uint32_t)(CP_PI / side);
    front->columns = 1 + (uint32_t)(2 * span / side);
    front->least_eta = least;
    front->columns_per_eta = 2 / side;
    front->row_height = 2 * CP_PI / front->rows;
    front->radius = cp_max(side, cp_min(0.6 * diagonals / (count + 1), 1));
}

static inline size_t front_bin(const cp_geometry *geometry, const front_sampling *front, uint32_t cell) {
    return (size_t)front_row(front, cp_wrap_phi((double)geometry->phi[cell])) * front->columns +
           front_column(front, (double)cp_finite_eta(geometry->eta[cell]));
}

static inline double front_surface(const cp_geometry *geometry, uint32_t cell, bool barrel) {
    const double x = (double)geometry->x[cell], y = (double)geometry->y[cell], z = (double)geometry->z[cell];
    return barrel ? cp_sqrt(x * x + y * y) - (double)front_width(geometry->dr, cell) / 2
                  : z - ((z > 0) - (z < 0)) * (double)front_width(geometry->dz, cell) / 2;
}

static inline int front_index_sampling(cp_context *context, uint32_t sampling, bool barrel, front_sampling *front) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    uint32_t count;
    const uint32_t *const listed = front_list_cells(context, sampling, &count);
    front_lay_out(geometry, sampling, count, front);
    const size_t room = (size_t)count + 1, bins = (size_t)front->rows * front->columns;
    uint32_t *const first = (uint32_t *)cp_alloc(context, bins + 1, sizeof *first);
    uint32_t *const cells = (uint32_t *)cp_alloc(context, room, sizeof *cells);
    front_point *const points = (front_point *)cp_alloc(context, room, sizeof *points);
    double *const surface = (double *)cp_alloc(context, room, sizeof *surface);
    if (!listed || !first || !cells || !points || !surface)
        return CP_ERROR;
    for (uint32_t i = 0; i < count; i++)
        first[front_bin(geometry, front, listed[i])]++;
    for (size_t bin = 0; bin < bins; bin++)
        first[bin + 1] += first[bin];
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t cell = listed[i], point = --first[front_bin(geometry, front, cell)];
        cells[point] = cell;
        points[point].eta = cp_finite_eta(geometry->eta[cell]);
        points[point].phi = geometry->phi[cell];
        surface[point] = front_surface(geometry, cell, barrel);
    }
    front->barrel = barrel;
    front->first = (const uint32_t *)cp_upload(context, first, (bins + 1) * sizeof *first);
    front->cell = (const uint32_t *)cp_upload(context, cells, room * sizeof *cells);
    front->points = (const front_point *)cp_upload(context, points, room * sizeof *points);
    front->surface = (const double *)cp_upload(context, surface, room * sizeof *surface);
    return CP_OK;
}

/* `user` has the barrel's samplings and the end-caps'. */
static inline int front_build(void *value, const void *user, cp_context *context) {
    moment_fronts *const fronts = (moment_fronts *)value;
    const uint32_t samplings = cp_get_geometry(context)->samplings;
    front_sampling *const list = (front_sampling *)cp_alloc(context, 2 * (size_t)samplings, sizeof *list);
    if (!list)
        return CP_ERROR;
    for (uint32_t side = 0; side < 2; side++) {
        const cp_samplings *const set = (const cp_samplings *)user + side;
        for (uint32_t entry = 0; entry < set->entries; entry++)
            for (uint32_t sampling = 0; sampling < samplings; sampling++)
                if (cp_has_sampling(set, sampling) && set->entry[sampling] == entry &&
                    front_index_sampling(context, sampling, side == 0, &list[fronts->count++]))
                    return CP_ERROR;
    }
    fronts->sampling = (const front_sampling *)cp_upload(context, list, 2 * (size_t)samplings * sizeof *list);
    return CP_OK;
}

/* In `setup`. Returns CP_OK, or fails the callback. */
static inline int front_setup(cp_context *context, const cp_samplings *barrel, const cp_samplings *endcap,
                              moment_fronts *fronts) {
    const cp_samplings sets[] = {*barrel, *endcap};
    uint64_t key = 0;
    for (size_t i = 0; i < CP_LENGTH(sets); i++)
        key = cp_digest(cp_digest(key, sets[i].bits, sizeof sets[i].bits), sets[i].entry, 256);
    return CP_SHARE(context, NULL, key, front_build, sets, *fronts);
}

#endif
