/* CLUE's second step: each hit's nearest higher hit, its parent, and so its role. */
#ifndef CP_CLUE_PARENTS_H
#define CP_CLUE_PARENTS_H

#include "lanes.h"

/* Squares that differ by more than this factor have different roots. */
#define SAME_ROOT 0x1.00001p0f

/* In a plane the first search goes twice the density's radius, which is the usual reach. */
#define FIRST_PLANE_STEP 2.0f

/* For each lane: how far it searches, and the best point so far. */
typedef struct choices {
    float radius[LANES], distance[LANES];
    uint32_t point[LANES];
} choices;

CP_DEVICE float either_float(bool condition, float a, float b) {
    return cp_bits_float(cp_either(condition, cp_float_bits(a), cp_float_bits(b)));
}

/* Breaks a tie of densities: by the hits' identifiers if they have any, and then by their rows. */
CP_DEVICE bool is_later(const cp_point_grid *grid, const uint64_t *id, uint32_t point, uint32_t other) {
    const uint32_t a = grid->row[point], b = grid->row[other];
    return id && id[a] != id[b] ? id[a] > id[b] : a > b;
}

/* Finds the best of the higher points within lane k's radius: the nearest, then the densest, then the latest. */
CP_DEVICE void choose_alone(const cp_point_grid *grid, const uint64_t *id, const centres *own, uint32_t k,
                            choices *best) {
    const cp_spot centre = centre_in(own, k);
    const uint32_t i = own->first + k, tiles = cp_tiles_within(grid->space, best->radius[k]);
    float least = best->radius[k], bound = least * least * SAME_ROOT, density = 0;
    uint32_t chosen = CP_NONE;
    CP_FOR_NEARBY (grid, i, tiles, walk, j) {
        const cp_spot other = cp_spot_at(grid, j);
        const float square = cp_square_distance(grid, &walk, centre, other);
        if (!((square <= bound) & (other.value >= centre.value) & (j != i)))
            continue;
        if (other.value == centre.value && !(centre.value > 0 && is_later(grid, id, j, i)))
            continue;
        const float distance = __builtin_sqrtf(square);
        if (distance != least        ? distance < least
            : chosen == CP_NONE      ? true
            : other.value != density ? other.value > density
                                     : is_later(grid, id, j, chosen)) {
            chosen = j;
            least = distance;
            density = other.value;
            bound = square * SAME_ROOT;
        }
    }
    best->point[k] = chosen;
    best->distance[k] = least;
}

/* The same for the lanes `from` to `to` at once, without a branch. It leaves ties of densities to choose_alone. A lane
 * with a negative radius keeps its choice. */
CP_DEVICE void choose_together(const cp_point_grid *grid, const uint64_t *id, const centres *own, uint32_t from,
                               uint32_t to, float widest, choices *best) {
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
        if (tied[k] || density[k] == own->value[k])
            choose_alone(grid, id, own, k, best);
    }
}

/* Most parents are near, so the search widens step by step, for the lanes that have found none within their reach. */
CP_DEVICE void choose_parents(const clue_state *self, const cp_point_grid *grid, const uint64_t *id, const centres *own,
                              const float *reach, choices *best) {
    uint32_t open = (2u << (own->last - own->first)) - 1;
    for (float step = (grid->kind == CP_PLANES ? FIRST_PLANE_STEP : 1) * self->radius; open; step *= 2) {
        float widest = 0;
        for (uint32_t k = 0; k < LANES; k++) {
            best->radius[k] = open >> k & 1 ? cp_minf(step, reach[k]) : -1;
            widest = cp_maxf(widest, best->radius[k]);
        }
#if CP_SERIAL
        choose_together(grid, id, own, (uint32_t)__builtin_ctz(open), 31 - (uint32_t)__builtin_clz(open), widest, best);
#else
        choose_alone(grid, id, own, 0, best);
#endif
        for (uint32_t k = 0; k < LANES; k++)
            open &= ~((uint32_t)((best->point[k] != CP_NONE) | (step >= reach[k])) << k);
    }
}

CP_DEVICE void show_decision(const clue_state *self, cp_event event, uint32_t row, float density, uint32_t parent,
                             float distance, bool dense) {
    const decisions shown = decisions_write(event, self->decisions);
    if (shown.density)
        shown.density[row] = density;
    if (shown.distance)
        shown.distance[row] = parent != CP_NONE ? distance : CP_INFINITYF;
    if (shown.parent)
        shown.parent[row] = parent;
    if (shown.role)
        shown.role[row] = parent != CP_NONE ? FOLLOWER : dense ? SEED : OUTLIER;
}

CP_DEVICE void find_parents_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind) {
    cp_point_grid grid = cp_view_grid(event, &self->space, kind);
    grid.point = (const cp_point *)densities_read(event, self->densities).point;
    const cp_hit_view hits = cp_view_hits(event, &self->space.hits);
    const cp_hit_links links = cp_hit_links_write(event, self->builder.links);
    CP_FOR (team, group, (grid.points + LANES - 1) / LANES) {
        centres own;
        choices best = {{0}, {0}, {0}};
        bool dense[LANES] = {false};
        float reach[LANES] = {0};
        load_centres(&own, &grid, group);
        for (uint32_t k = 0; k <= own.last - own.first; k++) {
            const uint32_t row = grid.row[own.first + k];
            if (CP_SERIAL) {
                CP_PREFETCH(&links.link[row]);
                CP_PREFETCH(&links.tally[row]);
            }
            dense[k] = own.value[k] >= self->threshold * (hits.noise ? hits.noise[row] : 1);
            reach[k] = either_float(dense[k], self->seeding_reach, self->outlier_reach);
        }
        choose_parents(self, &grid, hits.id, &own, reach, &best);
        for (uint32_t k = 0; k <= own.last - own.first; k++) {
            const bool follows = best.point[k] != CP_NONE;
            const uint32_t row = grid.row[own.first + k];
            const uint32_t link = grid.row[cp_either(follows, best.point[k], own.first + k)];
            cp_link_hit(links, row, cp_either(follows | dense[k], link, CP_NONE));
            if (self->shows)
                show_decision(self, event, row, own.value[k], follows ? link : CP_NONE, best.distance[k], dense[k]);
        }
    }
    cp_link_unused_hits(team, links, &hits);
    CP_FOR (team, row, self->shows && hits.used ? hits.rows : 0)
        if (!hits.used[row])
            show_decision(self, event, row, 0, CP_NONE, 0, false);
}

/* A thread links each point's hit to its parent, to itself if it is a seed, and otherwise to nothing. */
CP_KERNEL(find_parents, clue_state) {
    if (self->space.kind == CP_PLANES)
        find_parents_in(self, event, team, CP_PLANES);
    else if (self->space.kind == CP_VOLUME)
        find_parents_in(self, event, team, CP_VOLUME);
    else
        find_parents_in(self, event, team, CP_LAYERED_VOLUME);
}

#endif
