/* Reads rows of a dataset in the type and the unit that the caller wants. */
#include "files/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int read_through_library(const stored_dataset *stored, uint64_t first, uint64_t rows, void *data,
                                cp_error *error) {
    const cp_dataset *dataset = &stored->dataset;
    const hsize_t start[CP_MAX_RANK] = {first};
    const hsize_t count[CP_MAX_RANK] = {rows, dataset->shape[1], dataset->shape[2], dataset->shape[3]};
    hdf5_lock();
    const hid_t space = H5Dget_space(stored->id), memory = H5Screate_simple((int)dataset->rank, count, NULL);
    if ((dataset->rank && H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) < 0) ||
        H5Dread(stored->id, hdf5_type(dataset->type), memory, space, H5P_DEFAULT, data) < 0)
        cp_file_fail(stored->file, error, "/%s is damaged (%s)", dataset->name, hdf5_cause());
    hdf5_close(memory);
    hdf5_close(space);
    hdf5_unlock();
    return error->status;
}

static int read_as_stored(stored_dataset *stored, uint64_t first, uint64_t rows, void *data, cp_error *error) {
    if (stored->route == ROUTE_LIBRARY)
        return read_through_library(stored, first, rows, data, error);
    if (stored->route == ROUTE_CHUNKS)
        return read_chunks(stored, first, rows, data, error);
    const disk_place place = {stored->offset + first * stored->row_bytes, rows * stored->row_bytes};
    const int failure = disk_read(&stored->file->disk, place, data);
    return failure ? cp_file_fail(stored->file, error, "cannot read /%s: %s", stored->dataset.name, strerror(failure))
                   : CP_OK;
}

static int read_converted(stored_dataset *stored, uint64_t first, uint64_t rows, cp_type type, double factor,
                          void *data, cp_error *error) {
    const cp_dataset *dataset = &stored->dataset;
    void *raw = malloc(rows * stored->row_bytes);
    if (!raw)
        return cp_file_fail(stored->file, error, "there is not enough memory to convert /%s", dataset->name);
    if (read_as_stored(stored, first, rows, raw, error) == CP_OK) {
        const uint64_t count = rows * dataset->width;
        const uint64_t done = cp_convert_numbers(dataset->type, raw, type, data, count, factor);
        if (done < count)
            cp_file_fail(stored->file, error, "/%s has the %s value %s in row %" PRIu64 ", which is not an exact %s",
                         dataset->name, cp_type_name(dataset->type), cp_format_number(dataset->type, raw, done).text,
                         first + done / dataset->width, cp_type_name(type));
    }
    free(raw);
    return error->status;
}

/* h5py rewrites a file in place, and the old offsets then lead to other data. This is the cause of any other failure.
 */
static int check_unchanged(const cp_file *file, cp_error *error) {
    if (!cp_has_changed(NULL, file->disk.descriptor, &file->status))
        return error->status;
    error->status = CP_OK;
    return cp_file_fail(file, error, "it has changed since it was opened");
}

int cp_dataset_read(const cp_dataset *dataset, uint64_t first, uint64_t rows, cp_type type, const char *unit,
                    void *data, cp_error *error) {
    if (error->status)
        return error->status;
    stored_dataset *stored = (stored_dataset *)dataset;
    const double factor = cp_unit_factor(dataset->unit, unit);
    if (!dataset->numbers)
        return cp_file_fail(stored->file, error, "/%s does not hold numbers; expected %s", dataset->name,
                            cp_type_name(type));
    if (stored->fault)
        return cp_file_fail(stored->file, error, "/%s %s", dataset->name, stored->fault);
    if (factor == 0)
        return cp_file_fail(stored->file, error, "/%s has the unit \"%s\", which does not convert to %s", dataset->name,
                            dataset->unit, unit);
    if (first > dataset->rows || rows > dataset->rows - first)
        return cp_file_fail(stored->file, error, "/%s has %" PRIu64 " rows; expected at least %" PRIu64, dataset->name,
                            dataset->rows, first + rows);
    if (rows == 0)
        return CP_OK;
    if (type == dataset->type && factor == 1)
        read_as_stored(stored, first, rows, data, error);
    else
        read_converted(stored, first, rows, type, factor, data, error);
    return check_unchanged(stored->file, error);
}

void *cp_dataset_load(const cp_dataset *dataset, cp_type type, const char *unit, cp_error *error) {
    if (cp_dataset_read(dataset, 0, 0, type, unit, NULL, error))
        return NULL;
    void *data = cp_file_alloc(((const stored_dataset *)dataset)->file, dataset->rows * dataset->width,
                               cp_type_size(type), error);
    return cp_dataset_read(dataset, 0, dataset->rows, type, unit, data, error) ? NULL : data;
}
