/* Writes the attributes, the text and the empty datasets of a draft. */
#include "files/draft.h"

int draft_check(const cp_draft *draft, hid_t result, const char *name, cp_error *error) {
    if (draft->disk.failure)
        return cp_partial_fail(&draft->file, draft->disk.failure, error);
    if (result < 0)
        return cp_error_set(error, CP_ERROR, "%s: cannot write /%s (%s)", draft->file.path, name, hdf5_cause());
    return error->status;
}

static hid_t string_type(void) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static void set_attribute(const cp_draft *draft, hid_t object, const char *key, hid_t type, const void *value,
                          cp_error *error) {
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = H5Acreate2(object, key, type, space, H5P_DEFAULT, H5P_DEFAULT);
    draft_check(draft, attribute < 0 ? attribute : H5Awrite(attribute, type, value), key, error);
    hdf5_close(attribute);
    hdf5_close(space);
}

void draft_label(const cp_draft *draft, hid_t object, const char *key, const char *text, cp_error *error) {
    if (error->status || !*text)
        return;
    const hid_t type = string_type();
    set_attribute(draft, object, key, type, &text, error);
    hdf5_close(type);
}

static hid_t open_or_make(const cp_draft *draft, const char *name, cp_error *error) {
    hid_t object = H5Oopen(draft->id, *name ? name : "/", H5P_DEFAULT);
    if (object < 0)
        object = H5Gcreate2(draft->id, name, draft->links, H5P_DEFAULT, H5P_DEFAULT);
    draft_check(draft, object, name, error);
    return object;
}

/* Text if `number_type` is NULL. */
static int write_attribute(cp_draft *draft, const char *name, const char *key, const cp_type *number_type,
                           const void *value, cp_error *error) {
    if (error->status)
        return error->status;
    hdf5_lock();
    const hid_t object = open_or_make(draft, name, error);
    const hid_t type = number_type ? H5Tcopy(hdf5_type(*number_type)) : string_type();
    set_attribute(draft, object, key, type, value, error);
    hdf5_close(type);
    hdf5_close(object);
    hdf5_unlock();
    return error->status;
}

int cp_write_attribute(cp_draft *draft, const char *name, const char *key, const char *text, cp_error *error) {
    return write_attribute(draft, name, key, NULL, &text, error);
}

int cp_write_number_attribute(cp_draft *draft, const char *name, const char *key, cp_type type, const void *number,
                              cp_error *error) {
    return write_attribute(draft, name, key, &type, number, error);
}

hid_t draft_dataset(const cp_draft *draft, const char *name, hid_t type, uint32_t rank, const hsize_t *shape,
                    hid_t creation, const void *data, cp_error *error) {
    hsize_t most[CP_MAX_RANK];
    for (uint32_t i = 0; i < rank; i++)
        most[i] = i == 0 && creation != H5P_DEFAULT ? H5S_UNLIMITED : shape[i];
    const hid_t space = H5Screate_simple((int)rank, shape, most);
    const bool filled = creation == H5P_DEFAULT && H5Sget_simple_extent_npoints(space) > 0;
    const hid_t dataset = H5Dcreate2(draft->id, name, type, space, draft->links, creation, H5P_DEFAULT);
    if (draft_check(draft, dataset, name, error) == CP_OK && filled)
        draft_check(draft, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data), name, error);
    hdf5_close(space);
    return dataset;
}

static int write_strings(cp_draft *draft, const char *name, uint32_t rank, hsize_t count, const char *const *strings,
                         cp_error *error) {
    if (error->status)
        return error->status;
    hdf5_lock();
    const hid_t type = string_type();
    hdf5_close(draft_dataset(draft, name, type, rank, &count, H5P_DEFAULT, strings, error));
    hdf5_close(type);
    hdf5_unlock();
    return error->status;
}

int cp_write_text(cp_draft *draft, const char *name, const char *text, cp_error *error) {
    return write_strings(draft, name, 0, 1, &text, error);
}

int cp_write_strings(cp_draft *draft, const char *name, const char *const *strings, uint64_t count, cp_error *error) {
    return write_strings(draft, name, 1, count, strings, error);
}
