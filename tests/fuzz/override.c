/* Overrides, with a zero byte between them. One that starts with "!" is an axis of a scan. */
/* Sources: api/scan_axes.c */
#include "api/scan.h"
#include "job.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char job[] = "[a]\ncut = 1\n[b]\nenabled = no\n";
    job_config *config;
    cp_error error = {CP_OK, ""};
    scan_grid scan = {.points = 0};
    if (!stays_in_folder(data, size) || config_parse("job.ini", job, strlen(job), &config, &error))
        return 0;
    for (size_t at = 0; at < size && !error.status;) {
        char *text = fuzz_text(data + at, size - at);
        if (*text != '!')
            config_override(config, text, &error);
        else if (scan_add(config, &scan, text + 1, &error) == CP_OK)
            REQUIRE(scan.points <= MAX_SCAN_POINTS && scan_value(&scan, 0, scan.points - 1));
        at += strlen(text) + 1;
        free(text);
    }
    check_job(config, &error);
    return 0;
}
