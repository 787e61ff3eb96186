/* The tables that every clusterer makes. A clusterer's own schema may have more columns. */
#ifndef CALOPIPE_CLUSTERS_H
#define CALOPIPE_CLUSTERS_H

#include <calopipe/cells.h>
#include <calopipe/math.h>

#define CP_CLUSTERS_COLUMNS(X)                                     \
    X(float, energy, 1, 0, "MeV", "weighted sum over the members") \
    X(float, et, 1, 0, "MeV", "energy / cosh(eta)")                \
    X(float, eta, 1, 0, "", "pseudorapidity")                      \
    X(float, phi, 1, 0, "rad", "azimuth")                          \
    X(uint32_t, seed_cell, 1, CP_CELL_INDEX | CP_NEVER_NONE, "", "geometry index of the reference cell")
CP_TABLE(cp_clusters, CP_CLUSTERS_COLUMNS)

/* Ordered by `cluster`, then by `cell`. */
#define CP_MEMBERS_COLUMNS(X)                                                                \
    X(uint32_t, cluster, 1, CP_ROW_INDEX, "", "the cluster's row within its event")          \
    X(uint32_t, cell, 1, CP_CELL_INDEX | CP_NEVER_NONE | CP_ASCENDING, "", "geometry index") \
    X(float, weight, 1, 0, "", "the cell's share in that cluster")
CP_TABLE(cp_members, CP_MEMBERS_COLUMNS)

/* The ports for the cp_table fields `clusters` and `members`. Put them before CP_CELLS_INPUT, so that the cells are
 * those that the clusters came from. */
#define CP_CLUSTERS_INPUT(state)                                        \
    CP_INPUT(state, clusters, cp_clusters, "The clusters to work on."), \
        CP_INPUT_PART(state, members, "clusters", "_members", cp_members)

/* A cell on the beam axis counts as lying at this |eta|, so that means stay finite. */
#define CP_MAX_ETA 20.0f

CP_INLINE float cp_finite_eta(float eta) {
    return eta > CP_MAX_ETA ? CP_MAX_ETA : eta < -CP_MAX_ETA ? -CP_MAX_ETA : eta;
}

/* The difference of two azimuths that are at most 3 pi apart, in [-pi, pi]. */
CP_INLINE double cp_delta_phi(double phi, double reference) {
    const double delta = phi - reference;
    return delta - (cp_abs(delta) > CP_PI ? cp_copysign(2 * CP_PI, delta) : 0);
}

/* Orders cells by a value, and equal values by index. It is never 0. */
CP_INLINE uint64_t cp_rank_key(float value, uint32_t index) {
    return (uint64_t)cp_order_key(value) << 32 | index;
}

/* Fills first[0] to first[clusters], so that cluster c has the members first[c] to first[c + 1] - 1. All the event's
 * threads call it; the result holds in the next launch. */
CP_DEVICE void cp_member_ranges(cp_team team, cp_members_const members, uint32_t clusters, uint32_t *first) {
    CP_FOR (team, m, members.rows + 1) {
        const uint32_t last = m < members.rows ? members.cluster[m] : clusters;
        for (uint32_t c = m ? members.cluster[m - 1] + 1 : 0; c <= last; c++)
            first[c] = m;
    }
}

#endif
