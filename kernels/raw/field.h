/* One field of a packed record: how to read it, and the bytes that it adds to a record. */
#ifndef CP_RAW_FIELD_H
#define CP_RAW_FIELD_H

#include <calopipe/base.h>
#include <string.h>

enum { RAW_UNSIGNED, RAW_SIGNED, RAW_REAL };

/* The field is `bits` bits, from bit `shift` up, of the integer in the `bytes` bytes at `offset`. */
typedef struct raw_field {
    uint16_t offset;
    uint8_t bytes, shift;
    uint8_t bits; /* 0 if the record has no such field */
    uint8_t kind;
    bool big_endian;
    bool aligned;  /* one load of that size reads it in every record */
    bool in_words; /* so do two loads of 4 bytes */
} raw_field;

CP_INLINE uint64_t raw_mask(raw_field field) {
    return field.bits < 64 ? ((uint64_t)1 << field.bits) - 1 : UINT64_MAX;
}

/* Between the field's byte order and the machine's, which is little-endian. */
CP_INLINE uint64_t raw_order(raw_field field, uint64_t value) {
    if (!field.big_endian)
        return value;
    value = (value & 0x00FF00FF00FF00FFu) << 8 | (value >> 8 & 0x00FF00FF00FF00FFu);
    value = (value & 0x0000FFFF0000FFFFu) << 16 | (value >> 16 & 0x0000FFFF0000FFFFu);
    return (value << 32 | value >> 32) >> (64 - 8 * field.bytes) % 64;
}

/* An unsigned number of 1, 2, 4 or 8 bytes, which on a GPU is aligned to its size. */
CP_INLINE uint64_t raw_load(const uint8_t *at, uint32_t bytes) {
#ifdef __CUDA_ARCH__
    return bytes == 4   ? *(const uint32_t *)at
           : bytes == 1 ? *at
           : bytes == 2 ? *(const uint16_t *)at
                        : *(const uint64_t *)at;
#else
    uint16_t half;
    uint32_t word;
    uint64_t wide;
    return bytes == 4   ? (memcpy(&word, at, 4), word)
           : bytes == 1 ? *at
           : bytes == 2 ? (memcpy(&half, at, 2), half)
                        : (memcpy(&wide, at, 8), wide);
#endif
}

/* The same for one or two words, which need only be aligned to 4 bytes. */
CP_INLINE uint64_t raw_load_words(const uint8_t *at, uint32_t words) {
    return raw_load(at, 4) | (words == 2 ? raw_load(at + 4, 4) << 32 : 0);
}

/* The low `bits` bits as a signed number, in two's complement. */
CP_INLINE uint64_t raw_extend(uint64_t value, uint32_t bits) {
    return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

/* The field's bits; those of a signed one are extended to 64. */
CP_INLINE uint64_t raw_read(raw_field field, const uint8_t *record) {
    uint64_t value = 0;
    if (field.aligned)
        value = raw_load(record + field.offset, field.bytes);
    else if (field.in_words)
        value = raw_load_words(record + field.offset, 2);
    else
        for (uint32_t i = 0; i < field.bytes; i++)
            value |= (uint64_t)record[field.offset + i] << 8 * i;
    value = raw_order(field, value) >> field.shift & raw_mask(field);
    return field.kind == RAW_SIGNED ? raw_extend(value, field.bits) : value;
}

/* The number that such bits stand for. */
CP_INLINE double raw_number(uint64_t value, uint32_t kind, uint32_t bits) {
    const uint32_t word = (uint32_t)value;
    float single;
    double wide;
    memcpy(&single, &word, sizeof single);
    memcpy(&wide, &value, sizeof wide);
    return kind == RAW_REAL     ? (bits == 32 ? (double)single : wide)
           : kind == RAW_SIGNED ? (double)(int64_t)value
                                : (double)value;
}

/* Whether an integer of the kind `from` keeps its value in `bits` bits of the kind `to`. */
CP_INLINE bool raw_fits(uint64_t value, uint32_t from, uint32_t to, uint32_t bits) {
    if (from != to && value >> 63)
        return false;
    return to == RAW_SIGNED ? raw_extend(value, bits) == value : value >> (bits - 1) >> 1 == 0;
}

/* What the field, holding `value`, adds to word `word` of a record. The two must overlap. */
CP_INLINE uint32_t raw_word_part(raw_field field, uint64_t value, uint32_t word) {
    const uint64_t image = raw_order(field, (value & raw_mask(field)) << field.shift);
    return (uint32_t)(field.offset >= 4 * word ? image << 8 * (field.offset - 4 * word)
                                               : image >> 8 * (4 * word - field.offset));
}

#endif
