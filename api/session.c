/* From what the program asked for to a chain, and to a run of it. */
#include "api/exchange.h"
#include "api/trace.h"
#include "devices/devices.h"
#include "job/plugin.h"
#include "job/text.h"

#include <inttypes.h>
#include <stdlib.h>

void job_warn(void *job, const char *text) {
    cp_job *self = job;
    pthread_mutex_lock(&self->lock);
    if (self->order.warn && !self->session.surveying)
        self->order.warn(self->order.warn_user, text);
    pthread_mutex_unlock(&self->lock);
}

static void note_output(void *user, const char *path, cp_error *error) {
    cp_job *job = user;
    job_session *session = &job->session;
    pthread_mutex_lock(&job->lock);
    const text_list output = {cp_pool_print(&session->pool, error, "%s", path), NULL};
    if (output.text && (*session->outputs_end = cp_pool_copy(&session->pool, &output, sizeof output, error)))
        session->outputs_end = &(*session->outputs_end)->next;
    pthread_mutex_unlock(&job->lock);
}

static int load_plugins(job_session *session, bool for_gpu, cp_error *error) {
    EACH (job_section, section, session->config->sections->next) {
        job_plugin plugin;
        if (section->enabled && !section->unwritten &&
            plugin_load(session->config, section, session->settings.plugin_path, for_gpu, &plugin, error))
            break;
    }
    return error->status;
}

/* With job.backend = auto, a GPU is taken if it opens and every plugin has a build for it. */
static int choose_device(cp_job *job, session_purpose purpose, cp_error *error) {
    job_session *session = &job->session;
    const uint32_t backend = session->settings.backend;
    const bool wants_gpu = purpose != TO_CHECK && backend != BACKEND_CPU;
    if (site_prepare(&job->site, &session->settings, wants_gpu, error))
        return error->status;
    cp_error obstacle = job->site.no_gpu;
    if (wants_gpu && obstacle.status && backend == BACKEND_CUDA)
        return cp_error_set(error, CP_ERROR, "cannot use the CUDA back end: %s", obstacle.text);
    session->device = &job->site.device;
    if (wants_gpu && !obstacle.status && !load_plugins(session, true, backend == BACKEND_CUDA ? error : &obstacle))
        return CP_OK;
    session->device = purpose == TO_CHECK && backend != BACKEND_CPU ? &cuda_device : &cpu_device;
    if (!error->status && !load_plugins(session, false, error) && wants_gpu && cuda_is_there())
        job_warn(job, cp_pool_print(&session->pool, error, "this machine has a GPU, but the job runs on the CPU: %s",
                                    obstacle.text));
    return error->status;
}

static job_section *add_own_section(job_config *config, const cp_module *module, cp_error *error) {
    job_section *section = config_add(config, NULL, module->name, "the program", error);
    if (section) {
        section->unwritten = true;
        section->module = module;
    }
    return section;
}

/* The program's source takes the place of the job's, and its consumer comes last. */
static int add_program(cp_job *job, cp_error *error) {
    const job_order *order = &job->order;
    job_config *config = job->session.config;
    EACH (job_section, section, order->fed ? config->sections->next : NULL)
        section->enabled = section->enabled && !section->module->claim;
    if (order->fed)
        add_own_section(config, &feed_module, error);
    job_section *keep = order->fed || order->kept ? add_own_section(config, &keep_module, error) : NULL;
    const char *list = "";
    EACH (const own_table, table, order->kept) {
        const char *word = join_words(config, (cp_words){&table->name, 1}, error);
        list = word && list ? cp_pool_print(&config->pool, error, "%s%s, ", list, word) : NULL;
    }
    return keep && list ? config_set(config, keep, "tables", list, NULL, error) : error->status;
}

static int wire(cp_job *job, cp_error *error) {
    job_chain *chain = &job->session.chain;
    *chain = (job_chain){job->session.config, &job->site.detector, .owner = &job->owner};
    if (chain_assemble(chain, error) || gather_facts(job, error) || chain_wire(chain, error))
        return error->status;
    return CP_OK;
}

/* A scan and a dump each follow the links of the job as it stands, and leave an ordinary job. */
static int rewrite(cp_job *job, bool scan, cp_error *error) {
    job_session *session = &job->session;
    session->surveying = true;
    if (!wire(job, error) && scan)
        scan_expand(&session->chain, &session->scan, error);
    else if (!error->status)
        plan_dump(session, job->order.dump, error);
    chain_close(&session->chain);
    session->surveying = false;
    return error->status ? error->status : load_plugins(session, session->device == &job->site.device, error);
}

static void note_batch(void *user, batch_slot *slot) {
    cp_job *job = user;
    job_session *session = &job->session;
    const job_run *run = &session->run;
    if (slot->sequence == 0)
        session->first_result = cp_now();
    if (session->trace)
        trace_batch(session, slot);
    if (job->order.progress)
        job->order.progress(job->order.progress_user, run->counts.events,
                            run->end == UINT64_MAX || run->selection.only ? UINT64_MAX : run->end - run->begin);
}

static int start_run(cp_job *job, session_purpose purpose, cp_error *error) {
    job_session *session = &job->session;
    job_run *run = &session->run;
    const bool fed = job->order.fed;
    *run = (job_run){&session->chain,
                     session->device,
                     &session->settings,
                     job->order.selection,
                     .without_consumers = purpose == TO_BENCH,
                     .forgiving = fed};
    if (fed && (run->selection.skip || run->selection.events != UINT64_MAX || run->selection.shards > 1 ||
                run->selection.only || run->selection.resume))
        return cp_error_set(error, CP_BAD_JOB, "a job that is fed takes all events, so it cannot select or resume");
    run->style = (run_style){.fill_bytes = fed ? FILL_BYTES : 0, .user = job, .committed = note_batch};
    if (!run_select(run, error) && run->counted)
        set_fact(session, "events", cp_pool_print(&session->pool, error, "%" PRIu64, run->end - run->begin));
    return error->status ? error->status : run_open(run, error);
}

int session_open(cp_job *job, session_purpose purpose, cp_error *error) {
    job_session *session = &job->session;
    const job_order *order = &job->order;
    job->owner.user = job;
    job->owner.warn = job_warn;
    job->owner.wrote = note_output;
    job->owner.fact = job_fact;
    session->opened = cp_now();
    session->outputs_end = &session->outputs;
    job_config *config = session->config = config_copy(order->config, error);
    if (config && job->site.geometry_given)
        config_set(config, config->sections, "geometry", "", NULL, error);
    for (const text_list *axis = order->axes; axis && !error->status; axis = axis->next)
        scan_add(config, &session->scan, axis->text, error);
    if (error->status || settings_read(config, &session->settings, error) || choose_device(job, purpose, error) ||
        add_program(job, error) || (order->axes && rewrite(job, true, error)) ||
        (order->dump && rewrite(job, false, error)) || wire(job, error) || check_outputs(job, error) ||
        (purpose != TO_CHECK && start_run(job, purpose, error)))
        return error->status;
    session->stage = purpose == TO_CHECK ? STAGE_CHECKED : STAGE_STARTED;
    session->started = cp_now();
    return CP_OK;
}

void session_close(cp_job *job) {
    job_session *session = &job->session;
    run_close(&session->run);
    chain_close(&session->chain);
    config_free(session->config);
    free(session->paths);
    cp_pool_free(&session->pool);
    cp_pool_free(&session->report_pool);
    *session = (job_session){0};
}
