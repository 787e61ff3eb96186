/* The inside of a file that is being written. */
#ifndef FILES_DRAFT_H
#define FILES_DRAFT_H

#include "files/library.h"

#include <calopipe/partial.h>
#include <pthread.h>

enum { CHUNK_BYTES = 256 << 10 };

/* Packed chunks, and where in the file each stretch of them belongs. */
typedef struct parcel {
    char *data;
    size_t bytes, room;
    disk_place *places;
    size_t count, place_room;
} parcel;

typedef struct draft_writer {
    parcel filling;
    pthread_t thread; /* while `writing`, it has the fields from `leaving` on */
    bool writing;
    parcel leaving;
    int failure;      /* errno of the first failed write */
    pthread_t sender; /* while `sending`, it asks the kernel to send the bytes from `sent` to `send_to` to the disk */
    bool sending;
    off_t sent, send_to;
} draft_writer;

struct cp_draft {
    cp_partial file;
    bool owns_file;
    cp_host_pool pool; /* for names and datasets */
    cp_draft_options options;
    open_disk disk;
    hid_t id, links; /* `links` makes the groups on the way to a name */
    cp_growing *growing;
    void *names; /* the same, as a search tree */
    struct queued_chunk *queue;
    struct packer *packers; /* that are not in use */
    pthread_mutex_t packer_lock;
    size_t queued, queue_room;
    draft_writer writer;
};

/* With HDF5's lock: fails if a write has, or if `result` of the last HDF5 call, which concerned `name`, is negative. */
int draft_check(const cp_draft *draft, hid_t result, const char *name, cp_error *error);
/* With HDF5's lock: sets an attribute to text, or does nothing if that is "". */
void draft_label(const cp_draft *draft, hid_t object, const char *key, const char *text, cp_error *error);
/* With HDF5's lock: a new dataset, contiguous and written from `data` if `creation` is H5P_DEFAULT, else without an end
 * to its rows. Negative on failure. */
hid_t draft_dataset(const cp_draft *draft, const char *name, hid_t type, uint32_t rank, const hsize_t *shape,
                    hid_t creation, const void *data, cp_error *error);

/* Starts a parcel of up to that many bytes. */
int writer_reserve(cp_draft *draft, size_t bytes, cp_error *error);
/* With HDF5's lock: the room in the parcel for the bytes of that place, or NULL on failure. */
char *writer_add(cp_draft *draft, disk_place place, cp_error *error);
/* Waits until the parcel before is written, and starts writing this one, which may be empty. */
int writer_send(cp_draft *draft, cp_error *error);
/* Waits until all is written, and frees the writer. */
void writer_finish(cp_draft *draft, cp_error *error);

/* Writes what the growing datasets still hold, unless `error` has a failure, and frees them. */
void finish_growing(cp_draft *draft, cp_error *error);

#endif
