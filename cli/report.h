/* The parts of a summary that `run` and `bench` share, as text and as JSON. */
#ifndef CP_CLI_REPORT_H
#define CP_CLI_REPORT_H

#include "engine/job.h"

#include <stdio.h>

/* One line: the back end, its threads or streams, and the batch. */
void cp_print_backend(FILE *to, const cp_job *job);
/* The time for each event by module, and with `kernels` by kernel too. */
void cp_print_times(FILE *to, const cp_job *job, bool kernels);
void cp_forget_times(cp_job *job);

void cp_json_text(FILE *to, const char *text);
/* Opens the object, and writes the members about the back end. Further members start with a comma. */
void cp_json_begin_report(FILE *to, const cp_job *job);
/* The member `key`: a list of the modules and their kernels. */
void cp_json_times(FILE *to, const cp_job *job, const char *key);

#endif
