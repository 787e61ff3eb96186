/* How library calls outside a module's callbacks fail: they fill a cp_error, which starts zeroed. */
#ifndef CALOPIPE_ERROR_H
#define CALOPIPE_ERROR_H

#include <calopipe/base.h>

typedef struct cp_error {
    int status; /* CP_OK until something fails */
    char text[2048];
} cp_error;

CP_BEGIN_C
/* Records one sentence, unless an earlier failure is there already, and returns the recorded status. */
CP_API int cp_error_set(cp_error *error, int status, const char *format, ...) CP_PRINTF(3, 4);
/* The same for the failure in `from`, if there is one. */
CP_API int cp_error_pass(cp_error *error, const cp_error *from);
CP_END_C

#endif
