/* CLUE's second step: each hit's nearest higher hit, its parent, and so its role. This is what both back ends share. */
#ifndef CP_CLUE_PARENTS_H
#define CP_CLUE_PARENTS_H

#include "state.h"

/* Squares that differ by more than this factor have different roots. */
#define SAME_ROOT 0x1.00001p0f

/* The points with their densities, and the hits that they came from. */
typedef struct family {
    cp_point_grid grid;
    cp_hit_view hits;
} family;

/* The best candidate for a parent so far. */
typedef struct choice {
    uint32_t point;
    float square, density;
} choice;

CP_DEVICE family view_family(const clue_state *self, cp_event event, uint32_t kind) {
    family all = {cp_view_grid(event, &self->space, kind), cp_view_hits(event, &self->space.hits)};
    all.grid.point = (const cp_point *)densities_read(event, self->densities).point;
    return all;
}

CP_DEVICE float either_float(bool condition, float a, float b) {
    return cp_bits_float(cp_either(condition, cp_float_bits(a), cp_float_bits(b)));
}

CP_DEVICE bool is_dense(const clue_state *self, const family *all, uint32_t i) {
    return all->grid.point[i].value >= self->threshold * (all->hits.noise ? all->hits.noise[all->grid.row[i]] : 1);
}

CP_DEVICE radius reach_of(const clue_state *self, bool dense) {
    const radius reach = {either_float(dense, self->seeding_reach.size, self->outlier_reach.size),
                          either_float(dense, self->seeding_reach.square, self->outlier_reach.square)};
    return reach;
}

CP_DEVICE radius smaller_of(radius a, radius b) {
    const radius smaller = {cp_minf(a.size, b.size), cp_minf(a.square, b.square)};
    return smaller;
}

CP_DEVICE radius twice(radius half) {
    const radius whole = {2 * half.size, 4 * half.square};
    return whole;
}

/* Breaks a tie of densities: by the hits' identifiers if they have any, and then by their rows. */
CP_DEVICE bool is_later(const family *all, uint32_t point, uint32_t other) {
    const uint32_t a = all->grid.row[point], b = all->grid.row[other];
    const uint64_t *const id = all->hits.id;
    return id && id[a] != id[b] ? id[a] > id[b] : a > b;
}

CP_DEVICE choice no_choice(void) {
    const choice none = {CP_NONE, CP_INFINITYF, 0};
    return none;
}

/* The whole rule, for a point that is at least as dense as point i. It must be higher, and then nearer than the best,
 * or else denser, or else later. */
CP_DEVICE bool is_better(const family *all, uint32_t i, float own, choice found, choice best) {
    if (found.density == own && !(own > 0 && is_later(all, found.point, i)))
        return false;
    const float distance = __builtin_sqrtf(found.square),
                least = best.point == CP_NONE ? CP_INFINITYF : __builtin_sqrtf(best.square);
    if (distance != least)
        return distance < least;
    return found.density != best.density ? found.density > best.density : is_later(all, found.point, best.point);
}

/* Offers point j to point i, the centre. Only ties of densities and squares that nearly agree need the whole rule. */
CP_DEVICE void consider(const family *all, const cp_walk *walk, uint32_t i, cp_spot centre, float limit, uint32_t j,
                        choice *best) {
    const cp_spot other = cp_spot_at(&all->grid, j);
    const choice found = {j, cp_square_distance(&all->grid, walk, centre, other), other.value};
    if (!((found.square <= cp_minf(limit, best->square * SAME_ROOT)) & (found.density >= centre.value) & (j != i)))
        return;
    const bool nearer = found.square * SAME_ROOT < best->square;
    bool better = nearer | (found.density > best->density);
    if (__builtin_expect((found.density == centre.value) |
                             ((!nearer) & ((found.square != best->square) | (found.density == best->density))),
                         0))
        better = is_better(all, i, centre.value, found, *best);
    if (better)
        *best = found;
}

CP_DEVICE choice choose_within(const family *all, uint32_t i, radius within) {
    const cp_spot centre = cp_spot_at(&all->grid, i);
    const uint32_t tiles = cp_tiles_within(all->grid.space, within.size);
    choice best = no_choice();
    CP_FOR_NEARBY (&all->grid, i, tiles, walk, j)
        consider(all, &walk, i, centre, within.square, j, &best);
    return best;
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

/* Links point i's hit to its parent, to itself if it is a seed, and otherwise to nothing. */
CP_DEVICE void decide(const clue_state *self, cp_event event, const family *all, uint32_t i, bool dense,
                      uint32_t parent, float distance) {
    const bool follows = parent != CP_NONE;
    const uint32_t row = all->grid.row[i], link = all->grid.row[cp_either(follows, parent, i)];
    cp_hit_links_write(event, self->builder.links).link[row] = cp_either(follows | dense, link, CP_NONE);
    if (self->shows)
        show_decision(self, event, row, all->grid.point[i].value, follows ? link : CP_NONE, distance, dense);
}

/* The hits that are left out of the grid are outliers. */
CP_DEVICE void begin_decisions(const clue_state *self, cp_event event, cp_team team) {
    const cp_hit_view hits = cp_view_hits(event, &self->space.hits);
    cp_begin_links(team, event, &self->builder, &hits);
    CP_FOR (team, row, self->shows && hits.used ? hits.rows : 0)
        if (!hits.used[row])
            show_decision(self, event, row, 0, CP_NONE, 0, false);
}

/* Gives each kind of space its own copy of a function's loops. */
#define IN_EACH_KIND(function, self, event, team)                               \
    ((self)->space.kind == CP_PLANES   ? function(self, event, team, CP_PLANES) \
     : (self)->space.kind == CP_VOLUME ? function(self, event, team, CP_VOLUME) \
                                       : function(self, event, team, CP_LAYERED_VOLUME))

#endif
