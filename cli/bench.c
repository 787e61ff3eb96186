/* calopipe bench: prints the figures of cp_job_bench. */
#include "cli/commands.h"
#include "cli/job_line.h"
#include "cli/report.h"

#include <inttypes.h>

static void print_rate(const job_line *line, const char *title, cp_rate rate) {
    printf("%-13s %10.1f events/s (%.1f to %.1f in %" PRIu64 " repeats)\n", title, rate.median, rate.least, rate.most,
           line->repeats);
}

static void print_kernels(const cp_report *report, uint32_t events, cp_times times) {
    printf("\nbatches of %u%s\n", events, report->streams ? ", one at a time" : "");
    print_times(stdout, times, true);
    putchar('\n');
}

static void print_figures(const job_line *line, const cp_benchmark *figures) {
    const cp_report *report = &figures->report;
    print_backend(stdout, report);
    printf("sample    %" PRIu64 " events of %s in and %s out, in %" PRIu64 " batches\n", report->events,
           cp_format_size((double)figures->input_bytes).text, cp_format_size((double)figures->output_bytes).text,
           report->batches);
    printf("memory    %s for each event in flight\n", cp_format_size((double)report->bytes_per_event).text);
    print_rate(line, "host to host", figures->host_to_host);
    print_kernels(report, report->batch, report->times);
    print_rate(line, "resident", figures->resident);
    printf("latency       %10.1f us (99th percentile %.1f, of %" PRIu64 " events)\n", figures->latency,
           figures->latency_p99, figures->latency_events);
    if (figures->one_event.count)
        print_kernels(report, 1, figures->one_event);
}

static int bench_job(job_line *line) {
    const cp_benchmark *figures = cp_job_bench(line->job, line->seconds, (uint32_t)line->repeats);
    if (!figures)
        return job_says(line, cp_job_status(line->job));
    print_figures(line, figures);
    side_file report = open_side_file(line, "--report", line->report);
    if (report.stream)
        fputs(figures->report.json, report.stream);
    close_side_file(line, &report);
    return line->error.status;
}

int cp_command_bench(int argc, char **argv) {
    return with_job(argc, argv, COMMAND_BENCH, bench_job);
}
