/* The module raw_output: writes a table as a stream of packed records, which it builds on the device. */
#include "raw/pack.h"
#include "sink.h"
#include <calopipe/filter.h>
#include <stdio.h>

typedef struct raw_output {
    const char *file, *collection, *record;
    uint32_t byte_order;

    cp_table filter;
    raw_packer packer;

    const raw_layout *layout;
    uint32_t *entry_column;
    raw_sink sink;
} raw_output;

static const cp_param params[] = {
    CP_PATH(raw_output, file, NULL, "The file or named pipe to write. The name - is standard output."),
    CP_TEXT(raw_output, collection, NULL, "The table whose rows become records, such as clusters or clusters_members."),
    CP_TEXT(raw_output, record, NULL, RAW_RECORD_HELP),
    CP_CHOICE(raw_output, byte_order, "little", RAW_BYTE_ORDERS,
              "The byte order of the records. Event headers are always little-endian."),
    CP_PARAMS_END};

static const cp_port ports[] = {CP_PORT(raw_output, filter, CP_ROLE_INPUT, CP_PORT_OPTIONAL | CP_PORT_CONSUME, "filter",
                                        "", NULL, cp_filter, "Only the events that pass this filter are written."),
                                CP_PORT(raw_output, packer.records, CP_ROLE_PRODUCT, CP_PORT_HIDDEN | CP_PORT_CONSUME,
                                        NULL, "", NULL, raw_records, "the packed rows"),
                                CP_PORTS_END};

static const char *const errors[] = {"a value does not fit in the field at byte {} of the record",
                                     "the event lacks the column for the field at byte {} of the record", NULL};

static int fail_for_column(const raw_output *self, cp_context *context, const cp_schema *schema, const char *name) {
    char names[1500] = "";
    for (uint32_t i = 0; i < schema->count; i++)
        if (!(schema->columns[i].flags & CP_SCALAR))
            snprintf(names + strlen(names), sizeof names - strlen(names), " %s:%s", schema->columns[i].name,
                     cp_type_name(schema->columns[i].type));
    return cp_fail_key(context, "record", "the rows of \"%s\" have no column \"%s\"; they have%s", self->collection,
                       name, names);
}

/* Finds the column that fills an entry. */
static int match_entry(const raw_output *self, cp_context *context, const raw_entry *entry, uint32_t *index) {
    const cp_schema *const schema = cp_get_schema(context, self->packer.columns);
    for (*index = 0; *index < schema->count && strcasecmp(schema->columns[*index].name, entry->name) != 0;)
        ++*index;
    if (*index == schema->count || schema->columns[*index].flags & CP_SCALAR)
        return fail_for_column(self, context, schema, entry->name);
    const cp_column *const column = &schema->columns[*index];
    if (column->width != entry->components ||
        (raw_kind_of(column->type) == RAW_REAL) != (entry->field.kind == RAW_REAL))
        return cp_fail_key(context, "record", "the column is %s:%s[%u]; its field needs that count, and %s type",
                           column->name, cp_type_name(column->type), column->width,
                           raw_kind_of(column->type) == RAW_REAL ? "a floating-point" : "an integer");
    return CP_OK;
}

static int configure(void *state, cp_context *context) {
    raw_output *const self = (raw_output *)state;
    raw_layout *const layout = (raw_layout *)cp_alloc(context, 1, sizeof *layout);
    cp_error error = {};
    self->layout = layout;
    self->entry_column = (uint32_t *)cp_alloc(context, RAW_MAX_FIELDS, sizeof *self->entry_column);
    if (!layout || !self->entry_column)
        return CP_ERROR;
    if (raw_parse_layout(self->record, self->byte_order, layout, &error))
        return cp_fail_key(context, "record", "%s", error.text);
    if (cp_open_table(context, "collection", self->collection, 0, &self->packer.columns))
        return CP_BAD_JOB;
    for (uint32_t i = 0; i < layout->count; i++)
        if (match_entry(self, context, &layout->entries[i], &self->entry_column[i]))
            return CP_BAD_JOB;
    const cp_schema *const schema = cp_get_schema(context, self->packer.columns);
    for (uint32_t column = 0; column < schema->count; column++)
        if (!raw_find(layout, schema->columns[column].name))
            cp_drop_column(context, self->packer.columns, column);
    self->packer.record_bytes = layout->bytes;
    cp_set_width(context, self->packer.records, CP_COLUMN(raw_records, record), layout->bytes);
    return CP_OK;
}

/* Lists the fields that overlap each word of the record. A field of eight bytes overlaps at most three. */
static int list_pieces(raw_output *self, cp_context *context) {
    const raw_layout *const layout = self->layout;
    const cp_column *const columns = cp_get_schema(context, self->packer.columns)->columns;
    const uint32_t words = (layout->bytes + 3) / 4;
    raw_piece *const pieces = (raw_piece *)cp_alloc(context, 3 * layout->count, sizeof *pieces);
    uint32_t *const first = (uint32_t *)cp_alloc(context, words + 1, sizeof *first);
    if (!pieces || !first)
        return CP_ERROR;
    for (uint32_t word = 0, count = 0; word < words; first[++word] = count)
        for (uint32_t i = 0; i < layout->count; i++) {
            const raw_entry *const entry = &layout->entries[i];
            const uint32_t column = self->entry_column[i], start = entry->field.offset;
            const raw_piece piece = {entry->field, column, entry->component, entry->components, columns[column].type};
            if (start < 4 * word + 4 && start + entry->field.bytes > 4 * word)
                pieces[count++] = piece;
        }
    self->packer.pieces = (const raw_piece *)cp_upload(context, pieces, first[words] * sizeof *pieces);
    self->packer.first_piece = (const uint32_t *)cp_upload(context, first, (words + 1) * sizeof *first);
    return self->packer.pieces && self->packer.first_piece ? CP_OK : CP_ERROR;
}

static int setup(void *state, cp_context *context) {
    raw_output *const self = (raw_output *)state;
    cp_error error = {};
    if (cp_refuse_overwriting(context, "file", self->file))
        return CP_BAD_JOB;
    cp_resume_after(context, 0); /* a stream is always written from its start */
    if (sink_open(&self->sink, self->file, context, &error))
        return error.status == CP_BAD_JOB ? cp_fail_key(context, "file", "%s", error.text)
                                          : cp_fail(context, "%s", error.text);
    return list_pieces(self, context);
}

static int size(const void *state, cp_context *context) {
    const raw_packer *const packer = &((const raw_output *)state)->packer;
    cp_reserve(context, packer->records, cp_capacity(context, packer->columns));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const raw_packer *const packer = &((const raw_output *)state)->packer;
    CP_LAUNCH(context, raw_pack, packer, cp_capacity(context, packer->columns));
    return CP_OK;
}

static int consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    raw_output *const self = (raw_output *)state;
    cp_error error = {};
    for (uint32_t index = 0; index < cp_batch_events(context); index++) {
        const cp_event event = cp_host_event(context, index);
        if (cp_skip_reason(context, index) || !cp_passes(event, self->filter))
            continue;
        const raw_records_const records = raw_records_read(event, self->packer.records);
        raw_header header = {{}, cp_event_run(event), cp_event_number(event), records.rows, self->packer.record_bytes};
        memcpy(header.magic, RAW_MAGIC, sizeof header.magic);
        sink_write(&self->sink, &header, sizeof header, context, &error);
        if (sink_write(&self->sink, records.record, (size_t)records.rows * header.record_bytes, context, &error))
            return cp_fail(context, "%s", error.text);
    }
    return CP_OK;
}

static int finish(void *state, cp_context *context, bool complete) {
    raw_output *const self = (raw_output *)state;
    cp_error error = {complete ? CP_OK : CP_ERROR, ""};
    if (sink_close(&self->sink, context, &error))
        return complete ? cp_fail(context, "%s", error.text) : CP_OK;
    cp_report_output(context, self->file);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "raw_output",
             .help = "Writes any table as a stream of packed records, to a file, a named pipe or standard output. See "
                     "docs/raw-streams.md#writing.\n\n"
                     "[output]\n"
                     "module     = raw_output\n"
                     "file       = clusters.raw\n"
                     "collection = clusters\n"
                     "record     = energy:f32 eta:f32 phi:f32\n",
             .state_size = sizeof(raw_output),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce,
             .consume = consume,
             .finish = finish,
             .writes = "file"};
