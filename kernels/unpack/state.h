/* The state of unpack, and its access to the hits in either form. */
#ifndef CP_UNPACK_STATE_H
#define CP_UNPACK_STATE_H

#include "raw/stream.h"
#include "unpack/lookup.h"
#include "unpack/records.h"
#include <calopipe/gain_table.h>

#define ORDER_COLUMNS(X)                                                                  \
    X(uint32_t, cell, 1, 0, "", "geometry index, by hit")                                 \
    X(uint32_t, hit, 1, 0, "", "the hit, by row")                                         \
    X(uint32_t, moved, 1, CP_SCALAR, "", "1 if the hits are not in the geometry's order") \
    X(uint32_t, unfilled, 1, CP_SCALAR, "", "1 if some hit is not yet stored in the row of its number")
CP_TABLE(unpack_order, ORDER_COLUMNS)

typedef struct unpack {
    const char *pedestal, *scale, *bad_cells;
    uint32_t signal;

    cp_table hits, cells, lookup, order;
    cp_table records; /* the hits again if they are packed, and `hits` then has rows but no columns */
    unpack_layout layout;

    uint32_t detector_cells;
    bool has_ids, uses_adc;
    cp_id_table ids;
    cp_gain_table pedestals, scales, bad;
} unpack;

/* Here and below, `packed` is a constant: whether the hits are records. */
CP_DEVICE const uint8_t *unpack_records(const unpack *self, cp_event event, bool packed) {
    return packed ? raw_records_read(event, self->records).record : NULL;
}

CP_DEVICE uint8_t unpack_no_flags(cp_hits_const hits) {
    return hits.time ? CP_HIT_TIMED : 0;
}

CP_DEVICE unpack_row unpack_hit(cp_hits_const hits, uint32_t at) {
    const unpack_row hit = {hits.energy ? hits.energy[at] : 0, hits.time ? hits.time[at] : 0,
                            hits.quality ? hits.quality[at] : (uint16_t)0, hits.gain ? hits.gain[at] : (uint8_t)0,
                            hits.flags ? hits.flags[at] : unpack_no_flags(hits)};
    return hit;
}

#endif
