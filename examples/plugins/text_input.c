/* A source: reads hits from a text file whose lines are EVENT ID ENERGY, with an event's lines together. */
#include <calopipe/module.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HIT_COLUMNS(X)                                     \
    X(uint64_t, id, 1, 0, "", "the detector's identifier") \
    X(float, energy, 1, 0, "GeV", "converted for the modules that read it in MeV")
CP_TABLE(text_hits, HIT_COLUMNS)

typedef struct line {
    uint64_t event, id;
    float energy;
} line;

typedef struct text_input {
    const char *file;
    cp_table hits;
    line *lines;
    uint64_t *first; /* for each event its first line, and then the end */
    uint64_t events;
} text_input;

static const cp_param params[] = {CP_PATH(text_input, file, NULL, "The text file to read."), CP_PARAMS_END};
static const cp_port ports[] = {CP_PORT(text_input, hits, CP_ROLE_PRODUCT, 0, NULL, "", "hits", text_hits, "the hits"),
                                CP_PORTS_END};

static bool parse(const char *text, line *found) {
    char *id, *energy, *end;
    found->event = strtoull(text, &id, 10);
    found->id = strtoull(id, &energy, 10);
    found->energy = strtof(energy, &end);
    return id != text && energy != id && end != energy && !end[strspn(end, " \t\r\n")];
}

static int read_lines(text_input *self, cp_context *context, FILE *file) {
    char text[256];
    uint64_t room = 0, count = 0;
    while (fgets(text, sizeof text, file))
        room++;
    self->lines = (line *)cp_alloc(context, room, sizeof *self->lines);
    self->first = (uint64_t *)cp_alloc(context, room + 1, sizeof *self->first);
    if (!self->lines || !self->first)
        return CP_ERROR;
    for (rewind(file); count < room && fgets(text, sizeof text, file); self->first[self->events] = ++count) {
        if (!parse(text, &self->lines[count]))
            return cp_fail(context, "%s:%llu: expected EVENT ID ENERGY", self->file, (unsigned long long)count + 1);
        self->events += count == 0 || self->lines[count].event != self->lines[count - 1].event;
    }
    return ferror(file) ? cp_fail(context, "cannot read %s", self->file) : (int)CP_OK;
}

/* A small file is read whole. A large one would only be indexed here, and read in `fill`. */
static int configure(void *state, cp_context *context) {
    text_input *self = (text_input *)state;
    FILE *file = fopen(self->file, "r");
    if (!file)
        return cp_fail_key(context, "file", "cannot open %s: %s", self->file, strerror(errno));
    const int status = read_lines(self, context, file);
    fclose(file);
    return status;
}

static int count(void *state, CP_UNUSED cp_context *context, uint64_t *events) {
    *events = ((const text_input *)state)->events;
    return CP_OK;
}

/* Offers events, with their rows, until the batch is full. */
static int claim(void *state, cp_context *context, uint64_t position) {
    const text_input *self = (const text_input *)state;
    cp_claim_from(context, self->file);
    for (; position < self->events; position++) {
        const uint32_t rows = (uint32_t)(self->first[position + 1] - self->first[position]);
        if (!cp_claim_event(context, 0, self->lines[self->first[position]].event, &rows))
            break;
    }
    return CP_OK;
}

/* Runs on several threads at once, each with events of its own. */
static int fill(const void *state, cp_context *context, uint32_t first, uint32_t events) {
    const text_input *self = (const text_input *)state;
    for (uint32_t index = first; index < first + events; index++) {
        const cp_event event = cp_host_event(context, index);
        const text_hits hits = text_hits_write(event, self->hits);
        const line *from = &self->lines[self->first[cp_event_position(event)]];
        for (uint32_t row = 0; row < hits.rows; row++) {
            hits.id[row] = from[row].id;
            hits.energy[row] = from[row].energy;
        }
    }
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "text_input",
             .help = "Reads hits from a text file.",
             .state_size = sizeof(text_input),
             .params = params,
             .ports = ports,
             .configure = configure,
             .count = count,
             .claim = claim,
             .fill = fill};
