/* Shell words, and Slurm's commands. Text lasts as long as the command line, and a failure is the command's. */
#ifndef CP_CLI_SLURM_H
#define CP_CLI_SLURM_H

#include "cli/job_line.h"

/* Formatted text; "" on failure. */
const char *line_text(job_line *line, const char *format, ...) CP_PRINTF(2, 3);
/* A word that a shell reads as exactly `text`. */
const char *cp_shell_word(job_line *line, const char *text);
/* The options, which end with NULL, as shell words with a space before each; without `gpus`, those that ask for none.
 */
const char *cp_sbatch_options(job_line *line, const char *const *options, bool gpus);
/* The shards for which `wanted` is set, as sbatch's --array takes them. */
const char *cp_array_ranges(job_line *line, const bool *wanted, uint64_t shards);
/* Runs an sbatch command line, and returns the id of the job that it made. */
const char *cp_sbatch(job_line *line, const char *command);

/* Slurm's jobs of one name that are waiting or running. */
typedef struct cp_slurm_queue {
    const char *arrays; /* ":ID" for each job array */
    bool merging;       /* there is a job that is no array */
} cp_slurm_queue;

/* Sets `active` for each shard that is among them. */
cp_slurm_queue cp_ask_queue(job_line *line, const char *name, bool *active, uint64_t shards);

#endif
