/* The inside of a cp_job, by how long each part lasts. */
#ifndef API_JOB_H
#define API_JOB_H

#include "api/scan.h"
#include "base/host.h"
#include "engine/run.h"

#include <calopipe/calopipe.h>

typedef struct text_list {
    const char *text;
    struct text_list *next;
} text_list;

/* A table that the program feeds or keeps. */
typedef struct own_table {
    const char *name;
    cp_schema schema;
    struct own_table *next;
    text_list *attributes; /* key, text, key, text and so on */
} own_table;

/* What the program has asked for. */
typedef struct job_order {
    job_config *config; /* as it was written, with the overrides; each session has a copy */
    text_list *axes;
    const char *dump;
    cp_selection selection;
    own_table *fed, *kept;
    cp_host_pool pool, table_pool;
    void (*warn)(void *user, const char *text);
    void (*progress)(void *user, uint64_t done, uint64_t total);
    void *warn_user, *progress_user;
} job_order;

/* What is slow to load, and so outlasts sessions. */
typedef struct job_site {
    detector detector;
    device device;
    cp_error no_gpu; /* why it did not open */
    int64_t asked;   /* job.device plus one, or 0 if no GPU was tried */
    cp_geometry *geometry;
    struct conditions_files *conditions;
    struct given_table *given; /* conditions from memory */
    bool geometry_given;
    uint64_t given_digest;       /* of all that came from memory */
    char *geometry_path, *paths; /* what the geometry and the conditions were loaded from */
    cp_host_pool pool;
} job_site;

/* A path that the job reads or writes. */
typedef struct job_path {
    const char *path, *key;
    const chain_module *module; /* NULL for [job] */
    bool written;
} job_path;

enum { MOST_FACTS = 24 };

typedef enum job_stage { STAGE_OPEN, STAGE_CHECKED, STAGE_STARTED, STAGE_FINISHED } job_stage;

/* One wiring of the job, and its run. */
typedef struct job_session {
    job_stage stage;
    job_config *config;
    job_settings settings;
    const device *device;
    scan_grid scan;
    bool surveying; /* the chain is wired only so that the job can be rewritten */
    job_chain chain;
    job_run run;
    const char *facts[MOST_FACTS][2];
    cp_short_text stream; /* the fact of that name */
    job_path *paths;
    size_t path_count, path_room;
    text_list *outputs, **outputs_end;
    double opened, started, first_result, ended;
    FILE *trace;
    const cp_description *description;
    uint64_t constant_bytes;
    cp_host_pool pool, report_pool;
} job_session;

/* The events of cp_job_push, and the result of the last cp_job_run. */
typedef struct job_pushes {
    cp_events *events;
    size_t count, room;
    cp_host_pool pool;
    cp_events *result;
} job_pushes;

struct cp_job {
    job_order order;
    job_site site;
    job_session session;
    job_pushes pushes;
    chain_owner owner;
    pthread_mutex_t lock; /* for warnings and outputs, and for `lasting` while events run */
    cp_error lasting, latest;
};

/* job.c */

/* Fails unless the job is sound and unfinished, and started or not as `function` needs. */
int job_expect(cp_job *job, bool started, const char *function, cp_error *error);
/* Ends a call: makes its failure, if any, the latest, and returns its status. */
int job_answer(cp_job *job, const cp_error *error);

/* session.c. A failure leaves the session to be closed. */

typedef enum session_purpose { TO_CHECK, TO_RUN, TO_BENCH } session_purpose;

int session_open(cp_job *job, session_purpose purpose, cp_error *error);
void session_close(cp_job *job);
void job_warn(void *job, const char *text);

/* site.c */

/* Loads the detector that the settings name, unless it is there, and meanwhile opens the GPU if `wants_gpu`. */
int site_prepare(job_site *site, const job_settings *settings, bool wants_gpu, cp_error *error);
int site_take_geometry(job_site *site, const cp_geometry *geometry, cp_error *error);
int site_take_conditions(job_site *site, const char *name, uint32_t first_run, const cp_array *table, const char *unit,
                         cp_error *error);
/* A run for which there are conditions, unless they have gaps. */
uint32_t site_first_run(const job_site *site);
void site_close(job_site *site);

/* describe.c: fails unless the job has been checked or started. */
int expect_wired(const cp_job *job, const char *function, cp_error *error);

/* facts.c */

/* Lists the job's paths, and writes the facts of cp_job_info. */
int gather_facts(cp_job *job, cp_error *error);
void set_fact(job_session *session, const char *key, const char *text);
const char *job_fact(void *job, const char *key);

/* overwriting.c: fails if a module would write over another of the job's files. */
int check_outputs(cp_job *job, cp_error *error);

/* dump.c: rewrites the session's config, whose chain is wired, so that it ends with an output in that section's place.
 */
int plan_dump(job_session *session, const char *name, cp_error *error);

static inline cp_job *job_of(const chain_module *module) {
    return module->chain->owner->user;
}

#endif
