/* One cluster's fractions, energy, centre and position. A group makes these calls together.
 *
 * Fractions are never stored. A hit's fraction is the cluster's shower at that hit, times the tile's `inverse`.
 */
#ifndef CP_PF_MEASURE_H
#define CP_PF_MEASURE_H

#include <pf/component.h>

/* A cluster under the present fractions. */
typedef struct pf_cluster {
    pf_shower shower;
    const uint32_t *tiles; /* its row of tiles_of_seed */
    float min_fraction;    /* 0 until the pruning */
} pf_cluster;

/* The shower's height at a squared distance in units of sigma. */
CP_DEVICE float pf_height(const pf_shower *shower, float distance) {
    const float profile = cp_exp_normalf(-0.5f * cp_minf(distance, PF_LAST_DISTANCE));
    return shower->energy * pf_if(distance <= PF_LAST_DISTANCE, profile);
}

/* The fraction of a hit at a squared distance in mm^2 from the centre. */
CP_DEVICE float pf_fraction_at(const pf_model *model, const pf_cluster *cluster, float apart, float inverse,
                               int is_seed) {
    const float distance = apart * model->per_sigma_squared, share = pf_height(&cluster->shower, distance) * inverse;
    const int member = ((distance < PF_MEMBER_DISTANCE) | (share > 0.9999f)) & (share > cluster->min_fraction);
    /* A number times its rounded inverse may fall one step short of 1 */
    return is_seed | (share > 1 - 0x1p-23f) ? 1 : pf_if(member, share);
}

CP_DEVICE float pf_fraction(const pf_model *model, const pf_component *component, const pf_cluster *cluster,
                            uint32_t tile, uint32_t lane) {
    return pf_fraction_at(model, cluster, pf_distance(&cluster->shower, &component->tile[tile], lane),
                          component->tile[tile].inverse[lane], tile * PF_LANES + lane == cluster->shower.slot);
}

CP_DEVICE float pf_deposit(const pf_model *model, const pf_component *component, const pf_cluster *cluster,
                           uint32_t tile, uint32_t lane) {
    return pf_fraction(model, component, cluster, tile, lane) * component->tile[tile].energy[lane];
}

typedef struct pf_totals {
    float energy;
    uint32_t members;
    float highest; /* the largest deposit, and the first slot that has it */
    uint32_t highest_slot;
    uint32_t heavy; /* bit t % 32 is set if tile t may have weight in the depth-corrected position */
} pf_totals;

CP_DEVICE pf_totals pf_add_up(cp_team group, const pf_model *model, const pf_component *component,
                              const pf_cluster *cluster) {
    const uint32_t seed = cluster->shower.slot;
    const float light = model->heavy_share * component->tile[seed / PF_LANES].energy[seed % PF_LANES];
    float energy[PF_OWN] = {0}, highest[PF_OWN] = {0};
    uint32_t members[PF_OWN] = {0}, highest_tile[PF_OWN] = {0}, heavy[PF_OWN] = {0};
    PF_FOR_BITS (tile, cluster->tiles, component->tile_words, ~0u)
        PF_FOR_LANES (group, own, lane) {
            const float fraction = pf_fraction(model, component, cluster, tile, lane);
            const float deposit = fraction * component->tile[tile].energy[lane];
            energy[own] += deposit;
            members[own] += fraction > 0;
            heavy[own] |= deposit > light ? 1u << tile % 32 : 0;
            highest_tile[own] ^= (highest_tile[own] ^ tile) & (0u - (deposit > highest[own]));
            highest[own] = cp_maxf(highest[own], deposit);
        }
    pf_totals totals = {pf_sumf(group, energy), pf_count(group, members), 0, 0, 0};
    if (model->depth_correction) {
        uint64_t keys[PF_OWN];
        PF_FOR_LANES (group, own, lane)
            keys[own] = (uint64_t)cp_float_bits(highest[own]) << 32 | ~(highest_tile[own] * PF_LANES + lane);
        const uint64_t key = pf_max(group, keys);
        totals.highest = cp_bits_float((uint32_t)(key >> 32));
        totals.highest_slot = ~(uint32_t)key;
        totals.heavy = pf_or(group, heavy);
    }
    return totals;
}

/* Weighted sums of offsets from the seed. They are double because the fit's tolerance is finer than a float. */
typedef struct pf_mean {
    double weight[PF_OWN], x[PF_OWN], y[PF_OWN], z[PF_OWN];
} pf_mean;

/* An initialiser of this size would become a string instruction, which is slow to start. */
CP_DEVICE void pf_mean_clear(pf_mean *mean) {
    CP_UNROLL
    for (uint32_t own = 0; own < PF_OWN; own++)
        mean->weight[own] = mean->x[own] = mean->y[own] = mean->z[own] = 0;
}

CP_DEVICE void pf_mean_add(pf_mean *mean, uint32_t own, float weight, double x, double y, double z) {
    mean->weight[own] += (double)weight;
    mean->x[own] += (double)weight * x;
    mean->y[own] += (double)weight * y;
    mean->z[own] += (double)weight * z;
}

CP_DEVICE pf_point pf_mean_offset(cp_team group, const pf_mean *mean, float further_weight, double least_weight) {
    const double weight = pf_sum(group, mean->weight) + (double)further_weight;
    const double scale = weight < least_weight ? 0 : 1 / weight;
    const pf_point offset = {pf_sum(group, mean->x) * scale, pf_sum(group, mean->y) * scale,
                             pf_sum(group, mean->z) * scale};
    return offset;
}

CP_DEVICE float pf_threshold_weight(float deposit, float threshold) {
    return cp_log_normalf(cp_maxf(deposit / threshold, 1));
}

/* The centre of a component's only cluster, as an offset from its seed. */
CP_DEVICE pf_point pf_centre_of_all(cp_team group, const pf_model *model, const pf_component *component,
                                    const pf_cluster *cluster) {
    pf_mean mean;
    pf_mean_clear(&mean);
    const pf_shower *shower = &cluster->shower;
    for (uint32_t index = 0; index < component->tiles; index++) {
        const pf_tile *tile = &component->tile[index];
        PF_FOR_LANES (group, own, lane) {
            const float deposit = pf_deposit(model, component, cluster, index, lane);
            pf_mean_add(&mean, own, pf_threshold_weight(deposit, tile->position_threshold[lane]),
                        (double)(tile->x[lane] - shower->seed_x), (double)(tile->y[lane] - shower->seed_y),
                        (double)(tile->z[lane] - shower->seed_z));
        }
    }
    return pf_mean_offset(group, &mean, 0, PF_LEAST_WEIGHT);
}

/* Up to eight of a seed's neighbours, gathered so that the arithmetic on them vectorises. x, y and z are from the seed.
 */
typedef struct pf_neighbours {
    float x[PF_OWN], y[PF_OWN], z[PF_OWN], energy[PF_OWN], inverse[PF_OWN], position_threshold[PF_OWN];
} pf_neighbours;

/* Lanes after the last neighbour get the seed, whose `inverse` is 0. */
CP_DEVICE void pf_gather_neighbours(cp_team group, const pf_component *component, const pf_seed *seed,
                                    const pf_shower *shower, uint32_t first, pf_neighbours *near) {
    PF_FOR_LANES (group, own, lane) {
        const uint32_t slot =
            first + lane < seed->nears ? component->near[seed->first_near + first + lane] : shower->slot;
        const pf_tile *tile = &component->tile[slot / PF_LANES];
        near->x[own] = tile->x[slot % PF_LANES] - shower->seed_x;
        near->y[own] = tile->y[slot % PF_LANES] - shower->seed_y;
        near->z[own] = tile->z[slot % PF_LANES] - shower->seed_z;
        near->energy[own] = tile->energy[slot % PF_LANES];
        near->inverse[own] = tile->inverse[slot % PF_LANES];
        near->position_threshold[own] = tile->position_threshold[slot % PF_LANES];
    }
}

/* The centre of one of several clusters, as an offset from its seed. */
CP_DEVICE pf_point pf_centre_of_neighbours(cp_team group, const pf_model *model, const pf_component *component,
                                           const pf_cluster *cluster, const pf_seed *seed) {
    pf_mean mean;
    pf_mean_clear(&mean);
    for (uint32_t first = 0; first < seed->nears; first += PF_LANES) {
        pf_neighbours near;
        pf_gather_neighbours(group, component, seed, &cluster->shower, first, &near);
        for (uint32_t own = 0; own < PF_OWN; own++) {
            const float apart = pf_from_centre(&cluster->shower, near.x[own], near.y[own], near.z[own]);
            const float deposit = pf_fraction_at(model, cluster, apart, near.inverse[own], 0) * near.energy[own];
            pf_mean_add(&mean, own, pf_threshold_weight(deposit, near.position_threshold[own]), (double)near.x[own],
                        (double)near.y[own], (double)near.z[own]);
        }
    }
    const pf_tile *home = &component->tile[cluster->shower.slot / PF_LANES];
    const uint32_t lane = cluster->shower.slot % PF_LANES;
    const float own_weight = pf_threshold_weight(home->energy[lane], home->position_threshold[lane]);
    return pf_mean_offset(group, &mean, own_weight, PF_LEAST_WEIGHT);
}

CP_DEVICE pf_point pf_centre(cp_team group, const pf_model *model, const pf_component *component,
                             const pf_cluster *cluster, const pf_seed *seed) {
    return component->seeds == 1 ? pf_centre_of_all(group, model, component, cluster)
                                 : pf_centre_of_neighbours(group, model, component, cluster, seed);
}

CP_DEVICE float pf_log_weight(const pf_model *model, float share) {
    return cp_maxf(model->log_weight_offset + cp_log_normalf(cp_maxf(share, 1e-37f)), 0);
}

/* The shower's maximum inside the crystals, as an offset from the seed. */
CP_DEVICE pf_point pf_shower_maximum(cp_team group, const pf_model *model, const pf_component *component,
                                     const pf_cluster *cluster, pf_totals totals) {
    const pf_tile *peak = &component->tile[totals.highest_slot / PF_LANES];
    const double t0 = (double)peak->t0[totals.highest_slot % PF_LANES];
    const double radius = (double)model->radiation_length * (t0 + cp_log((double)totals.energy * 1e-3)) +
                          (double)peak->radius[totals.highest_slot % PF_LANES];
    const float per_energy = 1 / totals.energy;
    const bool linear = pf_log_weight(model, totals.highest * per_energy) == 0;
    const pf_shower *shower = &cluster->shower;
    pf_mean mean;
    pf_mean_clear(&mean);
    PF_FOR_BITS (index, cluster->tiles, component->tile_words, linear ? ~0u : totals.heavy) {
        const pf_tile *tile = &component->tile[index];
        PF_FOR_LANES (group, own, lane) {
            const float share = pf_deposit(model, component, cluster, index, lane) * per_energy;
            const double depth = radius - (double)tile->radius[lane];
            pf_mean_add(&mean, own, pf_log_weight(model, share) + pf_if(linear, share),
                        (double)(tile->x[lane] - shower->seed_x) + depth * (double)tile->axis_x[lane],
                        (double)(tile->y[lane] - shower->seed_y) + depth * (double)tile->axis_y[lane],
                        (double)(tile->z[lane] - shower->seed_z) + depth * (double)tile->axis_z[lane]);
        }
    }
    return pf_mean_offset(group, &mean, 0, 0);
}

CP_DEVICE pf_point pf_from_seed(const pf_shower *shower, pf_point offset) {
    const pf_point point = {(double)shower->seed_x + offset.x, (double)shower->seed_y + offset.y,
                            (double)shower->seed_z + offset.z};
    return point;
}

#endif
