/* The syntax of values: quotes, words and truth values. */
#ifndef JOB_TEXT_H
#define JOB_TEXT_H

#include "job/config.h"

#include <stdio.h>

#define BLANKS " \t"

/* If `text` starts with a quote that closes, what follows that; else NULL. A doubled quote does not close. */
const char *skip_quoted(const char *text);
/* The value without its quotes, if they enclose all of it. NULL on failure. */
const char *unquote(job_config *config, const char *value, cp_error *error);
/* A value that reads as `text`. NULL on failure. */
const char *quote(job_config *config, const char *text, cp_error *error);
/* Splits a setting's value at the `separators` outside quotes. A comma before a blank always separates. */
int split_words(job_config *config, const job_section *section, const job_setting *setting, const char *separators,
                cp_words *words, cp_error *error);
/* Splits a list of names at blanks and commas. Quotes around the whole list are dropped, so one name with a blank in
 * it needs a comma after its quotes. */
int split_names(job_config *config, const job_section *section, const job_setting *setting, cp_words *names,
                cp_error *error);
/* A value that split_words splits into these words. NULL on failure. */
const char *join_words(job_config *config, cp_words words, cp_error *error);
/* Reads the setting as true or false, in any of their usual spellings. */
int read_bool(job_config *config, const job_section *section, const job_setting *setting, bool *value, cp_error *error);

/* Text that is put together with stdio. */
typedef struct text_memo {
    FILE *out;
    char *text;
    size_t length;
} text_memo;

int memo_open(text_memo *memo, cp_error *error);
/* Closes the stream, and returns the text as the config's. NULL if this or anything before it failed. */
char *memo_close(text_memo *memo, job_config *config, cp_error *error);

#endif
