/* What a histogram counts along one axis, and the axis's bins. */
#ifndef CP_HISTOGRAM_AXIS_H
#define CP_HISTOGRAM_AXIS_H

#include "columns/operand.h"

#include <calopipe/math.h>

enum { MAX_BINS = 100000, OUTSIDE_SLOTS = 3 }; /* underflow, overflow and NaN */

typedef enum reduction { NO_QUANTITY, EACH_ROW, ROW_COUNT, ROW_SUM, ROW_MAX, ROW_MIN } reduction;

typedef struct quantity {
    reduction kind;
    operand of;
} quantity;

typedef struct axis {
    quantity value;
    uint32_t bins;
    const double *edges; /* [bins + 1], ascending; uploaded */
} axis;

/* The keys of one axis. */
typedef struct axis_keys {
    const char *name, *value, *range, *edges;
    int64_t bins;
    bool log;
} axis_keys;

CP_INLINE bool by_row(const quantity *value) {
    return value->kind == EACH_ROW && !value->of.scalar;
}

CP_INLINE bool reads_column(const quantity *value) {
    return value->kind != NO_QUANTITY && value->kind != ROW_COUNT;
}

CP_INLINE uint32_t axis_slots(const axis *along) {
    return along->value.kind == NO_QUANTITY ? 1 : along->bins + OUTSIDE_SLOTS;
}

/* A bin holds its lower edge. Slot 0 is the underflow; the overflow and NaN follow the bins. */
CP_INLINE uint32_t find_slot(const axis *along, double value) {
    if (along->value.kind == NO_QUANTITY)
        return 0;
    if (value != value)
        return along->bins + 2;
    uint32_t low = 0;
    for (uint32_t high = along->bins + 1; low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (along->edges[middle] <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline const char *quantity_unit(const cp_schema *schema, const quantity *value) {
    return reads_column(value) ? operand_unit(schema, &value->of) : "";
}

static inline bool read_reduction(reader *text, quantity *result) {
    result->kind = at_end(text)               ? NO_QUANTITY
                   : take_call(text, "count") ? ROW_COUNT
                   : take_call(text, "sum")   ? ROW_SUM
                   : take_call(text, "max")   ? ROW_MAX
                   : take_call(text, "min")   ? ROW_MIN
                                              : EACH_ROW;
    if (reads_column(result) && !read_operand(text, &result->of))
        return false;
    if (result->kind >= ROW_SUM && result->of.scalar)
        return complain(text, "a scalar has one value in each event already");
    return (result->kind <= EACH_ROW || take_close(text)) && (at_end(text) || expected(text, "nothing more"));
}

static inline int read_value(cp_context *context, cp_table table, const char *key, const char *value,
                             quantity *result) {
    reader text = {value, cp_get_schema(context, table), ""};
    if (read_reduction(&text, result))
        return CP_OK;
    return cp_fail_key(context, key, "%s of %s: %s%s", key, cp_table_name(context, table), text.problem,
                       strcmp(value, "count") == 0 ? " (count() is the number of rows)" : "");
}

/* Reads ascending numbers into `edges`, which has room for `most`. Returns their count, or 0 with a problem. */
static inline uint32_t read_edges(reader *text, const char *unit, double *edges, uint32_t most) {
    uint32_t count = 0;
    bool with_unit = false, without_unit = false;
    for (cp_quantity edge; !at_end(text); take(text, ",")) {
        if (!read_quantity(text, unit, &edge))
            return 0;
        if (count == most)
            return complain(text, "expected at most %u numbers", most);
        if (count && edge.value <= edges[count - 1])
            return complain(text, "the numbers must ascend");
        edges[count++] = edge.value;
        with_unit |= edge.has_unit;
        without_unit |= !edge.has_unit && edge.value != 0;
    }
    if (with_unit && without_unit)
        return complain(text, "give every number a unit, or none");
    return count < 2 ? complain(text, "expected the lower and the upper edge, such as 0 100") : count;
}

/* Turns the two ends in `edges` into all the edges. */
static inline bool divide_range(reader *text, double *edges, uint32_t bins, bool logarithmic) {
    const double first = edges[0], last = edges[1];
    if (logarithmic && first <= 0)
        return complain(text, "a logarithmic axis must start above 0");
    for (uint32_t i = 1; i <= bins; i++) {
        edges[i] = i == bins     ? last
                   : logarithmic ? first * cp_exp(cp_log(last / first) * i / bins)
                                 : (first * (bins - i) + last * i) / bins;
        if (!(edges[i] > edges[i - 1]))
            return complain(text, "this range cannot be divided into %u bins", bins);
    }
    return true;
}

static inline int configure_axis(cp_context *context, cp_table table, axis_keys keys, axis *result) {
    char key[16];
    snprintf(key, sizeof key, "%s_%s", keys.name, *keys.edges ? "edges" : "range");
    if (read_value(context, table, keys.name, keys.value, &result->value))
        return CP_BAD_JOB;
    if (result->value.kind == NO_QUANTITY)
        return *keys.range || *keys.edges ? cp_fail_key(context, key, "has %s, but no %s", key, keys.name) : CP_OK;
    if (*keys.range && *keys.edges)
        return cp_fail_key(context, key, "has both %s and %s_range", key, keys.name);
    const uint32_t most = *keys.edges ? MAX_BINS + 1 : 2;
    double *edges = (double *)cp_alloc(context, *keys.edges ? strlen(keys.edges) + 1 : (size_t)keys.bins + 1, 8);
    if (!edges)
        return CP_ERROR;
    reader text = {*keys.edges ? keys.edges : keys.range, cp_get_schema(context, table), ""};
    const uint32_t count = read_edges(&text, quantity_unit(text.schema, &result->value), edges, most);
    result->bins = *keys.edges ? count - 1 : (uint32_t)keys.bins;
    result->edges = edges;
    if (!count || (!*keys.edges && !divide_range(&text, edges, result->bins, keys.log)))
        return cp_fail_key(context, key, "%s: %s", key, text.problem);
    return CP_OK;
}

#endif
