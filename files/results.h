/* Adding up the results of several files. */
#ifndef FILES_RESULTS_H
#define FILES_RESULTS_H

#include "files/file.h"

#include <calopipe/context.h>

/* The file's results without their counts, and then one without a name. They last until it is closed. NULL on failure.
 */
cp_result *results_like(cp_file *file, cp_error *error);
/* Adds a file's counts to those results of `first`. */
int results_add(cp_result *sums, cp_file *first, cp_file *file, cp_error *error);

#endif
