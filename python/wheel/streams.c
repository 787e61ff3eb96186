/* Debian's static libraries are compiled for programs, and so address stdout and stderr as if those lay beside their
 * code. The linker's --wrap leads them to these copies, which do. */
#include <stdio.h>

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*): the linker chooses the names */
extern FILE *__real_stdout, *__real_stderr;
__attribute__((visibility("hidden"))) FILE *__wrap_stdout, *__wrap_stderr;

__attribute__((constructor)) static void copy_streams(void) {
    __wrap_stdout = __real_stdout;
    __wrap_stderr = __real_stderr;
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*) */
