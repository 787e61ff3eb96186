/* A dump: the job saves what one module would get, and a second job replays that module alone. */
#include "api/job.h"

#include <string.h>

static const chain_module *find_producer(const job_chain *chain, const char *name, cp_error *error) {
    cp_suggestion nearest = {.wanted = name};
    const job_section *named = config_find(chain->config, name);
    EACH_MODULE (module, chain) {
        if (!module->plugin->produce || module->plugin->claim)
            continue;
        if (module->section == named)
            return module;
        cp_suggest(&nearest, module->name);
    }
    cp_error_set(error, CP_BAD_JOB, "--dump: the job has no section [%s] that processes events%s", name,
                 cp_suggestion_text(&nearest));
    return NULL;
}

/* The collections that the module reads, or else those that it makes or extends. */
static const char *list_collections(const chain_module *module, bool inputs, cp_error *error) {
    const char *list = "";
    EACH (const chain_port, port, module->ports)
        if (list && port->collection && !*port->suffix && (port->role == CP_ROLE_INPUT) == inputs &&
            (inputs || !module->plugin->consume))
            list =
                cp_pool_print(&module->chain->config->pool, error, "%s%s%s", list, *list ? " " : "", port->collection);
    return list;
}

/* Adds [SECTION-title] with a module, its file SECTION-title.h5 and its collections. */
static int add_file(const chain_module *dumped, const char *title, bool reads, cp_error *error) {
    job_config *config = dumped->chain->config;
    const char *name = cp_pool_print(&config->pool, error, "%s-%s", dumped->name, title);
    const char *file = cp_pool_print(&config->pool, error, "%s-%s.h5", dumped->name, reads ? "dump" : title);
    const char *collections = list_collections(dumped, strcmp(title, "replay") != 0, error);
    job_section *section =
        error->status ? NULL : config_add(config, reads ? config->sections : NULL, name, "--dump", error);
    if (section && !config_set(config, section, "module", reads ? "hdf5_input" : "hdf5_output", NULL, error) &&
        !config_set(config, section, reads ? "files" : "file", file, NULL, error) && !reads)
        config_set(config, section, "collections", collections, NULL, error);
    return error->status;
}

/* The replay has no chain to tell its inputs by, so it names them. */
static int name_inputs(const chain_module *module, cp_error *error) {
    job_config *config = module->chain->config;
    EACH (const chain_port, port, module->ports)
        if (port->role == CP_ROLE_INPUT && port->key && !config_text(config, module->section, port->key, error))
            config_set(config, module->section, port->key, port->collection, NULL, error);
    return error->status;
}

static void enable_only(job_config *config, const job_section *wanted) {
    EACH (job_section, section, config->sections->next)
        section->enabled = section == wanted;
}

int plan_dump(job_session *session, const char *name, cp_error *error) {
    job_config *config = session->config;
    const chain_module *dumped = find_producer(&session->chain, name, error);
    if (!dumped)
        return error->status;
    enable_only(config, dumped->section);
    if (name_inputs(dumped, error) || add_file(dumped, "saved", true, error) ||
        add_file(dumped, "replay", false, error))
        return error->status;
    set_fact(session, "replay", config_resolved(config, RESOLVED_RECORD, error));
    set_fact(session, "replay_file", cp_pool_print(&config->pool, error, "%s-dump.ini", dumped->name));
    enable_only(config, NULL);
    for (const chain_module *module = session->chain.modules; module < dumped; module++)
        module->section->enabled = true;
    return add_file(dumped, "dump", false, error);
}
