/* Histograms of one or two dimensions. The device bins each event into a short list, which the host adds up. */
#include "axis.h"

#include <calopipe/filter.h>

enum { MAX_SLOTS = 1 << 24, SHARED_SLOTS = 2048 };
enum { BAD_WEIGHT };

/* An event has a row for each of its entries or a row for each slot, whichever are fewer. */
#define FILLS_COLUMNS(X)                                             \
    X(uint32_t, slot, 1, 0, "", "place in the histogram, y fastest") \
    X(uint64_t, amount, 1, 0, "", "what to add, in two's complement")
CP_TABLE(fills, FILLS_COLUMNS)

typedef struct histogram {
    const char *collection, *x, *x_range, *x_edges, *y, *y_range, *y_edges, *weight;
    int64_t x_bins, y_bins;
    bool x_log, y_log;
    double weight_step;
    cp_table input, filter, fills;
    axis across, up;
    quantity weighting;
    uint32_t slots;
    bool by_row; /* otherwise an event is one entry */
    int64_t *counts;
} histogram;

#define SIGN_BIT 0x8000000000000000u
#define INFINITE_BITS 0x7FF0000000000000u

/* In fixed point, scaled to the largest term, so that neither the order of the rows nor the team changes a bit. */
CP_DEVICE double sum_rows(const operand *of, cp_event event, cp_table table, cp_team team) {
    const uint32_t rows = cp_rows(event, table);
    uint64_t largest = 0, sum = 0;
    CP_FOR (team, row, rows) {
        const uint64_t size = cp_double_bits(operand_value(of, event, table, row).value) & ~SIGN_BIT;
        largest = size > largest ? size : largest;
    }
    largest = cp_team_max64(team, largest);
    if (largest >= INFINITE_BITS)
        return CP_NAN;
    uint64_t exponent = largest >> 52 > 62 ? (largest >> 52) - 61 : 1;
    for (uint32_t rest = rows; rest > 1; rest = (rest + 1) / 2)
        exponent++;
    const double step = cp_bits_double(exponent << 52);
    CP_FOR (team, row, rows)
        sum += (uint64_t)(int64_t)(operand_value(of, event, table, row).value / step);
    return (double)(int64_t)cp_team_add64(team, sum) * step;
}

/* The largest of `sign` times the values, times `sign`. NaN if there is no row, or if one is NaN. */
CP_DEVICE double extreme_row(const operand *of, cp_event event, cp_table table, cp_team team, double sign) {
    uint64_t best = 0; /* ordered like the values; both ends of its range decode to NaN */
    CP_FOR (team, row, cp_rows(event, table)) {
        const double value = sign * operand_value(of, event, table, row).value;
        const uint64_t bits = cp_double_bits(value);
        const uint64_t key = value != value ? UINT64_MAX : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
        best = key > best ? key : best;
    }
    best = cp_team_max64(team, best);
    return sign * cp_bits_double(best & SIGN_BIT ? best & ~SIGN_BIT : ~best);
}

/* The value of a quantity that has one for the whole event. The whole team calls this. */
CP_DEVICE double event_value(const quantity *value, cp_event event, cp_table table, cp_team team) {
    if (value->kind == ROW_SUM)
        return sum_rows(&value->of, event, table, team);
    if (value->kind == ROW_MAX || value->kind == ROW_MIN)
        return extreme_row(&value->of, event, table, team, value->kind == ROW_MAX ? 1 : -1);
    return value->kind == ROW_COUNT ? cp_rows(event, table) : 0;
}

CP_DEVICE double entry_value(const quantity *value, double of_event, cp_event event, cp_table table, uint32_t row) {
    return value->kind == EACH_ROW ? operand_value(&value->of, event, table, row).value : of_event;
}

/* The nearest whole number of steps. It is small enough that the event's entries cannot overflow their sum. */
CP_DEVICE uint64_t fixed_point(double weight, double step, uint32_t entries, cp_event event) {
    const double steps = weight / step, limit = 0x1p62 / entries;
    if (steps > -limit && steps < limit)
        return (uint64_t)(int64_t)(steps + (steps < 0 ? -0.5 : 0.5));
    cp_raise(event, BAD_WEIGHT, 0);
    return 0;
}

/* One team bins an event. Afterwards `fills` holds what the event adds to the histogram. */
CP_TEAM_KERNEL(bin_event, histogram) {
    CP_SHARED(team, uint64_t, nearby, SHARED_SLOTS);
    const uint32_t entries = self->by_row ? cp_rows(event, self->input) : 1;
    const bool dense = entries > self->slots;
    if (!cp_passes(event, self->filter) || !cp_set_rows(event, self->fills, dense ? self->slots : entries))
        return;
    const fills out = fills_write(event, self->fills);
    uint64_t *sums = self->slots <= SHARED_SLOTS ? nearby : out.amount;
    CP_FOR (team, slot, dense ? self->slots : 0)
        sums[slot] = 0;
    const double event_x = event_value(&self->across.value, event, self->input, team);
    const double event_y = event_value(&self->up.value, event, self->input, team);
    const double event_weight = event_value(&self->weighting, event, self->input, team);
    cp_barrier(team);
    CP_FOR (team, row, entries) {
        const double x = entry_value(&self->across.value, event_x, event, self->input, row);
        const double y = entry_value(&self->up.value, event_y, event, self->input, row);
        const double weight = entry_value(&self->weighting, event_weight, event, self->input, row);
        const uint32_t slot = find_slot(&self->across, x) * axis_slots(&self->up) + find_slot(&self->up, y);
        const uint64_t amount = self->weighting.kind ? fixed_point(weight, self->weight_step, entries, event) : 1;
        if (dense) {
            cp_atomic_add64(&sums[slot], amount);
        } else {
            out.slot[row] = slot;
            out.amount[row] = amount;
        }
    }
    cp_barrier(team);
    CP_FOR (team, slot, dense ? self->slots : 0) {
        out.slot[slot] = slot;
        out.amount[slot] = sums[slot];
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
    const cp_result result = {"counts",
                              plane ? 2u : 1u,
                              {axis_slots(&self->across), plane ? axis_slots(&self->up) : 0, 0, 0},
                              self->weighting.kind ? self->weight_step : 1,
                              attributes,
                              NULL};
    self->counts = x_edges && y_edges ? cp_declare_result(context, &result) : NULL;
    return self->counts ? CP_OK : CP_ERROR;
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
    cp_reserve(context, self->fills, entries < self->slots ? entries : self->slots);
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

static int consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    const histogram *self = (const histogram *)state;
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        const fills_const in = fills_read(cp_host_event(context, index), self->fills);
        for (uint32_t row = 0; row < in.rows; row++)
            if (__builtin_add_overflow(self->counts[in.slot[row]], (int64_t)in.amount[row],
                                       &self->counts[in.slot[row]]))
                return cp_fail(context, "the weights in a bin add up to more than 2^63 steps; raise weight_step");
    }
    return CP_OK;
}

static const cp_param params[] = {
    CP_TEXT(histogram, collection, NULL, "the table to read"),
    CP_TEXT(histogram, x, NULL, "a column, such as energy, axis[2] or abs(eta); or count(), sum(c), max(c) or min(c)"),
    CP_INT(histogram, x_bins, "100", "", 1, MAX_BINS, "the number of bins in x_range"),
    CP_TEXT(histogram, x_range, "", "the lower and the upper edge, such as 0 100 GeV"),
    CP_BOOL(histogram, x_log, "false", "divide x_range logarithmically"),
    CP_TEXT(histogram, x_edges, "", "all the edges, in place of x_range and x_bins"),
    CP_TEXT(histogram, y, "", "like x, for a second dimension"),
    CP_INT(histogram, y_bins, "100", "", 1, MAX_BINS, "like x_bins"),
    CP_TEXT(histogram, y_range, "", "like x_range"),
    CP_BOOL(histogram, y_log, "false", "like x_log"),
    CP_TEXT(histogram, y_edges, "", "like x_edges"),
    CP_TEXT(histogram, weight, "", "like x: what an entry adds to its bin, in place of 1"),
    CP_DOUBLE(histogram, weight_step, "1.52587890625e-5", "", 1e-300, CP_HUGE,
              "each weight is rounded to a multiple of this, so that sums are exact"),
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
            "count only the events that pass"),
    CP_PORT(histogram, fills, CP_ROLE_PRODUCT, CP_PORT_HIDDEN | CP_PORT_CONSUME, NULL, "", NULL, fills, ""),
    CP_PORTS_END,
};

static const char *const errors[] = {"a weight is not finite, or too large for weight_step", NULL};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "histogram",
    .help = "Histograms any column, or its count, sum, maximum or minimum in each event, into the output file.",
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
