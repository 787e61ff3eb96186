/* Cuts each cluster into chunks of one block of sum.h, and gathers a chunk's members. So no team waits for a large
 * cluster, and the CPU fills its vectors. */
#ifndef CP_MOMENTS_CHUNKS_H
#define CP_MOMENTS_CHUNKS_H

#include "moments/state.h"

#ifdef __CUDACC__
enum { CHUNK_THREADS = CP_SUM_LANES };
#else
enum { CHUNK_THREADS = 1 };
#endif
/* What one thread holds. Its item j is member `rank + j * CHUNK_THREADS` of the chunk. */
enum { CHUNK_LANES = CP_SUM_LANES / CHUNK_THREADS, CHUNK_ITEMS = CP_SUM_BLOCK / CHUNK_THREADS };

/* Finds each cluster's members, checks that they have hits, and clears the owners. */
CP_KERNEL(moments_index, moments_state) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cell_finder finder = cp_find_cells(event, self->cells);
    uint32_t *const owners = moment_owners_write(event, self->owners).member;
    CP_FOR (team, row, self->wants_isolation ? moment_find_owners(self, event, finder).rows : 0)
        owners[row] = CP_NONE;
    cp_member_ranges(team, members, cp_rows(event, self->clusters), moment_ranges_write(event, self->ranges).first);
    CP_FOR (team, m, finder.identity ? 0 : members.rows)
        if (cp_cell_row(finder, members.cell[m]) == CP_NONE)
            cp_raise(event, MOMENTS_NO_HIT, members.cell[m]);
}

/* A row's owner is its member of the largest weight, and of equals the first. */
CP_DEVICE void moments_claim_rows(const moments_state *self, cp_event event, cp_team team) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cell_finder finder = moment_find_owners(self, event, cp_find_cells(event, self->cells));
    uint32_t *const owners = moment_owners_write(event, self->owners).member;
    CP_FOR_TILES (team, tile, members.rows) {
        uint32_t row[CP_TILE], seen[CP_TILE];
        CP_FOR_TILE (tile, k, m)
            row[k] = members.cell[m];
        CP_FOR_TILE (tile, k, m)
            row[k] = cp_cell_row(finder, row[k]);
        CP_FOR_TILE (tile, k, m)
            seen[k] = cp_atomic_cas(&owners[row[k]], CP_NONE, (uint32_t)m);
        CP_FOR_TILE (tile, k, m) {
            if (CP_SERIAL && seen[k] != CP_NONE)
                seen[k] = owners[row[k]];
            while (seen[k] != CP_NONE &&
                   (members.weight[m] > members.weight[seen[k]] ||
                    (members.weight[m] == members.weight[seen[k]] && m < seen[k])) &&
                   !cp_replace(&owners[row[k]], &seen[k], (uint32_t)m)) {
            }
        }
    }
}

/* Cuts the clusters into chunks, queues them by size, and gives the rows their owners. */
CP_KERNEL(moments_plan, moments_state) {
    const moment_ranges ranges = moment_ranges_write(event, self->ranges);
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    uint32_t *const spans = moment_chunks_write(event, self->chunks).span;
    CP_FOR (cp_reversed(team), cluster, clusters.rows) {
        const uint32_t first = ranges.first[cluster], size = ranges.first[cluster + 1] - first,
                       seed = clusters.seed_cell[cluster];
        const uint32_t chunk = cp_add_rows(event, self->chunks, (size + CP_SUM_BLOCK - 1) / CP_SUM_BLOCK);
        ranges.chunk[cluster] = chunk;
        for (uint32_t done = 0; chunk != CP_NONE && done < size; done += CP_SUM_BLOCK) {
            uint32_t *const span = spans + 3 * (size_t)(chunk + done / CP_SUM_BLOCK);
            span[0] = first + done;
            span[1] = size - done < CP_SUM_BLOCK ? size - done : (uint32_t)CP_SUM_BLOCK;
            span[2] = seed;
        }
        const uint32_t own = (size >= self->tier_start[TIER_WARP]) + (size >= self->tier_start[TIER_TEAM]);
        CP_UNROLL
        for (uint32_t tier = 0; tier < TIERS; tier++) /* so that a warp shares each atomic */
            if (tier == own)
                ranges.queue[TIERS * (size_t)cp_atomic_add(&ranges.queued[tier], 1) + tier] = cluster;
    }
    if (self->wants_isolation)
        moments_claim_rows(self, event, team);
}

/* A chunk's members, gathered. Those past its end are copies of its last, without energy or noise. */
typedef struct chunk_items {
    double e[CHUNK_ITEMS], inverse_distance[CHUNK_ITEMS];
    float x[CHUNK_ITEMS], y[CHUNK_ITEMS], z[CHUNK_ITEMS], volume[CHUNK_ITEMS], eta[CHUNK_ITEMS], phi[CHUNK_ITEMS];
    float sigma[CHUNK_ITEMS];
    uint32_t cell[CHUNK_ITEMS], row[CHUNK_ITEMS];
    uint32_t traits[CHUNK_ITEMS]; /* sampling << 16 | roles << 8 | flags */
} chunk_items;

/* Whether item j can be among the first `count` members. A GPU thread takes all its items, so that their loads overlap.
 */
CP_DEVICE uint32_t chunk_items_in(uint32_t count) {
    return CHUNK_THREADS > 1 ? (uint32_t)CHUNK_ITEMS : (count + CP_SUM_LANES - 1) / CP_SUM_LANES * CP_SUM_LANES;
}

#ifdef __CUDACC__
#define CHUNK_UNROLL CP_UNROLL
#else
#define CHUNK_UNROLL
#endif
#define CHUNK_FOR_ITEMS(j, count) \
    CHUNK_UNROLL                  \
    for (uint32_t j = 0; (j) < chunk_items_in(count); (j)++)

enum { CHUNK_HAS_PULSE = ROLE_TILE << 8 | CP_HIT_TIMED | CP_HIT_BAD };

/* For the CPU: fetches what is gathered for a later member. One at a time is faster than a chunk at once. */
CP_DEVICE void chunk_prefetch(const moments_state *self, cp_cells_const cells, cp_cell_finder finder, size_t cell) {
    CP_PREFETCH(&self->cell[cell]);
    CP_PREFETCH(&self->traits[cell]);
    if (self->wants_noise)
        CP_PREFETCH(&self->noise.sigma.value[cell]);
    if (finder.identity) {
        CP_PREFETCH(&cells.energy[cell]);
        CP_PREFETCH(&cells.gain[cell]);
        CP_PREFETCH(&cells.flags[cell]);
    }
}

CP_DEVICE void chunk_gather(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                            uint32_t first, uint32_t count, chunk_items *items) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cells_const cells = cp_cells_read(event, self->cells.table);
    float weight[CHUNK_ITEMS], energy[CHUNK_ITEMS];
    uint32_t gain[CHUNK_ITEMS];
    CHUNK_FOR_ITEMS (j, count) {
        const uint32_t i = team.rank + j * CHUNK_THREADS, m = first + (i < count ? i : count - 1);
        items->row[j] = items->cell[j] = members.cell[m];
        weight[j] = members.weight[m] * (float)(i < count);
    }
    cp_cells_to_rows(finder, items->row, chunk_items_in(count));
    CHUNK_FOR_ITEMS (j, count) {
        if (CP_SERIAL && first + j + 2 * CP_SUM_BLOCK < members.rows)
            chunk_prefetch(self, cells, finder, members.cell[first + j + 2 * CP_SUM_BLOCK]);
        const moment_cell at = self->cell[items->cell[j]];
        energy[j] = cells.energy[items->row[j]];
        gain[j] = cells.gain[items->row[j]];
        items->traits[j] = (uint32_t)self->traits[items->cell[j]] << 8 | cells.flags[items->row[j]];
        items->x[j] = at.x;
        items->y[j] = at.y;
        items->z[j] = at.z;
        items->volume[j] = at.volume;
        items->eta[j] = at.eta;
        items->phi[j] = at.phi;
        items->inverse_distance[j] = at.inverse_distance;
    }
    if (self->noise.plain) {
        CHUNK_FOR_ITEMS (j, count)
            items->sigma[j] = cp_gain_value(self->noise.sigma, items->cell[j], gain[j]);
    } else {
        CHUNK_FOR_ITEMS (j, count)
            items->sigma[j] =
                self->wants_noise ? cp_noise_of(&self->noise, event, items->cell[j], gain[j], energy[j]) : 0;
    }
    CHUNK_FOR_ITEMS (j, count) {
        const uint32_t real = 0 - (uint32_t)(team.rank + j * CHUNK_THREADS < count),
                       pulse = items->traits[j] & CHUNK_HAS_PULSE;
        items->e[j] = moment_energy(self, weight[j], energy[j]);
        items->sigma[j] = cp_bits_float(cp_float_bits(items->sigma[j]) & real);
        CP_PREFETCH(&cells.time[pulse ? items->row[j] : 0]);
        CP_PREFETCH(&cells.quality[pulse ? items->row[j] : 0]);
    }
}

#endif
