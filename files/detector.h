/* Loads a job's geometry and conditions from their files. Any thread may call these; each error names the file. */
#ifndef FILES_DETECTOR_H
#define FILES_DETECTOR_H

#include <calopipe/error.h>

#include <calopipe/detector.h>

/* The open conditions files of a job. */
typedef struct cp_conditions_files cp_conditions_files;

/* The runs, both included, over which no table of any file changes. */
typedef struct cp_interval {
    uint32_t first_run, last_run;
} cp_interval;

CP_BEGIN_C
/* Reads and checks a geometry on up to `threads` threads. Links from a cell to itself are dropped, and so are links
 * that repeat an earlier one in cell and kind. Every array is aligned to 64 bytes. Sets NULL on failure. */
int cp_geometry_load(const char *path, uint32_t threads, cp_geometry **geometry, cp_error *error);
void cp_geometry_free(cp_geometry *geometry);

/* Opens `count` files, which may be none, and checks their intervals and hashes. `geometry` may be NULL; otherwise it
 * must outlive the result. Sets NULL on failure. */
int cp_conditions_open(const char *const *paths, uint32_t count, const cp_geometry *geometry,
                       cp_conditions_files **files, cp_error *error);
void cp_conditions_close(cp_conditions_files *files);

/* Whether any file has the table; names are those of cp_has_conditions. */
bool cp_conditions_has(const cp_conditions_files *files, const char *name);

/* The interval that holds `run`: all runs if there are no files, and an error if some file does not cover the run.
 * It reads no file. */
int cp_conditions_interval(const cp_conditions_files *files, uint32_t run, cp_interval *interval, cp_error *error);

/* Reads the table that holds for `run`, as `type`, from the last file that has it. `table->data` is aligned to 64
 * bytes, and the caller frees it with free(). A table under /cells must have a row for each cell. */
int cp_conditions_read(const cp_conditions_files *files, const char *name, uint32_t run, cp_type type,
                       cp_conditions *table, cp_error *error);
CP_END_C

#endif
