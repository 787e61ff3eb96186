/* Keeps what a job writes off its other files. */
#include "api/job.h"
#include "engine/context.h"

#include <calopipe/partial.h>

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* The list has a path on each line. */
static bool is_listed(const char *list, const char *path) {
    for (size_t length; *list; list += length + (list[length] == '\n')) {
        char listed[PATH_MAX];
        length = strcspn(list, "\n");
        snprintf(listed, sizeof listed, "%.*s", (int)length, list);
        if (cp_same_file(listed, path))
            return true;
    }
    return false;
}

bool cp_same_output(const char *first, const char *second) {
    struct stat status;
    if (strcmp(first, "-") == 0 || strcmp(second, "-") == 0)
        return strcmp(first, second) == 0;
    if (stat(first, &status) == 0)
        return !S_ISCHR(status.st_mode) && cp_same_file(first, second);
    const char *names[2] = {basename(first), basename(second)};
    char folders[2][PATH_MAX];
    snprintf(folders[0], PATH_MAX, "%.*s.", (int)(names[0] - first), first);
    snprintf(folders[1], PATH_MAX, "%.*s.", (int)(names[1] - second), second);
    return strcmp(names[0], names[1]) == 0 && cp_same_file(folders[0], folders[1]);
}

/* Another use of the file than by that module's key, or NULL. */
static const job_path *find_use(const cp_job *job, const char *path, bool written, const chain_module *module,
                                const char *key) {
    const job_session *session = &job->session;
    for (const job_path *use = session->paths; use < session->paths + session->path_count; use++)
        if (use->written == written && !(key && use->module == module && strcmp(use->key, key) == 0) &&
            (written ? cp_same_output(path, use->path) : cp_same_file(path, use->path)))
            return use;
    return NULL;
}

bool cp_job_reads(cp_job *job, const char *path) {
    return find_use(job, path, false, NULL, NULL) || (job->order.config && is_listed(job->order.config->files, path));
}

bool cp_job_writes(cp_job *job, const char *path) {
    return find_use(job, path, true, NULL, NULL);
}

static int check_output(const chain_module *module, const char *key, const char *path, cp_error *error) {
    const cp_job *job = job_of(module);
    const job_path *other = find_use(job, path, true, module, key);
    if (find_use(job, path, false, module, key) || is_listed(job->session.config->files, path))
        return config_fail(module->section, key, error, "would overwrite %s, which the job reads; choose another name",
                           path);
    if (other)
        return config_fail(module->section, key, error, "would overwrite %s, which [%s] writes; choose another name",
                           path, other->module->name);
    return CP_OK;
}

int check_outputs(cp_job *job, cp_error *error) {
    const job_session *session = &job->session;
    for (const job_path *use = session->paths; use < session->paths + session->path_count; use++)
        if (use->written && check_output(use->module, use->key, use->path, error))
            break;
    return error->status;
}

int cp_refuse_overwriting(cp_context *context, const char *key, const char *path) {
    return check_output(context->module, key, path, context->error);
}
