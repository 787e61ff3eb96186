/* Why splitting decided as it did, for the event display. These kernels run only if their columns are read. */
#ifndef CP_TOPO_SPLIT_EXPLAIN_H
#define CP_TOPO_SPLIT_EXPLAIN_H

#include "topo/split_state.h"

#define SPLIT_CLUSTERS_COLUMNS(X) \
    CP_CLUSTERS_COLUMNS(X)        \
    X(uint32_t, parent, 1, CP_OPTIONAL, "", "with explain: the row of the cluster that it was split from")
CP_TABLE(split_clusters, SPLIT_CLUSTERS_COLUMNS)

#define SPLIT_REASONS_COLUMNS(X)                                                              \
    X(uint8_t, maximum, 1, CP_OPTIONAL, "", "1 for a local maximum that a cluster grew from") \
    X(uint32_t, shares, 1, CP_OPTIONAL, "", "the clusters that hold the cell: 2 if it is shared")
CP_TABLE(split_reasons, SPLIT_REASONS_COLUMNS)

/* Before regrowing, one thread for each cell notes whether it is a maximum, and gives it no share. */
CP_KERNEL(split_explain_maxima, topo_split) {
    const split_reasons reasons = split_reasons_write(event, self->reasons);
    const uint32_t *const marks = split_marks_read(event, self->marks).mark;
    const uint32_t *const state = split_work_read(event, self->work).state;
    CP_FOR (team, row, cp_rows(event, self->build.cells.table)) {
        if (reasons.maximum)
            reasons.maximum[row] = marks[row] && state[split_place(marks[row], 0)] == STATE_JOINED;
        if (reasons.shares)
            reasons.shares[row] = 0;
    }
}

/* In the end, one thread for each member counts its share, and one for each cluster finds its seed's parent. */
CP_KERNEL(split_explain_clusters, topo_split) {
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    const cp_members_const members = cp_members_read(event, self->build.members);
    uint32_t *const shares = split_reasons_write(event, self->reasons).shares;
    CP_FOR (team, m, shares ? members.rows : 0)
        cp_atomic_add(&shares[cp_cell_row(finder, members.cell[m])], 1);
    const split_clusters clusters = split_clusters_write(event, self->build.clusters);
    const uint32_t *const marks = split_marks_read(event, self->marks).mark;
    const uint32_t *const parent_of = cp_members_read(event, self->members).cluster;
    CP_FOR (team, row, clusters.parent ? clusters.rows : 0)
        clusters.parent[row] = parent_of[split_place(marks[cp_cell_row(finder, clusters.seed_cell[row])], 0)];
}

/* In `configure`. */
static inline int split_declare_reasons(topo_split *self, cp_context *context) {
    const cp_port port = {CP_ROLE_EXTENSION, 0, "cells", "", NULL, &split_reasons_schema, 0, ""};
    const uint32_t parent = CP_COLUMN(split_clusters, parent);
    if (!self->explain) {
        cp_drop_column(context, self->build.clusters, parent);
        return CP_OK;
    }
    cp_set_reference(context, self->build.clusters, parent, cp_table_name(context, self->clusters));
    return cp_declare(context, &port, &self->reasons);
}

static inline bool split_reads_reason(const topo_split *self, cp_context *context, uint32_t column) {
    return self->explain && cp_has_column(context, self->reasons, column);
}

/* In `produce`, once the maxima are known. */
static inline void split_launch_maxima_reasons(const topo_split *self, cp_context *context) {
    if (split_reads_reason(self, context, CP_COLUMN(split_reasons, maximum)) ||
        split_reads_reason(self, context, CP_COLUMN(split_reasons, shares)))
        CP_LAUNCH(context, split_explain_maxima, self, cp_capacity(context, self->build.cells.table));
}

/* In `produce`, last. */
static inline void split_launch_cluster_reasons(const topo_split *self, cp_context *context) {
    if (split_reads_reason(self, context, CP_COLUMN(split_reasons, shares)) ||
        cp_has_column(context, self->build.clusters, CP_COLUMN(split_clusters, parent)))
        CP_LAUNCH(context, split_explain_clusters, self, cp_capacity(context, self->build.members));
}

#endif
