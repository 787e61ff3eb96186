/* The ABI rule, and the checks of a descriptor that the compiler cannot make. */
#ifndef JOB_DESCRIPTOR_H
#define JOB_DESCRIPTOR_H

#include "job/config.h"

/* Checks what a plugin exports, which may be NULL, and copies it to the zeroed `module`, so that the fields which an
 * older plugin lacks are zero. The sentence of a failure goes after the file's name. */
int descriptor_copy(const cp_module *exported, bool cuda, cp_module *module, cp_error *error);

key_use descriptor_key_use(const cp_module *module, const cp_param *param);

static inline bool only_consumes(const cp_module *module) {
    return !module->claim && !module->produce;
}
/* Whether a descriptor's list, with spaces between its words, has this one. NULL has none. */
bool lists_word(const char *keys, const char *key);

#endif
