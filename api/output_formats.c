/* Finds the module whose format has written a file, and checks that a file's name suits its format. */
#include "api/output.h"

#include "job/descriptor.h"

#include <calopipe/calopipe.h>
#include <strings.h>

int check_ending(const cp_module *module, const char *path, cp_error *error) {
    static const char *const known[] = {".h5", ".hdf5", ".root", ".csv", ".parquet"};
    const char *ending = cp_path_extension(path);
    for (size_t i = 0; module->endings && i < CP_LENGTH(known); i++)
        if (strcasecmp(ending, known[i]) == 0 && !lists_word(module->endings, known[i]))
            cp_error_set(error, CP_BAD_JOB,
                         "%s is named as another format than %s writes; end it in one of %s, and see calopipe-convert",
                         path, module->name, module->endings);
    return error->status;
}

/* Asks each format in turn. If none reads the piece, the failure has their reasons. */
static const cp_module *search_formats(cp_catalogue *catalogue, const char *piece, cp_error *error) {
    const cp_module *found = NULL;
    const char *reasons = "", *path;
    cp_host_pool pool = {0};
    for (const char *const *name = cp_catalogue_names(catalogue, error); !found && !error->status && *name; name++) {
        cp_error refusal = {0};
        const cp_module *module = cp_catalogue_module(catalogue, *name, &path, &refusal);
        if (!module || !module->format)
            continue;
        module->format->read_record(piece, &pool, &(cp_provenance){0}, &refusal);
        found = refusal.status ? NULL : module;
        reasons = cp_pool_print(&pool, error, "%s%s (says %s); ", reasons, refusal.text, *name);
    }
    if (!found && reasons)
        cp_error_set(error, CP_ERROR, "%sif another module wrote it, name that with --format", reasons);
    cp_pool_free(&pool);
    return found;
}

const cp_format *find_format(const char *name, const char *piece, const char *output, cp_error *error) {
    const char *path;
    cp_catalogue *catalogue = cp_catalogue_open(error);
    const cp_module *module = !catalogue ? NULL
                              : name     ? cp_catalogue_module(catalogue, name, &path, error)
                                         : search_formats(catalogue, piece, error);
    if (module && !module->format)
        cp_error_set(error, CP_BAD_JOB, "the module %s writes no files that can be merged", name);
    const cp_format *format = module && !check_ending(module, output, error) ? module->format : NULL;
    cp_catalogue_close(catalogue); /* a plugin stays loaded for good, and its format with it */
    return format;
}
