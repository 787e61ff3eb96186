/* The module jets: sequential recombination of clusters or particles, with SoftKiller and the missing energy. */
#include "jets/merging.h"
#include "jets/results.h"

/* What tells a collection of clusters from one of particles. */
#define EITHER_COLUMNS(X)                                                           \
    X(float, et, 1, CP_OPTIONAL, "MeV", "with eta and phi, for a massless cluster") \
    X(float, px, 1, CP_OPTIONAL, "MeV", "with py, pz and energy, for a particle")
CP_TABLE(either, EITHER_COLUMNS)

static const cp_param params[] = {
    CP_CHOICE(jet_finder, algorithm, "antikt", "antikt kt cambridge durham",
              "Anti-kt, kt and Cambridge/Aachen take a radius. Durham, for lepton colliders, takes n_jets or y_cut."),
    CP_DOUBLE(jet_finder, radius, "0.4", "", 1e-3, 100, "The jet radius R, in rapidity and phi."),
    CP_DOUBLE(jet_finder, min_pt, "0", "MeV", 0, CP_HUGE, "Jets with less transverse momentum than this are left out."),
    CP_INT(jet_finder, n_jets, "0", "", 0, CP_MAX_ROWS,
           "Durham merges until this many jets are left. With 0, y_cut decides."),
    CP_DOUBLE(jet_finder, y_cut, "0", "", 0, 4,
              "Durham merges until the least distance, over the squared energy of the event, is above this."),
    CP_CHOICE(jet_finder, pileup, "none", "none softkiller",
              "SoftKiller removes the softest particles first, until half of the event's patches are empty."),
    CP_DOUBLE(jet_finder, patch_size, "0.4", "", 0.05, 6, "The width of SoftKiller's patches, in rapidity and in phi."),
    CP_DOUBLE(jet_finder, patch_rapidity, "2.5", "", 0.05, 20,
              "SoftKiller's patches reach this far in rapidity on both sides. Keep it within the detector."),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"radius", "algorithm is not durham"},
    {"n_jets y_cut", "algorithm is durham"},
    {"patch_size patch_rapidity", "pileup is softkiller"},
    CP_MODES_END,
};

static const cp_port ports[] = {
    CP_PORT(jet_finder, input, CP_ROLE_INPUT, 0, "clusters", "", "clusters", either,
            "The clusters or particles to make jets of."),
    CP_PRODUCT(jet_finder, jets, "", jets, "the jets, by descending pt"),
    CP_PRODUCT(jet_finder, constituents, "_constituents", constituents, "the clusters or particles of each jet"),
    CP_SCRATCH(jet_finder, pseudojets, pseudojets),
    CP_SCRATCH(jet_finder, tiles, tiles),
    CP_SCRATCH(jet_finder, slots, slots),
    CP_SCRATCH(jet_finder, nodes, nodes),
    CP_SCRATCH(jet_finder, sorting, sorting),
    CP_PORTS_END};

static const char *const errors[] = {"the momentum of row {} of the clusters or particles is NaN or too large", NULL};

/* Takes the input once more, with all the columns of its kind. A collection that has both kinds is one of particles. */
static int open_input(jet_finder *self, cp_context *context) {
    const bool particles = cp_has_column(context, self->input, CP_COLUMN(either, px));
    const char *const name = cp_table_name(context, self->input);
    if (!particles && !cp_has_column(context, self->input, CP_COLUMN(either, et)))
        return cp_fail_key(context, "clusters", "\"%s\" needs the columns et, eta and phi, or px, py, pz and energy",
                           name);
    cp_drop_column(context, self->input, CP_COLUMN(either, et));
    cp_drop_column(context, self->input, CP_COLUMN(either, px));
    cp_set_reference(context, self->constituents, CP_COLUMN(constituents, cluster), name);
    const cp_port port = {
        CP_ROLE_INPUT, 0, "clusters", "", NULL, particles ? &massive_schema : &massless_schema, 0, ""};
    return cp_declare(context, &port, particles ? &self->massive : &self->massless);
}

/* The nearest whole number of patches in a length. */
static uint32_t patches_in(const jet_finder *self, double length) {
    return (uint32_t)cp_max(length / self->patch_size + 0.5, 1);
}

static int configure(void *state, cp_context *context) {
    jet_finder *const self = (jet_finder *)state;
    if (self->algorithm == DURHAM && (self->n_jets > 0) == (self->y_cut > 0))
        return cp_fail_key(context, "algorithm", "durham needs either n_jets or y_cut, and not both");
    if (self->algorithm == DURHAM && self->pileup == SOFTKILLER)
        return cp_fail_key(context, "pileup", "softkiller is for hadron colliders, and does not go with durham");
    if (self->pileup == SOFTKILLER) {
        self->patch_bands = patches_in(self, 2 * self->patch_rapidity);
        self->patch_sectors = patches_in(self, 2 * CP_PI);
    }
    return open_input(self, context);
}

static int size(const void *state, cp_context *context) {
    enum { BORDER_TILES = 256 }; /* with those for the particles, enough for all but the oddest events */
    const jet_finder *const self = (const jet_finder *)state;
    const uint32_t rows = cp_capacity(context, self->input), patches = self->patch_bands * self->patch_sectors;
    cp_reserve(context, self->jets, rows);
    cp_reserve(context, self->constituents, rows);
    cp_reserve(context, self->pseudojets, rows);
    cp_reserve(context, self->tiles, (TILES_FOR_A_PARTICLE + 1) * (uint64_t)rows + BORDER_TILES);
    cp_reserve(context, self->slots, 2 * (uint64_t)rows);
    cp_reserve(context, self->nodes, most_nodes(rows));
    cp_reserve(context, self->sorting, rows > patches ? rows : patches);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const jet_finder *const self = (const jet_finder *)state;
    const uint32_t rows = cp_capacity(context, self->input);
    CP_LAUNCH(context, take_particles, self, rows);
    CP_LAUNCH(context, find_partners, self, rows);
    if (self->algorithm == DURHAM)
        CP_LAUNCH(context, merge_durham, self, rows);
    else
        CP_LAUNCH(context, merge_inclusive, self, rows);
    CP_LAUNCH(context, write_jets, self, rows);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "jets",
             .help = "Finds jets among clusters or particles, with anti-kt, kt, Cambridge/Aachen or Durham. Anti-kt "
                     "follows Cacciari, Salam and Soyez, arXiv:0802.1189. See docs/jets.md.\n\n"
                     "[jets]\n"
                     "module = jets\n"
                     "radius = 0.4\n"
                     "min_pt = 5 GeV\n",
             .state_size = sizeof(jet_finder),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .size = size,
             .produce = produce,
             .modes = modes};
