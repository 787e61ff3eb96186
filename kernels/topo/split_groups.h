/* Splitting, third part: the team that has regrown a parent makes its groups, one for each maximum and one for the
 * cells that are still free. Their entries come out gathered. */
#ifndef CP_TOPO_SPLIT_GROUPS_H
#define CP_TOPO_SPLIT_GROUPS_H

#include "topo/split_regrow.h"

/* Takes rows for that many groups and entries. False means that the event runs again. */
CP_DEVICE bool split_book(const topo_split *self, cp_event event, cp_team team, const split_parent *at, uint32_t groups,
                          uint32_t entries, cp_group *first) {
    cp_barrier(team);
    CP_FOR_RANKS (team, k, 2)
        at->length[k] = cp_add_rows(event, k ? self->build.entries : self->build.groups, k ? entries : groups);
    cp_barrier(team);
    first->index = at->length[0];
    first->first = at->length[1];
    first->size = entries;
    return first->index != CP_NONE && first->first != CP_NONE;
}

CP_DEVICE void split_open_group(const topo_split *self, cp_event event, cp_group group, uint32_t needs) {
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    groups.size[group.index] = group.size;
    groups.end[group.index] = group.first + group.size;
    split_parts_write(event, self->parts).needs[group.index] = needs;
    cp_queue_group(groups, group);
}

/* A parent that stays in one piece, whose members are in order already. Without a maximum it keeps its weights. */
CP_DEVICE void split_keep_whole(const topo_split *self, cp_event event, cp_team team, const split_parent *at,
                                uint32_t parent, bool has_maximum) {
    const float *const weights = cp_members_read(event, self->members).weight + at->first;
    const uint32_t seed =
        has_maximum ? at->cell[at->queue[0]] : cp_clusters_read(event, self->clusters).seed_cell[parent];
    cp_group group;
    if (!split_book(self, event, team, at, 1, at->size, &group))
        return;
    uint64_t *const items = cp_group_items(&self->build, event, group);
    CP_FOR_RANKS (team, i, at->size)
        items[i] = cp_item(cp_cell_row(at->finder, at->cell[i]), has_maximum ? 1 : weights[i]);
    if (team.rank == 0) {
        cp_groups_write(event, self->build.groups).seed[group.index] = seed;
        split_open_group(self, event, group, NEEDS_NOTHING);
    }
}

/* Gives the groups their seeds, and turns the start of the queue into their sizes. */
CP_DEVICE void split_count_parts(cp_team team, const split_parent *at, split_outcome outcome, uint64_t *seeds) {
    uint64_t best_free = 0;
    CP_FOR_RANKS (team, part, outcome.maxima + (outcome.free != 0)) {
        if (part < outcome.maxima)
            seeds[part] = at->cell[at->queue[part]];
        at->queue[part] = 0;
    }
    cp_barrier(team);
    CP_FOR_RANKS (team, i, at->size) {
        const uint32_t state = at->state[i];
        cp_atomic_add(&at->queue[state == STATE_FREE ? outcome.maxima : state & STATE_NUMBER], 1);
        if (state >= STATE_SHARED) {
            cp_atomic_add(&at->queue[at->note[2 * (size_t)i]], 1);
        } else if (state == STATE_FREE) {
            const uint64_t rank = cp_rank_key(at->energy[cp_cell_row(at->finder, at->cell[i])], at->cell[i]);
            best_free = rank > best_free ? rank : best_free;
        }
    }
    if (outcome.free && (best_free = cp_team_max64(team, best_free)) && team.rank == 0)
        seeds[outcome.maxima] = best_free;
}

CP_DEVICE void split_divide(const topo_split *self, cp_event event, cp_team team, const split_parent *at,
                            split_outcome outcome) {
    const uint32_t parts = outcome.maxima + (outcome.free != 0);
    uint32_t *const next = at->queue;
    cp_group all;
    if (!split_book(self, event, team, at, parts, at->size + outcome.shared, &all))
        return;
    split_count_parts(team, at, outcome, cp_groups_write(event, self->build.groups).seed + all.index);
    cp_scan(team, next, next, parts);
    CP_FOR_RANKS (team, part, parts) {
        const uint32_t end = part + 1 < parts ? next[part + 1] : all.size;
        const cp_group group = {all.index + part, all.first + next[part], end - next[part]};
        split_open_group(self, event, group, NEEDS_SORTING);
    }
    cp_barrier(team);
    uint64_t *const items = cp_entries_write(event, self->build.entries).gathered + all.first;
    uint32_t *const needs = split_parts_write(event, self->parts).needs + all.index;
    CP_FOR_RANKS (team, i, at->size) {
        const uint32_t state = at->state[i], a = state == STATE_FREE ? outcome.maxima : state & STATE_NUMBER;
        uint64_t item = cp_item(cp_cell_row(at->finder, at->cell[i]), 1);
        if (state >= STATE_SHARED) {
            const uint32_t b = at->note[2 * (size_t)i];
            item = item >> 32 << 32 | WEIGHT_PENDING;
            items[cp_atomic_add(&next[b], 1)] = item | (2 * (all.index + a) + 1);
            item |= (uint64_t)2 * (all.index + b);
            cp_store(&needs[a], NEEDS_WEIGHTS);
            cp_store(&needs[b], NEEDS_WEIGHTS);
        }
        items[cp_atomic_add(&next[a], 1)] = item;
    }
}

/* `near` is the team's shared memory: the lengths, and then `room` words for the states and the queue. What does not
 * fit there stays in the tables. */
CP_DEVICE void split_one(const topo_split *self, cp_event event, cp_team team, cp_cell_finder finder, uint32_t parent,
                         uint32_t *near, uint32_t room) {
    const uint32_t *const range = split_parents_read(event, self->parents).first + parent;
    const uint32_t first = range[0], size = range[1] - first;
    const split_work work = split_work_write(event, self->work);
    uint32_t *const border = cp_members_write(event, self->build.members).cluster; /* which is written much later */
    const uint32_t most = team.size == 32 ? (uint32_t)SPLIT_WARP_PARENT : size;    /* a constant for a warp */
    const split_parent at = {.finder = finder,
                             .marks = split_marks_read(event, self->marks).mark,
                             .energy = cp_cells_read(event, self->build.cells.table).energy,
                             .cell = cp_members_read(event, self->members).cell + first,
                             .first = first,
                             .size = size,
                             .state = most < room || size < room ? near + LENGTHS : work.state + first,
                             .queue =
                                 most < room / 2 || size < room / 2 ? near + LENGTHS + room / 2 : work.queue + first,
                             .note = work.note + 2 * (size_t)first,
                             .border = border + first,
                             .length = near};
    team.index = 0;
    team.count = 1;
    const split_outcome outcome = split_rounds(self, team, &at, work.state + first);
    if (outcome.maxima == 0 || (outcome.maxima == 1 && !outcome.free))
        split_keep_whole(self, event, team, &at, parent, outcome.maxima);
    else
        split_divide(self, event, team, &at, outcome);
}

enum { REGROW_THREADS = 1024, REGROW_ROOM = 11264 };

CP_DEVICE void split_all(const topo_split *self, cp_event event, cp_team team, cp_cell_finder finder) {
    CP_SHARED(team, uint32_t, near, REGROW_ROOM + 1);
    const split_parents_const parents = split_parents_read(event, self->parents);
    const uint32_t large = *parents.large_count, count = CP_SERIAL ? 0 : cp_rows(event, self->clusters);
    uint32_t *const dealt = near + REGROW_ROOM;
    if (team.rank == 0)
        *dealt = 0;
    CP_FOR_TEAMS (team, i, large)
        split_one(self, event, team, finder, parents.large[i], near, REGROW_ROOM - LENGTHS);
    cp_barrier(team);

    const uint32_t excused = 2 * large <= team.count ? large : 0;
    const cp_team warp = cp_split(team, 32);
    const uint32_t share = REGROW_ROOM / (team.size / warp.size);
    uint32_t *const own = near + (size_t)(team.rank / warp.size) * share;
    while (team.index >= excused) {
        const uint32_t turn = (uint32_t)cp_team_broadcast(warp, warp.rank ? 0 : cp_atomic_add(dealt, 1), 0);
        const uint32_t parent = team.count - 1 - team.index + turn * (team.count - excused);
        if (parent >= count)
            break;
        if (parents.first[parent + 1] - parents.first[parent] <= SPLIT_WARP_PARENT)
            split_one(self, event, warp, finder, parent, own, share - LENGTHS);
    }
}

/* A warp for each small parent, and a team for each large one. */
CP_KERNEL_AS(split_regrow, topo_split, CP_SHAPE_WIDE, REGROW_THREADS, 1) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->build.cells), split_all(self, event, team, finder));
}

#endif
