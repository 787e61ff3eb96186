/* eclcc: connected components of the cells or hits that pass a threshold, or of a graph given as a list of edges. */
#include "cells.h"
#include "edges.h"
#include "links.h"
#include "nearby.h"

static const cp_param params[] = {
    CP_TEXT(eclcc_state, cells, "",
            "The cells to cluster, or any table with `cell` and `energy`. By default it is the latest such table."),
    CP_SAMPLINGS(eclcc_state, samplings, "all", "Only the cells of these samplings are clustered."),
    CP_NUMBERS(
        eclcc_state, threshold, "0", "MeV", -CP_HUGE, CP_HUGE,
        "A cell or hit passes if it has at least this energy. Give one value, or one for each name in samplings."),
    CP_FLOAT(eclcc_state, noise_threshold, "0", "", 0, 1e6,
             "Unless this is 0, a cell or hit must also be above this many times its noise."),
    CP_BOOL(eclcc_state, both_signs, "false",
            "Whether the cuts apply to the size of the energy, so that negative cells pass too."),
    CP_WORDS(eclcc_state, topo_neighbours, "all", "The links that join cells: any of " LINK_SETS "."),
    CP_CHOICE(eclcc_state, product, "clusters", "clusters labels",
              "Whether to make clusters with their members, or only the columns `cell` and `label`. Edges always give "
              "labels."),
    CP_TEXT(eclcc_state, distance, "", "Links hits that are at most this far apart, in place of the geometry's links."),
    CP_TEXT(eclcc_state, window, "",
            "Links hits that differ by at most this in every coordinate. Give one value, or one for each coordinate."),
    CP_TEXT(eclcc_state, hits, "",
            "The table to link by distance or window, with x, y, z and energy. By default the job's `cells` if it has "
            "any, and otherwise its `hits`."),
    CP_WORDS(eclcc_state, coordinates, "x y z",
             "The two or three coordinates of the distance or window: x, y, z, eta, theta, phi or other columns of the "
             "hits."),
    CP_BOOL(eclcc_state, per_layer, "false",
            "Whether only hits of the same `layer`, or cells of the same sampling, are linked."),
    CP_TEXT(eclcc_state, period, "",
            "The period of phi, or else of the second coordinate; 0 for none. By default phi has 2 pi, and no other "
            "coordinate has any."),
    CP_FLOAT(eclcc_state, seed_threshold, "0", "MeV", 0, CP_HUGE,
             "Unless it is 0, linked hits make a cluster only if one of them has at least this energy."),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"samplings threshold noise_threshold both_signs topo_neighbours distance window", "edges is not set"},
    {"product", "edges is not set or product is labels"},
    {"samplings topo_neighbours", "distance is not set"},
    {"samplings topo_neighbours", "window is not set"},
    {"hits coordinates per_layer period seed_threshold", "distance is set or window is set"},
    CP_MODES_END,
};

static const cp_port ports[] = {CP_PORT(eclcc_state, edges, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "edges", "", NULL,
                                        cp_edges, "A list of edges, whose graph is labelled in place of cells."),
                                CP_SCRATCH(eclcc_state, nodes, nodes), CP_PORTS_END};

static const char *const errors[] = {CP_HIT_ERRORS, "an edge leads to node {}, which the graph does not have",
                                     "a cell has gain {}, for which the conditions have no noise", NULL};

/* The other ports depend on the parameters. */
static const cp_port graph_ports[] = {CP_PRODUCT(eclcc_state, labels, "", cp_node_labels, "a label for each node"),
                                      CP_SCRATCH(eclcc_state, lists, lists), CP_PORTS_END};
static const cp_port cell_ports[] = {
    CP_PORT(eclcc_state, input.table, CP_ROLE_INPUT, 0, "cells", "", NULL, signals, "the cells"),
    CP_PORT(eclcc_state, input.lookup, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "cells", "_lookup", NULL, cp_lookup, ""),
    CP_SCRATCH(eclcc_state, chosen, chosen), CP_PORTS_END};
static const cp_port label_ports[] = {
    CP_PRODUCT(eclcc_state, labels, "", cp_components, "a label for each cell that passes"), CP_PORTS_END};

static const cp_port cluster_ports[] = {CP_CLUSTER_STAGES_PORTS(eclcc_state),
                                        CP_SCRATCH(eclcc_state, labels, cp_components), CP_PORTS_END};

static int declare(eclcc_state *self, cp_context *context, const cp_port *port) {
    int status = CP_OK;
    for (; status == CP_OK && port->role != CP_ROLE_END; port++)
        status = cp_declare(context, port, (cp_table *)((char *)self + port->offset));
    return status;
}

static int configure_cells(eclcc_state *self, cp_context *context) {
    if (!cp_has_geometry(context))
        return cp_fail_key(context, "distance",
                           "has no links to follow: give job.geometry, or link hits by their positions with a key "
                           "such as distance = 10 mm");
    if (cp_check_by_sampling(context, "threshold", self->threshold, &self->samplings) || choose_kinds(self, context) ||
        !cp_get_geometry(context))
        return CP_BAD_JOB;
    if (!self->samplings.entries)
        return cp_fail_key(context, "samplings", "samplings is none, which masks every cell");
    if (self->noise_threshold > 0 && !cp_has_conditions(context, "noise"))
        return cp_fail_key(context, "noise_threshold", "it needs /cells/noise, which the job's conditions lack");
    int status = declare(self, context, self->product == CLUSTERS ? cluster_ports : label_ports);
    if (status == CP_OK)
        status = declare(self, context, cell_ports);
    if (status == CP_OK && self->noise_threshold == 0)
        cp_drop_column(context, self->input.table, CP_COLUMN(signals, gain));
    return status;
}

static int configure(void *state, cp_context *context) {
    eclcc_state *self = (eclcc_state *)state;
    self->by_position = !cp_present(self->edges) && (*self->distance || *self->window);
    if (self->by_position)
        return configure_nearby(self, context);
    if (!cp_present(self->edges))
        return configure_cells(self, context);
    if (*self->cells)
        return cp_fail_key(context, "cells", "found both \"cells\" and \"edges\", expected one of them");
    return declare(self, context, graph_ports);
}

static int setup(void *state, cp_context *context) {
    eclcc_state *self = (eclcc_state *)state;
    if (cp_present(self->edges))
        return CP_OK;
    if (self->by_position)
        return cp_setup_hits(context, &self->space.hits);
    const cp_geometry *geometry = cp_get_geometry(context);
    self->detector_cells = geometry->cells;
    self->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    self->least = cp_upload_by_sampling(context, self->threshold, &self->samplings);
    return upload_links(self, context) || (self->product == CLUSTERS && cp_setup_stages(context, &self->build));
}

static int prepare(void *state, cp_context *context) {
    eclcc_state *self = (eclcc_state *)state;
    if (self->by_position)
        return cp_prepare_hits(context, &self->space.hits);
    if (cp_present(self->edges) || self->noise_threshold == 0)
        return CP_OK;
    return cp_prepare_gain_table(context, "noise", &self->noise) || cp_check_some_noise(context, &self->samplings);
}

static int size(const void *state, cp_context *context) {
    const eclcc_state *self = (const eclcc_state *)state;
    if (self->by_position)
        return size_nearby(self, context);
    const bool graph = cp_present(self->edges);
    const uint32_t rows = cp_capacity(context, graph ? self->edges : self->input.table);
    const uint32_t passing =
        cp_reserve(context, self->labels, self->noise_threshold > 0 ? cp_guess_rows(rows, 6) : rows);
    cp_reserve(context, self->nodes, passing);
    if (graph)
        cp_reserve(context, self->lists, rows);
    else
        cp_reserve(context, self->chosen, rows / 32 + 1);
    if (!graph && self->product == CLUSTERS)
        cp_size_stages(context, &self->build, passing, cp_guess_rows(passing, 2));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const eclcc_state *self = (const eclcc_state *)state;
    if (cp_present(self->edges))
        label_edges(self, context);
    else if (self->by_position)
        cluster_nearby(self, context);
    else
        label_cells(self, context);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "eclcc",
             .help = "Finds the connected components of the cells or hits above a threshold, or of a list of edges. It "
                     "reads their energies and links or positions, and makes clusters with their members, or labels. "
                     "It follows ECL-CC: Jaiganesh and Burtscher, HPDC 2018. See docs/connected-components.md.\n\n"
                     "[islands]\n"
                     "module    = eclcc\n"
                     "threshold = 100 MeV\n",
             .state_size = sizeof(eclcc_state),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .prepare = prepare,
             .size = size,
             .produce = produce,
             .modes = modes};
