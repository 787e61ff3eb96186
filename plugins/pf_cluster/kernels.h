/* The state and the kernels of pf_cluster, in the order of their launches. */
#ifndef CP_PF_CLUSTER_KERNELS_H
#define CP_PF_CLUSTER_KERNELS_H

#include <calopipe/components.h>
#include <pf/fit.h>
#include <pf/pairs.h>

#define FITTED_COLUMNS(X) \
    PF_CLUSTERS_COLUMNS(X) X(uint32_t, topo_cell, 1, CP_CELL_INDEX, "", "the label of the topological cluster")
CP_TABLE(fitted, FITTED_COLUMNS)

enum { NOT_A_HIT, OTHER_SAMPLING, TOO_LARGE };

typedef struct cluster_state {
    cp_samplings samplings;
    cp_numbers depth, position_threshold, energy_scale, shower_t0;
    uint32_t position_neighbours;
    int64_t max_iterations;
    bool depth_correction;
    float shower_sigma, min_fraction, radiation_length, log_weight_offset;
    float preshower_t0, preshower_eta_min, preshower_eta_max;
    double stopping_tolerance;
    cp_table labels, hits, clusters, members;
    pf_scratch scratch;
    pf_model model;
} cluster_state;

/* The row among the hits of a labelled cell. Unless eclcc made a cut of its own, it is the same. */
CP_DEVICE uint32_t hit_of(pf_hits_const hits, uint32_t row, uint32_t cell) {
    return row < hits.rows && hits.cell[row] == cell ? row : pf_search(hits.cell, hits.rows, cell);
}

CP_DEVICE void make_keys(cp_team team, const cluster_state *self, cp_event event, pf_order order) {
    const cp_components_const labels = cp_components_read(event, self->labels);
    const pf_hits_const hits = pf_hits_read(event, self->hits);
    CP_FOR_RANKS (team, row, labels.rows) {
        const uint32_t cell = labels.cell[row], hit = hit_of(hits, row, cell);
        const bool known = hit != CP_NONE && hits.energy[hit] > 0, seed = known && hits.seed[hit];
        if (!known)
            cp_raise(event, NOT_A_HIT, cell);
        if (!cp_has_sampling(&self->samplings, self->model.sampling[cell]))
            cp_raise(event, OTHER_SAMPLING, cell);
        order.key[row] = pf_key(labels.label[row], row, seed);
        order.cluster[row] = seed;
        CP_PREFETCH(&self->model.cells[cell]);
        if (seed)
            CP_PREFETCH(&self->model.position_neighbours.span[cell]);
        order.energy[row] = known ? hits.energy[hit] : 0;
    }
}

/* A thread writes what the seed alone says of its cluster, and takes room for the list of its neighbours. */
CP_DEVICE void plan_seed(const cluster_state *self, cp_event event, pf_order order, uint32_t place) {
    const uint32_t row = pf_key_row(order.key[place]), cell = cp_components_read(event, self->labels).cell[row];
    const fitted clusters = fitted_write(event, self->clusters);
    pf_seed *seed = &pf_seeds_of(pf_work_write(event, self->scratch.work))[order.seeds_before[place]];
    seed->cluster = order.cluster[row];
    seed->first_near = pf_take(event, self->scratch.words, self->model.position_neighbours.span[cell].count);
    clusters.seed_cell[seed->cluster] = cell;
    clusters.topo_cell[seed->cluster] = (uint32_t)(order.key[place] >> 32);
    clusters.depth[seed->cluster] = self->model.depth[self->model.sampling[cell]];
}

/* One team groups the hits by component, numbers the clusters, and queues the components that have a seed. */
CP_TEAM_KERNEL(plan_fits, cluster_state) {
    const pf_order order = pf_order_write(event, self->scratch.order);
    const uint32_t count = cp_rows(event, self->labels);
    make_keys(team, self, event, order);
    const uint32_t seeds = cp_scan(team, order.cluster, order.cluster, count);
    const bool room = cp_set_rows(event, self->clusters, seeds);
    if (!cp_set_rows(event, self->scratch.work, seeds) || !room || seeds == 0)
        return;
    CP_FOR_RANKS (team, index, pf_group_hits(team, order, count))
        pf_plan_component(event, &self->scratch, order, index);
    CP_FOR_RANKS (team, place, count)
        if (order.key[place] & 1)
            plan_seed(self, event, order, place);
}

CP_DEVICE void start_seed(pf_seed *seed, const pf_tile *tile, uint32_t slot, uint32_t component) {
    const uint32_t lane = slot % PF_LANES;
    const pf_shower shower = {tile->x[lane], tile->y[lane], tile->z[lane], tile->energy[lane], 0, 0, 0, slot};
    seed->shower[0] = shower;
    seed->component = component;
}

/* A team fills a component's tiles and first showers. It ends with a barrier. */
CP_DEVICE void load_component(cp_team team, const cluster_state *self, cp_event event, pf_extent extent,
                              const pf_component *component) {
    const pf_order_const order = pf_order_read(event, self->scratch.order);
    const uint32_t *cells = cp_components_read(event, self->labels).cell;
    CP_FOR_RANKS (team, slot, component->tiles * PF_LANES) {
        const bool used = slot < extent.hits;
        const uint32_t place = extent.first_hit + (used ? slot : extent.hits - 1), row = pf_key_row(order.key[place]);
        const bool seed = used && order.key[place] & 1;
        pf_tile *tile = &component->tile[slot / PF_LANES];
        pf_load_hit(&self->model, tile, slot % PF_LANES, cells[row], used ? order.energy[row] : 0, used && !seed);
        if (seed)
            start_seed(&component->seed[order.seeds_before[place] - extent.first_seed], tile, slot, extent.first_seed);
    }
    cp_barrier(team);
}

/* A team or a group lays out one component, and queues it if it needs a fit. */
CP_DEVICE void lay_out(cp_team team, cp_team group, const cluster_state *self, cp_event event, pf_extent extent) {
    const pf_component component = pf_open_component(event, &self->scratch, extent);
    load_component(team, self, event, extent, &component);
    if (pf_list_pairs(team, event, &self->scratch, &self->model, &component) &&
        pf_start_fit(team, group, &self->model, &component) && team.rank == 0)
        pf_enqueue(pf_work_write(event, self->scratch.work), pf_suits_warp(extent) ? PF_FIT_BY_WARP : PF_FIT_BY_TEAM,
                   extent);
}

/* Teams take components from a queue until it is empty. With a constant `by_groups`, a team takes one for each of its
 * groups. */
CP_DEVICE void lay_out_queue(cp_team team, const cluster_state *self, cp_event event, uint32_t queue, bool by_groups) {
    const pf_work work = pf_work_write(event, self->scratch.work);
    const cp_team taker = pf_alone(team), groups = pf_groups(taker), worker = by_groups ? groups : taker;
    for (uint32_t first; (first = pf_claim(taker, work, queue, worker.count)) < work.queued[queue];) {
        if (first + worker.index >= work.queued[queue])
            continue;
        pf_extent extent = pf_queued_at(work, queue, first + worker.index);
        extent.seeds = by_groups ? 1 : extent.seeds; /* which the compiler cannot know */
        lay_out(pf_alone(worker), by_groups ? pf_alone(groups) : groups, self, event, extent);
    }
}

/* Teams, then warps, then groups fill the components' tiles and list their pairs. */
CP_KERNEL_AS(lay_out_fits, cluster_state, CP_SHAPE_WIDE, 512, 2) {
    PF_ROLLED
    for (uint32_t queue = PF_LAY_OUT_BY_TEAM; queue <= PF_LAY_OUT_BY_WARP; queue++)
        lay_out_queue(queue == PF_LAY_OUT_BY_WARP ? cp_split(team, 32) : team, self, event, queue, false);
    lay_out_queue(cp_split(team, 32), self, event, PF_LAY_OUT_BY_GROUP, true);
}

/* Teams, and then warps, take components until their queue is empty, so a long fit holds up only its own team. The
 * largest were laid out last, and teams take them first.
 *
 * Each warp is at another place in the loop of pf_fit, so all of that loop must stay in the GPU's small instruction
 * cache. That is why teams and warps run one copy of it, and why these kernels do nothing else. */
CP_DEVICE void fit_queues(cp_team team, const cluster_state *self, cp_event event) {
    const pf_work work = pf_work_write(event, self->scratch.work);
    PF_ROLLED
    for (uint32_t queue = PF_FIT_BY_TEAM; queue <= PF_FIT_BY_WARP; queue++) {
        const cp_team fitter = pf_alone(queue == PF_FIT_BY_WARP ? cp_split(team, 32) : team);
        const uint32_t queued = work.queued[queue];
        for (uint32_t place; (place = pf_claim(fitter, work, queue, 1)) < queued;) {
            const pf_extent extent = pf_queued_at(work, queue, queue == PF_FIT_BY_TEAM ? queued - 1 - place : place);
            const pf_component component = pf_open_component(event, &self->scratch, extent);
            pf_fit(fitter, cp_in_step(pf_groups(fitter)), &self->model, &component);
        }
    }
}

CP_KERNEL_AS(fit_components, cluster_state, CP_SHAPE_WIDE, 512, 2) {
    fit_queues(team, self, event);
}

/* A few events wait for their largest fit, so its team gets a whole multiprocessor. */
CP_KERNEL_AS(fit_few_events, cluster_state, CP_SHAPE_WIDE, 1024, 1) {
    fit_queues(team, self, event);
}

/* A group prunes one cluster's fractions, and notes its energy, position and number of members. */
CP_KERNEL_AS(finish_clusters, cluster_state, CP_SHAPE_WIDE, 256, 4) {
    const pf_model *model = &self->model;
    const pf_work work = pf_work_write(event, self->scratch.work);
    const cp_team group = cp_in_step(pf_groups(team));
    CP_FOR_TEAMS_IN_STEP (group, item, work.rows) {
        const uint32_t index = item < work.rows ? item : work.rows - 1;
        pf_seed *seed = &pf_seeds_of(work)[index];
        const pf_component component = pf_open_component(event, &self->scratch, pf_extents_of(work)[seed->component]);
        const pf_cluster cluster = pf_cluster_of(&component, index - seed->component, 0, model->min_fraction);
        const pf_totals totals = pf_add_up(group, model, &component, &cluster);
        const uint32_t members = pf_count(group, totals.members);
        const pf_point offset = model->depth_correction ? pf_shower_maximum(group, model, &component, &cluster, &totals)
                                                        : pf_centre(group, model, &component, &cluster, seed);
        if (group.rank != 0 || item != index)
            continue;
        seed->position[0] = pf_from_seed(&cluster.shower, offset);
        fitted_write(event, self->clusters).energy[seed->cluster] = totals.energy;
        work.members[seed->cluster] = members;
    }
}

/* One team turns the clusters' numbers of members into their first rows. */
CP_KERNEL_AS(place_members, cluster_state, CP_SHAPE_TEAM, 256, 1) {
    const pf_work work = pf_work_write(event, self->scratch.work);
    cp_set_rows(event, self->members, cp_scan(team, work.members, work.members, work.rows));
}

/* A thread writes one cluster's kinematics, and a group its members. */
CP_KERNEL(write_members, cluster_state) {
    const pf_work work = pf_work_write(event, self->scratch.work);
    const cp_members members = cp_members_write(event, self->members);
    const pf_clusters clusters = pf_clusters_write(event, self->clusters);
    CP_FOR (cp_reversed(team), index, work.rows) {
        const pf_seed *seed = &pf_seeds_of(work)[index];
        if (!pf_set_kinematics(clusters, seed->cluster, clusters.energy[seed->cluster], seed->position[0]))
            cp_raise(event, TOO_LARGE, clusters.seed_cell[seed->cluster]);
    }
    const cp_team group = pf_groups(team);
    CP_FOR_TEAMS (group, index, work.rows) {
        const pf_seed *seed = &pf_seeds_of(work)[index];
        const pf_component component = pf_open_component(event, &self->scratch, pf_extents_of(work)[seed->component]);
        const pf_cluster cluster = pf_cluster_of(&component, index - seed->component, 0, self->model.min_fraction);
        uint32_t first = work.members[seed->cluster];
        for (uint32_t place = cluster.first; place < cluster.end; place++) {
            const pf_pair pair = pf_pair_at(&component, place);
            float fraction[PF_OWN];
            uint32_t bits[PF_OWN];
            PF_FOR_LANES (group, own, lane)
                fraction[own] = pf_fraction(&cluster, pair, lane);
            PF_FOR_LANES (group, own, lane)
                bits[own] = (uint32_t)(fraction[own] > 0) << lane;
            const uint32_t kept = pf_or(group, bits);
            if (!kept)
                continue;
            PF_FOR_LANES (group, own, lane) {
                if (!bits[own])
                    continue;
                const uint32_t row = first + cp_count_bits(kept & (bits[own] - 1));
                members.cluster[row] = seed->cluster;
                members.cell[row] = pair.tile->cell[lane];
                members.weight[row] = fraction[own];
            }
            first += cp_count_bits(kept);
        }
    }
}

#endif
