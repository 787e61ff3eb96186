/* A calopipe clusterer: touching cells above a threshold form a cluster. This one source is built for the CPU and for
 * the GPU. The kernels only label the cells; cp_build_clusters makes the members, seeds, kinematics and order. */
#include <calopipe/build_clusters.h>
#include <calopipe/links.h>
#include <calopipe/union_find.h>

/* The framework fills in the parameters and the handles on tables. Kernels get a copy. */
typedef struct settings {
    float threshold;
    cp_cluster_builder build;
    cp_links links;
} settings;

/* Each cell above the threshold starts as its own cluster. A label is a row of the cells, or CP_NONE for no cluster. */
CP_KERNEL(start_labels, settings) {
    const cp_cells_const cells = cp_cells_read(event, self->build.stages.cells.table);
    uint32_t *label = cp_cell_labels(event, &self->build);
    CP_FOR (team, row, cells.rows)
        label[row] = cells.energy[row] > self->threshold ? row : CP_NONE;
}

/* Each thread joins one cell to its neighbours above the threshold. */
CP_KERNEL(join_neighbours, settings) {
    const cp_cells_const cells = cp_cells_read(event, self->build.stages.cells.table);
    const cp_cell_finder finder = cp_find_cells(event, self->build.stages.cells);
    const cp_team alone = cp_split(team, 1);
    uint32_t *label = cp_cell_labels(event, &self->build);
    CP_FOR (team, row, cells.rows) {
        if (cells.energy[row] <= self->threshold)
            continue;
        CP_FOR_LINKS (alone, self->links, cells.cell[row], neighbour) {
            const uint32_t other = cp_cell_row(finder, neighbour);
            if (other != CP_NONE && cells.energy[other] > self->threshold)
                cp_unite(label, row, other);
        }
    }
}

/* Afterwards all cells of a cluster have one label. */
CP_KERNEL(finish_labels, settings) {
    uint32_t *label = cp_cell_labels(event, &self->build);
    CP_FOR (team, row, cp_rows(event, self->build.stages.cells.table))
        if (cp_load(&label[row]) != CP_NONE)
            cp_store(&label[row], cp_root(label, row));
}

/* Called once, to make constants from the geometry. */
static int setup(void *state, cp_context *context) {
    settings *self = (settings *)state;
    const cp_link_choice choice = {CP_ALL_LINKS, NULL, false};
    return cp_make_links(context, choice, &self->links) ? CP_ERROR : cp_setup_builder(context, &self->build);
}

static int size(const void *state, cp_context *context) {
    cp_size_builder(context, &((const settings *)state)->build);
    return CP_OK;
}

/* Called for each batch. Each launch waits for the one before it. */
static int produce(const void *state, cp_context *context) {
    const settings *self = (const settings *)state;
    const uint32_t cells = cp_capacity(context, self->build.stages.cells.table);
    CP_LAUNCH(context, start_labels, self, cells);
    CP_LAUNCH(context, join_neighbours, self, cells);
    CP_LAUNCH(context, finish_labels, self, cells);
    cp_build_clusters(context, &self->build);
    return CP_OK;
}

/* The keys of the module's section: field, default, unit, range and help. */
static const cp_param params[] = {
    CP_FLOAT(settings, threshold, "500 MeV", "MeV", 0, CP_HUGE, "The cells above this energy are clustered."),
    CP_PARAMS_END,
};

/* The input `cells`, and the clusters with their members, which are named after the section. */
static const cp_port ports[] = {CP_BUILDER_PORTS(settings), CP_PORTS_END};

/* Keep these fields in the order of <calopipe/module.h>, since nvcc reads this file as C++. */
CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "@NAME@",
    .help = "Clusters touching cells above a threshold.",
    .state_size = sizeof(settings),
    .params = params,
    .ports = ports,
    .setup = setup,
    .size = size,
    .produce = produce,
};
