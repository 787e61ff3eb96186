/* No bytes make the LZ4 filter's framing read or write outside its buffers. */
/* Sources: files/filters.c */
#include "files/filters.h"
#include "fuzz.h"

#include <stdlib.h>

enum { LZ4_FILTER = 32004 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const size_t bytes = size > 7 && data[7] ? data[7] : 1; /* as the chunk states, so that many get past that check */
    char *chunk = malloc(bytes);
    REQUIRE(chunk);
    find_codec(LZ4_FILTER)->decode(data, size, chunk, bytes);
    free(chunk);
    return 0;
}
