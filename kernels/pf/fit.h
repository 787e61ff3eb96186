/* The iterative fit of one component, by one team of any size from a group up. */
#ifndef CP_PF_FIT_H
#define CP_PF_FIT_H

#include <pf/measure.h>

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

/* Whether two positions are more than `tolerance` apart in eta and phi. */
CP_DEVICE bool pf_has_moved(pf_point a, pf_point b, double tolerance) {
    const pf_direction from = pf_direction_of(a), to = pf_direction_of(b);
    const double eta = to.eta - from.eta, phi = cp_wrap_phi(to.phi - from.phi);
    return eta * eta + phi * phi > tolerance * tolerance;
}

/* A cheap test that implies pf_has_moved, with room for rounding. The distance in eta and phi is never less than the
 * sine of the angle between the positions, divided by the largest sine of the polar angle on the way. */
CP_DEVICE bool pf_has_clearly_moved(pf_point a, pf_point b, double tolerance) {
    const double x = a.y * b.z - a.z * b.y, y = a.z * b.x - a.x * b.z, z = a.x * b.y - a.y * b.x;
    const double across_a = a.x * a.x + a.y * a.y, size_a = across_a + a.z * a.z;
    const double across_b = b.x * b.x + b.y * b.y, size_b = across_b + b.z * b.z;
    const double widest = a.z * b.z > 0 ? cp_max(across_a * size_b, across_b * size_a) : size_a * size_b;
    return x * x + y * y + z * z > 1.1 * tolerance * tolerance * widest + 1e-26 * size_a * size_b;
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
        model->depth_correction ? pf_shower_maximum(group, model, component, &cluster, totals) : centre;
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

/* Whether any cluster has moved in the last round. */
CP_DEVICE bool pf_any_moved(cp_team team, const pf_component *component, uint32_t turn, double tolerance) {
    const pf_seed *seed = component->seed;
    bool moved = false;
    CP_FOR_RANKS (team, k, component->seeds)
        moved = moved || pf_has_clearly_moved(seed[k].position[turn], seed[k].position[turn ^ 1], tolerance);
    if (cp_team_or(team, moved))
        return true;
    CP_FOR_RANKS (team, k, component->seeds)
        moved = moved || pf_has_moved(seed[k].position[turn], seed[k].position[turn ^ 1], tolerance);
    return cp_team_or(team, moved);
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

/* Iterates until the positions stand still, and returns the turn whose showers define the fractions.
 * Round 0 shares nothing: it takes the first positions with the same arithmetic as all later ones, so that a cluster in
 * which only the seed has weight moves by exactly 0. */
CP_DEVICE uint32_t pf_fit(cp_team team, cp_team group, const pf_model *model, const pf_component *component) {
    const double others = component->seeds > 1 ? component->seeds - 1 : 1;
    const double tolerance = model->stopping_tolerance * others * others;
    const bool settled = pf_is_settled(team, model, component);
    for (uint32_t round = 0;; round++) {
        const uint32_t turn = round % 2;
        if (round > 0 || settled) {
            CP_FOR_TEAMS (group, tile, component->tiles)
                pf_share_tile(group, model, component, tile, turn);
        } else {
            float *const heights = component->height + (size_t)component->first_pair[0] * PF_LANES;
            CP_FOR_TEAMS (group, pair, component->first_pair[component->seeds] - component->first_pair[0])
                PF_FOR_LANES (group, own, lane)
                    heights[(size_t)pair * PF_LANES + lane] = 0;
        }
        cp_barrier(team);
        if (settled || round == model->max_iterations)
            return turn;
        PF_FOR_SEEDS (group, k, component->seeds)
            pf_update_shower(group, model, component, k, turn);
        cp_barrier(team);
        if (round > 0 && !pf_any_moved(team, component, turn, tolerance))
            return turn;
    }
}

#endif
