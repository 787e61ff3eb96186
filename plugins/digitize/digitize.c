/* Turns simulated deposits into readout. Deposits are summed in fixed point and the noise is counter-based, so the
 * result depends neither on the order of the rows nor on the threads. */
#include "unpack/full_readout.h"
#include "unpack/lookup.h"
#include <calopipe/random.h>
#include <calopipe/response.h>
#include <calopipe/scan.h>

#define STEPS_PER_MEV 0x1p28
#define MOST_ENERGY 1e9f         /* MeV in one deposit */
#define MOST_TOTAL (1ull << 34)  /* MeV in an event, so that no cell's sum overflows */
#define NOISE_STREAM 0xD161712Eu /* apart from those of `simulate` */

/* With noise, each cell is a channel. Without, the cells that have a deposit are, in ascending order, and they are
 * followed by empty channels up to the number of deposits. */
#define CHANNEL_COLUMNS(X)                                             \
    X(uint32_t, cell, 1, 0, "", "unless each cell is a channel")       \
    X(uint64_t, sum, 1, 0, "", "of the deposits, in two's complement") \
    X(float, energy, 1, 0, "MeV", "with noise")                        \
    X(uint8_t, keep, 1, 0, "", "passes the thresholds")                \
    X(uint32_t, kept, 1, 0, "", "the channels that pass, ascending")   \
    X(uint64_t, digest, 1, CP_SCALAR, "", "of the cells' sums")        \
    X(uint64_t, total, 1, CP_SCALAR, "MeV", "of the deposits' magnitudes, each rounded down")
CP_TABLE(channels, CHANNEL_COLUMNS)

#define PLACE_COLUMNS(X) X(uint32_t, channel, 1, 0, "", "of each deposit, or CP_NONE for an unknown id")
CP_TABLE(places, PLACE_COLUMNS)

/* Four cells share a block of random numbers. The CPU takes many blocks at once, in vector registers. */
enum { CHUNK = CP_SERIAL ? 64 : 4 };

enum { UNKNOWN_ID, BAD_ENERGY, NOT_FULL, TOO_MUCH };

typedef struct digitize {
    int64_t seed;
    cp_samplings samplings;
    cp_numbers sampling_fraction;
    bool noise, absolute;
    float threshold, noise_threshold;
    cp_table deposits, hits, channels, places, lookup;
    bool full;   /* every cell is read out */
    bool sparse; /* only the cells with a deposit are channels */
    uint32_t cells;
    cp_id_table ids;
    const uint8_t *sampling;
    const double *scale; /* by sampling: MeV for each step of a sum */
    const float *sigma;  /* by cell, or NULL */
} digitize;

static const cp_param params[] = {
    CP_INT(digitize, seed, "1", "", 0, UINT32_MAX, "The seed of the noise's random numbers."),
    CP_SAMPLINGS(digitize, samplings, "all",
                 "The samplings or calorimeters to which the values of sampling_fraction belong. All others get 1."),
    CP_NUMBERS(digitize, sampling_fraction, "1", "", 1e-9, 1e9,
               "The share of a shower's energy that the active layers record; deposits are divided by it. Give one "
               "value, or one for each name in samplings."),
    CP_BOOL(digitize, noise, "true", "Whether each cell gets Gaussian noise, of the size that the conditions give."),
    CP_FLOAT(digitize, threshold, "0", "MeV", 0, CP_HUGE, "A cell is kept only if its energy is above this."),
    CP_FLOAT(digitize, noise_threshold, "0", "", 0, CP_HUGE,
             "A cell is kept only if its energy is above this many times its noise."),
    CP_BOOL(digitize, absolute, "true",
            "Whether the thresholds apply to the size of the energy, so that negative cells are kept too."),
    CP_PARAMS_END,
};

static const cp_mode modes[] = {
    {"seed", "noise is true"},
    {"absolute", "noise is false or threshold is not 0 or noise_threshold is not 0"},
    CP_MODES_END,
};

static const cp_port ports[] = {
    CP_PORT(digitize, deposits, CP_ROLE_INPUT, 0, "deposits", "", "hits", cp_readout,
            "The simulated deposits. A cell may have any number of them."),
    CP_PRODUCT(digitize, hits, "", cp_readout,
               "the hits, in geometry order; every cell has one if there is noise and no threshold"),
    CP_SCRATCH(digitize, channels, channels),
    CP_SCRATCH(digitize, places, places),
    CP_SCRATCH(digitize, lookup, cp_lookup),
    CP_PORTS_END,
};

static const char *const errors[] = {
    "a deposit has the cell id {}, which is not in the geometry",
    "the deposit in row {} has an energy that is not a number or is beyond 1000 TeV",
    "the deposits have no column id, so they need a row for each cell of the geometry, but they have {}",
    "the deposits add up to {} MeV, which is more than can be summed",
    NULL,
};

CP_DEVICE uint32_t channel_count(const digitize *self, cp_event event) {
    return self->sparse ? cp_rows(event, self->deposits) : self->cells;
}

CP_DEVICE uint32_t channel_cell(const digitize *self, channels all, uint32_t channel) {
    return self->sparse ? all.cell[channel] : channel;
}

/* Makes a channel of each cell that has a deposit. */
CP_JOINT_KERNEL(find_channels, digitize) {
    const cp_readout_const deposits = cp_readout_read(event, self->deposits);
    const channels all = channels_write(event, self->channels);
    uint32_t *const found = places_write(event, self->places).channel;
    uint64_t *const words = cp_lookup_write(event, self->lookup).word;
    CP_FOR (team, row, deposits.rows) {
        found[row] = cp_id_cell(self->ids, deposits.id[row]);
        all.sum[row] = 0;
    }
    cp_build_lookup(team, words, self->cells, found, deposits.rows);
    const cp_cell_finder finder = {words, NULL, 0, false};
    CP_FOR (team, row, deposits.rows) {
        const uint32_t cell = found[row];
        if (cell != CP_NONE)
            cp_store(&all.cell[found[row] = cp_cell_row(finder, cell)], cell);
    }
}

CP_KERNEL(clear, digitize) {
    const channels all = channels_write(event, self->channels);
    CP_FOR (team, cell, self->cells)
        all.sum[cell] = 0;
}

/* One thread for each deposit. */
CP_KERNEL(sum_deposits, digitize) {
    const cp_readout_const deposits = cp_readout_read(event, self->deposits);
    const channels all = channels_write(event, self->channels);
    if (!deposits.id && deposits.rows && deposits.rows != self->cells) {
        cp_raise(event, NOT_FULL, deposits.rows);
        return;
    }
    const uint32_t *const found = places_read(event, self->places).channel;
    uint64_t total = 0;
    CP_FOR (team, row, deposits.rows) {
        const uint32_t channel = self->sparse  ? found[row]
                                 : deposits.id ? cp_id_cell(self->ids, deposits.id[row])
                                               : row;
        const float energy = deposits.energy[row];
        if (deposits.id && channel == CP_NONE) {
            cp_raise(event, UNKNOWN_ID, deposits.id[row]);
        } else if (!(cp_absf(energy) <= MOST_ENERGY)) {
            cp_raise(event, BAD_ENERGY, row);
        } else {
            const double steps = (double)energy * STEPS_PER_MEV;
            cp_atomic_add64(&all.sum[channel], (uint64_t)(int64_t)(steps + cp_copysign(0.5, steps)));
            total += (uint64_t)cp_absf(energy);
        }
    }
    if (total)
        cp_atomic_add64(all.total, total);
}

/* Tells apart events that have the same numbers, as those of several files often do. A cell without a deposit adds
 * nothing, and integers add up alike in any order. */
CP_KERNEL(digest_sums, digitize) {
    const channels all = channels_write(event, self->channels);
    uint64_t digest = 0;
    CP_FOR (team, cell, self->cells)
        if (all.sum[cell]) {
            const cp_random of_sum = {0, NOISE_STREAM, 0, all.sum[cell]};
            const cp_random_block block = cp_random_at(of_sum, cell);
            digest += (uint64_t)block.word[0] << 32 | block.word[1];
        }
    if (digest)
        cp_atomic_add64(all.digest, digest);
}

CP_DEVICE bool passes(const digitize *self, float energy, float sigma) {
    return (self->absolute ? cp_absf(energy) : energy) > cp_maxf(self->threshold, self->noise_threshold * sigma);
}

/* One thread for each chunk of channels. Full readout is complete afterwards. */
CP_KERNEL(read_out, digitize) {
    const channels all = channels_write(event, self->channels);
    const cp_random random = {(uint32_t)self->seed, NOISE_STREAM, cp_event_run(event),
                              cp_event_number(event) + *all.digest};
    if (cp_once(team) && *all.total > MOST_TOTAL)
        cp_raise(event, TOO_MUCH, *all.total);
    if (self->full && !cp_set_rows(event, self->hits, self->cells))
        return;
    float *energies = self->full ? cp_readout_write(event, self->hits).energy : all.energy;
    const uint32_t count = channel_count(self, event);
    CP_FOR (team, chunk, (count + CHUNK - 1) / CHUNK) {
        float normal[CHUNK] = {0};
        if (self->sigma)
            for (size_t i = 0; i < CHUNK / 4; i++)
                cp_four_normals(random, chunk * (CHUNK / 4) + (uint32_t)i, normal + 4 * i);
        CP_UNROLL
        for (uint32_t k = 0; k < CHUNK; k++) {
            const uint32_t channel = chunk * CHUNK + k;
            if (channel >= count)
                break;
            const int64_t sum = (int64_t)all.sum[channel];
            const float signal =
                sum ? (float)((double)sum * self->scale[self->sampling[channel_cell(self, all, channel)]]) : 0;
            const float sigma = self->sigma ? self->sigma[channel] : 0, energy = signal + sigma * normal[k];
            energies[channel] = energy;
            if (!self->full)
                all.keep[channel] = passes(self, energy, sigma);
        }
    }
}

/* One team writes the cells that pass, in geometry order. */
CP_TEAM_KERNEL(suppress, digitize) {
    const channels all = channels_write(event, self->channels);
    const cp_readout hits = cp_readout_write(event, self->hits);
    const uint32_t rows = cp_compact(team, all.keep, all.kept, channel_count(self, event));
    if (!cp_set_rows(event, self->hits, rows))
        return;
    CP_FOR (team, row, rows) {
        if (hits.id)
            hits.id[row] = self->ids.id[channel_cell(self, all, all.kept[row])];
        hits.energy[row] = all.energy[all.kept[row]];
    }
}

static int configure(void *state, cp_context *context) {
    digitize *self = (digitize *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    if (!geometry || cp_check_by_sampling(context, "sampling_fraction", self->sampling_fraction, &self->samplings) ||
        (self->noise && cp_check_noise(context)))
        return CP_BAD_JOB;
    if (!self->noise && self->noise_threshold > 0)
        return cp_fail_key(context, "noise_threshold", "noise_threshold needs noise = true; threshold is in MeV");
    if (!cp_has_column(context, self->deposits, CP_COLUMN(cp_readout, id)) &&
        check_full_readout(context, "deposits", self->deposits))
        return CP_BAD_JOB;
    const char *scaled = cp_get_attribute(context, self->deposits, "sampling_fraction");
    for (uint32_t i = 0; scaled && i < self->sampling_fraction.count; i++)
        if (self->sampling_fraction.value[i] != 1)
            return cp_fail_key(context, "sampling_fraction",
                               "an input has divided \"%s\" by the sampling fraction %s already; give it in one place",
                               cp_table_name(context, self->deposits), scaled);
    cp_set_attribute(context, self->hits, "replaces", cp_table_name(context, self->deposits));
    self->cells = geometry->cells;
    self->full = self->noise && self->threshold == 0 && self->noise_threshold == 0;
    self->sparse = !self->noise && cp_has_column(context, self->deposits, CP_COLUMN(cp_readout, id));
    if (!self->sparse)
        cp_drop_column(context, self->channels, CP_COLUMN(channels, cell));
    if (self->full)
        cp_drop_column(context, self->hits, CP_COLUMN(cp_readout, id));
    return CP_OK;
}

static int setup(void *state, cp_context *context) {
    digitize *self = (digitize *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    double *scale = (double *)cp_alloc(context, geometry->samplings, sizeof *scale);
    if (!scale || cp_make_id_table(context, &self->ids))
        return CP_ERROR;
    for (uint32_t s = 0; s < geometry->samplings; s++)
        scale[s] = 1 / (STEPS_PER_MEV * cp_sampling_factor(self->sampling_fraction, &self->samplings, s));
    self->scale = (const double *)cp_upload(context, scale, geometry->samplings * sizeof *scale);
    self->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, self->cells);
    return CP_OK;
}

static int build_noise(void *value, CP_UNUSED const void *user, cp_context *context) {
    const size_t bytes = cp_get_geometry(context)->cells * sizeof(float);
    *(const void **)value = cp_upload(context, cp_readout_noise(context), bytes);
    return CP_OK;
}

static int prepare(void *state, cp_context *context) {
    digitize *self = (digitize *)state;
    return self->noise ? cp_share(context, NULL, NULL, 0, build_noise, NULL, &self->sigma, sizeof(void *)) : (int)CP_OK;
}

static int size(const void *state, cp_context *context) {
    const digitize *self = (const digitize *)state;
    const uint32_t deposits = cp_capacity(context, self->deposits);
    cp_reserve(context, self->channels, self->sparse ? deposits : self->cells);
    cp_reserve(context, self->places, self->sparse ? deposits : 0);
    cp_reserve(context, self->lookup, self->sparse ? cp_lookup_words(self->cells, deposits) : 0);
    cp_reserve(context, self->hits, self->noise || deposits > self->cells ? self->cells : deposits);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const digitize *self = (const digitize *)state;
    const uint32_t count = cp_capacity(context, self->channels);
    if (self->sparse)
        CP_LAUNCH(context, find_channels, self, count / 2);
    else
        CP_LAUNCH(context, clear, self, count);
    CP_LAUNCH(context, sum_deposits, self, cp_capacity(context, self->deposits));
    if (self->noise)
        CP_LAUNCH(context, digest_sums, self, self->cells / 4);
    CP_LAUNCH(context, read_out, self, count / CHUNK + 1);
    if (!self->full)
        CP_LAUNCH(context, suppress, self, count);
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "digitize",
    .help = "Turns simulated deposits into hits: sums them by cell, and applies sampling fractions, noise and "
            "thresholds. See docs/simulation.md#digitize.\n\n"
            "[readout]\n"
            "module            = digitize\n"
            "sampling_fraction = 0.2\n"
            "noise_threshold   = 2\n",
    .state_size = sizeof(digitize),
    .params = params,
    .ports = ports,
    .errors = errors,
    .configure = configure,
    .setup = setup,
    .prepare = prepare,
    .size = size,
    .produce = produce,
    .modes = modes,
};
