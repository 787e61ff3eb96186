/* Fills a state from a section, as a table of parameters describes it. */
#ifndef CP_JOB_PARAMS_H
#define CP_JOB_PARAMS_H

#include "job/config.h"

/* Refuses a key that is neither a parameter, nor the key of one of `ports`, nor (outside [job]) `module` or `enabled`.
 * Then sets every parameter's field from its setting or its default, and notes the value for cp_config_resolved.
 * `params`, `ports` and `geometry` may each be NULL; without a geometry a list of samplings is "all" or "none".
 * The path "-" stays as it is. Text and lists belong to the config. */
int cp_params_fill(cp_config *config, cp_config_section *section, const cp_param *params, const cp_port *ports,
                   const cp_geometry *geometry, void *state, cp_error *error);

#endif
