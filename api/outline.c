/* A job's sections as they are written, for a program that must choose its tables before the job can be wired. */
#include "api/job.h"
#include "job/descriptor.h"
#include "job/params.h"
#include "job/plugin.h"

static cp_section_info outline_section(const job_section *section, cp_host_pool *pool, cp_error *error) {
    const cp_module *module = section->module;
    size_t count = 0;
    while (module->params[count].name)
        count++;
    const char **writes = cp_pool_alloc(pool, count + 1, sizeof *writes, error), **next = writes;
    for (const cp_param *param = module->params; writes && param->name; param++)
        if (descriptor_key_use(module, param) == KEY_WRITES)
            *next++ = param->name;
    return (cp_section_info){section->name, writes, module->claim != NULL};
}

const cp_section_info *cp_job_outline(cp_job *job) {
    IN_OWN_MANNERS;
    job_session *session = &job->session;
    cp_error error = {0};
    if (!job_expect(job, false, __func__, &error))
        session_close(job);
    job_config *config = error.status ? NULL : (session->config = config_copy(job->order.config, &error));
    cp_section_info *list = config && !settings_read(config, &session->settings, &error)
                                ? cp_pool_alloc(&session->pool, config->count, sizeof *list, &error)
                                : NULL;
    cp_section_info *next = list;
    EACH (job_section, section, list ? config->sections->next : NULL) {
        job_plugin plugin;
        if (!section->enabled)
            continue;
        if (plugin_load(config, section, session->settings.plugin_path, false, &plugin, &error) ||
            params_check_keys(config, section, plugin.module->params, plugin.module->ports, &error))
            break;
        *next++ = outline_section(section, &session->pool, &error);
    }
    return job_answer(job, &error) ? NULL : list;
}
