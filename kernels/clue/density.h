/* CLUE's first step: the local density of each hit. */
#ifndef CP_CLUE_DENSITY_H
#define CP_CLUE_DENSITY_H

#include "state.h"

/* The neighbours come in any order, so their terms are added as integers. The unit is 2^-DENSITY_BITS of the hit's own
 * energy, far below the rounding of the result. If the sum may not fit, the unit follows the largest term instead. */
enum { DENSITY_BITS = 36, SAFE_DENSITY_BITS = 31 };
#define LARGEST_SUM 0x1p62f

typedef struct density_sum {
    uint64_t total;
    float largest;
    uint32_t offered;
} density_sum;

/* The power of two that gives `size` so many bits before the point. */
CP_DEVICE float scale_for(float size, uint32_t bits) {
    const uint32_t exponent = cp_float_bits(size) >> 23 & 255;
    return cp_bits_float((254 + bits - (exponent > bits + 1 ? exponent : bits + 1)) << 23);
}

CP_DEVICE float curved_weight(const clue_state *self, float square) {
    const float distance = cp_sqrtf(square);
    return self->amplitude *
           cp_expf(self->kernel == GAUSSIAN ? -distance * distance / self->fall : -self->fall * distance);
}

CP_DEVICE density_sum add_neighbours(const clue_state *self, const cp_point_grid *grid, bool flat, uint32_t i,
                                     float scale) {
    density_sum sum = {0, 0, 0};
    CP_FOR_RUNS (grid, i, cp_ball(self->radius), walk) {
        sum.offered += walk.end - walk.first;
        for (uint32_t j = walk.first; j < walk.end; j++) {
            const cp_point other = grid->point[j];
            const float square = cp_square_distance(grid, &walk, other, j);
            const bool near = square <= self->square_radius;
            if (!flat && !near)
                continue;
            const float weight = j == i ? 1 : flat ? self->amplitude : curved_weight(self, square);
            const float term = cp_bits_float(cp_either(near, cp_float_bits(weight * other.value), 0));
            sum.largest = cp_maxf(sum.largest, cp_absf(term));
            sum.total += (uint64_t)(int64_t)cp_minf(cp_maxf(term * scale, -LARGEST_SUM), LARGEST_SUM);
        }
    }
    return sum;
}

CP_DEVICE void find_densities_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind, bool flat) {
    const cp_point_grid grid = cp_view_grid(event, &self->space, kind);
    cp_point *const result = (cp_point *)densities_write(event, self->densities).point;
    CP_FOR (team, i, grid.points) {
        cp_point point = grid.point[i];
        float scale = scale_for(point.value, DENSITY_BITS);
        for (bool safe = false;; safe = true) {
            const density_sum sum = add_neighbours(self, &grid, flat, i, scale);
            point.value = (float)(int64_t)sum.total * cp_bits_float((254u << 23) - cp_float_bits(scale));
            if (safe || sum.largest * scale * (float)sum.offered < LARGEST_SUM)
                break;
            scale = scale_for(sum.largest, SAFE_DENSITY_BITS);
        }
        result[i] = point;
    }
}

/* A thread sums the density of each point. */
CP_KERNEL(find_densities, clue_state) {
    if (self->kernel != FLAT)
        find_densities_in(self, event, team, self->space.kind, false);
    else if (self->space.kind == CP_PLANES)
        find_densities_in(self, event, team, CP_PLANES, true);
    else if (self->space.kind == CP_VOLUME)
        find_densities_in(self, event, team, CP_VOLUME, true);
    else
        find_densities_in(self, event, team, CP_LAYERED_VOLUME, true);
}

#endif
