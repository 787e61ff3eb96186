/* One cluster's centre and position. A group makes these calls together. */
#ifndef CP_PF_MEASURE_H
#define CP_PF_MEASURE_H

#include <pf/fractions.h>

/* The pairs that are heavy in one of this thread's lanes. On a GPU each lane thus goes through its own few. */
CP_DEVICE uint32_t pf_own_heavy(const pf_totals *totals) {
    uint32_t bits = 0;
    for (uint32_t own = 0; own < PF_OWN; own++)
        bits |= totals->heavy[own];
    return bits;
}

/* Goes through a cluster's pairs i for which bit i % 32 is set. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PF_FOR_PAIRS(index, cluster, bits)                                          \
    PF_ROLLED                                                                       \
    for (uint32_t first_ = (cluster)->first; first_ < (cluster)->end; first_ += 32) \
        PF_FOR_BITS (index, first_,                                                 \
                     (cluster)->end - first_ < 32 ? (bits) & ~(~0u << ((cluster)->end - first_)) : (bits))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The largest deposit, and the first slot that has it. */
typedef struct pf_peak {
    float deposit;
    uint32_t slot;
} pf_peak;

CP_DEVICE pf_peak pf_find_peak(cp_team group, const pf_component *component, const pf_cluster *cluster,
                               const pf_totals *totals) {
    pf_peak peak = {pf_energy_at(component, cluster->shower.slot), cluster->shower.slot};
    uint32_t beaten[PF_OWN];
    PF_FOR_LANES (group, own, lane)
        beaten[own] = totals->rival[own] >= cp_float_bits(peak.deposit);
    if (!pf_or(group, beaten))
        return peak;
    uint64_t keys[PF_OWN] = {0};
    PF_FOR_PAIRS (index, cluster, pf_own_heavy(totals)) {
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

/* Adds all members to the centre of a component's only cluster. */
CP_DEVICE void pf_weigh_members(CP_UNUSED cp_team group, const pf_component *component, const pf_cluster *cluster,
                                pf_mean *mean) {
    const pf_shower *shower = &cluster->shower;
    PF_ROLLED
    for (uint32_t index = cluster->first; index < cluster->end; index++) {
        const pf_pair pair = pf_pair_at(component, index);
        const pf_tile *tile = pair.tile;
        PF_FOR_LANES (group, own, lane) {
            const float deposit = pf_deposit(cluster, pair, lane);
            pf_mean_add(mean, own, pf_threshold_weight(deposit, tile->position_threshold[lane]),
                        (double)(tile->x[lane] - shower->seed_x), (double)(tile->y[lane] - shower->seed_y),
                        (double)(tile->z[lane] - shower->seed_z));
        }
    }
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

/* Adds the seed's neighbours to the centre of one of several clusters. */
CP_DEVICE void pf_weigh_neighbours(cp_team group, const pf_model *model, const pf_component *component,
                                   const pf_cluster *cluster, const pf_seed *seed, pf_mean *mean) {
    PF_ROLLED
    for (uint32_t first = 0; first < seed->nears; first += PF_LANES) {
        pf_neighbours near;
        pf_gather_neighbours(group, component, seed, &cluster->shower, first, &near);
        PF_FOR_LANES (group, own, lane) {
            const float distance =
                pf_from_centre(&cluster->shower, near.x[own], near.y[own], near.z[own]) * model->per_sigma_squared;
            const float height = pf_kept_height(pf_height(&cluster->shower, distance), distance, 0);
            const float deposit = pf_fraction_from(cluster, height, near.inverse[own], 0) * near.energy[own];
            pf_mean_add(mean, own, pf_threshold_weight(deposit, near.position_threshold[own]), (double)near.x[own],
                        (double)near.y[own], (double)near.z[own]);
        }
    }
}

/* The centre, as an offset from the seed. */
CP_DEVICE pf_point pf_centre(cp_team group, const pf_model *model, const pf_component *component,
                             const pf_cluster *cluster, const pf_seed *seed) {
    pf_mean mean;
    pf_mean_clear(&mean);
    if (component->seeds == 1)
        pf_weigh_members(group, component, cluster, &mean);
    else
        pf_weigh_neighbours(group, model, component, cluster, seed, &mean);
    return pf_mean_offset(group, &mean, component->seeds == 1 ? 0 : seed->weight, PF_LEAST_WEIGHT);
}

CP_DEVICE float pf_log_weight(const pf_model *model, float share) {
    return cp_maxf(model->log_weight_offset + cp_log_normalf(cp_maxf(share, 1e-37f)), 0);
}

/* The shower's maximum inside the crystals, as an offset from the seed. */
CP_DEVICE pf_point pf_shower_maximum(cp_team group, const pf_model *model, const pf_component *component,
                                     const pf_cluster *cluster, const pf_totals *totals) {
    const pf_peak peak = pf_find_peak(group, component, cluster, totals);
    const pf_tile *home = &component->tile[peak.slot / PF_LANES];
    const double t0 = (double)home->t0[peak.slot % PF_LANES];
    const double radius = (double)model->radiation_length * (t0 + cp_log((double)totals->energy * 1e-3)) +
                          (double)home->radius[peak.slot % PF_LANES];
    const float per_energy = 1 / totals->energy;
    const float highest = peak.deposit * per_energy;
    const bool linear = !(highest > 2 * model->heavy_share) && pf_log_weight(model, highest) == 0; /* none has weight */
    const pf_shower *shower = &cluster->shower;
    pf_mean mean;
    pf_mean_clear(&mean);
    PF_FOR_PAIRS (index, cluster, linear ? ~0u : pf_own_heavy(totals)) {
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
