/* The tables of splitting. A parent is an input cluster; each is split by itself. */
#ifndef CP_TOPO_SPLIT_STATE_H
#define CP_TOPO_SPLIT_STATE_H

#include "topo/common.h"
#include <calopipe/set.h>

/* A row's mark is its member, counted from 1, with one of these if it is a peak. The mark 0 is a row in no parent. */
#define MARK_PRIMARY 0x80000000u
#define MARK_CANDIDATE 0x40000000u
#define MARK_MEMBER 0x3FFFFFFFu

#define MARKS_COLUMNS(X) X(uint32_t, mark, 1, 0, "", "")
CP_TABLE(split_marks, MARKS_COLUMNS)

/* A member's state is one of these. All but the first have a maximum below them, counted within the parent. */
#define STATE_FREE 0u
#define STATE_JOINED 0x20000000u
#define STATE_SHARED 0x40000000u
#define STATE_CLAIMED 0x80000000u   /* in this round */
#define STATE_CONTESTED 0xC0000000u /* in this round, by several clusters or by a shared cell */
#define STATE_KIND 0xE0000000u
#define STATE_NUMBER 0x1FFFFFFFu

/* Each parent has the places of its own members in these. */
#define WORK_COLUMNS(X)                                                             \
    X(uint32_t, state, 1, 0, "", "before regrowing, STATE_JOINED for each maximum") \
    X(uint32_t, queue, 1, 0, "", "members in the order in which they were reached") \
    X(uint32_t, note, 2, 0, "", "of a shared member: its second maximum, and its round")
CP_TABLE(split_work, WORK_COLUMNS)

/* The largest parent for which a warp is enough. */
enum { SPLIT_WARP_PARENT = 256 };

#define PARENTS_COLUMNS(X)                                       \
    X(uint32_t, first, 1, 0, "", "its first member")             \
    X(uint32_t, large, 1, 0, "", "those that take a whole team") \
    X(uint32_t, large_count, 1, CP_SCALAR, "", "")
CP_TABLE(split_parents, PARENTS_COLUMNS)

#define HIGH_COLUMNS(X) X(uint32_t, member, 1, 0, "", "one with the energy for a maximum")
CP_TABLE(split_high, HIGH_COLUMNS)

#define CANDIDATES_COLUMNS(X) X(uint32_t, row, 1, 0, "", "a secondary candidate")
CP_TABLE(split_candidates, CANDIDATES_COLUMNS)

/* What a group still needs when its entries are made. */
enum { NEEDS_NOTHING, NEEDS_SORTING, NEEDS_WEIGHTS /* and sorting */ };

#define PARTS_COLUMNS(X)                     \
    X(uint32_t, needs, 1, 0, "", "by group") \
    X(double, centre, 4, 0, "", "x, y, z and energy of the unshared cells")
CP_TABLE(split_parts, PARTS_COLUMNS)

/* Until the weights are known, a shared cell's item holds this, with twice its other group, plus 1 if that is the
 * first of the two. */
#define WEIGHT_PENDING 0x80000000u

typedef struct topo_split {
    CP_TOPO_FIELDS;
    cp_samplings primary_samplings, secondary_samplings;
    float energy_cut, ridge_fraction;
    int64_t min_neighbours;
    double shower_scale;
    bool share_border_cells, absolute_energy, explain;

    cp_table clusters, members;
    cp_cluster_stages build;
    cp_table marks, work, parents, high, candidates, parts, pool, reasons;

    cp_links all_links, links, reverse_links, columns;
    cp_links inward_links, outward_links;      /* only if some cell's column is not listed */
    cp_links ridge_in, ridge_out, ridge_sides; /* only with a ridge_fraction */
    const uint8_t *sampling;
    const float *x, *y, *z;
} topo_split;

enum { SPLIT_NO_HIT, SPLIT_OVERLAP, SPLIT_NO_SEED };

/* The marks of the rows of CP_FOR_LINKED_ROWS. */
CP_DEVICE void split_read_marks(cp_cell_finder finder, const uint32_t *marks, const uint32_t rows[CP_AT_ONCE],
                                uint32_t found[CP_AT_ONCE]) {
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++)
        found[k] = cp_is_row(finder, rows[k]) ? cp_peek(&marks[rows[k]]) : 0;
}

/* A marked row's place among the members from `first` on. For one of another parent it is beyond that one's size. */
CP_DEVICE uint32_t split_place(uint32_t mark, uint32_t first) {
    return (mark & MARK_MEMBER) - (first + 1);
}

#endif
