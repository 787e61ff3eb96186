/* Keeps what a job writes off its other files. The job has been loaded. */
#ifndef FILES_OVERWRITING_H
#define FILES_OVERWRITING_H

#include "engine/job.h"

/* Whether that is one of the job's inputs or job files. */
bool cp_job_reads(const cp_job *job, const char *path);
/* Whether both paths lead to one file, which need not exist yet. A device such as /dev/null may be shared. */
bool cp_same_output(const char *first, const char *second);
/* A consumer other than `except` that writes to that file, or for "-" to the standard output. NULL if there is none. */
const cp_step *cp_find_writer(const cp_job *job, const cp_step *except, const char *path);

#endif
