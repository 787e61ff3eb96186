/* Hits and cells: the tables that a source gives and that `unpack` makes, and the way from a geometry index to a row.
 */
#ifndef CALOPIPE_CELLS_H
#define CALOPIPE_CELLS_H

#include <calopipe/module.h>

/* Bits of `flags`, and the number of gains. */
enum { CP_HIT_TIMED = 1, CP_HIT_BAD = 2, CP_HIT_RECOVERED = 4, CP_GAINS = 4 };

/* Whether a hit's energy cannot be trusted: it is bad, and was not recovered. */
CP_INLINE bool cp_is_bad(uint32_t flags) {
    return (flags & (CP_HIT_BAD | CP_HIT_RECOVERED)) == CP_HIT_BAD;
}

#define CP_HITS_COLUMNS(X)                                                                   \
    X(uint64_t, id, 1, CP_OPTIONAL, "", "the detector's identifier; absent in full readout") \
    X(float, energy, 1, CP_OPTIONAL, "MeV", "may be negative")                               \
    X(int32_t, adc, 1, CP_OPTIONAL, "", "counts, for a job that calibrates them")            \
    X(float, time, 1, CP_OPTIONAL, "ns", "time of the pulse")                                \
    X(uint8_t, gain, 1, CP_OPTIONAL, "", "0 to 3")                                           \
    X(uint16_t, quality, 1, CP_OPTIONAL, "", "quality of the pulse fit")                     \
    X(uint8_t, flags, 1, CP_OPTIONAL, "", "bit 0 timed, bit 1 bad, bit 2 recovered")
CP_TABLE(cp_hits, CP_HITS_COLUMNS)

/* One row for each hit, ascending in `cell`. */
#define CP_CELLS_COLUMNS(X)                                                                  \
    X(uint32_t, cell, 1, CP_CELL_INDEX | CP_NEVER_NONE | CP_ASCENDING, "", "geometry index") \
    X(float, energy, 1, CP_FINITE, "MeV", "finite; may be negative")                         \
    X(float, time, 1, 0, "ns", "time of the pulse, if it is timed")                          \
    X(uint8_t, gain, 1, CP_BELOW(CP_GAINS), "", "0 to 3")                                    \
    X(uint16_t, quality, 1, 0, "", "quality of the pulse fit")                               \
    X(uint8_t, flags, 1, 0, "", "bit 0 timed, bit 1 bad, bit 2 recovered")
CP_TABLE(cp_cells, CP_CELLS_COLUMNS)

/* A two-level bitmap with running counts; only cp_cell_row reads it. Each word has 32 bits of presence and, above
 * them, the place of the first thing present. The top level has a word for 1,024 cells, and the leaves that follow it
 * one for each 32 cells with a hit. */
#define CP_LOOKUP_COLUMNS(X)                                \
    X(uint64_t, word, 1, 0, "", "presence and first place") \
    X(uint32_t, identity, 1, CP_SCALAR, "", "1 if every cell has a hit")
CP_TABLE(cp_lookup, CP_LOOKUP_COLUMNS)

/* A module's handles on cells. Call the field `cells`, and put CP_CELLS_INPUT(state) among the ports. */
typedef struct cp_cells_input {
    cp_table table, lookup;
} cp_cells_input;

#define CP_CELLS_INPUT(state)                                                                                      \
    CP_PORT(state, cells.table, CP_ROLE_INPUT, 0, "cells", "", NULL, cp_cells, "The event's cells, from unpack."), \
        CP_PORT(state, cells.lookup, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "cells", "_lookup", NULL, cp_lookup, "")

typedef struct cp_cell_finder {
    const uint64_t *words;
    const uint32_t *cell;
    uint32_t rows;
    bool identity;
} cp_cell_finder;

CP_INLINE cp_cell_finder cp_find_cells(cp_event event, cp_cells_input cells) {
    const cp_lookup_const lookup = cp_lookup_read(event, cells.lookup);
    const cp_cells_const table = cp_cells_read(event, cells.table);
    const cp_cell_finder finder = {lookup.rows ? lookup.word : NULL, table.cell, table.rows,
                                   lookup.identity && *lookup.identity};
    return finder;
}

/* The place of thing `bit` of a look-up word, or CP_NONE. */
CP_INLINE uint32_t cp_lookup_step(uint64_t word, uint32_t bit) {
    const uint32_t place = (uint32_t)(word >> 32) + cp_count_bits((uint32_t)word & ((1u << bit) - 1));
    return word >> bit & 1 ? place : CP_NONE;
}

/* The row of the cell with that geometry index, or CP_NONE if it has no hit. */
CP_INLINE uint32_t cp_cell_row(cp_cell_finder finder, uint32_t cell) {
    if (finder.identity)
        return cell;
    if (finder.words) {
        const uint32_t leaf = cp_lookup_step(finder.words[cell / 1024], cell / 32 % 32);
        return leaf == CP_NONE ? CP_NONE : cp_lookup_step(finder.words[leaf], cell % 32);
    }
    uint32_t low = 0; /* cells from a file or a selection have no look-up table */
    for (uint32_t high = finder.rows; low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (finder.cell[middle] < cell)
            low = middle + 1;
        else
            high = middle;
    }
    return low < finder.rows && finder.cell[low] == cell ? low : CP_NONE;
}

/* Turns cells into their rows; CP_NONE stays. A GPU overlaps the loads, and there `count` is a constant of at most 8.
 */
CP_DEVICE void cp_cells_to_rows(cp_cell_finder finder, uint32_t *cells, uint32_t count) {
    if (finder.identity)
        return;
#ifdef __CUDACC__
    if (finder.words) {
        uint32_t leaf[8];
        CP_UNROLL
        for (uint32_t k = 0; k < count; k++)
            leaf[k] = cp_lookup_step(cells[k] == CP_NONE ? 0 : finder.words[cells[k] / 1024], cells[k] / 32 % 32);
        CP_UNROLL
        for (uint32_t k = 0; k < count; k++)
            cells[k] = cp_lookup_step(leaf[k] == CP_NONE ? 0 : finder.words[leaf[k]], cells[k] % 32);
        return;
    }
    CP_UNROLL
#endif
    for (uint32_t k = 0; k < count; k++)
        cells[k] = cells[k] == CP_NONE ? CP_NONE : cp_cell_row(finder, cells[k]);
}

/* Runs `statement` with a `finder`. There is a second copy for full readout, in which the look-ups vanish. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_WITH_FINDER(finder, value, statement)                           \
    do {                                                                   \
        const cp_cell_finder given_ = (value);                             \
        if (given_.identity) {                                             \
            const cp_cell_finder finder = {NULL, NULL, given_.rows, true}; \
            statement;                                                     \
        } else {                                                           \
            const cp_cell_finder finder = given_;                          \
            statement;                                                     \
        }                                                                  \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The geometry index of a row. */
CP_INLINE uint32_t cp_row_cell(cp_cell_finder finder, uint32_t row) {
    return finder.identity ? row : finder.cell[row];
}

#endif
