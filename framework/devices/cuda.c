/* An NVIDIA GPU as a device: how it is opened, how large its batches and launches are, and its memory. */
#include "base/host.h"
#include "devices/devices.h"
#include "devices/driver.h"
#include "engine/run.h"

#include <calopipe/install.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TIMING_PERIOD = 61,    /* timing a batch rules out its graph, so few are timed */
    BATCH_ROWS = 12100000, /* enough to fill an H100: 64 events of ATLAS's cells */
    BATCH_BYTES = 640 << 20,
    MOST_EVENTS = 512,
    SWEEP_WAVES = 6,      /* times that a sweep's blocks fill the card */
    SLOTS_PER_STREAM = 3, /* for batches of an event or two */
    BLOCK_THREADS = 256   /* the unit of job.blocks_per_sm */
};

bool cuda_is_there(void) {
    return access("/dev/nvidiactl", F_OK) == 0;
}

/* In a wheel the modules do not link CUDA's runtime, which is optional, and the file cuda.needs has its name. */
static int load_runtime(cp_error *error) {
    char path[PATH_MAX], name[64];
    snprintf(path, sizeof path, "%s/backends/cuda.needs", cp_install_folder(CP_INSTALL_PLUGINS));
    FILE *file = fopen(path, "re");
    if (file && (fscanf(file, "%63s", name) != 1 || !dlopen(name, RTLD_NOW | RTLD_GLOBAL)))
        cp_error_set(error, CP_ERROR, "NVIDIA's runtime is missing; pip installs it with the extra calopipe[cuda]");
    if (file)
        fclose(file);
    return error->status;
}

int cuda_open(device *self, int index, cp_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/backends/cuda.so", cp_install_folder(CP_INSTALL_PLUGINS));
    if (access(path, F_OK) != 0)
        return cp_error_set(error, CP_ERROR, "this calopipe was built without CUDA");
    if (load_runtime(error))
        return error->status;
    void *library = dlopen(path, RTLD_NOW);
    *self = (device){cuda_device.calls, library ? dlsym(library, "cp_cuda_driver") : NULL, .index = index};
    if (!self->driver)
        return cp_error_set(error, CP_ERROR, "%s", dlerror());
    const char *failure = driver_of(self)->open(self);
    return failure ? cp_error_set(error, CP_ERROR, "GPU %d: %s", index, failure) : CP_OK;
}

/* A fault fails every stream, so job.debug has only one: a second might get the blame. Batches are committed in order,
 * and single events differ so much in length that those which overtake a long one need further slots to wait in. */
static device_habits habits(const device *self, const job_settings *settings) {
    const uint32_t streams = settings->debug ? 1 : (uint32_t)settings->streams;
    const uint32_t crowd_slots = settings->debug ? 1 : SLOTS_PER_STREAM * streams;
    const uint32_t slots = settings->batch == 1 && streams > 1 ? crowd_slots : streams;
    const uint64_t limit = cp_least(host_memory() / 4 * 3, self->driver ? self->free_bytes / 2 : UINT64_MAX);
    const uint32_t spinners =
        settings->wait == WAIT_SLEEP ? 0 : (uint32_t)(cp_most((uint64_t)settings->threads, slots) - slots);
    return (device_habits){slots,       streams, (uint32_t)settings->threads, .spread = 1, TIMING_PERIOD, limit,
                           crowd_slots, spinners};
}

static uint64_t batch(const job_chain *chain, const memory_plan *plan) {
    uint64_t rows = 1;
    EACH_TABLE_OF (table, chain->modules)
        rows += table->filled ? plan->capacity[table->extent] : 0;
    return cp_least(MOST_EVENTS, cp_least(BATCH_ROWS / rows, BATCH_BYTES / plan->bytes));
}

static void *allocate(const device *self, memory_space space, size_t bytes) {
    return driver_of(self)->allocate(self, space, bytes);
}

static void release(const device *self, memory_space space, void *data) {
    driver_of(self)->release(self, space, data);
}

static int copy(const device *self, const device_copy *copies, size_t count, cp_error *error) {
    const char *failure = driver_of(self)->copy_now(self, copies, count);
    return failure ? cp_error_set(error, CP_ERROR, "cannot copy to or from the GPU: %s", failure) : CP_OK;
}

static int await(const device *self, void *event, void *stream, cp_error *error) {
    const char *failure = driver_of(self)->await(self, event, stream);
    return failure ? cp_error_set(error, CP_ERROR, "cannot wait for the caller's work on the GPU: %s", failure) : CP_OK;
}

/* Blocks that meet at barriers pay off only while the batches in flight leave multiprocessors idle. */
static uint32_t joint_teams(const batch_slot *slot, uint64_t useful) {
    const job_run *run = slot->run;
    const uint64_t batches = slot->crowded ? run->terms.habits.crowd_slots : (uint64_t)run->settings->streams;
    const job_settings *settings = run->settings;
    const uint64_t wanted = settings->cluster_size ? (uint64_t)settings->cluster_size
                                                   : run->device->multiprocessors / (slot->input->events * batches);
    const uint64_t most = cp_least(cp_least(useful, wanted), run->device->largest_cluster);
    uint32_t teams = 1;
    while (2 * teams <= most)
        teams *= 2;
    return teams;
}

static uint32_t teams(const batch_slot *slot, cp_shape shape, uint32_t team_size, uint64_t useful) {
    const job_run *run = slot->run;
    if (shape == CP_SHAPE_JOINT)
        return joint_teams(slot, useful);
    const uint64_t waves = shape == CP_SHAPE_SWEEP ? SWEEP_WAVES : 1;
    const uint64_t threads =
        waves * (uint64_t)run->settings->blocks_per_sm * run->device->multiprocessors * BLOCK_THREADS;
    return (uint32_t)cp_most(1, cp_least(useful, threads / cp_most(team_size, 1) / slot->input->events));
}

static const device_calls calls = {.backend = "cuda",
                                   .own_memory = true,
                                   .habits = habits,
                                   .batch = batch,
                                   .allocate = allocate,
                                   .release = release,
                                   .copy = copy,
                                   .await = await,
                                   .execute = cuda_execute,
                                   .teams = teams,
                                   .mark = cuda_mark,
                                   .close_lane = cuda_close_lane};
const device cuda_device = {.calls = &calls};
