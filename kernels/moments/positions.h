/* The extra positions of a cluster. */
#ifndef CP_MOMENTS_POSITIONS_H
#define CP_MOMENTS_POSITIONS_H

#include "moments/state.h"

/* Where no cell is large enough for a logarithmic weight, the energies are the weights. */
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
    if (team.rank != 0)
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

/* A warp for each cluster. */
CP_KERNEL(moments_locate, moments_state) {
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, cluster, cp_rows(event, self->clusters)) {
        const moment_members members = moment_members_of(self, event, cp_find_cells(event, self->cells), cluster);
        moments_positions(self, event, warp, &members, moment_sums_read(event, self->sums).positive[cluster]);
    }
}

#endif
