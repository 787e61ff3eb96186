/* The parts of a summary that `run` and `bench` share. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <calopipe/calopipe.h>

/* One line: the back end, its threads or streams, and the batch. */
void print_backend(FILE *to, const cp_report *report);
/* The time for each event by module, and with `kernels` by kernel too. */
void print_times(FILE *to, cp_times times, bool kernels);

/* scan.c: a row for each point, with its settings and its collections' rows for each event. */
void print_scan(FILE *to, const cp_description *job);

#endif
