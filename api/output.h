/* What the files of the output service share. */
#ifndef API_OUTPUT_H
#define API_OUTPUT_H

#include <calopipe/output.h>

/* A stream has no file to know it by, so its pieces record digests of all that was written: by their own start and
 * end, and as `origin` by the end of the first part. Shards share no events, so their `origin` is the source's, or 0.
 */
typedef struct stream_digests {
    uint64_t origin, before, after;
} stream_digests;

/* A part that an earlier run has written. */
typedef struct kept_part {
    uint64_t end;    /* the job's events up to there */
    uint64_t digest; /* of a stream, up to there */
} kept_part;

typedef struct output_service {
    const cp_format *format;
    bool force, resume, is_stream;
    cp_lock lock;
    cp_host_pool pool;   /* lasts as long as the job */
    cp_provenance whole; /* of the current piece, with all inputs listed */
    stream_digests stream;
    uint64_t events, skipped; /* in the pieces before the current one */

    kept_part *kept;
    uint64_t kept_count, replayed; /* `replayed` counts those that a stream has been compared with */
    size_t kept_room;

    cp_partial file; /* of the current piece; not open between pieces */
    cp_host_pool path_pool, piece_pool;
    cp_skipped_event *skipped_events;
    size_t skipped_room;
    cp_output_record record;
    int64_t **counts_before; /* of each result, in the pieces before the current one */
} output_service;

/* output_tables.c: in `configure`, opens the tables and columns to write. */
int choose_tables(cp_output *output, cp_context *context);

/* output_parts.c */

/* The name of a part, or of the whole output if it is not split. "" on failure. */
const char *piece_name(const cp_output *output, uint64_t part, cp_host_pool *pool, cp_error *error);
/* Finds the pieces of earlier runs: to resume after them, or else to refuse or remove them. */
int survey_pieces(const cp_output *output, cp_context *context);

/* output_record.c */

/* From `setup` on: the provenance of the job's first piece. */
int describe_job(cp_context *context, cp_host_pool *pool, cp_provenance *provenance, cp_error *error);
bool reads_a_pipe(const cp_provenance *provenance);
/* The provenance as a piece stores it: only the first piece of a job repeats a long list of inputs. */
cp_provenance stored_provenance(cp_provenance whole, cp_host_pool *pool, cp_error *error);
stream_digests read_stream_digests(const cp_provenance *provenance);
const char *print_stream_digests(stream_digests digests, cp_host_pool *pool, cp_error *error);

/* output_compare.c */

/* Release 0.2 recorded no writer, no settings apart from the job, and knew inputs by their paths. */
bool is_from_first_release(const cp_provenance *provenance);
/* A digest of all that the pieces of one output have in common. */
uint64_t identify_output(const char *path, const cp_provenance *provenance);
/* cp_check_same_job for the piece at `path`. */
int check_same_job(const char *path, const cp_provenance *own, const cp_provenance *other, const char *other_name,
                   cp_error *error);
/* The same for a piece of release 0.2 and a job of this one, by what both record. */
int check_same_settings(const char *path, const cp_provenance *old, const cp_provenance *job, cp_error *error);

/* output_formats.c: the format of the module with that name or path, or for NULL the one that reads `piece`.
 * It must suit the name `output`. */
const cp_format *find_format(const char *name, const char *piece, const char *output, cp_error *error);
/* Fails if the file's ending is that of a well-known format which the module does not write. */
int check_ending(const cp_module *module, const char *path, cp_error *error);

#endif
