#include "cli/report.h"

#include <inttypes.h>

static double microseconds(const cp_timing *timing) {
    return 1e6 * timing->seconds / (double)timing->events;
}

static double total_microseconds(const cp_timing *timings) {
    double total = 0;
    CP_EACH (const cp_timing, timing, timings)
        total += microseconds(timing);
    return total;
}

void cp_print_backend(FILE *to, const cp_job *job) {
    if (job->card)
        fprintf(to, "back end  cuda: %s, %u streams", job->card->name, job->slot_count);
    else
        fprintf(to, "back end  cpu: %u thread%s", job->threads, job->threads == 1 ? "" : "s");
    fprintf(to, ", batches of up to %u\n", job->largest_batch);
}

void cp_print_times(FILE *to, const cp_job *job, bool kernels) {
    double all = total_microseconds(job->copies);
    for (uint32_t i = 0; i < job->step_count; i++)
        all += total_microseconds(job->steps[i].timings);
    if (all <= 0)
        return;
    fprintf(to, "  %-40s %12s %6s\n", "time by module", "us/event", "share");
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++) {
        char name[320];
        const double own = total_microseconds(step->timings);
        snprintf(name, sizeof name, "%s (%s)", step->name, step->module->name);
        if (step->timings)
            fprintf(to, "  %-40s %12.2f %5.1f%%\n", name, own, 100 * own / all);
        CP_EACH (const cp_timing, timing, kernels ? step->timings : NULL) {
            const uint64_t calls = timing->calls / timing->batches;
            snprintf(name, sizeof name, calls > 1 ? "%s x%" PRIu64 : "%s", timing->name, calls);
            fprintf(to, "      %-36s %12.2f\n", name, microseconds(timing));
        }
    }
    CP_EACH (const cp_timing, timing, job->copies)
        fprintf(to, "  %-40s %12.2f %5.1f%%\n", timing->name, microseconds(timing), 100 * microseconds(timing) / all);
}

void cp_forget_times(cp_job *job) {
    for (uint32_t i = 0; i < job->step_count; i++)
        job->steps[i].timings = NULL;
    job->copies = NULL;
}

void cp_json_text(FILE *to, const char *text) {
    fputc('"', to);
    for (; *text; text++)
        fprintf(to, *text == '"' || *text == '\\' || (unsigned char)*text < ' ' ? "\\u%04x" : "%c", *text);
    fputc('"', to);
}

void cp_json_begin_report(FILE *to, const cp_job *job) {
    fprintf(to, "{\n  \"version\": \"%s\",\n  \"backend\": \"%s\",\n  \"device\": ", CP_VERSION,
            job->card ? "cuda" : "cpu");
    cp_json_text(to, job->card ? job->card->name : "");
    fprintf(to, ",\n  \"threads\": %u,\n  \"streams\": %u,\n  \"batch\": %u", job->threads,
            job->card ? job->slot_count : 0, job->largest_batch);
}

static void json_entry(FILE *to, const char *name, const char *module, const cp_timing *timings) {
    fputs("\n    {\"name\": ", to);
    cp_json_text(to, name);
    fputs(", \"module\": ", to);
    cp_json_text(to, module);
    fprintf(to, ", \"us_per_event\": %.6g, \"parts\": {", total_microseconds(timings));
    CP_EACH (const cp_timing, timing, timings) {
        cp_json_text(to, timing->name);
        fprintf(to, ": %.6g%s", microseconds(timing), timing->next ? ", " : "");
    }
    fputs("}}", to);
}

void cp_json_times(FILE *to, const cp_job *job, const char *key) {
    fprintf(to, ",\n  \"%s\": [", key);
    for (uint32_t i = 0; i < job->step_count; i++) {
        fputs(i ? "," : "", to);
        json_entry(to, job->steps[i].name, job->steps[i].module->name, job->steps[i].timings);
    }
    if (job->copies) {
        fputc(',', to);
        json_entry(to, "(copies)", "", job->copies);
    }
    fputs("\n  ]", to);
}
