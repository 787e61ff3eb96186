#include <calopipe/install.h>

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folders[CP_INSTALL_PARTS][PATH_MAX];

static void locate(cp_install_part part, const char *base, const char *relative) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", base, relative);
    if (!realpath(path, folders[part]))
        snprintf(folders[part], PATH_MAX, "%.*s", PATH_MAX - 1, path);
}

/* Runs on loading, because the library's path may be relative to a working folder that the program then leaves.
 * The library's own link is not followed: in the build tree it leads into libtool's folder. */
__attribute__((constructor)) static void find_folders(void) {
    char file[PATH_MAX];
    Dl_info library;
    snprintf(file, sizeof file, "%s", dladdr(folders, &library) ? library.dli_fname : ".");
    locate(CP_INSTALL_LIBRARY, dirname(file), ".");
    locate(CP_INSTALL_PLUGINS, folders[CP_INSTALL_LIBRARY], "calopipe");
    locate(CP_INSTALL_DATA, folders[CP_INSTALL_LIBRARY], CP_DATA_FROM_LIB "/calopipe");
}

const char *cp_install_folder(cp_install_part part) {
    return folders[part];
}

const char *cp_installed_name(const char *path) {
    static const char prefix[] = "calopipe:";
    return strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}
