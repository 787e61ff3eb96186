/* Splitting, first part: the local maxima of each parent. */
#ifndef CP_TOPO_SPLIT_MAXIMA_H
#define CP_TOPO_SPLIT_MAXIMA_H

#include "topo/split_state.h"

/* Clears the states, and finds each parent's members. */
CP_KERNEL(split_clear, topo_split) {
    const split_parents parents = split_parents_write(event, self->parents);
    uint32_t *const states = split_states_write(event, self->states).state;
    const uint32_t count = cp_rows(event, self->clusters);
    CP_FOR (team, row, cp_rows(event, self->build.cells.table))
        states[row] = 0;
    CP_FOR (team, parent, count)
        parents.taken[parent] = 0;
    cp_member_ranges(team, cp_members_read(event, self->members), count, parents.first);
}

/* A thread for each member: makes its row a free cell of its parent. */
CP_KERNEL(split_mark, topo_split) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    uint32_t *const states = split_states_write(event, self->states).state;
    CP_FOR (team, m, members.rows) {
        const uint32_t row = cp_cell_row(finder, members.cell[m]);
        if (row == CP_NONE)
            cp_raise(event, SPLIT_NO_HIT, members.cell[m]);
        else if (cp_atomic_exchange(&states[row], STATE_FREE | members.cluster[m]) != 0)
            cp_raise(event, SPLIT_OVERLAP, members.cell[m]);
    }
}

CP_DEVICE bool split_in_parent(uint32_t state, uint32_t parent) {
    return (state != 0) & ((state & STATE_NUMBER) == parent);
}

CP_DEVICE float split_height(const topo_split *self, float energy) {
    return self->absolute_energy ? cp_absf(energy) : energy;
}

/* Whether a cell that is high enough has enough links in its parent, and is above those that count against it. */
CP_DEVICE bool split_is_peak(const topo_split *self, cp_team team, cp_cells_const cells, cp_cell_finder finder,
                             const uint32_t *states, uint32_t row, uint32_t parent, bool primary) {
    const float height = split_height(self, cells.energy[row]);
    const uint32_t cell = cp_row_cell(finder, row);
    uint32_t links = 0;
    CP_FOR_LINKS (cp_split(team, 1), self->all_links, cell, neighbour) {
        const uint32_t other = cp_cell_row(finder, neighbour);
        if (!finder.identity && other == CP_NONE)
            continue;
        const bool inside = split_in_parent(cp_peek(&states[other]), parent);
        links += inside;
        if (inside & (split_height(self, cells.energy[other]) >= height) &&
            !cp_masked(cells.flags[other], self->recovered_is_good) &&
            (cp_has_sampling(&self->primary_samplings, self->sampling[neighbour]) ||
             (!primary && cp_has_sampling(&self->secondary_samplings, self->sampling[neighbour]))))
            return false;
    }
    return links >= self->min_neighbours;
}

CP_DEVICE void split_find_peaks(const topo_split *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    const split_peaks peaks = split_peaks_write(event, self->peaks);
    uint32_t *const states = split_states_write(event, self->states).state;
    cp_list list = cp_list_open(event, self->peaks);
    CP_FOR (team, m, members.rows) {
        const uint32_t cell = members.cell[m], row = cp_cell_row(finder, cell);
        if (CP_SERIAL && finder.identity && m + 32 < members.rows)
            CP_PREFETCH(&cells.energy[members.cell[m + 32]]);
        if (__builtin_expect(split_height(self, cells.energy[row]) < self->energy_cut, 1))
            continue;
        const uint32_t parent = members.cluster[m], sampling = self->sampling[cell];
        const bool primary = cp_has_sampling(&self->primary_samplings, sampling);
        uint32_t at;
        if ((primary || cp_has_sampling(&self->secondary_samplings, sampling)) &&
            !cp_masked(cells.flags[row], self->recovered_is_good) &&
            split_is_peak(self, team, cells, finder, states, row, parent, primary) && cp_list_take(&list, true, &at)) {
            cp_store(&states[row], (primary ? STATE_PRIMARY : STATE_CANDIDATE) | parent);
            peaks.row[at] = row;
            peaks.parent[at] = parent;
            peaks.stands[at] = primary;
            peaks.shares[at] = false;
        }
    }
    cp_list_close(&list);
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    CP_FOR (team, parent, clusters.rows) {
        const uint32_t row = cp_cell_row(finder, clusters.seed_cell[parent]);
        if (row == CP_NONE || !split_in_parent(cp_peek(&states[row]), parent))
            cp_raise(event, SPLIT_NO_SEED, parent);
    }
}

/* A thread for each member: lists the primary maxima and the secondary candidates, and marks them in the states. */
CP_KERNEL(split_list_peaks, topo_split) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->build.cells), split_find_peaks(self, event, team, finder));
}

typedef enum split_walk_end { WALK_CLEAR, WALK_BEATEN, WALK_FULL } split_walk_end;

/* Follows `links` from a candidate as far as they go, through cells with or without a hit. `seen` starts empty. */
CP_DEVICE split_walk_end split_walk(const topo_split *self, cp_event event, cp_team team, cp_links links, uint32_t row,
                                    cp_set *seen) {
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const uint32_t *const states = split_states_read(event, self->states).state;
    const float *const energy = cp_cells_read(event, self->build.cells.table).energy;
    const uint64_t rank = cp_rank_key(energy[row], row);
    if (team.rank == 0)
        cp_set_add(seen, cp_row_cell(finder, row));
    for (uint32_t begin = 0, end; (end = cp_set_size(team, seen)) != begin; begin = end) {
        if (end == CP_NONE)
            return WALK_FULL;
        bool beaten = false;
        CP_FOR_RANKS (team, i, end - begin) {
            const uint32_t cell = cp_set_key(seen, begin + i), other = cp_cell_row(finder, cell);
            const uint32_t kind = other == CP_NONE ? 0 : states[other] & STATE_KIND;
            CP_FOR_LINKS (cp_split(team, 1), links, cell, next)
                cp_set_add(seen, next);
            beaten |= kind == STATE_PRIMARY || (kind == STATE_CANDIDATE && cp_rank_key(energy[other], other) > rank);
        }
        if (cp_team_or(team, beaten))
            return cp_set_size(team, seen) == CP_NONE ? WALK_FULL : WALK_BEATEN;
    }
    return WALK_CLEAR;
}

enum { WALK_BITS = 10, WALK_THREADS = 128 };

/* A warp for each secondary candidate: it stands unless a better peak lies before or behind it. */
CP_KERNEL_AS(split_test_candidates, topo_split, CP_SHAPE_WIDE, WALK_THREADS, 8) {
    CP_SHARED(team, uint32_t, words, WALK_THREADS / 32 * CP_SET_WORDS(WALK_BITS));
    const split_peaks peaks = split_peaks_write(event, self->peaks);
    const cp_team warp = cp_split(team, 32);
    if (warp.index >= peaks.rows)
        return;
    const cp_set home = cp_set_open(warp, words + (size_t)(team.rank / warp.size) * CP_SET_WORDS(WALK_BITS), WALK_BITS);
    CP_FOR_TEAMS (warp, peak, peaks.rows) {
        if (peaks.stands[peak])
            continue;
        split_walk_end end = WALK_CLEAR;
        cp_set seen = home;
        for (uint32_t side = 0; side < 2 && end == WALK_CLEAR; side++) {
            const cp_links links = side ? self->inward_links : self->outward_links;
            while ((end = split_walk(self, event, warp, links, peaks.row[peak], &seen)) == WALK_FULL)
                if (!cp_set_enlarge(warp, &seen, event, self->pool))
                    return;
            cp_set_clear(warp, &seen);
        }
        if (warp.rank == 0)
            peaks.stands[peak] = end == WALK_CLEAR;
    }
}

#endif
