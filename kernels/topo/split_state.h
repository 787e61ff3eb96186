/* The tables of splitting, and the word that says for each row what has become of it.
 *
 * Group p, for each parent p, holds what no maximum reaches: the whole parent, or its leftover. The group of peak k
 * follows at parents + k. Most of these stay empty and vanish.
 */
#ifndef CP_TOPO_SPLIT_STATE_H
#define CP_TOPO_SPLIT_STATE_H

#include "topo/common.h"
#include <calopipe/set.h>

/* A state is one of these, above a number. While the maxima are sought, the number is always the parent. */
#define STATE_JOINED 0x00000000u  /* place in the front list, from 1; the state 0 is a row in no parent */
#define STATE_CLAIMED 0x40000000u /* in this round: by a peak while regrowing, by a shared cell while spreading */
#define STATE_FREE 0x80000000u    /* its parent */
#define STATE_SHARED 0xC0000000u  /* row of the shared list; within a round of regrowing, the first claimer's peak */
#define STATE_PRIMARY STATE_CLAIMED
#define STATE_CANDIDATE STATE_SHARED
#define STATE_KIND 0xC0000000u
#define STATE_NUMBER 0x3FFFFFFFu

#define STATES_COLUMNS(X) X(uint32_t, state, 1, 0, "", "")
CP_TABLE(split_states, STATES_COLUMNS)

#define PARENTS_COLUMNS(X)                           \
    X(uint32_t, first, 1, 0, "", "its first member") \
    X(uint32_t, taken, 1, 0, "", "cells that are no longer free")
CP_TABLE(split_parents, PARENTS_COLUMNS)

#define HIGH_COLUMNS(X) X(uint32_t, member, 1, 0, "", "one with the energy for a maximum")
CP_TABLE(split_high, HIGH_COLUMNS)

#define PEAKS_COLUMNS(X)                                                                  \
    X(uint32_t, row, 1, 0, "", "")                                                        \
    X(uint32_t, parent, 1, 0, "", "")                                                     \
    X(uint32_t, stands, 1, 0, "", "it is a maximum, or a candidate that was not dropped") \
    X(uint32_t, shares, 1, 0, "", "its cluster has shared cells")                         \
    X(double, centre, 4, 0, "", "x, y, z and energy of the unshared cells")
CP_TABLE(split_peaks, PEAKS_COLUMNS)

#define FRONTS_COLUMNS(X)          \
    X(uint32_t, row, 1, 0, "", "") \
    X(uint32_t, peak, 1, 0, "", "CP_NONE if the cell turned out to be shared")
CP_TABLE(split_fronts, FRONTS_COLUMNS)

#define SHARED_COLUMNS(X)                                                            \
    X(uint32_t, row, 1, 0, "", "")                                                   \
    X(uint32_t, parent, 1, 0, "", "")                                                \
    X(uint32_t, front, 2, 0, "", "the part of the front list that reached it, or 0") \
    X(uint32_t, peak, 2, 0, "", "A and B")                                           \
    X(float, weight, 2, 0, "", "")
CP_TABLE(split_shared, SHARED_COLUMNS)

typedef struct __attribute__((aligned(16))) split_position {
    float x, y, z, unused;
} split_position;

typedef struct topo_split {
    CP_TOPO_FIELDS;
    cp_samplings primary_samplings, secondary_samplings;
    float energy_cut;
    int64_t min_neighbours;
    double shower_scale;
    bool share_border_cells, absolute_energy;

    cp_table clusters, members;
    cp_cluster_stages build;
    cp_table states, parents, high, peaks, fronts, shared, pool;

    cp_links all_links, links, reverse_links, columns;
    cp_links inward_links, outward_links; /* only if some cell's column is not listed */
    const uint8_t *sampling;
    const split_position *position;
} topo_split;

enum { SPLIT_NO_HIT, SPLIT_OVERLAP, SPLIT_NO_SEED };

/* The states of the rows of CP_FOR_LINKED_ROWS. */
CP_DEVICE void split_read_states(cp_cell_finder finder, const uint32_t *states, const uint32_t rows[CP_AT_ONCE],
                                 uint32_t found[CP_AT_ONCE]) {
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++)
        found[k] = cp_is_row(finder, rows[k]) ? cp_peek(&states[rows[k]]) : 0;
}

#endif
