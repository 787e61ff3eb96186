/* Turns a module's ports into handles on the chain's tables. The strings of a port must last as long as the chain. */
#ifndef ENGINE_PORTS_H
#define ENGINE_PORTS_H

#include "engine/chain.h"

/* Declares one port. `ports` is the list that it stands in, or NULL. */
int declare_port(chain_module *module, const cp_port *port, const cp_port *ports, cp_table *id, cp_error *error);
/* Takes `table` as an input, with the port's schema or else all its columns. */
int bind_input(chain_module *module, const cp_port *declared, chain_table *table, cp_table *id, cp_error *error);
/* Takes a source's column of an input as `type` instead. */
void rebind_column(chain_port *port, uint32_t index, cp_type type, cp_error *error);

/* What turns the values of a column into `unit`, or 0. One without a unit is in ours. */
double unit_factor_of(const cp_column *made, const char *unit);

#endif
