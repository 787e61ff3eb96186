/* The one way in which the framework's functions fail: they fill a cp_error and return its status. */
#ifndef CP_CORE_ERROR_H
#define CP_CORE_ERROR_H

#include <calopipe/error.h>

#endif
