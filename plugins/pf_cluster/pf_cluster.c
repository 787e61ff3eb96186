/* pf_cluster: shares the energy of each topological cluster among its seeds, by an iterative fit of Gaussian showers.
 */
#include "kernels.h"

static const cp_param params[] = {
    CP_SAMPLINGS(cluster_state, samplings, "all",
                 "The samplings of the hits. A key with a value for each sampling follows this order."),
    CP_NUMBERS(cluster_state, depth, "0", "", 0, 1e6,
               "The depth number of a layer, by which pf_join links clusters. Give one value, or one for each name in "
               "samplings."),
    CP_CHOICE(
        cluster_state, position_neighbours, "corners", PF_NEIGHBOURS,
        "The hits around the seed that give a cluster's centre: those at its sides, or also those at its corners."),
    CP_NUMBERS(cluster_state, position_threshold, NULL, "MeV", 1e-6, CP_HUGE,
               "The energy at which a hit's logarithmic weight in the centre falls to 0. Give one value, or one for "
               "each name in samplings."),
    CP_NUMBERS(cluster_state, energy_scale, NULL, "MeV", 1e-6, CP_HUGE,
               "A hit is left out if the showers there add up to at most 1e-20 of this energy. Give one value, or one "
               "for each name in samplings."),
    CP_FLOAT(cluster_state, shower_sigma, NULL, "mm", 1e-6, 1e9,
             "The width of the Gaussian shower by which a hit is shared among the clusters."),
    CP_DOUBLE(cluster_state, stopping_tolerance, "1e-8", "", 0, CP_HUGE,
              "The fit ends when no cluster moves further than this in eta and phi, times the square of the number of "
              "other seeds."),
    CP_INT(cluster_state, max_iterations, "50", "", 1, 1e6,
           "The fit of one topological cluster ends after this many iterations at the latest."),
    CP_FLOAT(cluster_state, min_fraction, "1e-7", "", 0, 0.9999,
             "After the fit, a cluster loses the hits of which it has no more than this fraction."),
    CP_BOOL(cluster_state, depth_correction, "false",
            "Whether a cluster's position is moved along the crystals to the shower's maximum."),
    CP_FLOAT(cluster_state, radiation_length, "8.9", "mm", 0, 1e6, "The radiation length of the crystals."),
    CP_NUMBERS(cluster_state, shower_t0, "7.4", "", -1e3, 1e3,
               "The depth of a 1 GeV shower's maximum, in radiation lengths. Give one value, or one for each name in "
               "samplings."),
    CP_FLOAT(cluster_state, preshower_t0, "1.2", "", -1e3, 1e3,
             "The depth of a 1 GeV shower's maximum behind the preshower, in radiation lengths."),
    CP_FLOAT(cluster_state, preshower_eta_min, "0", "", 0, CP_HUGE, "The |eta| at which the preshower begins."),
    CP_FLOAT(cluster_state, preshower_eta_max, "0", "", 0, CP_HUGE, "The |eta| at which the preshower ends."),
    CP_FLOAT(cluster_state, log_weight_offset, "4.2", "", 0, 80,
             "In the depth-corrected position, a hit's weight is this plus the logarithm of its share of the energy, "
             "but at least 0."),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"radiation_length shower_t0 preshower_t0 preshower_eta_min preshower_eta_max log_weight_offset",
     "depth_correction is true"},
    {"preshower_t0", "preshower_eta_max is not 0"},
    CP_MODES_END,
};

#define SCRATCH(name, view) CP_PORT(cluster_state, scratch.name, CP_ROLE_SCRATCH, 0, NULL, #name, NULL, view, "")

static const cp_port ports[] = {
    CP_INPUT(cluster_state, labels, cp_components, "The groups of touching hits, from eclcc with product = labels."),
    CP_INPUT(cluster_state, hits, pf_hits, "The hits with their seeds, from pf_seeds."),
    CP_PRODUCT(cluster_state, clusters, "", fitted, "one cluster for each seed"),
    CP_PRODUCT(cluster_state, members, "_members", cp_members, "each cluster's cells, with its fraction of them"),
    SCRATCH(order, pf_order),
    SCRATCH(work, pf_work),
    SCRATCH(tiles, pf_tile_pool),
    SCRATCH(words, pf_word_pool),
    SCRATCH(pairs, pf_pair_pool),
    CP_PORTS_END};

static const char *const errors[] = {
    "cell {} is in \"labels\" but has no positive energy in \"hits\"; run eclcc on the product of pf_seeds",
    "cell {} is a hit, but its sampling is not in \"samplings\"",
    "the cluster seeded at cell {} has more energy than a float can hold", NULL};

static int configure(void *state, cp_context *context) {
    const cluster_state *self = (const cluster_state *)state;
    if (cp_check_by_sampling(context, "depth", self->depth, &self->samplings) ||
        cp_check_by_sampling(context, "position_threshold", self->position_threshold, &self->samplings) ||
        cp_check_by_sampling(context, "energy_scale", self->energy_scale, &self->samplings) ||
        cp_check_by_sampling(context, "shower_t0", self->shower_t0, &self->samplings))
        return CP_BAD_JOB;
    if (!cp_varies_by_sampling(self->depth))
        cp_set_attribute(context, self->clusters, "one_depth", cp_section(context));
    if (self->preshower_eta_min > self->preshower_eta_max)
        return cp_fail_key(context, "preshower_eta_min", "found %g, expected at most preshower_eta_max, which is %g",
                           (double)self->preshower_eta_min, (double)self->preshower_eta_max);
    const cp_geometry *geometry = cp_get_geometry(context);
    if (!geometry)
        return CP_BAD_JOB;
    if (self->depth_correction && !(geometry->axis_x && geometry->axis_y && geometry->axis_z))
        return cp_fail_key(context, "depth_correction", "the geometry lacks /cells/axis_x, axis_y or axis_z");
    return CP_OK;
}

static pf_cell describe_cell(const cluster_state *self, const cp_geometry *geometry, uint32_t index) {
    pf_cell cell = {geometry->x[index], geometry->y[index], geometry->z[index], 0, 0, 0, 0, 0};
    if (!self->depth_correction)
        return cell;
    const double x = (double)cell.x, y = (double)cell.y, z = (double)cell.z;
    const float eta = cp_absf(geometry->eta[index]);
    cell.radius = (float)cp_sqrt(x * x + y * y + z * z);
    cell.axis_x = geometry->axis_x[index];
    cell.axis_y = geometry->axis_y[index];
    cell.axis_z = geometry->axis_z[index];
    cell.t0 = eta > self->preshower_eta_min && eta < self->preshower_eta_max
                  ? self->preshower_t0
                  : cp_by_sampling(self->shower_t0, &self->samplings, geometry->sampling[index]);
    return cell;
}

static int build_cells(void *value, const void *user, cp_context *context) {
    const cluster_state *self = (const cluster_state *)user;
    const cp_geometry *geometry = cp_get_geometry(context);
    pf_cell *cells = (pf_cell *)cp_alloc(context, geometry->cells, sizeof *cells);
    for (uint32_t index = 0; cells && index < geometry->cells; index++)
        cells[index] = describe_cell(self, geometry, index);
    *(const void **)value = cp_upload(context, cells, geometry->cells * sizeof *cells);
    return CP_OK;
}

static const pf_cell *upload_cells(const cluster_state *self, cp_context *context) {
    const float preshower[] = {self->preshower_eta_min, self->preshower_eta_max, self->preshower_t0};
    const uint64_t key[] = {self->depth_correction, cp_digest(0, preshower, sizeof preshower),
                            self->depth_correction ? cp_digest_by_sampling(self->shower_t0, &self->samplings) : 0};
    const pf_cell *cells = NULL;
    CP_SHARE(context, NULL, key, build_cells, self, cells);
    return cells;
}

static int setup(void *state, cp_context *context) {
    cluster_state *self = (cluster_state *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    pf_model *model = &self->model;
    model->cells = upload_cells(self, context);
    model->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    model->depth = cp_upload_by_sampling(context, self->depth, &self->samplings);
    model->position_threshold = cp_upload_by_sampling(context, self->position_threshold, &self->samplings);
    model->energy_scale = cp_upload_by_sampling(context, self->energy_scale, &self->samplings);
    model->max_iterations = (uint32_t)self->max_iterations;
    model->depth_correction = self->depth_correction;
    model->sigma = self->shower_sigma;
    model->per_sigma_squared = 1 / (self->shower_sigma * self->shower_sigma);
    model->min_fraction = self->min_fraction;
    model->log_weight_offset = self->log_weight_offset;
    model->heavy_share = 0.99f * cp_expf(-self->log_weight_offset);
    model->radiation_length = self->radiation_length;
    model->stopping_tolerance = self->stopping_tolerance;
    return pf_make_links(context, self->position_neighbours, &model->position_neighbours);
}

static int size(const void *state, cp_context *context) {
    const cluster_state *self = (const cluster_state *)state;
    const uint64_t hits = cp_capacity(context, self->labels);
    const uint64_t seeds = cp_reserve(context, self->clusters, hits / 4 + 64);
    const uint64_t pairs = cp_reserve(context, self->scratch.pairs, 3 * hits / 2 + 512);
    cp_reserve(context, self->members, pairs < CP_MAX_ROWS / 2 ? 2 * pairs : CP_MAX_ROWS);
    cp_reserve(context, self->scratch.order, hits + 1);
    cp_reserve(context, self->scratch.work, seeds);
    cp_reserve(context, self->scratch.tiles, seeds);
    cp_reserve(context, self->scratch.words, 16 * seeds);
    return CP_OK;
}

/* Four batches of fewer events leave much of a GPU idle. */
enum { FEW_EVENTS = 16 };

static int produce(const void *state, cp_context *context) {
    const cluster_state *self = (const cluster_state *)state;
    const uint64_t seeds = cp_capacity(context, self->clusters);
    CP_LAUNCH(context, plan_fits, self, cp_capacity(context, self->labels));
    CP_LAUNCH(context, lay_out_fits, self, 16 * seeds);
    if (!CP_SERIAL && cp_batch_events(context) < FEW_EVENTS)
        CP_LAUNCH(context, fit_few_events, self, 16 * seeds);
    else
        CP_LAUNCH(context, fit_components, self, 16 * seeds);
    CP_LAUNCH(context, finish_clusters, self, seeds * PF_LANES);
    CP_LAUNCH(context, place_members, self, seeds);
    CP_LAUNCH(context, write_members, self, seeds * PF_LANES);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "pf_cluster",
             .help = "Makes particle-flow clusters, by sharing the energy of touching hits among their seeds. It "
                     "follows the CMS Collaboration, arXiv:1706.04965. See docs/particle-flow.md#the-fit.\n\n"
                     "[pf_groups]\n"
                     "module          = eclcc\n"
                     "cells           = pf_hits\n"
                     "topo_neighbours = corners\n"
                     "product         = labels\n"
                     "\n"
                     "[pf_clusters]\n"
                     "module             = pf_cluster\n"
                     "samplings          = EMB1 EMB2 EMB3\n"
                     "depth              = 1 2 3\n"
                     "position_threshold = 90 MeV\n"
                     "energy_scale       = 90 MeV\n"
                     "shower_sigma       = 30 mm\n",
             .state_size = sizeof(cluster_state),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce,
             .modes = modes};
