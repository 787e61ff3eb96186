/* Memory plans: the rows that each table has room for, and where each column lies in a slot's arena.
 *
 * A plan never changes; the planner replaces it as events grow and shrink. Its offsets and sizes are for one event, and
 * a batch multiplies them by its events. Arrays by table are indexed by extent.
 */
#ifndef CP_CORE_PLAN_H
#define CP_CORE_PLAN_H

#include "engine/job.h"

typedef struct cp_plan {
    uint64_t serial; /* no other plan ever has it */
    atomic_uint users;
    uint32_t *floor; /* the source's rows, and the least that other tables get */
    uint32_t *capacity;
    uint64_t *offset; /* [fields] */
    bool for_card;
    bool input_in_arena; /* if so it comes first */
    uint64_t input_bytes, arena_bytes, export_bytes;
    uint64_t bytes, unshared_bytes; /* of the arena, the input and the directory together */
    bool typical;                   /* the source sizes its own tables */
    cp_pool pool;
} cp_plan;

/* The rows from one event's first to the next's, which keeps every column aligned. */
static inline uint64_t cp_stride(const cp_plan *plan, const cp_rowset *table) {
    return cp_round_up(plan->capacity[table->extent], 32);
}
static inline uint64_t cp_field_bytes(const cp_plan *plan, const cp_field *field) {
    return cp_stride(plan, field->table) * field->bytes;
}

/* A plan with one user. For a NULL `floor`, it is for the source's typical event. */
int cp_plan_make(cp_job *job, const uint32_t *floor, cp_plan **made, cp_error *error);
/* Takes NULL too. */
void cp_plan_release(cp_plan *plan);
/* What the table's columns take for each event. */
uint64_t cp_table_bytes(const cp_plan *plan, const cp_rowset *table);
/* Fails, with the bytes of the largest tables, unless that many events fit the memory limit. `what` names them. */
int cp_plan_check(const cp_job *job, const cp_plan *plan, uint64_t events, const char *what, cp_error *error);
/* The events in a batch: `wanted`, or for 0 what suits the back end; fewer if they would not fit. */
uint32_t cp_plan_batch(const cp_job *job, const cp_plan *plan, uint64_t wanted);

/* planner.c. Any thread may call these. */

int cp_planner_open(cp_job *job);
void cp_planner_close(cp_job *job);
/* Replaces `*plan`, which may be NULL, by the job's current one, grown if need be to hold the source's `rows`. */
int cp_planner_cover(cp_job *job, const uint32_t *rows, cp_plan **plan, cp_error *error);
/* Raises `floor` to what recent reruns needed. */
void cp_planner_recall(cp_job *job, uint32_t *floor);
/* Notes the rows that a rerun needed beyond its plan. When that recurs, later batches get them. */
void cp_planner_overflowed(cp_job *job, const uint32_t *rows);
/* Notes the rows that a batch used, so that the plan shrinks when it has long been too large. */
void cp_planner_observe(cp_job *job, const cp_event *events, uint32_t count);

#endif
