/* Numbers with units. Without a unit, the C library is the reference. */
#include "fuzz.h"

#include <calopipe/param.h>
#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const units[] = {"", "MeV", "GeV", "mm", "ns", "rad", "B", "mm^2"};
    char *text = fuzz_text(data, size);
    for (size_t i = 0; i < CP_LENGTH(units); i++) {
        cp_quantity number;
        const char *end = cp_parse_quantity(text, units[i], &number);
        if (!end)
            continue;
        REQUIRE(end > text && end <= text + strlen(text) && isfinite(number.value));
        REQUIRE(!number.whole || fabs((double)number.magnitude - fabs(number.value)) <= 1e-15 * fabs(number.value));
        char *reference_end;
        const double reference = strtod(text, &reference_end);
        REQUIRE(number.has_unit || reference_end != end || reference == number.value);
    }
    free(text);
    return 0;
}
