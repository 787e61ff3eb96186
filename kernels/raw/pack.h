/* From columns to packed records. */
#ifndef CP_RAW_PACK_H
#define CP_RAW_PACK_H

#include "raw/layout.h"
#include "raw/stream.h"
#include <calopipe/kernel.h>
#include <calopipe/transpose.h>

/* A field that overlaps a word of the record, and where its values come from. */
typedef struct raw_piece {
    raw_field field;
    uint32_t column, component, components;
    cp_type type;
} raw_piece;

typedef struct raw_packer {
    cp_table columns, records;
    uint32_t record_bytes;
    const raw_piece *pieces;
    const uint32_t *first_piece; /* for each word, and one more */
} raw_packer;

enum { RAW_TOO_LARGE, RAW_NO_COLUMN };

/* A real number in a field of the other width. NaNs get one pattern, since processors differ in what they make of them.
 */
CP_DEVICE uint64_t raw_change_width(uint64_t value, uint32_t bits) {
    const double number = raw_number(value, RAW_REAL, bits == 32 ? 64 : 32);
    const float single = (float)number;
    uint32_t word;
    memcpy(&word, &single, sizeof word);
    memcpy(&value, &number, sizeof value);
    if (number != number)
        return bits == 32 ? 0x7FC00000u : 0x7FF8000000000000u;
    return bits == 32 ? word : value;
}

/* The bits that the piece's field holds in that row. */
CP_DEVICE uint64_t raw_piece_value(const raw_packer *self, cp_event event, raw_piece piece, uint32_t row) {
    const uint8_t *const column = (const uint8_t *)cp_column_data(event, self->columns, piece.column);
    const uint32_t size = cp_type_size(piece.type), kind = raw_kind_of(piece.type);
    if (!column) {
        cp_raise(event, RAW_NO_COLUMN, piece.field.offset);
        return 0;
    }
    uint64_t value = raw_load(column + ((size_t)row * piece.components + piece.component) * size, size);
    if (kind == RAW_REAL)
        return piece.field.bits == 8 * size ? value : raw_change_width(value, piece.field.bits);
    value = kind == RAW_SIGNED ? raw_extend(value, 8 * size) : value;
    if (!raw_fits(value, kind, piece.field.kind, piece.field.bits))
        cp_raise(event, RAW_TOO_LARGE, piece.field.offset);
    return value;
}

CP_DEVICE uint32_t raw_record_word(const raw_packer *self, cp_event event, uint32_t row, uint32_t word) {
    uint32_t bits = 0;
    for (uint32_t i = self->first_piece[word]; i < self->first_piece[word + 1]; i++)
        bits |= raw_word_part(self->pieces[i].field, raw_piece_value(self, event, self->pieces[i], row), word);
    return bits;
}

/* A thread for each record, of any size. */
CP_DEVICE void raw_pack_plainly(const raw_packer *self, cp_event event, cp_team team, uint8_t *records, uint32_t rows) {
    CP_FOR (team, row, rows)
        for (uint32_t byte = 0; byte < self->record_bytes; byte += 4) {
            const uint32_t word = raw_record_word(self, event, row, byte / 4);
            for (uint32_t i = 0; i < 4 && byte + i < self->record_bytes; i++)
                records[(size_t)row * self->record_bytes + byte + i] = (uint8_t)(word >> 8 * i);
        }
}

/* The transposes need the size as a constant. */
#define RAW_STORE_CASE(words)                               \
    case words:                                             \
        cp_store_records(warp, to, count, (words), record); \
        break;
#define RAW_STORE_CASES(first) \
    RAW_STORE_CASE(first) RAW_STORE_CASE((first) + 1) RAW_STORE_CASE((first) + 2) RAW_STORE_CASE((first) + 3)

CP_DEVICE void raw_store_records(cp_team warp, uint32_t *to, uint32_t count, uint32_t words, uint32_t *record) {
    switch (words) {
        RAW_STORE_CASES(1)
        RAW_STORE_CASES(5)
        RAW_STORE_CASES(9)
        RAW_STORE_CASES(13)
    }
}

/* Each lane builds a record of whole words in its registers, and the warp writes them together. */
CP_DEVICE void raw_pack_transposed(const raw_packer *self, cp_event event, cp_team team, uint32_t *records,
                                   uint32_t rows) {
    const cp_team warp = cp_split(team, 32);
    const uint32_t words = self->record_bytes / 4;
    CP_FOR_TEAMS (warp, tile, (rows + warp.size - 1) / warp.size) {
        const uint32_t first = tile * warp.size;
        uint32_t record[CP_RECORD_WORDS] = {0};
        for (uint32_t word = 0; word < words && first + warp.rank < rows; word++) {
            const uint32_t bits = raw_record_word(self, event, first + warp.rank, word);
            CP_UNROLL
            for (uint32_t i = 0; i < CP_RECORD_WORDS; i++)
                record[i] = i == word ? bits : record[i];
        }
        raw_store_records(warp, records + (size_t)first * words, rows - first, words, record);
    }
}

CP_KERNEL(raw_pack, raw_packer) {
    const uint32_t rows = cp_rows(event, self->columns);
    uint8_t *const records = raw_records_write(event, self->records).record;
    if (cp_once(team))
        cp_set_rows(event, self->records, rows);
    if (!CP_SERIAL && self->record_bytes % 4 == 0 && self->record_bytes <= 4 * CP_RECORD_WORDS)
        raw_pack_transposed(self, event, team, (uint32_t *)records, rows);
    else
        raw_pack_plainly(self, event, team, records, rows);
}

#endif
