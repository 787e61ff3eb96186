/* Units. cp_parse_quantity, of <calopipe/param.h>, reads numbers with them. */
#ifndef CP_JOB_UNITS_H
#define CP_JOB_UNITS_H

#include <calopipe/param.h>

/* Writes the units that convert to `unit`, with commas between them. */
void cp_list_units(const char *unit, char *text, size_t size);
/* What turns a dataset's values from one unit into the other: 1 if either is "", and 0 if they do not convert. */
double cp_unit_factor(const char *from, const char *to);

#endif
