/* The inside of a file that is being read. */
#ifndef FILES_FILE_H
#define FILES_FILE_H

#include "files/library.h"

#include <pthread.h>

/* No compression that we read shrinks data more than this, so a file cannot claim much more memory than it is worth. */
enum { CP_MOST_INFLATION = 1100 };

typedef struct cp_stored cp_stored;

struct cp_file {
    const char *path;
    cp_disk disk;
    uint64_t bytes;
    struct timespec changed; /* as it was opened */
    hid_t id;
    pthread_mutex_t lock; /* of `pool` */
    cp_host_pool pool;
    cp_stored *datasets; /* under HDF5's lock */
};

typedef enum cp_route {
    CP_ROUTE_LIBRARY, /* H5Dread, under the lock */
    CP_ROUTE_CONTIGUOUS,
    CP_ROUTE_CHUNKS /* chunks of whole rows, perhaps shuffled and deflated */
} cp_route;

/* A dataset, and how its rows are reached. */
struct cp_stored {
    cp_dataset dataset;
    cp_file *file;
    hid_t id;
    const char *fault; /* why it cannot be read, or NULL */
    cp_route route;
    uint64_t row_bytes, offset, chunk_rows;
    uint32_t shuffle, deflate; /* each filter's bit in a chunk's mask, or 0 */
    pthread_mutex_t lock;      /* of `cache` */
    struct cp_cached_chunk *cache;
    cp_stored *next;
};

/* Formatted text in the file's memory; NULL on failure. */
char *cp_file_print(cp_file *file, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);

/* cp_file_dataset for a list of exactly `rows` numbers, which a message explains as "one for each of the `things`". */
const cp_dataset *cp_file_list_dataset(cp_file *file, const char *name, uint64_t rows, const char *things,
                                       cp_error *error);

/* With HDF5's lock: opens a group or a dataset, with a chunk cache of that size. Negative if it is not there, and on
 * failure. It refuses whatever leads into another file. */
hid_t cp_file_object(cp_file *file, const char *name, size_t cache_bytes, cp_error *error);
/* With HDF5's lock: cp_file_attribute of an open object. */
const char *cp_object_attribute(cp_file *file, hid_t object, const char *key, cp_error *error);

/* Reads rows of a CP_ROUTE_CHUNKS dataset as they are stored. */
int cp_read_chunks(cp_stored *stored, uint64_t first, uint64_t rows, char *data, cp_error *error);
void cp_drop_cached_chunks(cp_stored *stored);

#endif
