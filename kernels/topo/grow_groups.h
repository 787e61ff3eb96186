/* Growing, last part: one group of cells for each connected core. */
#ifndef CP_TOPO_GROW_GROUPS_H
#define CP_TOPO_GROW_GROUPS_H

#include "topo/grow_seeds.h"
#include <calopipe/union_find.h>

CP_DEVICE void grow_follow_joins(const topo_grow *self, cp_event event, cp_team team, uint32_t *parent) {
    const grow_joins_const joins = grow_joins_read(event, self->joins);
    CP_FOR (team, i, joins.rows)
        cp_unite(parent, joins.entry[2 * (size_t)i], joins.entry[2 * (size_t)i + 1]);
}

/* Makes a group of each root, and gives each core cell that of its root. */
CP_DEVICE void grow_number_roots(const topo_grow *self, cp_event event, cp_team team, uint32_t *parent) {
    const grow_core core = grow_core_write(event, self->core);
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    cp_list list = cp_list_open(event, self->build.groups);
    CP_FOR (team, entry, core.rows) {
        uint32_t at;
        if (parent[entry] == entry && cp_list_take(&list, true, &at)) {
            core.group[entry] = at;
            groups.seed[at] = groups.size[at] = 0;
        }
    }
    cp_list_close(&list);
    cp_event_barrier(team);
    CP_FOR (team, entry, core.rows) { /* a lone thread has already been at the parent, which is an earlier entry */
        const uint32_t known = CP_SERIAL ? parent[entry] : cp_find(parent, entry);
        if (known != entry)
            core.group[entry] = core.group[known];
    }
}

/* A thread for each join. */
CP_KERNEL(grow_unite, topo_grow) {
    grow_follow_joins(self, event, team, grow_core_write(event, self->core).parent);
}

CP_JOINT_KERNEL(grow_make_groups, topo_grow) {
    grow_number_roots(self, event, team, grow_core_write(event, self->core).parent);
}

/* A batch of this many events keeps a GPU busy with one team for each. */
enum { GROW_MANY_EVENTS = 16 };

/* Both steps by one team, in its shared memory if the core fits. That takes longer, but far less of the card. */
CP_TEAM_KERNEL(grow_unite_near, topo_grow) {
    enum { ROOM = 12000 };
    CP_SHARED(team, uint32_t, near, ROOM);
    const grow_core core = grow_core_write(event, self->core);
    uint32_t *const parent = core.rows <= ROOM ? near : core.parent;
    CP_FOR (team, entry, parent == near ? core.rows : 0)
        near[entry] = core.parent[entry];
    cp_barrier(team);
    if (parent == near)
        grow_follow_joins(self, event, team, near);
    else
        grow_follow_joins(self, event, team, core.parent);
    cp_barrier(team);
    grow_number_roots(self, event, team, parent);
}

/* Makes an entry of each row that was claimed, and makes each group's best core cell its seed. */
CP_KERNEL_AS(grow_collect, topo_grow, CP_SHAPE_WIDE, 256, 6) {
    const uint32_t *const tags = grow_tags_read(event, self->tags).tag;
    const grow_core_const core = grow_core_read(event, self->core);
    const cp_entries entries = cp_entries_write(event, self->build.entries);
    cp_list list = cp_list_open(event, self->build.entries);
    CP_FOR_TILES (team, tile, core.rows ? cp_rows(event, self->build.cells.table) : 0) {
        uint32_t places[CP_TILE], group[CP_TILE], claimed = 0, at;
        const uint32_t first = list.next[0];
        CP_FOR_TILE (tile, k, row)
            places[k] = tags[row];
        CP_FOR_TILE (tile, k, row)
            claimed |= cp_list_bit(places[k] >>= 2, k);
        CP_FOR_TILE (tile, k, row)
            group[k] = !CP_SERIAL && places[k] ? core.group[places[k] - 1] : places[k];
        cp_list_book(&list, claimed, CP_AT_ONCE);
        CP_FOR_TILE (tile, k, row)
            if (cp_list_put(&list, k, places[k], &at)) {
                entries.group[at] = group[k];
                entries.item[at] = cp_item((uint32_t)row, 1);
            }
        for (at = first; CP_SERIAL && at < list.next[0] && at < list.capacity;
             at++) /* only for the rows that were kept */
            entries.group[at] = core.group[entries.group[at] - 1];
    }
    cp_list_close(&list);
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    uint64_t *const seeds = cp_groups_write(event, self->build.groups).seed;
    CP_FOR (cp_reversed(team), entry, core.rows) {
        const uint32_t row = core.row[entry];
        const bool seed = tags[row] & TAG_FIXED; /* its own origin */
        cp_atomic_max64(&seeds[core.group[entry]],
                        seed ? core.origin[entry]
                             : grow_rank(self, grow_row_significance(self, event, cells, row), cells.cell[row]));
    }
}

#endif
