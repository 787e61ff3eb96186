/* calopipe run: the job, with progress, a timeline and a summary. */
#include "api/overwriting.h"
#include "base/host.h"
#include "cli/commands.h"
#include "cli/dump.h"
#include "cli/job_line.h"
#include "cli/report.h"
#include "cli/scan.h"
#include "engine/loop.h"

#include <inttypes.h>
#include <unistd.h>

enum { BAR_WIDTH = 30, FIRST_STREAM_TRACK = 100000 };

typedef struct progress {
    const cp_job *job;
    bool quiet, terminal, drawn;
    double opened, started, first_result, ended, next_print;
    FILE *trace;
    cp_dump dump;
} progress;

static void print_progress(progress *run, double now) {
    static const char bar[] = "##############################                              ";
    const cp_job *job = run->job;
    const double done = (double)job->events, rate = done / (now - run->started);
    fputs(run->terminal ? "\r" : "", stderr);
    if (job->end == UINT64_MAX || job->selection.only) {
        fprintf(stderr, "%" PRIu64 " events, %.0f events/s", job->events, rate);
    } else {
        const double total = (double)(job->end - job->pass_begin);
        if (run->terminal)
            fprintf(stderr, "[%.*s] ", BAR_WIDTH, bar + BAR_WIDTH - (int)(BAR_WIDTH * done / total));
        fprintf(stderr, "%.0f of %.0f events, %.0f events/s, %.0f s left", done, total, rate, (total - done) / rate);
    }
    fputs(run->terminal ? "\033[K" : "\n", stderr);
    run->drawn = run->terminal;
    run->next_print = now + (run->terminal ? 0.1 : 10);
}

/* The trace is Chrome's JSON: a track for each worker and for each stream. */
static void name_tracks(FILE *trace, const cp_job *job) {
    static const char format[] =
        "%s\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":%u,\"args\":{\"name\":\"%s %u\"}}";
    fputs("{\"traceEvents\":[", trace);
    for (uint32_t i = 0; i < cp_most(job->threads, job->card ? job->slot_count : 0); i++)
        fprintf(trace, format, i ? "," : "", i + 1, "worker", i);
    for (uint32_t i = 0; job->card && i < job->slot_count; i++)
        fprintf(trace, format, ",", FIRST_STREAM_TRACK + i, "stream", i);
}

static void trace_batch(const progress *run, const cp_slot *slot) {
    for (const cp_span *span = slot->spans; span < slot->spans + slot->span_count; span++) {
        char name[320];
        snprintf(name, sizeof name, "%s%s%s", span->step ? span->step->name : "", span->step ? ": " : "", span->name);
        fputs(",\n{\"ph\":\"X\",\"name\":", run->trace);
        cp_json_text(run->trace, name);
        fprintf(run->trace,
                ",\"pid\":1,\"tid\":%u,\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"batch\":%" PRIu64 ",\"events\":%u}}",
                span->worker == CP_NONE ? FIRST_STREAM_TRACK + (uint32_t)(slot - run->job->slots) : span->worker + 1,
                1e6 * (span->begin - run->opened), 1e6 * (span->end - span->begin), slot->sequence,
                slot->input->events);
    }
}

static void committed(void *user, cp_slot *slot) {
    progress *run = user;
    const double now = cp_now();
    if (slot->sequence == 0)
        run->first_result = now;
    if (run->trace)
        trace_batch(run, slot);
    if (now >= run->next_print && !run->quiet)
        print_progress(run, now);
}

static void print_summary(const progress *run, const cp_scan_grid *scan) {
    const cp_job *job = run->job;
    FILE *to = cp_find_writer(job, NULL, "-") ? stderr : stdout;
    const double seconds = run->ended - run->started;
    cp_print_backend(to, job);
    fprintf(to, "events    %" PRIu64 " in %.3f s, %.1f events/s, after %.3f s of start-up\n", job->events, seconds,
            (double)job->events / seconds, run->started - run->opened);
    if (job->resumed)
        fprintf(to, "resumed   after %" PRIu64 " events\n", job->resumed);
    if (job->skipped)
        fprintf(to, "skipped   %" PRIu64 " of them, as bad\n", job->skipped);
    if (job->reruns)
        fprintf(to, "reran     %" PRIu64 " of them, with more memory\n", job->reruns);
    cp_print_times(to, job, false);
    CP_EACH (const cp_text_list, output, job->outputs)
        fprintf(to, "output    %s\n", output->text);
    cp_print_scan(to, job, scan);
    if (run->dump.path)
        fprintf(to, "replay    calopipe run %s\n", run->dump.path);
}

static void write_report(FILE *to, const progress *run) {
    const cp_job *job = run->job;
    const double seconds = run->ended - run->started;
    cp_json_begin_report(to, job);
    fprintf(to, ",\n  \"complete\": %s,\n  \"error\": ", job->error.status ? "false" : "true");
    cp_json_text(to, cp_job_error(job));
    fprintf(to, ",\n  \"events\": %" PRIu64 ",\n  \"skipped_events\": %" PRIu64 ",\n  \"resumed_events\": %" PRIu64,
            job->events, job->skipped, job->resumed);
    fprintf(to, ",\n  \"rerun_events\": %" PRIu64 ",\n  \"batches\": %" PRIu64, job->reruns, job->batches);
    fprintf(to, ",\n  \"seconds\": %.6g,\n  \"events_per_second\": %.6g", seconds, (double)job->events / seconds);
    fprintf(to, ",\n  \"startup_seconds\": %.6g,\n  \"first_result_seconds\": %.6g", run->started - run->opened,
            (job->events ? run->first_result : run->ended) - run->opened);
    fprintf(to, ",\n  \"bytes_per_event\": %" PRIu64 ",\n  \"final_bytes_per_event\": %" PRIu64,
            job->largest_plan_bytes, job->plan_bytes);
    cp_json_times(to, job, "modules");
    fputs(",\n  \"outputs\": [", to);
    CP_EACH (const cp_text_list, output, job->outputs) {
        cp_json_text(to, output->text);
        fputs(output->next ? ", " : "", to);
    }
    fputs("]\n}\n", to);
}

static int run_job(const cp_job_line *line) {
    cp_job *job = line->job;
    progress run = {.job = job, .quiet = line->quiet, .terminal = isatty(STDERR_FILENO), .opened = cp_now()};
    if (line->report && line->trace && cp_same_output(line->report, line->trace))
        return cp_error_set(&job->error, CP_BAD_JOB, "--trace %s would overwrite the report", line->trace);
    if ((line->dump && cp_plan_dump(job, line->dump, &run.dump)) || cp_job_start(job))
        return job->error.status;
    FILE *report = cp_open_side_file(job, "--report", line->report);
    run.trace = cp_open_side_file(job, "--trace", line->trace);
    if (run.trace)
        name_tracks(run.trace, job);
    run.started = cp_now();
    run.next_print = run.started + (run.terminal ? 0.5 : 5);
    cp_job_run_with(job, &(cp_pass){.time_all = run.trace != NULL, .user = &run, .committed = committed});
    if (run.drawn)
        fputs("\r\033[K", stderr);
    cp_job_finish(job);
    cp_write_dump(job, &run.dump);
    run.ended = cp_now();
    if (run.trace)
        fputs("\n]}\n", run.trace);
    cp_close_side_file(job, run.trace, line->trace);
    if (report)
        write_report(report, &run);
    cp_close_side_file(job, report, line->report);
    if (!job->error.status && !run.quiet)
        print_summary(&run, &line->scan);
    return job->error.status;
}

int cp_command_run(int argc, char **argv) {
    return cp_with_job(argc, argv, CP_COMMAND_RUN, run_job);
}
