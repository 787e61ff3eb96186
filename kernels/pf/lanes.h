/* Groups: eight lanes that work on eight hits at once.
 *
 * On a GPU a group is eight threads with a lane each. On the CPU it is one thread, whose loop over the lanes becomes
 * vector instructions. A value for each lane is an array of PF_OWN. Lanes are added in one fixed tree, so both give the
 * same bits.
 */
#ifndef CP_PF_LANES_H
#define CP_PF_LANES_H

#include <calopipe/math.h>
#include <calopipe/team.h>

#ifdef __CUDACC__
enum { PF_LANES = 8, PF_OWN = 1 };
#else
enum { PF_LANES = 8, PF_OWN = PF_LANES };
#endif

/* Both keep a loop from being unrolled. A GPU's warps, each in another fit, are quicker with less code, and GCC makes
 * vector instructions of a loop over the lanes reliably only if it has not unrolled it first. */
#if defined(__CUDACC__)
#define PF_ROLLED _Pragma("unroll 1")
#define PF_OVER_LANES
#elif defined(__clang__)
#define PF_ROLLED
#define PF_OVER_LANES
#else
#define PF_ROLLED
#define PF_OVER_LANES _Pragma("GCC unroll 1")
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* This thread's lanes: `own` indexes its arrays, and `lane` the group's eight. */
#define PF_FOR_LANES(group, own, lane) \
    PF_OVER_LANES                      \
    for (uint32_t own = 0, lane = PF_OWN == 1 ? (group).rank : 0; own < PF_OWN; own++, lane++)

/* The items from `begin` to `end` - 1, dealt out to the lanes in turn. */
#define PF_FOR_RANGE(group, own, i, begin, end)                                                          \
    for (uint32_t i = (begin) + (PF_OWN == 1 ? (group).rank : 0), i##_end = (end), own = 0; i < i##_end; \
         i += PF_LANES / PF_OWN, own = (own + 1) % PF_OWN)

/* The groups of a team share the seeds. Those that are in step also get numbers from `seeds` on, to idle over. */
#define PF_FOR_SEEDS(group, k, seeds) CP_FOR_TEAMS (group, k, (seeds) + ((group).in_step ? cp_place_in_warp(group) : 0))

/* Goes through `first` + i for each bit i that is set, in ascending order. */
#define PF_FOR_BITS(item, first, bits)                                                                            \
    for (uint32_t item, item##_left = (bits); item##_left && (item = (first) + pf_lowest_bit(item##_left), true); \
         item##_left &= item##_left - 1)

#ifdef __CUDACC__
#define PF_REDUCTION(name, type, combined)                                \
    CP_DEVICE type name(cp_team group, const type *values) {              \
        type a = values[0];                                               \
        CP_UNROLL                                                         \
        for (uint32_t step = PF_LANES / 2; step; step /= 2) {             \
            const type b = __shfl_xor_sync(cp_lane_mask(group), a, step); \
            a = combined;                                                 \
        }                                                                 \
        return a;                                                         \
    }
#else
#define PF_REDUCTION(name, type, combined)                                         \
    CP_DEVICE type name##_two(type a, type b) {                                    \
        return combined;                                                           \
    }                                                                              \
    CP_DEVICE type name##_alternate(const type *v) {                               \
        return name##_two(name##_two(v[0], v[4]), name##_two(v[2], v[6]));         \
    }                                                                              \
    CP_DEVICE type name(CP_UNUSED cp_team group, const type *values) {             \
        return name##_two(name##_alternate(values), name##_alternate(values + 1)); \
    }
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* Over a group's lanes. All its threads get the result. */
PF_REDUCTION(pf_sum, double, a + b)
PF_REDUCTION(pf_sumf, float, a + b)
PF_REDUCTION(pf_count, uint32_t, a + b)
PF_REDUCTION(pf_or, uint32_t, a | b)
PF_REDUCTION(pf_max, uint64_t, a > b ? a : b)

/* The team as if it were the event's only one, so that its parts are numbered from 0. */
CP_DEVICE cp_team pf_alone(cp_team team) {
    team.index = 0;
    team.count = 1;
    return team;
}

CP_DEVICE cp_team pf_groups(cp_team team) {
    return cp_split(team, PF_LANES / PF_OWN);
}

/* For a call that the other groups of the warp may not make. */
CP_DEVICE cp_team pf_out_of_step(cp_team group) {
    group.in_step = false;
    return group;
}

CP_DEVICE uint32_t pf_lowest_bit(uint32_t bits) {
#ifdef __CUDACC__
    return (uint32_t)__ffs((int)bits) - 1;
#else
    return (uint32_t)__builtin_ctz(bits);
#endif
}

/* `condition ? a : b`, written so that the CPU's compiler makes no branch of it. */
CP_DEVICE float pf_either(bool condition, float a, float b) {
    return cp_bits_float(cp_either(condition, cp_float_bits(a), cp_float_bits(b)));
}

CP_DEVICE float pf_if(bool condition, float value) {
    return pf_either(condition, value, 0);
}

#endif
