/* The framework's side of a module's callbacks. */
#ifndef CP_CORE_CALLBACK_H
#define CP_CORE_CALLBACK_H

#include "engine/job.h"

typedef enum cp_phase {
    CP_IN_CONFIGURE = 1 << 0,
    CP_IN_SETUP = 1 << 1,
    CP_IN_PREPARE = 1 << 2,
    CP_IN_SIZE = 1 << 3,
    CP_IN_PRODUCE = 1 << 4,
    CP_IN_COUNT = 1 << 5,
    CP_IN_CLAIM = 1 << 6,
    CP_IN_FILL = 1 << 7,
    CP_IN_PACK = 1 << 8,
    CP_IN_CONSUME = 1 << 9,
    CP_IN_FINISH = 1 << 10
} cp_phase;

/* The caller sets `step`, `phase`, `error` and what the phase needs, and leaves the rest zero. */
struct cp_context {
    cp_step *step;
    cp_phase phase;
    cp_error *error;
    cp_pool *pool; /* for cp_alloc, if that outlives the callback */
    cp_pool temporary;
    struct cp_constants *constants; /* prepare */
    struct cp_plan *plan;           /* size and produce */
    struct cp_claim *claim;         /* claim */
    struct cp_slot *slot;           /* fill, produce, pack and consume */
    cp_grid grid;                   /* fill and produce */
    bool on_card;
    const char *kernel; /* between cp_launch_begin and cp_launch_end */
    cp_context *outer;
};

/* These enclose a callback. cp_leave takes what that returned, and returns the status of `context->error`. */
cp_context *cp_enter(cp_context *context);
int cp_leave(cp_context *context, int status);

/* Whether the callback is one of `phases`. If not, it fails for having called `function`. */
bool cp_allowed(cp_context *context, uint32_t phases, const char *function);
/* The module's handle, or NULL for an absent input. One that is not the module's fails the callback. */
cp_handle *cp_find_handle(cp_context *context, cp_table table);

/* Calls `work` for the steps that `wanted` accepts, on up to job->threads threads. The earliest failure is recorded. */
int cp_for_steps(cp_job *job, bool (*wanted)(const cp_step *), int (*work)(cp_step *, void *, cp_error *), void *user,
                 cp_error *error);

/* For a crash handler: says which callback this thread is in, and for which events. False if it is in none. */
bool cp_whereabouts(char *text, size_t size);

#endif
