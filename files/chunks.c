/* Reads chunked datasets outside HDF5's lock. A chunk that several reads share is inflated once. */
#include "files/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#if H5_VERSION_GE(2, 0, 0)
#define read_raw_chunk H5Dread_chunk1
#else
#define read_raw_chunk H5Dread_chunk
#endif

/* Of a dataset's chunks that are partly read and not in use. */
enum { MOST_CACHED_CHUNKS = 64, MOST_CACHED_BYTES = 64 << 20 };

typedef struct cached_chunk {
    uint64_t first;  /* row */
    uint64_t unread; /* rows */
    uint32_t users;
    pthread_mutex_t lock; /* of `data`, and held while that is inflated */
    char *data;
    struct cached_chunk *next;
} cached_chunk;

static int fail_chunk(const stored_dataset *stored, uint64_t first, const char *cause, cp_error *error) {
    return cp_file_fail(stored->file, error, "cannot read the chunk of /%s at row %" PRIu64 ": %s",
                        stored->dataset.name, first, cause);
}

/* `*skipped` gets the mask of the filters that were left out for this chunk. */
static int locate(const stored_dataset *stored, uint64_t first, disk_place *place, uint32_t *skipped, cp_error *error) {
    open_disk *disk = &stored->file->disk;
    const hsize_t start[CP_MAX_RANK] = {first};
    hsize_t packed_bytes = 0;
    hdf5_lock();
    const bool sized = H5Dget_chunk_storage_size(stored->id, start, &packed_bytes) >= 0;
    void *buffer = packed_bytes && packed_bytes <= file_bytes(stored->file) ? defer_chunk(disk, packed_bytes) : NULL;
    if (!sized || (buffer && read_raw_chunk(stored->id, H5P_DEFAULT, start, skipped, buffer) < 0))
        fail_chunk(stored, first, hdf5_cause(), error);
    *place = buffer ? disk->place : (disk_place){0};
    hdf5_unlock();
    const uint64_t bytes = stored->chunk_rows * stored->row_bytes;
    const bool fits =
        stored->packed & ~*skipped ? bytes / stored->codec->most_inflation <= place->bytes : bytes == place->bytes;
    if (!fits || !place->bytes)
        fail_chunk(stored, first, "it is damaged", error);
    return error->status;
}

/* The first `rows` rows of the chunk that starts at row `first`. */
static int decode(const stored_dataset *stored, uint64_t first, uint64_t rows, char *data, cp_error *error) {
    disk_place place;
    uint32_t skipped = 0;
    if (locate(stored, first, &place, &skipped, error))
        return error->status;
    const uint32_t size = cp_type_size(stored->dataset.type);
    const uint64_t bytes = stored->chunk_rows * stored->row_bytes;
    const bool compressed = stored->packed & ~skipped, shuffled = stored->shuffle & ~skipped && size > 1;
    const bool in_place = compressed && !shuffled && rows == stored->chunk_rows;
    char *packed = malloc(place.bytes + (compressed && !in_place ? bytes : 0));
    if (!packed)
        return fail_chunk(stored, first, "there is not enough memory", error);
    char *inflated = in_place ? data : compressed ? packed + place.bytes : packed;
    const int failure = disk_read(&stored->file->disk, place, packed);
    if (failure)
        fail_chunk(stored, first, strerror(failure), error);
    else if (compressed && !stored->codec->decode((uint8_t *)packed, place.bytes, inflated, bytes))
        fail_chunk(stored, first, "its compressed data is damaged", error);
    else if (shuffled)
        unshuffle_bytes(inflated, data, bytes / size, size, rows * stored->dataset.width);
    else if (!in_place)
        memcpy(data, inflated, rows * stored->row_bytes);
    free(packed);
    return error->status;
}

static cached_chunk *take_cached(stored_dataset *stored, uint64_t first, uint64_t rows) {
    pthread_mutex_lock(&stored->lock);
    cached_chunk *chunk = stored->cache;
    while (chunk && chunk->first != first)
        chunk = chunk->next;
    if (!chunk && (chunk = malloc(sizeof *chunk))) {
        *chunk = (cached_chunk){first, rows, 0, PTHREAD_MUTEX_INITIALIZER, NULL, stored->cache};
        stored->cache = chunk;
    }
    if (chunk)
        chunk->users++;
    pthread_mutex_unlock(&stored->lock);
    return chunk;
}

/* Frees the chunks that have been read to the end, and all but the newest `kept` of the others. */
static void trim_cache(stored_dataset *stored, uint64_t kept) {
    for (cached_chunk **link = &stored->cache, *chunk; (chunk = *link);) {
        if (chunk->users || (chunk->unread && kept)) {
            kept -= !chunk->users;
            link = &chunk->next;
        } else {
            *link = chunk->next;
            free(chunk->data);
            free(chunk);
        }
    }
}

static void release_cached(stored_dataset *stored, cached_chunk *chunk, uint64_t rows_read) {
    const uint64_t fitting = MOST_CACHED_BYTES / (stored->chunk_rows * stored->row_bytes) + 2;
    pthread_mutex_lock(&stored->lock);
    chunk->users--;
    chunk->unread -= rows_read < chunk->unread ? rows_read : chunk->unread;
    trim_cache(stored, fitting < MOST_CACHED_CHUNKS ? fitting : MOST_CACHED_CHUNKS);
    pthread_mutex_unlock(&stored->lock);
}

void drop_cached_chunks(stored_dataset *stored) {
    trim_cache(stored, 0);
}

/* Rows that lie within one chunk. */
typedef struct piece {
    uint64_t chunk_first, chunk_rows, skip, rows;
} piece;

static void read_cached(stored_dataset *stored, piece part, char *data, cp_error *error) {
    cached_chunk *chunk = take_cached(stored, part.chunk_first, part.chunk_rows);
    if (chunk) {
        pthread_mutex_lock(&chunk->lock);
        if (!chunk->data && (chunk->data = malloc(part.chunk_rows * stored->row_bytes)) &&
            decode(stored, part.chunk_first, part.chunk_rows, chunk->data, error)) {
            free(chunk->data);
            chunk->data = NULL;
        }
        const char *decoded = chunk->data;
        pthread_mutex_unlock(&chunk->lock);
        if (decoded)
            memcpy(data, decoded + part.skip * stored->row_bytes, part.rows * stored->row_bytes);
        release_cached(stored, chunk, part.rows);
        if (decoded)
            return;
    }
    fail_chunk(stored, part.chunk_first, "there is not enough memory", error);
}

static void read_unfiltered(const stored_dataset *stored, piece part, char *data, cp_error *error) {
    disk_place place;
    uint32_t skipped = 0;
    if (locate(stored, part.chunk_first, &place, &skipped, error))
        return;
    const disk_place rows = {place.offset + part.skip * stored->row_bytes, part.rows * stored->row_bytes};
    const int failure = disk_read(&stored->file->disk, rows, data);
    if (failure)
        fail_chunk(stored, part.chunk_first, strerror(failure), error);
}

int read_chunks(stored_dataset *stored, uint64_t first, uint64_t rows, char *data, cp_error *error) {
    for (uint64_t row = first; row < first + rows && !error->status;) {
        piece part = {.skip = row % stored->chunk_rows};
        part.chunk_first = row - part.skip;
        part.chunk_rows = MIN(stored->chunk_rows, stored->dataset.rows - part.chunk_first);
        part.rows = MIN(part.chunk_rows - part.skip, first + rows - row);
        char *target = data + (row - first) * stored->row_bytes;
        if (!stored->shuffle && !stored->packed)
            read_unfiltered(stored, part, target, error);
        else if (part.rows == part.chunk_rows)
            decode(stored, row, part.rows, target, error);
        else
            read_cached(stored, part, target, error);
        row += part.rows;
    }
    return error->status;
}
