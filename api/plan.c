/* The memory that a job needs. */
#include "api/job.h"
#include "devices/devices.h"
#include "files/detector.h"

/* A job that is only checked builds its kernels' constants on the host, once, to count them. */
static uint64_t count_constants(cp_job *job, cp_error *error) {
    job_session *session = &job->session;
    const detector *place = &job->site.detector;
    const constants_order order = {&session->chain, &cpu_device, (uint32_t)session->settings.threads,
                                   .kernels_only = true};
    run_interval interval;
    prepared_states *states;
    if (session->stage != STAGE_CHECKED)
        return constants_bytes(&session->chain);
    if (!session->constant_bytes && !constants_set_up(&order, error) &&
        !place->interval(place->user, site_first_run(&job->site), &interval, &(cp_error){0}))
        constants_for(&order, interval, &states, error);
    session->constant_bytes = cp_most(session->constant_bytes, constants_bytes(&session->chain));
    constants_release(&session->chain);
    return session->constant_bytes;
}

int cp_job_plan(cp_job *job, const cp_plan_info **plan) {
    IN_OWN_MANNERS;
    job_session *session = &job->session;
    const job_chain *chain = &session->chain;
    cp_error error = {0};
    *plan = NULL;
    if (expect_wired(job, __func__, &error))
        return job_answer(job, &error);
    const plan_terms terms = terms_for(chain, session->device, &session->settings);
    const uint64_t batch = (uint64_t)session->settings.batch;
    memory_plan *made = NULL;
    uint64_t *bytes = cp_pool_alloc(&session->pool, chain->extent_count, sizeof *bytes, &error);
    if (!bytes || plan_make(&terms, NULL, &made, &error))
        return job_answer(job, &error);
    EACH (const chain_table, table, chain->tables)
        bytes[table->extent - 1] = table_bytes(made, table);
    const cp_plan_info info = {
        terms.device->own_memory,
        cp_pool_copy(&session->pool, made->capacity + 1, (chain->extent_count - 1) * sizeof(uint32_t), &error),
        bytes,
        made->bytes,
        made->unshared_bytes,
        terms.habits.memory_limit,
        plan_batch(made, batch),
        geometry_bytes(chain->detector->geometry),
        count_constants(job, &error)};
    *plan = error.status ? NULL : cp_pool_copy(&session->pool, &info, sizeof info, &error);
    if (!plan_check(made, 1, "a typical event", &error) && batch)
        plan_check(made, batch, "a batch", &error);
    plan_release(made);
    return job_answer(job, &error);
}
