/* Opens a file for reading, and finds things in it. */
#include "files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ENTRIES = 100000, MOST_DEPTH = 16 };

int cp_file_fail(const cp_file *file, cp_error *error, const char *format, ...) {
    cp_host_pool pool = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *text = cp_pool_vprint(&pool, error, format, arguments);
    va_end(arguments);
    cp_error_set(error, CP_ERROR, "%s: %s", file->path, text ? text : "");
    cp_pool_free(&pool);
    return error->status;
}

void *cp_file_alloc(cp_file *file, uint64_t count, size_t size, cp_error *error) {
    if (error->status)
        return NULL;
    cp_error shortage = {0};
    pthread_mutex_lock(&file->lock);
    void *block = cp_pool_alloc(&file->pool, count, size, &shortage);
    pthread_mutex_unlock(&file->lock);
    if (!block)
        cp_file_fail(file, error, "%s", shortage.text);
    return block;
}

char *file_print(cp_file *file, cp_error *error, const char *format, ...) {
    if (error->status)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&file->lock);
    char *text = cp_pool_vprint(&file->pool, error, format, arguments);
    pthread_mutex_unlock(&file->lock);
    va_end(arguments);
    return text;
}

const char *cp_file_path(const cp_file *file) {
    return file->path;
}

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

static herr_t refuse_link(CP_UNUSED const char *file, CP_UNUSED const char *group, CP_UNUSED const char *other_file,
                          CP_UNUSED const char *other_object, CP_UNUSED unsigned *flags, CP_UNUSED hid_t access,
                          void *external) {
    *(bool *)external = true;
    return -1;
}

/* HDF5 fails, rather than say no, if a group on the way is missing. */
static htri_t exists(hid_t root, const char *name, hid_t access) {
    char *path = strdup(name);
    htri_t found = path ? 1 : -1;
    for (size_t end = 1; found > 0 && name[end - 1]; end++)
        if (name[end] == '/' || !name[end]) {
            path[end] = '\0';
            found = H5Lexists(root, path, access);
            path[end] = name[end];
        }
    free(path);
    return found;
}

static bool stored_elsewhere(hid_t dataset) {
    const hid_t creation = H5Dget_create_plist(dataset);
    const bool elsewhere = H5Pget_external_count(creation) > 0 || H5Pget_layout(creation) == H5D_VIRTUAL;
    hdf5_close(creation);
    return elsewhere;
}

hid_t file_object(cp_file *file, const char *name, size_t cache_bytes, cp_error *error) {
    if (error->status)
        return -1;
    bool external = false;
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_elink_cb(access, refuse_link, &external);
    H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, cache_bytes, 1);
    const htri_t found = exists(file->id, name, access);
    hid_t object = found > 0 ? H5Oopen(file->id, *name ? name : "/", access) : -1;
    if (external) {
        cp_file_fail(file, error, "/%s is an external link, which calopipe does not follow; copy the data in", name);
    } else if (found && object < 0) {
        const char *cause = hdf5_cause();
        cp_file_fail(file, error, "cannot open /%s (%s)%s", name, cause,
                     strstr(cause, "version") ? "; if h5py wrote it with libver=\"latest\", leave that out" : "");
    } else if (found && H5Iget_type(object) == H5I_DATASET && stored_elsewhere(object)) {
        cp_file_fail(file, error,
                     "/%s is virtual or has external storage, which calopipe does not read; copy the data in", name);
        hdf5_close(object);
        object = -1;
    }
    hdf5_close(access);
    return object;
}

cp_entry cp_file_entry(cp_file *file, const char *name, cp_error *error) {
    hdf5_lock();
    const hid_t object = file_object(file, name, 0, error);
    const H5I_type_t kind = H5Iget_type(object);
    hdf5_close(object);
    hdf5_unlock();
    return kind == H5I_GROUP ? CP_ENTRY_GROUP : kind == H5I_DATASET ? CP_ENTRY_DATASET : CP_ENTRY_NONE;
}

typedef struct listing {
    cp_file *file;
    const char *group;
    const char **names;
    uint64_t count, room;
    cp_error *error;
} listing;

static herr_t add_entry(CP_UNUSED hid_t group, const char *name, CP_UNUSED const H5L_info_t *link, void *data) {
    listing *list = data;
    if (list->count == list->room)
        return -1;
    list->names[list->count++] =
        file_print(list->file, list->error, "%s%s%s", list->group, *list->group ? "/" : "", name);
    return list->error->status ? -1 : 0;
}

const char *const *cp_file_list(cp_file *file, const char *group, cp_error *error) {
    H5G_info_t info = {0};
    hdf5_lock();
    const hid_t object = file_object(file, group, 0, error);
    if (object >= 0 && (H5Iget_type(object) != H5I_GROUP || H5Gget_info(object, &info) < 0))
        cp_file_fail(file, error, "/%s is not a group", group);
    if (info.nlinks > MOST_ENTRIES)
        cp_file_fail(file, error, "/%s has more than %d entries, which is the limit", group, MOST_ENTRIES);
    listing list = {file, group, cp_file_alloc(file, info.nlinks + 1, sizeof(char *), error), 0, info.nlinks, error};
    if (list.names && info.nlinks && H5Literate(object, H5_INDEX_NAME, H5_ITER_INC, NULL, add_entry, &list) < 0)
        cp_file_fail(file, error, "cannot list /%s (%s)", group, hdf5_cause());
    hdf5_close(object);
    hdf5_unlock();
    return error->status ? NULL : list.names;
}

typedef struct walk {
    const cp_dataset **found; /* [MOST_ENTRIES + 1] */
    uint32_t count, visited;
} walk;

/* Links may form a circle, which the limits end. */
static void walk_group(cp_file *file, const char *group, uint32_t depth, walk *state, cp_error *error) {
    for (const char *const *name = cp_file_list(file, group, error); !error->status && *name; name++) {
        const cp_entry entry = cp_file_entry(file, *name, error);
        if (++state->visited > MOST_ENTRIES || depth > MOST_DEPTH)
            cp_file_fail(file, error, "/%s is past the limits of %d entries and %d levels", *name, MOST_ENTRIES,
                         MOST_DEPTH);
        else if (entry == CP_ENTRY_GROUP)
            walk_group(file, *name, depth + 1, state, error);
        else if (entry == CP_ENTRY_DATASET)
            state->found[state->count++] = cp_file_dataset(file, *name, error);
    }
}

const cp_dataset *const *cp_file_datasets(cp_file *file, const char *group, cp_error *error) {
    walk state = {cp_file_alloc(file, MOST_ENTRIES + 1, sizeof(void *), error), 0, 0};
    if (state.found)
        walk_group(file, group, 1, &state, error);
    return error->status ? NULL : state.found;
}
