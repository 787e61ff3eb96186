#include "cli/scan.h"

#include <string.h>

int cp_prepare_scan(cp_job *job, const char *const *axes, size_t count, cp_scan_grid *scan) {
    for (size_t i = 0; i < count && !job->error.status; i++)
        cp_scan_add(job->config, scan, axes[i], &job->error);
    if (!count || job->error.status || cp_wire_config(job->config, &job->error))
        return job->error.status;
    return cp_scan_expand(job->config, scan, &job->error);
}

static const cp_result *find_tally(const cp_job *job, uint32_t point) {
    char name[32];
    snprintf(name, sizeof name, "point@%u/rows", point);
    CP_EACH (const cp_declared_result, declared, job->results)
        if (strcmp(declared->result.name, name) == 0)
            return &declared->result;
    return NULL;
}

static const char *counted_names(const cp_result *tally) {
    const char *const *pair = tally->attributes;
    while (*pair && strcmp(*pair, "collections") != 0)
        pair += 2;
    return *pair ? pair[1] : "";
}

/* For the point CP_NONE, prints the headings. */
static void print_settings(FILE *to, const cp_scan_grid *scan, uint32_t point) {
    for (uint32_t a = 0; a < scan->axis_count; a++) {
        const cp_scan_axis *axis = &scan->axes[a];
        char heading[2 * CP_MAX_NAME + 2];
        size_t width = (size_t)snprintf(heading, sizeof heading, "%s.%s", axis->section->name, axis->key);
        for (uint32_t i = 0; i < axis->values.count; i++)
            width = cp_most(width, strlen(axis->values.word[i]));
        fprintf(to, "  %*s", (int)width, point == CP_NONE ? heading : cp_scan_value(scan, a, point));
    }
}

static void print_means(FILE *to, const cp_result *tally, bool headings) {
    const char *name = counted_names(tally);
    for (uint64_t i = 1; i < tally->shape[0]; i++) {
        name += strspn(name, " ");
        const int length = (int)strcspn(name, "@"), width = length < 10 ? 10 : length;
        if (headings)
            fprintf(to, "  %*.*s", width, length, name);
        else
            fprintf(to, "  %*.2f", width, (double)tally->counts[i] / (double)cp_most((uint64_t)tally->counts[0], 1));
        name += strcspn(name, " ");
    }
    fputc('\n', to);
}

void cp_print_scan(FILE *to, const cp_job *job, const cp_scan_grid *scan) {
    for (uint32_t point = 0; point < scan->points && find_tally(job, point); point++) {
        if (point == 0) {
            fputs("\nscan, with the mean rows of each collection in an event\npoint", to);
            print_settings(to, scan, CP_NONE);
            print_means(to, find_tally(job, 0), true);
        }
        fprintf(to, "%5u", point);
        print_settings(to, scan, point);
        print_means(to, find_tally(job, point), false);
    }
}
