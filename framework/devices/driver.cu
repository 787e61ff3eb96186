/* driver.h's table, on the runtime library that the plugins share. */
#include "devices/copies.h"
#include "devices/export.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) ((void)(name))
#define nvtxRangePop() ((void)0)
#endif

enum { SMALL_PAGE = 4096, HUGE_PAGE = 2 << 20, MOST_GPUS = 1025 };

struct cuda_queue {
    int index;
    cudaStream_t stream, aside, branch; /* the last two are made on first use */
    cudaEvent_t done, meeting;
    cudaEvent_t *marks;
    uint32_t mark_count;
};

/* Freeing memory waits for the whole card, which must not happen while any stream is being recorded. */
static pthread_rwlock_t recording = PTHREAD_RWLOCK_INITIALIZER;

/* Also clears the thread's last error, so that it is not blamed on a later launch. */
static const char *reason(cudaError_t status) {
    const cudaError_t earlier = cudaGetLastError();
    if (earlier != cudaSuccess)
        status = earlier;
    return status == cudaSuccess ? NULL : cudaGetErrorString(status);
}

static const char *failure(void) {
    return reason(cudaSuccess);
}

static __global__ __launch_bounds__(1024) void probe(void) {}

/* Asks for blocks that fill a multiprocessor, as a joint kernel's may. */
static bool cluster_fits(uint32_t blocks, int shared_bytes) {
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim.x = blocks;
    cluster.val.clusterDim.y = cluster.val.clusterDim.z = 1;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(blocks);
    config.blockDim = dim3(1024);
    config.dynamicSmemBytes = (size_t)shared_bytes;
    config.attrs = &cluster;
    config.numAttrs = 1;
    int clusters = 0;
    cudaFuncSetAttribute(probe, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    cudaFuncSetAttribute(probe, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    return !reason(cudaOccupancyMaxActiveClusters(&clusters, probe, &config)) && clusters > 0;
}

static const char *open_card(device *gpu) {
    cudaDeviceProp properties;
    cudaFuncAttributes code;
    size_t free_bytes, all_bytes;
    const char *problem = reason(cudaSetDevice(gpu->index));
    if (problem)
        return problem;
    probe<<<1, 1, 0, cudaStreamPerThread>>>();
    if ((problem = reason(cudaStreamSynchronize(cudaStreamPerThread))) ||
        (problem = reason(cudaGetDeviceProperties(&properties, gpu->index))) ||
        (problem = reason(cudaFuncGetAttributes(&code, probe))) ||
        (problem = reason(cudaMemGetInfo(&free_bytes, &all_bytes))))
        return problem;
    snprintf(gpu->name, sizeof gpu->name, "%s", properties.name);
    gpu->multiprocessors = (uint32_t)properties.multiProcessorCount;
    gpu->free_bytes = free_bytes;
    gpu->pins_in_place = properties.canUseHostPointerForRegisteredMem;
    /* Code built for an older architecture has no barrier between blocks, whatever card runs it. */
    gpu->largest_cluster = properties.clusterLaunch && code.ptxVersion >= 90 ? 16 : 1;
    while (gpu->largest_cluster > 1 && !cluster_fits(gpu->largest_cluster, (int)properties.sharedMemPerBlockOptin))
        gpu->largest_cluster /= 2;
    return NULL;
}

/* Huge pages are pinned several times faster than the driver's own, and are zeroed here, outside its lock. */
static void *pin_huge_pages(size_t bytes) {
    const size_t page = bytes >= HUGE_PAGE ? (size_t)HUGE_PAGE : (size_t)sysconf(_SC_PAGESIZE);
    bytes = (bytes + page - 1) / page * page;
    char *data = (char *)aligned_alloc(page, bytes);
    if (!data)
        return NULL;
    if (page == HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += SMALL_PAGE)
        data[at] = 0;
    if (!reason(cudaHostRegister(data, bytes, cudaHostRegisterMapped)))
        return data;
    free(data);
    return NULL;
}

/* Results come from a pool of our own, one for each GPU and for good. Of what is given back it keeps up to a quarter
 * of the card, since a large call would otherwise map its results afresh each time. */
static cudaMemPool_t result_pool(const device *gpu) {
    const int index = gpu->index;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cudaMemPool_t pools[MOST_GPUS];
    uint64_t kept = gpu->free_bytes / 4;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, index};
    pthread_mutex_lock(&lock);
    if (!pools[index] && cudaMemPoolCreate(&pools[index], &properties) == cudaSuccess)
        cudaMemPoolSetAttribute(pools[index], cudaMemPoolAttrReleaseThreshold, &kept);
    pthread_mutex_unlock(&lock);
    return pools[index];
}

static void *allocate(const device *gpu, memory_space space, size_t bytes) {
    void *data = NULL;
    cudaSetDevice(gpu->index);
    if (space == STAGING_MEMORY && gpu->pins_in_place)
        return pin_huge_pages(bytes);
    if (space == RESULT_MEMORY) {
        cudaMallocFromPoolAsync(&data, bytes, result_pool(gpu), cudaStreamPerThread);
        return reason(cudaStreamSynchronize(cudaStreamPerThread)) ? NULL : data;
    }
    return reason(space == STAGING_MEMORY ? cudaHostAlloc(&data, bytes, cudaHostAllocMapped) : cudaMalloc(&data, bytes))
               ? NULL
               : data;
}

/* A result is given back after the work that its owner has queued on the default stream. */
static void release(const device *gpu, memory_space space, void *data) {
    cudaSetDevice(gpu->index);
    if (space == RESULT_MEMORY) {
        reason(cudaFreeAsync(data, cudaStreamLegacy));
        return;
    }
    pthread_rwlock_wrlock(&recording);
    if (space == DEVICE_MEMORY || !gpu->pins_in_place)
        reason(space == DEVICE_MEMORY ? cudaFree(data) : cudaFreeHost(data));
    else if (!reason(cudaHostUnregister(data)))
        free(data);
    pthread_rwlock_unlock(&recording);
}

static const char *copy_now(const device *gpu, const device_copy *copies, size_t count) {
    cudaSetDevice(gpu->index);
    queue_copies(gpu->index, copies, count, cudaStreamPerThread);
    return reason(cudaStreamSynchronize(cudaStreamPerThread));
}

static const char *await(const device *gpu, void *event, void *stream) {
    cudaSetDevice(gpu->index);
    return reason(event ? cudaEventSynchronize((cudaEvent_t)event) : cudaStreamSynchronize((cudaStream_t)stream));
}

static void close_queue(cuda_queue *queue) {
    for (uint32_t i = 0; i < queue->mark_count; i++)
        cudaEventDestroy(queue->marks[i]);
    if (queue->done)
        cudaEventDestroy(queue->done);
    if (queue->meeting)
        cudaEventDestroy(queue->meeting);
    if (queue->aside)
        cudaStreamDestroy(queue->aside);
    if (queue->branch)
        cudaStreamDestroy(queue->branch);
    if (queue->stream)
        cudaStreamDestroy(queue->stream);
    free(queue->marks);
    free(queue);
}

static const char *open_queue(const device *gpu, cuda_queue **opened) {
    cuda_queue *queue = (cuda_queue *)calloc(1, sizeof *queue);
    if (!queue)
        return "out of memory";
    cudaSetDevice(queue->index = gpu->index);
    cudaStreamCreateWithFlags(&queue->stream, cudaStreamNonBlocking);
    const char *problem =
        reason(cudaEventCreateWithFlags(&queue->done, cudaEventBlockingSync | cudaEventDisableTiming));
    if (problem)
        close_queue(queue);
    else
        *opened = queue;
    return problem;
}

static void *begin(cuda_queue *queue) {
    cudaSetDevice(queue->index);
    return queue->stream;
}

static void copy(cuda_queue *queue, void *to, const void *from, size_t bytes) {
    if (bytes)
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue->stream);
}

static void import_batch(cuda_queue *queue, device_copy copy) {
    launch_copy(copy, queue->stream);
}

static void export_batch(cuda_queue *queue, const export_order *request) {
    launch_export(request, queue->stream);
}

/* What is queued on `later` from now on waits for what `earlier` holds now. */
static void follow(cuda_queue *queue, cudaStream_t later, cudaStream_t earlier) {
    if (!queue->meeting)
        cudaEventCreateWithFlags(&queue->meeting, cudaEventDisableTiming);
    cudaEventRecord(queue->meeting, earlier);
    cudaStreamWaitEvent(later, queue->meeting, 0);
}

static void export_aside(cuda_queue *queue, const export_order *request) {
    if (!queue->aside)
        cudaStreamCreateWithFlags(&queue->aside, cudaStreamNonBlocking);
    follow(queue, queue->aside, queue->stream);
    launch_export(request, queue->aside);
}

static void join(cuda_queue *queue) {
    follow(queue, queue->stream, queue->aside);
}

static void *fork_branch(cuda_queue *queue, device_copy first) {
    if (!queue->branch)
        cudaStreamCreateWithFlags(&queue->branch, cudaStreamNonBlocking);
    follow(queue, queue->branch, queue->stream);
    launch_copy(first, queue->branch);
    return queue->branch;
}

static void join_branch(cuda_queue *queue, const cp_grid *grid, const cp_event_header *side) {
    follow(queue, queue->stream, queue->branch);
    launch_merge(grid, side, queue->stream);
}

static void replay(cuda_queue *queue, void *graph) {
    cudaGraphLaunch((cudaGraphExec_t)graph, queue->stream);
}

/* Marks are first used in ascending order. */
static void mark(cuda_queue *queue, uint32_t index) {
    if (index == queue->mark_count) {
        cudaEvent_t *marks = (cudaEvent_t *)reallocarray(queue->marks, index + 1, sizeof *marks);
        if (marks)
            queue->marks = marks;
        if (marks && cudaEventCreate(&marks[index]) == cudaSuccess)
            queue->mark_count++;
    }
    if (index < queue->mark_count)
        cudaEventRecord(queue->marks[index], queue->stream);
}

static const char *wait_for_queue(cuda_queue *queue, bool spin) {
    if (spin)
        return reason(cudaStreamSynchronize(queue->stream));
    cudaEventRecord(queue->done, queue->stream);
    return reason(cudaEventSynchronize(queue->done));
}

static double elapsed(cuda_queue *queue, uint32_t index) {
    float milliseconds = 0;
    if (index < queue->mark_count)
        reason(cudaEventElapsedTime(&milliseconds, queue->marks[0], queue->marks[index]));
    return 1e-3 * (double)milliseconds;
}

static void begin_graph(cuda_queue *queue) {
    pthread_rwlock_rdlock(&recording);
    cudaStreamBeginCapture(queue->stream, cudaStreamCaptureModeThreadLocal);
}

static const char *end_graph(cuda_queue *queue, void **made) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    const char *problem = reason(cudaStreamEndCapture(queue->stream, &graph));
    pthread_rwlock_unlock(&recording);
    if (!problem && !(problem = reason(cudaGraphInstantiateWithFlags(&executable, graph, 0))))
        *made = executable;
    if (graph)
        cudaGraphDestroy(graph);
    return problem;
}

static void free_graph(void *graph) {
    cudaGraphExecDestroy((cudaGraphExec_t)graph);
}

static void push_range(const char *name) {
    nvtxRangePushA(name);
}

static void pop_range(void) {
    nvtxRangePop();
}

extern "C" CP_API const cuda_driver cp_cuda_driver;
const cuda_driver cp_cuda_driver = {.open = open_card,
                                    .allocate = allocate,
                                    .release = release,
                                    .copy_now = copy_now,
                                    .await = await,
                                    .open_queue = open_queue,
                                    .close_queue = close_queue,
                                    .begin = begin,
                                    .copy = copy,
                                    .import_batch = import_batch,
                                    .export_batch = export_batch,
                                    .export_aside = export_aside,
                                    .join = join,
                                    .fork_branch = fork_branch,
                                    .join_branch = join_branch,
                                    .replay = replay,
                                    .mark = mark,
                                    .failure = failure,
                                    .wait = wait_for_queue,
                                    .elapsed = elapsed,
                                    .begin_graph = begin_graph,
                                    .end_graph = end_graph,
                                    .free_graph = free_graph,
                                    .push_range = push_range,
                                    .pop_range = pop_range};
