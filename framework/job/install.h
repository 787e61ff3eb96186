/* The folders of the installation, found from where the library lies, so that it can be moved. */
#ifndef CP_JOB_INSTALL_H
#define CP_JOB_INSTALL_H

typedef enum cp_install_part {
    CP_INSTALL_LIBRARY, /* libcalopipe, and pkgconfig/ */
    CP_INSTALL_PLUGINS, /* the built-in modules and the CUDA back end */
    CP_INSTALL_DATA,    /* what "calopipe:" paths start from */
    CP_INSTALL_PARTS
} cp_install_part;

/* An absolute path without a final slash, which lasts for good. Any thread. */
const char *cp_install_folder(cp_install_part part);
/* The NAME of a path "calopipe:NAME", which lies in CP_INSTALL_DATA. NULL for any other path. */
const char *cp_installed_name(const char *path);

#endif
