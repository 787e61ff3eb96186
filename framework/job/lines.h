/* Cuts a job file's text into statements: a section's heading, or a key with its whole value. */
#ifndef JOB_LINES_H
#define JOB_LINES_H

#include <calopipe/base.h>

typedef struct line_reader {
    char *rest;      /* what has not been cut yet, or NULL at the end */
    char *ahead;     /* the next line that is not blank, or NULL */
    size_t indent;   /* of that line */
    uint32_t number; /* of that line */
} line_reader;

/* Starts on `text`, which the cutting changes. */
line_reader lines_start(char *text);
/* The next statement, on one line without comments or outer blanks, and the line that it starts on; or NULL. */
char *lines_next(line_reader *lines, uint32_t *number);

/* The length of the name that starts `text`. */
size_t name_length(const char *text);

#endif
