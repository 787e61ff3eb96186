/* For hits with ids: builds the look-up table, and gives each row its cell and its hit. */
#ifndef CP_UNPACK_SORT_H
#define CP_UNPACK_SORT_H

#include "unpack/state.h"

CP_DEVICE uint32_t unpack_find_cell(const unpack *self, cp_event event, uint64_t id) {
    const uint32_t cell = cp_id_cell(self->ids, id);
    if (cell == CP_NONE)
        cp_raise(event, UNPACK_UNKNOWN_ID, id);
    return cell;
}

/* `id_words` is the layout's. Where it is a constant, the first loop is short enough to keep a CPU's memory busy. */
CP_DEVICE void unpack_find_cells(const unpack *self, cp_event event, cp_team team, uint32_t *found, bool packed,
                                 uint8_t id_words) {
    const uint8_t *const records = unpack_records(self, event, packed);
    const cp_hits_const hits = cp_hits_read(event, self->hits);
    unpack_layout layout = self->layout;
    layout.id_words = id_words;
    CP_FOR_TILES (team, tile, hits.rows) {
        uint64_t id[CP_TILE];
        CP_FOR_TILE (tile, k, hit) {
            id[k] = packed ? unpack_record_id(&layout, event, records, (uint32_t)hit) : hits.id[hit];
            CP_PREFETCH(&self->ids.slots[cp_id_slot(id[k], self->ids.bits)]);
        }
        CP_FOR_TILE (tile, k, hit)
            found[hit] = unpack_find_cell(self, event, id[k]);
    }
}

/* The same for hits that need no conversion. They often come in the geometry's order, so while the thread's own do, it
 * also stores each in the row of its number, and a record is then read from memory only once. Returns whether it stored
 * them all, and none is suspect. */
CP_DEVICE bool unpack_find_and_fill(const unpack *self, cp_event event, cp_team team, uint32_t *found, bool packed) {
    const uint8_t *const records = unpack_records(self, event, packed);
    const cp_hits_const hits = cp_hits_read(event, self->hits);
    const cp_cells cells = cp_cells_write(event, self->cells);
    const unpack_layout layout = self->layout;
    uint32_t least = 0; /* CP_NONE once the thread has given up */
    CP_FOR (team, hit, hits.rows) {
        const uint8_t *const record = packed ? records + (size_t)hit * layout.bytes : NULL;
        const uint64_t id = packed ? raw_load_words(record + layout.id.offset, layout.id_words) : hits.id[hit];
        if (least != CP_NONE &&
            unpack_store(cells, hit, packed ? unpack_record(&layout, event, record, true) : unpack_hit(hits, hit)))
            least = CP_NONE;
        const uint32_t cell = found[hit] = unpack_find_cell(self, event, id);
        least = cell >= least ? cell : CP_NONE;
    }
    return least != CP_NONE;
}

CP_DEVICE void unpack_sort_hits(const unpack *self, cp_event event, cp_team team, bool packed) {
    const cp_hits_const hits = cp_hits_read(event, self->hits);
    const unpack_order order = unpack_order_write(event, self->order);
    const cp_lookup lookup = cp_lookup_write(event, self->lookup);
    uint32_t *const cells = cp_cells_write(event, self->cells).cell;
    bool filled = false, moved = false;
    if (!packed && !hits.id)
        return;
    if (!CP_SERIAL && (!packed || (self->layout.native && self->layout.id_words)))
        filled = unpack_find_and_fill(self, event, team, order.cell, packed);
    else if (CP_SERIAL && packed && self->layout.id_words == 2)
        unpack_find_cells(self, event, team, order.cell, packed, 2);
    else
        unpack_find_cells(self, event, team, order.cell, packed, self->layout.id_words);
    const uint32_t repeated = cp_build_lookup(team, lookup.word, self->detector_cells, order.cell, hits.rows);
    if (repeated != CP_NONE)
        cp_raise(event, UNPACK_REPEATED_ID, self->ids.id[repeated]);
    const cp_cell_finder finder = {lookup.word, NULL, 0, false};
    CP_FOR (team, hit, hits.rows)
        if (order.cell[hit] != CP_NONE) {
            const uint32_t row = cp_cell_row(finder, order.cell[hit]);
            cp_store(&cells[row], order.cell[hit]);
            cp_store(&order.hit[row], hit);
            moved |= row != hit;
        }
    if (moved)
        cp_store(order.moved, 1);
    if (!filled)
        cp_store(order.unfilled, 1);
}

/* These wait on look-ups, so they need all the threads that a multiprocessor holds more than they need registers. */
CP_KERNEL_AS(unpack_sort, unpack, CP_SHAPE_JOINT, 1024, 2) {
    unpack_sort_hits(self, event, team, false);
}

CP_KERNEL_AS(unpack_sort_records, unpack, CP_SHAPE_JOINT, 1024, 2) {
    unpack_sort_hits(self, event, team, true);
}

#endif
