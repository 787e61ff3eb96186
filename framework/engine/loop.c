/* All workers are alike. Each takes the most urgent task: to commit the oldest batch, to help fill one, or to claim the
 * next. Whoever completes a batch's input runs it, so on the CPU an event stays with one thread, and on a GPU each
 * batch in flight has a thread that waits for it. A batch's failure ends the job when its turn comes to commit. */
#include "engine/loop.h"

#include "base/host.h"

#include <stdlib.h>

/* Timing a batch on a GPU rules out its graph, so only one in this many is timed. */
enum { TIMING_PERIOD = 61 };

typedef struct loop {
    cp_job *job;
    const cp_pass *pass;
    pthread_mutex_t lock;
    pthread_cond_t work;
    uint32_t slots, usable_slots; /* fewer are usable while the memory limit holds no more */
    uint64_t claimed, committed;  /* batches of the job */
    bool claiming, committing, ended, failed;
    atomic_uint workers;
} loop;

/* The oldest batch at that stage; among free slots, the first. */
static cp_slot *find_slot(const loop *all, cp_stage stage) {
    cp_slot *found = NULL;
    for (cp_slot *slot = all->job->slots; slot < all->job->slots + all->slots; slot++)
        if (slot->stage == stage && (!found || (stage != CP_FREE && slot->sequence < found->sequence)))
            found = slot;
    return found;
}

static cp_slot *slot_to_commit(const loop *all) {
    cp_slot *slot = all->committing ? NULL : find_slot(all, CP_PACKED);
    return slot && slot->sequence == all->committed ? slot : NULL;
}

static cp_slot *slot_to_claim(const loop *all) {
    return all->claiming || all->ended || all->claimed - all->committed >= all->usable_slots ? NULL
                                                                                             : find_slot(all, CP_FREE);
}

/* Lets go of the lock for a task, and wakes a worker if another task is waiting. */
static void unlock(loop *all) {
    const bool more = slot_to_commit(all) || find_slot(all, CP_FILLING) || slot_to_claim(all);
    pthread_mutex_unlock(&all->lock);
    if (more)
        pthread_cond_signal(&all->work);
}

/* The tasks start and end with the lock held. */

static void run(loop *all, cp_slot *slot, uint32_t worker) {
    const cp_pass *pass = all->pass;
    unlock(all);
    slot->worker = worker;
    slot->timed = !pass->time_none && (!all->job->card || pass->time_all || slot->sequence % TIMING_PERIOD == 0);
    const double begin = cp_now();
    if (!slot->error.status && !cp_slot_execute(slot) && !cp_slot_settle(slot)) {
        slot->latency = cp_now() - begin;
        if (pass->inspect)
            pass->inspect(pass->user, slot);
        if (all->job->purpose != CP_BENCH)
            cp_slot_pack(slot);
    }
    pthread_mutex_lock(&all->lock);
    slot->stage = CP_PACKED;
}

/* A GPU's large batches are shared out; on the CPU the other threads have batches of their own. */
static void fill(loop *all, cp_slot *slot, uint32_t worker) {
    const uint32_t events = slot->own.events, parts = all->job->card ? all->job->threads : 1;
    const uint32_t first = slot->handed_out, count = (uint32_t)cp_least((events + parts - 1) / parts, events - first);
    slot->handed_out += count;
    if (slot->handed_out == events)
        slot->stage = CP_BUSY;
    unlock(all);
    cp_error error;
    error.status = CP_OK;
    const double begin = cp_now();
    cp_slot_fill(slot, first, count, &error);
    const cp_span span = {all->job->steps, "fill", begin, cp_now(), worker};
    pthread_mutex_lock(&all->lock);
    cp_slot_add_span(slot, span);
    if (error.status)
        cp_error_set(&slot->error, error.status, "%s", error.text);
    slot->filled += count;
    if (slot->filled == events)
        run(all, slot, worker);
}

/* Returns whether there is a batch, or a failure in its place. */
static bool take_events(const loop *all, cp_slot *slot, uint32_t worker) {
    const cp_pass *pass = all->pass;
    if (all->job->stopping)
        return cp_error_set(&slot->error, CP_ERROR, "the job was stopped");
    if (pass->replay) {
        const cp_input *input = pass->replay(pass->user);
        if (input)
            cp_slot_adopt(slot, input);
        return input != NULL;
    }
    const double begin = cp_now();
    cp_slot_claim(slot, pass->batch ? pass->batch : (uint64_t)all->job->settings.batch);
    cp_slot_add_span(slot, (cp_span){all->job->steps, "claim", begin, cp_now(), worker});
    return slot->error.status || slot->own.events;
}

static void claim(loop *all, cp_slot *slot, uint32_t worker) {
    const cp_job *job = all->job;
    all->claiming = true;
    slot->stage = CP_BUSY;
    slot->sequence = all->claimed;
    unlock(all);
    const bool taken = take_events(all, slot, worker);
    pthread_mutex_lock(&all->lock);
    all->claiming = false;
    all->ended |= !taken || slot->error.status;
    if (!taken) {
        cp_slot_clear(slot);
        slot->stage = CP_FREE;
        return;
    }
    all->claimed++;
    if (!slot->error.status)
        all->usable_slots =
            (uint32_t)cp_least(cp_most(1, job->memory_limit / slot->plan->bytes / slot->room), all->slots);
    if (slot->error.status || all->pass->replay) {
        run(all, slot, worker);
        return;
    }
    unlock(all);
    cp_input_lay_out(job, &slot->own, CP_PINNED, slot->plan->input_bytes * slot->room, &slot->error);
    pthread_mutex_lock(&all->lock);
    slot->stage = slot->error.status ? CP_PACKED : CP_FILLING;
    if (slot->stage == CP_FILLING)
        fill(all, slot, worker);
}

static void commit(loop *all, cp_slot *slot, uint32_t worker) {
    cp_job *job = all->job;
    const bool surplus = (uint32_t)(slot - job->slots) >= all->usable_slots;
    all->committing = true;
    unlock(all);
    slot->worker = worker;
    if (!slot->error.status && (job->purpose == CP_BENCH || !cp_slot_consume(slot))) {
        cp_slot_account(slot);
        if (all->pass->committed)
            all->pass->committed(all->pass->user, slot);
    }
    if (slot->error.status) {
        cp_error_set(&job->error, slot->error.status, "%s", slot->error.text);
        job->stopping = true;
    }
    if (surplus)
        cp_slot_free(slot);
    else
        cp_slot_clear(slot);
    pthread_mutex_lock(&all->lock);
    slot->stage = CP_FREE;
    all->failed = job->error.status != CP_OK;
    all->committing = false;
    all->committed++;
}

static void *work(void *argument) {
    loop *all = argument;
    const uint32_t worker = all->workers++;
    pthread_mutex_lock(&all->lock);
    while (!all->failed && !(all->ended && all->committed == all->claimed)) {
        cp_slot *slot;
        if ((slot = slot_to_commit(all)))
            commit(all, slot, worker);
        else if ((slot = find_slot(all, CP_FILLING)))
            fill(all, slot, worker);
        else if ((slot = slot_to_claim(all)))
            claim(all, slot, worker);
        else
            pthread_cond_wait(&all->work, &all->lock);
    }
    pthread_cond_broadcast(&all->work);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

static uint32_t count_workers(const cp_job *job, const cp_pass *pass) {
    if (pass->serial)
        return 1;
    if (pass->replay)
        return job->card ? job->slot_count : job->threads;
    const uint64_t workers = job->card ? cp_most(job->threads, job->slot_count) : job->threads;
    return (uint32_t)cp_most(1, cp_least(workers, job->end - job->position));
}

int cp_run_pass(cp_job *job, const cp_pass *pass) {
    loop all = {.job = job, .pass = pass, .slots = pass->serial ? 1 : job->slot_count, .usable_slots = 1};
    all.claimed = all.committed = job->batches;
    job->pass_begin = job->position;
    const uint32_t workers = count_workers(job, pass);
    pthread_t *helpers = calloc(workers, sizeof *helpers);
    pthread_mutex_init(&all.lock, NULL);
    pthread_cond_init(&all.work, NULL);
    uint32_t started = 0;
    while (helpers && started + 1 < workers && pthread_create(&helpers[started], NULL, work, &all) == 0)
        started++;
    work(&all);
    while (started)
        pthread_join(helpers[--started], NULL);
    pthread_cond_destroy(&all.work);
    pthread_mutex_destroy(&all.lock);
    free(helpers);
    return job->error.status;
}
