/* Memory plans: the rows that each table has room for, and where each column lies in a slot's arena.
 *
 * A plan never changes; the planner replaces it as events grow and shrink. Its offsets and sizes are for one event, and
 * a batch multiplies them by its events. Arrays by table are indexed by extent.
 */
#ifndef ENGINE_PLAN_H
#define ENGINE_PLAN_H

#include "engine/chain.h"
#include "engine/device.h"

#include <pthread.h>

/* What all plans of a run have in common. */
typedef struct plan_terms {
    const job_chain *chain;
    const device_calls *device;
    device_habits habits;
    bool debug;
} plan_terms;

typedef struct memory_plan {
    const plan_terms *terms;
    uint64_t serial; /* no other plan ever has it */
    atomic_uint users;
    uint32_t *floor; /* the source's rows, and the least that other tables get */
    uint32_t *capacity;
    uint64_t *offset;    /* [columns] */
    bool input_in_arena; /* if so it comes first */
    uint64_t input_bytes, arena_bytes, fetched_bytes;
    uint64_t bytes, unshared_bytes; /* of the arena, the input and the directory together */
    bool typical;                   /* the source sizes its own tables */
    cp_host_pool pool;
} memory_plan;

/* The rows from one event's first to the next's, which keeps every column aligned. */
static inline uint64_t plan_stride(const memory_plan *plan, const chain_table *table) {
    return cp_round_up(plan->capacity[table->extent], 32);
}
static inline uint64_t column_bytes(const memory_plan *plan, const chain_column *column) {
    return plan_stride(plan, column->table) * column->bytes;
}

/* A plan with one user. For a NULL `floor`, it is for the source's typical event. */
int plan_make(const plan_terms *terms, const uint32_t *floor, memory_plan **made, cp_error *error);
/* Takes NULL too. */
void plan_release(memory_plan *plan);
/* What the table's columns take for each event. */
uint64_t table_bytes(const memory_plan *plan, const chain_table *table);
/* Fails, with the bytes of the largest tables, unless that many events fit the memory limit. `what` names them. */
int plan_check(const memory_plan *plan, uint64_t events, const char *what, cp_error *error);
/* The events in a batch: `wanted`, or for 0 what suits the device; fewer if they would not fit. */
uint32_t plan_batch(const memory_plan *plan, uint64_t wanted);

/* layout.c: from the capacities, sets the offsets and all counts of bytes. */
int plan_lay_out(memory_plan *plan, cp_error *error);

/* planner.c. Any thread may call these. */

typedef struct planner {
    const plan_terms *terms;
    pthread_mutex_t lock;
    memory_plan *plan; /* NULL when `floor` has changed */
    bool covered;      /* an event has been seen */
    uint32_t *floor;
    uint32_t *peak, *needed; /* since the last review: the most rows used, and the most that reruns needed */
    uint64_t batches, events, overflows, patience;
} planner;

/* Its arrays are in `pool`. In the end, release its `plan`. */
int planner_open(planner *self, const plan_terms *terms, cp_host_pool *pool, cp_error *error);
/* Replaces `*plan`, which may be NULL, by the current one, grown if need be to hold the source's `rows`. */
int planner_cover(planner *self, const uint32_t *rows, memory_plan **plan, cp_error *error);
/* Raises `floor` to what recent reruns needed. */
void planner_recall(planner *self, uint32_t *floor);
/* Notes the rows that a rerun needed beyond its plan. When that recurs, later batches get them. */
void planner_overflowed(planner *self, const uint32_t *rows);
/* Notes the rows that a batch used, so that the plan shrinks when it has long been too large. */
void planner_observe(planner *self, const cp_event *events, uint32_t count);

#endif
