/* Finds and loads plugins. A plugin stays loaded for good; its descriptor's copy belongs to the config. */
#ifndef JOB_PLUGIN_H
#define JOB_PLUGIN_H

#include "job/config.h"

typedef struct job_plugin {
    const cp_module *module; /* checked; `params`, `ports` and `errors` are never NULL */
    const char *path;        /* the file that it came from */
} job_plugin;

/* Loads what the section's `module` names: a path, or NAME.so in `folders` (job.plugin_path), CALOPIPE_PLUGIN_PATH or
 * the installation. With `cuda`, a module that has `produce` and is not host-only comes from NAME.cuda.so beside it,
 * and it is an error if there is none. A source or an output gives way to the one whose `endings` fit its file.
 * Every failure is CP_BAD_JOB. */
int plugin_load(job_config *config, job_section *section, cp_words folders, bool cuda, job_plugin *plugin,
                cp_error *error);

/* The names of the modules on that search path, with `own` in place of `folders`, each once, in bytewise order. */
int plugin_names(job_config *config, cp_words own, cp_words *names, cp_error *error);

#endif
