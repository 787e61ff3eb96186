#include "api/trace.h"

#include "api/json.h"

enum { FIRST_STREAM_TRACK = 100000 };

/* The list may be far larger than memory, so it is written entry by entry. */
static void write_entry(FILE *file, const char *before, json_t *entry) {
    fputs(before, file);
    json_dumpf(entry, file, JSON_COMPACT | JSON_REAL_PRECISION(13));
    json_decref(entry);
}

static json_t *name_track(uint32_t track, const char *kind, uint32_t number) {
    return json_pack("{ss ss si si s{so}}", "ph", "M", "name", "thread_name", "pid", 1, "tid", track, "args", "name",
                     json_sprintf("%s %u", kind, number));
}

void trace_begin(const job_session *session) {
    const device_habits *habits = &session->run.terms.habits;
    for (uint32_t i = 0; i < cp_most(habits->workers, habits->fillers); i++)
        write_entry(session->trace, i ? ",\n" : "{\"traceEvents\":[\n", name_track(i + 1, "worker", i));
    for (uint32_t i = 0; session->device->calls->own_memory && i < habits->slots; i++)
        write_entry(session->trace, ",\n", name_track(FIRST_STREAM_TRACK + i, "stream", i));
}

void trace_batch(const job_session *session, const batch_slot *slot) {
    const uint32_t stream = FIRST_STREAM_TRACK + (uint32_t)(slot - session->run.slots);
    for (const time_span *span = slot->spans; span < slot->spans + slot->span_count; span++) {
        char name[320];
        snprintf(name, sizeof name, "%s%s%s", span->module ? span->module->name : "", span->module ? ": " : "",
                 span->name);
        write_entry(session->trace, ",\n",
                    json_pack("{ss so si si sf sf s{sI si}}", "ph", "X", "name", json_text(name), "pid", 1, "tid",
                              span->worker == CP_NONE ? stream : span->worker + 1, "ts",
                              1e6 * (span->begin - session->opened), "dur", 1e6 * (span->end - span->begin), "args",
                              "batch", (json_int_t)slot->sequence, "events", slot->input->events));
    }
}

void trace_end(const job_session *session) {
    fputs("\n]}\n", session->trace);
}
