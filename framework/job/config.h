/* A parsed job: sections of settings, each of which knows where it was written.
 *
 * A config owns all its strings, and what params.h and plugin.h allocate for it, until config_free. One thread at a
 * time may change it. A wrong job gives CP_BAD_JOB and a sentence that starts with the place.
 */
#ifndef JOB_CONFIG_H
#define JOB_CONFIG_H

#include <calopipe/module.h>
#include <calopipe/tools.h>

#define EACH(type, item, first) for (type *item = (first); item; item = item->next) /* NOLINT(*-parentheses) */

enum {
    MAX_JOB_BYTES = 64 << 20, /* of all files and variables together */
    MAX_JOB_FILES = 256,
    MAX_INCLUDE_DEPTH = 16,
    MAX_SECTIONS = 10000,
    MAX_SECTION_KEYS = 1000,
    MAX_NAME = 128 /* bytes of a section's or a key's name */
};

/* What a key means to the job's record: see `reads`, `writes` and `neutral` of cp_module. */
typedef enum key_use { KEY_COUNTS, KEY_READS, KEY_WRITES, KEY_NEUTRAL } key_use;

typedef struct job_setting {
    const char *key;
    const char *value;    /* variables are expanded, and quotes are still there; NULL for a default */
    const char *unset;    /* a variable in the value that the environment lacks: an error once the value is used */
    const char *place;    /* "job.ini:14" or "command line" */
    const char *folder;   /* absolute; where its relative paths start */
    const char *resolved; /* the value as the resolved job writes it, if that differs */
    uint32_t file;        /* counts the files read, from 1; 0 for the command line */
    uint32_t layer;       /* ascends in the order in which files and sets of overrides take effect */
    bool scanned;         /* a scan gives it several values */
    key_use use;
    struct job_setting *next;
} job_setting;

typedef struct job_section {
    const char *name;
    const char *place;
    uint32_t file;
    bool enabled;
    bool unwritten;          /* a program added it, and no job file could */
    const cp_module *module; /* set by plugin_load */
    const char *library;     /* the file that a module from outside the installation is known by */
    job_setting *settings;
    struct job_section *next;
} job_section;

typedef struct job_config {
    const char *name;      /* the job file, as the user named it */
    job_section *sections; /* [job], which is always there, and then the modules in file order */
    const char *folder;    /* the working folder */
    const char *files;     /* the job files that were read, one to a line */
    job_section *last;
    uint32_t count;
    uint32_t layer;                /* of the next override */
    void *by_name;                 /* a tree of the sections */
    struct loaded_plugin *plugins; /* see plugin.c */
    cp_host_pool pool;
} job_config;

/* A job with nothing but an empty [job]. NULL on failure. */
job_config *config_new(const char *name, cp_error *error);
/* Reads a job file, which may be a "calopipe:" path, and what it includes. `*config` is NULL after a failure. */
int config_read(const char *path, job_config **config, cp_error *error);
/* The same from memory. `name` is for messages, and relative paths start in the working folder. */
int config_parse(const char *name, const char *text, size_t length, job_config **config, cp_error *error);
/* A copy of the text of a config that no module has seen yet. NULL on failure. */
job_config *config_copy(const job_config *original, cp_error *error);
/* Takes NULL too. */
void config_free(job_config *config);

/* Applies SECTION.KEY=VALUE from the command line. The section must exist. The last override of a key wins. */
int config_override(job_config *config, const char *assignment, cp_error *error);
/* Splits such an assignment, and returns its section. NULL on failure. */
job_section *config_target(job_config *config, const char *assignment, const char **key, const char **value,
                           cp_error *error);
/* Adds or replaces a setting, from copies of `key` and `value`. A NULL `like` places it on the command line; otherwise
 * it gets that setting's place, folder, file and layer. */
int config_set(job_config *config, job_section *section, const char *key, const char *value, const job_setting *like,
               cp_error *error);
/* The key's entry, which is added without a value if there is none. NULL on failure. */
job_setting *config_entry(job_config *config, job_section *section, const char *key, cp_error *error);
/* Adds an empty section after `after`, or at the end for NULL. Returns NULL on failure. */
job_section *config_add(job_config *config, job_section *after, const char *name, const char *place, cp_error *error);

/* Look-ups ignore letter case, and give NULL for what is not there. */
job_section *config_find(const job_config *config, const char *name);
job_setting *config_get(const job_section *section, const char *key);
/* A key's value without its quotes. NULL if the key is not set or empty, and on failure. */
const char *config_text(job_config *config, const job_section *section, const char *key, cp_error *error);

/* Records "PLACE: [section] " and the sentence, and returns CP_BAD_JOB. The place is that of `key`, or the section's
 * if `key` is NULL or not set. */
int config_fail(const job_section *section, const char *key, cp_error *error, const char *format, ...) CP_PRINTF(4, 5);

typedef enum resolved_form {
    RESOLVED_WHOLE,
    RESOLVED_RECORD,  /* without the neutral keys of [job], which suit only this machine */
    RESOLVED_SETTINGS /* only what can change a result, and "<input>" for each path that is read */
} resolved_form;

/* The enabled sections as one job file that runs again from any folder. After params_fill it has their defaults,
 * absolute paths and expanded patterns too. NULL on failure. */
const char *config_resolved(job_config *config, resolved_form form, cp_error *error);

#endif
