/* A source of toy events in any geometry. An event depends only on the settings, the seed and its number. */
#include "readout.h"
#include "truth.h"

#define PARTICLES_COLUMNS(X)                              \
    X(int32_t, pdg, 1, 0, "", "the particle's PDG code")  \
    X(float, energy, 1, 0, "MeV", "masses are neglected") \
    X(float, px, 1, 0, "MeV", "momentum")                 \
    X(float, py, 1, 0, "MeV", "momentum")                 \
    X(float, pz, 1, 0, "MeV", "momentum")                 \
    X(float, eta, 1, 0, "", "infinite along the beam")    \
    X(float, phi, 1, 0, "rad", "azimuth")
CP_TABLE(true_particles, PARTICLES_COLUMNS)

enum { READOUT_FULL, READOUT_SUPPRESSED, READOUT_DEPOSITS };
enum { TOO_MUCH_NOISE };

typedef struct simulate {
    int64_t events, seed, run, first_event, jets, pileup, gun_particles;
    uint32_t readout, gun;
    bool noise, positions, keep_pileup, true_showers;
    cp_numbers jet_energy, gun_energy, gun_direction, eta, phi, origin, sampling_fraction, hadron_response;
    cp_samplings samplings;
    double noise_threshold;
    double pileup_energy, radiation_length, interaction_length, moliere_radius, spot_energy;
    double em_stochastic, hadron_stochastic, constant;
    cp_table hits, particles, showers, shower_members;
    sky view;
    generator source;
    material matter;
    electronics channels;
} simulate;

static const cp_param params[] = {
    CP_INT(simulate, events, "100", "", 0, 1e15, "The number of events to make."),
    CP_INT(simulate, seed, "1", "", 0, UINT32_MAX, "The seed of the random numbers."),
    CP_INT(simulate, run, "1", "", 0, UINT32_MAX, "The run number, which selects the conditions."),
    CP_INT(simulate, first_event, "1", "", 0, 1e15, "The number of the first event."),
    CP_CHOICE(simulate, readout, "full", "full zero_suppressed deposits",
              "Which cells have a hit: all; those beyond noise_threshold; or those with a deposit, without noise, for "
              "digitize."),
    CP_BOOL(simulate, noise, "true",
            "Whether each cell gets Gaussian noise, of the size that the conditions give. Deposits never do."),
    CP_DOUBLE(simulate, noise_threshold, "2", "", 0, 100,
              "Zero suppression keeps a cell if the size of its energy is above this many times its noise."),
    CP_BOOL(simulate, positions, "false",
            "Whether the hits also get x, y, z and layer, so that they can be clustered without the geometry."),
    CP_INT(simulate, jets, "0", "", 0, 1e5, "The number of jets in each event. A jet has 12 particles."),
    CP_NUMBERS(simulate, jet_energy, "30000 500000", "MeV", 1, 1e9,
               "The energy of a jet: one value, or a range in which it is drawn flat in its logarithm."),
    CP_INT(simulate, pileup, "0", "", 0, 1e7,
           "The number of soft particles in each event, which go all over the detector."),
    CP_DOUBLE(simulate, pileup_energy, "1000", "MeV", 1, 1e6, "The mean energy of the pile-up's particles."),
    CP_BOOL(simulate, keep_pileup, "false", "Whether the pile-up is listed among the true particles."),
    CP_BOOL(simulate, true_showers, "false",
            "Also make the collection showers, with each listed particle's share of the hits that it reached."),
    CP_CHOICE(simulate, gun, "none", "none photon electron pion muon", "The kind of particle that the gun shoots."),
    CP_INT(simulate, gun_particles, "1", "", 0, 1e6, "The number of the gun's particles in each event."),
    CP_NUMBERS(simulate, gun_energy, "50000", "MeV", 1, 1e9,
               "The energy of the gun's particles: one value, or a range in which it is drawn flat in its logarithm."),
    CP_NUMBERS(simulate, gun_direction, "", "", -1e9, 1e9,
               "The x, y and z of a fixed direction for the gun, in place of eta and phi."),
    CP_NUMBERS(simulate, eta, "", "", -20, 20,
               "The eta of the gun's particles and of the jets: one value, or a range. By default it is the range of "
               "the cells."),
    CP_NUMBERS(simulate, phi, "", "rad", -7, 7,
               "The phi of the gun's particles and of the jets: one value, or a range. By default it is all around."),
    CP_NUMBERS(simulate, origin, "0 0 0", "mm", -1e9, 1e9, "The x, y and z of the point at which all particles start."),
    CP_SAMPLINGS(simulate, samplings, "all",
                 "The samplings or calorimeters to which the values of sampling_fraction and hadron_response belong. "
                 "All others get 1."),
    CP_NUMBERS(simulate, sampling_fraction, "1", "", 1e-9, 1e9,
               "The share of a shower's energy that the active layers record. Give one value, or one for each name in "
               "samplings."),
    CP_NUMBERS(simulate, hadron_response, "0.7", "", 0, 10,
               "The further factor with which a shower's hadronic part is seen. Give one value, or one for each name "
               "in samplings."),
    CP_DOUBLE(simulate, em_stochastic, "0.1", "", 0, 10,
              "The stochastic term for photons and electrons: their relative resolution at 1 GeV."),
    CP_DOUBLE(simulate, hadron_stochastic, "0.4", "", 0, 10,
              "The stochastic term for pions: their relative resolution at 1 GeV."),
    CP_DOUBLE(simulate, constant, "0.007", "", 0, 1,
              "The constant term: the relative resolution that remains at any energy."),
    CP_DOUBLE(simulate, radiation_length, "18", "mm", 1e-3, 1e6, "The radiation length of the detector's material."),
    CP_DOUBLE(simulate, interaction_length, "230", "mm", 1e-3, 1e6,
              "The nuclear interaction length of the detector's material."),
    CP_DOUBLE(simulate, moliere_radius, "45", "mm", 0, 1e6, "The Moliere radius of the detector's material."),
    CP_DOUBLE(simulate, spot_energy, "100", "MeV", 0.01, 1e6,
              "A shower is made of spots of about this energy. Smaller ones are smoother and slower."),
    CP_PARAMS_END,
};

static const cp_mode modes[] = {
    {"noise", "readout is not deposits or noise is false"},
    {"noise_threshold", "readout is zero_suppressed"},
    {"noise_threshold", "noise is true"},
    {"jet_energy", "jets is not 0"},
    {"pileup_energy keep_pileup", "pileup is not 0"},
    {"gun_particles gun_energy gun_direction", "gun is not none"},
    {"eta phi", "gun is not none or jets is not 0"},
    {"eta phi", "gun_direction is not set or jets is not 0"},
    CP_MODES_END,
};

static const cp_port ports[] = {
    CP_PORT(simulate, hits, CP_ROLE_PRODUCT, 0, "hits", "", "hits", read_hits, "The hits that are read out."),
    CP_PORT(simulate, particles, CP_ROLE_PRODUCT, 0, "particles", "", "particles", true_particles,
            "The true particles."),
    CP_PORTS_END,
};

static const char *const errors[] = {"noise gave {} hits, which is more than was thought possible", NULL};

/* Reads one value or two into `*range`. No value leaves it alone, if that is allowed. */
static int read_range(cp_context *context, const char *key, cp_numbers numbers, bool required, interval *range) {
    if (numbers.count == 0 && !required)
        return CP_OK;
    if (numbers.count == 0 || numbers.count > 2 || numbers.value[0] > numbers.value[numbers.count - 1])
        return cp_fail_key(context, key, "%s needs one value, or the lower and then the upper end of a range", key);
    range->low = numbers.value[0];
    range->high = numbers.value[numbers.count - 1];
    return CP_OK;
}

static int configure_generator(simulate *self, cp_context *context) {
    static const int32_t species[] = {0, PDG_PHOTON, PDG_ELECTRON, PDG_PION, PDG_MUON};
    generator *source = &self->source;
    const double *along = self->gun_direction.count ? self->gun_direction.value : NULL;
    if (along && (self->gun_direction.count != 3 || (along[0] == 0 && along[1] == 0 && along[2] == 0)))
        return cp_fail_key(context, "gun_direction", "gun_direction needs x, y and z, and not all of them 0");
    source->gun_direction = along;
    source->gun_pdg = species[self->gun];
    source->shots = source->gun_pdg ? (uint32_t)self->gun_particles : 0;
    source->jets = (uint32_t)self->jets;
    source->pileup = (uint32_t)self->pileup;
    source->pileup_energy = self->pileup_energy;
    source->phi.low = -CP_PI;
    source->phi.high = CP_PI;
    if (read_range(context, "gun_energy", self->gun_energy, true, &source->gun_energy) ||
        read_range(context, "jet_energy", self->jet_energy, true, &source->jet_energy) ||
        read_range(context, "eta", self->eta, false, &source->eta) ||
        read_range(context, "phi", self->phi, false, &source->phi))
        return CP_BAD_JOB;
    return CP_OK;
}

static int configure_material(simulate *self, cp_context *context) {
    if (cp_check_by_sampling(context, "sampling_fraction", self->sampling_fraction, &self->samplings) ||
        cp_check_by_sampling(context, "hadron_response", self->hadron_response, &self->samplings))
        return CP_BAD_JOB;
    const uint32_t samplings = self->view.geometry->samplings;
    double *em_signal = (double *)cp_alloc(context, samplings, sizeof(double));
    double *hadron_signal = (double *)cp_alloc(context, samplings, sizeof(double));
    if (!em_signal || !hadron_signal)
        return CP_ERROR;
    for (uint32_t s = 0; s < samplings; s++) {
        em_signal[s] = cp_sampling_factor(self->sampling_fraction, &self->samplings, s);
        hadron_signal[s] = em_signal[s] * cp_sampling_factor(self->hadron_response, &self->samplings, s);
    }
    const material matter = {.radiation_length = self->radiation_length,
                             .interaction_length = self->interaction_length,
                             .moliere_radius = self->moliere_radius,
                             .spot_energy = self->spot_energy,
                             .em_stochastic = self->em_stochastic,
                             .hadron_stochastic = self->hadron_stochastic,
                             .constant = self->constant,
                             .em_signal = em_signal,
                             .hadron_signal = hadron_signal};
    self->matter = matter;
    for (uint32_t s = 0; s < samplings; s++)
        if (self->readout == READOUT_DEPOSITS && em_signal[s] != 1) {
            cp_set_attribute(context, self->hits, "deposits", "simulated");
            cp_set_attribute(context, self->showers, "deposits", "simulated");
            break;
        }
    return CP_OK;
}

static int declare_showers(simulate *self, cp_context *context) {
    const cp_port showers = {CP_ROLE_PRODUCT, 0, NULL, "", "showers", &true_showers_schema, 0, ""};
    const cp_port members = {CP_ROLE_PRODUCT, 0, NULL, "_members", "showers", &shower_members_schema, 0, ""};
    if (cp_declare(context, &showers, &self->showers) || cp_declare(context, &members, &self->shower_members))
        return CP_ERROR;
    cp_set_reference(context, self->showers, CP_COLUMN(true_showers, particle),
                     cp_table_name(context, self->particles));
    cp_set_reference(context, self->shower_members, CP_COLUMN(shower_members, hit), cp_table_name(context, self->hits));
    return CP_OK;
}

static int configure(void *state, cp_context *context) {
    simulate *self = (simulate *)state;
    self->view.geometry = self->channels.geometry = cp_get_geometry(context);
    if (!self->view.geometry)
        return CP_BAD_JOB;
    if (self->origin.count != 3)
        return cp_fail_key(context, "origin", "origin needs x, y and z, and has %u numbers", self->origin.count);
    memcpy(self->view.origin, self->origin.value, sizeof self->view.origin);
    self->noise = self->noise && self->readout != READOUT_DEPOSITS;
    self->channels.threshold = self->noise_threshold;
    if (self->noise && cp_check_noise(context))
        return CP_BAD_JOB;
    if (self->readout == READOUT_FULL)
        cp_drop_column(context, self->hits, CP_COLUMN(read_hits, id));
    for (uint32_t column = CP_COLUMN(read_hits, x); !self->positions && column < read_hits_schema.count; column++)
        cp_drop_column(context, self->hits, column);
    if (self->true_showers && declare_showers(self, context))
        return CP_BAD_JOB;
    const int status = configure_generator(self, context);
    return status ? status : configure_material(self, context);
}

static int setup(void *state, cp_context *context) {
    simulate *self = (simulate *)state;
    if (hard_particles(&self->source) + self->source.pileup == 0)
        return CP_OK;
    if (sky_build(&self->view, context))
        return CP_ERROR;
    self->source.coverage = eta_coverage(&self->view);
    if (self->eta.count == 0)
        self->source.eta = self->source.coverage;
    return CP_OK;
}

static int prepare(void *state, cp_context *context) {
    simulate *self = (simulate *)state;
    self->channels.noise = self->noise ? cp_readout_noise(context) : NULL;
    return self->noise && !self->channels.noise ? CP_ERROR : CP_OK;
}

static uint32_t all_particles(const simulate *self) {
    return hard_particles(&self->source) + self->source.pileup;
}

static uint32_t listed_particles(const simulate *self) {
    return self->keep_pileup ? all_particles(self) : hard_particles(&self->source);
}

static cp_random event_random(const simulate *self, uint64_t number) {
    const cp_random random = {(uint32_t)self->seed, 0, 0, number};
    return random;
}

/* No fewer than the event's hits. */
static uint32_t most_hits(const simulate *self, uint64_t number) {
    const uint32_t cells = self->view.geometry->cells;
    uint64_t hits = self->readout == READOUT_FULL ? cells : self->noise ? most_noise_hits(&self->channels) : 0;
    for (uint32_t i = 0; i < all_particles(self) && hits < cells; i++) {
        const particle incoming = draw_particle(&self->source, event_random(self, number), i);
        hits += shower_cells(&self->view, &self->matter, &incoming);
    }
    return hits < cells ? (uint32_t)hits : cells;
}

/* No fewer than the members of the event's showers. */
static uint32_t most_members(const simulate *self, uint64_t number) {
    uint64_t members = 0;
    for (uint32_t i = 0; self->true_showers && i < listed_particles(self) && members < CP_MAX_ROWS; i++) {
        const particle incoming = draw_particle(&self->source, event_random(self, number), i);
        members += shower_cells(&self->view, &self->matter, &incoming);
    }
    return members < CP_MAX_ROWS ? (uint32_t)members : CP_MAX_ROWS;
}

static int size(const void *state, cp_context *context) {
    const simulate *self = (const simulate *)state;
    cp_reserve(context, self->hits, most_hits(self, (uint64_t)self->first_event));
    cp_reserve(context, self->particles, listed_particles(self));
    if (self->true_showers) {
        cp_reserve(context, self->showers, listed_particles(self));
        cp_reserve(context, self->shower_members, most_members(self, (uint64_t)self->first_event));
    }
    return CP_OK;
}

static int count(void *state, CP_UNUSED cp_context *context, uint64_t *events) {
    *events = (uint64_t)((const simulate *)state)->events;
    return CP_OK;
}

static int claim(void *state, cp_context *context, uint64_t position) {
    const simulate *self = (const simulate *)state;
    for (; position < (uint64_t)self->events; position++) {
        const uint64_t number = (uint64_t)self->first_event + position;
        const uint32_t rows[] = {most_hits(self, number), listed_particles(self), listed_particles(self),
                                 most_members(self, number)};
        if (!cp_claim_event(context, (uint32_t)self->run, number, rows))
            break;
    }
    return CP_OK;
}

static void list_particle(true_particles list, uint32_t row, const particle *incoming) {
    list.pdg[row] = incoming->pdg;
    list.energy[row] = (float)incoming->energy;
    list.px[row] = list.energy[row] * incoming->direction[0];
    list.py[row] = list.energy[row] * incoming->direction[1];
    list.pz[row] = list.energy[row] * incoming->direction[2];
    list.eta[row] = (float)incoming->eta;
    list.phi[row] = (float)incoming->phi;
}

/* Lists the event's particles, and showers them. */
static void fly_particles(const simulate *self, cp_event event, cp_random random, tally *deposits) {
    const true_particles list = true_particles_write(event, self->particles);
    for (uint32_t i = 0; i < all_particles(self); i++) {
        const particle incoming = draw_particle(&self->source, random, i);
        if (i < listed_particles(self))
            list_particle(list, i, &incoming);
        shower(&self->view, &self->matter, &incoming, with_stream(random, STREAM_SHOWERS + i), deposits);
    }
}

/* Memory that the events of one `fill` use in turn. The last two are for true showers alone. */
typedef struct workspace {
    tally deposits, own;
    uint32_t *hit; /* for each slot of the deposits */
} workspace;

/* Showers the listed particles once more, each by itself, to learn their shares of the hits. */
static void write_showers(const simulate *self, cp_event event, workspace room) {
    const cp_random random = event_random(self, cp_event_number(event));
    shower_list list = {true_showers_write(event, self->showers),
                        shower_members_write(event, self->shower_members),
                        0,
                        0,
                        room.deposits,
                        room.hit,
                        cp_readout_read(event, self->hits).energy};
    for (uint32_t i = 0; i < listed_particles(self); i++) {
        const particle incoming = draw_particle(&self->source, random, i);
        room.own.slots = tally_slots(shower_cells(&self->view, &self->matter, &incoming));
        tally_clear(&room.own);
        shower(&self->view, &self->matter, &incoming, with_stream(random, STREAM_SHOWERS + i), &room.own);
        list_shower(&list, i, &incoming, &room.own);
    }
    cp_set_rows(event, self->showers, list.count);
    cp_set_rows(event, self->shower_members, list.member_count);
}

static void fill_full(const simulate *self, cp_event event, workspace room) {
    const cp_random random = event_random(self, cp_event_number(event));
    const read_hits hits = read_hits_write(event, self->hits);
    tally deposits = {hits.energy, NULL, self->view.geometry->cells};
    for (uint32_t cell = 0; self->positions && cell < deposits.slots; cell++)
        place_hit(self->view.geometry, hits, cell, cell);
    tally_clear(&deposits);
    fly_particles(self, event, random, &deposits);
    if (self->true_showers)
        memcpy(room.deposits.energy, deposits.energy, deposits.slots * sizeof(float));
    if (self->noise)
        add_noise(&self->channels, random, deposits.energy);
    if (self->true_showers)
        write_showers(self, event, room);
}

static void fill_sparse(const simulate *self, cp_event event, workspace room) {
    const cp_random random = event_random(self, cp_event_number(event));
    const read_hits hits = read_hits_write(event, self->hits);
    room.deposits.slots = tally_slots(hits.rows);
    tally_clear(&room.deposits);
    fly_particles(self, event, random, &room.deposits);
    const uint32_t rows = write_suppressed(&self->channels, random, &room.deposits, hits, room.hit);
    if (rows > hits.rows) {
        cp_raise(event, TOO_MUCH_NOISE, rows);
        return;
    }
    cp_set_rows(event, self->hits, rows);
    if (self->true_showers)
        write_showers(self, event, room);
}

static bool make_tally(cp_context *context, uint32_t slots, bool hashed, tally *made) {
    made->energy = (float *)cp_temporary(context, slots, sizeof(float));
    made->key = hashed ? (uint32_t *)cp_temporary(context, slots, sizeof(uint32_t)) : NULL;
    made->slots = slots;
    return made->energy && (made->key || !hashed);
}

static int fill(const void *state, cp_context *context, uint32_t first, uint32_t events) {
    const simulate *self = (const simulate *)state;
    const bool full = self->readout == READOUT_FULL;
    uint32_t slots = full ? self->view.geometry->cells : 1;
    for (uint32_t i = first; !full && i < first + events; i++) {
        const uint32_t needed = tally_slots(cp_rows(cp_host_event(context, i), self->hits));
        slots = needed > slots ? needed : slots;
    }
    workspace room = {{NULL, NULL, 0}, {NULL, NULL, 0}, NULL};
    if ((!full || self->true_showers) && !make_tally(context, slots, !full, &room.deposits))
        return CP_ERROR;
    if (self->true_showers && !make_tally(context, tally_slots(MOST_SPOTS + CP_MAX_SAMPLINGS), true, &room.own))
        return CP_ERROR;
    if (self->true_showers && !full && !(room.hit = (uint32_t *)cp_temporary(context, slots, sizeof(uint32_t))))
        return CP_ERROR;
    for (uint32_t i = first; i < first + events; i++)
        (full ? fill_full : fill_sparse)(self, cp_host_event(context, i), room);
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "simulate",
    .help = "Makes toy events in any geometry: showers, pile-up and noise, with the true particles. See "
            "docs/simulation.md#simulate.\n\n"
            "[input]\n"
            "module     = simulate\n"
            "events     = 100\n"
            "gun        = photon\n"
            "gun_energy = 10 GeV 200 GeV\n",
    .state_size = sizeof(simulate),
    .params = params,
    .ports = ports,
    .errors = errors,
    .configure = configure,
    .setup = setup,
    .prepare = prepare,
    .size = size,
    .count = count,
    .claim = claim,
    .fill = fill,
    .modes = modes,
};
