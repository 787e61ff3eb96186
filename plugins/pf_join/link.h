/* The kernels of pf_join that decide which clusters belong together, in the order of their launches. */
#ifndef CP_PF_JOIN_LINK_H
#define CP_PF_JOIN_LINK_H

#include "state.h"

/* A thread looks up one member's energy; each cluster gets its range of members and a set of its own. */
CP_KERNEL(weigh_members, join_state) {
    const join_event view = open_event(self, event);
    cp_member_ranges(team, view.members, view.clusters.rows, view.part.first);
    CP_FOR (team, m, view.members.rows)
        view.entry.deposit[m] = view.members.weight[m] * hit_energy(self, event, &view, view.members.cell[m]);
    CP_FOR (team, c, view.clusters.rows) {
        view.part.parent[c] = c;
        view.part.leader[c] = 0;
        if (c > 0 && view.clusters.seed_cell[c] <= view.clusters.seed_cell[c - 1])
            cp_raise(event, OUT_OF_ORDER, view.clusters.seed_cell[c]);
    }
}

/* The size of the angle between two azimuths. */
CP_DEVICE float phi_distance(float a, float b) {
    const float apart = cp_absf(a - b);
    return cp_minf(apart, cp_absf((float)(2 * CP_PI) - apart));
}

/* A group measures one cluster's widths. */
CP_KERNEL(measure_widths, join_state) {
    const join_event view = open_event(self, event);
    const cp_team group = pf_groups(team);
    CP_FOR_TEAMS (group, c, view.clusters.rows) {
        float eta[PF_OWN] = {0}, phi[PF_OWN] = {0};
        PF_FOR_RANGE (group, own, m, view.part.first[c], view.part.first[c + 1]) {
            const uint32_t cell = view.members.cell[m];
            eta[own] += view.entry.deposit[m] * cp_absf(self->detector.eta[cell] - view.clusters.eta[c]);
            phi[own] += view.entry.deposit[m] * phi_distance(self->detector.phi[cell], view.clusters.phi[c]);
        }
        const float eta_width = cp_maxf(pf_sumf(group, eta) / view.clusters.energy[c], self->min_width);
        const float phi_width = cp_maxf(pf_sumf(group, phi) / view.clusters.energy[c], self->min_width);
        if (group.rank == 0) {
            view.part.eta_variance[c] = eta_width * eta_width;
            view.part.phi_variance[c] = phi_width * phi_width;
        }
    }
}

/* A link that ends at a given cluster. Each key is larger for the better link, and both are 0 for none. */
typedef struct link_rank {
    uint64_t closeness; /* of the depths, and then of the directions */
    uint64_t source;    /* the energy, and then the row, of the cluster that it comes from */
} link_rank;

CP_DEVICE link_rank rank_link(const join_state *self, const join_event *view, uint32_t a, uint32_t b) {
    const pf_clusters_const *clusters = &view->clusters;
    const float eta = clusters->eta[a] - clusters->eta[b], phi = phi_distance(clusters->phi[a], clusters->phi[b]);
    const float u = eta * eta / (view->part.eta_variance[a] + view->part.eta_variance[b]);
    const float v = phi * phi / (view->part.phi_variance[a] + view->part.phi_variance[b]);
    link_rank rank = {0, 0};
    if (u < self->n_sigma_eta * self->n_sigma_eta && v < self->n_sigma_phi * self->n_sigma_phi) {
        rank.closeness = (uint64_t)cp_order_key(clusters->depth[a]) << 32 | ~cp_order_key(u + v);
        rank.source = (uint64_t)cp_order_key(clusters->energy[a]) << 32 | ~a;
    }
    return rank;
}

/* A few lanes find the best link that ends at one cluster, and unite its ends. */
CP_KERNEL(link_depths, join_state) {
    const join_event view = open_event(self, event);
    const cp_team lanes = cp_split(team, PF_LANES);
    CP_FOR_TEAMS (lanes, b, view.clusters.rows) {
        link_rank best = {0, 0};
        CP_FOR_RANKS (lanes, a, view.clusters.rows) {
            if (!(view.clusters.depth[a] < view.clusters.depth[b]))
                continue;
            const link_rank rank = rank_link(self, &view, a, b);
            if (rank.closeness > best.closeness || (rank.closeness == best.closeness && rank.source > best.source))
                best = rank;
        }
        const uint64_t closeness = cp_team_max64(lanes, best.closeness);
        const uint64_t source = cp_team_max64(lanes, best.closeness == closeness ? best.source : 0);
        if (lanes.rank == 0 && source)
            cp_unite(view.part.parent, ~(uint32_t)source, b);
    }
}

#endif
