/* What earlier runs have left under an output's names: where to resume, and what may be replaced. */
#include "api/output.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PART_DIGITS = 6, MOST_PARTS = 1 << 24 };

const char *cp_part_name(const char *path, uint64_t part, char *name, size_t size) {
    const char *extension = cp_path_extension(path);
    snprintf(name, size, "%.*s.%0*" PRIu64 "%s", (int)(extension - path), path, PART_DIGITS, part, extension);
    return name;
}

const char *piece_name(const cp_output *output, uint64_t part, cp_host_pool *pool, cp_error *error) {
    const size_t size = strlen(output->file) + sizeof(cp_short_text);
    char *name = output->events_per_file ? cp_pool_alloc(pool, size, 1, error) : NULL;
    return name ? cp_part_name(output->file, part, name, size) : output->events_per_file ? "" : output->file;
}

static bool is_merge(const cp_provenance *provenance) {
    return strcmp(provenance->writer, CP_MERGE_WRITER) == 0;
}

bool cp_is_in_parts(const cp_provenance *provenance) {
    const char *size = cp_recorded_setting(provenance, "events_per_file");
    return !is_merge(provenance) && size && strtod(size, NULL) > 0;
}

/* Why the piece `next` must not replace a file with the provenance `found`, or NULL. */
static const char *objection_to(const cp_provenance *found, const cp_provenance *next, cp_host_pool *pool,
                                cp_error *error) {
    if (found->shard != next->shard || found->shards != next->shards)
        return cp_pool_print(pool, error, "it holds shard %" PRIu64 "/%" PRIu64 ", not shard %" PRIu64 "/%" PRIu64,
                             found->shard, found->shards, next->shard, next->shards);
    if (found->part != next->part || (!cp_is_in_parts(next) && !found->last))
        return cp_pool_print(pool, error, "it holds part %" PRIu64 " of an output", found->part);
    if (*found->writer)
        return strcmp(found->writer, next->writer) == 0
                   ? NULL
                   : cp_pool_print(pool, error, "%s wrote it, not %s", found->writer, next->writer);
    cp_error other = {0};
    return is_merge(next) && check_same_settings("", found, next, &other) ? "another job wrote it" : NULL;
}

int cp_check_replacing_piece(const cp_format *format, const char *path, const cp_provenance *next, cp_error *error) {
    struct stat status;
    if (error->status || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return error->status;
    cp_host_pool pool = {0};
    cp_provenance found = {0};
    cp_error unreadable = {0};
    format->read_record(path, &pool, &found, &unreadable);
    cp_check_replacing(path,
                       unreadable.status ? "it is no earlier output of a calopipe job"
                                         : objection_to(&found, next, &pool, error),
                       error);
    cp_pool_free(&pool);
    return error->status;
}

/* One more than the highest number of a part that exists. */
static uint64_t count_parts(const cp_output *output, cp_error *error) {
    const char *own = strrchr(output->file, '/') + 1, *extension = cp_path_extension(own);
    const size_t stem = (size_t)(extension - own);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(own - output->file), output->file);
    DIR *folder = opendir(path);
    if (!folder) {
        cp_error_set(error, CP_ERROR, "%s: cannot list it: %s", path, strerror(errno));
        return 0;
    }
    uint64_t end = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, own, stem) != 0 || entry->d_name[stem] != '.')
            continue;
        const char *number = entry->d_name + stem + 1;
        const size_t digits = strspn(number, "0123456789");
        const uint64_t part = strtoull(number, NULL, 10);
        if (digits >= PART_DIGITS && strcmp(number + digits, extension) == 0 && part < MOST_PARTS)
            end = cp_most(end, part + 1);
    }
    closedir(folder);
    return end;
}

/* Reads a piece, and checks that it is that part of the job. Returns whether it may be kept. One of release 0.2 has to
 * be written again, since two releases may give different results. */
static bool read_own_piece(const cp_format *format, const char *path, const cp_provenance *own, uint64_t part,
                           cp_host_pool *pool, cp_provenance *found, cp_error *error) {
    format->read_record(path, pool, found, error);
    if (error->status)
        return false;
    const bool again = is_from_first_release(found) && !reads_a_pipe(found);
    if (again)
        check_same_settings(path, found, own, error);
    else
        check_same_job(path, found, own, "this job", error);
    if (found->shard != own->shard || found->shards != own->shards || found->part != part)
        cp_error_set(error, CP_ERROR,
                     "%s: it holds part %" PRIu64 " of shard %" PRIu64 "/%" PRIu64 "; expected part %" PRIu64
                     " of shard %" PRIu64 "/%" PRIu64,
                     path, found->part, found->shard, found->shards, part, own->shard, own->shards);
    return !again && !error->status;
}

bool cp_is_output_complete(const cp_format *format, const char *path, const cp_provenance *own, cp_error *error) {
    const bool in_parts = cp_is_in_parts(own);
    for (uint64_t part = 0; !error->status && (in_parts || !part); part++) {
        char name[PATH_MAX];
        const char *piece = in_parts ? cp_part_name(path, part, name, sizeof name) : path;
        cp_host_pool pool = {0};
        cp_provenance found = {0};
        const bool kept = access(piece, F_OK) == 0 && read_own_piece(format, piece, own, part, &pool, &found, error);
        cp_pool_free(&pool);
        if (!kept || found.last)
            return kept;
    }
    return false;
}

/* Keeps a piece if those before it are kept. */
static void resume_piece(const cp_output *output, cp_context *context, const char *path, uint64_t part,
                         cp_host_pool *pool, cp_error *error) {
    output_service *self = output->service;
    cp_provenance found = {0}, *own = &self->whole;
    const bool again = !read_own_piece(self->format, path, own, part, pool, &found, error);
    if (error->status || own->part != part || own->last)
        return;
    if (again) {
        cp_warn(context, "writes %s and any parts after it again, since calopipe %s wrote them", path, found.version);
    } else if (!cp_make_room(&self->kept, &self->kept_room, self->kept_count, sizeof *self->kept, error)) {
        own->part++;
        own->last = found.last;
        self->events += found.events;
        self->skipped += found.skipped;
        self->kept[self->kept_count++] = (kept_part){self->events, read_stream_digests(&found).after};
    }
}

static int meet_piece(const cp_output *output, cp_context *context, const char *path, uint64_t part,
                      cp_host_pool *pool) {
    const output_service *self = output->service;
    if (access(path, F_OK) != 0)
        return CP_OK;
    if (!self->resume && cp_refuse_overwriting(context, "file", path))
        return CP_BAD_JOB;
    if (!self->resume && !self->force)
        return cp_fail_key(context, "file",
                           "finds %s from an earlier run; go on with --resume, or remove the parts, as --force does",
                           path);
    cp_error error = {0};
    if (self->resume)
        resume_piece(output, context, path, part, pool, &error);
    return error.status ? cp_fail_key(context, "file", "cannot resume from %s", error.text) : CP_OK;
}

int survey_pieces(const cp_output *output, cp_context *context) {
    output_service *self = output->service;
    cp_error error = {0};
    const uint64_t end = output->events_per_file ? count_parts(output, &error) : self->resume;
    int status = CP_OK;
    for (uint64_t part = 0; part < end && !status; part++) {
        cp_host_pool *pool = &self->piece_pool;
        status = meet_piece(output, context, piece_name(output, part, pool, &error), part, pool);
        cp_pool_free(pool);
    }
    for (uint64_t part = 0; part < end && !status && !self->resume; part++) {
        const char *path = piece_name(output, part, &self->piece_pool, &error);
        if (unlink(path) != 0 && errno != ENOENT)
            cp_error_set(&error, CP_ERROR, "%s: cannot remove it: %s", path, strerror(errno));
        cp_pool_free(&self->piece_pool);
    }
    return error.status ? cp_fail(context, "%s", error.text) : status;
}
