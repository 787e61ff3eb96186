/* The checks of transpose.h, which both the CPU suite and the GPU test run. */
#ifndef CP_TESTS_TRANSPOSE_CASES_H
#define CP_TESTS_TRANSPOSE_CASES_H

#include <calopipe/transpose.h>

enum { ROWS = 67, MEMORY_WORDS = ROWS * CP_RECORD_WORDS, UNTOUCHED = 0x7FFFFFFF };

CP_DEVICE uint32_t word_of(uint32_t row, uint32_t word) {
    return 100 * row + word + 1;
}

/* Row and lane are equal for consecutive records. Indexed ones are spread out, and every fifth lane has none. */
CP_DEVICE uint32_t row_of(uint32_t lane, uint32_t count, bool indexed) {
    if (lane >= count || (indexed && lane % 5 == 2))
        return CP_NONE;
    return indexed ? (29 * lane + 11) % ROWS : lane;
}

/* Writes `count` records, and returns the wrong words among this lane's share of the memory. */
CP_DEVICE uint32_t check_writing(cp_team warp, uint32_t *memory, uint32_t words, uint32_t count, bool indexed) {
    uint32_t record[CP_RECORD_WORDS] = {0}, wrong = 0;
    const uint32_t row = row_of(warp.rank, count, indexed);
    CP_FOR_RANKS (warp, i, MEMORY_WORDS)
        memory[i] = UNTOUCHED;
    cp_barrier(warp);
    for (uint32_t i = 0; i < words; i++)
        record[i] = word_of(row, i);
    if (indexed)
        cp_scatter_records(warp, memory, row, words, record);
    else
        cp_store_records(warp, memory, count, words, record);
    cp_barrier(warp);
    CP_FOR_RANKS (warp, i, MEMORY_WORDS) {
        bool written = false;
        for (uint32_t lane = 0; lane < warp.size; lane++)
            written |= row_of(lane, count, indexed) == i / words;
        wrong += memory[i] != (written ? word_of(i / words, i % words) : (uint32_t)UNTOUCHED);
    }
    return wrong;
}

/* Reads them back, and returns the wrong words in this lane's record. */
CP_DEVICE uint32_t check_reading(cp_team warp, const uint32_t *memory, uint32_t words, uint32_t count, bool indexed) {
    uint32_t record[CP_RECORD_WORDS] = {0}, wrong = 0;
    const uint32_t row = row_of(warp.rank, count, indexed);
    if (indexed)
        cp_gather_records(warp, memory, row, words, record);
    else
        cp_load_records(warp, memory, count, words, record);
    for (uint32_t i = 0; i < words; i++)
        wrong += record[i] != (row == CP_NONE ? 0 : word_of(row, i));
    cp_barrier(warp);
    return wrong;
}

/* Every count from none to more than the warp holds, consecutive and indexed. */
CP_DEVICE uint32_t check_records(cp_team warp, uint32_t *memory, uint32_t words) {
    uint32_t wrong = 0;
    for (uint32_t trial = 0; trial < 2 * (warp.size + 2); trial++) {
        wrong += check_writing(warp, memory, words, trial / 2, trial % 2);
        wrong += check_reading(warp, memory, words, trial / 2, trial % 2);
    }
    return wrong;
}

#endif
