/* What the framework needs from a GPU. backends/cuda.so provides it, so that the library itself does not link CUDA.
 * Functions that return text return NULL, or the reason for a failure. Any thread may call them. */
#ifndef CP_BACKENDS_GPU_H
#define CP_BACKENDS_GPU_H

#include <calopipe/error.h>

#include <calopipe/kernel.h>

typedef struct cp_card {
    const struct cp_gpu *gpu;
    int index;
    char name[256];
    uint32_t multiprocessors;
    uint32_t largest_cluster; /* blocks that can meet at a barrier */
    bool pins_in_place;       /* kernels reach pinned memory of the host's own at the same address */
    uint64_t free_bytes;
} cp_card;

/* A stream, with its timers. One thread at a time uses it, from `begin` on. */
typedef struct cp_queue cp_queue;

/* Exported columns follow each other, each from a multiple of this many bytes. */
enum { CP_EXPORT_TILE = 512 };

typedef struct cp_export_column {
    const char *data;
    uint32_t row_bytes;
    uint32_t extent;
    uint32_t packed; /* 1 for a source's table, whose events are adjacent already and stay where they are */
    uint32_t unused;
} cp_export_column;

/* Packs the used rows of a batch's columns into `to`, and copies its directory to `directory_to`. The columns before
 * `first` keep their places there, but are not written. */
typedef struct cp_export {
    cp_grid grid;
    const cp_export_column *columns;
    uint32_t first, count, blocks;
    uint64_t *workspace; /* of cp_export_workspace bytes */
    char *to;
    const char *directory; /* both aligned to 16 bytes, like the length */
    char *directory_to;
    uint64_t directory_bytes;
} cp_export;

/* Each column's `events` + 1 starts, and then the `count` + 1 first tiles. */
static inline size_t cp_export_workspace(size_t count, size_t events) {
    return (count * (events + 1) + count + 1) * sizeof(uint64_t);
}

typedef struct cp_gpu {
    /* Starts card `card->index`, proves with a launch that it runs this build's code, and describes it. */
    const char *(*open)(cp_card *card);
    void *(*allocate)(const cp_card *card, bool pinned, size_t bytes);
    void (*release)(const cp_card *card, bool pinned, void *data);
    /* Returns when the bytes are on the card. */
    const char *(*upload)(const cp_card *card, void *to, const void *from, size_t bytes);

    const char *(*open_queue)(const cp_card *card, cp_queue **queue);
    void (*close_queue)(cp_queue *queue);
    /* Makes the queue's card this thread's, and returns the stream. */
    void *(*begin)(cp_queue *queue);
    /* The next six queue work. `failure` and `wait` report what went wrong with them, or with a launch. */
    void (*copy)(cp_queue *queue, void *to, const void *from, size_t bytes);
    void (*export_batch)(cp_queue *queue, const cp_export *request);
    /* The same, beside the work that is queued after it, until `join`. Such exports keep their order. */
    void (*export_aside)(cp_queue *queue, const cp_export *request);
    void (*join)(cp_queue *queue);
    void (*replay)(cp_queue *queue, void *graph);
    void (*mark)(cp_queue *queue, uint32_t index);
    const char *(*failure)(void);
    const char *(*wait)(cp_queue *queue, bool spin);
    /* The seconds from mark 0 to that one, after `wait`. */
    double (*elapsed)(cp_queue *queue, uint32_t index);

    /* What is queued between these two is not run, but becomes a graph. */
    void (*begin_graph)(cp_queue *queue);
    const char *(*end_graph)(cp_queue *queue, void **graph);
    void (*free_graph)(void *graph);

    /* Ranges for a profiler. */
    void (*push_range)(const char *name);
    void (*pop_range)(void);
} cp_gpu;

/* Loads the CUDA back end and opens `card->index`. */
int cp_card_open(cp_card *card, cp_error *error);

#endif
