/* What the engine needs from the CPU or a GPU. framework/devices has the two implementations. */
#ifndef ENGINE_DEVICE_H
#define ENGINE_DEVICE_H

#include <calopipe/kernel.h>
#include <calopipe/tools.h>

struct batch_slot;
struct chain_module;
struct job_chain;
struct job_settings;
struct memory_plan;

typedef enum memory_space {
    HOST_MEMORY,
    STAGING_MEMORY, /* on the host, and quick for the device to reach */
    DEVICE_MEMORY,
    RESULT_MEMORY /* on the device, and quick to get and to give back */
} memory_space;

typedef struct device_copy {
    void *to;
    const void *from;
    size_t bytes;
} device_copy;

/* How a device likes to be kept busy. */
typedef struct device_habits {
    uint32_t slots;         /* batches in flight */
    uint32_t workers;       /* threads that tend them */
    uint32_t fillers;       /* threads that may share the filling of one batch */
    uint32_t spread;        /* batches that even a short run is cut into */
    uint32_t timing_period; /* one batch in this many is timed */
    uint64_t memory_limit;
    uint32_t crowd_slots; /* batches in flight while many callers each bring one event; at least `slots` */
    uint32_t spinners;    /* callers that may spin, rather than sleep, while others run their lone events */
} device_habits;

typedef struct device device;

/* Any thread may call these; those with a slot, one thread at a time for that slot. */
typedef struct device_calls {
    const char *backend;
    bool own_memory; /* kernels cannot reach host memory */

    device_habits (*habits)(const device *self, const struct job_settings *settings);
    /* The events that suit a batch of this plan. */
    uint64_t (*batch)(const struct job_chain *chain, const struct memory_plan *plan);

    /* Only for a device with its own memory, like `await`. */
    void *(*allocate)(const device *self, memory_space space, size_t bytes);
    void (*release)(const device *self, memory_space space, void *data);
    /* Between any spaces. Returns when all are done. */
    int (*copy)(const device *self, const device_copy *copies, size_t count, cp_error *error);
    /* Waits for a host program's event, or if that is NULL for its stream. */
    int (*await)(const device *self, void *event, void *stream, cp_error *error);

    /* Runs the chain on the slot's input, and returns when `directory` and `bases` describe the results. */
    int (*execute)(struct batch_slot *slot);
    /* Within that: the teams for each event of a launch that can keep `useful` of them busy. */
    uint32_t (*teams)(const struct batch_slot *slot, cp_shape shape, uint32_t team_size, uint64_t useful);
    /* Within that: ends a stretch of a module's work, which is timed if it has a name. Returns why the device refused
     * some of it, or NULL. */
    const char *(*mark)(struct batch_slot *slot, struct chain_module *module, const char *name);
    /* Frees the slot's `lane`. */
    void (*close_lane)(struct batch_slot *slot);
} device_calls;

/* A plain value, whose copies work as well. One that was never opened has only its `calls`, and serves to plan. */
struct device {
    const device_calls *calls;
    const void *driver;
    int index;
    char name[256];
    uint32_t multiprocessors;
    uint32_t largest_cluster; /* blocks that can meet at a barrier */
    bool pins_in_place;       /* kernels reach pinned memory of the host's own at the same address */
    uint64_t free_bytes;
};

/* Memory that is used again and again. All zeros is an empty block. */
typedef struct memory_block {
    char *data;
    size_t bytes;
    memory_space space;
    const device *owner;
} memory_block;

/* Makes the block at least that large, and not very much larger. Its contents are undefined afterwards. */
int block_reserve(memory_block *block, const device *owner, memory_space space, size_t bytes, cp_error *error);
void block_free(memory_block *block);

static inline int device_move(const device *self, void *to, const void *from, size_t bytes, cp_error *error) {
    const device_copy one = {to, from, bytes};
    return self->calls->copy(self, &one, 1, error);
}

#endif
