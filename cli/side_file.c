/* The files that flags name: a report, a trace, and the job that replays a dump. They are written as outputs are. */
#include "cli/job_line.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Why the flag must not replace the file, or NULL. */
static const char *objection_to(const char *flag, const char *path) {
    static char start[1 << 16];
    FILE *file = fopen(path, "re");
    start[file ? fread(start, 1, sizeof start - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    if (strcmp(flag, "--dump") == 0)
        return strstr(start, "-saved]\nmodule = ") ? NULL : "it is no earlier dump";
    return start[strspn(start, "[ \t\r\n")] == '{' ? NULL : "it is no JSON file";
}

/* Such a name may lead to a file, but one that the shell has opened for us. */
static bool is_descriptor(const char *path) {
    return strstr(path, "/dev/std") == path || strstr(path, "/dev/fd/") == path || strstr(path, "/proc/") == path;
}

static void open_partial(job_line *line, side_file *side, const char *flag, const char *path) {
    cp_error refusal = {0};
    if (!line->selection.force && cp_check_replacing(path, objection_to(flag, path), &refusal))
        cp_error_set(&line->error, refusal.status, "%s %s", flag, refusal.text);
    if (!cp_lock_output(&side->lock, path, &line->error) && !cp_partial_open(&side->file, path, &line->error))
        side->stream = fdopen(dup(side->file.descriptor), "w");
}

side_file open_side_file(job_line *line, const char *flag, const char *path) {
    side_file side = {.file.path = path};
    if (!path || line->error.status)
        return side;
    struct stat status;
    if (cp_job_reads(line->job, path) || cp_job_writes(line->job, path))
        cp_error_set(&line->error, CP_BAD_JOB, "%s %s would overwrite one of the job's own files", flag, path);
    else if (is_descriptor(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        side.stream = fopen(path, "ae");
    else
        open_partial(line, &side, flag, path);
    if (!side.stream)
        cp_error_set(&line->error, CP_ERROR, "%s: cannot write %s: %s", flag, path, strerror(errno));
    return side;
}

void close_side_file(job_line *line, side_file *side) {
    cp_error error = {0};
    const bool written = side->stream && ftell(side->stream) != 0, failed = side->stream && ferror(side->stream);
    if (side->stream && (fclose(side->stream) != 0 || failed))
        cp_error_set(&error, CP_ERROR, "cannot write %s: %s", side->file.path, strerror(errno));
    cp_partial_close(&side->file, false, written ? &error : &(cp_error){.status = CP_ERROR});
    cp_unlock_output(&side->lock);
    if (error.status)
        cp_error_set(&line->error, error.status, "%s", error.text);
}
