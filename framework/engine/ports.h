/* Turns a module's ports into handles on the job's tables. */
#ifndef CP_CORE_PORTS_H
#define CP_CORE_PORTS_H

#include "engine/job.h"

/* Declares one port. `ports` is the list that it stands in, or NULL. Failures go to the job's error. */
int cp_declare_port(cp_step *step, const cp_port *port, const cp_port *ports, cp_table *id);
/* Takes `table` as an input, with the port's schema or else all its columns. */
int cp_bind_input(cp_step *step, const cp_port *port, cp_rowset *table, cp_table *id);

#endif
