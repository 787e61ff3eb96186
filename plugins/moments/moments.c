/* The module moments: adds ATLAS's cluster moments to any cluster collection. */
#include "moments/axis.h"
#include "moments/front_index.h"
#include "moments/layers.h"
#include "moments/positions.h"
#include "moments/rim_rules.h"
#include "moments/sums.h"
#include <strings.h>

#define MOMENT(name) CP_COLUMN(moment_columns, name)
enum { FIRST_EXTRA = MOMENT(energy_sampling), MOMENT_COUNT = MOMENT(log_phi) + 1 };

static const cp_param params[] = {
    CP_WORDS(moments_state, moments, "all",
             "The columns to add. \"all\" leaves out the extra ones, and those that need a key, the noise or a column "
             "of the geometry that the job lacks."),
    CP_WORDS(moments_state, extra, "none", "Further columns to add: any of those that are marked as extra, or all."),
    CP_BOOL(moments_state, absolute_energy, "false",
            "Whether a cell with a negative energy counts with the size of that energy."),
    CP_DOUBLE(
        moments_state, max_axis_angle, "20 deg", "rad", 0, CP_PI,
        "The principal axis becomes the shower's axis if it is within this angle of the direction to the centre."),
    CP_DOUBLE(moments_state, min_lateral, "40 mm", "mm", 0, CP_HUGE,
              "In the moment lateral, each of the two leading cells counts as at least this far from the axis."),
    CP_DOUBLE(moments_state, min_longitudinal, "100 mm", "mm", 0, CP_HUGE,
              "In the moment longitudinal, each of the two leading cells counts as at least this far along the axis."),
    CP_SAMPLINGS(moments_state, em_samplings, "none",
                 "The electromagnetic samplings, whose share of the energy is eng_frac_em."),
    CP_SAMPLINGS(
        moments_state, tile_samplings, "none",
        "The samplings in which each byte of a cell's quality is one readout channel, as in ATLAS's Tile calorimeter."),
    CP_INT(moments_state, bad_quality, "4000", "", 0, 65535,
           "Outside tile_samplings, a pulse whose quality is above this counts as poor in badlarq_frac."),
    CP_SAMPLINGS(moments_state, untimed_samplings, "none", "The times of these samplings' cells are ignored."),
    CP_SAMPLINGS(moments_state, two_gaussian_samplings, "none",
                 "In these samplings, the noise is the sum of two Gaussians, from further conditions tables."),
    CP_SAMPLINGS(moments_state, barrel_front_samplings, "none",
                 "The samplings that form the barrel's front face for center_lambda, in order of preference."),
    CP_SAMPLINGS(moments_state, endcap_front_samplings, "none",
                 "The samplings that form the front face of the end-caps, or of a planar detector, for center_lambda, "
                 "in order of preference."),
    CP_NUMBERS(moments_state, shower_origin, "0 0 0", "mm", -CP_HUGE, CP_HUGE,
               "The x, y and z of the point from which the particles come."),
    CP_NUMBERS(moments_state, shower_direction, "0 0 0", "", -CP_HUGE, CP_HUGE,
               "Unless it is 0 0 0, this is the direction of a parallel beam, with which each shower's axis starts."),
    CP_DOUBLE(
        moments_state, log_weight_offset, "4.2", "", 0, 100,
        "In log_x and its kin, a cell's weight is this plus the logarithm of its share of the energy, but at least 0."),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"min_lateral", "moments has all or moments has lateral or extra has lateral"},
    {"min_longitudinal", "moments has all or moments has longitudinal or extra has longitudinal"},
    {"bad_quality", "moments has all or moments has badlarq_frac or extra has badlarq_frac"},
    {"em_samplings", "moments has all or moments has eng_frac_em or extra has eng_frac_em", CP_MODE_READY},
    {"barrel_front_samplings endcap_front_samplings",
     "moments has all or moments has center_lambda or extra has center_lambda", CP_MODE_READY},
    {"log_weight_offset", "extra is set or moments is not all"},
    CP_MODES_END,
};

static const cp_port ports[] = {CP_CLUSTERS_INPUT(moments_state),
                                CP_CELLS_INPUT(moments_state),
                                CP_EXTENSION(moments_state, columns, "clusters", moment_columns, "the moments"),
                                CP_SCRATCH(moments_state, ranges, moment_ranges),
                                CP_SCRATCH(moments_state, owners, moment_owners),
                                CP_SCRATCH(moments_state, chunks, moment_chunks),
                                CP_SCRATCH(moments_state, sums, moment_sums),
                                CP_PORTS_END};

static const char *const errors[] = {CP_NOISE_ERROR, "cell {} is in a cluster but has no hit", NULL};

/* What a moment needs and the job lacks, or NULL. Such a moment would be 0, or off, in every cluster. */
static const char *what_is_missing(const moments_state *self, cp_context *context, uint32_t column) {
    if (column >= MOMENT(significance) && column <= MOMENT(cell_sig_sampling) && !cp_has_conditions(context, "noise"))
        return "/cells/noise in a file that job.conditions names";
    if ((column == MOMENT(first_eng_dens) || column == MOMENT(second_eng_dens)) && !cp_get_geometry(context)->volume)
        return "/cells/volume in the geometry";
    if (column == MOMENT(eng_frac_em) && !self->em_samplings.entries)
        return "the key em_samplings";
    if (column == MOMENT(avg_tile_q) && !self->tile_samplings.entries)
        return "the key tile_samplings";
    if (column == MOMENT(center_lambda) && !self->barrel_front_samplings.entries &&
        !self->endcap_front_samplings.entries)
        return "the key barrel_front_samplings or endcap_front_samplings";
    if (column == MOMENT(center_lambda) && self->barrel_front_samplings.entries && !cp_get_geometry(context)->dr)
        return "/cells/dr in the geometry, to find the barrel's front";
    if (column == MOMENT(center_lambda) && self->endcap_front_samplings.entries && !cp_get_geometry(context)->dz)
        return "/cells/dz in the geometry, to find the end-cap's front";
    return NULL;
}

/* Marks the columns that a key names. For it, "all" means those from `first` to before `end` that can be had. */
static int choose(const moments_state *self, cp_context *context, const char *key, cp_words words, uint32_t first,
                  uint32_t end, bool *chosen) {
    for (uint32_t i = 0; i < words.count; i++) {
        const bool all = strcasecmp(words.word[i], "all") == 0;
        bool known = all || strcasecmp(words.word[i], "none") == 0;
        for (uint32_t column = 0; column < MOMENT_COUNT; column++) {
            const bool named = strcasecmp(words.word[i], moment_columns_columns[column].name) == 0;
            const char *const missing = what_is_missing(self, context, column);
            if (named && missing)
                return cp_fail_key(context, key, "\"%s\" needs %s", words.word[i], missing);
            chosen[column] |= named || (all && !missing && column >= first && column < end);
            known |= named;
        }
        if (!known) {
            char hint[1024];
            cp_suggest_column(&moment_columns_schema, words.word[i], hint, sizeof hint);
            return cp_fail_key(context, key, "there is no moment \"%s\"%s", words.word[i], hint);
        }
    }
    return CP_OK;
}

static int read_vector(cp_context *context, const char *key, cp_numbers numbers, double vector[3]) {
    if (numbers.count != 3)
        return cp_fail_key(context, key, "%s needs three numbers, x, y and z, but has %u", key, numbers.count);
    memcpy(vector, numbers.value, 3 * sizeof *vector);
    return CP_OK;
}

static int configure(void *state, cp_context *context) {
    moments_state *const self = (moments_state *)state;
    const cp_geometry *const geometry = cp_get_geometry(context);
    bool chosen[MOMENT_COUNT] = {false};
    if (!geometry || choose(self, context, "moments", self->moments, 0, FIRST_EXTRA, chosen) ||
        choose(self, context, "extra", self->extra, FIRST_EXTRA, MOMENT_COUNT, chosen) ||
        read_vector(context, "shower_origin", self->shower_origin, self->origin) ||
        read_vector(context, "shower_direction", self->shower_direction, self->direction))
        return CP_BAD_JOB;
    self->has_direction = self->direction[0] != 0 || self->direction[1] != 0 || self->direction[2] != 0;
    self->samplings = geometry->samplings;
    self->detector_cells = geometry->cells;
    cp_set_width(context, self->columns, MOMENT(ncell_sampling), geometry->samplings);
    cp_set_width(context, self->columns, MOMENT(energy_sampling), geometry->samplings);
    for (uint32_t column = 0; column < MOMENT_COUNT; column++)
        if (!chosen[column])
            cp_drop_column(context, self->columns, column);
    return cp_configure_noise(context, &self->two_gaussian_samplings);
}

static bool uses_any(const moments_state *self, cp_context *context, uint32_t first, uint32_t last) {
    for (uint32_t column = first; column <= last; column++)
        if (cp_has_column(context, self->columns, column))
            return true;
    return false;
}

typedef struct cell_tables {
    const moment_cell *cell;
    const uint16_t *traits;
} cell_tables;

static int build_cells(void *value, const void *user, cp_context *context) {
    const moments_state *const self = (const moments_state *)user;
    cell_tables *const tables = (cell_tables *)value;
    const cp_geometry *const geometry = cp_get_geometry(context);
    moment_cell *const cells = (moment_cell *)cp_alloc(context, geometry->cells, sizeof *cells);
    uint16_t *const traits = (uint16_t *)cp_alloc(context, geometry->cells, sizeof *traits);
    if (!cells || !traits)
        return CP_ERROR;
    for (uint32_t i = 0; i < geometry->cells; i++) {
        const double x = (double)geometry->x[i] - self->origin[0], y = (double)geometry->y[i] - self->origin[1];
        const double z = (double)geometry->z[i] - self->origin[2], distance = cp_sqrt(x * x + y * y + z * z);
        const moment_cell cell = {geometry->x[i],
                                  geometry->y[i],
                                  geometry->z[i],
                                  geometry->volume ? geometry->volume[i] : 0,
                                  cp_finite_eta(geometry->eta[i]),
                                  geometry->phi[i],
                                  distance > 0 ? 1 / distance : 0};
        cells[i] = cell;
        const uint32_t s = geometry->sampling[i];
        traits[i] = (uint16_t)(s << 8 | cp_has_sampling(&self->em_samplings, s) * ROLE_EM |
                               cp_has_sampling(&self->tile_samplings, s) * ROLE_TILE |
                               cp_has_sampling(&self->untimed_samplings, s) * ROLE_UNTIMED);
    }
    tables->cell = (const moment_cell *)cp_upload(context, cells, geometry->cells * sizeof *cells);
    tables->traits = (const uint16_t *)cp_upload(context, traits, geometry->cells * sizeof *traits);
    return CP_OK;
}

static int setup_cells(moments_state *self, cp_context *context) {
    const cp_samplings *const sets[] = {&self->em_samplings, &self->tile_samplings, &self->untimed_samplings};
    uint64_t key = cp_digest(0, self->origin, sizeof self->origin);
    for (size_t i = 0; i < CP_LENGTH(sets); i++)
        key = cp_digest(key, sets[i]->bits, sizeof sets[i]->bits);
    cell_tables tables = {NULL, NULL};
    const int status = CP_SHARE(context, NULL, key, build_cells, self, tables);
    self->cell = tables.cell;
    self->traits = tables.traits;
    return status;
}

static int setup(void *state, cp_context *context) {
    moments_state *const self = (moments_state *)state;
    self->wants_axis = uses_any(self, context, MOMENT(delta_alpha), MOMENT(center_lambda));
    self->wants_noise = uses_any(self, context, MOMENT(significance), MOMENT(cell_sig_sampling));

    self->wants_layers = uses_any(self, context, MOMENT(isolation), MOMENT(energy_sampling));
    self->wants_isolation = cp_has_column(context, self->columns, MOMENT(isolation));
    self->wants_positions = uses_any(self, context, MOMENT(x), MOMENT(log_phi));
    return (self->wants_isolation &&
            cp_share(context, NULL, NULL, 0, rim_build_rules, NULL, &self->rim_rules, sizeof self->rim_rules)) ||
           setup_cells(self, context) ||
           (cp_has_column(context, self->columns, MOMENT(center_lambda)) &&
            front_setup(context, &self->barrel_front_samplings, &self->endcap_front_samplings, &self->fronts));
}

static int prepare(void *state, cp_context *context) {
    moments_state *const self = (moments_state *)state;
    return self->wants_noise && (cp_prepare_noise(context, &self->two_gaussian_samplings, &self->noise) ||
                                 (!self->two_gaussian_samplings.entries && cp_check_some_noise(context, NULL)));
}

static int size(const void *state, cp_context *context) {
    const moments_state *const self = (const moments_state *)state;
    const bool isolation = cp_has_column(context, self->columns, MOMENT(isolation));
    const bool by_cell = CP_SERIAL && self->detector_cells / MOMENTS_SPARSEST <= cp_capacity(context, self->members);
    const uint32_t owners = by_cell ? self->detector_cells : cp_capacity(context, self->cells.table);
    cp_reserve(context, self->ranges, (uint64_t)cp_capacity(context, self->clusters) + 1);
    cp_reserve(context, self->chunks, cp_capacity(context, self->members) / 20 + 256);
    cp_reserve(context, self->owners, isolation ? owners : 0);
    return CP_OK;
}

/* A lone event leaves most of a card idle, so these two steps then run side by side. */
CP_KERNEL_AS(moments_depth_and_layers, moments_state, CP_SHAPE_WIDE, LAYER_THREADS, 4) {
    cp_team part = team;
    const uint32_t sounding = team.count / 4;
    part.count = team.index < sounding ? sounding : team.count - sounding;
    part.index -= team.index < sounding ? 0 : sounding;
    if (team.index < sounding || !sounding)
        moments_depths(self, event, cp_split(part, 8));
    if (team.index >= sounding)
        moments_layers_body(self, event, part);
}

/* Small teams waste less, and large ones are sooner done. The CPU takes all clusters as the last tier. */
static moments_state with_tiers(const void *state, uint32_t events) {
    moments_state self = *(const moments_state *)state;
    if (!CP_SERIAL) {
        self.tier_start[TIER_WARP] = events > 2 ? CP_SUM_BLOCK + 1 : 0;
        self.tier_start[TIER_TEAM] = events > 2 ? 5 * 32 + 1 : 2 * 32 + 1;
    }
    return self;
}

static int produce(const void *state, cp_context *context) {
    const moments_state tiered = with_tiers(state, cp_batch_events(context)), *const self = &tiered;
    const uint64_t clusters = cp_capacity(context, self->clusters);
    const uint32_t members = cp_capacity(context, self->members);
    CP_LAUNCH(context, moments_index, self, members / 2 + cp_capacity(context, self->owners) / 16);
    CP_LAUNCH(context, moments_plan, self, members / 2);
    CP_LAUNCH(context, moments_sum, self, CHUNK_THREADS * (uint64_t)cp_capacity(context, self->chunks));
    CP_LAUNCH(context, moments_add_chunks, self, 8 * clusters);
    CP_LAUNCH(context, moments_finish, self, clusters);
    if (self->wants_positions)
        CP_LAUNCH(context, moments_locate, self, 32 * clusters);
    if (!CP_SERIAL && cp_batch_events(context) == 1 && self->fronts.count && self->wants_layers) {
        CP_LAUNCH(context, moments_depth_and_layers, self, 43 * clusters);
        return CP_OK;
    }
    if (self->fronts.count)
        CP_LAUNCH(context, moments_depth, self, clusters);
    if (self->wants_layers)
        CP_LAUNCH(context, moments_layers, self, 32 * clusters);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "moments",
             .help = "Adds the clusters' moments: position, shape, densities, significance, time, quality and "
                     "isolation. It follows the ATLAS Collaboration, arXiv:1603.02934. For the formulas and ATLAS's "
                     "names, see docs/algorithms.md#the-moments.\n\n"
                     "[moments]\n"
                     "module   = moments\n"
                     "clusters = clusters\n"
                     "extra    = x y z\n",
             .state_size = sizeof(moments_state),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .prepare = prepare,
             .size = size,
             .produce = produce,
             .modes = modes};
