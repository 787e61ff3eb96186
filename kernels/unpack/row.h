/* One row of the cells, as it comes from either form of the hits. */
#ifndef CP_UNPACK_ROW_H
#define CP_UNPACK_ROW_H

#include <calopipe/cells.h>
#include <calopipe/math.h>

typedef struct unpack_row {
    float energy, time;
    uint16_t quality;
    uint8_t gain, flags;
} unpack_row;

/* Not 0 if one of the values may be unusable. */
CP_DEVICE uint32_t unpack_suspect(float energy, float time, uint32_t gain) {
    return (uint32_t)!cp_finitef(energy) | !cp_finitef(time) | gain / CP_GAINS;
}

/* Stores a row, and returns its unpack_suspect. */
CP_DEVICE uint32_t unpack_store(cp_cells cells, size_t row, unpack_row hit) {
    cells.energy[row] = hit.energy;
    cells.time[row] = hit.time;
    cells.quality[row] = hit.quality;
    cells.gain[row] = hit.gain;
    cells.flags[row] = hit.flags;
    return unpack_suspect(hit.energy, hit.time, hit.gain);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* Stores `hit`, an unpack_row made from hit number `at`, in each of the thread's rows. They are those of CP_FOR, but a
 * GPU loads several before it stores one, as the memory is otherwise not kept busy. */
#define UNPACK_ROWS(team, cells, rows, order, suspect, at, hit)                                               \
    for (uint32_t step_ = team.count * team.size, first_ = team.index * team.size + team.rank; first_ < rows; \
         first_ += CP_AT_ONCE * step_) {                                                                      \
        unpack_row loaded_[CP_AT_ONCE];                                                                       \
        CP_UNROLL                                                                                             \
        for (uint32_t k_ = 0; k_ < CP_AT_ONCE; k_++) {                                                        \
            const uint32_t row_ = first_ + k_ * step_ < rows ? first_ + k_ * step_ : first_;                  \
            const uint32_t at = order ? order[row_] : row_;                                                   \
            loaded_[k_] = hit;                                                                                \
        }                                                                                                     \
        CP_UNROLL                                                                                             \
        for (uint32_t k_ = 0; k_ < CP_AT_ONCE; k_++)                                                          \
            if (first_ + k_ * step_ < rows)                                                                   \
                suspect |= unpack_store(cells, first_ + k_ * step_, loaded_[k_]);                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
