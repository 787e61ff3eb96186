/* The files that flags name: a report, a trace, and the job that replays a dump. */
#include "cli/job_line.h"

#include <errno.h>
#include <string.h>

FILE *open_side_file(job_line *line, const char *flag, const char *path) {
    if (path && (cp_job_reads(line->job, path) || cp_job_writes(line->job, path)))
        cp_error_set(&line->error, CP_BAD_JOB, "%s %s would overwrite one of the job's own files", flag, path);
    FILE *file = path && !line->error.status ? fopen(path, "we") : NULL;
    if (path && !file)
        cp_error_set(&line->error, CP_ERROR, "%s: cannot write %s: %s", flag, path, strerror(errno));
    return file;
}

void close_side_file(job_line *line, FILE *file, const char *path) {
    const bool failed = file && ferror(file);
    if (file && (fclose(file) != 0 || failed))
        cp_error_set(&line->error, CP_ERROR, "cannot write %s: %s", path, strerror(errno));
}
