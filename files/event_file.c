/* Finds and checks the collections of an event file. */
#include "files/file.h"

#include <calopipe/event_file.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EVENTS = 1 << 30, MOST_WIDTH = 1 << 16 };

static const uint64_t *load_offsets(const cp_event_file *self, const char *name, cp_error *error) {
    const cp_dataset *dataset = file_list_dataset(self->file, name, self->events + 1, "events, and one more", error);
    const uint64_t *offsets = cp_dataset_load(dataset, CP_U64, "", error);
    if (offsets && offsets[0] != 0)
        cp_file_fail(self->file, error, "/%s starts at %" PRIu64 "; expected 0", name, offsets[0]);
    for (uint64_t i = 0; offsets && i < self->events && !error->status; i++)
        if (offsets[i + 1] < offsets[i])
            cp_file_fail(self->file, error, "/%s runs backwards, from %" PRIu64 " to %" PRIu64 ", at event %u:%" PRIu64,
                         name, offsets[i], offsets[i + 1], self->run[i], self->number[i]);
        else if (offsets[i + 1] - offsets[i] >= CP_MAX_ROWS)
            cp_file_fail(self->file, error, "/%s gives event %u:%" PRIu64 " %" PRIu64 " rows; the limit is %u", name,
                         self->run[i], self->number[i], offsets[i + 1] - offsets[i], CP_MAX_ROWS - 1);
    return offsets;
}

static int check_length(const cp_event_file *self, const cp_file_table *table, const cp_dataset *dataset, bool scalar,
                        cp_error *error) {
    if (scalar && dataset->rows != self->events)
        return cp_file_fail(self->file, error,
                            "/%s has %" PRIu64 " rows; expected %" PRIu64 ", one for each of the events", dataset->name,
                            dataset->rows, self->events);
    if (!scalar && dataset->rows != table->offsets[self->events])
        return cp_file_fail(self->file, error, "/%s has %" PRIu64 " rows, but /%s/offsets ends at %" PRIu64,
                            dataset->name, dataset->rows, table->name, table->offsets[self->events]);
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

static void load_table(cp_event_file *self, const char *name, cp_error *error) {
    const char *offsets = file_print(self->file, error, "%s/offsets", name);
    if (!cp_file_entry(self->file, offsets, error) && strcmp(name, "hits") != 0)
        return; /* a group of some other kind */
    cp_file_table table = {name, find_collection(self, name, error), load_offsets(self, offsets, error), NULL, 0};
    load_columns(self, &table, error);
    ((cp_file_table *)self->tables)[self->count++] = table;
}

static void load_events(cp_event_file *self, cp_error *error) {
    const cp_dataset *run = cp_file_dataset(self->file, "events/run", error);
    self->events = run ? run->rows : 0;
    if (self->events > MOST_EVENTS)
        cp_file_fail(self->file, error, "/events/run has %" PRIu64 " events; the limit for one file is %d",
                     self->events, MOST_EVENTS);
    self->run =
        cp_dataset_load(file_list_dataset(self->file, "events/run", self->events, "events", error), CP_U32, "", error);
    self->number = cp_dataset_load(file_list_dataset(self->file, "events/event", self->events, "events", error), CP_U64,
                                   "", error);
}

const cp_event_file *cp_event_file_open(const char *path, cp_error *error) {
    cp_file *file = cp_file_open(path, "events", error);
    const char *const *names = cp_file_list(file, "", error);
    cp_file_table *tables = cp_file_alloc(file, cp_count_names(names) + 1, sizeof *tables, error);
    cp_event_file *self = cp_file_alloc(file, 1, sizeof *self, error);
    if (self) {
        *self = (cp_event_file){.file = file, .tables = tables, .count = 1};
        tables->name = tables->collection = "events";
        load_events(self, error);
        load_columns(self, tables, error);
        for (; *names && !error->status; names++)
            if (strcmp(*names, "events") != 0 && cp_file_entry(file, *names, error) == CP_ENTRY_GROUP)
                load_table(self, *names, error);
    }
    if (error->status == CP_OK)
        return self;
    cp_file_close(file);
    return NULL;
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
