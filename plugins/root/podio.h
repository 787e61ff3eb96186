/* What root_input tells root_output of an EDM4hep file, and what both know of podio. */
#ifndef ROOT_PODIO_H
#define ROOT_PODIO_H

#include <calopipe/table.h>

#include <string>

/* A hidden table with a row for each hit. Its attributes `files` and `stores` list the job's inputs and the collections
 * in which their hits are stored, one to a line. */
constexpr char ORIGINS[] = "podio_origins";
#define ORIGIN_COLUMNS(X)                                                                \
    X(uint32_t, store, 1, CP_OPTIONAL, "", "the hit's collection, in the list `stores`") \
    X(uint32_t, index, 1, CP_OPTIONAL, "", "the hit's row in that collection")           \
    X(uint32_t, file, 1, CP_SCALAR | CP_OPTIONAL, "", "in the list `files`")             \
    X(uint64_t, entry, 1, CP_SCALAR | CP_OPTIONAL, "", "the event's entry in that file")
CP_TABLE(podio_origins, ORIGIN_COLUMNS)

constexpr char ENCODING_SUFFIX[] = "__CellIDEncoding";

/* The id that podio gives a collection since its release 0.17: Appleby's MurmurHash3 (x86, 32 bits, seed 0). */
inline uint32_t collection_id(const std::string &name) {
    const auto rotated = [](uint32_t value, int bits) { return value << bits | value >> (32 - bits); };
    uint32_t state = 0;
    for (size_t at = 0; at < name.size(); at += 4) {
        uint32_t word = 0;
        for (size_t i = at; i < at + 4 && i < name.size(); i++)
            word |= (uint32_t)(unsigned char)name[i] << 8 * (i - at);
        state ^= rotated(word * 0xCC9E2D51u, 15) * 0x1B873593u;
        if (at + 4 <= name.size())
            state = rotated(state, 13) * 5 + 0xE6546B64u;
    }
    state ^= (uint32_t)name.size();
    state = (state ^ state >> 16) * 0x85EBCA6Bu;
    state = (state ^ state >> 13) * 0xC2B2AE35u;
    return state ^ state >> 16;
}

#endif
