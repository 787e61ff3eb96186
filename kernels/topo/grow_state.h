/* The tables of growing.
 *
 * One pass classifies all rows. From then on the work follows a queue of core cells, in rounds of equal depth. Each row
 * has a tag that names the place in that queue of the core cell that claimed it, so a claim is one word, and whether it
 * is from this round is a comparison of places.
 */
#ifndef CP_TOPO_GROW_STATE_H
#define CP_TOPO_GROW_STATE_H

#include "topo/common.h"
#include "topo/noise.h"

/* A tag is place << 2 | these. Place 0 is nobody. A FIXED row takes no claim: it is a seed, or can join no cluster. */
enum { TAG_GROWS = 1, TAG_FIXED = 2, TAG_SEED_TEST = 4 /* only until the seeds have their places */ };

#define TAGS_COLUMNS(X) X(uint32_t, tag, 1, 0, "", "")
CP_TABLE(grow_tags, TAGS_COLUMNS)

/* Entry p of this table has the place p + 1. */
#define CORE_COLUMNS(X)                                                \
    X(uint32_t, row, 1, 0, "", "")                                     \
    X(uint64_t, origin, 1, 0, "", "rank key of the nearest best seed") \
    X(uint32_t, parent, 1, 0, "", "union-find over the entries")       \
    X(uint32_t, group, 1, 0, "", "the same for all of one core")
CP_TABLE(grow_core, CORE_COLUMNS)

#define JOINS_COLUMNS(X) X(uint32_t, entry, 2, 0, "", "two core cells of one cluster")
CP_TABLE(grow_joins, JOINS_COLUMNS)

/* A threshold, and the bits of the significance that it looks at. */
typedef struct grow_test {
    float cut;
    uint32_t bits;
} grow_test;

CP_INLINE grow_test grow_test_of(float cut, bool absolute) {
    const grow_test test = {cut, absolute ? 0x7FFFFFFFu : 0xFFFFFFFFu};
    return test;
}

typedef struct topo_grow {
    CP_TOPO_FIELDS;
    uint32_t thresholds;
    cp_numbers fixed_noise;
    float seed_threshold, grow_threshold, cell_threshold, seed_energy, grow_energy, cell_energy, et_cut, energy_cut;
    bool seed_absolute, grow_absolute, cell_absolute, time_cut, time_cut_excludes, explain;
    float time_window, time_cut_max_significance, crosstalk_max_eta, crosstalk_ratio, crosstalk_delay;
    cp_samplings samplings, seed_samplings, untimed_samplings, crosstalk_samplings, two_gaussian_samplings;

    cp_cluster_stages build;
    cp_table tags, core, joins, reasons;

    bool all_samplings; /* take part, and may seed */
    grow_test seed, grow, cell;
    cp_links links, phi_links;
    cp_noise noise; /* without a table where the thresholds are energies */
    const uint8_t *sampling;
} topo_grow;

#endif
