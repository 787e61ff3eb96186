/* Checks that files are all the pieces of one job's output, and orders them. */
#include "files/merge.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct piece {
    const char *path;
    uint64_t shard, part;
    bool last;
} piece;

static int compare_pieces(const void *first, const void *second) {
    const piece *a = first, *b = second;
    return a->shard != b->shard ? (a->shard > b->shard) - (a->shard < b->shard)
                                : (a->part > b->part) - (a->part < b->part);
}

static int check_complete(const piece *pieces, uint32_t count, uint64_t shards, cp_error *error) {
    uint64_t shard = 0, part = 0; /* that must come next */
    for (const piece *next = pieces; next < pieces + count; next++) {
        if (next > pieces && compare_pieces(next - 1, next) == 0)
            return cp_error_set(error, CP_ERROR,
                                "part %" PRIu64 " of shard %" PRIu64 "/%" PRIu64
                                " is repeated: it is given twice, as %s and as %s",
                                next->part, next->shard, shards, next[-1].path, next->path);
        if (next->shard < shard)
            return cp_error_set(error, CP_ERROR, "%s: it comes after the last part of its shard, %s", next->path,
                                next[-1].path);
        if (next->shard != shard || next->part != part)
            break;
        shard += next->last;
        part = next->last ? 0 : part + 1;
    }
    if (shard == shards)
        return CP_OK;
    for (const piece *next = pieces; next < pieces + count; next++)
        if (next->shard == shard)
            return cp_error_set(error, CP_ERROR,
                                "part %" PRIu64 " of shard %" PRIu64 "/%" PRIu64
                                " is missing; if the job was stopped, finish it with --resume",
                                part, shard, shards);
    return cp_error_set(error, CP_ERROR, "shard %" PRIu64 "/%" PRIu64 " is missing", shard, shards);
}

cp_file *cp_order_pieces(const char **paths, uint32_t count, cp_provenance *whole, cp_error *error) {
    cp_file *first = cp_file_open(paths[0], "events", error);
    piece *pieces = cp_file_alloc(first, count, sizeof *pieces, error);
    if (!pieces || cp_read_provenance(first, whole, error)) {
        cp_file_close(first);
        return NULL;
    }
    whole->events = 0;
    for (uint32_t i = 0; i < count && !error->status; i++) {
        cp_provenance own = {0};
        cp_file *file = cp_file_open(paths[i], "events", error);
        if (file && cp_read_provenance(file, &own, error) == CP_OK)
            cp_check_same_job(file, &own, whole, paths[0], error);
        pieces[i] = (piece){paths[i], own.shard, own.part, own.last};
        whole->events += own.events;
        cp_file_close(file);
    }
    qsort(pieces, count, sizeof *pieces, compare_pieces);
    if (error->status || check_complete(pieces, count, whole->shards, error)) {
        cp_file_close(first);
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++)
        paths[i] = pieces[i].path;
    whole->shard = whole->part = 0;
    whole->shards = whole->last = 1;
    return first;
}
