/* Stores a provenance in an event file, and reads it back. */
#include "files/provenance.h"

#include "files/file.h"

#include <stdlib.h>

#define FIELD(name, kind, optional) \
    { #name, kind, offsetof(cp_provenance, name), optional }

const provenance_field provenance_fields[] = {FIELD(job, FIELD_TEXT, false),
                                              FIELD(version, FIELD_TEXT, false),
                                              FIELD(backend, FIELD_TEXT, false),
                                              FIELD(selection, FIELD_TEXT, false),
                                              FIELD(section, FIELD_TEXT, false),
                                              FIELD(inputs, FIELD_LIST, false),
                                              FIELD(stamps, FIELD_LIST, false),
                                              FIELD(shard, FIELD_NUMBER, false),
                                              FIELD(shards, FIELD_NUMBER, false),
                                              FIELD(part, FIELD_NUMBER, false),
                                              FIELD(last, FIELD_NUMBER, false),
                                              FIELD(events, FIELD_NUMBER, false),
                                              FIELD(skipped, FIELD_NUMBER, true),
                                              FIELD(settings, FIELD_TEXT, true),
                                              FIELD(contents, FIELD_TEXT, true),
                                              FIELD(stream, FIELD_TEXT, true),
                                              FIELD(identity, FIELD_LABEL, true),
                                              {"written_by", FIELD_LABEL, offsetof(cp_provenance, writer), true},
                                              {0}};

bool is_sound_provenance(const cp_provenance *provenance) {
    return provenance->shard < provenance->shards &&
           cp_count_names(provenance->inputs) == cp_count_names(provenance->stamps);
}

/* Every kind of file names its writer at the root. */
static const char *group_of(const provenance_field *field) {
    return field->offset == offsetof(cp_provenance, writer) ? "" : "provenance";
}

int cp_write_provenance(cp_draft *draft, const cp_provenance *provenance, cp_error *error) {
    cp_host_pool pool = {0};
    for (const provenance_field *field = provenance_fields; field->name; field++) {
        const void *value = (const char *)provenance + field->offset;
        const char *name = cp_pool_print(&pool, error, "provenance/%s", field->name);
        const char *text = field->kind == FIELD_TEXT || field->kind == FIELD_LABEL ? *(const char *const *)value : NULL;
        if (field->kind == FIELD_NUMBER)
            cp_write_number_attribute(draft, "provenance", field->name, CP_U64, value, error);
        else if (field->kind == FIELD_LIST)
            cp_write_strings(draft, name, *(const char *const *const *)value, cp_count_names(provenance->inputs),
                             error);
        else if (field->kind == FIELD_LABEL && text && *text)
            cp_write_attribute(draft, group_of(field), field->name, text, error);
        else if (!field->optional || (text && *text))
            cp_write_text(draft, name, text ? text : "", error);
    }
    cp_pool_free(&pool);
    return error->status;
}

/* Returns whether the file has the field. */
static bool read_field(cp_file *file, const provenance_field *field, void *value, cp_error *error) {
    const char *name = file_print(file, error, "provenance/%s", field->name), *text = NULL;
    const bool dataset = field->kind <= FIELD_LIST && cp_file_entry(file, name, error);
    const char *const *strings = dataset ? cp_file_strings(file, name, NULL, error) : NULL;
    if (field->kind == FIELD_LIST)
        return (*(const char *const **)value = strings) != NULL;
    if (field->kind == FIELD_NUMBER) {
        text = cp_file_attribute(file, "provenance", field->name, error);
        *(uint64_t *)value = text ? strtoull(text, NULL, 10) : 0;
    } else {
        text = field->kind == FIELD_LABEL ? cp_file_attribute(file, group_of(field), field->name, error)
               : strings                  ? *strings
                                          : NULL;
        *(const char **)value = text ? text : "";
    }
    return text != NULL;
}

int cp_read_provenance(cp_file *file, cp_provenance *provenance, cp_error *error) {
    if (error->status)
        return error->status;
    if (!cp_file_entry(file, "provenance/job", error))
        return cp_file_fail(file, error, "there is no /provenance/job, so no calopipe job wrote this file");
    bool whole = true;
    for (const provenance_field *field = provenance_fields; field->name; field++)
        whole = (read_field(file, field, (char *)provenance + field->offset, error) || field->optional) && whole;
    if (!whole || !is_sound_provenance(provenance))
        return cp_file_fail(file, error, "/provenance is incomplete or damaged");
    return error->status;
}
