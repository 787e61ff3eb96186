/* Growing, second part: from the seeds through the core cells, which claim their neighbours. */
#ifndef CP_TOPO_GROW_FLOOD_H
#define CP_TOPO_GROW_FLOOD_H

#include "topo/grow_seeds.h"

/* One team takes a front of up to this many cells in one step, so from then on the others would only slow it down. */
enum { GROW_SMALL_FRONT = CP_SERIAL ? 0 : 128 };

/* For the CPU, at a place of a front with 16 more rows: fetches the links of those, and the `words` that they lead to.
 */
CP_DEVICE void grow_prefetch_front(cp_links links, cp_cell_finder finder, const uint32_t *rows, const uint32_t *words) {
    cp_prefetch_links(links, cp_row_cell(finder, rows[10]), cp_row_cell(finder, rows[16]));
    const cp_span span = links.span[cp_row_cell(finder, rows[2])];
    for (uint32_t link = 0; finder.identity && link < 5 && span.count; link++)
        CP_PREFETCH(&words[rows[2] + links.step[span.first + (span.count - 1) * link / 4]]);
}

/* The tag that a row should have after core cell `entry` of the front has linked to it. */
CP_DEVICE uint32_t grow_claim(const uint64_t *origins, uint32_t tag, uint32_t entry, uint32_t begin) {
    const uint32_t holder = (tag >> 2) - 1;
    const bool better = origins[entry] > origins[cp_either(holder + 1 > begin, holder, entry)];
    const uint32_t wins = ((tag & TAG_FIXED) == 0) & ((holder == CP_NONE) | better);
    return tag ^ ((tag ^ ((entry + 1) << 2 | (tag & TAG_GROWS))) & (0 - wins));
}

/* Claims rows whose tags were last seen to be `found`, which then holds the tags that the claims met. */
CP_DEVICE void grow_claim_rows(uint32_t *tags, const uint64_t *origins, const uint32_t rows[CP_AT_ONCE],
                               uint32_t found[CP_AT_ONCE], uint32_t entry, uint32_t begin) {
    for (uint32_t pending = (1u << CP_AT_ONCE) - 1; pending;) {
        uint32_t seen[CP_AT_ONCE], wanted[CP_AT_ONCE];
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            seen[k] = found[k];
            wanted[k] = pending >> k & 1 ? grow_claim(origins, seen[k], entry, begin) : seen[k];
        }
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            if (CP_SERIAL || wanted[k] != seen[k])
                found[k] = cp_atomic_cas(&tags[rows[k]], seen[k], wanted[k]);
        pending = 0;
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            pending |= cp_list_bit(found[k] != seen[k], k);
    }
}

/* One round: the core cells from `begin` to `end` claim the rows that they link to. A claim holds against a later round
 * and against a worse origin. A row that grows joins the queue at its first claim; each later one is a join. */
CP_DEVICE void grow_front(const topo_grow *self, cp_event event, cp_team team, cp_cell_finder finder, uint32_t begin,
                          uint32_t end) {
    const grow_core core = grow_core_write(event, self->core);
    uint32_t *const tags = grow_tags_write(event, self->tags).tag, *const joined =
                                                                       grow_joins_write(event, self->joins).entry;
    const cp_links links = self->links;
    const cp_team lanes = topo_link_lanes(team, end - begin);
    cp_list queue = cp_list_open(event, self->core), joins = cp_list_open(event, self->joins);
    CP_FOR_TEAMS (lanes, i, end - begin) {
        const uint32_t entry = begin + i, cell = cp_row_cell(finder, core.row[entry]);
        if (CP_SERIAL && entry + 16 < end)
            grow_prefetch_front(links, finder, core.row + entry, tags);
        CP_FOR_LINKED_ROWS (lanes, links, finder, cell, rows) {
            uint32_t found[CP_AT_ONCE], fresh = 0, known = 0, at;
            if (CP_SERIAL && !cp_is_row(finder, rows[0]))
                continue;
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                found[k] = cp_is_row(finder, rows[k]) ? cp_peek(&tags[rows[k]]) : (uint32_t)TAG_FIXED;
            grow_claim_rows(tags, core.origin, rows, found, entry, begin);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                fresh |= (uint32_t)(found[k] == TAG_GROWS) << k;
                known |= (found[k] & TAG_GROWS & (found[k] >> 2 != 0) & (found[k] >> 2 != entry + 1)) << k;
            }
            cp_list_book(&queue, fresh, CP_AT_ONCE);
            cp_list_book(&joins, known, CP_AT_ONCE);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                if (cp_list_put(&queue, k, fresh >> k & 1, &at))
                    core.row[at] = rows[k];
                if (cp_list_put(&joins, k, known >> k & 1, &at)) {
                    joined[2 * (size_t)at] = entry;
                    joined[2 * (size_t)at + 1] = (found[k] >> 2) - 1;
                }
            }
        }
    }
    cp_list_close(&queue);
    cp_list_close(&joins);
}

CP_DEVICE void grow_rounds(const topo_grow *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const grow_core core = grow_core_write(event, self->core);
    const uint32_t *const tags = grow_tags_read(event, self->tags).tag;
    uint32_t begin = 0, end = core.rows;
    cp_event_barrier(team);
    while ((end - begin > GROW_SMALL_FRONT || cp_go_alone(&team)) && begin < end) {
        grow_front(self, event, team, finder, begin, end);
        cp_event_barrier(team);
        begin = end;
        if ((end = cp_list_rows(event, self->core)) == CP_NONE)
            return;
        CP_FOR (team, i, end - begin) {
            const uint32_t row = core.row[begin + i], claimer = (tags[row] >> 2) - 1;
            if (!CP_SERIAL && team.count == 1) /* for the next round */
                CP_PREFETCH(&self->links.step[self->links.span[cp_row_cell(finder, row)].first]);
            core.origin[begin + i] = core.origin[claimer];
            core.parent[begin + i] = claimer;
        }
        cp_event_barrier(team);
    }
}

/* Afterwards each clustered row's tag names a core cell of its cluster. */
CP_JOINT_KERNEL(grow_flood, topo_grow) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->build.cells), grow_rounds(self, event, team, finder));
}

#endif
