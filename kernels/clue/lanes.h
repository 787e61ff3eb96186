/* The points for which one thread searches at once: one on a GPU, and on the CPU a vector's worth. */
#ifndef CP_CLUE_LANES_H
#define CP_CLUE_LANES_H

#include "state.h"

enum { LANES = CP_SERIAL ? 8 : 1 };

/* The compiler vectorises this loop only if it has not unrolled it first. */
#if CP_SERIAL && defined(__OPTIMIZE__)
#define FOR_LANES(k) \
    _Pragma("GCC unroll 1") for (uint32_t k = 0; k < LANES; k++) /* NOLINT(bugprone-macro-parentheses) */
#else
#define FOR_LANES(k) for (uint32_t k = 0; k < LANES; k++) /* NOLINT(bugprone-macro-parentheses) */
#endif

/* The points from `first` to `last`. Lanes beyond them repeat the last. */
typedef struct centres {
    uint32_t first, last;
    float at[3][LANES], value[LANES];
    uint32_t layer[LANES];
} centres;

CP_DEVICE void load_centres(centres *own, const cp_point_grid *grid, uint32_t group) {
    own->first = group * LANES;
    own->last = LANES == 1 || own->first + LANES <= grid->points ? own->first + LANES - 1 : grid->points - 1;
    for (uint32_t k = 0; k < LANES; k++) {
        const cp_spot spot = cp_spot_at(grid, own->first + k < own->last ? own->first + k : own->last);
        own->at[0][k] = spot.at[0];
        own->at[1][k] = spot.at[1];
        own->at[2][k] = spot.at[2];
        own->value[k] = spot.value;
        own->layer[k] = spot.layer;
    }
}

CP_DEVICE cp_spot centre_in(const centres *own, uint32_t k) {
    const cp_spot spot = {{own->at[0][k], own->at[1][k], own->at[2][k]}, own->value[k], own->layer[k]};
    return spot;
}

#endif
