/* Hits that arrive as packed records. Each thread loads its own fields: for loads, a transpose gains nothing. */
#ifndef CP_UNPACK_RECORDS_H
#define CP_UNPACK_RECORDS_H

#include "raw/field.h"
#include "unpack/errors.h"
#include "unpack/row.h"

typedef struct unpack_layout {
    uint32_t bytes;
    raw_field id, energy, adc, time, gain, quality, flags;
    double energy_unit, time_unit;
    uint8_t id_words; /* 1 or 2 if the id is just that many aligned words, else 0 */
    bool native;      /* the fields that become columns of the cells need no conversion */
} unpack_layout;

/* A field's integer, which must fit in `bits` bits of that kind; 0 if there is no such field. */
CP_DEVICE uint64_t unpack_integer(cp_event event, raw_field field, const uint8_t *record, uint32_t kind, uint32_t bits,
                                  bool native) {
    if (!field.bits)
        return 0;
    if (native)
        return raw_load(record + field.offset, bits / 8);
    const uint64_t value = raw_read(field, record);
    if (!raw_fits(value, field.kind, kind, bits))
        cp_raise(event, UNPACK_TOO_LARGE, field.offset);
    return value;
}

CP_DEVICE float unpack_real(raw_field field, const uint8_t *record, double unit, bool native) {
    if (!field.bits)
        return 0;
    if (native)
        return cp_bits_float((uint32_t)raw_load(record + field.offset, sizeof(float)));
    return (float)(raw_number(raw_read(field, record), field.kind, field.bits) * unit);
}

CP_DEVICE uint64_t unpack_record_id(const unpack_layout *layout, cp_event event, const uint8_t *records, uint32_t hit) {
    const uint8_t *const record = records + (size_t)hit * layout->bytes;
    return layout->id_words ? raw_load_words(record + layout->id.offset, layout->id_words)
                            : unpack_integer(event, layout->id, record, RAW_UNSIGNED, 64, false);
}

CP_DEVICE int32_t unpack_record_adc(const unpack_layout *layout, cp_event event, const uint8_t *records, uint32_t hit) {
    return (int32_t)unpack_integer(event, layout->adc, records + (size_t)hit * layout->bytes, RAW_SIGNED, 32, false);
}

/* The flags of a cell, from those of its record. */
CP_DEVICE uint8_t unpack_flags(const unpack_layout *layout, uint32_t given) {
    const uint8_t implied = layout->time.bits && !layout->flags.bits ? CP_HIT_TIMED : 0;
    const uint8_t allowed = (uint8_t)(layout->time.bits ? 0xFF : ~CP_HIT_TIMED);
    return (uint8_t)((given | implied) & allowed);
}

/* `native` is layout.native, as a constant. */
CP_DEVICE unpack_row unpack_record(const unpack_layout *layout, cp_event event, const uint8_t *record, bool native) {
    unpack_row hit = {unpack_real(layout->energy, record, layout->energy_unit, native),
                      unpack_real(layout->time, record, layout->time_unit, native),
                      (uint16_t)unpack_integer(event, layout->quality, record, RAW_UNSIGNED, 16, native),
                      (uint8_t)unpack_integer(event, layout->gain, record, RAW_UNSIGNED, 8, native),
                      (uint8_t)unpack_integer(event, layout->flags, record, RAW_UNSIGNED, 8, native)};
    hit.flags = unpack_flags(layout, hit.flags);
    return hit;
}

enum { UNPACK_SHORT_WORDS = 4, UNPACK_BLOCK = 128, UNPACK_CACHE_LINE = 64 };

/* A native field of record k, from records whose words have been laid out as columns. */
CP_DEVICE uint32_t unpack_part(raw_field field, uint32_t (*word)[UNPACK_BLOCK], size_t k) {
    return word[field.offset / 4][k] >> field.offset % 4 * 8 & (field.bits ? UINT32_MAX : 0);
}

CP_DEVICE uint32_t unpack_word_bit(raw_field field) {
    return field.bits ? 1u << field.offset / 4 : 0;
}

/* Lays out as columns those words of the `count` records in `order` that become values of the cells. */
CP_DEVICE void unpack_gather_words(const unpack_layout *layout, const uint8_t *records, const uint32_t *order,
                                   size_t count, uint32_t words, uint32_t (*word)[UNPACK_BLOCK]) {
    const uint32_t used = unpack_word_bit(layout->energy) | unpack_word_bit(layout->time) |
                          unpack_word_bit(layout->quality) | unpack_word_bit(layout->gain) |
                          unpack_word_bit(layout->flags);
    for (size_t i = 0; i < words; i++)
        for (size_t k = 0; k < (used >> i & 1 ? count : 0); k++)
            word[i][k] = (uint32_t)raw_load(records + ((size_t)order[k] * words + i) * 4, 4);
}

/* The same for all words of the first `count` of `left` records. Memory would be idle while these are stored, so it is
 * asked for a later block. */
CP_DEVICE void unpack_split_words(const uint8_t *records, size_t count, size_t left, uint32_t words,
                                  uint32_t (*word)[UNPACK_BLOCK]) {
    const size_t block = (size_t)UNPACK_BLOCK * words * 4;
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; i < words; i++)
            word[i][k] = (uint32_t)raw_load(records + (k * words + i) * 4, 4);
    for (size_t at = 2 * block; at < 3 * block && at < left * words * 4; at += UNPACK_CACHE_LINE)
        CP_PREFETCH(records + at);
}

/* For the CPU, and native records of a constant number of words: loops that vectorise. */
CP_DEVICE uint32_t unpack_copy_words(unpack_layout layout, const uint8_t *records, uint32_t rows, cp_cells cells,
                                     const uint32_t *order, uint32_t words) {
    uint32_t suspect = 0, word[UNPACK_SHORT_WORDS][UNPACK_BLOCK] = {{0}};
    for (size_t first = 0; first < rows; first += UNPACK_BLOCK) {
        const size_t count = rows - first < UNPACK_BLOCK ? rows - first : (size_t)UNPACK_BLOCK;
        if (order)
            unpack_gather_words(&layout, records, order + first, count, words, word);
        else
            unpack_split_words(records + first * words * 4, count, rows - first, words, word);
        CP_INDEPENDENT
        for (size_t k = 0; k < count; k++) {
            const unpack_row hit = {
                cp_bits_float(unpack_part(layout.energy, word, k)), cp_bits_float(unpack_part(layout.time, word, k)),
                (uint16_t)unpack_part(layout.quality, word, k), (uint8_t)unpack_part(layout.gain, word, k),
                unpack_flags(&layout, unpack_part(layout.flags, word, k))};
            suspect |= unpack_store(cells, first + k, hit);
        }
    }
    return suspect;
}

/* Fills the `rows` cells, and returns the unpack_suspect of the thread's own. */
CP_DEVICE uint32_t unpack_copy_records(unpack_layout layout, cp_event event, cp_team team, const uint8_t *records,
                                       uint32_t rows, cp_cells cells, const uint32_t *order, bool native) {
    uint32_t suspect = 0;
    if (CP_SERIAL && native)
        switch (layout.bytes) {
        case 4:
            return unpack_copy_words(layout, records, rows, cells, order, 1);
        case 8:
            return unpack_copy_words(layout, records, rows, cells, order, 2);
        case 12:
            return unpack_copy_words(layout, records, rows, cells, order, 3);
        case 16:
            return unpack_copy_words(layout, records, rows, cells, order, 4);
        default:
            break;
        }
    if (native) {
        UNPACK_ROWS(team, cells, rows, order, suspect, at,
                    unpack_record(&layout, event, records + (size_t)at * layout.bytes, true));
        return suspect;
    }
    CP_FOR (team, row, rows) {
        const uint8_t *const record = records + (size_t)(order ? order[row] : row) * layout.bytes;
        suspect |= unpack_store(cells, row, unpack_record(&layout, event, record, false));
    }
    return suspect;
}

#endif
