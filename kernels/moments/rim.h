/* The rim of a cluster: the cells to which its own cells link within their layer. A team collects them in a set. */
#ifndef CP_MOMENTS_RIM_H
#define CP_MOMENTS_RIM_H

#include "moments/state.h"

/* Samplings that are tallied in one pass. */
enum { LAYER_WINDOW = 32 };

typedef struct layer_tallies {
    uint32_t low[LAYER_WINDOW], high[LAYER_WINDOW]; /* of the energy; a GPU has no fast 64-bit atomics here */
    uint32_t largest[LAYER_WINDOW];                 /* the bits of a float */
    uint32_t members[LAYER_WINDOW];
    uint32_t around[3][LAYER_WINDOW]; /* cells of the cluster itself, of another, and of none */
} layer_tallies;

/* For the CPU: fetches what is read for a later member. */
CP_DEVICE void rim_prefetch(const moments_state *self, const moment_members *of, const uint32_t *owners, uint32_t i) {
    if (CP_SERIAL && i + 24 < of->following) {
        const uint32_t cell = of->cell[i + 24], row = of->finder.identity ? cell : 0;
        CP_PREFETCH(&self->side_links.span[cell]);
        CP_PREFETCH(&self->traits[cell]);
        CP_PREFETCH(&of->cells.energy[row]);
        CP_PREFETCH(&owners[row]);
    }
}

/* Counts a cell of the rim, if its sampling is in the window from `base` on. */
CP_DEVICE void rim_count(const moments_state *self, const moment_members *of, const uint32_t *owners, uint32_t cell,
                         uint32_t base, layer_tallies *tallies) {
    const uint32_t row = cp_cell_row(of->finder, cell), s = (self->traits[cell] >> 8) - base;
    const uint32_t owner = !of->finder.identity && row == CP_NONE ? CP_NONE : owners[row];
    if (s < LAYER_WINDOW)
        cp_atomic_add(&tallies->around[(owner - of->first >= of->count) + (owner == CP_NONE)][s], 1);
}

/* Collects the rim in a set. False if the set is full. */
CP_DEVICE bool rim_collect(const moments_state *self, cp_team team, const moment_members *of, const uint32_t *owners,
                           cp_set *around) {
    const cp_links links = self->side_links;
    CP_FOR_RANKS (team, i, of->count) {
        const uint32_t cell = of->cell[i];
        rim_prefetch(self, of, owners, i);
        if (!CP_SERIAL) {
            CP_PREFETCH(&links.span[cell]);
            CP_PREFETCH(&self->traits[cell]);
            CP_PREFETCH(&of->cells.energy[cp_cell_row(of->finder, cell)]);
        }
        if (owners[cp_cell_row(of->finder, cell)] == of->first + i)
            cp_set_add_links(around, team, links, cell);
    }
    return cp_set_size(team, around) != CP_NONE;
}

#endif
