/* The engine's side of a module's callbacks. */
#ifndef ENGINE_CONTEXT_H
#define ENGINE_CONTEXT_H

#include "engine/chain.h"

typedef enum call_phase {
    IN_CONFIGURE = 1 << 0,
    IN_SETUP = 1 << 1,
    IN_PREPARE = 1 << 2,
    IN_SIZE = 1 << 3,
    IN_PRODUCE = 1 << 4,
    IN_COUNT = 1 << 5,
    IN_CLAIM = 1 << 6,
    IN_FILL = 1 << 7,
    IN_PACK = 1 << 8,
    IN_CONSUME = 1 << 9,
    IN_FINISH = 1 << 10
} call_phase;

/* The caller sets `module`, `phase`, `error` and what the phase needs, and leaves the rest zero. */
struct cp_context {
    chain_module *module;
    call_phase phase;
    cp_error *error;
    holding *kept; /* for cp_alloc and cp_upload, if those outlive the callback */
    cp_host_pool temporary;
    const struct device *device;   /* setup and prepare */
    struct constant_store *store;  /* setup and prepare */
    struct shared_value *building; /* within cp_share */
    struct memory_plan *plan;      /* size and produce */
    struct claim *claim;           /* claim */
    struct batch_slot *slot;       /* fill, produce, pack and consume */
    cp_grid grid;                  /* fill and produce */
    const char *kernel;            /* between cp_launch_begin and cp_launch_end */
    cp_context *outer;
};

/* These enclose a callback. `leave` takes what that returned, and returns the status of `context->error`. */
cp_context *enter(cp_context *context);
int leave(cp_context *context, int status);
/* The callback that this thread is in, or NULL. */
const cp_context *current_context(void);
const char *phase_name(call_phase phase);

/* Whether the callback is one of `phases`. If not, it fails for having called `function`. */
bool allowed(cp_context *context, uint32_t phases, const char *function);
/* The module's port, or NULL for an absent input. One that is not the module's fails the callback. */
chain_port *own_port(cp_context *context, cp_table table);
/* A copy of the text, or of NULL, that lasts as cp_alloc's memory does. */
const char *keep_text(cp_context *context, const char *text);

void chain_warn(const job_chain *chain, const char *format, ...) CP_PRINTF(2, 3);

#endif
