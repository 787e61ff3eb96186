/* Fills a state from a section, as a table of parameters describes it. */
#ifndef JOB_PARAMS_H
#define JOB_PARAMS_H

#include "job/config.h"

/* Refuses a key that is neither a parameter, nor the key of one of `ports`, nor (outside [job]) `module` or `enabled`.
 */
int params_check_keys(const job_config *config, job_section *section, const cp_param *params, const cp_port *ports,
                      cp_error *error);
/* Checks the keys, and sets every parameter's field from its setting or its default, and notes the value for
 * config_resolved. `params`, `ports` and `geometry` may each be NULL; without a geometry a list of samplings is "all"
 * or "none". The path "-" stays as it is. Text and lists belong to the config. */
int params_fill(job_config *config, job_section *section, const cp_param *params, const cp_port *ports,
                const cp_geometry *geometry, void *state, cp_error *error);

#endif
