/* The rim of a cluster: the other cells to which its own cells link within their layer.
 *
 * Several members may link to one rim cell, and the first of them in the geometry's order counts it. So each member
 * decides by itself, from its cell's rule: which cells to look at, and which of its links each of those blocks if it is
 * in the cluster. A cell blocks the link to itself, and an earlier cell those to the cells that it links to as well.
 */
#ifndef CP_MOMENTS_RIM_H
#define CP_MOMENTS_RIM_H

#include "moments/state.h"

/* A rule has a part for each sampling that it links to, and for each 16 links there. A part is a head and its looks. */
enum { RIM_PART_LINKS = 16, RIM_AT_ONCE = 8 };

typedef struct __attribute__((aligned(16))) rim_head {
    uint32_t sampling, links; /* a bit for each */
    uint32_t looks, unused;
} rim_head;

/* The lower half of an effect has the links that the cell blocks, and the upper the link that leads to it. */
typedef struct __attribute__((aligned(16))) rim_looks {
    uint32_t step[RIM_AT_ONCE], effect[RIM_AT_ONCE];
} rim_looks;

/* gcc vectorises a loop only if it has not unrolled it. */
#ifdef __CUDACC__
#define RIM_VECTOR CP_UNROLL
#else
#define RIM_VECTOR _Pragma("GCC unroll 1")
#endif

/* The lower halves of the effects of the cells that the cluster owns, and the upper of those that none does. */
CP_DEVICE uint32_t rim_look(const rim_looks *looks, const moment_members *of, cp_cell_finder finder,
                            const uint32_t *owners, uint32_t cell) {
    uint32_t rows[RIM_AT_ONCE], owner[RIM_AT_ONCE], found = 0;
    CP_UNROLL
    for (uint32_t k = 0; k < RIM_AT_ONCE; k++)
        rows[k] = cell + looks->step[k];
    cp_cells_to_rows(finder, rows, RIM_AT_ONCE);
    CP_UNROLL
    for (uint32_t k = 0; k < RIM_AT_ONCE; k++)
        owner[k] = finder.identity || rows[k] != CP_NONE ? owners[rows[k]] : CP_NONE;
    RIM_VECTOR
    for (uint32_t k = 0; k < RIM_AT_ONCE; k++)
        found |= looks->effect[k] &
                 ((owner[k] - of->first < of->count ? 0xFFFFu : 0) | (owner[k] == CP_NONE ? 0xFFFF0000u : 0));
    return found;
}

/* Adds what member i counts to `around`: by sampling from `base` on, the cells of another cluster, and those of none.
 */
CP_DEVICE void rim_count(const moments_state *self, const moment_members *of, cp_cell_finder finder,
                         const uint32_t *owners, uint32_t i, uint32_t base, uint32_t around[2][LAYER_WINDOW]) {
    const uint32_t cell = of->cell[i];
    const cp_span span = self->rim_rules.span[cell];
    const uint32_t shared = owners[cp_cell_row(finder, cell)] == of->first + i ? 0 : 0xFFFF; /* and owned by another */
    for (const uint32_t *word = self->rim_rules.step + span.first, *const end = word + span.count; word < end;) {
        const rim_head head = *(const rim_head *)word;
        const rim_looks *next = (const rim_looks *)(word + sizeof head / sizeof *word);
        const rim_looks *const last = next + (head.looks + RIM_AT_ONCE - 1) / RIM_AT_ONCE;
        uint32_t found = shared;
        do
            found |= rim_look(next, of, finder, owners, cell);
        while (++next < last && (CP_SERIAL || head.links & ~found));
        word = (const uint32_t *)last;
        const uint32_t open = head.links & ~found, vacant = found >> RIM_PART_LINKS;
        if (head.sampling - base < LAYER_WINDOW) {
            cp_atomic_add(&around[0][head.sampling - base], cp_count_bits(open & ~vacant));
            cp_atomic_add(&around[1][head.sampling - base], cp_count_bits(open & vacant));
        }
    }
}

#endif
