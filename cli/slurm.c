#include "cli/slurm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

const char *line_text(job_line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *kept = cp_pool_vprint(&line->pool, &line->error, format, arguments);
    va_end(arguments);
    return kept ? kept : "";
}

const char *cp_shell_word(job_line *line, const char *text) {
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "%+,-./:=@_")])
        return text;
    const char *word = "'";
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
        word = line_text(line, "%s%.*s'\\''", word, (int)(quote - text), text);
    return line_text(line, "%s%s'", word, text);
}

const char *cp_sbatch_options(job_line *line, const char *const *options, bool gpus) {
    const char *words = "";
    for (bool dropping = false; options && *options; options++) {
        if (**options == '-') /* any other word is the value of the option before it */
            dropping = !gpus && (strncmp(*options, "-G", 2) == 0 || strncmp(*options, "--gres", 6) == 0 ||
                                 strncmp(*options, "--gpu", 5) == 0 || strstr(*options, "-per-gpu"));
        if (!dropping)
            words = line_text(line, "%s %s", words, cp_shell_word(line, *options));
    }
    return words;
}

const char *cp_array_ranges(job_line *line, const bool *wanted, uint64_t shards) {
    const char *ranges = "";
    for (uint64_t first = 0, last; first < shards; first = last + 1) {
        for (last = first; last + 1 < shards && wanted[last + 1] == wanted[first];)
            last++;
        if (wanted[first])
            ranges = line_text(line, last > first ? "%s%s%" PRIu64 "-%" PRIu64 : "%s%s%" PRIu64, ranges,
                               *ranges ? "," : "", first, last);
    }
    return ranges;
}

const char *cp_sbatch(job_line *line, const char *command) {
    if (line->error.status)
        return "";
    char answer[256] = "", id[sizeof answer] = "";
    fflush(stdout);
    FILE *reply = popen(command, "re");
    while (reply && fgets(answer, sizeof answer, reply)) /* a site's wrapper may print more than the id */
        if (strspn(answer, DIGITS))
            snprintf(id, sizeof id, "%.*s", (int)strspn(answer, DIGITS), answer);
    if (!reply || pclose(reply) != 0 || !*id)
        cp_error_set(&line->error, CP_ERROR, "Slurm did not take the job; the command was: %s", command);
    return line_text(line, "%s", id);
}

cp_slurm_queue cp_ask_queue(job_line *line, const char *name, bool *active, uint64_t shards) {
    cp_slurm_queue queue = {"", false};
    const char *command = line_text(
        line, "squeue --noheader --array --states=PENDING,CONFIGURING,RUNNING,SUSPENDED --name=%s --format='%%F %%K'",
        name);
    FILE *reply = line->error.status ? NULL : popen(command, "re");
    for (char answer[256]; reply && fgets(answer, sizeof answer, reply);) {
        char *task, *end;
        const uint64_t array = strtoull(answer, &task, 10), shard = strtoull(task, &end, 10);
        const char *id = line_text(line, ":%" PRIu64, array);
        if (end == task) {
            queue.merging = true;
        } else if (shard < shards) {
            active[shard] = true;
            if (!strstr(line_text(line, "%s:", queue.arrays), line_text(line, "%s:", id)))
                queue.arrays = line_text(line, "%s%s", queue.arrays, id);
        }
    }
    if (!reply || pclose(reply) != 0)
        cp_error_set(&line->error, CP_ERROR, "cannot tell which shards are still running; the command was: %s",
                     command);
    return queue;
}
