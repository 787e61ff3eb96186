/* The folders of the installation, found from where the library lies, so that it can be moved. */
#ifndef CALOPIPE_INSTALL_H
#define CALOPIPE_INSTALL_H

#include <calopipe/base.h>

typedef enum cp_install_part {
    CP_INSTALL_LIBRARY, /* libcalopipe, and pkgconfig/ */
    CP_INSTALL_PLUGINS, /* the built-in modules */
    CP_INSTALL_DATA,    /* what "calopipe:" paths start from */
    CP_INSTALL_PARTS
} cp_install_part;

CP_BEGIN_C
/* An absolute path without a final slash, which lasts for good. Any thread. */
CP_API const char *cp_install_folder(cp_install_part part);
/* The NAME of a path "calopipe:NAME", which lies in CP_INSTALL_DATA. NULL for any other path. */
CP_API const char *cp_installed_name(const char *path);
CP_END_C

#endif
