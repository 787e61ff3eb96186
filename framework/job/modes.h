/* Keys that a module ignores in some of its modes: the `modes` of its descriptor. */
#ifndef JOB_MODES_H
#define JOB_MODES_H

#include "job/config.h"

/* Refuses a table of modes that has an unknown key or a condition that cannot be read. */
int modes_check_table(const cp_module *module, cp_error *error);
/* Refuses an ignored key, unless its mode was changed after it was given, or it stands in a resolved job. The state has
 * its parameters filled in. */
int modes_check_section(const job_config *config, const job_section *section, const void *state, cp_error *error);

#endif
