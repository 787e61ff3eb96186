/* Keeps a run's current plan in step with its events. */
#include "engine/plan.h"

#include "base/host.h"

/* The plan is reviewed after this many batches and events. Each shrinking doubles the wait, so that it cannot thrash.
 */
enum { REVIEW_BATCHES = 16, REVIEW_EVENTS = 64, LONGEST_PATIENCE = 64 };

static uint32_t extents(const planner *self) {
    return self->terms->chain->extent_count;
}

int planner_open(planner *self, const plan_terms *terms, cp_host_pool *pool, cp_error *error) {
    *self = (planner){terms, PTHREAD_MUTEX_INITIALIZER, .patience = 1};
    self->floor = cp_pool_alloc(pool, extents(self), sizeof(uint32_t), error);
    self->peak = cp_pool_alloc(pool, extents(self), sizeof(uint32_t), error);
    self->needed = cp_pool_alloc(pool, extents(self), sizeof(uint32_t), error);
    return error->status;
}

static void set_floor(planner *self, uint32_t extent, uint64_t rows) {
    self->floor[extent] = (uint32_t)cp_least(rows, CP_MAX_ROWS);
    plan_release(self->plan);
    self->plan = NULL;
}

/* Where the plan fails or is over the limit, the event may still fit without headroom and what others taught. */
static int replan(planner *self, const uint32_t *rows, cp_error *error) {
    const uint64_t limit = self->terms->habits.memory_limit;
    if ((self->plan || !plan_make(self->terms, self->floor, &self->plan, &(cp_error){0})) && self->plan->bytes <= limit)
        return CP_OK;
    for (uint32_t i = 0; i < extents(self); i++)
        set_floor(self, i, rows[i]);
    return plan_make(self->terms, self->floor, &self->plan, error);
}

/* The first event gets no headroom, because in full readout all others have its size. */
int planner_cover(planner *self, const uint32_t *rows, memory_plan **plan, cp_error *error) {
    lock_briefly(&self->lock);
    for (uint32_t i = 0; i < extents(self); i++)
        if (rows[i] > self->floor[i])
            set_floor(self, i, self->covered ? rows[i] + rows[i] / 8ull : rows[i]);
    self->covered = true;
    if (!replan(self, rows, error)) {
        self->plan->users++;
        plan_release(*plan);
        *plan = self->plan;
    }
    pthread_mutex_unlock(&self->lock);
    return error->status;
}

void planner_recall(planner *self, uint32_t *floor) {
    lock_briefly(&self->lock);
    for (uint32_t i = 0; i < extents(self); i++)
        floor[i] = (uint32_t)cp_most(floor[i], self->needed[i]);
    pthread_mutex_unlock(&self->lock);
}

void planner_overflowed(planner *self, const uint32_t *rows) {
    lock_briefly(&self->lock);
    self->overflows++;
    for (uint32_t i = 0; i < extents(self); i++) {
        if (rows[i] > self->needed[i])
            self->needed[i] = (uint32_t)cp_least(rows[i] + rows[i] / 4ull, CP_MAX_ROWS);
        if (self->overflows > 1 && self->needed[i] > self->floor[i])
            set_floor(self, i, self->needed[i]);
    }
    pthread_mutex_unlock(&self->lock);
}

static void review(planner *self) {
    bool shrunk = false;
    for (uint32_t i = 0; i < extents(self); i++) {
        if (self->floor[i] > 3ull * self->peak[i] + 256) {
            set_floor(self, i, self->peak[i] + self->peak[i] / 4ull);
            shrunk = true;
        }
        self->peak[i] = self->needed[i] = 0;
    }
    self->batches = self->events = self->overflows = 0;
    if (shrunk && self->patience < LONGEST_PATIENCE)
        self->patience *= 2;
}

void planner_observe(planner *self, const cp_event *events, uint32_t count) {
    lock_briefly(&self->lock);
    for (const cp_event *event = events; event < events + count; event++)
        for (uint32_t i = 0; i < extents(self); i++)
            self->peak[i] = (uint32_t)cp_most(self->peak[i], event->extents[i].rows);
    self->events += count;
    if (++self->batches >= REVIEW_BATCHES * self->patience && self->events >= REVIEW_EVENTS * self->patience)
        review(self);
    pthread_mutex_unlock(&self->lock);
}
