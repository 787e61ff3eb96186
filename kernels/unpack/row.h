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
CP_DEVICE uint32_t unpack_store(cp_cells cells, uint32_t row, unpack_row hit) {
    cells.energy[row] = hit.energy;
    cells.time[row] = hit.time;
    cells.quality[row] = hit.quality;
    cells.gain[row] = hit.gain;
    cells.flags[row] = hit.flags;
    return unpack_suspect(hit.energy, hit.time, hit.gain);
}

#endif
