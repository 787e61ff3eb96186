/* The rim for an event that has one thread: a mark for each cell of the detector costs less than a hash table, unless
 * the event is very sparse. */
#ifndef CP_MOMENTS_RIM_MARKS_H
#define CP_MOMENTS_RIM_MARKS_H

#include "moments/rim.h"

/* A mark is the last cluster that met the cell, counted from 1, above the cell's kind: twice its sampling, plus 1 if it
 * is in no cluster. Marks are used up to RIM_SPARSEST cells for each member. */
enum { RIM_KINDS = 512, RIM_SPARSEST = 64 };

typedef struct rim_marks {
    uint32_t *cell; /* NULL where the hash table is used */
    uint32_t *met;  /* the marks of the rim */
    size_t count;
} rim_marks;

CP_INLINE bool rim_marks_pay(const moments_state *self, uint32_t members) {
    return CP_SERIAL && self->detector_cells / RIM_SPARSEST <= members;
}

CP_INLINE uint64_t rim_mark_words(const moments_state *self) {
    return 2 * (uint64_t)self->detector_cells + 1;
}

/* In `size`: a guess at the pool, which has room for the marks if they are to be used. */
static inline uint64_t rim_pool_words(const moments_state *self, uint32_t members) {
    return rim_marks_pay(self, members) ? rim_mark_words(self) : members;
}

CP_DEVICE rim_marks rim_open(const moments_state *self, cp_event event) {
    const cp_pool pool = cp_pool_write(event, self->pool);
    const cp_members_const members = cp_members_read(event, self->members);
    const uint16_t *const traits = self->traits;
    rim_marks marks = {NULL, NULL, 0};
    if (!rim_marks_pay(self, members.rows) || !self->wants_isolation || pool.capacity < rim_mark_words(self) ||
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
    memset(tallies->around, 0, sizeof tallies->around);
    for (size_t i = 0; i < marks.count; i++) {
        const size_t kind = marks.met[i] % RIM_KINDS - 2 * base;
        if (kind < 2 * LAYER_WINDOW)
            tallies->around[kind % 2][kind / 2]++;
    }
}

#endif
