#include "io/numbers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define INTEGER_TYPES(X)             \
    X(uint8_t, 0, UINT8_MAX)         \
    X(int8_t, INT8_MIN, INT8_MAX)    \
    X(uint16_t, 0, UINT16_MAX)       \
    X(int16_t, INT16_MIN, INT16_MAX) \
    X(uint32_t, 0, UINT32_MAX)       \
    X(int32_t, INT32_MIN, INT32_MAX) \
    X(uint64_t, 0, UINT64_MAX)       \
    X(int64_t, INT64_MIN, INT64_MAX)

const char *cp_type_name(cp_type type) {
    static const char *const names[] = {"u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f32", "f64"};
    return names[type];
}

/* A long double holds a number of any type exactly. */
static long double load(cp_type type, const void *numbers, uint64_t index) {
    switch (type) {
#define LOAD(c_type, least, most) \
    case CP_TYPE_##c_type:        \
        return ((const c_type *)numbers)[index];
        INTEGER_TYPES(LOAD)
    case CP_F32:
        return (long double)((const float *)numbers)[index];
    default:
        return (long double)((const double *)numbers)[index];
    }
}

static bool store(cp_type type, void *numbers, uint64_t index, long double value) {
    switch (type) {
#define STORE(c_type, least, most) \
    case CP_TYPE_##c_type:         \
        return value >= (least) && value <= (most) && (((c_type *)numbers)[index] = (c_type)value) == value;
        INTEGER_TYPES(STORE)
    case CP_F32:
        ((float *)numbers)[index] = (float)value;
        return true;
    default:
        ((double *)numbers)[index] = (double)value;
        return true;
    }
}

const char *cp_number_text(cp_type type, const void *numbers, uint64_t index, char text[CP_NUMBER_TEXT]) {
    snprintf(text, CP_NUMBER_TEXT, "%.*Lg", type == CP_F32 ? 9 : type == CP_F64 ? 17 : 20, load(type, numbers, index));
    return text;
}

uint64_t cp_convert_numbers(cp_type from, const void *source, cp_type to, void *target, uint64_t count, double factor) {
    if (from == CP_F64 && to == CP_F32) { /* NumPy's default, so it is worth a loop of its own */
        for (uint64_t i = 0; i < count; i++)
            ((float *)target)[i] = (float)(((const double *)source)[i] * factor);
        return count;
    }
    const bool rounded = from >= CP_F32 && to < CP_F32;
    const long double exact = from == CP_F32 ? 0x1p24L : 0x1p53L;
    for (uint64_t i = 0; i < count; i++) {
        const long double value = load(from, source, i);
        if ((rounded && fabsl(value) >= exact) ||
            !store(to, target, i, factor == 1 ? value : (long double)((double)value * factor)))
            return i;
    }
    return count;
}

void cp_shuffle(const void *source, void *target, uint64_t count, uint32_t size) {
    for (uint32_t byte = 0; byte < size; byte++)
        for (uint64_t i = 0; i < count; i++)
            ((uint8_t *)target)[byte * count + i] = ((const uint8_t *)source)[i * size + byte];
}

/* With a constant size, and blocks of a constant length, the compiler turns this into vector interleaves. */
CP_INLINE void interleave(const uint8_t *restrict source, uint8_t *restrict target, uint64_t count, uint32_t size,
                          uint64_t wanted) {
    enum { BLOCK = 32 };
    uint64_t done = 0;
    for (; done + BLOCK <= wanted; done += BLOCK)
        for (uint64_t i = 0; i < BLOCK; i++)
#pragma GCC unroll 8
            for (uint32_t byte = 0; byte < size; byte++)
                target[(done + i) * size + byte] = source[byte * count + done + i];
    for (; done < wanted; done++)
        for (uint32_t byte = 0; byte < size; byte++)
            target[done * size + byte] = source[byte * count + done];
}

void cp_unshuffle(const void *restrict source, void *restrict target, uint64_t count, uint32_t size, uint64_t wanted) {
    if (size == 2)
        interleave(source, target, count, 2, wanted);
    else if (size == 4)
        interleave(source, target, count, 4, wanted);
    else if (size == 8)
        interleave(source, target, count, 8, wanted);
    else
        memcpy(target, source, wanted);
}
