/* Job files, as far as filled parameters and the resolved job. */
#include "job.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    job_config *config;
    cp_error error = {CP_OK, ""};
    if (stays_in_folder(data, size)) {
        config_parse("job.ini", (const char *)data, size, &config, &error);
        check_job(config, &error);
    }
    return 0;
}
