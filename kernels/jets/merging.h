/* Sequential recombination: again and again, the least distance either merges two pseudojets or makes one a jet.
 *
 * Each pseudojet keeps the least distance that its last search found. Every pair was seen by a search: by that of the
 * one that changed last, or at the start by that of the lighter. So the least of the kept distances is never above the
 * true least, and is that if the partner has not changed since. If it has, the pseudojet searches again. Most steps
 * thus cost one search. */
#ifndef CP_JETS_MERGING_H
#define CP_JETS_MERGING_H

#include "jets/tiles.h"

/* A step waits for the one before it, so a GPU can only make each step short. All threads search together, and then
 * each warp does one of these chores. The last two work out ahead where the next merge of this pseudojet would lie. */
enum { KEEP_BOOKS, UPDATE_QUEUE, PLAN_RAPIDITY, PLAN_AZIMUTH, CHORES };
enum { PLANS_AHEAD = !CP_SERIAL }; /* half of the plans are never used, which a lone thread would pay for */
enum { MERGING_THREADS = 32 * CHORES };

/* Adding momenta is the E-scheme. */
CP_DEVICE momentum add_momenta(momentum a, momentum b) {
    const momentum sum = {a.px + b.px, a.py + b.py, a.pz + b.pz, a.energy + b.energy};
    return sum;
}

/* Writes one chore's part of the point of a momentum. */
CP_DEVICE void plan_merge(uint32_t algorithm, bool on_sphere, uint32_t chore, momentum sum, point *planned) {
    if (on_sphere && chore == PLAN_RAPIDITY) {
        *planned = point_on_sphere(sum);
    } else if (chore == PLAN_RAPIDITY) {
        planned->x = rapidity_of(sum);
    } else if (!on_sphere) {
        planned->y = azimuth_of(sum.px, sum.py);
        planned->weight = weight_of(algorithm, pt_squared(sum));
    }
}

/* A thread for each particle makes its first search, and puts the distance into the queue. */
CP_KERNEL(find_partners, jet_finder) {
    const jet_event view = open_event(self, event);
    const bool on_sphere = self->algorithm == DURHAM;
    CP_FOR (team, row, cp_rows(event, self->input)) {
        candidate own = {NO_DISTANCE, row};
        history *const past = &view.histories[row];
        if (view.parent[row] != CP_NONE) {
            const search start = begin_search(&view, on_sphere, view.slot_point[past->slot], row, row);
            const search found = find_nearest_heavier(&view, on_sphere, start);
            own.distance = cp_double_bits(found.distance);
            past->partner = found.row;
            past->searched = past->changed = 0;
            for (uint32_t chore = PLAN_RAPIDITY; PLANS_AHEAD && chore <= PLAN_AZIMUTH && found.row != CP_NONE; chore++)
                plan_merge(self->algorithm, on_sphere, chore, add_momenta(view.momenta[row], view.momenta[found.row]),
                           &view.points[row]);
        }
        set_node(view.queue, row, own);
    }
}

typedef enum step_kind { ALREADY_GONE, BECOME_JET, SEARCH_AGAIN, MERGE } step_kind;

/* What to do with the pseudojet that has the least distance. All threads work it out alike. */
typedef struct step {
    step_kind kind;
    uint32_t row, partner;
    point at;          /* the pseudojet afterwards */
    momentum p;        /* likewise */
    tile_place place;  /* of `at` */
    candidate nearest; /* from there */
} step;

CP_DEVICE step choose_step(const jet_finder *self, const jet_event *view, bool on_sphere, uint32_t row) {
    const history own = view->histories[row];
    const uint32_t partner = own.partner == CP_NONE ? row : own.partner;
    const momentum p = view->momenta[row], sum = add_momenta(p, view->momenta[partner]);
    const bool changed = view->histories[partner].changed > own.searched;
    step next;
    next.kind = own.changed == CP_NONE ? ALREADY_GONE : partner == row ? BECOME_JET : changed ? SEARCH_AGAIN : MERGE;
    next.row = row;
    next.partner = changed ? row : partner;
    next.p = changed ? p : sum;
    next.at = view->slot_point[own.slot];
    if (PLANS_AHEAD) {
        const point planned = view->points[row];
        next.at = changed ? next.at : planned;
    } else if (next.kind == MERGE) {
        next.at = on_sphere ? point_on_sphere(sum) : point_in_plane(self->algorithm, sum);
    }
    next.place = place_of(view->grid, next.at);
    next.nearest.distance = NO_DISTANCE;
    next.nearest.row = CP_NONE;
    return next;
}

/* Makes sure that a tile can take one more. False means that the event must run again with more slots. */
CP_DEVICE bool make_room(const jet_finder *self, cp_event event, cp_team warp, const jet_event *view, uint32_t index,
                         uint32_t *slots) {
    const tile full = view->tiles[index];
    if (full.count < full.room)
        return true;
    const uint32_t first = *slots, room = 2 * full.count + 2;
    *slots += room;
    if (!cp_set_rows(event, self->slots, *slots))
        return false;
    move_tile(warp, view, index, first, room);
    return true;
}

/* One thread records a merge, which is the `merges`th. */
CP_DEVICE void record_merge(const jet_event *view, const step *now, uint32_t own_tile, uint32_t partner_tile,
                            uint32_t new_tile, uint32_t merges) {
    history *const own = &view->histories[now->row], *const partner = &view->histories[now->partner];
    leave_tile(view, partner_tile, partner->slot);
    if (new_tile == own_tile) {
        view->slot_point[own->slot] = now->at;
    } else {
        leave_tile(view, own_tile, own->slot);
        enter_tile(view, now->row, new_tile, now->at);
    }
    view->momenta[now->row] = now->p;
    view->parent[now->partner] = now->row;
    own->changed = merges;
    partner->changed = CP_NONE;
}

/* A warp brings the tiles and histories up to date with a step. False as for make_room. */
CP_DEVICE bool keep_books(const jet_finder *self, cp_event event, cp_team warp, const jet_event *view, bool on_sphere,
                          const step *now, uint32_t merges, uint32_t *slots) {
    history *const own = &view->histories[now->row];
    if (now->kind == MERGE) {
        const uint32_t own_tile = view->tile_of[now->row], partner_tile = view->tile_of[now->partner];
        const uint32_t new_tile = on_sphere ? 0 : tile_beside(view->grid, now->place, 0, 0);
        if (new_tile != own_tile && new_tile != partner_tile && !make_room(self, event, warp, view, new_tile, slots))
            return false;
        cp_barrier(warp);
        if (warp.rank == 0)
            record_merge(view, now, own_tile, partner_tile, new_tile, merges);
    } else if (now->kind == BECOME_JET && warp.rank == 0) {
        leave_tile(view, view->tile_of[now->row], own->slot);
        own->changed = CP_NONE;
    }
    if (warp.rank == 0) {
        own->partner = now->nearest.row;
        own->searched = merges;
    }
    return true;
}

typedef struct progress {
    uint32_t rows, merges;
    uint32_t slots; /* in use; only the warp that keeps the books knows */
} progress;

/* What the warps of a team tell each other. */
typedef struct notices {
    candidate found[CHORES]; /* by each warp's part of a search */
    candidate least;         /* in the queue */
    bool overflow;
} notices;

/* The team searches, if the step needs that. Afterwards all its threads have finished reading. */
CP_DEVICE candidate search_together(cp_team team, const jet_event *view, bool on_sphere, const step *now,
                                    notices *board) {
    const cp_team warp = cp_split(team, 32);
    candidate least = now->nearest;
    if (now->kind >= SEARCH_AGAIN) {
        const search start = begin_search(view, on_sphere, now->at, now->row, now->partner);
        least = least_in_team(warp, search_around(team, view, on_sphere, now->place, start));
    }
    if (team.size == 1)
        return least;
    if (warp.rank == 0)
        board->found[warp.index] = least;
    cp_barrier(team);
    least = board->found[0];
    CP_UNROLL
    for (uint32_t w = 1, warps = team.size / warp.size; w < warps; w++)
        least = comes_before(board->found[w], least) ? board->found[w] : least;
    return least;
}

/* A warp gives the queue the step's distance, and posts the least of all. */
CP_DEVICE void requeue(cp_team warp, const jet_event *view, uint32_t rows, const step *now, notices *board) {
    if (now->kind == MERGE && warp.rank == 0)
        view->queue.distance[now->partner] = NO_DISTANCE; /* the levels above learn it if it ever comes first */
    const candidate changed = {now->nearest.distance, now->row};
    const candidate least = update_queue(warp, view->queue, rows, changed);
    if (warp.rank == 0)
        board->least = least;
}

CP_DEVICE void do_chore(const jet_finder *self, cp_event event, cp_team warp, const jet_event *view, bool on_sphere,
                        uint32_t chore, const step *now, progress *done, notices *board) {
    if (chore >= PLAN_RAPIDITY) {
        if (PLANS_AHEAD && now->nearest.row != CP_NONE && warp.rank == 0)
            plan_merge(self->algorithm, on_sphere, chore, add_momenta(now->p, view->momenta[now->nearest.row]),
                       &view->points[now->row]);
    } else if (chore == UPDATE_QUEUE) {
        requeue(warp, view, done->rows, now, board);
    } else if (!keep_books(self, event, warp, view, on_sphere, now, done->merges, &done->slots) && warp.rank == 0) {
        board->overflow = true;
    }
}

/* Goes on until no pseudojet is left, or only `last` of them, or no distance is within `limit`. */
CP_DEVICE void recombine(const jet_finder *self, cp_event event, cp_team team, bool on_sphere, uint32_t last,
                         double limit) {
    CP_SHARED(team, notices, board, 1);
    team.index = 0; /* as they are already; this tells the compiler */
    team.count = 1;
    const cp_team warp = cp_split(team, 32);
    const jet_event view = open_event(self, event);
    const uint32_t rows = cp_rows(event, self->input), particles = *pseudojets_read(event, self->pseudojets).particles;
    if (warp.index == 0) {
        const candidate least = build_queue(warp, view.queue, rows);
        if (warp.rank == 0) {
            board->least = least;
            board->overflow = false;
        }
    }
    cp_barrier(team);
    for (progress done = {rows, 0, particles};;) {
        const candidate first = board->least;
        if ((first.distance > cp_double_bits(limit)) | (particles - done.merges <= last) | board->overflow)
            return;
        step now = choose_step(self, &view, on_sphere, first.row);
        now.nearest = search_together(team, &view, on_sphere, &now, board);
        done.merges += now.kind == MERGE;
        const uint32_t turns = CHORES / warp.count; /* on the CPU, there is one warp for all */
        CP_UNROLL
        for (uint32_t turn = 0; turn < turns; turn++)
            do_chore(self, event, warp, &view, on_sphere, turn * warp.count + warp.index, &now, &done, board);
        cp_barrier(team);
    }
}

/* A team for each event. Afterwards the pseudojets that are their own parents are the jets. */
CP_KERNEL_AS(merge_inclusive, jet_finder, CP_SHAPE_TEAM, MERGING_THREADS, 0) {
    recombine(self, event, team, false, 0, CP_INFINITY);
}

CP_KERNEL_AS(merge_durham, jet_finder, CP_SHAPE_TEAM, MERGING_THREADS, 0) {
    const double energy = *pseudojets_read(event, self->pseudojets).total_energy;
    recombine(self, event, team, true, (uint32_t)self->n_jets,
              self->n_jets ? CP_INFINITY : self->y_cut * energy * energy);
}

#endif
