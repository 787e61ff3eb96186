/* Hands a settled batch to the consumers, and adds it to the run's counts. */
#include "engine/context.h"
#include "engine/run.h"

#include <string.h>

enum { MOST_WARNINGS = 10 };

static int call(batch_slot *slot, chain_module *module, call_phase phase) {
    cp_context context = {module, phase, &slot->error, phase == IN_PACK ? &slot->batch : NULL, .slot = slot};
    void **packed = &slot->packed[module->index];
    const double begin = cp_now();
    leave(&context, phase == IN_PACK ? module->plugin->pack(module->state, enter(&context), packed)
                                     : module->plugin->consume(module->state, enter(&context), *packed));
    slot_add_span(slot, (time_span){module, phase_name(phase), begin, cp_now(), slot->worker});
    return slot->error.status;
}

int slot_pack(batch_slot *slot) {
    const job_chain *chain = slot->run->chain;
    slot->packed = cp_pool_alloc(&slot->batch.pool, module_count(chain), sizeof(void *), &slot->error);
    EACH_MODULE (module, chain)
        if (slot->error.status || (module->plugin->pack && call(slot, module, IN_PACK)))
            break;
    return slot->error.status;
}

int slot_consume(batch_slot *slot) {
    EACH_MODULE (module, slot->run->chain)
        if (module->plugin->consume && call(slot, module, IN_CONSUME))
            break;
    return slot->error.status;
}

static void add_timing(batch_slot *slot, const time_span *span) {
    job_run *run = slot->run;
    const uint64_t batch = run->counts.batches;
    part_timing **at = &run->counts.timings[span->module ? span->module->index : module_count(run->chain)];
    while (*at && (*at)->name != span->name && strcmp((*at)->name, span->name) != 0)
        at = &(*at)->next;
    if (!*at && !(*at = cp_pool_alloc(&run->pool, 1, sizeof **at, &slot->error)))
        return;
    part_timing *timing = *at;
    if (!timing->name || (timing->cold && timing->last_batch != batch))
        *timing = (part_timing){.name = span->name, .next = timing->next};
    timing->cold = batch == 1 && span->worker == CP_NONE;
    timing->seconds += span->end - span->begin;
    timing->calls++;
    if (timing->last_batch != batch) {
        timing->events += slot->input->events;
        timing->batches++;
    }
    timing->last_batch = batch;
}

/* Without job.on_error = skip, the caller of a forgiving run is told instead. */
static void count_skipped(batch_slot *slot) {
    job_run *run = slot->run;
    for (uint32_t i = 0; i < slot->input->events; i++)
        if (slot->skip_reasons[i] && ++run->counts.skipped <= MOST_WARNINGS && run->settings->on_error == ON_ERROR_SKIP)
            chain_warn(run->chain, "left out %s: %s%s", name_event(slot->events[i].header).text, slot->skip_reasons[i],
                       run->counts.skipped == MOST_WARNINGS ? "; further ones are only counted" : "");
}

void slot_account(batch_slot *slot) {
    run_counts *counts = &slot->run->counts;
    const uint32_t events = slot->input->events;
    counts->batches++;
    counts->events += events;
    counts->reruns += slot->reruns;
    counts->largest_batch = (uint32_t)cp_most(counts->largest_batch, events);
    counts->plan_bytes = slot->plan->bytes;
    counts->largest_plan_bytes = cp_most(counts->largest_plan_bytes, slot->plan->bytes);
    count_skipped(slot);
    for (size_t i = 0; i < slot->span_count; i++)
        add_timing(slot, &slot->spans[i]);
    planner_observe(&slot->run->planner, slot->events, events);
}
