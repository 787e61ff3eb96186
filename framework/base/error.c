#include <calopipe/error.h>

#include <stdarg.h>
#include <stdio.h>

int cp_error_set(cp_error *error, int status, const char *format, ...) {
    if (error->status == CP_OK) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(error->text, sizeof error->text, format, arguments);
        va_end(arguments);
        error->status = status;
    }
    return error->status;
}

int cp_error_pass(cp_error *error, const cp_error *from) {
    return from->status ? cp_error_set(error, from->status, "%s", from->text) : error->status;
}
