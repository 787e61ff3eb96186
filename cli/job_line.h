/* What the commands that take a job share: the command line, the job that it opens, and signals. */
#ifndef CP_CLI_JOB_LINE_H
#define CP_CLI_JOB_LINE_H

#include "engine/job.h"
#include "job/scan.h"

#include <stdio.h>

typedef enum cp_job_command { CP_COMMAND_RUN, CP_COMMAND_CHECK, CP_COMMAND_BENCH, CP_COMMAND_SUBMIT } cp_job_command;

typedef struct cp_job_line {
    cp_job *job;
    const char *report, *trace, *dump;
    cp_scan_grid scan;
    bool quiet, dry_run;
    double seconds;
    uint64_t repeats, shards;
    const char **sbatch_options, **merge_options; /* each ends with NULL, and the first may be NULL */
} cp_job_line;

/* Parses the arguments and opens the job. Then calls `command`, closes the job, prints any error, and returns the exit
 * status. Meanwhile SIGINT and SIGTERM stop the job, and a crash names the module. */
int cp_with_job(int argc, char **argv, cp_job_command which, int (*command)(const cp_job_line *line));

/* Opens the file of a flag for writing, unless the job uses it. Gives NULL for a NULL path, and on failure. */
FILE *cp_open_side_file(cp_job *job, const char *flag, const char *path);
/* Takes NULL too. A failed write fails the job. */
void cp_close_side_file(cp_job *job, FILE *file, const char *path);

#endif
