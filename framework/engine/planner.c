/* Keeps the job's current plan in step with its events. */
#include "engine/plan.h"

#include <string.h>

/* The plan is reviewed after this many batches and events. Each shrinking doubles the wait, so that it cannot thrash.
 */
enum { REVIEW_BATCHES = 16, REVIEW_EVENTS = 64, LONGEST_PATIENCE = 64 };

typedef struct cp_planner {
    pthread_mutex_t lock;
    cp_plan *plan; /* NULL when `floor` has changed */
    bool covered;  /* an event has been seen */
    uint32_t *floor;
    uint32_t *peak, *needed; /* since the last review: the most rows used, and the most that reruns needed */
    uint64_t batches, events, overflows, patience;
} cp_planner;

int cp_planner_open(cp_job *job) {
    cp_planner *planner = cp_pool_alloc(&job->pool, 1, sizeof *planner, &job->error);
    uint32_t *rows = cp_pool_alloc(&job->pool, job->extent_count, 3 * sizeof *rows, &job->error);
    if (!planner || !rows)
        return job->error.status;
    planner->floor = rows;
    planner->peak = rows + job->extent_count;
    planner->needed = planner->peak + job->extent_count;
    planner->patience = 1;
    pthread_mutex_init(&planner->lock, NULL);
    job->planner = planner;
    return CP_OK;
}

void cp_planner_close(cp_job *job) {
    if (job->planner) {
        cp_plan_release(job->planner->plan);
        pthread_mutex_destroy(&job->planner->lock);
    }
}

static void set_floor(cp_planner *planner, uint32_t extent, uint64_t rows) {
    planner->floor[extent] = (uint32_t)cp_least(rows, CP_MAX_ROWS);
    cp_plan_release(planner->plan);
    planner->plan = NULL;
}

/* Drops all headroom and all that earlier events taught, for an event that does not fit otherwise. */
static int plan_tightly(cp_job *job, const uint32_t *rows, cp_error *error) {
    for (uint32_t i = 0; i < job->extent_count; i++)
        set_floor(job->planner, i, rows[i]);
    return cp_plan_make(job, job->planner->floor, &job->planner->plan, error);
}

/* The first event gets no headroom, because in full readout all others have its size. */
int cp_planner_cover(cp_job *job, const uint32_t *rows, cp_plan **plan, cp_error *error) {
    cp_planner *planner = job->planner;
    pthread_mutex_lock(&planner->lock);
    for (uint32_t i = 0; i < job->extent_count; i++)
        if (rows[i] > planner->floor[i])
            set_floor(planner, i, planner->covered ? rows[i] + rows[i] / 8ull : rows[i]);
    planner->covered = true;
    if (!planner->plan && !cp_plan_make(job, planner->floor, &planner->plan, error) &&
        planner->plan->bytes > job->memory_limit)
        plan_tightly(job, rows, error);
    if (!error->status) {
        planner->plan->users++;
        cp_plan_release(*plan);
        *plan = planner->plan;
    }
    pthread_mutex_unlock(&planner->lock);
    return error->status;
}

void cp_planner_recall(cp_job *job, uint32_t *floor) {
    pthread_mutex_lock(&job->planner->lock);
    for (uint32_t i = 0; i < job->extent_count; i++)
        floor[i] = (uint32_t)cp_most(floor[i], job->planner->needed[i]);
    pthread_mutex_unlock(&job->planner->lock);
}

void cp_planner_overflowed(cp_job *job, const uint32_t *rows) {
    cp_planner *planner = job->planner;
    pthread_mutex_lock(&planner->lock);
    planner->overflows++;
    for (uint32_t i = 0; i < job->extent_count; i++) {
        if (rows[i] > planner->needed[i])
            planner->needed[i] = (uint32_t)cp_least(rows[i] + rows[i] / 4ull, CP_MAX_ROWS);
        if (planner->overflows > 1 && planner->needed[i] > planner->floor[i])
            set_floor(planner, i, planner->needed[i]);
    }
    pthread_mutex_unlock(&planner->lock);
}

static void review(const cp_job *job, cp_planner *planner) {
    bool shrunk = false;
    for (uint32_t i = 0; i < job->extent_count; i++) {
        if (planner->floor[i] > 3ull * planner->peak[i] + 256) {
            set_floor(planner, i, planner->peak[i] + planner->peak[i] / 4ull);
            shrunk = true;
        }
        planner->peak[i] = planner->needed[i] = 0;
    }
    planner->batches = planner->events = planner->overflows = 0;
    if (shrunk && planner->patience < LONGEST_PATIENCE)
        planner->patience *= 2;
}

void cp_planner_observe(cp_job *job, const cp_event *events, uint32_t count) {
    cp_planner *planner = job->planner;
    pthread_mutex_lock(&planner->lock);
    for (const cp_event *event = events; event < events + count; event++)
        for (uint32_t i = 0; i < job->extent_count; i++)
            planner->peak[i] = (uint32_t)cp_most(planner->peak[i], event->extents[i].rows);
    planner->events += count;
    if (++planner->batches >= REVIEW_BATCHES * planner->patience &&
        planner->events >= REVIEW_EVENTS * planner->patience)
        review(job, planner);
    pthread_mutex_unlock(&planner->lock);
}
