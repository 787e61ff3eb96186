/* Cuts a job file's text into statements: a section's heading, or a key with its whole value. */
#ifndef CP_JOB_LINES_H
#define CP_JOB_LINES_H

#include <calopipe/base.h>

typedef struct cp_lines {
    char *rest;      /* what has not been cut yet, or NULL at the end */
    char *ahead;     /* the next line that is not blank, or NULL */
    size_t indent;   /* of that line */
    uint32_t number; /* of that line */
} cp_lines;

/* Starts on `text`, which the cutting changes. */
cp_lines cp_lines_start(char *text);
/* The next statement, on one line without comments or outer blanks, and the line that it starts on; or NULL. */
char *cp_lines_next(cp_lines *lines, uint32_t *number);

/* The length of the name that starts `text`. */
size_t cp_name_length(const char *text);

#endif
