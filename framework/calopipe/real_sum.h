/* Sums of doubles of any size, with the same bits in whichever order they are added and joined.
 *
 * The binary digits of all doubles are cut, at fixed places, into groups of 20. A sum keeps the highest group that any
 * of its terms reaches and the three below it, each as an integer that never carries into the next. So a term loses
 * only what lies below 2^-60 of the largest term, and 2^43 terms fit. The method is the binned summation of Demmel and
 * Nguyen, in integers.
 */
#ifndef CALOPIPE_REAL_SUM_H
#define CALOPIPE_REAL_SUM_H

#include <calopipe/context.h>
#include <math.h>
#include <string.h>

enum { CP_SUM_GROUPS = 4, CP_SUM_WORDS = 5, CP_GROUP_BITS = 20, CP_TOP_GROUP = 104 };

/* Zeroed, it is the sum of nothing. Bit 0 of group 0 stands for 2^-1075. */
typedef struct cp_real_sum {
    int64_t top;                  /* the number of the highest group */
    int64_t group[CP_SUM_GROUPS]; /* from that one downwards */
} cp_real_sum;

/* A result (context.h) holds such sums if it has this attribute, with any text, and a last dimension of CP_SUM_WORDS.
 */
#define CP_REAL_SUMS "real_sums"

static inline bool cp_has_real_sums(const char *const *attributes) {
    for (; attributes && *attributes; attributes += 2)
        if (strcmp(*attributes, CP_REAL_SUMS) == 0)
            return true;
    return false;
}

/* A finite double as digits * 2^(place - 1075). */
typedef struct cp_term {
    uint64_t digits;
    int32_t place;
    bool negative;
} cp_term;

CP_INLINE cp_term cp_term_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int32_t exponent = (int32_t)(bits >> 52 & 0x7FF);
    const cp_term term = {(bits & 0xFFFFFFFFFFFFFu) | (uint64_t)(exponent != 0) << 52, exponent ? exponent : 1,
                          bits >> 63 != 0};
    return term;
}

CP_INLINE int64_t cp_term_top(cp_term term) {
    return term.digits ? (term.place + 52) / CP_GROUP_BITS : 0;
}

/* What the term adds to the group of that number. */
CP_INLINE int64_t cp_term_group(cp_term term, int64_t number) {
    const int64_t shift = number * CP_GROUP_BITS - term.place;
    if (shift > 52 || shift <= -CP_GROUP_BITS)
        return 0;
    const int64_t part = (int64_t)((shift < 0 ? term.digits << -shift : term.digits >> shift) % (1u << CP_GROUP_BITS));
    return term.negative ? -part : part;
}

/* The sum's group of that number, or 0 if it does not keep that. */
static inline int64_t cp_sum_group(const cp_real_sum *sum, int64_t number) {
    return number <= sum->top && number > sum->top - CP_SUM_GROUPS ? sum->group[sum->top - number] : 0;
}

/* Adds `sign` (1 or -1) times another sum. False if that is damaged, or the total does not fit. */
static inline bool cp_real_join(cp_real_sum *sum, const cp_real_sum *other, int sign) {
    if (other->top < 0 || other->top > CP_TOP_GROUP)
        return false;
    cp_real_sum both = {sum->top > other->top ? sum->top : other->top, {0}};
    bool overflow = false;
    for (int k = 0; k < CP_SUM_GROUPS; k++) {
        const int64_t own = cp_sum_group(sum, both.top - k), more = cp_sum_group(other, both.top - k);
        overflow |= sign > 0 ? __builtin_add_overflow(own, more, &both.group[k])
                             : __builtin_sub_overflow(own, more, &both.group[k]);
    }
    *sum = both;
    return !overflow;
}

/* Adds a finite number. False if the total does not fit. */
static inline bool cp_real_add(cp_real_sum *sum, double value) {
    const cp_term term = cp_term_of(value);
    cp_real_sum alone = {cp_term_top(term), {0}};
    for (int k = 0; k < CP_SUM_GROUPS; k++)
        alone.group[k] = cp_term_group(term, alone.top - k);
    return cp_real_join(sum, &alone, 1);
}

static inline double cp_real_value(const cp_real_sum *sum) {
    __extension__ __int128 whole = 0;
    for (int k = 0; k < CP_SUM_GROUPS; k++)
        whole = whole * (1 << CP_GROUP_BITS) + sum->group[k];
    return ldexp((double)whole, (int)(sum->top - CP_SUM_GROUPS + 1) * CP_GROUP_BITS - 1075);
}

/* For a module that writes results of either kind: their dimensions, and a value by its place in row-major order. */
static inline uint32_t cp_result_rank(const cp_result *result) {
    return result->rank - cp_has_real_sums(result->attributes);
}

static inline double cp_result_value(const cp_result *result, uint64_t place) {
    const bool real = cp_has_real_sums(result->attributes);
    return result->scale *
           (real ? cp_real_value((const cp_real_sum *)result->counts + place) : (double)result->counts[place]);
}

#endif
