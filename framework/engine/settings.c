/* The keys of [job], the defaults that follow from the machine, and the record of what the job is. */
#include "base/host.h"
#include "engine/job.h"
#include "job/params.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The keys from `backend` on change how the job runs, and never its results. */
const cp_param cp_job_params[] = {
    CP_PATH(cp_settings, geometry, "", "the geometry file"),
    CP_PATHS(cp_settings, conditions, "", "conditions files; a table comes from the last one that has it"),
    CP_PATHS(cp_settings, plugin_path, "", "folders to search for modules first"),
    CP_CHOICE(cp_settings, on_error, "stop", "stop skip", "whether a bad event ends the job or is left out"),
    CP_CHOICE(cp_settings, backend, "auto", "auto cuda cpu", "where the kernels run"),
    CP_INT(cp_settings, threads, "0", "", 0, 4096, "host threads; 0 follows the CPU affinity"),
    CP_INT(cp_settings, batch, "0", "", 0, 1e18, "the most events in a batch; 0 chooses by their size"),
    CP_INT(cp_settings, memory_limit, "0", "B", 0, 1e18, "for the events in flight; 0 follows the machine"),
    CP_INT(cp_settings, device, "0", "", 0, 1024, "the GPU, among those that CUDA_VISIBLE_DEVICES leaves"),
    CP_BOOL(cp_settings, debug, "false", "runs one event at a time in guarded memory, and checks after each module"),
    CP_CHOICE(cp_settings, poison, "ones", "ones zeros", "the bits that `debug` fills fresh memory with"),
    CP_INT(cp_settings, streams, "4", "", 1, 64, "batches in flight on a GPU"),
    CP_BOOL(cp_settings, graphs, "true", "records a batch's launches once, and replays them"),
    CP_CHOICE(cp_settings, wait, "auto", "auto spin sleep", "how a thread waits for a GPU; auto spins for one event"),
    CP_INT(cp_settings, blocks_per_sm, "8", "", 1, 1024,
           "limits a launch to this many times 256 threads for each multiprocessor"),
    CP_INT(cp_settings, cluster_size, "0", "", 0, 16, "blocks for each event of a joint kernel; 0 chooses by batch"),
    CP_INT(cp_settings, export_blocks, "4", "", 1, 4096,
           "blocks that write a batch's results to the host; doubled for one event"),
    CP_PARAMS_END};

int cp_read_settings(cp_job *job) {
    if (cp_params_fill(job->config, job->config->sections, cp_job_params, NULL, NULL, &job->settings, &job->error))
        return job->error.status;
    job->threads = job->settings.threads ? (uint32_t)job->settings.threads : cp_host_processors();
    return CP_OK;
}

void cp_choose_resources(cp_job *job) {
    /* Two slots for each thread let the others go on while the oldest batch is slow. */
    job->slot_count = job->card ? (uint32_t)job->settings.streams : 2 * job->threads - 1;
    if (job->card && job->settings.debug) /* a fault fails every stream, so a second one might get the blame */
        job->slot_count = 1;
    job->memory_limit = cp_host_memory() / 4 * 3;
    if (job->card)
        job->memory_limit = cp_least(job->memory_limit, job->card->free_bytes / 2);
    if (job->settings.memory_limit)
        job->memory_limit = (uint64_t)job->settings.memory_limit;
}

static bool changes_results(const char *key) {
    for (const cp_param *param = cp_job_params; strcmp(param->name, "backend") != 0; param++)
        if (strcasecmp(param->name, key) == 0)
            return true;
    return false;
}

const char *cp_resolve_job(cp_job *job) {
    cp_config_section *section = job->config->sections;
    cp_setting *all = section->settings, **end = &section->settings;
    CP_EACH (cp_setting, setting, all)
        if (changes_results(setting->key) && (*end = cp_pool_copy(&job->pool, setting, sizeof *setting, &job->error)))
            end = &(*end)->next;
    *end = NULL;
    const char *text = cp_config_resolved(job->config, &job->error);
    section->settings = all;
    return text;
}

static void print_paths(FILE *list, const cp_param *param, const void *state) {
    const void *field = (const char *)state + param->offset;
    if (param->type == CP_PARAM_PATH && **(const char *const *)field)
        fprintf(list, "%s\n", *(const char *const *)field);
    for (uint32_t i = 0; param->type == CP_PARAM_PATHS && i < ((const cp_words *)field)->count; i++)
        fprintf(list, "%s\n", ((const cp_words *)field)->word[i]);
}

/* A consumer's single paths are taken to be its outputs. */
static const char *list_inputs(cp_job *job) {
    char *text = NULL;
    size_t length = 0;
    FILE *list = open_memstream(&text, &length);
    if (!list) {
        cp_error_set(&job->error, CP_ERROR, "out of memory");
        return NULL;
    }
    print_paths(list, &cp_job_params[0], &job->settings);
    print_paths(list, &cp_job_params[1], &job->settings);
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++)
        for (const cp_param *param = step->module->params; param->name; param++)
            if (!step->module->consume || param->type == CP_PARAM_PATHS)
                print_paths(list, param, step->state);
    fclose(list);
    const char *inputs = cp_pool_print(&job->pool, &job->error, "%s", text ? text : "");
    free(text);
    return inputs;
}

int cp_describe_job(cp_job *job) {
    const cp_selection *taken = &job->selection;
    char events[32] = "all", only[48] = "all";
    if (taken->events != UINT64_MAX)
        snprintf(events, sizeof events, "%" PRIu64, taken->events);
    if (taken->only)
        snprintf(only, sizeof only, "%" PRIu64 ":%" PRIu64, taken->only_run, taken->only_number);
    job->selection_text =
        cp_pool_print(&job->pool, &job->error, "skip=%" PRIu64 " events=%s only=%s", taken->skip, events, only);
    job->shard_text = cp_pool_print(&job->pool, &job->error, "%" PRIu64 "/%" PRIu64, taken->shard, taken->shards);
    job->threads_text = cp_pool_print(&job->pool, &job->error, "%u", job->threads);
    job->inputs = list_inputs(job);
    job->resolved = cp_resolve_job(job);
    return job->error.status;
}
