#include "cli/dump.h"

#include "cli/job_line.h"
#include <calopipe/tools.h>

#include <string.h>

static cp_config_section *find_producer(cp_job *job, const char *name) {
    cp_suggestion nearest = {.wanted = name};
    const cp_config_section *named = cp_config_find(job->config, name);
    CP_EACH (cp_config_section, section, job->config->sections->next) {
        if (!section->enabled || !section->module->produce || section->module->claim)
            continue;
        if (section == named)
            return section;
        cp_suggest(&nearest, section->name);
    }
    cp_error_set(&job->error, CP_BAD_JOB, "--dump: the job has no section [%s] that processes events%s", name,
                 cp_suggestion_text(&nearest));
    return NULL;
}

/* The collections that the module reads, or else those that it makes or extends. */
static const char *list_collections(cp_job *job, const cp_config_section *section, bool inputs) {
    const char *list = "";
    CP_EACH (const cp_link, link, section->links)
        if (list && (link->role == CP_ROLE_INPUT) == inputs && (inputs || !section->module->consume))
            list = cp_config_print(job->config, &job->error, "%s%s%s", list, *list ? " " : "", link->collection);
    return list;
}

/* Adds [SECTION-title] with a module, its file SECTION-title.h5 and its collections. */
static cp_config_section *add_file(cp_job *job, cp_config_section *dumped, const char *title, bool reads) {
    cp_config *config = job->config;
    cp_error *error = &job->error;
    const char *name = cp_config_print(config, error, "%s-%s", dumped->name, title);
    const char *file = cp_config_print(config, error, "%s-%s.h5", dumped->name, reads ? "dump" : title);
    const char *collections = list_collections(job, dumped, strcmp(title, "replay") != 0);
    cp_config_section *section =
        error->status ? NULL : cp_config_add(config, reads ? config->sections : NULL, name, "--dump", error);
    if (!section || cp_config_set(config, section, "module", reads ? "hdf5_input" : "hdf5_output", NULL, error) ||
        cp_config_set(config, section, reads ? "files" : "file", file, NULL, error) ||
        (!reads && cp_config_set(config, section, "collections", collections, NULL, error)))
        return NULL;
    return section;
}

/* The replay has no chain to tell its inputs by, so it names them. */
static int name_inputs(cp_job *job, cp_config_section *section) {
    CP_EACH (const cp_link, link, section->links)
        if (link->role == CP_ROLE_INPUT && link->key && !cp_config_text(job->config, section, link->key, &job->error))
            cp_config_set(job->config, section, link->key, link->collection, NULL, &job->error);
    return job->error.status;
}

/* Leaves every section disabled. */
static const char *replay_text(cp_job *job, cp_config_section *dumped) {
    CP_EACH (cp_config_section, section, job->config->sections->next)
        section->enabled = section == dumped;
    const bool ready =
        !name_inputs(job, dumped) && add_file(job, dumped, "saved", true) && add_file(job, dumped, "replay", false);
    const char *text = ready ? cp_resolve_job(job) : NULL;
    CP_EACH (cp_config_section, section, job->config->sections->next)
        section->enabled = false;
    return text;
}

int cp_plan_dump(cp_job *job, const char *name, cp_dump *dump) {
    cp_config_section *dumped = cp_wire_config(job->config, &job->error) ? NULL : find_producer(job, name);
    if (!dumped || !(dump->text = replay_text(job, dumped)))
        return job->error.status;
    /* Only the sections that were enabled have a module. */
    bool before = true;
    CP_EACH (cp_config_section, section, job->config->sections->next) {
        before = before && section != dumped;
        section->enabled = section->module && (section->module->claim || (before && section->module->produce));
    }
    dump->path = cp_config_print(job->config, &job->error, "%s-dump.ini", dumped->name);
    add_file(job, dumped, "dump", false);
    return job->error.status;
}

void cp_write_dump(cp_job *job, const cp_dump *dump) {
    FILE *file = cp_open_side_file(job, "--dump", dump->path);
    if (file)
        fputs(dump->text, file);
    cp_close_side_file(job, file, dump->path);
}
