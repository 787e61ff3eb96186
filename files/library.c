#include "files/library.h"

#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char cause[256];

/* A program that embeds the library may use HDF5 itself, so its settings are put back. */
static H5E_auto2_t printer;
static void *printer_data;
static unsigned plugins;

void hdf5_lock(void) {
    pthread_mutex_lock(&lock);
    H5Eget_auto2(H5E_DEFAULT, &printer, &printer_data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5PLget_loading_state(&plugins);
    H5PLset_loading_state(0);
}

void hdf5_unlock(void) {
    H5PLset_loading_state(plugins);
    H5Eset_auto2(H5E_DEFAULT, printer, printer_data);
    pthread_mutex_unlock(&lock);
}

static herr_t note_cause(unsigned depth, const H5E_error2_t *entry, CP_UNUSED void *data) {
    if (depth == 0 && entry->desc)
        snprintf(cause, sizeof cause, "%s", entry->desc);
    return 0;
}

const char *hdf5_cause(void) {
    snprintf(cause, sizeof cause, "HDF5 gives no reason");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_cause, NULL);
    return cause;
}

void hdf5_close(hid_t id) {
    if (id >= 0)
        H5Idec_ref(id);
}

hid_t hdf5_type(cp_type type) {
    const hid_t types[] = {H5T_NATIVE_UINT8, H5T_NATIVE_INT8,   H5T_NATIVE_UINT16, H5T_NATIVE_INT16, H5T_NATIVE_UINT32,
                           H5T_NATIVE_INT32, H5T_NATIVE_UINT64, H5T_NATIVE_INT64,  H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    return types[type];
}
