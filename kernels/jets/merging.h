/* Sequential recombination: again and again, the least distance either merges two pseudojets or makes one a jet.
 *
 * Each pseudojet keeps the least distance that its last search found. Every pair was seen by a search: by that of the
 * one that changed last, or at the start by that of the lighter. So the least of the kept distances is never above the
 * true least, and is that if the partner has not changed since. If it has, the pseudojet searches again. Most steps
 * thus cost one search. This is the lazy scheme of D. Muellner, "Modern hierarchical, agglomerative clustering
 * algorithms", arXiv:1109.2378. */
#ifndef CP_JETS_MERGING_H
#define CP_JETS_MERGING_H

#include "jets/tiles.h"

/* A thread for each particle makes its first search, and puts the distance into the queue. */
CP_KERNEL(find_partners, jet_finder) {
    const jet_event view = open_event(self, event);
    CP_FOR (team, row, cp_rows(event, self->input)) {
        candidate own = {NO_DISTANCE, row};
        if (view.parent[row] != CP_NONE) {
            history *const past = &view.histories[row];
            const bool on_sphere = self->algorithm == DURHAM;
            const search start = begin_search(&view, on_sphere, view.slot_point[past->slot], row, row);
            const search found = find_nearest_heavier(&view, on_sphere, start);
            own.distance = cp_double_bits(found.distance);
            past->partner = found.row;
            past->searched = past->changed = 0;
        }
        set_node(view.queue, row, own);
    }
}

/* What all threads of the team know alike. */
typedef struct progress {
    uint32_t merges, slots; /* so far */
    bool overflow;
} progress;

/* The three kinds of step. Each returns the pseudojet's new distance. All threads read, and then one writes. */

CP_DEVICE uint64_t become_jet(cp_team team, const jet_event *view, uint32_t row, history own) {
    cp_barrier(team);
    if (team.rank == 0) {
        leave_tile(view, view->tile_of[row], own.slot);
        view->histories[row].changed = CP_NONE;
    }
    return NO_DISTANCE;
}

CP_DEVICE uint64_t search_again(cp_team team, const jet_event *view, bool on_sphere, uint32_t row, history own,
                                uint32_t merges) {
    const search start = begin_search(view, on_sphere, view->slot_point[own.slot], row, row);
    const candidate nearest = find_nearest(team, view, on_sphere, start);
    cp_barrier(team);
    if (team.rank == 0) {
        view->histories[row].partner = nearest.row;
        view->histories[row].searched = merges;
    }
    return nearest.distance;
}

/* Makes sure that a tile can take one more. False means that the event must run again with more slots. */
CP_DEVICE bool make_room(const jet_finder *self, cp_event event, cp_team team, const jet_event *view, uint32_t index,
                         progress *done) {
    const tile full = view->tiles[index];
    if (full.count < full.room)
        return true;
    const uint32_t first = done->slots, room = 2 * full.count + 2;
    done->slots += room;
    done->overflow = !cp_set_rows(event, self->slots, done->slots);
    if (!done->overflow)
        move_tile(team, view, index, first, room);
    return !done->overflow;
}

/* Adds the partner's momentum to that of `row`, which is the E-scheme. */
CP_DEVICE uint64_t merge(const jet_finder *self, cp_event event, cp_team team, const jet_event *view, bool on_sphere,
                         uint32_t row, uint32_t partner, progress *done) {
    const momentum a = view->momenta[row], b = view->momenta[partner];
    const momentum sum = {a.px + b.px, a.py + b.py, a.pz + b.pz, a.energy + b.energy};
    const uint32_t own_tile = view->tile_of[row], partner_tile = view->tile_of[partner];
    const uint32_t partner_slot = view->histories[partner].slot;
    const point at = on_sphere ? point_on_sphere(sum) : point_in_plane(self->algorithm, sum);
    const candidate nearest = find_nearest(team, view, on_sphere, begin_search(view, on_sphere, at, row, partner));
    const uint32_t new_tile = tile_of(view, on_sphere, at);
    if (new_tile != own_tile && new_tile != partner_tile && !make_room(self, event, team, view, new_tile, done))
        return NO_DISTANCE;
    done->merges++;
    cp_barrier(team);
    if (team.rank == 0) {
        history *const own = &view->histories[row];
        leave_tile(view, partner_tile, partner_slot);
        if (new_tile == own_tile) {
            view->slot_point[own->slot] = at;
        } else {
            leave_tile(view, own_tile, own->slot);
            enter_tile(view, row, new_tile, at);
        }
        view->momenta[row] = sum;
        own->partner = nearest.row;
        own->searched = own->changed = done->merges;
        view->histories[partner].changed = CP_NONE;
        view->parent[partner] = row;
        view->queue.distance[partner] = NO_DISTANCE; /* the levels above learn of it if it ever comes first */
    }
    return nearest.distance;
}

/* Goes on until no pseudojet is left, or only `last` of them, or no distance is within `limit`. */
CP_DEVICE void recombine(const jet_finder *self, cp_event event, cp_team team, bool on_sphere, uint32_t last,
                         double limit) {
    const jet_event view = open_event(self, event);
    const uint32_t rows = cp_rows(event, self->input), particles = *pseudojets_read(event, self->pseudojets).particles;
    progress done = {0, particles, false};
    candidate next = build_queue(team, view.queue, rows);
    uint64_t others = next.distance; /* no other pseudojet has less */
    while (next.distance <= cp_double_bits(limit) && particles - done.merges > last && !done.overflow) {
        const history own = view.histories[next.row];
        if (own.changed == CP_NONE)
            next.distance = NO_DISTANCE;
        else if (own.partner == CP_NONE)
            next.distance = become_jet(team, &view, next.row, own);
        else if (view.histories[own.partner].changed > own.searched)
            next.distance = search_again(team, &view, on_sphere, next.row, own, done.merges);
        else
            next.distance = merge(self, event, team, &view, on_sphere, next.row, own.partner, &done);
        cp_barrier(team);
        if (next.distance >= others) {
            next = update_queue(team, view.queue, rows, next);
            others = next.distance;
        }
    }
}

/* One warp for each event, since a step is short and the next depends on it. Afterwards the pseudojets that are their
 * own parents are the jets. */
CP_KERNEL_AS(merge_inclusive, jet_finder, CP_SHAPE_TEAM, 32, 0) {
    recombine(self, event, team, false, 0, CP_INFINITY);
}

CP_KERNEL_AS(merge_durham, jet_finder, CP_SHAPE_TEAM, 32, 0) {
    const double energy = *pseudojets_read(event, self->pseudojets).total_energy;
    recombine(self, event, team, true, (uint32_t)self->n_jets,
              self->n_jets ? CP_INFINITY : self->y_cut * energy * energy);
}

#endif
