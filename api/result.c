#include "api/result.h"

enum { ALIGNMENT = 256 /* what DLPack asks for */ };

result_shape *shape_new(uint32_t tables, cp_error *error) {
    cp_host_pool pool = {0};
    result_shape *shape = cp_pool_alloc(&pool, 1, sizeof *shape + tables * sizeof(cp_table_data), error);
    if (shape)
        *shape = (result_shape){1, (cp_table_data *)(shape + 1), 0, pool};
    return shape;
}

void shape_add(result_shape *shape, const char *name, const cp_schema *schema, cp_error *error) {
    cp_host_pool *pool = &shape->pool;
    cp_column *columns = cp_pool_copy(pool, schema->columns, schema->count * sizeof *columns, error);
    for (cp_column *column = columns; columns && column < columns + schema->count; column++) {
        column->name = cp_pool_print(pool, error, "%s", column->name);
        column->unit = cp_pool_print(pool, error, "%s", column->unit);
        column->help = cp_pool_print(pool, error, "%s", column->help);
    }
    shape->tables[shape->count++] =
        (cp_table_data){NULL, NULL, cp_pool_print(pool, error, "%s", name), {columns, schema->count}};
}

void shape_release(result_shape *shape) {
    if (shape && --shape->users == 0)
        cp_pool_free(&shape->pool);
}

result *result_new(result_shape *shape, uint64_t count, const device *where, cp_error *error) {
    const uint32_t tables = shape ? shape->count : 0;
    cp_host_pool pool = {0};
    result *made = cp_pool_alloc(&pool, 1, sizeof *made, error);
    if (!made)
        return NULL;
    cp_table_data *data = cp_pool_alloc(&pool, tables, sizeof *data, error);
    for (uint32_t t = 0; data && t < tables; t++) {
        data[t] = shape->tables[t];
        data[t].offsets = cp_pool_alloc(&pool, count + 1, sizeof(uint64_t), error);
        data[t].columns = cp_pool_alloc(&pool, data[t].schema.count, sizeof(void *), error);
    }
    if ((made->shape = shape))
        shape->users++;
    made->events = (cp_events){count,
                               data,
                               tables,
                               cp_pool_alloc(&pool, count, sizeof(uint32_t), error),
                               cp_pool_alloc(&pool, count, sizeof(uint64_t), error),
                               where->calls->own_memory ? CP_ON_DEVICE : CP_ON_HOST,
                               .skip_reasons = cp_pool_alloc(&pool, count, sizeof(char *), error)};
    made->positions = cp_pool_alloc(&pool, count, sizeof(uint64_t), error);
    made->device = *where;
    made->pool = pool;
    if (!error->status)
        return made;
    cp_events_release(&made->events);
    return NULL;
}

/* Returns the bytes of all columns, and places them if there is `data`. */
static size_t place(const cp_events *events, char *data) {
    size_t bytes = 0;
    for (const cp_table_data *table = events->tables; table < events->tables + events->table_count; table++)
        for (uint32_t i = 0; i < table->schema.count; i++) {
            if (!table->columns[i])
                continue;
            if (data)
                ((const void **)table->columns)[i] = data + bytes;
            bytes += cp_round_up(cp_most(1, result_bytes(table, i, 0, events->count)), ALIGNMENT);
        }
    return bytes;
}

int result_place_columns(result *made, cp_error *error) {
    if (!block_reserve(&made->block, &made->device, RESULT_MEMORY, place(&made->events, NULL), error))
        place(&made->events, made->block.data);
    return error->status;
}

void cp_events_release(cp_events *result) {
    struct result *own = (struct result *)result;
    if (own) {
        shape_release(own->shape);
        block_free(&own->block);
        cp_pool_free(&own->pool);
    }
}
