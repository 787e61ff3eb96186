/* Splitting, third part: the entries of the new clusters, and the weights of the shared cells. */
#ifndef CP_TOPO_SPLIT_WEIGHTS_H
#define CP_TOPO_SPLIT_WEIGHTS_H

#include "topo/split_state.h"

/* Until the weights are known, a shared cell's item holds this bit and its index in the shared list's `weight`. */
#define WEIGHT_PENDING 0x80000000u

CP_DEVICE void split_add_entry(cp_list *list, cp_entries entries, uint32_t group, uint32_t row, uint32_t weight_bits) {
    uint32_t at;
    if (cp_list_take(list, true, &at)) {
        entries.group[at] = group;
        entries.item[at] = (uint64_t)row << 32 | weight_bits;
    }
}

/* A thread for each member of a parent: makes its one or two entries, and the seeds of the parents' own groups. */
CP_KERNEL(split_collect, topo_split) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const uint32_t *const states = split_states_read(event, self->states).state;
    const uint32_t *const taken = split_parents_read(event, self->parents).taken;
    const uint32_t *const joined = split_fronts_read(event, self->fronts).peak;
    const uint32_t *const pairs = split_shared_read(event, self->shared).peak;
    const float *const energy = cp_cells_read(event, self->build.cells.table).energy;
    const cp_entries entries = cp_entries_write(event, self->build.entries);
    uint64_t *const seeds = cp_groups_write(event, self->build.groups).seed;
    cp_list list = cp_list_open(event, self->build.entries);
    CP_FOR (team, m, members.rows) {
        const uint32_t parent = members.cluster[m], cell = members.cell[m], row = cp_cell_row(finder, cell);
        uint32_t group = parent, weight = cp_float_bits(members.weight[m]);
        if (taken[parent]) {
            const uint32_t kind = states[row] & STATE_KIND, number = states[row] & STATE_NUMBER;
            weight = cp_float_bits(1);
            if (kind == STATE_JOINED) {
                group = clusters.rows + joined[number - 1];
            } else if (kind == STATE_SHARED) {
                split_add_entry(&list, entries, clusters.rows + pairs[2 * number + 1], row,
                                WEIGHT_PENDING | (2 * number + 1));
                group = clusters.rows + pairs[2 * (size_t)number];
                weight = WEIGHT_PENDING | 2 * number;
            } else {
                cp_atomic_max64(&seeds[parent], cp_rank_key(energy[row], cell));
            }
        }
        split_add_entry(&list, entries, group, row, weight);
    }
    cp_list_close(&list);
    CP_FOR (team, parent, clusters.rows)
        if (!taken[parent])
            seeds[parent] = clusters.seed_cell[parent];
    uint32_t *const shares = split_peaks_write(event, self->peaks).shares;
    CP_FOR (team, i, 2 * cp_rows(event, self->shared))
        cp_store(&shares[pairs[i]], true);
}

/* The peak of a group that has shared cells, or CP_NONE. */
CP_DEVICE uint32_t split_sharing_peak(const topo_split *self, cp_event event, cp_group group) {
    const uint32_t peak = group.index - cp_rows(event, self->clusters);
    const split_peaks_const peaks = split_peaks_read(event, self->peaks);
    return group.size && peak < peaks.rows && peaks.shares[peak] ? peak : CP_NONE;
}

CP_DEVICE void split_centre_group(const topo_split *self, cp_event event, cp_team team, cp_group group) {
    const uint32_t peak = split_sharing_peak(self, event, group);
    if (peak != CP_NONE)
        cp_prefetch_group(&self->build, event, team, group, self->position, sizeof *self->position);
    cp_sort_group(&self->build, event, team, group);
    if (peak == CP_NONE && !team.in_step)
        return;
    const uint64_t *const items = cp_group_items(&self->build, event, group);
    const float *const energies = cp_cells_read(event, self->build.cells.table).energy;
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    double total[5];
    CP_SUM (team, total, terms, i, peak == CP_NONE ? 0 : group.size) {
        const uint32_t row = (uint32_t)(items[i] >> 32);
        const split_position at = self->position[cp_row_cell(finder, row)];
        const double energy = (double)cp_bits_float(cp_float_bits(energies[row]) & (((uint32_t)items[i] >> 31) - 1));
        const double size = cp_abs(energy);
        terms[0] += size * (double)at.x;
        terms[1] += size * (double)at.y;
        terms[2] += size * (double)at.z;
        terms[3] += size;
        terms[4] += energy;
    }
    if (team.rank != 0 || peak == CP_NONE)
        return;
    double *const centre = split_peaks_write(event, self->peaks).centre + 4 * (size_t)peak;
    const double energy = self->absolute_energy ? cp_abs(total[4]) : total[4];
    for (uint32_t k = 0; k < 3; k++)
        centre[k] = total[k] / total[3]; /* the maximum itself has a positive height */
    centre[3] = energy > 0 ? energy : 1;
}

/* Sorts each group, and finds the centre and energy of its unshared cells if it has shared ones. */
CP_GROUP_KERNEL(split_centre_groups, topo_split) {
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    CP_EACH_GROUP(split_centre_group, self, event, team, groups);
}

CP_DEVICE double split_distance(split_position at, const double *centre) {
    const double x = (double)at.x - centre[0], y = (double)at.y - centre[1], z = (double)at.z - centre[2];
    return cp_sqrt(x * x + y * y + z * z);
}

/* A thread for each shared cell: its two weights, which add up to 1. */
CP_KERNEL(split_weigh, topo_split) {
    const split_shared shared = split_shared_write(event, self->shared);
    const double *const centres = split_peaks_read(event, self->peaks).centre;
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    CP_FOR (team, i, shared.rows) {
        const split_position at = self->position[cp_row_cell(finder, shared.row[i])];
        const double *const a = centres + 4 * (size_t)shared.peak[2 * (size_t)i];
        const double *const b = centres + 4 * (size_t)shared.peak[2 * (size_t)i + 1];
        const double lead = (split_distance(at, a) - split_distance(at, b)) / self->shower_scale;
        const double share_a = a[3], share_b = b[3] * cp_exp(cp_min(cp_max(lead, -10), 10));
        const float smaller = (float)(cp_min(share_a, share_b) / (share_a + share_b));
        shared.weight[2 * (size_t)i] = share_a <= share_b ? smaller : 1 - smaller;
        shared.weight[2 * (size_t)i + 1] = share_a <= share_b ? 1 - smaller : smaller;
    }
}

CP_DEVICE void split_measure_group(const topo_split *self, cp_event event, cp_team team, cp_group group) {
    uint64_t *const items = cp_group_items(&self->build, event, group);
    const float *const weights = split_shared_read(event, self->shared).weight;
    cp_prefetch_group(&self->build, event, team, group, self->build.direction, sizeof *self->build.direction);
    CP_FOR_RANKS (team, i, split_sharing_peak(self, event, group) == CP_NONE ? 0 : group.size) {
        const uint32_t bits = (uint32_t)items[i];
        if (bits & WEIGHT_PENDING)
            items[i] = cp_item((uint32_t)(items[i] >> 32), weights[bits ^ WEIGHT_PENDING]);
    }
    cp_barrier(team);
    cp_measure_group(&self->build, event, team, group);
}

/* Puts the weights into each group's items, and sums its kinematics. */
CP_GROUP_KERNEL(split_measure_groups, topo_split) {
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    CP_EACH_GROUP(split_measure_group, self, event, team, groups);
}

#endif
