/* Reading and writing calopipe's HDF5 files.
 *
 * A call that takes a cp_error does nothing if that already holds a failure, and returns its status, NULL or false. So
 * a run of calls needs one check, at its end. Messages name the file. Names inside a file are like "hits/energy".
 */
#ifndef CALOPIPE_IO_H
#define CALOPIPE_IO_H

#include <calopipe/detector.h>
#include <calopipe/partial.h>
#include <calopipe/table.h>
#include <calopipe/tools.h>

#include <string.h>

enum { CP_FILE_VERSION = 1, CP_MAX_RANK = 4, CP_HASH_SIZE = 24 };

typedef struct cp_file cp_file;
typedef struct cp_draft cp_draft;
typedef struct cp_growing cp_growing;

typedef struct cp_dataset {
    const char *name;
    const char *unit; /* "" if it has none */
    bool numbers;     /* false for text and for records, which have no type */
    cp_type type;     /* float16 counts as CP_F32, and bool as CP_U8 */
    uint32_t rank;
    uint64_t shape[CP_MAX_RANK];
    uint64_t rows, width; /* the first dimension, and the product of the others */
} cp_dataset;

typedef enum cp_entry { CP_ENTRY_NONE, CP_ENTRY_GROUP, CP_ENTRY_DATASET } cp_entry;

CP_BEGIN_C

/* The length of a list that ends with NULL, or 0 for NULL. */
CP_INLINE uint32_t cp_count_names(const char *const *names) {
    uint32_t count = 0;
    while (names && names[count])
        count++;
    return count;
}

/* For qsort, bsearch and tsearch: orders structures whose first field is their name. */
static inline int cp_compare_names(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* Writes the `geometry_hash` of these cell ids. */
CP_API void cp_geometry_hash(const uint64_t *id, uint32_t cells, char hash[CP_HASH_SIZE]);
/* Writes the `positions_hash` of the geometry. */
CP_API void cp_positions_hash(const cp_geometry *geometry, char hash[CP_HASH_SIZE]);

/* Reading. Several threads may use one file at once. What a call returns lasts until the file is closed. No call reads
 * another file or loads a filter plugin. */

/* Opens a file whose `calopipe_format` is `format`, or is anything if that is NULL. Refuses a newer version. */
CP_API cp_file *cp_file_open(const char *path, const char *format, cp_error *error);
/* Takes NULL too. */
CP_API void cp_file_close(cp_file *file);
CP_API const char *cp_file_path(const cp_file *file);
/* Zeroed memory, aligned to 64 bytes. */
CP_API void *cp_file_alloc(cp_file *file, uint64_t count, size_t size, cp_error *error);
/* Records "PATH: " and the sentence, and returns the status. */
CP_API int cp_file_fail(const cp_file *file, cp_error *error, const char *format, ...) CP_PRINTF(3, 4);
/* Fails if the file has a `geometry_hash` that is not this geometry's. */
CP_API int cp_file_check_hash(cp_file *file, const cp_geometry *geometry, cp_error *error);

/* What the name leads to. */
CP_API cp_entry cp_file_entry(cp_file *file, const char *name, cp_error *error);
/* The full names of a group's entries in bytewise order, then NULL. The root is "". A missing group has none. */
CP_API const char *const *cp_file_list(cp_file *file, const char *group, cp_error *error);
/* An attribute that is one string or one number, as text; otherwise NULL, without a failure. */
CP_API const char *cp_file_attribute(cp_file *file, const char *name, const char *key, cp_error *error);
/* All such attributes: key, text, key, text and so on, then NULL. */
CP_API const char *const *cp_file_attributes(cp_file *file, const char *name, cp_error *error);
/* A dataset of one string or of a list of them, then NULL. */
CP_API const char *const *cp_file_strings(cp_file *file, const char *name, uint64_t *count, cp_error *error);
CP_API const cp_dataset *cp_file_dataset(cp_file *file, const char *name, cp_error *error);
/* Every dataset below a group, depth first in bytewise order, then NULL. */
CP_API const cp_dataset *const *cp_file_datasets(cp_file *file, const char *group, cp_error *error);

/* Reads whole rows as `type`, and in `unit` unless that or the dataset's is "". It fails where an integer type cannot
 * hold a value exactly. Reading no rows checks that the dataset is complete and can be converted. */
CP_API int cp_dataset_read(const cp_dataset *dataset, uint64_t first, uint64_t rows, cp_type type, const char *unit,
                           void *data, cp_error *error);
/* The same for all rows, into memory of the file's. */
CP_API void *cp_dataset_load(const cp_dataset *dataset, cp_type type, const char *unit, cp_error *error);

/* Writing. A draft is a file that does not have its name yet. One thread at a time uses it.
 * Groups are made as names need them. */

enum { CP_LZF = 10 };

typedef struct cp_draft_options {
    uint32_t compression; /* 0 for none, a gzip level from 1 to 9, or CP_LZF */
    uint32_t threads;     /* that may compress at once; 0 for one on each processor */
    bool unsynced;        /* name the file without waiting for the disk */
} cp_draft_options;

/* Starts a file of that `calopipe_format` under a temporary name. `options` may be NULL. */
CP_API cp_draft *cp_draft_open(const char *path, const char *format, const cp_draft_options *options, cp_error *error);
/* The same in an open, empty file, which the caller closes after the draft's end. */
CP_API cp_draft *cp_draft_start(const cp_partial *file, const char *format, const cp_draft_options *options,
                                cp_error *error);
/* Completes the file and gives it its name, unless `error` holds a failure or gets one: then it removes the file, and
 * an older one of that name stays. Either way it frees the draft, which may be NULL. */
CP_API int cp_draft_commit(cp_draft *draft, cp_error *error);
/* Removes the file and frees the draft, which may be NULL. */
CP_API void cp_draft_discard(cp_draft *draft);

/* Sets an attribute of the root (""), of a dataset that is written, or of a group. */
CP_API int cp_write_attribute(cp_draft *draft, const char *name, const char *key, const char *text, cp_error *error);
CP_API int cp_write_number_attribute(cp_draft *draft, const char *name, const char *key, cp_type type,
                                     const void *number, cp_error *error);
/* Writes a dataset of one string, or of a list of strings. */
CP_API int cp_write_text(cp_draft *draft, const char *name, const char *text, cp_error *error);
CP_API int cp_write_strings(cp_draft *draft, const char *name, const char *const *strings, uint64_t count,
                            cp_error *error);
/* Writes a whole dataset of numbers. `unit` may be "". */
CP_API int cp_write_array(cp_draft *draft, const char *name, cp_type type, uint32_t rank, const uint64_t *shape,
                          const char *unit, const void *data, cp_error *error);

/* Starts a dataset that grows by rows, as `table`/NAME, or `table`/scalars/NAME for a CP_SCALAR column of any table but
 * "events". It records the unit, and whether the column is an index. The handle lasts as long as the draft. */
CP_API cp_growing *cp_write_column(cp_draft *draft, const char *table, const cp_column *column, cp_error *error);
/* The same for `group`/`name`, a plain list of numbers. */
CP_API cp_growing *cp_write_list(cp_draft *draft, const char *group, const char *name, cp_type type, cp_error *error);
/* Before the first row: records that the column holds rows of `table`, unless that is NULL. */
CP_API int cp_write_reference(cp_growing *column, const char *table, cp_error *error);
/* Adds rows. One row is copied at once; more must stay as they are until the next cp_draft_flush or cp_draft_commit. */
CP_API int cp_write_rows(cp_growing *column, const void *data, uint64_t rows, cp_error *error);
/* Compresses the chunks that are full, on several threads, and starts to write them. A write that fails is
 * reported by the next flush or by the commit. */
CP_API int cp_draft_flush(cp_draft *draft, cp_error *error);

CP_END_C

#endif
