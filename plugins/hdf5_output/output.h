/* What the files of hdf5_output share. */
#ifndef HDF5_OUTPUT_OUTPUT_H
#define HDF5_OUTPUT_OUTPUT_H

#include <calopipe/event_file.h>
#include <calopipe/filter.h>
#include <calopipe/module.h>

typedef struct output_column {
    bool chosen;
    cp_growing *dataset; /* in the current part, from the first batch that has the column */
    uint64_t lacking;    /* rows of the part before that */
} output_column;

typedef struct output_table {
    const char *name, *collection; /* the collection of "events" is "" */
    cp_table table;
    output_column *columns;
    cp_growing *offsets; /* NULL for "events" */
    uint64_t rows;       /* in the current part */
    struct output_table *next;
} output_table;

typedef struct skipped_events {
    cp_growing *position, *run, *number;
    char **reasons;
    uint64_t count;
} skipped_events;

typedef struct output_state {
    const char *file;
    cp_words collections, columns;
    bool members, sync;
    int64_t compression, events_per_file;
    cp_table filter;

    output_table *tables;
    char *lock_path;
    int lock;
    uint64_t resumed; /* the job's events that earlier runs have written */

    void *stamps;
    cp_provenance provenance; /* of the current part */
    cp_draft *draft;          /* NULL between parts */
    cp_growing *run, *number;
    skipped_events skipped;
    int64_t **written_counts; /* of each result, in earlier parts */
} output_state;

/* tables.c: in `configure`, opens the tables and columns to write. */
int choose_tables(output_state *output, cp_context *context);

/* rows.c */

/* Starts the datasets of a new part. */
void start_rows(output_state *output, cp_error *error);
/* Writes the batch's events, but for those that were skipped or filtered out. */
void write_rows(output_state *output, cp_context *context, cp_error *error);
/* Adds the columns that no event of the part had, if it has no rows that lack them. */
void end_rows(output_state *output, cp_context *context, cp_error *error);

/* records.c */

/* After `configure`: fills in the provenance of the first part. */
int describe_job(output_state *output, cp_context *context);
int reserve_results(output_state *output, cp_context *context);
/* Sets the counts of all results so far aside, as written. */
void set_results_aside(const output_state *output, cp_context *context);
void write_skipped(output_state *output, cp_event event, const char *reason, cp_error *error);
/* Completes the part with its provenance, its skipped events and what it has added to the results. */
void write_records(output_state *output, cp_context *context, cp_error *error);
void free_skipped(skipped_events *skipped);

/* parts.c */

/* The name of a part, in temporary memory; `file` itself if the output is not split. */
const char *part_name(const output_state *output, cp_context *context, uint64_t part);
/* Keeps other jobs off the name until release_name, and clears away what killed ones left. With `resume`, finds where
 * to go on. */
int claim_name(output_state *output, cp_context *context, bool resume);
void release_name(output_state *output);

#endif
