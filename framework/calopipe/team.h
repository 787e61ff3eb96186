/* Teams: the threads that work on one event.
 *
 * A kernel runs on `count` teams of `size` threads for each event. On a GPU a team is a block, or a part of a warp
 * made by cp_split. On the CPU there is one team of one thread, and the loops below are plain loops.
 * Every thread of a team must reach a barrier or a cp_team_ call, with the same arguments unless they are its value.
 */
#ifndef CALOPIPE_TEAM_H
#define CALOPIPE_TEAM_H

#include <calopipe/atomic.h>

#if defined(CP_TEST_TEAMS) && !defined(__CUDACC__)
#include <pthread.h>
#define CP_TEST_THREADS 4
typedef struct cp_meeting {
    pthread_barrier_t barrier;
    uint64_t values[CP_TEST_THREADS];
} cp_meeting;
#endif

typedef struct cp_team {
    uint32_t rank, size;   /* this thread within its team */
    uint32_t index, count; /* this team within the event */
    bool in_step;          /* see cp_in_step */
#ifdef CP_TEST_THREADS
    cp_meeting *own, *all;
#endif
} cp_team;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* All the event's threads share the items 0 to n - 1. */
#define CP_FOR(team, i, n)                                                                  \
    for (uint32_t i = (team).index * (team).size + (team).rank, i##_end = (n); i < i##_end; \
         i += (team).count * (team).size)
/* The teams share the items; all threads of a team see the same ones. */
#define CP_FOR_TEAMS(team, i, n) for (uint32_t i = (team).index, i##_end = (n); i < i##_end; i += (team).count)
#define CP_FOR_TEAMS_IN_STEP(team, i, n) \
    for (uint32_t i = (team).index, i##_end = (n) + cp_place_in_warp(team); i < i##_end; i += (team).count)
/* One team's threads share the items. */
#define CP_FOR_RANKS(team, i, n) for (uint32_t i = (team).rank, i##_end = (n); i < i##_end; i += (team).size)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Hints. CP_UNROLL stands before a short loop of constant length, and CP_INDEPENDENT before one whose iterations touch
 * nothing that another writes, so that the CPU may vectorise it. CP_PREFETCH fetches an address into the cache.
 */
#ifdef __CUDACC__
#define CP_UNROLL _Pragma("unroll")
#define CP_PREFETCH(address) asm volatile("prefetch.L1 [%0];" ::"l"(address))
#else
#define CP_UNROLL _Pragma("GCC unroll 32")
#define CP_PREFETCH(address) __builtin_prefetch(address)
#endif
#if defined(__CUDACC__) || defined(__clang__) || defined(CP_TEST_TEAMS) || !defined(__OPTIMIZE__)
#define CP_INDEPENDENT
#else
#define CP_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* A tile is the items that one thread takes at once: a few on a GPU, so that their loads overlap, and many on the CPU,
 * so that simple loops over them vectorise and stay in the cache. Item k is `first + k * team.size`.
 *
 *     CP_FOR_TILES(team, tile, rows) {
 *         float sigma[CP_TILE];
 *         CP_FOR_TILE(tile, k, row)
 *             sigma[k] = ...
 */
enum { CP_AT_ONCE = CP_SERIAL ? 1 : 4, CP_TILE = CP_SERIAL ? 1024 : CP_AT_ONCE };

typedef struct cp_tile_range {
    uint32_t first, step, end;
} cp_tile_range;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_FOR_TILES(team, tile, n)                                                                   \
    for (cp_tile_range tile = {(team).index * (team).size * CP_TILE + (team).rank, (team).size, (n)}; \
         tile.first < tile.end; tile.first += (team).count * (team).size * CP_TILE)
#if CP_SERIAL
#define CP_FOR_TILE(tile, k, i)                                                                        \
    for (size_t k = 0, i = tile.first,                                                                 \
                k##_end = tile.end - tile.first < CP_TILE ? tile.end - tile.first : (uint32_t)CP_TILE; \
         k < k##_end; k++, i++)
#else
#define CP_FOR_TILE(tile, k, i)                                            \
    CP_UNROLL                                                              \
    for (uint32_t k = 0, i = tile.first; k < CP_TILE; k++, i += tile.step) \
        if (i < tile.end)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* The number of bits that are set. */
CP_INLINE uint32_t cp_count_bits(uint32_t bits) {
#ifdef __CUDA_ARCH__
    return (uint32_t)__popc(bits);
#else
    return (uint32_t)__builtin_popcount(bits);
#endif
}

/* `condition ? a : b`, without a branch that the CPU would mispredict. */
CP_INLINE uint32_t cp_either(bool condition, uint32_t a, uint32_t b) {
    return CP_SERIAL ? b ^ ((a ^ b) & (0 - (uint32_t)condition)) : condition ? a : b;
}

/* True for one thread of the event. */
CP_DEVICE bool cp_once(cp_team team) {
    return team.index == 0 && team.rank == 0;
}

/* Divides each team into teams of `lanes` threads: 1, 2, 4, 8, 16 or 32, and a constant. On the CPU they are smaller.
 */
CP_DEVICE cp_team cp_split(cp_team team, uint32_t lanes) {
#ifndef __CUDACC__
    lanes = lanes == 1 ? 1 : team.size;
#endif
    const uint32_t parts = team.size / lanes;
    team.index = team.index * parts + team.rank / lanes;
    team.count *= parts;
    team.rank %= lanes;
    team.size = lanes;
    return team;
}

/* Numbers the teams from the last. After a loop that kept the first teams busy, this starts the next on idle ones. */
CP_DEVICE cp_team cp_reversed(cp_team team) {
    team.index = team.count - 1 - team.index;
    return team;
}

/* Splits as cp_split does, but deals consecutive warps to different blocks, so that a short list keeps them all busy.
 */
CP_DEVICE cp_team cp_spread(cp_team team, uint32_t lanes) {
#ifdef __CUDACC__
    cp_team warp = cp_split(team, 32);
    warp.index = team.rank / 32 * team.count + team.index;
    team = warp;
#endif
    return cp_split(team, lanes);
}

/* Promises that the teams that share a warp reach every barrier and cp_team_ call together, which makes those calls
 * several times as fast. CP_FOR_TEAMS_IN_STEP keeps them together, by also giving them items from n on, to idle over.
 */
CP_DEVICE cp_team cp_in_step(cp_team team) {
    team.in_step = true;
    return team;
}

CP_DEVICE uint32_t cp_place_in_warp(CP_UNUSED cp_team team) {
#ifdef __CUDACC__
    return team.size < 32 ? team.index % (32 / team.size) : 0;
#else
    return 0;
#endif
}

#ifdef __CUDACC__
/* The lanes of a team of at most 32, for the warp intrinsics. */
CP_DEVICE uint32_t cp_lane_mask(cp_team team) {
    return team.size >= 32 || team.in_step ? 0xFFFFFFFFu
                                           : ((1u << team.size) - 1) << (threadIdx.x & 31 & ~(team.size - 1));
}
#endif

/* Waits for the team. What its threads wrote before is visible to all of them afterwards. */
CP_DEVICE void cp_barrier(CP_UNUSED cp_team team) {
#if defined(__CUDACC__)
    if (team.size > 32)
        __syncthreads();
    else
        __syncwarp(cp_lane_mask(team));
#elif defined(CP_TEST_THREADS)
    if (team.size > 1)
        pthread_barrier_wait(&team.own->barrier);
#endif
}

/* The same for all the event's threads. Only a CP_JOINT_KERNEL or a CP_TEAM_KERNEL may call it. */
CP_DEVICE void cp_event_barrier(CP_UNUSED cp_team team) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if (team.count > 1)
        asm volatile("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;" ::: "memory");
    else
        __syncthreads();
#elif defined(__CUDACC__)
    __syncthreads();
#elif defined(CP_TEST_THREADS)
    pthread_barrier_wait(team.count > 1 ? &team.all->barrier : &team.own->barrier);
#endif
}

/* For a joint kernel whose work has dwindled: leaves the first team alone, whose barriers are then much cheaper. False
 * for the others, which must skip ahead to a barrier of the team as it was, or end. */
CP_DEVICE bool cp_go_alone(cp_team *team) {
    team->count = 1;
    return team->index == 0;
}

/* The value that the thread of rank `from` gave. */
CP_DEVICE uint64_t cp_team_broadcast(CP_UNUSED cp_team team, uint64_t value, CP_UNUSED uint32_t from) {
#if defined(__CUDACC__)
    __shared__ uint64_t slot;
    if (team.size <= 32)
        return __shfl_sync(cp_lane_mask(team), value, from, team.size);
    if (team.rank == from)
        slot = value;
    __syncthreads();
    value = slot;
    __syncthreads();
#elif defined(CP_TEST_THREADS)
    if (team.size > 1) {
        team.own->values[team.rank] = value;
        cp_barrier(team);
        value = team.own->values[from];
        cp_barrier(team);
    }
#endif
    return value;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#ifdef __CUDACC__
#define CP_TEAM_REDUCTION(name, type, identity, combined) \
    CP_TEAM_REDUCTION_WITH(name, type, identity, combined, false, a)
/* `whole` is the result for a whole warp, which is used if `fast`. */
#define CP_TEAM_REDUCTION_WITH(name, type, identity, combined, fast, whole)         \
    CP_DEVICE type name##_lanes(uint32_t mask, uint32_t lanes, type a) {            \
        if (fast && lanes == 32)                                                    \
            return whole;                                                           \
        CP_UNROLL                                                                   \
        for (uint32_t step = 1; step < lanes; step *= 2) {                          \
            const type b = __shfl_xor_sync(mask, a, step);                          \
            a = combined;                                                           \
        }                                                                           \
        return a;                                                                   \
    }                                                                               \
    CP_DEVICE type name(cp_team team, type value) {                                 \
        __shared__ type warps[32];                                                  \
        if (team.size <= 32)                                                        \
            return name##_lanes(cp_lane_mask(team), team.size, value);              \
        value = name##_lanes(0xFFFFFFFFu, 32, value);                               \
        if (team.rank % 32 == 0)                                                    \
            warps[team.rank / 32] = value;                                          \
        __syncthreads();                                                            \
        value = team.rank % 32 < team.size / 32 ? warps[team.rank % 32] : identity; \
        __syncthreads();                                                            \
        return name##_lanes(0xFFFFFFFFu, 32, value);                                \
    }
#else
#define CP_TEAM_REDUCTION(name, type, identity, combined)              \
    CP_DEVICE type name(cp_team team, type value) {                    \
        type a = identity;                                             \
        for (uint32_t rank = 0; rank < team.size; rank++) {            \
            const type b = (type)cp_team_broadcast(team, value, rank); \
            a = combined;                                              \
        }                                                              \
        return a;                                                      \
    }
#endif
/* From sm_80 on, one instruction reduces 32 bits over a warp. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define CP_WARP_REDUCE(operation, value) __reduce_##operation##_sync(0xFFFFFFFFu, (uint32_t)(value))
#define CP_FAST_REDUCTION(name, type, combined, whole) CP_TEAM_REDUCTION_WITH(name, type, 0u, combined, true, whole)
CP_DEVICE uint64_t cp_warp_add64(uint64_t a) {
    return ((uint64_t)CP_WARP_REDUCE(add, a >> 32) << 32) + ((uint64_t)CP_WARP_REDUCE(add, a >> 16 & 0xFFFF) << 16) +
           CP_WARP_REDUCE(add, a & 0xFFFF);
}
CP_DEVICE uint64_t cp_warp_max64(uint64_t a) {
    const uint32_t high = CP_WARP_REDUCE(max, a >> 32);
    return (uint64_t)high << 32 | CP_WARP_REDUCE(max, a >> 32 == high ? a : 0);
}
#else
#define CP_FAST_REDUCTION(name, type, combined, whole) CP_TEAM_REDUCTION(name, type, 0u, combined)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* The sum, the bitwise or and the maximum of one value from each thread of a team. All threads get the result. */
CP_FAST_REDUCTION(cp_team_add, uint32_t, a + b, CP_WARP_REDUCE(add, a))
CP_FAST_REDUCTION(cp_team_add64, uint64_t, a + b, cp_warp_add64(a))
CP_FAST_REDUCTION(cp_team_or, uint32_t, a | b, __reduce_or_sync(0xFFFFFFFFu, a))
CP_FAST_REDUCTION(cp_team_max, uint32_t, a > b ? a : b, CP_WARP_REDUCE(max, a))
CP_FAST_REDUCTION(cp_team_max64, uint64_t, a > b ? a : b, cp_warp_max64(a))

/* The minimum, likewise. */
CP_DEVICE uint32_t cp_team_min(cp_team team, uint32_t value) {
    return ~cp_team_max(team, ~value);
}
CP_DEVICE uint64_t cp_team_min64(cp_team team, uint64_t value) {
    return ~cp_team_max64(team, ~value);
}

/* The `index` that came with the least `key`; of equal keys, the least index. cp_order_key makes a key of a float. */
CP_DEVICE uint32_t cp_team_argmin(cp_team team, uint32_t key, uint32_t index) {
    return (uint32_t)cp_team_min64(team, (uint64_t)key << 32 | index);
}

/* Declares `name`, an array that the threads of a kernel's own team share. It starts with any contents. A kernel may
 * have 32 KB of them. After `part = cp_split(team, lanes)`, a part's number in the team is team.rank / part.size. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#if defined(__CUDACC__)
#define CP_SHARED(team, type, name, length) __shared__ type name[length]
#elif defined(CP_TEST_THREADS)
#define CP_SHARED(team, type, name, length)  \
    static __thread type name##_own[length]; \
    type *const name = (type *)(uintptr_t)cp_team_broadcast(team, (uintptr_t)name##_own, 0)
#else
#define CP_SHARED(team, type, name, length) type name[length]
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
