/* What cuda.c needs from CUDA's runtime. backends/cuda.so provides it, so that the library itself does not link CUDA.
 * Functions that return text return NULL, or the reason for a failure. Any thread may call them. */
#ifndef DEVICES_DRIVER_H
#define DEVICES_DRIVER_H

#include "engine/device.h"

#include <calopipe/kernel.h>

/* A stream, with its timers. One thread at a time uses it, from `begin` on. */
typedef struct cuda_queue cuda_queue;

/* Exported columns follow each other, each from a multiple of this many bytes. */
enum { EXPORT_TILE = 512 };

typedef struct export_column {
    const char *data;
    uint32_t row_bytes;
    uint32_t extent;
    uint32_t packed; /* 1 for a source's table, whose events stay where they are */
    uint32_t unused;
} export_column;

/* Packs the used rows of a batch's columns into `to`, and copies its directory to `directory_to`. The columns before
 * `first` keep their places there, but are not written. */
typedef struct export_order {
    cp_grid grid;
    const export_column *columns;
    uint32_t first, count, blocks;
    uint64_t *workspace; /* of export_workspace bytes */
    char *to;
    const char *directory; /* both aligned to 16 bytes, like the length */
    char *directory_to;
    uint64_t directory_bytes;
} export_order;

/* Each column's `events` + 1 starts, and then the `count` + 1 first tiles. */
static inline size_t export_workspace(size_t count, size_t events) {
    return (count * (events + 1) + count + 1) * sizeof(uint64_t);
}

typedef struct cuda_driver {
    /* Starts card `gpu->index`, proves with a launch that it runs this build's code, and describes it. */
    const char *(*open)(device *gpu);
    /* These four are those of device.h. */
    void *(*allocate)(const device *gpu, memory_space space, size_t bytes);
    void (*release)(const device *gpu, memory_space space, void *data);
    const char *(*copy_now)(const device *gpu, const device_copy *copies, size_t count);
    const char *(*await)(const device *gpu, void *event, void *stream);

    const char *(*open_queue)(const device *gpu, cuda_queue **queue);
    void (*close_queue)(cuda_queue *queue);
    /* Makes the queue's card this thread's, and returns the stream. */
    void *(*begin)(cuda_queue *queue);
    /* The next nine queue work. `failure` and `wait` report what went wrong with them, or with a launch. */
    void (*copy)(cuda_queue *queue, void *to, const void *from, size_t bytes);
    /* A kernel makes this copy. The places and the length are multiples of 16 bytes. */
    void (*import_batch)(cuda_queue *queue, device_copy copy);
    void (*export_batch)(cuda_queue *queue, const export_order *request);
    /* The same, beside the work that is queued after it, until `join`. Such exports keep their order. */
    void (*export_aside)(cuda_queue *queue, const export_order *request);
    void (*join)(cuda_queue *queue);
    /* Starts a side branch after the work so far, with a copy within the card, and returns its stream. */
    void *(*fork_branch)(cuda_queue *queue, device_copy first);
    /* Waits for that branch. An event that failed only there gets its header from `side`. */
    void (*join_branch)(cuda_queue *queue, const cp_grid *grid, const cp_event_header *side);
    void (*replay)(cuda_queue *queue, void *graph);
    void (*mark)(cuda_queue *queue, uint32_t index);
    const char *(*failure)(void);
    const char *(*wait)(cuda_queue *queue, bool spin);
    /* The seconds from mark 0 to that one, after `wait`. */
    double (*elapsed)(cuda_queue *queue, uint32_t index);

    /* What is queued between these two is not run, but becomes a graph. */
    void (*begin_graph)(cuda_queue *queue);
    const char *(*end_graph)(cuda_queue *queue, void **graph);
    void (*free_graph)(void *graph);

    /* Ranges for a profiler. */
    void (*push_range)(const char *name);
    void (*pop_range)(void);
} cuda_driver;

static inline const cuda_driver *driver_of(const device *gpu) {
    return (const cuda_driver *)gpu->driver;
}

#endif
