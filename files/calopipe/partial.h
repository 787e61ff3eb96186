/* An output file that gets its name only when it is complete, and its lock. One thread at a time uses each. */
#ifndef CALOPIPE_PARTIAL_H
#define CALOPIPE_PARTIAL_H

#include <calopipe/error.h>

#include <sys/stat.h>

typedef struct cp_partial {
    const char *path; /* the caller's; it must last until the file is closed */
    char *temporary;  /* NULL unless the file is open */
    int descriptor;
} cp_partial;

typedef struct cp_lock {
    char *path; /* of the lock file; NULL unless the lock is held */
    int descriptor;
} cp_lock;

CP_BEGIN_C
/* Keeps other writers off `path` and its parts, or fails if one is at work. Removes the partial files of writers that
 * were killed on this machine. */
CP_API int cp_lock_output(cp_lock *lock, const char *path, cp_error *error);
/* Does nothing to a lock that is not held. */
CP_API void cp_unlock_output(cp_lock *lock);
/* What a writer asks unless it has --force. Fails with CP_BAD_JOB if a file at `path` is write-protected, or holds data
 * and the caller has an `objection`, such as "it is no report". That is NULL for an earlier output of the caller's. */
CP_API int cp_check_replacing(const char *path, const char *objection, cp_error *error);

/* Creates a new file beside `path`, for reading and writing through `descriptor`. Returns the status of `error`. */
CP_API int cp_partial_open(cp_partial *file, const char *path, cp_error *error);
/* Closes the file and gives it its name, and the mode of an older file of that name, after waiting for the disk if
 * `sync`. If `error` holds a failure or gets one, it removes the file, and the older one stays. Does nothing to a file
 * that is not open. */
CP_API int cp_partial_close(cp_partial *file, bool sync, cp_error *error);
/* Records that the file cannot be written, for the reason that this errno value gives. */
CP_API int cp_partial_fail(const cp_partial *file, int failure, cp_error *error);

/* The end of a path from the last dot of its file's name on, or from its end if there is none. */
CP_API const char *cp_path_extension(const char *path);
/* Whether both paths lead to one file that exists. */
CP_API bool cp_same_file(const char *first, const char *second);
/* Whether the file at `path`, or the open one if that is NULL, has been replaced or written since `then`. */
CP_API bool cp_has_changed(const char *path, int descriptor, const struct stat *then);
/* In `setup`: if `path` is one of the files that the job reads, blames the module's `key` and returns CP_BAD_JOB. */
CP_API int cp_refuse_overwriting(cp_context *context, const char *key, const char *path);
CP_END_C

#endif
