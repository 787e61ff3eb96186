/* The iterative fit of one component, by one team of any size. */
#ifndef CP_PF_FIT_H
#define CP_PF_FIT_H

#include <pf/measure.h>
#include <pf/movement.h>

/* A thread's hits of one tile, and the sum of the showers there so far. */
typedef struct pf_sharing {
    float x[PF_OWN], y[PF_OWN], z[PF_OWN], least_total[PF_OWN], total[PF_OWN];
} pf_sharing;

/* Adds the showers of `count` visits, a constant of at most CP_AT_ONCE, and keeps their heights. Those are stored last,
 * so that a GPU overlaps the loads. */
CP_DEVICE void pf_add_showers(cp_team group, const pf_model *model, const pf_component *component,
                              const pf_visit *visits, uint32_t count, uint32_t turn, pf_sharing *hits) {
    float kept[CP_AT_ONCE][PF_OWN];
    uint32_t pair[CP_AT_ONCE];
    CP_UNROLL
    for (uint32_t k = 0; k < count; k++) {
        const pf_visit visit = visits[k];
        const pf_shower shower = component->seed[visit.seed].shower[turn];
        pair[k] = visit.pair;
        PF_FOR_LANES (group, own, lane) {
            const float distance =
                model->per_sigma_squared * pf_from_centre(&shower, hits->x[own] - shower.seed_x,
                                                          hits->y[own] - shower.seed_y, hits->z[own] - shower.seed_z);
            const float height = pf_height(&shower, distance);
            hits->total[own] += height;
            kept[k][own] = pf_kept_height(height, distance, hits->least_total[own]);
        }
    }
    CP_UNROLL
    for (uint32_t k = 0; k < count; k++) {
        float *const height = component->height + (size_t)pair[k] * PF_LANES;
        PF_FOR_LANES (group, own, lane)
            height[lane] = kept[k][own];
    }
}

/* A group adds up the showers at one tile's hits, in the order of the seeds, and so replaces their fractions. */
CP_DEVICE void pf_share_tile(cp_team group, const pf_model *model, const pf_component *component, uint32_t index,
                             uint32_t turn) {
    pf_tile *tile = &component->tile[index];
    pf_sharing hits;
    PF_FOR_LANES (group, own, lane) {
        hits.x[own] = tile->x[lane];
        hits.y[own] = tile->y[lane];
        hits.z[own] = tile->z[lane];
        hits.least_total[own] = tile->least_total[lane];
        hits.total[own] = 0;
    }
    const uint32_t end = component->first_visit[index + 1];
    uint32_t next = component->first_visit[index];
    PF_ROLLED
    for (; CP_AT_ONCE > 1 && next + CP_AT_ONCE <= end; next += CP_AT_ONCE)
        pf_add_showers(group, model, component, component->visit + next, CP_AT_ONCE, turn, &hits);
    PF_ROLLED
    for (; next < end; next++)
        pf_add_showers(group, model, component, component->visit + next, 1, turn, &hits);
    PF_FOR_LANES (group, own, lane)
        tile->inverse[lane] = pf_if(hits.total[own] > hits.least_total[own], 1 / cp_maxf(hits.total[own], 1e-37f));
}

/* A group takes the next shower of seed k and its position from the fractions of this turn. Beyond the last seed it
 * only keeps in step. */
CP_DEVICE void pf_update_shower(cp_team group, const pf_model *model, const pf_component *component, uint32_t k,
                                uint32_t turn) {
    const bool idle = k >= component->seeds;
    pf_seed *seed = &component->seed[idle ? component->seeds - 1 : k];
    const pf_cluster cluster = pf_cluster_of(component, idle ? component->seeds - 1 : k, turn, 0);
    const pf_totals totals = pf_add_up(group, model, component, &cluster);
    const pf_point centre = pf_centre(group, model, component, &cluster, seed);
    const pf_point offset =
        model->depth_correction ? pf_shower_maximum(group, model, component, &cluster, &totals) : centre;
    if (group.rank != 0 || idle)
        return;
    pf_shower next = cluster.shower;
    next.energy = totals.energy;
    next.dx = (float)centre.x;
    next.dy = (float)centre.y;
    next.dz = (float)centre.z;
    seed->shower[turn ^ 1] = next;
    seed->position[turn ^ 1] = pf_from_seed(&next, offset);
}

/* Whether no iteration can change a fraction: every hit is a seed, or there is one seed, and its shower covers all the
 * hits wherever among them its centre lies. Most components are like that. */
CP_DEVICE bool pf_is_settled(cp_team team, const pf_model *model, const pf_component *component) {
    if (component->seeds > 1)
        return component->seeds == component->hits;
    const pf_shower start = component->seed[0].shower[0];
    bool doubtful = false;
    CP_FOR_RANKS (team, slot, component->hits) {
        /* Within a squared distance of 20 from the seed, hits are within 80 of each other, and exp(-40) > 1e-18 */
        const pf_tile *tile = &component->tile[slot / PF_LANES];
        doubtful |= pf_distance(&start, tile, slot % PF_LANES) * model->per_sigma_squared > 20 ||
                    (slot != start.slot && tile->least_total[slot % PF_LANES] > 1e-18f * start.energy);
    }
    return !cp_team_or(team, doubtful);
}

/* A team gives a component its first fractions, and returns whether it needs a fit. If so, each cluster is its seed
 * alone. If not, they are final. */
CP_DEVICE bool pf_start_fit(cp_team team, cp_team group, const pf_model *model, const pf_component *component) {
    if (pf_is_settled(team, model, component)) {
        CP_FOR_TEAMS (group, tile, component->tiles)
            pf_share_tile(group, model, component, tile, 0);
        return false;
    }
    float *const heights = component->height + (size_t)component->first_pair[0] * PF_LANES;
    CP_FOR_TEAMS (group, pair, component->first_pair[component->seeds] - component->first_pair[0])
        PF_FOR_LANES (group, own, lane)
            heights[(size_t)pair * PF_LANES + lane] = 0;
    return true;
}

/* Iterates until the positions stand still. The showers that define the fractions are then each seed's first.
 * Round 0 takes the first positions with the same arithmetic as all later ones, so that a cluster in which only the
 * seed has weight moves by exactly 0. */
CP_DEVICE void pf_fit(cp_team team, cp_team group, const pf_model *model, const pf_component *component) {
    const double others = component->seeds > 1 ? component->seeds - 1 : 1;
    const double tolerance = model->stopping_tolerance * others * others;
    uint32_t round = 0;
    PF_ROLLED
    do {
        PF_FOR_SEEDS (group, k, component->seeds)
            pf_update_shower(group, model, component, k, round % 2);
        cp_barrier(team);
        if (round > 0 && !pf_any_moved(team, component, tolerance))
            break;
        round++;
        CP_FOR_TEAMS (group, tile, component->tiles)
            pf_share_tile(group, model, component, tile, round % 2);
        cp_barrier(team);
    } while (round < model->max_iterations);
    CP_FOR_RANKS (team, k, round % 2 ? component->seeds : 0)
        component->seed[k].shower[0] = component->seed[k].shower[1];
}

#endif
