/* Finds the conditions that hold for a run, and reads their tables. */
#include "files/detector.h"
#include "files/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_NAME = 512 };

typedef struct conditions_file {
    cp_file *file;
    uint64_t intervals;
    const uint32_t *first_run, *last_run; /* `last_run` may be NULL */
} conditions_file;

struct conditions_files {
    const cp_geometry *geometry;
    uint32_t count;
    conditions_file files[];
};

static int load_intervals(conditions_file *self, cp_error *error) {
    const cp_dataset *first = cp_file_dataset(self->file, "intervals/first_run", error);
    if (!first)
        return error->status;
    self->intervals = first->rows;
    if (!first->rows || first->width != 1)
        return cp_file_fail(self->file, error, "/intervals/first_run is not a list of at least one run");
    self->first_run = cp_dataset_load(first, CP_U32, "", error);
    if (cp_file_entry(self->file, "intervals/last_run", error))
        self->last_run = cp_dataset_load(
            file_list_dataset(self->file, "intervals/last_run", first->rows, "intervals", error), CP_U32, "", error);
    for (uint64_t i = 0; i < self->intervals && !error->status; i++)
        if (i && self->first_run[i] <= self->first_run[i - 1])
            cp_file_fail(self->file, error, "/intervals/first_run has %u after %u; it must ascend", self->first_run[i],
                         self->first_run[i - 1]);
        else if (self->last_run && self->last_run[i] < self->first_run[i])
            cp_file_fail(self->file, error,
                         "/intervals/last_run ends the interval from run %u at run %u, before it begins",
                         self->first_run[i], self->last_run[i]);
    return error->status;
}

int conditions_open(const char *const *paths, uint32_t count, const cp_geometry *geometry, conditions_files **files,
                    cp_error *error) {
    conditions_files *self = *files = calloc(1, sizeof *self + count * sizeof *self->files);
    if (!self)
        return cp_error_set(error, CP_ERROR, "there is not enough memory to open the conditions");
    self->geometry = geometry;
    for (; self->count < count && !error->status; self->count++) {
        conditions_file *next = &self->files[self->count];
        next->file = cp_file_open(paths[self->count], "conditions", error);
        if (next->file && geometry)
            cp_file_check_hash(next->file, geometry, error);
        load_intervals(next, error);
    }
    if (error->status) {
        conditions_close(self);
        *files = NULL;
    }
    return error->status;
}

void conditions_close(conditions_files *files) {
    for (uint32_t i = 0; files && i < files->count; i++)
        cp_file_close(files->files[i].file);
    free(files);
}

/* Returns the row of the interval that holds the run, and narrows `interval` to it. */
static uint64_t find_interval(const conditions_file *self, uint32_t run, run_interval *interval, cp_error *error) {
    uint64_t after = 0;
    for (uint64_t high = self->intervals; after < high;) {
        const uint64_t middle = (after + high) / 2;
        if (self->first_run[middle] <= run)
            after = middle + 1;
        else
            high = middle;
    }
    if (after == 0) {
        cp_file_fail(self->file, error,
                     "run %u is before the first interval of /intervals/first_run, which begins at run %u", run,
                     self->first_run[0]);
        return 0;
    }
    uint32_t last = after < self->intervals ? self->first_run[after] - 1 : UINT32_MAX;
    if (self->last_run)
        last = MIN(last, self->last_run[after - 1]);
    if (run > last)
        cp_file_fail(self->file, error,
                     "run %u is in no interval: /intervals/last_run ends the one before it at run %u", run, last);
    interval->first_run = MAX(interval->first_run, self->first_run[after - 1]);
    interval->last_run = MIN(interval->last_run, last);
    return after - 1;
}

uint32_t conditions_first_run(const conditions_files *files) {
    uint32_t run = 0;
    for (uint32_t i = 0; i < files->count; i++)
        run = MAX(run, files->files[i].first_run[0]);
    return run;
}

int conditions_interval(const conditions_files *files, uint32_t run, run_interval *interval, cp_error *error) {
    *interval = (run_interval){0, UINT32_MAX};
    for (uint32_t i = 0; i < files->count; i++)
        find_interval(&files->files[i], run, interval, error);
    return error->status;
}

/* The last file that has the table, or that fails to say; `path` gets the table's name in it. */
static const conditions_file *find_table(const conditions_files *files, const char *name, char path[LONGEST_NAME],
                                         cp_error *error) {
    snprintf(path, LONGEST_NAME, "%s%s", strchr(name, '/') ? "" : "cells/", name + (*name == '/'));
    for (uint32_t i = files->count; i--;)
        if (cp_file_entry(files->files[i].file, path, error) == CP_ENTRY_DATASET || error->status)
            return &files->files[i];
    return NULL;
}

bool conditions_has(const conditions_files *files, const char *name) {
    char path[LONGEST_NAME];
    cp_error error = {0}; /* reading the table reports it */
    return find_table(files, name, path, &error) != NULL;
}

static int check_shape(const conditions_file *self, const cp_dataset *table, const cp_geometry *geometry,
                       cp_error *error) {
    const bool by_cell = strncmp(table->name, "cells/", strlen("cells/")) == 0;
    if (table->rank < 1u + by_cell || table->rows != self->intervals)
        return cp_file_fail(self->file, error,
                            "/%s has %u dimensions and %" PRIu64 " rows; expected the shape [%" PRIu64
                            ", %s] or [%" PRIu64 ", %s, k], with a row for each interval",
                            table->name, table->rank, table->rows, self->intervals, by_cell ? "cells" : "n",
                            self->intervals, by_cell ? "cells" : "n");
    if (by_cell && geometry && table->shape[1] != geometry->cells)
        return cp_file_fail(self->file, error,
                            "/%s is for another geometry: it has %" PRIu64 " cells, and the job's has %u", table->name,
                            table->shape[1], geometry->cells);
    if (table->width > UINT32_MAX)
        return cp_file_fail(self->file, error, "/%s has %" PRIu64 " numbers for each interval; the limit is %u",
                            table->name, table->width, UINT32_MAX);
    return CP_OK;
}

int conditions_read(const conditions_files *files, const char *name, uint32_t run, cp_type type, cp_host_pool *pool,
                    cp_conditions *table, cp_error *error) {
    char path[LONGEST_NAME];
    *table = (cp_conditions){0};
    const conditions_file *self = find_table(files, name, path, error);
    if (!self)
        return files->count
                   ? cp_file_fail(files->files[0].file, error, "there is no dataset /%s%s", path,
                                  files->count > 1 ? " here or in the job's other conditions files" : "")
                   : cp_error_set(error, CP_BAD_JOB,
                                  "the conditions table /%s is needed, but job.conditions names no file", path);
    run_interval interval = {0, UINT32_MAX};
    const uint64_t row = find_interval(self, run, &interval, error);
    const cp_dataset *dataset = cp_file_dataset(self->file, path, error);
    if (!dataset)
        return error->status;
    const char *unit = strcmp(path, "cells/noise") == 0 ? "MeV" : cp_standard_unit(dataset->unit);
    if (check_shape(self, dataset, files->geometry, error) || cp_dataset_read(dataset, 0, 0, type, unit, NULL, error))
        return error->status;

    void *data = cp_pool_alloc(pool, dataset->width, cp_type_size(type), error);
    const uint32_t rows = dataset->rank > 1 ? (uint32_t)dataset->shape[1] : 1;
    *table = (cp_conditions){data, rows, (uint32_t)(dataset->width / rows)};
    return cp_dataset_read(dataset, row, 1, type, unit, data, error);
}
