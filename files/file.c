/* The memory and the messages of an open file, and the objects in it. */
#include "files/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
