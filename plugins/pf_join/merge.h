/* The kernels of pf_join that make one cluster of each set of linked ones, in the order of their launches. */
#ifndef CP_PF_JOIN_MERGE_H
#define CP_PF_JOIN_MERGE_H

#include "state.h"

#include <pf/grouping.h>

/* The first member of a part whose cell is not below `cell`; one past its last if there is none. */
CP_DEVICE uint32_t member_from(const join_event *view, uint32_t part, uint32_t cell) {
    const uint32_t first = view->part.first[part];
    return first + pf_cells_below(view->members.cell + first, view->part.first[part + 1] - first, cell);
}

CP_DEVICE bool is_member(const join_event *view, uint32_t part, uint32_t member, uint32_t cell) {
    return member < view->part.first[part + 1] && view->members.cell[member] == cell;
}

CP_DEVICE bool is_owner(const join_event *view, uint32_t member) {
    const uint32_t own = view->members.cluster[member], cell = view->members.cell[member];
    for (uint32_t place = view->part.start[view->part.joined[own]]; part_at(view, place) != own; place++)
        if (is_member(view, part_at(view, place), member_from(view, part_at(view, place), cell), cell))
            return false;
    return true;
}

/* A team lists the parts of each joined cluster, in the order of their seeds, and returns the number of those. */
CP_DEVICE uint32_t list_parts(cp_team team, const join_state *self, cp_event event, const join_event *view) {
    const parts *part = &view->part;
    const uint32_t count = view->clusters.rows;
    CP_FOR_RANKS (team, c, count) {
        const uint32_t energy = cp_order_key(hit_energy(self, event, view, view->clusters.seed_cell[c]));
        cp_atomic_max64(&part->leader[cp_root(part->parent, c)], (uint64_t)energy << 32 | ~c);
    }
    cp_barrier(team);
    CP_FOR_RANKS (team, c, count)
        part->key[c] = ~part->leader[cp_root(part->parent, c)] << 32 | c;
    return pf_group_keys(team, part->key, part->spare, part->opens, part->start, count);
}

/* One team numbers the joined clusters and counts their distinct cells. */
CP_KERNEL_AS(plan_joins, join_state, CP_SHAPE_TEAM, 512, 2) {
    const join_event view = open_event(self, event);
    const uint32_t joined = list_parts(team, self, event, &view);
    CP_FOR_RANKS (team, j, joined)
        for (uint32_t place = view.part.start[j]; place < view.part.start[j + 1]; place++)
            view.part.joined[part_at(&view, place)] = j;
    cp_barrier(team);
    uint32_t *owners = view.entry.owners_before;
    CP_FOR_RANKS (team, m, view.members.rows + 1)
        owners[m] = m < view.members.rows && is_owner(&view, m);
    cp_set_rows(event, self->joined, joined);
    cp_set_rows(event, self->joined_members, cp_scan(team, owners, owners, view.members.rows + 1));
    CP_FOR_RANKS (team, j, joined) {
        view.part.first_joined[j] = 0;
        for (uint32_t place = view.part.start[j]; place < view.part.start[j + 1]; place++) {
            const uint32_t *first = &view.part.first[part_at(&view, place)];
            view.part.first_joined[j] += owners[first[1]] - owners[first[0]];
        }
    }
    cp_scan(team, view.part.first_joined, view.part.first_joined, joined);
}

/* An owner writes its cell, after the owners of smaller cells in all the parts, with the sum of their fractions. */
CP_DEVICE void merge_member(const join_event *view, cp_members out, uint32_t member) {
    const uint32_t joined = view->part.joined[view->members.cluster[member]], cell = view->members.cell[member];
    uint32_t row = view->part.first_joined[joined];
    float weight = 0;
    for (uint32_t place = view->part.start[joined]; place < view->part.start[joined + 1]; place++) {
        const uint32_t part = part_at(view, place);
        const uint32_t found = part == view->members.cluster[member] ? member : member_from(view, part, cell);
        row += view->entry.owners_before[found] - view->entry.owners_before[view->part.first[part]];
        weight += is_member(view, part, found, cell) ? view->members.weight[found] : 0;
    }
    out.cluster[row] = joined;
    out.cell[row] = cell;
    out.weight[row] = weight;
}

CP_DEVICE void copy_cluster(pf_clusters out, uint32_t row, pf_clusters_const in, uint32_t from) {
#define COPY(type, name, width, flags, unit, help) out.name[row] = in.name[from];
    PF_CLUSTERS_COLUMNS(COPY)
#undef COPY
}

/* A group adds up the entries of one joined cluster of several parts. */
CP_DEVICE void merge_cluster(cp_team group, const join_state *self, cp_event event, const join_event *view,
                             uint32_t joined, uint32_t seed) {
    const pf_detector *detector = &self->detector;
    const pf_shower origin = {detector->x[seed], detector->y[seed], detector->z[seed], 0, 0, 0, 0, 0};
    pf_mean mean;
    pf_mean_clear(&mean);
    double deposits[PF_OWN] = {0}, depths[PF_OWN] = {0};
    for (uint32_t place = view->part.start[joined]; place < view->part.start[joined + 1]; place++) {
        const uint32_t *first = &view->part.first[part_at(view, place)];
        PF_FOR_RANGE (group, own, m, first[0], first[1]) {
            const uint32_t cell = view->members.cell[m], sampling = detector->sampling[cell];
            const float weight = pf_threshold_weight(view->entry.deposit[m], self->position_threshold_of[sampling]);
            pf_mean_add(&mean, own, weight, (double)(detector->x[cell] - origin.seed_x),
                        (double)(detector->y[cell] - origin.seed_y), (double)(detector->z[cell] - origin.seed_z));
            deposits[own] += (double)view->entry.deposit[m];
            depths[own] += (double)weight * (double)self->depth_of[sampling];
        }
    }
    const pf_point position = pf_from_seed(&origin, pf_mean_offset(group, &mean, 0, PF_LEAST_WEIGHT));
    const double energy = pf_sum(group, deposits), weight = pf_sum(group, mean.weight), depth = pf_sum(group, depths);
    if (group.rank != 0)
        return;
    const pf_clusters out = pf_clusters_write(event, self->joined);
    out.seed_cell[joined] = seed;
    out.depth[joined] = weight < PF_LEAST_WEIGHT ? self->depth_of[detector->sampling[seed]] : (float)(depth / weight);
    if (!pf_set_kinematics(out, joined, (float)energy, position))
        cp_raise(event, TOO_LARGE, seed);
}

/* A thread writes each member of the product, and a group each cluster. */
CP_KERNEL(merge_parts, join_state) {
    const join_event view = open_event(self, event);
    const pf_clusters out = pf_clusters_write(event, self->joined);
    const cp_members out_members = cp_members_write(event, self->joined_members);
    CP_FOR (team, m, view.members.rows)
        if (view.entry.owners_before[m + 1] > view.entry.owners_before[m])
            merge_member(&view, out_members, m);
    const cp_team group = pf_groups(team);
    CP_FOR_TEAMS (group, joined, out.rows) {
        const uint32_t first = view.part.start[joined], leader = (uint32_t)(view.part.key[first] >> 32);
        if (view.part.start[joined + 1] > first + 1)
            merge_cluster(group, self, event, &view, joined, view.clusters.seed_cell[leader]);
        else if (group.rank == 0)
            copy_cluster(out, joined, view.clusters, leader);
    }
}

#endif
