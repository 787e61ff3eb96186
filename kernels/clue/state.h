/* The state and the tables of clue. */
#ifndef CP_CLUE_STATE_H
#define CP_CLUE_STATE_H

#include <calopipe/grid.h>
#include <calopipe/hit_clusters.h>

#define DENSITIES_COLUMNS(X)                                             \
    X(float, point, 4, 0, "", "the grid's points, with their densities") \
    X(uint32_t, near, 1, 0, "", "for teams: which of the first 32 points that the grid offered are neighbours")
CP_TABLE(densities, DENSITIES_COLUMNS)

#define ORPHANS_COLUMNS(X) \
    X(uint32_t, point, 1, 0, "", "for teams: one whose search goes on beyond the density's radius")
CP_TABLE(orphans, ORPHANS_COLUMNS)

enum { OUTLIER, FOLLOWER, SEED };

#define DECISIONS_COLUMNS(X)                                                                                   \
    X(float, density, 1, CP_OPTIONAL, "MeV", "the hit's energy and the weighted energies of its neighbours")   \
    X(float, distance, 1, CP_OPTIONAL, "", "to its parent, in the coordinates' unit; infinite if it has none") \
    X(uint32_t, parent, 1, CP_OPTIONAL, "", "the row of the nearest denser hit in reach, or 4294967295")       \
    X(uint8_t, role, 1, CP_OPTIONAL, "", "0 outlier, 1 follower, 2 seed")
CP_TABLE(decisions, DECISIONS_COLUMNS)

enum { FLAT, GAUSSIAN, EXPONENTIAL };

typedef struct radius {
    float size, square; /* the largest square whose root is within it */
} radius;

typedef struct clue_state {
    const char *hits, *cells;
    cp_words coordinates;
    bool per_layer, use_noise;
    const char *density_radius, *min_density, *seeding_distance, *outlier_distance, *period, *sigma, *rate;
    uint32_t kernel;
    float amplitude;

    radius density_reach, seeding_reach, outlier_reach;
    float threshold;
    float fall; /* the kernel's 2 sigma^2, or its rate */
    bool shows; /* whether anything reads a column of `decisions` */
    cp_space space;
    cp_table densities, orphans, decisions;
    cp_hit_builder builder;
} clue_state;

/* The searches wait for memory, so they gain more from a full multiprocessor than from registers. */
#define SEARCH_KERNEL(name) CP_KERNEL_AS(name, clue_state, CP_SHAPE_SWEEP, 128, 16)

#endif
