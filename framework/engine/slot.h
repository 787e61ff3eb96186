/* A slot holds one batch in flight: its input, its arena, its stream and its results.
 *
 * A batch is claimed, filled, executed, settled, packed and committed. A failure on the way goes to the slot's error.
 */
#ifndef CP_CORE_SLOT_H
#define CP_CORE_SLOT_H

#include "engine/input.h"
#include "engine/plan.h"

/* A launch's number is its step's, shifted by this, plus its count within the step. */
enum { CP_STEP_SHIFT = 16, CP_KEPT_GRAPHS = 4 };

/* A stretch of time that a kernel, a copy or a callback took. */
typedef struct cp_span {
    cp_step *step; /* NULL for a copy */
    const char *name;
    double begin, end;
    uint32_t worker; /* CP_NONE on a card */
} cp_span;

/* All that recorded launches depend on. */
typedef struct cp_graph_key {
    uint64_t plan, constants, variant, events;
    const void *arena, *directory, *results;
} cp_graph_key;

typedef struct cp_graph {
    cp_graph_key key;
    void *graph; /* NULL until the key comes a second time */
} cp_graph;

typedef enum cp_stage { CP_FREE, CP_BUSY, CP_FILLING, CP_PACKED } cp_stage;

typedef struct cp_slot {
    cp_job *job;
    cp_error error;
    const cp_input *input; /* `own`, unless a benchmark replays one */
    cp_input own;
    cp_plan *plan;
    uint64_t events_before;
    uint32_t room; /* the events to keep memory for */

    /* The loop's. */
    cp_stage stage;
    uint64_t sequence;
    uint32_t worker, handed_out, filled;

    cp_memory arena;        /* the directory, then the plan's buffers */
    cp_directory directory; /* on the host: in the arena, or in `staging` */
    cp_directory on_card;
    cp_memory staging, results, mirror, snapshots;
    char **bases;          /* [fields] */
    cp_address *addresses; /* for host callbacks */
    cp_extent *no_rows;    /* for an event that has failed */
    cp_queue *queue;
    cp_graph graphs[CP_KEPT_GRAPHS];
    uint32_t next_graph;

    /* Once it is settled. These last for the batch, in `pool`. */
    cp_event *events;
    const char **skip_reasons;
    void **packed; /* [steps] */
    uint32_t reruns;
    cp_pool pool;

    bool timed;
    double started, latency;
    cp_span *spans;
    size_t span_count, span_room, first_mark;
    cp_pool lasting;
} cp_slot;

/* claim.c */

/* Asks the source for at most `batch` events (0: the default) and moves the job's position. None means the end. */
int cp_slot_claim(cp_slot *slot, uint64_t batch);
/* Takes a filled input instead. */
int cp_slot_adopt(cp_slot *slot, const cp_input *input);
/* Any number of threads at once, each with an error of its own. */
int cp_slot_fill(cp_slot *slot, uint32_t first, uint32_t count, cp_error *error);

/* slot.c */

/* Runs the chain, and returns when `directory` and `addresses` describe the results in host memory. */
int cp_slot_execute(cp_slot *slot);
/* Sets `bases` for a batch whose scalars, input and buffers start at these places. */
void cp_slot_locate(cp_slot *slot, char *scalars, char *input, char *buffers);
/* Calls one module's `produce`, whose launches get `grid`. */
int cp_slot_produce(cp_slot *slot, cp_step *step, cp_grid grid, bool on_card);
/* In a timed batch: ends the span that began with the last mark. */
void cp_slot_mark(cp_slot *slot, cp_step *step, const char *name);
void cp_slot_add_span(cp_slot *slot, cp_span span);
/* Lets go of the batch; cp_slot_free gives the memory back too. The slot can be used again after either. */
void cp_slot_clear(cp_slot *slot);
void cp_slot_free(cp_slot *slot);

/* backends/cpu.c and backends/card.c: the two halves of cp_slot_execute. */
int cp_execute_on_cpu(cp_slot *slot);
int cp_execute_on_card(cp_slot *slot);

/* settle.c: sets `events` and `skip_reasons`, running again each event that overflowed. */
int cp_slot_settle(cp_slot *slot);

/* debug.c: poisons the arena before the input goes in; takes a snapshot after that; then checks each step. */
int cp_debug_poison(cp_slot *slot);
int cp_debug_check(cp_slot *slot, const cp_step *step);

/* commit.c */
int cp_slot_pack(cp_slot *slot);
int cp_slot_consume(cp_slot *slot);
/* Adds the batch to the job's counts and timings. */
void cp_slot_account(cp_slot *slot);

/* Where the plan's buffers start, in the arena or in a copy of it. */
static inline char *cp_slot_buffers(const cp_slot *slot, char *arena) {
    return arena + slot->directory.bytes;
}

#endif
