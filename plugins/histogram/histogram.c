/* Histograms of one or two dimensions. The device bins each event into a short list, which the host adds up. */
#include "values.h"

#include <calopipe/filter.h>
#include <calopipe/real_sum.h>

enum { MAX_SLOTS = 1 << 24, SHARED_WORDS = 2048 };
enum { BAD_WEIGHT };

enum { SLOT_WORDS = 2 * CP_SUM_WORDS }; /* with weights: their sum, and that of their squares */
#define MOST_WEIGHT 1e140               /* so that sums of squares stay finite */

/* An event has a row for each of its entries, or for each word of the histogram, whichever are fewer. */
#define FILLS_COLUMNS(X)                                                                            \
    X(uint32_t, slot, 1, 0, "", "an entry's place in the histogram, y fastest; CP_NONE for a word") \
    X(uint64_t, amount, 1, 0, "", "the bits of an entry's weight, or the word")
CP_TABLE(fills, FILLS_COLUMNS)

typedef struct histogram {
    const char *collection, *x, *x_range, *x_edges, *y, *y_range, *y_edges, *weight;
    int64_t x_bins, y_bins;
    bool x_log, y_log;
    double weight_step;
    cp_table input, filter, fills;
    axis across, up;
    quantity weighting;
    uint32_t slots, words;
    bool by_row; /* otherwise an event is one entry */
    int64_t *counts;
    cp_real_sum *sums, *squares; /* in place of the counts, if there are weights */
} histogram;

/* What an event's entries have in common: the quantities that are not taken from a row. */
typedef struct of_event {
    double x, y, weight;
} of_event;

CP_DEVICE uint32_t entry_slot(const histogram *self, of_event common, cp_event event, uint32_t row) {
    const double x = entry_value(&self->across.value, common.x, event, self->input, row);
    const double y = entry_value(&self->up.value, common.y, event, self->input, row);
    return find_slot(&self->across, x) * axis_slots(&self->up) + find_slot(&self->up, y);
}

CP_DEVICE double entry_weight(const histogram *self, of_event common, cp_event event, uint32_t row) {
    const double weight = entry_value(&self->weighting, common.weight, event, self->input, row);
    if (!(cp_abs(weight) <= MOST_WEIGHT)) {
        cp_raise(event, BAD_WEIGHT, 0);
        return 0;
    }
    const double steps = self->weight_step > 0 ? weight / self->weight_step : 0x1p62;
    return cp_abs(steps) < 0x1p52 ? (double)(int64_t)(steps + cp_copysign(0.5, steps)) * self->weight_step : weight;
}

/* Threads add to a cp_real_sum in two passes: the first settles its top group, and the second fills the groups. */
CP_DEVICE void add_term(uint64_t *sum, double value, bool first_pass) {
    const cp_term term = cp_term_of(value);
    const int64_t top = (int64_t)cp_peek64(sum);
    if (first_pass && cp_term_top(term) > top)
        cp_atomic_max64(sum, (uint64_t)cp_term_top(term));
    for (int k = 0; !first_pass && k < CP_SUM_GROUPS; k++)
        if (cp_term_group(term, top - k))
            cp_atomic_add64(sum + 1 + k, (uint64_t)cp_term_group(term, top - k));
}

/* Adds the event's entries to zeroed words. The whole team calls this. */
CP_DEVICE void sum_entries(const histogram *self, of_event common, cp_event event, cp_team team, uint32_t entries,
                           uint64_t *words) {
    for (int pass = self->weighting.kind ? 0 : 1; pass < 2; pass++) {
        CP_FOR (team, row, entries) {
            const size_t slot = entry_slot(self, common, event, row);
            if (self->weighting.kind) {
                const double weight = entry_weight(self, common, event, row);
                add_term(words + slot * SLOT_WORDS, weight, pass == 0);
                add_term(words + slot * SLOT_WORDS + CP_SUM_WORDS, weight * weight, pass == 0);
            } else {
                cp_atomic_add64(words + slot, 1);
            }
        }
        cp_barrier(team);
    }
}

/* One team bins an event. Afterwards `fills` holds what the event adds to the histogram. */
CP_TEAM_KERNEL(bin_event, histogram) {
    CP_SHARED(team, uint64_t, nearby, SHARED_WORDS);
    const uint32_t entries = self->by_row ? cp_rows(event, self->input) : 1;
    const bool dense = entries > self->words;
    if (!cp_passes(event, self->filter) || !cp_set_rows(event, self->fills, dense ? self->words : entries))
        return;
    const fills out = fills_write(event, self->fills);
    of_event common;
    common.x = event_value(&self->across.value, event, self->input, team);
    common.y = event_value(&self->up.value, event, self->input, team);
    common.weight = event_value(&self->weighting, event, self->input, team);
    if (!dense) {
        CP_FOR (team, row, entries) {
            out.slot[row] = entry_slot(self, common, event, row);
            out.amount[row] = self->weighting.kind ? cp_double_bits(entry_weight(self, common, event, row)) : 1;
        }
        return;
    }
    uint64_t *words = self->words <= SHARED_WORDS ? nearby : out.amount;
    CP_FOR (team, word, self->words)
        words[word] = 0;
    cp_barrier(team);
    sum_entries(self, common, event, team, entries, words);
    CP_FOR (team, word, self->words) {
        out.slot[word] = CP_NONE;
        out.amount[word] = words[word];
    }
}

static const char *print_edges(cp_context *context, const axis *along) {
    const size_t size = 32 * ((size_t)along->bins + 1);
    char *text = (char *)cp_alloc(context, size, 1);
    for (size_t i = 0, used = 0; text && along->edges && i <= along->bins; i++)
        used += (size_t)snprintf(text + used, size - used, "%s%.17g", i ? " " : "", along->edges[i]);
    return text;
}

static int declare_counts(histogram *self, cp_context *context) {
    const cp_schema *schema = cp_get_schema(context, self->input);
    const bool plane = self->up.value.kind != NO_QUANTITY;
    const char *x_edges = print_edges(context, &self->across), *y_edges = print_edges(context, &self->up);
    /* clang-format off */
    const char *const attributes[] = {
        CP_REAL_SUMS, "weights",
        "kind", "histogram",
        "weight", self->weight,
        "x_label", self->x,
        "x_unit", quantity_unit(schema, &self->across.value),
        "x_edges", x_edges,
        plane ? "y_label" : NULL, self->y,
        "y_unit", quantity_unit(schema, &self->up.value),
        "y_edges", y_edges,
        NULL};
    /* clang-format on */
    cp_result result = {"counts", plane ? 2u : 1u, {axis_slots(&self->across), plane ? axis_slots(&self->up) : 0, 0, 0},
                        1,        attributes + 2,  NULL};
    if (!x_edges || !y_edges)
        return CP_ERROR;
    if (!self->weighting.kind)
        return (self->counts = cp_declare_result(context, &result)) ? CP_OK : CP_ERROR;
    static const char *const of_squares[] = {CP_REAL_SUMS, "squared weights", NULL};
    result.shape[result.rank++] = CP_SUM_WORDS;
    result.attributes = attributes;
    self->sums = (cp_real_sum *)cp_declare_result(context, &result);
    result.name = "squares";
    result.attributes = of_squares;
    self->squares = (cp_real_sum *)cp_declare_result(context, &result);
    return self->sums && self->squares ? CP_OK : CP_ERROR;
}

static bool uses_column(const histogram *self, uint32_t column) {
    const quantity *values[] = {&self->across.value, &self->up.value, &self->weighting};
    bool used = false;
    for (size_t i = 0; i < CP_LENGTH(values); i++)
        used |= reads_column(values[i]) && values[i]->of.column == column;
    return used;
}

static int configure(void *state, cp_context *context) {
    histogram *self = (histogram *)state;
    const axis_keys x = {"x", self->x, self->x_range, self->x_edges, self->x_bins, self->x_log};
    const axis_keys y = {"y", self->y, self->y_range, self->y_edges, self->y_bins, self->y_log};
    if (cp_open_table(context, "collection", self->collection, 0, &self->input) ||
        configure_axis(context, self->input, x, &self->across) || configure_axis(context, self->input, y, &self->up) ||
        read_value(context, self->input, "weight", self->weight, &self->weighting))
        return CP_BAD_JOB;
    if (self->across.value.kind == NO_QUANTITY)
        return cp_fail_key(context, "x", "x names no column");
    if ((uint64_t)axis_slots(&self->across) * axis_slots(&self->up) > MAX_SLOTS)
        return cp_fail_key(context, "y_bins", "has more than the %d bins that a histogram may have", MAX_SLOTS);
    self->slots = axis_slots(&self->across) * axis_slots(&self->up);
    self->words = self->slots * (self->weighting.kind ? SLOT_WORDS : 1);
    self->by_row = by_row(&self->across.value) || by_row(&self->up.value) || by_row(&self->weighting);
    for (uint32_t c = 0; c < cp_get_schema(context, self->input)->count; c++)
        if (!uses_column(self, c))
            cp_drop_column(context, self->input, c);
    return declare_counts(self, context);
}

static int setup(void *state, cp_context *context) {
    histogram *self = (histogram *)state;
    self->across.edges =
        (const double *)cp_upload(context, self->across.edges, (self->across.bins + 1) * sizeof(double));
    self->up.edges = (const double *)cp_upload(context, self->up.edges, (self->up.bins + 1) * sizeof(double));
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const histogram *self = (const histogram *)state;
    const uint32_t entries = self->by_row ? cp_capacity(context, self->input) : 1;
    cp_reserve(context, self->fills, entries < self->words ? entries : self->words);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const histogram *self = (const histogram *)state;
    for (uint32_t c = 0; c < cp_get_schema(context, self->input)->count; c++)
        if (uses_column(self, c) && require_column(context, self->input, c))
            return CP_ERROR;
    CP_LAUNCH(context, bin_event, self, cp_capacity(context, self->input));
    return CP_OK;
}

/* False if a sum overflows. */
static bool add_weights(const histogram *self, fills_const in) {
    bool fits = true;
    if (in.rows && in.slot[0] == CP_NONE) {
        for (size_t slot = 0; slot < self->slots; slot++) {
            cp_real_sum pair[2];
            memcpy(pair, in.amount + slot * SLOT_WORDS, sizeof pair);
            fits &= cp_real_join(&self->sums[slot], &pair[0], 1) && cp_real_join(&self->squares[slot], &pair[1], 1);
        }
        return fits;
    }
    for (uint32_t row = 0; row < in.rows; row++) {
        const double weight = cp_bits_double(in.amount[row]);
        fits &= cp_real_add(&self->sums[in.slot[row]], weight) &&
                cp_real_add(&self->squares[in.slot[row]], weight * weight);
    }
    return fits;
}

static int consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    const histogram *self = (const histogram *)state;
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        const fills_const in = fills_read(cp_host_event(context, index), self->fills);
        if (self->sums && !add_weights(self, in))
            return cp_fail(context, "a bin has more than the 2^43 weighted entries that it can hold");
        for (uint32_t row = 0; self->counts && row < in.rows; row++)
            self->counts[in.slot[row] == CP_NONE ? row : in.slot[row]] += (int64_t)in.amount[row];
    }
    return CP_OK;
}

static const cp_param params[] = {
    CP_TEXT(histogram, collection, NULL, "The table whose columns are histogrammed."),
    CP_TEXT(histogram, x, NULL,
            "The value along x: a column, such as energy, axis[2] or abs(eta); or for each event count(), sum(COLUMN), "
            "max(COLUMN) or min(COLUMN)."),
    CP_INT(histogram, x_bins, "100", "", 1, MAX_BINS, "The number of bins in x_range."),
    CP_TEXT(histogram, x_range, "", "The lower and the upper edge of the x axis, such as 0 100 GeV."),
    CP_BOOL(histogram, x_log, "false", "Whether the bins in x_range are equal in the logarithm."),
    CP_TEXT(histogram, x_edges, "", "All the bin edges of the x axis, in place of x_range and x_bins."),
    CP_TEXT(histogram, y, "", "The value along a second axis, written as for x."),
    CP_INT(histogram, y_bins, "100", "", 1, MAX_BINS, "The number of bins in y_range."),
    CP_TEXT(histogram, y_range, "", "The lower and the upper edge of the y axis."),
    CP_BOOL(histogram, y_log, "false", "Whether the bins in y_range are equal in the logarithm."),
    CP_TEXT(histogram, y_edges, "", "All the bin edges of the y axis, in place of y_range and y_bins."),
    CP_TEXT(histogram, weight, "", "The value that an entry adds to its bin in place of 1, written as for x."),
    CP_DOUBLE(histogram, weight_step, "0", "", 0, 1e100,
              "Unless this is 0, each weight is first rounded to a multiple of it."),
    CP_PARAMS_END,
};

static const cp_mode modes[] = {
    {"x_bins x_log x_range", "x_edges is not set"},
    {"y_bins y_log y_range y_edges", "y is set"},
    {"y_bins y_log y_range", "y_edges is not set"},
    {"weight_step", "weight is set"},
    CP_MODES_END,
};

static const cp_port ports[] = {
    CP_PORT(histogram, filter, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "filter", "", NULL, cp_filter,
            "Only the events that pass this filter are counted."),
    CP_PORT(histogram, fills, CP_ROLE_PRODUCT, CP_PORT_HIDDEN | CP_PORT_CONSUME, NULL, "", NULL, fills, ""),
    CP_PORTS_END,
};

static const char *const errors[] = {"a weight is not finite, or is beyond 1e140", NULL};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "histogram",
    .help = "Histograms any column, or its count, sum, maximum or minimum in each event, into the output file. See "
            "docs/cuts-and-histograms.md#histograms.\n\n"
            "[spectrum]\n"
            "module     = histogram\n"
            "collection = clusters\n"
            "x          = energy\n"
            "x_range    = 0 100 GeV\n",
    .state_size = sizeof(histogram),
    .params = params,
    .ports = ports,
    .errors = errors,
    .configure = configure,
    .setup = setup,
    .size = size,
    .produce = produce,
    .consume = consume,
    .modes = modes,
};
