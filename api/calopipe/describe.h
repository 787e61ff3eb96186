/* What a job is made of, and which modules there are; calopipe.h includes this.
 *
 * A job can be described after cp_job_check or cp_job_start. The answers last until it is changed, started or closed.
 * Lists of names end with NULL.
 */
#ifndef CALOPIPE_DESCRIBE_H
#define CALOPIPE_DESCRIBE_H

#include <calopipe/calopipe.h>

typedef struct cp_section_info {
    const char *name;
    const char *const *writes; /* the keys that name files which it writes */
    bool source;
} cp_section_info;

typedef struct cp_module_info {
    const char *section;
    const cp_module *module;
    const char *const *reads, *const *makes, *const *extends; /* tables */
    const char *const *writes; /* key, path, key, path and so on, for the files that it writes */
    const char *library;       /* the plugin's file, unless it is installed with calopipe */
} cp_module_info;

typedef struct cp_table_info {
    const char *name, *collection;   /* the second is NULL for scratch */
    const char *maker, *last_reader; /* sections; the second is NULL if a consumer reads it */
    bool hidden;                     /* it cannot be written */
    cp_schema schema;
    const char *const *references; /* for each column: NULL, or the table that its values are rows of */
    const char *const *attributes; /* key, text, key, text and so on */
} cp_table_info;

typedef struct cp_scan_info {
    uint32_t axes, points;
    const char *const *keys;   /* [axes], each SECTION.KEY */
    const char *const *values; /* [points][axes] */
} cp_scan_info;

typedef struct cp_description {
    const cp_module_info *modules;   /* the source, the producers, then the consumers */
    const cp_table_info *tables;     /* in the order in which they are made */
    const cp_result *const *results; /* such as histograms, with the counts of the events so far */
    uint32_t module_count, table_count, result_count;
    cp_scan_info scan;
    const cp_geometry *geometry; /* or NULL */
} cp_description;

/* The memory for the source's typical event. */
typedef struct cp_plan_info {
    bool for_gpu;
    const uint32_t *rows; /* for each table of the description */
    const uint64_t *bytes;
    uint64_t event_bytes, unshared_bytes, memory_limit;
    uint32_t batch;
    uint64_t geometry_bytes; /* on the host */
    uint64_t constant_bytes; /* that kernels read, with one interval of conditions; a GPU has a copy of most */
} cp_plan_info;

typedef struct cp_catalogue cp_catalogue;

CP_BEGIN_C

/* Before cp_job_start, and without wiring the job or reading its files: loads the plugins, refuses unknown keys, and
 * lists the enabled sections, up to one without a name. cp_job_value then has their text. NULL on failure. */
CP_API const cp_section_info *cp_job_outline(cp_job *job);
/* NULL on failure. */
CP_API const cp_description *cp_job_describe(cp_job *job);
/* Sets `plan` even where it fails because such an event, or a batch of job.batch, exceeds job.memory_limit. */
CP_API int cp_job_plan(cp_job *job, const cp_plan_info **plan);
/* A fact of cp_job_info, or NULL. There are also "name", as the job file was named; "whole_job", which is "job" with
 * all keys of [job]; and after cp_job_dump "replay", with "replay_file" as a name for it. */
CP_API const char *cp_job_fact(cp_job *job, const char *key);
/* A key's value as the resolved job has it, or NULL. */
CP_API const char *cp_job_value(cp_job *job, const char *section, const char *key);
/* Whether that is one of the job's inputs or job files; and whether it writes there. "-" is the standard output. */
CP_API bool cp_job_reads(cp_job *job, const char *path);
CP_API bool cp_job_writes(cp_job *job, const char *path);
/* Whether both paths lead to one file, which need not exist yet. A device such as /dev/null may be shared. */
CP_API bool cp_same_output(const char *first, const char *second);

/* For signal handlers. Each writes a phrase and returns true, or returns false if it has nothing to say. */

/* The callback that this thread is in, with its events. */
CP_API bool cp_whereabouts(char *text, size_t size);
/* A module, and if it is known its kernel, that is at work on one of the job's batches. */
CP_API bool cp_job_activity(const cp_job *job, char *text, size_t size);

/* The modules on the search path. What a catalogue gives lasts until it is closed; each gives NULL on failure. */

CP_API cp_catalogue *cp_catalogue_open(cp_error *error);
CP_API const char *const *cp_catalogue_names(cp_catalogue *catalogue, cp_error *error);
/* `name` may be a path, or "job" for the keys of [job]. Sets `*path` to where the module came from. */
CP_API const cp_module *cp_catalogue_module(cp_catalogue *catalogue, const char *name, const char **path,
                                            cp_error *error);
/* Takes NULL too. */
CP_API void cp_catalogue_close(cp_catalogue *catalogue);

CP_END_C

#endif
