/* Matches the fields of raw_input's records with the columns of hits. */
#ifndef CP_UNPACK_LAYOUT_H
#define CP_UNPACK_LAYOUT_H

#include "raw/layout.h"
#include "unpack/state.h"

#include <stdio.h>

/* The field for a column of cp_hits. */
static inline raw_field *hit_field(unpack_layout *layout, uint32_t column) {
    raw_field *const fields[] = {&layout->id,   &layout->energy,  &layout->adc,  &layout->time,
                                 &layout->gain, &layout->quality, &layout->flags};
    return fields[column];
}

static inline int take_field(unpack_layout *layout, cp_context *context, const raw_entry *entry) {
    uint32_t column = 0;
    while (column < cp_hits_schema.count && strcasecmp(cp_hits_columns[column].name, entry->name) != 0)
        column++;
    if (column == cp_hits_schema.count)
        return CP_OK;
    const cp_type type = cp_hits_columns[column].type;
    const raw_field field = *hit_field(layout, column) = entry->field;
    if (entry->components != 1 || (field.kind == RAW_REAL && type != CP_F32))
        return cp_fail_key(context, "hits", "the record's field \"%s\" must be one %s", entry->name,
                           type == CP_F32 ? "number" : "integer");
    const bool plain = !field.big_endian && field.kind == raw_kind_of(type) && field.bits == 8 * field.bytes;
    if (column == CP_COLUMN(cp_hits, id))
        layout->id_words = plain && (field.aligned || field.in_words) ? field.bytes / 4 : 0;
    else if (column != CP_COLUMN(cp_hits, adc))
        layout->native &= plain && field.aligned && field.bytes == cp_type_size(type);
    return CP_OK;
}

/* A field of another name is passed over, unless it may be the id or a misspelt column that the record lacks. */
static inline int check_unused_field(unpack_layout *layout, cp_context *context, const char *name) {
    char hint[256], missing[64];
    bool suspect = !layout->id.bits;
    cp_suggest_column(&cp_hits_schema, name, hint, sizeof hint);
    for (uint32_t column = 0; column < cp_hits_schema.count; column++) {
        if (strcasecmp(cp_hits_columns[column].name, name) == 0)
            return CP_OK;
        snprintf(missing, sizeof missing, "mean \"%s\"", cp_hits_columns[column].name);
        suspect |= !hit_field(layout, column)->bits && strstr(hint, missing);
    }
    if (suspect)
        return cp_fail_key(context, "hits",
                           "the record's field \"%s\" is no column of hits; call it id, energy, adc, time, gain, "
                           "quality or flags, or _ to ignore it",
                           name);
    cp_warn(context, "the record's field \"%s\" is not used; padding is called _", name);
    return CP_OK;
}

/* In `configure`: if the hits are packed records, opens them and fills in the layout. */
static inline int open_records(unpack *self, cp_context *context) {
    const char *const record = cp_get_attribute(context, self->hits, "record");
    if (!record)
        return CP_OK;
    raw_layout parsed;
    cp_error error = {};
    if (raw_parse_layout(record, strcmp(cp_get_attribute(context, self->hits, "byte_order"), "big") == 0, &parsed,
                         &error))
        return cp_fail_key(context, "hits", "%s", error.text);
    unpack_layout *const layout = &self->layout;
    layout->bytes = parsed.bytes;
    layout->energy_unit = strtod(cp_get_attribute(context, self->hits, "energy_unit"), NULL);
    layout->time_unit = strtod(cp_get_attribute(context, self->hits, "time_unit"), NULL);
    layout->native = layout->energy_unit == 1 && layout->time_unit == 1;
    for (uint32_t i = 0; i < parsed.count; i += parsed.entries[i].components)
        if (take_field(layout, context, &parsed.entries[i]))
            return CP_BAD_JOB;
    for (uint32_t i = 0; i < parsed.count; i += parsed.entries[i].components)
        if (check_unused_field(layout, context, parsed.entries[i].name))
            return CP_BAD_JOB;
    return cp_open_table(context, "hits", cp_table_name(context, self->hits), 0, &self->records);
}

/* Whether the hits have a column of cp_hits, in either form. */
static inline bool hits_have(unpack *self, cp_context *context, uint32_t column) {
    return hit_field(&self->layout, column)->bits || cp_has_column(context, self->hits, column);
}

#endif
