/* The moments that are sums over a cluster's members. A few lanes take a small cluster, and a warp a large one. */
#ifndef CP_MOMENTS_SUMS_H
#define CP_MOMENTS_SUMS_H

#include "moments/state.h"

/* One cluster's members, and the event's cells. */
typedef struct moment_members {
    const uint32_t *cell;
    const float *weight;
    uint32_t cluster, first, count;
    bool writes;        /* this thread stores the results */
    uint32_t following; /* members from the first to the event's last */
    cp_cells_const cells;
    cp_cell_finder finder;
} moment_members;

CP_DEVICE moment_members moment_members_of(const moments_state *self, cp_event event, cp_team team,
                                           cp_cell_finder finder, uint32_t cluster, bool idle) {
    const cp_members_const all = cp_members_read(event, self->members);
    const uint32_t *const first = moment_ranges_read(event, self->ranges).first + cluster;
    const moment_members members = {all.cell + *first,
                                    all.weight + *first,
                                    cluster,
                                    *first,
                                    idle ? 0 : first[1] - *first,
                                    !idle && team.rank == 0,
                                    all.rows - *first,
                                    cp_cells_read(event, self->cells.table),
                                    finder};
    return members;
}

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
CP_DEVICE void moments_claim_rows(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const cp_members_const members = cp_members_read(event, self->members);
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

/* Finds the two leading members, and sets the sums that other steps divide by. Returns the positive energy. */
CP_DEVICE double moments_energies(const moments_state *self, cp_event event, cp_team team, const moment_members *of) {
    uint64_t best[2] = {0, 0};
    uint32_t at[2] = {0, 0}, positives = 0;
    double total[2];
    CP_SUM (team, total, terms, i, of->count) {
        if (CP_SERIAL && i + 32 < of->following) {
            CP_PREFETCH(&self->cell[of->cell[i + 32]]);
            CP_PREFETCH(&of->cells.energy[of->finder.identity ? of->cell[i + 32] : 0]);
        }
        const double e = moment_energy(self, of->weight[i], of->cells.energy[cp_cell_row(of->finder, of->cell[i])]);
        const uint64_t rank = cp_double_bits(cp_max(e, 0)) & ~((uint64_t)1 << 63);
        terms[0] += cp_max(e, 0);
        terms[1] += cp_abs(e);
        positives += rank != 0;
        at[1] = rank >= best[0] ? at[0] : rank >= best[1] ? i : at[1];
        best[1] = rank >= best[0] ? best[0] : rank >= best[1] ? rank : best[1];
        at[0] = rank >= best[0] ? i : at[0];
        best[0] = rank >= best[0] ? rank : best[0];
    }
    const uint32_t first = cp_team_max(team, best[0] == cp_team_max64(team, best[0]) ? at[0] : 0);
    const uint64_t rest = at[0] == first ? best[1] : best[0];
    const uint32_t second = cp_team_max(team, rest == cp_team_max64(team, rest) ? (at[0] == first ? at[1] : at[0]) : 0);
    positives = cp_team_add(team, positives);
    if (of->writes) {
        const moment_sums sums = moment_sums_write(event, self->sums);
        const moment_columns out = moment_columns_write(event, self->columns);
        const double largest = positives ? moment_energy(self, of->weight[first],
                                                         of->cells.energy[cp_cell_row(of->finder, of->cell[first])])
                                         : 0;
        sums.positive[of->cluster] = total[0];
        sums.magnitude[of->cluster] = total[1];
        sums.positives[of->cluster] = positives;
        sums.leading[2 * (size_t)of->cluster] = of->first + first;
        sums.leading[2 * (size_t)of->cluster + 1] = of->first + second;
        moment_put(out.eng_pos, of->cluster, total[0]);
        moment_put(out.eng_frac_max, of->cluster, moment_ratio(largest, total[0]));
    }
    return total[0];
}

/* Element k of the matrix of second moments is the product of these two coordinates. */
CP_DEVICE uint32_t moment_left(uint32_t k) {
    return k < 3 ? k : k / 5;
}
CP_DEVICE uint32_t moment_right(uint32_t k) {
    return k < 3 ? k : k == 3 ? 1 : 2;
}

/* The centre and both matrices of second moments, in one pass. Positions count from the first member, which keeps the
 * cancellation far below the 1e-6 mm^2 at which a cluster counts as flat. */
CP_DEVICE void moments_shape(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                             double positive) {
    const moment_cell *const base = &self->cell[of->count ? of->cell[0] : 0];
    const double origin[3] = {(double)base->x, (double)base->y, (double)base->z};
    double total[20];
    CP_SUM (team, total, terms, i, of->count) {
        const moment_cell *const cell = &self->cell[of->cell[i]];
        const double e =
            cp_max(moment_energy(self, of->weight[i], of->cells.energy[cp_cell_row(of->finder, of->cell[i])]), 0);
        const double d[3] = {(double)cell->x - origin[0], (double)cell->y - origin[1], (double)cell->z - origin[2]};
        const double powers[10] = {1,           d[0],        d[1],        d[2],        d[0] * d[0],
                                   d[1] * d[1], d[2] * d[2], d[0] * d[1], d[0] * d[2], d[1] * d[2]};
        CP_UNROLL
        for (size_t k = 0; k < 10; k++) {
            terms[2 * k] += e * powers[k];
            terms[2 * k + 1] += e * e * powers[k];
        }
    }
    if (!of->writes)
        return;
    const moment_sums sums = moment_sums_write(event, self->sums);
    const double by_e = moment_ratio(1, positive), by_square = moment_ratio(1, total[1]);
    double mean[3], square_mean[3], centre[3];
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        mean[k] = total[2 + 2 * k] * by_e;
        square_mean[k] = total[3 + 2 * k] * by_square;
        centre[k] = sums.centre[3 * (size_t)of->cluster + k] = positive > 0 ? origin[k] + mean[k] : 0;
    }
    CP_UNROLL
    for (uint32_t k = 0; k < 6; k++) {
        const uint32_t a = moment_left(k), b = moment_right(k);
        sums.spread[6 * (size_t)of->cluster + k] = total[8 + 2 * k] * by_e - mean[a] * mean[b];
        sums.shape[(size_t)k * sums.capacity + of->cluster] =
            total[9 + 2 * k] * by_square - mean[a] * square_mean[b] - square_mean[a] * mean[b] + mean[a] * mean[b];
    }
    const moment_columns out = moment_columns_write(event, self->columns);
    moment_put(out.center_x, of->cluster, centre[0]);
    moment_put(out.center_y, of->cluster, centre[1]);
    moment_put(out.center_z, of->cluster, centre[2]);
    moment_put(out.center_mag, of->cluster,
               cp_sqrt(centre[0] * centre[0] + centre[1] * centre[1] + centre[2] * centre[2]));
    moment_put(out.ptd, of->cluster, cp_sqrt(total[1]) * by_e);
}

/* Mean direction, densities, the electromagnetic share and the mass. */
CP_DEVICE void moments_means(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                             double positive) {
    enum { ETA, PHI, PX, PY, PZ, EM, SOLID, DENSITY, DENSITY2, TERMS };
    const double seed_phi = (double)self->cell[cp_clusters_read(event, self->clusters).seed_cell[of->cluster]].phi;
    double total[TERMS];
    CP_SUM (team, total, terms, i, of->count) {
        const moment_cell cell = self->cell[of->cell[i]];
        const double e =
            cp_max(moment_energy(self, of->weight[i], of->cells.energy[cp_cell_row(of->finder, of->cell[i])]), 0);
        const double along = e * cell.inverse_distance, density = cell.volume > 0 ? e / (double)cell.volume : 0;
        terms[ETA] += e * (double)cell.eta;
        terms[PHI] += e * cp_delta_phi((double)cell.phi, seed_phi);
        terms[PX] += along * ((double)cell.x - self->origin[0]);
        terms[PY] += along * ((double)cell.y - self->origin[1]);
        terms[PZ] += along * ((double)cell.z - self->origin[2]);
        terms[EM] += e * (self->roles[self->sampling[of->cell[i]]] & ROLE_EM);
        terms[SOLID] += cell.volume > 0 ? e : 0;
        terms[DENSITY] += e * density;
        terms[DENSITY2] += e * density * density;
    }
    if (!of->writes)
        return;
    const moment_columns out = moment_columns_write(event, self->columns);
    const double mass2 = positive * positive - (total[PX] * total[PX] + total[PY] * total[PY] + total[PZ] * total[PZ]);
    moment_put(out.first_eta, of->cluster, moment_ratio(total[ETA], positive));
    moment_put(out.first_phi, of->cluster, positive > 0 ? cp_delta_phi(seed_phi + total[PHI] / positive, 0) : 0);
    moment_put(out.first_eng_dens, of->cluster, moment_ratio(total[DENSITY], total[SOLID]));
    moment_put(out.second_eng_dens, of->cluster, moment_ratio(total[DENSITY2], total[SOLID]));
    moment_put(out.eng_frac_em, of->cluster, moment_ratio(total[EM], positive));
    moment_put(out.mass, of->cluster, (mass2 < 0 ? -1 : 1) * cp_sqrt(cp_abs(mass2)));
}

/* The cluster's significance, and its most significant cell. */
CP_DEVICE void moments_significance(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                                    double positive) {
    uint64_t best = 0;
    uint32_t tie = 0; /* of the best: the sampling, above a bit for a value that is not negative */
    double total[1];
    CP_SUM (team, total, terms, i, of->count) {
        if (CP_SERIAL && of->finder.identity && i + 32 < of->following) {
            CP_PREFETCH(&self->noise.sigma.value[of->cell[i + 32]]);
            CP_PREFETCH(&of->cells.gain[of->cell[i + 32]]);
        }
        const uint32_t cell = of->cell[i], row = cp_cell_row(of->finder, cell);
        const double sigma = (double)cp_noise_of(&self->noise, event, cell, of->cells.gain[row], of->cells.energy[row]);
        const double value = sigma > 0 ? moment_energy(self, of->weight[i], of->cells.energy[row]) / sigma : 0;
        const uint64_t rank = cp_double_bits(cp_abs(value));
        const uint32_t own = 2 * (uint32_t)self->sampling[cell] + (value >= 0);
        terms[0] += sigma * sigma;
        tie = (rank > best) | ((rank == best) & (own > tie)) ? own : tie;
        best = rank > best ? rank : best;
    }
    const uint64_t largest = cp_team_max64(team, best);
    tie = cp_team_max(team, best == largest ? tie : 0);
    if (!of->writes)
        return;
    const moment_columns out = moment_columns_write(event, self->columns);
    const double energy = (double)cp_clusters_read(event, self->clusters).energy[of->cluster];
    moment_put(out.significance, of->cluster, positive > 0 && total[0] > 0 ? energy / cp_sqrt(total[0]) : 0);
    moment_put(out.cell_significance, of->cluster, positive > 0 ? (tie & 1 ? 1 : -1) * cp_bits_double(largest) : 0);
    moment_put(out.cell_sig_sampling, of->cluster, positive > 0 ? (double)(tie >> 1) : 0);
}

/* Times, qualities and bad cells. */
CP_DEVICE void moments_pulses(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                              double positive) {
    enum { TIMED, TIME, TIME2, LAR, LAR_Q, POOR, TILE, TILE_Q, BAD, BAD_E, CORRECTED, TERMS };
    double total[TERMS];
    CP_SUM (team, total, terms, i, of->count) {
        const uint32_t row = cp_cell_row(of->finder, of->cell[i]), flags = of->cells.flags[row];
        const uint32_t roles = self->roles[self->sampling[of->cell[i]]];
        if (CP_SERIAL && of->finder.identity && i + 32 < of->following) {
            const uint32_t soon = of->cell[i + 16] * (of->cells.flags[of->cell[i + 16]] & CP_HIT_TIMED);
            CP_PREFETCH(&of->cells.flags[of->cell[i + 32]]);
            CP_PREFETCH(&of->cells.time[soon]);
            CP_PREFETCH(&of->cells.quality[soon]);
        }
        if (!((flags & (CP_HIT_TIMED | CP_HIT_BAD)) | (roles & ROLE_TILE)))
            continue;
        const double e = moment_energy(self, of->weight[i], of->cells.energy[row]), time = (double)of->cells.time[row];
        const uint32_t quality = of->cells.quality[row],
                       worse = quality >> 8 > (quality & 255) ? quality >> 8 : quality & 255;
        if (flags & CP_HIT_TIMED && !(roles & ROLE_UNTIMED)) {
            terms[TIMED] += e * e;
            terms[TIME] += e * e * time;
            terms[TIME2] += e * e * time * time;
        }
        if (flags & CP_HIT_BAD) {
            terms[BAD] += 1;
            terms[BAD_E] += e;
            terms[CORRECTED] += of->cells.energy[row] != 0;
        } else if (!(roles & ROLE_TILE)) {
            terms[LAR] += e * e;
            terms[LAR_Q] += e * e * quality;
            terms[POOR] += quality > self->bad_quality ? e : 0;
        } else if (worse != 255) {
            terms[TILE] += e * e;
            terms[TILE_Q] += e * e * worse;
        }
    }
    if (!of->writes)
        return;
    const moment_columns out = moment_columns_write(event, self->columns);
    const double time = moment_ratio(total[TIME], total[TIMED]);
    const double energy = (double)cp_clusters_read(event, self->clusters).energy[of->cluster];
    const bool any = positive > 0;
    moment_put(out.time, of->cluster, time);
    moment_put(out.second_time, of->cluster, cp_max(moment_ratio(total[TIME2], total[TIMED]) - time * time, 0));
    moment_put(out.n_bad_cells, of->cluster, any ? total[BAD] : 0);
    moment_put(out.eng_bad_cells, of->cluster, any ? total[BAD_E] : 0);
    moment_put(out.n_bad_cells_corr, of->cluster, any ? total[CORRECTED] : 0);
    moment_put(out.bad_cells_corr_e, of->cluster, any ? total[BAD_E] : 0);
    moment_put(out.avg_lar_q, of->cluster, any ? moment_ratio(total[LAR_Q], total[LAR]) : 0);
    moment_put(out.badlarq_frac, of->cluster, any ? total[POOR] / (energy != 0 ? energy : 1) : 0);
    moment_put(out.avg_tile_q, of->cluster, any ? moment_ratio(total[TILE_Q], total[TILE]) : 0);
}

/* The extra positions. Where no cell is large enough for a logarithmic weight, the energies are the weights. */
CP_DEVICE void moments_positions(const moments_state *self, cp_event event, cp_team team, const moment_members *of,
                                 double positive) {
    double total[12], at[6];
    CP_SUM (team, total, terms, i, of->count) {
        const moment_cell *const cell = &self->cell[of->cell[i]];
        const double e = moment_energy(self, of->weight[i], of->cells.energy[cp_cell_row(of->finder, of->cell[i])]);
        const double weights[3] = {cp_abs(e), e > 0 ? cp_max(self->log_weight_offset + cp_log(e / positive), 0) : 0,
                                   cp_max(e, 0)};
        CP_UNROLL
        for (size_t k = 0; k < 3; k++) {
            terms[4 * k] += weights[k] * (double)cell->x;
            terms[4 * k + 1] += weights[k] * (double)cell->y;
            terms[4 * k + 2] += weights[k] * (double)cell->z;
            terms[4 * k + 3] += weights[k];
        }
    }
    if (!of->writes)
        return;
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        at[k] = moment_ratio(total[k], total[3]);
        at[3 + k] = total[7] > 0 ? total[4 + k] / total[7] : moment_ratio(total[8 + k], total[11]);
    }
    const moment_columns out = moment_columns_write(event, self->columns);
    const double eta = at[5] != 0 ? cp_asinh(at[5] / cp_sqrt(at[3] * at[3] + at[4] * at[4])) : 0;
    moment_put(out.x, of->cluster, at[0]);
    moment_put(out.y, of->cluster, at[1]);
    moment_put(out.z, of->cluster, at[2]);
    moment_put(out.log_x, of->cluster, at[3]);
    moment_put(out.log_y, of->cluster, at[4]);
    moment_put(out.log_z, of->cluster, at[5]);
    moment_put(out.log_eta, of->cluster, (double)cp_finite_eta((float)eta));
    moment_put(out.log_phi, of->cluster, cp_atan2(at[4], at[3]));
}

/* For a GPU: starts fetching all that the passes will read. */
CP_DEVICE void moments_prefetch(const moments_state *self, cp_team team, const moment_members *of) {
    CP_FOR_RANKS (team, i, CP_SERIAL ? 0 : of->count) {
        const uint32_t cell = of->cell[i], row = cp_cell_row(of->finder, cell);
        CP_PREFETCH(&self->cell[cell]);
        CP_PREFETCH(&of->cells.energy[row]);
        CP_PREFETCH(&of->cells.gain[row]);
        CP_PREFETCH(&of->cells.flags[row]);
        if (self->wants_noise)
            CP_PREFETCH(&self->noise.sigma.value[cell]);
    }
}

CP_DEVICE void moments_of_cluster(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder,
                                  uint32_t cluster, bool idle) {
    const moment_members members = moment_members_of(self, event, team, finder, cluster, idle);
    moments_prefetch(self, team, &members);
    const double positive = moments_energies(self, event, team, &members);
    if (self->wants_shape)
        moments_shape(self, event, team, &members, positive);
    moments_means(self, event, team, &members, positive);
    if (self->wants_noise)
        moments_significance(self, event, team, &members, positive);
    if (self->wants_pulses)
        moments_pulses(self, event, team, &members, positive);
    if (self->wants_positions)
        moments_positions(self, event, team, &members, positive);
}

CP_DEVICE void moments_of_event(const moments_state *self, cp_event event, cp_team team, cp_cell_finder finder) {
    const uint32_t *const first = moment_ranges_read(event, self->ranges).first, count = cp_rows(event, self->clusters);
    const cp_team warp = cp_split(team, 32), lanes = cp_in_step(cp_reversed(cp_split(team, CP_SUM_LANES)));
    if (self->wants_isolation)
        moments_claim_rows(self, event, team, finder);
    CP_FOR_TEAMS (warp, cluster, count)
        if (CP_SERIAL || first[cluster + 1] - first[cluster] > CP_SUM_BLOCK)
            moments_of_cluster(self, event, warp, finder, cluster, false);
    CP_FOR_TEAMS_IN_STEP (lanes, item, CP_SERIAL ? 0 : count) {
        const uint32_t cluster = item < count ? item : 0;
        moments_of_cluster(self, event, lanes, finder, cluster,
                           item >= count || first[cluster + 1] - first[cluster] > CP_SUM_BLOCK);
    }
    const moment_ranges ranges = moment_ranges_write(event, self->ranges);
    CP_FOR (team, cluster, count)
        if (CP_SERIAL || first[cluster + 1] - first[cluster] > MOMENTS_WARP_CLUSTER)
            ranges.large[cp_count_up(ranges.large_count, 0)] = cluster;
}

/* It also lists the large clusters, and gives the rows their owners. */
CP_KERNEL_AS(moments_sum, moments_state, CP_SHAPE_WIDE, 128, 4) {
    CP_WITH_FINDER(finder, cp_find_cells(event, self->cells), moments_of_event(self, event, team, finder));
}

#endif
