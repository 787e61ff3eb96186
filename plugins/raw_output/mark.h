/* A raw stream has no room for its writer, and looks like recorded data. So an output carries a mark that names the
 * writer, the shard and its contents: an extended attribute, or a hidden file where there are none. Host code. */
#ifndef RAW_OUTPUT_MARK_H
#define RAW_OUTPUT_MARK_H

#include <calopipe/event_file.h>
#include <calopipe/module.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MARK_ATTRIBUTE "user.calopipe.written_by"
enum { MARK_SIZE = 160 };

/* The mark that this job would give the file. */
static inline void make_mark(const char *path, cp_context *context, char mark[MARK_SIZE], cp_error *error) {
    cp_provenance file;
    void *const stamps = cp_stamp_inputs(&file, path, error);
    if (stamps)
        snprintf(mark, MARK_SIZE, "%s, shard %s, %s\n", cp_job_info(context, "writer"), cp_job_info(context, "shard"),
                 file.stamps[0]);
    free(stamps);
}

static inline int open_mark_file(const char *path, int flags) {
    char name[PATH_MAX];
    const char *const own = strrchr(path, '/') + 1;
    snprintf(name, sizeof name, "%.*s.%s.written_by", (int)(own - path), path, own);
    return open(name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
}

static inline void write_mark(const cp_partial *file, cp_context *context, cp_error *error) {
    char mark[MARK_SIZE] = "";
    make_mark(file->temporary, context, mark, error);
    if (fsetxattr(file->descriptor, MARK_ATTRIBUTE, mark, strlen(mark), 0) == 0)
        return;
    const int descriptor = open_mark_file(file->path, O_WRONLY | O_CREAT | O_TRUNC);
    if (descriptor >= 0) { /* without it the output is whole all the same */
        dprintf(descriptor, "%s", mark);
        close(descriptor);
    }
}

/* Fails if the job must not replace the file. */
static inline int check_mark(const char *path, cp_context *context, cp_error *error) {
    if (cp_job_info(context, "force"))
        return error->status;
    char own[MARK_SIZE] = "", found[MARK_SIZE] = "";
    make_mark(path, context, own, error);
    const int descriptor =
        getxattr(path, MARK_ATTRIBUTE, found, MARK_SIZE - 1) < 0 ? open_mark_file(path, O_RDONLY) : -1;
    if (descriptor >= 0) {
        CP_UNUSED const ssize_t length = read(descriptor, found, MARK_SIZE - 1);
        close(descriptor);
    }
    return cp_check_replacing(
        path, strcmp(own, found) == 0 ? NULL : "it is not marked as an earlier output of this shard", error);
}

#endif
