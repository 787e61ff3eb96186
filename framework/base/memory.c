/* Pools, and arrays that grow. */
#include <calopipe/tools.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20, LARGE_ARRAY = 256 << 10, REGION = 16 << 20 };

/* AddressSanitizer guards only what comes from malloc. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZED true
#else
#define SANITIZED false
#endif

struct cp_piece {
    struct cp_piece *before;
    size_t mapped; /* the bytes of a piece from mmap; 0 for one from calloc */
};

static int out_of_memory(cp_error *error, double bytes) {
    return cp_error_set(error, CP_ERROR, "cannot allocate %s of host memory", cp_format_size(bytes).text);
}

/* Pages of a region that are never touched take no memory. NULL if the address space is full. */
static void *carve(cp_host_pool *pool, size_t bytes) {
    bytes = cp_round_up(bytes, ALIGNMENT);
    if (bytes > pool->spare_bytes) {
        const size_t usable = cp_round_up(cp_most(bytes, REGION), HUGE_PAGE), mapped = usable + HUGE_PAGE;
        struct cp_piece *piece = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (piece == MAP_FAILED)
            return NULL;
        *piece = (struct cp_piece){pool->last, mapped};
        pool->last = piece;
        pool->spare = (char *)piece + (HUGE_PAGE - (uintptr_t)piece % HUGE_PAGE);
        pool->spare_bytes = usable;
        madvise(pool->spare, usable, MADV_HUGEPAGE);
    }
    pool->spare += bytes;
    pool->spare_bytes -= bytes;
    return pool->spare - bytes;
}

void *cp_pool_alloc(cp_host_pool *pool, size_t count, size_t size, cp_error *error) {
    const bool possible = size == 0 || count < SIZE_MAX / 2 / size;
    pool->bytes += possible ? count * size : 0;
    void *carved =
        possible && pool->huge && count * size >= LARGE_ARRAY && !SANITIZED ? carve(pool, count * size) : NULL;
    if (carved)
        return carved;
    struct cp_piece *piece = possible ? calloc(1, count * size + ALIGNMENT) : NULL;
    if (!piece) {
        out_of_memory(error, (double)count * (double)size);
        return NULL;
    }
    piece->before = pool->last;
    pool->last = piece;
    return (char *)piece + (ALIGNMENT - (uintptr_t)piece % ALIGNMENT);
}

void *cp_pool_copy(cp_host_pool *pool, const void *data, size_t bytes, cp_error *error) {
    void *copy = cp_pool_alloc(pool, bytes, 1, error);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *cp_pool_vprint(cp_host_pool *pool, cp_error *error, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = cp_pool_alloc(pool, size, 1, error);
    if (text)
        vsnprintf(text, size, format, arguments);
    return text;
}

char *cp_pool_print(cp_host_pool *pool, cp_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = cp_pool_vprint(pool, error, format, arguments);
    va_end(arguments);
    return text;
}

void cp_pool_free(cp_host_pool *pool) {
    struct cp_piece *before = pool->last;
    *pool = (cp_host_pool){.huge = pool->huge};
    while (before) {
        struct cp_piece *piece = before;
        before = piece->before;
        if (piece->mapped)
            munmap(piece, piece->mapped);
        else
            free(piece);
    }
}

int cp_make_room(void *array, size_t *room, size_t count, size_t size, cp_error *error) {
    if (count < *room)
        return CP_OK;
    void *items;
    memcpy(&items, array, sizeof items);
    const size_t larger = 2 * count + 16;
    items = reallocarray(items, larger, cp_most(size, 1));
    if (!items)
        return out_of_memory(error, (double)larger * (double)size);
    memcpy(array, &items, sizeof items);
    *room = larger;
    return CP_OK;
}
