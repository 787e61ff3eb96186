/* Splitting in a calorimeter of many thin layers, where chance gives one shower several maxima along its depth. A
 * maximum is dropped if the shower's ridge, its hottest cell in each layer, leads on to a higher cell. The others
 * regrow from their whole ridges. ATLAS has no such step. A ridge keeps to the parent's cells, so it does not depend on
 * which others the geometry has. */
#ifndef CP_TOPO_SPLIT_RIDGE_H
#define CP_TOPO_SPLIT_RIDGE_H

#include "topo/split_maxima.h"

enum { RIDGE_LONGEST = 1024 }; /* layers; it ends a walk along links that go round in a circle */

/* What one thread needs to walk in a parent. */
typedef struct ridge_walker {
    cp_team alone;
    cp_cell_finder finder;
    const uint32_t *marks;
    const float *energy;
    cp_span parent;
} ridge_walker;

/* The rank of a cell among the parent's members, with the cell in its low bits, or 0 if it is none. */
CP_DEVICE uint64_t ridge_rank(const topo_split *self, const ridge_walker *walker, uint32_t cell) {
    const uint32_t row = cp_cell_row(walker->finder, cell);
    if (row == CP_NONE || !split_in_parent(walker->marks[row], walker->parent))
        return 0;
    return cp_rank_key(split_height(self, walker->energy[row]), cell);
}

/* The rank below which the ridge of this maximum ends. */
CP_DEVICE uint64_t ridge_floor(const topo_split *self, const ridge_walker *walker, uint32_t cell) {
    return cp_rank_key(split_height(self, walker->energy[cp_cell_row(walker->finder, cell)]) * self->ridge_fraction, 0);
}

/* The rank of the highest member of the next layer that lies behind the cell or beside one that does, or 0. */
CP_DEVICE uint64_t ridge_step(const topo_split *self, const ridge_walker *walker, uint32_t cell, bool outwards) {
    const cp_links onwards = outwards ? self->ridge_out : self->ridge_in;
    uint64_t best = 0;
    CP_FOR_LINKS (walker->alone, onwards, cell, behind) {
        const uint64_t own = ridge_rank(self, walker, behind);
        best = cp_most(best, own);
        if (own)
            CP_FOR_LINKS (walker->alone, self->ridge_sides, behind, beside)
                best = cp_most(best, ridge_rank(self, walker, beside));
    }
    return best;
}

/* One thread for each high member: if it is a maximum, follows its ridge inwards and outwards. */
CP_KERNEL(split_follow_ridges, topo_split) {
    const cp_members_const members = cp_members_read(event, self->members);
    const split_high_const high = split_high_read(event, self->high);
    const uint32_t *const first = split_parents_read(event, self->parents).first;
    uint32_t *const state = split_work_write(event, self->work).state;
    CP_FOR (team, i, high.rows) {
        const uint32_t m = high.member[i], cell = members.cell[m];
        const ridge_walker walker = {
            cp_split(team, 1), cp_find_cells(event, self->build.cells), split_marks_read(event, self->marks).mark,
            cp_cells_read(event, self->build.cells.table).energy, split_members_of(first, members.cluster[m])};
        const uint64_t peak = ridge_rank(self, &walker, cell), floor = ridge_floor(self, &walker, cell);
        for (uint32_t side = 0; side < 2 && state[m] == STATE_JOINED; side++) {
            uint64_t at = peak;
            for (uint32_t steps = 0; steps < RIDGE_LONGEST && at >= floor && at <= peak; steps++)
                at = ridge_step(self, &walker, (uint32_t)at, side);
            if (at > peak)
                state[m] = STATE_FREE;
        }
    }
}

#endif
