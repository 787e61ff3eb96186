/* Decides what becomes of each event of an executed batch: it is good, it runs again with more room, or it is bad. */
#include "engine/slot.h"

#include <inttypes.h>
#include <string.h>

static bool overflowed(const cp_event_header *header) {
    return header->failed_launch != CP_NONE && header->error == CP_NONE;
}

static const cp_step *failed_step(const cp_job *job, const cp_event_header *header) {
    return &job->steps[cp_least(header->failed_launch >> CP_STEP_SHIFT, job->step_count - 1)];
}

/* Consumers see only what they asked for, so that the CPU hides what a GPU would not bring back. */
static void bind_exported(const cp_job *job, char **bases, cp_address *addresses) {
    CP_EACH (cp_field, field, job->fields)
        if (!field->exported)
            bases[field->index] = NULL;
    cp_bind_addresses(job, bases, addresses);
}

/* Raises `floor` for the tables that the event overflowed. A count may be short of the need, so each at least doubles.
 */
static int raise_floor(const cp_job *job, cp_event event, uint32_t *floor, cp_error *error) {
    const cp_step *step = failed_step(job, event.header);
    bool raised = false;
    CP_EACH (cp_rowset, table, job->tables) {
        const cp_extent *extent = &event.extents[table->extent];
        if (extent->rows <= extent->capacity)
            continue;
        if (table->maker != step || table->filled)
            return cp_error_set(error, CP_ERROR, "[%s] adds rows to \"%s\", whose rows are fixed, in %s", step->name,
                                table->name, cp_name_event(event.header).text);
        if (extent->capacity == CP_MAX_ROWS || extent->rows > CP_MAX_ROWS)
            return cp_error_set(error, CP_ERROR, "[%s] needs more than %u rows of \"%s\" for %s", step->name,
                                CP_MAX_ROWS, table->name, cp_name_event(event.header).text);
        floor[table->extent] = (uint32_t)cp_least(cp_most(extent->rows, 2ull * extent->capacity), CP_MAX_ROWS);
        raised = true;
    }
    if (!raised)
        return cp_error_set(error, CP_ERROR, "[%s] ran out of rows in %s, and then lowered the count", step->name,
                            cp_name_event(event.header).text);
    return CP_OK;
}

/* Plans the spare slot. Where the roomy guess is over the limit, what the event has asked for so far may still fit. */
static int plan_rerun(cp_slot *spare, const cp_plan *usual, cp_event event, uint32_t *floor) {
    cp_job *job = spare->job;
    cp_plan *plan = NULL;
    if (raise_floor(job, event, floor, &spare->error) || cp_plan_make(job, floor, &plan, &spare->error))
        return spare->error.status;
    if (plan->bytes > job->memory_limit) {
        for (uint32_t i = 0; i < job->extent_count; i++) {
            const cp_extent *extent = &event.extents[i];
            const uint32_t more = (uint32_t)cp_least(extent->capacity + extent->capacity / 8ull, CP_MAX_ROWS);
            floor[i] = extent->rows > extent->capacity ? (uint32_t)cp_most(extent->rows, more)
                                                       : (spare->plan ? spare->plan : usual)->floor[i];
        }
        cp_plan_release(plan);
        if (cp_plan_make(job, floor, &plan, &spare->error))
            return spare->error.status;
    }
    cp_plan_release(spare->plan);
    spare->plan = plan;
    return cp_plan_check(job, plan, 1, cp_name_event(event.header).text, &spare->error);
}

/* Copies the spare slot's one event into the memory of the batch that it belongs to. */
static cp_event keep_results(cp_slot *slot, cp_slot *spare) {
    const cp_job *job = slot->job;
    const cp_grid *grid = &spare->directory.grid;
    cp_address *addresses = cp_pool_alloc(&slot->pool, job->address_count, sizeof *addresses, &slot->error);
    CP_EACH (cp_field, field, job->fields) {
        const cp_extent *extent = &grid->extents[field->table->extent];
        const size_t rows = cp_is_scalar(field)                       ? 1
                            : grid->headers->failed_launch == CP_NONE ? cp_least(extent->rows, extent->capacity)
                                                                      : 0;
        char **base = &spare->bases[field->index];
        if (field->exported && *base)
            *base = cp_pool_copy(&slot->pool, *base, rows * field->bytes, &slot->error);
    }
    if (addresses)
        bind_exported(job, spare->bases, addresses);
    return (cp_event){addresses,
                      cp_pool_copy(&slot->pool, grid->extents, grid->tables * sizeof(cp_extent), &slot->error),
                      cp_pool_copy(&slot->pool, grid->headers, sizeof *grid->headers, &slot->error), 0, 0};
}

/* Tells the planner what the event needed beyond `usual`. `floor` is what it ran with in the end. */
static void report_need(cp_job *job, const cp_plan *usual, cp_event event, uint32_t *floor) {
    for (uint32_t i = 0; i < job->extent_count; i++)
        floor[i] = event.extents[i].rows > usual->capacity[i] ? event.extents[i].rows : 0;
    cp_planner_overflowed(job, floor);
}

static int rerun(cp_slot *slot, uint32_t index) {
    cp_job *job = slot->job;
    cp_slot *spare = job->spare;
    cp_event event = slot->events[index];
    uint32_t *floor = cp_pool_copy(&slot->pool, slot->plan->floor, job->extent_count * sizeof *floor, &slot->error);
    if (!floor)
        return slot->error.status;
    cp_planner_recall(job, floor);
    spare->input = &spare->own;
    spare->room = 1;
    cp_input_gather(job, &spare->own, &(cp_pick){slot->input, index}, 1, CP_HOST, &spare->error);
    while (!spare->error.status && overflowed(event.header) && !plan_rerun(spare, slot->plan, event, floor) &&
           !cp_slot_execute(spare))
        event = cp_grid_event(&spare->directory.grid, 0);
    if (spare->error.status) {
        cp_error_set(&slot->error, spare->error.status, "%s", spare->error.text);
    } else {
        report_need(job, slot->plan, event, floor);
        slot->events[index] = keep_results(slot, spare);
        slot->reruns++;
    }
    cp_slot_clear(spare);
    return slot->error.status;
}

/* The spare slot serves one batch at a time, and does not hold on to the memory of an unusual event. */
static int rerun_overflows(cp_slot *slot, uint32_t first) {
    cp_job *job = slot->job;
    pthread_mutex_lock(&job->spare_lock);
    for (uint32_t i = first; i < slot->input->events && !slot->error.status; i++)
        if (overflowed(slot->events[i].header))
            rerun(slot, i);
    if (job->spare->arena.bytes > slot->arena.bytes)
        cp_slot_free(job->spare);
    pthread_mutex_unlock(&job->spare_lock);
    return slot->error.status;
}

static const char *describe_failure(cp_slot *slot, const cp_event_header *header) {
    const cp_step *step = failed_step(slot->job, header);
    const char *const *text = step->module->errors;
    for (uint32_t i = 0; *text && i < header->error; i++)
        text++;
    if (!*text)
        return cp_pool_print(&slot->pool, &slot->error, "[%s] raised error %u with the value %" PRIu64, step->name,
                             header->error, header->error_value);
    const char *gap = strstr(*text, "{}");
    if (!gap)
        return cp_pool_print(&slot->pool, &slot->error, "[%s] %s", step->name, *text);
    return cp_pool_print(&slot->pool, &slot->error, "[%s] %.*s%" PRIu64 "%s", step->name, (int)(gap - *text), *text,
                         header->error_value, gap + 2);
}

static int reject(cp_slot *slot, uint32_t index) {
    cp_event *event = &slot->events[index];
    const char *reason = slot->skip_reasons[index] = describe_failure(slot, event->header);
    event->extents = slot->no_rows;
    if (reason && slot->job->settings.on_error == 0)
        cp_error_set(&slot->error, CP_ERROR, "%s: %s", cp_name_event(event->header).text, reason);
    return slot->error.status;
}

int cp_slot_settle(cp_slot *slot) {
    cp_grid grid = slot->directory.grid;
    grid.addresses = slot->addresses;
    bind_exported(slot->job, slot->bases, slot->addresses);
    slot->events = cp_pool_alloc(&slot->pool, grid.events, sizeof *slot->events, &slot->error);
    slot->skip_reasons = cp_pool_alloc(&slot->pool, grid.events, sizeof(char *), &slot->error);
    for (uint32_t i = 0; i < grid.events && !slot->error.status; i++)
        slot->events[i] = cp_grid_event(&grid, i);
    for (uint32_t i = 0; i < grid.events && !slot->error.status; i++) {
        if (overflowed(slot->events[i].header) && rerun_overflows(slot, i))
            break;
        if (slot->events[i].header->failed_launch != CP_NONE)
            reject(slot, i);
    }
    return slot->error.status;
}
