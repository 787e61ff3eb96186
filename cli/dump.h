/* run --dump SECTION: the job saves what that module would get, and a second job replays the module alone. */
#ifndef CP_CLI_DUMP_H
#define CP_CLI_DUMP_H

#include "engine/job.h"

typedef struct cp_dump {
    const char *path, *text; /* of the job that replays */
} cp_dump;

/* Before cp_job_start: rewrites the job, so that it ends with an output in place of that section. */
int cp_plan_dump(cp_job *job, const char *name, cp_dump *dump);
/* After cp_job_finish: writes the job that replays, if a dump was planned. */
void cp_write_dump(cp_job *job, const cp_dump *dump);

#endif
