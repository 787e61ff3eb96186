/* Runs a batch on the calling thread. Kernels read the input where it lies, and consumers read the arena. */
#include "base/host.h"
#include "engine/slot.h"

#include <string.h>

int cp_execute_on_cpu(cp_slot *slot) {
    cp_job *job = slot->job;
    const bool debug = job->settings.debug;
    char *buffers = cp_slot_buffers(slot, slot->arena.data), *input = slot->input->data.data;
    cp_slot_locate(slot, slot->directory.scalars, debug ? buffers : input, buffers);
    cp_bind_addresses(job, slot->bases, slot->directory.addresses);
    if (debug && !cp_debug_poison(slot)) {
        memcpy(buffers, input, slot->input->card_bytes);
        cp_debug_check(slot, NULL);
    }
    slot->first_mark = slot->span_count;
    slot->started = cp_now();
    for (cp_step *step = job->steps; step < job->steps + job->step_count && !slot->error.status; step++) {
        if (job->stopping)
            return cp_error_set(&slot->error, CP_ERROR, "the job was stopped");
        if (step->module->produce && !cp_slot_produce(slot, step, slot->directory.grid, false) && debug)
            cp_debug_check(slot, step);
    }
    cp_slot_locate(slot, slot->directory.scalars, input, buffers);
    return slot->error.status;
}
