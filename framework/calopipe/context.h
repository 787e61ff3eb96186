/* The calls that a module's callbacks make; module.h includes this. Each names the callbacks that may make it.
 * Strings and schemas that go in are copied. Those that come out belong to the framework and last as long as the job.
 */
#ifndef CALOPIPE_CONTEXT_H
#define CALOPIPE_CONTEXT_H

#include <calopipe/table.h>

struct cp_port;

CP_BEGIN_C

/* Messages: any callback. Give one sentence without a full stop; the framework adds the section. */

/* Fails the job, and returns CP_ERROR. */
CP_API int cp_fail(cp_context *context, const char *format, ...) CP_PRINTF(2, 3);
/* Blames a key of the module's section, with its file and line, and returns CP_BAD_JOB. */
CP_API int cp_fail_key(cp_context *context, const char *key, const char *format, ...) CP_PRINTF(3, 4);
/* Tells the user something, and goes on. */
CP_API void cp_warn(cp_context *context, const char *format, ...) CP_PRINTF(2, 3);
/* The name of the module's section. */
CP_API const char *cp_section(cp_context *context);
/* Whether the job is being stopped. A callback that waits or works for long polls this and returns. */
CP_API bool cp_stopping(cp_context *context);

/* Memory. On failure these fail the callback and return NULL. */

/* Zeroed host memory, aligned to 64 bytes, that the framework frees: from `prepare` with the interval, from `pack`
 * after `consume`, from `configure` and `setup` with the job, and otherwise when the callback returns. */
CP_API void *cp_alloc(cp_context *context, size_t count, size_t size);
/* The same, but always freed when the callback returns. */
CP_API void *cp_temporary(cp_context *context, size_t count, size_t size);
/* In `setup` and `prepare`: the address at which kernels read `data`, which is part of the geometry, the conditions, a
 * parameter or cp_alloc memory, and no longer changes. One array is copied once, however many modules ask, and not at
 * all on the CPU. NULL gives NULL. */
CP_API const void *cp_upload(cp_context *context, const void *data, size_t bytes);

/* Fills in the zeroed `value` for cp_share. Here cp_alloc and cp_upload last as long as the value. */
typedef int (*cp_builder)(void *value, const void *user, cp_context *context);

/* In `setup` and `prepare`: gets constants that are built once, however many sections and scan points ask with the same
 * `build` and `key`, and that outlast a change of parameters. They may depend on the geometry, the interval's
 * conditions and the key, and so on no more of `user` than the key settles. Keys are compared byte by byte, so put in
 * no pointer and no padding. A `name` other than NULL stands for `build`, so that several plugins can share. Returns
 * CP_OK, or fails the callback. */
CP_API int cp_share(cp_context *context, const char *name, const void *key, size_t key_bytes, cp_builder build,
                    const void *user, void *value, size_t bytes);
/* The same for a key and a value that are variables. */
#define CP_SHARE(context, name, key, build, user, value) /* NOLINTNEXTLINE(bugprone-sizeof-expression) */ \
    cp_share(context, name, &(key), sizeof(key), build, user, &(value), sizeof(value))

/* Tables, in `configure`. Those that return int return CP_OK or fail the callback. */

/* Adds a port as if it stood in the descriptor, and sets `*table` in place of the field at its offset. */
CP_API int cp_declare(cp_context *context, const struct cp_port *port, cp_table *table);
/* Takes the table of that full name as an input, with all its columns, including those that other modules added.
 * `flags` are a port's. `key` is the parameter to blame if there is no such table. */
CP_API int cp_open_table(cp_context *context, const char *key, const char *name, uint32_t flags, cp_table *table);
/* The full names of a collection's tables, the main one first; or, for NULL, of all tables so far. Ends with NULL. */
CP_API const char *const *cp_list_tables(cp_context *context, const char *collection);
/* Leaves a column out: a product does not have it, and an input does not use it. Its pointer is NULL. */
CP_API void cp_drop_column(cp_context *context, cp_table table, uint32_t column);
/* Says that the input `from` serves only to fill the product `to`, which has the same columns in the same order. A
 * column that nothing uses in the product is then not asked of the input either. The product gets the input's
 * attributes, but for "replaces", and its references. It may have further columns after the input's. */
CP_API void cp_copies_columns(cp_context *context, cp_table from, cp_table to);
/* Asks for a column of an input as `type`. A source's column is then converted; any other stays as it is. */
CP_API void cp_prefer_type(cp_context *context, cp_table table, uint32_t column, cp_type type);
/* Sets the width of a product's column. */
CP_API void cp_set_width(cp_context *context, cp_table table, uint32_t column, uint32_t width);
/* Attaches text to a product, for the modules that read it. */
CP_API void cp_set_attribute(cp_context *context, cp_table table, const char *key, const char *text);
/* Says that a column of a product holds rows, within the same event, of the table with that full name, or CP_NONE. */
CP_API void cp_set_reference(cp_context *context, cp_table table, uint32_t column, const char *target);

/* Tables, in any callback. */

/* The table that the column's values are rows of, or NULL. */
CP_API const char *cp_get_reference(cp_context *context, cp_table table, uint32_t column);

/* The table's full name. */
CP_API const char *cp_table_name(cp_context *context, cp_table table);
/* The columns as this handle numbers them, with the producer's widths, units and flags. */
CP_API const cp_schema *cp_get_schema(cp_context *context, cp_table table);
/* The text of cp_set_attribute, or NULL. */
CP_API const char *cp_get_attribute(cp_context *context, cp_table table, const char *key);
/* Whether the column has memory: an input has it, or something uses a product's (known after `configure`).
 * In `produce`, `fill`, `pack` and `consume` the answer is for this batch, since a source's files may differ. */
CP_API bool cp_has_column(cp_context *context, cp_table table, uint32_t column);

/* Planning. */

/* In `size` and `produce`: the most rows that an event can have. Every column that the module writes has room for as
 * many in each event. */
CP_API uint32_t cp_capacity(cp_context *context, cp_table table);
/* In `size`: asks for rows in a product or in scratch, and returns the capacity. That is larger if events have
 * overflowed, so size dependent tables from it. A guess is enough where kernels use cp_set_rows or cp_add_rows. */
CP_API uint32_t cp_reserve(cp_context *context, cp_table table, uint64_t rows);

/* Batches. */

/* In `produce`, `fill`, `pack` and `consume`: the events in the batch. */
CP_API uint32_t cp_batch_events(cp_context *context);
/* In `fill`, `pack`, `consume` and a host-only `produce`: an event in host memory, for the views of table.h. In `fill`
 * each event's rows follow the rows claimed for the one before it. */
CP_API cp_event cp_host_event(cp_context *context, uint32_t index);
/* In `pack` and `consume`: why the job left the event out, or NULL. Such an event has no rows. Lasts for the callback.
 */
CP_API const char *cp_skip_reason(cp_context *context, uint32_t index);
/* In `produce` of a CP_OWN_STREAM module: the batch's cudaStream_t, or NULL on the CPU. Do not wait on it. */
CP_API void *cp_stream(cp_context *context);
/* In `produce` of such a module: the device address of an event's part of a column, or NULL if it is absent. */
CP_API void *cp_device_column(cp_context *context, cp_table table, uint32_t column, uint32_t index);

/* A column of all the batch's events as one array, for a library that is called once for the batch. */
typedef struct cp_batch_column {
    void *data;    /* on the device; NULL if the column is absent */
    uint64_t rows; /* with the unused rows between events, which hold any bits. Alike for all but a table's scalars */
} cp_batch_column;

/* In `produce` of a CP_OWN_STREAM module. Row i of one column of a table belongs with row i of the others. */
CP_API cp_batch_column cp_device_batch(cp_context *context, cp_table table, uint32_t column);
/* In `produce` of a CP_OWN_STREAM or CP_HOST_ONLY module: host memory for a library's handles, zeroed at first. Each
 * stream has its own, which one batch at a time uses. `release` may be NULL; it gets that memory when the stream is
 * closed, before the module's `finish`. NULL on failure. */
CP_API void *cp_stream_state(cp_context *context, size_t bytes, void (*release)(void *state));

/* Sources. A source's product `events` has no rows; its scalars are the further columns of /events. */

/* In `claim`: offers the next event, with its rows in each product, in the order in which those were declared.
 * False means that the batch is full, or that the event belongs in another. The first is never refused as too large. */
CP_API bool cp_claim_event(cp_context *context, uint32_t run, uint64_t number, const uint32_t *rows);
/* In `claim`: the file that the next events come from, for messages. The text must last as long as the job. */
CP_API void cp_claim_from(cp_context *context, const char *place);
/* In `claim`, before the first event: this batch lacks a CP_OPTIONAL column. */
CP_API void cp_claim_absent(cp_context *context, cp_table table, uint32_t column);

/* Consumers. */

/* In `configure`: batches end after every `events` events of the job, so that parts of the output end with a batch. */
CP_API void cp_align_batches(cp_context *context, uint64_t events);
/* In `configure` or `setup` of a consumer: it has the job's first `events` events already, from an earlier run.
 * The job starts after the least such number. A pure consumer that gives none and has no result counts as 0. */
CP_API void cp_resume_after(cp_context *context, uint64_t events);
/* In `pack` and `consume`: the job's events before this batch, with those that resuming passed over. */
CP_API uint64_t cp_events_before(cp_context *context);

/* An end-of-job result: integers that add up over batches, parts and shards. Its value is `counts` times `scale`. */
typedef struct cp_result {
    const char *name; /* the section's name, "/" and the module's name for it */
    uint32_t rank;
    uint64_t shape[4];
    double scale;
    const char *const *attributes; /* key, text, key, text and so on, then NULL; may be NULL */
    int64_t *counts;
} cp_result;

/* In `configure`: declares a result from all but `counts`, and returns its zeroed counts, to add to in `consume`. They
 * last as long as the job. NULL on failure. */
CP_API int64_t *cp_declare_result(cp_context *context, const cp_result *result);
/* After `configure`: the job's results by number, or NULL past the last. The counts are of all batches so far. */
CP_API const cp_result *cp_get_result(cp_context *context, uint32_t index);

/* Any callback: a fact about the job, or NULL.
 *   job        the resolved job file
 *   settings   the part of it that can change a result, with "<input>" for each path that is read
 *   inputs     every file that the modules and [job] read, one to a line
 *   plugins    likewise, the libraries of the modules that were not installed with calopipe
 *   job_files  likewise, the job's own files
 *   writer     "calopipe run" or "calopipe dump"
 *   shard      "I/N"
 *   selection  the command's --skip, --events and --only
 *   event_files                those of the inputs that the source reads
 *   stream                     the digest of cp_identify_stream, once the source has given it
 *   resume, force              NULL without that flag
 *   version, backend, threads
 *   events     in the job or shard, from `setup` on, if the source can count them */
CP_API const char *cp_job_info(cp_context *context, const char *key);
/* In `setup`, `consume` and `finish`: names a file that the module has completed, for the summary. */
CP_API void cp_report_output(cp_context *context, const char *path);

CP_END_C

#endif
