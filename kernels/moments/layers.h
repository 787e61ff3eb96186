/* The moments that are kept by sampling, isolation among them. A warp takes a small cluster, and a block a large one.
 *
 * The tallies are integers, so atomics may add them in any order: a cluster's energies count in a unit that is 2^-62 of
 * the power of two above the sum of their magnitudes.
 */
#ifndef CP_MOMENTS_LAYERS_H
#define CP_MOMENTS_LAYERS_H

#include "moments/sums.h"

/* Samplings that are tallied in one pass, the largest cluster that a warp takes, and the sizes of the sets. */
enum { LAYER_WINDOW = 32, LAYER_SMALL = 48, LAYER_THREADS = 256, LAYER_WARP_BITS = 9, LAYER_TEAM_BITS = 12 };

typedef struct layer_tallies {
    uint64_t energy[LAYER_WINDOW], largest[LAYER_WINDOW];
    uint32_t members[LAYER_WINDOW], rim[LAYER_WINDOW], unowned[LAYER_WINDOW];
} layer_tallies;

/* Collects the cells to which the cluster's own cells link within their layer. False if the set is full. */
CP_DEVICE bool layers_surround(const moments_state *self, cp_team team, const moment_members *of,
                               const uint32_t *owners, cp_set *around) {
    const cp_links links = self->side_links;
    CP_FOR_RANKS (team, i, of->count) {
        const uint32_t cell = of->cell[i];
        if (CP_SERIAL && i + 24 < of->following) {
            CP_PREFETCH(&links.span[of->cell[i + 24]]);
            CP_PREFETCH(&owners[of->finder.identity ? of->cell[i + 24] : 0]);
        }
        if (owners[cp_cell_row(of->finder, cell)] == of->first + i)
            CP_FOR_LINKS (cp_split(team, 1), links, cell, other)
                cp_set_add(around, other);
    }
    return cp_set_size(team, around) != CP_NONE;
}

/* Tallies the samplings from `base` on, and returns a bit for each that has members. */
CP_DEVICE uint32_t layers_tally(const moments_state *self, cp_team team, const moment_members *of,
                                const uint32_t *owners, const cp_set *around, uint32_t base, double scale,
                                layer_tallies *tallies) {
    uint32_t present = 0;
    CP_FOR_RANKS (team, s, LAYER_WINDOW) {
        tallies->energy[s] = tallies->largest[s] = 0;
        tallies->members[s] = tallies->rim[s] = tallies->unowned[s] = 0;
    }
    CP_FOR_RANKS (team, place, cp_set_size(team, around)) {
        const uint32_t cell = cp_set_key(around, place), row = cp_cell_row(of->finder, cell),
                       s = self->sampling[cell] - base;
        const uint32_t owner = !of->finder.identity && row == CP_NONE ? CP_NONE : owners[row];
        if (s < LAYER_WINDOW) {
            cp_atomic_add(&tallies->rim[s], owner - of->first >= of->count);
            cp_atomic_add(&tallies->unowned[s], owner == CP_NONE);
        }
    }
    CP_FOR_RANKS (team, i, of->count) {
        const uint32_t s = self->sampling[of->cell[i]] - base;
        const float energy = of->cells.energy[cp_cell_row(of->finder, of->cell[i])];
        if (s >= LAYER_WINDOW)
            continue;
        present |= 1u << s;
        cp_atomic_add(&tallies->members[s], 1);
        cp_atomic_add64(&tallies->energy[s], (uint64_t)(int64_t)((double)of->weight[i] * (double)energy * scale));
        cp_atomic_max64(&tallies->largest[s],
                        (uint64_t)(int64_t)cp_max(moment_energy(self, of->weight[i], energy) * scale, 0));
    }
    cp_barrier(team);
    return cp_team_or(team, present);
}

/* False if the event has to run again for a larger pool. */
CP_DEVICE bool layers_of_cluster(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                                 uint32_t cluster, cp_set around, layer_tallies *tallies) {
    const moment_members of = moment_members_of(self, event, finder, cluster);
    const moment_sums_const sums = moment_sums_read(event, self->sums);
    const uint32_t *const owners = moment_owners_read(event, self->owners).member;
    while (self->wants_isolation && !layers_surround(self, team, &of, owners, &around))
        if (!cp_set_enlarge(team, &around, event, self->pool))
            return false;
    const moment_columns out = moment_columns_write(event, self->columns);
    const union {
        uint64_t bits;
        double value;
    } power = {(moment_bits(cp_max(sums.magnitude[cluster], 1e-100)) >> 52) << 52};
    const double unit = power.value * 0x1p-61, positive = sums.positive[cluster];
    double isolated = 0, rimmed = 0, core = 0;
    for (uint32_t base = 0; base < self->samplings; base += LAYER_WINDOW) {
        uint32_t present = layers_tally(self, team, &of, owners, &around, base, 1 / unit, tallies);
        const uint32_t width = self->samplings - base < LAYER_WINDOW ? self->samplings - base : (uint32_t)LAYER_WINDOW;
        const size_t first = (size_t)cluster * self->samplings + base;
        CP_FOR_RANKS (team, s, out.ncell_sampling ? width : 0)
            out.ncell_sampling[first + s] = tallies->members[s];
        CP_FOR_RANKS (team, s, out.energy_sampling ? width : 0)
            out.energy_sampling[first + s] = (float)((double)(int64_t)tallies->energy[s] * unit);
        for (; present && team.rank == 0; present &= present - 1) {
            const uint32_t s = cp_count_bits(~present & (present - 1));
            const double energy = tallies->rim[s] ? cp_max((double)(int64_t)tallies->energy[s], 0) : 0;
            isolated += energy * moment_ratio(tallies->unowned[s], tallies->rim[s]);
            rimmed += energy;
            core += (double)(int64_t)tallies->largest[s] * unit;
        }
        cp_barrier(team);
    }
    if (team.rank == 0) {
        moment_put(out.isolation, cluster, positive > 0 ? moment_ratio(isolated, rimmed) : 0);
        moment_put(out.eng_frac_core, cluster, moment_ratio(core, positive));
    }
    cp_set_clear(team, &around);
    return true;
}

CP_DEVICE void layers_of_event(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    enum { WARPS = CP_SERIAL ? 1 : LAYER_THREADS / 32 };
    CP_SHARED(team, uint32_t, words, CP_SET_WORDS(LAYER_TEAM_BITS) + WARPS);
    CP_SHARED(team, layer_tallies, tallies, WARPS);
    const uint32_t *const first = moment_ranges_read(event, self->ranges).first, count = cp_rows(event, self->clusters);
    cp_set home = {NULL, NULL, NULL, 0, 0};
    CP_FOR_TEAMS (team, cluster, count) {
        if (!CP_SERIAL && first[cluster + 1] - first[cluster] <= LAYER_SMALL)
            continue;
        if (!home.slots)
            home = cp_set_open(team, words, LAYER_TEAM_BITS);
        if (!layers_of_cluster(self, event, team, finder, cluster, home, tallies))
            return;
    }
    const cp_team warp = cp_reversed(cp_split(team, 32));
    if (CP_SERIAL || warp.index >= count)
        return;
    const size_t own = team.rank / warp.size;
    home = cp_set_open(warp, words + own * CP_SET_WORDS(LAYER_WARP_BITS), LAYER_WARP_BITS);
    CP_FOR_TEAMS (warp, cluster, count)
        if (first[cluster + 1] - first[cluster] <= LAYER_SMALL &&
            !layers_of_cluster(self, event, warp, finder, cluster, home, tallies + own))
            return;
}

CP_KERNEL_AS(moments_layers, moments_state, CP_SHAPE_WIDE, LAYER_THREADS, 4) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->cells), layers_of_event(self, event, team, finder));
}

#endif
