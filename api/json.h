/* Jansson, for the report, the benchmark and the trace. Its calls take NULL, so a failure shows once, in json_finish.
 */
#ifndef API_JSON_H
#define API_JSON_H

#include <calopipe/calopipe.h>
#include <calopipe/tools.h>
#include <jansson.h>

enum { JSON_STYLE = JSON_REAL_PRECISION(10) };

/* A string, without the bytes that are not UTF-8. */
json_t *json_text(const char *text);
json_t *json_times(cp_times times);
/* An object with the members about the back end. */
json_t *json_backend(const cp_report *report);
/* Adds the members of `more`, frees both, and returns the text. NULL on failure. */
const char *json_finish(json_t *object, json_t *more, cp_host_pool *pool, cp_error *error);

#endif
