/* The pass over the members. A cluster is cut into chunks of one block of sum.h, and 8 lanes sum each chunk in that
 * header's order. totals.h then adds the chunks. So no team waits for a large cluster, and the CPU fills its vectors.
 */
#ifndef CP_MOMENTS_SUMS_H
#define CP_MOMENTS_SUMS_H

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
    CP_FOR (team, row, self->wants_isolation ? finder.rows : 0)
        owners[row] = CP_NONE;
    cp_member_ranges(team, members, cp_rows(event, self->clusters), moment_ranges_write(event, self->ranges).first);
    CP_FOR (team, m, finder.identity ? 0 : members.rows)
        if (cp_cell_row(finder, members.cell[m]) == CP_NONE)
            cp_raise(event, MOMENTS_NO_HIT, members.cell[m]);
}

/* A thread for each member: a row's owner is its member of the largest weight, and of equals the first. */
CP_DEVICE void moments_claim_rows(const moments_state *self, cp_event event, cp_team team) {
    const cp_members_const members = cp_members_read(event, self->members);
    const cp_cell_finder finder = cp_find_cells(event, self->cells);
    uint32_t *const owners = moment_owners_write(event, self->owners).member;
    CP_FOR (team, m, members.rows) {
        uint32_t *const owner = &owners[cp_cell_row(finder, members.cell[m])];
        uint32_t seen = CP_SERIAL ? *owner : CP_NONE;
        while ((seen == CP_NONE || members.weight[m] > members.weight[seen] ||
                (members.weight[m] == members.weight[seen] && m < seen)) &&
               !cp_replace(owner, &seen, m)) {
        }
    }
}

/* Cuts the clusters into chunks, lists the large ones, and gives the rows their owners. */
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
        if (CP_SERIAL || size > MOMENTS_WARP_CLUSTER)
            ranges.large[cp_count_up(ranges.large_count, 0)] = cluster;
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

/* For the CPU: fetches what is gathered for a later member. One at a time, since a burst of these is partly lost. */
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
    if (!finder.identity) {
        CHUNK_FOR_ITEMS (j, count)
            items->row[j] = cp_cell_row(finder, items->cell[j]);
    }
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

/* Adds the lanes of `count` sums, a multiple of 8, and stores the first `kept`. On a GPU each step halves what a lane
 * holds. */
CP_DEVICE void chunk_fold(CP_UNUSED cp_team team, double (*lanes)[CHUNK_LANES], uint32_t count, double *sums,
                          uint32_t kept) {
#ifdef __CUDACC__
    CP_UNROLL
    for (uint32_t step = 1; step < CP_SUM_LANES; step *= 2) {
        CP_UNROLL
        for (uint32_t k = 0; k < count / (2 * step); k++) {
            const double even = lanes[2 * k][0], odd = lanes[2 * k + 1][0];
            lanes[k][0] = (team.rank & step ? odd : even) +
                          __shfl_xor_sync(cp_lane_mask(team), team.rank & step ? even : odd, step);
        }
    }
    CP_UNROLL
    for (uint32_t k = 0; k < count / CP_SUM_LANES; k++)
        if (CP_SUM_LANES * k + team.rank < kept)
            sums[CP_SUM_LANES * k + team.rank] = lanes[k][0];
#else
    typedef double four __attribute__((vector_size(32), aligned(8), may_alias));
    for (uint32_t k = 0; k < count && k < kept; k += 4) {
        const four *const v = (const four *)lanes[k]; /* the halves of four sums */
        four half[2];
        CP_UNROLL
        for (uint32_t h = 0; h < 2; h++) {
            const four a = v[h], b = v[2 + h], c = v[4 + h], d = v[6 + h];
            const four ab = (four){a[0], b[0], a[2], b[2]} + (four){a[1], b[1], a[3], b[3]};
            const four cd = (four){c[0], d[0], c[2], d[2]} + (four){c[1], d[1], c[3], d[3]};
            half[h] = (four){ab[0], ab[1], cd[0], cd[1]} + (four){ab[2], ab[3], cd[2], cd[3]};
        }
        const four total = half[0] + half[1];
        for (uint32_t i = 0; i < 4 && k + i < kept; i++)
            sums[k + i] = total[i];
    }
#endif
}

/* Adds item j to lane l of the sums that every member enters. Positions count from the seed, which keeps the
 * cancellation in the second moments far below the 1e-6 mm^2 at which a cluster counts as flat. */
CP_DEVICE void chunk_add(double (*sum)[CHUNK_LANES], uint32_t l, const chunk_items *items, uint32_t j,
                         const double seed[4], const double origin[3]) {
    const double e = cp_max(items->e[j], 0), sigma = (double)items->sigma[j], volume = (double)items->volume[j];
    const double x[3] = {(double)items->x[j], (double)items->y[j], (double)items->z[j]};
    const double d[3] = {x[0] - seed[0], x[1] - seed[1], x[2] - seed[2]};
    const double solid = volume > 0 ? e : 0, density = solid / (volume > 0 ? volume : 1);
    sum[SUM_E][l] += e;
    sum[SUM_E2][l] += e * e;
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        sum[SUM_E_D + k][l] += e * d[k];
        sum[SUM_E2_D + k][l] += e * e * d[k];
        sum[SUM_MOMENTUM + k][l] += e * items->inverse_distance[j] * (x[k] - origin[k]);
    }
    CP_UNROLL
    for (uint32_t k = 0; k < 6; k++) {
        sum[SUM_E_DD + k][l] += e * d[moment_left(k)] * d[moment_right(k)];
        sum[SUM_E2_DD + k][l] += e * e * d[moment_left(k)] * d[moment_right(k)];
    }
    sum[SUM_POSITIVES][l] += e > 0 ? 1.0 : 0.0;
    sum[SUM_MAGNITUDE][l] += cp_abs(items->e[j]);
    sum[SUM_ETA][l] += e * (double)items->eta[j];
    sum[SUM_PHI][l] += e * cp_delta_phi((double)items->phi[j], seed[3]);
    sum[SUM_EM][l] += e * (double)(int32_t)(items->traits[j] >> 8 & ROLE_EM);
    sum[SUM_SOLID][l] += solid;
    sum[SUM_DENSITY][l] += e * density;
    sum[SUM_DENSITY2][l] += e * density * density;
    sum[SUM_VARIANCE][l] += sigma * sigma;
}

/* Adds a member to lane l of the sums of times, qualities and bad cells, which count from SUM_PULSES. */
CP_DEVICE void chunk_add_pulse(const moments_state *self, double (*sum)[CHUNK_LANES], uint32_t l, cp_cells_const cells,
                               uint32_t row, double e, uint32_t traits) {
    const uint32_t quality = cells.quality[row], worse = quality >> 8 > (quality & 255) ? quality >> 8 : quality & 255;
    const double time = (double)cells.time[row];
    if (traits & CP_HIT_TIMED && !(traits >> 8 & ROLE_UNTIMED)) {
        sum[PULSE_TIMED][l] += e * e;
        sum[PULSE_TIME][l] += e * e * time;
        sum[PULSE_TIME2][l] += e * e * time * time;
    }
    if (traits & CP_HIT_BAD) {
        sum[PULSE_BAD][l] += 1;
        sum[PULSE_BAD_E][l] += e;
        sum[PULSE_CORRECTED][l] += cells.energy[row] != 0;
    } else if (!(traits >> 8 & ROLE_TILE)) {
        sum[PULSE_LAR][l] += e * e;
        sum[PULSE_LAR_Q][l] += e * e * quality;
        sum[PULSE_POOR][l] += quality > self->bad_quality ? e : 0;
    } else if (worse != 255) {
        sum[PULSE_TILE][l] += e * e;
        sum[PULSE_TILE_Q][l] += e * e * worse;
    }
}

CP_DEVICE uint32_t chunk_tie(const chunk_items *items, const uint64_t *significance, size_t j) {
    return 2 * (items->traits[j] >> 16) + !(significance[j] >> 63);
}

/* chunk_leaders for a thread that has the whole chunk. An energy is the product of two floats, so the five lowest bits
 * of its mantissa are free to hold the item, and the leaders follow from maxima alone. */
CP_DEVICE moment_leaders chunk_leaders_alone(const chunk_items *items, const uint64_t *significance, uint32_t count) {
    int64_t first = 0, second = 0;
    uint64_t most = 0;
    uint32_t tie = 0;
    for (int64_t j = 0; j < count; j++) {
        const int64_t key = (int64_t)cp_double_bits(items->e[j]) | j, lesser = key < first ? key : first;
        second = lesser > second ? lesser : second;
        first = key > first ? key : first;
        most = significance[j] << 1 > most ? significance[j] << 1 : most;
    }
    for (size_t j = 0; j < count; j++)
        if (significance[j] << 1 == most && chunk_tie(items, significance, j) > tie)
            tie = chunk_tie(items, significance, j);
    const moment_leaders leaders = {
        {(uint64_t)first / CP_SUM_BLOCK * CP_SUM_BLOCK, (uint64_t)second / CP_SUM_BLOCK * CP_SUM_BLOCK},
        most >> 1,
        {items->cell[(uint64_t)first % CP_SUM_BLOCK], items->cell[(uint64_t)second % CP_SUM_BLOCK]},
        tie};
    return leaders;
}

/* Finds the chunk's two leading members and its most significant one. */
CP_DEVICE moment_leaders chunk_leaders(cp_team team, const chunk_items *items, uint32_t count) {
    moment_leaders own = {{0, 0}, 0, {0, 0}, 0};
    uint64_t significance[CHUNK_ITEMS];
    CHUNK_FOR_ITEMS (j, count) {
        const double sigma = (double)items->sigma[j];
        significance[j] = cp_double_bits((sigma > 0 ? items->e[j] : 0) / (sigma > 0 ? sigma : 1) + 0.0);
    }
    if (CHUNK_THREADS == 1)
        return chunk_leaders_alone(items, significance, count);
    CHUNK_FOR_ITEMS (j, count) {
        const uint32_t tie = chunk_tie(items, significance, j);
        moment_offer_energy(&own, cp_double_bits(cp_max(items->e[j], 0)), items->cell[j]);
        if (team.rank + j * CHUNK_THREADS < count)
            moment_offer_significance(&own, significance[j] << 1 >> 1, tie);
    }
    moment_leaders all;
    all.energy[0] = cp_team_max64(team, own.energy[0]);
    all.cell[0] = cp_team_max(team, own.energy[0] == all.energy[0] ? own.cell[0] : 0);
    const bool leads = own.cell[0] == all.cell[0];
    all.energy[1] = cp_team_max64(team, leads ? own.energy[1] : own.energy[0]);
    all.cell[1] = cp_team_max(team, (leads ? own.energy[1] : own.energy[0]) != all.energy[1] ? 0
                                    : leads                                                  ? own.cell[1]
                                                                                             : own.cell[0]);
    all.significance = cp_team_max64(team, own.significance);
    all.tie = cp_team_max(team, own.significance == all.significance ? own.tie : 0);
    return all;
}

CP_DEVICE void chunk_sums(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                          uint32_t chunk, bool idle) {
    const moment_chunks chunks = moment_chunks_write(event, self->chunks);
    const uint32_t *const span = chunks.span + 3 * (size_t)chunk, count = span[1];
    const moment_cell *const from = &self->cell[span[2]];
    const double seed[4] = {(double)from->x, (double)from->y, (double)from->z, (double)from->phi};
    const double origin[3] = {self->origin[0], self->origin[1], self->origin[2]};
    double *const sums = chunks.sums + (size_t)chunk * SUM_COUNT;
    chunk_items items;
    chunk_gather(self, event, team, finder, span[0], count, &items);

    double lanes[SUM_PULSES][CHUNK_LANES] = {{0}};
    CHUNK_UNROLL
    for (uint32_t strip = 0; strip < CP_SUM_BLOCK / CP_SUM_LANES; strip++)
        if (strip * CP_SUM_LANES < count) {
            CP_INDEPENDENT
            for (uint32_t l = 0; l < CHUNK_LANES; l++)
                chunk_add(lanes, l, &items, strip * CHUNK_LANES + l, seed, origin);
        }
    chunk_fold(team, lanes, SUM_PULSES, sums, idle ? 0 : SUM_PULSES);

    const cp_cells_const cells = cp_cells_read(event, self->cells.table);
    double pulses[2 * CP_SUM_LANES][CHUNK_LANES] = {{0}};
    CHUNK_UNROLL
    for (uint32_t j = 0; j < (CHUNK_THREADS > 1 ? (uint32_t)CHUNK_ITEMS : count); j++)
        if (items.traits[j] & CHUNK_HAS_PULSE && team.rank + j * CHUNK_THREADS < count)
            chunk_add_pulse(self, pulses, j % CHUNK_LANES, cells, items.row[j], items.e[j], items.traits[j]);
    chunk_fold(team, pulses, 2 * CP_SUM_LANES, sums + SUM_PULSES, idle ? 0 : PULSE_COUNT);

    const moment_leaders leaders = chunk_leaders(team, &items, count);
    if (team.rank == 0 && !idle)
        ((moment_leaders *)chunks.leaders)[chunk] = leaders;
}

CP_DEVICE void chunks_of_event(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const cp_team lanes = cp_in_step(cp_split(team, CHUNK_THREADS));
    const uint32_t count = cp_rows(event, self->chunks);
    CP_FOR_TEAMS_IN_STEP (lanes, chunk, count)
        chunk_sums(self, event, lanes, finder, chunk < count ? chunk : 0, chunk >= count);
}

CP_KERNEL_AS(moments_sum, moments_state, CP_SHAPE_WIDE, 64, 6) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->cells), chunks_of_event(self, event, team, finder));
}

#endif
