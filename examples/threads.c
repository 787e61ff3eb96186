/* Many threads that each hand one event at a time to a single job, as those of Gaudi, JANA2 or CMSSW do.
 *
 *     cc threads.c -o threads -pthread $(pkg-config --cflags --libs calopipe) \
 *         -Wl,-rpath,$(pkg-config --variable=libdir calopipe)
 *     ./threads THREADS EVENTS JOB.ini [SECTION.KEY=VALUE ...]
 *
 * The job's own source stands in for the framework: its first events are read once, and then sent round and round.
 */
#include <calopipe/calopipe.h>
#include <calopipe/tools.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 256, SAMPLE_EVENTS = 100, MOST_COLUMNS = 64 };
enum { CLUSTERS, MEMBERS, HITS }; /* the order in which the tables are kept */

static cp_job *job;
static cp_events *sample;
static atomic_long left, failures;

/* One call for each event. The library puts the events of all threads that wait into common batches. */
static bool cluster_one(uint64_t index) {
    const cp_table_data *all = &sample->tables[HITS];
    const void *columns[MOST_COLUMNS];
    const uint64_t offsets[] = {0, all->offsets[index + 1] - all->offsets[index]};
    for (uint32_t i = 0; i < all->schema.count; i++) {
        const cp_column *column = &all->schema.columns[i];
        const uint64_t row = column->flags & CP_SCALAR ? index : all->offsets[index];
        columns[i] = (const char *)all->columns[i] + row * column->width * cp_type_size(column->type);
    }
    const cp_table_data hits = {.offsets = offsets, .columns = columns};
    const cp_events event = {
        .count = 1, .tables = &hits, .table_count = 1, .run = &sample->run[index], .number = &sample->number[index]};
    cp_events *result;
    cp_error error;
    if (cp_job_process(job, &event, &result, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return false;
    }

    /* The result is this thread's own. Here its first column, the energies, is compared with the first reading's. */
    const cp_table_data *found = &result->tables[CLUSTERS], *expected = &sample->tables[CLUSTERS];
    const bool same = found->offsets[1] == expected->offsets[index + 1] - expected->offsets[index] &&
                      memcmp(found->columns[0], (const float *)expected->columns[0] + expected->offsets[index],
                             found->offsets[1] * sizeof(float)) == 0;
    cp_events_release(result);
    return same;
}

static void *work(void *unused) {
    for (long turn; (turn = left--) > 0;)
        failures += !cluster_one((uint64_t)turn % sample->count);
    return unused;
}

static double run_threads(long threads, long events) {
    pthread_t all[MOST_THREADS];
    const double begin = cp_now();
    long started = 0;
    left = events;
    while (started < threads && pthread_create(&all[started], NULL, work, NULL) == 0)
        started++;
    failures += threads - started;
    while (started)
        pthread_join(all[--started], NULL);
    return (double)events / (cp_now() - begin);
}

static bool keep_clusters(void) {
    return !cp_job_keep(job, "clusters") && !cp_job_keep(job, "clusters_members");
}

/* Reads the sample, and then starts the same job again to be fed. Its geometry and constants stay. */
static bool prepare(void) {
    cp_error error;
    if (cp_job_set(job, (const char *const[]){"output.enabled=false", NULL}) || !keep_clusters() ||
        cp_job_keep(job, "hits") || cp_job_start(job) || cp_job_take(job, SAMPLE_EVENTS, CP_ON_HOST, &sample, &error))
        return false;
    return sample->count && sample->tables[HITS].schema.count <= MOST_COLUMNS && !cp_job_reset(job) &&
           !cp_job_forget_tables(job) && !cp_job_feed(job, "hits", &sample->tables[HITS].schema) && keep_clusters() &&
           !cp_job_start(job);
}

int main(int argc, char **argv) {
    const long threads = argc > 3 ? strtol(argv[1], NULL, 10) : 0, events = argc > 3 ? strtol(argv[2], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS || events < 1) {
        fputs("usage: threads THREADS EVENTS JOB.ini [SECTION.KEY=VALUE ...]\n", stderr);
        return CP_BAD_JOB;
    }
    const bool ready = !cp_job_open(argv[3], (const char *const *)argv + 4, &job) && prepare();
    if (ready) {
        run_threads(threads, events / 4); /* lets the job take its memory */
        const double rate = run_threads(threads, events);
        const cp_report *report = cp_job_report(job);
        printf("%.0f events/s on %s, %.1f events in a batch, %ld wrong\n", rate, report->backend,
               (double)report->events / (double)report->batches, (long)failures);
    } else {
        fprintf(stderr, "cannot start: %s\n", cp_job_error(job));
    }
    cp_events_release(sample);
    cp_job_close(job);
    return !ready || failures;
}
