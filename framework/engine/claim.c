/* Takes a batch from the source: which events it holds, their plan and constants, and then their columns. */
#include "engine/callback.h"
#include "engine/slot.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct cp_claim {
    cp_slot *slot;
    uint64_t batch, limit;
    uint32_t *rows, *largest; /* by extent: of the offered event, and of the batch with it */
    cp_interval interval;
    bool closed, passed_over;
} cp_claim;

/* The events that a batch of this plan may hold. By default a short job is spread over the CPU's threads. */
static uint32_t batch_room(const cp_job *job, const cp_plan *plan, uint64_t batch) {
    const uint64_t events = job->end - job->pass_begin;
    const uint64_t share = batch || job->card ? events : events / job->threads / 2;
    return (uint32_t)cp_most(1, cp_least(cp_plan_batch(job, plan, batch), share));
}

/* The events up to the end of the job, or of an output's part. */
static uint64_t events_to_boundary(const cp_job *job) {
    uint64_t events = job->end - job->position;
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++)
        if (step->alignment)
            events = cp_least(events, step->alignment - job->claimed % step->alignment);
    return events;
}

static int check_first_event(const cp_claim *claim, const cp_plan *plan, const cp_event_header *header) {
    cp_slot *slot = claim->slot;
    char what[64];
    if (cp_plan_check(slot->job, plan, 1, cp_name_event(header).text, &slot->error) || slot->sequence || !claim->batch)
        return slot->error.status;
    snprintf(what, sizeof what, "a batch of %" PRIu64 " events", claim->batch);
    return cp_plan_check(slot->job, plan, claim->batch, what, &slot->error);
}

/* Whether the batch can take the event, perhaps with a larger plan. */
static bool make_room(cp_claim *claim, const cp_event_header *header) {
    cp_slot *slot = claim->slot;
    cp_job *job = slot->job;
    bool covered = slot->plan != NULL;
    for (uint32_t i = 0; i < job->extent_count; i++) {
        claim->largest[i] = (uint32_t)cp_most(slot->own.largest[i], claim->rows[i]);
        covered = covered && claim->rows[i] <= slot->plan->capacity[i];
    }
    if (covered)
        return true;
    cp_plan *plan = NULL;
    if (cp_planner_cover(job, claim->largest, &plan, &slot->error))
        return false;
    const uint32_t room = batch_room(job, plan, claim->batch);
    if (slot->own.events ? slot->own.events >= room : check_first_event(claim, plan, header) != CP_OK) {
        cp_plan_release(plan);
        return false;
    }
    cp_plan_release(slot->plan);
    slot->plan = plan;
    slot->room = room;
    return true;
}

static bool read_rows(cp_context *context, const cp_event_header *header, const uint32_t *rows) {
    for (const cp_rowset *table = context->step->job->tables; table && table->maker == context->step;
         table = table->next) {
        const uint32_t count = context->claim->rows[table->extent] = table->filled && rows ? *rows++ : 0;
        if (count > CP_MAX_ROWS)
            return !cp_fail(context, "%s has %u rows of \"%s\", and the most is %u", cp_name_event(header).text, count,
                            table->name, CP_MAX_ROWS);
    }
    return true;
}

static bool accept(cp_context *context, const cp_event_header *header, const uint32_t *rows) {
    cp_claim *claim = context->claim;
    cp_slot *slot = claim->slot;
    const cp_job *job = slot->job;
    if (job->selection.only &&
        (header->run != job->selection.only_run || header->number != job->selection.only_number)) {
        claim->passed_over = slot->own.events == 0;
        return false;
    }
    if (slot->own.events == 0) {
        if (cp_conditions_interval(job->conditions, header->run, &claim->interval, &slot->error))
            return false;
    } else if (slot->own.events >= cp_least(claim->limit, slot->room) || header->run < claim->interval.first_run ||
               header->run > claim->interval.last_run) {
        return false;
    }
    return read_rows(context, header, rows) && make_room(claim, header) &&
           cp_input_add(job, &slot->own, header, claim->rows, &slot->error) == CP_OK;
}

bool cp_claim_event(cp_context *context, uint32_t run, uint64_t number, const uint32_t *rows) {
    if (!cp_allowed(context, CP_IN_CLAIM, __func__) || context->claim->closed)
        return false;
    const cp_slot *slot = context->claim->slot;
    const cp_event_header header = {
        .position = slot->job->position + slot->own.events, .number = number, .run = run, .failed_launch = CP_NONE};
    context->claim->closed = !accept(context, &header, rows);
    return !context->claim->closed;
}

void cp_claim_absent(cp_context *context, cp_table table, uint32_t column) {
    const cp_handle *handle = cp_allowed(context, CP_IN_CLAIM, __func__) ? cp_find_handle(context, table) : NULL;
    if (handle && column < handle->schema.count && handle->fields[column])
        context->claim->slot->own.absent[handle->fields[column]->index] = true;
}

static int note_absent_columns(cp_slot *slot) {
    cp_job *job = slot->job;
    const bool *absent = slot->own.absent;
    if (memcmp(job->absent, absent, job->field_count * sizeof(bool)) != 0) {
        memcpy(job->absent, absent, job->field_count * sizeof(bool));
        job->variant++;
        CP_EACH (cp_field, field, job->fields)
            if (absent[field->index] && field->required)
                return cp_error_set(&slot->error, CP_ERROR, "[%s] %s lacks the column %s.%s, which the job needs",
                                    job->steps->name, cp_name_event(slot->own.headers).text, field->table->name,
                                    field->column.name);
    }
    slot->own.variant = job->variant;
    return CP_OK;
}

/* One call of the source. Returns whether it offered only an event that --only passes over. */
static bool ask_source(cp_slot *slot, uint64_t batch) {
    cp_job *job = slot->job;
    cp_claim claim = {.slot = slot, .batch = batch, .limit = events_to_boundary(job)};
    cp_context context = {.step = job->steps, .phase = CP_IN_CLAIM, .error = &slot->error, .claim = &claim};
    if (cp_input_begin(job, &slot->own, &slot->error) || claim.limit == 0 ||
        !(claim.rows = cp_temporary(&context, job->extent_count, 2 * sizeof(uint32_t))))
        return false;
    claim.largest = claim.rows + job->extent_count;
    const cp_step *source = job->steps;
    return !cp_leave(&context, source->module->claim(source->state, cp_enter(&context), job->position)) &&
           claim.passed_over;
}

int cp_slot_claim(cp_slot *slot, uint64_t batch) {
    cp_job *job = slot->job;
    slot->input = &slot->own;
    while (ask_source(slot, batch) && !job->stopping)
        job->position++;
    if (slot->error.status || slot->own.events == 0)
        return slot->error.status;
    job->position += slot->own.events;
    slot->events_before = job->claimed;
    job->claimed += slot->own.events;
    if (note_absent_columns(slot))
        return slot->error.status;
    return cp_constants_for(job, slot->own.headers->run, &slot->own.constants, &slot->error);
}

int cp_slot_adopt(cp_slot *slot, const cp_input *input) {
    slot->input = input;
    slot->room = input->events;
    return cp_planner_cover(slot->job, input->largest, &slot->plan, &slot->error);
}

int cp_slot_fill(cp_slot *slot, uint32_t first, uint32_t count, cp_error *error) {
    cp_step *source = slot->job->steps;
    if (!source->module->fill)
        return CP_OK;
    cp_context context = {.step = source, .phase = CP_IN_FILL, .error = error, .slot = slot};
    context.grid = slot->own.directory.grid;
    return cp_leave(&context, source->module->fill(slot->own.constants->states[0], cp_enter(&context), first, count));
}
