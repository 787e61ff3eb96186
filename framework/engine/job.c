/* The life of a job: open, start, run, finish and close. */
#include "engine/callback.h"
#include "engine/loop.h"

#include <inttypes.h>
#include <stdlib.h>

static cp_job *new_job(void) {
    cp_job *job = calloc(1, sizeof *job);
    if (job) {
        job->selection = (cp_selection){.events = UINT64_MAX, .shards = 1};
        pthread_mutex_init(&job->lock, NULL);
        pthread_mutex_init(&job->spare_lock, NULL);
    }
    return job;
}

int cp_job_open(const char *path, const char *const *overrides, cp_job **opened) {
    cp_job *job = *opened = new_job();
    if (!job)
        return CP_ERROR;
    cp_config_read(path, &job->config, &job->error);
    for (; overrides && *overrides && !job->error.status; overrides++)
        cp_config_override(job->config, *overrides, &job->error);
    return job->error.status;
}

void cp_job_on_warning(cp_job *job, void (*warn)(void *user, const char *text), void *user) {
    job->warn = warn;
    job->warn_user = user;
}

int cp_job_expect(cp_job *job, bool started, const char *function) {
    if (job->started != started || job->finished)
        cp_error_set(&job->error, CP_ERROR, "%s was called %s", function,
                     job->finished ? "after cp_job_finish"
                     : started     ? "before cp_job_start"
                                   : "after cp_job_start");
    return job->error.status;
}

/* Narrows the source's events to those of --skip, --events and --shard. */
static int select_events(cp_job *job) {
    const cp_selection *taken = &job->selection;
    cp_step *source = job->steps;
    uint64_t total = UINT64_MAX;
    cp_context context = {.step = source, .phase = CP_IN_COUNT, .error = &job->error};
    if (source->module->count && cp_leave(&context, source->module->count(source->state, cp_enter(&context), &total)))
        return job->error.status;
    const uint64_t begin = cp_least(taken->skip, total), events = cp_least(taken->events, total - begin);
    if (begin + events == UINT64_MAX && taken->shards > 1)
        return cp_error_set(&job->error, CP_BAD_JOB, "--shard needs --events, since [%s] cannot count its events",
                            source->name);
    job->position = begin + (uint64_t)((unsigned __int128)events * taken->shard / taken->shards);
    job->end = begin + (uint64_t)((unsigned __int128)events * (taken->shard + 1) / taken->shards);
    if (total != UINT64_MAX && !taken->only)
        job->events_text = cp_pool_print(&job->pool, &job->error, "%" PRIu64, job->end - job->position);
    return job->error.status;
}

static bool sets_up(const cp_step *step) {
    return step->module->setup && !(step->job->purpose == CP_BENCH && cp_only_consumes(step->module));
}

static int set_up(cp_step *step, CP_UNUSED void *user, cp_error *error) {
    cp_context context = {.step = step, .phase = CP_IN_SETUP, .error = error, .pool = &step->pool};
    return cp_leave(&context, step->module->setup(step->state, cp_enter(&context)));
}

static int pass_over_resumed(cp_job *job) {
    uint64_t done = UINT64_MAX;
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++)
        if (step->resumes || (cp_only_consumes(step->module) && !step->has_results))
            done = cp_least(done, step->resume_after);
    job->claimed = job->resumed = done == UINT64_MAX ? 0 : done;
    if (job->resumed && job->selection.only)
        return cp_error_set(&job->error, CP_BAD_JOB, "a job with --only cannot be resumed");
    job->position += cp_least(job->resumed, job->end - job->position);
    return CP_OK;
}

static int make_slots(cp_job *job) {
    job->slots = cp_pool_alloc(&job->pool, job->slot_count + 1, sizeof *job->slots, &job->error);
    if (!job->slots)
        return job->error.status;
    for (uint32_t i = 0; i <= job->slot_count; i++)
        job->slots[i].job = job;
    job->spare = &job->slots[job->slot_count];
    return cp_planner_open(job);
}

int cp_job_start(cp_job *job) {
    if (cp_job_expect(job, false, __func__))
        return job->error.status;
    job->started = true;
    if (cp_load_job(job) || cp_wire(job) || job->purpose == CP_CHECK || select_events(job) ||
        cp_for_steps(job, sets_up, set_up, NULL, &job->error) || pass_over_resumed(job))
        return job->error.status;
    return make_slots(job);
}

int cp_wire_config(cp_config *config, cp_error *error) {
    cp_job *job = new_job();
    if (!job)
        return cp_error_set(error, CP_ERROR, "out of memory");
    job->config = config;
    job->borrows_config = true;
    job->purpose = CP_CHECK;
    if (cp_job_start(job))
        cp_error_set(error, job->error.status, "%s", job->error.text);
    cp_job_close(job);
    return error->status;
}

int cp_job_run_with(cp_job *job, const cp_pass *pass) {
    if (cp_job_expect(job, true, "cp_job_run"))
        return job->error.status;
    cp_embedding_begin_run(job);
    const cp_selection *taken = &job->selection;
    if (!cp_run_pass(job, pass) && job->stopping)
        cp_error_set(&job->error, CP_ERROR, "the job was stopped");
    if (taken->only && job->events == 0 && taken->shards == 1)
        cp_error_set(&job->error, CP_ERROR, "the input has no event %" PRIu64 " in run %" PRIu64, taken->only_number,
                     taken->only_run);
    return job->error.status;
}

int cp_job_run(cp_job *job) {
    return cp_job_run_with(job, &(cp_pass){0});
}

/* Once one module fails to commit, the later ones discard. */
static void finish_steps(cp_job *job, bool complete) {
    job->finished = true;
    for (cp_step *step = job->steps; step < job->steps + job->step_count; step++) {
        cp_error error = {0};
        cp_context context = {.step = step, .phase = CP_IN_FINISH, .error = &error};
        if (step->configured && step->module->finish &&
            cp_leave(&context, step->module->finish(step->state, cp_enter(&context), complete && !job->error.status)))
            cp_error_set(&job->error, error.status, "%s", error.text);
    }
}

int cp_job_finish(cp_job *job) {
    if (!cp_job_expect(job, true, __func__))
        finish_steps(job, true);
    return job->error.status;
}

void cp_job_stop(cp_job *job) {
    job->stopping = true;
}

const char *cp_job_error(const cp_job *job) {
    return !job ? "out of memory" : job->error.status ? job->error.text : "";
}

void cp_job_close(cp_job *job) {
    if (!job)
        return;
    if (!job->finished)
        finish_steps(job, false);
    for (uint32_t i = 0; job->slots && i <= job->slot_count; i++)
        cp_slot_free(&job->slots[i]);
    cp_planner_close(job);
    cp_constants_free_all(job);
    cp_embedding_free(job);
    for (uint32_t i = 0; i < job->step_count; i++)
        cp_pool_free(&job->steps[i].pool);
    if (job->conditions)
        cp_conditions_close(job->conditions);
    if (job->geometry)
        cp_geometry_free(job->geometry);
    if (!job->borrows_config)
        cp_config_free(job->config);
    cp_pool_free(&job->pool);
    pthread_mutex_destroy(&job->lock);
    pthread_mutex_destroy(&job->spare_lock);
    free(job);
}
