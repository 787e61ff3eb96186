/* The ABI rule, and the checks of a descriptor that the compiler cannot make. */
#ifndef CP_JOB_DESCRIPTOR_H
#define CP_JOB_DESCRIPTOR_H

#include <calopipe/error.h>

#include <calopipe/module.h>

/* Checks what a plugin exports, which may be NULL, and copies it to the zeroed `module`, so that the fields which an
 * older plugin lacks are zero. The sentence of a failure goes after the file's name. */
int cp_descriptor_copy(const cp_module *exported, bool cuda, cp_module *module, cp_error *error);

#endif
