/* The command line's side of --scan. */
#ifndef CP_CLI_SCAN_H
#define CP_CLI_SCAN_H

#include "engine/job.h"
#include "job/scan.h"

#include <stdio.h>

/* Rewrites an opened job for the `count` axes, each SECTION.KEY=VALUE,VALUE,... Without any, it stays as it is. */
int cp_prepare_scan(cp_job *job, const char *const *axes, size_t count, cp_scan_grid *scan);
/* After the run: a row for each point, with its settings and its collections' rows for each event. */
void cp_print_scan(FILE *to, const cp_job *job, const cp_scan_grid *scan);

#endif
