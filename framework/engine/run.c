#include "engine/run.h"

#include "engine/context.h"

plan_terms terms_for(const job_chain *chain, const device *where, const job_settings *settings) {
    plan_terms terms = {chain, where->calls, where->calls->habits(where, settings), settings->debug};
    if (settings->memory_limit)
        terms.habits.memory_limit = (uint64_t)settings->memory_limit;
    return terms;
}

int run_select(job_run *run, cp_error *error) {
    const cp_selection *taken = &run->selection;
    chain_module *source = run->chain->modules;
    uint64_t total = UINT64_MAX;
    cp_context context = {source, IN_COUNT, .error = error};
    if (source->plugin->count && leave(&context, source->plugin->count(source->state, enter(&context), &total)))
        return error->status;
    const uint64_t begin = cp_least(taken->skip, total), events = cp_least(taken->events, total - begin);
    if (total && begin == total)
        return cp_error_set(error, CP_BAD_JOB, "--skip %llu takes none of the input's %llu events",
                            (unsigned long long)taken->skip, (unsigned long long)total);
    if (begin + events == UINT64_MAX && taken->shards > 1)
        return cp_error_set(error, CP_BAD_JOB, "--shard needs --events, since [%s] cannot count its events",
                            source->name);
    run->begin = begin + (uint64_t)((unsigned __int128)events * taken->shard / taken->shards);
    run->end = begin + (uint64_t)((unsigned __int128)events * (taken->shard + 1) / taken->shards);
    run->counted = total != UINT64_MAX && !taken->only;
    return CP_OK;
}

static int pass_over_resumed(job_run *run, cp_error *error) {
    uint64_t done = UINT64_MAX;
    EACH_MODULE (module, run->chain)
        if (module->resumes || (only_consumes(module->plugin) && !module->has_results))
            done = cp_least(done, module->resume_after);
    run->cursor.claimed = run->resumed = done == UINT64_MAX ? 0 : done;
    if (run->resumed && run->selection.only)
        return cp_error_set(error, CP_BAD_JOB, "a job with --only cannot be resumed");
    run->begin += cp_least(run->resumed, run->end - run->begin);
    return CP_OK;
}

int run_open(job_run *run, cp_error *error) {
    job_chain *chain = run->chain;
    const constants_order order = {chain, run->device, (uint32_t)run->settings->threads, run->without_consumers};
    run->terms = terms_for(chain, run->device, run->settings);
    if (constants_set_up(&order, error) || pass_over_resumed(run, error))
        return error->status;
    const uint32_t slots = run->terms.habits.crowd_slots;
    run->spare_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    run->queue = (run_queue){PTHREAD_MUTEX_INITIALIZER, .issued = run->begin, .usable_slots = 1};
    run->cursor.position = run->begin;
    run->cursor.absent = cp_pool_alloc(&run->pool, chain->column_count, sizeof(bool), error);
    run->counts.timings = cp_pool_alloc(&run->pool, module_count(chain) + 1, sizeof(part_timing *), error);
    if (!(run->slots = cp_pool_alloc(&run->pool, slots + 1, sizeof(batch_slot), error)))
        return error->status;
    run->spare = &run->slots[slots];
    for (batch_slot *slot = run->slots; slot <= run->spare; slot++)
        slot->run = run;
    return planner_open(&run->planner, &run->terms, &run->pool, error);
}

void run_stop(job_run *run) {
    for (batch_slot *slot = run->slots; slot && slot <= run->spare; slot++)
        slot_free(slot);
    plan_release(run->planner.plan);
    run->planner.plan = NULL;
    if (run->terms.chain)
        constants_release(run->chain);
    run->terms.chain = NULL;
}

void run_close(job_run *run) {
    run_stop(run);
    cp_pool_free(&run->pool);
    *run = (job_run){0};
}
