/* The tables and the state of the module jets.
 *
 * A pseudojet is a particle, or several that have been merged. Each has the row of one of its particles. */
#ifndef CP_JETS_STATE_H
#define CP_JETS_STATE_H

#include <calopipe/math.h>
#include <calopipe/module.h>

enum { ANTIKT, KT, CAMBRIDGE, DURHAM };
enum { KEEP_PILEUP, SOFTKILLER };
enum { NOT_FINITE };

#define MASSLESS_COLUMNS(X)                        \
    X(float, et, 1, 0, "MeV", "transverse energy") \
    X(float, eta, 1, 0, "", "pseudorapidity")      \
    X(float, phi, 1, 0, "rad", "azimuth")
CP_TABLE(massless, MASSLESS_COLUMNS)

#define MASSIVE_COLUMNS(X)                \
    X(float, px, 1, 0, "MeV", "momentum") \
    X(float, py, 1, 0, "MeV", "momentum") \
    X(float, pz, 1, 0, "MeV", "momentum") \
    X(float, energy, 1, 0, "MeV", "with the mass")
CP_TABLE(massive, MASSIVE_COLUMNS)

#define JETS_COLUMNS(X)                                                                            \
    X(float, pt, 1, 0, "MeV", "transverse momentum")                                               \
    X(float, rapidity, 1, 0, "", "along the beam")                                                 \
    X(float, phi, 1, 0, "rad", "azimuth, from -pi to pi")                                          \
    X(float, mass, 1, 0, "MeV", "negative if its square is")                                       \
    X(float, energy, 1, 0, "MeV", "sum over the constituents")                                     \
    X(float, missing_et, 1, CP_SCALAR, "MeV", "size of the vector sum of all transverse momenta")  \
    X(float, missing_phi, 1, CP_SCALAR, "rad", "the direction opposite to that sum")               \
    X(float, sum_et, 1, CP_SCALAR, "MeV", "scalar sum of all transverse momenta, in a jet or not") \
    X(float, pileup_cut, 1, CP_SCALAR, "MeV", "SoftKiller removed what had no more pt; otherwise 0")
CP_TABLE(jets, JETS_COLUMNS)

/* Ordered by `jet`, then by `cluster`. */
#define CONSTITUENTS_COLUMNS(X)                                             \
    X(uint32_t, jet, 1, CP_ROW_INDEX, "", "the jet's row within its event") \
    X(uint32_t, cluster, 1, 0, "", "the row of the cluster or particle within its event")
CP_TABLE(constituents, CONSTITUENTS_COLUMNS)

/* The loop that merges waits for each of its loads, so what it reads together lies together: these structures are the
 * rows of the wide scratch columns below. */
#define JETS_RECORD struct __attribute__((aligned(16)))

typedef JETS_RECORD momentum {
    double px, py, pz, energy;
}
momentum;

/* All that distances depend on. The distance of two points is the lesser weight times their squared separation. */
typedef JETS_RECORD point {
    double x, y, z; /* rapidity, phi and 0; for Durham, the unit vector */
    double weight;  /* pt^-2, pt^2 or 1; for Durham, energy^2 */
}
point;

typedef JETS_RECORD history {
    uint32_t partner;  /* the nearest pseudojet, or CP_NONE for the beam */
    uint32_t searched; /* how many merges had been done when that was found */
    uint32_t changed;  /* the merge that last changed this one, counted from 1; CP_NONE once it is gone */
    uint32_t slot;     /* where its point is */
}
history;

/* A patch of the plane of rapidity and phi. Its pseudojets are in the slots from `first` on. */
typedef JETS_RECORD tile {
    uint32_t first, count, room, unused;
}
tile;

/* A row for each row of the input. */
#define PSEUDOJETS_COLUMNS(X)                                                                           \
    X(double, momentum, 4, 0, "MeV", "a momentum")                                                      \
    X(double, point, 4, 0, "", "a point: at first its own, then that of its sum with its partner")      \
    X(uint32_t, history, 4, 0, "", "a history")                                                         \
    X(uint32_t, tile, 1, 0, "", "the tile that it is in")                                               \
    X(uint32_t, parent, 1, 0, "", "what it was merged into, or itself; CP_NONE if it is left out")      \
    X(uint32_t, merged, 1, 0, "", "1 if it has several particles")                                      \
    X(uint32_t, jet, 1, 0, "", "for a jet, its row in the product; otherwise CP_NONE")                  \
    X(uint32_t, particles, 1, CP_SCALAR, "", "the rows that are not left out")                          \
    X(double, total_energy, 1, CP_SCALAR, "MeV", "of those")                                            \
    X(double, lowest, 1, CP_SCALAR, "", "the rapidity at which the tiles begin")                        \
    X(double, per_rapidity, 1, CP_SCALAR, "", "bands of tiles in a unit of rapidity")                   \
    X(uint32_t, bands, 1, CP_SCALAR, "", "tiles along the rapidity, without the empty two at the ends") \
    X(uint32_t, sectors, 1, CP_SCALAR, "", "tiles around phi")
CP_TABLE(pseudojets, PSEUDOJETS_COLUMNS)

#define TILES_COLUMNS(X) X(uint32_t, tile, 4, 0, "", "a tile")
CP_TABLE(tiles, TILES_COLUMNS)

#define SLOTS_COLUMNS(X)                  \
    X(double, point, 4, 0, "", "a point") \
    X(uint32_t, row, 1, 0, "", "of its pseudojet")
CP_TABLE(slots, SLOTS_COLUMNS)

/* See queue.h. */
#define NODES_COLUMNS(X)                                       \
    X(uint64_t, distance, 1, 0, "", "the bits of that double") \
    X(uint32_t, row, 1, 0, "", "of the pseudojet that has it")
CP_TABLE(nodes, NODES_COLUMNS)

#define SORTING_COLUMNS(X)                \
    X(uint64_t, key, 1, 0, "", "to sort") \
    X(uint64_t, spare, 1, 0, "", "for cp_sort")
CP_TABLE(sorting, SORTING_COLUMNS)

typedef struct jet_finder {
    uint32_t algorithm, pileup;
    double radius, min_pt, y_cut, patch_size, patch_rapidity;
    int64_t n_jets;
    cp_table input, massless, massive; /* the last two are views of the first, and one of them is absent */
    cp_table jets, constituents, pseudojets, tiles, slots, nodes, sorting;
    uint32_t patch_bands, patch_sectors;
} jet_finder;

/* The threads of the kernels before and after the merging: enough for a few thousand particles. */
enum { JETS_THREADS = 512 };

#endif
