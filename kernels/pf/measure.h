/* One cluster's fractions, energy, centre and position. A group makes these calls together.
 *
 * A hit's fraction is the height of the cluster's shower at that hit, times the tile's `inverse`.
 */
#ifndef CP_PF_MEASURE_H
#define CP_PF_MEASURE_H

#include <pf/component.h>

/* A cluster under the present fractions. */
typedef struct pf_cluster {
    pf_shower shower;
    uint32_t first, end; /* its pairs */
    float min_fraction;  /* 0 until the pruning */
} pf_cluster;

CP_DEVICE pf_cluster pf_cluster_of(const pf_component *component, uint32_t k, uint32_t turn, float min_fraction) {
    const pf_cluster cluster = {component->seed[k].shower[turn], component->first_pair[k], component->first_pair[k + 1],
                                min_fraction};
    return cluster;
}

/* The shower's height at a squared distance in units of sigma. */
CP_DEVICE float pf_height(const pf_shower *shower, float distance) {
    const float profile = cp_exp_normalf(-0.5f * cp_minf(distance, PF_LAST_DISTANCE));
    return shower->energy * pf_if(distance <= PF_LAST_DISTANCE, profile);
}

/* A height as it is kept. It is negative where the hit is too far away to be a member unless nothing competes for it,
 * and 0 if even that would not do, which spares the CPU its slow denormal numbers. */
CP_DEVICE float pf_kept_height(float height, float distance, float least_total) {
    return pf_either(distance < PF_MEMBER_DISTANCE, height, pf_if(height > 0.5f * least_total, -height));
}

CP_DEVICE float pf_fraction_from(const pf_cluster *cluster, float kept_height, float inverse, int is_seed) {
    const float product = kept_height * inverse, share = cp_absf(product);
    const int member = ((product > 0) | (share > 0.9999f)) & (share > cluster->min_fraction);
    /* A number times its rounded inverse may fall one step short of 1 */
    const uint32_t whole = is_seed | (share > 1 - 0x1p-23f);
    return pf_either(whole, 1, pf_if(member, share));
}

/* One of a cluster's pairs. */
typedef struct pf_pair {
    const pf_tile *tile;
    const float *height;
    uint32_t first_slot;
} pf_pair;

CP_DEVICE pf_pair pf_pair_at(const pf_component *component, uint32_t index) {
    const uint32_t tile = component->pair_tile[index];
    const pf_pair pair = {&component->tile[tile], component->height + (size_t)index * PF_LANES, tile * PF_LANES};
    return pair;
}

CP_DEVICE float pf_fraction(const pf_cluster *cluster, pf_pair pair, uint32_t lane) {
    return pf_fraction_from(cluster, pair.height[lane], pair.tile->inverse[lane],
                            lane == cluster->shower.slot - pair.first_slot);
}

CP_DEVICE float pf_deposit(const pf_cluster *cluster, pf_pair pair, uint32_t lane) {
    return pf_fraction(cluster, pair, lane) * pair.tile->energy[lane];
}

CP_DEVICE float pf_energy_at(const pf_component *component, uint32_t slot) {
    return component->tile[slot / PF_LANES].energy[slot % PF_LANES];
}

typedef struct pf_totals {
    float energy;
    uint32_t members;
    /* Only for the depth correction: */
    uint32_t high;  /* the members whose deposit is at least the seed's */
    uint32_t heavy; /* bit i % 32 is set if the cluster's pair i may have weight in the position */
} pf_totals;

CP_DEVICE pf_totals pf_add_up(cp_team group, const pf_model *model, const pf_component *component,
                              const pf_cluster *cluster) {
    const float seed_energy = pf_energy_at(component, cluster->shower.slot), light = model->heavy_share * seed_energy;
    float energy[PF_OWN] = {0};
    uint32_t members[PF_OWN] = {0}, high[PF_OWN] = {0}, heavy[PF_OWN] = {0};
    for (uint32_t index = cluster->first; index < cluster->end; index++) {
        const pf_pair pair = pf_pair_at(component, index);
        const uint32_t bit = 1u << (index - cluster->first) % 32;
        PF_FOR_LANES (group, own, lane) {
            const float fraction = pf_fraction(cluster, pair, lane);
            const float deposit = fraction * pair.tile->energy[lane];
            energy[own] += deposit;
            members[own] += fraction > 0;
            high[own] += deposit >= seed_energy;
            heavy[own] |= bit & (0u - (deposit > light));
        }
    }
    pf_totals totals = {pf_sumf(group, energy), pf_count(group, members), 0, 0};
    if (model->depth_correction) {
        totals.high = pf_count(group, high);
        totals.heavy = pf_or(group, heavy);
    }
    return totals;
}

/* The largest deposit, and the first slot that has it. */
typedef struct pf_peak {
    float deposit;
    uint32_t slot;
} pf_peak;

CP_DEVICE pf_peak pf_find_peak(cp_team group, const pf_component *component, const pf_cluster *cluster,
                               pf_totals totals) {
    pf_peak peak = {pf_energy_at(component, cluster->shower.slot), cluster->shower.slot};
    if (totals.high == 1)
        return peak;
    uint64_t keys[PF_OWN] = {0};
    PF_ROLLED
    for (uint32_t index = cluster->first; index < cluster->end; index++) {
        if (!(totals.heavy >> (index - cluster->first) % 32 & 1))
            continue;
        const pf_pair pair = pf_pair_at(component, index);
        PF_FOR_LANES (group, own, lane) {
            const uint64_t key =
                (uint64_t)cp_float_bits(pf_deposit(cluster, pair, lane)) << 32 | ~(pair.first_slot + lane);
            keys[own] = key > keys[own] ? key : keys[own];
        }
    }
    const uint64_t key = pf_max(pf_out_of_step(group), keys);
    peak.deposit = cp_bits_float((uint32_t)(key >> 32));
    peak.slot = ~(uint32_t)key;
    return peak;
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

/* max(0, ln(deposit / threshold)). A GPU is very slow to divide 0, as this and the logarithm of 1 would, so a light hit
 * goes through the arithmetic with another value. */
CP_DEVICE float pf_threshold_weight(float deposit, float threshold) {
    const bool heavy = deposit > threshold;
    return pf_if(heavy, cp_log_normalf(pf_either(heavy, deposit, 0.75f * threshold) / threshold));
}

/* The centre of a component's only cluster, as an offset from its seed. */
CP_DEVICE pf_point pf_centre_of_all(cp_team group, const pf_component *component, const pf_cluster *cluster) {
    pf_mean mean;
    pf_mean_clear(&mean);
    const pf_shower *shower = &cluster->shower;
    PF_ROLLED
    for (uint32_t index = cluster->first; index < cluster->end; index++) {
        const pf_pair pair = pf_pair_at(component, index);
        const pf_tile *tile = pair.tile;
        PF_FOR_LANES (group, own, lane) {
            const float deposit = pf_deposit(cluster, pair, lane);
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
    PF_ROLLED
    for (uint32_t first = 0; first < seed->nears; first += PF_LANES) {
        pf_neighbours near;
        pf_gather_neighbours(group, component, seed, &cluster->shower, first, &near);
        PF_FOR_LANES (group, own, lane) {
            const float distance =
                pf_from_centre(&cluster->shower, near.x[own], near.y[own], near.z[own]) * model->per_sigma_squared;
            const float height = pf_kept_height(pf_height(&cluster->shower, distance), distance, 0);
            const float deposit = pf_fraction_from(cluster, height, near.inverse[own], 0) * near.energy[own];
            pf_mean_add(&mean, own, pf_threshold_weight(deposit, near.position_threshold[own]), (double)near.x[own],
                        (double)near.y[own], (double)near.z[own]);
        }
    }
    return pf_mean_offset(group, &mean, seed->weight, PF_LEAST_WEIGHT);
}

CP_DEVICE pf_point pf_centre(cp_team group, const pf_model *model, const pf_component *component,
                             const pf_cluster *cluster, const pf_seed *seed) {
    return component->seeds == 1 ? pf_centre_of_all(group, component, cluster)
                                 : pf_centre_of_neighbours(group, model, component, cluster, seed);
}

CP_DEVICE float pf_log_weight(const pf_model *model, float share) {
    return cp_maxf(model->log_weight_offset + cp_log_normalf(cp_maxf(share, 1e-37f)), 0);
}

/* The shower's maximum inside the crystals, as an offset from the seed. */
CP_DEVICE pf_point pf_shower_maximum(cp_team group, const pf_model *model, const pf_component *component,
                                     const pf_cluster *cluster, pf_totals totals) {
    const pf_peak peak = pf_find_peak(group, component, cluster, totals);
    const pf_tile *home = &component->tile[peak.slot / PF_LANES];
    const double t0 = (double)home->t0[peak.slot % PF_LANES];
    const double radius = (double)model->radiation_length * (t0 + cp_log((double)totals.energy * 1e-3)) +
                          (double)home->radius[peak.slot % PF_LANES];
    const float per_energy = 1 / totals.energy;
    const float highest = peak.deposit * per_energy;
    const bool linear = !(highest > 2 * model->heavy_share) && pf_log_weight(model, highest) == 0; /* none has weight */
    const pf_shower *shower = &cluster->shower;
    pf_mean mean;
    pf_mean_clear(&mean);
    PF_ROLLED
    for (uint32_t first = cluster->first; first < cluster->end; first += 32)
        PF_FOR_BITS (index, first, linear ? ~0u : totals.heavy) {
            if (index >= cluster->end)
                break;
            const pf_pair pair = pf_pair_at(component, index);
            const pf_tile *tile = pair.tile;
            PF_FOR_LANES (group, own, lane) {
                const float share = pf_deposit(cluster, pair, lane) * per_energy;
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
