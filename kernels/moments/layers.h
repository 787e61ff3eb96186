/* The moments that are kept by sampling, isolation among them. A warp takes a small cluster, and a block a large one.
 *
 * The tallies are integers, so atomics may add them in any order: a cluster's energies count in a unit that is 2^-62 of
 * the power of two above the sum of their magnitudes.
 */
#ifndef CP_MOMENTS_LAYERS_H
#define CP_MOMENTS_LAYERS_H

#include "moments/rim_marks.h"

/* The sizes of a team and of the hash tables. */
enum { LAYER_THREADS = 256 };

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
CP_DEVICE uint32_t layers_tally(const moments_state *self, cp_team team, const moment_members *of, uint32_t base,
                                double scale, layer_tallies *tallies) {
    uint32_t present = 0;
    CP_FOR_RANKS (team, s, LAYER_WINDOW)
        tallies->low[s] = tallies->high[s] = tallies->largest[s] = tallies->members[s] = 0;
    cp_barrier(team);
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

/* False if the event has to run again for a larger pool. */
CP_DEVICE bool layers_of_cluster(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                                 uint32_t cluster, rim_table home, rim_marks marks, layer_tallies *tallies) {
    const moment_members members = moment_members_of(self, event, finder, cluster), *const of = &members;
    const moment_sums_const sums = moment_sums_read(event, self->sums);
    if (CP_SERIAL && marks.cell)
        marks = rim_list(self, of, moment_owners_read(event, self->owners).member, marks);
    const moment_columns out = moment_columns_write(event, self->columns);
    const uint64_t exponent = (cp_double_bits(cp_max(sums.magnitude[cluster], 1e-100)) >> 52) - 61;
    const double unit = cp_bits_double(exponent << 52), scale = cp_bits_double((2046 - exponent) << 52),
                 positive = sums.positive[cluster];
    uint64_t isolated = 0, rimmed = 0, core = 0;
    for (uint32_t base = 0; base < self->samplings; base += LAYER_WINDOW) {
        if (CP_SERIAL && marks.cell)
            rim_count_marks(marks, base, tallies);
        else if (self->wants_isolation && !rim_count(self, event, team, of, home, base, tallies))
            return false;
        uint32_t present = layers_tally(self, team, of, base, scale, tallies);
        const uint32_t width = self->samplings - base < LAYER_WINDOW ? self->samplings - base : (uint32_t)LAYER_WINDOW;
        const size_t first = (size_t)cluster * self->samplings + base;
        CP_FOR_RANKS (team, s, out.ncell_sampling ? width : 0)
            out.ncell_sampling[first + s] = tallies->members[s];
        CP_FOR_RANKS (team, s, out.energy_sampling ? width : 0)
            out.energy_sampling[first + s] = (float)(layers_energy(tallies, s) * unit);
        for (present &= layers_share(team); present; present &= present - 1) {
            const uint32_t s = cp_count_bits(~present & (present - 1)),
                           vacant = self->wants_isolation ? tallies->around[1][s] : 0,
                           rim = self->wants_isolation ? tallies->around[0][s] + vacant : 0;
            const double energy = rim ? cp_max(layers_energy(tallies, s), 0) : 0;
            isolated += (uint64_t)(int64_t)moment_quotient(energy * vacant, rim + !rim);
            rimmed += (uint64_t)(int64_t)energy;
            core += (uint64_t)(int64_t)cp_min((double)cp_bits_float(tallies->largest[s]) * scale, 0x1p62);
        }
        cp_barrier(team);
    }
    isolated = cp_team_add64(team, isolated);
    rimmed = cp_team_add64(team, rimmed);
    core = cp_team_add64(team, core);
    CP_FOR_RANKS (team, k, 2) /* side by side */
        moment_put(
            k ? out.eng_frac_core : out.isolation, cluster,
            moment_ratio(k ? (double)core * unit : (double)isolated, k || !(positive > 0) ? positive : (double)rimmed));
    return true;
}

CP_DEVICE void layers_of_event(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    enum { WARPS = CP_SERIAL ? 1 : LAYER_THREADS / 32 };
    CP_SHARED(team, uint32_t, words, 1 << LAYER_TEAM_BITS);
    CP_SHARED(team, layer_tallies, tallies, WARPS);

    const moment_ranges_const ranges = moment_ranges_read(event, self->ranges);
    const rim_marks marks = rim_open(self, event);
    const rim_table whole = {words, LAYER_TEAM_BITS};
    CP_FOR_TEAMS (team, i, *ranges.large_count)
        if (!layers_of_cluster(self, event, team, finder, ranges.large[i], whole, marks, tallies))
            return;
    if (CP_SERIAL)
        return;
    const uint32_t *const first = ranges.first, count = cp_rows(event, self->clusters);
    const cp_team warp = cp_reversed(cp_split(team, 32));
    const size_t own = team.rank / warp.size;
    const rim_table home = {words + (own << LAYER_WARP_BITS), LAYER_WARP_BITS};
    CP_FOR_TEAMS (warp, cluster, count)
        if (first[cluster + 1] - first[cluster] <= MOMENTS_WARP_CLUSTER &&
            !layers_of_cluster(self, event, warp, finder, cluster, home, marks, tallies + own))
            return;
}

CP_KERNEL_AS(moments_layers, moments_state, CP_SHAPE_WIDE, LAYER_THREADS, 4) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->cells), layers_of_event(self, event, team, finder));
}

#endif
