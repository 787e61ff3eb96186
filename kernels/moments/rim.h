/* The rim of a cluster: the other cells to which its own cells link within their layer. A team counts each when it
 * first enters a hash table. */
#ifndef CP_MOMENTS_RIM_H
#define CP_MOMENTS_RIM_H

#include "moments/state.h"

/* Samplings that are tallied in one pass, and the probes after which a table counts as full. */
enum { LAYER_WINDOW = 32, RIM_PROBES = 64, LAYER_WARP_BITS = 9, LAYER_TEAM_BITS = 12 };

/* The lanes that share the side links of a cell, of which most have eight. */
enum { RIM_LANES = 2 };

typedef struct layer_tallies {
    uint32_t low[LAYER_WINDOW], high[LAYER_WINDOW]; /* of the energy; a GPU has no fast 64-bit atomics here */
    uint32_t largest[LAYER_WINDOW];                 /* the bits of a float */
    uint32_t members[LAYER_WINDOW];
    uint32_t around[2][LAYER_WINDOW]; /* cells of another cluster, and of none */
} layer_tallies;

typedef struct rim_table {
    uint32_t *slots;
    uint32_t bits;
} rim_table;

/* For the CPU: fetches what is read for a later member. */
CP_DEVICE void rim_prefetch(const moments_state *self, const moment_members *of, const uint32_t *owners, uint32_t i) {
    if (CP_SERIAL && i + 24 < of->following) {
        const uint32_t cell = of->cell[i + 24], row = of->finder.identity ? cell : 0;
        cp_prefetch_links(self->side_links, of->cell[i + 12], cell);
        CP_PREFETCH(&self->traits[cell]);
        CP_PREFETCH(&of->cells.energy[row]);
        CP_PREFETCH(&owners[row]);
    }
}

/* Enters the cells that are not CP_NONE, and returns a bit for each that is new; or CP_NONE if the table is full. */
CP_DEVICE uint32_t rim_enter(rim_table table, const uint32_t cells[CP_AT_ONCE]) {
    uint32_t slot[CP_AT_ONCE], found[CP_AT_ONCE], pending = 0, fresh = 0;
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
        slot[k] = cells[k] * 0x9E3779B1u >> (32 - table.bits);
        found[k] = CP_SERIAL || cells[k] != CP_NONE ? cp_atomic_cas(&table.slots[slot[k]], CP_NONE, cells[k]) : 0;
    }
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
        pending |= (uint32_t)((cells[k] != CP_NONE) & (found[k] != CP_NONE) & (found[k] != cells[k])) << k;
        fresh |= (uint32_t)(found[k] == CP_NONE) << k;
    }
    for (uint32_t probes = 1; __builtin_expect(pending, 0); probes++) {
        uint32_t cell = cells[0];
        const uint32_t bit = pending & (0 - pending);
        CP_UNROLL
        for (uint32_t k = 1; k < CP_AT_ONCE; k++)
            cell = bit == 1u << k ? cells[k] : cell;
        const uint32_t next = ((cell * 0x9E3779B1u >> (32 - table.bits)) + probes) & ((1u << table.bits) - 1);
        const uint32_t there = cp_atomic_cas(&table.slots[next], CP_NONE, cell);
        fresh |= there == CP_NONE ? bit : 0;
        if (there == CP_NONE || there == cell) {
            pending ^= bit;
            probes = 0;
        } else if (probes == RIM_PROBES) {
            fresh = CP_NONE;
            pending = 0;
        }
    }
    return fresh;
}

/* Counts the cells to which an owned one links. False if the table is full. */
CP_DEVICE bool rim_count_links(const moments_state *self, cp_team lanes, const moment_members *of,
                               const uint32_t *owners, rim_table table, uint32_t cell, uint32_t base,
                               layer_tallies *tallies) {
    const cp_cell_finder every = {NULL, NULL, 0, true}; /* gives cells, with a hit or not */
    bool fits = true;
    CP_FOR_LINKED_ROWS (lanes, self->side_links, every, cell, others) {
        uint32_t owner[CP_AT_ONCE], sampling[CP_AT_ONCE], wanted[CP_AT_ONCE];
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            const uint32_t other = cp_is_row(every, others[k]) ? others[k] : cell, row = cp_cell_row(of->finder, other);
            owner[k] = of->finder.identity || row != CP_NONE ? owners[row] : CP_NONE;
            sampling[k] = (self->traits[other] >> 8) - base;
        }
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            wanted[k] =
                CP_SERIAL || (owner[k] - of->first >= of->count && sampling[k] < LAYER_WINDOW) ? others[k] : CP_NONE;
        const uint32_t fresh = rim_enter(table, wanted);
        fits &= fresh != CP_NONE;
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            if ((CP_SERIAL || fresh >> k & 1) && sampling[k] < LAYER_WINDOW)
                cp_atomic_add(&tallies->around[owner[k] == CP_NONE][sampling[k]],
                              CP_SERIAL ? fresh & (owner[k] - of->first >= of->count) : 1);
    }
    return fits;
}

/* Counts the rim in the samplings from `base` on. False if the table is too small. */
CP_DEVICE bool rim_count_in(const moments_state *self, cp_team team, const moment_members *of, const uint32_t *owners,
                            rim_table table, uint32_t base, layer_tallies *tallies) {
    bool fits = true;
    CP_FOR_RANKS (team, four, 1u << (table.bits - 2)) {
        CP_UNROLL
        for (uint32_t k = 0; k < 4; k++)
            table.slots[(CP_SERIAL ? 4 * four + k : four + (k << (table.bits - 2)))] = CP_NONE;
    }
    CP_FOR_RANKS (team, s, LAYER_WINDOW)
        tallies->around[0][s] = tallies->around[1][s] = 0;
    cp_barrier(team);
    team.index = 0;
    team.count = 1;
    const cp_team lanes = cp_split(team, RIM_LANES);
    CP_FOR_TEAMS (lanes, i, of->count) {
        const uint32_t cell = of->cell[i];
        rim_prefetch(self, of, owners, i);
        if (!CP_SERIAL) {
            CP_PREFETCH(&self->side_links.span[cell]);
            CP_PREFETCH(&of->cells.energy[cp_cell_row(of->finder, cell)]);
        }
        if (fits && owners[cp_cell_row(of->finder, cell)] == of->first + i)
            fits = rim_count_links(self, lanes, of, owners, table, cell, base, tallies);
    }
    return !cp_team_or(team, !fits);
}

/* The same in as much of `home` as the cluster should need, and else in ever larger tables from the pool. False if the
 * event has to run again for a larger pool. */
CP_DEVICE bool rim_count(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                         rim_table home, uint32_t base, layer_tallies *tallies) {
    const uint32_t *const owners = moment_owners_read(event, self->owners).member;
    rim_table table = {home.slots, CP_SERIAL ? 7 : LAYER_WARP_BITS};
    while (table.bits < home.bits && 1u << table.bits < 16 * of->count)
        table.bits++;
    if (rim_count_in(self, team, of, owners, table, base, tallies))
        return true;
    do {
        table.bits += 2;
        uint32_t first = 0;
        if (team.rank == 0)
            first = cp_add_rows(event, self->pool, table.bits < 30 ? 1u << table.bits : CP_MAX_ROWS + 1);
        if ((first = (uint32_t)cp_team_broadcast(team, first, 0)) == CP_NONE)
            return false;
        table.slots = cp_pool_write(event, self->pool).word + first;
    } while (!rim_count_in(self, team, of, owners, table, base, tallies));
    return true;
}

#endif
