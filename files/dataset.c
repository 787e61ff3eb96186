/* Opens a dataset, checks that all of it is in the file, and chooses the way to its rows. */
#include "files/file.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

enum { MOST_CACHE = 1 << 30 };

/* Sets the nearest of our types, and returns whether the stored numbers are exactly of it. */
static bool describe_type(cp_dataset *dataset, hid_t id) {
    const hid_t stored = H5Dget_type(id);
    const bool named = H5Tget_class(stored) == H5T_ENUM;
    const hid_t type = named ? H5Tget_super(stored) : H5Tcopy(stored);
    const H5T_class_t kind = H5Tget_class(type);
    const size_t size = H5Tget_size(type);
    dataset->numbers = (kind == H5T_INTEGER && size <= 8) || kind == H5T_FLOAT;
    if (kind == H5T_FLOAT)
        dataset->type = size <= 4 ? CP_F32 : CP_F64;
    else if (dataset->numbers)
        dataset->type = (size > 4   ? CP_U64
                         : size > 2 ? CP_U32
                         : size > 1 ? CP_U16
                                    : CP_U8) +
                        (H5Tget_sign(type) == H5T_SGN_2);
    const bool exact = dataset->numbers && H5Tequal(type, hdf5_type(dataset->type)) > 0;
    if (named && size == 1 && H5Tget_nmembers(stored) == 2) /* h5py's bool */
        dataset->type = CP_U8;
    hdf5_close(type);
    hdf5_close(stored);
    return exact;
}

static int describe_shape(stored_dataset *stored, hid_t space, cp_error *error) {
    cp_dataset *dataset = &stored->dataset;
    hsize_t shape[H5S_MAX_RANK];
    const int rank = H5Sget_simple_extent_dims(space, shape, NULL);
    if (rank < 0 || rank > CP_MAX_RANK)
        return cp_file_fail(stored->file, error, "/%s has %d dimensions; the limit is %d", dataset->name, rank,
                            CP_MAX_RANK);
    dataset->rank = (uint32_t)rank;
    dataset->rows = rank ? shape[0] : H5Sget_simple_extent_type(space) == H5S_SCALAR;
    dataset->width = 1;
    double numbers = 1;
    for (int i = 0; i < rank; i++) {
        dataset->shape[i] = shape[i];
        dataset->width *= i ? shape[i] : 1;
        numbers *= shape[i] ? (double)shape[i] : 1;
    }
    if (numbers > 0x1p56)
        return cp_file_fail(stored->file, error, "/%s claims %.3g numbers, more than a file can hold", dataset->name,
                            numbers);
    dataset->numbers = dataset->numbers && dataset->width;
    stored->row_bytes = dataset->width * cp_type_size(dataset->type);
    return CP_OK;
}

/* Returns whether the filters are at most a shuffle and then one compression. */
static bool describe_filters(stored_dataset *stored, hid_t creation, cp_error *error) {
    bool plain = true;
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        char name[64] = "";
        size_t values = 0;
        const H5Z_filter_t filter = H5Pget_filter2(creation, (unsigned)i, NULL, &values, NULL, sizeof name, name, NULL);
        if (filter == H5Z_FILTER_SHUFFLE && i == 0) {
            stored->shuffle = 1;
        } else if (!stored->codec && (stored->codec = find_codec(filter))) {
            stored->packed = 1u << i;
        } else {
            plain = false;
            if (filter >= H5Z_FILTER_RESERVED || H5Zfilter_avail(filter) <= 0)
                stored->fault = file_print(
                    stored->file, error,
                    "needs the HDF5 filter \"%s\" (%d); write it with gzip, lzf, LZ4 or zstd, or uncompressed", name,
                    filter);
        }
    }
    return plain;
}

/* Returns the bytes of chunk cache that HDF5 needs to read the rows in order. */
static size_t describe_chunks(stored_dataset *stored, hid_t creation, hid_t space, bool exact, cp_error *error) {
    const cp_dataset *dataset = &stored->dataset;
    hsize_t chunk[H5S_MAX_RANK] = {0}, written = 0;
    unsigned options = 0;
    H5Pget_chunk(creation, H5S_MAX_RANK, chunk);
    H5Pget_chunk_opts(creation, &options);
    bool direct = describe_filters(stored, creation, error) && exact && !options && dataset->rank;
    uint64_t chunks = 1;
    for (uint32_t i = 0; i < dataset->rank; i++) {
        chunks *= chunk[i] ? (dataset->shape[i] + chunk[i] - 1) / chunk[i] : 1;
        direct = direct && chunk[i] && (i == 0 || chunk[i] == dataset->shape[i]);
    }
    if (H5Dget_num_chunks(stored->id, space, &written) < 0)
        stored->fault = file_print(stored->file, error, "is damaged (%s)", hdf5_cause());
    else if (written < chunks)
        stored->fault =
            file_print(stored->file, error, "is incomplete: %" PRIu64 " of its %" PRIu64 " chunks were never written",
                       chunks - (uint64_t)written, chunks);
    stored->chunk_rows = chunk[0];
    stored->route = direct ? ROUTE_CHUNKS : ROUTE_LIBRARY;
    const double cache = 4 * (double)chunk[0] * (double)stored->row_bytes;
    return direct ? 0 : cache < MOST_CACHE ? (size_t)cache : MOST_CACHE;
}

static void describe_storage(stored_dataset *stored, hid_t space, bool exact, cp_error *error) {
    const hid_t creation = H5Dget_create_plist(stored->id);
    const H5D_layout_t layout = H5Pget_layout(creation);
    const uint64_t bytes = stored->dataset.rows * stored->row_bytes;
    const size_t cache = layout == H5D_CHUNKED ? describe_chunks(stored, creation, space, exact, error) : 0;
    hdf5_close(creation);
    if (layout != H5D_CHUNKED && bytes && H5Dget_storage_size(stored->id) == 0) {
        stored->fault = "was created but never written";
    } else if (layout == H5D_CONTIGUOUS && exact) {
        stored->route = ROUTE_CONTIGUOUS;
        stored->offset = H5Dget_offset(stored->id);
    }
    if (stored->codec && stored->route == ROUTE_LIBRARY)
        lend_codec(stored->codec);
    if (!stored->fault && bytes / cp_most(stored->codec ? stored->codec->most_inflation : 0, MOST_GZIP_INFLATION) >
                              file_bytes(stored->file))
        stored->fault = "claims more data than the file can hold";
    if (cache) {
        hdf5_close(stored->id);
        stored->id = file_object(stored->file, stored->dataset.name, cache, error);
    }
}

/* Other programs have other names for the attribute. */
static void read_unit(stored_dataset *stored, cp_error *error) {
    static const char *const keys[] = {"unit", "units", "Unit", "Units", "UNIT", "UNITS"};
    const char **unit = &stored->dataset.unit;
    *unit = "";
    for (size_t i = 0; i < CP_LENGTH(keys); i++) {
        const char *stated = object_attribute(stored->file, stored->id, keys[i], error);
        if (stated && !**unit)
            *unit = stated;
        else if (stated && strcmp(stated, *unit) != 0 && cp_unit_factor(stated, *unit) != 1)
            stored->fault = file_print(stored->file, error, "is given two units, %s and %s", *unit, stated);
    }
}

static stored_dataset *open_dataset(cp_file *file, const char *name, cp_error *error) {
    stored_dataset *stored = cp_file_alloc(file, 1, sizeof *stored, error);
    if (!stored)
        return NULL;
    *stored = (stored_dataset){.file = file, .lock = PTHREAD_MUTEX_INITIALIZER};
    stored->dataset.name = file_print(file, error, "%s", name);
    stored->id = file_object(file, name, 0, error);
    if (H5Iget_type(stored->id) == H5I_DATASET) {
        read_unit(stored, error);
        const bool exact = describe_type(&stored->dataset, stored->id);
        const hid_t space = H5Dget_space(stored->id);
        if (describe_shape(stored, space, error) == CP_OK)
            describe_storage(stored, space, exact, error);
        hdf5_close(space);
    } else {
        cp_file_fail(file, error, "there is no dataset /%s", name);
    }
    if (!error->status && tsearch(stored, &file->datasets, cp_compare_names))
        return stored;
    cp_file_fail(file, error, "there is not enough memory to open /%s", name);
    hdf5_close(stored->id);
    return NULL;
}

const cp_dataset *cp_file_dataset(cp_file *file, const char *name, cp_error *error) {
    if (error->status)
        return NULL;
    hdf5_lock();
    stored_dataset *const *known = tfind(&name, &file->datasets, cp_compare_names);
    stored_dataset *stored = known ? *known : open_dataset(file, name, error);
    hdf5_unlock();
    return stored ? &stored->dataset : NULL;
}

const cp_dataset *file_list_dataset(cp_file *file, const char *name, uint64_t rows, const char *things,
                                    cp_error *error) {
    const cp_dataset *dataset = cp_file_dataset(file, name, error);
    if (dataset && dataset->width != 1)
        cp_file_fail(file, error, "/%s has %" PRIu64 " numbers in a row; expected 1", name, dataset->width);
    else if (dataset && dataset->rows != rows)
        cp_file_fail(file, error, "/%s has %" PRIu64 " rows; expected %" PRIu64 ", one for each of the %s", name,
                     dataset->rows, rows, things);
    return error->status ? NULL : dataset;
}

const char *const *cp_file_strings(cp_file *file, const char *name, uint64_t *count, cp_error *error) {
    const stored_dataset *stored = (const stored_dataset *)cp_file_dataset(file, name, error);
    if (!stored)
        return NULL;
    const char **strings = NULL;
    hdf5_lock();
    const hid_t type = H5Dget_type(stored->id);
    if (H5Tget_class(type) != H5T_STRING || stored->dataset.rank > 1)
        cp_file_fail(file, error, "/%s is not a list of strings", name);
    else if (stored->fault)
        cp_file_fail(file, error, "/%s %s", name, stored->fault);
    else if (!(strings = read_strings(file, stored->id, type, stored->dataset.rows, error)))
        cp_file_fail(file, error, "cannot read the strings of /%s", name);
    hdf5_close(type);
    hdf5_unlock();
    if (count)
        *count = strings ? stored->dataset.rows : 0;
    return strings;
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
