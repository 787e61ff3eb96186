/* Copies a column with CUDA's own call on the batch's stream, and then adds one in a kernel. */
#include "toy.h"

#include <string.h>

#define TOY_NEXT(X) X(uint32_t, next, 1, 0, "", "the value plus one")
CP_TABLE(toy_next, TOY_NEXT)

typedef struct toy_stream {
    cp_table items, added;
} toy_stream;

static const cp_port ports[] = {CP_INPUT(toy_stream, items, toy_items, "a product, not the source's table"),
                                CP_EXTENSION(toy_stream, added, "items", toy_next, "their successors"), CP_PORTS_END};

CP_KERNEL(add_one, toy_stream) {
    const toy_next added = toy_next_write(event, self->added);
    CP_FOR (team, i, added.rows)
        added.next[i]++;
}

static int produce(const void *state, cp_context *context) {
    const toy_stream *self = (const toy_stream *)state;
    const uint32_t rows = cp_capacity(context, self->items);
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        void *to = cp_device_column(context, self->added, CP_COLUMN(toy_next, next), index);
        const void *from = cp_device_column(context, self->items, CP_COLUMN(toy_items, value), index);
#ifdef __CUDACC__
        cudaMemcpyAsync(to, from, rows * sizeof(uint32_t), cudaMemcpyDefault, (cudaStream_t)cp_stream(context));
#else
        if (cp_stream(context))
            return cp_fail(context, "got a stream on the CPU");
        memcpy(to, from, rows * sizeof(uint32_t));
#endif
    }
    CP_LAUNCH(context, add_one, self, rows);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "toy_stream",
             .help = "copies a column",
             .flags = CP_OWN_STREAM,
             .state_size = sizeof(toy_stream),
             .ports = ports,
             .produce = produce};
