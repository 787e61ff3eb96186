/* The rim of a cluster: the cells to which its own cells link within their layer.
 *
 * A team collects them in a set. A single thread keeps a mark for each cell of the detector instead, which is
 * cheaper unless the event is very sparse.
 */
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

/* A mark is the last cluster that met the cell, counted from 1, above the cell's kind: twice its sampling, plus 1 if it
 * is in no cluster. Marks are used up to RIM_SPARSEST cells for each member. */
enum { RIM_KINDS = 512, RIM_SPARSEST = 32 };

typedef struct rim_marks {
    uint32_t *cell; /* NULL where the set is used */
    uint32_t *met;  /* the marks of the rim */
    size_t count;
} rim_marks;

CP_INLINE uint64_t rim_mark_words(const moments_state *self) {
    return 2 * (uint64_t)self->detector_cells + 1;
}

/* In `size`: a guess at the pool, which has room for the marks if they are to be used. */
static inline uint64_t rim_pool_words(const moments_state *self, uint32_t members) {
    return CP_SERIAL && self->detector_cells / RIM_SPARSEST <= members ? rim_mark_words(self) : members;
}

CP_DEVICE rim_marks rim_open(const moments_state *self, cp_event event) {
    const cp_pool pool = cp_pool_write(event, self->pool);
    const cp_members_const members = cp_members_read(event, self->members);
    const uint16_t *const traits = self->traits;
    rim_marks marks = {NULL, NULL, 0};
    if (!CP_SERIAL || !self->wants_isolation || pool.capacity < rim_mark_words(self) ||
        cp_rows(event, self->clusters) >= CP_NONE / RIM_KINDS)
        return marks;
    marks.cell = pool.word;
    marks.met = pool.word + self->detector_cells;
    for (size_t cell = 0, end = self->detector_cells; cell < end; cell++)
        marks.cell[cell] = 2u * (traits[cell] >> 8) + 1;
    for (size_t m = 0; m < members.rows; m++)
        marks.cell[members.cell[m]] &= ~1u;
    return marks;
}

/* Lists the rim by the marks, for clusters in ascending order. It leaves out the cluster's own cells. */
CP_DEVICE rim_marks rim_list(const moments_state *self, const moment_members *of, const uint32_t *owners,
                             rim_marks marks) {
    const cp_links links = self->side_links;
    const uint32_t stamp = (of->cluster + 1) * RIM_KINDS;
    uint32_t *const mark = marks.cell, *const met = marks.met;
    size_t own = 0;
    for (uint32_t i = 0; i < of->count; i++) {
        rim_prefetch(self, of, owners, i);
        CP_PREFETCH(&mark[of->cell[i + 24 < of->following ? i + 24 : i]]);
        met[own] = of->cell[i];
        own += owners[cp_cell_row(of->finder, of->cell[i])] == of->first + i;
    }
    for (size_t i = 0; i < own; i++)
        mark[met[i]] = mark[met[i]] % RIM_KINDS + stamp;
    size_t count = own;
    for (size_t i = 0; i < own; i++) {
        const uint32_t cell = met[i];
        const cp_span span = links.span[cell];
        for (const uint32_t *step = links.step + span.first, *const end = step + span.count; step < end; step++) {
            const uint32_t other = cell + *step, found = mark[other];
            met[count] = found;
            count += found < stamp;
            mark[other] = found % RIM_KINDS + stamp;
        }
    }
    marks.met += own;
    marks.count = count - own;
    return marks;
}

CP_DEVICE void rim_count_marks(rim_marks marks, uint32_t base, layer_tallies *tallies) {
    for (size_t i = 0; i < marks.count; i++) {
        const size_t kind = marks.met[i] % RIM_KINDS - 2 * base;
        if (kind < 2 * LAYER_WINDOW)
            tallies->around[1 + kind % 2][kind / 2]++;
    }
}

#endif
