/* From hits to cells: values, defaults, calibration and checks. */
#ifndef CP_UNPACK_FILL_H
#define CP_UNPACK_FILL_H

#include "unpack/state.h"
#include <calopipe/math.h>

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

/* This and the next return the unpack_suspect of the thread's rows. */
CP_DEVICE uint32_t unpack_copy_columns(cp_team team, cp_hits_const hits, cp_cells cells, const uint32_t *order) {
    uint32_t suspect = 0;
    if (!CP_SERIAL) {
        UNPACK_ROWS(team, cells, hits.rows, order, suspect, at, unpack_hit(hits, at));
    } else {
        UNPACK_COLUMN(cells.energy, hits.energy, 0);
        UNPACK_COLUMN(cells.time, hits.time, 0);
        UNPACK_COLUMN(cells.gain, hits.gain, 0);
        CP_FOR (team, row, hits.rows)
            suspect |= unpack_suspect(cells.energy[row], cells.time[row], cells.gain[row]);
        UNPACK_COLUMN(cells.quality, hits.quality, 0);
        UNPACK_COLUMN(cells.flags, hits.flags, unpack_no_flags(hits));
    }
    return suspect;
}

CP_DEVICE uint32_t unpack_copy(const unpack *self, cp_event event, cp_team team, cp_hits_const hits, cp_cells cells,
                               const uint32_t *order, bool packed) {
    const uint8_t *const records = unpack_records(self, event, packed);
    if (!packed)
        return unpack_copy_columns(team, hits, cells, order);
    if (self->layout.native)
        return unpack_copy_records(self->layout, event, team, records, hits.rows, cells, order, true);
    return unpack_copy_records(self->layout, event, team, records, hits.rows, cells, order, false);
}

CP_DEVICE float unpack_constant(cp_event event, cp_gain_table table, uint32_t cell, uint32_t gain, float fallback) {
    if (table.value && gain >= table.gains && gain < CP_GAINS)
        cp_raise(event, UNPACK_NO_TABLE, gain);
    return table.value && gain < table.gains ? cp_gain_value(table, cell, gain) : fallback;
}

CP_DEVICE void unpack_calibrate(const unpack *self, cp_event event, cp_team team, cp_hits_const hits, cp_cells cells,
                                const uint32_t *order, bool packed) {
    const uint8_t *const records = unpack_records(self, event, packed);
    CP_FOR (team, row, hits.rows) {
        const uint32_t cell = cells.cell[row], gain = cells.gain[row], hit = order ? order[row] : row;
        double signal = (double)cells.energy[row];
        if (self->uses_adc)
            signal = packed ? unpack_record_adc(&self->layout, event, records, hit) : hits.adc[hit];
        const double pedestal = (double)unpack_constant(event, self->pedestals, cell, gain, 0);
        cells.energy[row] = (float)((signal - pedestal) * (double)unpack_constant(event, self->scales, cell, gain, 1));
        if (unpack_constant(event, self->bad, cell, gain, 0) != 0)
            cells.flags[row] |= CP_HIT_BAD;
    }
}

/* Fails the event for a value that later modules could not use. The time of a hit that is not timed is not used. */
CP_DEVICE void unpack_check(const unpack *self, cp_event event, cp_team team, cp_hits_const hits, cp_cells cells) {
    CP_FOR (team, row, hits.rows) {
        if (!unpack_suspect(cells.energy[row], cells.time[row], cells.gain[row]))
            continue;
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
CP_DEVICE void unpack_fill_cells(const unpack *self, cp_event event, cp_team team, bool packed) {
    const cp_hits_const hits = cp_hits_read(event, self->hits);
    const cp_cells cells = cp_cells_write(event, self->cells);
    const bool by_id = packed ? self->has_ids : hits.id != NULL;
    const unpack_order_const sorted = unpack_order_read(event, self->order);
    const uint32_t *const order = by_id && *sorted.moved ? sorted.hit : NULL;
    if (!by_id && hits.rows && hits.rows != self->detector_cells) {
        cp_raise(event, UNPACK_NOT_FULL, hits.rows);
        return;
    }
    if (!packed && hits.rows && (self->uses_adc ? !hits.adc : !hits.energy)) {
        cp_raise(event, UNPACK_NO_SIGNAL, 0);
        return;
    }
    if (cp_once(team)) {
        cp_set_rows(event, self->cells, hits.rows);
        cp_set_rows(event, self->lookup, by_id ? cp_lookup_words(self->detector_cells, hits.rows) : 0);
        *cp_lookup_write(event, self->lookup).identity = hits.rows == self->detector_cells;
    }
    uint32_t suspect = 0;
    if (order)
        suspect = unpack_copy(self, event, team, hits, cells, order, packed);
    else if (!by_id || *sorted.unfilled)
        suspect = unpack_copy(self, event, team, hits, cells, NULL, packed);
    CP_FOR (team, row, by_id ? 0 : hits.rows)
        cells.cell[row] = row;
    CP_FOR (team, row, hits.flags && !hits.time ? hits.rows : 0)
        cells.flags[row] &= (uint8_t)~CP_HIT_TIMED;
    const bool calibrates = self->uses_adc || self->pedestals.value || self->scales.value || self->bad.value;
    if (calibrates)
        unpack_calibrate(self, event, team, hits, cells, order, packed);
    if (suspect || calibrates)
        unpack_check(self, event, team, hits, cells);
}

CP_KERNEL_AS(unpack_fill, unpack, CP_SHAPE_WIDE, 256, 4) {
    unpack_fill_cells(self, event, team, false);
}

CP_KERNEL_AS(unpack_fill_records, unpack, CP_SHAPE_WIDE, 256, 4) {
    unpack_fill_cells(self, event, team, true);
}

#endif
