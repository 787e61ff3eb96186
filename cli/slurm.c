#include "cli/slurm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "0123456789"

const char *line_text(job_line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *kept = cp_pool_vprint(&line->pool, &line->error, format, arguments);
    va_end(arguments);
    return kept ? kept : "";
}

const char *shell_word(job_line *line, const char *text) {
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "%+,-./:=@_")])
        return text;
    const char *word = "'";
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
        word = line_text(line, "%s%.*s'\\''", word, (int)(quote - text), text);
    return line_text(line, "%s%s'", word, text);
}

const char *escaped(job_line *line, const char *text, const char *special, char escape) {
    char *result = cp_pool_alloc(&line->pool, strlen(text) + 1, 2, &line->error);
    for (char *end = result; end && *text; *end++ = *text++)
        if (strchr(special, *text))
            *end++ = escape;
    return result ? result : "";
}

static void clear_environment(job_line *line) {
    unsetenv("SBATCH_ARRAY_INX");
    for (size_t i = 0; environ[i] && !line->error.status;)
        if (strncmp(environ[i], "SQUEUE_", strlen("SQUEUE_")) == 0 && strchr(environ[i], '='))
            unsetenv(line_text(line, "%.*s", (int)strcspn(environ[i], "="), environ[i]));
        else
            i++;
}

/* The value if the words start with this option, else NULL. sbatch takes any start of a long name that is unique, which
 * is so from `least` characters on. */
static const char *option_value(const char *const *words, const char *letter, const char *name, size_t least) {
    const size_t length = strcspn(*words, "=");
    const bool is_short = strncmp(*words, letter, 2) == 0;
    if (!is_short && (length < least || strncmp(*words, name, length) != 0))
        return NULL;
    const char *rest = *words + (is_short ? 2 : length);
    return *rest ? rest + !is_short : words[1] ? words[1] : "";
}

static bool asks_for_gpus(const char *option) {
    return strncmp(option, "-G", 2) == 0 || strncmp(option, "--gres", 6) == 0 || strncmp(option, "--gpu", 5) == 0 ||
           strstr(option, "-per-gpu");
}

/* We choose the array's indices, and keep the user's limit on the tasks that run at once. */
static const char *read_throttle(job_line *line, const char *array) {
    const char *throttle = strchrnul(array, '%'), *all = line_text(line, "0-%" PRIu64 "%s", line->shards - 1, throttle);
    if (array != throttle && strcmp(array, all) != 0)
        cp_error_set(&line->error, CP_BAD_JOB,
                     "--array=%s is not the range of the shards, which submit chooses; to run N at a time, give "
                     "--array=%%N",
                     array);
    return throttle;
}

sbatch_options read_sbatch_options(job_line *line) {
    sbatch_options found = {"", "", "", ""};
    bool for_shards = true, for_merge = true;
    clear_environment(line);
    for (const char *const *word = line->sbatch_options; word && *word; word++) {
        if (**word == '-') { /* any other word is the value of the option before it */
            const char *array = option_value(word, "-a", "--array", strlen("--ar"));
            const char *clusters = option_value(word, "-M", "--clusters", strlen("--cluster"));
            found.throttle = array ? read_throttle(line, array) : found.throttle;
            found.clusters = clusters ? clusters : found.clusters;
            for_shards = !array;
            for_merge = !array && !asks_for_gpus(*word);
        }
        if (for_shards)
            found.shards = line_text(line, "%s %s", found.shards, shell_word(line, *word));
        if (for_merge)
            found.merge = line_text(line, "%s %s", found.merge, shell_word(line, *word));
    }
    for (const char *const *word = line->merge_options; *word; word++) {
        if (option_value(word, "-a", "--array", strlen("--ar")) ||
            option_value(word, "-M", "--clusters", strlen("--cluster")))
            cp_error_set(&line->error, CP_BAD_JOB,
                         "--merge-option cannot take %s: the merge is one job, on the cluster of the shards", *word);
        found.merge = line_text(line, "%s %s", found.merge, shell_word(line, *word));
    }
    return found;
}

const char *array_ranges(job_line *line, const bool *wanted, uint64_t count, uint64_t offset) {
    const char *ranges = "";
    for (uint64_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && wanted[last + 1] == wanted[first];)
            last++;
        if (wanted[first])
            ranges = line_text(line, last > first ? "%s%s%" PRIu64 "-%" PRIu64 : "%s%s%" PRIu64, ranges,
                               *ranges ? "," : "", offset + first, offset + last);
    }
    return ranges;
}

/* The answer is ID or ID;CLUSTER. A site's wrapper may print more. */
slurm_job run_sbatch(job_line *line, const char *command) {
    slurm_job job = {"", ""};
    fflush(stdout);
    FILE *reply = line->error.status ? NULL : popen(command, "re");
    for (char answer[256]; reply && fgets(answer, sizeof answer, reply);) {
        const int digits = (int)strspn(answer, DIGITS);
        const char *cluster = answer[digits] == ';' ? answer + digits + 1 : "";
        if (digits)
            job = (slurm_job){line_text(line, "%.*s", digits, answer),
                              line_text(line, "%.*s", (int)strcspn(cluster, "\n"), cluster)};
    }
    return reply && pclose(reply) == 0 ? job : (slurm_job){"", ""};
}

static const char *cluster_option(job_line *line, const char *clusters) {
    return *clusters ? line_text(line, " --clusters=%s", shell_word(line, clusters)) : "";
}

uint64_t ask_array_limit(job_line *line, const char *clusters) {
    uint64_t limit = 0;
    FILE *reply = popen(line_text(line, "scontrol%s show config 2>/dev/null", cluster_option(line, clusters)), "re");
    for (char answer[256]; reply && fgets(answer, sizeof answer, reply);)
        if (strncmp(answer, "MaxArraySize", strlen("MaxArraySize")) == 0 && strchr(answer, '='))
            limit = strtoull(strchr(answer, '=') + 1, NULL, 10);
    if (reply)
        pclose(reply);
    return limit;
}

slurm_queue ask_queue(job_line *line, const char *name, const char *clusters, bool *active) {
    static const char script[] = "/shard-from-";
    slurm_queue queue = {"", false};
    const char *command = line_text(line,
                                    "squeue%s --all --noheader --array --states=PENDING,CONFIGURING,RUNNING,SUSPENDED "
                                    "--name=%s --format='%%F %%K %%o'",
                                    cluster_option(line, clusters), name);
    FILE *reply = line->error.status ? NULL : popen(command, "re");
    char *answer = NULL;
    uint64_t latest = 0;
    for (size_t room = 0; reply && getline(&answer, &room, reply) > 0;) {
        char *task, *end;
        const uint64_t array = strtoull(answer, &task, 10), index = strtoull(task, &end, 10);
        const char *file = strrchr(end, '/');
        const bool later = file && strncmp(file, script, strlen(script)) == 0;
        const uint64_t shard = index + (later ? strtoull(file + strlen(script), NULL, 10) : 0);
        if (task == answer) /* a cluster's heading */
            continue;
        queue.merging = queue.merging || end == task;
        if (end == task || shard >= line->shards)
            continue;
        active[shard] = true;
        if (array != latest && !strstr(line_text(line, "%s:", queue.arrays), line_text(line, ":%" PRIu64 ":", array)))
            queue.arrays = line_text(line, "%s:%" PRIu64, queue.arrays, array);
        latest = array;
    }
    free(answer);
    if (!reply || pclose(reply) != 0)
        cp_error_set(&line->error, CP_ERROR, "cannot tell which shards are still running; the command was: %s",
                     command);
    return queue;
}
