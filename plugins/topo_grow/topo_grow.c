/* The module topo_grow: ATLAS's topological clusters before splitting. */
#include "topo/grow_explain.h"
#include "topo/grow_flood.h"
#include "topo/grow_groups.h"
#include <calopipe/by_sampling.h>

enum { THRESHOLDS_IN_NOISE, THRESHOLDS_IN_ENERGY };

static const cp_param params[] = {
    CP_CHOICE(topo_grow, thresholds, "noise", "noise energy",
              "With noise, the three _threshold keys cut on energy / noise, the significance. With energy, the three "
              "_energy keys cut on the energy."),
    CP_NUMBERS(topo_grow, fixed_noise, "0 MeV", "MeV", 0, CP_HUGE,
               "Unless this is 0, it replaces the noise of the conditions. Give one value, or one for each name in "
               "samplings."),
    CP_FLOAT(topo_grow, seed_threshold, "4", "", -CP_HUGE, CP_HUGE,
             "A cell above this many times its noise starts a cluster."),
    CP_FLOAT(topo_grow, grow_threshold, "2", "", -CP_HUGE, CP_HUGE,
             "A cluster grows on through a neighbouring cell above this many times its noise."),
    CP_FLOAT(topo_grow, cell_threshold, "0", "", -CP_HUGE, CP_HUGE,
             "A cell beside a growing cluster joins it if it is above this many times its noise."),
    CP_FLOAT(topo_grow, seed_energy, "200 MeV", "MeV", -CP_HUGE, CP_HUGE, "A cell above this energy starts a cluster."),
    CP_FLOAT(topo_grow, grow_energy, "50 MeV", "MeV", -CP_HUGE, CP_HUGE,
             "A cluster grows on through a neighbouring cell above this energy."),
    CP_FLOAT(topo_grow, cell_energy, "0 MeV", "MeV", -CP_HUGE, CP_HUGE,
             "A cell beside a growing cluster joins it if it is above this energy."),
    CP_BOOL(topo_grow, seed_absolute, "true",
            "Whether negative cells can be seeds. If so, the seed test, the seeds' ranks and et_cut or energy_cut all "
            "use magnitudes."),
    CP_BOOL(topo_grow, grow_absolute, "true",
            "Whether a cluster also grows through negative cells, by the size of their energy."),
    CP_BOOL(topo_grow, cell_absolute, "true",
            "Whether negative cells also join a cluster, by the size of their energy."),
    CP_SAMPLINGS(topo_grow, samplings, "all", "Only the cells of these samplings are clustered."),
    CP_SAMPLINGS(topo_grow, seed_samplings, "all", "Only the cells of these samplings can be seeds."),
    CP_FLOAT(topo_grow, et_cut, "0 MeV", "MeV", -CP_HUGE, CP_HUGE,
             "A cluster is kept only if its transverse energy is above this."),
    CP_FLOAT(topo_grow, energy_cut, "0 MeV", "MeV", -CP_HUGE, CP_HUGE,
             "A cluster is kept only if its energy is above this."),
    CP_BOOL(topo_grow, time_cut, "false", "Whether a cell that is out of time is barred from being a seed."),
    CP_BOOL(topo_grow, time_cut_excludes, "true",
            "Whether a seed that the time cut rejects is also kept out of every other cluster."),
    CP_FLOAT(topo_grow, time_window, "12.5 ns", "ns", 0, CP_HUGE,
             "A cell is out of time if its time is at least this far from 0."),
    CP_FLOAT(
        topo_grow, time_cut_max_significance, "20", "", -CP_HUGE, CP_HUGE,
        "The time cut spares a cell above this significance, or above this many MeV if the thresholds are energies."),
    CP_SAMPLINGS(topo_grow, untimed_samplings, "none", "The times of these samplings' cells are ignored."),
    CP_SAMPLINGS(topo_grow, crosstalk_samplings, "none",
                 "In these samplings, the time cut spares a late cell that has a much larger neighbour in phi, as "
                 "crosstalk may have delayed it."),
    CP_FLOAT(topo_grow, crosstalk_max_eta, "2.5", "", 0, CP_HUGE,
             "Crosstalk excuses a late cell only below this |eta|."),
    CP_FLOAT(topo_grow, crosstalk_ratio, "4", "", 0, CP_HUGE,
             "Crosstalk excuses a late cell only if its neighbour has this many times its energy."),
    CP_FLOAT(topo_grow, crosstalk_delay, "15 ns", "ns", 0, CP_HUGE,
             "Crosstalk excuses a cell that is at most this much later than time_window."),
    CP_SAMPLINGS(topo_grow, two_gaussian_samplings, "none",
                 "In these samplings, the noise is the sum of two Gaussians, from further conditions tables."),
    CP_BOOL(topo_grow, explain, "false",
            "Whether the cells get the columns `significance` and `topo_role`: 0 in no cluster, 1 boundary, 2 core, "
            "3 seed."),
    CP_TOPO_PARAMS(topo_grow),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"fixed_noise seed_threshold grow_threshold cell_threshold two_gaussian_samplings", "thresholds is noise"},
    {"seed_energy grow_energy cell_energy", "thresholds is energy"},
    {"two_gaussian_samplings", "fixed_noise is 0"},
    {"et_cut", "order_by is et"},
    {"energy_cut", "order_by is energy"},
    {"time_cut_excludes time_window time_cut_max_significance", "time_cut is true"},
    {"untimed_samplings crosstalk_samplings", "time_cut is true", CP_MODE_READY},
    {"crosstalk_max_eta crosstalk_ratio crosstalk_delay", "time_cut is true"},
    {"crosstalk_max_eta crosstalk_ratio crosstalk_delay", "crosstalk_samplings is set"},
    CP_TOPO_MODES,
    CP_MODES_END,
};

static const cp_port ports[] = {CP_CLUSTER_STAGES_PORTS(topo_grow), CP_SCRATCH(topo_grow, tags, grow_tags),
                                CP_SCRATCH(topo_grow, core, grow_core), CP_SCRATCH(topo_grow, joins, grow_joins),
                                CP_PORTS_END};

static const char *const errors[] = {CP_NOISE_ERROR, NULL};

static bool has_fixed_noise(const topo_grow *self) {
    return self->fixed_noise.count != 1 || self->fixed_noise.value[0] != 0;
}

/* The samplings in which a cluster can start, as far as the keys tell. */
static cp_samplings find_seed_samplings(const topo_grow *self, const cp_geometry *geometry) {
    const bool fixed = self->thresholds == THRESHOLDS_IN_NOISE && has_fixed_noise(self);
    cp_samplings found = {{0}, NULL, 0};
    for (uint32_t s = 0; s < geometry->samplings; s++)
        if (cp_has_sampling(&self->samplings, s) && cp_has_sampling(&self->seed_samplings, s) &&
            (!fixed || cp_by_sampling(self->fixed_noise, &self->samplings, s) > 0)) {
            found.bits[s / 32] |= 1u << s % 32;
            found.entries++;
        }
    return found;
}

static int configure(void *state, cp_context *context) {
    topo_grow *const self = (topo_grow *)state;
    const cp_geometry *const geometry = cp_get_geometry(context);
    if (!geometry || grow_declare_reasons(self, context))
        return CP_BAD_JOB;
    const bool noise = self->thresholds == THRESHOLDS_IN_NOISE;
    self->seed = grow_test_of(noise ? self->seed_threshold : self->seed_energy, self->seed_absolute);
    self->grow = grow_test_of(noise ? self->grow_threshold : self->grow_energy, self->grow_absolute);
    self->cell = grow_test_of(noise ? self->cell_threshold : self->cell_energy, self->cell_absolute);
    self->all_samplings = true;
    for (uint32_t sampling = 0; sampling < geometry->samplings; sampling++)
        self->all_samplings &=
            cp_has_sampling(&self->samplings, sampling) && cp_has_sampling(&self->seed_samplings, sampling);
    self->build.order_by = self->order_by;
    self->build.cuts = true;
    self->build.cuts_magnitude = self->seed_absolute;
    self->build.cut = self->order_by == CP_ORDER_BY_ET ? self->et_cut : self->energy_cut;
    if (has_fixed_noise(self) && cp_check_by_sampling(context, "fixed_noise", self->fixed_noise, &self->samplings))
        return CP_BAD_JOB;
    if (!find_seed_samplings(self, geometry).entries)
        return cp_fail_key(
            context, "seed_samplings",
            "every cell is masked: a seed must be in samplings and in seed_samplings, and its noise above 0");
    if (self->time_cut && cp_get_attribute(context, self->build.cells.table, "time"))
        return cp_fail_key(context, "time_cut", "time_cut needs the hits' column \"time\", which the input lacks");
    if (has_fixed_noise(self))
        return CP_OK;
    if (noise && !cp_has_conditions(context, "noise"))
        return cp_fail_key(
            context, "thresholds",
            "thresholds in units of noise need /cells/noise in a file that job.conditions names; without "
            "one, give fixed_noise or set thresholds = energy");
    return noise ? cp_configure_noise(context, &self->two_gaussian_samplings) : (int)CP_OK;
}

static int setup(void *state, cp_context *context) {
    topo_grow *const self = (topo_grow *)state;
    const cp_geometry *const geometry = cp_get_geometry(context);
    const cp_link_choice in_phi = {1u << CP_LINK_PHI_DOWN | 1u << CP_LINK_PHI_UP, NULL, false};
    cp_link_choice choice;
    self->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    if (cp_topo_link_choice(context, self->neighbours, &self->restricted_samplings, &self->restricted_forward_samplings,
                            self->forward_eta, &choice) ||
        cp_make_links(context, choice, &self->links) ||
        (self->time_cut && self->crosstalk_samplings.entries && cp_make_links(context, in_phi, &self->phi_links)))
        return CP_ERROR;
    return cp_setup_stages(context, &self->build);
}

static int build_fixed_noise(void *value, const void *user, cp_context *context) {
    const topo_grow *const self = (const topo_grow *)user;
    const cp_geometry *const geometry = cp_get_geometry(context);
    float *const sigma = (float *)cp_alloc(context, geometry->cells, sizeof *sigma);
    for (uint32_t cell = 0; sigma && cell < geometry->cells; cell++)
        sigma[cell] = cp_by_sampling(self->fixed_noise, &self->samplings, geometry->sampling[cell]);
    *(const void **)value = cp_upload(context, sigma, geometry->cells * sizeof *sigma);
    return CP_OK;
}

static int prepare(void *state, cp_context *context) {
    topo_grow *const self = (topo_grow *)state;
    if (self->thresholds == THRESHOLDS_IN_ENERGY)
        return CP_OK;
    if (!has_fixed_noise(self)) {
        const cp_samplings seeds = find_seed_samplings(self, cp_get_geometry(context));
        return cp_prepare_noise(context, &self->two_gaussian_samplings, &self->noise) ||
               (!self->two_gaussian_samplings.entries && cp_check_some_noise(context, &seeds));
    }
    const uint64_t key = cp_digest_by_sampling(self->fixed_noise, &self->samplings);
    self->noise.plain = true;
    return CP_SHARE(context, NULL, key, build_fixed_noise, self, self->noise.sigma.value);
}

static int size(const void *state, cp_context *context) {
    const topo_grow *const self = (const topo_grow *)state;
    const uint32_t rows = cp_capacity(context, self->build.cells.table);
    cp_reserve(context, self->tags, rows);
    cp_reserve(context, self->joins, 3 * (uint64_t)cp_reserve(context, self->core, cp_guess_rows(rows, 8)));
    cp_size_stages(context, &self->build, cp_guess_rows(rows, 3), cp_guess_rows(rows, 64));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const topo_grow *const self = (const topo_grow *)state;
    const uint32_t rows = cp_capacity(context, self->tags);
    if (self->noise.plain && self->all_samplings && !self->time_cut)
        CP_LAUNCH(context, grow_classify, self, rows / CP_AT_ONCE);
    else
        CP_LAUNCH(context, grow_classify_any, self, rows);
    CP_LAUNCH(context, grow_flood, self, cp_capacity(context, self->core));
    if (cp_batch_events(context) >= GROW_MANY_EVENTS) {
        CP_LAUNCH(context, grow_unite_near, self, cp_capacity(context, self->joins));
    } else {
        CP_LAUNCH(context, grow_unite, self, cp_capacity(context, self->joins) / 2);
        CP_LAUNCH(context, grow_make_groups, self, cp_capacity(context, self->core) / 2);
    }
    CP_LAUNCH(context, grow_collect, self, rows / CP_AT_ONCE);
    cp_launch_stages(context, &self->build);
    grow_launch_reasons(self, context);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "topo_grow",
             .help = "Grows topological clusters from significant cells through their neighbours. It follows the ATLAS "
                     "Collaboration, arXiv:1603.02934. See docs/algorithms.md#growing.\n\n"
                     "[grown]\n"
                     "module         = topo_grow\n"
                     "seed_threshold = 4\n"
                     "grow_threshold = 2\n"
                     "cell_threshold = 0\n",
             .state_size = sizeof(topo_grow),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .prepare = prepare,
             .size = size,
             .produce = produce,
             .modes = modes};
