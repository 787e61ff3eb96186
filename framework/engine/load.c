/* Opens the card and the detector's files, loads the plugins, and puts them in the order of the chain. */
#include "engine/job.h"
#include "job/params.h"
#include "job/plugin.h"

#include <unistd.h>

typedef struct probe {
    cp_card card;
    cp_error error;
} probe;

static void *open_card(void *argument) {
    probe *attempt = argument;
    cp_card_open(&attempt->card, &attempt->error);
    return NULL;
}

static int load_detector(cp_job *job) {
    const cp_settings *settings = &job->settings;
    if (*settings->geometry && cp_geometry_load(settings->geometry, job->threads, &job->geometry, &job->error))
        return job->error.status;
    return cp_conditions_open(settings->conditions.word, settings->conditions.count, job->geometry, &job->conditions,
                              &job->error);
}

/* Starting a card takes about as long as reading a geometry, so the two overlap. */
static int load_detector_and_card(cp_job *job) {
    if (job->purpose == CP_CHECK || job->settings.backend == CP_BACKEND_CPU)
        return load_detector(job);
    probe attempt = {.card.index = (int)job->settings.device};
    pthread_t thread;
    if (pthread_create(&thread, NULL, open_card, &attempt) != 0)
        return cp_error_set(&job->error, CP_ERROR, "cannot start a thread");
    load_detector(job);
    pthread_join(thread, NULL);
    if (attempt.error.status == CP_OK)
        job->card = cp_pool_copy(&job->pool, &attempt.card, sizeof attempt.card, &job->error);
    else if (job->settings.backend == CP_BACKEND_CUDA)
        cp_error_set(&job->error, CP_ERROR, "cannot use the CUDA back end: %s", attempt.error.text);
    else if (access("/dev/nvidiactl", F_OK) == 0)
        cp_job_warn(job, "this machine has a GPU, but the job runs on the CPU: %s", attempt.error.text);
    return job->error.status;
}

static int load_plugins(cp_job *job, cp_error *error) {
    CP_EACH (cp_config_section, section, job->config->sections->next) {
        cp_plugin plugin;
        if (section->enabled &&
            cp_plugin_load(job->config, section, job->settings.plugin_path, job->card != NULL, &plugin, error))
            return error->status;
    }
    return CP_OK;
}

static int load_plugins_for_backend(cp_job *job) {
    if (!job->card || job->settings.backend == CP_BACKEND_CUDA)
        return load_plugins(job, &job->error);
    cp_error for_card = {0};
    if (load_plugins(job, &for_card) == CP_OK)
        return CP_OK;
    job->card = NULL;
    if (load_plugins(job, &job->error) == CP_OK)
        cp_job_warn(job, "this machine has a GPU, but the job runs on the CPU: %s", for_card.text);
    return job->error.status;
}

static int add_step(cp_job *job, cp_config_section *section) {
    const cp_module *module = section->module;
    cp_step *step = &job->steps[job->step_count];
    *step = (cp_step){.job = job, .name = section->name, .section = section, .module = module, .pool.huge = true};
    step->index = job->step_count++;
    step->state = cp_pool_alloc(&step->pool, 1, module->state_size, &job->error);
    if (!step->state)
        return job->error.status;
    return cp_params_fill(job->config, section, module->params, module->ports, job->geometry, step->state, &job->error);
}

/* The program's two sections are in no job file. */
static int add_embedded_step(cp_job *job, const cp_module *module) {
    cp_config_section *section = module ? cp_pool_alloc(&job->pool, 1, sizeof *section, &job->error) : NULL;
    if (!section)
        return job->error.status;
    *section = (cp_config_section){.name = module->name, .place = "the program", .enabled = true, .module = module};
    return add_step(job, section);
}

static int add_source(cp_job *job) {
    const cp_module *embedded = cp_embedded_source(job);
    cp_config_section *source = NULL;
    CP_EACH (cp_config_section, section, job->config->sections->next) {
        if (!section->enabled || !section->module->claim)
            continue;
        if (embedded)
            section->enabled = false;
        else if (source)
            return cp_config_fail(section, "module", &job->error, "is a second source of events, after [%s]",
                                  source->name);
        source = section;
    }
    if (!source && !embedded)
        return cp_error_set(&job->error, CP_BAD_JOB, "%s: no module is a source of events, such as hdf5_input",
                            job->config->name);
    return embedded ? add_embedded_step(job, embedded) : add_step(job, source);
}

static int add_steps(cp_job *job) {
    size_t sections = 2;
    CP_EACH (cp_config_section, section, job->config->sections->next)
        sections++;
    job->steps = cp_pool_alloc(&job->pool, sections, sizeof *job->steps, &job->error);
    if (!job->steps || add_source(job))
        return job->error.status;
    for (int consumers = 0; consumers < 2; consumers++)
        CP_EACH (cp_config_section, section, job->config->sections->next)
            if (section->enabled && !section->module->claim && cp_only_consumes(section->module) == consumers &&
                add_step(job, section))
                return job->error.status;
    return add_embedded_step(job, cp_embedded_consumer(job));
}

int cp_load_job(cp_job *job) {
    if (cp_read_settings(job) || load_detector_and_card(job) || load_plugins_for_backend(job) || add_steps(job))
        return job->error.status;
    cp_choose_resources(job);
    return cp_describe_job(job);
}
