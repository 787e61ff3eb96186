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

enum { BOX_ETA, BOX_PHI, BOX_DEPTH };

/* Two clusters can be linked only if their boxes meet in eta and phi. The margins are for rounding. */
CP_DEVICE pf_box cluster_box(const join_state *self, const join_event *view, uint32_t c) {
    const pf_clusters_const *clusters = &view->clusters;
    const float eta = 1.001f * cp_maxf(self->n_sigma_eta * cp_sqrtf(view->part.eta_variance[c]), 0) + 1e-5f;
    const float phi = 1.001f * cp_maxf(self->n_sigma_phi * cp_sqrtf(view->part.phi_variance[c]), 0) + 1e-5f;
    const pf_box box = {{clusters->eta[c] - eta, clusters->phi[c] - phi, clusters->depth[c]},
                        {clusters->eta[c] + eta, clusters->phi[c] + phi, clusters->depth[c]}};
    return box;
}

CP_DEVICE pf_tree cluster_tree(const join_state *self, cp_event event) {
    return pf_tree_at((pf_node *)nodes_write(event, self->nodes).node, cp_rows(event, self->clusters));
}

/* One of 2^16 steps from -range to range, with a 0 before each of its bits. */
CP_DEVICE uint32_t spaced_step(float value, float range) {
    uint32_t bits = (uint32_t)cp_minf(cp_maxf((value + range) * (32768 / range), 0), 65535);
    bits = (bits | bits << 8) & 0x00FF00FFu;
    bits = (bits | bits << 4) & 0x0F0F0F0Fu;
    bits = (bits | bits << 2) & 0x33333333u;
    return (bits | bits << 1) & 0x55555555u;
}

/* One team sorts the clusters along a Z-curve in eta and phi, which keeps near ones together, and makes the tree of
 * their boxes. */
CP_KERNEL_AS(box_clusters, join_state, CP_SHAPE_TEAM, 256, 1) {
    const join_event view = open_event(self, event);
    const pf_tree tree = cluster_tree(self, event);
    const uint32_t count = view.clusters.rows;
    CP_FOR_RANKS (team, c, count) {
        const uint64_t place = spaced_step(view.clusters.eta[c], 8) << 1 | spaced_step(view.clusters.phi[c], 8);
        view.part.key[c] = place << 32 | c;
    }
    cp_sort(team, view.part.key, view.part.spare, count);
    CP_FOR_RANKS (team, place, tree.nodes[0] * PF_LANES)
        pf_put_box(tree.level[0], place,
                   place < count ? cluster_box(self, &view, part_at(&view, place)) : pf_empty_box());
    pf_raise_tree(team, &tree);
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

/* A group looks for links to cluster b among the clusters whose boxes meet `box`. Each thread returns its best. */
CP_DEVICE link_rank best_link(cp_team group, const join_state *self, const join_event *view, const pf_tree *tree,
                              pf_box box, uint32_t b, link_rank best) {
    PF_FOR_NEAR_NODES (group, *tree, box, node) {
        const uint32_t meeting = pf_meeting(group, &tree->level[0][node], &box);
        PF_FOR_LANES (group, own, lane) {
            const uint32_t a = meeting >> lane & 1 ? part_at(view, node * PF_LANES + lane) : b;
            if (!(view->clusters.depth[a] < view->clusters.depth[b]))
                continue;
            const link_rank rank = rank_link(self, view, a, b);
            if (rank.closeness > best.closeness || (rank.closeness == best.closeness && rank.source > best.source))
                best = rank;
        }
    }
    return best;
}

/* A group finds the best link that ends at one cluster, and unites its ends. */
CP_KERNEL(link_depths, join_state) {
    const join_event view = open_event(self, event);
    const pf_tree tree = cluster_tree(self, event);
    const cp_team group = pf_groups(team);
    CP_FOR_TEAMS (group, b, view.clusters.rows) {
        link_rank best = {0, 0};
        for (int turns = -1; turns <= 1; turns++) { /* phi wraps around */
            pf_box box = cluster_box(self, &view, b);
            box.low[BOX_PHI] += (float)(turns * 2 * CP_PI);
            box.high[BOX_PHI] += (float)(turns * 2 * CP_PI);
            box.low[BOX_DEPTH] = -CP_INFINITYF;
            best = best_link(group, self, &view, &tree, box, b, best);
        }
        const uint64_t closeness = cp_team_max64(group, best.closeness);
        const uint64_t source = cp_team_max64(group, best.closeness == closeness ? best.source : 0);
        if (group.rank == 0 && source)
            cp_unite(view.part.parent, ~(uint32_t)source, b);
    }
}

#endif
