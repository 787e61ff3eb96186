/* Reads attributes and strings. */
#include "files/file.h"

#include <string.h>

static herr_t read_all(hid_t source, hid_t type, void *data) {
    return H5Iget_type(source) == H5I_ATTR ? H5Aread(source, type, data)
                                           : H5Dread(source, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data);
}

/* The strings of an attribute or of a dataset, or NULL. */
const char **read_strings(cp_file *file, hid_t source, hid_t type, uint64_t count, cp_error *error) {
    const bool variable = H5Tis_variable_str(type) > 0;
    const size_t size = variable ? sizeof(char *) : H5Tget_size(type);
    if ((double)count * (double)size > (double)file_bytes(file) * MOST_GZIP_INFLATION)
        return NULL;
    char *raw = cp_file_alloc(file, count, size, error);
    const char **strings = cp_file_alloc(file, count + 1, sizeof *strings, error);
    if (!strings || (count && read_all(source, type, raw) < 0))
        return NULL;
    const bool spaces = H5Tget_strpad(type) == H5T_STR_SPACEPAD;
    for (uint64_t i = 0; i < count; i++) {
        char *text = variable ? ((char **)raw)[i] : raw + i * size;
        size_t length = !text ? 0 : variable ? strlen(text) : strnlen(text, size);
        while (spaces && length && text[length - 1] == ' ')
            length--;
        strings[i] = file_print(file, error, "%.*s", (int)length, text ? text : "");
        if (variable)
            H5free_memory(text);
    }
    return error->status ? NULL : strings;
}

const char *object_attribute(cp_file *file, hid_t object, const char *key, cp_error *error) {
    const htri_t found = object < 0 || error->status ? 0 : H5Aexists(object, key);
    if (!found)
        return NULL;
    const hid_t attribute = H5Aopen(object, key, H5P_DEFAULT);
    if (attribute < 0)
        cp_file_fail(file, error, "cannot open the attribute %s (%s)", key, hdf5_cause());
    const hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    const H5T_class_t kind = H5Sget_simple_extent_npoints(space) == 1 ? H5Tget_class(type) : H5T_NO_CLASS;
    const char *text = NULL;
    double number = 0;
    if (kind == H5T_STRING) {
        const char **strings = read_strings(file, attribute, type, 1, error);
        if (strings)
            text = strings[0];
        else
            cp_file_fail(file, error, "cannot read the attribute %s", key);
    } else if ((kind == H5T_INTEGER || kind == H5T_FLOAT) && H5Aread(attribute, H5T_NATIVE_DOUBLE, &number) >= 0) {
        text = file_print(file, error, "%.17g", number);
    }
    hdf5_close(space);
    hdf5_close(type);
    hdf5_close(attribute);
    return text;
}

const char *cp_file_attribute(cp_file *file, const char *name, const char *key, cp_error *error) {
    hdf5_lock();
    const hid_t object = file_object(file, name, 0, error);
    const char *text = object_attribute(file, object, key, error);
    hdf5_close(object);
    hdf5_unlock();
    return text;
}

typedef struct listing {
    cp_file *file;
    const char **pairs; /* NULL while the attributes are being counted */
    uint64_t count;
    cp_error *error;
} listing;

static herr_t add_attribute(hid_t object, const char *key, CP_UNUSED const H5A_info_t *info, void *data) {
    listing *list = data;
    const char *text = list->pairs ? object_attribute(list->file, object, key, list->error) : NULL;
    if (text) {
        list->pairs[list->count] = file_print(list->file, list->error, "%s", key);
        list->pairs[list->count + 1] = text;
    }
    if (text || !list->pairs)
        list->count += 2;
    return 0;
}

const char *const *cp_file_attributes(cp_file *file, const char *name, cp_error *error) {
    listing list = {file, NULL, 0, error};
    hdf5_lock();
    const hid_t object = file_object(file, name, 0, error);
    if (object >= 0 && H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, add_attribute, &list) < 0)
        cp_file_fail(file, error, "cannot list the attributes of /%s (%s)", name, hdf5_cause());
    list.pairs = cp_file_alloc(file, list.count + 1, sizeof *list.pairs, error);
    list.count = 0;
    if (object >= 0 && list.pairs)
        H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, add_attribute, &list);
    hdf5_close(object);
    hdf5_unlock();
    return error->status ? NULL : list.pairs;
}
