/* Appends event files to one another, a block at a time, and adds up their results. */
#include "files/results.h"

#include <calopipe/event_file.h>

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { BLOCK_BYTES = 8 << 20 };

/* A dataset of the joined file. */
typedef struct target {
    const char *name, *group, *refers_to;
    cp_column column;
    cp_growing
        *dataset; /* made for its first row, since a piece without rows has every column that the job could make */
    uint64_t rows;
    const uint64_t *expected; /* the rows that it must have in the end; NULL if any number will do */
    uint64_t table_rows;      /* for offsets: where they end */
    struct target *next;
} target;

typedef struct merger {
    cp_draft *draft;
    cp_file *first; /* provides the memory */
    uint64_t events;
    target *targets;
    void *names; /* the same, as a search tree */
    cp_result *results;
    const char **reasons;
    uint64_t skipped;
    size_t reasons_room;
    cp_error *error;
} merger;

static target *find_target(merger *self, const char *name, const char *group, cp_column column,
                           const uint64_t *expected) {
    target *const *known = tfind(&name, &self->names, cp_compare_names);
    if (known)
        return self->error->status ? NULL : *known;
    target *added = cp_file_alloc(self->first, 1, sizeof *added, self->error);
    column.name = file_print(self->first, self->error, "%s", column.name);
    column.unit = file_print(self->first, self->error, "%s", column.unit);
    name = file_print(self->first, self->error, "%s", name);
    group = file_print(self->first, self->error, "%s", group);
    if (self->error->status)
        return NULL;
    *added = (target){name, group, NULL, column, .expected = expected, .next = self->targets};
    if (tsearch(added, &self->names, cp_compare_names))
        return self->targets = added;
    cp_file_fail(self->first, self->error, "there is not enough memory for /%s", name);
    return NULL;
}

static void append(merger *self, target *to, const void *data, uint64_t rows) {
    if (!to->dataset && (to->dataset = cp_write_column(self->draft, to->group, &to->column, self->error)))
        cp_write_reference(to->dataset, to->refers_to, self->error);
    cp_write_rows(to->dataset, data, rows, self->error);
    cp_draft_flush(self->draft, self->error);
    to->rows += rows;
}

static void copy_column(merger *self, cp_file *file, const char *group, cp_file_column from, const uint64_t *expected) {
    target *to = find_target(self, from.dataset->name, group, from.column, expected);
    if (!to || cp_dataset_read(from.dataset, 0, 0, to->column.type, to->column.unit, NULL, self->error))
        return;
    const char *refers_to = to->refers_to ? NULL : cp_file_attribute(file, to->name, "refers_to", self->error);
    if (refers_to)
        to->refers_to = file_print(self->first, self->error, "%s", refers_to);
    if (to->column.type != from.column.type || to->column.width != from.column.width) {
        cp_file_fail(file, self->error, "/%s has another type or width than in the files before it", to->name);
        return;
    }
    const uint64_t row_bytes = from.dataset->width * cp_type_size(to->column.type), rows = from.dataset->rows;
    const uint64_t step = MIN(BLOCK_BYTES / row_bytes + 1, rows);
    void *block = malloc(step * row_bytes + 1);
    if (!block)
        cp_file_fail(file, self->error, "there is not enough memory to copy /%s", to->name);
    for (uint64_t first = 0; first < rows && !self->error->status; first += step)
        if (cp_dataset_read(from.dataset, first, MIN(step, rows - first), to->column.type, to->column.unit, block,
                            self->error) == CP_OK)
            append(self, to, block, MIN(step, rows - first));
    free(block);
}

static void copy_list(merger *self, cp_file *file, const char *group, const char *name, cp_type type) {
    const cp_dataset *dataset = cp_file_dataset(file, file_print(file, self->error, "%s/%s", group, name), self->error);
    if (dataset)
        copy_column(self, file, group, (cp_file_column){{name, type, (uint32_t)dataset->width, 0, "", ""}, dataset},
                    NULL);
}

/* Returns the table's count of rows in the joined file. */
static const uint64_t *copy_offsets(merger *self, const cp_event_file *file, const cp_file_table *table) {
    const cp_column column = {"offsets", CP_U64, 1, 0, "", ""};
    const char *name = file_print(file->file, self->error, "%s/offsets", table->name);
    uint64_t *offsets = cp_file_alloc(file->file, file->events + 1, sizeof *offsets, self->error);
    target *to = offsets ? find_target(self, name, table->name, column, NULL) : NULL;
    if (!to)
        return NULL;
    const bool first = !to->dataset;
    if (first && table->collection != table->name)
        cp_write_attribute(self->draft, table->name, "part_of", table->collection, self->error);
    for (const char *const *key = cp_hits_attributes; first && *key; key++) {
        const char *text = cp_file_attribute(file->file, table->name, *key, self->error);
        if (text)
            cp_write_attribute(self->draft, table->name, *key, text, self->error);
    }
    for (uint64_t i = 0; i <= file->events; i++)
        offsets[i] = to->table_rows + table->offsets[i];
    append(self, to, offsets + !first, file->events + first);
    to->table_rows = offsets[file->events];
    return &to->table_rows;
}

static void copy_skipped(merger *self, cp_file *file) {
    if (!cp_file_entry(file, "skipped", self->error))
        return;
    copy_list(self, file, "skipped", "position", CP_U64);
    copy_list(self, file, "skipped", "run", CP_U32);
    copy_list(self, file, "skipped", "event", CP_U64);
    uint64_t count = 0;
    const char *const *reasons = cp_file_strings(file, "skipped/reason", &count, self->error);
    for (uint64_t i = 0; i < count; i++)
        if (!cp_make_room(&self->reasons, &self->reasons_room, self->skipped, sizeof *reasons, self->error))
            self->reasons[self->skipped++] = file_print(self->first, self->error, "%s", reasons[i]);
}

static void copy_file(merger *self, const cp_event_file *file) {
    self->events += file->events;
    copy_list(self, file->file, "events", "run", CP_U32);
    copy_list(self, file->file, "events", "event", CP_U64);
    for (const cp_file_table *table = file->tables; table < file->tables + file->count; table++) {
        const uint64_t *rows = table->offsets ? copy_offsets(self, file, table) : NULL;
        for (const cp_file_column *column = table->columns;
             column < table->columns + table->count && !self->error->status; column++)
            copy_column(self, file->file, table->name, *column,
                        column->column.flags & CP_SCALAR ? &self->events : rows);
    }
    copy_skipped(self, file->file);
    results_add(self->results, self->first, file->file, self->error);
}

static void end_targets(merger *self) {
    for (target *to = self->targets; to && !self->error->status; to = to->next) {
        const bool offsets = !to->expected && strcmp(to->column.name, "offsets") == 0;
        const uint64_t expected = offsets ? self->events + 1 : to->expected ? *to->expected : to->rows;
        if (to->rows == expected)
            append(self, to, NULL, 0);
        else if (to->rows)
            cp_error_set(self->error, CP_ERROR, "only some of the files have /%s", to->name);
    }
}

static void keep_target(CP_UNUSED void *in_the_pool) {}

uint64_t cp_join_event_files(const char *const *paths, uint32_t count, cp_draft *draft, cp_error *error) {
    static const char *const hashes[] = {"geometry_hash", "positions_hash"};
    cp_file *first = cp_file_open(paths[0], "events", error);
    merger self = {draft, first, .results = results_like(first, error), .error = error};
    for (uint32_t i = 0; i < count && self.results; i++) {
        const cp_event_file *file = cp_event_file_open(paths[i], error);
        if (file) {
            copy_file(&self, file);
            cp_file_close(file->file);
        }
    }
    end_targets(&self);
    for (const cp_result *sum = self.results; !error->status && sum && sum->name; sum++)
        cp_write_result(draft, sum, error);
    if (self.skipped)
        cp_write_strings(draft, "skipped/reason", self.reasons, self.skipped, error);
    for (size_t i = 0; i < CP_LENGTH(hashes); i++) {
        const char *hash = cp_file_attribute(first, "", hashes[i], error);
        if (hash)
            cp_write_attribute(draft, "", hashes[i], hash, error);
    }
    free(self.reasons);
    tdestroy(self.names, keep_target);
    cp_file_close(first);
    return self.events;
}
