/* Numbers whose type is known only at run time. */
#include <calopipe/table.h>
#include <calopipe/tools.h>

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
    return (size_t)type < CP_LENGTH(names) ? names[type] : "unknown";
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

cp_short_text cp_format_number(cp_type type, const void *numbers, uint64_t index) {
    const int digits = type == CP_F32 ? 9 : type == CP_F64 ? 17 : 20;
    cp_short_text number;
    snprintf(number.text, sizeof number.text, "%.*Lg", digits, load(type, numbers, index));
    return number;
}

cp_short_text cp_format_size(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < CP_LENGTH(units); unit++)
        bytes /= 1000;
    cp_short_text size;
    snprintf(size.text, sizeof size.text, "%.3g %s", bytes, units[unit]);
    return size;
}

static uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9E3779B97F4A7C15u;
    return digest ^ digest >> 32;
}

uint64_t cp_digest(uint64_t digest, const void *data, size_t bytes) {
    const unsigned char *at = data;
    uint64_t word;
    digest = mix(digest, bytes + 1);
    for (; bytes >= sizeof word; at += sizeof word, bytes -= sizeof word) {
        memcpy(&word, at, sizeof word);
        digest = mix(digest, word);
    }
    while (bytes--)
        digest = mix(digest, *at++);
    return digest;
}
