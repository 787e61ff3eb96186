/* calopipe bench: replays the job's events from memory through the event loop, and reports rates and latency. */
#include "base/host.h"
#include "cli/commands.h"
#include "cli/job_line.h"
#include "cli/report.h"
#include "cli/sample.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct series {
    double *values;
    size_t count, room;
} series;

typedef struct bench {
    const cp_job_line *line;
    cp_job *job;
    cp_sample sample;
    FILE *report;
    uint64_t replayed, least_batches;
    double deadline;
    series values;
    uint64_t bytes_per_event;
} bench;

static void add_value(series *values, double value, cp_error *error) {
    if (!cp_make_room(&values->values, &values->room, values->count, sizeof value, error))
        values->values[values->count++] = value;
}

static int compare_values(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(series *values, double share) {
    qsort(values->values, values->count, sizeof(double), compare_values);
    return values->values[(size_t)(share * (double)(values->count - 1) + 0.5)];
}

static const cp_input *next_batch(void *user) {
    bench *all = user;
    if (all->least_batches)
        all->least_batches--;
    else if (cp_now() >= all->deadline)
        return NULL;
    return &all->sample.batches[all->replayed++ % all->sample.batch_count].input;
}

static void verify(CP_UNUSED void *user, cp_slot *slot) {
    cp_sample_verify(slot);
}

static void note_memory(void *user, cp_slot *slot) {
    bench *all = user;
    const uint64_t held = slot->arena.bytes / slot->room;
    all->bytes_per_event = cp_most(all->bytes_per_event, cp_most(held, slot->plan->bytes));
}

static void note_latency(void *user, cp_slot *slot) {
    add_value(&((bench *)user)->values, 1e6 * slot->latency, &slot->error);
}

/* Runs for that long and for at least that many batches, and returns the events in a second. */
static double replay(bench *all, cp_pass pass, double seconds, uint64_t batches) {
    const uint64_t before = all->job->events;
    const double begin = cp_now();
    pass.user = all;
    pass.replay = next_batch;
    pass.inspect = verify;
    all->deadline = begin + seconds;
    all->least_batches = batches;
    if (!all->job->error.status)
        cp_run_pass(all->job, &pass);
    return (double)(all->job->events - before) / (cp_now() - begin);
}

static void report_rate(bench *all, const char *title, const char *key) {
    const double least = quantile(&all->values, 0), median = quantile(&all->values, 0.5),
                 most = quantile(&all->values, 1);
    printf("%-13s %10.1f events/s (%.1f to %.1f in %zu repeats)\n", title, median, least, most, all->values.count);
    if (all->report)
        fprintf(all->report, ",\n  \"%s\": %.6g,\n  \"%s_min\": %.6g,\n  \"%s_max\": %.6g", key, median, key, least,
                key, most);
}

/* The warm-up lets every slot take its memory and record its graph. */
static int measure_rate(bench *all) {
    const cp_pass pass = {.committed = note_memory};
    replay(all, pass, all->line->seconds / 2, all->job->card ? 3ull * all->job->slot_count : 1);
    cp_forget_times(all->job);
    all->values.count = 0;
    for (uint64_t i = 0; i < all->line->repeats; i++)
        add_value(&all->values, replay(all, pass, all->line->seconds, 1), &all->job->error);
    return all->job->error.status;
}

/* A GPU runs one batch at a time for this, so that each kernel has the card to itself. */
static int report_times(bench *all, const char *key) {
    cp_job *job = all->job;
    if (job->card) {
        cp_forget_times(job);
        replay(all, (cp_pass){.serial = true, .time_all = true}, all->line->seconds / 4, 4);
    }
    if (job->error.status)
        return job->error.status;
    printf("\nbatches of %u%s\n", all->sample.batches->input.events, job->card ? ", one at a time" : "");
    cp_print_times(stdout, job, true);
    putchar('\n');
    if (all->report)
        cp_json_times(all->report, job, key);
    return CP_OK;
}

static void report_sample(const bench *all) {
    const cp_sample *sample = &all->sample;
    const uint64_t in = sample->input_bytes / sample->count, out = sample->output_bytes / sample->count;
    cp_print_backend(stdout, all->job);
    printf("sample    %zu events of %s in and %s out, in %zu batches\n", sample->count, cp_format_size((double)in).text,
           cp_format_size((double)out).text, sample->batch_count);
    printf("memory    %s for each event in flight\n", cp_format_size((double)all->bytes_per_event).text);
    if (!all->report)
        return;
    cp_json_begin_report(all->report, all->job);
    fprintf(all->report, ",\n  \"events\": %zu,\n  \"bytes_per_event\": %" PRIu64, sample->count, all->bytes_per_event);
    fprintf(all->report, ",\n  \"input_bytes_per_event\": %" PRIu64 ",\n  \"output_bytes_per_event\": %" PRIu64, in,
            out);
}

static int measure_throughput(bench *all) {
    cp_job *job = all->job;
    if (cp_sample_make_batches(&all->sample, (uint64_t)job->settings.batch) || measure_rate(all))
        return job->error.status;
    report_sample(all);
    report_rate(all, "host to host", "events_per_second");
    if (report_times(all, "modules") || (job->card && (cp_sample_make_resident(&all->sample) || measure_rate(all))))
        return job->error.status;
    report_rate(all, "resident", "resident_events_per_second"); /* the CPU makes no copies, so its figure is the same */
    return CP_OK;
}

static int measure_latency(bench *all) {
    if (cp_sample_make_batches(&all->sample, 1))
        return all->job->error.status;
    const uint64_t round = cp_least(all->sample.count, all->sample.batch_count);
    replay(all, (cp_pass){.serial = true, .time_none = true}, all->line->seconds / 4, 3);
    all->values.count = 0;
    replay(all, (cp_pass){.serial = true, .time_none = true, .committed = note_latency}, 2 * all->line->seconds, round);
    if (all->job->error.status)
        return all->job->error.status;
    const double median = quantile(&all->values, 0.5), tail = quantile(&all->values, 0.99);
    printf("latency       %10.1f us (99th percentile %.1f, of %zu events)\n", median, tail, all->values.count);
    if (all->report)
        fprintf(all->report, ",\n  \"latency_us\": %.6g,\n  \"latency_p99_us\": %.6g", median, tail);
    return all->job->card ? report_times(all, "modules_one_event") : CP_OK;
}

static int bench_job(const cp_job_line *line) {
    cp_job *job = line->job;
    bench all = {.line = line, .job = job, .sample.job = job};
    if (!cp_job_start(job) && !cp_sample_record(&all.sample))
        all.report = cp_open_side_file(job, "--report", line->report);
    if (!job->error.status && !measure_throughput(&all) && !measure_latency(&all) && all.report)
        fputs("\n}\n", all.report);
    cp_close_side_file(job, all.report, line->report);
    cp_sample_free(&all.sample);
    free(all.values.values);
    return job->error.status;
}

int cp_command_bench(int argc, char **argv) {
    return cp_with_job(argc, argv, CP_COMMAND_BENCH, bench_job);
}
