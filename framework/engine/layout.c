/* Places a plan's columns in the arena, so that those whose lifetimes do not overlap share bytes. */
#include "engine/plan.h"

#include <stdlib.h>

/* A buffer that outlives this many modules shares with none. Each of the others then meets only its neighbours in the
 * chain, so that the time to plan follows the chain's length. */
enum { LONG_LIFE = 32, ALIGNMENT = 128, GUARD_BYTES = 4096 };

/* A stretch of the arena, and the modules that need it. */
typedef struct buffer {
    uint64_t bytes, offset;
    uint32_t first, end;
    const chain_column *column; /* NULL for the input, which comes first */
    bool placed;
} buffer;

static int by_size(const void *left, const void *right) {
    const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
    if (!a->column || !b->column)
        return a->column ? 1 : -1;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (a < b ? -1 : 1);
}

static int by_offset(const void *left, const void *right) {
    const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* The lowest place from `base` on that is free while the buffer lives. `all` is in the order of the makers. */
static uint64_t find_place(buffer *all, uint32_t count, buffer *next, uint64_t base, buffer **rivals) {
    buffer *other = next;
    size_t found = 0;
    while (other > all && other[-1].first + LONG_LIFE > next->first)
        other--;
    for (; other < all + count && other->first < next->end; other++)
        if (other->placed && next->first < other->end)
            rivals[found++] = other;
    qsort(rivals, found, sizeof(buffer *), by_offset);
    for (size_t i = 0; i < found && rivals[i]->offset < base + next->bytes; i++)
        base = cp_most(base, rivals[i]->offset + rivals[i]->bytes);
    return base;
}

/* Places the largest first, and returns the end of the arena. `order` has room for twice the buffers. */
static uint64_t place_buffers(buffer *all, uint32_t count, bool share, buffer **order) {
    uint64_t base = 0, end = 0;
    for (uint32_t i = 0; i < count; i++)
        order[i] = &all[i];
    qsort(order, count, sizeof(buffer *), by_size);
    for (uint32_t i = 0; i < count; i++)
        if (share && order[i]->end <= order[i]->first + LONG_LIFE) {
            order[i]->offset = find_place(all, count, order[i], base, order + count);
            order[i]->placed = true;
            end = cp_most(end, order[i]->offset + order[i]->bytes);
        } else if (i == 0) {
            base = end = order[i]->bytes;
        }
    for (buffer *one = all + 1; one < all + count; one++)
        if (!one->placed) {
            one->offset = end;
            end += one->bytes;
        }
    return end;
}

/* A main branch that reads a side branch's column may itself run beside the next side branch. */
static uint32_t end_aside(const chain_column *column) {
    const job_chain *chain = column->maker->chain;
    uint32_t end = column->end;
    while (end && end <= module_count(chain) && !chain->modules[end - 1].aside)
        end++;
    return end;
}

/* Places the columns of the side branches, or else the input and all others, from `base` on, and returns the end. A GPU
 * runs the two kinds at the same time, so they share no bytes there. `all` has room for every column and the input. */
static uint64_t place_columns(memory_plan *plan, bool aside, uint64_t base, buffer *all, buffer **order) {
    const plan_terms *terms = plan->terms;
    const uint64_t guard = terms->debug ? GUARD_BYTES : 0;
    uint32_t count = 1;
    all[0] = (buffer){.bytes = aside ? 0 : guard};
    EACH (const chain_column, column, terms->chain->columns) {
        if (!column->used || is_scalar(column) || (column->maker->aside && terms->device->own_memory) != aside)
            continue;
        const uint64_t bytes = cp_round_up(column_bytes(plan, column), ALIGNMENT);
        if (!column->filled) {
            all[count++] = (buffer){bytes + guard, 0, column->maker->index, aside ? end_aside(column) : column->end,
                                    .column = column};
        } else if (plan->input_in_arena && column->end) {
            all->bytes += bytes;
            all->end = (uint32_t)cp_most(all->end, column->end);
        }
    }
    const uint64_t bytes = place_buffers(all, count, !terms->debug, order);
    for (uint32_t i = 1; i < count; i++)
        plan->offset[all[i].column->index] = base + all[i].offset;
    return base + bytes;
}

int plan_lay_out(memory_plan *plan, cp_error *error) {
    const job_chain *chain = plan->terms->chain;
    cp_host_pool pool = {0};
    buffer *buffers = cp_pool_alloc(&pool, chain->column_count + 1, sizeof *buffers, error);
    buffer **order = cp_pool_alloc(&pool, chain->column_count + 1, 2 * sizeof(buffer *), error);
    EACH (const chain_column, column, chain->columns) {
        if (!column->used || is_scalar(column))
            continue;
        const uint64_t bytes = cp_round_up(column_bytes(plan, column), ALIGNMENT);
        plan->unshared_bytes += bytes;
        plan->fetched_bytes += is_fetched(column) ? bytes : 0;
        plan->input_bytes += column->filled ? bytes : 0;
    }
    if (!error->status)
        plan->arena_bytes = place_columns(plan, true, place_columns(plan, false, 0, buffers, order), buffers, order);
    cp_pool_free(&pool);
    const uint64_t directory = sizeof(cp_event_header) + chain->extent_count * sizeof(cp_extent) + chain->scalar_bytes;
    plan->unshared_bytes += directory;
    plan->bytes = directory + plan->arena_bytes + (plan->input_in_arena ? 0 : plan->input_bytes);
    return error->status;
}
