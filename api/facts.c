/* The record of what a job is: the facts of cp_job_info, and the paths that it reads and writes. */
#include "api/job.h"
#include "engine/context.h"
#include "job/text.h"

#include <calopipe/output.h>

#include <inttypes.h>
#include <string.h>

void set_fact(job_session *session, const char *key, const char *text) {
    size_t i = 0;
    while (session->facts[i][0] && strcmp(session->facts[i][0], key) != 0)
        i++;
    if (!session->facts[i][0])
        session->facts[i][0] = key;
    session->facts[i][1] = text;
}

const char *job_fact(void *job, const char *key) {
    const job_session *session = &((cp_job *)job)->session;
    for (size_t i = 0; session->facts[i][0]; i++)
        if (strcmp(session->facts[i][0], key) == 0)
            return session->facts[i][1];
    return NULL;
}

const char *cp_job_fact(cp_job *job, const char *key) {
    return job_fact(job, key);
}

void cp_identify_stream(cp_context *context, uint64_t digest) {
    job_session *session = &job_of(context->module)->session;
    snprintf(session->stream.text, sizeof session->stream.text, "%016" PRIx64, digest);
    set_fact(session, "stream", session->stream.text);
}

static void list_paths(job_session *session, const chain_module *module, const job_section *section, const void *state,
                       cp_error *error) {
    for (const cp_param *param = section->module->params; param->name; param++) {
        const void *field = (const char *)state + param->offset;
        const key_use use = descriptor_key_use(section->module, param);
        const cp_words paths = use != KEY_READS && use != KEY_WRITES ? (cp_words){NULL, 0}
                               : param->type == CP_PARAM_PATHS       ? *(const cp_words *)field
                                                               : (cp_words){field, **(const char *const *)field != 0};
        for (uint32_t i = 0; i < paths.count; i++)
            if (!cp_make_room(&session->paths, &session->path_room, session->path_count, sizeof(job_path), error))
                session->paths[session->path_count++] =
                    (job_path){paths.word[i], param->name, module, use == KEY_WRITES};
    }
}

/* Those of one module, or for NULL all. */
static const char *list_inputs(const job_session *session, const chain_module *module, cp_error *error) {
    text_memo memo;
    if (memo_open(&memo, error))
        return NULL;
    for (size_t i = 0; i < session->path_count; i++)
        if (!session->paths[i].written && (!module || session->paths[i].module == module))
            fprintf(memo.out, "%s\n", session->paths[i].path);
    return memo_close(&memo, session->config, error);
}

static const char *list_plugins(const job_session *session, cp_error *error) {
    const char *list = "";
    EACH_MODULE (module, &session->chain) {
        const char *library = module->section->library, *found = library && list ? strstr(list, library) : list;
        if (list && library && !(found && found[strlen(library)] == '\n'))
            list = cp_pool_print(&session->config->pool, error, "%s%s\n", list, library);
    }
    return list;
}

static void describe_selection(job_session *session, const cp_selection *taken, cp_error *error) {
    char events[32] = "all", only[48] = "all";
    if (taken->events != UINT64_MAX)
        snprintf(events, sizeof events, "%" PRIu64, taken->events);
    if (taken->only)
        snprintf(only, sizeof only, "%" PRIu64 ":%" PRIu64, taken->only_run, taken->only_number);
    cp_host_pool *pool = &session->pool;
    set_fact(session, "selection",
             cp_pool_print(pool, error, "skip=%" PRIu64 " events=%s only=%s", taken->skip, events, only));
    set_fact(session, "shard", cp_pool_print(pool, error, "%" PRIu64 "/%" PRIu64, taken->shard, taken->shards));
    set_fact(session, "resume", taken->resume ? "1" : NULL);
    set_fact(session, "force", taken->force ? "1" : NULL);
}

/* What came from memory has no path, so its digest stands in a comment. */
static const char *resolve(cp_job *job, resolved_form form, cp_error *error) {
    const char *text = config_resolved(job->session.config, form, error);
    if (!text || !job->site.given_digest)
        return text;
    return cp_pool_print(&job->session.pool, error, "; The program gave a geometry or conditions: %016" PRIx64 "\n%s",
                         job->site.given_digest, text);
}

int gather_facts(cp_job *job, cp_error *error) {
    job_session *session = &job->session;
    session->path_count = 0;
    list_paths(session, NULL, session->config->sections, &session->settings, error);
    EACH_MODULE (module, &session->chain)
        list_paths(session, module, module->section, module->state, error);
    describe_selection(session, &job->order.selection, error);
    set_fact(session, "name", session->config->name);
    set_fact(session, "job", resolve(job, RESOLVED_RECORD, error));
    set_fact(session, "whole_job", resolve(job, RESOLVED_WHOLE, error));
    set_fact(session, "settings", resolve(job, RESOLVED_SETTINGS, error));
    set_fact(session, "inputs", list_inputs(session, NULL, error));
    set_fact(session, "event_files", list_inputs(session, session->chain.modules, error));
    set_fact(session, "stream", NULL); /* so that cp_identify_stream changes no key while others look for theirs */
    set_fact(session, "plugins", list_plugins(session, error));
    set_fact(session, "job_files", session->config->files);
    set_fact(session, "writer", job->order.dump ? "calopipe dump" : "calopipe run");
    set_fact(session, "version", CP_VERSION);
    set_fact(session, "backend", session->device->driver ? session->device->calls->backend : "cpu");
    set_fact(session, "threads", cp_pool_print(&session->pool, error, "%" PRId64, session->settings.threads));
    return error->status;
}

const char *cp_job_value(cp_job *job, const char *section, const char *key) {
    const job_section *found = job->session.config ? config_find(job->session.config, section) : NULL;
    EACH (const job_setting, setting, found ? found->settings : NULL)
        if (strcasecmp(setting->key, key) == 0)
            return setting->resolved ? setting->resolved : setting->value;
    return NULL;
}
