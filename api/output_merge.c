/* Checks that files are all the pieces of one output, and has their format join them. */
#include "api/output.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare_places(const void *first, const void *second) {
    const cp_piece_place *a = first, *b = second;
    const uint64_t keys[][2] = {{a->job, b->job}, {a->shards, b->shards}, {a->shard, b->shard}, {a->part, b->part}};
    for (size_t i = 0; i < CP_LENGTH(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return b->last - a->last;
}

/* The pieces are of one output, and in order. */
static int refuse_overlap(const cp_piece_place *pieces, uint32_t count, cp_error *error) {
    for (const cp_piece_place *a = pieces, *b = a + 1; b < pieces + count && !error->status; a++, b++)
        if (compare_places(a, b) == 0)
            cp_error_set(error, CP_ERROR,
                         "part %" PRIu64 " of shard %" PRIu64 "/%" PRIu64
                         " is repeated: it is given twice, as %s and as %s",
                         a->part, a->shard, a->shards, a->path, b->path);
        else if (a->shards != b->shards || (a->shard == b->shard && a->last))
            cp_error_set(error, CP_ERROR,
                         "%s and %s hold the same events of one job, which would count twice; name either the merged "
                         "file or its pieces",
                         a->path, b->path);
    return error->status;
}

/* Fails unless they are all the pieces of the shards from `shard` up to `end`. */
static int refuse_gaps(const cp_piece_place *pieces, uint32_t count, uint64_t shard, uint64_t end, const char *remedy,
                       cp_error *error) {
    uint64_t part = 0; /* that must come next */
    const cp_piece_place *next = pieces;
    for (; next < pieces + count && next->shard == shard && next->part == part; next++) {
        shard += next->last;
        part = next->last ? 0 : part + 1;
    }
    if (shard == end)
        return error->status;
    if (part || (next < pieces + count && next->shard == shard))
        return cp_error_set(error, CP_ERROR,
                            "part %" PRIu64 " of shard %" PRIu64 "/%" PRIu64
                            " is missing from the job that wrote %s; if that was stopped, finish it with --resume%s",
                            part, shard, pieces->shards, pieces->path, remedy);
    return cp_error_set(error, CP_ERROR, "shard %" PRIu64 "/%" PRIu64 " is missing from the job that wrote %s%s", shard,
                        pieces->shards, pieces->path, remedy);
}

int cp_check_pieces(cp_piece_place *pieces, uint32_t count, bool incomplete, cp_error *error) {
    qsort(pieces, count, sizeof *pieces, compare_places);
    for (cp_piece_place *first = pieces, *end = pieces; first < pieces + count && !error->status; first = end) {
        while (end < pieces + count && end->job == first->job)
            end++;
        const uint32_t given = (uint32_t)(end - first);
        const bool one_shard = first->shard == end[-1].shard;
        if (!refuse_overlap(first, given, error) && !incomplete && given > 1)
            refuse_gaps(first, given, one_shard ? first->shard : 0, one_shard ? first->shard + 1 : first->shards,
                        "; to read the pieces that are there, set incomplete = true", error);
    }
    return error->status;
}

typedef struct piece {
    cp_piece_place place;
    stream_digests stream;
} piece;

typedef struct merger {
    const cp_format *format;
    const char **paths; /* in the order of their events */
    uint32_t count;
    cp_provenance whole;
    cp_host_pool pool;
} merger;

/* Reads each piece's record, and adds its counts to `sum`. */
static void read_pieces(merger *self, piece *pieces, cp_provenance *sum, cp_error *error) {
    self->format->read_record(self->paths[0], &self->pool, &self->whole, error);
    for (uint32_t i = 0; i < self->count && !error->status; i++) {
        cp_host_pool pool = {0};
        cp_provenance own = {0};
        self->format->read_record(self->paths[i], &pool, &own, error);
        if (check_same_job(self->paths[i], &own, &self->whole, self->paths[0], error) == CP_OK)
            pieces[i] =
                (piece){{self->paths[i], 0, own.shard, own.shards, own.part, own.last}, read_stream_digests(&own)};
        sum->events += own.events;
        sum->skipped += own.skipped;
        cp_pool_free(&pool);
    }
}

/* Returns the stream's origin. The pieces are in order. */
static uint64_t check_one_stream(const piece *pieces, uint32_t count, cp_error *error) {
    uint64_t origin = 0; /* a shard without events does not know it */
    for (const piece *next = pieces; next < pieces + count; next++) {
        const bool other = origin && next->stream.origin && next->stream.origin != origin;
        if (next > pieces && (other || (next->place.part && next->stream.before != next[-1].stream.after)))
            cp_error_set(error, CP_ERROR, "%s and %s are from different streams", next[-1].place.path,
                         next->place.path);
        origin = origin ? origin : next->stream.origin;
    }
    return origin;
}

/* Sorts the paths, and makes `whole` the provenance of their union. */
static int order_pieces(merger *self, cp_error *error) {
    piece *pieces = cp_pool_alloc(&self->pool, self->count, sizeof *pieces, error);
    cp_piece_place *places = cp_pool_alloc(&self->pool, self->count, sizeof *places, error);
    cp_provenance sum = {0}, *whole = &self->whole;
    if (pieces && places)
        read_pieces(self, pieces, &sum, error);
    if (!pieces || !places || error->status)
        return error->status;
    qsort(pieces, self->count, sizeof *pieces, compare_places);
    for (uint32_t i = 0; i < self->count; i++) {
        places[i] = pieces[i].place;
        self->paths[i] = places[i].path;
    }
    refuse_overlap(places, self->count, error);
    refuse_gaps(places, self->count, 0, places->shards, "", error);
    const uint64_t origin = check_one_stream(pieces, self->count, error);
    if (sum.events && sum.skipped == sum.events)
        cp_error_set(error, CP_ERROR, "job.on_error left out all %" PRIu64 " events, so there is nothing to merge",
                     sum.events);
    if (!error->status) /* the first piece lists the inputs */
        self->format->read_record(self->paths[0], &self->pool, whole, error);
    if (!error->status && *whole->stream)
        whole->stream =
            print_stream_digests((stream_digests){origin, 0, pieces[self->count - 1].stream.after}, &self->pool, error);
    whole->shard = whole->part = 0;
    whole->shards = whole->last = 1;
    whole->events = sum.events;
    whole->skipped = sum.skipped;
    whole->writer = CP_MERGE_WRITER;
    return error->status;
}

/* Makes the recorded job name the merged file in place of a piece. */
static void adopt_job(merger *self, const char *output, cp_error *error) {
    char folder[PATH_MAX] = "";
    const char *job = self->whole.job, *old = cp_recorded_setting(&self->whole, "file");
    if (!old || (*output != '/' && !getcwd(folder, sizeof folder)))
        return;
    const char *path = cp_pool_print(&self->pool, error, "%s%s%s", folder, *folder ? "/" : "", output);
    char *value = path ? cp_pool_alloc(&self->pool, strlen(path) + 1, 2, error) : NULL;
    if (!value)
        return;
    const char *quote = strpbrk(path, " \t,;#'\"\\\xC2") ? "\"" : "";
    for (char *end = value; *path; *end++ = *path++)
        if (*path == '"' || strncmp(path, "${", 2) == 0)
            *end++ = *path;
    self->whole.job = cp_pool_print(&self->pool, error, "%.*s%s%s%s%s", (int)(old - job), job, quote, value, quote,
                                    strchrnul(old, '\n'));
}

static int refuse_among(const char *output, const char *const *inputs, cp_error *error) {
    for (; !error->status && *inputs; inputs++)
        if (cp_same_file(*inputs, output))
            cp_error_set(error, CP_BAD_JOB, "the output would overwrite the input %s; choose another name", *inputs);
    return error->status;
}

static uint64_t write_whole(merger *self, const char *output, const cp_merge_options *options, cp_error *error) {
    cp_lock lock = {0};
    cp_partial file = {0};
    uint64_t events = 0;
    if (cp_lock_output(&lock, output, error) == CP_OK && options->uses)
        options->uses(lock.path);
    if (!options->force)
        cp_check_replacing_piece(self->format, output, &self->whole, error);
    if (cp_partial_open(&file, output, error) == CP_OK) {
        if (options->uses)
            options->uses(file.temporary);
        events = self->format->join(self->paths, self->count, &file, &self->whole, error);
    }
    if (!options->force)
        cp_check_replacing_piece(self->format, output, &self->whole, error);
    cp_partial_close(&file, true, error);
    cp_unlock_output(&lock);
    return events;
}

int cp_merge(const char *output, const char *const *pieces, const cp_merge_options *options, uint64_t *events,
             cp_error *error) {
    merger self = {.count = cp_count_names(pieces)};
    if (!self.count)
        return cp_error_set(error, CP_BAD_JOB, "there are no files to merge");
    self.paths = cp_pool_copy(&self.pool, pieces, self.count * sizeof *pieces, error);
    if (refuse_among(output, pieces, error) == CP_OK)
        self.format = find_format(options->format, pieces[0], output, error);
    if (self.format && !order_pieces(&self, error) && !refuse_among(output, self.whole.inputs, error)) {
        adopt_job(&self, output, error);
        *events = write_whole(&self, output, options, error);
    }
    cp_pool_free(&self.pool);
    return error->status;
}
