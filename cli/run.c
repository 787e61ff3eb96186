/* calopipe run: the job, with progress, a timeline and a summary. */
#include "cli/commands.h"
#include "cli/job_line.h"
#include "cli/report.h"

#include <inttypes.h>
#include <unistd.h>

enum { BAR_WIDTH = 30 };

typedef struct progress {
    bool terminal, drawn;
    double started, next_print;
} progress;

static void print_progress(void *user, uint64_t done, uint64_t total) {
    static const char bar[] = "##############################                              ";
    progress *run = user;
    const double now = cp_now(), rate = (double)done / (now - run->started);
    if (now < run->next_print)
        return;
    fputs(run->terminal ? "\r" : "", stderr);
    if (total == UINT64_MAX) {
        fprintf(stderr, "%" PRIu64 " events, %.0f events/s", done, rate);
    } else {
        if (run->terminal)
            fprintf(stderr, "[%.*s] ", BAR_WIDTH, bar + BAR_WIDTH - (int)(BAR_WIDTH * (double)done / (double)total));
        fprintf(stderr, "%" PRIu64 " of %" PRIu64 " events, %.0f events/s, %.0f s left", done, total, rate,
                (double)(total - done) / rate);
    }
    fputs(run->terminal ? "\033[K" : "\n", stderr);
    run->drawn = run->terminal;
    run->next_print = now + (run->terminal ? 0.1 : 10);
}

static void print_summary(cp_job *job, const cp_report *report) {
    FILE *to = cp_job_writes(job, "-") ? stderr : stdout;
    print_backend(to, report);
    fprintf(to, "events    %" PRIu64 " in %.3f s, %.1f events/s, after %.3f s of start-up\n", report->events,
            report->seconds, (double)report->events / report->seconds, report->startup_seconds);
    if (report->resumed)
        fprintf(to, "resumed   after %" PRIu64 " events\n", report->resumed);
    if (report->skipped)
        fprintf(to, "skipped   %" PRIu64 " of them, as bad\n", report->skipped);
    if (report->reruns)
        fprintf(to, "reran     %" PRIu64 " of them, with more memory\n", report->reruns);
    print_times(to, report->times, false);
    for (const char *const *output = report->outputs; *output; output++)
        fprintf(to, "output    %s\n", *output);
    const cp_description *description = cp_job_describe(job);
    if (description)
        print_scan(to, description);
    if (cp_job_fact(job, "replay_file"))
        fprintf(to, "replay    calopipe run %s\n", cp_job_fact(job, "replay_file"));
}

static int run_job(job_line *line) {
    cp_job *job = line->job;
    progress run = {.terminal = isatty(STDERR_FILENO)};
    if (line->report && line->trace && cp_same_output(line->report, line->trace))
        return cp_error_set(&line->error, CP_BAD_JOB, "--trace %s would overwrite the report", line->trace);
    cp_job_on_progress(job, line->quiet ? NULL : print_progress, &run);
    if ((line->dump && job_says(line, cp_job_dump(job, line->dump))) || job_says(line, cp_job_start(job)))
        return line->error.status;
    side_file json = open_side_file(line, "--report", line->report);
    side_file trace = open_side_file(line, "--trace", line->trace);
    side_file replay = open_side_file(line, "--dump", cp_job_fact(job, "replay_file"));
    run.started = cp_now();
    run.next_print = run.started + (run.terminal ? 0.5 : 5);
    if (!job_says(line, cp_job_trace(job, trace.stream)) && !job_says(line, cp_job_run(job)))
        job_says(line, cp_job_finish(job));
    if (run.drawn)
        fputs("\r\033[K", stderr);
    cp_job_trace(job, NULL);
    close_side_file(line, &trace);
    if (replay.stream && !line->error.status)
        fputs(cp_job_fact(job, "replay"), replay.stream);
    close_side_file(line, &replay);
    const cp_report *report = cp_job_report(job);
    job_says(line, report ? CP_OK : CP_ERROR);
    if (report && json.stream)
        fputs(report->json, json.stream);
    close_side_file(line, &json);
    if (report && !line->error.status && !line->quiet)
        print_summary(job, report);
    return line->error.status;
}

int cp_command_run(int argc, char **argv) {
    return with_job(argc, argv, COMMAND_RUN, run_job);
}
