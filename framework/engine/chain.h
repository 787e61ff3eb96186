/* A chain: a job's modules in order, and the tables that wiring found them to share. It knows no device and no file,
 * and but for the modules' own states it does not change once it is wired. */
#ifndef ENGINE_CHAIN_H
#define ENGINE_CHAIN_H

#include "engine/detector.h"
#include "job/descriptor.h"

#include <stdatomic.h>

typedef struct chain_module chain_module;

typedef struct chain_column {
    cp_column declared;
    struct chain_table *table;
    chain_module *maker;
    const char *refers_to;
    uint32_t index;         /* among the chain's columns */
    uint32_t end;           /* from this module on no kernel needs it; 0 if none ever does */
    uint32_t bytes;         /* of a row, or of a scalar */
    uint64_t scalar_offset; /* for each event of a batch, within the directory's scalars */
    uint32_t rules;         /* the flags that it and its readers declare; see entry.c */
    /* If set, this is a source's column in the type and unit that a reader wants, and its table does not list it. */
    struct chain_column *original;
    bool dropped;
    bool used;         /* it has memory */
    bool filled;       /* it is part of a batch's input */
    bool required;     /* some module cannot do without it */
    bool exported;     /* a consumer reads it */
    bool read_on_host; /* by a module, or by the checks of entry.c */
    struct chain_column *next, *next_in_table;
} chain_column;

typedef struct chain_attribute {
    const char *key, *text;
    struct chain_attribute *next;
} chain_attribute;

/* A product or scratch table, with the columns that later modules added to it. */
typedef struct chain_table {
    const char *name;
    const char *key; /* the port's */
    chain_module *maker;
    chain_column *columns;
    chain_attribute *attributes;
    uint32_t extent; /* its number, from 1 */
    bool scratch, hidden, filled;
    struct chain_table *next;
} chain_table;

/* One module's use of one table. */
typedef struct chain_port {
    cp_table id;
    chain_module *owner;
    cp_role role;
    uint32_t flags;
    const char *key, *suffix;
    const char *collection; /* the main table's name; NULL for scratch */
    chain_table *table;
    cp_schema schema;
    cp_column *described;          /* the schema's columns */
    chain_column **columns;        /* for each of them; NULL if it is absent */
    uint32_t *wishes;              /* for each of them, the flags that the module declared */
    const struct chain_port *copy; /* see cp_copies_columns */
    struct chain_port *next;
} chain_port;

/* Host memory, and the copies of it on a device that last as long. */
typedef struct holding {
    cp_host_pool pool;
    struct upload *uploads;
} holding;

/* One section of the job: an instance of a plugin. */
struct chain_module {
    struct job_chain *chain;
    const char *name;
    job_section *section;
    const cp_module *plugin;
    void *state;
    const void *settled; /* the state, or where `consume` may write that, a copy as `setup` left it */
    uint32_t index;
    chain_port *ports, *last_port;
    chain_table *tables; /* the first that it makes; the others follow */
    holding kept;
    uint64_t alignment, resume_after;
    bool configured, resumes, has_results;
    bool aside, forks;   /* it is in a side branch; the next side branch can start when this module does */
    bool reads_anywhere; /* a consumer that can take columns from device memory */
};

/* What the chain's owner does for the modules. Any thread may call these. */
typedef struct chain_owner {
    void *user;
    void (*warn)(void *user, const char *text);
    void (*wrote)(void *user, const char *path, cp_error *error);
    const char *(*fact)(void *user, const char *key);
    atomic_bool stopping;
} chain_owner;

typedef struct job_chain {
    job_config *config;
    detector *detector;
    chain_owner *owner;
    cp_host_pool pool;

    chain_module *modules, *end; /* the source, the producers, then the consumers */
    chain_table *tables, *last_table;
    chain_column *columns, *last_column;
    void *by_name;            /* a tree of the tables other than scratch */
    chain_port **port_at;     /* for each address of a directory; the first stands for what is absent */
    chain_column **column_at; /* likewise, and NULL where the column is absent */
    chain_column **entries;   /* the source's columns that entry.c converts or checks */
    const cp_result **results;
    size_t port_room, entry_room, result_room;
    uint32_t extent_count, column_count, address_count, entry_count, result_count;
    uint32_t fetched_count; /* see is_fetched */
    uint64_t scalar_bytes;  /* for each event */
    bool spreads_input;     /* a source's events must lie a whole capacity apart; see cp_capacity */
} job_chain;

#define EACH_MODULE(module, chain) /* NOLINTNEXTLINE(*-parentheses) */ \
    for (chain_module *module = (chain)->modules; module < (chain)->end; module++)
#define EACH_TABLE_OF(table, module) /* NOLINTNEXTLINE(*-parentheses) */ \
    for (chain_table *table = (module)->tables; table && table->maker == (module); table = table->next)
#define EACH_COLUMN_OF(column, table) /* NOLINTNEXTLINE(*-parentheses) */ \
    for (chain_column *column = (table)->columns; column; column = column->next_in_table)

/* wiring.c. The caller sets the first three fields of a zeroed chain, and has loaded the enabled sections' plugins. */

/* Puts the modules in order, and fills in their parameters. */
int chain_assemble(job_chain *chain, cp_error *error);
/* Declares every module's ports, configures it, and works out what is used and for how long. */
int chain_wire(job_chain *chain, cp_error *error);
/* Calls each `finish` that is due. Once one fails to commit, the later ones discard. */
int chain_finish(job_chain *chain, bool complete, cp_error *error);
/* Discards what was not committed, and leaves the chain zeroed. */
void chain_close(job_chain *chain);

/* branches.c: sets `aside` and `forks`. */
void find_branches(job_chain *chain);

/* lookup.c */

int compare_tables(const void *first, const void *second);
chain_table *find_table(const job_chain *chain, const char *name);
chain_column *find_column(const chain_table *table, const char *name);
bool is_part(const chain_table *table, const chain_table *main);
/* The main table of a table's collection, which may be itself. */
chain_table *find_main(const chain_table *table);
/* The table of a collection with that suffix, or NULL. */
chain_table *find_part(chain_table *main, const char *suffix);
/* The main table for the ports with `port->key`, among `ports`. It stays NULL for an optional one that is absent. */
int choose_input(chain_module *module, const cp_port *port, const cp_port *ports, chain_table **main, cp_error *error);
/* Blames `key` for naming a table that does not exist. */
int no_such_table(const chain_module *module, const char *key, const char *name, cp_error *error);

static inline uint32_t module_count(const job_chain *chain) {
    return (uint32_t)(chain->end - chain->modules);
}

static inline bool is_scalar(const chain_column *column) {
    return column->declared.flags & CP_SCALAR;
}

/* Whether entry.c has anything to check. */
static inline bool has_rules(const chain_column *column) {
    return column->refers_to || column->rules & ~(uint32_t)(CP_SCALAR | CP_OPTIONAL);
}

/* Whether `consume` reads the port's columns. */
static inline bool is_consumed(const chain_port *port) {
    return port->flags & CP_PORT_CONSUME || only_consumes(port->owner->plugin);
}

/* Whether a device must hand the column back. Scalars come with the directory, and the host has the input. */
static inline bool is_fetched(const chain_column *column) {
    return column->exported && !column->filled && !is_scalar(column);
}

#endif
