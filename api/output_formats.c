/* Finds the module whose format has written a file. */
#include "api/output.h"

#include <calopipe/calopipe.h>

/* Asks each format in turn. If none reads the piece, the failure has their reasons. */
static const cp_format *search_formats(cp_catalogue *catalogue, const char *piece, cp_error *error) {
    const cp_format *found = NULL;
    const char *reasons = "", *path;
    cp_host_pool pool = {0};
    for (const char *const *name = cp_catalogue_names(catalogue, error); !found && !error->status && *name; name++) {
        cp_error refusal = {0};
        const cp_module *module = cp_catalogue_module(catalogue, *name, &path, &refusal);
        if (!module || !module->format)
            continue;
        module->format->read_record(piece, &pool, &(cp_provenance){0}, &refusal);
        found = refusal.status ? NULL : module->format;
        reasons = cp_pool_print(&pool, error, "%s%s (says %s); ", reasons, refusal.text, *name);
    }
    if (!found && reasons)
        cp_error_set(error, CP_ERROR, "%sif another module wrote it, name that with --format", reasons);
    cp_pool_free(&pool);
    return found;
}

const cp_format *find_format(const char *name, const char *piece, cp_error *error) {
    const char *path;
    cp_catalogue *catalogue = cp_catalogue_open(error);
    const cp_module *module = catalogue && name ? cp_catalogue_module(catalogue, name, &path, error) : NULL;
    const cp_format *format = module               ? module->format
                              : catalogue && !name ? search_formats(catalogue, piece, error)
                                                   : NULL;
    if (module && !format)
        cp_error_set(error, CP_BAD_JOB, "the module %s writes no files that can be merged", name);
    cp_catalogue_close(catalogue); /* a plugin stays loaded for good, and its format with it */
    return format;
}
