/* The calls that modules make about a batch: its events, its stream and its launches. */
#include "engine/callback.h"
#include "engine/slot.h"

enum { IN_BATCH = CP_IN_FILL | CP_IN_PRODUCE | CP_IN_PACK | CP_IN_CONSUME };

uint32_t cp_batch_events(cp_context *context) {
    return cp_allowed(context, IN_BATCH, __func__) ? context->slot->input->events : 0;
}

static bool has_event(cp_context *context, uint32_t phases, const char *function, uint32_t index) {
    if (!cp_allowed(context, phases, function))
        return false;
    if (index >= context->slot->input->events)
        return !cp_fail(context, "asks for event %u of a batch of %u", index, context->slot->input->events);
    return true;
}

/* After a wrong call: an event whose columns are all absent, so that the callback can still return. */
static cp_event empty_event(cp_context *context) {
    const cp_job *job = context->step->job;
    return (cp_event){cp_temporary(context, job->address_count, sizeof(cp_address)),
                      cp_temporary(context, job->extent_count, sizeof(cp_extent)),
                      cp_temporary(context, 1, sizeof(cp_event_header)), 0, 0};
}

cp_event cp_host_event(cp_context *context, uint32_t index) {
    if (!has_event(context, IN_BATCH, __func__, index))
        return empty_event(context);
    if (context->phase & (CP_IN_PACK | CP_IN_CONSUME))
        return context->slot->events[index];
    if (context->phase == CP_IN_PRODUCE && !(context->step->module->flags & CP_HOST_ONLY)) {
        cp_fail(context, "calls cp_host_event in `produce`, which needs the flag CP_HOST_ONLY");
        return empty_event(context);
    }
    cp_event event = cp_grid_event(&context->grid, index);
    if (cp_event_flagged(event))
        event.extents = context->slot->no_rows;
    return event;
}

const char *cp_skip_reason(cp_context *context, uint32_t index) {
    return has_event(context, CP_IN_PACK | CP_IN_CONSUME, __func__, index) ? context->slot->skip_reasons[index] : NULL;
}

static bool owns_stream(cp_context *context, const char *function) {
    if (!(context->step->module->flags & CP_OWN_STREAM))
        return !cp_fail(context, "calls %s, which needs the flag CP_OWN_STREAM", function);
    return cp_allowed(context, CP_IN_PRODUCE, function);
}

void *cp_stream(cp_context *context) {
    return owns_stream(context, __func__) ? context->grid.stream : NULL;
}

void *cp_device_column(cp_context *context, cp_table table, uint32_t column, uint32_t index) {
    if (!owns_stream(context, __func__) || !has_event(context, CP_IN_PRODUCE, __func__, index) ||
        !cp_has_column(context, table, column))
        return NULL;
    return cp_column_data(cp_grid_event(&context->slot->directory.grid, index), table, column);
}

/* Blocks that meet at barriers pay off only while the batches in flight leave multiprocessors idle. */
static uint32_t joint_teams(const cp_job *job, uint64_t useful, uint32_t events) {
    const uint64_t wanted = job->settings.cluster_size
                                ? (uint64_t)job->settings.cluster_size
                                : job->card->multiprocessors / (events * (uint64_t)cp_most(job->settings.streams, 1));
    const uint64_t most = cp_least(cp_least(useful, wanted), job->card->largest_cluster);
    uint32_t teams = 1;
    while (2 * teams <= most)
        teams *= 2;
    return teams;
}

static uint32_t wide_teams(const cp_job *job, uint64_t useful, uint32_t team_size, uint32_t events) {
    const uint64_t blocks =
        (uint64_t)job->settings.blocks_per_sm * job->card->multiprocessors * 256 / cp_most(team_size, 1);
    return (uint32_t)cp_most(1, cp_least(useful, blocks / events));
}

cp_grid cp_launch_begin(cp_context *context, const char *name, cp_shape shape, uint32_t team_size, uint64_t threads) {
    const cp_job *job = context->step->job;
    if (!cp_allowed(context, CP_IN_PRODUCE, __func__))
        return (cp_grid){0};
    if ((context->grid.launch + 1) % (1 << CP_STEP_SHIFT) == 0) {
        cp_fail(context, "launches more than %u kernels for a batch", (1u << CP_STEP_SHIFT) - 2);
        return (cp_grid){0};
    }
    cp_grid grid = context->grid;
    context->grid.launch++;
    context->kernel = name;
    const uint64_t useful = team_size ? threads / team_size + (threads % team_size != 0) : 1;
    grid.teams = !context->on_card || shape == CP_SHAPE_TEAM ? 1
                 : shape == CP_SHAPE_JOINT                   ? joint_teams(job, useful, grid.events)
                                                             : wide_teams(job, useful, team_size, grid.events);
    return grid;
}

void cp_launch_end(cp_context *context) {
    if (!context->kernel)
        return;
    const char *failure = context->on_card ? context->step->job->card->gpu->failure() : NULL;
    if (failure)
        cp_fail(context, "cannot launch the kernel %s: %s", context->kernel, failure);
    cp_slot_mark(context->slot, context->step, context->kernel);
    context->kernel = NULL;
}
