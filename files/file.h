/* The inside of a file that is being read. */
#ifndef FILES_FILE_H
#define FILES_FILE_H

#include "files/filters.h"

#include <pthread.h>

enum { MOST_ENTRIES = 100000, MOST_DEPTH = 16 }; /* of a group, and of groups in each other */

typedef struct stored_dataset stored_dataset;

struct cp_file {
    const char *path;
    open_disk disk;
    struct stat status; /* as it was opened */
    hid_t id;
    pthread_mutex_t lock; /* of `pool` */
    cp_host_pool pool;
    void *datasets; /* a search tree of stored_dataset by name, under HDF5's lock */
};

static inline uint64_t file_bytes(const cp_file *file) {
    return (uint64_t)file->status.st_size;
}

typedef enum read_route {
    ROUTE_LIBRARY, /* H5Dread, under the lock */
    ROUTE_CONTIGUOUS,
    ROUTE_CHUNKS /* chunks of whole rows, perhaps shuffled and compressed */
} read_route;

/* A dataset, and how its rows are reached. */
struct stored_dataset {
    cp_dataset dataset;
    cp_file *file;
    hid_t id;
    const char *fault; /* why it cannot be read, or NULL */
    read_route route;
    uint64_t row_bytes, offset, chunk_rows;
    uint32_t shuffle, packed; /* each filter's bit in a chunk's mask, or 0 */
    const codec *codec;
    pthread_mutex_t lock; /* of `cache` */
    struct cached_chunk *cache;
};

/* Formatted text in the file's memory; NULL on failure. */
char *file_print(cp_file *file, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);

/* cp_file_dataset for a list of exactly `rows` numbers, which a message explains as "one for each of the `things`". */
const cp_dataset *file_list_dataset(cp_file *file, const char *name, uint64_t rows, const char *things,
                                    cp_error *error);

/* With HDF5's lock: opens a group or a dataset, with a chunk cache of that size. Negative if it is not there, and on
 * failure. It refuses whatever leads into another file. */
hid_t file_object(cp_file *file, const char *name, size_t cache_bytes, cp_error *error);
/* With HDF5's lock: the strings of a dataset or an attribute, then NULL. NULL on failure. */
const char **read_strings(cp_file *file, hid_t source, hid_t type, uint64_t count, cp_error *error);
/* With HDF5's lock: cp_file_attribute of an open object. */
const char *object_attribute(cp_file *file, hid_t object, const char *key, cp_error *error);

/* Reads rows of a ROUTE_CHUNKS dataset as they are stored. */
int read_chunks(stored_dataset *stored, uint64_t first, uint64_t rows, char *data, cp_error *error);
void drop_cached_chunks(stored_dataset *stored);

#endif
