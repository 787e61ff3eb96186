/* Repeats each row `factor` times and adds `offset`, by way of scratch. It can be told to misbehave in one event. */
#include "toy.h"

enum { NO_FAULT, RAISE, CRASH, WRITE_INPUT, OVERRUN, RESIZE_INPUT, READ_FRESH, BAD_LAUNCH, DRIFT };

#define TOY_WORK(X) X(uint32_t, sum, 1, 0, "", "value and offset")
CP_TABLE(toy_work, TOY_WORK)

typedef struct toy_repeat {
    int64_t factor, offset, reserve, fault_at;
    uint32_t fault;
    const char *table;
    const uint32_t *shift;
    cp_table items, repeated, work;
} toy_repeat;

static const cp_param params[] = {
    CP_INT(toy_repeat, factor, "1", "", 0, 1e6, "copies of each row"),
    CP_INT(toy_repeat, offset, "0", "", 0, 1e9, "added to each value"),
    CP_TEXT(toy_repeat, table, "", "a conditions table whose first number is added too"),
    CP_INT(toy_repeat, reserve, "-1", "", -1, 1e9, "planned rows; by default those of the input"),
    CP_CHOICE(toy_repeat, fault, "none",
              "none raise crash write_input overrun resize_input read_fresh bad_launch drift", "what goes wrong"),
    CP_INT(toy_repeat, fault_at, "3", "", 0, 1e15, "the position at which it does"),
    CP_PARAMS_END};
static const cp_port ports[] = {CP_INPUT(toy_repeat, items, toy_items, "numbers"),
                                CP_PRODUCT(toy_repeat, repeated, "", toy_items, "more numbers"),
                                CP_SCRATCH(toy_repeat, work, toy_work), CP_PORTS_END};
static const char *const errors[] = {"is unused", "dislikes the value {}", NULL};

CP_KERNEL(add_offset, toy_repeat) {
    const toy_items_const items = toy_items_read(event, self->items);
    const toy_work work = toy_work_write(event, self->work);
    if (self->fault == READ_FRESH)
        return;
    CP_FOR (team, i, items.rows)
        work.sum[i] = items.value[i] + (uint32_t)self->offset + (self->shift ? *self->shift : 0);
}

CP_JOINT_KERNEL(repeat, toy_repeat) {
    const toy_items_const items = toy_items_read(event, self->items);
    const toy_items repeated = toy_items_write(event, self->repeated);
    const toy_work_const work = toy_work_read(event, self->work);
    const uint32_t factor = (uint32_t)self->factor;
    if (!cp_set_rows(event, self->repeated, items.rows * factor))
        return;
    CP_FOR (team, i, items.rows * factor)
        repeated.value[i] = work.sum[i / factor];
    cp_event_barrier(team);
    if (cp_once(team))
        *repeated.tag += *items.tag;
}

CP_KERNEL(misbehave, toy_repeat) {
    const toy_items items = toy_items_write(event, self->items), repeated = toy_items_write(event, self->repeated);
    if (!cp_once(team) || (int64_t)cp_event_position(event) != self->fault_at)
        return;
    if (self->fault == RAISE)
        cp_raise(event, 1, items.value[0]);
    if (self->fault == CRASH)
        repeated.value[(size_t)1 << 45] = 1;
    if (self->fault == WRITE_INPUT)
        items.value[2]++;
    if (self->fault == OVERRUN)
        repeated.value[repeated.capacity] = 1;
    if (self->fault == RESIZE_INPUT)
        cp_set_rows(event, self->items, 1);
    if (self->fault == DRIFT) /* depends on the batch, which no result may */
        repeated.value[0] += event.index;
}

static int prepare(void *state, cp_context *context) {
    toy_repeat *self = (toy_repeat *)state;
    cp_conditions table;
    if (!*self->table)
        return CP_OK;
    if (cp_get_conditions(context, self->table, CP_U32, &table))
        return CP_ERROR;
    self->shift = (const uint32_t *)cp_upload(context, table.data, sizeof(uint32_t));
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const toy_repeat *self = (const toy_repeat *)state;
    if (self->reserve >= 0)
        cp_reserve(context, self->repeated, (uint64_t)self->reserve);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const toy_repeat *self = (const toy_repeat *)state;
#ifdef __CUDACC__
    if (self->fault == BAD_LAUNCH) {
        const cp_grid grid = cp_launch_begin(context, "too_wide", CP_SHAPE_TEAM, 4096, 1);
        cp_launch_cuda((const void *)misbehave, self, &grid, CP_SHAPE_TEAM, 4096);
        cp_launch_end(context);
    }
#endif
    CP_LAUNCH(context, add_offset, self, cp_capacity(context, self->items));
    CP_LAUNCH(context, repeat, self, cp_capacity(context, self->repeated));
    if (self->fault)
        CP_LAUNCH(context, misbehave, self, 1);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,   .name = "toy_repeat", .help = "repeats rows", .state_size = sizeof(toy_repeat),
             .params = params, .ports = ports,       .errors = errors,       .prepare = prepare,
             .size = size,     .produce = produce};
