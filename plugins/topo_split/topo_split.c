/* The module topo_split: splits clusters around their local maxima, as ATLAS does. */
#include "topo/split_explain.h"
#include "topo/split_groups.h"
#include "topo/split_maxima.h"
#include "topo/split_ridge.h"
#include "topo/split_weights.h"

static const cp_param params[] = {
    CP_SAMPLINGS(topo_split, primary_samplings, "all", "In these samplings, every local maximum starts a cluster."),
    CP_SAMPLINGS(topo_split, secondary_samplings, "none",
                 "In these samplings, a local maximum starts a cluster unless a primary or a higher one lies before or "
                 "behind it."),
    CP_FLOAT(topo_split, energy_cut, "500 MeV", "MeV", 1e-30, CP_HUGE, "A local maximum has at least this energy."),
    CP_INT(topo_split, min_neighbours, "4", "", 0, 1e9,
           "A local maximum has at least this many links to cells of its cluster."),
    CP_FLOAT(topo_split, ridge_fraction, "0", "", 0, 1,
             "Unless this is 0, a maximum is dropped if the shower's hottest cells lead from it, layer by layer, to a "
             "higher cell without falling below this share of its energy. That keeps a shower whole along its depth."),
    CP_BOOL(topo_split, share_border_cells, "true", "Whether a cell between two clusters goes to both, with weights."),
    CP_DOUBLE(topo_split, shower_scale, "50 mm", "mm", 1e-30, CP_HUGE,
              "A cluster's weight in a shared cell falls by a factor e over this distance from its centre."),
    CP_BOOL(topo_split, absolute_energy, "false",
            "Whether a cell with a negative energy counts with the size of that energy."),
    CP_BOOL(topo_split, explain, "false",
            "Whether the clusters get the column `parent`, and the cells `maximum` (1 for a local maximum) and "
            "`shares` (the number of clusters that hold the cell)."),
    CP_TOPO_PARAMS(topo_split),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"shower_scale", "share_border_cells is true"},
    CP_TOPO_MODES,
    CP_MODES_END,
};

static const cp_port ports[] = {CP_CLUSTERS_INPUT(topo_split),
                                CP_STAGES_PORTS_OF(topo_split, build, split_clusters),
                                CP_SCRATCH(topo_split, marks, split_marks),
                                CP_SCRATCH(topo_split, work, split_work),
                                CP_SCRATCH(topo_split, parents, split_parents),
                                CP_SCRATCH(topo_split, high, split_high),
                                CP_SCRATCH(topo_split, candidates, split_candidates),
                                CP_SCRATCH(topo_split, parts, split_parts),
                                CP_SCRATCH(topo_split, pool, cp_pool),
                                CP_PORTS_END};

static const char *const errors[] = {"cell {} is in a cluster but has no hit",
                                     "cell {} is in two clusters, and only clusters that do not overlap can be split",
                                     "cluster {} does not hold its own seed_cell", NULL};

static int configure(void *state, cp_context *context) {
    topo_split *const self = (topo_split *)state;
    self->build.order_by = self->order_by;
    cp_drop_column(context, self->build.entries, CP_COLUMN(cp_entries, group));
    return cp_get_geometry(context) ? split_declare_reasons(self, context) : (int)CP_BAD_JOB;
}

static int setup_links(topo_split *self, cp_context *context) {
    const uint32_t kinds = cp_topo_kinds(self->neighbours);
    const cp_link_choice all = {kinds, NULL, false};
    const cp_link_choice inward = {kinds & (1u << CP_LINK_LAYER_IN | 1u << CP_LINK_CALO_IN), NULL, false};
    const cp_link_choice outward = {kinds & (1u << CP_LINK_LAYER_OUT | 1u << CP_LINK_CALO_OUT), NULL, false};
    const cp_link_choice sides = {CP_2D_LINKS, NULL, false};
    cp_link_choice choice;
    if (self->ridge_fraction > 0 &&
        (cp_make_links(context, inward, &self->ridge_in) || cp_make_links(context, outward, &self->ridge_out) ||
         cp_make_links(context, sides, &self->ridge_sides)))
        return CP_ERROR;
    if (cp_topo_link_choice(context, self->neighbours, &self->restricted_samplings, &self->restricted_forward_samplings,
                            self->forward_eta, &choice) ||
        cp_make_links(context, choice, &self->links))
        return CP_ERROR;
    self->all_links = self->links;
    choice.reverse = true;
    bool listed = true;
    return cp_make_links(context, choice, &self->reverse_links) ||
           (choice.kinds_for && cp_make_links(context, all, &self->all_links)) ||
           (self->secondary_samplings.entries && split_make_columns(context, &self->secondary_samplings, inward.kinds,
                                                                    outward.kinds, &self->columns, &listed)) ||
           (!listed && (cp_make_links(context, inward, &self->inward_links) ||
                        cp_make_links(context, outward, &self->outward_links)));
}

static int setup(void *state, cp_context *context) {
    topo_split *const self = (topo_split *)state;
    const cp_geometry *const geometry = cp_get_geometry(context);
    if (setup_links(self, context))
        return CP_ERROR;
    self->x = (const float *)cp_upload(context, geometry->x, geometry->cells * sizeof *self->x);
    self->y = (const float *)cp_upload(context, geometry->y, geometry->cells * sizeof *self->y);
    self->z = (const float *)cp_upload(context, geometry->z, geometry->cells * sizeof *self->z);
    self->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    return cp_setup_stages(context, &self->build);
}

static int size(const void *state, cp_context *context) {
    const topo_split *const self = (const topo_split *)state;
    const uint32_t members = cp_capacity(context, self->members), parents = cp_capacity(context, self->clusters);
    cp_reserve(context, self->marks, cp_capacity(context, self->build.cells.table));
    cp_reserve(context, self->work, (uint64_t)members + 1);
    cp_reserve(context, self->parents, (uint64_t)parents + 1);
    cp_reserve(context, self->high, cp_guess_rows(members, 8));
    cp_reserve(context, self->candidates, cp_guess_rows(members, 32));
    cp_reserve(context, self->pool, 0);
    cp_reserve(context, self->parts, cp_size_stages(context, &self->build, members, parents));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const topo_split *const self = (const topo_split *)state;
    const uint32_t members = cp_capacity(context, self->members);
    CP_LAUNCH(context, split_clear, self, members);
    CP_LAUNCH(context, split_mark, self, members / 2);
    CP_LAUNCH(context, split_list_peaks, self, CP_LINK_LANES * (uint64_t)cp_capacity(context, self->high));
    if (self->secondary_samplings.entries)
        CP_LAUNCH(context, split_test_columns, self, 32 * (uint64_t)cp_capacity(context, self->candidates));
    if (self->inward_links.span)
        CP_LAUNCH(context, split_walk_columns, self, 64 * (uint64_t)cp_capacity(context, self->candidates));
    if (self->ridge_fraction > 0)
        CP_LAUNCH(context, split_follow_ridges, self, cp_capacity(context, self->high));
    split_launch_maxima_reasons(self, context);
    CP_LAUNCH(context, split_regrow, self, 32 * (uint64_t)cp_capacity(context, self->clusters));
    CP_LAUNCH(context, split_centre_groups, self, cp_group_threads(context, &self->build));
    CP_LAUNCH(context, split_measure_groups, self, cp_group_threads(context, &self->build));
    cp_launch_output_stages(context, &self->build);
    split_launch_cluster_reasons(self, context);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "topo_split",
             .help = "Splits clusters around their local maxima, and shares the cells on the borders. It follows the "
                     "ATLAS Collaboration, arXiv:1603.02934. See docs/algorithms.md#splitting.\n\n"
                     "[clusters]\n"
                     "module     = topo_split\n"
                     "clusters   = grown\n"
                     "energy_cut = 500 MeV\n",
             .state_size = sizeof(topo_split),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce,
             .modes = modes};
