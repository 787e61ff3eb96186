#include "engine/device.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

/* Kernels gather from all over a large block, which huge pages make cheaper. */
static void *allocate_on_host(size_t bytes) {
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : 256;
    bytes = cp_round_up(bytes, alignment);
    void *data = aligned_alloc(alignment, bytes);
    if (data && alignment == HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

int block_reserve(memory_block *block, const device *owner, memory_space space, size_t bytes, cp_error *error) {
    if (!owner->calls->own_memory)
        space = HOST_MEMORY;
    if (block->data && block->space == space && bytes <= block->bytes && block->bytes <= 2 * bytes + (1 << 20))
        return CP_OK;
    block_free(block);
    bytes = cp_most(bytes, 1);
    void *data = space == HOST_MEMORY ? allocate_on_host(bytes) : owner->calls->allocate(owner, space, bytes);
    if (!data)
        return cp_error_set(error, CP_ERROR, "cannot allocate %s of %s memory", cp_format_size((double)bytes).text,
                            space == HOST_MEMORY      ? "host"
                            : space == STAGING_MEMORY ? "pinned"
                                                      : "GPU");
    *block = (memory_block){data, bytes, space, owner};
    return CP_OK;
}

void block_free(memory_block *block) {
    if (block->space == HOST_MEMORY)
        free(block->data);
    else
        block->owner->calls->release(block->owner, block->space, block->data);
    *block = (memory_block){0};
}
