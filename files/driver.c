/* An HDF5 file driver over an open_disk. */
#include "files/library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if H5_VERSION_GE(1, 13, 2)
#include <H5FDdevelop.h>
#endif

typedef struct driver {
    H5FD_t base;
    open_disk *disk;
    haddr_t allocated, size;
} driver;

int disk_read(const open_disk *disk, disk_place place, void *data) {
    for (uint64_t done = 0; done < place.bytes;) {
        const ssize_t got =
            pread(disk->descriptor, (char *)data + done, place.bytes - done, (off_t)(place.offset + done));
        if (got > 0)
            done += (uint64_t)got;
        else if (got == 0 || errno != EINTR)
            return got ? errno : ENODATA;
    }
    return 0;
}

int disk_write(const open_disk *disk, disk_place place, const void *data) {
    for (uint64_t done = 0; done < place.bytes;) {
        const ssize_t put =
            pwrite(disk->descriptor, (const char *)data + done, place.bytes - done, (off_t)(place.offset + done));
        if (put >= 0)
            done += (uint64_t)put;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

void *defer_chunk(open_disk *disk, uint64_t bytes) {
    if (bytes > disk->deferred_room) {
        free(disk->deferred);
        disk->deferred = calloc(1, bytes);
        disk->deferred_room = disk->deferred ? bytes : 0;
    }
    disk->place.bytes = 0;
    return disk->deferred;
}

static H5FD_t *open_driver(CP_UNUSED const char *name, CP_UNUSED unsigned flags, hid_t access, CP_UNUSED haddr_t most) {
    open_disk *const *disk = H5Pget_driver_info(access);
    const off_t size = disk ? lseek((*disk)->descriptor, 0, SEEK_END) : -1;
    driver *self = size >= 0 ? calloc(1, sizeof *self) : NULL;
    if (self) {
        self->disk = *disk;
        self->size = (haddr_t)size;
    }
    return (H5FD_t *)self;
}

static herr_t close_driver(H5FD_t *file) {
    free(file);
    return 0;
}

static herr_t query_driver(CP_UNUSED const H5FD_t *file, unsigned long *flags) {
    *flags = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
}

static haddr_t get_allocated(const H5FD_t *file, CP_UNUSED H5FD_mem_t kind) {
    return ((const driver *)file)->allocated;
}

static herr_t set_allocated(H5FD_t *file, CP_UNUSED H5FD_mem_t kind, haddr_t end) {
    ((driver *)file)->allocated = end;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, CP_UNUSED H5FD_mem_t kind) {
    return ((const driver *)file)->size;
}

static herr_t read_driver(H5FD_t *file, CP_UNUSED H5FD_mem_t kind, CP_UNUSED hid_t transfer, haddr_t offset,
                          size_t bytes, void *data) {
    open_disk *disk = ((driver *)file)->disk;
    const disk_place place = {offset, bytes};
    if (data == disk->deferred) {
        disk->place = place;
        return 0;
    }
    memset(data, 0, bytes); /* HDF5 reads ahead, also past the end */
    const int failure = disk_read(disk, place, data);
    return failure && failure != ENODATA ? -1 : 0;
}

static herr_t write_driver(H5FD_t *file, CP_UNUSED H5FD_mem_t kind, CP_UNUSED hid_t transfer, haddr_t offset,
                           size_t bytes, const void *data) {
    open_disk *disk = ((driver *)file)->disk;
    const disk_place place = {offset, bytes};
    if (data == disk->deferred)
        disk->place = place;
    else if (!disk->failure)
        disk->failure = disk_write(disk, place, data);
    return 0;
}

static herr_t truncate_driver(H5FD_t *file, CP_UNUSED hid_t transfer, CP_UNUSED hbool_t closing) {
    driver *self = (driver *)file;
    if (!self->disk->failure && ftruncate(self->disk->descriptor, (off_t)self->allocated) != 0)
        self->disk->failure = errno;
    self->size = self->allocated;
    return 0;
}

static const H5FD_class_t driver_class = {
#if H5_VERSION_GE(1, 13, 2)
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* among the numbers that HDF5 leaves to private drivers */
#endif
    .name = "calopipe",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(open_disk *),
    .open = open_driver,
    .close = close_driver,
    .query = query_driver,
    .get_eoa = get_allocated,
    .set_eoa = set_allocated,
    .get_eof = get_size,
    .read = read_driver,
    .write = write_driver,
    .truncate = truncate_driver,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t disk_access(open_disk *disk) {
    static hid_t id = -1;
    if (H5Iget_type(id) != H5I_VFL)
        id = H5FDregister(&driver_class);
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    if (H5Pset_driver(access, id, &disk) >= 0)
        return access;
    hdf5_close(access);
    return -1;
}
