#include "engine/plan.h"

#include "engine/callback.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 128, GUARD_BYTES = 4096, MOST_EVENTS = 65535 /* the height of a CUDA grid */ };

/* A stretch of the arena, and the steps that need it. */
typedef struct buffer {
    uint64_t bytes, offset;
    uint32_t first_step, end_step;
    const cp_field *field; /* NULL for the input */
} buffer;

uint32_t cp_capacity(cp_context *context, cp_table table) {
    const cp_handle *handle =
        cp_allowed(context, CP_IN_SIZE | CP_IN_PRODUCE, __func__) ? cp_find_handle(context, table) : NULL;
    return handle ? context->plan->capacity[table.extent] : 0;
}

uint32_t cp_reserve(cp_context *context, cp_table table, uint64_t rows) {
    const cp_handle *handle = cp_allowed(context, CP_IN_SIZE, __func__) ? cp_find_handle(context, table) : NULL;
    if (!handle)
        return 0;
    cp_plan *plan = context->plan;
    if (handle->table->maker != context->step)
        cp_fail(context, "reserves rows in \"%s\", which it does not produce", handle->table->name);
    else if (rows > CP_MAX_ROWS)
        cp_fail(context, "needs %llu rows of \"%s\" for an event, and the most is %u", (unsigned long long)rows,
                handle->table->name, CP_MAX_ROWS);
    else if (!handle->table->filled || plan->typical)
        plan->capacity[table.extent] = (uint32_t)cp_most(rows, plan->floor[table.extent]);
    return plan->capacity[table.extent];
}

static int size_tables(cp_step *step, cp_plan *plan, cp_error *error) {
    const cp_handle *input = step->handles;
    while (input && input->role != CP_ROLE_INPUT)
        input = input->next;
    const uint32_t rows = input ? plan->capacity[input->id.extent] : 0;
    CP_EACH (cp_handle, handle, step->handles)
        if (handle->table->maker == step)
            plan->capacity[handle->id.extent] = (uint32_t)cp_most(rows, plan->floor[handle->id.extent]);
    if (!step->module->size || !(step->module->produce || plan->typical))
        return CP_OK;
    cp_context context = {.step = step, .phase = CP_IN_SIZE, .error = error, .plan = plan};
    return cp_leave(&context, step->module->size(step->state, cp_enter(&context)));
}

static int compare_buffers(const void *left, const void *right) {
    const buffer *a = left, *b = right;
    if (!a->field || !b->field)
        return a->field ? 1 : -1;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (a->field->index < b->field->index ? -1 : 1);
}

/* Gives each buffer, the largest first, the lowest place that is free while it lives. Leaves them ordered by place. */
static uint64_t place_buffers(buffer *buffers, uint32_t count, bool share) {
    uint64_t end = 0;
    qsort(buffers, count, sizeof *buffers, compare_buffers);
    for (uint32_t placed = 0; placed < count; placed++) {
        buffer next = buffers[placed];
        for (const buffer *other = buffers; other < buffers + placed; other++)
            if ((!share || (other->first_step < next.end_step && next.first_step < other->end_step)) &&
                other->offset < next.offset + next.bytes)
                next.offset = cp_most(next.offset, other->offset + other->bytes);
        uint32_t at = placed;
        for (; at > 0 && buffers[at - 1].offset > next.offset; at--)
            buffers[at] = buffers[at - 1];
        buffers[at] = next;
        end = cp_most(end, next.offset + next.bytes);
    }
    return end;
}

static int lay_out(const cp_job *job, cp_plan *plan, cp_error *error) {
    buffer *buffers = cp_pool_alloc(&plan->pool, job->field_count + 1, sizeof *buffers, error);
    if (!buffers)
        return error->status;
    const uint64_t guard = job->settings.debug ? GUARD_BYTES : 0;
    uint32_t count = 1;
    CP_EACH (cp_field, field, job->fields) {
        if (!field->used || cp_is_scalar(field))
            continue;
        const uint64_t bytes = cp_round_up(cp_field_bytes(plan, field), ALIGNMENT);
        plan->unshared_bytes += bytes;
        plan->export_bytes += cp_is_fetched(field) ? bytes : 0;
        if (!field->filled) {
            buffers[count++] = (buffer){bytes + guard, 0, field->maker->index, field->end_step, field};
            continue;
        }
        plan->input_bytes += bytes;
        if (plan->input_in_arena && field->end_step) {
            buffers[0].bytes += bytes;
            buffers[0].end_step = (uint32_t)cp_most(buffers[0].end_step, field->end_step);
        }
    }
    buffers[0].bytes += guard;
    plan->arena_bytes = place_buffers(buffers, count, !job->settings.debug);
    for (uint32_t i = 0; i < count; i++)
        if (buffers[i].field)
            plan->offset[buffers[i].field->index] = buffers[i].offset;
    const uint64_t directory = sizeof(cp_event_header) + job->extent_count * sizeof(cp_extent) + job->scalar_bytes;
    plan->unshared_bytes += directory;
    plan->bytes = directory + plan->arena_bytes + (plan->input_in_arena ? 0 : plan->input_bytes);
    return CP_OK;
}

int cp_plan_make(cp_job *job, const uint32_t *floor, cp_plan **made, cp_error *error) {
    static atomic_ullong serial;
    cp_pool pool = {0};
    cp_plan *plan = cp_pool_alloc(&pool, 1, sizeof *plan, error);
    if (!plan)
        return error->status;
    *plan = (cp_plan){.serial = ++serial, .users = 1, .typical = !floor, .pool = pool};
    plan->for_card = job->card || (job->purpose == CP_CHECK && job->settings.backend != CP_BACKEND_CPU);
    plan->input_in_arena = plan->for_card || job->settings.debug;
    plan->floor = cp_pool_alloc(&plan->pool, job->extent_count, sizeof(uint32_t), error);
    plan->capacity = cp_pool_alloc(&plan->pool, job->extent_count, sizeof(uint32_t), error);
    plan->offset = cp_pool_alloc(&plan->pool, job->field_count, sizeof(uint64_t), error);
    if (floor && !error->status)
        memcpy(plan->floor, floor, job->extent_count * sizeof *floor);
    for (uint32_t i = 0; i < job->step_count && !error->status; i++)
        size_tables(&job->steps[i], plan, error);
    if (error->status || lay_out(job, plan, error)) {
        cp_plan_release(plan);
        return error->status;
    }
    *made = plan;
    return CP_OK;
}

void cp_plan_release(cp_plan *plan) {
    if (plan && --plan->users == 0) {
        cp_pool pool = plan->pool;
        cp_pool_free(&pool);
    }
}

uint64_t cp_table_bytes(const cp_plan *plan, const cp_rowset *table) {
    uint64_t bytes = 0;
    for (const cp_field *field = table->fields; field; field = field->next_in_table)
        if (field->used)
            bytes += cp_is_scalar(field) ? field->bytes : cp_field_bytes(plan, field);
    return bytes;
}

/* Orders tables by their bytes, without ties. */
static double weight(const cp_job *job, const cp_plan *plan, const cp_rowset *table) {
    return (double)cp_table_bytes(plan, table) + (double)(job->extent_count - table->extent) / job->extent_count;
}

int cp_plan_check(const cp_job *job, const cp_plan *plan, uint64_t events, const char *what, cp_error *error) {
    if (plan->bytes <= job->memory_limit / events)
        return CP_OK;
    char list[1024] = "";
    double below = 1e30;
    for (uint32_t listed = 0; listed < 8; listed++) {
        const cp_rowset *largest = NULL;
        CP_EACH (cp_rowset, table, job->tables)
            if (weight(job, plan, table) < below && (!largest || weight(job, plan, table) > weight(job, plan, largest)))
                largest = table;
        if (!largest || !cp_table_bytes(plan, largest))
            break;
        below = weight(job, plan, largest);
        const size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%s%s %s", listed ? ", " : "", largest->name,
                 cp_format_size((double)cp_table_bytes(plan, largest) * (double)events).text);
    }
    return cp_error_set(error, CP_ERROR, "%s needs %s (%s), but the limit is %s; %sraise job.memory_limit", what,
                        cp_format_size((double)plan->bytes * (double)events).text, list,
                        cp_format_size((double)job->memory_limit).text, events > 1 ? "lower --batch or " : "");
}

/* A GPU wants enough rows to fill it, and a CPU thread no more than its cache holds. */
static uint64_t default_batch(const cp_job *job, const cp_plan *plan) {
    if (!plan->for_card)
        return cp_least(64, (2 << 20) / plan->bytes);
    uint64_t rows = 1;
    CP_EACH (cp_rowset, table, job->tables)
        rows += table->filled ? plan->capacity[table->extent] : 0;
    return cp_least(512, cp_least(12100000 / rows, (640 << 20) / plan->bytes));
}

uint32_t cp_plan_batch(const cp_job *job, const cp_plan *plan, uint64_t wanted) {
    const uint64_t fitting = job->memory_limit / plan->bytes;
    const uint64_t events =
        wanted ? cp_least(wanted, fitting) : cp_least(default_batch(job, plan), fitting / job->slot_count);
    return job->settings.debug ? 1 : (uint32_t)cp_most(1, cp_least(events, MOST_EVENTS));
}
