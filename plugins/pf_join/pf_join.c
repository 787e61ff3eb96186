/* pf_join: joins particle-flow clusters that lie behind each other at different depths. */
#include "link.h"
#include "merge.h"

static const cp_param params[] = {
    CP_SAMPLINGS(join_state, samplings, "all",
                 "The samplings of the hits. A key with a value for each sampling follows this order."),
    CP_NUMBERS(join_state, depth, NULL, "", 0, 1e6,
               "The depth number of a layer, as in pf_cluster. Give one value, or one for each name in samplings."),
    CP_NUMBERS(join_state, position_threshold, NULL, "MeV", 1e-6, CP_HUGE,
               "The energy at which a hit's logarithmic weight in the position falls to 0. Give one value, or one for "
               "each name in samplings."),
    CP_FLOAT(join_state, n_sigma_eta, "2", "", 0, 1e9,
             "Two clusters may be joined if they are within this many of their widths in eta."),
    CP_FLOAT(join_state, n_sigma_phi, "2", "", 0, 1e9,
             "Two clusters may be joined if they are within this many of their widths in phi."),
    CP_FLOAT(join_state, min_width, "0.1", "", 1e-9, 1e9,
             "A cluster counts as at least this wide in eta and in phi. Take about the size of a cell."),
    CP_PARAMS_END};

static const cp_port ports[] = {
    CP_INPUT(join_state, clusters, pf_clusters, "The clusters to join, from pf_cluster."),
    CP_INPUT_PART(join_state, members, "clusters", "_members", cp_members),
    CP_INPUT(join_state, hits, energies, "The hits or cells that the clusters were made from."),
    CP_PORT(join_state, lookup, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "hits", "_lookup", NULL, cp_lookup, ""),
    CP_PRODUCT(join_state, joined, "", pf_clusters, "the joined clusters"),
    CP_PRODUCT(join_state, joined_members, "_members", cp_members, "their cells, with the sums of the fractions"),
    CP_SCRATCH(join_state, parts, parts),
    CP_SCRATCH(join_state, entries, entries),
    CP_SCRATCH(join_state, nodes, nodes),
    CP_PORTS_END};

static const char *const errors[] = {
    "cell {} is in a cluster but not in \"hits\"", "cell {} is in a cluster, but its sampling is not in \"samplings\"",
    "the cluster seeded at cell {} has more energy than a float can hold",
    "the clusters must be in ascending order of seed_cell, but that of {} is not", NULL};

static int configure(void *state, cp_context *context) {
    const join_state *self = (const join_state *)state;
    if (cp_check_by_sampling(context, "depth", self->depth, &self->samplings) ||
        cp_check_by_sampling(context, "position_threshold", self->position_threshold, &self->samplings))
        return CP_BAD_JOB;
    const char *const flat = cp_get_attribute(context, self->clusters, "one_depth");
    if (flat && cp_varies_by_sampling(self->depth))
        return cp_fail_key(
            context, "depth",
            "can join nothing, since all clusters of [%s] have one depth; give that section the same key depth", flat);
    return cp_get_geometry(context) ? CP_OK : CP_BAD_JOB;
}

static int setup(void *state, cp_context *context) {
    join_state *self = (join_state *)state;
    self->detector = pf_upload_detector(context, cp_get_geometry(context));
    self->depth_of = cp_upload_by_sampling(context, self->depth, &self->samplings);
    self->position_threshold_of = cp_upload_by_sampling(context, self->position_threshold, &self->samplings);
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const join_state *self = (const join_state *)state;
    const uint32_t clusters = cp_capacity(context, self->clusters), members = cp_capacity(context, self->members);
    cp_reserve(context, self->joined, clusters);
    cp_reserve(context, self->joined_members, members);
    cp_reserve(context, self->parts, clusters + 1);
    cp_reserve(context, self->entries, members + 1);
    cp_reserve(context, self->nodes, pf_tree_nodes(clusters));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const join_state *self = (const join_state *)state;
    const uint64_t clusters = cp_capacity(context, self->clusters);
    CP_LAUNCH(context, weigh_members, self, clusters);
    CP_LAUNCH(context, measure_widths, self, clusters);
    CP_LAUNCH(context, box_clusters, self, clusters);
    CP_LAUNCH(context, link_depths, self, clusters);
    CP_LAUNCH(context, plan_joins, self, clusters);
    CP_LAUNCH(context, merge_parts, self, clusters);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "pf_join",
             .help = "Joins particle-flow clusters across depths, as CMS does in its hadron calorimeter. See "
                     "docs/particle-flow.md#joining.\n\n"
                     "[pf_joined]\n"
                     "module             = pf_join\n"
                     "clusters           = pf_clusters\n"
                     "samplings          = EMB1 EMB2 EMB3\n"
                     "depth              = 1 2 3\n"
                     "position_threshold = 90 MeV\n"
                     "min_width          = 0.025\n",
             .state_size = sizeof(join_state),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce};
