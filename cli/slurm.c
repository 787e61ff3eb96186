#include "cli/slurm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

const char *cp_job_text(cp_job *job, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) {
        cp_error_set(&job->error, CP_ERROR, "out of memory");
        text = NULL;
    }
    va_end(arguments);
    const char *kept = text ? cp_pool_print(&job->pool, &job->error, "%s", text) : NULL;
    free(text);
    return kept ? kept : "";
}

const char *cp_shell_word(cp_job *job, const char *text) {
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "%+,-./:=@_")])
        return text;
    const char *word = "'";
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
        word = cp_job_text(job, "%s%.*s'\\''", word, (int)(quote - text), text);
    return cp_job_text(job, "%s%s'", word, text);
}

const char *cp_sbatch_options(cp_job *job, const char *const *options, bool gpus) {
    const char *words = "";
    for (bool dropping = false; options && *options; options++) {
        if (**options == '-') /* any other word is the value of the option before it */
            dropping = !gpus && (strncmp(*options, "-G", 2) == 0 || strncmp(*options, "--gres", 6) == 0 ||
                                 strncmp(*options, "--gpu", 5) == 0 || strstr(*options, "-per-gpu"));
        if (!dropping)
            words = cp_job_text(job, "%s %s", words, cp_shell_word(job, *options));
    }
    return words;
}

const char *cp_array_ranges(cp_job *job, const bool *wanted, uint64_t shards) {
    const char *ranges = "";
    for (uint64_t first = 0, last; first < shards; first = last + 1) {
        for (last = first; last + 1 < shards && wanted[last + 1] == wanted[first];)
            last++;
        if (wanted[first])
            ranges = cp_job_text(job, last > first ? "%s%s%" PRIu64 "-%" PRIu64 : "%s%s%" PRIu64, ranges,
                                 *ranges ? "," : "", first, last);
    }
    return ranges;
}

const char *cp_sbatch(cp_job *job, const char *command) {
    if (job->error.status)
        return "";
    char line[256] = "", id[sizeof line] = "";
    fflush(stdout);
    FILE *reply = popen(command, "re");
    while (reply && fgets(line, sizeof line, reply)) /* a site's wrapper may print more than the id */
        if (strspn(line, DIGITS))
            snprintf(id, sizeof id, "%.*s", (int)strspn(line, DIGITS), line);
    if (!reply || pclose(reply) != 0 || !*id)
        cp_error_set(&job->error, CP_ERROR, "Slurm did not take the job; the command was: %s", command);
    return cp_job_text(job, "%s", id);
}

cp_slurm_queue cp_ask_queue(cp_job *job, const char *name, bool *active, uint64_t shards) {
    cp_slurm_queue queue = {"", false};
    const char *command = cp_job_text(
        job, "squeue --noheader --array --states=PENDING,CONFIGURING,RUNNING,SUSPENDED --name=%s --format='%%F %%K'",
        name);
    FILE *reply = job->error.status ? NULL : popen(command, "re");
    for (char line[256]; reply && fgets(line, sizeof line, reply);) {
        char *task, *end;
        const uint64_t array = strtoull(line, &task, 10), shard = strtoull(task, &end, 10);
        const char *id = cp_job_text(job, ":%" PRIu64, array);
        if (end == task) {
            queue.merging = true;
        } else if (shard < shards) {
            active[shard] = true;
            if (!strstr(cp_job_text(job, "%s:", queue.arrays), cp_job_text(job, "%s:", id)))
                queue.arrays = cp_job_text(job, "%s%s", queue.arrays, id);
        }
    }
    if (!reply || pclose(reply) != 0)
        cp_error_set(&job->error, CP_ERROR, "cannot tell which shards are still running; the command was: %s", command);
    return queue;
}
