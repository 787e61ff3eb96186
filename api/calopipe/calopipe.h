/* libcalopipe for other programs: open a job, and either run it or push events through it.
 *
 * One thread at a time may call these for one job, except cp_job_stop; separate jobs are independent. A function that
 * returns int gives CP_OK, CP_BAD_JOB or CP_ERROR. After a failure cp_job_error has the reason, and every later call
 * fails in the same way. Arguments are copied. The library prints nothing, and installs no signal handler.
 */
#ifndef CALOPIPE_CALOPIPE_H
#define CALOPIPE_CALOPIPE_H

#include <calopipe/table.h>

typedef struct cp_job cp_job;

/* Numbers in host memory: [rows][width] of `type`. */
typedef struct cp_array {
    const void *data;
    uint32_t rows, width;
    cp_type type;
} cp_array;

CP_BEGIN_C

/* Reads a job file and applies `overrides`: NULL, or SECTION.KEY=VALUE strings that end with NULL. Sets `*job` also
 * after a failure, for cp_job_error and cp_job_close. */
CP_API int cp_job_open(const char *path, const char *const *overrides, cp_job **job);
/* Before cp_job_start: `warn` gets each warning, from any thread but one call at a time. */
CP_API void cp_job_on_warning(cp_job *job, void (*warn)(void *user, const char *text), void *user);
/* Before cp_job_start: the program will push this table with each event, and the job's own source is left out. */
CP_API int cp_job_feed(cp_job *job, const char *table, const cp_schema *schema);
/* Before cp_job_start: the program will read this table with cp_job_column. */
CP_API int cp_job_keep(cp_job *job, const char *table);
/* Chooses the back end, loads geometry and plugins, wires the modules and sets them up. */
CP_API int cp_job_start(cp_job *job);

/* Queues one event for cp_job_run. `rows` has a count for each fed table, and `columns` a pointer for each of their
 * columns, in the order of cp_job_feed. The numbers are not copied yet: they must last until cp_job_run returns. */
CP_API int cp_job_push(cp_job *job, uint32_t run, uint64_t number, const uint32_t *rows, const void *const *columns);
/* Runs the queued events, or else all events of the job's own source, and returns when they are done. */
CP_API int cp_job_run(cp_job *job);
/* A column of a kept table in one event of the last cp_job_run, counted from 0. A scalar has one row. The numbers last
 * until the next cp_job_run or cp_job_close. An event that job.on_error left out has no rows. */
CP_API int cp_job_column(cp_job *job, uint64_t event, const char *table, const char *column, cp_array *array);
/* Why job.on_error left that event out, or NULL. Lasts as long as the columns. */
CP_API const char *cp_job_skip_reason(const cp_job *job, uint64_t event);

/* Commits the job's outputs. No events can run afterwards. */
CP_API int cp_job_finish(cp_job *job);
/* Makes the running or the next cp_job_run fail soon. Any thread or signal handler may call it. */
CP_API void cp_job_stop(cp_job *job);
/* The first failure in one sentence, or "". Lasts until cp_job_close. */
CP_API const char *cp_job_error(const cp_job *job);
/* Frees the job, and discards outputs that were not committed. Takes NULL too. */
CP_API void cp_job_close(cp_job *job);

CP_END_C

#endif
