/* A slot holds one batch in flight: its input, its plan, its part of the device and its results.
 *
 * A batch is claimed, filled, executed, settled, packed and committed. A failure on the way goes to the slot's error.
 */
#ifndef ENGINE_SLOT_H
#define ENGINE_SLOT_H

#include "engine/input.h"
#include "engine/plan.h"

/* A launch's number is its module's, shifted by this, plus its count within the module. */
enum { MODULE_SHIFT = 16 };

/* A stretch of time that a kernel, a copy or a callback took. */
typedef struct time_span {
    chain_module *module; /* NULL for a copy */
    const char *name;
    double begin, end;
    uint32_t worker; /* CP_NONE on a device's own stream */
} time_span;

/* See cp_stream_state. */
typedef struct stream_state {
    const chain_module *module;
    void *state;
    void (*release)(void *state);
    struct stream_state *next;
} stream_state;

typedef enum slot_stage { SLOT_FREE, SLOT_BUSY, SLOT_FILLING, SLOT_PACKED } slot_stage;

typedef struct batch_slot {
    struct job_run *run;
    cp_error error;
    const batch_input *input; /* `own`, unless one is replayed or spread */
    const batch_input *replayed;
    batch_input own, spread;
    memory_plan *plan;
    uint64_t events_before;
    uint32_t room; /* the events to keep memory for */

    /* The loop's. */
    slot_stage stage;
    uint64_t sequence;
    struct run_ticket *ticket; /* the first whose events it has; the others follow */
    uint32_t tickets;
    bool crowded; /* many callers are each bringing one event */
    bool awaited; /* it completes a ticket, so latency counts */
    uint32_t worker, handed_out, filled;

    /* The device's. */
    void *lane;
    memory_block arena;
    char *image;               /* in the arena: the directory, and then the plan's buffers */
    batch_directory directory; /* on the host */
    char **bases;              /* [columns] */
    cp_address *addresses;     /* for host callbacks */

    /* Once it is settled. These last for the batch, in `batch.pool`. */
    cp_event *events;
    const char **skip_reasons;
    void **packed; /* [modules] */
    uint32_t reruns;
    holding batch;

    bool timed;
    double started, latency;
    time_span *spans;
    size_t span_count, span_room, first_mark;
    /* What it is doing, for a job that will not stop. */
    const chain_module *_Atomic producing;
    const char *_Atomic kernel;

    cp_extent *no_rows; /* for an event that has failed */
    memory_block snapshots;
    stream_state *stream_states;
    cp_host_pool lasting;
} batch_slot;

/* claim.c */

/* Asks the source for a batch of the events before `end`, of which `waiting` have a ticket, and moves the position.
 * None means the end of the source. After a failure the position has not moved. */
int slot_claim(batch_slot *slot, uint64_t end, uint64_t waiting);
/* Takes a filled input instead. */
int slot_adopt(batch_slot *slot, const batch_input *input);
/* Any number of threads at once, each with an error of its own. */
int slot_fill(batch_slot *slot, uint32_t first, uint32_t count, cp_error *error);

/* slot.c */

/* Has the device run the chain. */
int slot_execute(batch_slot *slot);
/* Lets go of the batch; slot_free gives the memory back too. The slot can be used again after either. */
void slot_clear(batch_slot *slot);
void slot_free(batch_slot *slot);
void slot_add_span(batch_slot *slot, time_span span);

/* For a device. */

/* Writes the batch's directory at `block`, in host memory, but for the addresses. */
void slot_write_directory(batch_slot *slot, char *block);
/* Sets `bases` for a batch whose scalars, input and buffers start at these places. */
void slot_locate(batch_slot *slot, char *scalars, char *input, char *buffers);
/* Calls one module's `produce`, whose launches get `grid`. */
int slot_produce(batch_slot *slot, chain_module *module, cp_grid grid);

/* debug.c: poisons the image before the input goes in; takes a snapshot after that; then checks each module. */
int debug_poison(batch_slot *slot);
int debug_check(batch_slot *slot, const chain_module *module);

/* settle.c: sets `events` and `skip_reasons`, running again each event that overflowed. */
int slot_settle(batch_slot *slot);

/* commit.c */
int slot_pack(batch_slot *slot);
int slot_consume(batch_slot *slot);
/* Adds the batch to the run's counts. */
void slot_account(batch_slot *slot);

/* Where the plan's buffers start, in the image or in a copy of it. */
static inline char *slot_buffers(const batch_slot *slot, char *image) {
    return image + slot->directory.bytes;
}

#endif
