#include "cli/report.h"

#include <inttypes.h>

void print_backend(FILE *to, const cp_report *report) {
    if (report->streams)
        fprintf(to, "back end  %s: %s, %u streams", report->backend, report->device, report->streams);
    else
        fprintf(to, "back end  %s: %u thread%s", report->backend, report->threads, report->threads == 1 ? "" : "s");
    fprintf(to, ", batches of up to %u\n", report->batch);
}

void print_times(FILE *to, cp_times times, bool kernels) {
    double all = 0;
    for (uint32_t i = 0; i < times.count; i++)
        all += times.modules[i].microseconds;
    if (all <= 0)
        return;
    fprintf(to, "  %-40s %12s %6s\n", "time by module", "us/event", "share");
    for (const cp_module_time *module = times.modules; module < times.modules + times.count; module++) {
        const bool copies = !*module->module;
        char name[320];
        snprintf(name, sizeof name, "%s (%s)", module->section, module->module);
        if (module->part_count && !copies)
            fprintf(to, "  %-40s %12.2f %5.1f%%\n", name, module->microseconds, 100 * module->microseconds / all);
        for (const cp_part_time *part = module->parts; part < module->parts + module->part_count; part++) {
            snprintf(name, sizeof name, part->calls > 1 ? "%s x%" PRIu64 : "%s", part->name, part->calls);
            if (copies)
                fprintf(to, "  %-40s %12.2f %5.1f%%\n", name, part->microseconds, 100 * part->microseconds / all);
            else if (kernels)
                fprintf(to, "      %-36s %12.2f\n", name, part->microseconds);
        }
    }
}
