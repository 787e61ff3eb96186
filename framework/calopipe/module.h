/* What a plugin includes: the module descriptor, and the calls that its callbacks make.
 *
 * A module has one structure, its state. The framework zeroes it, fills in the parameters and table handles, and hands
 * it to each callback as `state`. Callbacks return CP_OK, or what cp_fail or cp_fail_key returned. A call that fails
 * also fails the callback that made it, whatever that returns.
 */
#ifndef CALOPIPE_MODULE_H
#define CALOPIPE_MODULE_H

#include <calopipe/detector.h>
#include <calopipe/kernel.h>
#include <calopipe/param.h>

#define CP_ABI_VERSION 3 /* rises with any change to a public structure or constant */

/* A collection is a main table NAME and any parts NAME_suffix, such as `clusters` and `clusters_members`. */
typedef enum cp_role {
    CP_ROLE_END,
    CP_ROLE_INPUT,     /* a table of the collection that the job names with `key` */
    CP_ROLE_PRODUCT,   /* a new table; ports with one `key` form one collection */
    CP_ROLE_EXTENSION, /* new columns, with the rows of the input of the same `key` and `suffix` */
    CP_ROLE_SCRATCH    /* a table that lasts for one `produce` */
} cp_role;

/* Flags of a port. */
enum {
    CP_PORT_OPTIONAL = 1, /* a part that may be missing, or a main table that is absent unless the job names it */
    CP_PORT_HIDDEN = 2,   /* a product that is never written, and that cp_list_tables leaves out */
    CP_PORT_CONSUME = 4   /* `consume` reads it, so it is copied to the host; implied in a module without `produce` */
};

/* An input that the job does not name is its `fallback`, if a collection has that name. Otherwise it is the latest
 * collection that has the columns and parts, looking first at what the module's earlier inputs were made from.
 * A later product whose attribute "replaces" names the fallback is taken in its place; see cp_set_attribute.
 * A product is called `fallback`, or else after its section; a job renames it with `key`, if there is one. */
typedef struct cp_port {
    cp_role role;
    uint32_t flags;
    const char *key;
    const char *suffix; /* "" for the main table; for scratch, its name in the memory plan */
    const char *fallback;
    const cp_schema *schema; /* NULL in an input takes all columns; see cp_get_schema */
    uint32_t offset;         /* of the cp_table in the state */
    const char *help;
} cp_port;

#define CP_PORT(state, field, role, flags, key, suffix, fallback, view, help) \
    { role, flags, key, suffix, fallback, &view##_schema, CP_FIELD(state, field, cp_table), help }
/* The key is the field's name. */
#define CP_INPUT(state, field, view, help) CP_PORT(state, field, CP_ROLE_INPUT, 0, #field, "", NULL, view, help)
#define CP_INPUT_PART(state, field, key, suffix, view) \
    CP_PORT(state, field, CP_ROLE_INPUT, 0, key, suffix, NULL, view, "")
#define CP_PRODUCT(state, field, suffix, view, help) \
    CP_PORT(state, field, CP_ROLE_PRODUCT, 0, NULL, suffix, NULL, view, help)
#define CP_EXTENSION(state, field, key, view, help) \
    CP_PORT(state, field, CP_ROLE_EXTENSION, 0, key, "", NULL, view, help)
#define CP_SCRATCH(state, field, view) CP_PORT(state, field, CP_ROLE_SCRATCH, 0, NULL, #field, NULL, view, "")
#define CP_PORTS_END \
    { CP_ROLE_END, 0, NULL, NULL, NULL, NULL, 0, NULL }

/* Flags of a module. */
enum {
    CP_HOST_ONLY = 1, /* `produce` runs on the host, also in a CUDA job; the framework copies its tables */
    CP_OWN_STREAM = 2 /* `produce` calls cp_stream, so it is called for every batch and never replayed from a graph */
};

/* Every callback may be NULL. A module with `claim` is the job's source. */
typedef struct cp_module {
    uint32_t abi, module_size, param_size, port_size, column_size, cuda; /* CP_MODULE_HEAD */
    const char *name;
    const char *help;
    uint32_t flags;
    uint32_t state_size;
    const cp_param *params;    /* ends with CP_PARAMS_END */
    const cp_port *ports;      /* ends with CP_PORTS_END */
    const char *const *errors; /* for cp_raise; ends with NULL */

    /* Once, in the order of the chain, without a GPU: checks the parameters and declares further tables. */
    int (*configure)(void *state, cp_context *context);
    /* Once before the first event, beside other modules' `setup`: builds constants from the geometry, or opens files.
     * `calopipe check` calls this and `prepare` only for a module that has kernels, no flags, no `consume` and no
     * `finish`. */
    int (*setup)(void *state, cp_context *context);
    /* For each conditions interval, on a copy of the state as `setup` left it, which `produce` and `fill` then get:
     * builds constants. */
    int (*prepare)(void *state, cp_context *context);
    /* Whenever memory is planned, on any thread, perhaps before `setup`: calls cp_reserve. A table that it leaves out
     * gets the capacity of the first input. A source reserves the rows of a typical event, for `calopipe check`. */
    int (*size)(const void *state, cp_context *context);
    /* For each batch: launches kernels. It may run concurrently, out of order or twice, and its launches may be
     * recorded once and replayed, so they depend only on the state, the capacities and cp_batch_events. */
    int (*produce)(const void *state, cp_context *context);

    /* A source's number of events, after `configure`. A stream has none. */
    int (*count)(void *state, cp_context *context, uint64_t *events);
    /* Serial: offers the events from `position` on to cp_claim_event, until that refuses or the source wants to end
     * the batch. Positions ascend but may jump. A refused event is asked for again. Offering none ends the input. */
    int (*claim)(void *state, cp_context *context, uint64_t position);
    /* On several threads at once, and once for each event: writes the used columns of `count` events of the batch from
     * `first` on. It may lower a row count with cp_set_rows, or fail one event with cp_raise. */
    int (*fill)(const void *state, cp_context *context, uint32_t first, uint32_t count);

    /* Concurrently, before `consume` of the same batch: heavy work, whose result it leaves in `*packed`. */
    int (*pack)(const void *state, cp_context *context, void **packed);
    /* Once for each batch, in input order and one call at a time. Modules that also produce come first. */
    int (*consume)(void *state, cp_context *context, void *packed);
    /* Once, last, in the order of `consume`, if `configure` was called: commits if `complete`, and releases. */
    int (*finish)(void *state, cp_context *context, bool complete);

    /* Keys, with spaces between them. The job records what it reads, and keeps what it writes off its other files.
     * A path that neither list has is read, except that a CP_PATH of a module that only consumes is written. */
    const char *reads, *writes;
    const char *neutral;            /* keys that cannot change a result, so that parts and shards may differ in them */
    const cp_mode *modes;           /* the keys that only some modes use; ends with CP_MODES_END */
    const struct cp_format *format; /* of a module on the output service, whose files `calopipe merge` then joins */

    /* For a source or an output, named FORMAT_ROLE: how the names of its format's files end, with spaces between the
     * endings. Given a file that ends otherwise, a section takes the module of the same ROLE that has that ending. */
    const char *endings;
} cp_module;

#ifdef __CUDACC__
#define CP_BUILT_FOR_CUDA 1
#else
#define CP_BUILT_FOR_CUDA 0
#endif

/* A plugin's one exported symbol. Give the fields in the order above, as C++ demands:
 *     CP_MODULE = {CP_MODULE_HEAD, .name = "mine", ...};
 */
#define CP_MODULE                                        \
    CP_REQUIRE_EXACT_MATH                                \
    CP_EXTERN_C CP_API const cp_module cp_plugin_module; \
    const cp_module cp_plugin_module
#define CP_MODULE_HEAD                                                                       \
    .abi = CP_ABI_VERSION, .module_size = sizeof(cp_module), .param_size = sizeof(cp_param), \
    .port_size = sizeof(cp_port), .column_size = sizeof(cp_column), .cuda = CP_BUILT_FOR_CUDA

#include <calopipe/context.h>

#endif
