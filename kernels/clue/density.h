/* CLUE's first step: the local density of each hit. */
#ifndef CP_CLUE_DENSITY_H
#define CP_CLUE_DENSITY_H

#include "lanes.h"

/* The neighbours come in any order, so their terms are added as whole numbers of a unit: 2^-DENSITY_BITS of the hit's
 * own energy, far below the rounding of the result. If the sum may not fit, the largest term sets the unit instead. */
enum { DENSITY_BITS = 34, SAFE_DENSITY_BITS = 31 };

typedef struct density_sums {
    double rounder[LANES]; /* added to a term, it leaves the number of units in the low bits */
    uint64_t total[LANES];
    float largest[LANES];
    uint32_t neighbours[LANES];
    uint32_t near; /* see the table `densities` */
} density_sums;

/* For the unit that is `bits` below `size`. */
CP_DEVICE double rounder_for(float size, uint32_t bits) {
    const uint64_t exponent = (cp_float_bits(size) >> 23 & 255) + (1023 - 127) - bits;
    return CP_ROUNDER * cp_bits_double(exponent << 52);
}

/* Whether each term is below 2^50 units, and their sum below 2^62. */
CP_DEVICE bool sum_fits(const density_sums *sums, uint32_t k) {
    const float terms = (float)(int32_t)(sums->neighbours[k] > 4096 ? sums->neighbours[k] : 4096);
    return (double)(sums->largest[k] * terms) < 512 * sums->rounder[k];
}

/* Weights below exp(-87) count as that. */
CP_DEVICE float curved_weight(const clue_state *self, float square) {
    const float distance = __builtin_sqrtf(square);
    const float power = self->kernel == GAUSSIAN ? -distance * distance / self->fall : -self->fall * distance;
    return self->amplitude * cp_exp_normalf(cp_maxf(power, -87));
}

CP_DEVICE void add_neighbours(const clue_state *self, const cp_point_grid *grid, bool flat, const centres *own,
                              density_sums *sums) {
    const float limit = self->density_reach.square;
    uint32_t offered = 0, bit = 1;
    sums->near = 0;
    FOR_LANES (k) {
        sums->total[k] = sums->neighbours[k] = 0;
        sums->largest[k] = 0;
    }
    CP_FOR_NEARBY_ALL (grid, own->first, own->last, 1, walk, j) {
        const cp_spot other = cp_spot_at(grid, j);
        const float flat_term = self->amplitude * other.value;
        offered++;
        FOR_LANES (k) {
            const float square = cp_square_distance(grid, &walk, centre_in(own, k), other);
            const bool near = (square <= limit) & (j - own->first != k);
            const float term = !near ? 0 : flat ? flat_term : curved_weight(self, square) * other.value;
            sums->neighbours[k] += near;
            if (!CP_SERIAL && near)
                sums->near |= bit;
            sums->largest[k] = cp_maxf(sums->largest[k], cp_absf(term));
            sums->total[k] += cp_double_bits((double)term + sums->rounder[k]);
        }
        bit <<= 1;
    }
    FOR_LANES (k)
        sums->total[k] -= offered * cp_double_bits(sums->rounder[k]);
}

CP_DEVICE void find_densities_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind, bool flat) {
    const cp_point_grid grid = cp_view_grid(event, &self->space, kind);
    const densities result = densities_write(event, self->densities);
    CP_FOR (team, group, (grid.points + LANES - 1) / LANES) {
        centres own;
        density_sums sums;
        load_centres(&own, &grid, group);
        FOR_LANES (k)
            sums.rounder[k] = rounder_for(own.value[k], DENSITY_BITS);
        for (uint32_t attempt = 0, unfit = 1; attempt < 2 && unfit; attempt++) {
            add_neighbours(self, &grid, flat, &own, &sums);
            unfit = 0;
            for (uint32_t k = 0; attempt == 0 && k <= own.last - own.first; k++)
                if (!sum_fits(&sums, k)) {
                    sums.rounder[k] = rounder_for(sums.largest[k], SAFE_DENSITY_BITS);
                    unfit++;
                }
        }
        for (uint32_t k = 0; k <= own.last - own.first; k++) {
            const double unit = cp_bits_double(((cp_double_bits(sums.rounder[k]) >> 52) - 52) << 52);
            const float density = (float)((double)own.value[k] + (double)(int64_t)sums.total[k] * unit);
            const cp_point point = {{own.at[0][k], own.at[1][k], own.at[2][k]}, density};
            ((cp_point *)result.point)[own.first + k] = point;
        }
        if (!CP_SERIAL)
            result.near[group] = sums.near;
    }
}

/* A thread sums the density of each point. Each usual case has its own copy of the loops. */
SEARCH_KERNEL(find_densities) {
    const uint32_t kind = self->space.kind;
    const bool flat = self->kernel == FLAT;
    if (kind == CP_PLANES && flat)
        find_densities_in(self, event, team, CP_PLANES, true);
    else if (kind == CP_VOLUME && flat)
        find_densities_in(self, event, team, CP_VOLUME, true);
    else if (flat)
        find_densities_in(self, event, team, CP_LAYERED_VOLUME, true);
    else
        find_densities_in(self, event, team, kind, false);
}

#endif
