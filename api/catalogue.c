/* The modules on the search path, outside any job. A catalogue is an empty config, which holds what was loaded. */
#include "api/job.h"
#include "job/plugin.h"

#include <string.h>

cp_catalogue *cp_catalogue_open(cp_error *error) {
    return (cp_catalogue *)config_new("command line", error);
}

const char *const *cp_catalogue_names(cp_catalogue *catalogue, cp_error *error) {
    job_config *config = (job_config *)catalogue;
    cp_words names;
    if (plugin_names(config, (cp_words){NULL, 0}, &names, error))
        return NULL;
    const char **list = cp_pool_alloc(&config->pool, names.count + 1, sizeof *list, error);
    for (uint32_t i = 0; list && i < names.count; i++)
        list[i] = names.word[i];
    return list;
}

const cp_module *cp_catalogue_module(cp_catalogue *catalogue, const char *name, const char **path, cp_error *error) {
    job_config *config = (job_config *)catalogue;
    job_section section = {.name = "", .place = "command line"};
    job_plugin plugin = {&job_descriptor, "the framework"};
    if (strcmp(name, job_descriptor.name) == 0 ||
        (!config_set(config, &section, "module", name, NULL, error) &&
         !plugin_load(config, &section, (cp_words){NULL, 0}, false, &plugin, error))) {
        *path = plugin.path;
        return plugin.module;
    }
    const char *sentence = strstr(error->text, "[] "); /* there is no job file to point into */
    if (sentence)
        memmove(error->text, sentence + 3, strlen(sentence + 3) + 1);
    return NULL;
}

void cp_catalogue_close(cp_catalogue *catalogue) {
    config_free((job_config *)catalogue);
}
