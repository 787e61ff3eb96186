/* True showers: for each particle, the hits that it left energy in, and its share of each. */
#ifndef SIMULATE_TRUTH_H
#define SIMULATE_TRUTH_H

#include "shower.h"
#include <calopipe/clusters.h>
#include <stdlib.h>

#define SHOWERS_COLUMNS(X)                                         \
    X(float, energy, 1, 0, "MeV", "weighted sum over the members") \
    X(float, et, 1, 0, "MeV", "energy / cosh(eta)")                \
    X(float, eta, 1, 0, "", "of the particle, within 20")          \
    X(float, phi, 1, 0, "rad", "of the particle")                  \
    X(int32_t, pdg, 1, 0, "", "the particle's PDG code")           \
    X(uint32_t, particle, 1, 0, "", "its row in the particles")
CP_TABLE(true_showers, SHOWERS_COLUMNS)

#define SHOWER_MEMBERS_COLUMNS(X) \
    CP_MEMBERS_COLUMNS(X)         \
    X(uint32_t, hit, 1, 0, "", "the cell's row in the hits")
CP_TABLE(shower_members, SHOWER_MEMBERS_COLUMNS)

/* An event's showers, while they are written. */
typedef struct shower_list {
    true_showers showers;
    shower_members members;
    uint32_t count, member_count;
    tally all;               /* the deposits of all particles, without noise */
    const uint32_t *hit;     /* for each slot of that, the row of its hit or CP_NONE; NULL in full readout */
    const float *hit_energy; /* as read out */
} shower_list;

static inline int compare_cells(const void *first, const void *second) {
    const uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

static inline uint32_t slot_in_all(const shower_list *list, uint32_t cell) {
    return list->all.key ? tally_find(&list->all, cell) : cell;
}

static inline uint32_t hit_of(const shower_list *list, uint32_t cell) {
    return list->hit ? list->hit[slot_in_all(list, cell)] : cell;
}

/* Adds the shower of the particle in row `index`, whose deposits are `own`, unless none of them was read out. */
static inline void list_shower(shower_list *list, uint32_t index, const particle *incoming, const tally *own) {
    const shower_members members = list->members;
    const uint32_t first = list->member_count, row = list->count;
    for (uint32_t slot = 0; slot < own->slots; slot++)
        if (own->key[slot] && own->energy[slot] > 0 && hit_of(list, own->key[slot] - 1) != CP_NONE)
            members.cell[list->member_count++] = own->key[slot] - 1;
    if (list->member_count == first)
        return;
    qsort(members.cell + first, list->member_count - first, sizeof *members.cell, compare_cells);
    double energy = 0;
    for (uint32_t m = first; m < list->member_count; m++) {
        const uint32_t cell = members.cell[m];
        members.cluster[m] = row;
        members.hit[m] = hit_of(list, cell);
        members.weight[m] = cp_minf(own->energy[tally_find(own, cell)] / list->all.energy[slot_in_all(list, cell)], 1);
        energy += (double)members.weight[m] * (double)list->hit_energy[members.hit[m]];
    }
    list->showers.energy[row] = (float)energy;
    list->showers.eta[row] = cp_finite_eta((float)incoming->eta);
    list->showers.et[row] = (float)(energy / cp_cosh((double)list->showers.eta[row]));
    list->showers.phi[row] = (float)incoming->phi;
    list->showers.pdg[row] = incoming->pdg;
    list->showers.particle[row] = index;
    list->count++;
}

#endif
