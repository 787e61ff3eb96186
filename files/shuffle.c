#include "files/shuffle.h"

#include <string.h>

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
