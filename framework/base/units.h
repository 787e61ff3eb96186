/* What <calopipe/tools.h> and <calopipe/param.h> do not say of units. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <calopipe/base.h>

/* Writes the units that convert to `unit`, with commas between them. */
void list_units(const char *unit, char *text, size_t size);

#endif
