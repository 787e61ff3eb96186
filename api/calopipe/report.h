/* What a started job has done, and how fast; calopipe.h includes this. No events may be running during these calls, and
 * what one gives lasts until the next. */
#ifndef CALOPIPE_REPORT_H
#define CALOPIPE_REPORT_H

#include <calopipe/calopipe.h>
#include <stdio.h>

/* A kernel, a callback or a copy. */
typedef struct cp_part_time {
    const char *name;
    double microseconds; /* for each event */
    uint64_t calls;      /* for each batch */
} cp_part_time;

typedef struct cp_module_time {
    const char *section, *module; /* "(copies)" and "" for those to and from a GPU */
    double microseconds;
    const cp_part_time *parts;
    uint32_t part_count;
} cp_module_time;

typedef struct cp_times {
    const cp_module_time *modules;
    uint32_t count;
} cp_times;

typedef struct cp_report {
    const char *backend, *device;     /* the second is "" on the CPU */
    uint32_t threads, streams, batch; /* no streams on the CPU; the largest batch */
    uint64_t events, skipped, resumed, reruns, batches;
    uint64_t bytes_per_event, final_bytes_per_event;
    double startup_seconds, first_result_seconds, seconds; /* the first two count from the call of cp_job_start */
    cp_times times;
    const char *const *outputs; /* the files that are complete, then NULL */
    const char *json;           /* all this, as `--report` writes it */
} cp_report;

/* Events in a second, over the repeats. */
typedef struct cp_rate {
    double median, least, most;
} cp_rate;

typedef struct cp_benchmark {
    cp_report report; /* of whole batches. `events` and `batches` are those of the sample, and `json` has all below */
    uint64_t input_bytes, output_bytes; /* for each event */
    cp_rate host_to_host, resident;
    double latency, latency_p99; /* of single events, in microseconds */
    uint64_t latency_events;
    cp_times one_event; /* on a GPU */
} cp_benchmark;

CP_BEGIN_C
/* Also after a failure, if the job had started. NULL otherwise. */
CP_API const cp_report *cp_job_report(cp_job *job);
/* Times every batch from now on, and writes the timeline as JSON that Perfetto opens. A NULL `file` completes it. */
CP_API int cp_job_trace(cp_job *job, FILE *file);
/* In place of cp_job_start: reads the job's first events, and replays them from memory, without its consumers. Each
 * rate is measured `repeats` times for `seconds`, and the results are checked as they come. NULL on failure. */
CP_API const cp_benchmark *cp_job_bench(cp_job *job, double seconds, uint32_t repeats);
CP_END_C

#endif
