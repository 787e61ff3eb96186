/* The CPU runs a batch on the calling thread. Kernels read the input where it lies, and consumers read the arena. */
#include "base/host.h"
#include "devices/devices.h"
#include "engine/run.h"

#include <string.h>

/* A batch should stay in a thread's cache. */
enum { CACHE_BYTES = 2 << 20, MOST_EVENTS = 64 };

/* Two slots for each thread let the others go on while the oldest batch is slow. */
static device_habits habits(CP_UNUSED const device *self, const job_settings *settings) {
    const uint32_t threads = (uint32_t)settings->threads;
    return (device_habits){2 * threads - 1,
                           threads,
                           .fillers = 1,
                           .spread = 2 * threads,
                           .timing_period = 1,
                           .memory_limit = host_memory() / 4 * 3,
                           .crowd_slots = 2 * threads - 1};
}

static uint64_t batch(CP_UNUSED const job_chain *chain, const memory_plan *plan) {
    return cp_least(MOST_EVENTS, CACHE_BYTES / plan->bytes);
}

static int copy(CP_UNUSED const device *self, const device_copy *copies, size_t count, CP_UNUSED cp_error *error) {
    for (const device_copy *one = copies; one < copies + count; one++)
        if (one->bytes)
            memcpy(one->to, one->from, one->bytes);
    return CP_OK;
}

static int execute(batch_slot *slot) {
    const job_run *run = slot->run;
    const job_chain *chain = run->chain;
    const bool debug = run->settings->debug;
    const size_t bytes = directory_bytes(chain, slot->room) + slot->plan->arena_bytes * slot->room;
    if (block_reserve(&slot->arena, run->device, HOST_MEMORY, bytes, &slot->error))
        return slot->error.status;
    slot_write_directory(slot, slot->image = slot->arena.data);
    char *buffers = slot_buffers(slot, slot->image), *input = slot->input->data.data;
    slot_locate(slot, slot->directory.scalars, debug ? buffers : input, buffers);
    bind_addresses(chain, slot->bases, slot->directory.addresses);
    if (debug && !debug_poison(slot)) {
        memcpy(buffers, input, slot->input->kernel_bytes);
        debug_check(slot, NULL);
    }
    slot->started = cp_now();
    for (chain_module *module = chain->modules; module < chain->end && !slot->error.status; module++) {
        if (chain->owner->stopping)
            return cp_error_set(&slot->error, CP_ERROR, "the job was stopped");
        if (module->plugin->produce && !slot_produce(slot, module, slot->directory.grid) && debug)
            debug_check(slot, module);
    }
    slot_locate(slot, slot->directory.scalars, input, buffers);
    return slot->error.status;
}

static uint32_t teams(CP_UNUSED const batch_slot *slot, CP_UNUSED cp_shape shape, CP_UNUSED uint32_t team_size,
                      CP_UNUSED uint64_t useful) {
    return 1;
}

static const char *mark(batch_slot *slot, chain_module *module, const char *name) {
    if (name && slot->timed) {
        const bool first = slot->span_count == slot->first_mark;
        const double begin = first ? slot->started : slot->spans[slot->span_count - 1].end;
        slot_add_span(slot, (time_span){module, name, begin, cp_now(), slot->worker});
    }
    return NULL;
}

static const device_calls calls = {
    .backend = "cpu", .habits = habits, .batch = batch, .copy = copy, .execute = execute, .teams = teams, .mark = mark};
const device cpu_device = {.calls = &calls};
