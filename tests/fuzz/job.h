/* For the fuzzers of jobs: a module with every kind of parameter, and what must hold for any job. */
#ifndef CP_TESTS_FUZZ_JOB_H
#define CP_TESTS_FUZZ_JOB_H

#include "../unit/every_param.h"
#include "fuzz.h"
#include "job/params.h"

/* Without a slash or a variable of the user's, no path or pattern leads out of the fuzzer's own folder. */
static inline bool stays_in_folder(const uint8_t *data, size_t size) {
    clearenv();
    setenv("V", "a \"b\" ; ${V}", 1);
    return !memchr(data, '/', size);
}

static inline const char *resolve(cp_config *config, settings *state, cp_error *error) {
    for (cp_config_section *section = config->sections; section; section = section->next)
        if (section->enabled && cp_params_fill(config, section, params, ports, &geometry, state, error))
            return NULL;
    return cp_config_resolved(config, error);
}

/* A job is refused with a reason, or else its resolved form gives the same settings. This frees the config. */
static inline void check_job(cp_config *config, cp_error *error) {
    settings state = {.label = "", .file = ""}, again = state;
    const char *resolved = error->status ? NULL : resolve(config, &state, error);
    REQUIRE(resolved ? error->status == CP_OK : error->status == CP_BAD_JOB && error->text[0]);
    if (resolved) {
        cp_config *second;
        REQUIRE(cp_config_parse("resolved.ini", resolved, strlen(resolved), &second, error) == CP_OK);
        const char *twice = resolve(second, &again, error);
        REQUIRE(twice && strcmp(twice, resolved) == 0);
        REQUIRE(strcmp(state.label, again.label) == 0 && strcmp(state.file, again.file) == 0);
        REQUIRE(state.cut == again.cut && state.count == again.count && state.names.count == again.names.count);
        cp_config_free(second);
    }
    cp_config_free(config);
}

#endif
