/* The output service: all that an output module needs but its file format. See docs/sources-and-outputs.md.
 *
 * The service chooses the tables, columns and events, holds the lock, decides what may be replaced, writes under a
 * temporary name, splits the output into parts, resumes, and collects the provenance, results and skipped events. A
 * piece is one file of an output: the whole, a shard, or a numbered part of either.
 */
#ifndef CALOPIPE_OUTPUT_H
#define CALOPIPE_OUTPUT_H

#include <calopipe/event_file.h>
#include <calopipe/filter.h>
#include <calopipe/module.h>

#define CP_MERGE_WRITER "calopipe merge"

struct cp_job;

typedef struct cp_output_table {
    const char *name, *collection; /* the collection of "events" is "" */
    cp_table table;
    const cp_schema *schema;
    const bool *chosen; /* for each column, whether to write it; a batch may still lack it, as cp_has_column tells */
    const char *const *attributes; /* to keep with it, as deposits.h describes them: key, text and so on, then NULL */
} cp_output_table;

/* The first field of an output module's state. */
typedef struct cp_output {
    const char *file;
    cp_words collections, columns;
    bool members, sync;
    int64_t events_per_file;
    cp_table filter;

    const cp_output_table *tables; /* from cp_output_configure on */
    uint32_t table_count;
    struct output_service *service;
} cp_output;

/* The first rows of the module's parameters. */
#define CP_OUTPUT_PARAMS                                                                                               \
    CP_PATH(cp_output, file, NULL, "The file to write. It gets this name only when it is complete."),                  \
        CP_WORDS(cp_output, collections, "",                                                                           \
                 "The collections to write, each with its members and with the columns that were added to it."),       \
        CP_WORDS(cp_output, columns, "",                                                                               \
                 "Only these columns are written: each is a COLUMN of the main tables, or TABLE.COLUMN. A table that " \
                 "has none listed keeps all."),                                                                        \
        CP_BOOL(cp_output, members, "true", "Whether the tables NAME_members are written."),                           \
        CP_INT(cp_output, events_per_file, "0", "", 0, 1e15,                                                           \
               "A new part, NAME.000000.h5 and so on, starts after this many of the job's events. With 0, there is "   \
               "one file."),                                                                                           \
        CP_BOOL(cp_output, sync, "true",                                                                               \
                "Whether a file is on the disk before it gets its name, so that it outlasts a power cut.")

static const cp_port cp_output_ports[] CP_UNUSED = {CP_PORT(cp_output, filter, CP_ROLE_INPUT, CP_PORT_OPTIONAL,
                                                            "filter", "", NULL, cp_filter,
                                                            "Only the events that pass this filter are written."),
                                                    CP_PORTS_END};

typedef struct cp_skipped_event {
    uint64_t position, number;
    uint32_t run;
    const char *reason;
} cp_skipped_event;

/* What a piece holds beside its events. */
typedef struct cp_output_record {
    cp_provenance provenance;
    const char *geometry_hash, *positions_hash; /* NULL if they are not known */
    const cp_result *results;                   /* with the counts of this piece alone */
    uint32_t result_count;
    const cp_skipped_event *skipped; /* [provenance.skipped] */
} cp_output_record;

/* A file format. Its calls report a failure in `error`. The first three get the module's state, one call at a time. */
typedef struct cp_format {
    /* Starts a piece in an empty file, which it writes through `descriptor` or under the name `temporary`. */
    void (*open)(void *state, cp_context *context, const cp_partial *file, cp_error *error);
    /* Adds these events of the current batch, which may be none. */
    void (*append)(void *state, cp_context *context, const cp_event *events, uint32_t count, cp_error *error);
    /* Follows each `open`, also one that failed. It completes the piece, or only releases if `error` holds a failure.
     * The service then names or removes the file. */
    void (*close)(void *state, cp_context *context, const cp_output_record *record, cp_error *error);

    /* Without a job: reads a piece's provenance into the pool. Fails for any other file. */
    void (*read_record)(const char *path, cp_host_pool *pool, cp_provenance *provenance, cp_error *error);
    /* Without a job: writes the events and skipped events of the pieces, in their order, the sums of their results, and
     * the provenance `whole`. Returns the number of events. */
    uint64_t (*join)(const char *const *pieces, uint32_t count, const cp_partial *file, const cp_provenance *whole,
                     cp_error *error);
} cp_format;

/* Where a piece stands in its job. */
typedef struct cp_piece_place {
    const char *path;
    uint64_t job; /* alike for the pieces of one output, and for the file that they were merged into */
    uint64_t shard, shards, part;
    bool last;
} cp_piece_place;

typedef struct cp_merge_options {
    const char *format; /* the name or path of the module that wrote the pieces; NULL to search the plugin path */
    bool force;         /* replace any file, and not only an earlier merge */
    /* May be NULL. Is told each file that the merge makes for itself, for a signal handler to remove. */
    void (*uses)(const char *temporary);
} cp_merge_options;

CP_BEGIN_C

/* A module calls the first from its `configure`. The others are its callbacks. */
CP_API int cp_output_configure(void *state, cp_context *context, const cp_format *format);
CP_API int cp_output_setup(void *state, cp_context *context);
CP_API int cp_output_consume(void *state, cp_context *context, void *packed);
CP_API int cp_output_finish(void *state, cp_context *context, bool complete);

/* A provenance as one text for a format to store, and back again. Both results lie in the pool. */
CP_API const char *cp_print_provenance(const cp_provenance *provenance, cp_host_pool *pool, cp_error *error);
CP_API int cp_parse_provenance(const char *text, cp_host_pool *pool, cp_provenance *provenance, cp_error *error);
/* Where the recorded job has the value of a key of the section that wrote the piece, up to the line's end; or NULL. */
CP_API const char *cp_recorded_setting(const cp_provenance *provenance, const char *key);

/* In `claim` of a source that reads a stream, before it offers an event: a digest of the stream's start, by which
 * shards of different streams are told apart. */
CP_API void cp_identify_stream(cp_context *context, uint64_t digest);
/* The place keeps `path`, and nothing of the provenance. */
CP_API cp_piece_place cp_place_piece(const char *path, const cp_provenance *provenance);
/* For a source: fails if pieces hold the same events of one output. Unless its key `incomplete` is set, it also fails
 * if several pieces of one output are not all of it, or all of one shard. Sorts the pieces. */
CP_API int cp_check_pieces(cp_piece_place *pieces, uint32_t count, bool incomplete, cp_error *error);

/* For a job that is checked: the provenance, in the pool, of the first piece that this section would write. */
CP_API int cp_job_provenance(struct cp_job *job, const char *section, cp_host_pool *pool, cp_provenance *provenance,
                             cp_error *error);
/* Whether the piece is a numbered part, as `events_per_file` makes them. */
CP_API bool cp_is_in_parts(const cp_provenance *provenance);
/* Whether all that `own` describes, a shard or a merge, is at `path` or in its parts. Fails for another job's piece. */
CP_API bool cp_is_output_complete(const cp_format *format, const char *path, const cp_provenance *own, cp_error *error);
/* Fails with CP_BAD_JOB if `path` is a file that the piece `next` must not replace without --force. */
CP_API int cp_check_replacing_piece(const cp_format *format, const char *path, const cp_provenance *next,
                                    cp_error *error);

/* Joins all the shards and parts of one job's output, given in any order and ending with NULL, into the file that the
 * whole job would have written. `*events` gets the number of events in it. */
CP_API int cp_merge(const char *output, const char *const *pieces, const cp_merge_options *options, uint64_t *events,
                    cp_error *error);

CP_END_C

#endif
