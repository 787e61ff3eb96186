/* The keys of [job]. */
#ifndef ENGINE_SETTINGS_H
#define ENGINE_SETTINGS_H

#include "job/config.h"

enum { BACKEND_AUTO, BACKEND_CUDA, BACKEND_CPU };
enum { WAIT_AUTO, WAIT_SPIN, WAIT_SLEEP };
enum { ON_ERROR_STOP, ON_ERROR_SKIP };

typedef struct job_settings {
    const char *geometry;
    cp_words conditions, plugin_path;
    uint32_t on_error;
    uint32_t backend, poison, wait;
    int64_t threads, batch, streams, device, memory_limit, blocks_per_sm, cluster_size, export_blocks;
    bool debug, graphs;
} job_settings;

extern const cp_module job_descriptor;

/* `threads` is then never 0. */
int settings_read(job_config *config, job_settings *settings, cp_error *error);

#endif
