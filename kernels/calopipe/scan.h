/* Prefix sums within one team. All its threads make these calls together. */
#ifndef CALOPIPE_SCAN_H
#define CALOPIPE_SCAN_H

#include <calopipe/team.h>

#ifdef __CUDACC__
CP_DEVICE uint32_t cp_scan_lanes(uint32_t mask, uint32_t lane, uint32_t lanes, uint32_t value) {
    CP_UNROLL
    for (uint32_t step = 1; step < lanes; step *= 2) {
        const uint32_t below = __shfl_up_sync(mask, value, step, lanes);
        value += lane >= step ? below : 0;
    }
    return value;
}
#endif

/* The sum of `value` over the lower ranks. `*total` gets the sum over all. */
CP_DEVICE uint32_t cp_team_scan(cp_team team, uint32_t value, uint32_t *total) {
#ifdef __CUDACC__
    __shared__ uint32_t warps[32];
    const uint32_t mask = cp_lane_mask(team), lanes = team.size < 32 ? team.size : 32, lane = team.rank % lanes;
    const uint32_t inclusive = cp_scan_lanes(mask, lane, lanes, value);
    if (team.size <= 32) {
        *total = __shfl_sync(mask, inclusive, lanes - 1, lanes);
        return inclusive - value;
    }
    if (lane == 31)
        warps[team.rank / 32] = inclusive;
    __syncthreads();
    const uint32_t own = lane < team.size / 32 ? warps[lane] : 0, running = cp_scan_lanes(mask, lane, 32, own);
    __syncthreads();
    *total = __shfl_sync(mask, running, 31);
    return __shfl_sync(mask, running - own, team.rank / 32) + inclusive - value;
#else
    uint32_t before = 0;
    *total = 0;
    for (uint32_t rank = 0; rank < team.size; rank++) {
        before = rank == team.rank ? *total : before;
        *total += (uint32_t)cp_team_broadcast(team, value, rank);
    }
    return before;
#endif
}

/* Sets sums[i] to the sum of the values before i, and returns the sum of all. The arrays may be the same. It begins
 * and ends with a barrier. */
CP_DEVICE uint32_t cp_scan(cp_team team, const uint32_t *values, uint32_t *sums, uint32_t count) {
    uint32_t running = 0;
    cp_barrier(team);
    for (uint32_t base = 0; base < count; base += team.size) {
        const uint32_t i = base + team.rank;
        uint32_t total;
        const uint32_t before = cp_team_scan(team, i < count ? values[i] : 0, &total);
        if (i < count)
            sums[i] = running + before;
        running += total;
    }
    cp_barrier(team);
    return running;
}

/* Writes the indices at which `keep` is not 0, ascending, and returns their number. It begins and ends with a barrier.
 */
CP_DEVICE uint32_t cp_compact(cp_team team, const uint8_t *keep, uint32_t *indices, uint32_t count) {
    uint32_t running = 0;
    cp_barrier(team);
    for (uint32_t base = 0; base < count; base += team.size) {
        const uint32_t i = base + team.rank;
        const bool kept = i < count && keep[i];
        uint32_t total;
        const uint32_t before = cp_team_scan(team, kept, &total);
        if (kept)
            indices[running + before] = i;
        running += total;
    }
    cp_barrier(team);
    return running;
}

#endif
