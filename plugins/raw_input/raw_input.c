/* The module raw_input: events of packed records, from files, named pipes or standard input. */
#include "raw/layout.h"
#include "reader.h"
#include <calopipe/deposits.h>
#include <calopipe/output.h>
#include <calopipe/tools.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { STOP_CHECK_MS = 100, TYPICAL_RECORDS = 100000 };

/* What a pipe's event may hold unless `max_records` is set: with a geometry, and without one. */
enum { MOST_RECORDS_PER_CELL = 4, LEAST_MOST_RECORDS = 1 << 16, MOST_EVENT_BYTES = 64 << 20 };

/* The events that have been claimed and not yet filled, in the order of their positions. */
typedef struct waiting_list {
    pthread_mutex_t lock;
    raw_event *first, **end;
} waiting_list;

typedef struct raw_input {
    cp_words files;
    const char *record;
    uint32_t byte_order;
    double energy_unit, time_unit, max_wait;
    cp_numbers sampling_fraction;
    int64_t max_records;

    cp_table records;

    raw_reader reader;
    raw_event *held; /* read, but not yet claimed */
    cp_error error;  /* of the reader, kept until the job asks for the event at fault */
    waiting_list *claimed;
} raw_input;

static const cp_param params[] = {
    CP_PATHS(raw_input, files, NULL,
             "The files, patterns or named pipes, which are read one after another. The name - is standard input."),
    CP_TEXT(raw_input, record, NULL, RAW_RECORD_HELP),
    CP_CHOICE(raw_input, byte_order, "little", RAW_BYTE_ORDERS,
              "The byte order of the records. Event headers are always little-endian."),
    CP_DOUBLE(raw_input, energy_unit, "1 MeV", "MeV", 1e-30, 1e30, "The energy that 1 in the field energy stands for."),
    CP_DOUBLE(raw_input, time_unit, "1 ns", "ns", 1e-30, 1e30, "The time that 1 in the field time stands for."),
    CP_DOUBLE(raw_input, max_wait, "20 ms", "ns", 0, 1e9,
              "An event from a pipe waits at most this long for others to fill its batch."),
    CP_SAMPLING_FRACTION(raw_input),
    CP_INT(raw_input, max_records, "0", "", 0, CP_MAX_ROWS - 1,
           "An event from a pipe that claims more records is refused as damaged. With 0, the limit is four times the "
           "geometry's cells and at least 65536, or 64 MiB of records without a geometry."),
    CP_PARAMS_END};

static const cp_mode modes[] = {
    {"energy_unit", "record has energy"},
    {"time_unit", "record has time"},
    CP_MODES_END,
};

static const cp_port ports[] = {CP_PORT(raw_input, records, CP_ROLE_PRODUCT, 0, NULL, "", "hits", raw_records,
                                        "the records, untouched, for unpack"),
                                CP_PORTS_END};

static void set_number_attribute(const raw_input *self, cp_context *context, const char *key, double number) {
    char text[32];
    snprintf(text, sizeof text, "%.17g", number);
    cp_set_attribute(context, self->records, key, text);
}

static uint32_t most_records(const raw_input *self, cp_context *context, uint32_t record_bytes) {
    const cp_geometry *const geometry = cp_has_geometry(context) ? cp_get_geometry(context) : NULL;
    if (self->max_records)
        return (uint32_t)self->max_records;
    return geometry ? (uint32_t)cp_most((uint64_t)geometry->cells * MOST_RECORDS_PER_CELL, LEAST_MOST_RECORDS)
                    : MOST_EVENT_BYTES / record_bytes;
}

static int configure(void *state, cp_context *context) {
    raw_input *const self = state;
    raw_layout layout;
    cp_error error = {0};
    if (raw_parse_layout(self->record, self->byte_order, &layout, &error))
        return cp_fail_key(context, "record", "%s", error.text);
    struct stat *const statuses = cp_alloc(context, self->files.count, sizeof *statuses);
    for (uint32_t i = 0; statuses && i < self->files.count; i++)
        if (strcmp(self->files.word[i], "-") != 0)
            stat(self->files.word[i], &statuses[i]); /* opening it reports a failure */
    self->reader = (raw_reader){.paths = self->files,
                                .statuses = statuses,
                                .record_bytes = layout.bytes,
                                .most_records = most_records(self, context, layout.bytes)};
    cp_set_width(context, self->records, CP_COLUMN(raw_records, record), layout.bytes);
    cp_set_attribute(context, self->records, "record", self->record);
    cp_set_attribute(context, self->records, "byte_order", self->byte_order ? "big" : "little");
    if (cp_describe_hits(context, self->records, self->sampling_fraction, (cp_words){0}, false))
        return CP_BAD_JOB;
    set_number_attribute(self, context, "energy_unit", self->energy_unit / cp_fraction_of(self->sampling_fraction, 0));
    set_number_attribute(self, context, "time_unit", self->time_unit);
    if (!(self->claimed = cp_alloc(context, 1, sizeof *self->claimed)))
        return CP_ERROR;
    *self->claimed = (waiting_list){PTHREAD_MUTEX_INITIALIZER, NULL, &self->claimed->first};
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const raw_input *const self = state;
    cp_reserve(context, self->records, cp_has_geometry(context) ? cp_get_geometry(context)->cells : TYPICAL_RECORDS);
    return CP_OK;
}

/* Walks over the files' headers, which also finds a truncated file before the first event runs. */
static int count(void *state, cp_context *context, uint64_t *events) {
    const raw_input *const self = state;
    *events = UINT64_MAX;
    for (uint32_t i = 0; i < self->files.count; i++)
        if (!S_ISREG(self->reader.statuses[i].st_mode))
            return CP_OK;
    raw_reader reader = self->reader; /* which has not begun */
    raw_event *event;
    cp_error error = {0};
    while (!cp_stopping(context) && raw_next_event(&reader, 0, &event, &error) == RAW_EVENT)
        raw_free_event(event);
    *events = reader.position;
    raw_close_reader(&reader);
    return error.status ? cp_fail(context, "%s", error.text) : CP_OK;
}

/* Waits for as long as it takes to hold the event at `position`. */
static raw_outcome await_event(raw_input *self, cp_context *context, uint64_t position) {
    if (self->error.status)
        return RAW_FAILED;
    while (!self->held || self->held->position < position) {
        raw_free_event(self->held);
        self->held = NULL;
        if (cp_stopping(context))
            return RAW_END;
        const raw_outcome outcome =
            raw_next_event(&self->reader, raw_milliseconds() + STOP_CHECK_MS, &self->held, &self->error);
        if (outcome == RAW_END || outcome == RAW_FAILED)
            return outcome;
    }
    return RAW_EVENT;
}

static int claim(void *state, cp_context *context, uint64_t position) {
    raw_input *const self = state;
    const bool first = !self->reader.position;
    raw_outcome outcome = await_event(self, context, position);
    if (first && self->reader.origin)
        cp_identify_stream(context, self->reader.origin);
    if (outcome == RAW_FAILED)
        return cp_fail(context, "%s", self->error.text);
    const int64_t deadline = raw_milliseconds() + (int64_t)(self->max_wait / 1e6);
    while (outcome == RAW_EVENT &&
           cp_claim_event(context, self->held->header.run, self->held->header.number, &self->held->header.records)) {
        pthread_mutex_lock(&self->claimed->lock);
        *self->claimed->end = self->held;
        self->claimed->end = &self->held->next;
        pthread_mutex_unlock(&self->claimed->lock);
        self->held = NULL;
        outcome = raw_next_event(&self->reader, deadline, &self->held, &self->error);
    }
    return CP_OK;
}

/* Takes `count` events off the list, from the one at `position` on. */
static raw_event *take_claimed(waiting_list *list, uint64_t position, uint32_t count) {
    pthread_mutex_lock(&list->lock);
    raw_event **link = &list->first;
    while ((*link)->position != position)
        link = &(*link)->next;
    raw_event *const first = *link, *last = first;
    for (uint32_t i = 1; i < count; i++)
        last = last->next;
    if (!(*link = last->next))
        list->end = link;
    last->next = NULL;
    pthread_mutex_unlock(&list->lock);
    return first;
}

static void free_events(raw_event *event) {
    for (raw_event *next; event; event = next) {
        next = event->next;
        raw_free_event(event);
    }
}

static int fill(const void *state, cp_context *context, uint32_t first, uint32_t count) {
    const raw_input *const self = state;
    cp_error error = {0};
    raw_event *const events = take_claimed(self->claimed, cp_event_position(cp_host_event(context, first)), count);
    for (const raw_event *event = events; event && !error.status; event = event->next) {
        uint8_t *const records = raw_records_write(cp_host_event(context, first++), self->records).record;
        if (records)
            raw_copy_records(event, records, &error);
    }
    free_events(events);
    return error.status ? cp_fail(context, "%s", error.text) : CP_OK;
}

static int finish(void *state, CP_UNUSED cp_context *context, CP_UNUSED bool complete) {
    raw_input *const self = state;
    raw_close_reader(&self->reader);
    raw_free_event(self->held);
    free_events(self->claimed ? self->claimed->first : NULL);
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "raw_input",
    .help = "Reads events of packed records from files, named pipes or standard input. See docs/raw-streams.md.\n\n"
            "[input]\n"
            "module = raw_input\n"
            "files  = hits.raw\n"
            "record = id:u32 energy:f32\n",
    .state_size = sizeof(raw_input),
    .params = params,
    .ports = ports,
    .configure = configure,
    .size = size,
    .count = count,
    .claim = claim,
    .fill = fill,
    .finish = finish,
    .reads = "files",
    .neutral = "max_wait max_records",
    .modes = modes};
