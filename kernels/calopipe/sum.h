/* Sums of doubles in an order that depends on the number of rows alone, so every team and back end gets the same bits.
 *
 *     double total[2];
 *     CP_SUM(team, total, terms, i, rows) {
 *         terms[0] += weight[i];
 *         terms[1] += weight[i] * x[i];
 *     }
 *
 * The threads of a team call it together and share the rows; each gets the totals. The body may `continue`, but not
 * `break` or wait. The order: within each block of 32 rows, row i goes to lane i % 8, and the lanes are added as a
 * balanced tree; the blocks are then added from first to last. Teams of 8 that are in step
 * may each sum one block at most.
 */
#ifndef CALOPIPE_SUM_H
#define CALOPIPE_SUM_H

#include <calopipe/team.h>

enum { CP_SUM_LANES = 8, CP_SUM_BLOCK = 32 };

/* The lanes that one thread imitates, and the blocks that a team takes at once. */
CP_DEVICE uint32_t cp_sum_own_lanes(cp_team team) {
    return team.size < CP_SUM_LANES ? CP_SUM_LANES : 1;
}
CP_DEVICE uint32_t cp_sum_blocks(cp_team team) {
    return team.size < CP_SUM_LANES ? 1 : team.size / CP_SUM_LANES;
}

CP_DEVICE double *cp_sum_zero(double *values, uint32_t count) {
#ifdef __CUDACC__
    CP_UNROLL
#endif
    for (uint32_t k = 0; k < count; k++)
        values[k] = 0;
    return values;
}

CP_DEVICE double cp_sum_lane(cp_team team, const double *lanes, uint32_t count, uint32_t lane, uint32_t k) {
    union {
        double value;
        uint64_t bits;
    } word = {lanes[lane * count + k]};
    if (team.size == 1)
        return lanes[lane * count + k];
    word.bits = cp_team_broadcast(team, word.bits, lane % team.size);
    return word.value;
}

#ifdef __CUDACC__
/* cp_sum_fold for a team of at least 8 threads. */
CP_DEVICE void cp_sum_fold_threads(cp_team team, double *total, double *lanes, uint32_t count, uint32_t rows_left) {
    __shared__ double parts[4][1024 / CP_SUM_LANES];
    const uint32_t mask = cp_lane_mask(team);
    const uint32_t blocks = min(cp_sum_blocks(team), (rows_left + CP_SUM_BLOCK - 1) / CP_SUM_BLOCK);
    CP_UNROLL
    for (uint32_t k = 0; k < count; k++) {
        CP_UNROLL
        for (uint32_t step = 1; step < CP_SUM_LANES; step *= 2)
            lanes[k] += __shfl_xor_sync(mask, lanes[k], step);
    }
    if (team.size <= 32) {
        for (uint32_t block = 0; block < (team.size == CP_SUM_LANES ? 1 : blocks); block++) {
            CP_UNROLL
            for (uint32_t k = 0; k < count; k++)
                total[k] +=
                    team.size == CP_SUM_LANES ? lanes[k] : __shfl_sync(mask, lanes[k], block * CP_SUM_LANES, team.size);
        }
        return;
    }
    CP_UNROLL
    for (uint32_t first = 0; first < count; first += 4) {
        CP_UNROLL
        for (uint32_t k = first; k < first + 4 && k < count; k++)
            if (team.rank % CP_SUM_LANES == 0)
                parts[k - first][team.rank / CP_SUM_LANES] = lanes[k];
        __syncthreads();
        for (uint32_t block = 0; block < blocks; block++) {
            CP_UNROLL
            for (uint32_t k = first; k < first + 4 && k < count; k++)
                total[k] += parts[k - first][block];
        }
        __syncthreads();
    }
}
#endif

/* Adds the lanes of the blocks that the team has just taken to the totals. */
CP_DEVICE void cp_sum_fold(cp_team team, double *total, double *lanes, uint32_t count, CP_UNUSED uint32_t rows_left) {
#ifdef __CUDACC__
    if (team.size >= CP_SUM_LANES)
        return cp_sum_fold_threads(team, total, lanes, count, rows_left);
#endif
    for (uint32_t k = 0; k < count; k++) {
        double lane[CP_SUM_LANES];
        CP_UNROLL
        for (uint32_t l = 0; l < CP_SUM_LANES; l++)
            lane[l] = cp_sum_lane(team, lanes, count, l, k);
        total[k] += ((lane[0] + lane[1]) + (lane[2] + lane[3])) + ((lane[4] + lane[5]) + (lane[6] + lane[7]));
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_SUM(team, total, terms, i, rows) CP_SUM_OF(team, total, (uint32_t)CP_LENGTH(total), terms, i, rows)
#define CP_SUM_OF(team, total, count, terms, i, rows)                                                                  \
    for (uint32_t base_ = (cp_sum_zero(total, count), 0u), rows_ = (rows); base_ == 0 || base_ < rows_;                \
         base_ += CP_SUM_BLOCK * cp_sum_blocks(team))                                                                  \
        for (double lanes_[CP_SUM_LANES * count], *open_ = cp_sum_zero(lanes_, cp_sum_own_lanes(team) * count); open_; \
             cp_sum_fold(team, total, lanes_, count, rows_ - base_), open_ = NULL)                                     \
            for (uint32_t block_ = base_ + (team).rank / CP_SUM_LANES * CP_SUM_BLOCK,                                  \
                          i = block_ + (team).rank % CP_SUM_LANES,                                                     \
                          end_ = rows_ < block_ + CP_SUM_BLOCK ? rows_ : block_ + CP_SUM_BLOCK;                        \
                 i < end_; i += (team).size < CP_SUM_LANES ? (team).size : (uint32_t)CP_SUM_LANES)                     \
                for (double *terms = lanes_ + (size_t)(i % cp_sum_own_lanes(team)) * count; terms; terms = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
