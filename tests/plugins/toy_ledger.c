/* Has every callback that shares the state, and tells by warnings what each one saw. */
#include "toy.h"

typedef struct toy_ledger {
    int64_t key;
    cp_table items;
    uint64_t consumed; /* the sum of all values so far */
    const int64_t *shared;
} toy_ledger;

static const cp_param params[] = {CP_INT(toy_ledger, key, "0", "", 0, 1e9, "What its constant is built from."),
                                  CP_PARAMS_END};
static const cp_port ports[] = {
    CP_PORT(toy_ledger, items, CP_ROLE_INPUT, CP_PORT_CONSUME, "items", "", NULL, toy_items, "numbers"), CP_PORTS_END};

static int build(void *value, const void *user, cp_context *context) {
    int64_t *kept = (int64_t *)cp_alloc(context, 1, sizeof *kept);
    if (kept)
        *kept = *(const int64_t *)user;
    *(int64_t **)value = kept;
    cp_warn(context, "built %lld", (long long)*(const int64_t *)user);
    return CP_OK;
}

static int setup(void *state, cp_context *context) {
    toy_ledger *self = (toy_ledger *)state;
    return CP_SHARE(context, NULL, self->key, build, &self->key, self->shared);
}

static int check(const toy_ledger *self, cp_context *context) {
    if (self->consumed || *self->shared != self->key)
        return cp_fail(context, "sees what `consume` wrote, or another's constant");
    return CP_OK;
}

static int prepare(void *state, cp_context *context) {
    return check((const toy_ledger *)state, context);
}

static int produce(const void *state, cp_context *context) {
    return check((const toy_ledger *)state, context);
}

/* Leaves the events before the batch, and the sum of its values. */
static int pack(const void *state, cp_context *context, void **packed) {
    uint64_t *sums = (uint64_t *)(*packed = cp_alloc(context, 2, sizeof *sums));
    if (!sums)
        return CP_ERROR;
    sums[0] = cp_events_before(context);
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        const toy_items_const items = toy_items_read(cp_host_event(context, index), ((const toy_ledger *)state)->items);
        for (uint32_t i = 0; i < items.rows; i++)
            sums[1] += items.value[i];
    }
    return CP_OK;
}

static int consume(void *state, cp_context *context, void *packed) {
    const uint64_t *sums = (const uint64_t *)packed;
    ((toy_ledger *)state)->consumed += sums[1];
    return sums[0] == cp_events_before(context) ? (int)CP_OK : cp_fail(context, "got what another batch packed");
}

static int finish(void *state, cp_context *context, bool complete) {
    if (complete)
        cp_warn(context, "sum %llu", (unsigned long long)((const toy_ledger *)state)->consumed);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "toy_ledger",
             .help = "sums values",
             .flags = CP_HOST_ONLY,
             .state_size = sizeof(toy_ledger),
             .params = params,
             .ports = ports,
             .setup = setup,
             .prepare = prepare,
             .produce = produce,
             .pack = pack,
             .consume = consume,
             .finish = finish};
