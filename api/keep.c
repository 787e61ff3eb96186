/* The consumer for a program: it copies each ticket's part of a batch into a piece, and joins the pieces in the end. */
#include "api/exchange.h"
#include "api/result.h"
#include "devices/devices.h"
#include "engine/context.h"

#include <stdlib.h>
#include <string.h>

/* Joining less than this is quicker than starting a thread for it. */
enum { JOIN_BYTES = 4 << 20 };

typedef struct keep {
    cp_words tables;
    cp_table *handles;
    result_shape *shape;
} keep;

/* While a scan is surveyed, the tables of its points are not there yet. */
static int configure(void *state, cp_context *context) {
    keep *self = state;
    const bool surveying = job_of(context->module)->session.surveying;
    context->module->reads_anywhere = true;
    self->handles = cp_alloc(context, self->tables.count, sizeof *self->handles);
    self->shape = shape_new(self->tables.count, context->error);
    for (uint32_t t = 0; t < self->tables.count && !context->error->status; t++) {
        const char *name = self->tables.word[t];
        cp_open_table(context, "tables", name, surveying && strchr(name, '@') ? CP_PORT_OPTIONAL : 0,
                      &self->handles[t]);
        shape_add(self->shape, name, cp_get_schema(context, self->handles[t]), context->error);
    }
    return context->error->status;
}

static const device *device_for(const job_run *run, const request *asked) {
    return asked->location == CP_ON_DEVICE ? run->device : &cpu_device;
}

/* Copies that continue each other become one. */
typedef struct copy_list {
    device_copy *copies;
    size_t count, room;
} copy_list;

static void add_copy(copy_list *list, const void *to, const void *from, size_t bytes, cp_error *error) {
    device_copy *last = list->count ? &list->copies[list->count - 1] : NULL;
    if (last && (const char *)last->to + last->bytes == to && (const char *)last->from + last->bytes == from)
        last->bytes += bytes;
    else if (bytes && !cp_make_room(&list->copies, &list->room, list->count, sizeof *last, error))
        list->copies[list->count++] = (device_copy){(void *)to, from, bytes};
}

static int run_copies(copy_list *list, const device *mover, cp_error *error) {
    if (!error->status)
        mover->calls->copy(mover, list->copies, list->count, error);
    free(list->copies);
    return error->status;
}

static void describe_piece(const keep *self, cp_context *context, result *piece, uint32_t first) {
    const cp_events *events = &piece->events;
    for (uint32_t i = 0; i < events->count; i++) {
        const cp_event event = cp_host_event(context, first + i);
        const char *reason = cp_skip_reason(context, first + i);
        piece->positions[i] = cp_event_position(event);
        ((uint32_t *)events->run)[i] = cp_event_run(event);
        ((uint64_t *)events->number)[i] = cp_event_number(event);
        ((const char **)events->skip_reasons)[i] =
            reason ? cp_pool_print(&piece->pool, context->error, "%s", reason) : NULL;
        for (uint32_t t = 0; t < events->table_count; t++)
            ((uint64_t *)events->tables[t].offsets)[i + 1] =
                events->tables[t].offsets[i] + cp_rows(event, self->handles[t]);
    }
    for (uint32_t t = 0; t < events->table_count; t++)
        for (uint32_t c = 0; c < events->tables[t].schema.count; c++)
            ((const void **)events->tables[t].columns)[c] = cp_has_column(context, self->handles[t], c) ? piece : NULL;
}

/* The scalars of an event that was left out are zero. */
static int copy_piece(const keep *self, cp_context *context, const result *piece, uint32_t first) {
    const cp_events *events = &piece->events;
    copy_list list = {0};
    for (uint32_t t = 0; t < events->table_count; t++) {
        const cp_table_data *table = &events->tables[t];
        for (uint32_t c = 0; c < table->schema.count; c++)
            for (uint32_t i = 0; table->columns[c] && i < events->count; i++) {
                const size_t bytes = result_bytes(table, c, i, i + 1);
                const void *from = events->skip_reasons[i]
                                       ? cp_temporary(context, bytes, 1)
                                       : cp_column_data(context->slot->events[first + i], self->handles[t], c);
                add_copy(&list, (const char *)table->columns[c] + result_bytes(table, c, 0, i), from, bytes,
                         context->error);
            }
    }
    return run_copies(&list, &piece->device, context->error);
}

static int pack(const void *state, cp_context *context, CP_UNUSED void **packed) {
    const keep *self = state;
    const batch_slot *slot = context->slot;
    run_ticket *ticket = slot->ticket;
    for (uint32_t first = 0, count; first < slot->input->events && !context->error->status; first += count) {
        const uint64_t position = slot->input->offered[first].header.position;
        request *asked = (ticket = ticket_at(ticket, position))->user;
        count = (uint32_t)cp_least(ticket->end - position, slot->input->events - first);
        result *piece = result_new(asked->wants_tables ? self->shape : NULL, count,
                                   asked->wants_tables ? device_for(slot->run, asked) : &cpu_device, context->error);
        if (!piece)
            break;
        for (piece->next = asked->pieces; !atomic_compare_exchange_weak(&asked->pieces, &piece->next, piece);)
            ;
        describe_piece(self, context, piece, first);
        if (!result_place_columns(piece, context->error))
            copy_piece(self, context, piece, first);
    }
    return context->error->status;
}

static int finish(void *state, CP_UNUSED cp_context *context, CP_UNUSED bool complete) {
    shape_release(((keep *)state)->shape);
    return CP_OK;
}

static const cp_param params[] = {CP_WORDS(keep, tables, "", "The tables that the program gets."), CP_PARAMS_END};
static const cp_port ports[] = {CP_PORTS_END};
static const char *const errors[] = {NULL};

const cp_module keep_module = {.name = "cp_job_keep",
                               .help = "The results for the program.",
                               .state_size = sizeof(keep),
                               .params = params,
                               .ports = ports,
                               .errors = errors,
                               .configure = configure,
                               .pack = pack,
                               .finish = finish};

int refuse_skipped(const request *asked, cp_error *error) {
    cp_event_header first = {.position = UINT64_MAX};
    const char *reason = NULL;
    EACH (const result, piece, asked->pieces)
        for (uint64_t i = 0; i < piece->events.count; i++)
            if (piece->events.skip_reasons[i] && piece->positions[i] < first.position) {
                first = (cp_event_header){piece->positions[i], piece->events.number[i], .run = piece->events.run[i]};
                reason = piece->events.skip_reasons[i];
            }
    return reason ? cp_error_set(error, CP_ERROR, "%s: %s", name_event(&first).text, reason) : error->status;
}

typedef struct placed_piece {
    result *piece;
    uint64_t first; /* event of the whole */
} placed_piece;

typedef struct joining {
    result *whole;
    placed_piece *pieces;
    size_t count, room;
} joining;

static int by_position(const void *left, const void *right) {
    const uint64_t a = *((const placed_piece *)left)->piece->positions,
                   b = *((const placed_piece *)right)->piece->positions;
    return (a > b) - (a < b);
}

static void describe_part(result *whole, placed_piece part, cp_error *error) {
    const cp_events *to = &whole->events, *from = &part.piece->events;
    memcpy((uint32_t *)to->run + part.first, from->run, from->count * sizeof *from->run);
    memcpy((uint64_t *)to->number + part.first, from->number, from->count * sizeof *from->number);
    for (uint64_t i = 0; i < from->count; i++)
        if (from->skip_reasons[i])
            ((const char **)to->skip_reasons)[part.first + i] =
                cp_pool_print(&whole->pool, error, "%s", from->skip_reasons[i]);
    for (uint32_t t = 0; t < to->table_count; t++) {
        const cp_table_data *table = &to->tables[t];
        uint64_t *offsets = (uint64_t *)table->offsets + part.first;
        for (uint64_t i = 1; i <= from->count; i++)
            offsets[i] = offsets[0] + from->tables[t].offsets[i];
        for (uint32_t c = 0; c < table->schema.count; c++) {
            const void *column = from->tables[t].columns[c];
            if (part.first && !column != !table->columns[c])
                cp_error_set(error, CP_ERROR, "only some of the events have the column %s.%s; take fewer at a time",
                             table->name, table->schema.columns[c].name);
            ((const void **)table->columns)[c] = column;
        }
    }
}

static void plan_part(const joining *all, placed_piece part, copy_list *list, cp_error *error) {
    const cp_events *to = &all->whole->events, *from = &part.piece->events;
    for (uint32_t t = 0; t < to->table_count; t++)
        for (uint32_t c = 0; c < to->tables[t].schema.count; c++)
            if (to->tables[t].columns[c])
                add_copy(list, (const char *)to->tables[t].columns[c] + result_bytes(&to->tables[t], c, 0, part.first),
                         from->tables[t].columns[c], result_bytes(&from->tables[t], c, 0, from->count), error);
}

static int copy_part(void *shared, uint64_t index, cp_error *error) {
    const joining *all = shared;
    copy_list list = {0};
    plan_part(all, all->pieces[index], &list, error);
    return run_copies(&list, &all->whole->device, error);
}

/* A GPU gets all copies at once, and is waited for once. */
static int copy_on_device(const joining *all, cp_error *error) {
    copy_list list = {0};
    for (size_t i = 0; i < all->count; i++)
        plan_part(all, all->pieces[i], &list, error);
    return run_copies(&list, &all->whole->device, error);
}

static int join(const job_session *session, const request *asked, joining *all, cp_error *error) {
    result_shape *shape = ((const keep *)session->chain.end[-1].state)->shape; /* the program's consumer comes last */
    uint64_t events = 0;
    if (all->count)
        qsort(all->pieces, all->count, sizeof *all->pieces, by_position);
    for (size_t i = 0; i < all->count; events += all->pieces[i++].piece->events.count)
        all->pieces[i].first = events;
    result *whole = all->whole = result_new(shape, events, device_for(&session->run, asked), error);
    for (uint32_t t = 0; whole && !events && t < shape->count; t++)
        for (uint32_t c = 0; c < shape->tables[t].schema.count; c++)
            ((const void **)whole->events.tables[t].columns)[c] = whole;
    for (size_t i = 0; whole && i < all->count; i++)
        describe_part(whole, all->pieces[i], error);
    if (!whole || error->status || result_place_columns(whole, error))
        return error->status;
    if (asked->location == CP_ON_DEVICE)
        return copy_on_device(all, error);
    const uint64_t threads = 1 + whole->block.bytes / JOIN_BYTES;
    return cp_run_tasks(copy_part, all, all->count, (uint32_t)cp_least(threads, (uint64_t)session->settings.threads),
                        error);
}

int join_pieces(const job_session *session, request *asked, cp_events **joined, cp_error *error) {
    result *first = asked->pieces;
    if (joined && !error->status && first && !first->next) {
        *joined = &first->events;
        return CP_OK;
    }
    joining all = {0};
    EACH (result, piece, joined ? first : NULL)
        if (!cp_make_room(&all.pieces, &all.room, all.count, sizeof *all.pieces, error))
            all.pieces[all.count++].piece = piece;
    if (joined && !error->status && !join(session, asked, &all, error))
        *joined = &all.whole->events;
    else if (all.whole)
        cp_events_release(&all.whole->events);
    free(all.pieces);
    for (result *next; first; first = next) {
        next = first->next;
        cp_events_release(&first->events);
    }
    return error->status;
}
