/* The calls that modules make about a batch: its events, its stream and its launches. */
#include "engine/context.h"
#include "engine/run.h"

enum { IN_BATCH = IN_FILL | IN_PRODUCE | IN_PACK | IN_CONSUME };

uint32_t cp_batch_events(cp_context *context) {
    return allowed(context, IN_BATCH, __func__) ? context->slot->input->events : 0;
}

uint64_t cp_events_before(cp_context *context) {
    return allowed(context, IN_PACK | IN_CONSUME, __func__) ? context->slot->events_before : 0;
}

static bool has_event(cp_context *context, uint32_t phases, const char *function, uint32_t index) {
    if (!allowed(context, phases, function))
        return false;
    if (index >= context->slot->input->events)
        return !cp_fail(context, "asks for event %u of a batch of %u", index, context->slot->input->events);
    return true;
}

/* After a wrong call: an event whose columns are all absent, so that the callback can still return. */
static cp_event empty_event(cp_context *context) {
    const job_chain *chain = context->module->chain;
    return (cp_event){cp_temporary(context, chain->address_count, sizeof(cp_address)),
                      cp_temporary(context, chain->extent_count, sizeof(cp_extent)),
                      cp_temporary(context, 1, sizeof(cp_event_header)), 0, 0};
}

cp_event cp_host_event(cp_context *context, uint32_t index) {
    if (!has_event(context, IN_BATCH, __func__, index))
        return empty_event(context);
    if (context->phase & (IN_PACK | IN_CONSUME))
        return context->slot->events[index];
    if (context->phase == IN_PRODUCE && !(context->module->plugin->flags & CP_HOST_ONLY)) {
        cp_fail(context, "calls cp_host_event in `produce`, which needs the flag CP_HOST_ONLY");
        return empty_event(context);
    }
    cp_event event = cp_grid_event(&context->grid, index);
    if (cp_event_flagged(event))
        event.extents = context->slot->no_rows;
    return event;
}

const char *cp_skip_reason(cp_context *context, uint32_t index) {
    return has_event(context, IN_PACK | IN_CONSUME, __func__, index) ? context->slot->skip_reasons[index] : NULL;
}

static bool has_flag(cp_context *context, uint32_t flags, const char *function) {
    if (!(context->module->plugin->flags & flags))
        return !cp_fail(context, "calls %s, which needs the flag CP_OWN_STREAM", function);
    return allowed(context, IN_PRODUCE, function);
}

void *cp_stream(cp_context *context) {
    return has_flag(context, CP_OWN_STREAM, __func__) ? context->grid.stream : NULL;
}

void *cp_device_column(cp_context *context, cp_table table, uint32_t column, uint32_t index) {
    if (!has_flag(context, CP_OWN_STREAM, __func__) || !has_event(context, IN_PRODUCE, __func__, index) ||
        !cp_has_column(context, table, column))
        return NULL;
    return cp_column_data(cp_grid_event(&context->slot->directory.grid, index), table, column);
}

cp_batch_column cp_device_batch(cp_context *context, cp_table table, uint32_t column) {
    if (!has_flag(context, CP_OWN_STREAM, __func__) || !cp_has_column(context, table, column))
        return (cp_batch_column){NULL, 0};
    const cp_grid *grid = &context->slot->directory.grid;
    const cp_extent *last = &cp_grid_event(grid, grid->events - 1).extents[table.extent];
    const bool scalar = is_scalar(own_port(context, table)->columns[column]);
    return (cp_batch_column){cp_column_data(cp_grid_event(grid, 0), table, column),
                             scalar ? grid->events : last->first + last->capacity};
}

void *cp_stream_state(cp_context *context, size_t bytes, void (*release)(void *state)) {
    if (!has_flag(context, CP_OWN_STREAM | CP_HOST_ONLY, __func__))
        return NULL;
    batch_slot *slot = context->slot;
    EACH (const stream_state, one, slot->stream_states)
        if (one->module == context->module)
            return one->state;
    const stream_state made = {context->module, cp_pool_alloc(&slot->lasting, 1, bytes, context->error), release,
                               slot->stream_states};
    stream_state *kept = made.state ? cp_pool_copy(&slot->lasting, &made, sizeof made, context->error) : NULL;
    return kept ? (slot->stream_states = kept)->state : NULL;
}

cp_grid cp_launch_begin(cp_context *context, const char *name, cp_shape shape, uint32_t team_size, uint64_t threads) {
    if (!allowed(context, IN_PRODUCE, __func__))
        return (cp_grid){0};
    if ((context->grid.launch + 1) % (1 << MODULE_SHIFT) == 0) {
        cp_fail(context, "launches more than %u kernels for a batch", (1u << MODULE_SHIFT) - 2);
        return (cp_grid){0};
    }
    batch_slot *slot = context->slot;
    cp_grid grid = context->grid;
    context->grid.launch++;
    slot->kernel = context->kernel = name;
    const uint64_t useful = team_size ? threads / team_size + (threads % team_size != 0) : 1;
    const bool alone = shape == CP_SHAPE_TEAM || context->module->plugin->flags & CP_HOST_ONLY;
    grid.teams = alone ? 1 : slot->run->device->calls->teams(slot, shape, team_size, useful);
    return grid;
}

void cp_launch_end(cp_context *context) {
    batch_slot *slot = context->slot;
    const char *failure =
        context->kernel ? slot->run->device->calls->mark(slot, context->module, context->kernel) : NULL;
    if (failure)
        cp_fail(context, "cannot launch the kernel %s: %s", context->kernel, failure);
    context->kernel = NULL;
}
