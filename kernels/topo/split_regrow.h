/* Splitting, second part: regrowing from the maxima, and the spread of sharing. All parents advance together, in
 * rounds.
 *
 * Most cells are reached from one cluster only, so a claim just names the cluster. Only where two clusters meet are the
 * front cells ranked, through the reverse links.
 */
#ifndef CP_TOPO_SPLIT_REGROW_H
#define CP_TOPO_SPLIT_REGROW_H

#include "topo/split_state.h"

/* The views that every step here uses. */
typedef struct split_views {
    cp_cell_finder finder;
    const float *energy;
    uint32_t *states;
    split_parents parents;
    split_peaks peaks;
    split_fronts fronts;
    split_shared shared;
} split_views;

/* Asking saves work, but costs time where the lanes take the whole front at once. */
CP_DEVICE bool split_has_free_cells(const split_views *at, uint32_t parent) {
    return at->parents.taken[parent] < at->parents.first[parent + 1] - at->parents.first[parent];
}

/* Makes the groups, and the first front from the peaks that stand. False if a table is too small. */
CP_DEVICE bool split_start(const topo_split *self, cp_event event, cp_team team, const split_views *at) {
    const uint32_t parents = cp_rows(event, self->clusters);
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    if (!cp_set_rows(event, self->build.groups, parents + at->peaks.rows) ||
        !cp_set_rows(event, self->fronts, at->peaks.rows))
        return false;
    CP_FOR (team, group, parents + at->peaks.rows) {
        groups.size[group] = 0;
        groups.seed[group] = group < parents ? 0 : cp_row_cell(at->finder, at->peaks.row[group - parents]);
    }
    CP_FOR (team, peak, at->peaks.rows) {
        const uint32_t row = at->peaks.row[peak], parent = at->peaks.parent[peak];
        const bool stands = at->peaks.stands[peak];
        at->fronts.row[peak] = row;
        at->fronts.peak[peak] = stands ? peak : CP_NONE;
        at->states[row] = stands ? STATE_JOINED | (peak + 1) : STATE_FREE | parent;
        cp_atomic_add(&at->parents.taken[parent], stands);
    }
    return true;
}

/* The front claims the free cells that it links to, and lists them. One that two clusters claim is marked as shared. */
CP_DEVICE void split_claim(const topo_split *self, cp_event event, cp_team team, const split_views *at, uint32_t begin,
                           uint32_t end) {
    const cp_links links = self->links;
    const cp_team lanes = cp_spread(team, CP_LINK_LANES);
    cp_list list = cp_list_open(event, self->fronts);
    CP_FOR_TEAMS (lanes, i, end - begin) {
        const uint32_t *const row_at = at->fronts.row + begin + i;
        const uint32_t peak = at->fronts.peak[begin + i], cell = cp_row_cell(at->finder, *row_at);
        if (CP_SERIAL && begin + i + 16 < end)
            cp_prefetch_front(links, at->finder, row_at, at->states);
        if (peak == CP_NONE)
            continue;
        const uint32_t parent = at->peaks.parent[peak], vacant = STATE_FREE | parent, claim = STATE_CLAIMED | peak;
        if (end - begin > lanes.count && !split_has_free_cells(at, parent))
            continue;
        CP_FOR_LINKED_ROWS (lanes, links, at->finder, cell, rows) {
            uint32_t state[CP_AT_ONCE], won = 0, place;
            if (CP_SERIAL && !cp_is_row(at->finder, rows[0]))
                continue;
            split_read_states(at->finder, at->states, rows, state);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                if (CP_SERIAL || state[k] == vacant)
                    state[k] = cp_atomic_cas(&at->states[rows[k]], vacant, claim);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                won |= (uint32_t)(state[k] == vacant) << k;
            cp_list_book(&list, won, CP_AT_ONCE);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                if (cp_list_put(&list, k, won >> k & 1, &place))
                    at->fronts.row[place] = rows[k];
                const bool rival = (state[k] ^ claim) - 1 < STATE_NUMBER;
                if (__builtin_expect(rival, 0) && at->peaks.parent[state[k] & STATE_NUMBER] == parent)
                    cp_store(&at->states[rows[k]], state[k] | STATE_SHARED);
            }
        }
    }
    cp_list_close(&list);
}

/* Of the cells from `begin` to `end` of the front list that link to a row: the peak of the best, and the peak of the
 * best in another cluster. One team shares the links. */
CP_DEVICE void split_rank_claims(const topo_split *self, cp_team team, const split_views *at, uint32_t row,
                                 uint32_t parent, uint32_t begin, uint32_t end, uint32_t peak[2]) {
    const uint32_t cell = cp_row_cell(at->finder, row);
    uint64_t rank[2] = {0, 0};
    peak[0] = peak[1] = 0;
    CP_FOR_LINKED_ROWS (team, self->reverse_links, at->finder, cell, rows) {
        uint32_t its[CP_AT_ONCE];
        uint64_t keys[CP_AT_ONCE];
        split_read_states(at->finder, at->states, rows, its);
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            const bool in_front = its[k] - 1 - begin < end - begin;
            keys[k] = in_front ? cp_rank_key(at->energy[rows[k]], rows[k]) : 0;
            its[k] = in_front ? at->fronts.peak[its[k] - 1] : CP_NONE;
        }
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            const uint64_t key = its[k] != CP_NONE && at->peaks.parent[its[k]] == parent ? keys[k] : 0;
            if (its[k] != peak[0] && key > rank[1]) {
                rank[1] = key > rank[0] ? rank[0] : key;
                peak[1] = key > rank[0] ? peak[0] : its[k];
            }
            peak[0] = key > rank[0] ? its[k] : peak[0];
            rank[0] = key > rank[0] ? key : rank[0];
        }
    }
    const uint32_t best = cp_team_max(team, rank[0] == cp_team_max64(team, rank[0]) ? peak[0] : 0);
    const uint64_t second = peak[0] != best ? rank[0] : rank[1];
    peak[1] = cp_team_max(team, second == cp_team_max64(team, second) ? (peak[0] != best ? peak[0] : peak[1]) : 0);
    peak[0] = best;
}

/* Settles the cells from `end` to `reached` of the front list, which the cells from `begin` to `end` have claimed. */
CP_DEVICE void split_settle(const topo_split *self, cp_event event, cp_team team, const split_views *at, uint32_t begin,
                            uint32_t end, uint32_t reached) {
    cp_list list = cp_list_open(event, self->shared);
    CP_FOR (cp_spread(team, 32), i, reached - end) {
        const uint32_t row = at->fronts.row[end + i], state = cp_peek(&at->states[row]);
        const uint32_t parent = at->peaks.parent[state & STATE_NUMBER];
        uint32_t peak[2] = {state & STATE_NUMBER, 0}, settled = STATE_JOINED | (end + i + 1), place;
        cp_atomic_add(&at->parents.taken[parent], 1);
        if ((state & STATE_KIND) == STATE_SHARED) {
            if (!self->share_border_cells) {
                split_rank_claims(self, cp_split(team, 1), at, row, parent, begin, end, peak);
            } else if (cp_list_take(&list, true, &place)) {
                at->shared.row[place] = row;
                at->shared.front[2 * (size_t)place] = begin;
                at->shared.front[2 * (size_t)place + 1] = end;
                at->shared.parent[place] = parent;
                settled = STATE_SHARED | place;
                peak[0] = CP_NONE;
            }
        }
        at->fronts.peak[end + i] = peak[0];
        cp_store(&at->states[row], settled);
    }
    cp_list_close(&list);
}

/* Gives the cells that became shared while regrowing their two clusters. */
CP_DEVICE void split_pair_up(const topo_split *self, cp_team team, const split_views *at, uint32_t count) {
    const cp_team lanes = cp_in_step(cp_spread(team, CP_LINK_LANES));
    CP_FOR_TEAMS_IN_STEP (lanes, item, count) {
        const uint32_t i = item < count ? item : count - 1;
        const uint32_t *const front = at->shared.front + 2 * (size_t)i;
        uint32_t *const pair = at->shared.peak + 2 * (size_t)i, peak[2];
        if (CP_SERIAL && i + 16 < count)
            cp_prefetch_front(self->reverse_links, at->finder, at->shared.row + i, at->states);
        split_rank_claims(self, lanes, at, at->shared.row[i], at->shared.parent[i], front[0], front[1], peak);

        if (lanes.rank == 0 && item < count) {
            pair[0] = peak[0];
            pair[1] = peak[1];
        }
    }
}

/* Whether shared cell `a` comes before `b` in the front of its parent: it was shared sooner, or else ranks higher. */
CP_DEVICE bool split_spreads_first(const split_views *at, size_t a, size_t b, uint32_t parent) {
    const uint32_t round_a = at->shared.front[2 * a], round_b = at->shared.front[2 * b];
    const uint32_t row_a = at->shared.row[a], row_b = at->shared.row[b];
    const bool higher = cp_rank_key(at->energy[row_a], row_a) > cp_rank_key(at->energy[row_b], row_b);
    return (at->shared.parent[b] == parent) & (round_a != round_b ? round_a < round_b : higher);
}

/* The shared cells from `begin` to `end` claim the free cells that they link to, and list them. */
CP_DEVICE void split_spread(const topo_split *self, cp_event event, cp_team team, const split_views *at, uint32_t begin,
                            uint32_t end) {
    const cp_team lanes = cp_spread(team, CP_LINK_LANES);
    cp_list list = cp_list_open(event, self->shared);
    CP_FOR_TEAMS (lanes, i, end - begin) {
        const uint32_t own = begin + i, parent = at->shared.parent[own];
        const uint32_t cell = cp_row_cell(at->finder, at->shared.row[own]);
        if (end - begin > lanes.count && !split_has_free_cells(at, parent))
            continue;
        CP_FOR_LINKED_ROWS (lanes, self->links, at->finder, cell, rows) {
            uint32_t state[CP_AT_ONCE], won = 0, place;
            split_read_states(at->finder, at->states, rows, state);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                if (state[k] == (STATE_FREE | parent))
                    state[k] = cp_atomic_cas(&at->states[rows[k]], state[k], STATE_CLAIMED | own);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                won |= (uint32_t)(state[k] == (STATE_FREE | parent)) << k;
                while ((state[k] & STATE_KIND) == STATE_CLAIMED &&
                       split_spreads_first(at, own, state[k] & STATE_NUMBER, parent) &&
                       !cp_replace(&at->states[rows[k]], &state[k], STATE_CLAIMED | own)) {
                }
            }
            cp_list_book(&list, won, CP_AT_ONCE);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                if (cp_list_put(&list, k, won >> k & 1, &place))
                    at->shared.row[place] = rows[k];
        }
    }
    cp_list_close(&list);
}

/* The newly listed shared cells take the clusters of the cell that claimed them. */
CP_DEVICE void split_inherit(cp_team team, const split_views *at, uint32_t begin, uint32_t end) {
    CP_FOR (team, i, end - begin) {
        const size_t own = begin + i, row = at->shared.row[own], from = at->states[row] & STATE_NUMBER;
        const uint32_t a = at->shared.peak[2 * from], b = at->shared.peak[2 * from + 1],
                       parent = at->shared.parent[from];
        at->shared.parent[own] = parent;
        at->shared.peak[2 * own] = a;
        at->shared.peak[2 * own + 1] = b;
        at->shared.front[2 * own] = 0;
        at->states[row] = STATE_SHARED | (uint32_t)own;
        cp_atomic_add(&at->parents.taken[parent], 1);
    }
}

CP_DEVICE void split_rounds(const topo_split *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const split_views views = {finder,
                               cp_cells_read(event, self->build.cells.table).energy,
                               split_states_write(event, self->states).state,
                               split_parents_write(event, self->parents),
                               split_peaks_write(event, self->peaks),
                               split_fronts_write(event, self->fronts),
                               split_shared_write(event, self->shared)};
    if (!split_start(self, event, team, &views))
        return;
    cp_event_barrier(team);
    cp_team crew = team;
    for (uint32_t begin = 0, end = views.peaks.rows, reached; begin < end; begin = end, end = reached) {
        if (begin && end - begin <= CP_SMALL_FRONT && !cp_go_alone(&crew))
            break;
        split_claim(self, event, crew, &views, begin, end);
        cp_event_barrier(crew);
        if ((reached = cp_list_rows(event, self->fronts)) == CP_NONE)
            break;
        split_settle(self, event, crew, &views, begin, end, reached);
        cp_event_barrier(crew);
    }
    cp_event_barrier(team);
    const uint32_t border = cp_list_rows(event, self->shared);
    if (border == CP_NONE || cp_list_rows(event, self->fronts) == CP_NONE)
        return;
    split_pair_up(self, team, &views, border);
    cp_event_barrier(team);
    for (uint32_t begin = 0, end = border, reached; begin < end; begin = end, end = reached) {
        if (end - begin <= CP_SMALL_FRONT && !cp_go_alone(&team))
            return;
        split_spread(self, event, team, &views, begin, end);
        cp_event_barrier(team);
        if ((reached = cp_list_rows(event, self->shared)) == CP_NONE)
            return;
        split_inherit(team, &views, end, reached);
        cp_event_barrier(team);
    }
}

/* Afterwards each member's state is joined, shared or still free. */
CP_JOINT_KERNEL(split_regrow, topo_split) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->build.cells), split_rounds(self, event, team, finder));
}

#endif
