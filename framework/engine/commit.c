/* Hands a settled batch to the consumers, and adds it to the job's counts. */
#include "base/host.h"
#include "engine/callback.h"
#include "engine/slot.h"

#include <string.h>

enum { MOST_WARNINGS = 10 };

static int call(cp_slot *slot, cp_step *step, cp_phase phase) {
    cp_context context = {.step = step, .phase = phase, .error = &slot->error, .slot = slot};
    context.pool = phase == CP_IN_PACK ? &slot->pool : NULL;
    void **packed = &slot->packed[step->index];
    const double begin = cp_now();
    cp_leave(&context, phase == CP_IN_PACK ? step->module->pack(step->state, cp_enter(&context), packed)
                                           : step->module->consume(step->state, cp_enter(&context), *packed));
    cp_slot_add_span(slot, (cp_span){step, phase == CP_IN_PACK ? "pack" : "consume", begin, cp_now(), slot->worker});
    return slot->error.status;
}

int cp_slot_pack(cp_slot *slot) {
    cp_job *job = slot->job;
    slot->packed = cp_pool_alloc(&slot->pool, job->step_count, sizeof(void *), &slot->error);
    for (uint32_t i = 0; i < job->step_count && !slot->error.status; i++)
        if (job->steps[i].module->pack)
            call(slot, &job->steps[i], CP_IN_PACK);
    return slot->error.status;
}

int cp_slot_consume(cp_slot *slot) {
    cp_job *job = slot->job;
    for (uint32_t i = 0; i < job->step_count && !slot->error.status; i++)
        if (job->steps[i].module->consume)
            call(slot, &job->steps[i], CP_IN_CONSUME);
    return slot->error.status;
}

static void add_timing(cp_slot *slot, const cp_span *span) {
    cp_job *job = slot->job;
    cp_timing **at = span->step ? &span->step->timings : &job->copies;
    while (*at && (*at)->name != span->name && strcmp((*at)->name, span->name) != 0)
        at = &(*at)->next;
    if (!*at && !(*at = cp_pool_alloc(&job->pool, 1, sizeof **at, &slot->error)))
        return;
    cp_timing *timing = *at;
    if (!timing->name || (timing->cold && timing->last_batch != job->batches))
        *timing = (cp_timing){.name = span->name, .next = timing->next};
    timing->cold = job->batches == 1 && span->worker == CP_NONE;
    timing->seconds += span->end - span->begin;
    timing->calls++;
    if (timing->last_batch != job->batches) {
        timing->events += slot->input->events;
        timing->batches++;
    }
    timing->last_batch = job->batches;
}

static void count_skipped(cp_slot *slot) {
    cp_job *job = slot->job;
    for (uint32_t i = 0; i < slot->input->events; i++)
        if (slot->skip_reasons[i] && ++job->skipped <= MOST_WARNINGS)
            cp_job_warn(job, "left out %s: %s%s", cp_name_event(slot->events[i].header).text, slot->skip_reasons[i],
                        job->skipped == MOST_WARNINGS ? "; further ones are only counted" : "");
}

void cp_slot_account(cp_slot *slot) {
    cp_job *job = slot->job;
    const uint32_t events = slot->input->events;
    job->batches++;
    job->events += events;
    job->reruns += slot->reruns;
    job->largest_batch = (uint32_t)cp_most(job->largest_batch, events);
    job->plan_bytes = slot->plan->bytes;
    job->largest_plan_bytes = cp_most(job->largest_plan_bytes, slot->plan->bytes);
    count_skipped(slot);
    for (size_t i = 0; i < slot->span_count; i++)
        add_timing(slot, &slot->spans[i]);
    cp_planner_observe(job, slot->events, events);
}
