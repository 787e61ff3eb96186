/* calopipe submit: hands Slurm an array of the shards that are missing, and a merge that waits for them. */
#include "cli/commands.h"
#include "cli/job_line.h"
#include "cli/slurm.h"
#include "files/merge.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct output {
    const char *section, *file;
    bool in_parts;
    struct output *next;
} output;

typedef struct submission {
    job_line *line;
    output *outputs;
    const char *folder, *name, *program;
    const char *heading; /* the first line of job.ini, which tells submissions of different results apart */
    cp_provenance provenance;
} submission;

static uint32_t checksum(const char *text) {
    return (uint32_t)cp_digest(0, text, strlen(text));
}

static bool find_outputs(submission *self) {
    job_line *line = self->line;
    output **end = &self->outputs;
    const cp_description *job = cp_job_describe(line->job);
    for (uint32_t i = 0; job && i < job->module_count; i++) {
        const cp_module_info *module = &job->modules[i];
        const char *events_per_file = cp_job_value(line->job, module->section, "events_per_file");
        if (!*module->writes)
            continue;
        if (!events_per_file) {
            cp_error_set(&line->error, CP_BAD_JOB, "[%s] cannot be sharded: its files cannot be merged",
                         module->section);
            return false;
        }
        const output found = {module->section, module->writes[1], strtod(events_per_file, NULL) > 0, NULL};
        if (!(*end = cp_pool_copy(&line->pool, &found, sizeof found, &line->error)))
            return false;
        end = &(*end)->next;
    }
    if (!self->outputs) {
        cp_error_set(&line->error, CP_BAD_JOB, "%s has no hdf5_output, so its shards would write nothing",
                     cp_job_fact(line->job, "name"));
        return false;
    }
    self->folder = line_text(line, "%s.shards", self->outputs->file);
    self->name = line_text(line, "calopipe-%08" PRIx32, checksum(self->folder));
    self->heading =
        line_text(line, "; Submitted as %" PRIu64 " shards of %s, with the settings %08" PRIx32 ".\n",
                  self->line->shards, cp_job_fact(line->job, "selection"), checksum(cp_job_fact(line->job, "job")));
    return !line->error.status;
}

/* Whether the file exists and ends its shard. One from another job is a failure, or with `merged` counts as missing. */
static bool is_last_piece(submission *self, const output *to, const char *path, bool merged) {
    cp_error ignored = {0}, *error = merged ? &ignored : &self->line->error, difference = {0};
    cp_provenance found = {0}, own = self->provenance;
    own.section = to->section;
    own.shards = merged ? 1 : self->line->shards;
    cp_file *file = cp_file_open(path, "events", error);
    if (file && !cp_read_provenance(file, &found, error) &&
        cp_check_same_job(file, &found, &own, "this job", &difference))
        cp_error_set(error, CP_BAD_JOB, "%s; to start afresh, remove %s", difference.text, self->folder);
    cp_file_close(file);
    return !error->status && found.last;
}

static bool is_shard_done(submission *self, uint64_t shard) {
    bool done = true;
    for (const output *to = self->outputs; to; to = to->next) {
        const char *file = line_text(self->line, "%s/%s/shard-%" PRIu64 ".h5", self->folder, to->section, shard);
        char path[PATH_MAX];
        bool ended = false;
        for (uint64_t part = 0; !ended && !self->line->error.status && (part == 0 || to->in_parts); part++) {
            const char *piece = to->in_parts ? cp_part_name(file, part, path, sizeof path) : file;
            if (access(piece, F_OK) != 0)
                break;
            ended = is_last_piece(self, to, piece, false);
        }
        done = done && ended;
    }
    return done;
}

static bool is_merged(submission *self) {
    bool merged = true;
    for (const output *to = self->outputs; to; to = to->next)
        merged = merged && is_last_piece(self, to, to->file, true);
    return merged;
}

static const char *script_head(submission *self, const char *purpose) {
    return line_text(self->line, "#!/bin/sh\n# Written by calopipe submit: %s.\nset -eu\ncd %s\n", purpose,
                     cp_shell_word(self->line, self->folder));
}

static const char *shard_script(submission *self) {
    job_line *line = self->line;
    const char *text = line_text(line, "%sexec %s run job.ini --resume --shard \"$SLURM_ARRAY_TASK_ID/%" PRIu64 "\"",
                                 script_head(self, "one shard"), self->program, self->line->shards);
    if (line->selection.skip)
        text = line_text(line, "%s --skip %" PRIu64, text, line->selection.skip);
    if (line->selection.events != UINT64_MAX)
        text = line_text(line, "%s --events %" PRIu64, text, line->selection.events);
    for (const output *to = self->outputs; to; to = to->next)
        text = line_text(line, "%s \\\n    %s\"$SLURM_ARRAY_TASK_ID\".h5", text,
                         cp_shell_word(line, line_text(line, "%s.file=%s/shard-", to->section, to->section)));
    return line_text(line, "%s\n", text);
}

static const char *merge_script(submission *self) {
    job_line *line = self->line;
    const char *text = script_head(self, "the merge");
    for (const output *to = self->outputs; to; to = to->next)
        text = line_text(line, "%s%s merge %s ./%s/shard-*.h5\n", text, self->program, cp_shell_word(line, to->file),
                         cp_shell_word(line, to->section));
    return text;
}

static void make_folder(const submission *self, const char *path) {
    job_line *line = self->line;
    if (!self->line->dry_run && !line->error.status && mkdir(path, 0777) != 0 && errno != EEXIST)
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

static void write_files(submission *self) {
    job_line *line = self->line;
    make_folder(self, self->folder);
    for (const output *to = self->outputs; to; to = to->next)
        make_folder(self, line_text(line, "%s/%s", self->folder, to->section));
    const char *resolved = cp_job_fact(line->job, "whole_job");
    write_file(self, "job.ini", resolved ? line_text(line, "%s%s", self->heading, resolved) : "");
    write_file(self, "shard.sh", shard_script(self));
    write_file(self, "merge.sh", merge_script(self));
}

/* Our options come after the user's, so that they hold. Returns the Slurm job's id. */
static const char *send(submission *self, const char *script, const char *log, const char *users, const char *ours) {
    job_line *line = self->line;
    const char *command = line_text(line, "sbatch --output=%s%s --parsable --job-name=%s %s %s %s", log, users,
                                    self->name, cp_shell_word(line, line_text(line, "--chdir=%s", self->folder)), ours,
                                    cp_shell_word(line, line_text(line, "%s/%s", self->folder, script)));
    if (!self->line->dry_run)
        return cp_sbatch(line, command);
    if (!line->error.status)
        puts(command);
    return "ARRAY";
}

static void send_all(submission *self, const char *shards, cp_slurm_queue queue) {
    job_line *line = self->line;
    const char *after = *queue.arrays ? line_text(line, ",afterany%s", queue.arrays) : "";
    write_files(self);
    if (*shards) {
        const char *id =
            send(self, "shard.sh", "shard-%a.log", cp_sbatch_options(line, self->line->sbatch_options, true),
                 line_text(line, "--array=%s", shards));
        after = line_text(line, ",afterok:%s%s", id, after);
        if (!line->error.status && !self->line->dry_run)
            printf("submitted shards %s of %" PRIu64 " as job %s\n", shards, self->line->shards, id);
    }
    const char *options = line_text(line, "%s%s", cp_sbatch_options(line, self->line->sbatch_options, false),
                                    cp_sbatch_options(line, self->line->merge_options, true));
    const char *id = send(self, "merge.sh", "merge.log", options,
                          *after ? line_text(line, "--dependency=%s --kill-on-invalid-dep=yes", after + 1) : "");
    if (!line->error.status && !self->line->dry_run)
        printf("submitted the merge into %s as job %s; the logs are in %s\n", self->outputs->file, id, self->folder);
}

/* What is in the queue has written nothing yet to compare this job with. */
static void check_queued_job(const submission *self) {
    char line[256] = "";
    FILE *file = fopen(line_text(self->line, "%s/job.ini", self->folder), "re");
    if (!file || !fgets(line, sizeof line, file) || strcmp(line, self->heading) != 0)
        cp_error_set(&self->line->error, CP_BAD_JOB,
                     "the queue holds a job for %s with other settings, events or shards; to start afresh, run "
                     "`scancel --name=%s` and remove %s",
                     self->outputs->file, self->name, self->folder);
    if (file)
        fclose(file);
}

static void submit_missing(submission *self) {
    job_line *line = self->line;
    bool *active = cp_pool_alloc(&line->pool, 2 * self->line->shards, sizeof *active, &line->error);
    if (!active)
        return;
    bool *missing = active + self->line->shards;
    const bool earlier = access(self->folder, F_OK) == 0;
    /* The queue is asked first: a shard that ends meanwhile must not look both inactive and unfinished. */
    const cp_slurm_queue queue = earlier && !self->line->dry_run
                                     ? cp_ask_queue(line, self->name, active, self->line->shards)
                                     : (cp_slurm_queue){"", false};
    if (*queue.arrays || queue.merging)
        check_queued_job(self);
    for (uint64_t shard = 0; shard < self->line->shards; shard++)
        missing[shard] = !is_shard_done(self, shard) && !active[shard];
    const char *shards = cp_array_ranges(line, missing, self->line->shards);
    if (line->error.status)
        return;
    if (!*shards && !*queue.arrays && is_merged(self))
        printf("nothing to submit: %s is complete\n", self->outputs->file);
    else if (!*shards && queue.merging)
        printf("nothing to submit: the rest is in the queue, as `squeue --name=%s` shows\n", self->name);
    else
        send_all(self, shards, queue);
}

static int submit_job(job_line *line) {
    if (!line->shards)
        return cp_error_set(&line->error, CP_BAD_JOB, "submit needs --shards N");
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return cp_error_set(&line->error, CP_ERROR, "cannot find the path of this program: %s", strerror(errno));
    if (job_says(line, cp_job_check(line->job)))
        return line->error.status;
    submission self = {line, .program = cp_shell_word(line, program)};
    self.provenance = (cp_provenance){.job = cp_job_fact(line->job, "job"),
                                      .version = cp_job_fact(line->job, "version"),
                                      .selection = cp_job_fact(line->job, "selection")};
    void *stamps = cp_stamp_inputs(&self.provenance, cp_job_fact(line->job, "inputs"), &line->error);
    if (stamps && find_outputs(&self))
        submit_missing(&self);
    free(stamps);
    return line->error.status;
}

int cp_command_submit(int argc, char **argv) {
    return with_job(argc, argv, COMMAND_SUBMIT, submit_job);
}
