/* A slot's memory, and the calls that modules make about its batch. */
#include "engine/slot.h"

#include "base/host.h"
#include "engine/callback.h"

#include <stdlib.h>
#include <string.h>

static int reserve_memory(cp_slot *slot) {
    const cp_job *job = slot->job;
    cp_error *error = &slot->error;
    if (!slot->lasting.last) {
        slot->bases = cp_pool_alloc(&slot->lasting, job->field_count, sizeof(char *), error);
        slot->addresses = cp_pool_alloc(&slot->lasting, job->address_count, sizeof(cp_address), error);
        slot->no_rows = cp_pool_alloc(&slot->lasting, job->extent_count, sizeof(cp_extent), error);
    }
    const size_t directory = cp_directory_bytes(job, slot->room);
    const size_t workspace = job->card ? cp_export_workspace(job->export_count, slot->room) : 0;
    if (error->status || cp_memory_reserve(&slot->arena, job->card, CP_ON_CARD,
                                           directory + slot->plan->arena_bytes * slot->room + workspace, error))
        return error->status;
    return job->card ? cp_memory_reserve(&slot->staging, job->card, CP_PINNED, directory, error) : CP_OK;
}

/* Starts from the input's directory, in which all else is zero, and adds the room that the plan gives. */
static void write_directory(cp_slot *slot) {
    const cp_job *job = slot->job;
    const cp_directory *input = &slot->input->directory;
    const cp_grid *grid = &slot->directory.grid;
    memcpy(grid->headers, input->grid.headers, input->bytes - input->fixed_bytes);
    CP_EACH (cp_rowset, table, job->tables) {
        const uint64_t stride = cp_stride(slot->plan, table);
        for (size_t i = 0; !table->filled && i < grid->events; i++)
            grid->extents[i * grid->tables + table->extent] =
                (cp_extent){0, slot->plan->capacity[table->extent], i * stride};
    }
}

int cp_slot_execute(cp_slot *slot) {
    const cp_job *job = slot->job;
    if (reserve_memory(slot))
        return slot->error.status;
    slot->directory = cp_directory_at(job, job->card ? slot->staging.data : slot->arena.data, slot->input->events);
    write_directory(slot);
    return job->card ? cp_execute_on_card(slot) : cp_execute_on_cpu(slot);
}

void cp_slot_locate(cp_slot *slot, char *scalars, char *input_data, char *buffers) {
    const cp_input *input = slot->input;
    CP_EACH (cp_field, field, slot->job->fields) {
        char **base = &slot->bases[field->index];
        if (!field->used || input->absent[field->index])
            *base = NULL;
        else if (cp_is_scalar(field))
            *base = scalars + field->scalar_offset * input->events;
        else if (field->filled && (field->end_step || input_data == input->data.data))
            *base = input_data + (input->bases[field->index] - input->data.data);
        else
            *base = buffers && !field->filled ? buffers + slot->plan->offset[field->index] * input->events : NULL;
    }
}

int cp_slot_produce(cp_slot *slot, cp_step *step, cp_grid grid, bool on_card) {
    cp_context context = {.step = step, .phase = CP_IN_PRODUCE, .error = &slot->error, .slot = slot};
    context.plan = slot->plan;
    context.on_card = on_card;
    context.grid = grid;
    context.grid.launch = step->index << CP_STEP_SHIFT | 1;
    const int status = step->module->produce(slot->input->constants->states[step->index], cp_enter(&context));
    const char *failure = on_card ? slot->job->card->gpu->failure() : NULL;
    if (failure)
        cp_fail(&context, "made a CUDA call that failed: %s", failure);
    if (step->module->flags & (CP_HOST_ONLY | CP_OWN_STREAM))
        cp_slot_mark(slot, step, "produce");
    return cp_leave(&context, status);
}

void cp_slot_add_span(cp_slot *slot, cp_span span) {
    if (!cp_make_room(&slot->spans, &slot->span_room, slot->span_count, sizeof span, &slot->error))
        slot->spans[slot->span_count++] = span;
}

void cp_slot_mark(cp_slot *slot, cp_step *step, const char *name) {
    const cp_card *card = slot->job->card;
    if (!slot->timed)
        return;
    if (card) {
        cp_slot_add_span(slot, (cp_span){step, name, 0, 0, CP_NONE});
        card->gpu->mark(slot->queue, (uint32_t)(slot->span_count - slot->first_mark));
    } else {
        const bool first = slot->span_count == slot->first_mark;
        const double begin = first ? slot->started : slot->spans[slot->span_count - 1].end;
        cp_slot_add_span(slot, (cp_span){step, name, begin, cp_now(), slot->worker});
    }
}

void cp_slot_clear(cp_slot *slot) {
    cp_input_end(&slot->own);
    cp_plan_release(slot->plan);
    cp_pool_free(&slot->pool);
    slot->plan = NULL;
    slot->input = NULL;
    slot->error.status = CP_OK;
    slot->span_count = slot->reruns = slot->handed_out = slot->filled = 0;
}

void cp_slot_free(cp_slot *slot) {
    cp_job *job = slot->job;
    cp_slot_clear(slot);
    for (uint32_t i = 0; i < CP_KEPT_GRAPHS; i++)
        if (slot->graphs[i].graph)
            job->card->gpu->free_graph(slot->graphs[i].graph);
    if (slot->queue)
        job->card->gpu->close_queue(slot->queue);
    cp_memory *const blocks[] = {&slot->arena, &slot->staging, &slot->results, &slot->mirror, &slot->snapshots};
    for (size_t i = 0; i < CP_LENGTH(blocks); i++)
        cp_memory_free(blocks[i]);
    cp_input_free(&slot->own);
    cp_pool_free(&slot->lasting);
    free(slot->spans);
    memset(slot->graphs, 0, sizeof slot->graphs);
    slot->queue = NULL;
    slot->spans = NULL;
    slot->span_room = 0;
}
