/* The small tools that the library itself is built on, for plugins and programs that want the same. Any thread. */
#ifndef CALOPIPE_TOOLS_H
#define CALOPIPE_TOOLS_H

#include <calopipe/error.h>
#include <stdarg.h>

/* Host memory that is freed all at once. All zeros is an empty pool, and one thread at a time uses it. */
typedef struct cp_host_pool {
    struct cp_piece *last;
    bool huge; /* puts large arrays side by side on huge pages, for kernels that gather from them */
    char *spare;
    size_t spare_bytes;
    size_t bytes; /* that it has handed out */
} cp_host_pool;

/* The nearest valid name, for a message about a name that is not:
 *
 *     cp_suggestion nearest = {.wanted = name};
 *     for (...) cp_suggest(&nearest, valid[i]);
 *     cp_error_set(error, CP_BAD_JOB, "there is no \"%s\"%s", name, cp_suggestion_text(&nearest));
 */
typedef struct cp_suggestion {
    const char *wanted;
    uint32_t offered, distance;
    char best[160], all[400], text[600];
} cp_suggestion;

typedef struct cp_short_text {
    char text[32];
} cp_short_text;

typedef int (*cp_task)(void *shared, uint64_t index, cp_error *error);

CP_BEGIN_C

/* These return NULL, and fill `error`, if memory runs out. Memory is zeroed and aligned to 64 bytes. */
CP_API void *cp_pool_alloc(cp_host_pool *pool, size_t count, size_t size, cp_error *error);
CP_API void *cp_pool_copy(cp_host_pool *pool, const void *data, size_t bytes, cp_error *error);
CP_API char *cp_pool_print(cp_host_pool *pool, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);
CP_API char *cp_pool_vprint(cp_host_pool *pool, cp_error *error, const char *format, va_list arguments) CP_PRINTF(3, 0);
/* Leaves the pool empty. The pool itself may lie in its own memory. */
CP_API void cp_pool_free(cp_host_pool *pool);
/* Makes room for item `count` in an array from malloc, whose address is at `array`. It doubles as it grows. */
CP_API int cp_make_room(void *array, size_t *room, size_t count, size_t size, cp_error *error);

/* Calls `task` for each index below `count`, on up to `threads` threads (0: one for each processor), the caller's among
 * them. After a failure no further task starts, and the failure of the lowest index is the one reported. */
CP_API int cp_run_tasks(cp_task task, void *shared, uint64_t count, uint32_t threads, cp_error *error);
/* Seconds on a monotonic clock. */
CP_API double cp_now(void);

/* Offers one valid name, which need not outlive the call. */
CP_API void cp_suggest(cp_suggestion *suggestion, const char *name);
/* `; did you mean "NAME"?` if one is near, else `; the choices are A, B, C`, or "" if none was offered. */
CP_API const char *cp_suggestion_text(cp_suggestion *suggestion);

/* "u8", "f32" and so on. */
CP_API const char *cp_type_name(cp_type type);
/* Number `index` of an array, with enough digits to tell it from any other. */
CP_API cp_short_text cp_format_number(cp_type type, const void *numbers, uint64_t index);
/* A number of bytes as people read it, such as "2.25 MB". */
CP_API cp_short_text cp_format_size(double bytes);
/* Converts numbers and multiplies them by `factor`. Returns `count`, or the index of the first one that an integer type
 * cannot hold, or that is a float too large to stand for one integer. */
CP_API uint64_t cp_convert_numbers(cp_type from, const void *source, cp_type to, void *target, uint64_t count,
                                   double factor);
/* Adds bytes to a 64-bit digest, which starts as 0. It tells contents apart, but is no defence against forgery. */
CP_API uint64_t cp_digest(uint64_t digest, const void *data, size_t bytes);

/* Our unit for the same quantity, such as "MeV" for "GeV"; "" if the unit is unknown. */
CP_API const char *cp_standard_unit(const char *unit);
/* What turns values from one unit into the other: 1 if either is "", and 0 if they do not convert. */
CP_API double cp_unit_factor(const char *from, const char *to);

CP_END_C

CP_INLINE uint64_t cp_round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}
CP_INLINE uint64_t cp_least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}
CP_INLINE uint64_t cp_most(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

#endif
