/* The search for parents on the CPU, for a vector's worth of points at once. */
#ifndef CP_CLUE_PARENTS_IN_LANES_H
#define CP_CLUE_PARENTS_IN_LANES_H

#include "lanes.h"
#include "parents.h"

/* For each lane: how far it searches, and the best point so far. */
typedef struct choices {
    float radius[LANES], distance[LANES];
    uint32_t point[LANES];
} choices;

/* Ties are rare, and inlining this would slow the usual way. */
static __attribute__((noinline)) choice settle_tie(family all, uint32_t i, float size) {
    const radius within = {size, cp_square_limit(size)};
    return choose_within(&all, i, within);
}

/* Chooses for the lanes `from` to `to` without a branch, and leaves only ties of densities to settle_tie. A lane
 * with a negative radius keeps its choice. */
CP_DEVICE void choose_together(const family *all, const centres *own, uint32_t from, uint32_t to, float widest,
                               choices *best) {
    const cp_point_grid *const grid = &all->grid;
    const uint32_t tiles = cp_tiles_within(grid->space, widest);
    float least[LANES], density[LANES];
    uint32_t chosen[LANES], tied[LANES];
    FOR_LANES (k) {
        least[k] = best->radius[k];
        density[k] = -CP_INFINITYF;
        chosen[k] = CP_NONE;
        tied[k] = 0;
    }
    CP_FOR_NEARBY_ALL (grid, own->first + from, own->first + to, tiles, walk, j) {
        const cp_spot other = cp_spot_at(grid, j);
        FOR_LANES (k) {
            const float root = __builtin_sqrtf(cp_square_distance(grid, &walk, centre_in(own, k), other));
            const float distance = (other.value >= own->value[k]) & (j - own->first != k) ? root : CP_INFINITYF;
            const bool as_near = distance == least[k];
            const bool better = (distance < least[k]) | (as_near & (other.value > density[k]));
            tied[k] |= as_near & (other.value == density[k]);
            chosen[k] = cp_either(better, j, chosen[k]);
            density[k] = either_float(better, other.value, density[k]);
            least[k] = cp_minf(distance, least[k]);
        }
    }
    for (uint32_t k = from; k <= to; k++) {
        if (best->radius[k] < 0)
            continue;
        best->point[k] = chosen[k];
        best->distance[k] = least[k];
        if (tied[k] || density[k] == own->value[k]) {
            const choice exact = settle_tie(*all, own->first + k, best->radius[k]);
            best->point[k] = exact.point;
            best->distance[k] = __builtin_sqrtf(exact.square);
        }
    }
}

/* Most parents are near, so the search widens step by step, for the lanes that have found none within their reach. In a
 * plane, the first step is cheaper to leave out. */
CP_DEVICE void choose_parents(const clue_state *self, const family *all, const centres *own, const bool *dense,
                              choices *best) {
    uint32_t open = (2u << (own->last - own->first)) - 1;
    float step = all->grid.kind == CP_PLANES ? 2 * self->density_reach.size : self->density_reach.size;
    while (open) {
        float widest = 0;
        for (uint32_t k = 0; k < LANES; k++) {
            best->radius[k] = either_float(open >> k & 1, cp_minf(step, reach_of(self, dense[k]).size), -1);
            widest = cp_maxf(widest, best->radius[k]);
        }
        choose_together(all, own, (uint32_t)__builtin_ctz(open), 31 - (uint32_t)__builtin_clz(open), widest, best);
        for (uint32_t k = 0; k < LANES; k++)
            open &= ~((uint32_t)((best->point[k] != CP_NONE) | (step >= reach_of(self, dense[k]).size)) << k);
        step *= 2;
    }
}

CP_DEVICE void find_parents_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind) {
    const family all = view_family(self, event, kind);
    const uint32_t *const link = cp_hit_links_read(event, self->builder.links).link;
    CP_FOR (team, group, (all.grid.points + LANES - 1) / LANES) {
        centres own;
        choices best = {{0}, {0}, {0}};
        bool dense[LANES] = {false};
        load_centres(&own, &all.grid, group);
        for (uint32_t i = own.first; i <= own.last; i++) {
            CP_PREFETCH(&link[all.grid.row[i]]);
            dense[i - own.first] = is_dense(self, &all, i);
        }
        choose_parents(self, &all, &own, dense, &best);
        for (uint32_t k = 0; k <= own.last - own.first; k++)
            decide(self, event, &all, own.first + k, dense[k], best.point[k], best.distance[k]);
    }
}

CP_KERNEL(find_parents, clue_state) {
    begin_decisions(self, event, team);
    IN_EACH_KIND(find_parents_in, self, event, team);
}

static inline void launch_parents(const clue_state *self, cp_context *context, uint32_t rows) {
    CP_LAUNCH(context, find_parents, self, rows);
}

#endif
