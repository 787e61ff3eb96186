#include "api/result.h"

enum { ALIGNMENT = 256 /* what DLPack asks for */ };

static void copy_table(cp_table_data *table, const cp_table_data *like, uint64_t count, cp_host_pool *pool,
                       cp_error *error) {
    const uint32_t width = like->schema.count;
    cp_column *columns = cp_pool_copy(pool, like->schema.columns, width * sizeof *columns, error);
    for (uint32_t i = 0; columns && i < width; i++) {
        columns[i].name = cp_pool_print(pool, error, "%s", columns[i].name);
        columns[i].unit = *columns[i].unit ? cp_pool_print(pool, error, "%s", columns[i].unit) : "";
        columns[i].help = "";
    }
    *table = (cp_table_data){cp_pool_alloc(pool, count + 1, sizeof(uint64_t), error),
                             cp_pool_alloc(pool, width, sizeof(void *), error),
                             cp_pool_print(pool, error, "%s", like->name),
                             {columns, width}};
}

result *result_new(const cp_table_data *like, uint32_t tables, uint64_t count, const device *where, cp_error *error) {
    cp_host_pool pool = {0};
    result *made = cp_pool_alloc(&pool, 1, sizeof *made, error);
    if (!made)
        return NULL;
    cp_table_data *data = cp_pool_alloc(&pool, tables, sizeof *data, error);
    for (uint32_t t = 0; data && t < tables; t++)
        copy_table(&data[t], &like[t], count, &pool, error);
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
        block_free(&own->block);
        cp_pool_free(&own->pool);
    }
}
