/* An output file that gets its name only when it is complete. One thread at a time uses it. */
#ifndef CALOPIPE_PARTIAL_H
#define CALOPIPE_PARTIAL_H

#include <calopipe/error.h>

typedef struct cp_partial {
    const char *path; /* the caller's; it must last until the file is closed */
    char *temporary;  /* NULL unless the file is open */
    int descriptor;
} cp_partial;

CP_BEGIN_C
/* Creates a new file beside `path`, for reading and writing through `descriptor`. Returns the status of `error`. */
CP_API int cp_partial_open(cp_partial *file, const char *path, cp_error *error);
/* Closes the file and gives it its name, after waiting for the disk if `sync`. If `error` holds a failure or gets one,
 * it removes the file, and an older one of that name stays. Does nothing to a file that is not open. */
CP_API int cp_partial_close(cp_partial *file, bool sync, cp_error *error);
/* Records that the file cannot be written, for the reason that this errno value gives. */
CP_API int cp_partial_fail(const cp_partial *file, int failure, cp_error *error);

/* The end of a path from the last dot of its file's name on, or from its end if there is none. */
CP_API const char *cp_path_extension(const char *path);
/* Whether both paths lead to one file that exists. */
CP_API bool cp_same_file(const char *first, const char *second);
/* In `setup`: if `path` is one of the files that the job reads, blames the module's `key` and returns CP_BAD_JOB. */
CP_API int cp_refuse_overwriting(cp_context *context, const char *key, const char *path);
CP_END_C

#endif
