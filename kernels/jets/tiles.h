/* Finding a pseudojet's nearest neighbour. The plane of rapidity and phi is cut into tiles at least one radius wide, so
 * all that can merge with a pseudojet is in the nine tiles around it. Durham has no radius, and one tile. */
#ifndef CP_JETS_TILES_H
#define CP_JETS_TILES_H

#include "jets/kinematics.h"
#include "jets/queue.h"

enum { TILES_AROUND = 9 };

/* For a loop that mostly runs once on a GPU, where the tests of an unrolled one would take longer than its work. */
#ifdef __CUDACC__
#define ROLLED_UP _Pragma("unroll 1")
#else
#define ROLLED_UP
#endif

typedef struct tiling {
    double lowest, per_rapidity, per_phi;
    uint32_t bands, sectors;
} tiling;

/* An event's scratch. */
typedef struct jet_event {
    momentum *momenta;
    point *points;
    history *histories;
    uint32_t *tile_of, *parent;
    tile *tiles;
    point *slot_point;
    uint32_t *slot_row;
    nodes queue;
    tiling grid;
    double reach; /* the radius squared */
} jet_event;

CP_DEVICE jet_event open_event(const jet_finder *self, cp_event event) {
    const pseudojets all = pseudojets_write(event, self->pseudojets);
    const slots slot = slots_write(event, self->slots);
    const jet_event view = {(momentum *)all.momentum,
                            (point *)all.point,
                            (history *)all.history,
                            all.tile,
                            all.parent,
                            (tile *)tiles_write(event, self->tiles).tile,
                            (point *)slot.point,
                            slot.row,
                            nodes_write(event, self->nodes),
                            {*all.lowest, *all.per_rapidity, *all.sectors / (2 * CP_PI), *all.bands, *all.sectors},
                            self->radius * self->radius};
    return view;
}

/* A point's place in units of tiles. What lies beyond the ends belongs to the outermost bands. */
typedef struct tile_place {
    double along, around;
    uint32_t band, sector;
} tile_place;

CP_DEVICE tile_place place_of(tiling grid, point at) {
    const double along = cp_min(cp_max((at.x - grid.lowest) * grid.per_rapidity, 0), grid.bands - 0.5);
    const double around = (at.y + CP_PI) * grid.per_phi;
    const uint32_t sector = (uint32_t)around;
    const tile_place place = {along, around, (uint32_t)along, sector < grid.sectors ? sector : grid.sectors - 1};
    return place;
}

/* The tile so many steps away, each -1, 0 or 1. An empty band lies before the first, and one after the last. */
CP_DEVICE uint32_t tile_beside(tiling grid, tile_place place, int32_t along, int32_t around) {
    const uint32_t sector = place.sector + (uint32_t)around;
    return (place.band + (uint32_t)(1 + along)) * grid.sectors + (sector == CP_NONE        ? grid.sectors - 1
                                                                  : sector == grid.sectors ? 0
                                                                                           : sector);
}

CP_DEVICE uint32_t tile_of(const jet_event *view, bool on_sphere, point at) {
    return on_sphere ? 0 : tile_beside(view->grid, place_of(view->grid, at), 0, 0);
}

/* A search for the neighbour of the point `at`, which passes over the rows `own` and `absorbed`. */
typedef struct search {
    point at;
    uint32_t own, absorbed;
    double distance; /* the least so far, times the radius squared */
    uint32_t row;    /* what has it; CP_NONE for the beam */
} search;

CP_DEVICE search begin_search(const jet_event *view, bool on_sphere, point at, uint32_t own, uint32_t absorbed) {
    const search start = {at, own, absorbed, on_sphere ? CP_INFINITY : at.weight * view->reach, CP_NONE};
    return start;
}

/* Looks at every `step`th pseudojet of a tile from `first` on. With `heavier_only`, it passes over those that come
 * before the point's own in weight, and then in row. */
CP_DEVICE void search_tile(const jet_event *view, bool on_sphere, bool heavier_only, uint32_t index, uint32_t first,
                           uint32_t step, search *near) {
    const tile here = view->tiles[index];
    ROLLED_UP
    for (uint32_t slot = here.first + first; slot < here.first + here.count; slot += step) {
        const point other = view->slot_point[slot];
        const uint32_t row = view->slot_row[slot];
        const double apart = separation(on_sphere, near->at, other);
        const double distance = apart * (heavier_only ? near->at.weight : cp_min(near->at.weight, other.weight));
        if (CP_SERIAL && ((distance > near->distance) | (heavier_only & (other.weight < near->at.weight))))
            continue;
        const bool heavier = (other.weight > near->at.weight) | ((other.weight == near->at.weight) & (row > near->own));
        const bool allowed = (on_sphere | (apart < view->reach)) &
                             (heavier_only ? heavier : (row != near->own) & (row != near->absorbed));
        if (allowed & ((distance < near->distance) | ((distance == near->distance) & (row < near->row)))) {
            near->distance = distance;
            near->row = row;
        }
    }
}

/* One of the nine tiles around a place. The middle one is number 0, since the nearest is most often there. */
CP_DEVICE int32_t step_along(uint32_t number) {
    return (int32_t)((number + TILES_AROUND / 2) % TILES_AROUND / 3) - 1;
}
CP_DEVICE int32_t step_around(uint32_t number) {
    return (int32_t)((number + TILES_AROUND / 2) % 3) - 1;
}

/* This thread's part of the team's search for the least distance from a point to the beam or to any other pseudojet. */
CP_DEVICE candidate search_around(cp_team team, const jet_event *view, bool on_sphere, tile_place place, search near) {
    const uint32_t lanes = team.size / TILES_AROUND; /* for each tile */
    if (on_sphere) {
        search_tile(view, true, false, 0, team.rank, team.size, &near);
    } else if (lanes == 0) {
        CP_FOR_RANKS (team, k, TILES_AROUND)
            search_tile(view, false, false, tile_beside(view->grid, place, step_along(k), step_around(k)), 0, 1, &near);
    } else { /* the few threads that are left over repeat the work of others */
        const uint32_t k = team.rank / lanes;
        const uint32_t index = tile_beside(view->grid, place, step_along(k), step_around(k));
        search_tile(view, false, false, index, team.rank % lanes, lanes, &near);
    }
    const candidate own = {cp_double_bits(near.distance), near.row};
    return own;
}

/* How far a place within a tile is from the tile a step away, less a margin for rounding. */
CP_DEVICE double gap_to_tile(double within, int32_t step) {
    return step == 0 ? 0 : cp_max((step < 0 ? within : 1 - within) - 1e-9, 0);
}

/* One thread finds a particle's least distance to the beam or to a particle of greater weight. The weight in those
 * distances is its own, so tiles that are too far away need no visit. */
CP_DEVICE search find_nearest_heavier(const jet_event *view, bool on_sphere, search near) {
    if (on_sphere) {
        search_tile(view, true, true, 0, 0, 1, &near);
        return near;
    }
    const tile_place place = place_of(view->grid, near.at);
    CP_UNROLL
    for (uint32_t k = 0; k < TILES_AROUND; k++) {
        const int32_t along = step_along(k), around = step_around(k);
        const double x = gap_to_tile(place.along - place.band, along);
        const double y = view->grid.sectors > 3 ? gap_to_tile(place.around - place.sector, around) : 0;
        if ((x * x + y * y) * view->reach * near.at.weight <= near.distance)
            search_tile(view, false, true, tile_beside(view->grid, place, along, around), 0, 1, &near);
    }
    return near;
}

/* One thread makes these two calls. The tile must have room. */
CP_DEVICE void enter_tile(const jet_event *view, uint32_t row, uint32_t index, point at) {
    const uint32_t slot = view->tiles[index].first + view->tiles[index].count++;
    view->slot_point[slot] = at;
    view->slot_row[slot] = row;
    view->histories[row].slot = slot;
    view->tile_of[row] = index;
}

CP_DEVICE void leave_tile(const jet_event *view, uint32_t index, uint32_t slot) {
    const uint32_t last = view->tiles[index].first + --view->tiles[index].count, moved = view->slot_row[last];
    view->slot_point[slot] = view->slot_point[last];
    view->slot_row[slot] = moved;
    view->histories[moved].slot = slot;
}

/* The team moves a full tile to new slots, from `first` on, with room for `room`. */
CP_DEVICE void move_tile(cp_team team, const jet_event *view, uint32_t index, uint32_t first, uint32_t room) {
    const tile old = view->tiles[index];
    cp_barrier(team);
    CP_FOR_RANKS (team, k, old.count) {
        view->slot_point[first + k] = view->slot_point[old.first + k];
        view->slot_row[first + k] = view->slot_row[old.first + k];
        view->histories[view->slot_row[first + k]].slot = first + k;
    }
    if (team.rank == 0) {
        view->tiles[index].first = first;
        view->tiles[index].room = room;
    }
    cp_barrier(team);
}

#endif
