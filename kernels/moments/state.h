/* The columns and the scratch of the moments. */
#ifndef CP_MOMENTS_STATE_H
#define CP_MOMENTS_STATE_H

#include "moments/front.h"
#include "topo/noise.h"
#include <calopipe/links.h>
#include <calopipe/list.h>
#include <calopipe/sum.h>

/* In the order of the steps that make them, so that a step's columns are a range. The extra ones come last. */
#define MOMENTS_COLUMNS(X)                                                                                       \
    X(float, center_x, 1, CP_OPTIONAL, "mm", "x of the energy-weighted centre of the positive cells")            \
    X(float, center_y, 1, CP_OPTIONAL, "mm", "y of that centre")                                                 \
    X(float, center_z, 1, CP_OPTIONAL, "mm", "z of that centre")                                                 \
    X(float, center_mag, 1, CP_OPTIONAL, "mm", "the centre's distance from the origin")                          \
    X(float, ptd, 1, CP_OPTIONAL, "", "root of the summed squared energies, over eng_pos")                       \
    X(float, delta_alpha, 1, CP_OPTIONAL, "rad", "angle between the principal axis and the centre's direction")  \
    X(float, delta_theta, 1, CP_OPTIONAL, "rad", "difference of those two in polar angle")                       \
    X(float, delta_phi, 1, CP_OPTIONAL, "rad", "difference of those two in azimuth")                             \
    X(float, second_r, 1, CP_OPTIONAL, "mm^2", "mean squared distance from the axis")                            \
    X(float, second_lambda, 1, CP_OPTIONAL, "mm^2", "mean squared distance along the axis")                      \
    X(float, lateral, 1, CP_OPTIONAL, "", "normalised width, without the two leading cells")                     \
    X(float, longitudinal, 1, CP_OPTIONAL, "", "normalised length, without the two leading cells")               \
    X(float, center_lambda, 1, CP_OPTIONAL, "mm", "distance along the axis from the calorimeter's front")        \
    X(float, eng_frac_max, 1, CP_OPTIONAL, "", "share of the leading cell")                                      \
    X(float, eng_pos, 1, CP_OPTIONAL, "MeV", "energy of the positive cells")                                     \
    X(float, first_eta, 1, CP_OPTIONAL, "", "mean eta of the positive cells")                                    \
    X(float, first_phi, 1, CP_OPTIONAL, "rad", "mean phi of the positive cells")                                 \
    X(float, first_eng_dens, 1, CP_OPTIONAL, "MeV/mm^3", "mean energy density")                                  \
    X(float, second_eng_dens, 1, CP_OPTIONAL, "MeV^2/mm^6", "mean squared energy density")                       \
    X(float, eng_frac_em, 1, CP_OPTIONAL, "", "share of the electromagnetic samplings")                          \
    X(float, mass, 1, CP_OPTIONAL, "MeV", "invariant mass, with each positive cell as a massless particle")      \
    X(float, significance, 1, CP_OPTIONAL, "", "energy over the cells' noise, added in quadrature")              \
    X(float, cell_significance, 1, CP_OPTIONAL, "", "energy over noise of the most significant cell")            \
    X(float, cell_sig_sampling, 1, CP_OPTIONAL, "", "the sampling of that cell")                                 \
    X(float, time, 1, CP_OPTIONAL, "ns", "mean time, weighted by the squared energy")                            \
    X(float, second_time, 1, CP_OPTIONAL, "ns^2", "variance of the time, with those weights")                    \
    X(float, n_bad_cells, 1, CP_OPTIONAL, "", "number of bad cells")                                             \
    X(float, eng_bad_cells, 1, CP_OPTIONAL, "MeV", "energy of the bad cells")                                    \
    X(float, n_bad_cells_corr, 1, CP_OPTIONAL, "", "number of bad cells whose energy is not 0")                  \
    X(float, bad_cells_corr_e, 1, CP_OPTIONAL, "MeV", "energy of the bad cells whose energy is not 0")           \
    X(float, avg_lar_q, 1, CP_OPTIONAL, "", "mean quality outside the tile samplings")                           \
    X(float, badlarq_frac, 1, CP_OPTIONAL, "", "share of the energy in poor pulses, outside the tile samplings") \
    X(float, avg_tile_q, 1, CP_OPTIONAL, "", "mean quality in the tile samplings")                               \
    X(float, isolation, 1, CP_OPTIONAL, "", "share of the surrounding cells that are in no cluster")             \
    X(float, eng_frac_core, 1, CP_OPTIONAL, "", "share of the leading cell of each sampling")                    \
    X(uint32_t, ncell_sampling, 0, CP_OPTIONAL, "", "members in each sampling")                                  \
    X(float, energy_sampling, 0, CP_OPTIONAL, "MeV", "extra: energy in each sampling")                           \
    X(float, x, 1, CP_OPTIONAL, "mm", "extra: mean x, weighted as eta and phi are")                              \
    X(float, y, 1, CP_OPTIONAL, "mm", "extra: mean y, likewise")                                                 \
    X(float, z, 1, CP_OPTIONAL, "mm", "extra: mean z, likewise")                                                 \
    X(float, log_x, 1, CP_OPTIONAL, "mm", "extra: mean x with logarithmic weights")                              \
    X(float, log_y, 1, CP_OPTIONAL, "mm", "extra: mean y with logarithmic weights")                              \
    X(float, log_z, 1, CP_OPTIONAL, "mm", "extra: mean z with logarithmic weights")                              \
    X(float, log_eta, 1, CP_OPTIONAL, "", "extra: eta of that position")                                         \
    X(float, log_phi, 1, CP_OPTIONAL, "rad", "extra: phi of that position")
CP_TABLE(moment_columns, MOMENTS_COLUMNS)

/* Samplings that are tallied in one pass. */
enum { LAYER_WINDOW = 32 };

/* A cluster gets a few lanes, a warp or a team, by its size. Those of the first tier have one chunk. */
enum { TIER_LANES, TIER_WARP, TIER_TEAM, TIERS };

#define RANGES_COLUMNS(X)                                      \
    X(uint32_t, first, 1, 0, "", "a cluster's first member")   \
    X(uint32_t, chunk, 1, 0, "", "its first chunk")            \
    X(uint32_t, queue, TIERS, 0, "", "a cluster of each tier") \
    X(uint32_t, queued, TIERS, CP_SCALAR, "", "")
CP_TABLE(moment_ranges, RANGES_COLUMNS)

/* Cluster i, counted through the tiers from the largest. */
CP_DEVICE uint32_t moment_queued(moment_ranges_const ranges, uint32_t i) {
    const uint32_t large = ranges.queued[TIER_TEAM], others = large + ranges.queued[TIER_WARP];
    const uint32_t tier = i < large ? TIER_TEAM : i < others ? TIER_WARP : TIER_LANES;
    return ranges.queue[TIERS * (size_t)(i - (i < large ? 0 : i < others ? large : others)) + tier];
}

#define OWNERS_COLUMNS(X) X(uint32_t, member, 1, 0, "", "the member that owns a cell, or CP_NONE")
CP_TABLE(moment_owners, OWNERS_COLUMNS)

/* The sums over a chunk, with e for a positive member's energy and d for its position from the seed. */
enum {
    SUM_E,
    SUM_E2,
    SUM_E_D,
    SUM_E2_D = SUM_E_D + 3,
    SUM_E_DD = SUM_E2_D + 3,
    SUM_E2_DD = SUM_E_DD + 6,
    SUM_MOMENTUM = SUM_E2_DD + 6,
    SUM_POSITIVES = SUM_MOMENTUM + 3,
    SUM_MAGNITUDE,
    SUM_ETA,
    SUM_PHI,
    SUM_EM,
    SUM_SOLID,
    SUM_DENSITY,
    SUM_DENSITY2,
    SUM_VARIANCE,
    SUM_PULSES
};
enum {
    PULSE_TIMED,
    PULSE_TIME,
    PULSE_TIME2,
    PULSE_LAR,
    PULSE_LAR_Q,
    PULSE_POOR,
    PULSE_TILE,
    PULSE_TILE_Q,
    PULSE_BAD,
    PULSE_BAD_E,
    PULSE_CORRECTED,
    PULSE_COUNT
};
enum { SUM_COUNT = (int)SUM_PULSES + (int)PULSE_COUNT };

/* The two members of most energy, and the one of most |energy / noise|. The values are the bits of doubles that are not
 * negative, which order as those do. */
typedef struct moment_leaders {
    uint64_t energy[2], significance;
    uint32_t cell[2];
    uint32_t tie; /* of the most significant: its sampling, above a bit for a value that is not negative */
} moment_leaders;

#define CHUNKS_COLUMNS(X)                                                             \
    X(uint32_t, span, 3, 0, "", "first member, members, and the cluster's seed cell") \
    X(double, sums, SUM_COUNT, 0, "", "")                                             \
    X(uint64_t, leaders, sizeof(moment_leaders) / 8, 0, "", "a moment_leaders")
CP_TABLE(moment_chunks, CHUNKS_COLUMNS)

/* The components of `shape`: the matrix weighted by e^2, its least |eigenvalue| and two eigenvectors. The axis and the
 * centre's eta and phi then take the place of the matrix. */
enum { SHAPE_FLATNESS = 6, SHAPE_VECTORS, SHAPE_AXIS = 0, SHAPE_ETA = 3, SHAPE_PHI };

/* What the sums over the members hand on to the later steps. Matrices are xx, yy, zz, xy, xz, yz. `shape` is stored as
 * [component][cluster], so that the CPU can diagonalise several at once. */
#define SUMS_COLUMNS(X)                                                           \
    X(double, positive, 1, 0, "", "the energy of the positive members, W")        \
    X(double, magnitude, 1, 0, "", "the sum of |weight x energy|")                \
    X(double, centre, 3, 0, "", "")                                               \
    X(double, spread, 6, 0, "", "second moments about the centre, weighted by e") \
    X(double, shape, 13, 0, "", "see the SHAPE_ constants")                       \
    X(uint32_t, positives, 1, 0, "", "their number")                              \
    X(uint32_t, leading_cell, 2, 0, "", "")                                       \
    X(double, leading_energy, 2, 0, "", "")
CP_TABLE(moment_sums, SUMS_COLUMNS)

/* What is gathered together for a member. */
typedef struct __attribute__((aligned(32))) moment_cell {
    float x, y, z, volume, eta, phi;
    double inverse_distance; /* from the shower origin, or 0 */
} moment_cell;

/* Bits of a sampling's roles. */
enum { ROLE_EM = 1, ROLE_TILE = 2, ROLE_UNTIMED = 4 };

typedef struct moments_state {
    cp_words moments, extra;
    bool absolute_energy;
    double max_axis_angle, min_lateral, min_longitudinal, log_weight_offset;
    int64_t bad_quality;
    cp_numbers shower_origin, shower_direction;
    cp_samplings em_samplings, tile_samplings, untimed_samplings, two_gaussian_samplings, barrel_front_samplings,
        endcap_front_samplings;

    cp_table clusters, members, columns, ranges, owners, chunks, sums;
    cp_cells_input cells;

    bool wants_axis, wants_noise, wants_layers, wants_isolation, wants_positions;
    bool has_direction;
    double origin[3], direction[3];
    uint32_t samplings, detector_cells;
    uint32_t tier_start[TIERS]; /* the least members; set for each batch */
    const moment_cell *cell;
    const uint16_t *traits; /* by cell: sampling << 8 | roles */
    cp_links rim_rules;     /* see rim.h */
    cp_noise noise;
    moment_fronts fronts;
} moments_state;

enum { MOMENTS_NO_NOISE, MOMENTS_NO_HIT };

/* The owners go by the rows of the cells. The CPU spares itself the look-ups with an owner for each cell of the
 * detector, unless that has more than MOMENTS_SPARSEST for each member. */
enum { MOMENTS_SPARSEST = 64 };

CP_DEVICE cp_cell_finder moment_find_owners(const moments_state *self, cp_event event, cp_cell_finder finder) {
    const cp_cell_finder by_cell = {NULL, NULL, self->detector_cells, true};
    const bool dense = self->detector_cells / MOMENTS_SPARSEST <= cp_rows(event, self->members);
    return CP_SERIAL && dense && cp_row_capacity(event, self->owners) >= self->detector_cells ? by_cell : finder;
}

CP_DEVICE void moment_put(float *column, uint32_t cluster, double value) {
    if (column)
        column[cluster] = (float)value;
}

/* above / below, for a normal divisor. A GPU takes ten times as long over it if `above` is 0, so that is avoided. */
CP_DEVICE double moment_quotient(double above, double below) {
    if (CP_SERIAL)
        return above / below;
    return (above + (above == 0 ? 1 : 0)) / below * (above == 0 ? above : 1);
}

CP_DEVICE double moment_ratio(double above, double below) {
    return below != 0 ? moment_quotient(above, below) : 0;
}

/* cp_max(energy, 0), without the branch that the CPU would mispredict for every other member. */
CP_DEVICE double moment_positive(double energy) {
    return CP_SERIAL ? cp_bits_double(cp_double_bits(energy) & (0 - (uint64_t)(energy > 0))) : cp_max(energy, 0);
}

/* Element k of a matrix of second moments is the product of these two coordinates. */
CP_DEVICE uint32_t moment_left(uint32_t k) {
    return k < 3 ? k : k / 5;
}
CP_DEVICE uint32_t moment_right(uint32_t k) {
    return k < 3 ? k : k == 3 ? 1 : 2;
}

/* Offer the members in ascending order, so that the larger cell wins a tie. The masks keep the CPU from branching. */
CP_DEVICE void moment_offer_energy(moment_leaders *leaders, uint64_t energy, uint32_t cell) {
    const uint64_t first = 0 - (uint64_t)(energy >= leaders->energy[0]);
    const uint64_t swap = (energy ^ leaders->energy[0]) & first;
    const uint32_t swap_cell = (cell ^ leaders->cell[0]) & (uint32_t)first;
    const uint64_t second = first | (0 - (uint64_t)(energy >= leaders->energy[1]));
    leaders->energy[0] ^= swap;
    leaders->cell[0] ^= swap_cell;
    leaders->energy[1] ^= (leaders->energy[1] ^ energy ^ swap) & second;
    leaders->cell[1] ^= (leaders->cell[1] ^ cell ^ swap_cell) & (uint32_t)second;
}

CP_DEVICE void moment_offer_significance(moment_leaders *leaders, uint64_t significance, uint32_t tie) {
    const uint32_t wins = significance + (tie > leaders->tie) > leaders->significance;
    leaders->tie ^= (leaders->tie ^ tie) & (0 - wins);
    leaders->significance = significance > leaders->significance ? significance : leaders->significance;
}

/* One cluster's members, and the event's cells. */
typedef struct moment_members {
    const uint32_t *cell;
    const float *weight;
    uint32_t cluster, first, count;
    uint32_t following; /* members from the first to the event's last */
    cp_cells_const cells;
    cp_cell_finder finder;
} moment_members;

CP_DEVICE moment_members moment_members_of(const moments_state *self, cp_event event, cp_cell_finder finder,
                                           uint32_t cluster) {
    const cp_members_const all = cp_members_read(event, self->members);
    const uint32_t *const first = moment_ranges_read(event, self->ranges).first + cluster;
    const moment_members members = {all.cell + *first,
                                    all.weight + *first,
                                    cluster,
                                    *first,
                                    first[1] - *first,
                                    all.rows - *first,
                                    cp_cells_read(event, self->cells.table),
                                    finder};
    return members;
}

/* A member's energy as the moments count it. */
CP_DEVICE double moment_energy(const moments_state *self, float weight, float energy) {
    return (double)weight * (double)(self->absolute_energy ? cp_absf(energy) : energy);
}

#endif
