/* Events from an embedding program, and products for it: a source and a consumer like any plugin's. */
#include "engine/callback.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A table that the program feeds or keeps. */
typedef struct own_table {
    const char *name;
    cp_schema schema;
    cp_table handle;
    struct own_table *next;
} own_table;

typedef struct pushed_event {
    uint32_t run;
    uint64_t number;
    const uint32_t *rows;
    const void *const *columns;
} pushed_event;

typedef struct kept_event {
    const char *skip_reason;
    cp_array *arrays; /* the columns of all kept tables */
} kept_event;

typedef struct cp_embedding {
    own_table *fed, *kept;
    uint32_t fed_columns, kept_columns;
    uint64_t first_position; /* of pushed[0] */
    pushed_event *pushed;
    kept_event *results;
    size_t pushed_count, pushed_room, result_count, result_room;
    cp_pool pushed_pool, result_pool;
} cp_embedding;

static own_table *add_table(cp_job *job, bool fed, const char *name, const char *function) {
    if (cp_job_expect(job, false, function) ||
        (!job->embedding && !(job->embedding = cp_pool_alloc(&job->pool, 1, sizeof *job->embedding, &job->error))))
        return NULL;
    own_table *table = cp_pool_alloc(&job->pool, 1, sizeof *table, &job->error);
    own_table **end = fed ? &job->embedding->fed : &job->embedding->kept;
    if (!table || !(table->name = cp_pool_print(&job->pool, &job->error, "%s", name)))
        return NULL;
    while (*end)
        end = &(*end)->next;
    return *end = table;
}

int cp_job_feed(cp_job *job, const char *name, const cp_schema *schema) {
    own_table *table = add_table(job, true, name, __func__);
    cp_column *columns =
        table ? cp_pool_copy(&job->pool, schema->columns, schema->count * sizeof *columns, &job->error) : NULL;
    if (!columns)
        return job->error.status;
    for (cp_column *column = columns; column < columns + schema->count; column++) {
        column->name = cp_pool_print(&job->pool, &job->error, "%s", column->name);
        column->unit = cp_pool_print(&job->pool, &job->error, "%s", column->unit ? column->unit : "");
        column->help = "";
    }
    table->schema = (cp_schema){columns, schema->count};
    job->embedding->fed_columns += schema->count;
    return job->error.status;
}

int cp_job_keep(cp_job *job, const char *name) {
    add_table(job, false, name, __func__);
    return job->error.status;
}

static void forget_finished_events(cp_job *job) {
    cp_embedding *own = job->embedding;
    if (job->position == own->first_position + own->pushed_count) {
        own->first_position = job->position;
        own->pushed_count = 0;
        cp_pool_free(&own->pushed_pool);
    }
}

static int check_columns(cp_job *job, const uint32_t *rows, const void *const *columns) {
    CP_EACH (own_table, table, job->embedding->fed) {
        for (const cp_column *column = table->schema.columns; column < table->schema.columns + table->schema.count;
             column++)
            if (!*columns++ && (*rows || column->flags & CP_SCALAR))
                return cp_error_set(&job->error, CP_ERROR, "cp_job_push got NULL for %s.%s", table->name, column->name);
        rows++;
    }
    return CP_OK;
}

int cp_job_push(cp_job *job, uint32_t run, uint64_t number, const uint32_t *rows, const void *const *columns) {
    cp_embedding *own = job->embedding;
    if (cp_job_expect(job, true, __func__))
        return job->error.status;
    if (!own || !own->fed)
        return cp_error_set(&job->error, CP_ERROR, "cp_job_push needs a table from cp_job_feed");
    forget_finished_events(job);
    const pushed_event event = {
        run, number, cp_pool_copy(&own->pushed_pool, rows, job->filled_tables * sizeof *rows, &job->error),
        cp_pool_copy(&own->pushed_pool, columns, own->fed_columns * sizeof *columns, &job->error)};
    if (!job->error.status && !check_columns(job, rows, columns) &&
        !cp_make_room(&own->pushed, &own->pushed_room, own->pushed_count, sizeof event, &job->error))
        own->pushed[own->pushed_count++] = event;
    return job->error.status;
}

void cp_embedding_begin_run(cp_job *job) {
    cp_embedding *own = job->embedding;
    if (!own)
        return;
    own->result_count = 0;
    cp_pool_free(&own->result_pool);
    if (own->fed)
        job->end = own->first_position + own->pushed_count;
}

void cp_embedding_free(cp_job *job) {
    cp_embedding *own = job->embedding;
    if (!own)
        return;
    free(own->pushed);
    free(own->results);
    cp_pool_free(&own->pushed_pool);
    cp_pool_free(&own->result_pool);
}

static cp_embedding *embedding_of(const cp_context *context) {
    return context->step->job->embedding;
}

static int declare_fed(CP_UNUSED void *state, cp_context *context) {
    CP_EACH (own_table, table, embedding_of(context)->fed) {
        const cp_port port = {.role = CP_ROLE_PRODUCT, .suffix = "", .fallback = table->name, .schema = &table->schema};
        if (cp_declare(context, &port, &table->handle))
            return CP_ERROR;
    }
    return CP_OK;
}

static int claim(CP_UNUSED void *state, cp_context *context, uint64_t position) {
    const cp_embedding *own = embedding_of(context);
    for (size_t i = position - own->first_position; i < own->pushed_count; i++)
        if (!cp_claim_event(context, own->pushed[i].run, own->pushed[i].number, own->pushed[i].rows))
            break;
    return CP_OK;
}

static cp_array view_column(cp_event event, const own_table *table, uint32_t index) {
    const cp_column *column = &table->schema.columns[index];
    const void *data = cp_column_data(event, table->handle, index);
    const uint32_t rows = !data ? 0 : column->flags & CP_SCALAR ? 1 : cp_rows(event, table->handle);
    return (cp_array){data, rows, column->width, column->type};
}

static size_t array_bytes(const cp_array *array) {
    return (size_t)array->rows * array->width * cp_type_size(array->type);
}

static int fill(CP_UNUSED const void *state, cp_context *context, uint32_t first, uint32_t count) {
    const cp_embedding *own = embedding_of(context);
    for (uint32_t index = first; index < first + count; index++) {
        const cp_event event = cp_host_event(context, index);
        const void *const *from = own->pushed[cp_event_position(event) - own->first_position].columns;
        CP_EACH (own_table, table, own->fed)
            for (uint32_t i = 0; i < table->schema.count; i++, from++) {
                const cp_array to = view_column(event, table, i);
                if (to.rows)
                    memcpy((void *)to.data, *from, array_bytes(&to));
            }
    }
    return CP_OK;
}

static int open_kept(CP_UNUSED void *state, cp_context *context) {
    cp_embedding *own = embedding_of(context);
    CP_EACH (own_table, table, own->kept) {
        if (cp_open_table(context, NULL, table->name, 0, &table->handle))
            return CP_ERROR;
        table->schema = *cp_get_schema(context, table->handle);
        own->kept_columns += table->schema.count;
    }
    return CP_OK;
}

static int keep_event(cp_context *context, uint32_t index) {
    cp_embedding *own = embedding_of(context);
    cp_pool *pool = &own->result_pool;
    const char *reason = cp_skip_reason(context, index);
    cp_array *array = cp_pool_alloc(pool, own->kept_columns, sizeof *array, context->error);
    if (!array || cp_make_room(&own->results, &own->result_room, own->result_count, sizeof(kept_event), context->error))
        return CP_ERROR;
    own->results[own->result_count++] =
        (kept_event){reason ? cp_pool_print(pool, context->error, "%s", reason) : NULL, array};
    CP_EACH (own_table, table, own->kept)
        for (uint32_t i = 0; i < table->schema.count; i++, array++) {
            *array = view_column(cp_host_event(context, index), table, i);
            array->rows = reason ? 0 : array->rows;
            array->data = cp_pool_copy(pool, array->data, array_bytes(array), context->error);
        }
    return context->error->status;
}

static int consume(CP_UNUSED void *state, cp_context *context, CP_UNUSED void *packed) {
    for (uint32_t index = 0; index < cp_batch_events(context); index++)
        if (keep_event(context, index))
            return CP_ERROR;
    return CP_OK;
}

static const cp_param no_params[] = {CP_PARAMS_END};
static const cp_port no_ports[] = {CP_PORTS_END};
static const char *const no_errors[] = {NULL};
#define EMBEDDED_HEAD(title) .name = (title), .params = no_params, .ports = no_ports, .errors = no_errors

const cp_module *cp_embedded_source(const cp_job *job) {
    static const cp_module module = {EMBEDDED_HEAD("cp_job_feed"), .configure = declare_fed, .claim = claim,
                                     .fill = fill};
    return job->embedding && job->embedding->fed ? &module : NULL;
}

const cp_module *cp_embedded_consumer(const cp_job *job) {
    static const cp_module module = {EMBEDDED_HEAD("cp_job_keep"), .configure = open_kept, .consume = consume};
    return job->embedding ? &module : NULL;
}

int cp_job_column(cp_job *job, uint64_t event, const char *name, const char *column, cp_array *array) {
    const cp_embedding *own = job->embedding;
    *array = (cp_array){0};
    if (job->error.status)
        return job->error.status;
    if (!own || event >= own->result_count)
        return cp_error_set(&job->error, CP_ERROR,
                            "cp_job_column asks for event %" PRIu64 ", but the last run kept %zu", event,
                            own ? own->result_count : 0);
    const cp_array *next = own->results[event].arrays;
    CP_EACH (own_table, table, own->kept)
        for (uint32_t i = 0; i < table->schema.count; i++, next++)
            if (strcmp(table->name, name) == 0 && strcmp(table->schema.columns[i].name, column) == 0) {
                *array = *next;
                return CP_OK;
            }
    return cp_error_set(&job->error, CP_ERROR, "cp_job_column asks for %s.%s, which no table of cp_job_keep has", name,
                        column);
}

const char *cp_job_skip_reason(const cp_job *job, uint64_t event) {
    const cp_embedding *own = job->embedding;
    return own && event < own->result_count ? own->results[event].skip_reason : NULL;
}
