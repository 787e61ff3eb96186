/* Event files: their collections, and the record of the job that wrote one. Calls fail as those of io.h do. */
#ifndef CALOPIPE_EVENT_FILE_H
#define CALOPIPE_EVENT_FILE_H

#include <calopipe/io.h>

typedef struct cp_file_column {
    cp_column column; /* as it is stored; meaningless but for the name unless the dataset holds numbers */
    const cp_dataset *dataset;
} cp_file_column;

typedef struct cp_file_table {
    const char *name;
    const char *collection;  /* the main table's name */
    const uint64_t *offsets; /* [events + 1]; NULL for the table "events" */
    const cp_file_column *columns;
    uint32_t count;
} cp_file_table;

/* The first table is "events", whose scalars are the columns of /events other than `run` and `event`. The others follow
 * in bytewise order, so a part comes after its main table. Offsets and the lengths of columns have been checked. */
typedef struct cp_event_file {
    cp_file *file; /* closing it frees all this */
    uint64_t events;
    const uint32_t *run;
    const uint64_t *number;
    const cp_file_table *tables;
    uint32_t count;
} cp_event_file;

/* Which job wrote a file, and which of its events the file covers. */
typedef struct cp_provenance {
    const char *job, *version, *backend, *selection; /* as cp_job_info gives them */
    const char *section;                             /* that wrote the file */
    const char *const *inputs, *const *stamps;       /* each ends with NULL; a stamp changes with its file */
    uint64_t shard, shards, part;
    uint64_t last;   /* 1 if this part ends its shard */
    uint64_t events; /* that the job read for this part, whether they were written or not */
    /* Files of release 0.2 lack the rest, which reads as 0 and "". For writing, a text may be NULL. */
    uint64_t skipped;     /* of those events, by job.on_error */
    const char *settings; /* as cp_job_info gives them */
    const char *contents; /* a digest of all stamps; a long list of them stands only in the job's first piece */
    const char *stream;   /* for input that cannot be counted: digests of what was written */
    const char *identity; /* alike for the pieces of one output, and for the file that they were merged into */
    const char *writer;   /* such as "calopipe run" */
} cp_provenance;

CP_BEGIN_C

CP_API const cp_event_file *cp_event_file_open(const char *path, cp_error *error);
/* The same in memory that does not grow with the events. Do not index `run`, `number` or `offsets` of such a file: the
 * next three calls stand for them, in any file and on any thread. cp_read_offsets needs a table that has some. */
CP_API const cp_event_file *cp_event_file_skim(const char *path, cp_error *error);
CP_API int cp_read_event_numbers(const cp_event_file *file, uint64_t first, uint64_t count, uint32_t *run,
                                 uint64_t *number, cp_error *error);
CP_API int cp_read_offsets(const cp_event_file *file, const cp_file_table *table, uint64_t first, uint64_t count,
                           uint64_t *offsets, cp_error *error);
CP_API uint64_t cp_file_table_rows(const cp_event_file *file, const cp_file_table *table);
/* These give NULL for what is not there. `flags` says whether the column is a CP_SCALAR. */
CP_API const cp_file_table *cp_find_file_table(const cp_event_file *file, const char *name);
CP_API const cp_file_column *cp_find_file_column(const cp_file_table *table, const char *name, uint32_t flags);

/* The type to read cell ids as. Those stored as i64 keep their bits, because ids may use all 64. */
CP_INLINE cp_type cp_id_type(const cp_dataset *ids) {
    return ids->type == CP_I64 ? CP_I64 : CP_U64;
}

/* Writes the name of a numbered part of the output `path`, such as out.000007.h5 for out.h5, and returns `name`. */
CP_API const char *cp_part_name(const char *path, uint64_t part, char *name, size_t size);
/* Sets `inputs` and `stamps` from paths that stand one to a line, and returns their memory, for free(). A stamp is the
 * file's size, and the checksum of all of it if it is small or else of samples. */
CP_API void *cp_stamp_inputs(cp_provenance *provenance, const char *paths, cp_error *error);
CP_API int cp_write_provenance(cp_draft *draft, const cp_provenance *provenance, cp_error *error);
/* The text lasts until the file is closed. */
CP_API int cp_read_provenance(cp_file *file, cp_provenance *provenance, cp_error *error);
/* Fails, naming the first difference, unless `file`, with its provenance `own`, is from the same settings, inputs and
 * number of shards as `other`, which the message calls `other_name`. Settings that cannot change a result may differ.
 */
CP_API int cp_check_same_job(const cp_file *file, const cp_provenance *own, const cp_provenance *other,
                             const char *other_name, cp_error *error);

struct cp_result;
/* Writes a result of a job under /results. */
CP_API int cp_write_result(cp_draft *draft, const struct cp_result *result, cp_error *error);

/* Writes the events and skipped events of these files, in their order, and the sums of their results. Returns the
 * number of events. */
CP_API uint64_t cp_join_event_files(const char *const *paths, uint32_t count, cp_draft *draft, cp_error *error);

CP_END_C

#endif
