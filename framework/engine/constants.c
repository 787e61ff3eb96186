/* Calls `setup` and `prepare`, and keeps the states of the most recent conditions intervals. */
#include "engine/constants.h"

#include "engine/context.h"

/* Beyond these, intervals that no batch uses are freed, the least recent first. */
enum { KEPT_INTERVALS = 4 };

typedef struct round_of_calls {
    const constants_order *order;
    constant_store *store;
    chain_module **modules;
} round_of_calls;

static cp_context context_for(const round_of_calls *round, uint64_t task, call_phase phase, cp_error *error) {
    return (cp_context){round->modules[task], phase, error, .device = round->order->device, .store = round->store};
}

static int set_up(void *shared, uint64_t task, cp_error *error) {
    cp_context context = context_for(shared, task, IN_SETUP, error);
    chain_module *module = context.module;
    context.kept = &module->kept;
    return leave(&context, module->plugin->setup(module->state, enter(&context)));
}

static int prepare(void *shared, uint64_t task, cp_error *error) {
    cp_context context = context_for(shared, task, IN_PREPARE, error);
    const chain_module *module = context.module;
    prepared_states *prepared = context.store->prepared;
    context.kept = &prepared->kept[module->index];
    context.kept->pool.huge = true;
    void *state = cp_pool_copy(&context.kept->pool, module->settled, module->plugin->state_size, error);
    prepared->states[module->index] = state;
    return state ? leave(&context, module->plugin->prepare(state, enter(&context))) : error->status;
}

static bool takes_part(const constants_order *order, const cp_module *plugin) {
    if (order->kernels_only)
        return plugin->produce && !plugin->claim && !plugin->consume && !plugin->finish && !plugin->flags;
    return !(order->without_consumers && only_consumes(plugin));
}

static int call_all(const constants_order *order, constant_store *store, call_phase phase, cp_error *error) {
    cp_host_pool pool = {0};
    round_of_calls round = {order, store,
                            cp_pool_alloc(&pool, module_count(order->chain), sizeof(chain_module *), error)};
    uint32_t count = 0;
    EACH_MODULE (module, order->chain)
        if (round.modules && (phase == IN_SETUP ? module->plugin->setup : module->plugin->prepare) &&
            takes_part(order, module->plugin))
            round.modules[count++] = module;
    cp_run_tasks(phase == IN_SETUP ? set_up : prepare, &round, count, order->threads, error);
    cp_pool_free(&pool);
    return error->status;
}

int constants_set_up(const constants_order *order, cp_error *error) {
    job_chain *chain = order->chain;
    detector *place = chain->detector;
    if ((!place->lasting && !(place->lasting = store_new((run_interval){0, UINT32_MAX}, error))) ||
        call_all(order, place->lasting, IN_SETUP, error))
        return error->status;
    EACH_MODULE (module, chain)
        if (module->plugin->consume && (module->plugin->prepare || !module->plugin->claim))
            module->settled = cp_pool_copy(&chain->pool, module->state, module->plugin->state_size, error);
    return error->status;
}

static void free_states(const job_chain *chain, constant_store *store) {
    prepared_states *prepared = store->prepared;
    if (!prepared)
        return;
    for (uint32_t i = 0; prepared->kept && i < module_count(chain); i++)
        holding_free(&prepared->kept[i]);
    cp_pool_free(&prepared->pool);
    store->prepared = NULL;
}

static int prepare_states(const constants_order *order, constant_store *store, cp_error *error) {
    static atomic_ullong serial;
    const job_chain *chain = order->chain;
    cp_host_pool pool = {0};
    prepared_states *prepared = store->prepared = cp_pool_alloc(&pool, 1, sizeof *prepared, error);
    if (!prepared)
        return error->status;
    prepared->serial = ++serial;
    prepared->states = cp_pool_alloc(&pool, module_count(chain), sizeof(void *), error);
    prepared->kept = cp_pool_alloc(&pool, module_count(chain), sizeof(holding), error);
    prepared->pool = pool;
    for (uint32_t i = 0; prepared->states && i < module_count(chain); i++)
        prepared->states[i] = chain->modules[i].settled;
    if (error->status || call_all(order, store, IN_PREPARE, error))
        free_states(chain, store);
    return error->status;
}

int constants_for(const constants_order *order, run_interval interval, prepared_states **states, cp_error *error) {
    detector *place = order->chain->detector;
    constant_store *found = NULL;
    uint32_t others = 0;
    for (constant_store **at = &place->intervals, *one; (one = *at);) {
        if (one->interval.first_run == interval.first_run) {
            found = one;
            *at = one->next;
        } else if (++others >= KEPT_INTERVALS && (!one->prepared || one->prepared->users == 0)) {
            *at = one->next;
            free_states(order->chain, one);
            store_free(one);
        } else {
            at = &one->next;
        }
    }
    if (!found && !(found = store_new(interval, error)))
        return error->status;
    found->next = place->intervals;
    place->intervals = found;
    if (!found->prepared && prepare_states(order, found, error))
        return error->status;
    *states = found->prepared;
    found->prepared->users++;
    return CP_OK;
}

uint64_t constants_bytes(const job_chain *chain) {
    uint64_t bytes = store_bytes(chain->detector->lasting);
    EACH_MODULE (module, chain)
        bytes += module->kept.pool.bytes;
    EACH (const constant_store, store, chain->detector->intervals) {
        bytes += store_bytes(store);
        for (uint32_t i = 0; store->prepared && i < module_count(chain); i++)
            bytes += store->prepared->kept[i].pool.bytes;
    }
    return bytes;
}

void constants_release(const job_chain *chain) {
    EACH (constant_store, store, chain->detector->intervals) {
        free_states(chain, store);
        store_sweep(store);
    }
    if (chain->detector->lasting)
        store_sweep(chain->detector->lasting);
}

void detector_forget(detector *place) {
    while (place->intervals) {
        constant_store *store = place->intervals;
        place->intervals = store->next;
        store_free(store);
    }
    store_free(place->lasting);
    place->lasting = NULL;
}
