/* A cp_events that owns its memory, and needs nothing of its job. */
#ifndef API_RESULT_H
#define API_RESULT_H

#include "engine/device.h"

#include <calopipe/calopipe.h>
#include <stdatomic.h>

/* The names and schemas of the kept tables, which all results of a session share. */
typedef struct result_shape {
    atomic_uint users;
    cp_table_data *tables;
    uint32_t count;
    cp_host_pool pool;
} result_shape;

/* With one user, and room for that many tables. NULL on failure. */
result_shape *shape_new(uint32_t tables, cp_error *error);
/* Adds a copy of a table's name and schema. */
void shape_add(result_shape *shape, const char *name, const cp_schema *schema, cp_error *error);
/* Takes NULL too. */
void shape_release(result_shape *shape);

typedef struct result {
    cp_events events; /* first, so that the caller's pointer leads back here */
    result_shape *shape;
    uint64_t *positions;
    device device;
    memory_block block; /* of all columns */
    cp_host_pool pool;
    struct result *next;
} result;

/* A result of `count` events, with no tables if `shape` is NULL. Its numbers, offsets and reasons are zero. NULL on
 * failure. With `where` the CPU, its columns will be on the host. */
result *result_new(result_shape *shape, uint64_t count, const device *where, cp_error *error);
/* Once the offsets are written: finds room for each column whose pointer is not NULL. */
int result_place_columns(result *made, cp_error *error);

/* The bytes of a column for the events from `first` up to `end`. */
static inline size_t result_bytes(const cp_table_data *table, uint32_t column, uint64_t first, uint64_t end) {
    const cp_column *declared = &table->schema.columns[column];
    const uint64_t rows = declared->flags & CP_SCALAR ? end - first : table->offsets[end] - table->offsets[first];
    return rows * declared->width * cp_type_size(declared->type);
}

#endif
