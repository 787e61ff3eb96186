/* Opens and closes a file for reading, and checks what it is for. */
#include "files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_for_reading(cp_file *file, cp_error *error) {
    file->disk.descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block us */
    if (file->disk.descriptor < 0 || fstat(file->disk.descriptor, &file->status) != 0)
        return cp_file_fail(file, error, "cannot open it: %s", strerror(errno));
    if (!S_ISREG(file->status.st_mode))
        return cp_file_fail(file, error, "this is %s, not an HDF5 file",
                            S_ISDIR(file->status.st_mode) ? "a folder" : "a pipe or a device");

    hdf5_lock();
    const hid_t access = disk_access(&file->disk);
    file->id = H5Fopen(file->path, H5F_ACC_RDONLY, access);
    if (file->id < 0) {
        const char *cause = hdf5_cause();
        if (strstr(cause, "signature not found"))
            cp_file_fail(file, error, "this is not an HDF5 file; calopipe-convert reads other formats");
        else if (strstr(cause, "already open for write"))
            cp_file_fail(file, error, "a program is writing it, or was killed while it did; close it there first");
        else
            cp_file_fail(file, error, "the HDF5 file is incomplete or damaged (%s)", cause);
    }
    hdf5_close(access);
    hdf5_unlock();
    return error->status;
}

static int check_format(cp_file *file, const char *wanted, cp_error *error) {
    const char *format = cp_file_attribute(file, "", "calopipe_format", error);
    const char *version = cp_file_attribute(file, "", "calopipe_version", error);
    if (!format)
        return cp_file_fail(file, error, "the root group has no attribute calopipe_format; expected \"%s\"",
                            wanted ? wanted : "events\", \"geometry\" or \"conditions");
    if (wanted && strcmp(format, wanted) != 0)
        return cp_file_fail(file, error, "calopipe_format is \"%s\"; expected \"%s\"", format, wanted);
    const double number = version ? strtod(version, NULL) : 0;
    if (number > CP_FILE_VERSION)
        return cp_file_fail(file, error,
                            "calopipe_version is %s, and this release reads up to %d; use a newer calopipe", version,
                            CP_FILE_VERSION);
    if (number != CP_FILE_VERSION)
        return cp_file_fail(file, error, "the root attribute calopipe_version is %s; expected %d",
                            version ? version : "missing", CP_FILE_VERSION);
    return error->status;
}

cp_file *cp_file_open(const char *path, const char *format, cp_error *error) {
    if (error->status)
        return NULL;
    cp_file *file = malloc(sizeof *file + strlen(path) + 1);
    if (!file) {
        cp_error_set(error, CP_ERROR, "%s: there is not enough memory to open it", path);
        return NULL;
    }
    *file = (cp_file){.id = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    file->path = memcpy(file + 1, path, strlen(path) + 1);
    if (open_for_reading(file, error) == CP_OK && check_format(file, format, error) == CP_OK)
        return file;
    cp_file_close(file);
    return NULL;
}

static void close_dataset(void *stored) {
    drop_cached_chunks(stored);
    hdf5_close(((stored_dataset *)stored)->id);
}

void cp_file_close(cp_file *file) {
    if (!file)
        return;
    hdf5_lock();
    tdestroy(file->datasets, close_dataset);
    hdf5_close(file->id);
    hdf5_unlock();
    if (file->disk.descriptor >= 0)
        close(file->disk.descriptor);
    free(file->disk.deferred);
    cp_pool_free(&file->pool);
    free(file);
}

int cp_file_check_hash(cp_file *file, const cp_geometry *geometry, cp_error *error) {
    const char *hash = cp_file_attribute(file, "", "geometry_hash", error);
    if (hash && strcmp(hash, geometry->hash) != 0)
        return cp_file_fail(file, error, "it is for another geometry: its geometry_hash is %s, and the job's is %s",
                            hash, geometry->hash);
    return error->status;
}

void cp_positions_hash(const cp_geometry *geometry, char hash[CP_HASH_SIZE]) {
    const float *const columns[] = {geometry->x, geometry->y, geometry->z, geometry->eta, geometry->phi};
    uint32_t checksum = 0;
    for (size_t i = 0; i < CP_LENGTH(columns); i++)
        if (columns[i])
            checksum = libdeflate_crc32(checksum, columns[i], geometry->cells * sizeof(float));
    snprintf(hash, CP_HASH_SIZE, "%08x", checksum);
}
