/* The event loop. Whoever brings a ticket works until it is done, and starts helpers while tasks wait.
 *
 * All workers are alike. Each takes the most urgent task: to commit the oldest batch, to help fill one, or to claim the
 * next. Whoever completes a batch's input runs it, so on the CPU an event stays with one thread, and on a GPU each
 * batch in flight has a thread that waits for it. A batch's failure ends the run when its turn comes to commit.
 */
#include "engine/run.h"

#include "base/host.h"

#include <stdlib.h>

/* About the time of a few small batches. */
static const double SPIN_SECONDS = 0.001;

typedef struct worker {
    job_run *run;
    run_ticket *ticket;
    uint32_t number;
    pthread_t thread;
    pthread_cond_t wake;
    atomic_bool idle;
    struct worker *next_idle, *next_helper;
} worker;

static void *help(void *argument);

static bool is_done(const run_ticket *ticket) {
    return !ticket->queued && !ticket->open;
}

static uint32_t slot_count(const job_run *run) {
    return run->style.serial ? 1 : run->terms.habits.crowd_slots;
}

static bool holds(const batch_slot *slot, const run_ticket *wanted) {
    const run_ticket *ticket = slot->ticket;
    for (uint32_t i = 1; i < slot->tickets && ticket != wanted; i++)
        ticket = ticket->next;
    return ticket == wanted;
}

/* The slot with the most urgent task for a worker of this ticket. Its stage says which task that is. */
static batch_slot *find_task(const job_run *run, const run_ticket *ticket) {
    const run_queue *queue = &run->queue;
    const uint32_t wanted = queue->lone_callers > 1 ? run->terms.habits.crowd_slots : run->terms.habits.slots;
    const bool may_claim =
        ticket->queued && !queue->claiming && queue->claimed - queue->committed < cp_least(wanted, queue->usable_slots);
    batch_slot *filling = NULL, *free = NULL;
    for (batch_slot *slot = run->slots; slot < run->slots + slot_count(run); slot++) {
        if (slot->stage == SLOT_PACKED && slot->sequence == queue->committed && !queue->committing)
            return slot;
        if (slot->stage == SLOT_FILLING && holds(slot, ticket) && (!filling || slot->sequence < filling->sequence))
            filling = slot;
        if (slot->stage == SLOT_FREE && may_claim && !free)
            free = slot;
    }
    return filling ? filling : free;
}

static void wake(worker **idle) {
    worker *one = *idle;
    *idle = one->next_idle;
    one->idle = false;
    pthread_cond_signal(&one->wake);
}

static void start_helper(job_run *run, run_ticket *ticket) {
    worker *helper = calloc(1, sizeof *helper);
    if (!helper)
        return;
    *helper = (worker){run, ticket, ++ticket->helper_count, .next_helper = ticket->helpers};
    if (pthread_create(&helper->thread, NULL, help, helper) == 0)
        ticket->helpers = helper;
    else
        free(helper);
}

/* Finds a worker for a task that is waiting, if there is one. */
static void share_work(const worker *self) {
    job_run *run = self->run;
    run_ticket *ticket = self->ticket;
    for (worker **idle = &run->queue.idle; *idle; idle = &(*idle)->next_idle)
        if (find_task(run, (*idle)->ticket)) {
            wake(idle);
            return;
        }
    if (!is_done(ticket) && ticket->helper_count < ticket->most_helpers && find_task(run, ticket))
        start_helper(run, ticket);
}

static void wake_if_done(run_queue *queue, const run_ticket *ticket) {
    for (worker **idle = &queue->idle; *idle && is_done(ticket);)
        if ((*idle)->ticket == ticket)
            wake(idle);
        else
            idle = &(*idle)->next_idle;
}

/* The tasks start and end with the lock held, and let go of it for their work. */

static void unlock(const worker *self) {
    share_work(self);
    pthread_mutex_unlock(&self->run->queue.lock);
}

static void lock(const worker *self) {
    lock_briefly(&self->run->queue.lock);
}

static void release_tickets(batch_slot *slot) {
    for (; slot->tickets; slot->tickets--) {
        run_ticket *ticket = slot->ticket;
        slot->ticket = ticket->next;
        ticket->open--;
        wake_if_done(&slot->run->queue, ticket);
    }
}

static void execute(const worker *self, batch_slot *slot) {
    const job_run *run = self->run;
    const run_style *style = &run->style;
    unlock(self);
    slot->worker = self->number;
    slot->timed = !style->time_none && (style->time_all || slot->sequence % run->terms.habits.timing_period == 0);
    const double begin = cp_now();
    if (!slot->error.status && !slot_execute(slot) && !slot_settle(slot)) {
        slot->latency = cp_now() - begin;
        if (style->inspect)
            style->inspect(style->user, slot);
        if (!run->without_consumers)
            slot_pack(slot);
    }
    lock(self);
    slot->stage = SLOT_PACKED;
    if (!slot->error.status) /* a failure reaches them when it is committed */
        release_tickets(slot);
}

static uint32_t events_to_fill(const batch_slot *slot) {
    const job_run *run = slot->run;
    const batch_input *input = &slot->own;
    const uint64_t worth = run->style.fill_bytes ? 1 + input->kernel_bytes / run->style.fill_bytes : UINT32_MAX;
    const uint64_t parts = input->on_device ? 1 : cp_least(run->terms.habits.fillers, cp_most(worth, slot->tickets));
    return (uint32_t)cp_least((input->events + parts - 1) / parts, input->events - slot->handed_out);
}

static void fill(const worker *self, batch_slot *slot) {
    const uint32_t first = slot->handed_out, count = events_to_fill(slot);
    slot->handed_out += count;
    if (slot->handed_out == slot->own.events)
        slot->stage = SLOT_BUSY;
    unlock(self);
    cp_error error;
    error.status = CP_OK;
    const double begin = cp_now();
    slot_fill(slot, first, count, &error);
    const time_span span = {self->run->chain->modules, "fill", begin, cp_now(), self->number};
    lock(self);
    slot_add_span(slot, span);
    cp_error_pass(&slot->error, &error);
    slot->filled += count;
    if (slot->filled == slot->own.events)
        execute(self, slot);
}

/* Returns whether there is a batch, or a failure in its place. */
static bool take_events(const worker *self, batch_slot *slot, uint64_t end) {
    const job_run *run = self->run;
    if (run->chain->owner->stopping)
        return cp_error_set(&slot->error, CP_ERROR, "the job was stopped");
    if (run->style.replay) {
        const batch_input *input = run->style.replay(run->style.user);
        if (input)
            slot_adopt(slot, input);
        return input != NULL;
    }
    const double begin = cp_now();
    slot_claim(slot, end, end - slot->ticket->first);
    slot_add_span(slot, (time_span){run->chain->modules, "claim", begin, cp_now(), self->number});
    return slot->error.status || slot->own.events;
}

static void dequeue(run_queue *queue) {
    run_ticket *ticket = queue->first;
    queue->first = ticket->next;
    ticket->queued = false;
    wake_if_done(queue, ticket);
}

/* Ties the batch to the tickets whose events it took, or for a failure to the first. */
static void attach_tickets(batch_slot *slot) {
    job_run *run = slot->run;
    run_queue *queue = &run->queue;
    slot->awaited = false;
    for (run_ticket *ticket = slot->ticket; ticket && (!slot->tickets || ticket->first < run->cursor.position);
         ticket = queue->first) {
        ticket->open++;
        slot->tickets++;
        if (ticket->end > run->cursor.position && !slot->error.status)
            break;
        slot->awaited = true;
        dequeue(queue);
    }
}

/* The first ticket gets no more events: the source has ended, or its next event could not start. */
static void cut_ticket(batch_slot *slot) {
    job_run *run = slot->run;
    run_ticket *ticket = run->queue.first;
    if (cp_error_pass(ticket->error, &slot->error))
        run->cursor.position = ticket->end;
    dequeue(&run->queue);
    slot_clear(slot);
    slot->stage = SLOT_FREE;
}

/* How far the first tickets can share a batch. A crowd is split evenly, or all who wait would go into one slow batch.
 */
static uint64_t end_of_batch(const job_run *run, bool crowded) {
    const uint32_t slots = run->terms.habits.crowd_slots;
    const run_ticket *last = run->queue.first;
    for (uint32_t left = crowded ? run->queue.lone_callers / slots : UINT32_MAX;
         left && last->next && last->next->results == last->results; left--)
        last = last->next;
    return last->end;
}

static void claim_batch(const worker *self, batch_slot *slot) {
    job_run *run = self->run;
    run_queue *queue = &run->queue;
    const device_habits *habits = &run->terms.habits;
    slot->crowded = queue->first->count == 1 && queue->lone_callers > habits->slots;
    const uint64_t end = end_of_batch(run, slot->crowded);
    queue->claiming = true;
    slot->stage = SLOT_BUSY;
    slot->sequence = queue->claimed;
    slot->ticket = queue->first;
    unlock(self);
    const bool taken = take_events(self, slot, end);
    lock(self);
    queue->claiming = false;
    if (!taken || (slot->error.status && run->forgiving && !run->chain->owner->stopping)) {
        cut_ticket(slot);
        return;
    }
    queue->claimed++;
    attach_tickets(slot);
    if (!slot->error.status)
        queue->usable_slots =
            (uint32_t)cp_least(cp_most(1, habits->memory_limit / slot->plan->bytes / slot->room), habits->crowd_slots);
    if (slot->error.status || run->style.replay) {
        execute(self, slot);
        return;
    }
    unlock(self);
    const input_layout layout = {run->device, STAGING_MEMORY, .room = slot->plan->input_bytes * slot->room};
    input_lay_out(run->chain, &slot->own, layout, &slot->error);
    lock(self);
    slot->stage = slot->error.status ? SLOT_PACKED : SLOT_FILLING;
    if (slot->stage == SLOT_FILLING)
        fill(self, slot);
}

static void commit(const worker *self, batch_slot *slot) {
    job_run *run = self->run;
    run_queue *queue = &run->queue;
    const bool surplus = (uint32_t)(slot - run->slots) >= queue->usable_slots, failed = queue->failure.status;
    queue->committing = true;
    unlock(self);
    slot->worker = self->number;
    if (!failed && !slot->error.status && (run->without_consumers || !slot_consume(slot))) {
        slot_account(slot);
        if (run->style.committed)
            run->style.committed(run->style.user, slot);
    }
    if (slot->error.status) {
        lock(self);
        cp_error_pass(&queue->failure, &slot->error);
        run->chain->owner->stopping = true;
        pthread_mutex_unlock(&queue->lock);
    }
    if (surplus)
        slot_free(slot);
    else
        slot_clear(slot);
    lock(self);
    release_tickets(slot);
    slot->stage = SLOT_FREE;
    queue->committing = false;
    queue->committed++;
}

static void wait_for_work(worker *self) {
    run_queue *queue = &self->run->queue;
    share_work(self);
    self->idle = true;
    self->next_idle = queue->idle;
    queue->idle = self;
    if (self->ticket->count == 1 && queue->spinning < self->run->terms.habits.spinners) {
        queue->spinning++;
        pthread_mutex_unlock(&queue->lock);
        for (const double end = cp_now() + SPIN_SECONDS; self->idle && cp_now() < end;)
            spin_once();
        lock(self);
        queue->spinning--;
    }
    while (self->idle)
        pthread_cond_wait(&self->wake, &queue->lock);
}

static void work(worker *self) {
    pthread_cond_init(&self->wake, NULL);
    for (batch_slot *slot; (slot = find_task(self->run, self->ticket)) || !is_done(self->ticket);) {
        if (slot) {
            (slot->stage == SLOT_PACKED ? commit : slot->stage == SLOT_FILLING ? fill : claim_batch)(self, slot);
            continue;
        }
        wait_for_work(self);
    }
    share_work(self);
    pthread_cond_destroy(&self->wake);
}

static void *help(void *argument) {
    IN_OWN_MANNERS;
    worker *self = argument;
    lock(self);
    work(self);
    pthread_mutex_unlock(&self->run->queue.lock);
    return NULL;
}

static void enqueue(job_run *run, run_ticket *ticket) {
    run_queue *queue = &run->queue;
    ticket->first = queue->first ? queue->issued : run->cursor.position;
    ticket->end = run->style.replay ? UINT64_MAX : ticket->first + cp_least(ticket->count, run->end - ticket->first);
    if (ticket->end == ticket->first)
        return;
    const device_habits *habits = &run->terms.habits;
    const uint32_t workers = run->style.serial   ? 1
                             : run->style.replay ? habits->workers
                                                 : (uint32_t)cp_most(habits->workers, habits->fillers);
    ticket->most_helpers = (uint32_t)cp_least(workers, ticket->end - ticket->first) - 1;
    ticket->queued = true;
    if (queue->first)
        queue->last->next = ticket;
    else
        queue->first = ticket;
    queue->last = ticket;
    queue->issued = ticket->end;
}

int run_events(job_run *run, run_ticket *ticket) {
    worker self = {.run = run, .ticket = ticket};
    lock(&self);
    if (!run->queue.failure.status)
        enqueue(run, ticket);
    run->queue.lone_callers += ticket->count == 1;
    work(&self);
    run->queue.lone_callers -= ticket->count == 1;
    pthread_mutex_unlock(&run->queue.lock);
    while (ticket->helpers) {
        worker *helper = ticket->helpers;
        ticket->helpers = helper->next_helper;
        pthread_join(helper->thread, NULL);
        free(helper);
    }
    lock(&self);
    cp_error_pass(ticket->error, &run->queue.failure);
    pthread_mutex_unlock(&run->queue.lock);
    if (run->chain->owner->stopping)
        cp_error_set(ticket->error, CP_ERROR, "the job was stopped");
    return ticket->error->status;
}
