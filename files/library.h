/* The one lock around HDF5, and the driver through which HDF5 reaches a file that we have opened. */
#ifndef FILES_LIBRARY_H
#define FILES_LIBRARY_H

#include <calopipe/io.h>

#include <hdf5.h>

/* Every HDF5 call is made between these two. Meanwhile HDF5 prints nothing and loads no plugin. */
void hdf5_lock(void);
void hdf5_unlock(void);

/* With the lock, straight after a failed call: HDF5's innermost reason. It lasts until the lock is released. */
const char *hdf5_cause(void);
/* With the lock: closes an object of any kind, or nothing if `id` is negative. */
void hdf5_close(hid_t id);
/* With the lock: the type in memory. */
hid_t hdf5_type(cp_type type);

typedef struct disk_place {
    uint64_t offset, bytes;
} disk_place;

/* An open file. When HDF5 reads a chunk into `deferred`, or writes one from there, the driver moves no data and records
 * where the chunk lies. So bulk data can move outside the lock, and on many threads. */
typedef struct open_disk {
    int descriptor;
    int failure;    /* errno of the first failed write; HDF5 is not told, as it cannot close a file after one */
    void *deferred; /* has room for the whole chunk, whatever HDF5 does with it; untouched, it takes no memory */
    uint64_t deferred_room;
    disk_place place;
} open_disk;

/* With the lock: the buffer to give HDF5 for a chunk of that size, in order to learn its `place`. NULL on failure. */
void *defer_chunk(open_disk *disk, uint64_t bytes);

/* With the lock: a file access list for the disk, which must outlive the HDF5 file. HDF5 then takes no file lock. */
hid_t disk_access(open_disk *disk);

/* Any thread: these return 0 or an errno. */
int disk_read(const open_disk *disk, disk_place place, void *data);
int disk_write(const open_disk *disk, disk_place place, const void *data);

#endif
