/* Packs bytes in the LZF format, which h5py reads.
 *
 * liblzf looks for a match at every byte, but the low bytes of measured numbers have none. This packer takes longer
 * steps the longer it finds nothing, as LZ4 does, and compares eight bytes at a time.
 *
 * The format is a list of literals and matches. Literals are a byte with their count less 1, and then themselves. A
 * match has 3 bits for its length less 2, and 13 for its distance less 1. If the 3 bits are all set, a byte between the
 * two adds to the length.
 */
#include "files/filters.h"

#include <string.h>

enum { MOST_LITERALS = 32, LEAST_MATCH = 4, LONGEST_MATCH = 264, LONG_MATCH = 7, FARTHEST = 8192 };
enum { HASH_BITS = 12, MISSES_PER_STEP = 8 };

static uint64_t eight_bytes(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Moves whole blocks, so it reads and writes up to MOST_LITERALS bytes too many. */
static uint8_t *put_literals(uint8_t *out, const uint8_t *from, size_t count) {
    for (size_t step; count; from += step, out += step, count -= step) {
        step = cp_least(count, MOST_LITERALS);
        *out++ = (uint8_t)(step - 1);
        memcpy(out, from, MOST_LITERALS);
    }
    return out;
}

static uint8_t *put_match(uint8_t *out, size_t length, size_t distance) {
    *out++ = (uint8_t)(cp_least(length - 2, LONG_MATCH) << 5 | (distance - 1) >> 8);
    *out = (uint8_t)(length - 2 - LONG_MATCH);
    out += length - 2 >= LONG_MATCH;
    *out++ = (uint8_t)(distance - 1);
    return out;
}

/* How many bytes are alike, up to `most`. It reads up to 7 more. */
static size_t match_length(const uint8_t *here, const uint8_t *earlier, size_t most) {
    for (size_t length = 0; length < most; length += 8) {
        const uint64_t unlike = eight_bytes(here + length) ^ eight_bytes(earlier + length);
        if (unlike)
            return cp_least(length + (size_t)__builtin_ctzll(unlike) / 8, most);
    }
    return most;
}

size_t pack_lzf(const uint8_t *data, size_t bytes, uint8_t *packed) {
    uint32_t seen[1 << HASH_BITS] = {0}; /* where four bytes with this hash were last */
    uint8_t *out = packed;
    size_t done = 0;
    for (size_t at = 1, misses = 0; at + LEAST_MATCH <= bytes;) {
        const uint32_t word = (uint32_t)eight_bytes(data + at);
        uint32_t *last = &seen[word * 0x9E3779B1u >> (32 - HASH_BITS)];
        const size_t earlier = *last;
        *last = (uint32_t)at;
        /* One branch for both tests: the distance alone is hard to predict. */
        if (((at - earlier > FARTHEST) | (word ^ (uint32_t)eight_bytes(data + earlier))) != 0) {
            at += 1 + misses++ / MISSES_PER_STEP;
            continue;
        }
        const size_t length = match_length(data + at, data + earlier, cp_least(bytes - at, LONGEST_MATCH));
        out = put_match(put_literals(out, data + done, at - done), length, at - earlier);
        done = at += length;
        misses = 0;
    }
    return (size_t)(put_literals(out, data + done, bytes - done) - packed);
}
