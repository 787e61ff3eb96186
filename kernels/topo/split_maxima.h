/* Splitting, first part: the local maxima of each parent. */
#ifndef CP_TOPO_SPLIT_MAXIMA_H
#define CP_TOPO_SPLIT_MAXIMA_H

#include "topo/split_columns.h"
#include "topo/split_state.h"

/* Clears the marks, and finds each parent's members. */
CP_KERNEL(split_clear, topo_split) {
    uint32_t *const marks = split_marks_write(event, self->marks).mark;
    CP_FOR (team, row, cp_rows(event, self->build.cells.table))
        marks[row] = 0;
    cp_member_ranges(team, cp_members_read(event, self->members), cp_rows(event, self->clusters),
                     split_parents_write(event, self->parents).first);
}

CP_DEVICE float split_height(const topo_split *self, float energy) {
    return self->absolute_energy ? cp_absf(energy) : energy;
}

/* Marks each member's row, lists the members that have a maximum's energy, and lists the large parents. */
CP_KERNEL(split_mark, topo_split) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const float *const energy = cp_cells_read(event, self->build.cells.table).energy;
    uint32_t *const marks = split_marks_write(event, self->marks).mark;
    uint32_t *const states = split_work_write(event, self->work).state;
    uint32_t *const high = split_high_write(event, self->high).member;
    cp_list list = cp_list_open(event, self->high);
    CP_FOR_TILES (team, tile, members.rows) {
        uint32_t row[CP_TILE], before[CP_TILE], highs = 0, at;
        float height[CP_TILE];
        CP_FOR_TILE (tile, k, m)
            row[k] = members.cell[m];
        CP_FOR_TILE (tile, k, m)
            states[m] = STATE_FREE;
        CP_FOR_TILE (tile, k, m)
            if ((row[k] = cp_cell_row(finder, row[k])) == CP_NONE)
                cp_raise(event, SPLIT_NO_HIT, members.cell[m]);
        CP_FOR_TILE (tile, k, m) {
            height[k] = row[k] == CP_NONE ? 0 : energy[row[k]];
            before[k] = row[k] == CP_NONE ? 0 : cp_atomic_exchange(&marks[row[k]], (uint32_t)m + 1);
        }
        CP_FOR_TILE (tile, k, m) {
            highs |= cp_list_bit(split_height(self, height[k]) >= self->energy_cut, k);
            if (before[k] != 0)
                cp_raise(event, SPLIT_OVERLAP, members.cell[m]);
        }
        cp_list_book(&list, highs, CP_AT_ONCE);
        CP_FOR_TILE (tile, k, m)
            if (cp_list_put(&list, k, split_height(self, height[k]) >= self->energy_cut, &at))
                high[at] = (uint32_t)m;
    }
    cp_list_close(&list);
    const split_parents parents = split_parents_write(event, self->parents);
    CP_FOR (cp_reversed(team), parent, cp_rows(event, self->clusters))
        if (CP_SERIAL || parents.first[parent + 1] - parents.first[parent] > SPLIT_WARP_PARENT)
            parents.large[cp_count_up(parents.large_count, 0)] = parent;
}

CP_DEVICE bool split_in_parent(uint32_t mark, cp_span range) {
    return split_place(mark, range.first) < range.count;
}

CP_DEVICE cp_span split_members_of(const uint32_t *first, uint32_t parent) {
    const cp_span range = {first[parent], first[parent + 1] - first[parent]};
    return range;
}

/* 2 for a cell that can be a primary maximum, 1 for one that can be a secondary candidate, and otherwise 0. */
CP_DEVICE uint32_t split_class(const topo_split *self, uint32_t cell, uint32_t flags) {
    const uint32_t sampling = self->sampling[cell];
    return cp_masked(flags, self->recovered_is_good) ? 0
           : cp_has_sampling(&self->primary_samplings, sampling)
               ? 2
               : cp_has_sampling(&self->secondary_samplings, sampling);
}

/* Whether a cell of class `own` has enough links in its parent, and is above those whose class is at least its own. */
CP_DEVICE bool split_is_peak(const topo_split *self, cp_team team, cp_cells_const cells, cp_cell_finder finder,
                             const uint32_t *marks, uint32_t row, cp_span parent, uint32_t own) {
    const float height = split_height(self, cells.energy[row]);
    const uint32_t cell = cp_row_cell(finder, row);
    uint32_t links = 0, beaten = !own;
    if (own)
        CP_FOR_LINKED_ROWS (team, self->all_links, finder, cell, rows) {
            uint32_t rivals = 0;
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                const uint32_t other = cp_is_row(finder, rows[k]) ? rows[k] : row;
                const bool inside = split_in_parent(cp_peek(&marks[other]), parent) & (other != row);
                links += inside;
                rivals |= (uint32_t)(inside & (split_height(self, cells.energy[other]) >= height)) << k;
            }
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                if (rivals >> k & 1)
                    beaten |= split_class(self, cp_row_cell(finder, rows[k]), cells.flags[rows[k]]) >= own;
            if (CP_SERIAL && beaten)
                return false;
        }
    return (cp_team_add(team, links) >= self->min_neighbours) & (cp_team_or(team, beaten) == 0);
}

CP_DEVICE void split_find_peaks(const topo_split *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    const split_high_const high = split_high_read(event, self->high);
    const uint32_t *const first = split_parents_read(event, self->parents).first;
    const cp_team lanes = cp_in_step(cp_split(team, CP_LINK_LANES));
    uint32_t *const marks = split_marks_write(event, self->marks).mark;
    cp_list list = cp_list_open(event, self->candidates);
    CP_FOR_TEAMS_IN_STEP (lanes, i, high.rows) {
        if (CP_SERIAL && i + 12 < high.rows)
            cp_prefetch_links(self->all_links, members.cell[high.member[i + 6]], members.cell[high.member[i + 12]]);
        const uint32_t m = high.member[i < high.rows ? i : 0], parent = members.cluster[m], cell = members.cell[m];
        const uint32_t row = cp_cell_row(finder, cell),
                       own = i < high.rows ? split_class(self, cell, cells.flags[row]) : 0;
        uint32_t at;
        if (!split_is_peak(self, lanes, cells, finder, marks, row, split_members_of(first, parent), own) || lanes.rank)
            continue;
        cp_store(&marks[row], (own == 2 ? MARK_PRIMARY : MARK_CANDIDATE) | (m + 1));
        split_work_write(event, self->work).state[m] = STATE_JOINED;
        if (own != 2 && cp_list_take(&list, true, &at))
            split_candidates_write(event, self->candidates).row[at] = row;
    }
    cp_list_close(&list);
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    CP_FOR (team, parent, clusters.rows) {
        const uint32_t row = cp_cell_row(finder, clusters.seed_cell[parent]);
        if (row == CP_NONE || !split_in_parent(cp_peek(&marks[row]), split_members_of(first, parent)))
            cp_raise(event, SPLIT_NO_SEED, parent);
    }
}

/* A few lanes for each high member: marks the primary maxima and the secondary candidates, and lists the latter. */
CP_KERNEL(split_list_peaks, topo_split) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->build.cells), split_find_peaks(self, event, team, finder));
}

/* Whether a row with that mark makes the candidate of that rank no maximum. */
CP_DEVICE bool split_beats(const float *energy, uint32_t row, uint32_t mark, uint64_t rank) {
    return mark & MARK_PRIMARY || (mark & MARK_CANDIDATE && cp_rank_key(energy[row], row) > rank);
}

CP_DEVICE void split_drop(const topo_split *self, cp_event event, uint32_t row) {
    const uint32_t member = split_place(split_marks_read(event, self->marks).mark[row], 0);
    cp_store(&split_work_write(event, self->work).state[member], STATE_FREE);
}

/* A warp for each secondary candidate: drops it if a better peak is in the list of the cells before and behind it. */
CP_KERNEL(split_test_columns, topo_split) {
    const split_candidates_const candidates = split_candidates_read(event, self->candidates);
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const uint32_t *const marks = split_marks_read(event, self->marks).mark;
    const float *const energy = cp_cells_read(event, self->build.cells.table).energy;
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, candidate, candidates.rows) {
        const uint32_t row = candidates.row[candidate], cell = cp_row_cell(finder, row);
        const uint64_t rank = cp_rank_key(energy[row], row);
        CP_FOR_LINKED_ROWS (warp, self->columns, finder, cell, rows) {
            uint32_t mark[CP_AT_ONCE];
            split_read_marks(finder, marks, rows, mark);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                if (split_beats(energy, rows[k], mark[k], rank))
                    split_drop(self, event, row);
        }
    }
}

typedef enum split_walk_end { WALK_CLEAR, WALK_BEATEN, WALK_FULL } split_walk_end;

/* Follows `links` from a candidate as far as they go, through cells with or without a hit. `seen` starts empty. */
CP_DEVICE split_walk_end split_walk(const topo_split *self, cp_event event, cp_team team, cp_links links, uint32_t row,
                                    cp_set *seen) {
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const uint32_t *const marks = split_marks_read(event, self->marks).mark;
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

            cp_set_add_links(seen, team, links, cell);
            beaten |= other != CP_NONE && split_beats(energy, other, marks[other], rank);
        }
        if (cp_team_or(team, beaten))
            return cp_set_size(team, seen) == CP_NONE ? WALK_FULL : WALK_BEATEN;
    }
    return WALK_CLEAR;
}

enum { WALK_BITS = CP_SERIAL ? 11 : 9, WALK_THREADS = 128 };

/* The same for the candidates that have no such list, with a warp for each side. */
CP_KERNEL_AS(split_walk_columns, topo_split, CP_SHAPE_WIDE, WALK_THREADS, 8) {
    CP_SHARED(team, uint32_t, words, WALK_THREADS / 32 * CP_SET_WORDS(WALK_BITS));
    const split_candidates_const candidates = split_candidates_read(event, self->candidates);
    const cp_team warp = cp_split(team, 32);
    cp_set home = {NULL, NULL, NULL, 0, 0};
    CP_FOR_TEAMS (warp, task, 2 * candidates.rows) {
        const uint32_t row = candidates.row[task / 2];
        if (self->columns.span[cp_row_cell(cp_find_cells(event, self->build.cells), row)].first != COLUMN_UNLISTED)
            continue;
        if (!home.slots)
            home = cp_set_open(warp, words + (size_t)(team.rank / warp.size) * CP_SET_WORDS(WALK_BITS), WALK_BITS);
        cp_set seen = home;
        split_walk_end end;
        while ((end = split_walk(self, event, warp, task % 2 ? self->inward_links : self->outward_links, row, &seen)) ==
               WALK_FULL)
            if (!cp_set_enlarge(warp, &seen, event, self->pool))
                return;
        cp_set_clear(warp, &seen);
        if (end == WALK_BEATEN)
            split_drop(self, event, row);
    }
}

#endif
