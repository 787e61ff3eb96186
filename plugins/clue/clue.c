/* clue: clusters hits by their density (M. Rovere et al., Front. Big Data 3:591315, 2020). */
#include <clue/density.h>
#if CP_SERIAL
#include <clue/parents_in_lanes.h>
#else
#include <clue/parents_in_teams.h>
#endif

static const cp_param params[] = {
    CP_TEXT(clue_state, hits, "",
            "The table to cluster, with x, y, z and energy: hits, or another module's clusters. By default the job's "
            "`cells` if it has any, and otherwise its `hits`."),
    CP_TEXT(clue_state, cells, "", "The cells of a geometry, to cluster in place of hits."),
    CP_WORDS(clue_state, coordinates, "x y z",
             "The two or three coordinates in which distances are measured: x, y, z, eta, theta, phi or other columns "
             "of the hits, all of one unit."),
    CP_BOOL(clue_state, per_layer, "false",
            "Whether only hits of the same `layer`, or cells of the same sampling, see each other."),
    CP_TEXT(clue_state, period, "",
            "The period of phi, or else of the second coordinate; 0 for none. By default phi has 2 pi, and no other "
            "coordinate has any."),
    CP_TEXT(clue_state, density_radius, NULL,
            "How far a hit's neighbours count in its density, in the coordinates' unit."),
    CP_TEXT(clue_state, min_density, NULL,
            "The density from which a hit may be a seed: an energy, or with use_noise a multiple of its noise."),
    CP_BOOL(clue_state, use_noise, "false",
            "Whether min_density is in units of each hit's `noise`, which for cells comes from the conditions."),
    CP_TEXT(clue_state, seeding_distance, "",
            "A dense hit is a seed if no denser hit lies within this distance. By default it is density_radius."),
    CP_TEXT(clue_state, outlier_distance, "",
            "How far a hit that is not dense looks for a denser one to follow. By default it is density_radius."),
    CP_CHOICE(clue_state, kernel, "flat", "flat gaussian exponential",
              "How a neighbour's weight in the density falls with its distance."),
    CP_FLOAT(clue_state, amplitude, "0.5", "", 0, 1e6, "The weight of a neighbour at distance 0."),
    CP_TEXT(clue_state, sigma, "", "The width of the gaussian kernel, in the coordinates' unit."),
    CP_TEXT(clue_state, rate, "",
            "The exponential kernel falls as exp(-rate * distance), with the distance in mm or rad."),
    CP_PARAMS_END};

static const cp_mode modes[] = {{"sigma", "kernel is gaussian"}, {"rate", "kernel is exponential"}, CP_MODES_END};

static const char *const errors[] = {CP_HIT_ERRORS, NULL};

static int read_radius(cp_context *context, const char *key, const char *text, const char *unit, radius *read) {
    const int status = cp_read_size(context, key, text, unit, false, &read->size);
    read->square = cp_square_limit(read->size);
    return status;
}

static int read_distances(clue_state *self, cp_context *context, const char *unit) {
    const char *const seeding = *self->seeding_distance ? self->seeding_distance : self->density_radius;
    const char *const outlier = *self->outlier_distance ? self->outlier_distance : self->density_radius;
    if (read_radius(context, "density_radius", self->density_radius, unit, &self->density_reach) ||
        read_radius(context, "seeding_distance", seeding, unit, &self->seeding_reach) ||
        read_radius(context, "outlier_distance", outlier, unit, &self->outlier_reach))
        return CP_BAD_JOB;
    if (self->seeding_reach.size > self->outlier_reach.size)
        return cp_fail_key(context, "seeding_distance", "found %s, expected at most the outlier_distance, %s", seeding,
                           outlier);
    const bool widest = self->density_reach.size > self->outlier_reach.size;
    return cp_read_period(context, &self->space.hits, self->period, widest ? "density_radius" : "outlier_distance",
                          widest ? self->density_reach.size : self->outlier_reach.size);
}

/* Each curved kernel has a key of its own. */
static int read_kernel(clue_state *self, cp_context *context, const char *unit) {
    const bool gaussian = self->kernel == GAUSSIAN;
    const char *const key = gaussian ? "sigma" : "rate", *const text = gaussian ? self->sigma : self->rate;
    if (self->kernel == FLAT)
        return CP_OK;
    if (!*text)
        return cp_fail_key(context, "kernel", "this kernel needs the key %s", key);
    const int status = cp_read_size(context, key, text, gaussian ? unit : "", !gaussian, &self->fall);
    if (gaussian)
        self->fall = 2 * self->fall * self->fall;
    return status;
}

static int declare_decisions(clue_state *self, cp_context *context, const char *unit) {
    cp_column columns[CP_LENGTH(decisions_columns)];
    memcpy(columns, decisions_columns, sizeof columns);
    columns[CP_COLUMN(decisions, distance)].unit = unit;
    const cp_schema schema = {columns, decisions_schema.count};
    const cp_port port = {CP_ROLE_EXTENSION, 0, cp_hits_key(&self->space.hits), "", NULL, &schema, 0, ""};
    if (cp_declare(context, &port, &self->decisions))
        return CP_ERROR;
    cp_set_reference(context, self->decisions, CP_COLUMN(decisions, parent),
                     cp_table_name(context, self->space.hits.table));
    return CP_OK;
}

static int configure(void *state, cp_context *context) {
    clue_state *const self = (clue_state *)state;
    cp_hit_input *const hits = &self->space.hits;
    if (cp_choose_hits(context, hits, self->hits, self->cells))
        return CP_BAD_JOB;
    hits->coordinates = self->coordinates;
    hits->with_layers = self->per_layer;
    hits->with_noise = self->use_noise;
    hits->with_ids = true;
    const char *const unit = cp_configure_hits(context, hits) ? NULL : cp_common_unit(context, hits);
    if (!unit || read_distances(self, context, unit) || read_kernel(self, context, unit) ||
        cp_read_size(context, "min_density", self->min_density, self->use_noise ? "" : "MeV", true, &self->threshold))
        return CP_BAD_JOB;
    self->space.width[0] = self->space.width[1] = self->space.width[2] = self->density_reach.size;
    return cp_declare_space(context, &self->space) || declare_decisions(self, context, unit) ||
           cp_declare_scratch(context, "densities", &densities_schema, &self->densities) ||
           cp_declare_scratch(context, "orphans", &orphans_schema, &self->orphans) ||
           cp_declare_hit_builder(context, &self->builder, hits);
}

static int setup(void *state, cp_context *context) {
    clue_state *const self = (clue_state *)state;
    for (uint32_t column = 0; column < decisions_schema.count; column++)
        self->shows |= cp_has_column(context, self->decisions, column);
    return cp_setup_hits(context, &self->space.hits);
}

static int prepare(void *state, cp_context *context) {
    return cp_prepare_hits(context, &((clue_state *)state)->space.hits);
}

static int size(const void *state, cp_context *context) {
    const clue_state *const self = (const clue_state *)state;
    const uint32_t rows = cp_size_space(context, &self->space);
    cp_reserve(context, self->densities, rows);
    cp_reserve(context, self->orphans, CP_SERIAL ? 0 : rows);
    cp_size_hit_builder(context, &self->builder, rows);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const clue_state *const self = (const clue_state *)state;
    const uint32_t rows = cp_capacity(context, self->space.hits.table);
    cp_build_grid(context, &self->space);
    CP_LAUNCH(context, find_densities, self, rows);
    launch_parents(self, context, rows);
    cp_build_linked_clusters(context, &self->builder, &self->space.hits);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "clue",
             .help = "Clusters hits from their positions and energies alone, by CLUE. It reads x, y, z and energy, and "
                     "makes clusters with their members. It follows Rovere and others, Front. Big Data 3 (2020) "
                     "591315. See docs/clue.md.\n\n"
                     "[clusters]\n"
                     "module         = clue\n"
                     "density_radius = 30 mm\n"
                     "min_density    = 100 MeV\n",
             .state_size = sizeof(clue_state),
             .params = params,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .prepare = prepare,
             .size = size,
             .produce = produce,
             .modes = modes};
