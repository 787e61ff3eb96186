/* Any text is refused, or gives a provenance that prints as a text which gives the same one. */
/* Sources: api/output_record.c api/output_compare.c files/provenance.c */
#include "api/output.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cp_host_pool pool = {0};
    cp_error error = {0};
    cp_provenance first, second;
    const char *text = cp_pool_print(&pool, &error, "shards 1\n%.*s", (int)size, size ? (const char *)data : "");
    if (cp_parse_provenance(text, &pool, &first, &error) == CP_OK) {
        const char *printed = cp_print_provenance(&first, &pool, &error);
        REQUIRE(cp_parse_provenance(printed, &pool, &second, &error) == CP_OK);
        REQUIRE(strcmp(printed, cp_print_provenance(&second, &pool, &error)) == 0);
        REQUIRE(cp_place_piece("a", &first).job == cp_place_piece("a", &second).job);
        const char *value = cp_recorded_setting(&first, "file");
        REQUIRE(!value || (value >= first.job && value <= first.job + strlen(first.job)));
    }
    cp_pool_free(&pool);
    return 0;
}
