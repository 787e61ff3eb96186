/* The output's names: its numbered parts, the lock that keeps other jobs off them, and where to resume. */
#include "output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS "0123456789"
enum { PART_DIGITS = 6, LONGEST_SUFFIX = 32 };

const char *part_name(const output_state *output, cp_context *context, uint64_t part) {
    const size_t size = strlen(output->file) + LONGEST_SUFFIX;
    char *name = output->events_per_file ? cp_temporary(context, size, 1) : NULL;
    return name ? cp_part_name(output->file, part, name, size) : output->events_per_file ? "" : output->file;
}

/* The holder removes the lock file at its end, so a lock counts only if the file still has its name. */
static int take_lock(output_state *output, cp_context *context, bool *exclusive) {
    const size_t size = strlen(output->file) + LONGEST_SUFFIX;
    char *path = cp_alloc(context, size, 1);
    if (!path)
        return CP_ERROR;
    snprintf(path, size, "%s.lock", output->file);
    for (;;) {
        struct stat held, named;
        const int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (lock < 0)
            return cp_fail(context, "%s: cannot write it: %s", output->file, strerror(errno));
        const int failure = flock(lock, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
        if (failure == EWOULDBLOCK) {
            close(lock);
            return cp_fail(context, "%s: a job that is still running writes it", output->file);
        }
        if (failure || fstat(lock, &held) != 0 || (stat(path, &named) == 0 && named.st_ino == held.st_ino)) {
            *exclusive = !failure;
            output->lock = lock;
            output->lock_path = path;
            return CP_OK;
        }
        close(lock);
    }
}

void release_name(output_state *output) {
    if (output->lock_path) {
        unlink(output->lock_path);
        close(output->lock);
    }
    output->lock_path = NULL;
}

/* If a name in the folder starts with that of one of our parts: what follows, and the part's number. Otherwise NULL. */
static const char *match_part(const output_state *output, const char *name, uint64_t *part) {
    const char *own = strrchr(output->file, '/') + 1, *extension = cp_path_extension(own);
    if (strncmp(name, own, (size_t)(extension - own)) != 0)
        return NULL;
    name += extension - own;
    *part = 0;
    if (output->events_per_file) {
        if (*name != '.' || strspn(name + 1, DIGITS) < PART_DIGITS)
            return NULL;
        *part = strtoull(name + 1, (char **)&name, 10);
    }
    return strncmp(name, extension, strlen(extension)) == 0 ? name + strlen(extension) : NULL;
}

static bool is_draft_suffix(const char *suffix) {
    const size_t digits = *suffix == '.' ? strspn(suffix + 1, DIGITS) : 0;
    return digits && strcmp(suffix + 1 + digits, ".partial") == 0;
}

/* Sets `*end` to one more than the highest number of a part that exists. */
static int survey_folder(const output_state *output, cp_context *context, bool exclusive, uint64_t *end) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(strrchr(output->file, '/') + 1 - output->file), output->file);
    DIR *folder = opendir(path);
    if (!folder)
        return cp_fail(context, "%s: cannot list it: %s", path, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uint64_t part;
        const char *rest = match_part(output, entry->d_name, &part);
        if (rest && !*rest && part >= *end && part < UINT32_MAX / 256)
            *end = part + 1;
        if (rest && exclusive && is_draft_suffix(rest))
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
    return CP_OK;
}

/* Checks that a part is this job's, and counts it as done if those before it are. */
static int resume_part(output_state *output, cp_context *context, uint64_t part) {
    const char *path = part_name(output, context, part);
    if (access(path, F_OK) != 0)
        return CP_OK;
    cp_error error = {0};
    cp_provenance found = {0}, *own = &output->provenance;
    cp_file *file = cp_file_open(path, "events", &error);
    if (file && !cp_read_provenance(file, &found, &error) &&
        !cp_check_same_job(file, &found, own, "this job", &error) && (found.shard != own->shard || found.part != part))
        cp_file_fail(file, &error,
                     "it holds part %" PRIu64 " of shard %" PRIu64 "; expected part %" PRIu64 " of shard %" PRIu64,
                     found.part, found.shard, part, own->shard);
    cp_file_close(file);
    if (error.status)
        return cp_fail_key(context, "file", "cannot resume from %s", error.text);
    if (own->part == part) {
        own->part++;
        own->last = found.last;
        output->resumed += found.events;
    }
    return CP_OK;
}

int claim_name(output_state *output, cp_context *context, bool resume) {
    bool exclusive = false;
    uint64_t end = 0;
    if (take_lock(output, context, &exclusive) || survey_folder(output, context, exclusive, &end))
        return CP_ERROR;
    if (!exclusive && (resume || output->events_per_file))
        cp_warn(context, "cannot lock files in the folder of %s, so make sure that no other job is writing it",
                output->file);
    if (!resume && output->events_per_file && end)
        return cp_fail_key(context, "file", "finds %s from an earlier run; go on with --resume, or remove the parts",
                           part_name(output, context, end - 1));
    for (uint64_t part = 0; resume && part < end; part++)
        if (resume_part(output, context, part))
            return CP_BAD_JOB;
    return CP_OK;
}
