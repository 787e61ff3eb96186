/* Appends a batch's events to the current part. */
#include "output.h"

#include <math.h>
#include <string.h>

/* The events of a batch that are written. */
typedef struct selection {
    cp_context *context;
    cp_event *events;
    uint32_t count;
} selection;

static bool is_events(const output_table *table) {
    return !*table->collection;
}

void start_rows(output_state *output, cp_error *error) {
    static const uint64_t zero = 0;
    output->run = cp_write_list(output->draft, "events", "run", CP_U32, error);
    output->number = cp_write_list(output->draft, "events", "event", CP_U64, error);
    for (output_table *table = output->tables; table; table = table->next) {
        table->rows = 0;
        if (is_events(table))
            continue;
        table->offsets = cp_write_list(output->draft, table->name, "offsets", CP_U64, error);
        cp_write_rows(table->offsets, &zero, 1, error);
        if (strcmp(table->name, table->collection) != 0)
            cp_write_attribute(output->draft, table->name, "part_of", table->collection, error);
    }
}

static size_t row_bytes(const cp_column *column) {
    return (size_t)cp_type_size(column->type) * column->width;
}

/* Stands in for a column of /events that some input files lack: NaN, or 0 for integers. */
static void write_blanks(cp_context *context, cp_growing *dataset, const cp_column *column, uint64_t rows,
                         cp_error *error) {
    void *blank = cp_temporary(context, 1, row_bytes(column));
    for (uint32_t i = 0; blank && i < column->width; i++)
        if (column->type == CP_F32)
            ((float *)blank)[i] = NAN;
        else if (column->type == CP_F64)
            ((double *)blank)[i] = (double)NAN;
    for (uint64_t row = 0; blank && row < rows; row++)
        cp_write_rows(dataset, blank, 1, error);
}

/* Events whose rows follow each other in memory are written together, which spares copies. */
static void write_values(const selection *batch, const output_table *table, uint32_t index, const cp_column *column,
                         cp_error *error) {
    cp_growing *dataset = table->columns[index].dataset;
    const char *start = NULL;
    uint64_t rows = 0;
    for (const cp_event *event = batch->events; event < batch->events + batch->count; event++) {
        const char *data = cp_column_data(*event, table->table, index);
        if (!start || data != start + rows * row_bytes(column)) {
            cp_write_rows(dataset, start, rows, error);
            start = data;
            rows = 0;
        }
        rows += column->flags & CP_SCALAR ? 1 : cp_rows(*event, table->table);
    }
    cp_write_rows(dataset, start, rows, error);
}

static void write_column(output_state *output, const selection *batch, const output_table *table, uint32_t index,
                         uint64_t table_rows, cp_error *error) {
    const cp_column *column = &cp_get_schema(batch->context, table->table)->columns[index];
    output_column *target = &table->columns[index];
    const uint64_t rows = column->flags & CP_SCALAR ? batch->count : table_rows;
    if (!target->chosen || !rows)
        return;
    const bool present = cp_has_column(batch->context, table->table, index);
    if (present && !target->dataset)
        target->dataset = cp_write_column(output->draft, table->name, column, error);
    if (!present)
        target->lacking += rows;
    if (target->dataset && target->lacking) {
        if (!is_events(table))
            cp_error_set(error, CP_ERROR,
                         "only some of the input has the column %s.%s, so it cannot be written; leave it out with the "
                         "key \"columns\"",
                         table->name, column->name);
        write_blanks(batch->context, target->dataset, column, target->lacking, error);
        target->lacking = 0;
    }
    if (present)
        write_values(batch, table, index, column, error);
}

static void write_table(output_state *output, const selection *batch, output_table *table, cp_error *error) {
    const uint64_t before = table->rows;
    for (uint32_t i = 0; i < batch->count && !is_events(table); i++) {
        table->rows += cp_rows(batch->events[i], table->table);
        cp_write_rows(table->offsets, &table->rows, 1, error);
    }
    for (uint32_t i = 0; i < cp_get_schema(batch->context, table->table)->count; i++)
        write_column(output, batch, table, i, table->rows - before, error);
}

void write_rows(output_state *output, cp_context *context, cp_error *error) {
    selection batch = {context, cp_temporary(context, cp_batch_events(context), sizeof *batch.events), 0};
    for (uint32_t i = 0; batch.events && i < cp_batch_events(context); i++) {
        const cp_event event = cp_host_event(context, i);
        const char *reason = cp_skip_reason(context, i);
        if (reason) {
            write_skipped(output, event, reason, error);
        } else if (cp_passes(event, output->filter)) {
            const uint32_t run = cp_event_run(event);
            const uint64_t number = cp_event_number(event);
            cp_write_rows(output->run, &run, 1, error);
            cp_write_rows(output->number, &number, 1, error);
            batch.events[batch.count++] = event;
        }
    }
    for (output_table *table = output->tables; table; table = table->next)
        write_table(output, &batch, table, error);
    cp_draft_flush(output->draft, error);
}

void end_rows(output_state *output, cp_context *context, cp_error *error) {
    for (const output_table *table = output->tables; table; table = table->next) {
        const cp_schema *schema = cp_get_schema(context, table->table);
        for (uint32_t i = 0; i < schema->count; i++) {
            output_column *target = &table->columns[i];
            if (target->chosen && !target->dataset && (!target->lacking || is_events(table)))
                write_blanks(context, cp_write_column(output->draft, table->name, &schema->columns[i], error),
                             &schema->columns[i], target->lacking, error);
            *target = (output_column){.chosen = target->chosen};
        }
    }
}
