/* Counts events, and the rows of some collections. A scan has one for each of its points. */
#include <calopipe/module.h>

#include <stdio.h>
#include <string.h>

typedef struct tally {
    cp_words collections;
    const char *label;
    cp_table *tables;
    int64_t *counts; /* the events, then each collection's rows */
} tally;

static int configure(void *state, cp_context *context) {
    tally *self = (tally *)state;
    size_t size = 1, used = 0;
    for (uint32_t t = 0; t < self->collections.count; t++)
        size += strlen(self->collections.word[t]) + 1;
    char *names = (char *)cp_alloc(context, size, 1);
    self->tables = (cp_table *)cp_alloc(context, self->collections.count + 1, sizeof *self->tables);
    if (!names || !self->tables)
        return CP_ERROR;
    for (uint32_t t = 0; t < self->collections.count; t++) {
        if (cp_open_table(context, "collections", self->collections.word[t], 0, &self->tables[t]))
            return CP_BAD_JOB;
        for (uint32_t c = 0; c < cp_get_schema(context, self->tables[t])->count; c++)
            cp_drop_column(context, self->tables[t], c);
        used += (size_t)snprintf(names + used, size - used, "%s%s", t ? " " : "", self->collections.word[t]);
    }
    const char *const attributes[] = {"kind", "tally", "label", self->label, "collections", names, NULL};
    const cp_result result = {"rows", 1, {self->collections.count + 1, 0, 0, 0}, 1, attributes, NULL};
    self->counts = cp_declare_result(context, &result);
    return self->counts ? CP_OK : CP_ERROR;
}

static int consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    const tally *self = (const tally *)state;
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        self->counts[0] += !cp_skip_reason(context, index);
        for (uint32_t t = 0; t < self->collections.count; t++)
            self->counts[t + 1] += cp_rows(cp_host_event(context, index), self->tables[t]);
    }
    return CP_OK;
}

static const cp_param params[] = {
    CP_WORDS(tally, collections, "", "The tables whose rows are counted."),
    CP_TEXT(tally, label, "", "A text that is stored with the counts."),
    CP_PARAMS_END,
};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "tally",
    .help = "Counts the events, and the rows of some collections, into the output file. A scan adds one for each of "
            "its points.\n\n"
            "[totals]\n"
            "module      = tally\n"
            "collections = cells clusters\n",
    .state_size = sizeof(tally),
    .params = params,
    .configure = configure,
    .consume = consume,
};
