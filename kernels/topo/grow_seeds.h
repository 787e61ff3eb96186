/* Growing, first part: each row's significance and tests, and the seeds. */
#ifndef CP_TOPO_GROW_SEEDS_H
#define CP_TOPO_GROW_SEEDS_H

#include "topo/grow_state.h"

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

#endif
