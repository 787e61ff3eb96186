/* Shell words, and Slurm's commands. Text lasts as long as the command line, and a failure is the command's. */
#ifndef CLI_SLURM_H
#define CLI_SLURM_H

#include "cli/job_line.h"

/* Formatted text; "" on failure. */
const char *line_text(job_line *line, const char *format, ...) CP_PRINTF(2, 3);
/* A word that a shell reads as exactly `text`. */
const char *shell_word(job_line *line, const char *text);
/* `text` with `escape` before each of the `special` characters. */
const char *escaped(job_line *line, const char *text, const char *special, char escape);

/* The user's options for sbatch. */
typedef struct sbatch_options {
    const char *shards, *merge; /* shell words, with a space before each */
    const char *throttle;       /* "%N" of --array, or "" */
    const char *clusters;       /* of --clusters, or "" */
} sbatch_options;

/* Also clears the environment of variables that would change which jobs Slurm's commands make or show. */
sbatch_options read_sbatch_options(job_line *line);
/* The indices below `count` for which `wanted` is set, plus `offset`, as sbatch's --array takes them. */
const char *array_ranges(job_line *line, const bool *wanted, uint64_t count, uint64_t offset);

typedef struct slurm_job {
    const char *id;      /* "" if Slurm did not take it */
    const char *cluster; /* "" for the local one */
} slurm_job;

slurm_job run_sbatch(job_line *line, const char *command);
/* The cluster's MaxArraySize, or 0 if it does not tell. */
uint64_t ask_array_limit(job_line *line, const char *clusters);

/* Slurm's jobs of one name that are waiting or running. */
typedef struct slurm_queue {
    const char *arrays; /* ":ID" for each job array */
    bool merging;       /* there is a job that is no array */
} slurm_queue;

/* Sets `active` for each shard that is among them. An array whose script is shard-from-N.sh begins with shard N. */
slurm_queue ask_queue(job_line *line, const char *name, const char *clusters, bool *active);

#endif
