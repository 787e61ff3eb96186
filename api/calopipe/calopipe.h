/* libcalopipe for other programs: open a job, and run its own events or the program's. The command is such a program.
 *
 * One thread at a time may call these for one job, except where a call says otherwise; separate jobs are independent.
 * A function that returns int gives CP_OK, CP_BAD_JOB or CP_ERROR, and cp_job_error then has the reason. A wrong call
 * or a bad event of the program's leaves the job usable. A failure to open it, to start it, or to read or write its
 * files lasts: later calls fail in the same way, until cp_job_reset. Arguments are copied.
 * The library prints nothing, installs no signal handler, and leaves the locale and the floating-point state as it
 * found them.
 */
#ifndef CALOPIPE_CALOPIPE_H
#define CALOPIPE_CALOPIPE_H

#include <calopipe/error.h>
#include <calopipe/module.h>
#include <calopipe/selection.h>

typedef struct cp_job cp_job;

/* Numbers in host memory: [rows][width] of `type`. */
typedef struct cp_array {
    const void *data;
    uint32_t rows, width;
    cp_type type;
} cp_array;

/* One table of some events. Event i has the rows from offsets[i] up to offsets[i + 1], and row i of each scalar. */
typedef struct cp_table_data {
    const uint64_t *offsets;    /* [events + 1], always in host memory */
    const void *const *columns; /* in the order of the schema; in a result, NULL for one that the events lack */
    const char *name;           /* these two are set only in a result */
    cp_schema schema;
} cp_table_data;

typedef enum cp_location { CP_ON_HOST, CP_ON_DEVICE } cp_location;

/* Whole events, on their way into a job or out of it. */
typedef struct cp_events {
    uint64_t count;
    const cp_table_data *tables; /* in the order of cp_job_feed or cp_job_keep */
    uint32_t table_count;
    const uint32_t *run;    /* [count], in host memory; NULL gives run 0, if the conditions are alike in all runs */
    const uint64_t *number; /* likewise; NULL numbers the events from 0 */
    cp_location location;   /* of the columns. On a device, they are on the job's */
    /* For columns on a device: the cudaEvent_t after which they are written, or if that is NULL their cudaStream_t. */
    void *event, *stream;
    const char *const *skip_reasons; /* in a result: for each event NULL, or why job.on_error left it without rows */
} cp_events;

CP_BEGIN_C

/* Opening. Both set `*job` also after a failure, for cp_job_error and cp_job_close. `overrides` is NULL, or
 * SECTION.KEY=VALUE strings that end with NULL. */

CP_API int cp_job_open(const char *path, const char *const *overrides, cp_job **job);
/* The text of a job file. Its relative paths start in the working folder. */
CP_API int cp_job_open_text(const char *text, const char *const *overrides, cp_job **job);

/* Before cp_job_start. */

/* `warn` gets each warning, from any thread but one call at a time. */
CP_API void cp_job_on_warning(cp_job *job, void (*warn)(void *user, const char *text), void *user);
/* `progress` is called likewise after each batch. `total` is UINT64_MAX if it is not known. */
CP_API void cp_job_on_progress(cp_job *job, void (*progress)(void *user, uint64_t done, uint64_t total), void *user);
/* Straight after opening: the paths that would start in the working folder start in this one, which is absolute. */
CP_API int cp_job_folder(cp_job *job, const char *folder);
/* Takes the place of job.geometry. It is checked as a file's is; `hash` is not read. */
CP_API int cp_job_geometry(cp_job *job, const cp_geometry *geometry);
/* A conditions table, named as for cp_has_conditions, that holds from `first_run` up to the next one of that name. It
 * takes the place of any in job.conditions. `unit` may be "". */
CP_API int cp_job_conditions(cp_job *job, const char *name, uint32_t first_run, const cp_array *table,
                             const char *unit);
/* The program will bring this table with each event, and the job's own source is left out. Columns are converted to
 * the types and units that the modules read. */
CP_API int cp_job_feed(cp_job *job, const char *table, const cp_schema *schema);
/* Attaches text to such a table, as cp_set_attribute does: "deposits" = "simulated" marks hits that need scaling. */
CP_API int cp_job_attribute(cp_job *job, const char *table, const char *key, const char *text);
/* The program wants this table of each event. In a scan, that is the table of every point. */
CP_API int cp_job_keep(cp_job *job, const char *table);
/* Forgets all tables of the calls above. */
CP_API int cp_job_forget_tables(cp_job *job);
/* Adds an axis of a scan, as SECTION.KEY=VALUE,VALUE,... */
CP_API int cp_job_scan(cp_job *job, const char *axis);
/* Makes the job save that section's inputs instead of running it. The fact "replay" is then a job that runs it. */
CP_API int cp_job_dump(cp_job *job, const char *section);
CP_API int cp_job_select(cp_job *job, const cp_selection *selection);
/* Wires the job without a GPU, an event or an output, for the calls of <calopipe/describe.h>. It is not started. */
CP_API int cp_job_check(cp_job *job);
/* Chooses the back end, loads geometry and plugins, wires the modules and sets them up. */
CP_API int cp_job_start(cp_job *job);

/* At any time. Neither loads the geometry again, or builds constants again that stay the same. Histograms start afresh.
 * Both are refused while an output has events that cp_job_finish has not committed. */

/* Applies more overrides. A job that was started starts again; if that fails, it goes on with the old ones. */
CP_API int cp_job_set(cp_job *job, const char *const *overrides);
/* Takes the job back to before cp_job_start, also after a failure or cp_job_stop. */
CP_API int cp_job_reset(cp_job *job);

/* Whole batches. Any number of threads may make these calls at once, and their events then share batches, so each has
 * an error of its own. They return when the events are done. `result` may be NULL; otherwise it gets the kept tables,
 * complete and the caller's, or NULL on failure. Without job.on_error = skip, a bad event fails the call. */

/* Runs the program's events. The result has their location. */
CP_API int cp_job_process(cp_job *job, const cp_events *events, cp_events **result, cp_error *error);
/* Runs the next `count` events of the job's own source. The result has fewer at its end. */
CP_API int cp_job_take(cp_job *job, uint64_t count, cp_location location, cp_events **result, cp_error *error);
/* Frees a result, on any thread, also after cp_job_close. Work on the device that reads it must be done, or be queued
 * on the default stream. Takes NULL too. */
CP_API void cp_events_release(cp_events *result);

/* Event by event, in host memory. */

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

/* Ending. */

/* Commits the job's outputs. No events can run afterwards. */
CP_API int cp_job_finish(cp_job *job);
/* Makes the running and all later calls that run events fail soon. Any thread or signal handler may call it. */
CP_API void cp_job_stop(cp_job *job);
/* The failure that lasts, or else the latest, in one sentence; or "". It holds until the next call. */
CP_API const char *cp_job_error(const cp_job *job);
/* What the call that failed in that way returned, or CP_OK. */
CP_API int cp_job_status(const cp_job *job);
/* Frees the job, and discards outputs that were not committed. Takes NULL too. */
CP_API void cp_job_close(cp_job *job);

CP_END_C

#include <calopipe/describe.h>
#include <calopipe/report.h>

#endif
