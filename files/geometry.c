/* Loads and checks a geometry. */
#include "files/detector.h"
#include "files/file.h"
#include <calopipe/tools.h>

#include <calopipe/event_file.h>

#include <inttypes.h>
#include <libdeflate.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CELLS = 1 << 28, MOST_SAMPLINGS = 256 };

typedef struct loaded {
    cp_geometry geometry;
    cp_file *file; /* owns the arrays; NULL if the pool does */
    cp_host_pool pool;
    uint64_t links;
    char hash[CP_HASH_SIZE];
} loaded;

typedef struct array {
    const char *name;
    size_t field;
    cp_type type;
    const char *unit;
    bool optional;
} array;

#define CELLS(field, type, unit, optional) \
    { "cells/" #field, offsetof(cp_geometry, field), type, unit, optional }
#define LINKS(field, type) \
    { "neighbours/" #field, offsetof(cp_geometry, link_##field), type, "", false }

/* The largest come first, so that they are started first. */
static const array arrays[] = {LINKS(cell, CP_U32),
                               LINKS(kind, CP_U8),
                               LINKS(offsets, CP_U32),
                               CELLS(id, CP_U64, "", false),
                               CELLS(sampling, CP_U8, "", false),
                               CELLS(x, CP_F32, "mm", false),
                               CELLS(y, CP_F32, "mm", false),
                               CELLS(z, CP_F32, "mm", false),
                               CELLS(eta, CP_F32, "", false),
                               CELLS(phi, CP_F32, "rad", false),
                               CELLS(volume, CP_F32, "mm^3", true),
                               CELLS(deta, CP_F32, "", true),
                               CELLS(dphi, CP_F32, "rad", true),
                               CELLS(dr, CP_F32, "mm", true),
                               CELLS(dx, CP_F32, "mm", true),
                               CELLS(dy, CP_F32, "mm", true),
                               CELLS(dz, CP_F32, "mm", true),
                               CELLS(axis_x, CP_F32, "", true),
                               CELLS(axis_y, CP_F32, "", true),
                               CELLS(axis_z, CP_F32, "", true)};

void cp_geometry_hash(const uint64_t *id, uint32_t cells, char hash[CP_HASH_SIZE]) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the hash is of little-endian ids");
    snprintf(hash, CP_HASH_SIZE, "%" PRIu32 "-%08" PRIx32, cells, libdeflate_crc32(0, id, cells * sizeof *id));
}

static int refuse(const loaded *self, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);
static int refuse(const loaded *self, cp_error *error, const char *format, ...) {
    cp_host_pool pool = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *text = cp_pool_vprint(&pool, error, format, arguments);
    va_end(arguments);
    cp_error_set(error, CP_ERROR, "%s: %s", self->file ? cp_file_path(self->file) : "the program's geometry",
                 text ? text : "");
    cp_pool_free(&pool);
    return error->status;
}

static int count_rows(loaded *self, cp_error *error) {
    const cp_dataset *id = cp_file_dataset(self->file, "cells/id", error);
    const cp_dataset *links = cp_file_dataset(self->file, "neighbours/cell", error);
    if (!id || !links)
        return error->status;
    if (id->rows == 0 || id->rows > MOST_CELLS)
        return refuse(self, error, "/cells/id has %" PRIu64 " cells; the limits are 1 and %d", id->rows, MOST_CELLS);
    if (links->rows >= UINT32_MAX)
        return refuse(self, error, "/neighbours/cell has %" PRIu64 " links; the limit is %u", links->rows,
                      UINT32_MAX - 1);
    self->geometry.cells = (uint32_t)id->rows;
    self->links = links->rows;
    return CP_OK;
}

static int load_samplings(loaded *self, cp_error *error) {
    cp_geometry *geometry = &self->geometry;
    uint64_t names = 0, calorimeters = 0;
    geometry->sampling_name = cp_file_strings(self->file, "samplings/name", &names, error);
    geometry->calorimeter = cp_file_strings(self->file, "samplings/calorimeter", &calorimeters, error);
    if (names > MOST_SAMPLINGS)
        return refuse(self, error, "/samplings/name has %" PRIu64 " rows; the limit is %d", names, MOST_SAMPLINGS);
    if (calorimeters != names)
        return refuse(self, error, "/samplings/calorimeter has %" PRIu64 " rows, and /samplings/name %" PRIu64,
                      calorimeters, names);
    geometry->samplings = (uint32_t)names;
    return error->status;
}

static int check_values(const loaded *self, const array *column, const float *values, cp_error *error) {
    const bool may_be_infinite = column->field == offsetof(cp_geometry, eta);
    const bool angle = column->field == offsetof(cp_geometry, phi);
    for (uint32_t cell = 0; cell < self->geometry.cells; cell++)
        if (may_be_infinite ? isnan(values[cell]) : !isfinite(values[cell]))
            return refuse(self, error, "/%s is %g for cell %u; expected a finite number", column->name,
                          (double)values[cell], cell);
        else if (angle && fabsf(values[cell]) > 4 * (float)M_PI)
            return refuse(self, error, "/%s is %g for cell %u; expected radians, or the attribute unit = \"deg\"",
                          column->name, (double)values[cell], cell);
    return CP_OK;
}

static const void *get_array(const cp_geometry *geometry, const array *column) {
    return *(const void *const *)((const char *)geometry + column->field);
}

static uint64_t array_rows(const loaded *self, const array *column) {
    const size_t offsets = offsetof(cp_geometry, link_offsets);
    return column->field > offsets ? self->links : self->geometry.cells + (column->field == offsets);
}

static void set_array(loaded *self, const array *column, const void *values) {
    *(const void **)((char *)self + offsetof(loaded, geometry) + column->field) = values;
}

static int load_array(void *shared, uint64_t index, cp_error *error) {
    loaded *self = shared;
    const array *column = &arrays[index];
    if (column->optional && cp_file_entry(self->file, column->name, error) == CP_ENTRY_NONE)
        return error->status;
    const bool offsets = column->field == offsetof(cp_geometry, link_offsets),
               links = column->field > offsetof(cp_geometry, link_offsets);
    const cp_dataset *dataset =
        file_list_dataset(self->file, column->name, links ? self->links : self->geometry.cells + offsets,
                          links     ? "links"
                          : offsets ? "cells, and one more"
                                    : "cells",
                          error);
    if (!dataset)
        return error->status;
    const void *values =
        cp_dataset_load(dataset, column->type == CP_U64 ? cp_id_type(dataset) : column->type, column->unit, error);
    set_array(self, column, values);
    return values && column->type == CP_F32 ? check_values(self, column, values, error) : error->status;
}

static int compare_ids(const void *first, const void *second) {
    const uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* The first cell whose id is not above the one before it, or `cells`. */
static uint32_t end_of_ascent(const uint64_t *id, uint32_t cells) {
    uint32_t cell = 1;
    while (cell < cells && id[cell] > id[cell - 1])
        cell++;
    return cell;
}

static int check_cells(const loaded *self, cp_error *error) {
    const cp_geometry *geometry = &self->geometry;
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        if (geometry->sampling[cell] >= geometry->samplings)
            return refuse(self, error, "/cells/sampling is %u for cell %u, but /samplings has only %u rows",
                          geometry->sampling[cell], cell, geometry->samplings);
    if (end_of_ascent(geometry->id, geometry->cells) >= geometry->cells)
        return CP_OK;
    uint64_t *sorted = malloc(geometry->cells * sizeof *sorted);
    if (!sorted)
        return refuse(self, error, "there is not enough memory to check /cells/id");
    qsort(memcpy(sorted, geometry->id, geometry->cells * sizeof *sorted), geometry->cells, sizeof *sorted, compare_ids);
    const uint32_t repeat = end_of_ascent(sorted, geometry->cells);
    if (repeat < geometry->cells)
        refuse(self, error, "/cells/id has the id %" PRIu64 " twice", sorted[repeat]);
    free(sorted);
    return error->status;
}

static int check_offsets(const loaded *self, cp_error *error) {
    const uint32_t *offsets = self->geometry.link_offsets, cells = self->geometry.cells;
    for (uint32_t cell = 0; cell < cells; cell++)
        if (offsets[cell + 1] < offsets[cell])
            return refuse(self, error, "/neighbours/offsets runs backwards at cell %u", cell);
    if (offsets[0] != 0 || offsets[cells] != self->links)
        return refuse(self, error,
                      "/neighbours/offsets runs from %u to %u; expected 0 to %" PRIu64 ", the number of links",
                      offsets[0], offsets[cells], self->links);
    return CP_OK;
}

/* Checks the links, and closes them up over those that are dropped. `kinds` is zero for each cell, before and after. */
static int clean_links(const loaded *self, uint16_t *kinds, cp_error *error) {
    uint32_t *offsets = (uint32_t *)self->geometry.link_offsets, *to = (uint32_t *)self->geometry.link_cell;
    uint8_t *kind = (uint8_t *)self->geometry.link_kind;
    const uint32_t cells = self->geometry.cells;
    uint32_t kept = 0;
    for (uint32_t cell = 0, link = 0; cell < cells; cell++) {
        if (kept == link && cp_links_repeat(&self->geometry, cell)) { /* they are as clean as the ones before */
            kept = link = offsets[cell + 1];
            continue;
        }
        const uint32_t first = kept;
        for (const uint32_t end = offsets[cell + 1]; link < end; link++) {
            const uint32_t other = to[link], how = kind[link];
            if (other >= cells)
                return refuse(self, error, "/neighbours/cell links cell %u to cell %u, but there are only %u cells",
                              cell, other, cells);
            if (how >= CP_LINK_KINDS)
                return refuse(self, error,
                              "/neighbours/kind is %u for the link from cell %u to cell %u; expected 0 to %d", how,
                              cell, other, CP_LINK_KINDS - 1);
            if (other != cell && !(kinds[other] >> how & 1)) {
                kinds[other] |= 1u << how;
                to[kept] = other;
                kind[kept++] = (uint8_t)how;
            }
        }
        for (uint32_t i = first; i < kept; i++)
            kinds[to[i]] = 0;
        offsets[cell + 1] = kept;
    }
    return CP_OK;
}

static loaded *new_geometry(cp_error *error) {
    cp_host_pool pool = {0};
    loaded *self = cp_pool_alloc(&pool, 1, sizeof *self, error);
    if (self)
        self->pool = pool;
    return self;
}

/* Makes the checks that need all arrays, and hands the geometry over or frees it. */
static int complete(loaded *self, cp_geometry **geometry, cp_error *error) {
    *geometry = NULL;
    if (!self)
        return error->status;
    if (!error->status && !check_cells(self, error) && !check_offsets(self, error)) {
        cp_geometry_hash(self->geometry.id, self->geometry.cells, self->hash);
        self->geometry.hash = self->hash;
        uint16_t *kinds = cp_pool_alloc(&self->pool, self->geometry.cells, sizeof *kinds, error);
        if (kinds)
            clean_links(self, kinds, error);
    }
    if (error->status)
        geometry_free(&self->geometry);
    else
        *geometry = &self->geometry;
    return error->status;
}

int geometry_load(const char *path, uint32_t threads, cp_geometry **geometry, cp_error *error) {
    loaded *self = new_geometry(error);
    if (self && (self->file = cp_file_open(path, "geometry", error))) {
        self->file->pool.huge = true;
        count_rows(self, error);
        load_samplings(self, error);
        cp_run_tasks(load_array, self, CP_LENGTH(arrays), threads, error);
    }
    return complete(self, geometry, error);
}

static const char *const *copy_names(loaded *self, const char *const *names, uint64_t *digest, cp_error *error) {
    const char **copy = cp_pool_alloc(&self->pool, self->geometry.samplings + 1, sizeof *copy, error);
    for (uint32_t i = 0; copy && i < self->geometry.samplings; i++) {
        copy[i] = cp_pool_print(&self->pool, error, "%s", names[i]);
        *digest = cp_digest(*digest, names[i], strlen(names[i]));
    }
    return copy;
}

static void copy_array(loaded *self, const cp_geometry *given, const array *column, uint64_t *digest, cp_error *error) {
    const void *values = get_array(given, column);
    const uint64_t rows = array_rows(self, column);
    if (!values && rows && !column->optional)
        refuse(self, error, "/%s is missing", column->name);
    if (!values || error->status)
        return;
    *digest = cp_digest(*digest + column->field, values, rows * cp_type_size(column->type));
    values = cp_pool_copy(&self->pool, values, rows * cp_type_size(column->type), error);
    set_array(self, column, values);
    if (values && column->type == CP_F32)
        check_values(self, column, values, error);
}

int geometry_copy(const cp_geometry *given, cp_geometry **geometry, uint64_t *digest, cp_error *error) {
    loaded *self = new_geometry(error);
    if (self && (!given->cells || given->cells > MOST_CELLS || given->samplings > MOST_SAMPLINGS ||
                 !given->sampling_name || !given->calorimeter || !given->link_offsets))
        refuse(self, error, "it needs 1 to %d cells, up to %d samplings with their names, and the links' offsets",
               MOST_CELLS, MOST_SAMPLINGS);
    else if (self) {
        self->geometry = (cp_geometry){.cells = given->cells, .samplings = given->samplings};
        self->links = given->link_offsets[given->cells];
        self->geometry.sampling_name = copy_names(self, given->sampling_name, digest, error);
        self->geometry.calorimeter = copy_names(self, given->calorimeter, digest, error);
        for (size_t i = 0; i < CP_LENGTH(arrays); i++)
            copy_array(self, given, &arrays[i], digest, error);
    }
    return complete(self, geometry, error);
}

uint64_t geometry_bytes(const cp_geometry *geometry) {
    uint64_t bytes = 0;
    for (const array *column = arrays; geometry && column < arrays + CP_LENGTH(arrays); column++)
        bytes +=
            get_array(geometry, column) ? array_rows((const loaded *)geometry, column) * cp_type_size(column->type) : 0;
    return bytes;
}

void geometry_free(cp_geometry *geometry) {
    if (geometry) {
        cp_file_close(((loaded *)geometry)->file);
        cp_pool_free(&((loaded *)geometry)->pool);
    }
}
