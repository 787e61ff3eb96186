/* From the sums of a cluster's chunks to the moments that need no axis. */
#ifndef CP_MOMENTS_TOTALS_H
#define CP_MOMENTS_TOTALS_H

#include "moments/state.h"

/* A warp for each cluster with several chunks: adds the later ones to the first. */
CP_KERNEL(moments_add_chunks, moments_state) {
    const moment_ranges_const ranges = moment_ranges_read(event, self->ranges);
    const moment_chunks chunks = moment_chunks_write(event, self->chunks);
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, i, ranges.queued[TIER_TEAM] + ranges.queued[TIER_WARP]) {
        const uint32_t cluster = moment_queued(ranges, i);
        const size_t count = (ranges.first[cluster + 1] - ranges.first[cluster] + CP_SUM_BLOCK - 1) / CP_SUM_BLOCK;
        double *const sums = chunks.sums + (size_t)ranges.chunk[cluster] * SUM_COUNT;
        moment_leaders *const parts = (moment_leaders *)chunks.leaders + ranges.chunk[cluster];
        if (count < 2)
            continue;
        CP_FOR_RANKS (warp, k, SUM_COUNT) {
            double total = sums[k];
            for (size_t chunk = 1; chunk < count; chunk++)
                total += sums[chunk * SUM_COUNT + k];
            sums[k] = total;
        }
        if (warp.rank != warp.size - 1)
            continue;
        moment_leaders all = parts[0];
        for (size_t chunk = 1; chunk < count; chunk++) {
            moment_offer_energy(&all, parts[chunk].energy[1], parts[chunk].cell[1]);
            moment_offer_energy(&all, parts[chunk].energy[0], parts[chunk].cell[0]);
            moment_offer_significance(&all, parts[chunk].significance, parts[chunk].tie);
        }
        parts[0] = all;
    }
}

/* The centre, and both matrices of second moments about it. */
CP_DEVICE void totals_shape(const moments_state *self, cp_event event, uint32_t cluster, const moment_cell *seed,
                            const double *total) {
    const moment_sums sums = moment_sums_write(event, self->sums);
    const double by_e = moment_ratio(1, total[SUM_E]), by_square = moment_ratio(1, total[SUM_E2]);
    const double from[3] = {(double)seed->x, (double)seed->y, (double)seed->z};
    double mean[3], square_mean[3], centre[3];
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        mean[k] = total[SUM_E_D + k] * by_e;
        square_mean[k] = total[SUM_E2_D + k] * by_square;
        centre[k] = sums.centre[3 * (size_t)cluster + k] = total[SUM_E] > 0 ? from[k] + mean[k] : 0;
    }
    CP_UNROLL
    for (uint32_t k = 0; k < 6; k++) {
        const uint32_t a = moment_left(k), b = moment_right(k);
        sums.spread[6 * (size_t)cluster + k] = total[SUM_E_DD + k] * by_e - mean[a] * mean[b];
        sums.shape[(size_t)k * sums.capacity + cluster] =
            total[SUM_E2_DD + k] * by_square - mean[a] * square_mean[b] - square_mean[a] * mean[b] + mean[a] * mean[b];
    }
    const moment_columns out = moment_columns_write(event, self->columns);
    moment_put(out.center_x, cluster, centre[0]);
    moment_put(out.center_y, cluster, centre[1]);
    moment_put(out.center_z, cluster, centre[2]);
    moment_put(out.center_mag, cluster, cp_sqrt(centre[0] * centre[0] + centre[1] * centre[1] + centre[2] * centre[2]));
    moment_put(out.ptd, cluster, cp_sqrt(total[SUM_E2]) * by_e);
}

/* Mean direction, densities, shares, mass and significances. */
CP_DEVICE void totals_means(const moments_state *self, cp_event event, uint32_t cluster, const moment_cell *seed,
                            const double *total, const moment_leaders *leaders) {
    const moment_columns out = moment_columns_write(event, self->columns);
    const double *const p = total + SUM_MOMENTUM, positive = total[SUM_E];
    const double by_e = moment_ratio(1, positive), by_solid = moment_ratio(1, total[SUM_SOLID]);
    const double mass2 = positive * positive - (p[0] * p[0] + p[1] * p[1] + p[2] * p[2]);
    const double energy = (double)cp_clusters_read(event, self->clusters).energy[cluster];
    const bool any = positive > 0;
    moment_put(out.eng_pos, cluster, positive);
    moment_put(out.eng_frac_max, cluster, cp_bits_double(leaders->energy[0]) * by_e);
    moment_put(out.first_eta, cluster, total[SUM_ETA] * by_e);
    moment_put(out.first_phi, cluster, any ? cp_delta_phi((double)seed->phi + total[SUM_PHI] * by_e, 0) : 0);
    moment_put(out.first_eng_dens, cluster, total[SUM_DENSITY] * by_solid);
    moment_put(out.second_eng_dens, cluster, total[SUM_DENSITY2] * by_solid);
    moment_put(out.eng_frac_em, cluster, total[SUM_EM] * by_e);
    moment_put(out.mass, cluster, (mass2 < 0 ? -1 : 1) * cp_sqrt(cp_abs(mass2)));
    moment_put(out.significance, cluster, any && total[SUM_VARIANCE] > 0 ? energy / cp_sqrt(total[SUM_VARIANCE]) : 0);
    moment_put(out.cell_significance, cluster,
               any ? (leaders->tie & 1 ? 1 : -1) * cp_bits_double(leaders->significance) : 0);
    moment_put(out.cell_sig_sampling, cluster, any ? (double)(leaders->tie >> 1) : 0);
}

/* Times, qualities and bad cells. `any` is whether the cluster has positive members. */
CP_DEVICE void totals_pulses(const moments_state *self, cp_event event, uint32_t cluster, const double *total,
                             bool any) {
    const moment_columns out = moment_columns_write(event, self->columns);
    const double time = moment_ratio(total[PULSE_TIME], total[PULSE_TIMED]);
    const double energy = (double)cp_clusters_read(event, self->clusters).energy[cluster];
    moment_put(out.time, cluster, time);
    moment_put(out.second_time, cluster, cp_max(moment_ratio(total[PULSE_TIME2], total[PULSE_TIMED]) - time * time, 0));
    moment_put(out.n_bad_cells, cluster, any ? total[PULSE_BAD] : 0);
    moment_put(out.eng_bad_cells, cluster, any ? total[PULSE_BAD_E] : 0);
    moment_put(out.n_bad_cells_corr, cluster, any ? total[PULSE_CORRECTED] : 0);
    moment_put(out.bad_cells_corr_e, cluster, any ? total[PULSE_BAD_E] : 0);
    moment_put(out.avg_lar_q, cluster, any ? moment_ratio(total[PULSE_LAR_Q], total[PULSE_LAR]) : 0);
    moment_put(out.badlarq_frac, cluster, any ? total[PULSE_POOR] / (energy != 0 ? energy : 1) : 0);
    moment_put(out.avg_tile_q, cluster, any ? moment_ratio(total[PULSE_TILE_Q], total[PULSE_TILE]) : 0);
}

CP_DEVICE void totals_of_cluster(const moments_state *self, cp_event event, uint32_t cluster) {
    const moment_sums sums = moment_sums_write(event, self->sums);
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    const moment_cell seed = self->cell[clusters.seed_cell[cluster]];
    const moment_ranges_const ranges = moment_ranges_read(event, self->ranges);
    const moment_chunks_const chunks = moment_chunks_read(event, self->chunks);
    moment_leaders leaders = {{0, 0}, 0, {0, 0}, 0};
    double total[SUM_COUNT] = {0};
    if (CP_SERIAL && cluster + 4 < clusters.rows)
        CP_PREFETCH(&self->cell[clusters.seed_cell[cluster + 4]]);
    if (ranges.first[cluster + 1] > ranges.first[cluster]) {
        leaders = ((const moment_leaders *)chunks.leaders)[ranges.chunk[cluster]];
        CP_UNROLL
        for (uint32_t k = 0; k < SUM_COUNT; k++)
            total[k] = chunks.sums[(size_t)ranges.chunk[cluster] * SUM_COUNT + k];
    }
    sums.positive[cluster] = total[SUM_E];
    sums.magnitude[cluster] = total[SUM_MAGNITUDE];
    sums.positives[cluster] = (uint32_t)total[SUM_POSITIVES];
    CP_UNROLL
    for (uint32_t k = 0; k < 2; k++) {
        sums.leading_cell[2 * (size_t)cluster + k] = leaders.cell[k];
        sums.leading_energy[2 * (size_t)cluster + k] = cp_bits_double(leaders.energy[k]);
        CP_PREFETCH(&self->cell[leaders.cell[k]]);
    }
    totals_shape(self, event, cluster, &seed, total);
    totals_means(self, event, cluster, &seed, total, &leaders);
    totals_pulses(self, event, cluster, total + SUM_PULSES, total[SUM_E] > 0);
}

#endif
