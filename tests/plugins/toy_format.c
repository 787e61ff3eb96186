/* A second format on the output service, in C that is C++ too. Its files are text: a line for each event with the rows
 * of its last table, a line for each skipped event, the sum of all results, and the provenance. */
#include <calopipe/output.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TOTAL "total "

typedef struct toy_format {
    cp_output output;
    const cp_partial *file;
} toy_format;

static const cp_param params[] = {CP_OUTPUT_PARAMS, CP_PARAMS_END};

static void open_piece(void *state, CP_UNUSED cp_context *context, const cp_partial *file, CP_UNUSED cp_error *error) {
    ((toy_format *)state)->file = file;
}

static void append(void *state, CP_UNUSED cp_context *context, const cp_event *events, uint32_t count,
                   CP_UNUSED cp_error *error) {
    const toy_format *self = (const toy_format *)state;
    for (uint32_t i = 0; i < count; i++)
        dprintf(self->file->descriptor, "event %" PRIu64 " %u\n", cp_event_number(events[i]),
                cp_rows(events[i], self->output.tables[self->output.table_count - 1].table));
}

static void write_end(const cp_partial *file, int64_t total, const cp_provenance *provenance, cp_error *error) {
    cp_host_pool pool = {};
    const char *text = cp_print_provenance(provenance, &pool, error);
    if (text)
        dprintf(file->descriptor, TOTAL "%" PRId64 "\n%s", total, text);
    cp_pool_free(&pool);
}

static void close_piece(void *state, CP_UNUSED cp_context *context, const cp_output_record *record, cp_error *error) {
    const cp_partial *file = ((const toy_format *)state)->file;
    if (error->status)
        return;
    int64_t total = 0;
    for (uint32_t i = 0; i < record->result_count; i++)
        for (uint64_t k = 0; k < record->results[i].shape[0]; k++)
            total += record->results[i].counts[k];
    for (uint64_t i = 0; i < record->provenance.skipped; i++)
        dprintf(file->descriptor, "lost %" PRIu64 "\n", record->skipped[i].number);
    write_end(file, total, &record->provenance, error);
}

/* The file's text, for free(), with `*total` at the line that follows the events. */
static char *read_piece(const char *path, const char **total, cp_error *error) {
    char *text = NULL;
    size_t room = 0;
    FILE *file = fopen(path, "re");
    *total = file && getdelim(&text, &room, '\0', file) > 0 ? strstr(text, TOTAL) : NULL;
    if (file)
        fclose(file);
    if (!*total)
        cp_error_set(error, CP_ERROR, "%s: this is no toy file", path);
    return text;
}

static void read_record(const char *path, cp_host_pool *pool, cp_provenance *provenance, cp_error *error) {
    const char *total;
    char *text = read_piece(path, &total, error);
    cp_parse_provenance(total, pool, provenance, error);
    free(text);
}

static uint64_t join(const char *const *pieces, uint32_t count, const cp_partial *file, const cp_provenance *whole,
                     cp_error *error) {
    int64_t sum = 0;
    uint64_t events = 0;
    for (uint32_t i = 0; i < count; i++) {
        const char *total;
        char *text = read_piece(pieces[i], &total, error);
        for (const char *line = text; total && line < total; line = strchr(line, '\n') + 1)
            events += *line == 'e';
        if (total) {
            dprintf(file->descriptor, "%.*s", (int)(total - text), text);
            sum += strtoll(total + strlen(TOTAL), NULL, 10);
        }
        free(text);
    }
    write_end(file, sum, whole, error);
    return events;
}

static const cp_format format = {open_piece, append, close_piece, read_record, join};

static int configure(void *state, cp_context *context) {
    return cp_output_configure(state, context, &format);
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "toy_format",
             .help = "Writes the number of rows of each event as text.",
             .state_size = sizeof(toy_format),
             .params = params,
             .ports = cp_output_ports,
             .configure = configure,
             .setup = cp_output_setup,
             .consume = cp_output_consume,
             .finish = cp_output_finish,
             .writes = "file",
             .neutral = "sync",
             .format = &format,
             .endings = ".toy .h5"}; /* it stands in for hdf5_output in the tests of the service */
