/* The life of a chain: its modules are put in order and configured, and in the end they finish. */
#include "engine/constants.h"
#include "engine/context.h"
#include "engine/ports.h"
#include "job/params.h"

#include <search.h>
#include <stdlib.h>

static int add_module(job_chain *chain, job_section *section, cp_error *error) {
    const cp_module *plugin = section->module;
    chain_module *module = chain->end;
    *module =
        (chain_module){chain, section->name, section, plugin, .index = module_count(chain), .kept.pool.huge = true};
    module->settled = module->state = cp_pool_alloc(&chain->pool, 1, plugin->state_size, error);
    chain->end++;
    return error->status ? error->status
                         : params_fill(chain->config, section, plugin->params, plugin->ports, chain->detector->geometry,
                                       module->state, error);
}

int chain_assemble(job_chain *chain, cp_error *error) {
    job_section *first = chain->config->sections->next, *source = NULL;
    EACH (job_section, section, first) {
        if (!section->enabled || !section->module->claim)
            continue;
        if (source)
            return config_fail(section, "module", error, "is a second source of events, after [%s]", source->name);
        source = section;
    }
    if (!source)
        return cp_error_set(error, CP_BAD_JOB, "%s: no module is a source of events; `calopipe modules` lists some",
                            chain->config->name);
    chain->modules = chain->end = cp_pool_alloc(&chain->pool, chain->config->count, sizeof(chain_module), error);
    if (!chain->modules || add_module(chain, source, error))
        return error->status;
    for (int consumers = 0; consumers < 2; consumers++)
        EACH (job_section, section, first)
            if (section->enabled && section != source && only_consumes(section->module) == consumers &&
                add_module(chain, section, error))
                return error->status;
    return CP_OK;
}

static int configure(chain_module *module, cp_error *error) {
    const cp_module *plugin = module->plugin;
    for (const cp_port *port = plugin->ports; port->role != CP_ROLE_END; port++)
        if (declare_port(module, port, plugin->ports, (cp_table *)((char *)module->state + port->offset), error))
            return error->status;
    module->configured = true;
    cp_context context = {.module = module, .phase = IN_CONFIGURE, .error = error, .kept = &module->kept};
    return plugin->configure ? leave(&context, plugin->configure(module->state, enter(&context))) : CP_OK;
}

/* What a copy needs of its input depends on later modules, so those are looked at first. */
static void note_use(const chain_port *port, uint32_t index) {
    const chain_module *module = port->owner;
    const chain_column *copy = port->copy ? port->copy->columns[index] : NULL;
    if (port->copy && !(copy && (copy->used || !(copy->declared.flags & CP_OPTIONAL))))
        return;
    chain_column *column = port->columns[index];
    const bool consumed = is_consumed(port);
    column->used |= port->role == CP_ROLE_INPUT || port->role == CP_ROLE_SCRATCH || consumed ||
                    !(column->declared.flags & CP_OPTIONAL);
    column->required |= !(port->wishes[index] & CP_OPTIONAL);
    column->rules |= port->wishes[index] | (copy ? copy->rules : 0);
    column->exported |= consumed;
    column->read_on_host |= (consumed && (column->filled || !module->reads_anywhere)) ||
                            (column->filled && module->plugin->flags & CP_HOST_ONLY && port->role == CP_ROLE_INPUT);
    if (module->plugin->produce)
        column->end = (uint32_t)cp_most(column->end, module->index + 1);
    if (column->original)
        column->original->used = column->original->read_on_host = true;
}

static int measure_column(job_chain *chain, chain_column *column, cp_error *error) {
    const cp_column *declared = &column->declared;
    const uint64_t bytes =
        (size_t)declared->type <= CP_F64 ? (uint64_t)declared->width * cp_type_size(declared->type) : 0;
    if (bytes == 0 || bytes > CP_MAX_ROWS)
        return config_fail(column->maker->section, NULL, error, "gives %s.%s the impossible type %s[%u]",
                           column->table->name, declared->name, cp_type_name(declared->type), declared->width);
    column->bytes = (uint32_t)bytes;
    if (column->filled && (column->original || has_rules(column)) &&
        !cp_make_room(&chain->entries, &chain->entry_room, chain->entry_count, sizeof(chain_column *), error)) {
        chain->entries[chain->entry_count++] = column;
        column->read_on_host = true;
    }
    if (is_scalar(column)) {
        column->scalar_offset = chain->scalar_bytes;
        chain->scalar_bytes += cp_round_up(bytes, 16);
    }
    if (is_fetched(column)) {
        column->end = module_count(chain) + 1;
        chain->fetched_count++;
    }
    return error->status;
}

int chain_wire(job_chain *chain, cp_error *error) {
    chain->extent_count = chain->address_count = 1;
    EACH_MODULE (module, chain)
        if (configure(module, error))
            return error->status;
    if (!(chain->column_at = cp_pool_alloc(&chain->pool, chain->address_count, sizeof(chain_column *), error)))
        return error->status;
    for (const chain_module *module = chain->end; module-- > chain->modules;)
        EACH (const chain_port, port, module->ports)
            for (uint32_t i = 0; i < port->schema.count; i++)
                if ((chain->column_at[port->id.columns + i] = port->columns[i]))
                    note_use(port, i);
    EACH (chain_column, column, chain->columns)
        if (column->used && measure_column(chain, column, error))
            break;
    find_branches(chain);
    return error->status;
}

int chain_finish(job_chain *chain, bool complete, cp_error *error) {
    EACH_MODULE (module, chain) {
        cp_error own = {0};
        cp_context context = {.module = module, .phase = IN_FINISH, .error = &own};
        if (module->configured && module->plugin->finish)
            leave(&context, module->plugin->finish(module->state, enter(&context), complete && !error->status));
        module->configured = false;
        cp_error_pass(error, &own);
    }
    return error->status;
}

static void leave_alone(CP_UNUSED void *table) {}

void chain_close(job_chain *chain) {
    chain_finish(chain, false, &(cp_error){0});
    EACH_MODULE (module, chain)
        holding_free(&module->kept);
    tdestroy(chain->by_name, leave_alone);
    free(chain->port_at);
    free(chain->entries);
    free(chain->results);
    cp_pool_free(&chain->pool);
    *chain = (job_chain){0};
}
