/* The nearest valid name, for messages about a name that is not.
 *
 *     cp_suggestion nearest = {.wanted = name};
 *     for (...) cp_suggest(&nearest, valid[i]);
 *     cp_error_set(error, CP_BAD_JOB, "there is no \"%s\"%s", name, cp_suggestion_text(&nearest));
 */
#ifndef CP_JOB_SUGGEST_H
#define CP_JOB_SUGGEST_H

#include <calopipe/base.h>

typedef struct cp_suggestion {
    const char *wanted;
    uint32_t offered, distance;
    char best[160], all[400], text[600];
} cp_suggestion;

/* Offers one valid name, which need not outlive the call. */
void cp_suggest(cp_suggestion *suggestion, const char *name);
/* `; did you mean "NAME"?` if one is near, else `; the choices are A, B, C`, or "" if none was offered. */
const char *cp_suggestion_text(cp_suggestion *suggestion);

#endif
