#include "engine/settings.h"

#include "base/host.h"
#include "job/params.h"

static const cp_param params[] = {
    CP_PATH(job_settings, geometry, "", "the geometry file"),
    CP_PATHS(job_settings, conditions, "", "conditions files; a table comes from the last one that has it"),
    CP_PATHS(job_settings, plugin_path, "", "folders to search for modules first"),
    CP_CHOICE(job_settings, on_error, "stop", "stop skip", "whether a bad event ends the job or is left out"),
    CP_CHOICE(job_settings, backend, "auto", "auto cuda cpu", "where the kernels run"),
    CP_INT(job_settings, threads, "0", "", 0, 4096, "host threads; 0 follows the CPU affinity"),
    CP_INT(job_settings, batch, "0", "", 0, 1e18, "the most events in a batch; 0 chooses by their size"),
    CP_INT(job_settings, memory_limit, "0", "B", 0, 1e18, "for the events in flight; 0 follows the machine"),
    CP_INT(job_settings, device, "0", "", 0, 1024, "the GPU, among those that CUDA_VISIBLE_DEVICES leaves"),
    CP_BOOL(job_settings, debug, "false", "runs one event at a time in guarded memory, and checks after each module"),
    CP_CHOICE(job_settings, poison, "ones", "ones zeros", "the bits that `debug` fills fresh memory with"),
    CP_INT(job_settings, streams, "4", "", 1, 64, "batches in flight on a GPU"),
    CP_BOOL(job_settings, graphs, "true", "records a batch's launches once, and replays them"),
    CP_CHOICE(job_settings, wait, "auto", "auto spin sleep",
              "how a thread waits for a GPU; auto spins for a caller or one event"),
    CP_INT(job_settings, blocks_per_sm, "8", "", 1, 1024,
           "limits a launch to this many times 256 threads for each multiprocessor"),
    CP_INT(job_settings, cluster_size, "0", "", 0, 16, "blocks for each event of a joint kernel; 0 chooses by batch"),
    CP_INT(job_settings, export_blocks, "4", "", 1, 4096,
           "blocks that write a batch's results to the host; doubled for one event"),
    CP_PARAMS_END};

static const cp_port ports[] = {CP_PORTS_END};

const cp_module job_descriptor = {.name = "job",
                                  .help = "The section [job], which the modules share.",
                                  .params = params,
                                  .ports = ports,
                                  .neutral = "backend threads batch memory_limit device debug poison streams graphs "
                                             "wait blocks_per_sm cluster_size export_blocks"};

int settings_read(job_config *config, job_settings *settings, cp_error *error) {
    config->sections->module = &job_descriptor;
    if (params_fill(config, config->sections, params, NULL, NULL, settings, error))
        return error->status;
    settings->threads = settings->threads ? settings->threads : host_processors();
    return CP_OK;
}
