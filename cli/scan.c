/* The table that ends a scan. */
#include "cli/report.h"

#include <calopipe/tools.h>
#include <string.h>

static const char *counted_names(const cp_result *tally) {
    const char *const *pair = tally->attributes;
    while (*pair && strcmp(*pair, "collections") != 0)
        pair += 2;
    return *pair ? pair[1] : "";
}

/* For the point CP_NONE, prints the headings. */
static void print_settings(FILE *to, const cp_scan_info *scan, uint32_t point) {
    for (uint32_t a = 0; a < scan->axes; a++) {
        size_t width = strlen(scan->keys[a]);
        for (uint32_t other = 0; other < scan->points; other++)
            width = cp_most(width, strlen(scan->values[other * scan->axes + a]));
        fprintf(to, "  %*s", (int)width, point == CP_NONE ? scan->keys[a] : scan->values[point * scan->axes + a]);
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

/* The points' tallies come in order, among the other results. */
void print_scan(FILE *to, const cp_description *job) {
    for (uint32_t i = 0, point = 0; i < job->result_count && point < job->scan.points; i++) {
        char name[32];
        snprintf(name, sizeof name, "point@%u/rows", point);
        if (strcmp(job->results[i]->name, name) != 0)
            continue;
        if (point == 0) {
            fputs("\nscan, with the mean rows of each collection in an event\npoint", to);
            print_settings(to, &job->scan, CP_NONE);
            print_means(to, job->results[i], true);
        }
        fprintf(to, "%5u", point);
        print_settings(to, &job->scan, point++);
        print_means(to, job->results[i], false);
    }
}
