/* CLUE's second step: each hit's nearest higher hit, its parent, and so its role. */
#ifndef CP_CLUE_PARENTS_H
#define CP_CLUE_PARENTS_H

#include "state.h"

/* Squares that differ by more than this factor have different roots. */
#define SAME_ROOT 0x1.00001p0f

typedef struct candidate {
    uint32_t point;
    float distance, density;
} candidate;

/* Breaks a tie of densities: by the hits' identifiers if they have any, and then by their rows. */
CP_DEVICE bool is_later(const cp_point_grid *grid, const uint64_t *id, uint32_t point, uint32_t other) {
    const uint32_t a = grid->row[point], b = grid->row[other];
    return id && id[a] != id[b] ? id[a] > id[b] : a > b;
}

/* The best of the higher points within `radius`: the nearest, then the densest, then the latest. */
CP_DEVICE candidate nearest_higher(const cp_point_grid *grid, const uint64_t *id, uint32_t i, float radius) {
    const float own = grid->point[i].value;
    candidate best = {CP_NONE, radius, 0};
    float bound = radius * radius * SAME_ROOT;
    CP_FOR_NEARBY (grid, i, cp_ball(radius), walk, j) {
        const cp_point other = grid->point[j];
        const float square = cp_square_distance(grid, &walk, other, j);
        if (!((square <= bound) & (other.value >= own) & (j != i)))
            continue;
        if (other.value == own && !(own > 0 && is_later(grid, id, j, i)))
            continue;
        const candidate found = {j, __builtin_sqrtf(square), other.value};
        if (found.distance != best.distance
                ? found.distance < best.distance
                : best.point == CP_NONE || (found.density != best.density ? found.density > best.density
                                                                          : is_later(grid, id, j, best.point))) {
            best = found;
            bound = square * SAME_ROOT;
        }
    }
    return best;
}

CP_DEVICE void find_parents_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind) {
    cp_point_grid grid = cp_view_grid(event, &self->space, kind);
    grid.point = (const cp_point *)densities_read(event, self->densities).point;
    const cp_hit_view hits = cp_view_hits(event, &self->space.hits);
    const cp_hit_links links = cp_hit_links_write(event, self->builder.links);
    const decisions shown = decisions_write(event, self->decisions);
    CP_FOR (team, i, grid.points) {
        const uint32_t row = grid.row[i];
        const float density = grid.point[i].value;
        const bool dense = density >= (hits.noise ? self->threshold * hits.noise[row] : self->threshold);
        const float reach = dense ? self->seeding_reach : self->outlier_reach;
        /* Most parents are near, so the search widens step by step */
        float radius = kind == CP_PLANES && reach <= 2 * self->radius ? reach : cp_minf(self->radius, reach);
        candidate best;
        while ((best = nearest_higher(&grid, hits.id, i, radius)).point == CP_NONE && radius < reach)
            radius = cp_minf(2 * radius, reach);
        const uint32_t parent = best.point == CP_NONE ? CP_NONE : grid.row[best.point];
        cp_link_hit(links, row, parent == CP_NONE && dense ? row : parent);
        if (shown.density)
            shown.density[row] = density;
        if (shown.distance)
            shown.distance[row] = parent == CP_NONE ? CP_INFINITYF : best.distance;
        if (shown.parent)
            shown.parent[row] = parent;
        if (shown.role)
            shown.role[row] = parent != CP_NONE ? FOLLOWER : dense ? SEED : OUTLIER;
    }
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
