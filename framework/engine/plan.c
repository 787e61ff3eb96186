#include "engine/plan.h"

#include "engine/context.h"

#include <stdio.h>
#include <string.h>

enum { MOST_EVENTS = 65535 /* the height of a grid */, LISTED_TABLES = 8 };

uint32_t cp_capacity(cp_context *context, cp_table table) {
    const bool present = allowed(context, IN_SIZE | IN_PRODUCE, __func__) && own_port(context, table);
    return present ? context->plan->capacity[table.extent] : 0;
}

uint32_t cp_reserve(cp_context *context, cp_table table, uint64_t rows) {
    const chain_port *port = allowed(context, IN_SIZE, __func__) ? own_port(context, table) : NULL;
    if (!port)
        return 0;
    memory_plan *plan = context->plan;
    if (port->table->maker != context->module)
        cp_fail(context, "reserves rows in \"%s\", which it does not produce", port->table->name);
    else if (rows > CP_MAX_ROWS)
        cp_fail(context, "needs %llu rows of \"%s\" for an event, and the most is %u", (unsigned long long)rows,
                port->table->name, CP_MAX_ROWS);
    else if (!port->table->filled || plan->typical)
        plan->capacity[table.extent] = (uint32_t)cp_most(rows, plan->floor[table.extent]);
    return plan->capacity[table.extent];
}

static int size_tables(chain_module *module, memory_plan *plan, cp_error *error) {
    const chain_port *input = module->ports;
    while (input && input->role != CP_ROLE_INPUT)
        input = input->next;
    const uint32_t rows = input ? plan->capacity[input->id.extent] : 0;
    EACH_TABLE_OF (table, module)
        plan->capacity[table->extent] = (uint32_t)cp_most(rows, plan->floor[table->extent]);
    if (!module->plugin->size || !(module->plugin->produce || plan->typical))
        return CP_OK;
    cp_context context = {module, IN_SIZE, error, .plan = plan};
    return leave(&context, module->plugin->size(module->settled, enter(&context)));
}

int plan_make(const plan_terms *terms, const uint32_t *floor, memory_plan **made, cp_error *error) {
    static atomic_ullong serial;
    const job_chain *chain = terms->chain;
    cp_host_pool pool = {0};
    memory_plan *plan = cp_pool_alloc(&pool, 1, sizeof *plan, error);
    if (!plan)
        return error->status;
    *plan = (memory_plan){terms, .serial = ++serial, .users = 1, .typical = !floor, .pool = pool};
    plan->input_in_arena = terms->device->own_memory || terms->debug;
    plan->floor = cp_pool_alloc(&plan->pool, chain->extent_count, sizeof(uint32_t), error);
    plan->capacity = cp_pool_alloc(&plan->pool, chain->extent_count, sizeof(uint32_t), error);
    plan->offset = cp_pool_alloc(&plan->pool, chain->column_count, sizeof(uint64_t), error);
    if (floor && !error->status)
        memcpy(plan->floor, floor, chain->extent_count * sizeof *floor);
    for (chain_module *module = chain->modules; module < chain->end && !error->status; module++)
        size_tables(module, plan, error);
    if (error->status || plan_lay_out(plan, error)) {
        plan_release(plan);
        return error->status;
    }
    *made = plan;
    return CP_OK;
}

void plan_release(memory_plan *plan) {
    if (plan && --plan->users == 0)
        cp_pool_free(&plan->pool);
}

uint64_t table_bytes(const memory_plan *plan, const chain_table *table) {
    uint64_t bytes = 0;
    EACH_COLUMN_OF (column, table)
        if (column->used)
            bytes += is_scalar(column) ? column->bytes : column_bytes(plan, column);
    return bytes;
}

/* Orders tables by their bytes, without ties. */
static double weight(const memory_plan *plan, const chain_table *table) {
    return (double)table_bytes(plan, table) + 1 - (double)table->extent / plan->terms->chain->extent_count;
}

int plan_check(const memory_plan *plan, uint64_t events, const char *what, cp_error *error) {
    const uint64_t limit = plan->terms->habits.memory_limit;
    if (plan->bytes <= limit / events)
        return CP_OK;
    char list[1024] = "";
    double below = 1e30;
    for (uint32_t listed = 0; listed < LISTED_TABLES; listed++) {
        const chain_table *largest = NULL;
        EACH (const chain_table, table, plan->terms->chain->tables)
            if (weight(plan, table) < below && (!largest || weight(plan, table) > weight(plan, largest)))
                largest = table;
        if (!largest || !table_bytes(plan, largest))
            break;
        below = weight(plan, largest);
        const size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%s%s %s", listed ? ", " : "", largest->name,
                 cp_format_size((double)table_bytes(plan, largest) * (double)events).text);
    }
    return cp_error_set(error, CP_ERROR, "%s needs %s (%s), but the limit is %s; %sraise job.memory_limit", what,
                        cp_format_size((double)plan->bytes * (double)events).text, list,
                        cp_format_size((double)limit).text, events > 1 ? "lower --batch or " : "");
}

uint32_t plan_batch(const memory_plan *plan, uint64_t wanted) {
    const plan_terms *terms = plan->terms;
    const uint64_t fitting = terms->habits.memory_limit / plan->bytes;
    const uint64_t events = wanted ? cp_least(wanted, fitting)
                                   : cp_least(terms->device->batch(terms->chain, plan), fitting / terms->habits.slots);
    return terms->debug ? 1 : (uint32_t)cp_most(1, cp_least(events, MOST_EVENTS));
}
