/* The one lock around HDF5, and the driver through which HDF5 reaches a file that we have opened. */
#ifndef FILES_LIBRARY_H
#define FILES_LIBRARY_H

#include <calopipe/io.h>

#include <hdf5.h>

/* Every HDF5 call is made between these two. Meanwhile HDF5 prints nothing and loads no plugin. */
void cp_hdf5_lock(void);
void cp_hdf5_unlock(void);

/* With the lock, straight after a failed call: HDF5's innermost reason. It lasts until the lock is released. */
const char *cp_hdf5_cause(void);
/* With the lock: closes an object of any kind, or nothing if `id` is negative. */
void cp_hdf5_close(hid_t id);
/* With the lock: the type in memory. */
hid_t cp_hdf5_type(cp_type type);

typedef struct cp_place {
    uint64_t offset, bytes;
} cp_place;

/* An open file. When HDF5 is asked to read a chunk into `&place`, or to write one from there, the driver moves no data
 * and records where the chunk lies. So bulk data can move outside the lock, and on many threads. */
typedef struct cp_disk {
    int descriptor;
    int failure; /* errno of the first failed write; HDF5 is not told, as it cannot close a file after one */
    cp_place place;
} cp_disk;

/* With the lock: a file access list for the disk, which must outlive the HDF5 file. HDF5 then takes no file lock. */
hid_t cp_disk_access(cp_disk *disk);

/* Any thread: these return 0 or an errno. */
int cp_disk_read(const cp_disk *disk, cp_place place, void *data);
int cp_disk_write(const cp_disk *disk, cp_place place, const void *data);

#endif
