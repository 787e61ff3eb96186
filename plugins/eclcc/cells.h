/* The kernels of eclcc for cells, in the order of their launches. The nodes are the cells that pass, in their order. */
#ifndef CP_ECLCC_CELLS_H
#define CP_ECLCC_CELLS_H

#include "state.h"
#include <unpack/lookup.h>

enum { CUT_LANES = 8 };

CP_DEVICE bool passes(const eclcc_state *self, signals_const cells, uint32_t row, uint32_t *highest_gain) {
    const uint32_t cell = cells.rows == self->detector_cells ? row : cells.cell[row];
    const uint32_t sampling = self->sampling[cell];
    const float energy = self->both_signs ? cp_absf(cells.energy[row]) : cells.energy[row];
    const int above = (energy >= self->least[sampling]) & !(cells.flags && cp_is_bad(cells.flags[row]));
    if (self->noise_threshold == 0)
        return above;
    const uint32_t gain = cells.gain ? cells.gain[row] : 0;
    *highest_gain = gain > *highest_gain ? gain : *highest_gain;
    const float noise = cp_gain_value(self->noise, cell, gain < self->noise.gains ? gain : 0);
    return above & (noise > 0) & (energy / noise > self->noise_threshold);
}

/* A few lanes make the bits of 32 cells. On a GPU each has several loads under way at once. */
CP_KERNEL_AS(cut_cells, eclcc_state, CP_SHAPE_WIDE, 256, 6) {
    const signals_const cells = signals_read(event, self->input.table);
    uint64_t *words = chosen_write(event, self->chosen).word;
    const cp_team lanes = cp_split(team, CUT_LANES);
    uint32_t highest_gain = 0;
    CP_FOR_TEAMS (lanes, word, (cells.rows + 31) / 32) {
        uint32_t bits = 0;
        CP_UNROLL
        for (uint32_t base = 0; base < 32; base += lanes.size) {
            const uint32_t bit = base + lanes.rank, row = 32 * word + bit;
            const bool passed = passes(self, cells, row < cells.rows ? row : cells.rows - 1, &highest_gain);
            bits |= (uint32_t)(passed && row < cells.rows) << bit;
        }
        bits = cp_team_or(lanes, bits);
        if (lanes.rank == 0)
            words[word] = bits;
    }
    if (highest_gain > 0 && highest_gain >= self->noise.gains)
        cp_raise(event, NO_SUCH_GAIN, highest_gain);
}

/* One team numbers the cells that pass, and lists them. */
CP_KERNEL_AS(number_nodes, eclcc_state, CP_SHAPE_TEAM, 512, 2) {
    const signals_const cells = signals_read(event, self->input.table);
    const cp_components labels = cp_components_write(event, self->labels);
    uint64_t *words = chosen_write(event, self->chosen).word;
    const uint32_t count = (cells.rows + 31) / 32;
    if (!cp_set_rows(event, self->labels, cp_number_bits(team, words, count, 0)))
        return;
    CP_FOR_RANKS (team, word, count) /* the same thread as numbered it */
        for (uint32_t bits = (uint32_t)words[word], node = (uint32_t)(words[word] >> 32); bits; bits &= bits - 1) {
            const uint32_t row = 32 * word + cp_count_bits(~bits & (bits - 1));
            labels.cell[node++] = cells.rows == self->detector_cells ? row : cells.cell[row];
        }
}

CP_DEVICE cp_graph graph_of_cells(const eclcc_state *self, cp_event event) {
    const cp_components_const labels = cp_components_read(event, self->labels);
    const signals_const cells = signals_read(event, self->input.table);
    const cp_lookup_const lookup = cp_lookup_read(event, self->input.lookup);
    const cp_cell_finder finder = {lookup.rows ? lookup.word : NULL, cells.cell, cells.rows,
                                   cells.rows == self->detector_cells};
    const cp_graph graph = {labels.rows,
                            self->link_offsets,
                            self->link_offsets + 1,
                            self->link_cell,
                            true,
                            labels.cell,
                            finder,
                            chosen_read(event, self->chosen).word};
    return graph;
}

CP_DEVICE cp_eclcc work_on_cells(const eclcc_state *self, cp_event event) {
    const nodes node = nodes_write(event, self->nodes);
    const cp_eclcc work = {node.parent, node.queue, node.queued};
    return work;
}

ECLCC_STEPS(cells)

/* A thread points each node at its root, whose cell is the label. */
CP_KERNEL(flatten_cells, eclcc_state) {
    const cp_components labels = cp_components_write(event, self->labels);
    uint32_t *parent = work_on_cells(self, event).parent;
    CP_FOR (team, node, labels.rows)
        labels.label[node] = labels.cell[cp_flatten(parent, node)];
}

/* Makes a group of each root, and an entry of each node, for the stages that build clusters. */
CP_JOINT_KERNEL(group_nodes, eclcc_state) {
    const cp_components_const labels = cp_components_read(event, self->labels);
    const nodes node = nodes_write(event, self->nodes);
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    const cp_entries entries = cp_entries_write(event, self->build.entries);
    CP_FOR (team, v, labels.rows) {
        node.group[v] = node.parent[v] == v ? cp_add_rows(event, self->build.groups, 1) : CP_NONE;
        if (node.group[v] != CP_NONE)
            groups.seed[node.group[v]] = groups.size[node.group[v]] = 0;
    }
    cp_event_barrier(team);
    if (!cp_set_rows(event, self->build.entries, labels.rows) || cp_list_rows(event, self->build.groups) == CP_NONE)
        return;
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const float *energy = cp_cells_read(event, self->build.cells.table).energy;
    CP_FOR (team, v, labels.rows) {
        const uint32_t row = cp_cell_row(finder, labels.cell[v]), group = node.group[node.parent[v]];
        entries.group[v] = group;
        entries.item[v] = cp_item(row, 1);
        cp_atomic_max64(&groups.seed[group], cp_rank_key(energy[row], labels.cell[v]));
    }
}

static inline void label_cells(const eclcc_state *self, cp_context *context) {
    const uint32_t cell_rows = cp_capacity(context, self->input.table), node_rows = cp_capacity(context, self->labels);
    CP_LAUNCH(context, cut_cells, self, cell_rows / 32 * CUT_LANES + 1);
    CP_LAUNCH(context, number_nodes, self, cell_rows / 32 + 1);
    CP_LAUNCH(context, start_cells, self, node_rows / 4 + 1);
    CP_LAUNCH(context, hook_cells, self, node_rows / 4 + 1);
    if (self->longest_list > CP_ECLCC_THREAD_DEGREE)
        CP_LAUNCH(context, hook_queued_cells, self, node_rows / 4 + 1);
    CP_LAUNCH(context, flatten_cells, self, node_rows / 4 + 1);
    if (self->product == CLUSTERS) {
        CP_LAUNCH(context, group_nodes, self, node_rows);
        cp_launch_stages(context, &self->build);
    }
}

#endif
