/* The pass over the members: 8 lanes sum each chunk in the order of sum.h. totals.h then adds the chunks. */
#ifndef CP_MOMENTS_SUMS_H
#define CP_MOMENTS_SUMS_H

#include "moments/leaders.h"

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
    const double solid = volume > 0 ? e : 0, density = moment_quotient(solid, volume > 0 ? volume : 1);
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
