/* A benchmark: a run whose batches come from a sample in memory. */
#include "api/json.h"
#include "api/report.h"
#include "api/sample.h"

#include <stdlib.h>
#include <string.h>

typedef struct bench {
    job_session *session;
    double seconds;
    uint32_t repeats;
    event_sample sample;
    uint64_t replayed, least_batches;
    double deadline;
    double *values;
    size_t count, room;
    uint64_t bytes_per_event;
    cp_benchmark figures;
    cp_error error;
} bench;

static void add_value(bench *all, double value, cp_error *error) {
    if (!cp_make_room(&all->values, &all->room, all->count, sizeof value, error))
        all->values[all->count++] = value;
}

static int compare_values(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(bench *all, double share) {
    if (all->error.status)
        return 0;
    qsort(all->values, all->count, sizeof(double), compare_values);
    return all->values[(size_t)(share * (double)(all->count - 1) + 0.5)];
}

static const batch_input *next_batch(void *user) {
    bench *all = user;
    if (all->least_batches)
        all->least_batches--;
    else if (cp_now() >= all->deadline)
        return NULL;
    return &all->sample.batches[all->replayed++ % all->sample.batch_count].input;
}

static void note_memory(void *user, batch_slot *slot) {
    bench *all = user;
    all->bytes_per_event = cp_most(all->bytes_per_event, cp_most(slot->arena.bytes / slot->room, slot->plan->bytes));
}

static void note_latency(void *user, batch_slot *slot) {
    add_value(user, 1e6 * slot->latency, &slot->error);
}

/* Runs for that long and for at least that many batches, and returns the events in a second. */
static double replay(bench *all, run_style style, double seconds, uint64_t batches) {
    job_run *run = &all->session->run;
    const uint64_t before = run->counts.events;
    const double begin = cp_now();
    run->style = style;
    run->style.user = all;
    run->style.replay = next_batch;
    run->style.inspect = sample_verify;
    all->deadline = begin + seconds;
    all->least_batches = batches;
    if (!all->error.status)
        run_events(run, &(run_ticket){UINT64_MAX, .error = &all->error});
    return (double)(run->counts.events - before) / (cp_now() - begin);
}

static bool is_gpu(const bench *all) {
    return all->session->device->calls->own_memory;
}

static void forget_times(const bench *all) {
    const job_run *run = &all->session->run;
    memset(run->counts.timings, 0, (module_count(run->chain) + 1) * sizeof(part_timing *));
}

/* The warm-up lets every slot take its memory and record its graph. */
static cp_rate measure_rate(bench *all) {
    const run_style style = {.committed = note_memory};
    replay(all, style, all->seconds / 2, is_gpu(all) ? 3ull * all->session->run.terms.habits.slots : 1);
    forget_times(all);
    all->count = 0;
    for (uint32_t i = 0; i < all->repeats; i++)
        add_value(all, replay(all, style, all->seconds, 1), &all->error);
    return (cp_rate){quantile(all, 0.5), quantile(all, 0), quantile(all, 1)};
}

/* A GPU runs one batch at a time for this, so that each kernel has it to itself. */
static cp_report measure_times(bench *all) {
    if (is_gpu(all)) {
        forget_times(all);
        replay(all, (run_style){.serial = true, .time_all = true}, all->seconds / 4, 4);
    }
    return report_so_far(all->session, &all->error);
}

/* The CPU makes no copies, so its resident rate is the same. */
static int measure_throughput(bench *all) {
    cp_benchmark *figures = &all->figures;
    event_sample *sample = &all->sample;
    if (sample_make_batches(sample, (uint64_t)all->session->settings.batch))
        return all->error.status;
    figures->resident = figures->host_to_host = measure_rate(all);
    figures->report = measure_times(all);
    figures->report.events = sample->count;
    figures->report.batches = sample->batch_count;
    figures->report.bytes_per_event = all->bytes_per_event;
    figures->input_bytes = sample->input_bytes / sample->count;
    figures->output_bytes = sample->output_bytes / sample->count;
    if (is_gpu(all) && !all->error.status && !sample_make_resident(sample))
        figures->resident = measure_rate(all);
    return all->error.status;
}

static int measure_latency(bench *all) {
    if (sample_make_batches(&all->sample, 1))
        return all->error.status;
    const uint64_t round = cp_least(all->sample.count, all->sample.batch_count);
    replay(all, (run_style){.serial = true, .time_none = true}, all->seconds / 4, 3);
    all->count = 0;
    replay(all, (run_style){.serial = true, .time_none = true, .committed = note_latency}, 2 * all->seconds, round);
    all->figures.latency = quantile(all, 0.5);
    all->figures.latency_p99 = quantile(all, 0.99);
    all->figures.latency_events = all->count;
    if (is_gpu(all))
        all->figures.one_event = measure_times(all).times;
    return all->error.status;
}

static json_t *json_of(const cp_benchmark *figures) {
    const cp_report *report = &figures->report;
    const cp_rate host = figures->host_to_host, resident = figures->resident;
    return json_pack("{sI sI sI sI sf sf sf so sf sf sf sf sf so*}", "events", (json_int_t)report->events,
                     "bytes_per_event", (json_int_t)report->bytes_per_event, "input_bytes_per_event",
                     (json_int_t)figures->input_bytes, "output_bytes_per_event", (json_int_t)figures->output_bytes,
                     "events_per_second", host.median, "events_per_second_min", host.least, "events_per_second_max",
                     host.most, "modules", json_times(report->times), "resident_events_per_second", resident.median,
                     "resident_events_per_second_min", resident.least, "resident_events_per_second_max", resident.most,
                     "latency_us", figures->latency, "latency_p99_us", figures->latency_p99, "modules_one_event",
                     figures->one_event.count ? json_times(figures->one_event) : NULL);
}

const cp_benchmark *cp_job_bench(cp_job *job, double seconds, uint32_t repeats) {
    IN_OWN_MANNERS;
    job_session *session = &job->session;
    bench all = {session, seconds, repeats, .sample = {&session->run, .error = &all.error}};
    if (!job_expect(job, false, __func__, &all.error) && (job->order.fed || !repeats || !(seconds > 0)))
        cp_error_set(&all.error, CP_ERROR, "cp_job_bench needs a job that is not fed, some time and some repeats");
    if (job_answer(job, &all.error))
        return NULL;
    session_close(job);
    if (!session_open(job, TO_BENCH, &all.error) && !sample_record(&all.sample) && !measure_throughput(&all) &&
        !measure_latency(&all))
        all.figures.report.json =
            json_finish(json_backend(&all.figures.report), json_of(&all.figures), &session->report_pool, &all.error);
    const cp_benchmark *figures = cp_pool_copy(&session->report_pool, &all.figures, sizeof all.figures, &all.error);
    sample_free(&all.sample);
    free(all.values);
    session->run.style = (run_style){0};
    if (all.error.status)
        session_close(job);
    else
        session->stage = STAGE_FINISHED;
    return job_answer(job, &all.error) ? NULL : figures;
}
