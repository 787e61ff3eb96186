/* Where any source's rows enter. Kernels index with cells, rows and gains, and rely on their order, so these are
 * checked against the flags that the source and the readers of each column declare. */
#include "engine/input.h"
#include "engine/ports.h"

#include <inttypes.h>
#include <math.h>

/* One event's part of one column. */
typedef struct inspection {
    const job_chain *chain;
    const batch_input *input;
    uint32_t index;
    const chain_column *column;
    const void *values;
    uint64_t count;
    cp_error *error;
} inspection;

static uint32_t rows_of(const inspection *at, const chain_table *table) {
    return cp_rows(cp_grid_event(&at->input->directory.grid, at->index), (cp_table){table->extent, 0});
}

static inspection inspect(inspection at, const chain_column *column) {
    at.column = column;
    at.values = input_at(at.input, column, at.index);
    at.count = (uint64_t)(is_scalar(column) ? 1 : rows_of(&at, column->table)) * column->declared.width;
    return at;
}

static int refuse(const inspection *at, uint64_t place, const char *expected, const char *name, uint64_t bound) {
    const offered_event *event = &at->input->offered[at->index];
    const cp_column *column = &at->column->declared;
    return cp_error_set(at->error, CP_ERROR,
                        "[%s] %s%s/%s/%s is %s in row %" PRIu64 " of event %u:%" PRIu64 "; expected %s%s%s%.0" PRIu64,
                        at->column->maker->name, event->from ? event->from : "", event->from ? ": " : "",
                        at->column->table->name, column->name, cp_format_number(column->type, at->values, place).text,
                        place / column->width, event->header.run, event->header.number, expected, name,
                        bound ? " below " : "", bound);
}

static int convert(const inspection *at) {
    const inspection from = inspect(*at, at->column->original);
    const cp_column *made = &from.column->declared, *wanted = &at->column->declared;
    const uint64_t done = cp_convert_numbers(made->type, from.values, wanted->type, (void *)at->values, at->count,
                                             unit_factor_of(made, wanted->unit));
    if (done < at->count)
        return refuse(&from, done, "a number that is exactly of the type ", cp_type_name(wanted->type), 0);
    char *away = input_on_device(at->input, at->column, at->index);
    const size_t bytes = at->count * cp_type_size(wanted->type);
    return away ? device_move(at->input->resident.owner, away, at->values, bytes, at->error) : CP_OK;
}

static double number_at(const inspection *at, uint64_t place) {
    const cp_type type = at->column->declared.type;
    double value;
    if (type == CP_U32) /* the usual types are worth a path of their own */
        return ((const uint32_t *)at->values)[place];
    if (type == CP_U8)
        return ((const uint8_t *)at->values)[place];
    if (type == CP_F32)
        return (double)((const float *)at->values)[place];
    cp_convert_numbers(type, (const char *)at->values + place * cp_type_size(type), CP_F64, &value, 1, 1);
    return value;
}

static int check_below(const inspection *at, uint64_t bound, bool may_be_none, const char *what, const char *name) {
    for (uint64_t i = 0; i < at->count; i++) {
        const double value = number_at(at, i);
        if (!(value >= 0 && value < (double)bound) && !(may_be_none && value == CP_NONE))
            return bound ? refuse(at, i, what, name, bound)
                         : refuse(at, i, "no rows, as what they refer to has none", "", 0);
    }
    return CP_OK;
}

/* The rows of the main table that the event's rows belong to, or NULL. */
static const uint32_t *groups_of(const inspection *at) {
    EACH_COLUMN_OF (column, at->column->table)
        if (column->rules & CP_ROW_INDEX && column->declared.type == CP_U32 && input_has(at->input, column))
            return (const uint32_t *)input_at(at->input, column, at->index);
    return NULL;
}

static int check_order(const inspection *at, bool strictly) {
    const uint32_t *group = strictly ? groups_of(at) : NULL, width = at->column->declared.width;
    for (uint64_t i = width; i < at->count; i++) {
        const double before = number_at(at, i - width), value = number_at(at, i);
        if ((strictly ? value <= before : value < before) && !(group && group[i / width] != group[i / width - 1]))
            return refuse(at, i,
                          !strictly ? "ascending order"
                          : group   ? "a cluster's cells in ascending order, each once"
                                    : "ascending order, each once",
                          "", 0);
    }
    return CP_OK;
}

static int check(const inspection *at) {
    const chain_column *column = at->column;
    const cp_geometry *geometry = at->chain->detector->geometry;
    const chain_table *target = column->refers_to ? find_table(at->chain, column->refers_to) : NULL;
    const uint32_t rules = column->rules, bound = rules / CP_BELOW(1);
    const bool may_be_none = !(rules & CP_NEVER_NONE);
    if (rules & CP_CELL_INDEX && geometry)
        check_below(at, geometry->cells, may_be_none, "a geometry index", "");
    if (target && target->filled)
        check_below(at, rows_of(at, target), may_be_none, "a row of ", target->name);
    if (rules & CP_ROW_INDEX && find_main(column->table) != column->table &&
        !check_below(at, rows_of(at, find_main(column->table)), false, "a row of ", "the main table,"))
        check_order(at, false);
    if (bound)
        check_below(at, bound, false, "a ", column->declared.name);
    for (uint64_t i = 0; rules & CP_FINITE && i < at->count; i++)
        if (!isfinite(number_at(at, i)))
            return refuse(at, i, "a finite number", "", 0);
    return rules & CP_ASCENDING ? check_order(at, true) : at->error->status;
}

int entry_admit(const job_chain *chain, const batch_input *input, uint32_t index, cp_error *error) {
    for (uint32_t i = 0; i < chain->entry_count && !error->status; i++) {
        if (!input_has(input, chain->entries[i]))
            continue;
        const inspection at = inspect((inspection){chain, input, index, .error = error}, chain->entries[i]);
        if (!(at.column->original && convert(&at)) && has_rules(at.column))
            check(&at);
    }
    return error->status;
}
