/* Finds and checks the collections of an event file. */
#include "files/file.h"

#include <calopipe/event_file.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EVENTS = 1 << 30, MOST_WIDTH = 1 << 16, BLOCK_EVENTS = 1 << 16 };

/* The datasets behind the arrays, which a skimmed file may lack. */
typedef struct opened_file {
    cp_event_file public;
    const cp_dataset *run, *number, **offsets; /* the last for each table */
    bool loaded;
} opened_file;

int cp_read_event_numbers(const cp_event_file *file, uint64_t first, uint64_t count, uint32_t *run, uint64_t *number,
                          cp_error *error) {
    const opened_file *self = (const opened_file *)file;
    if (!self->loaded || error->status || first > file->events || count > file->events - first) {
        cp_dataset_read(self->run, first, count, CP_U32, "", run, error);
        return cp_dataset_read(self->number, first, count, CP_U64, "", number, error);
    }
    memcpy(run, file->run + first, count * sizeof *run);
    memcpy(number, file->number + first, count * sizeof *number);
    return CP_OK;
}

int cp_read_offsets(const cp_event_file *file, const cp_file_table *table, uint64_t first, uint64_t count,
                    uint64_t *offsets, cp_error *error) {
    const opened_file *self = (const opened_file *)file;
    if (!self->loaded || error->status || first > file->events || count > file->events + 1 - first)
        return cp_dataset_read(self->offsets[table - file->tables], first, count, CP_U64, "", offsets, error);
    memcpy(offsets, table->offsets + first, count * sizeof *offsets);
    return CP_OK;
}

static void refuse_rows(const cp_event_file *self, const char *name, uint64_t event, const uint64_t *ends,
                        cp_error *error) {
    uint32_t run = 0;
    uint64_t number = 0;
    cp_read_event_numbers(self, event, 1, &run, &number, error);
    if (ends[1] < ends[0])
        cp_file_fail(self->file, error, "/%s runs backwards, from %" PRIu64 " to %" PRIu64 ", at event %u:%" PRIu64,
                     name, ends[0], ends[1], run, number);
    else
        cp_file_fail(self->file, error, "/%s gives event %u:%" PRIu64 " %" PRIu64 " rows; the limit is %u", name, run,
                     number, ends[1] - ends[0], CP_MAX_ROWS - 1);
}

/* Reads and checks them: all at once if they are to be kept, and otherwise a block at a time. */
static const uint64_t *load_offsets(opened_file *self, const char *name, cp_error *error) {
    const cp_event_file *file = &self->public;
    const cp_dataset *dataset = self->offsets[file->count] =
        file_list_dataset(file->file, name, file->events + 1, "events, and one more", error);
    const uint64_t block = self->loaded ? file->events : BLOCK_EVENTS;
    if (cp_dataset_read(dataset, 0, 0, CP_U64, "", NULL, error))
        return NULL;
    uint64_t *offsets = cp_file_alloc(file->file, block + 1, sizeof *offsets, error);
    for (uint64_t first = 0, count = 1; offsets && count && !error->status; first += count) {
        const bool head = first == 0;
        count = cp_least(block, file->events - first);
        if (cp_dataset_read(dataset, first + !head, count + head, CP_U64, "", offsets + !head, error))
            break;
        if (head && offsets[0] != 0)
            cp_file_fail(file->file, error, "/%s starts at %" PRIu64 "; expected 0", name, offsets[0]);
        for (uint64_t i = 0; i < count && !error->status; i++)
            if (offsets[i + 1] < offsets[i] || offsets[i + 1] - offsets[i] >= CP_MAX_ROWS)
                refuse_rows(file, name, first + i, offsets + i, error);
        if (self->loaded)
            break;
        offsets[0] = offsets[count];
    }
    return error->status ? NULL : offsets;
}

uint64_t cp_file_table_rows(const cp_event_file *file, const cp_file_table *table) {
    return table->offsets ? table->offsets[((const opened_file *)file)->loaded ? file->events : 0] : 0;
}

static int check_length(const cp_event_file *self, const cp_file_table *table, const cp_dataset *dataset, bool scalar,
                        cp_error *error) {
    if (scalar && dataset->rows != self->events)
        return cp_file_fail(self->file, error,
                            "/%s has %" PRIu64 " rows; expected %" PRIu64 ", one for each of the events", dataset->name,
                            dataset->rows, self->events);
    if (!scalar && dataset->rows != cp_file_table_rows(self, table))
        return cp_file_fail(self->file, error, "/%s has %" PRIu64 " rows, but /%s/offsets ends at %" PRIu64,
                            dataset->name, dataset->rows, table->name, cp_file_table_rows(self, table));
    if (dataset->width > MOST_WIDTH)
        return cp_file_fail(self->file, error, "/%s has %" PRIu64 " numbers in a row; the limit is %d", dataset->name,
                            dataset->width, MOST_WIDTH);
    return CP_OK;
}

static void add_columns(const cp_event_file *self, cp_file_table *table, const char *const *names, bool scalar,
                        cp_error *error) {
    for (; names && *names && !error->status; names++) {
        const char *name = strrchr(*names, '/') + 1;
        const bool structure = table->offsets ? !scalar && strcmp(name, "offsets") == 0
                                              : strcmp(name, "run") == 0 || strcmp(name, "event") == 0;
        if (structure || cp_file_entry(self->file, *names, error) != CP_ENTRY_DATASET)
            continue;
        const cp_dataset *dataset = cp_file_dataset(self->file, *names, error);
        if (!dataset || dataset->rank == 0 || (dataset->numbers && check_length(self, table, dataset, scalar, error)))
            continue;
        const char *index = cp_file_attribute(self->file, *names, "index", error);
        const uint32_t indexes = !index                       ? 0
                                 : strcmp(index, "cell") == 0 ? CP_CELL_INDEX
                                 : strcmp(index, "row") == 0  ? CP_ROW_INDEX
                                                              : 0;
        const cp_column column = {
            name, dataset->type, (uint32_t)dataset->width, indexes | (scalar ? CP_SCALAR : 0), dataset->unit, ""};
        ((cp_file_column *)table->columns)[table->count++] = (cp_file_column){column, dataset};
    }
}

static void load_columns(const cp_event_file *self, cp_file_table *table, cp_error *error) {
    const char *const *names = cp_file_list(self->file, table->name, error);
    const char *const *scalars =
        cp_file_list(self->file, file_print(self->file, error, "%s/scalars", table->name), error);
    table->columns =
        cp_file_alloc(self->file, cp_count_names(names) + cp_count_names(scalars), sizeof *table->columns, error);
    add_columns(self, table, names, !table->offsets, error);
    add_columns(self, table, scalars, true, error);
}

/* A table is a part if `part_of` or the suffix "_members" leads to a main table before it. */
static const char *find_collection(const cp_event_file *self, const char *name, cp_error *error) {
    const char *stated = cp_file_attribute(self->file, name, "part_of", error);
    const size_t length = strlen(name), suffix = strlen("_members");
    if (!stated && length > suffix && strcmp(name + length - suffix, "_members") == 0)
        stated = file_print(self->file, error, "%.*s", (int)(length - suffix), name);
    const cp_file_table *main = stated ? cp_find_file_table(self, stated) : NULL;
    const bool part = main && main->offsets && main->collection == main->name && strstr(name, main->name) == name;
    return part ? main->name : name;
}

static void load_table(opened_file *whole, const char *name, cp_error *error) {
    cp_event_file *self = &whole->public;
    const char *offsets = file_print(self->file, error, "%s/offsets", name);
    if (!cp_file_entry(self->file, offsets, error) && strcmp(name, "hits") != 0)
        return; /* a group of some other kind */
    cp_file_table table = {name, find_collection(self, name, error), load_offsets(whole, offsets, error), NULL, 0};
    load_columns(self, &table, error);
    ((cp_file_table *)self->tables)[self->count++] = table;
}

static void load_events(opened_file *whole, uint64_t most_loaded, cp_error *error) {
    cp_event_file *self = &whole->public;
    const cp_dataset *run = cp_file_dataset(self->file, "events/run", error);
    self->events = run ? run->rows : 0;
    if (self->events > MOST_EVENTS)
        cp_file_fail(self->file, error, "/events/run has %" PRIu64 " events; the limit for one file is %d",
                     self->events, MOST_EVENTS);
    whole->run = file_list_dataset(self->file, "events/run", self->events, "events", error);
    cp_dataset_read(whole->run, 0, 0, CP_U32, "", NULL, error);
    whole->number = file_list_dataset(self->file, "events/event", self->events, "events", error);
    cp_dataset_read(whole->number, 0, 0, CP_U64, "", NULL, error);
    whole->loaded = self->events <= most_loaded;
    if (whole->loaded) {
        self->run = cp_dataset_load(whole->run, CP_U32, "", error);
        self->number = cp_dataset_load(whole->number, CP_U64, "", error);
    }
}

static const cp_event_file *open_event_file(const char *path, uint64_t most_loaded, cp_error *error) {
    cp_file *file = cp_file_open(path, "events", error);
    const char *const *names = cp_file_list(file, "", error);
    cp_file_table *tables = cp_file_alloc(file, cp_count_names(names) + 1, sizeof *tables, error);
    const cp_dataset **offsets = cp_file_alloc(file, cp_count_names(names) + 1, sizeof(void *), error);
    opened_file *self = cp_file_alloc(file, 1, sizeof *self, error);
    if (self) {
        *self = (opened_file){{.file = file, .tables = tables, .count = 1}, .offsets = offsets};
        tables->name = tables->collection = "events";
        load_events(self, most_loaded, error);
        load_columns(&self->public, tables, error);
        for (; *names && !error->status; names++)
            if (strcmp(*names, "events") != 0 && cp_file_entry(file, *names, error) == CP_ENTRY_GROUP)
                load_table(self, *names, error);
    }
    if (error->status == CP_OK)
        return &self->public;
    cp_file_close(file);
    return NULL;
}

const cp_event_file *cp_event_file_open(const char *path, cp_error *error) {
    return open_event_file(path, MOST_EVENTS, error);
}

const cp_event_file *cp_event_file_skim(const char *path, cp_error *error) {
    return open_event_file(path, BLOCK_EVENTS, error);
}

const cp_file_table *cp_find_file_table(const cp_event_file *file, const char *name) {
    if (strcmp(name, file->tables->name) == 0)
        return file->tables;
    return bsearch(&name, file->tables + 1, file->count - 1, sizeof *file->tables, cp_compare_names);
}

const cp_file_column *cp_find_file_column(const cp_file_table *table, const char *name, uint32_t flags) {
    for (uint32_t i = 0; table && i < table->count; i++) {
        const cp_column *column = &table->columns[i].column;
        if (strcmp(column->name, name) == 0 && !((column->flags ^ flags) & CP_SCALAR))
            return &table->columns[i];
    }
    return NULL;
}
