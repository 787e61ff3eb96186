/* calopipe submit: hands Slurm an array of the shards that are missing, and a merge that waits for them. */
#include "cli/commands.h"
#include "cli/job_line.h"
#include "cli/slurm.h"
#include "files/merge.h"

#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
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
    const cp_job_line *wanted;
    cp_job *job;
    output *outputs;
    const char *folder, *name, *program;
    const char *heading; /* the first line of job.ini, which tells submissions of different results apart */
    cp_provenance provenance;
} submission;

/* The field of the module's parameter of that type and name, or NULL. */
static const void *find_parameter(const cp_step *step, cp_param_type type, const char *name) {
    for (const cp_param *param = step->module->params; param->name; param++)
        if (param->type == type && strcmp(param->name, name) == 0)
            return (const char *)step->state + param->offset;
    return NULL;
}

static uint32_t checksum(const char *text) {
    return libdeflate_crc32(0, text, strlen(text));
}

static bool find_outputs(submission *self) {
    cp_job *job = self->job;
    output **end = &self->outputs;
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++) {
        const char *const *file = step->module->consume ? find_parameter(step, CP_PARAM_PATH, "file") : NULL;
        const int64_t *events_per_file = find_parameter(step, CP_PARAM_INT, "events_per_file");
        if (!file)
            continue;
        if (strcmp(step->module->name, "hdf5_output") != 0 || !events_per_file) {
            cp_config_fail(step->section, "file", &job->error,
                           "cannot be sharded: only the files of hdf5_output can be merged");
            return false;
        }
        const output found = {step->name, *file, *events_per_file > 0, NULL};
        if (!(*end = cp_pool_copy(&job->pool, &found, sizeof found, &job->error)))
            return false;
        end = &(*end)->next;
    }
    if (!self->outputs) {
        cp_error_set(&job->error, CP_BAD_JOB, "%s has no hdf5_output, so its shards would write nothing",
                     job->config->name);
        return false;
    }
    self->folder = cp_job_text(job, "%s.shards", self->outputs->file);
    self->name = cp_job_text(job, "calopipe-%08" PRIx32, checksum(self->folder));
    self->heading = cp_job_text(job, "; Submitted as %" PRIu64 " shards of %s, with the settings %08" PRIx32 ".\n",
                                self->wanted->shards, job->selection_text, checksum(job->resolved));
    return !job->error.status;
}

/* Whether the file exists and ends its shard. One from another job is a failure, or with `merged` counts as missing. */
static bool is_last_piece(submission *self, const output *to, const char *path, bool merged) {
    cp_error ignored = {0}, *error = merged ? &ignored : &self->job->error, difference = {0};
    cp_provenance found = {0}, own = self->provenance;
    own.section = to->section;
    own.shards = merged ? 1 : self->wanted->shards;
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
        const char *file = cp_job_text(self->job, "%s/%s/shard-%" PRIu64 ".h5", self->folder, to->section, shard);
        char path[PATH_MAX];
        bool ended = false;
        for (uint64_t part = 0; !ended && !self->job->error.status && (part == 0 || to->in_parts); part++) {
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
    return cp_job_text(self->job, "#!/bin/sh\n# Written by calopipe submit: %s.\nset -eu\ncd %s\n", purpose,
                       cp_shell_word(self->job, self->folder));
}

static const char *shard_script(submission *self) {
    cp_job *job = self->job;
    const char *text = cp_job_text(job, "%sexec %s run job.ini --resume --shard \"$SLURM_ARRAY_TASK_ID/%" PRIu64 "\"",
                                   script_head(self, "one shard"), self->program, self->wanted->shards);
    if (job->selection.skip)
        text = cp_job_text(job, "%s --skip %" PRIu64, text, job->selection.skip);
    if (job->selection.events != UINT64_MAX)
        text = cp_job_text(job, "%s --events %" PRIu64, text, job->selection.events);
    for (const output *to = self->outputs; to; to = to->next)
        text = cp_job_text(job, "%s \\\n    %s\"$SLURM_ARRAY_TASK_ID\".h5", text,
                           cp_shell_word(job, cp_job_text(job, "%s.file=%s/shard-", to->section, to->section)));
    return cp_job_text(job, "%s\n", text);
}

static const char *merge_script(submission *self) {
    cp_job *job = self->job;
    const char *text = script_head(self, "the merge");
    for (const output *to = self->outputs; to; to = to->next)
        text = cp_job_text(job, "%s%s merge %s ./%s/shard-*.h5\n", text, self->program, cp_shell_word(job, to->file),
                           cp_shell_word(job, to->section));
    return text;
}

static void make_folder(const submission *self, const char *path) {
    cp_job *job = self->job;
    if (!self->wanted->dry_run && !job->error.status && mkdir(path, 0777) != 0 && errno != EEXIST)
        cp_error_set(&job->error, CP_ERROR, "%s: cannot make the folder: %s", path, strerror(errno));
}

/* Shards of an earlier submission may be reading the file, so it is replaced in one step. */
static void write_file(submission *self, const char *name, const char *text) {
    cp_error *error = &self->job->error;
    const char *path = cp_job_text(self->job, "%s/%s", self->folder, name);
    cp_partial file;
    if (error->status)
        return;
    if (self->wanted->dry_run) {
        printf("==> %s <==\n%s\n", path, text);
    } else if (cp_partial_open(&file, path, error) == CP_OK) {
        if (dprintf(file.descriptor, "%s", text) < 0)
            cp_partial_fail(&file, errno, error);
        cp_partial_close(&file, true, error);
    }
}

static void write_files(submission *self) {
    cp_job *job = self->job;
    make_folder(self, self->folder);
    for (const output *to = self->outputs; to; to = to->next)
        make_folder(self, cp_job_text(job, "%s/%s", self->folder, to->section));
    const char *resolved = cp_config_resolved(job->config, &job->error);
    write_file(self, "job.ini", resolved ? cp_job_text(job, "%s%s", self->heading, resolved) : "");
    write_file(self, "shard.sh", shard_script(self));
    write_file(self, "merge.sh", merge_script(self));
}

/* Our options come after the user's, so that they hold. Returns the Slurm job's id. */
static const char *send(submission *self, const char *script, const char *log, const char *users, const char *ours) {
    cp_job *job = self->job;
    const char *command = cp_job_text(job, "sbatch --output=%s%s --parsable --job-name=%s %s %s %s", log, users,
                                      self->name, cp_shell_word(job, cp_job_text(job, "--chdir=%s", self->folder)),
                                      ours, cp_shell_word(job, cp_job_text(job, "%s/%s", self->folder, script)));
    if (!self->wanted->dry_run)
        return cp_sbatch(job, command);
    if (!job->error.status)
        puts(command);
    return "ARRAY";
}

static void send_all(submission *self, const char *shards, cp_slurm_queue queue) {
    cp_job *job = self->job;
    const char *after = *queue.arrays ? cp_job_text(job, ",afterany%s", queue.arrays) : "";
    write_files(self);
    if (*shards) {
        const char *id =
            send(self, "shard.sh", "shard-%a.log", cp_sbatch_options(job, self->wanted->sbatch_options, true),
                 cp_job_text(job, "--array=%s", shards));
        after = cp_job_text(job, ",afterok:%s%s", id, after);
        if (!job->error.status && !self->wanted->dry_run)
            printf("submitted shards %s of %" PRIu64 " as job %s\n", shards, self->wanted->shards, id);
    }
    const char *options = cp_job_text(job, "%s%s", cp_sbatch_options(job, self->wanted->sbatch_options, false),
                                      cp_sbatch_options(job, self->wanted->merge_options, true));
    const char *id = send(self, "merge.sh", "merge.log", options,
                          *after ? cp_job_text(job, "--dependency=%s --kill-on-invalid-dep=yes", after + 1) : "");
    if (!job->error.status && !self->wanted->dry_run)
        printf("submitted the merge into %s as job %s; the logs are in %s\n", self->outputs->file, id, self->folder);
}

/* What is in the queue has written nothing yet to compare this job with. */
static void check_queued_job(const submission *self) {
    char line[256] = "";
    FILE *file = fopen(cp_job_text(self->job, "%s/job.ini", self->folder), "re");
    if (!file || !fgets(line, sizeof line, file) || strcmp(line, self->heading) != 0)
        cp_error_set(&self->job->error, CP_BAD_JOB,
                     "the queue holds a job for %s with other settings, events or shards; to start afresh, run "
                     "`scancel --name=%s` and remove %s",
                     self->outputs->file, self->name, self->folder);
    if (file)
        fclose(file);
}

static void submit_missing(submission *self) {
    cp_job *job = self->job;
    bool *active = cp_pool_alloc(&job->pool, 2 * self->wanted->shards, sizeof *active, &job->error);
    if (!active)
        return;
    bool *missing = active + self->wanted->shards;
    const bool earlier = access(self->folder, F_OK) == 0;
    /* The queue is asked first: a shard that ends meanwhile must not look both inactive and unfinished. */
    const cp_slurm_queue queue = earlier && !self->wanted->dry_run
                                     ? cp_ask_queue(job, self->name, active, self->wanted->shards)
                                     : (cp_slurm_queue){"", false};
    if (*queue.arrays || queue.merging)
        check_queued_job(self);
    for (uint64_t shard = 0; shard < self->wanted->shards; shard++)
        missing[shard] = !is_shard_done(self, shard) && !active[shard];
    const char *shards = cp_array_ranges(job, missing, self->wanted->shards);
    if (job->error.status)
        return;
    if (!*shards && !*queue.arrays && is_merged(self))
        printf("nothing to submit: %s is complete\n", self->outputs->file);
    else if (!*shards && queue.merging)
        printf("nothing to submit: the rest is in the queue, as `squeue --name=%s` shows\n", self->name);
    else
        send_all(self, shards, queue);
}

static int submit_job(const cp_job_line *line) {
    cp_job *job = line->job;
    if (!line->shards)
        return cp_error_set(&job->error, CP_BAD_JOB, "submit needs --shards N");
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return cp_error_set(&job->error, CP_ERROR, "cannot find the path of this program: %s", strerror(errno));
    if (cp_job_start(job))
        return job->error.status;
    submission self = {line, job, .program = cp_shell_word(job, program)};
    self.provenance = (cp_provenance){.job = job->resolved, .version = CP_VERSION, .selection = job->selection_text};
    void *stamps = cp_stamp_inputs(&self.provenance, job->inputs, &job->error);
    if (stamps && find_outputs(&self))
        submit_missing(&self);
    free(stamps);
    return job->error.status;
}

int cp_command_submit(int argc, char **argv) {
    return cp_with_job(argc, argv, CP_COMMAND_SUBMIT, submit_job);
}
