/* Takes a batch from the source: which events it holds, their plan and constants, and then their columns. */
#include "engine/claim.h"

#include "engine/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* By default a short run is spread over the slots. */
static uint64_t share_of(const job_run *run, uint64_t batch, uint64_t events) {
    return cp_most(1, batch ? events : events / run->terms.habits.spread);
}

/* The events up to the end of an output's part. */
static uint64_t events_to_boundary(const job_run *run) {
    uint64_t events = UINT64_MAX;
    EACH_MODULE (module, run->chain)
        if (module->alignment)
            events = cp_least(events, module->alignment - run->cursor.claimed % module->alignment);
    return events;
}

static int check_first_event(const claim *self, const memory_plan *plan, const cp_event_header *header) {
    batch_slot *slot = self->slot;
    char what[64];
    if (plan_check(plan, 1, name_event(header).text, &slot->error) || slot->sequence || !self->batch)
        return slot->error.status;
    snprintf(what, sizeof what, "a batch of %" PRIu64 " events", self->batch);
    return plan_check(plan, self->batch, what, &slot->error);
}

/* Whether the batch can take the event, perhaps with a larger plan. An event fails only as the first of a batch. */
static bool make_room(claim *self, const cp_event_header *header) {
    batch_slot *slot = self->slot;
    job_run *run = slot->run;
    bool covered = slot->plan != NULL;
    for (uint32_t i = 0; i < run->chain->extent_count; i++) {
        self->largest[i] = (uint32_t)cp_most(slot->own.largest[i], self->rows[i]);
        covered = covered && self->rows[i] <= slot->plan->capacity[i];
    }
    if (covered)
        return true;
    memory_plan *plan = NULL;
    if (planner_cover(&run->planner, self->largest, &plan, slot->own.events ? &(cp_error){0} : &slot->error))
        return false;
    const uint64_t room = cp_least(plan_batch(plan, self->batch), share_of(run, self->batch, run->cursor.widest));
    if (slot->own.events ? slot->own.events >= room : check_first_event(self, plan, header) != CP_OK) {
        plan_release(plan);
        return false;
    }
    plan_release(slot->plan);
    slot->plan = plan;
    slot->room = (uint32_t)room;
    return true;
}

static bool read_rows(cp_context *context, const cp_event_header *header, const uint32_t *rows) {
    EACH_TABLE_OF (table, context->module) {
        const uint32_t count = context->claim->rows[table->extent] = table->filled && rows ? *rows++ : 0;
        if (count > CP_MAX_ROWS)
            return !cp_fail(context, "%s has %u rows of \"%s\", and the most is %u", name_event(header).text, count,
                            table->name, CP_MAX_ROWS);
    }
    return true;
}

static bool accept(cp_context *context, const offered_event *event, const uint32_t *rows) {
    claim *self = context->claim;
    batch_slot *slot = self->slot;
    const job_run *run = slot->run;
    const detector *place = run->chain->detector;
    const cp_event_header *header = &event->header;
    const cp_selection *taken = &run->selection;
    if (taken->only && (header->run != taken->only_run || header->number != taken->only_number)) {
        self->passed_over = slot->own.events == 0;
        return false;
    }
    if (slot->own.events == 0) {
        if (place->interval(place->user, header->run, &self->interval, &slot->error))
            return false;
    } else if (slot->own.events >= cp_least(self->limit, slot->room) || header->run < self->interval.first_run ||
               header->run > self->interval.last_run) {
        return false;
    }
    return read_rows(context, header, rows) && make_room(self, header) &&
           input_add(run->chain, &slot->own, event, self->rows, &slot->error) == CP_OK;
}

bool cp_claim_event(cp_context *context, uint32_t run, uint64_t number, const uint32_t *rows) {
    if (!allowed(context, IN_CLAIM, __func__) || context->claim->closed)
        return false;
    const batch_slot *slot = context->claim->slot;
    const uint64_t position = slot->run->cursor.position + slot->own.events;
    const offered_event event = {{position, number, run, .failed_launch = CP_NONE}, context->claim->from};
    context->claim->closed = !accept(context, &event, rows);
    return !context->claim->closed;
}

void cp_claim_from(cp_context *context, const char *place) {
    if (allowed(context, IN_CLAIM, __func__))
        context->claim->from = place;
}

void cp_claim_absent(cp_context *context, cp_table table, uint32_t column) {
    const chain_port *port = allowed(context, IN_CLAIM, __func__) ? own_port(context, table) : NULL;
    if (port && column < port->schema.count && port->columns[column])
        context->claim->slot->own.absent[port->columns[column]->index] = true;
}

static int note_absent_columns(batch_slot *slot) {
    const job_chain *chain = slot->run->chain;
    run_cursor *cursor = &slot->run->cursor;
    bool *absent = slot->own.absent;
    for (uint32_t i = 0; i < chain->entry_count; i++)
        if (chain->entries[i]->original)
            absent[chain->entries[i]->index] = absent[chain->entries[i]->original->index];
    if (memcmp(cursor->absent, absent, chain->column_count * sizeof(bool)) != 0) {
        EACH (const chain_column, column, chain->columns)
            if (absent[column->index] && column->required)
                return cp_error_set(&slot->error, CP_ERROR, "[%s] %s lacks the column %s.%s, which the job needs",
                                    chain->modules->name, name_event(&slot->own.offered->header).text,
                                    column->table->name, column->declared.name);
        memcpy(cursor->absent, absent, chain->column_count * sizeof(bool));
        cursor->variant++;
    }
    slot->own.variant = cursor->variant;
    return CP_OK;
}

/* One call of the source. Returns whether it offered only an event that --only passes over. */
static bool ask_source(claim *self) {
    batch_slot *slot = self->slot;
    const job_chain *chain = slot->run->chain;
    chain_module *source = chain->modules;
    cp_context context = {source, IN_CLAIM, &slot->error, .claim = self};
    if (input_begin(chain, &slot->own, &slot->error) || self->limit == 0 ||
        !(self->rows = cp_temporary(&context, chain->extent_count, 2 * sizeof(uint32_t))))
        return false;
    self->largest = self->rows + chain->extent_count;
    return !leave(&context, source->plugin->claim(source->state, enter(&context), slot->run->cursor.position)) &&
           self->passed_over;
}

int slot_claim(batch_slot *slot, uint64_t end, uint64_t waiting) {
    job_run *run = slot->run;
    run_cursor *cursor = &run->cursor;
    const uint64_t batch = run->style.batch ? run->style.batch : (uint64_t)run->settings->batch;
    const uint64_t most = cp_least(events_to_boundary(run), share_of(run, batch, waiting));
    if (waiting > cursor->widest) /* in steps, since the slots' memory follows it */
        cursor->widest = cp_most(waiting, 2 * cp_least(cursor->widest, UINT32_MAX));
    slot->input = &slot->own;
    claim self;
    for (;; cursor->position++) {
        self = (claim){slot, batch, .limit = cp_least(most, end - cursor->position)};
        if (!ask_source(&self) || run->chain->owner->stopping)
            break;
    }
    const constants_order order = {run->chain, run->device, (uint32_t)run->settings->threads, run->without_consumers};
    if (slot->error.status || slot->own.events == 0 || note_absent_columns(slot) ||
        constants_for(&order, self.interval, &slot->own.constants, &slot->error))
        return slot->error.status;
    slot->own.results = slot->ticket->results;
    slot->events_before = cursor->claimed;
    cursor->position += slot->own.events;
    cursor->claimed += slot->own.events;
    return CP_OK;
}

int slot_adopt(batch_slot *slot, const batch_input *input) {
    slot->input = slot->replayed = input;
    slot->room = input->events;
    return planner_cover(&slot->run->planner, input->largest, &slot->plan, &slot->error);
}

int slot_fill(batch_slot *slot, uint32_t first, uint32_t count, cp_error *error) {
    const job_chain *chain = slot->run->chain;
    chain_module *source = chain->modules;
    cp_context context = {source, IN_FILL, error, .slot = slot, .grid = slot->own.directory.grid};
    if (source->plugin->fill &&
        leave(&context, source->plugin->fill(slot->own.constants->states[0], enter(&context), first, count)))
        return error->status;
    for (uint32_t i = first; chain->entry_count && i < first + count; i++) {
        const cp_event event = cp_grid_event(&context.grid, i);
        cp_error fault;
        fault.status = CP_OK;
        if (event.header->failed_launch == CP_NONE && entry_admit(chain, &slot->own, i, &fault))
            cp_raise(event, REFUSED_ON_ENTRY, 0);
    }
    return CP_OK;
}
