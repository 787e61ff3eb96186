/* Pools of host memory that are freed at once, and blocks of host or device memory that are reused. */
#ifndef CP_CORE_MEMORY_H
#define CP_CORE_MEMORY_H

#include "backends/gpu.h"

#include <stdarg.h>

/* All zeros is an empty pool. */
typedef struct cp_pool {
    struct cp_piece *last;
    bool huge; /* puts large arrays side by side on huge pages, for kernels that gather from them */
    char *spare;
    size_t spare_bytes;
} cp_pool;

/* These return NULL, and fill `error`, if memory runs out. Memory is zeroed and aligned to 64 bytes. */
void *cp_pool_alloc(cp_pool *pool, size_t count, size_t size, cp_error *error);
void *cp_pool_copy(cp_pool *pool, const void *data, size_t bytes, cp_error *error);
char *cp_pool_print(cp_pool *pool, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);
void cp_pool_free(cp_pool *pool);

/* Without a card, all three are plain host memory. */
typedef enum cp_space { CP_HOST, CP_PINNED, CP_ON_CARD } cp_space;

/* All zeros is an empty block. */
typedef struct cp_memory {
    char *data;
    size_t bytes;
    cp_space space;
    const cp_card *card;
} cp_memory;

/* Makes the block at least that large, and not very much larger. Its contents are undefined afterwards. */
int cp_memory_reserve(cp_memory *memory, const cp_card *card, cp_space space, size_t bytes, cp_error *error);
void cp_memory_free(cp_memory *memory);

/* Makes room for item `count` in an array from malloc, whose address is at `array`. It doubles as it grows. */
int cp_make_room(void *array, size_t *room, size_t count, size_t size, cp_error *error);

/* A number of bytes as people read it, such as "2.25 MB". */
typedef struct cp_size_text {
    char text[32];
} cp_size_text;
cp_size_text cp_format_size(double bytes);

static inline uint64_t cp_round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}
static inline uint64_t cp_least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}
static inline uint64_t cp_most(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

#endif
