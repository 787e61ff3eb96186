/* A cp_events that owns its memory, and needs nothing of its job. */
#ifndef API_RESULT_H
#define API_RESULT_H

#include "engine/device.h"

#include <calopipe/calopipe.h>

typedef struct result {
    cp_events events; /* first, so that the caller's pointer leads back here */
    uint64_t *positions;
    device device;
    memory_block block; /* of all columns */
    cp_host_pool pool;
    struct result *next;
} result;

/* A result of `count` events with the names and columns of `like`. Its numbers, offsets and reasons are zero. NULL on
 * failure. With `where` the CPU, its columns will be on the host. */
result *result_new(const cp_table_data *like, uint32_t tables, uint64_t count, const device *where, cp_error *error);
/* Once the offsets are written: finds room for each column whose pointer is not NULL. */
int result_place_columns(result *made, cp_error *error);

/* The bytes of a column for the events from `first` up to `end`. */
static inline size_t result_bytes(const cp_table_data *table, uint32_t column, uint64_t first, uint64_t end) {
    const cp_column *declared = &table->schema.columns[column];
    const uint64_t rows = declared->flags & CP_SCALAR ? end - first : table->offsets[end] - table->offsets[first];
    return rows * declared->width * cp_type_size(declared->type);
}

#endif
