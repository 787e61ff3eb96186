/* The moments that are kept by sampling, isolation among them. A cluster has as many threads as its tier says.
 *
 * The tallies are integers, so atomics may add them in any order: a cluster's energies count in a unit that is 2^-62 of
 * the power of two above the sum of their magnitudes.
 */
#ifndef CP_MOMENTS_LAYERS_H
#define CP_MOMENTS_LAYERS_H

#include "moments/rim.h"

enum { LAYER_THREADS = 256, LAYER_LANES = 8 };

typedef struct layer_tallies {
    uint32_t low[LAYER_WINDOW], high[LAYER_WINDOW]; /* of the energy; a GPU has no fast 64-bit atomics here */
    uint32_t largest[LAYER_WINDOW];                 /* the bits of a float */
    uint32_t members[LAYER_WINDOW];
    uint32_t around[2][LAYER_WINDOW]; /* see rim_count */
    uint32_t unused[LAYER_LANES];     /* moves the next team's to other banks of shared memory */
} layer_tallies;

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

/* For the CPU: fetches what is read for later members. */
CP_DEVICE void layers_prefetch(const moments_state *self, const moment_members *of, const uint32_t *owners,
                               uint32_t i) {
    const uint32_t cell = of->cell[i + 24], row = of->finder.identity ? cell : 0;
    CP_PREFETCH(&self->traits[cell]);
    CP_PREFETCH(&of->cells.energy[row]);
    if (self->wants_isolation) {
        cp_prefetch_links(self->rim_rules, of->cell[i + 12], cell);
        if (owners)
            CP_PREFETCH(&owners[cell]);
    }
}

/* Tallies the samplings from `base` on, and returns a bit for each that has members. */
CP_DEVICE uint32_t layers_tally(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                                uint32_t base, double scale, layer_tallies *tallies) {
    const uint32_t *const owners = moment_owners_read(event, self->owners).member;
    const cp_cell_finder finder = moment_find_owners(self, event, of->finder);
    uint32_t present = 0;
    CP_FOR_RANKS (team, s, LAYER_WINDOW)
        tallies->low[s] = tallies->high[s] = tallies->largest[s] = tallies->members[s] = tallies->around[0][s] =
            tallies->around[1][s] = 0;
    cp_barrier(team);
    CP_FOR_RANKS (team, i, of->count) {
        if (CP_SERIAL && i + 24 < of->following)
            layers_prefetch(self, of, finder.identity ? owners : NULL, i);
        const uint32_t s = (self->traits[of->cell[i]] >> 8) - base;
        const float energy = of->cells.energy[cp_cell_row(of->finder, of->cell[i])], weight = of->weight[i];
        if (self->wants_isolation)
            rim_count(self, of, finder, owners, i, base, tallies->around);
        if (s >= LAYER_WINDOW)
            continue;
        present |= 1u << s;
        cp_atomic_add(&tallies->members[s], 1);
        const uint64_t units = (uint64_t)(int64_t)((double)weight * (double)energy * scale);
        const uint32_t carry = cp_atomic_add(&tallies->low[s], (uint32_t)units) > ~(uint32_t)units;
        cp_atomic_add(&tallies->high[s], (uint32_t)(units >> 32) + carry);
        cp_atomic_max(&tallies->largest[s], cp_float_bits((float)moment_positive(moment_energy(self, weight, energy))));
    }
    cp_barrier(team);
    return cp_team_or(team, present);
}

/* An `idle` team only keeps in step. */
CP_DEVICE void layers_of_cluster(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                                 uint32_t cluster, bool idle, layer_tallies *tallies) {
    moment_members members = moment_members_of(self, event, finder, cluster);
    members.count = idle ? 0 : members.count;
    const moment_sums_const sums = moment_sums_read(event, self->sums);
    const moment_columns out = moment_columns_write(event, self->columns);
    const uint64_t exponent = (cp_double_bits(cp_max(sums.magnitude[cluster], 1e-100)) >> 52) - 61;
    const double unit = cp_bits_double(exponent << 52), scale = cp_bits_double((2046 - exponent) << 52),
                 positive = sums.positive[cluster];
    uint64_t isolated = 0, rimmed = 0, core = 0;
    for (uint32_t base = 0; base < self->samplings; base += LAYER_WINDOW) {
        uint32_t present = layers_tally(self, event, team, &members, base, scale, tallies);
        const uint32_t left = idle ? 0 : self->samplings - base,
                       width = left < LAYER_WINDOW ? left : (uint32_t)LAYER_WINDOW;
        const size_t first = (size_t)cluster * self->samplings + base;
        CP_FOR_RANKS (team, s, out.ncell_sampling ? width : 0)
            out.ncell_sampling[first + s] = tallies->members[s];
        CP_FOR_RANKS (team, s, out.energy_sampling ? width : 0)
            out.energy_sampling[first + s] = (float)(layers_energy(tallies, s) * unit);
        for (present &= layers_share(team); present; present &= present - 1) {
            const uint32_t s = cp_count_bits(~present & (present - 1)), vacant = tallies->around[1][s],
                           rim = tallies->around[0][s] + vacant;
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
    CP_FOR_RANKS (team, k, idle ? 0 : 2) /* side by side */
        moment_put(
            k ? out.eng_frac_core : out.isolation, cluster,
            moment_ratio(k ? (double)core * unit : (double)isolated, k || !(positive > 0) ? positive : (double)rimmed));
}

CP_DEVICE void layers_of_event(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    CP_SHARED(team, layer_tallies, tallies, CP_SERIAL ? 1 : LAYER_THREADS / LAYER_LANES);
    const moment_ranges_const ranges = moment_ranges_read(event, self->ranges);
    const cp_team warp = cp_reversed(cp_split(team, 32)), lanes = cp_in_step(cp_split(warp, LAYER_LANES));
    const uint32_t count = cp_rows(event, self->clusters), parts = warp.size / lanes.size;
    const uint32_t by_teams = ranges.queued[TIER_TEAM], by_warps = ranges.queued[TIER_WARP];
    CP_FOR_TEAMS (team, i, by_teams)
        layers_of_cluster(self, event, team, finder, moment_queued(ranges, i), false, tallies);
    layer_tallies *const own = tallies + team.rank / warp.size * parts;
    CP_FOR_TEAMS (warp, task, CP_SERIAL ? 0 : by_warps + (count - by_teams - by_warps + parts - 1) / parts) {
        const uint32_t i = by_teams + by_warps + (task - by_warps) * parts + cp_place_in_warp(lanes);
        if (task < by_warps)
            layers_of_cluster(self, event, warp, finder, moment_queued(ranges, by_teams + task), false, own);
        else
            layers_of_cluster(self, event, lanes, finder, moment_queued(ranges, i < count ? i : 0), i >= count,
                              own + cp_place_in_warp(lanes));
    }
}

CP_KERNEL_AS(moments_layers, moments_state, CP_SHAPE_WIDE, LAYER_THREADS, 4) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->cells), layers_of_event(self, event, team, finder));
}

#endif
