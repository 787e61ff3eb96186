/* A slot's memory, and what any device does to run its batch. */
#include "engine/context.h"
#include "engine/run.h"

#include <stdlib.h>
#include <string.h>

/* Copies the input, with each event's rows a whole stride from the last's. */
static int spread_input(batch_slot *slot) {
    const job_chain *chain = slot->run->chain;
    const batch_input *input = slot->input;
    uint32_t *strides = cp_pool_alloc(&slot->batch.pool, chain->extent_count, sizeof *strides, &slot->error);
    event_pick *picks = cp_pool_alloc(&slot->batch.pool, input->events, sizeof *picks, &slot->error);
    if (slot->error.status)
        return slot->error.status;
    EACH_TABLE_OF (table, chain->modules)
        strides[table->extent] = (uint32_t)plan_stride(slot->plan, table);
    for (uint32_t i = 0; i < input->events; i++)
        picks[i] = (event_pick){input, i};
    const input_layout layout = {slot->run->device, STAGING_MEMORY, slot->plan->input_bytes * slot->room, strides};
    input_gather(chain, &slot->spread, picks, input->events, layout, &slot->error);
    slot->spread.results = input->results;
    slot->input = slot->error.status ? input : &slot->spread;
    return slot->error.status;
}

int slot_execute(batch_slot *slot) {
    const job_chain *chain = slot->run->chain;
    cp_error *error = &slot->error;
    if (!slot->lasting.last) {
        slot->bases = cp_pool_alloc(&slot->lasting, chain->column_count, sizeof(char *), error);
        slot->addresses = cp_pool_alloc(&slot->lasting, chain->address_count, sizeof(cp_address), error);
        slot->no_rows = cp_pool_alloc(&slot->lasting, chain->extent_count, sizeof(cp_extent), error);
    }
    if (error->status || (chain->spreads_input && slot->input != &slot->spread && spread_input(slot)))
        return error->status;
    slot->first_mark = slot->span_count;
    slot->run->device->calls->execute(slot);
    slot->producing = NULL;
    return error->status;
}

/* Starts from the input's directory, in which all else is zero, and adds the room that the plan gives. */
void slot_write_directory(batch_slot *slot, char *block) {
    const job_chain *chain = slot->run->chain;
    const batch_directory *input = &slot->input->directory;
    const cp_grid *grid = &slot->directory.grid;
    slot->directory = directory_at(chain, block, slot->input->events);
    memcpy(grid->headers, input->grid.headers, input->bytes - input->fixed_bytes);
    EACH (const chain_table, table, chain->tables) {
        const uint64_t stride = plan_stride(slot->plan, table);
        for (size_t i = 0; !table->filled && i < grid->events; i++)
            grid->extents[i * grid->tables + table->extent] =
                (cp_extent){0, slot->plan->capacity[table->extent], i * stride};
    }
}

void slot_locate(batch_slot *slot, char *scalars, char *input, char *buffers) {
    const batch_input *own = slot->input;
    EACH (const chain_column, column, slot->run->chain->columns) {
        char **base = &slot->bases[column->index];
        if (!column->used || own->absent[column->index])
            *base = NULL;
        else if (is_scalar(column))
            *base = scalars + column->scalar_offset * own->events;
        else if (column->filled && (column->end || input == own->data.data))
            *base = input + (own->bases[column->index] - own->data.data);
        else
            *base = buffers && !column->filled ? buffers + slot->plan->offset[column->index] * own->events : NULL;
    }
}

int slot_produce(batch_slot *slot, chain_module *module, cp_grid grid) {
    cp_context context = {module, IN_PRODUCE, &slot->error, .plan = slot->plan, .slot = slot, .grid = grid};
    context.grid.launch = module->index << MODULE_SHIFT | 1;
    slot->kernel = NULL;
    slot->producing = module;
    const int status = module->plugin->produce(slot->input->constants->states[module->index], enter(&context));
    const char *failure = slot->run->device->calls->mark(
        slot, module, module->plugin->flags & (CP_HOST_ONLY | CP_OWN_STREAM) ? "produce" : NULL);
    if (failure)
        cp_fail(&context, "made a call that the device refused: %s", failure);
    return leave(&context, status);
}

void slot_add_span(batch_slot *slot, time_span span) {
    if (!cp_make_room(&slot->spans, &slot->span_room, slot->span_count, sizeof span, &slot->error))
        slot->spans[slot->span_count++] = span;
}

void slot_clear(batch_slot *slot) {
    input_end(&slot->own);
    input_end(&slot->spread);
    plan_release(slot->plan);
    holding_free(&slot->batch);
    slot->plan = NULL;
    slot->input = NULL;
    slot->error.status = CP_OK;
    slot->span_count = slot->reruns = slot->handed_out = slot->filled = 0;
}

void slot_free(batch_slot *slot) {
    slot_clear(slot);
    EACH (const stream_state, one, slot->stream_states)
        if (one->release)
            one->release(one->state);
    if (slot->lane)
        slot->run->device->calls->close_lane(slot);
    block_free(&slot->arena);
    block_free(&slot->snapshots);
    input_free(&slot->own);
    input_free(&slot->spread);
    cp_pool_free(&slot->lasting);
    free(slot->spans);
    slot->stream_states = NULL;
    slot->lane = NULL;
    slot->spans = NULL;
    slot->span_room = 0;
}
