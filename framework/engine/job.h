/* A job: its settings, the chain of modules, and the tables that wiring found them to share. */
#ifndef CP_CORE_JOB_H
#define CP_CORE_JOB_H

#include "engine/memory.h"
#include "files/detector.h"
#include "job/config.h"

#include <calopipe/calopipe.h>
#include <pthread.h>
#include <stdatomic.h>

#define CP_EACH(type, item, first) for (type *item = (first); item; item = item->next) /* NOLINT(*-parentheses) */

typedef struct cp_step cp_step;

/* A column of a table. */
typedef struct cp_field {
    cp_column column;
    struct cp_rowset *table;
    cp_step *maker;
    uint32_t index;         /* among the job's fields */
    uint32_t end_step;      /* from this step on no kernel needs it; 0 if none ever does */
    uint32_t bytes;         /* of a row, or of a scalar */
    uint64_t scalar_offset; /* for each event of a batch, within the directory's scalars */
    bool dropped;
    bool used;     /* it has memory */
    bool filled;   /* the source fills it */
    bool required; /* some module cannot do without it */
    bool exported; /* a consumer reads it */
    struct cp_field *next, *next_in_table;
} cp_field;

typedef struct cp_attribute {
    const char *key, *text;
    struct cp_attribute *next;
} cp_attribute;

/* A product or scratch table, with the columns that later modules added to it. */
typedef struct cp_rowset {
    const char *name;
    const char *key; /* the port's */
    cp_step *maker;
    cp_field *fields;
    cp_attribute *attributes;
    uint32_t extent;
    bool scratch, hidden, filled;
    struct cp_rowset *next;
} cp_rowset;

/* One port of one module. */
typedef struct cp_handle {
    cp_table id;
    cp_role role;
    uint32_t flags;
    const char *key, *suffix;
    cp_rowset *table;
    cp_schema schema;
    cp_column *columns; /* of the schema */
    cp_field **fields;  /* for each of them; NULL if it is absent */
    bool *required;
    const struct cp_handle *copy; /* see cp_copies_columns */
    struct cp_handle *next;
} cp_handle;

/* The time that a kernel or a callback took, over the batches in which it was measured. */
typedef struct cp_timing {
    const char *name;
    double seconds;
    uint64_t calls, events, batches, last_batch;
    bool cold; /* from the first batch, in which a GPU loads the code */
    struct cp_timing *next;
} cp_timing;

/* One section of the job: an instance of a module. */
struct cp_step {
    cp_job *job;
    const char *name;
    cp_config_section *section;
    const cp_module *module;
    void *state;
    uint32_t index;
    cp_handle *handles;
    cp_pool pool;
    cp_timing *timings;
    uint64_t alignment, resume_after;
    bool configured, resumes, has_results;
};

enum { CP_BACKEND_AUTO, CP_BACKEND_CUDA, CP_BACKEND_CPU };
enum { CP_WAIT_AUTO, CP_WAIT_SPIN, CP_WAIT_SLEEP };

/* The keys of [job]. */
typedef struct cp_settings {
    const char *geometry;
    cp_words conditions, plugin_path;
    uint32_t on_error;
    uint32_t backend, poison, wait;
    int64_t threads, batch, streams, device, memory_limit, blocks_per_sm, cluster_size, export_blocks;
    bool debug, graphs;
} cp_settings;
extern const cp_param cp_job_params[];

/* Which of the source's events the job takes. */
typedef struct cp_selection {
    uint64_t skip, events; /* UINT64_MAX for all */
    uint64_t shard, shards;
    bool only, resume;
    uint64_t only_run, only_number;
} cp_selection;

/* CP_CHECK stops after wiring, and uses no GPU. CP_BENCH leaves out the work of consumers. */
typedef enum cp_purpose { CP_RUN, CP_CHECK, CP_BENCH } cp_purpose;

typedef struct cp_text_list {
    const char *text;
    struct cp_text_list *next;
} cp_text_list;

typedef struct cp_declared_result {
    cp_result result;
    struct cp_declared_result *next;
} cp_declared_result;

struct cp_job {
    cp_error error;
    cp_pool pool;
    cp_config *config;
    cp_settings settings;
    cp_selection selection;
    cp_purpose purpose;
    void (*warn)(void *user, const char *text);
    void *warn_user;
    struct cp_embedding *embedding;
    atomic_bool stopping;
    bool started, finished, borrows_config;
    pthread_mutex_t lock; /* for warnings, outputs and uploads */

    cp_card *card; /* NULL on the CPU */
    uint32_t threads, slot_count;
    uint64_t memory_limit;
    cp_geometry *geometry;
    cp_conditions_files *conditions;

    cp_step *steps; /* the source, the producers, then the consumers */
    uint32_t step_count;
    cp_rowset *tables;
    cp_field *fields;
    cp_field **field_at; /* for each address of a directory; NULL where it is absent */
    uint32_t extent_count, field_count, address_count, filled_tables, export_count;
    uint64_t scalar_bytes; /* for each event */
    cp_declared_result *results;
    const char *resolved, *inputs, *shard_text, *selection_text, *threads_text, *events_text;

    /* Positions in the source. `end` is UINT64_MAX while it is not known. */
    uint64_t pass_begin, position, end;
    uint64_t resumed, claimed; /* events of the job; the second includes the first */
    struct cp_upload *uploads;
    struct cp_constants *constants;
    struct cp_planner *planner;
    struct cp_slot *slots, *spare;
    pthread_mutex_t spare_lock;
    bool *absent;                /* [fields], in the last batch */
    uint64_t variant, intervals; /* count the changes of `absent`, and the intervals prepared */

    uint64_t events, skipped, batches, reruns;
    uint32_t largest_batch;
    uint64_t plan_bytes, largest_plan_bytes; /* for each event: in the last batch, and in any */
    cp_timing *copies;
    cp_text_list *outputs;
};

/* job.c: fails unless the job is unfinished, and started or not as `function` needs. */
int cp_job_expect(cp_job *job, bool started, const char *function);

/* settings.c */
int cp_read_settings(cp_job *job);
/* Sets the threads, slots and memory limit, once the back end is known. */
void cp_choose_resources(cp_job *job);
/* The resolved job. Shards and resumed jobs compare it, so it leaves out the keys that change no result. */
const char *cp_resolve_job(cp_job *job);
/* Writes the texts of cp_job_info. */
int cp_describe_job(cp_job *job);
void cp_job_warn(cp_job *job, const char *format, ...) CP_PRINTF(2, 3);

/* load.c: opens the card and the detector's files, and puts the modules in order. */
int cp_load_job(cp_job *job);

/* wiring.c: declares every module's ports, configures it, and works out what is used and for how long. */
int cp_wire(cp_job *job);
/* Wires a config as `calopipe check` does, only for its links and errors. */
int cp_wire_config(cp_config *config, cp_error *error);

/* lookup.c */
cp_rowset *cp_find_table(const cp_job *job, const char *name);
cp_field *cp_find_field(const cp_rowset *table, const char *name);
bool cp_is_part(const cp_rowset *table, const cp_rowset *main);
/* The table of a collection with that suffix, or NULL. */
cp_rowset *cp_find_part(const cp_job *job, cp_rowset *main, const char *suffix);
/* The main table for the ports with `port->key`, among `ports`. It stays NULL for an optional one that is absent. */
int cp_choose_input(cp_step *step, const cp_port *port, const cp_port *ports, cp_rowset **main);
/* Blames `key` for naming a table that does not exist. */
int cp_no_such_table(cp_step *step, const char *key, const char *name);

/* embed.c: the modules that stand for the embedding program, each NULL if it has no use for one. */
const cp_module *cp_embedded_source(const cp_job *job);
const cp_module *cp_embedded_consumer(const cp_job *job);
void cp_embedding_begin_run(cp_job *job);
void cp_embedding_free(cp_job *job);

static inline bool cp_is_scalar(const cp_field *field) {
    return field->column.flags & CP_SCALAR;
}

/* Whether the module does nothing but consume. */
static inline bool cp_only_consumes(const cp_module *module) {
    return !module->claim && !module->produce;
}

/* Whether `consume` reads the handle's columns. */
static inline bool cp_is_consumed(const cp_step *step, const cp_handle *handle) {
    return handle->flags & CP_PORT_CONSUME || cp_only_consumes(step->module);
}

/* Whether the export brings the column back from a card. Scalars come with the directory, and the host has the input.
 */
static inline bool cp_is_fetched(const cp_field *field) {
    return field->exported && !field->filled && !cp_is_scalar(field);
}

#endif
