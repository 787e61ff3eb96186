/* The source of a job that is fed: it offers the events of the tickets that wait, and copies their columns in. */
#include "api/exchange.h"
#include "devices/devices.h"
#include "engine/claim.h"
#include "engine/context.h"

#include <inttypes.h>

static int check_table(const own_table *table, const cp_table_data *data, uint64_t events, cp_error *error) {
    if (!data->offsets || (table->schema.count && !data->columns))
        return cp_error_set(error, CP_ERROR, "the table \"%s\" has no offsets or no columns", table->name);
    for (uint64_t i = 0; i < events; i++)
        if (data->offsets[i + 1] < data->offsets[i] || data->offsets[i + 1] - data->offsets[i] > CP_MAX_ROWS)
            return cp_error_set(error, CP_ERROR,
                                "the offsets of \"%s\" go from %" PRIu64 " to %" PRIu64 " in event %" PRIu64
                                "; expected them to ascend by at most %u",
                                table->name, data->offsets[i], data->offsets[i + 1], i, CP_MAX_ROWS);
    for (uint32_t i = 0; i < table->schema.count; i++) {
        const cp_column *column = &table->schema.columns[i];
        if (!data->columns[i] && (data->offsets[events] > data->offsets[0] || column->flags & CP_SCALAR))
            return cp_error_set(error, CP_ERROR, "the job got NULL for %s.%s", table->name, column->name);
    }
    return CP_OK;
}

int check_events(const own_table *fed, const cp_events *events, cp_error *error) {
    uint32_t count = 0;
    EACH (const own_table, table, fed)
        if (count++ < events->table_count && events->count &&
            check_table(table, &events->tables[count - 1], events->count, error))
            return error->status;
    if (count != events->table_count)
        return cp_error_set(error, CP_ERROR, "the events have %u tables, but cp_job_feed declared %u",
                            events->table_count, count);
    return CP_OK;
}

/* A column that nothing uses is not copied. */
static int configure(CP_UNUSED void *state, cp_context *context) {
    EACH (const own_table, table, job_of(context->module)->order.fed) {
        cp_column *columns = cp_temporary(context, table->schema.count, sizeof *columns);
        for (uint32_t i = 0; columns && i < table->schema.count; i++) {
            columns[i] = table->schema.columns[i];
            columns[i].flags |= CP_OPTIONAL;
        }
        const cp_schema schema = {columns, table->schema.count};
        const cp_port port = {.role = CP_ROLE_PRODUCT, .suffix = "", .fallback = table->name, .schema = &schema};
        cp_table declared;
        if (!columns || cp_declare(context, &port, &declared))
            return CP_ERROR;
        for (const text_list *pair = table->attributes; pair; pair = pair->next->next)
            cp_set_attribute(context, declared, pair->text, pair->next->text);
    }
    return CP_OK;
}

/* Events that follow each other in the caller's columns. */
typedef struct stretch {
    const cp_events *events;
    uint64_t first, count;
    uint64_t place; /* of the first in its call */
} stretch;

static stretch stretch_at(const run_ticket *ticket, uint64_t position) {
    const request *asked = ticket->user;
    const uint64_t place = position - ticket->first;
    return asked->one_by_one ? (stretch){asked->events + place, 0, 1, place}
                             : (stretch){asked->events, place, ticket->end - position, place};
}

/* A batch's events all have one location. */
static int offer(CP_UNUSED void *state, cp_context *context, uint64_t position) {
    batch_slot *slot = context->claim->slot;
    run_ticket *ticket = slot->ticket;
    uint32_t *rows = cp_temporary(context, context->module->chain->extent_count, sizeof *rows);
    slot->own.on_device = ((const request *)ticket->user)->location == CP_ON_DEVICE;
    for (uint64_t left = context->claim->limit; rows && left; left--, position++) {
        ticket = ticket_at(ticket, position);
        const stretch at = stretch_at(ticket, position);
        const cp_events *events = at.events;
        for (uint32_t t = 0; t < events->table_count; t++)
            rows[t] = (uint32_t)(events->tables[t].offsets[at.first + 1] - events->tables[t].offsets[at.first]);
        if (!cp_claim_event(context, events->run ? events->run[at.first] : 0,
                            events->number ? events->number[at.first] : at.place, rows))
            break;
    }
    return CP_OK;
}

/* Adds the copies of a stretch that starts at the batch's event `index`, and returns their end. */
static device_copy *plan_copies(const chain_module *module, const batch_input *input, uint32_t index, stretch at,
                                device_copy *next) {
    const cp_table_data *data = at.events->tables;
    for (const chain_port *port = module->ports; port; port = port->next, data++)
        for (uint32_t i = 0; i < port->schema.count; i++) {
            const chain_column *column = port->columns[i];
            const uint64_t first = is_scalar(column) ? at.first : data->offsets[at.first];
            const uint64_t rows = is_scalar(column) ? at.count : data->offsets[at.first + at.count] - first;
            if (!rows || !input_has(input, column))
                continue;
            const char *from = (const char *)data->columns[i] + first * column->bytes;
            char *away = input_on_device(input, column, index);
            if (away)
                *next++ = (device_copy){away, from, rows * column->bytes};
            if (!away || column->read_on_host)
                *next++ = (device_copy){input_at(input, column, index), from, rows * column->bytes};
        }
    return next;
}

static int fill(CP_UNUSED const void *state, cp_context *context, uint32_t first, uint32_t count) {
    const batch_slot *slot = context->slot;
    const chain_module *module = context->module;
    const device *mover = slot->own.on_device ? slot->run->device : &cpu_device;
    const size_t columns = module->last_port->id.columns + module->last_port->schema.count;
    device_copy *copies = cp_temporary(context, 2 * columns, sizeof *copies);
    run_ticket *ticket = slot->ticket;
    for (uint32_t index = first; copies && index < first + count;) {
        const uint64_t position = slot->own.offered[index].header.position;
        stretch at = stretch_at(ticket = ticket_at(ticket, position), position);
        at.count = cp_least(at.count, first + count - index);
        const device_copy *end = plan_copies(module, &slot->own, index, at, copies);
        if (mover->calls->copy(mover, copies, (size_t)(end - copies), context->error))
            break;
        index += (uint32_t)at.count;
    }
    return context->error->status;
}

static const cp_param params[] = {CP_PARAMS_END};
static const cp_port ports[] = {CP_PORTS_END};
static const char *const errors[] = {NULL};

const cp_module feed_module = {.name = "cp_job_feed",
                               .help = "The events of the program.",
                               .params = params,
                               .ports = ports,
                               .errors = errors,
                               .configure = configure,
                               .claim = offer,
                               .fill = fill};
