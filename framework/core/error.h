/* The one way in which the framework's functions fail: they fill a cp_error and return its status. */
#ifndef CP_CORE_ERROR_H
#define CP_CORE_ERROR_H

#include <calopipe/base.h>

typedef struct cp_error {
    int status; /* CP_OK until something fails */
    char text[2048];
} cp_error;

CP_BEGIN_C
/* Records one sentence, unless an earlier failure is there already, and returns the recorded status. */
int cp_error_set(cp_error *error, int status, const char *format, ...) CP_PRINTF(3, 4);
CP_END_C

#endif
