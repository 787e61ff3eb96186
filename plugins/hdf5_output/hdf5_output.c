/* The module hdf5_output: event files as a format of the output service. */
#include <calopipe/output.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct written_column {
    cp_growing *dataset; /* from the first batch that has the column */
    uint64_t lacking;    /* rows before that */
} written_column;

typedef struct written_table {
    const cp_output_table *from;
    cp_growing *offsets; /* NULL for "events" */
    written_column *columns;
    uint64_t rows;
} written_table;

typedef struct hdf5_output {
    cp_output output;
    uint32_t compression;

    /* The current piece. */
    cp_host_pool pool;
    cp_draft *draft;
    cp_growing *run, *number;
    written_table *tables;
} hdf5_output;

static const cp_param params[] = {
    CP_OUTPUT_PARAMS,
    CP_CHOICE(hdf5_output, compression, "0", "0 1 2 3 4 5 6 7 8 9 lzf",
              "How the columns are packed: 0 leaves them plain, and 1 to 9 are the levels of gzip. With many threads "
              "lzf is the fastest of all; h5py reads it, but other programs may need a filter."),
    CP_PARAMS_END};

static void open_piece(void *state, cp_context *context, const cp_partial *file, cp_error *error) {
    static const uint64_t zero = 0;
    hdf5_output *self = state;
    const char *threads = cp_job_info(context, "threads");
    const cp_draft_options options = {self->compression, threads ? (uint32_t)strtoul(threads, NULL, 10) : 0,
                                      !self->output.sync};
    self->draft = cp_draft_start(file, "events", &options, error);
    self->run = cp_write_list(self->draft, "events", "run", CP_U32, error);
    self->number = cp_write_list(self->draft, "events", "event", CP_U64, error);
    self->tables = cp_pool_alloc(&self->pool, self->output.table_count, sizeof *self->tables, error);
    for (uint32_t i = 0; i < self->output.table_count && !error->status; i++) {
        written_table *table = &self->tables[i];
        const cp_output_table *from = table->from = &self->output.tables[i];
        table->columns = cp_pool_alloc(&self->pool, from->schema->count, sizeof *table->columns, error);
        if (!*from->collection)
            continue;
        table->offsets = cp_write_list(self->draft, from->name, "offsets", CP_U64, error);
        cp_write_rows(table->offsets, &zero, 1, error);
        if (strcmp(from->name, from->collection) != 0)
            cp_write_attribute(self->draft, from->name, "part_of", from->collection, error);
        for (const char *const *pair = from->attributes; *pair; pair += 2)
            cp_write_attribute(self->draft, from->name, pair[0], pair[1], error);
    }
}

static size_t row_bytes(const cp_column *column) {
    return (size_t)cp_type_size(column->type) * column->width;
}

/* Stands in for a column of /events that some input files lack: NaN, or 0 for integers. */
static void write_blanks(cp_context *context, written_column *target, const cp_column *column, cp_error *error) {
    void *blank = target->lacking ? cp_temporary(context, 1, row_bytes(column)) : NULL;
    for (uint32_t i = 0; blank && i < column->width; i++)
        if (column->type == CP_F32)
            ((float *)blank)[i] = NAN;
        else if (column->type == CP_F64)
            ((double *)blank)[i] = (double)NAN;
    for (; blank && target->lacking; target->lacking--)
        cp_write_rows(target->dataset, blank, 1, error);
}

static void start_column(hdf5_output *self, cp_context *context, const written_table *table, uint32_t index,
                         cp_error *error) {
    table->columns[index].dataset =
        cp_write_column(self->draft, table->from->name, &table->from->schema->columns[index], error);
    cp_write_reference(table->columns[index].dataset, cp_get_reference(context, table->from->table, index), error);
}

typedef struct batch {
    cp_context *context;
    const cp_event *events;
    uint32_t count;
} batch;

/* Events whose rows follow each other in memory are written together, which spares copies. */
static void write_values(batch events, const written_table *table, uint32_t index, cp_error *error) {
    const cp_column *column = &table->from->schema->columns[index];
    const char *start = NULL;
    uint64_t rows = 0;
    for (const cp_event *event = events.events; event < events.events + events.count; event++) {
        const char *data = cp_column_data(*event, table->from->table, index);
        if (!start || data != start + rows * row_bytes(column)) {
            cp_write_rows(table->columns[index].dataset, start, rows, error);
            start = data;
            rows = 0;
        }
        rows += column->flags & CP_SCALAR ? 1 : cp_rows(*event, table->from->table);
    }
    cp_write_rows(table->columns[index].dataset, start, rows, error);
}

static void write_column(hdf5_output *self, batch events, const written_table *table, uint32_t index,
                         uint64_t table_rows, cp_error *error) {
    const cp_column *column = &table->from->schema->columns[index];
    written_column *target = &table->columns[index];
    const uint64_t rows = column->flags & CP_SCALAR ? events.count : table_rows;
    if (!table->from->chosen[index] || !rows)
        return;
    const bool present = cp_has_column(events.context, table->from->table, index);
    if (present && !target->dataset)
        start_column(self, events.context, table, index, error);
    if (!present)
        target->lacking += rows;
    if (target->dataset && target->lacking && table->offsets)
        cp_error_set(error, CP_ERROR,
                     "only some of the input has the column %s.%s, so it cannot be written; leave it out with the key "
                     "\"columns\"",
                     table->from->name, column->name);
    if (target->dataset)
        write_blanks(events.context, target, column, error);
    if (present)
        write_values(events, table, index, error);
}

static void append(void *state, cp_context *context, const cp_event *events, uint32_t count, cp_error *error) {
    hdf5_output *self = state;
    for (uint32_t i = 0; i < count; i++) {
        cp_write_rows(self->run, &(uint32_t){cp_event_run(events[i])}, 1, error);
        cp_write_rows(self->number, &(uint64_t){cp_event_number(events[i])}, 1, error);
    }
    for (written_table *table = self->tables; table < self->tables + self->output.table_count; table++) {
        const uint64_t before = table->rows;
        for (uint32_t i = 0; i < count && table->offsets; i++) {
            table->rows += cp_rows(events[i], table->from->table);
            cp_write_rows(table->offsets, &table->rows, 1, error);
        }
        for (uint32_t i = 0; i < table->from->schema->count; i++)
            write_column(self, (batch){context, events, count}, table, i, table->rows - before, error);
    }
    cp_draft_flush(self->draft, error);
}

/* Adds the columns that no event of the piece had, if it has no rows that lack them. */
static void end_table(hdf5_output *self, cp_context *context, const written_table *table, cp_error *error) {
    for (uint32_t i = 0; i < table->from->schema->count; i++) {
        written_column *target = &table->columns[i];
        if (table->from->chosen[i] && !target->dataset && (!target->lacking || !table->offsets)) {
            start_column(self, context, table, i, error);
            write_blanks(context, target, &table->from->schema->columns[i], error);
        }
    }
}

static void write_skipped(hdf5_output *self, const cp_skipped_event *skipped, uint64_t count, cp_error *error) {
    cp_growing *position = cp_write_list(self->draft, "skipped", "position", CP_U64, error);
    cp_growing *run = cp_write_list(self->draft, "skipped", "run", CP_U32, error);
    cp_growing *number = cp_write_list(self->draft, "skipped", "event", CP_U64, error);
    const char **reasons = cp_pool_alloc(&self->pool, count, sizeof *reasons, error);
    for (uint64_t i = 0; reasons && i < count; i++) {
        cp_write_rows(position, &skipped[i].position, 1, error);
        cp_write_rows(run, &skipped[i].run, 1, error);
        cp_write_rows(number, &skipped[i].number, 1, error);
        reasons[i] = skipped[i].reason;
    }
    cp_write_strings(self->draft, "skipped/reason", reasons, count, error);
}

static void close_piece(void *state, cp_context *context, const cp_output_record *record, cp_error *error) {
    hdf5_output *self = state;
    for (uint32_t i = 0; i < self->output.table_count && !error->status; i++)
        end_table(self, context, &self->tables[i], error);
    for (uint32_t i = 0; i < record->result_count && !error->status; i++)
        cp_write_result(self->draft, &record->results[i], error);
    if (!error->status && record->provenance.skipped)
        write_skipped(self, record->skipped, record->provenance.skipped, error);
    if (record->geometry_hash)
        cp_write_attribute(self->draft, "", "geometry_hash", record->geometry_hash, error);
    if (record->positions_hash)
        cp_write_attribute(self->draft, "", "positions_hash", record->positions_hash, error);
    cp_write_provenance(self->draft, &record->provenance, error);
    cp_draft_commit(self->draft, error);
    cp_pool_free(&self->pool);
}

static void read_record(const char *path, cp_host_pool *pool, cp_provenance *provenance, cp_error *error) {
    cp_provenance stored;
    cp_file *file = cp_file_open(path, "events", error);
    if (cp_read_provenance(file, &stored, error) == CP_OK) /* that lasts only as long as the file */
        cp_parse_provenance(cp_print_provenance(&stored, pool, error), pool, provenance, error);
    cp_file_close(file);
}

static uint64_t join(const char *const *pieces, uint32_t count, const cp_partial *file, const cp_provenance *whole,
                     cp_error *error) {
    const char *level = cp_recorded_setting(whole, "compression");
    const uint32_t gzip = level ? (uint32_t)cp_least(strtoul(level, NULL, 10), 9) : 0;
    const cp_draft_options options = {.compression = level && strncmp(level, "lzf", 3) == 0 ? CP_LZF : gzip};
    cp_draft *draft = cp_draft_start(file, "events", &options, error);
    const uint64_t events = cp_join_event_files(pieces, count, draft, error);
    cp_write_provenance(draft, whole, error);
    cp_draft_commit(draft, error);
    return events;
}

static const cp_format format = {open_piece, append, close_piece, read_record, join};

static int configure(void *state, cp_context *context) {
    const cp_output *output = state;
    if (strcmp(cp_path_extension(output->file), ".root") == 0)
        return cp_fail_key(context, "file",
                           "%s would be a ROOT file, for the module root_output; build that with ./bootstrap run "
                           "--with-root, or write NAME.h5 and make a ROOT file of it with calopipe-convert",
                           output->file);
    if (cp_output_configure(state, context, &format))
        return CP_BAD_JOB;
    for (uint32_t i = 0; i < output->table_count; i++) {
        const char *name = output->tables[i].name;
        if (strcmp(name, "results") == 0 || strcmp(name, "provenance") == 0 || strcmp(name, "skipped") == 0)
            return cp_fail_key(context, "collections",
                               "cannot write \"%s\", a name that event files keep for themselves; rename it", name);
    }
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "hdf5_output",
             .help = "Writes collections to an event file, with the job's histograms, its skipped events and its "
                     "resolved settings. See docs/file-formats.md.\n\n"
                     "[output]\n"
                     "module      = hdf5_output\n"
                     "file        = clusters.h5\n"
                     "collections = clusters\n",
             .state_size = sizeof(hdf5_output),
             .params = params,
             .ports = cp_output_ports,
             .configure = configure,
             .setup = cp_output_setup,
             .consume = cp_output_consume,
             .finish = cp_output_finish,
             .writes = "file",
             .neutral = "compression sync",
             .format = &format,
             .endings = ".h5 .hdf5"};
