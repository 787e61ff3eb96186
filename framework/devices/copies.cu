/* A call's results are thousands of pieces of columns, and the driver takes several microseconds to queue a copy. So
 * those within the card share a launch. */
#include "devices/copies.h"

enum { LISTED = 128 /* a launch's arguments have 4 KB */, THREADS = 256, CHUNK_BYTES = 32 << 10 };

/* A block takes a chunk. */
typedef struct copy_list {
    device_copy copies[LISTED];
    uint32_t end_block[LISTED];
    uint32_t count;
} copy_list;

template <class Unit> CP_DEVICE void copy_units(char *to, const char *from, uint32_t bytes) {
    enum { AT_ONCE = 8 };
    const uint32_t units = bytes / sizeof(Unit);
    for (uint32_t first = threadIdx.x; first < units; first += AT_ONCE * THREADS) {
        Unit held[AT_ONCE];
        CP_UNROLL
        for (uint32_t k = 0; k < AT_ONCE; k++)
            if (first + k * THREADS < units)
                held[k] = ((const Unit *)from)[first + k * THREADS];
        CP_UNROLL
        for (uint32_t k = 0; k < AT_ONCE; k++)
            if (first + k * THREADS < units)
                ((Unit *)to)[first + k * THREADS] = held[k];
    }
}

static __global__ __launch_bounds__(THREADS) void copy_listed(const __grid_constant__ copy_list list) {
    uint32_t index = 0;
    for (uint32_t step = LISTED / 2; step; step /= 2)
        if (index + step < list.count && list.end_block[index + step - 1] <= blockIdx.x)
            index += step;
    const device_copy copy = list.copies[index];
    const size_t start = (size_t)(blockIdx.x - (index ? list.end_block[index - 1] : 0)) * CHUNK_BYTES;
    char *const to = (char *)copy.to + start;
    const char *const from = (const char *)copy.from + start;
    const uint32_t bytes = (uint32_t)cp_least(CHUNK_BYTES, copy.bytes - start);
    const uintptr_t alignment = (uintptr_t)to | (uintptr_t)from | bytes;
    if (alignment % sizeof(uint4) == 0)
        copy_units<uint4>(to, from, bytes);
    else if (alignment % sizeof(uint32_t) == 0)
        copy_units<uint32_t>(to, from, bytes);
    else
        copy_units<uint8_t>(to, from, bytes);
}

static bool is_on_card(int index, const void *data) {
    cudaPointerAttributes place;
    return cudaPointerGetAttributes(&place, data) == cudaSuccess && place.type == cudaMemoryTypeDevice &&
           place.device == index;
}

static void launch(copy_list *list, cudaStream_t stream) {
    if (list->count)
        copy_listed<<<list->end_block[list->count - 1], THREADS, 0, stream>>>(*list);
    list->count = 0;
}

void queue_copies(int index, const device_copy *copies, size_t count, cudaStream_t stream) {
    copy_list list;
    list.count = 0;
    for (const device_copy *one = copies; one < copies + count; one++) {
        if (!one->bytes)
            continue;
        if (!is_on_card(index, one->to) || !is_on_card(index, one->from)) {
            cudaMemcpyAsync(one->to, one->from, one->bytes, cudaMemcpyDefault, stream);
            continue;
        }
        const uint32_t before = list.count ? list.end_block[list.count - 1] : 0;
        list.end_block[list.count] = before + (uint32_t)((one->bytes + CHUNK_BYTES - 1) / CHUNK_BYTES);
        list.copies[list.count++] = *one;
        if (list.count == LISTED)
            launch(&list, stream);
    }
    launch(&list, stream);
}
