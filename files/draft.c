/* Starts and completes an HDF5 file. */
#include "files/draft.h"

#include <stdlib.h>

static void start_file(cp_draft *draft, const char *format, cp_error *error) {
    draft->disk.descriptor = draft->file.descriptor;
    hdf5_lock();
    const hid_t access = disk_access(&draft->disk);
    if (!draft->options.compression) /* the page cache takes an aligned chunk in one piece */
        H5Pset_alignment(access, CHUNK_BYTES / 4 * 3, CHUNK_BYTES);
    draft->id = H5Fcreate(draft->file.temporary, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    draft_check(draft, draft->id, "", error);
    hdf5_close(access);
    draft->links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(draft->links, 1);
    hdf5_unlock();
    const int32_t version = CP_FILE_VERSION;
    cp_write_attribute(draft, "", "calopipe_format", format, error);
    cp_write_number_attribute(draft, "", "calopipe_version", CP_I32, &version, error);
}

/* `file` is NULL for a draft that is to have its own. */
static cp_draft *new_draft(const char *path, const cp_partial *file, const char *format,
                           const cp_draft_options *options, cp_error *error) {
    cp_host_pool pool = {0};
    cp_draft *draft = error->status ? NULL : cp_pool_alloc(&pool, 1, sizeof *draft, error);
    if (!draft)
        return NULL;
    *draft =
        (cp_draft){.owns_file = !file, .pool = pool, .packer_lock = PTHREAD_MUTEX_INITIALIZER, .id = -1, .links = -1};
    if (options)
        draft->options = *options;
    if (file)
        draft->file = *file;
    else
        cp_partial_open(&draft->file, cp_pool_print(&draft->pool, error, "%s", path), error);
    if (error->status == CP_OK)
        start_file(draft, format, error);
    if (error->status == CP_OK)
        return draft;
    cp_draft_discard(draft);
    return NULL;
}

cp_draft *cp_draft_open(const char *path, const char *format, const cp_draft_options *options, cp_error *error) {
    return new_draft(path, NULL, format, options, error);
}

cp_draft *cp_draft_start(const cp_partial *file, const char *format, const cp_draft_options *options, cp_error *error) {
    return new_draft("", file, format, options, error);
}

int cp_draft_commit(cp_draft *draft, cp_error *error) {
    if (!draft)
        return error->status;
    finish_growing(draft, error);
    writer_finish(draft, error);
    hdf5_lock();
    hdf5_close(draft->links);
    if (draft->id >= 0)
        draft_check(draft, H5Fclose(draft->id), "", error);
    hdf5_unlock();
    if (draft->owns_file)
        cp_partial_close(&draft->file, !draft->options.unsynced, error);
    free(draft->disk.deferred);
    cp_pool_free(&draft->pool);
    return error->status;
}

void cp_draft_discard(cp_draft *draft) {
    cp_error error = {.status = CP_ERROR};
    cp_draft_commit(draft, &error);
}
