/* Relaxed integer atomics among the threads of one event. Each returns the value that it found.
 *
 * On the CPU an event has one thread, so they are plain operations. There are no floating-point atomics, because
 * their result depends on the order of arrival.
 */
#ifndef CALOPIPE_ATOMIC_H
#define CALOPIPE_ATOMIC_H

#include <calopipe/base.h>

/* CP_SERIAL is 1 where an event has a single thread. -DCP_TEST_TEAMS gives it four on the CPU, to find races. */
#if defined(__CUDACC__) || defined(CP_TEST_TEAMS)
#define CP_SERIAL 0
#else
#define CP_SERIAL 1
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter) */
#if defined(__CUDA_ARCH__)
#define CP_ATOMIC_LOAD(type, at) (*(const volatile type *)(at))
#define CP_ATOMIC_PEEK(type, at) (*(at))
#define CP_ATOMIC_STORE(type, at, value) (*(volatile type *)(at) = (value))
#define CP_ATOMIC_CAS(type, word, at, expected, value) return atomicCAS((word *)(at), (word)(expected), (word)(value))
#define CP_ATOMIC_UPDATE(type, word, cuda, result) return cuda((word *)at, (word)value)
#elif defined(CP_TEST_TEAMS)
#define CP_ATOMIC_LOAD(type, at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define CP_ATOMIC_PEEK CP_ATOMIC_LOAD
#define CP_ATOMIC_STORE(type, at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#define CP_ATOMIC_CAS(type, word, at, expected, value)                                            \
    __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
    return expected
#define CP_ATOMIC_UPDATE(type, word, cuda, result)                                                     \
    type old = CP_ATOMIC_LOAD(type, at);                                                               \
    while (!__atomic_compare_exchange_n(at, &old, result, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) { \
    }                                                                                                  \
    return old
#else
#define CP_ATOMIC_LOAD(type, at) (*(at))
#define CP_ATOMIC_PEEK CP_ATOMIC_LOAD
#define CP_ATOMIC_STORE(type, at, value) (*(at) = (value))
#define CP_ATOMIC_CAS(type, word, at, expected, value) \
    const type old = *at;                              \
    *at = old == expected ? value : old;               \
    return old
#define CP_ATOMIC_UPDATE(type, word, cuda, result) \
    const type old = *at;                          \
    *at = result;                                  \
    return old
#endif

#define CP_ATOMIC_FUNCTION(name, type, word, cuda, result) \
    CP_INLINE type name(type *at, type value) {            \
        CP_ATOMIC_UPDATE(type, word, cuda, result);        \
    }

/* For uint32_t, and with the suffix 64 for uint64_t: cp_load, cp_store, cp_atomic_cas, cp_atomic_add, cp_atomic_min,
 * cp_atomic_max, cp_atomic_or and cp_atomic_exchange. cp_peek is a cheaper cp_load that may miss what other threads
 * have written since the last barrier. */
#define CP_ATOMICS(bits, type, word)                                                          \
    CP_INLINE type cp_load##bits(const type *at) {                                            \
        return CP_ATOMIC_LOAD(type, at);                                                      \
    }                                                                                         \
    CP_INLINE type cp_peek##bits(const type *at) {                                            \
        return CP_ATOMIC_PEEK(type, at);                                                      \
    }                                                                                         \
    CP_INLINE void cp_store##bits(type *at, type value) {                                     \
        CP_ATOMIC_STORE(type, at, value);                                                     \
    }                                                                                         \
    CP_INLINE type cp_atomic_cas##bits(type *at, type expected, type value) {                 \
        CP_ATOMIC_CAS(type, word, at, expected, value);                                       \
    }                                                                                         \
    CP_ATOMIC_FUNCTION(cp_atomic_add##bits, type, word, atomicAdd, old + value)               \
    CP_ATOMIC_FUNCTION(cp_atomic_min##bits, type, word, atomicMin, old < value ? old : value) \
    CP_ATOMIC_FUNCTION(cp_atomic_max##bits, type, word, atomicMax, old > value ? old : value) \
    CP_ATOMIC_FUNCTION(cp_atomic_or##bits, type, word, atomicOr, old | value)                 \
    CP_ATOMIC_FUNCTION(cp_atomic_exchange##bits, type, word, atomicExch, value)

CP_ATOMICS(, uint32_t, unsigned int)
CP_ATOMICS(64, uint64_t, unsigned long long)
/* NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter) */

/* Changes `*at` from `*seen` to `value`, which may be the same. False means that another thread came first: `*seen`
 * then holds what it wrote, so decide again. With one thread this is a store without a branch. */
CP_INLINE bool cp_replace(uint32_t *at, uint32_t *seen, uint32_t value) {
    const uint32_t expected = *seen;
    if (CP_SERIAL)
        *at = value;
    else if (value != expected)
        *seen = cp_atomic_cas(at, expected, value);
    return *seen == expected;
}

#endif
