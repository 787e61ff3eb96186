/* Qualifiers, status codes and number types. Every other header includes this one. */
#ifndef CALOPIPE_BASE_H
#define CALOPIPE_BASE_H

#if defined(CP_TEST_TEAMS) && defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): -std=c11 hides the teams' barriers */
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define CP_BEGIN_C extern "C" {
#define CP_END_C }
#define CP_EXTERN_C extern "C"
#else
#define CP_BEGIN_C
#define CP_END_C
#define CP_EXTERN_C extern
#endif

#define CP_API __attribute__((visibility("default")))
#define CP_UNUSED __attribute__((unused))
#define CP_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define CP_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* CP_DEVICE marks a function that kernels call; CP_INLINE one that host code may call too. */
#ifdef __CUDACC__
#define CP_DEVICE static __device__ __forceinline__ CP_UNUSED
#define CP_INLINE static __host__ __device__ __forceinline__ CP_UNUSED
#else
#define CP_DEVICE static inline __attribute__((always_inline, unused))
#define CP_INLINE CP_DEVICE
#endif

/* Stops the build of a kernel or a module whose compiler may reorder sums, or assume that nothing is NaN or infinite. A
 * program that only embeds a job may have any flags. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || __FINITE_MATH_ONLY__
#define CP_REQUIRE_EXACT_MATH _Pragma("GCC error \"-Ofast, -ffast-math and their parts give wrong results; use -O3\"")
#else
#define CP_REQUIRE_EXACT_MATH
#endif

/* What callbacks and library calls return, and the exit status of the command. */
enum { CP_OK = 0, CP_ERROR = 1, CP_BAD_JOB = 2 };

/* No row, no cell, no label. */
#define CP_NONE 0xFFFFFFFFu

/* A table has fewer rows than this in one event, so kernels may use the two top bits of a row number. */
#define CP_MAX_ROWS 0x3FFFFFFFu

/* The number type of a column. */
typedef enum cp_type { CP_U8, CP_I8, CP_U16, CP_I16, CP_U32, CP_I32, CP_U64, CP_I64, CP_F32, CP_F64 } cp_type;

/* The bytes of one number. */
CP_INLINE uint32_t cp_type_size(cp_type type) {
    return type == CP_F32 ? 4u : type == CP_F64 ? 8u : 1u << ((uint32_t)type / 2);
}

/* The framework's side of one callback. It is valid until that callback returns, and on its thread only. */
typedef struct cp_context cp_context;

#endif
