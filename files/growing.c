/* Datasets of numbers that grow by rows. HDF5 only finds room for each chunk; we compress and write it ourselves.
 * A dataset is created when its first chunk is full, so that a smaller one can take exactly the room that it needs. */
#include "files/draft.h"
#include "files/filters.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzf.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_BUFFERED_BYTES = 32 << 10 };

struct cp_growing {
    const char *name, *unit, *index, *refers_to;
    cp_draft *draft;
    cp_type type;
    uint32_t rank;
    hsize_t shape[CP_MAX_RANK]; /* the first counts the rows added */
    uint64_t row_bytes, chunk_rows;
    hid_t id;
    bool ended;
    uint64_t stored;       /* rows that are written or queued */
    char *pending;         /* the others, which lie in one chunk */
    uint64_t pending_room; /* rows; it starts small, since a scan has thousands of columns */
    uint64_t offset;       /* of that chunk in the file, if it is uncompressed and begun */
    cp_growing *next;
};

typedef struct queued_chunk {
    cp_growing *dataset;
    uint64_t first;
    const char *data;
    char *owned; /* `data`, if it is ours to free */
} queued_chunk;

/* `name` is in the draft's pool. */
static cp_growing *start_growing(cp_draft *draft, const char *name, cp_type type, uint32_t rank, const uint64_t *shape,
                                 const char *unit, cp_error *error) {
    cp_growing *dataset = cp_pool_alloc(&draft->pool, 1, sizeof *dataset, error);
    unit = cp_pool_print(&draft->pool, error, "%s", unit ? unit : "");
    if (error->status)
        return NULL;
    *dataset = (cp_growing){name, unit, "", "", draft, type, rank, .id = -1, .next = draft->growing};
    cp_growing *const *entry = tsearch(dataset, &draft->names, cp_compare_names);
    if (!entry)
        cp_partial_fail(&draft->file, ENOMEM, error);
    else if (*entry != dataset)
        cp_error_set(error, CP_ERROR, "%s: two datasets have the name /%s", draft->file.path, name);
    if (error->status)
        return NULL;
    dataset->row_bytes = cp_type_size(type);
    for (uint32_t i = 1; i < rank; i++)
        dataset->row_bytes *= dataset->shape[i] = shape[i];
    dataset->chunk_rows = MAX(CHUNK_BYTES / MAX(dataset->row_bytes, 1), 1);
    return draft->growing = dataset;
}

cp_growing *cp_write_column(cp_draft *draft, const char *table, const cp_column *column, cp_error *error) {
    if (error->status)
        return NULL;
    const bool scalar = column->flags & CP_SCALAR && strcmp(table, "events") != 0;
    const char *name = cp_pool_print(&draft->pool, error, "%s/%s%s", table, scalar ? "scalars/" : "", column->name);
    const uint64_t shape[] = {0, column->width};
    cp_growing *dataset =
        start_growing(draft, name, column->type, column->width == 1 ? 1 : 2, shape, column->unit, error);
    if (dataset)
        dataset->index = column->flags & CP_CELL_INDEX ? "cell" : column->flags & CP_ROW_INDEX ? "row" : "";
    return dataset;
}

int cp_write_reference(cp_growing *column, const char *table, cp_error *error) {
    if (!error->status && table)
        column->refers_to = cp_pool_print(&column->draft->pool, error, "%s", table);
    return error->status;
}

cp_growing *cp_write_list(cp_draft *draft, const char *group, const char *name, cp_type type, cp_error *error) {
    const cp_column column = {name, type, 1, 0, "", ""};
    return cp_write_column(draft, group, &column, error);
}

/* With HDF5's lock. `data` is all the rows of a contiguous dataset. */
static void create(cp_growing *dataset, bool chunked, const void *data, cp_error *error) {
    const cp_draft *draft = dataset->draft;
    const hid_t creation = chunked ? H5Pcreate(H5P_DATASET_CREATE) : H5P_DEFAULT;
    if (chunked) {
        const hsize_t chunk[CP_MAX_RANK] = {dataset->chunk_rows, dataset->shape[1], dataset->shape[2],
                                            dataset->shape[3]};
        H5Pset_chunk(creation, (int)dataset->rank, chunk);
        /* h5py's filter takes its own version, liblzf's, and the bytes of a chunk. */
        const unsigned lzf[] = {4, LZF_VERSION, (unsigned)(dataset->chunk_rows * dataset->row_bytes)};
        if (draft->options.compression)
            H5Pset_shuffle(creation);
        if (draft->options.compression == CP_LZF)
            H5Pset_filter(creation, FILTER_LZF, H5Z_FLAG_OPTIONAL, CP_LENGTH(lzf), lzf);
        else if (draft->options.compression)
            H5Pset_deflate(creation, draft->options.compression);
    }
    dataset->id = draft_dataset(draft, dataset->name, hdf5_type(dataset->type), dataset->rank, dataset->shape, creation,
                                data, error);
    draft_label(draft, dataset->id, "unit", dataset->unit, error);
    draft_label(draft, dataset->id, "index", dataset->index, error);
    draft_label(draft, dataset->id, "refers_to", dataset->refers_to, error);
    if (chunked)
        hdf5_close(creation);
}

/* With HDF5's lock: where in the file the chunk that starts at row `first` is to be written. */
static disk_place place_chunk(cp_growing *dataset, uint64_t first, uint64_t bytes, cp_error *error) {
    cp_draft *draft = dataset->draft;
    const hsize_t start[CP_MAX_RANK] = {first};
    if (dataset->id < 0)
        create(dataset, true, NULL, error);
    const void *buffer = defer_chunk(&draft->disk, bytes);
    const bool placed = buffer && H5Dset_extent(dataset->id, dataset->shape) >= 0 &&
                        H5Dwrite_chunk(dataset->id, H5P_DEFAULT, 0, start, bytes, buffer) >= 0;
    const disk_place place = draft->disk.place;
    draft_check(draft, placed && place.bytes == bytes ? 0 : -1, dataset->name, error);
    return place;
}

/* Writes the next rows, which lie in one chunk, uncompressed. Threads would not help: the kernel takes writes to one
 * file one at a time. */
static void write_plain(cp_growing *dataset, const char *data, uint64_t rows, cp_error *error) {
    const uint64_t skip = dataset->stored % dataset->chunk_rows, row_bytes = dataset->row_bytes;
    if (rows && !skip) {
        hdf5_lock();
        dataset->offset = place_chunk(dataset, dataset->stored, dataset->chunk_rows * row_bytes, error).offset;
        hdf5_unlock();
    }
    const disk_place place = {dataset->offset + skip * row_bytes, rows * row_bytes};
    const int failure = error->status ? 0 : disk_write(&dataset->draft->disk, place, data);
    if (failure)
        cp_partial_fail(&dataset->draft->file, failure, error);
    dataset->stored += rows;
}

/* Queues the next chunk to be compressed: `data`, or the pending rows if that is NULL. */
static int queue_chunk(cp_growing *dataset, const char *data, cp_error *error) {
    cp_draft *draft = dataset->draft;
    if (cp_make_room(&draft->queue, &draft->queue_room, draft->queued, sizeof(queued_chunk), error))
        return error->status;
    draft->queue[draft->queued++] =
        (queued_chunk){dataset, dataset->stored, data ? data : dataset->pending, data ? NULL : dataset->pending};
    if (!data) {
        dataset->pending = NULL;
        dataset->pending_room = 0;
    }
    dataset->stored = dataset->shape[0];
    return CP_OK;
}

static bool make_pending_room(cp_growing *dataset, uint64_t rows, cp_error *error) {
    if (rows <= dataset->pending_room)
        return true;
    const uint64_t room = dataset->stored ? dataset->chunk_rows : MIN(2 * rows, dataset->chunk_rows);
    char *larger = realloc(dataset->pending, room * dataset->row_bytes + 1);
    if (!larger)
        return !cp_partial_fail(&dataset->draft->file, ENOMEM, error);
    dataset->pending = larger;
    dataset->pending_room = room;
    return true;
}

int cp_write_rows(cp_growing *column, const void *data, uint64_t rows, cp_error *error) {
    for (uint64_t done = 0, step; done < rows && !error->status; done += step) {
        const char *source = (const char *)data + done * column->row_bytes;
        const uint64_t held = column->shape[0] - column->stored,
                       room = column->chunk_rows - column->shape[0] % column->chunk_rows;
        step = MIN(rows - done, room);
        column->shape[0] += step;
        const bool large = column->id >= 0 && step * column->row_bytes > MOST_BUFFERED_BYTES;
        if (!column->draft->options.compression && (step == room || large)) {
            write_plain(column, column->pending, held, error);
            write_plain(column, source, step, error);
        } else if (step == column->chunk_rows && rows > 1) {
            queue_chunk(column, source, error);
        } else if (make_pending_room(column, held + step, error)) {
            memcpy(column->pending + held * column->row_bytes, source, step * column->row_bytes);
            if (step == room)
                queue_chunk(column, NULL, error);
        }
    }
    return error->status;
}

/* What a thread needs to compress a chunk. Fresh memory costs about as much as the work, so these are used again. */
typedef struct packer {
    struct libdeflate_compressor *deflater;
    char *buffer;
    size_t bytes;
    struct packer *next;
} packer;

static size_t chunk_bytes(const queued_chunk *chunk) {
    return chunk->dataset->chunk_rows * chunk->dataset->row_bytes;
}

/* Neither kind of compression makes data grow by as much. */
static size_t packed_bound(const queued_chunk *chunk) {
    return chunk_bytes(chunk) + chunk_bytes(chunk) / 8 + 1024;
}

static packer *take_packer(cp_draft *draft, size_t bytes) {
    pthread_mutex_lock(&draft->packer_lock);
    packer *own = draft->packers ? draft->packers : calloc(1, sizeof *own);
    draft->packers = own ? own->next : NULL;
    pthread_mutex_unlock(&draft->packer_lock);
    if (own && !own->deflater && draft->options.compression != CP_LZF)
        own->deflater = libdeflate_alloc_compressor((int)draft->options.compression);
    if (own && own->bytes < bytes) {
        free(own->buffer);
        own->buffer = malloc(bytes);
        own->bytes = own->buffer ? bytes : 0;
    }
    return own;
}

static void return_packer(cp_draft *draft, packer *own) {
    pthread_mutex_lock(&draft->packer_lock);
    own->next = draft->packers;
    draft->packers = own;
    pthread_mutex_unlock(&draft->packer_lock);
}

/* Leaves the result LZF_SLACK after the first `bytes` of the buffer, and returns its length, or 0. */
static size_t pack_chunk(const cp_draft *draft, const packer *own, const queued_chunk *chunk, size_t bytes) {
    const uint32_t size = cp_type_size(chunk->dataset->type);
    char *packed = own->buffer + bytes + LZF_SLACK;
    shuffle_bytes(chunk->data, own->buffer, bytes / size, size);
    if (draft->options.compression == CP_LZF)
        return pack_lzf((uint8_t *)own->buffer, bytes, (uint8_t *)packed);
    return own->deflater ? libdeflate_zlib_compress(own->deflater, own->buffer, bytes, packed, packed_bound(chunk)) : 0;
}

static int compress_chunk(void *shared, uint64_t index, cp_error *error) {
    cp_draft *draft = shared;
    const queued_chunk *chunk = &draft->queue[index];
    const size_t bytes = chunk_bytes(chunk);
    packer *own = take_packer(draft, bytes + LZF_SLACK + packed_bound(chunk));
    const size_t length = own && own->buffer ? pack_chunk(draft, own, chunk, bytes) : 0;
    if (length) {
        hdf5_lock();
        char *room = writer_add(draft, place_chunk(chunk->dataset, chunk->first, length, error), error);
        hdf5_unlock();
        if (room)
            memcpy(room, own->buffer + bytes + LZF_SLACK, length);
    } else {
        cp_partial_fail(&draft->file, ENOMEM, error);
    }
    if (own)
        return_packer(draft, own);
    return error->status;
}

int cp_draft_flush(cp_draft *draft, cp_error *error) {
    if (!draft)
        return error->status;
    size_t bytes = 0;
    for (size_t i = 0; i < draft->queued; i++)
        bytes += packed_bound(&draft->queue[i]);
    writer_reserve(draft, bytes, error);
    cp_run_tasks(compress_chunk, draft, draft->queued, draft->options.threads, error);
    while (draft->queued)
        free(draft->queue[--draft->queued].owned);
    return writer_send(draft, error);
}

/* Writes or queues the pending rows. */
static void end_growing(cp_growing *dataset, cp_error *error) {
    const uint64_t rows = dataset->shape[0], held = rows - dataset->stored;
    if (dataset->ended)
        return;
    dataset->ended = true;
    if (dataset->draft->options.compression && rows) {
        if (!held)
            return;
        dataset->chunk_rows = MIN(dataset->chunk_rows, rows);
        memset(dataset->pending + held * dataset->row_bytes, 0, (dataset->chunk_rows - held) * dataset->row_bytes);
        queue_chunk(dataset, NULL, error);
        return;
    }
    if (dataset->id >= 0)
        write_plain(dataset, dataset->pending, held, error);
    hdf5_lock();
    if (dataset->id < 0)
        create(dataset, false, dataset->pending, error);
    else if (dataset->stored)
        draft_check(dataset->draft, H5Dset_extent(dataset->id, dataset->shape), dataset->name, error);
    hdf5_close(dataset->id); /* HDF5 takes much memory for each open one */
    dataset->id = -1;
    hdf5_unlock();
}

int cp_write_array(cp_draft *draft, const char *name, cp_type type, uint32_t rank, const uint64_t *shape,
                   const char *unit, const void *data, cp_error *error) {
    if (error->status)
        return error->status;
    if (rank > CP_MAX_RANK)
        return cp_error_set(error, CP_ERROR, "%s: /%s has more than %d dimensions", draft->file.path, name,
                            CP_MAX_RANK);
    cp_growing *dataset =
        start_growing(draft, cp_pool_print(&draft->pool, error, "%s", name), type, rank, shape, unit, error);
    if (!dataset)
        return error->status;
    if (draft->options.compression && rank && dataset->row_bytes) {
        if (cp_write_rows(dataset, data, shape[0], error) == CP_OK)
            end_growing(dataset, error);
        return cp_draft_flush(draft, error);
    }
    dataset->shape[0] = rank ? shape[0] : 1;
    hdf5_lock();
    create(dataset, false, data, error);
    hdf5_unlock();
    dataset->ended = true;
    return error->status;
}

/* With HDF5's lock. */
static void release_growing(void *dataset) {
    hdf5_close(((cp_growing *)dataset)->id);
    free(((cp_growing *)dataset)->pending);
}

void finish_growing(cp_draft *draft, cp_error *error) {
    for (cp_growing *dataset = draft->growing; dataset && !error->status; dataset = dataset->next)
        end_growing(dataset, error);
    cp_draft_flush(draft, error);
    hdf5_lock();
    tdestroy(draft->names, release_growing);
    hdf5_unlock();
    free(draft->queue);
    for (packer *own; (own = draft->packers); free(own)) {
        draft->packers = own->next;
        libdeflate_free_compressor(own->deflater);
        free(own->buffer);
    }
}
