/* Growing: from significances to one group of cells for each connected core.
 *
 * One pass classifies all rows. From then on the work follows a queue of core cells, in rounds of equal depth. Each row
 * has a tag that names the place in that queue of the core cell that claimed it, so a claim is one word, and whether it
 * is from this round is a comparison of places.
 */
#ifndef CP_TOPO_GROW_H
#define CP_TOPO_GROW_H

#include "topo/common.h"
#include "topo/noise.h"
#include <calopipe/union_find.h>

/* A tag is place << 2 | these. Place 0 is nobody. A FIXED row takes no claim: it is a seed, or can join no cluster. */
enum { TAG_GROWS = 1, TAG_FIXED = 2, TAG_SEED_TEST = 4 /* only until the seeds have their places */ };

#define TAGS_COLUMNS(X) X(uint32_t, tag, 1, 0, "", "")
CP_TABLE(grow_tags, TAGS_COLUMNS)

/* Entry p of this table has the place p + 1. */
#define CORE_COLUMNS(X)                                                \
    X(uint32_t, row, 1, 0, "", "")                                     \
    X(uint64_t, origin, 1, 0, "", "rank key of the nearest best seed") \
    X(uint32_t, parent, 1, 0, "", "union-find over the entries")       \
    X(uint32_t, group, 1, 0, "", "of a root")
CP_TABLE(grow_core, CORE_COLUMNS)

#define JOINS_COLUMNS(X) X(uint32_t, entry, 2, 0, "", "two core cells of one cluster")
CP_TABLE(grow_joins, JOINS_COLUMNS)

/* A threshold, and the bits of the significance that it looks at. */
typedef struct grow_test {
    float cut;
    uint32_t bits;
} grow_test;

CP_INLINE grow_test grow_test_of(float cut, bool absolute) {
    const grow_test test = {cut, absolute ? 0x7FFFFFFFu : 0xFFFFFFFFu};
    return test;
}

typedef struct topo_grow {
    CP_TOPO_FIELDS;
    uint32_t thresholds;
    cp_numbers fixed_noise;
    float seed_threshold, grow_threshold, cell_threshold, seed_energy, grow_energy, cell_energy, et_cut, energy_cut;
    bool seed_absolute, grow_absolute, cell_absolute, time_cut, time_cut_excludes;
    float time_window, time_cut_max_significance, crosstalk_max_eta, crosstalk_ratio, crosstalk_delay;
    cp_samplings samplings, seed_samplings, untimed_samplings, crosstalk_samplings, two_gaussian_samplings;

    cp_cluster_stages build;
    cp_table tags, core, joins;

    bool all_samplings; /* take part, and may seed */
    grow_test seed, grow, cell;
    cp_links links, phi_links;
    cp_noise noise; /* without a table where the thresholds are energies */
    const uint8_t *sampling;
} topo_grow;

/* `sigma` is 0 for a masked cell. */
CP_DEVICE float grow_significance(float energy, float sigma) {
    const float significance = energy / sigma;
    return cp_float_bits(sigma) - 1 < cp_float_bits(CP_INFINITYF) - 1 ? significance : 1e-5f;
}

CP_DEVICE float grow_row_significance(const topo_grow *self, cp_event event, cp_cells_const cells, uint32_t row) {
    const float energy = cells.energy[row];
    const float sigma =
        self->noise.sigma.value ? cp_noise_of(&self->noise, event, cells.cell[row], cells.gain[row], energy) : 1;
    return grow_significance(energy, cp_masked(cells.flags[row], self->recovered_is_good) ? 0 : sigma);
}

CP_DEVICE uint32_t grow_passes(float significance, grow_test test, uint32_t flag) {
    return cp_bits_float(cp_float_bits(significance) & test.bits) > test.cut ? flag : 0;
}

CP_DEVICE uint32_t grow_first_tag(grow_test seed, grow_test grow, grow_test cell, float significance) {
    const uint32_t joins =
        grow_passes(significance, grow, TAG_GROWS | TAG_FIXED) | grow_passes(significance, cell, TAG_FIXED);
    return significance != 0 ? grow_passes(significance, seed, TAG_SEED_TEST) | (joins ^ TAG_FIXED)
                             : (uint32_t)TAG_FIXED;
}

CP_DEVICE uint64_t grow_rank(const topo_grow *self, float significance, uint32_t cell) {
    return cp_rank_key(self->seed_absolute ? cp_absf(significance) : significance, cell);
}

/* Whether a late cell lies beside a much larger one that is in time. */
CP_DEVICE bool grow_is_crosstalk(const topo_grow *self, cp_event event, cp_team team, cp_cells_const cells,
                                 uint32_t row) {
    const uint32_t cell = cells.cell[row];
    const float energy = cells.energy[row], time = cells.time[row];
    if (!cp_has_sampling(&self->crosstalk_samplings, self->sampling[cell]) || !(energy > 0) ||
        !(cp_absf(self->build.direction[cell].eta) < self->crosstalk_max_eta) || !(time > -self->time_window) ||
        !(time < self->time_window + self->crosstalk_delay))
        return false;
    CP_FOR_LINKS (cp_split(team, 1), self->phi_links, cell, beside) {
        const uint32_t other = cp_cell_row(cp_find_cells(event, self->build.cells), beside);
        if (other != CP_NONE && cells.energy[other] > self->crosstalk_ratio * energy &&
            (!(cells.flags[other] & CP_HIT_TIMED) || cp_absf(cells.time[other]) < self->time_window))
            return true;
    }
    return false;
}

/* The tag of a row that passes the seed test, once its time and its sampling have been looked at. */
CP_DEVICE uint32_t grow_vet_seed(const topo_grow *self, cp_event event, cp_team team, uint32_t row, uint32_t tag) {
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    const uint32_t sampling = self->sampling[cells.cell[row]];
    if (self->time_cut && cells.flags[row] & CP_HIT_TIMED && !cp_has_sampling(&self->untimed_samplings, sampling) &&
        grow_row_significance(self, event, cells, row) <= self->time_cut_max_significance &&
        cp_absf(cells.time[row]) >= self->time_window && !grow_is_crosstalk(self, event, team, cells, row))
        return self->time_cut_excludes ? (uint32_t)TAG_FIXED : tag & (TAG_GROWS | TAG_FIXED);
    if (!cp_has_sampling(&self->seed_samplings, sampling))
        return tag & TAG_GROWS ? TAG_GROWS : TAG_FIXED;
    return tag;
}

/* Makes a seed the core cell `entry`, and returns its tag. */
CP_DEVICE uint32_t grow_seed(const topo_grow *self, grow_core core, uint32_t entry, uint32_t row, uint32_t cell,
                             float significance, uint32_t tag) {
    core.row[entry] = row;
    core.origin[entry] = grow_rank(self, significance, cell);
    core.parent[entry] = entry;
    return (entry + 1) << 2 | TAG_FIXED | (tag & TAG_GROWS);
}

CP_DEVICE void grow_classify_rows(const topo_grow *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    const grow_core core = grow_core_write(event, self->core);
    const grow_test seed = self->seed, grow = self->grow, cell = self->cell;
    const cp_gain_table noise = self->noise.sigma;
    const bool recovered_is_good = self->recovered_is_good;
    uint32_t *const tags = grow_tags_write(event, self->tags).tag;
    cp_list queue = cp_list_open(event, self->core);
    CP_FOR_TILES (team, tile, cells.rows) {
        float sigma[CP_TILE], value[CP_TILE];
        uint32_t tag[CP_TILE], kept[CP_TILE], seeds = 0, at;
        CP_FOR_TILE (tile, k, row) {
            value[k] = cells.energy[row];
            kept[k] = cp_masked(cells.flags[row], recovered_is_good) ? 0 : 0xFFFFFFFFu;
        }
        CP_FOR_TILE (tile, k, row)
            sigma[k] = cp_gain_value(noise, cp_row_cell(finder, (uint32_t)row), cells.gain[row]);
        CP_FOR_TILE (tile, k, row) {
            value[k] = grow_significance(value[k], cp_bits_float(cp_float_bits(sigma[k]) & kept[k]));
            tags[row] = tag[k] = grow_first_tag(seed, grow, cell, value[k]);
            seeds |= cp_list_bit(tag[k] & TAG_SEED_TEST, k);
        }
        cp_list_book(&queue, seeds, CP_AT_ONCE);
        CP_FOR_TILE (tile, k, row)
            if (__builtin_expect(tag[k] & TAG_SEED_TEST, 0) && cp_list_put(&queue, k, true, &at))
                tags[row] =
                    grow_seed(self, core, at, (uint32_t)row, cp_row_cell(finder, (uint32_t)row), value[k], tag[k]);
    }
    cp_list_close(&queue);
}

/* Tags each row, and queues the seeds. This is for a plain noise table, all samplings and no time cut. */
CP_KERNEL(grow_classify, topo_grow) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->build.cells), grow_classify_rows(self, event, team, finder));
}

/* The same with any options. */
CP_KERNEL(grow_classify_any, topo_grow) {
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    uint32_t *const tags = grow_tags_write(event, self->tags).tag;
    cp_list queue = cp_list_open(event, self->core);
    CP_FOR (team, row, cells.rows) {
        const bool takes_part = cp_has_sampling(&self->samplings, self->sampling[cells.cell[row]]);
        const float significance = takes_part ? grow_row_significance(self, event, cells, row) : 0;
        uint32_t tag = grow_first_tag(self->seed, self->grow, self->cell, significance), at;
        if (tag & TAG_SEED_TEST)
            tag = grow_vet_seed(self, event, team, row, tag);
        if (tag & TAG_SEED_TEST && cp_list_take(&queue, true, &at))
            tag = grow_seed(self, grow_core_write(event, self->core), at, row, cells.cell[row], significance, tag);
        tags[row] = tag;
    }
    cp_list_close(&queue);
}

/* The tag that a row should have after core cell `entry` of the front has linked to it. */
CP_DEVICE uint32_t grow_claim(const uint64_t *origins, uint32_t tag, uint32_t entry, uint32_t begin) {
    const uint32_t holder = (tag >> 2) - 1;
    const bool better = origins[entry] > origins[holder + 1 > begin ? holder : entry];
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
    const cp_team lanes = cp_spread(team, CP_LINK_LANES);
    cp_list queue = cp_list_open(event, self->core), joins = cp_list_open(event, self->joins);
    CP_FOR_TEAMS (lanes, i, end - begin) {
        const uint32_t entry = begin + i, cell = cp_row_cell(finder, core.row[entry]);
        if (CP_SERIAL && entry + 16 < end)
            cp_prefetch_front(links, finder, core.row + entry, tags);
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
                    if (!CP_SERIAL &&
                        begin == 0) /* ECL-CC's start at a smaller neighbour, which the others have already */
                        cp_atomic_min(&core.parent[entry], (found[k] >> 2) - 1);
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
    while ((end - begin > CP_SMALL_FRONT || cp_go_alone(&team)) && begin < end) {
        grow_front(self, event, team, finder, begin, end);
        cp_event_barrier(team);
        begin = end;
        if ((end = cp_list_rows(event, self->core)) == CP_NONE)
            return;
        CP_FOR (team, i, end - begin) {
            const uint32_t claimer = (tags[core.row[begin + i]] >> 2) - 1;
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

/* A thread for each join. */
CP_KERNEL(grow_unite, topo_grow) {
    const grow_joins_const joins = grow_joins_read(event, self->joins);
    uint32_t *const parent = grow_core_write(event, self->core).parent;
    CP_FOR (team, i, joins.rows)
        cp_unite(parent, joins.entry[2 * (size_t)i], joins.entry[2 * (size_t)i + 1]);
}

/* A thread for each core cell: finds its root, and makes a group of each root. */
CP_KERNEL(grow_make_groups, topo_grow) {
    const grow_core core = grow_core_write(event, self->core);
    const cp_groups groups = cp_groups_write(event, self->build.groups);
    cp_list list = cp_list_open(event, self->build.groups);
    CP_FOR (team, entry, core.rows) {
        const uint32_t root = cp_root(core.parent, entry);
        uint32_t at;
        cp_store(&core.parent[entry], root);
        if (root == entry && cp_list_take(&list, true, &at)) {
            core.group[entry] = at;
            groups.seed[at] = groups.size[at] = 0;
        }
    }
    cp_list_close(&list);
}

/* Makes an entry of each row that was claimed, and makes each group's best core cell its seed. */
CP_KERNEL(grow_collect, topo_grow) {
    const uint32_t *const tags = grow_tags_read(event, self->tags).tag;
    const grow_core_const core = grow_core_read(event, self->core);
    const cp_entries entries = cp_entries_write(event, self->build.entries);
    cp_list list = cp_list_open(event, self->build.entries);
    CP_FOR_TILES (team, tile, core.rows ? cp_rows(event, self->build.cells.table) : 0) {
        uint32_t places[CP_TILE], claimed = 0, at;
        const uint32_t first = list.next[0];
        CP_FOR_TILE (tile, k, row)
            places[k] = tags[row] >> 2;
        CP_FOR_TILE (tile, k, row)
            claimed |= cp_list_bit(places[k], k);
        cp_list_book(&list, claimed, CP_AT_ONCE);
        CP_FOR_TILE (tile, k, row)
            if (cp_list_put(&list, k, places[k], &at)) {
                entries.group[at] = CP_SERIAL ? places[k] : core.group[core.parent[places[k] - 1]];
                entries.item[at] = cp_item((uint32_t)row, 1);
            }
        for (at = first; CP_SERIAL && at < list.next[0] && at < list.capacity;
             at++) /* only for the rows that were kept */
            entries.group[at] = core.group[core.parent[entries.group[at] - 1]];
    }
    cp_list_close(&list);
    const cp_cells_const cells = cp_cells_read(event, self->build.cells.table);
    uint64_t *const seeds = cp_groups_write(event, self->build.groups).seed;
    CP_FOR (cp_reversed(team), entry, core.rows) {
        const uint32_t row = core.row[entry];
        const bool seed = tags[row] & TAG_FIXED; /* its own origin */
        cp_atomic_max64(&seeds[core.group[core.parent[entry]]],
                        seed ? core.origin[entry]
                             : grow_rank(self, grow_row_significance(self, event, cells, row), cells.cell[row]));
    }
}

#endif
