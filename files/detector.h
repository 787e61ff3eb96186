/* Loads a job's geometry and conditions from their files. Any thread may call these; each error names the file. */
#ifndef FILES_DETECTOR_H
#define FILES_DETECTOR_H

#include "engine/detector.h"

/* The open conditions files of a job. */
typedef struct conditions_files conditions_files;

/* Reads and checks a geometry on up to `threads` threads. Links from a cell to itself are dropped, and so are links
 * that repeat an earlier one in cell and kind. Every array is aligned to 64 bytes. Sets NULL on failure. */
int geometry_load(const char *path, uint32_t threads, cp_geometry **geometry, cp_error *error);
/* The same for a copy of one in memory, which is added to `digest`. */
int geometry_copy(const cp_geometry *given, cp_geometry **geometry, uint64_t *digest, cp_error *error);
uint64_t geometry_bytes(const cp_geometry *geometry);
void geometry_free(cp_geometry *geometry);

/* Opens `count` files, which may be none, and checks their intervals and hashes. `geometry` may be NULL; otherwise it
 * must outlive the result. Sets NULL on failure. */
int conditions_open(const char *const *paths, uint32_t count, const cp_geometry *geometry, conditions_files **files,
                    cp_error *error);
void conditions_close(conditions_files *files);

/* Whether any file has the table; names are those of cp_has_conditions. */
bool conditions_has(const conditions_files *files, const char *name);

/* The first run that all files have begun by. */
uint32_t conditions_first_run(const conditions_files *files);

/* The interval that holds `run`: all runs if there are no files, and an error if some file does not cover the run.
 * It reads no file. */
int conditions_interval(const conditions_files *files, uint32_t run, run_interval *interval, cp_error *error);

/* Reads the table that holds for `run`, as `type`, from the last file that has it. A table under /cells must have a row
 * for each cell. */
int conditions_read(const conditions_files *files, const char *name, uint32_t run, cp_type type, cp_host_pool *pool,
                    cp_conditions *table, cp_error *error);

#endif
