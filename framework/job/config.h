/* A parsed job: sections of settings, each of which knows where it was written.
 *
 * A config owns all its strings, and what params.h and plugin.h allocate for it, until cp_config_free. One thread at a
 * time may change it. A wrong job gives CP_BAD_JOB and a sentence that starts with the place.
 */
#ifndef CP_JOB_CONFIG_H
#define CP_JOB_CONFIG_H

#include <calopipe/error.h>

#include <calopipe/module.h>

enum {
    CP_MAX_JOB_BYTES = 64 << 20, /* of all files and variables together */
    CP_MAX_JOB_FILES = 256,
    CP_MAX_INCLUDE_DEPTH = 16,
    CP_MAX_SECTIONS = 10000,
    CP_MAX_SECTION_KEYS = 1000,
    CP_MAX_NAME = 128 /* bytes of a section's or a key's name */
};

typedef struct cp_setting {
    const char *key;
    const char *value;    /* variables are expanded, and quotes are still there; NULL for a default */
    const char *unset;    /* a variable in the value that the environment lacks: an error once the value is used */
    const char *place;    /* "job.ini:14" or "command line" */
    const char *folder;   /* absolute; where its relative paths start */
    const char *resolved; /* the value as the resolved job writes it, if that differs */
    uint32_t file;        /* counts the files read, from 1; 0 for the command line */
    struct cp_setting *next;
} cp_setting;

/* What wiring found that a section reads or makes. */
typedef struct cp_link {
    cp_role role;
    const char *key; /* the key that names the collection, or NULL */
    const char *collection;
    struct cp_link *next;
} cp_link;

typedef struct cp_config_section {
    const char *name;
    const char *place;
    uint32_t file;
    bool enabled;
    const cp_module *module; /* set by cp_plugin_load */
    cp_setting *settings;
    cp_link *links;
    struct cp_config_section *next;
} cp_config_section;

typedef struct cp_config {
    const char *name;            /* the job file, as the user named it */
    cp_config_section *sections; /* [job], which is always there, and then the modules in file order */
    const char *folder;          /* the working folder */
    const char *files;           /* the job files that were read, one to a line */
    struct cp_block *blocks;
} cp_config;

/* A job with nothing but an empty [job]. NULL on failure. */
cp_config *cp_config_new(const char *name, cp_error *error);
/* Reads a job file, which may be a "calopipe:" path, and what it includes. `*config` is NULL after a failure. */
int cp_config_read(const char *path, cp_config **config, cp_error *error);
/* The same from memory. `name` is for messages, and relative paths start in the working folder. */
int cp_config_parse(const char *name, const char *text, size_t length, cp_config **config, cp_error *error);
/* Takes NULL too. */
void cp_config_free(cp_config *config);

/* Applies SECTION.KEY=VALUE from the command line. The section must exist. The last override of a key wins. */
int cp_config_override(cp_config *config, const char *assignment, cp_error *error);
/* Splits such an assignment, and returns its section. NULL on failure. */
cp_config_section *cp_config_target(cp_config *config, const char *assignment, const char **key, const char **value,
                                    cp_error *error);
/* Adds or replaces a setting, from copies of `key` and `value`. A NULL `like` places it on the command line; otherwise
 * it gets that setting's place, folder and file. */
int cp_config_set(cp_config *config, cp_config_section *section, const char *key, const char *value,
                  const cp_setting *like, cp_error *error);
/* The key's entry, which is added without a value if there is none. NULL on failure. */
cp_setting *cp_config_entry(cp_config *config, cp_config_section *section, const char *key, cp_error *error);
/* Adds an empty section after `after`, or at the end for NULL. Returns NULL on failure. */
cp_config_section *cp_config_add(cp_config *config, cp_config_section *after, const char *name, const char *place,
                                 cp_error *error);
/* Wiring calls this for each input, product and extension, and for each cp_open_table. `collection` is the main
 * table's name. Repeats are dropped. Scans follow these links. */
int cp_config_link(cp_config *config, cp_config_section *section, cp_role role, const char *key, const char *collection,
                   cp_error *error);

/* Look-ups ignore letter case, and give NULL for what is not there. */
cp_config_section *cp_config_find(const cp_config *config, const char *name);
cp_setting *cp_config_get(const cp_config_section *section, const char *key);
/* A key's value without its quotes. NULL if the key is not set or empty, and on failure. */
const char *cp_config_text(cp_config *config, const cp_config_section *section, const char *key, cp_error *error);

/* Records "PLACE: [section] " and the sentence, and returns CP_BAD_JOB. The place is that of `key`, or the section's
 * if `key` is NULL or not set. */
int cp_config_fail(const cp_config_section *section, const char *key, cp_error *error, const char *format, ...)
    CP_PRINTF(4, 5);

/* The enabled sections as one job file that runs again from any folder. After cp_params_fill it has their defaults,
 * absolute paths and expanded patterns too. NULL on failure. */
const char *cp_config_resolved(cp_config *config, cp_error *error);

/* Zeroed memory and formatted text that last as long as the config. NULL on failure. */
void *cp_config_alloc(cp_config *config, size_t count, size_t size, cp_error *error);
char *cp_config_print(cp_config *config, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);

#endif
