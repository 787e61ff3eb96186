/* Decides what becomes of each event of an executed batch: it is good, it runs again with more room, or it is bad. */
#include "engine/run.h"

#include <inttypes.h>
#include <string.h>

static bool overflowed(const cp_event_header *header) {
    return header->failed_launch != CP_NONE && header->error == CP_NONE;
}

static const chain_module *failed_module(const job_chain *chain, const cp_event_header *header) {
    return &chain->modules[cp_least(header->failed_launch >> MODULE_SHIFT, module_count(chain) - 1)];
}

/* Consumers see only what they asked for, so that the CPU hides what a GPU would not bring back. */
static void bind_exported(const job_chain *chain, char **bases, cp_address *addresses) {
    EACH (const chain_column, column, chain->columns)
        if (!column->exported)
            bases[column->index] = NULL;
    bind_addresses(chain, bases, addresses);
}

/* Raises `floor` for the tables that the event overflowed. A count may be short of the need, so each at least doubles.
 */
static int raise_floor(const job_chain *chain, cp_event event, uint32_t *floor, cp_error *error) {
    const chain_module *module = failed_module(chain, event.header);
    bool raised = false;
    EACH (const chain_table, table, chain->tables) {
        const cp_extent *extent = &event.extents[table->extent];
        if (extent->rows <= extent->capacity)
            continue;
        if (table->maker > module && table->maker->aside) /* it ran on, unaware of the failure */
            continue;
        if (table->maker != module || table->filled)
            return cp_error_set(error, CP_ERROR, "[%s] adds rows to \"%s\", whose rows are fixed, in %s", module->name,
                                table->name, name_event(event.header).text);
        if (extent->capacity == CP_MAX_ROWS || extent->rows > CP_MAX_ROWS)
            return cp_error_set(error, CP_ERROR, "[%s] needs more than %u rows of \"%s\" for %s", module->name,
                                CP_MAX_ROWS, table->name, name_event(event.header).text);
        floor[table->extent] = (uint32_t)cp_least(cp_most(extent->rows, 2ull * extent->capacity), CP_MAX_ROWS);
        raised = true;
    }
    if (!raised)
        return cp_error_set(error, CP_ERROR, "[%s] ran out of rows in %s, and then lowered the count", module->name,
                            name_event(event.header).text);
    return CP_OK;
}

/* Plans the spare slot. Where the roomy guess is over the limit, what the event has asked for so far may still fit. */
static int plan_rerun(batch_slot *spare, const memory_plan *usual, cp_event event, uint32_t *floor, cp_error *error) {
    const plan_terms *terms = usual->terms;
    memory_plan *plan = NULL;
    if (raise_floor(terms->chain, event, floor, error) || plan_make(terms, floor, &plan, error))
        return error->status;
    if (plan->bytes > terms->habits.memory_limit) {
        for (uint32_t i = 0; i < terms->chain->extent_count; i++) {
            const cp_extent *extent = &event.extents[i];
            const uint32_t more = (uint32_t)cp_least(extent->capacity + extent->capacity / 8ull, CP_MAX_ROWS);
            floor[i] = extent->rows > extent->capacity ? (uint32_t)cp_most(extent->rows, more)
                                                       : (spare->plan ? spare->plan : usual)->floor[i];
        }
        plan_release(plan);
        if (plan_make(terms, floor, &plan, error))
            return error->status;
    }
    plan_release(spare->plan);
    spare->plan = plan;
    return plan_check(plan, 1, name_event(event.header).text, error);
}

/* Copies the spare slot's one event into the memory of the batch that it belongs to. */
static cp_event keep_results(batch_slot *slot, batch_slot *spare) {
    const job_chain *chain = slot->run->chain;
    const cp_grid *grid = &spare->directory.grid;
    cp_host_pool *pool = &slot->batch.pool;
    cp_address *addresses = cp_pool_alloc(pool, chain->address_count, sizeof *addresses, &slot->error);
    EACH (const chain_column, column, chain->columns) {
        const cp_extent *extent = &grid->extents[column->table->extent];
        const size_t rows = is_scalar(column)                         ? 1
                            : grid->headers->failed_launch == CP_NONE ? cp_least(extent->rows, extent->capacity)
                                                                      : 0;
        char **base = &spare->bases[column->index];
        if (column->exported && *base)
            *base = cp_pool_copy(pool, *base, rows * column->bytes, &slot->error);
    }
    if (addresses)
        bind_exported(chain, spare->bases, addresses);
    return (cp_event){addresses, cp_pool_copy(pool, grid->extents, grid->tables * sizeof(cp_extent), &slot->error),
                      cp_pool_copy(pool, grid->headers, sizeof *grid->headers, &slot->error), 0, 0};
}

/* Tells the planner what the event needed beyond `usual`. `floor` is what it ran with in the end. */
static void report_need(job_run *run, const memory_plan *usual, cp_event event, uint32_t *floor) {
    for (uint32_t i = 0; i < run->chain->extent_count; i++)
        floor[i] = event.extents[i].rows > usual->capacity[i] ? event.extents[i].rows : 0;
    planner_overflowed(&run->planner, floor);
}

static void rerun(batch_slot *slot, uint32_t index) {
    job_run *run = slot->run;
    batch_slot *spare = run->spare;
    cp_event event = slot->events[index];
    cp_host_pool *pool = &slot->batch.pool;
    uint32_t *floor = cp_pool_copy(pool, slot->plan->floor, run->chain->extent_count * sizeof *floor, &slot->error);
    if (!floor)
        return;
    planner_recall(&run->planner, floor);
    spare->room = 1;
    spare->timed = slot->timed;
    spare->worker = slot->worker;
    cp_error unfit = {0};
    input_gather(run->chain, &spare->own, &(event_pick){slot->input, index}, 1, (input_layout){.device = run->device},
                 &spare->error);
    while (!spare->error.status && overflowed(event.header) && !plan_rerun(spare, slot->plan, event, floor, &unfit)) {
        spare->input = &spare->own;
        if (!slot_execute(spare))
            event = cp_grid_event(&spare->directory.grid, 0);
    }
    for (size_t i = 0; i < spare->span_count; i++)
        slot_add_span(slot, spare->spans[i]);
    if (unfit.status && run->forgiving && run->settings->on_error == ON_ERROR_STOP) {
        slot->skip_reasons[index] = cp_pool_print(pool, &slot->error, "%s", unfit.text);
    } else if (!cp_error_pass(&slot->error, &unfit) && !cp_error_pass(&slot->error, &spare->error)) {
        report_need(run, slot->plan, event, floor);
        slot->events[index] = keep_results(slot, spare);
        slot->reruns++;
    }
    slot_clear(spare);
}

/* The spare slot serves one batch at a time, and does not hold on to the memory of an unusual event. */
static void rerun_overflows(batch_slot *slot, uint32_t first) {
    job_run *run = slot->run;
    pthread_mutex_lock(&run->spare_lock);
    for (uint32_t i = first; i < slot->input->events && !slot->error.status; i++)
        if (overflowed(slot->events[i].header))
            rerun(slot, i);
    if (run->spare->arena.bytes > slot->arena.bytes)
        slot_free(run->spare);
    pthread_mutex_unlock(&run->spare_lock);
}

static const char *describe_failure(batch_slot *slot, uint32_t index) {
    const cp_event_header *header = slot->events[index].header;
    const chain_module *module = failed_module(slot->run->chain, header);
    cp_host_pool *pool = &slot->batch.pool;
    cp_error fault = {0};
    if (header->error == REFUSED_ON_ENTRY && entry_admit(slot->run->chain, &slot->own, index, &fault))
        return cp_pool_print(pool, &slot->error, "%s", fault.text);
    const char *const *text = module->plugin->errors;
    for (uint32_t i = 0; *text && i < header->error; i++)
        text++;
    if (!*text)
        return cp_pool_print(pool, &slot->error, "[%s] raised error %u with the value %" PRIu64, module->name,
                             header->error, header->error_value);
    const char *gap = strstr(*text, "{}");
    if (!gap)
        return cp_pool_print(pool, &slot->error, "[%s] %s", module->name, *text);
    return cp_pool_print(pool, &slot->error, "[%s] %.*s%" PRIu64 "%s", module->name, (int)(gap - *text), *text,
                         header->error_value, gap + 2);
}

static void reject(batch_slot *slot, uint32_t index) {
    cp_event *event = &slot->events[index];
    const char **reason = &slot->skip_reasons[index];
    *reason = *reason ? *reason : describe_failure(slot, index);
    event->extents = slot->no_rows;
    if (*reason && slot->run->settings->on_error == ON_ERROR_STOP && !slot->run->forgiving)
        cp_error_set(&slot->error, CP_ERROR, "%s: %s", name_event(event->header).text, *reason);
}

int slot_settle(batch_slot *slot) {
    cp_grid grid = slot->directory.grid;
    grid.addresses = slot->addresses;
    bind_exported(slot->run->chain, slot->bases, slot->addresses);
    slot->events = cp_pool_alloc(&slot->batch.pool, grid.events, sizeof *slot->events, &slot->error);
    slot->skip_reasons = cp_pool_alloc(&slot->batch.pool, grid.events, sizeof(char *), &slot->error);
    for (uint32_t i = 0; i < grid.events && !slot->error.status; i++)
        slot->events[i] = cp_grid_event(&grid, i);
    for (uint32_t i = 0; i < grid.events && !slot->error.status; i++) {
        if (overflowed(slot->events[i].header) && !slot->skip_reasons[i])
            rerun_overflows(slot, i);
        if (!slot->error.status && slot->events[i].header->failed_launch != CP_NONE)
            reject(slot, i);
    }
    return slot->error.status;
}
