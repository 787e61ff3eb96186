/* Reads rows of a dataset in the type and the unit that the caller wants. */
#include "base/units.h"
#include "files/file.h"
#include "files/shuffle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int read_through_library(const cp_stored *stored, uint64_t first, uint64_t rows, void *data, cp_error *error) {
    const cp_dataset *dataset = &stored->dataset;
    const hsize_t start[CP_MAX_RANK] = {first};
    const hsize_t count[CP_MAX_RANK] = {rows, dataset->shape[1], dataset->shape[2], dataset->shape[3]};
    cp_hdf5_lock();
    const hid_t space = H5Dget_space(stored->id), memory = H5Screate_simple((int)dataset->rank, count, NULL);
    if ((dataset->rank && H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) < 0) ||
        H5Dread(stored->id, cp_hdf5_type(dataset->type), memory, space, H5P_DEFAULT, data) < 0)
        cp_file_fail(stored->file, error, "/%s is damaged (%s)", dataset->name, cp_hdf5_cause());
    cp_hdf5_close(memory);
    cp_hdf5_close(space);
    cp_hdf5_unlock();
    return error->status;
}

static int read_as_stored(cp_stored *stored, uint64_t first, uint64_t rows, void *data, cp_error *error) {
    if (stored->route == CP_ROUTE_LIBRARY)
        return read_through_library(stored, first, rows, data, error);
    if (stored->route == CP_ROUTE_CHUNKS)
        return cp_read_chunks(stored, first, rows, data, error);
    const cp_place place = {stored->offset + first * stored->row_bytes, rows * stored->row_bytes};
    const int failure = cp_disk_read(&stored->file->disk, place, data);
    return failure ? cp_file_fail(stored->file, error, "cannot read /%s: %s", stored->dataset.name, strerror(failure))
                   : CP_OK;
}

static int read_converted(cp_stored *stored, uint64_t first, uint64_t rows, cp_type type, double factor, void *data,
                          cp_error *error) {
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
    struct stat now;
    if (fstat(file->disk.descriptor, &now) != 0 ||
        ((uint64_t)now.st_size == file->bytes && now.st_mtim.tv_sec == file->changed.tv_sec &&
         now.st_mtim.tv_nsec == file->changed.tv_nsec))
        return error->status;
    error->status = CP_OK;
    return cp_file_fail(file, error, "it has changed since it was opened");
}

int cp_dataset_read(const cp_dataset *dataset, uint64_t first, uint64_t rows, cp_type type, const char *unit,
                    void *data, cp_error *error) {
    if (error->status)
        return error->status;
    cp_stored *stored = (cp_stored *)dataset;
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
    void *data =
        cp_file_alloc(((const cp_stored *)dataset)->file, dataset->rows * dataset->width, cp_type_size(type), error);
    return cp_dataset_read(dataset, 0, dataset->rows, type, unit, data, error) ? NULL : data;
}
