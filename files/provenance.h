/* The fields of a provenance, for whatever stores one. */
#ifndef FILES_PROVENANCE_H
#define FILES_PROVENANCE_H

#include <calopipe/event_file.h>

/* An event file has the first two as datasets, and the others as attributes. */
typedef enum field_kind { FIELD_TEXT, FIELD_LIST, FIELD_NUMBER, FIELD_LABEL } field_kind;

typedef struct provenance_field {
    const char *name;
    field_kind kind;
    size_t offset;
    bool optional; /* files of release 0.2 lack it */
} provenance_field;

/* Ends with a NULL name. */
extern const provenance_field provenance_fields[];

/* Whether the fields that were read agree with each other. */
bool is_sound_provenance(const cp_provenance *provenance);

#endif
