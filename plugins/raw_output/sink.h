/* Where raw_output's bytes go: a file that is named when it is complete, or a pipe. Host code. */
#ifndef RAW_OUTPUT_SINK_H
#define RAW_OUTPUT_SINK_H

#include "mark.h"
#include "raw/stream.h"
#include <calopipe/module.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SINK_STOP_CHECK_MS = 100 };

typedef struct raw_sink {
    cp_partial file; /* a pipe uses its path and descriptor */
    cp_lock lock;
    bool is_pipe;
} raw_sink;

/* Waits for a named pipe to get a reader, in such a way that the job can be stopped. */
static inline int sink_open_pipe(const char *path, cp_context *context) {
    for (;; poll(NULL, 0, SINK_STOP_CHECK_MS)) {
        const int descriptor = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        if (descriptor >= 0 || errno != ENXIO || cp_stopping(context))
            return descriptor;
    }
}

static inline int sink_open(raw_sink *sink, const char *path, cp_context *context, cp_error *error) {
    struct stat status;
    const bool standard = strcmp(path, "-") == 0;
    if (!standard && (stat(path, &status) != 0 || !(S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)))) {
        if (cp_lock_output(&sink->lock, path, error) == CP_OK)
            check_mark(path, context, error);
        return cp_partial_open(&sink->file, path, error);
    }
    sink->file.path = standard ? "standard output" : path;
    sink->file.descriptor = standard ? dup(STDOUT_FILENO) : sink_open_pipe(path, context);
    if (sink->file.descriptor < 0)
        return cp_partial_fail(&sink->file, errno, error);
    if (isatty(sink->file.descriptor)) {
        close(sink->file.descriptor);
        return cp_error_set(error, CP_ERROR, "%s is a terminal, and the records are binary", sink->file.path);
    }
    sink->is_pipe = true;
    return CP_OK;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static inline int sink_write(raw_sink *sink, const void *data, size_t size, cp_context *context, cp_error *error) {
    for (size_t done = 0; done < size && !error->status;) {
        struct pollfd output = {sink->file.descriptor, POLLOUT, 0};
        if (sink->is_pipe && poll(&output, 1, SINK_STOP_CHECK_MS) <= 0) {
            if (cp_stopping(context))
                cp_partial_fail(&sink->file, EINTR, error);
            continue;
        }
        const size_t part = sink->is_pipe && size - done > PIPE_BUF ? PIPE_BUF : size - done;
        const ssize_t written = write(sink->file.descriptor, (const char *)data + done, part);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR && errno != EAGAIN)
            cp_partial_fail(&sink->file, errno, error);
    }
    return error->status;
}

/* If `error` holds a failure, a file is removed. A pipe cannot be, so it ends in half a header, which readers refuse.
 */
static inline int sink_close(raw_sink *sink, cp_context *context, cp_error *error) {
    if (!sink->is_pipe) {
        if (!error->status && sink->file.temporary && check_mark(sink->file.path, context, error) == CP_OK)
            write_mark(&sink->file, context, error);
        cp_partial_close(&sink->file, true, error);
        cp_unlock_output(&sink->lock);
        return error->status;
    }
    cp_error ignored = {};
    if (error->status)
        sink_write(sink, RAW_MAGIC, strlen(RAW_MAGIC), context, &ignored);
    return close(sink->file.descriptor) != 0 ? cp_partial_fail(&sink->file, errno, error) : error->status;
}

#endif
