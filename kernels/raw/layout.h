/* Parses the layout of a packed record, such as "id:u32 adc:12 gain:2 _:2 axis:f32[3]". Host code. */
#ifndef CP_RAW_LAYOUT_H
#define CP_RAW_LAYOUT_H

#include "raw/field.h"
#include <calopipe/error.h>
#include <calopipe/io.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { RAW_MAX_FIELDS = 512, RAW_MAX_BYTES = 4096, RAW_MAX_BITS = 56, RAW_NAME_SIZE = 64 };

#define RAW_BYTE_ORDERS "little big"
#define RAW_RECORD_HELP \
    "The fields of a record, each NAME:TYPE, NAME:TYPE[COUNT], NAME:BITS or NAME:sBITS. The name _ is padding."

/* A field, or one component of a vector. */
typedef struct raw_entry {
    char name[RAW_NAME_SIZE];
    uint32_t component, components;
    raw_field field;
} raw_entry;

/* The entries are in the record's order, without the padding. */
typedef struct raw_layout {
    uint32_t bytes, count;
    raw_entry entries[RAW_MAX_FIELDS];
} raw_layout;

CP_INLINE uint8_t raw_kind_of(cp_type type) {
    return type >= CP_F32 ? RAW_REAL : type % 2 ? RAW_SIGNED : RAW_UNSIGNED;
}

/* The first entry of that name, or NULL. */
static inline const raw_entry *raw_find(const raw_layout *layout, const char *name) {
    for (uint32_t i = 0; i < layout->count; i++)
        if (strcasecmp(layout->entries[i].name, name) == 0)
            return &layout->entries[i];
    return NULL;
}

/* Takes a decimal number from 1 to `most`; 0 if there is none. */
static inline uint32_t raw_take_number(const char **text, uint32_t most) {
    if (!isdigit((unsigned char)**text))
        return 0;
    char *end;
    const unsigned long number = strtoul(*text, &end, 10);
    *text = end;
    return number <= most ? (uint32_t)number : 0;
}

/* Takes a type, and sets `bits` and `kind`. `aligned` tells a whole number type from a bit field. */
static inline raw_field raw_take_type(const char **text) {
    raw_field field = {0, 0, 0, 0, RAW_UNSIGNED, false, false, false};
    for (uint32_t type = CP_U8; type <= CP_F64; type++) {
        const char *const name = cp_type_name((cp_type)type);
        if (strncasecmp(*text, name, strlen(name)) == 0) {
            *text += strlen(name);
            field.bits = (uint8_t)(8 * cp_type_size((cp_type)type));
            field.kind = raw_kind_of((cp_type)type);
            field.aligned = true;
            return field;
        }
    }
    if (tolower((unsigned char)**text) == 's') {
        field.kind = RAW_SIGNED;
        ++*text;
    }
    field.bits = (uint8_t)raw_take_number(text, RAW_MAX_BITS);
    return field;
}

/* Takes one word of the layout, which ends at `end`. */
static inline int raw_take_entry(const char *word, const char *end, raw_entry *entry, cp_error *error) {
    const int length = end - word < 100 ? (int)(end - word) : 100;
    const char *text = word;
    while (isalnum((unsigned char)*text) || *text == '_')
        text++;
    if (text == word || text - word >= RAW_NAME_SIZE || *text != ':')
        return cp_error_set(error, CP_BAD_JOB,
                            "\"%.*s\" is not of the form NAME:TYPE, such as energy:f32, with a name of under %d "
                            "letters, digits and underscores",
                            length, word, RAW_NAME_SIZE);
    memset(entry, 0, sizeof *entry);
    memcpy(entry->name, word, (size_t)(text - word));
    text++;
    entry->field = raw_take_type(&text);
    entry->components = 1;
    if (entry->field.bits && *text == '[') {
        text++;
        entry->components = raw_take_number(&text, RAW_MAX_BYTES);
        if (!entry->components || *text++ != ']')
            return cp_error_set(error, CP_BAD_JOB, "\"%.*s\" needs a count from 1 to %d in its brackets", length, word,
                                RAW_MAX_BYTES);
    }
    if (!entry->field.bits || text != end)
        return cp_error_set(error, CP_BAD_JOB,
                            "the type in \"%.*s\" is none of u8, i8, u16, i16, u32, i32, u64, i64, f32, f64, 1 to %d "
                            "for that many bits, or s1 to s%d for signed bits",
                            length, word, RAW_MAX_BITS, RAW_MAX_BITS);
    return CP_OK;
}

/* Puts the field at bit `*position` or, for a whole type, at the next byte. Bit fields fill a byte from its lowest bit
 * in a little-endian record, and from its highest in a big-endian one, as C compilers do. */
static inline raw_field raw_place(raw_field field, bool big_endian, uint32_t *position) {
    const uint32_t first = field.aligned ? (*position + 7) / 8 * 8 : *position;
    *position = first + field.bits;
    field.offset = (uint16_t)(first / 8);
    field.bytes = (uint8_t)((*position + 7) / 8 - first / 8);
    field.shift = (uint8_t)(big_endian ? (8 - *position % 8) % 8 : first % 8);
    field.big_endian = big_endian;
    return field;
}

static inline int raw_add_entry(raw_layout *layout, raw_entry entry, bool big_endian, uint32_t *position,
                                cp_error *error) {
    const raw_field type = entry.field;
    const bool padding = strcmp(entry.name, "_") == 0;
    if (raw_find(layout, entry.name))
        return cp_error_set(error, CP_BAD_JOB, "the field \"%s\" is there twice", entry.name);
    for (; entry.component < entry.components; entry.component++) {
        entry.field = raw_place(type, big_endian, position);
        if (*position > 8 * RAW_MAX_BYTES || (!padding && layout->count == RAW_MAX_FIELDS))
            return cp_error_set(error, CP_BAD_JOB, "a record has at most %d bytes and %d numbers", RAW_MAX_BYTES,
                                RAW_MAX_FIELDS);
        if (!padding)
            layout->entries[layout->count++] = entry;
    }
    return CP_OK;
}

/* Returns CP_OK, or records the cause and returns CP_BAD_JOB. */
static inline int raw_parse_layout(const char *text, bool big_endian, raw_layout *layout, cp_error *error) {
    const char *const separators = " \t\r\n,";
    uint32_t position = 0;
    layout->count = 0;
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        const char *const end = text + strcspn(text, separators);
        raw_entry entry;
        if (raw_take_entry(text, end, &entry, error) || raw_add_entry(layout, entry, big_endian, &position, error))
            return CP_BAD_JOB;
        text = end;
    }
    if (!layout->count) {
        cp_error_set(error, CP_BAD_JOB, "the record has no field; write them like id:u32 energy:f32");
        return CP_BAD_JOB;
    }
    layout->bytes = (position + 7) / 8;
    for (uint32_t i = 0; i < layout->count; i++) {
        raw_field *const field = &layout->entries[i].field;
        field->aligned = ((field->offset | layout->bytes | field->bytes) & (field->bytes - 1)) == 0;
        field->in_words = field->bytes == 8 && (field->offset | layout->bytes) % 4 == 0;
    }
    return CP_OK;
}

#endif
