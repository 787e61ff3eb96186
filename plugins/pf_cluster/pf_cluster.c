/* pf_cluster: shares the energy of each topological cluster among its seeds, by an iterative fit of Gaussian showers.
 */
#include "kernels.h"

static const cp_param params[] = {
    CP_SAMPLINGS(cluster_state, samplings, "all", "the samplings of the hits, in the order of the lists below"),
    CP_NUMBERS(cluster_state, depth, "0", "", 0, 1e6, "depth number, by sampling"),
    CP_CHOICE(cluster_state, position_neighbours, "corners", PF_NEIGHBOURS,
              "hits around the seed that give the centre"),
    CP_NUMBERS(cluster_state, position_threshold, NULL, "MeV", 1e-6, CP_HUGE,
               "energy at which a hit's weight in the centre is 0, by sampling"),
    CP_NUMBERS(cluster_state, energy_scale, NULL, "MeV", 1e-6, CP_HUGE,
               "a hit is left out if the showers there add up to at most 1e-20 of this, by sampling"),
    CP_FLOAT(cluster_state, shower_sigma, NULL, "mm", 1e-6, 1e9, "width of the Gaussian shower"),
    CP_DOUBLE(cluster_state, stopping_tolerance, "1e-8", "", 0, CP_HUGE, "eta-phi distance that counts as no move"),
    CP_INT(cluster_state, max_iterations, "50", "", 1, 1e6, "most iterations of one fit"),
    CP_FLOAT(cluster_state, min_fraction, "1e-7", "", 0, 0.9999, "fractions up to this are dropped after the fit"),
    CP_BOOL(cluster_state, depth_correction, "false", "put the cluster at the shower's maximum inside the crystals"),
    CP_FLOAT(cluster_state, radiation_length, "8.9", "mm", 0, 1e6, "of the crystals"),
    CP_NUMBERS(cluster_state, shower_t0, "7.4", "", -1e3, 1e3,
               "radiation lengths to the maximum of a 1 GeV shower, by sampling"),
    CP_FLOAT(cluster_state, preshower_t0, "1.2", "", -1e3, 1e3, "the same behind the preshower"),
    CP_FLOAT(cluster_state, preshower_eta_min, "0", "", 0, CP_HUGE, "|eta| at which the preshower begins"),
    CP_FLOAT(cluster_state, preshower_eta_max, "0", "", 0, CP_HUGE, "|eta| at which it ends"),
    CP_FLOAT(cluster_state, log_weight_offset, "4.2", "", 0, 80,
             "hits with under exp(-this) of the energy have no weight in the depth-corrected position"),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"radiation_length shower_t0 preshower_t0 preshower_eta_min preshower_eta_max log_weight_offset",
     "depth_correction is true"},
    {"preshower_t0", "preshower_eta_max is not 0"},
    CP_MODES_END,
};

#define SCRATCH(name, view) CP_PORT(cluster_state, scratch.name, CP_ROLE_SCRATCH, 0, NULL, #name, NULL, view, "")

static const cp_port ports[] = {CP_INPUT(cluster_state, labels, cp_components, "the topological clusters, from eclcc"),
                                CP_INPUT(cluster_state, hits, pf_hits, "the hits and seeds, from pf_seeds"),
                                CP_PRODUCT(cluster_state, clusters, "", fitted, "one cluster for each seed"),
                                CP_PRODUCT(cluster_state, members, "_members", cp_members, "their fractions"),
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
    if (!CP_SERIAL && cp_batch_events(context) < FEW_EVENTS)
        CP_LAUNCH(context, fit_few_events, self, 16 * seeds);
    else
        CP_LAUNCH(context, fit_components, self, 16 * seeds);
    CP_LAUNCH(context, place_members, self, seeds);
    CP_LAUNCH(context, write_members, self, seeds * PF_LANES);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "pf_cluster",
             .help = "Particle-flow clusters: shares each topological cluster's energy among its seeds",
             .state_size = sizeof(cluster_state),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce,
             .modes = modes};
