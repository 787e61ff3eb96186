/* A source for the engine's tests: row i of the event at position p has the value 1000 p + i. */
#include "toy.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct toy_source {
    int64_t events, fail_at, exit_at, raise_at, events_per_run, sleep_ms, huge_at, huge_rows;
    cp_numbers rows;
    cp_table items;
} toy_source;

static const cp_param params[] = {
    CP_INT(toy_source, events, "10", "", 0, 1e15, "events in all"),
    CP_NUMBERS(toy_source, rows, "5", "", 0, 1e9, "the rows of each event, over and over"),
    CP_INT(toy_source, huge_at, "-1", "", -1, 1e15, "the position of one other event"),
    CP_INT(toy_source, huge_rows, "0", "", 0, 4e9, "its rows"),
    CP_INT(toy_source, events_per_run, "1000000000", "", 1, 1e15, "runs count from 1"),
    CP_INT(toy_source, fail_at, "-1", "", -1, 1e15, "the position at which `fill` fails"),
    CP_INT(toy_source, exit_at, "-1", "", -1, 1e15, "the position at which it ends the process"),
    CP_INT(toy_source, raise_at, "-1", "", -1, 1e15, "the position of a bad event"),
    CP_INT(toy_source, sleep_ms, "0", "", 0, 1e9, "how long each event takes"),
    CP_PARAMS_END};
static const cp_port ports[] = {CP_PRODUCT(toy_source, items, "", toy_items, "numbers"), CP_PORTS_END};
static const char *const errors[] = {"found the bad word {} in the data", NULL};

static int size(const void *state, cp_context *context) {
    const toy_source *self = (const toy_source *)state;
    cp_reserve(context, self->items, (uint64_t)self->rows.value[0]);
    return CP_OK;
}

static int count(void *state, CP_UNUSED cp_context *context, uint64_t *events) {
    *events = (uint64_t)((toy_source *)state)->events;
    return CP_OK;
}

static int claim(void *state, cp_context *context, uint64_t position) {
    const toy_source *self = (const toy_source *)state;
    for (int64_t at = (int64_t)position; at < self->events; at++) {
        const uint32_t rows =
            at == self->huge_at ? (uint32_t)self->huge_rows : (uint32_t)self->rows.value[at % self->rows.count];
        if (!cp_claim_event(context, (uint32_t)(1 + at / self->events_per_run), (uint64_t)(100 + at), &rows))
            break;
    }
    return CP_OK;
}

static int fill(const void *state, cp_context *context, uint32_t first, uint32_t events) {
    const toy_source *self = (const toy_source *)state;
    for (uint32_t index = first; index < first + events; index++) {
        const cp_event event = cp_host_event(context, index);
        const toy_items items = toy_items_write(event, self->items);
        const int64_t position = (int64_t)cp_event_position(event);
        for (int64_t slept = 0; slept < self->sleep_ms && !cp_stopping(context); slept++)
            usleep(1000);
        if (position == self->fail_at)
            return cp_fail(context, "cannot read on");
        if (position == self->exit_at)
            exit(0);
        if (position == self->raise_at)
            cp_raise(event, 0, 77);
        for (uint32_t i = 0; i < items.rows; i++)
            items.value[i] = 1000 * (uint32_t)position + i;
        *items.tag = (uint32_t)position;
    }
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,   .name = "toy_source", .help = "counts", .state_size = sizeof(toy_source),
             .params = params, .ports = ports,       .errors = errors, .size = size,
             .count = count,   .claim = claim,       .fill = fill};
