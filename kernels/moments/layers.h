/* The moments that are kept by sampling, isolation among them. A warp takes a small cluster, and a block a large one.
 *
 * The tallies are integers, so atomics may add them in any order: a cluster's energies count in a unit that is 2^-62 of
 * the power of two above the sum of their magnitudes.
 */
#ifndef CP_MOMENTS_LAYERS_H
#define CP_MOMENTS_LAYERS_H

#include "moments/rim_marks.h"

/* The sizes of a team and of the sets. */
enum { LAYER_THREADS = 256, LAYER_WARP_BITS = 9, LAYER_TEAM_BITS = 12 };

CP_DEVICE double layers_energy(const layer_tallies *tallies, uint32_t s) {
    return (double)(int64_t)((uint64_t)tallies->high[s] << 32 | tallies->low[s]);
}

/* The samplings of a window that this thread looks after. */
CP_DEVICE uint32_t layers_share(cp_team team) {
    uint32_t share = 0;
    CP_FOR_RANKS (team, s, LAYER_WINDOW)
        share |= 1u << s;
    return share;
}

/* Tallies the samplings from `base` on, and returns a bit for each that has members. */
CP_DEVICE uint32_t layers_tally(const moments_state *self, cp_team team, const moment_members *of,
                                const uint32_t *owners, const cp_set *around, rim_marks marks, uint32_t base,
                                double scale, layer_tallies *tallies) {
    uint32_t present = 0;
    CP_FOR_RANKS (team, s, LAYER_WINDOW) {
        tallies->low[s] = tallies->high[s] = tallies->largest[s] = 0;
        tallies->members[s] = tallies->around[0][s] = tallies->around[1][s] = tallies->around[2][s] = 0;
    }
    rim_count_marks(marks, base, tallies);
    CP_FOR_RANKS (team, place, cp_set_size(team, around))
        rim_count(self, of, owners, cp_set_key(around, place), base, tallies);
    CP_FOR_RANKS (team, i, of->count) {
        const uint32_t s = (self->traits[of->cell[i]] >> 8) - base;
        const float energy = of->cells.energy[cp_cell_row(of->finder, of->cell[i])];
        if (s >= LAYER_WINDOW)
            continue;
        present |= 1u << s;
        cp_atomic_add(&tallies->members[s], 1);
        const uint64_t units = (uint64_t)(int64_t)((double)of->weight[i] * (double)energy * scale);
        const uint32_t carry = cp_atomic_add(&tallies->low[s], (uint32_t)units) > ~(uint32_t)units;
        cp_atomic_add(&tallies->high[s], (uint32_t)(units >> 32) + carry);
        cp_atomic_max(&tallies->largest[s],
                      cp_float_bits((float)moment_positive(moment_energy(self, of->weight[i], energy))));
    }
    cp_barrier(team);
    return cp_team_or(team, present);
}

CP_DEVICE void layers_write(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                            cp_set *around, rim_marks marks, layer_tallies *tallies) {
    const moment_sums_const sums = moment_sums_read(event, self->sums);
    const uint32_t *const owners = moment_owners_read(event, self->owners).member, cluster = of->cluster;
    const moment_columns out = moment_columns_write(event, self->columns);
    const uint64_t exponent = (cp_double_bits(cp_max(sums.magnitude[cluster], 1e-100)) >> 52) - 61;
    const double unit = cp_bits_double(exponent << 52), scale = cp_bits_double((2046 - exponent) << 52),
                 positive = sums.positive[cluster];
    uint64_t isolated = 0, rimmed = 0, core = 0;
    for (uint32_t base = 0; base < self->samplings; base += LAYER_WINDOW) {
        uint32_t present = layers_tally(self, team, of, owners, around, marks, base, scale, tallies);
        const uint32_t width = self->samplings - base < LAYER_WINDOW ? self->samplings - base : (uint32_t)LAYER_WINDOW;
        const size_t first = (size_t)cluster * self->samplings + base;
        CP_FOR_RANKS (team, s, out.ncell_sampling ? width : 0)
            out.ncell_sampling[first + s] = tallies->members[s];
        CP_FOR_RANKS (team, s, out.energy_sampling ? width : 0)
            out.energy_sampling[first + s] = (float)(layers_energy(tallies, s) * unit);
        for (present &= layers_share(team); present; present &= present - 1) {
            const uint32_t s = cp_count_bits(~present & (present - 1)),
                           rim = tallies->around[1][s] + tallies->around[2][s];
            const double energy = rim ? cp_max(layers_energy(tallies, s), 0) : 0;
            isolated += (uint64_t)(int64_t)(energy * tallies->around[2][s] / (rim + !rim));
            rimmed += (uint64_t)(int64_t)energy;
            core += (uint64_t)(int64_t)cp_min((double)cp_bits_float(tallies->largest[s]) * scale, 0x1p62);
        }
        cp_barrier(team);
    }
    isolated = cp_team_add64(team, isolated);
    rimmed = cp_team_add64(team, rimmed);
    core = cp_team_add64(team, core);
    if (team.rank == 0) {
        moment_put(out.isolation, cluster, positive > 0 ? moment_ratio((double)isolated, (double)rimmed) : 0);
        moment_put(out.eng_frac_core, cluster, moment_ratio((double)core * unit, positive));
    }
    cp_set_clear(team, around);
}

/* False if the event has to run again for a larger pool. The two calls let a GPU know where the usual set lies. */
CP_DEVICE bool layers_of_cluster(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                                 uint32_t cluster, cp_set around, rim_marks marks, layer_tallies *tallies) {
    const moment_members of = moment_members_of(self, event, finder, cluster);
    const uint32_t *const owners = moment_owners_read(event, self->owners).member;
    if (marks.cell)
        marks = rim_list(self, &of, owners, marks);
    if (!self->wants_isolation || marks.cell || rim_collect(self, team, &of, owners, &around)) {
        layers_write(self, event, team, &of, &around, marks, tallies);
        return true;
    }
    do {
        if (!cp_set_enlarge(team, &around, event, self->pool))
            return false;
    } while (!rim_collect(self, team, &of, owners, &around));
    layers_write(self, event, team, &of, &around, marks, tallies);
    return true;
}

CP_DEVICE void layers_of_event(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    enum { WARPS = CP_SERIAL ? 1 : LAYER_THREADS / 32 };
    CP_SHARED(team, uint32_t, words, CP_SET_WORDS(LAYER_TEAM_BITS) + WARPS);
    CP_SHARED(team, layer_tallies, tallies, WARPS);

    const moment_ranges_const ranges = moment_ranges_read(event, self->ranges);
    const rim_marks marks = rim_open(self, event);
    if (team.index < *ranges.large_count) {
        const cp_set home = cp_set_open(team, words, LAYER_TEAM_BITS);
        CP_FOR_TEAMS (team, i, *ranges.large_count)
            if (!layers_of_cluster(self, event, team, finder, ranges.large[i], home, marks, tallies))
                return;
    }
    if (CP_SERIAL)
        return;
    const uint32_t *const first = ranges.first, count = cp_rows(event, self->clusters);
    const cp_team warp = cp_reversed(cp_split(team, 32));
    if (warp.index >= count)
        return;
    const size_t own = team.rank / warp.size;
    const cp_set home = cp_set_open(warp, words + own * CP_SET_WORDS(LAYER_WARP_BITS), LAYER_WARP_BITS);
    CP_FOR_TEAMS (warp, cluster, count)
        if (first[cluster + 1] - first[cluster] <= MOMENTS_WARP_CLUSTER &&
            !layers_of_cluster(self, event, warp, finder, cluster, home, marks, tallies + own))
            return;
}

CP_KERNEL_AS(moments_layers, moments_state, CP_SHAPE_WIDE, LAYER_THREADS, 4) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->cells), layers_of_event(self, event, team, finder));
}

#endif
