/* Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011).
 *
 * A block of four words is a function of its key and counter alone. Threads share no state, so they may draw in any
 * order, and every back end gets the same bits.
 */
#ifndef CALOPIPE_RANDOM_H
#define CALOPIPE_RANDOM_H

#include <calopipe/math.h>

typedef struct cp_random_block {
    uint32_t word[4];
} cp_random_block;

/* Names a sequence of blocks. Different uses within an event take different streams. */
typedef struct cp_random {
    uint32_t seed, stream, run;
    uint64_t event;
} cp_random;

typedef struct cp_pair {
    float x, y;
} cp_pair;

CP_INLINE cp_random_block cp_philox(cp_random_block counter, uint32_t key_low, uint32_t key_high) {
    uint32_t a = counter.word[0], b = counter.word[1], c = counter.word[2], d = counter.word[3];
    CP_UNROLL_SERIES
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t first = (uint64_t)a * 0xD2511F53u, second = (uint64_t)c * 0xCD9E8D57u;
        a = (uint32_t)(second >> 32) ^ b ^ (key_low + round * 0x9E3779B9u);
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ (key_high + round * 0xBB67AE85u);
        d = (uint32_t)first;
    }
    const cp_random_block block = {{a, b, c, d}};
    return block;
}

/* Block `index` of the sequence. */
CP_INLINE cp_random_block cp_random_at(cp_random random, uint32_t index) {
    const cp_random_block counter = {{index, random.run, (uint32_t)random.event, (uint32_t)(random.event >> 32)}};
    return cp_philox(counter, random.seed, random.stream);
}

/* Uniform between 0 and 1, and never either. */
CP_INLINE double cp_uniform(uint32_t word) {
    return (word + 0.5) * 0x1p-32;
}

/* A point on the unit circle. The low bits give an angle in the first octant, and the top three reflect it. */
CP_INLINE cp_pair cp_on_circle(uint32_t word) {
    const float angle = ((float)(int32_t)(word & 0x1FFFFFFFu) + 0.5f) * (float)(CP_PI / 4 * 0x1p-29), t = angle * angle;
    const float sine = angle * (1 + t * (-1.0f / 6 + t * (1.0f / 120 + t * (-1.0f / 5040 + t * (1.0f / 362880)))));
    const float cosine = cp_sqrtf(1 - sine * sine);
    const bool steep = word & 0x20000000u;
    const cp_pair point = {cp_copysignf(steep ? sine : cosine, cp_bits_float(word & 0x80000000u)),
                           cp_copysignf(steep ? cosine : sine, cp_bits_float(word << 1 & 0x80000000u))};
    return point;
}

/* Two independent standard normal numbers, by the Box-Muller transform. Their tails end at 6.66. */
CP_INLINE cp_pair cp_normal_pair(uint32_t first, uint32_t second) {
    const float uniform = ((float)(int32_t)(first >> 1) + 0.5f) * 0x1p-31f;
    const float radius = cp_sqrtf(cp_absf(2 * cp_log_normalf(uniform)));
    const cp_pair turn = cp_on_circle(second), pair = {radius * turn.x, radius * turn.y};
    return pair;
}

/* Standard normal numbers 4 * index to 4 * index + 3 of the sequence. */
CP_INLINE void cp_four_normals(cp_random random, uint32_t index, float *normal) {
    const cp_random_block block = cp_random_at(random, index);
    const cp_pair low = cp_normal_pair(block.word[0], block.word[1]);
    const cp_pair high = cp_normal_pair(block.word[2], block.word[3]);
    normal[0] = low.x;
    normal[1] = low.y;
    normal[2] = high.x;
    normal[3] = high.y;
}

#endif
