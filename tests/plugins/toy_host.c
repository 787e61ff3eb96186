/* A host-only module: adds columns of one and three bytes and a scalar, and makes a table of the even values. */
#include "toy.h"

#define TOY_MARKS(X)                                     \
    X(uint8_t, low, 1, 0, "", "the value's lowest byte") \
    X(uint8_t, bytes, 3, 0, "", "its three lowest")      \
    X(uint64_t, total, 1, CP_SCALAR, "", "sum of the values")
CP_TABLE(toy_marks, TOY_MARKS)

typedef struct toy_host {
    cp_table items, marks, even;
} toy_host;

static const cp_port ports[] = {CP_INPUT(toy_host, items, toy_items, "numbers"),
                                CP_EXTENSION(toy_host, marks, "items", toy_marks, "their bytes"),
                                CP_PRODUCT(toy_host, even, "", toy_items, "the even ones"), CP_PORTS_END};

static int size(const void *state, cp_context *context) {
    cp_reserve(context, ((const toy_host *)state)->even, 20);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const toy_host *self = (const toy_host *)state;
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        const cp_event event = cp_host_event(context, index);
        const toy_items_const items = toy_items_read(event, self->items);
        const toy_marks marks = toy_marks_write(event, self->marks);
        const toy_items even = toy_items_write(event, self->even);
        *even.tag = *items.tag;
        for (uint32_t i = 0; i < items.rows; i++) {
            marks.low[i] = (uint8_t)items.value[i];
            for (uint32_t k = 0; k < 3; k++)
                marks.bytes[3 * i + k] = (uint8_t)(items.value[i] >> 8 * k);
            *marks.total += items.value[i];
            const uint32_t row = items.value[i] % 2 ? CP_NONE : cp_add_rows(event, self->even, 1);
            if (row != CP_NONE)
                even.value[row] = items.value[i];
        }
    }
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD, .name = "toy_host", .help = "marks rows", .flags = CP_HOST_ONLY, .state_size = sizeof(toy_host),
    .ports = ports, .size = size,       .produce = produce};
