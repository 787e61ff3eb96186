/* The syntax of values: quotes, words and truth values. */
#ifndef CP_JOB_TEXT_H
#define CP_JOB_TEXT_H

#include "job/config.h"

#include <stdio.h>

#define CP_BLANKS " \t"

/* If `text` starts with a quote that closes, what follows that; else NULL. A doubled quote does not close. */
const char *cp_skip_quoted(const char *text);
/* The value without its quotes, if they enclose all of it. NULL on failure. */
const char *cp_unquote(cp_config *config, const char *value, cp_error *error);
/* A value that reads as `text`. NULL on failure. */
const char *cp_quote(cp_config *config, const char *text, cp_error *error);
/* Splits a setting's value at the `separators` outside quotes. A comma before a blank always separates. */
int cp_split_words(cp_config *config, const cp_config_section *section, const cp_setting *setting,
                   const char *separators, cp_words *words, cp_error *error);
/* Splits a list of names at blanks and commas. Quotes around the whole list are dropped, so one name with a blank in
 * it needs a comma after its quotes. */
int cp_split_names(cp_config *config, const cp_config_section *section, const cp_setting *setting, cp_words *names,
                   cp_error *error);
/* A value that cp_split_words splits into these words. NULL on failure. */
const char *cp_join_words(cp_config *config, cp_words words, cp_error *error);
/* Reads the setting as true or false, in any of their usual spellings. */
int cp_read_bool(cp_config *config, const cp_config_section *section, const cp_setting *setting, bool *value,
                 cp_error *error);

/* Text that is put together with stdio. */
typedef struct cp_memo {
    FILE *out;
    char *text;
    size_t length;
} cp_memo;

int cp_memo_open(cp_memo *memo, cp_error *error);
/* Closes the stream, and returns the text as the config's. NULL if this or anything before it failed. */
char *cp_memo_close(cp_memo *memo, cp_config *config, cp_error *error);

#endif
