/* Brings together keys that have the same label. The label is a key's upper half, and the lower halves must ascend. */
#ifndef CP_PF_GROUPING_H
#define CP_PF_GROUPING_H

#include <calopipe/sort.h>

#ifdef __CUDACC__
/* A block of at least 256 threads copies keys in the order of one byte, keeping the order of those in which it is the
 * same. Each warp counts the bytes in its own stretch of the keys, and then places them. It ends with a barrier. */
CP_DEVICE void pf_order_by_byte(cp_team team, const uint64_t *from, uint64_t *to, uint32_t count, uint32_t shift) {
    enum { VALUES = 256 };
    __shared__ uint32_t next[32][VALUES];
    const cp_team warp = cp_split(team, 32);
    const uint32_t warps = team.size / 32, stretch = (count + team.size - 1) / team.size * 32;
    const uint32_t begin = team.rank / 32 * stretch, end = begin + stretch < count ? begin + stretch : count;
    uint32_t *const own = next[team.rank / 32];
    CP_FOR_RANKS (warp, value, VALUES)
        own[value] = 0;
    cp_barrier(warp);
    for (uint32_t i = begin + warp.rank; i < end; i += 32)
        atomicAdd(&own[from[i] >> shift & 255], 1);
    cp_barrier(team);
    uint32_t keys = 0, total;
    for (uint32_t w = 0; team.rank < VALUES && w < warps; w++)
        keys += next[w][team.rank];
    uint32_t place = cp_team_scan(team, keys, &total);
    for (uint32_t w = 0; team.rank < VALUES && w < warps; w++) {
        keys = next[w][team.rank];
        next[w][team.rank] = place;
        place += keys;
    }
    cp_barrier(team);
    for (uint32_t first = begin; first < end; first += 32) {
        const bool used = first + warp.rank < end;
        const uint64_t key = used ? from[first + warp.rank] : 0;
        const uint32_t value = used ? (uint32_t)(key >> shift & 255) : (uint32_t)VALUES;
        const uint32_t alike = __match_any_sync(0xFFFFFFFFu, value), before = __popc(alike & ((1u << warp.rank) - 1));
        if (used)
            to[own[value] + before] = key;
        cp_barrier(warp);
        if (used && before == 0)
            own[value] += __popc(alike);
        cp_barrier(warp);
    }
    cp_barrier(team);
}

/* A radix sort, which for thousands of keys is several times as fast as cp_sort's network. */
CP_DEVICE void pf_sort_by_label(cp_team team, uint64_t *keys, uint64_t *spare, uint32_t count) {
    uint32_t differing = 0;
    cp_barrier(team);
    CP_FOR_RANKS (team, i, count)
        differing |= (uint32_t)((keys[i] ^ keys[0]) >> 32);
    differing = cp_team_or(team, differing);
    uint64_t *from = keys, *to = spare;
    for (uint32_t shift = 0; shift < 32; shift += 8) {
        if (!(differing >> shift & 255))
            continue;
        pf_order_by_byte(team, from, to, count, 32 + shift);
        uint64_t *const written = to;
        to = from;
        from = written;
    }
    CP_FOR_RANKS (team, i, from == keys ? 0 : count)
        keys[i] = from[i];
    cp_barrier(team);
}
#else
CP_DEVICE void pf_sort_by_label(cp_team team, uint64_t *keys, uint64_t *spare, uint32_t count) {
    cp_sort(team, keys, spare, count);
}
#endif

/* A kernel's own team sorts keys, and returns the number of runs with equal labels. Run r is from start[r] to
 * start[r + 1] - 1. `opens` and `start` have a row more than the keys. It begins and ends with a barrier. */
CP_DEVICE uint32_t pf_group_keys(cp_team team, uint64_t *keys, uint64_t *spare, uint8_t *opens, uint32_t *start,
                                 uint32_t count) {
    pf_sort_by_label(team, keys, spare, count);
    CP_FOR_RANKS (team, i, count + 1)
        opens[i] = i == 0 || i == count || keys[i] >> 32 != keys[i - 1] >> 32;
    return cp_compact(team, opens, start, count + 1) - 1;
}

#endif
