/* The iterative fit of one component, by one team of any size from a group up. */
#ifndef CP_PF_FIT_H
#define CP_PF_FIT_H

#include <pf/measure.h>

/* A group adds up the showers at one tile's hits, in the order of the seeds, and so replaces their fractions. */
CP_DEVICE void pf_share_tile(cp_team group, const pf_model *model, const pf_component *component, uint32_t index,
                             uint32_t turn) {
    pf_tile *tile = &component->tile[index];
    float total[PF_OWN] = {0};
    PF_FOR_BITS (k, component->seeds_of_tile + (size_t)index * component->seed_words, component->seed_words, ~0u) {
        const pf_shower shower = component->seed[k].shower[turn];
        PF_FOR_LANES (group, own, lane)
            total[own] += pf_height(&shower, pf_distance(&shower, tile, lane) * model->per_sigma_squared);
    }
    PF_FOR_LANES (group, own, lane)
        tile->inverse[lane] = pf_if(total[own] > tile->least_total[lane], 1 / cp_maxf(total[own], 1e-37f));
}

/* Whether two positions are more than `tolerance` apart in eta and phi. That distance is never less than the sine of
 * the angle between them, which settles most cases cheaply. */
CP_DEVICE bool pf_has_moved(pf_point a, pf_point b, double tolerance) {
    const double x = a.y * b.z - a.z * b.y, y = a.z * b.x - a.x * b.z, z = a.x * b.y - a.y * b.x;
    const double sizes = (a.x * a.x + a.y * a.y + a.z * a.z) * (b.x * b.x + b.y * b.y + b.z * b.z);
    if (x * x + y * y + z * z > sizes * (2 * tolerance * tolerance + 1e-26))
        return true;
    const pf_direction from = pf_direction_of(a), to = pf_direction_of(b);
    const double eta = to.eta - from.eta, phi = cp_wrap_phi(to.phi - from.phi);
    return eta * eta + phi * phi > tolerance * tolerance;
}

/* A group takes the next shower of seed k and its position from the fractions of this turn. */
CP_DEVICE void pf_update_shower(cp_team group, const pf_model *model, const pf_component *component, uint32_t k,
                                uint32_t turn) {
    pf_seed *seed = &component->seed[k];
    const pf_cluster cluster = {seed->shower[turn], pf_tiles_of(component, k), 0};
    const pf_totals totals = pf_add_up(group, model, component, &cluster);
    const pf_point centre = pf_centre(group, model, component, &cluster, seed);
    const pf_point offset =
        model->depth_correction ? pf_shower_maximum(group, model, component, &cluster, totals) : centre;
    if (group.rank != 0)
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

/* Iterates until the positions stand still, and returns the turn whose showers define the fractions.
 * Round 0 shares nothing: it takes the first positions with the same arithmetic as all later ones, so that a cluster in
 * which only the seed has weight moves by exactly 0. */
CP_DEVICE uint32_t pf_fit(cp_team team, const pf_model *model, const pf_component *component) {
    const cp_team group = pf_groups(team);
    const double others = component->seeds > 1 ? component->seeds - 1 : 1;
    const double tolerance = model->stopping_tolerance * others * others;
    const bool settled = pf_is_settled(team, model, component);
    for (uint32_t round = 0;; round++) {
        const uint32_t turn = round % 2;
        if (round > 0 || settled) {
            CP_FOR_TEAMS (group, tile, component->tiles)
                pf_share_tile(group, model, component, tile, turn);
            cp_barrier(team);
        }
        if (settled || round == model->max_iterations)
            return turn;
        CP_FOR_TEAMS (group, k, component->seeds)
            pf_update_shower(group, model, component, k, turn);
        cp_barrier(team);
        bool moved = round == 0;
        CP_FOR_RANKS (team, k, component->seeds)
            moved = moved ||
                    pf_has_moved(component->seed[k].position[turn], component->seed[k].position[turn ^ 1], tolerance);
        if (!cp_team_or(team, moved))
            return turn;
    }
}

#endif
