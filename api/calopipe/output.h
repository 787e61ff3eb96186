/* Joining the shards and parts of an output. */
#ifndef CALOPIPE_OUTPUT_H
#define CALOPIPE_OUTPUT_H

#include <calopipe/event_file.h>

typedef struct cp_merge_options {
    const char *format; /* the name or path of the module that wrote the pieces; NULL to search the plugin path */
    bool force;         /* replace any file, and not only an earlier merge */
    /* May be NULL. Is told each file that the merge makes for itself, for a signal handler to remove. */
    void (*uses)(const char *temporary);
} cp_merge_options;

CP_BEGIN_C

/* Joins all the shards and parts of one job's output, given in any order and ending with NULL, into the file that the
 * whole job would have written. `*events` gets the number of events in it. */
CP_API int cp_merge(const char *output, const char *const *pieces, const cp_merge_options *options, uint64_t *events,
                    cp_error *error);

CP_END_C

#endif
