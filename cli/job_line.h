/* What the commands that take a job share: the command line, the job that it opens, and signals. */
#ifndef CLI_JOB_LINE_H
#define CLI_JOB_LINE_H

#include <calopipe/calopipe.h>
#include <calopipe/partial.h>
#include <calopipe/tools.h>

typedef enum job_command { COMMAND_RUN, COMMAND_CHECK, COMMAND_BENCH, COMMAND_SUBMIT } job_command;

typedef struct job_line {
    cp_job *job;
    cp_selection selection;
    const char *report, *trace, *dump;
    bool quiet, dry_run;
    double seconds;
    uint64_t repeats, shards;
    const char **sbatch_options, **merge_options; /* each ends with NULL, and the first may be NULL */
    cp_host_pool pool;
    cp_error error; /* the command's */
} job_line;

/* Parses the arguments and opens the job. Then calls `command`, closes the job, prints any error, and returns the exit
 * status. Meanwhile SIGINT and SIGTERM stop the job, and a crash names the module. */
int with_job(int argc, char **argv, job_command which, int (*command)(job_line *line));
/* Takes what a call of the job returned. Makes a failure the command's, and returns the command's status. */
int job_says(job_line *line, int status);

/* side_file.c */

typedef struct side_file {
    FILE *stream; /* NULL for a NULL path, and after a failure */
    cp_partial file;
    cp_lock lock;
} side_file;

/* Opens the file of a flag for writing, unless the job uses it or it must not be replaced. */
side_file open_side_file(job_line *line, const char *flag, const char *path);
/* Gives the file its name if anything was written, also after the job has failed. A failed write fails the command. */
void close_side_file(job_line *line, side_file *side);

#endif
