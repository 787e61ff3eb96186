/* Any bytes give the same events and the same outcome as a file and as a pipe, and are either all used or refused. */
/* Sources: files/partial.c */
#include "../../plugins/raw_input/reader.c" /* NOLINT(bugprone-suspicious-include): a plugin exports nothing */
#include "fuzz.h"
#include <limits.h>
#include <sys/mman.h>

enum { RECORD_BYTES = 3 };

/* Returns the bytes that whole events took up. */
static size_t read_events(int descriptor, int writer, const uint8_t *data, size_t size) {
    char path[32];
    const char *const paths[] = {path};
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    struct stat status;
    REQUIRE(fstat(descriptor, &status) == 0);
    raw_reader reader = {
        .paths = {paths, 1}, .statuses = &status, .record_bytes = RECORD_BYTES, .most_records = PIPE_BUF};
    raw_event *event;
    cp_error error = {0};
    REQUIRE(open_next(&reader, &error) == CP_OK);
    REQUIRE(write(writer, data, size) == (ssize_t)size && close(writer) == 0);
    REQUIRE(fstat(descriptor, &status) == 0); /* a file has its size only now */
    size_t used = 0;
    raw_outcome outcome;
    while ((outcome = raw_next_event(&reader, raw_milliseconds() + 10000, &event, &error)) == RAW_EVENT) {
        uint8_t records[PIPE_BUF];
        used += sizeof(raw_header);
        REQUIRE(used + body_bytes(event) <= size && raw_copy_records(event, records, &error) == CP_OK);
        REQUIRE(memcmp(records, data + used, body_bytes(event)) == 0);
        used += body_bytes(event);
        raw_free_event(event);
    }
    REQUIRE(used == size ? outcome == RAW_END : outcome == RAW_FAILED && strstr(error.text, "byte "));
    raw_close_reader(&reader);
    close(descriptor);
    return used;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2];
    if (!size || size > PIPE_BUF) /* only a file may be empty */
        return 0;
    const int file = memfd_create("stream", 0);
    REQUIRE(file >= 0 && pipe(ends) == 0);
    REQUIRE(read_events(file, dup(file), data, size) == read_events(ends[0], ends[1], data, size));
    return 0;
}
