/* What the macros of kernel.h expand to on each back end. A plugin uses none of this by name. */
#ifndef CALOPIPE_DETAIL_LAUNCH_H
#define CALOPIPE_DETAIL_LAUNCH_H

#include <calopipe/table.h>
#include <calopipe/team.h>

typedef enum cp_shape { CP_SHAPE_WIDE, CP_SHAPE_TEAM, CP_SHAPE_JOINT, CP_SHAPE_SWEEP } cp_shape;

/* What a launch hands to the device. */
typedef struct cp_grid {
    const cp_address *addresses;
    cp_extent *extents; /* [events][tables] */
    cp_event_header *headers;
    uint32_t tables, events;
    uint32_t launch; /* counts the launches of a batch along the whole chain */
    uint32_t teams;  /* for each event */
    void *stream;
} cp_grid;

CP_BEGIN_C
/* For CP_LAUNCH, in `produce`: numbers the launch and chooses its teams. `threads` is how many one event can keep
 * busy, `team_size` the threads of a block, and `name` a string constant for messages. */
CP_API cp_grid cp_launch_begin(cp_context *context, const char *name, cp_shape shape, uint32_t team_size,
                               uint64_t threads);
/* For CP_LAUNCH: fails the callback, naming the kernel, if the launch was refused. */
CP_API void cp_launch_end(cp_context *context);
CP_END_C

/* On a card, an event has a pointer for each address. They lie before the addresses, which end at the headers. */
CP_INLINE uint64_t *cp_event_pointers(const cp_grid *grid, uint32_t index) {
    const uint32_t count = (uint32_t)((const cp_address *)(const void *)grid->headers - grid->addresses);
    return (uint64_t *)grid->addresses - (size_t)(index + 1) * count;
}

CP_INLINE cp_event cp_grid_event(const cp_grid *grid, uint32_t index) {
    cp_event event = {grid->addresses, grid->extents + (size_t)index * grid->tables, grid->headers + index, index,
                      grid->launch};
#ifdef __CUDA_ARCH__
    event.addresses = (const cp_address *)cp_event_pointers(grid, index);
#endif
    return event;
}

/* Whether an earlier launch flagged the event. All threads of this launch get the same answer. */
CP_INLINE bool cp_event_flagged(cp_event event) {
    return cp_peek(&event.header->failed_launch) < event.launch;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_KERNEL_BODY(name, type) \
    CP_DEVICE void name##_body(CP_UNUSED const type *self, CP_UNUSED cp_event event, CP_UNUSED cp_team team)

#ifdef __CUDACC__

/* The most threads that a multiprocessor holds. Asking for more makes the compiler warn. */
#if __CUDA_ARCH__ == 750
#define CP_RESIDENT_THREADS 1024
#elif __CUDA_ARCH__ <= 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
#define CP_RESIDENT_THREADS 2048
#else
#define CP_RESIDENT_THREADS 1536
#endif
#define CP_RESIDENT_TEAMS(threads, wanted) \
    ((wanted) * (threads) <= CP_RESIDENT_THREADS ? (wanted) : CP_RESIDENT_THREADS / (threads))

#define CP_KERNEL_ENTRY(name, type, threads, resident)                                                      \
    static __global__ CP_UNUSED __launch_bounds__(threads, CP_RESIDENT_TEAMS(threads, resident)) void name( \
        const __grid_constant__ type self, const cp_grid grid) {                                            \
        cp_await_launch();                                                                                  \
        const cp_event event = cp_grid_event(&grid, blockIdx.y);                                            \
        const cp_team team = {threadIdx.x, threads, blockIdx.x, gridDim.x, false};                          \
        if (!cp_event_flagged(event))                                                                       \
            name##_body(&self, event, team);                                                                \
    }
#define CP_LAUNCH_GRID(name, self, grid) \
    cp_launch_cuda((const void *)name, self, &grid, (cp_shape)name##_shape, name##_threads)

/* A lone event's kernels are started while the one before still runs. This waits for that, and lets the next start. */
CP_DEVICE void cp_await_launch(void) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Such launches go into graphs, which only drivers for CUDA 12.3 and later allow, whichever toolkit built the code. */
static inline bool cp_driver_starts_early(void) {
    int version = 0;
    return cudaDriverGetVersion(&version) == cudaSuccess && version >= 12030;
}

static inline void cp_launch_cuda(const void *kernel, const void *self, const cp_grid *grid, cp_shape shape,
                                  uint32_t threads) {
    cudaFuncAttributes built;
    const bool hopper = cudaFuncGetAttributes(&built, kernel) == cudaSuccess && built.ptxVersion >= 90;
    const uint32_t teams =
        shape != CP_SHAPE_JOINT || hopper ? grid->teams : 1; /* older code has no barrier between blocks */
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(teams, grid->events);
    config.blockDim = dim3(threads);
    config.stream = (cudaStream_t)grid->stream;
    config.attrs = attributes;
    if (shape == CP_SHAPE_JOINT && teams > 1) {
        cudaLaunchAttribute *const cluster = &attributes[config.numAttrs++];
        cluster->id = cudaLaunchAttributeClusterDimension;
        cluster->val.clusterDim.x = teams;
        cluster->val.clusterDim.y = cluster->val.clusterDim.z = 1;
        if (teams > 8)
            cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    }
    /* a sweep's many waiting blocks would slow the kernel before it */
    if (hopper && shape != CP_SHAPE_SWEEP && grid->events == 1 && cp_driver_starts_early()) {
        cudaLaunchAttribute *const early = &attributes[config.numAttrs++];
        early->id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early->val.programmaticStreamSerializationAllowed = 1;
    }
    void *arguments[] = {(void *)self, (void *)grid};
    cudaLaunchKernelExC(&config, kernel, arguments);
}

#else

/* Each kernel is also compiled for AVX2, and the loader picks. That changes no bit, since nothing is fused. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define CP_CPU_TARGETS __attribute__((target_clones("avx2", "default")))
#else
#define CP_CPU_TARGETS
#endif

#ifdef CP_TEST_THREADS
#include <calopipe/test_teams.h>
#else
#define CP_KERNEL_ENTRY(name, type, threads, resident)                                 \
    static CP_CPU_TARGETS CP_UNUSED void name(const type *self, const cp_grid *grid) { \
        const cp_team team = {0, 1, 0, 1, false};                                      \
        for (uint32_t index = 0; index < grid->events; index++)                        \
            if (!cp_event_flagged(cp_grid_event(grid, index)))                         \
                name##_body(self, cp_grid_event(grid, index), team);                   \
    }
#define CP_LAUNCH_GRID(name, self, grid) name(self, &grid)
#endif

#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
