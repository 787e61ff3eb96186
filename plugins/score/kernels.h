/* The kernels of the module score, in the order in which they run. */
#ifndef CP_SCORE_KERNELS_H
#define CP_SCORE_KERNELS_H

#include "state.h"

#define EV_PER_MEV 1e6
#define MOST_ENERGY 1e9 /* MeV in one member, far below what would overflow the sums */
#define NO_PAIR UINT64_MAX

CP_DEVICE uint32_t energy_rows(const score *self, cp_event event) {
    return cp_rows(event, self->by_hit ? self->all_hits : self->cells);
}

CP_DEVICE const void *hits_column(const score *self, cp_event event, uint32_t column) {
    return column == CP_NONE ? NULL : cp_column_data(event, self->all_hits, column);
}

CP_KERNEL(open_accounts, score) {
    for (uint32_t s = 0; s < SIDES; s++) {
        const accounts account = accounts_write(event, self->sides[s].accounts);
        CP_FOR (team, c, cp_rows(event, self->sides[s].clusters)) {
            account.held[c] = account.shared[c] = account.links[c] = account.counted_links[c] = 0;
            account.gap[c] = account.match[c] = UINT64_MAX;
        }
    }
    uint32_t *const first = chains_write(event, self->chains).first;
    CP_FOR (team, row, energy_rows(self, event))
        first[row] = CP_NONE;
}

/* The row of the hits or cells that has a member's energy, or CP_NONE. */
CP_DEVICE uint32_t energy_row(const score *self, cp_event event, const side *own, uint32_t index) {
    if (index == CP_NONE)
        return CP_NONE;
    if (own->by_hit && index >= cp_rows(event, own->selected ? self->hits : self->all_hits)) {
        cp_raise(event, NO_SUCH_HIT, index);
        return CP_NONE;
    }
    if (own->selected) {
        index = scored_hits_read(event, self->hits).source_row[index];
        if (index >= cp_rows(event, self->all_hits))
            return CP_NONE;
    }
    if (self->by_hit)
        return index;
    const scored_cells_const cells = scored_cells_read(event, self->cells);
    const cp_lookup_const lookup = cp_lookup_read(event, self->lookup);
    const cp_cell_finder finder = {lookup.rows ? lookup.word : NULL, cells.cell, cells.rows,
                                   lookup.identity && *lookup.identity};
    const uint64_t *const id = own->by_hit ? (const uint64_t *)hits_column(self, event, self->id_column) : NULL;
    const uint32_t cell = id ? cp_id_cell(self->ids, id[index]) : index;
    const uint32_t row = cell < self->detector_cells ? cp_cell_row(finder, cell) : CP_NONE;
    if (row == CP_NONE && !own->may_lack_cells)
        cp_raise(event, NO_SUCH_HIT, index);
    return row;
}

/* A thread for each member: finds the energy that its cluster holds there, which is at least 1 eV if the weight is
 * above 0. The truth's members of one hit are chained together. */
CP_KERNEL(weigh_members, score) {
    const float *const energy = self->by_hit ? (const float *)hits_column(self, event, self->energy_column)
                                             : scored_cells_read(event, self->cells).energy;
    uint32_t *const first = chains_write(event, self->chains).first;
    for (uint32_t s = 0; s < SIDES; s++) {
        const side *const own = &self->sides[s];
        const shares_const members = shares_read(event, own->members);
        const deposits deposit = deposits_write(event, own->deposits);
        CP_FOR (team, m, members.rows) {
            const uint32_t row = energy_row(self, event, own, own->by_hit ? members.hit[m] : members.cell[m]);
            deposit.row[m] = CP_NONE;
            if (row == CP_NONE || members.weight[m] <= 0)
                continue;
            const double held = (double)members.weight[m] * cp_abs((double)energy[row]);
            if (members.cluster[m] >= cp_rows(event, own->clusters)) {
                cp_raise(event, NO_SUCH_CLUSTER, members.cluster[m]);
            } else if (!(held <= MOST_ENERGY)) {
                cp_raise(event, BAD_ENERGY, row);
            } else {
                deposit.row[m] = row;
                deposit.held[m] = (uint64_t)cp_max(held * EV_PER_MEV, 1);
                cp_atomic_add64(&accounts_write(event, own->accounts).held[members.cluster[m]], deposit.held[m]);
                if (s == TRUTH)
                    deposit.next[m] = cp_atomic_exchange(&first[row], m);
            }
        }
    }
}

/* Counts the members of the truth that the clusters' members meet, which bounds the pairs that overlap. */
CP_KERNEL(count_meetings, score) {
    const chains chain = chains_write(event, self->chains);
    const uint32_t *const row = deposits_read(event, self->sides[CLUSTERS].deposits).row;
    const uint32_t *const next = deposits_read(event, self->sides[TRUTH].deposits).next;
    uint64_t meetings = 0;
    CP_FOR (team, m, cp_rows(event, self->sides[CLUSTERS].members))
        for (uint32_t t = row[m] == CP_NONE ? CP_NONE : chain.first[row[m]]; t != CP_NONE; t = next[t])
            meetings++;
    meetings = cp_team_add64(team, meetings);
    if (team.rank == 0)
        cp_atomic_add64(chain.meetings, meetings);
}

CP_KERNEL(clear_overlaps, score) {
    const uint64_t meetings = *chains_read(event, self->chains).meetings;
    const uint64_t all =
        (uint64_t)cp_rows(event, self->sides[TRUTH].clusters) * cp_rows(event, self->sides[CLUSTERS].clusters);
    const uint64_t slots = 2 * (meetings < all ? meetings : all);
    if (!cp_set_rows(event, self->overlaps, slots < CP_MAX_ROWS ? (uint32_t)slots : CP_NONE))
        return;
    const overlaps overlap = overlaps_write(event, self->overlaps);
    CP_FOR (team, slot, (uint32_t)slots) {
        overlap.pair[slot] = NO_PAIR;
        overlap.shared[slot] = 0;
    }
}

CP_DEVICE void add_overlap(overlaps overlap, uint64_t pair, uint64_t energy) {
    uint32_t slot = (uint32_t)((uint64_t)cp_id_slot(pair, 32) * overlap.rows >> 32);
    for (;; slot = slot + 1 < overlap.rows ? slot + 1 : 0) {
        uint64_t seen = cp_load64(&overlap.pair[slot]);
        seen = seen == NO_PAIR ? cp_atomic_cas64(&overlap.pair[slot], NO_PAIR, pair) : seen;
        if (seen == NO_PAIR || seen == pair)
            break;
    }
    cp_atomic_add64(&overlap.shared[slot], energy);
}

/* A thread for each of the clusters' members. Two clusters share, of one hit, the smaller of their two parts. */
CP_KERNEL(share_energy, score) {
    const shares_const members = shares_read(event, self->sides[CLUSTERS].members);
    const uint32_t *const true_cluster = shares_read(event, self->sides[TRUTH].members).cluster;
    const deposits_const own = deposits_read(event, self->sides[CLUSTERS].deposits);
    const deposits_const truth = deposits_read(event, self->sides[TRUTH].deposits);
    const uint32_t *const first = chains_read(event, self->chains).first;
    const overlaps overlap = overlaps_write(event, self->overlaps);
    CP_FOR (team, m, members.rows)
        for (uint32_t t = own.row[m] == CP_NONE ? CP_NONE : first[own.row[m]]; t != CP_NONE; t = truth.next[t])
            add_overlap(overlap, (uint64_t)true_cluster[t] << 32 | members.cluster[m],
                        own.held[m] < truth.held[t] ? own.held[m] : truth.held[t]);
}

CP_DEVICE uint64_t difference(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

CP_DEVICE bool counts(const score *self, cp_event event, uint32_t s, uint32_t row) {
    return !(compared_read(event, self->sides[s].clusters).energy[row] < self->min_energy);
}

/* What is done for each pair of clusters that overlap, in this order. The first three choose each cluster's match. */
enum { MOST_SHARED, LIKEST_ENERGY, NEAREST_ROW, LINK, COUNT_MATCHED, PASSES };

CP_DEVICE void visit_pair(const score *self, cp_event event, uint32_t pass, uint64_t pair, uint64_t shared) {
    const uint32_t row[SIDES] = {(uint32_t)(pair >> 32), (uint32_t)pair};
    const accounts account[SIDES] = {accounts_write(event, self->sides[TRUTH].accounts),
                                     accounts_write(event, self->sides[CLUSTERS].accounts)};
    const uint64_t gap = difference(account[TRUTH].held[row[TRUTH]], account[CLUSTERS].held[row[CLUSTERS]]);
    bool linked = false;
    CP_UNROLL
    for (uint32_t s = 0; s < SIDES; s++) {
        const uint32_t own = row[s], other = row[1 - s];
        if (pass == MOST_SHARED)
            cp_atomic_max64(&account[s].shared[own], shared);
        else if (pass == LIKEST_ENERGY && shared == account[s].shared[own])
            cp_atomic_min64(&account[s].gap[own], gap);
        else if (pass == NEAREST_ROW && shared == account[s].shared[own] && gap == account[s].gap[own])
            cp_atomic_min64(&account[s].match[own], difference(own, other) << 32 | other);
        else if (pass >= LINK && (uint32_t)account[s].match[own] == other)
            linked |= (double)shared > self->min_shared * (double)account[s].held[own];
    }
    if (!linked)
        return;
    const bool counted = counts(self, event, TRUTH, row[TRUTH]) && counts(self, event, CLUSTERS, row[CLUSTERS]);
    CP_UNROLL
    for (uint32_t s = 0; s < SIDES; s++)
        if (pass == LINK) {
            cp_atomic_add(&account[s].links[row[s]], 1);
            cp_atomic_add(&account[s].counted_links[row[s]], counted);
        }
    if (pass == COUNT_MATCHED && counted && account[TRUTH].counted_links[row[TRUTH]] == 1 &&
        account[CLUSTERS].counted_links[row[CLUSTERS]] == 1)
        cp_atomic_add(cluster_scores_write(event, self->cluster_scores).n_matched, 1);
}

/* Where one side's results go. */
typedef struct verdicts {
    uint32_t *cluster, *match;
    float *energy, *of_own, *of_match;
    uint8_t *alone, *several;
    uint32_t *n_alone, *n_several;
} verdicts;

CP_DEVICE void judge_side(const score *self, cp_event event, cp_team team, uint32_t s, verdicts out) {
    const compared_const clusters = compared_read(event, self->sides[s].clusters);
    const accounts own = accounts_write(event, self->sides[s].accounts);
    const uint64_t *const other_held = accounts_read(event, self->sides[1 - s].accounts).held;
    CP_FOR (team, c, clusters.rows) {
        const uint32_t match = (uint32_t)own.match[c];
        const bool counted = counts(self, event, s, c);
        out.cluster[c] = c;
        out.energy[c] = clusters.energy[c];
        out.match[c] = match;
        out.of_own[c] = match == CP_NONE ? 0 : (float)((double)own.shared[c] / (double)own.held[c]);
        out.of_match[c] = match == CP_NONE ? 0 : (float)((double)own.shared[c] / (double)other_held[match]);
        out.alone[c] = counted && own.links[c] == 0;
        out.several[c] = own.counted_links[c] > 1;
        if (!counted)
            continue;
        cp_atomic_add(out.n_alone, out.alone[c]);
        cp_atomic_add(out.n_several, out.several[c]);
        cp_atomic_add64(own.total_held, own.held[c]);
        cp_atomic_add64(own.total_shared, own.shared[c]);
    }
}

/* An event with nothing on one side has nothing wrong on that side. */
CP_DEVICE double share_of(double part, double whole) {
    return whole > 0 ? part / whole : 1;
}

CP_DEVICE void sum_up(const score *self, cp_event event, cluster_scores out) {
    const accounts_const truth = accounts_read(event, self->sides[TRUTH].accounts);
    const accounts_const clusters = accounts_read(event, self->sides[CLUSTERS].accounts);
    *out.true_energy = (double)*truth.total_held / EV_PER_MEV;
    *out.found_energy = (double)*truth.total_shared / EV_PER_MEV;
    *out.cluster_energy = (double)*clusters.total_held / EV_PER_MEV;
    *out.pure_energy = (double)*clusters.total_shared / EV_PER_MEV;
    const double efficiency = share_of(*out.found_energy, *out.true_energy);
    const double purity = share_of(*out.pure_energy, *out.cluster_energy);
    *out.score = efficiency + purity > 0 ? (float)(2 * efficiency * purity / (efficiency + purity)) : 0;
}

/* Matches and links the clusters of the two sides, and writes all results. */
CP_JOINT_KERNEL(judge, score) {
    const overlaps_const overlap = overlaps_read(event, self->overlaps);
    for (uint32_t pass = 0; pass < PASSES; pass++) {
        CP_FOR (team, slot, overlap.rows)
            if (overlap.pair[slot] != NO_PAIR)
                visit_pair(self, event, pass, overlap.pair[slot], overlap.shared[slot]);
        cp_event_barrier(team);
    }
    const truth_scores t = truth_scores_write(event, self->truth_scores);
    const cluster_scores c = cluster_scores_write(event, self->cluster_scores);
    const verdicts of_truth = {t.cluster, t.match, t.energy, t.efficiency, t.purity,
                               t.lost,    t.split, c.n_lost, c.n_split};
    const verdicts of_clusters = {c.cluster, c.match,  c.energy,  c.purity,  c.efficiency,
                                  c.extra,   c.merged, c.n_extra, c.n_merged};
    judge_side(self, event, team, TRUTH, of_truth);
    judge_side(self, event, team, CLUSTERS, of_clusters);
    cp_event_barrier(team);
    if (cp_once(team)) {
        cp_set_rows(event, self->truth_scores, cp_rows(event, self->sides[TRUTH].clusters));
        cp_set_rows(event, self->cluster_scores, cp_rows(event, self->sides[CLUSTERS].clusters));
        sum_up(self, event, c);
    }
}

#endif
