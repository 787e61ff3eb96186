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

static inline const char *resolve(job_config *config, settings *state, cp_error *error) {
    for (job_section *section = config->sections; section; section = section->next)
        if (section->enabled && params_fill(config, section, params, ports, &geometry, state, error))
            return NULL;
    return config_resolved(config, RESOLVED_WHOLE, error);
}

/* A job is refused with a reason, or else its resolved form gives the same settings. This frees the config. */
static inline void check_job(job_config *config, cp_error *error) {
    settings state = {.label = "", .file = ""}, again = state;
    const char *resolved = error->status ? NULL : resolve(config, &state, error);
    REQUIRE(resolved ? error->status == CP_OK : error->status == CP_BAD_JOB && error->text[0]);
    if (resolved) {
        job_config *second;
        REQUIRE(config_parse("resolved.ini", resolved, strlen(resolved), &second, error) == CP_OK);
        const char *twice = resolve(second, &again, error);
        REQUIRE(twice && strcmp(twice, resolved) == 0);
        REQUIRE(strcmp(state.label, again.label) == 0 && strcmp(state.file, again.file) == 0);
        REQUIRE(state.cut == again.cut && state.count == again.count && state.names.count == again.names.count);
        config_free(second);
    }
    config_free(config);
}

#endif
