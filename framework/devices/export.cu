/* Packs a batch's used rows straight into pinned host memory, so that the host need not first learn the row counts.
 *
 * The workspace holds, for each column, the byte at which each event starts and the last one ends; then each column's
 * first tile. A tile is what one warp writes at once, as whole lines of the bus.
 */
#include "devices/export.h"

enum { WARP = 32, MEASURE_THREADS = 1024, PACK_THREADS = 512, COPY_THREADS = 256, PIECE = EXPORT_TILE / WARP };

CP_DEVICE uint64_t *starts_of(const export_order *request, uint32_t column) {
    return request->workspace + (size_t)column * (request->grid.events + 1);
}

CP_DEVICE const cp_extent *extent_of(const export_order *request, const export_column *column, uint32_t event) {
    return &request->grid.extents[(size_t)event * request->grid.tables + column->extent];
}

CP_DEVICE uint64_t used_bytes(const export_order *request, const export_column *column, uint32_t event) {
    const cp_extent extent = *extent_of(request, column, event);
    const bool failed = request->grid.headers[event].failed_launch != CP_NONE;
    if (column->packed && event + 1 < request->grid.events)
        return (extent_of(request, column, event + 1)->first - extent.first) * column->row_bytes;
    const uint32_t rows = column->packed ? extent.capacity : failed ? 0 : min(extent.rows, extent.capacity);
    return (uint64_t)rows * column->row_bytes;
}

/* The sum of the values of this lane and those before it. */
CP_DEVICE uint64_t sum_so_far(uint64_t value) {
    for (uint32_t step = 1; step < WARP; step *= 2) {
        const uint64_t before = __shfl_up_sync(0xFFFFFFFFu, value, step);
        value += threadIdx.x % WARP >= step ? before : 0;
    }
    return value;
}

/* A warp appends 32 running sums to `sums`, which has `count` + 1 entries, and returns the total so far. */
CP_DEVICE uint64_t append_sums(uint64_t *sums, uint32_t index, uint32_t count, uint64_t total, uint64_t value) {
    total += sum_so_far(value);
    if (index == 0)
        sums[0] = 0;
    if (index < count)
        sums[index + 1] = total;
    return __shfl_sync(0xFFFFFFFFu, total, WARP - 1);
}

/* One block fills the workspace: a warp for each column, and then one warp for the tiles. */
static __global__
__launch_bounds__(MEASURE_THREADS) void measure_columns(const __grid_constant__ export_order request) {
    cp_await_launch();
    const uint32_t lane = threadIdx.x % WARP, events = request.grid.events;
    for (uint32_t c = threadIdx.x / WARP; c < request.count; c += MEASURE_THREADS / WARP) {
        const export_column column = request.columns[c];
        uint64_t total = 0;
        for (uint32_t e = lane; e - lane < events; e += WARP)
            total = append_sums(starts_of(&request, c), e, events, total,
                                e < events ? used_bytes(&request, &column, e) : 0);
    }
    __syncthreads();
    uint64_t total = 0;
    for (uint32_t c = lane; threadIdx.x < WARP && c - lane < request.count; c += WARP) {
        const uint64_t bytes = c < request.count ? starts_of(&request, c)[events] : 0;
        total = append_sums(starts_of(&request, request.count), c, request.count, total,
                            (bytes + EXPORT_TILE - 1) / EXPORT_TILE);
    }
}

/* The last i below `count` with starts[i] <= value. */
CP_DEVICE uint32_t find_start(const uint64_t *starts, uint32_t count, uint64_t value) {
    uint32_t low = 0;
    while (count - low > 1) {
        const uint32_t middle = (low + count) / 2;
        if (__ldg(&starts[middle]) <= value)
            low = middle;
        else
            count = middle;
    }
    return low;
}

CP_DEVICE const char *source_of(const export_order *request, const export_column *column, const uint64_t *starts,
                                uint32_t event, uint64_t at) {
    return column->data + extent_of(request, column, event)->first * column->row_bytes + (at - __ldg(&starts[event]));
}

/* The 16 bytes of the packed column from `at` on, with zeros past its end. */
CP_DEVICE uint4 read_piece(const export_order *request, const export_column *column, const uint64_t *starts,
                           uint64_t at) {
    const uint32_t events = request->grid.events;
    uint32_t event = find_start(starts, events, at);
    const char *from = source_of(request, column, starts, event, at);
    const uint32_t *words = (const uint32_t *)from;
    const bool whole = at + PIECE <= __ldg(&starts[event + 1]);
    if (whole && (uintptr_t)from % sizeof *words == 0)
        return make_uint4(__ldg(words), __ldg(words + 1), __ldg(words + 2), __ldg(words + 3));
    uint32_t piece[4] = {0, 0, 0, 0};
    CP_UNROLL
    for (uint32_t i = 0; i < PIECE; i++) {
        while (!whole && event < events && at + i >= __ldg(&starts[event + 1]))
            if (++event < events)
                from = source_of(request, column, starts, event, at);
        if (event < events)
            piece[i / 4] |= (uint32_t)__ldg((const unsigned char *)from + i) << i % 4 * 8;
    }
    return make_uint4(piece[0], piece[1], piece[2], piece[3]);
}

/* The threads share the directory's pieces, and the warps the columns' tiles. */
static __global__ __launch_bounds__(PACK_THREADS) void pack_columns(const __grid_constant__ export_order request) {
    cp_await_launch();
    const uint32_t thread = blockIdx.x * PACK_THREADS + threadIdx.x, threads = gridDim.x * PACK_THREADS;
    for (uint64_t i = thread; i < request.directory_bytes / PIECE; i += threads)
        ((uint4 *)request.directory_to)[i] = ((const uint4 *)request.directory)[i];
    const uint64_t *first_tiles = starts_of(&request, request.count);
    const uint64_t tiles = request.count ? first_tiles[request.count] : 0;
    const uint64_t skipped = request.first ? first_tiles[request.first] : 0;
    for (uint64_t tile = skipped + thread / WARP; tile < tiles; tile += threads / WARP) {
        const uint32_t c = find_start(first_tiles, request.count, tile);
        const export_column column = request.columns[c];
        const uint64_t *starts = starts_of(&request, c);
        const uint64_t at = (tile - __ldg(&first_tiles[c])) * EXPORT_TILE + thread % WARP * PIECE;
        if (at < __ldg(&starts[request.grid.events]))
            ((uint4 *)request.to)[tile * WARP + thread % WARP] = read_piece(&request, &column, starts, at);
    }
}

/* A lone event's last export starts while the kernel before it still runs, as in cp_launch_cuda. */
static void launch(void (*kernel)(export_order), uint32_t blocks, uint32_t threads, const export_order *request,
                   cudaStream_t stream) {
    cudaFuncAttributes built;
    const bool starts_early = request->grid.events == 1 && request->directory && cp_driver_starts_early() &&
                              cudaFuncGetAttributes(&built, kernel) == cudaSuccess && built.ptxVersion >= 90;
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), 0, stream, &early, starts_early};
    cudaLaunchKernelEx(&config, kernel, *request);
}

void launch_export(const export_order *request, cudaStream_t stream) {
    if (request->count)
        launch(measure_columns, 1, MEASURE_THREADS, request, stream);
    launch(pack_columns, request->blocks, PACK_THREADS, request, stream);
}

static __global__ __launch_bounds__(COPY_THREADS) void copy_pieces(uint4 *to, const uint4 *from, size_t pieces) {
    cp_await_launch();
    const size_t i = (size_t)blockIdx.x * COPY_THREADS + threadIdx.x;
    if (i < pieces)
        to[i] = from[i];
}

void launch_copy(device_copy copy, cudaStream_t stream) {
    const size_t pieces = copy.bytes / PIECE;
    copy_pieces<<<(uint32_t)((pieces + COPY_THREADS - 1) / COPY_THREADS), COPY_THREADS, 0, stream>>>(
        (uint4 *)copy.to, (const uint4 *)copy.from, pieces);
}

static __global__ void merge_headers(cp_event_header *headers, const cp_event_header *side, uint32_t events) {
    const uint32_t event = blockIdx.x * blockDim.x + threadIdx.x;
    if (event < events && side[event].failed_launch < headers[event].failed_launch)
        headers[event] = side[event];
}

void launch_merge(const cp_grid *grid, const cp_event_header *side, cudaStream_t stream) {
    merge_headers<<<(grid->events + WARP - 1) / WARP, WARP, 0, stream>>>(grid->headers, side, grid->events);
}
