#include "engine/memory.h"
#include <stdlib.h>
#include <sys/mman.h>
enum { HUGE_PAGE = 2 << 20 };
static int out_of_memory(cp_error *error, const char *kind, double bytes) {
    return cp_error_set(error, CP_ERROR, "cannot allocate %s of %s memory", cp_format_size(bytes).text, kind);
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
