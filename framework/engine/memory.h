/* Pools of host memory that are freed at once, and blocks of host or device memory that are reused. */
#ifndef CP_CORE_MEMORY_H
#define CP_CORE_MEMORY_H

#include "devices/gpu.h"

#include <calopipe/tools.h>
#include <stdarg.h>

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

#endif
