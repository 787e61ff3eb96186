#include "api/report.h"

#include "api/json.h"
#include "api/trace.h"

static cp_module_time time_module(const char *section, const char *module, const part_timing *first, cp_host_pool *pool,
                                  cp_error *error) {
    uint32_t count = 0;
    EACH (const part_timing, timing, first)
        count++;
    cp_part_time *part = cp_pool_alloc(pool, count, sizeof *part, error);
    cp_module_time time = {section, module, 0, part, part ? count : 0};
    EACH (const part_timing, timing, part ? first : NULL) {
        *part = (cp_part_time){timing->name, 1e6 * timing->seconds / (double)timing->events,
                               timing->calls / timing->batches};
        time.microseconds += part++->microseconds;
    }
    return time;
}

static cp_times collect_times(const job_run *run, cp_host_pool *pool, cp_error *error) {
    uint32_t count = module_count(run->chain);
    cp_module_time *times = cp_pool_alloc(pool, count + 1, sizeof *times, error);
    if (!times)
        return (cp_times){NULL, 0};
    EACH_MODULE (module, run->chain)
        times[module->index] =
            time_module(module->name, module->plugin->name, run->counts.timings[module->index], pool, error);
    times[count] = time_module("(copies)", "", run->counts.timings[count], pool, error);
    return (cp_times){times, count + (times[count].part_count > 0)};
}

cp_report report_so_far(job_session *session, cp_error *error) {
    static const char *const none[] = {NULL};
    const job_run *run = &session->run;
    const run_counts *counts = &run->counts;
    return (cp_report){.backend = run->device->calls->backend,
                       .device = run->device->name,
                       .threads = (uint32_t)session->settings.threads,
                       .streams = run->device->calls->own_memory ? run->terms.habits.workers : 0,
                       .batch = counts->largest_batch,
                       .events = counts->events,
                       .skipped = counts->skipped,
                       .resumed = run->resumed,
                       .reruns = counts->reruns,
                       .batches = counts->batches,
                       .bytes_per_event = counts->largest_plan_bytes,
                       .final_bytes_per_event = counts->plan_bytes,
                       .startup_seconds = session->started - session->opened,
                       .times = collect_times(run, &session->report_pool, error),
                       .outputs = none};
}

static json_t *json_of(const cp_report *report, const cp_error *failure) {
    json_t *outputs = json_array();
    for (const char *const *output = report->outputs; *output; output++)
        json_array_append_new(outputs, json_text(*output));
    return json_pack(
        "{sb so sI sI sI sI sI sf sf sf sf sI sI so so}", "complete", !failure->status, "error",
        json_text(failure->status ? failure->text : ""), "events", (json_int_t)report->events, "skipped_events",
        (json_int_t)report->skipped, "resumed_events", (json_int_t)report->resumed, "rerun_events",
        (json_int_t)report->reruns, "batches", (json_int_t)report->batches, "seconds", report->seconds,
        "events_per_second", report->events ? (double)report->events / report->seconds : 0, "startup_seconds",
        report->startup_seconds, "first_result_seconds", report->first_result_seconds, "bytes_per_event",
        (json_int_t)report->bytes_per_event, "final_bytes_per_event", (json_int_t)report->final_bytes_per_event,
        "modules", json_times(report->times), "outputs", outputs);
}

const cp_report *cp_job_report(cp_job *job) {
    IN_OWN_MANNERS;
    job_session *session = &job->session;
    cp_host_pool *pool = &session->report_pool;
    cp_error error = {0};
    if (session->stage < STAGE_STARTED && job_expect(job, true, __func__, &error)) {
        job_answer(job, &error);
        return NULL;
    }
    cp_pool_free(pool);
    const double ended = session->stage == STAGE_FINISHED ? session->ended : cp_now();
    cp_report report = report_so_far(session, &error);
    report.seconds = ended - session->started;
    report.first_result_seconds = (report.events ? session->first_result : ended) - session->opened;
    size_t count = 0;
    EACH (const text_list, output, session->outputs)
        count++;
    const char **outputs = cp_pool_alloc(pool, count + 1, sizeof *outputs, &error);
    report.outputs = outputs ? outputs : report.outputs;
    EACH (const text_list, output, outputs ? session->outputs : NULL)
        *outputs++ = output->text;
    report.json = json_finish(json_backend(&report), json_of(&report, &job->lasting), pool, &error);
    const cp_report *kept = cp_pool_copy(pool, &report, sizeof report, &error);
    return job_answer(job, &error) ? NULL : kept;
}

int cp_job_trace(cp_job *job, FILE *file) {
    IN_OWN_MANNERS;
    job_session *session = &job->session;
    cp_error error = {0};
    if (file && job_expect(job, true, __func__, &error))
        return job_answer(job, &error);
    if (session->trace)
        trace_end(session);
    session->trace = file;
    session->run.style.time_all = file != NULL;
    if (file)
        trace_begin(session);
    return CP_OK;
}
