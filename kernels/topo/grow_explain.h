/* Why growing decided as it did, for the event display. These kernels run only if their columns are read. */
#ifndef CP_TOPO_GROW_EXPLAIN_H
#define CP_TOPO_GROW_EXPLAIN_H

#include "topo/grow_seeds.h"

enum { ROLE_OUTSIDE, ROLE_BOUNDARY, ROLE_CORE, ROLE_SEED };

#define GROW_REASONS_COLUMNS(X)                                                                           \
    X(float, significance, 1, CP_OPTIONAL, "", "what the thresholds cut on: energy / noise, or else MeV") \
    X(uint8_t, topo_role, 1, CP_OPTIONAL, "", "0 in no cluster, 1 boundary, 2 core, 3 seed")
CP_TABLE(grow_reasons, GROW_REASONS_COLUMNS)

/* One thread for each cell gives it its significance, and no role. */
CP_KERNEL(grow_explain_cells, topo_grow) {
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    const grow_reasons reasons = grow_reasons_write(event, self->reasons);
    CP_FOR (team, row, cells.rows) {
        const bool takes_part = cp_has_sampling(&self->samplings, self->sampling[cells.cell[row]]);
        if (reasons.significance)
            reasons.significance[row] = takes_part ? grow_row_significance(self, event, cells, row) : 0;
        if (reasons.topo_role)
            reasons.topo_role[row] = ROLE_OUTSIDE;
    }
}

/* One thread for each member repeats its tests, and gives its cell the role. */
CP_KERNEL(grow_explain_members, topo_grow) {
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    const cp_members_const members = cp_members_read(event, self->build.members);
    const cp_cell_finder finder = cp_find_cells(event, self->build.cells);
    uint8_t *const role = grow_reasons_write(event, self->reasons).topo_role;
    CP_FOR (team, m, members.rows) {
        const uint32_t row = cp_cell_row(finder, members.cell[m]);
        uint32_t tag =
            grow_first_tag(self->seed, self->grow, self->cell, grow_row_significance(self, event, cells, row));
        if (tag & TAG_SEED_TEST)
            tag = grow_vet_seed(self, event, team, row, tag);
        role[row] = tag & TAG_SEED_TEST ? ROLE_SEED : tag & TAG_GROWS ? ROLE_CORE : ROLE_BOUNDARY;
    }
}

/* In `configure`. */
static inline int grow_declare_reasons(topo_grow *self, cp_context *context) {
    const cp_port port = {CP_ROLE_EXTENSION, 0, "cells", "", NULL, &grow_reasons_schema, 0, ""};
    return self->explain ? cp_declare(context, &port, &self->reasons) : (int)CP_OK;
}

/* In `produce`, last. */
static inline void grow_launch_reasons(const topo_grow *self, cp_context *context) {
    const bool roles = self->explain && cp_has_column(context, self->reasons, CP_COLUMN(grow_reasons, topo_role));
    if (roles || (self->explain && cp_has_column(context, self->reasons, CP_COLUMN(grow_reasons, significance))))
        CP_LAUNCH(context, grow_explain_cells, self, cp_capacity(context, self->build.cells.table));
    if (roles)
        CP_LAUNCH(context, grow_explain_members, self, cp_capacity(context, self->build.members));
}

#endif
