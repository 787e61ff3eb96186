/* One cluster's fractions, and their sums. A group makes these calls together.
 *
 * A hit's fraction is the height of the cluster's shower at that hit, times the tile's `inverse`.
 */
#ifndef CP_PF_FRACTIONS_H
#define CP_PF_FRACTIONS_H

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
    const int member = (product > cluster->min_fraction) | (product < -0.9999f); /* min_fraction is at most that */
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
    /* By lane: */
    float energies[PF_OWN];
    uint32_t members[PF_OWN];
    /* The same, only for the depth correction: */
    uint32_t rival[PF_OWN]; /* the bits of the largest deposit but the seed's */
    uint32_t heavy[PF_OWN]; /* bit i % 32 is set if the cluster's pair i may have weight in the position */
} pf_totals;

/* Adds `count` of a cluster's pairs, from `first` on. A deposit is heavy if it is more than `light`. `count` and
 * `for_depth` are constants. */
CP_DEVICE void pf_add_pairs(CP_UNUSED cp_team group, const pf_component *component, const pf_cluster *cluster,
                            uint32_t first, uint32_t count, bool for_depth, float light, pf_totals *totals) {
    const uint32_t *const tiles = component->pair_tile + first;
    const float *const heights = component->height + (size_t)first * PF_LANES;
    const uint32_t slot = cluster->shower.slot, bit = 1u << (first - cluster->first) % 32;
    CP_UNROLL
    for (uint32_t k = 0; k < count; k++) {
        const uint32_t index = tiles[k];
        const pf_tile *tile = &component->tile[index];
        const float *const height = heights + (size_t)k * PF_LANES;
        PF_FOR_LANES (group, own, lane) {
            const bool is_seed = index == cp_either(lane == slot % PF_LANES, slot / PF_LANES, CP_NONE);
            const float fraction = pf_fraction_from(cluster, height[lane], tile->inverse[lane], 0);
            const float shared = fraction * tile->energy[lane];
            const float deposit = pf_either(is_seed, tile->energy[lane], shared);
            totals->energies[own] += deposit;
            totals->members[own] += is_seed | (fraction > 0);
            if (!for_depth)
                continue;
            const uint32_t rival = cp_float_bits(shared);
            totals->rival[own] = rival > totals->rival[own] ? rival : totals->rival[own];
            totals->heavy[own] |= cp_either(deposit > light, bit << k, 0);
        }
    }
}

CP_DEVICE void pf_add_all_pairs(cp_team group, const pf_component *component, const pf_cluster *cluster, bool for_depth,
                                float light, pf_totals *totals) {
    uint32_t next = cluster->first;
    PF_ROLLED
    for (; CP_AT_ONCE > 1 && next + CP_AT_ONCE <= cluster->end; next += CP_AT_ONCE)
        pf_add_pairs(group, component, cluster, next, CP_AT_ONCE, for_depth, light, totals);
    PF_ROLLED
    for (; next < cluster->end; next++)
        pf_add_pairs(group, component, cluster, next, 1, for_depth, light, totals);
}

/* The calls are apart so that a fit without the depth correction has loops without its work. */
CP_DEVICE pf_totals pf_add_up(cp_team group, const pf_model *model, const pf_component *component,
                              const pf_cluster *cluster) {
    const float light = model->heavy_share * pf_energy_at(component, cluster->shower.slot);
    pf_totals totals;
    PF_FOR_LANES (group, own, lane) {
        totals.energies[own] = 0;
        totals.members[own] = totals.rival[own] = totals.heavy[own] = 0;
    }
    if (model->depth_correction)
        pf_add_all_pairs(group, component, cluster, true, light, &totals);
    else
        pf_add_all_pairs(group, component, cluster, false, light, &totals);
    totals.energy = pf_sumf(group, totals.energies);
    return totals;
}

#endif
