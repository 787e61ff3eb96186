/* One call that turns a label for each cell into a standard cluster collection.
 *
 * Give the state a field `cp_cluster_builder build`, and put CP_BUILDER_PORTS(state) among the ports: the input
 * `cells`, the clusters with their members, and scratch. Call cp_setup_builder in `setup` and cp_size_builder in
 * `size`. In `produce`, launch kernels that read `build.stages.cells` and fill cp_cell_labels, then call
 * cp_build_clusters.
 *
 * A label is CP_NONE or any row of the cells, and cells with one label form a cluster. Every weight is 1, the seed is
 * the member of highest energy (of equals, the largest index), and rows descend in et. `build.stages` has fields for
 * another order and for a cut.
 */
#ifndef CALOPIPE_BUILD_CLUSTERS_H
#define CALOPIPE_BUILD_CLUSTERS_H

#include <calopipe/cluster_stages.h>

#define CP_LABELS_COLUMNS(X)                      \
    X(uint32_t, label, 1, 0, "", "for each cell") \
    X(uint32_t, group, 1, 0, "", "for each label")
CP_TABLE(cp_labels, CP_LABELS_COLUMNS)

typedef struct cp_cluster_builder {
    cp_cluster_stages stages;
    cp_table labels;
} cp_cluster_builder;

#define CP_BUILDER_PORTS(state)              \
    CP_STAGES_PORTS_AT(state, build.stages), \
        CP_PORT(state, build.labels, CP_ROLE_SCRATCH, 0, NULL, "labels", NULL, cp_labels, "")

/* In a kernel: the labels, one for each row of the cells. They start with any contents. */
CP_DEVICE uint32_t *cp_cell_labels(cp_event event, const cp_cluster_builder *builder) {
    return cp_labels_write(event, builder->labels).label;
}

/* Makes a group for each label in use, and an entry for each labelled cell. */
CP_JOINT_KERNEL(cp_group_labels, cp_cluster_builder) {
    const cp_cells_const cells = cp_cells_read(event, self->stages.cells.table);
    const cp_labels labels = cp_labels_write(event, self->labels);
    const cp_entries entries = cp_entries_write(event, self->stages.entries);
    const cp_groups groups = cp_groups_write(event, self->stages.groups);
    CP_FOR (team, row, cells.rows)
        labels.group[row] = CP_NONE;
    cp_event_barrier(team);
    CP_FOR (team, row, cells.rows) {
        const uint32_t label = labels.label[row];
        if (label >= cells.rows || cp_atomic_cas(&labels.group[label], CP_NONE, 0) != CP_NONE)
            continue;
        const uint32_t group = cp_add_rows(event, self->stages.groups, 1);
        if (group != CP_NONE) {
            groups.seed[group] = groups.size[group] = 0;
            cp_store(&labels.group[label], group);
        }
    }
    cp_event_barrier(team);
    if (cp_list_rows(event, self->stages.groups) == CP_NONE)
        return;
    cp_list list = cp_list_open(event, self->stages.entries);
    CP_FOR (team, row, cells.rows) {
        uint32_t at;
        if (labels.label[row] < cells.rows && cp_list_take(&list, true, &at)) {
            entries.group[at] = labels.group[labels.label[row]];
            entries.item[at] = cp_item(row, 1);
            cp_atomic_max64(&groups.seed[entries.group[at]], cp_rank_key(cells.energy[row], cells.cell[row]));
        }
    }
    cp_list_close(&list);
}

/* In `setup`. Returns CP_OK, or fails the callback. */
static inline int cp_setup_builder(cp_context *context, cp_cluster_builder *builder) {
    return cp_setup_stages(context, &builder->stages);
}

/* In `size`. */
static inline void cp_size_builder(cp_context *context, const cp_cluster_builder *builder) {
    const uint32_t rows = cp_capacity(context, builder->stages.cells.table);
    cp_reserve(context, builder->labels, rows);
    cp_size_stages(context, &builder->stages, cp_guess_rows(rows, 3), cp_guess_rows(rows, 16));
}

/* In `produce`, after the kernels that fill the labels. */
static inline void cp_build_clusters(cp_context *context, const cp_cluster_builder *builder) {
    CP_LAUNCH(context, cp_group_labels, builder, cp_capacity(context, builder->labels));
    cp_launch_stages(context, &builder->stages);
}

#endif
