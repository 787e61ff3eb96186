/* calopipe submit: hands Slurm arrays of the shards that are missing, and a merge that waits for them. */
#include "cli/commands.h"
#include "cli/job_line.h"
#include "cli/slurm.h"

#include <calopipe/output.h>

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ARRAY_SIZE = 1000 }; /* Slurm's MaxArraySize is 1001 unless a site sets it */

typedef struct output {
    const char *section, *file, *module;
    const char *ending; /* of the shards' names */
    const cp_format *format;
    cp_provenance provenance;
    struct output *next;
} output;

typedef struct submission {
    job_line *line;
    output *outputs;
    const char *folder, *name, *program;
    const char *heading; /* the first line of job.ini, which tells submissions of different results apart */
    sbatch_options options;
    const char *cluster; /* that has our jobs, if sbatch has named one */
} submission;

static uint32_t checksum(const char *text) {
    return (uint32_t)cp_digest(0, text, strlen(text));
}

/* All plain endings of the name, since a format may depend on more than the last. */
static const char *ending_of(const char *path) {
    const char *ending = ".out";
    for (const char *at = path + strlen(path); strchr(".abcdefghijklmnopqrstuvwxyz0123456789", at[-1]); at--)
        if (at[-1] == '.' && *at)
            ending = at - 1;
    return ending;
}

static int find_outputs(submission *self) {
    job_line *line = self->line;
    output **end = &self->outputs;
    const cp_description *job = cp_job_describe(line->job);
    for (uint32_t i = 0; job && i < job->module_count && !line->error.status; i++) {
        const cp_module_info *module = &job->modules[i];
        if (!*module->writes)
            continue;
        if (!module->module->format)
            return cp_error_set(&line->error, CP_BAD_JOB, "[%s] cannot be sharded: the files of %s cannot be merged",
                                module->section, module->module->name);
        output found = {module->section, module->writes[1], module->library ? module->library : module->module->name,
                        ending_of(module->writes[1]), .format = module->module->format};
        cp_job_provenance(line->job, found.section, &line->pool, &found.provenance, &line->error);
        if ((*end = cp_pool_copy(&line->pool, &found, sizeof found, &line->error)))
            end = &(*end)->next;
    }
    if (!self->outputs)
        return cp_error_set(&line->error, CP_BAD_JOB, "%s has no output, so its shards would write nothing",
                            cp_job_fact(line->job, "name"));
    const cp_provenance *made = &self->outputs->provenance;
    self->folder = line_text(line, "%s.shards", self->outputs->file);
    self->name = line_text(line, "calopipe-%08" PRIx32, checksum(self->folder));
    self->heading =
        line_text(line, "; Submitted as %" PRIu64 " shards of %s, with the settings %08" PRIx32 ".\n", line->shards,
                  made->selection, checksum(line_text(line, "%s%s", made->job, made->contents)));
    if (strchr(self->folder, '\\'))
        cp_error_set(&line->error, CP_BAD_JOB, "Slurm cannot write logs to a path with a backslash, as in %s",
                     self->folder);
    return line->error.status;
}

static bool is_shard_done(submission *self, uint64_t shard) {
    bool done = true;
    for (output *to = self->outputs; to && !self->line->error.status; to = to->next) {
        char path[PATH_MAX];
        cp_error other = {0};
        cp_provenance own = to->provenance;
        own.shard = shard;
        own.shards = self->line->shards;
        snprintf(path, sizeof path, "%s/%s/shard-%" PRIu64 "%s", self->folder, to->section, shard, to->ending);
        done = cp_is_output_complete(to->format, path, &own, &other) && done;
        if (other.status)
            cp_error_set(&self->line->error, CP_BAD_JOB, "%s; to start afresh, remove %s", other.text, self->folder);
    }
    return done;
}

/* Also fails now if the merge would be refused at the end. */
static bool is_merged(submission *self) {
    bool merged = true;
    for (output *to = self->outputs; to; to = to->next) {
        cp_provenance own = to->provenance;
        own.writer = CP_MERGE_WRITER;
        const bool complete = cp_is_output_complete(to->format, to->file, &own, &(cp_error){0});
        if (!complete && !self->line->selection.force)
            cp_check_replacing_piece(to->format, to->file, &own, &self->line->error);
        merged = merged && complete;
    }
    return merged;
}

static const char *script_head(submission *self, const char *purpose) {
    return line_text(self->line, "#!/bin/sh\n# Written by calopipe submit: %s.\nset -eu\ncd %s\n", purpose,
                     shell_word(self->line, self->folder));
}

static const char *shard_script(submission *self, uint64_t first) {
    job_line *line = self->line;
    const char *text = line_text(line,
                                 "%sshard=$((%" PRIu64 " + SLURM_ARRAY_TASK_ID))\n"
                                 "exec %s run job.ini --resume --shard \"$shard/%" PRIu64 "\"",
                                 script_head(self, "one shard"), first, self->program, line->shards);
    if (line->selection.skip)
        text = line_text(line, "%s --skip %" PRIu64, text, line->selection.skip);
    if (line->selection.events != UINT64_MAX)
        text = line_text(line, "%s --events %" PRIu64, text, line->selection.events);
    for (const output *to = self->outputs; to; to = to->next)
        text = line_text(line, "%s \\\n    %s\"$shard\"%s", text,
                         shell_word(line, line_text(line, "%s.file=%s/shard-", to->section, to->section)), to->ending);
    return line_text(line, "%s\n", text);
}

/* The merge expands the pattern itself: the names may be more than a command line holds. */
static const char *merge_script(submission *self) {
    job_line *line = self->line;
    const char *text = script_head(self, "the merge");
    for (const output *to = self->outputs; to; to = to->next) {
        const char *pattern = line_text(line, "./%s/shard-*%s", escaped(line, to->section, "*?[", '\\'), to->ending);
        text = line_text(line, "%s%s merge%s --format %s %s %s\n", text, self->program,
                         line->selection.force ? " --force" : "", shell_word(line, to->module),
                         shell_word(line, to->file), shell_word(line, pattern));
    }
    return text;
}

static void make_folder(const submission *self, const char *path) {
    job_line *line = self->line;
    if (!line->dry_run && !line->error.status && mkdir(path, 0777) != 0 && errno != EEXIST)
        cp_error_set(&line->error, CP_ERROR, "%s: cannot make the folder: %s", path, strerror(errno));
}

/* Shards of an earlier submission may be reading the file, so it is replaced in one step. */
static void write_file(submission *self, const char *name, const char *text) {
    cp_error *error = &self->line->error;
    const char *path = line_text(self->line, "%s/%s", self->folder, name);
    cp_partial file;
    if (error->status)
        return;
    if (self->line->dry_run) {
        printf("==> %s <==\n%s\n", path, text);
    } else if (cp_partial_open(&file, path, error) == CP_OK) {
        if (dprintf(file.descriptor, "%s", text) < 0)
            cp_partial_fail(&file, errno, error);
        cp_partial_close(&file, true, error);
    }
}

/* "" if there is no such file. */
static const char *read_first_line(const submission *self, const char *name) {
    char text[256] = "";
    FILE *file = fopen(line_text(self->line, "%s/%s", self->folder, name), "re");
    const char *first = file && fgets(text, sizeof text, file) ? line_text(self->line, "%s", text) : "";
    if (file)
        fclose(file);
    return first;
}

static void write_files(submission *self) {
    job_line *line = self->line;
    make_folder(self, self->folder);
    for (const output *to = self->outputs; to; to = to->next)
        make_folder(self, line_text(line, "%s/%s", self->folder, to->section));
    write_file(self, "job.ini", line_text(line, "%s%s", self->heading, cp_job_fact(line->job, "whole_job")));
    write_file(self, "merge.sh", merge_script(self));
}

/* Our options come after the user's, so that they hold. Slurm expands % in the whole path of a log. */
static const char *sbatch_command(submission *self, const char *script, const char *log, const char *users,
                                  const char *ours) {
    job_line *line = self->line;
    const char *logs = line_text(line, "--output=%s/%s", escaped(line, self->folder, "%", '%'), log);
    return line_text(line, "sbatch %s%s --parsable --job-name=%s %s%s%s%s %s", shell_word(line, logs), users,
                     self->name, shell_word(line, line_text(line, "--chdir=%s", self->folder)),
                     *self->cluster ? " --clusters=" : "", *self->cluster ? shell_word(line, self->cluster) : "", ours,
                     shell_word(line, line_text(line, "%s/%s", self->folder, script)));
}

/* Returns the job's id, or "" if Slurm did not take it. Jobs wait only for others of their own cluster, so the first
 * one settles that. */
static const char *send(submission *self, const char *command) {
    if (self->line->dry_run) {
        if (!self->line->error.status)
            puts(command);
        return "ARRAY";
    }
    const slurm_job job = run_sbatch(self->line, command);
    if (*job.id && !*self->cluster)
        write_file(self, "cluster", self->cluster = job.cluster);
    return job.id;
}

static void refuse(const submission *self, const char *command) {
    cp_error_set(&self->line->error, CP_ERROR, "Slurm did not take the job; the command was: %s", command);
}

/* The command for the missing ones of `count` shards from `first` on. An array with a limit on its running tasks waits
 * for the array `previous`, so that the limit holds for all of them. */
static const char *array_command(submission *self, const bool *missing, uint64_t first, uint64_t count,
                                 const char *previous) {
    job_line *line = self->line;
    const char *stem = first ? line_text(line, "shard-from-%" PRIu64, first) : "shard";
    const char *script = line_text(line, "%s.sh", stem);
    const char *ours = line_text(line, " --array=%s%s", array_ranges(line, missing + first, count, 0),
                                 *self->options.throttle ? shell_word(line, self->options.throttle) : "");
    if (*previous && *self->options.throttle)
        ours = line_text(line, "%s --dependency=afterany:%s", ours, previous);
    write_file(self, script, shard_script(self, first));
    return sbatch_command(self, script, line_text(line, "%s-%%a.log", stem), self->options.shards, ours);
}

/* Returns ":ID" for each array that it made. */
static const char *send_arrays(submission *self, const bool *missing) {
    job_line *line = self->line;
    const char *ids = "", *previous = "";
    for (uint64_t first = 0, size = ARRAY_SIZE; first < line->shards && !line->error.status;) {
        const uint64_t count = cp_least(size, line->shards - first);
        if (memchr(missing + first, true, count)) {
            const char *command = array_command(self, missing, first, count, previous), *id = send(self, command);
            const uint64_t limit = *id ? 0 : ask_array_limit(line, self->options.clusters);
            if (limit && limit < count) {
                fprintf(stderr, "calopipe: trying again with arrays of %" PRIu64 ", the most that Slurm takes\n",
                        size = limit);
                continue;
            }
            if (!*id)
                refuse(self, command);
            else if (!line->dry_run)
                printf("submitted shards %s of %" PRIu64 " as job %s\n",
                       array_ranges(line, missing + first, count, first), line->shards, id);
            ids = line_text(line, "%s:%s", ids, previous = id);
        }
        first += count;
    }
    return ids;
}

static void send_all(submission *self, const bool *missing, slurm_queue queue) {
    job_line *line = self->line;
    write_files(self);
    const char *ids = send_arrays(self, missing);
    const char *after =
        line_text(line, "%s%s%s%s", *ids ? ",afterok" : "", ids, *queue.arrays ? ",afterany" : "", queue.arrays);
    const char *command =
        sbatch_command(self, "merge.sh", "merge.log", self->options.merge,
                       *after ? line_text(line, " --dependency=%s --kill-on-invalid-dep=yes", after + 1) : "");
    const char *id = send(self, command);
    if (!*id)
        refuse(self, command);
    else if (!line->error.status && !line->dry_run)
        printf("submitted the merge into %s as job %s; the logs are in %s\n", self->outputs->file, id, self->folder);
}

/* What earlier submissions have in the queue. That has written nothing yet to compare this job with. */
static slurm_queue find_queued(submission *self, bool *active) {
    job_line *line = self->line;
    if (line->dry_run || access(self->folder, F_OK) != 0)
        return (slurm_queue){"", false};
    const char *cluster = read_first_line(self, "cluster");
    const bool recorded = access(line_text(line, "%s/cluster", self->folder), F_OK) == 0;
    const slurm_queue queue = ask_queue(line, self->name, recorded ? cluster : self->options.clusters, active);
    if (!*queue.arrays && !queue.merging)
        return queue;
    self->cluster = cluster;
    if (strcmp(read_first_line(self, "job.ini"), self->heading) != 0)
        cp_error_set(&line->error, CP_BAD_JOB,
                     "the queue holds a job for %s with other settings, inputs, events or shards; to start afresh, run "
                     "`scancel --name=%s%s%s` and remove %s",
                     self->outputs->file, self->name, *cluster ? " --clusters=" : "", cluster, self->folder);
    return queue;
}

static void submit_missing(submission *self) {
    job_line *line = self->line;
    bool *active = cp_pool_alloc(&line->pool, 2 * line->shards, sizeof *active, &line->error);
    if (!active)
        return;
    bool *missing = active + line->shards;
    /* The queue is asked first: a shard that ends meanwhile must not look both inactive and unfinished. */
    const slurm_queue queue = find_queued(self, active);
    for (uint64_t shard = 0; shard < line->shards; shard++)
        missing[shard] = !is_shard_done(self, shard) && !active[shard];
    const bool any = memchr(missing, true, line->shards), merged = is_merged(self);
    if (line->error.status)
        return;
    if (!any && !*queue.arrays && merged)
        printf("nothing to submit: %s is complete\n", self->outputs->file);
    else if (!any && queue.merging)
        printf("nothing to submit: the rest is in the queue, as `squeue --name=%s` shows\n", self->name);
    else
        send_all(self, missing, queue);
}

static int submit_job(job_line *line) {
    if (!line->shards)
        return cp_error_set(&line->error, CP_BAD_JOB, "submit needs --shards N");
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return cp_error_set(&line->error, CP_ERROR, "cannot find the path of this program: %s", strerror(errno));
    submission self = {line,
                       .program = shell_word(line, program),
                       .options = read_sbatch_options(line),
                       .cluster = "",
                       .folder = "",
                       .heading = ""};
    if (!job_says(line, cp_job_check(line->job)) && !find_outputs(&self) && self.outputs)
        submit_missing(&self);
    return line->error.status;
}

int cp_command_submit(int argc, char **argv) {
    return with_job(argc, argv, COMMAND_SUBMIT, submit_job);
}
