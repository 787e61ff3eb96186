#include "job/install.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef CP_DATA_FROM_LIB
#define CP_DATA_FROM_LIB "../share/calopipe"
#endif

static char folders[CP_INSTALL_PARTS][PATH_MAX];

static void locate(cp_install_part part, const char *from_library) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folders[CP_INSTALL_LIBRARY], from_library);
    if (!realpath(path, folders[part]))
        snprintf(folders[part], PATH_MAX, "%.*s", PATH_MAX - 1, path);
}

/* Runs on loading, because the library's path may be relative to a working folder that the program then leaves. */
__attribute__((constructor)) static void find_folders(void) {
    Dl_info library;
    if (dladdr(folders, &library) && realpath(library.dli_fname, folders[CP_INSTALL_LIBRARY]))
        *strrchr(folders[CP_INSTALL_LIBRARY], '/') = '\0';
    locate(CP_INSTALL_PLUGINS, "calopipe");
    locate(CP_INSTALL_DATA, CP_DATA_FROM_LIB);
}

const char *cp_install_folder(cp_install_part part) {
    return folders[part];
}
