/* From hits to cells: order, defaults, calibration and checks. */
#ifndef CP_UNPACK_UNPACK_H
#define CP_UNPACK_UNPACK_H

#include "unpack/lookup.h"
#include <calopipe/gain_table.h>
#include <calopipe/math.h>

#define ORDER_COLUMNS(X)                                  \
    X(uint32_t, cell, 1, 0, "", "geometry index, by hit") \
    X(uint32_t, hit, 1, 0, "", "the hit, by row")
CP_TABLE(unpack_order, ORDER_COLUMNS)

typedef struct unpack {
    const char *pedestal, *scale, *bad_cells;
    uint32_t signal;

    cp_table hits, cells, lookup, order;

    uint32_t detector_cells;
    bool has_ids, uses_adc;
    cp_id_table ids;
    cp_gain_table pedestals, scales, bad;
} unpack;

enum {
    UNPACK_UNKNOWN_ID,
    UNPACK_REPEATED_ID,
    UNPACK_NOT_FULL,
    UNPACK_ENERGY,
    UNPACK_TIME,
    UNPACK_GAIN,
    UNPACK_NO_TABLE,
    UNPACK_NO_SIGNAL
};

/* For hits with ids: builds the look-up table, and gives each row its cell and its hit. */
CP_JOINT_KERNEL(unpack_sort, unpack) {
    const cp_hits_const hits = cp_hits_read(event, self->hits);
    const unpack_order order = unpack_order_write(event, self->order);
    const cp_lookup lookup = cp_lookup_write(event, self->lookup);
    uint32_t *const cells = cp_cells_write(event, self->cells).cell;
    if (!hits.id)
        return;
    CP_FOR (team, hit, hits.rows) {
        if (CP_SERIAL && hit + 16 < hits.rows)
            CP_PREFETCH(&self->ids.slots[cp_id_slot(hits.id[hit + 16], self->ids.bits)]);
        if ((order.cell[hit] = cp_id_cell(self->ids, hits.id[hit])) == CP_NONE)
            cp_raise(event, UNPACK_UNKNOWN_ID, hits.id[hit]);
    }
    const uint32_t repeated = cp_build_lookup(team, lookup.word, self->detector_cells, order.cell, hits.rows);
    if (repeated != CP_NONE)
        cp_raise(event, UNPACK_REPEATED_ID, self->ids.id[repeated]);
    const cp_cell_finder finder = {lookup.word, NULL, 0, false};
    CP_FOR (team, hit, hits.rows)
        if (order.cell[hit] != CP_NONE) {
            const uint32_t row = cp_cell_row(finder, order.cell[hit]);
            cp_store(&cells[row], order.cell[hit]);
            cp_store(&order.hit[row], hit);
        }
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* Fills a column of the cells from the hits' column, or with `fallback`. Each loop is simple enough to vectorise. */
#define UNPACK_COLUMN(to, from, fallback)                 \
    do {                                                  \
        if (!from) {                                      \
            CP_FOR (team, row, hits.rows)                 \
                to[row] = fallback;                       \
        } else {                                          \
            CP_INDEPENDENT                                \
            CP_FOR (team, row, hits.rows)                 \
                to[row] = from[order ? order[row] : row]; \
        }                                                 \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

CP_DEVICE void unpack_copy(cp_team team, cp_hits_const hits, cp_cells cells, const uint32_t *order) {
    const uint8_t no_flags = hits.time ? CP_HIT_TIMED : 0;
    if (!CP_SERIAL) { /* a GPU wants all of a row's loads in flight at once */
        CP_FOR (team, row, hits.rows) {
            const uint32_t hit = order ? order[row] : row;
            const float energy = hits.energy ? hits.energy[hit] : 0, time = hits.time ? hits.time[hit] : 0;
            const uint8_t gain = hits.gain ? hits.gain[hit] : 0, flags = hits.flags ? hits.flags[hit] : no_flags;
            cells.quality[row] = hits.quality ? hits.quality[hit] : 0;
            cells.energy[row] = energy;
            cells.time[row] = time;
            cells.gain[row] = gain;
            cells.flags[row] = flags;
        }
    } else {
        UNPACK_COLUMN(cells.energy, hits.energy, 0);
        UNPACK_COLUMN(cells.time, hits.time, 0);
        UNPACK_COLUMN(cells.gain, hits.gain, 0);
        UNPACK_COLUMN(cells.quality, hits.quality, 0);
        UNPACK_COLUMN(cells.flags, hits.flags, no_flags);
    }
}

CP_DEVICE float unpack_constant(cp_event event, cp_gain_table table, uint32_t cell, uint32_t gain, float fallback) {
    if (table.value && gain >= table.gains && gain < CP_GAINS)
        cp_raise(event, UNPACK_NO_TABLE, gain);
    return table.value && gain < table.gains ? cp_gain_value(table, cell, gain) : fallback;
}

CP_DEVICE void unpack_calibrate(const unpack *self, cp_event event, cp_team team, cp_hits_const hits, cp_cells cells,
                                const uint32_t *order) {
    CP_FOR (team, row, hits.rows) {
        const uint32_t cell = cells.cell[row], gain = cells.gain[row];
        const double signal = self->uses_adc ? (double)hits.adc[order ? order[row] : row] : (double)cells.energy[row];
        const double pedestal = (double)unpack_constant(event, self->pedestals, cell, gain, 0);
        cells.energy[row] = (float)((signal - pedestal) * (double)unpack_constant(event, self->scales, cell, gain, 1));
        if (unpack_constant(event, self->bad, cell, gain, 0) != 0)
            cells.flags[row] |= CP_HIT_BAD;
    }
}

/* Fails the event for a value that later modules could not use. The time of a hit that is not timed is not used. */
CP_DEVICE void unpack_check(const unpack *self, cp_event event, cp_team team, cp_hits_const hits, cp_cells cells) {
    uint32_t suspect = 0;
    CP_FOR (team, row, hits.rows)
        suspect |= (uint32_t)!cp_finitef(cells.energy[row]) | !cp_finitef(cells.time[row]) | cells.gain[row] / CP_GAINS;
    CP_FOR (team, row, suspect ? hits.rows : 0) {
        const uint64_t id = self->ids.id[cells.cell[row]];
        if (cells.gain[row] >= CP_GAINS)
            cp_raise(event, UNPACK_GAIN, id);
        else if (!cp_finitef(cells.energy[row]))
            cp_raise(event, UNPACK_ENERGY, id);
        else if (!cp_finitef(cells.time[row]) && cells.flags[row] & CP_HIT_TIMED)
            cp_raise(event, UNPACK_TIME, id);
        else if (!cp_finitef(cells.time[row]))
            cells.time[row] = 0;
    }
}

/* A thread for each row: fills and checks the cells. */
CP_KERNEL(unpack_fill, unpack) {
    const cp_hits_const hits = cp_hits_read(event, self->hits);
    const cp_cells cells = cp_cells_write(event, self->cells);
    const uint32_t *const order = hits.id ? unpack_order_read(event, self->order).hit : NULL;
    if (!hits.id && hits.rows && hits.rows != self->detector_cells) {
        cp_raise(event, UNPACK_NOT_FULL, hits.rows);
        return;
    }
    if (hits.rows && (self->uses_adc ? !hits.adc : !hits.energy)) {
        cp_raise(event, UNPACK_NO_SIGNAL, 0);
        return;
    }
    if (cp_once(team)) {
        cp_set_rows(event, self->cells, hits.rows);
        cp_set_rows(event, self->lookup, hits.id ? cp_lookup_words(self->detector_cells, hits.rows) : 0);
        *cp_lookup_write(event, self->lookup).identity = hits.rows == self->detector_cells;
    }
    if (order) {
        unpack_copy(team, hits, cells, order);
    } else {
        unpack_copy(team, hits, cells, NULL);
        CP_FOR (team, row, hits.rows)
            cells.cell[row] = row;
    }
    CP_FOR (team, row, hits.flags && !hits.time ? hits.rows : 0)
        cells.flags[row] &= (uint8_t)~CP_HIT_TIMED;
    if (self->uses_adc || self->pedestals.value || self->scales.value || self->bad.value)
        unpack_calibrate(self, event, team, hits, cells, order);
    unpack_check(self, event, team, hits, cells);
}

#endif
