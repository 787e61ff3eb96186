/* The calls that run events. */
#include "api/exchange.h"
#include "api/result.h"

#include <inttypes.h>
#include <string.h>

static void note_failure(cp_job *job) {
    job_run *run = &job->session.run;
    pthread_mutex_lock(&run->queue.lock);
    const cp_error failure = run->queue.failure;
    pthread_mutex_unlock(&run->queue.lock);
    pthread_mutex_lock(&job->lock);
    if (!cp_error_pass(&job->lasting, &failure) && job->owner.stopping)
        cp_error_set(&job->lasting, CP_ERROR, "the job was stopped");
    pthread_mutex_unlock(&job->lock);
}

static int serve(cp_job *job, request *asked, uint64_t count, cp_events **result, cp_error *error) {
    job_session *session = &job->session;
    if (asked->location == CP_ON_DEVICE && !session->device->calls->own_memory)
        return cp_error_set(error, CP_ERROR, "the job runs on the CPU, so its columns cannot be on a device");
    asked->wants_tables = result != NULL;
    run_ticket ticket = {count, asked, error,
                         .results = asked->location == CP_ON_DEVICE ? RESULTS_ON_DEVICE : RESULTS_ON_HOST};
    if (run_events(&session->run, &ticket))
        note_failure(job);
    if (session->settings.on_error == ON_ERROR_STOP)
        refuse_skipped(asked, error);
    return join_pieces(session, asked, result, error);
}

static int expect_source(cp_job *job, bool fed, const char *function, cp_error *error) {
    if (!job_expect(job, true, function, error) && fed != (job->order.fed != NULL))
        cp_error_set(error, CP_ERROR, fed ? "%s needs a table from cp_job_feed" : "%s needs a job that is not fed",
                     function);
    return error->status;
}

/* Run 0 would silently get the conditions of some other time. */
static int expect_runs(cp_job *job, const cp_events *events, cp_error *error) {
    const detector *place = &job->site.detector;
    run_interval interval;
    if (!events->run && (place->interval(place->user, 0, &interval, error) || interval.last_run != UINT32_MAX)) {
        error->status = CP_OK;
        cp_error_set(error, CP_ERROR, "the conditions depend on the run, but the events have none; give their `run`");
    }
    return error->status;
}

int cp_job_process(cp_job *job, const cp_events *events, cp_events **result, cp_error *error) {
    IN_OWN_MANNERS;
    const device *where = job->session.device;
    error->status = CP_OK;
    if (result)
        *result = NULL;
    if (expect_source(job, true, __func__, error) || check_events(job->order.fed, events, error) ||
        expect_runs(job, events, error) ||
        (events->location == CP_ON_DEVICE && where->calls->own_memory &&
         where->calls->await(where, events->event, events->stream, error)))
        return error->status;
    return serve(job, &(request){events, .location = events->location}, events->count, result, error);
}

int cp_job_take(cp_job *job, uint64_t count, cp_location location, cp_events **result, cp_error *error) {
    IN_OWN_MANNERS;
    error->status = CP_OK;
    if (result)
        *result = NULL;
    if (!expect_source(job, false, __func__, error) && result && !job->order.kept)
        cp_error_set(error, CP_ERROR, "cp_job_take needs a table from cp_job_keep for its result");
    return error->status ? error->status : serve(job, &(request){.location = location}, count, result, error);
}

/* One event, as whole tables of one event each. */
static cp_events as_events(const own_table *fed, const uint32_t *rows, const void *const *columns, cp_host_pool *pool,
                           cp_error *error) {
    uint32_t count = 0;
    EACH (const own_table, table, fed)
        count++;
    cp_table_data *tables = cp_pool_alloc(pool, count, sizeof *tables, error), *next = tables;
    for (const own_table *table = fed; tables && table; columns += table->schema.count, table = table->next) {
        const uint64_t offsets[] = {0, *rows++};
        *next++ = (cp_table_data){cp_pool_copy(pool, offsets, sizeof offsets, error),
                                  .columns = cp_pool_copy(pool, columns, table->schema.count * sizeof *columns, error)};
    }
    return (cp_events){1, tables, .table_count = count};
}

int cp_job_push(cp_job *job, uint32_t run, uint64_t number, const uint32_t *rows, const void *const *columns) {
    job_pushes *pushes = &job->pushes;
    cp_error error;
    error.status = CP_OK;
    if (expect_source(job, true, __func__, &error))
        return job_answer(job, &error);
    cp_events event = as_events(job->order.fed, rows, columns, &pushes->pool, &error);
    event.run = cp_pool_copy(&pushes->pool, &run, sizeof run, &error);
    event.number = cp_pool_copy(&pushes->pool, &number, sizeof number, &error);
    if (!error.status && !check_events(job->order.fed, &event, &error) &&
        !cp_make_room(&pushes->events, &pushes->room, pushes->count, sizeof event, &error))
        pushes->events[pushes->count++] = event;
    return job_answer(job, &error);
}

/* A shard or the rest of a resumed job may well have no good event. Their outputs check the whole. */
static void check_events_were_taken(const job_run *run, cp_error *error) {
    const cp_selection *taken = &run->selection;
    if (taken->shards > 1 || run->resumed)
        return;
    if (!run->counts.events && taken->only)
        cp_error_set(error, CP_ERROR, "the input has no event %" PRIu64 " in run %" PRIu64, taken->only_number,
                     taken->only_run);
    else if (!run->counts.events && taken->skip && taken->events && !run->counted)
        cp_error_set(error, CP_ERROR, "--skip %" PRIu64 " takes none of the input's events", taken->skip);
    else if (run->counts.events && run->counts.skipped == run->counts.events)
        cp_error_set(error, CP_ERROR, "job.on_error left out all %" PRIu64 " events", run->counts.events);
}

int cp_job_run(cp_job *job) {
    IN_OWN_MANNERS;
    job_pushes *pushes = &job->pushes;
    cp_error error = {0};
    if (job_expect(job, true, __func__, &error))
        return job_answer(job, &error);
    cp_events_release(pushes->result);
    pushes->result = NULL;
    serve(job, &(request){pushes->events, .one_by_one = true}, job->order.fed ? pushes->count : UINT64_MAX,
          job->order.fed || job->order.kept ? &pushes->result : NULL, &error);
    pushes->count = 0;
    cp_pool_free(&pushes->pool);
    if (!error.status && !job->order.fed)
        check_events_were_taken(&job->session.run, &job->lasting);
    cp_error_pass(&error, &job->lasting);
    return job_answer(job, &error);
}

static cp_array array_of(const cp_events *events, const cp_table_data *table, uint32_t index, uint64_t event) {
    const cp_column *column = &table->schema.columns[index];
    const char *data = table->columns[index];
    const uint64_t rows = column->flags & CP_SCALAR ? 1 : table->offsets[event + 1] - table->offsets[event];
    return (cp_array){data ? data + result_bytes(table, index, 0, event) : NULL,
                      data && !events->skip_reasons[event] ? (uint32_t)rows : 0, column->width, column->type};
}

int cp_job_column(cp_job *job, uint64_t event, const char *table, const char *column, cp_array *array) {
    const cp_events *events = job->pushes.result;
    cp_error error;
    error.status = CP_OK;
    *array = (cp_array){0};
    if (!cp_error_pass(&error, &job->lasting) && (!events || event >= events->count))
        cp_error_set(&error, CP_ERROR, "cp_job_column asks for event %" PRIu64 ", but the last run kept %" PRIu64,
                     event, events ? events->count : 0);
    for (uint32_t t = 0; events && !error.status && t < events->table_count; t++)
        for (uint32_t i = 0; strcmp(events->tables[t].name, table) == 0 && i < events->tables[t].schema.count; i++)
            if (strcmp(events->tables[t].schema.columns[i].name, column) == 0) {
                *array = array_of(events, &events->tables[t], i, event);
                return CP_OK;
            }
    cp_error_set(&error, CP_ERROR, "cp_job_column asks for %s.%s, which no table of cp_job_keep has", table, column);
    return job_answer(job, &error);
}

const char *cp_job_skip_reason(const cp_job *job, uint64_t event) {
    const cp_events *events = job->pushes.result;
    return events && event < events->count ? events->skip_reasons[event] : NULL;
}
