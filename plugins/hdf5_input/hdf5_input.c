/* A source that reads event files. */
#include "input.h"

#include <calopipe/deposits.h>
#include <calopipe/readout.h>

#include <string.h>

static const cp_param params[] = {
    CP_PATHS(input_state, files, NULL, "The event files, or patterns for them, in the order in which they are read."),
    CP_WORDS(input_state, collections, "",
             "The collections to offer to the job; empty for all that the files have. Naming collections that the "
             "converter joined in `hits` takes only their hits, in this order."),
    CP_SAMPLING_FRACTION(input_state),
    CP_BOOL(input_state, incomplete, "false",
            "Whether to read several shards or parts of a job's output although others are missing."),
    CP_PARAMS_END};

static int report(cp_context *context, const cp_error *error) {
    return error->status ? cp_fail(context, "%s", error->text) : CP_OK;
}

/* Without a geometry to check against, the files must at least agree with each other. */
static int check_hash(input_state *input, cp_context *context, cp_file *file) {
    cp_error error = {0};
    const char *hash = cp_file_attribute(file, "", "geometry_hash", &error);
    if (cp_has_geometry(context)) {
        const cp_geometry *geometry = cp_get_geometry(context);
        if (!geometry)
            return CP_ERROR;
        cp_file_check_hash(file, geometry, &error);
    } else if (hash && input->geometry_hash && strcmp(hash, input->geometry_hash) != 0) {
        cp_file_fail(file, &error, "its geometry_hash is %s, and that of the files before it %s", hash,
                     input->geometry_hash);
    } else if (hash && !input->geometry_hash) {
        input->geometry_hash = keep(context, hash);
    }
    return report(context, &error);
}

/* Hits and cells stay right when the cells are moved. The directions and shapes of clusters do not. */
static int check_positions(input_state *input, cp_context *context, const cp_event_file *file) {
    cp_error error = {0};
    const char *hash = cp_file_attribute(file->file, "", "positions_hash", &error);
    if (hash && !input->positions_hash) {
        char own[CP_HASH_SIZE];
        if (cp_has_geometry(context))
            cp_positions_hash(cp_get_geometry(context), own);
        input->positions_hash = keep(context, cp_has_geometry(context) ? own : hash);
    }
    if (!hash || strcmp(hash, input->positions_hash) == 0)
        return report(context, &error);
    input->positions_differ = true;
    if (offers_clusters(input, file))
        cp_file_fail(file->file, &error,
                     "it has clusters of a geometry whose cells are at other positions: its positions_hash is %s, and "
                     "%s %s; give that geometry, or cluster the hits again",
                     hash, cp_has_geometry(context) ? "the job's" : "that of the files before it",
                     input->positions_hash);
    return report(context, &error);
}

/* Adds the file to `pieces` if a job wrote it. */
static int note_piece(cp_context *context, const source_file *file, cp_piece_place *pieces, uint32_t *count) {
    cp_error error = {0};
    cp_provenance provenance;
    if (cp_file_entry(file->open->file, "provenance/stamps", &error) &&
        cp_read_provenance(file->open->file, &provenance, &error) == CP_OK)
        pieces[(*count)++] = cp_place_piece(file->path, &provenance);
    return report(context, &error);
}

static int configure(void *state, cp_context *context) {
    input_state *input = state;
    if (!input->files.count)
        return cp_fail_key(context, "files", "names no file to read");
    if (strcmp(cp_path_extension(input->files.word[0]), ".root") == 0 ||
        strncmp(input->files.word[0], "root://", 7) == 0)
        return cp_fail_key(context, "files",
                           "%s is a ROOT file, for the module root_input; build that with ./bootstrap run --with-root, "
                           "make an HDF5 file of it with calopipe-convert, or run this job in Python with calopipe.Job",
                           input->files.word[0]);
    cp_piece_place *pieces = cp_temporary(context, input->files.count, sizeof *pieces);
    uint32_t piece_count = 0;
    cp_error error = {0};
    if (!pieces || start_catalogue(input, context) || !(input->list = list_files(context, input->files)))
        return CP_ERROR;
    for (source_file *file = input->list->files; file < input->list->files + input->list->count; file++) {
        const cp_event_file *open = acquire_file(input->list, file, &error);
        if (!open)
            return report(context, &error);
        file->first = input->events;
        file->events = open->events;
        input->events += open->events;
        const bool failed = note_collections(input, context, file) || check_hash(input, context, open->file) ||
                            check_positions(input, context, open) || add_tables(input, context, open) ||
                            (input->files.count > 1 && note_piece(context, file, pieces, &piece_count));
        release_file(input->list, file);
        if (failed)
            return CP_ERROR;
        if (cp_stopping(context))
            return cp_fail(context, "was stopped while it opened its files");
    }
    if (cp_check_pieces(pieces, piece_count, input->incomplete, &error))
        return cp_fail_key(context, "files", "%s", error.text);
    return declare_tables(input, context);
}

static int size(const void *state, cp_context *context) {
    const input_state *input = state;
    for (const input_table *table = input->tables; table && input->events; table = table->next)
        cp_reserve(context, table->table, (table->rows + input->events - 1) / input->events);
    return CP_OK;
}

static int count(void *state, CP_UNUSED cp_context *context, uint64_t *events) {
    *events = ((const input_state *)state)->events;
    return CP_OK;
}

/* The dataset that holds a column in this file, or NULL. */
static const cp_dataset *dataset_of(const input_table *table, const cp_column *column, const cp_file_table *stored) {
    const cp_file_column *found = cp_find_file_column(stored, column->name, column->flags);
    return found && (found->dataset->numbers || known_column(table, column)) ? found->dataset : NULL;
}

/* Other files have `id`. This one would count as full readout. */
static void refuse_misnamed_ids(const cp_event_file *file, const cp_file_table *stored, cp_error *error) {
    for (const cp_file_column *column = stored->columns; column < stored->columns + stored->count; column++)
        if (column->dataset->numbers && cp_may_be_ids(&column->column))
            cp_file_fail(file->file, error, "/%s has no column \"id\", as other input files do; rename its \"%s\"",
                         stored->name, column->column.name);
}

typedef enum presence { UNUSED, PRESENT, ABSENT } presence;

enum { AHEAD = 256 }; /* the events whose numbers and offsets are read at once */

/* One call of `claim`. */
typedef struct offer {
    const input_state *input;
    cp_context *context;
    uint64_t position;
    bool started;
    presence *columns;            /* of all tables, as the batch's first file has them */
    const cp_file_table **stored; /* each table in the current file, if it has rows there */
    uint64_t (*offsets)[AHEAD + 1];
    uint32_t *rows;
} offer;

/* Whether the file has the same used columns as the batch. Its first file settles them. */
static bool fits_batch(offer *batch, const cp_event_file *file, cp_error *error) {
    presence *expected = batch->columns;
    const cp_file_table **with_rows = batch->stored;
    for (const input_table *table = batch->input->tables; table; table = table->next) {
        const cp_file_table *stored = cp_find_file_table(file, table->name);
        *with_rows++ = stored && stored->offsets ? stored : NULL;
        for (uint32_t i = 0; i < table->count; i++, expected++) {
            if (batch->started ? *expected == UNUSED : !cp_has_column(batch->context, table->table, i))
                continue;
            const cp_column *column = &table->columns[i];
            const cp_dataset *dataset = dataset_of(table, column, stored);
            if (!stored)
                cp_file_fail(file->file, error,
                             "there is no collection /%s, which other input files have and the job uses", table->name);
            if (stored && !dataset && table->kind == HITS && strcmp(column->name, "id") == 0)
                refuse_misnamed_ids(file, stored, error);
            if (dataset)
                cp_dataset_read(dataset, 0, 0, column->type, column->unit, NULL, error);
            if (batch->started && *expected != (dataset ? PRESENT : ABSENT))
                return false;
            if (!batch->started && !dataset && !error->status)
                cp_claim_absent(batch->context, table->table, i);
            *expected = dataset ? PRESENT : ABSENT;
        }
    }
    batch->started = true;
    return !error->status;
}

/* Whether the batch took all the rest of the file. */
static bool offer_events(offer *batch, const source_file *source, const cp_event_file *file, cp_error *error) {
    const uint32_t tables = batch->input->table_count;
    uint32_t run[AHEAD];
    uint64_t number[AHEAD];
    cp_claim_from(batch->context, source->path);
    for (uint64_t first; (first = batch->position - source->first) < file->events;) {
        const uint64_t count = cp_least(AHEAD, file->events - first);
        for (uint32_t t = 0; t < tables; t++)
            if (batch->stored[t])
                cp_read_offsets(file, batch->stored[t], first, count + 1, batch->offsets[t], error);
        if (cp_read_event_numbers(file, first, count, run, number, error))
            return false;
        for (uint64_t i = 0; i < count; i++, batch->position++) {
            for (uint32_t t = 0; t < tables; t++)
                batch->rows[t] = batch->stored[t] ? (uint32_t)(batch->offsets[t][i + 1] - batch->offsets[t][i]) : 0;
            if (!cp_claim_event(batch->context, run[i], number[i], batch->rows))
                return false;
        }
    }
    return true;
}

static int claim(void *state, cp_context *context, uint64_t position) {
    const input_state *input = state;
    size_t columns = 1;
    for (const input_table *table = input->tables; table; table = table->next)
        columns += table->count;
    offer batch = {input,
                   context,
                   position,
                   false,
                   cp_temporary(context, columns, sizeof *batch.columns),
                   cp_temporary(context, input->table_count, sizeof(void *)),
                   cp_temporary(context, input->table_count, sizeof *batch.offsets),
                   cp_temporary(context, input->table_count, sizeof *batch.rows)};
    cp_error error = {0};
    for (bool more = batch.columns && batch.stored && batch.offsets && batch.rows;
         more && batch.position < input->events;) {
        source_file *source = find_file(input->list, batch.position);
        const cp_event_file *file = acquire_file(input->list, source, &error);
        if (!file)
            break;
        more = fits_batch(&batch, file, &error) && offer_events(&batch, source, file, &error);
        release_file(input->list, source);
    }
    return report(context, &error);
}

/* Reads `count` events of the batch from `first` on, which are the file's from `index` on, straight into their place.
 */
static void read_events(const input_state *input, cp_context *context, const cp_event_file *file, uint64_t index,
                        uint32_t first, uint32_t count, cp_error *error) {
    const cp_event event = cp_host_event(context, first);
    for (const input_table *table = input->tables; table; table = table->next) {
        const cp_file_table *stored = cp_find_file_table(file, table->name);
        uint64_t begin = 0, end = 0;
        if (stored && stored->offsets) {
            cp_read_offsets(file, stored, index, 1, &begin, error);
            cp_read_offsets(file, stored, index + count, 1, &end, error);
        }
        for (uint32_t i = 0; i < table->count; i++) {
            const cp_column *column = &table->columns[i];
            const cp_dataset *dataset =
                cp_has_column(context, table->table, i) ? dataset_of(table, column, stored) : NULL;
            if (!dataset)
                continue;
            const bool scalar = column->flags & CP_SCALAR,
                       ids = table->kind == HITS && !scalar && strcmp(column->name, "id") == 0;
            cp_dataset_read(dataset, scalar ? index : begin, scalar ? count : end - begin,
                            ids ? cp_id_type(dataset) : column->type, column->unit,
                            cp_column_data(event, table->table, i), error);
        }
    }
}

static int fill(const void *state, cp_context *context, uint32_t first, uint32_t count) {
    const input_state *input = state;
    cp_error error = {0};
    for (uint32_t next = first, run; next < first + count && !error.status; next += run) {
        const uint64_t position = cp_event_position(cp_host_event(context, next));
        source_file *source = find_file(input->list, position);
        run = 1;
        while (next + run < first + count && position + run < source->first + source->events &&
               cp_event_position(cp_host_event(context, next + run)) == position + run)
            run++;
        const cp_event_file *file = acquire_file(input->list, source, &error);
        if (file) {
            read_events(input, context, file, position - source->first, next, run, &error);
            arrange_hits(input, context, source, position - source->first, next, run, &error);
            release_file(input->list, source);
        }
    }
    return report(context, &error);
}

static int finish(void *state, CP_UNUSED cp_context *context, CP_UNUSED bool complete) {
    close_files(((input_state *)state)->list);
    free_catalogue(state);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "hdf5_input",
             .help = "Reads event files. Each collection in them becomes a product, and only the columns that the job "
                     "uses are read. See docs/file-formats.md.\n\n"
                     "[input]\n"
                     "module = hdf5_input\n"
                     "files  = run*.h5\n",
             .state_size = sizeof(input_state),
             .params = params,
             .configure = configure,
             .size = size,
             .count = count,
             .claim = claim,
             .fill = fill,
             .finish = finish,
             .reads = "files",
             .neutral = "incomplete",
             .endings = ".h5 .hdf5"};
