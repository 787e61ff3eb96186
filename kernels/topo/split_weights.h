/* Splitting, last part: the weights of the shared cells. */
#ifndef CP_TOPO_SPLIT_WEIGHTS_H
#define CP_TOPO_SPLIT_WEIGHTS_H

#include "topo/split_state.h"

typedef struct split_position {
    float x, y, z;
} split_position;

CP_DEVICE split_position split_position_of(const topo_split *self, uint32_t cell) {
    const split_position at = {self->x[cell], self->y[cell], self->z[cell]};
    return at;
}

CP_DEVICE uint32_t split_group_needs(const topo_split *self, cp_event event, cp_group group) {
    return group.size ? split_parts_read(event, self->parts).needs[group.index] : (uint32_t)NEEDS_NOTHING;
}

CP_DEVICE void split_centre_group(const topo_split *self, cp_event event, cp_team team, cp_group group) {
    const uint32_t needs = split_group_needs(self, event, group);
    const bool shares = needs == NEEDS_WEIGHTS;
    if (needs == NEEDS_NOTHING && !team.in_step)
        return;
    group.size = needs == NEEDS_NOTHING ? 0 : group.size;
    if (shares)
        cp_prefetch_group(&self->build, event, team, group, self->x, sizeof *self->x);
    cp_sort_group(&self->build, event, team, group);
    if (!shares && !team.in_step)
        return;
    const uint64_t *const items = cp_group_items(&self->build, event, group);
    const float *const energies = cp_cells_read(event, self->build.cells.table).energy;
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    double total[5];
    CP_SUM (team, total, terms, i, shares ? group.size : 0) {
        const uint32_t row = (uint32_t)(items[i] >> 32);
        const split_position at = split_position_of(self, cp_row_cell(finder, row));
        const double energy = (double)cp_bits_float(cp_float_bits(energies[row]) & (((uint32_t)items[i] >> 31) - 1));
        const double size = cp_abs(energy);
        terms[0] += size * (double)at.x;
        terms[1] += size * (double)at.y;
        terms[2] += size * (double)at.z;
        terms[3] += size;
        terms[4] += energy;
    }
    if (team.rank != 0 || !shares)
        return;
    double *const centre = split_parts_write(event, self->parts).centre + 4 * (size_t)group.index;
    const double energy = self->absolute_energy ? cp_abs(total[4]) : total[4];
    for (uint32_t k = 0; k < 3; k++)
        centre[k] = total[k] / total[3]; /* the maximum itself has a positive height */
    centre[3] = energy > 0 ? energy : 1;
}

/* Sorts each group that needs it, and finds the centre and energy of its unshared cells if it has shared ones. */
CP_GROUP_KERNEL(split_centre_groups, topo_split) {
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    CP_EACH_GROUP(split_centre_group, self, event, team, groups);
}

CP_DEVICE double split_distance(split_position at, const double *centre) {
    const double x = (double)at.x - centre[0], y = (double)at.y - centre[1], z = (double)at.z - centre[2];
    return cp_sqrt(x * x + y * y + z * z);
}

/* The weight of a shared cell in a group. Both its groups make the same calculation, so that the two add up to 1. */
CP_DEVICE float split_weight(const topo_split *self, const double *centres, uint32_t cell, uint32_t group,
                             uint32_t pending) {
    const uint32_t other = (pending ^ WEIGHT_PENDING) / 2;
    const bool second = pending % 2;
    const double *const a = centres + 4 * (size_t)cp_either(second, other, group);
    const double *const b = centres + 4 * (size_t)cp_either(second, group, other);
    const split_position at = split_position_of(self, cell);
    const double lead = (split_distance(at, a) - split_distance(at, b)) / self->shower_scale;
    const double share_a = a[3], share_b = b[3] * cp_exp(cp_min(cp_max(lead, -10), 10));
    const float smaller = (float)(cp_min(share_a, share_b) / (share_a + share_b));
    return (share_a <= share_b) != second ? smaller : 1 - smaller;
}

CP_DEVICE void split_measure_group(const topo_split *self, cp_event event, cp_team team, cp_group group) {
    uint64_t *const items = cp_group_items(&self->build, event, group);
    const double *const centres = split_parts_read(event, self->parts).centre;
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const float *const energies = cp_cells_read(event, self->build.cells.table).energy;
    const bool shares = split_group_needs(self, event, group) == NEEDS_WEIGHTS;
    CP_FOR_RANKS (team, i, shares || !CP_SERIAL ? group.size : 0) {
        const uint32_t row = (uint32_t)(items[i] >> 32), bits = (uint32_t)items[i];
        CP_PREFETCH(&energies[row]);
        CP_PREFETCH(&self->build.direction[cp_row_cell(finder, row)]);
        if (shares && bits & WEIGHT_PENDING)
            items[i] = cp_item(row, split_weight(self, centres, cp_row_cell(finder, row), group.index, bits));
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
