#include "engine/settings.h"

#include "base/host.h"
#include "job/params.h"

static const cp_param params[] = {
    CP_PATH(job_settings, geometry, "", "The geometry file. Hits that have positions need none."),
    CP_PATHS(job_settings, conditions, "",
             "The conditions files, such as the noise. A table comes from the last file that has it."),
    CP_PATHS(job_settings, plugin_path, "", "Folders in which modules are looked for first."),
    CP_CHOICE(job_settings, on_error, "stop", "stop skip",
              "Whether a bad event stops the job, or is left out and listed in the output."),
    CP_CHOICE(job_settings, backend, "auto", "auto cuda cpu",
              "Where the kernels run. auto takes a GPU if one works and every module has a CUDA build."),
    CP_INT(job_settings, threads, "0", "", 0, 4096,
           "The number of host threads. With 0, it is the number of cores that the process may use."),
    CP_INT(job_settings, batch, "0", "", 0, 1e18,
           "The most events that go through the chain together. With 0, their size decides."),
    CP_INT(job_settings, memory_limit, "0", "B", 0, 1e18,
           "The most memory for the events in flight. With 0, it follows the machine's or the GPU's."),
    CP_INT(job_settings, device, "0", "", 0, 1024,
           "The number of the GPU, among those that CUDA_VISIBLE_DEVICES leaves."),
    CP_BOOL(job_settings, debug, "false",
            "Whether to run one event at a time in guarded memory, and check after each module what it wrote."),
    CP_CHOICE(job_settings, poison, "ones", "ones zeros", "The bits with which `debug` fills fresh memory."),
    CP_INT(job_settings, streams, "4", "", 1, 64, "The number of batches in flight on a GPU."),
    CP_BOOL(job_settings, graphs, "true",
            "Whether a batch's launches are recorded once, as a CUDA graph, and then replayed."),
    CP_CHOICE(job_settings, wait, "auto", "auto spin sleep",
              "How a thread waits for the GPU. auto spins for a lone event or a program's call, and otherwise sleeps."),
    CP_INT(job_settings, blocks_per_sm, "8", "", 1, 1024,
           "A launch has at most this many times 256 threads for each of the GPU's multiprocessors."),
    CP_INT(job_settings, cluster_size, "0", "", 0, 16,
           "The number of GPU blocks that share one event in a joint kernel. With 0, the batch's size decides."),
    CP_INT(job_settings, export_blocks, "4", "", 1, 4096,
           "The number of GPU blocks that write a batch's results to the host. A lone event gets twice as many."),
    CP_PARAMS_END};

static const cp_port ports[] = {CP_PORTS_END};

const cp_module job_descriptor = {.name = "job",
                                  .help =
                                      "The section [job] holds what the modules share: the detector, and how to run.",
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
