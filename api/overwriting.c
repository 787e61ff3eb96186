#include "api/overwriting.h"

#include "engine/callback.h"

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

bool cp_job_reads(const cp_job *job, const char *path) {
    return is_listed(job->inputs, path) || is_listed(job->config->files, path);
}

bool cp_same_output(const char *first, const char *second) {
    struct stat status;
    if (stat(first, &status) == 0)
        return !S_ISCHR(status.st_mode) && cp_same_file(first, second);
    const char *names[2] = {basename(first), basename(second)};
    char folders[2][PATH_MAX];
    snprintf(folders[0], PATH_MAX, "%.*s.", (int)(names[0] - first), first);
    snprintf(folders[1], PATH_MAX, "%.*s.", (int)(names[1] - second), second);
    return strcmp(names[0], names[1]) == 0 && cp_same_file(folders[0], folders[1]);
}

const cp_step *cp_find_writer(const cp_job *job, const cp_step *except, const char *path) {
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++)
        for (const cp_param *param = step->module->params; step->module->consume && param->name; param++)
            if (step != except && param->type == CP_PARAM_PATH &&
                cp_same_output(path, *(const char **)((const char *)step->state + param->offset)))
                return step;
    return NULL;
}

int cp_refuse_overwriting(cp_context *context, const char *key, const char *path) {
    const cp_job *job = context->step->job;
    const cp_step *other = cp_find_writer(job, context->step, path);
    if (cp_job_reads(job, path))
        return cp_fail_key(context, key, "would overwrite %s, which the job reads; choose another name", path);
    if (other)
        return cp_fail_key(context, key, "would overwrite %s, which [%s] writes; choose another name", path,
                           other->name);
    return CP_OK;
}
