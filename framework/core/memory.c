#include "core/memory.h"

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

static int out_of_memory(cp_error *error, const char *kind, double bytes) {
    return cp_error_set(error, CP_ERROR, "cannot allocate %s of %s memory", cp_format_size(bytes).text, kind);
}

/* Pages of a region that are never touched take no memory. NULL if the address space is full. */
static void *carve(cp_pool *pool, size_t bytes) {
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

void *cp_pool_alloc(cp_pool *pool, size_t count, size_t size, cp_error *error) {
    const bool possible = size == 0 || count < SIZE_MAX / 2 / size;
    void *carved =
        possible && pool->huge && count * size >= LARGE_ARRAY && !SANITIZED ? carve(pool, count * size) : NULL;
    if (carved)
        return carved;
    struct cp_piece *piece = possible ? calloc(1, count * size + ALIGNMENT) : NULL;
    if (!piece) {
        out_of_memory(error, "host", (double)count * (double)size);
        return NULL;
    }
    piece->before = pool->last;
    pool->last = piece;
    return (char *)piece + (ALIGNMENT - (uintptr_t)piece % ALIGNMENT);
}

void *cp_pool_copy(cp_pool *pool, const void *data, size_t bytes, cp_error *error) {
    void *copy = cp_pool_alloc(pool, bytes, 1, error);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *cp_pool_print(cp_pool *pool, cp_error *error, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        cp_error_set(error, CP_ERROR, "out of memory");
        return NULL;
    }
    char *copy = cp_pool_copy(pool, text, (size_t)length + 1, error);
    free(text);
    return copy;
}

void cp_pool_free(cp_pool *pool) {
    while (pool->last) {
        struct cp_piece *piece = pool->last;
        pool->last = piece->before;
        if (piece->mapped)
            munmap(piece, piece->mapped);
        else
            free(piece);
    }
    pool->spare_bytes = 0;
}

/* Kernels gather from all over a large block, which huge pages make cheaper. */
static void *allocate_on_host(size_t bytes) {
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : 256;
    bytes = cp_round_up(bytes, alignment);
    void *data = aligned_alloc(alignment, bytes);
    if (data && alignment == HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

int cp_memory_reserve(cp_memory *memory, const cp_card *card, cp_space space, size_t bytes, cp_error *error) {
    if (memory->data && bytes <= memory->bytes && memory->bytes <= 2 * bytes + (1 << 20))
        return CP_OK;
    cp_memory_free(memory);
    bytes = cp_most(bytes, 1);
    if (!card)
        space = CP_HOST;
    void *data = space == CP_HOST ? allocate_on_host(bytes) : card->gpu->allocate(card, space == CP_PINNED, bytes);
    if (!data)
        return out_of_memory(error, space == CP_HOST ? "host" : space == CP_PINNED ? "pinned" : "GPU", (double)bytes);
    *memory = (cp_memory){data, bytes, space, card};
    return CP_OK;
}

void cp_memory_free(cp_memory *memory) {
    if (memory->space == CP_HOST)
        free(memory->data);
    else
        memory->card->gpu->release(memory->card, memory->space == CP_PINNED, memory->data);
    *memory = (cp_memory){0};
}

int cp_make_room(void *array, size_t *room, size_t count, size_t size, cp_error *error) {
    if (count < *room)
        return CP_OK;
    void *items;
    memcpy(&items, array, sizeof items);
    const size_t larger = 2 * count + 16;
    items = reallocarray(items, larger, cp_most(size, 1));
    if (!items)
        return out_of_memory(error, "host", (double)larger * (double)size);
    memcpy(array, &items, sizeof items);
    *room = larger;
    return CP_OK;
}

cp_size_text cp_format_size(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < CP_LENGTH(units); unit++)
        bytes /= 1000;
    cp_size_text size;
    snprintf(size.text, sizeof size.text, "%.3g %s", bytes, units[unit]);
    return size;
}
