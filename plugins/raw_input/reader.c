#include "reader.h"

#include <calopipe/partial.h>
#include <calopipe/tools.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_ROOM = 4 << 20, PIPE_SIZE = 1 << 20 };

int64_t raw_milliseconds(void) {
    return (int64_t)(cp_now() * 1000);
}

static uint64_t body_bytes(const raw_event *event) {
    return (uint64_t)event->header.records * event->header.record_bytes;
}

static const char *current_name(const raw_reader *reader) {
    const char *const path = reader->paths.word[reader->opened - 1];
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static const struct stat *current_status(const raw_reader *reader) {
    return &reader->statuses[reader->opened - 1];
}

static int cannot_read(const char *name, const char *cause, cp_error *error) {
    return cp_error_set(error, CP_ERROR, "%s: cannot read it: %s", name, cause);
}

/* The events have been counted, so a change would lose some or mix up two files. */
static int check_unchanged(int descriptor, const char *name, const struct stat *then, cp_error *error) {
    if (cp_has_changed(NULL, descriptor, then))
        return cp_error_set(error, CP_ERROR, "%s: it has changed since the job began", name);
    return error->status;
}

/* O_NONBLOCK keeps a named pipe without a writer from blocking here, where nothing could stop the job. */
static int open_next(raw_reader *reader, cp_error *error) {
    const char *const path = reader->paths.word[reader->opened++];
    struct stat status;
    reader->descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    reader->is_open = reader->descriptor >= 0;
    if (!reader->is_open || fstat(reader->descriptor, &status) != 0)
        return cannot_read(current_name(reader), strerror(errno), error);
    if (isatty(reader->descriptor))
        return cannot_read(current_name(reader), "it is a terminal, not a stream of events", error);
    if (S_ISFIFO(status.st_mode))
        fcntl(reader->descriptor, F_SETPIPE_SZ, PIPE_SIZE); /* faster if granted */
    reader->is_file = S_ISREG(current_status(reader)->st_mode);
    reader->offset = 0;
    return CP_OK;
}

static int check_header(const raw_reader *reader, cp_error *error) {
    const raw_header *const header = &reader->event->header;
    if (memcmp(header->magic, RAW_MAGIC, sizeof header->magic) != 0)
        return cp_error_set(
            error, CP_ERROR, "%s: byte %" PRIu64 ": expected an event header, which starts with \"" RAW_MAGIC "\"; %s",
            current_name(reader), reader->offset,
            reader->offset ? "the event before it may have a wrong record count" : "this is no raw stream");
    if (header->record_bytes != reader->record_bytes)
        return cp_error_set(error, CP_ERROR,
                            "%s: byte %" PRIu64 ": the event has records of %u bytes, but the job's \"record\" has %u",
                            current_name(reader), reader->offset, header->record_bytes, reader->record_bytes);
    if (header->records >= CP_MAX_ROWS)
        return cp_error_set(error, CP_ERROR,
                            "%s: byte %" PRIu64 ": the event claims %u records, and must have under %u",
                            current_name(reader), reader->offset, header->records, CP_MAX_ROWS);
    if (!reader->is_file && header->records > reader->most_records) /* a file's size tells, and it is not buffered */
        return cp_error_set(error, CP_ERROR,
                            "%s: byte %" PRIu64 ": the event claims %u records, and \"max_records\" is %u; raise that "
                            "unless the stream is damaged",
                            current_name(reader), reader->offset, header->records, reader->most_records);
    return CP_OK;
}

/* At the end of an input, which is fine only between events. */
static int close_current(raw_reader *reader, cp_error *error) {
    const raw_event *const event = reader->event;
    const uint64_t end = reader->offset + reader->received;
    if (reader->is_file)
        check_unchanged(reader->descriptor, current_name(reader), current_status(reader), error);
    close(reader->descriptor);
    reader->is_open = false;
    if (reader->received >= sizeof(raw_header))
        return cp_error_set(error, CP_ERROR,
                            "%s: it is truncated at byte %" PRIu64 ": event %u:%" PRIu64 " lacks %" PRIu64
                            " of its %" PRIu64 " bytes of records",
                            current_name(reader), end, event->header.run, event->header.number,
                            sizeof(raw_header) + body_bytes(event) - reader->received, body_bytes(event));
    if (reader->received)
        return cp_error_set(error, CP_ERROR, "%s: it is truncated at byte %" PRIu64 ", within an event header",
                            current_name(reader), end);
    if (!end && !reader->is_file)
        return cp_error_set(error, CP_ERROR,
                            "%s: it ended before its first byte; the program that feeds it may have failed",
                            current_name(reader));
    return error->status;
}

/* Memory grows with what has arrived, so a header that claims too much takes none. */
static bool make_room(raw_reader *reader) {
    const uint64_t wanted = reader->room ? 2 * reader->room : FIRST_ROOM, all = body_bytes(reader->event);
    reader->room = wanted < all ? wanted : all;
    uint8_t *const bytes = realloc(reader->event->bytes, reader->room);
    if (bytes)
        reader->event->bytes = bytes;
    return bytes;
}

/* Takes more of the event, and returns as read() does. A file's records are only stepped over. */
static ssize_t take_bytes(raw_reader *reader) {
    const uint64_t at = reader->offset + reader->received;
    if (reader->received < sizeof(raw_header)) {
        char *const to = (char *)&reader->event->header + reader->received;
        const size_t wanted = sizeof(raw_header) - reader->received;
        return reader->is_file ? pread(reader->descriptor, to, wanted, (off_t)at)
                               : read(reader->descriptor, to, wanted);
    }
    const uint64_t have = reader->received - sizeof(raw_header), wanted = body_bytes(reader->event) - have;
    if (reader->is_file) {
        const uint64_t size = (uint64_t)current_status(reader)->st_size, left = size > at ? size - at : 0;
        return (ssize_t)(left < wanted ? left : wanted);
    }
    if (have == reader->room && !make_room(reader))
        return -1;
    return read(reader->descriptor, reader->event->bytes + have, reader->room - have);
}

static int advance(raw_reader *reader, cp_error *error) {
    const ssize_t taken = take_bytes(reader);
    if (taken < 0)
        return errno == EAGAIN || errno == EINTR ? CP_OK : cannot_read(current_name(reader), strerror(errno), error);
    if (taken == 0)
        return close_current(reader, error);
    reader->received += (uint64_t)taken;
    return reader->received == sizeof(raw_header) ? check_header(reader, error) : CP_OK;
}

static bool readable_by(const raw_reader *reader, int64_t deadline) {
    if (reader->is_file)
        return true;
    const int64_t wait = deadline - raw_milliseconds();
    struct pollfd input = {reader->descriptor, POLLIN, 0};
    return wait >= 0 && poll(&input, 1, (int)wait) > 0;
}

static raw_event *hand_over(raw_reader *reader) {
    raw_event *const event = reader->event;
    if (!reader->position && !reader->is_file)
        reader->origin = cp_digest(cp_digest(0, &event->header, sizeof event->header), event->bytes, body_bytes(event));
    event->position = reader->position++;
    event->offset = reader->offset + sizeof(raw_header);
    event->path = current_name(reader);
    event->status = current_status(reader);
    reader->offset += reader->received;
    reader->received = reader->room = 0;
    reader->event = NULL;
    return event;
}

raw_outcome raw_next_event(raw_reader *reader, int64_t deadline, raw_event **event, cp_error *error) {
    if (!reader->event && !(reader->event = calloc(1, sizeof *reader->event))) {
        cp_error_set(error, CP_ERROR, "there is not enough memory for another event");
        return RAW_FAILED;
    }
    while (reader->received != sizeof(raw_header) + body_bytes(reader->event)) {
        if (!reader->is_open && reader->opened == reader->paths.count)
            return RAW_END;
        if (!reader->is_open && open_next(reader, error))
            return RAW_FAILED;
        if (!readable_by(reader, deadline))
            return RAW_WAITING;
        if (advance(reader, error))
            return RAW_FAILED;
    }
    *event = hand_over(reader);
    return RAW_EVENT;
}

int raw_copy_records(const raw_event *event, uint8_t *to, cp_error *error) {
    const uint64_t size = body_bytes(event);
    if (event->bytes)
        memcpy(to, event->bytes, size);
    if (event->bytes || size == 0)
        return CP_OK;
    const int descriptor = open(event->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot_read(event->path, strerror(errno), error);
    for (uint64_t done = 0; done < size && !error->status;) {
        const ssize_t taken = pread(descriptor, to + done, size - done, (off_t)(event->offset + done));
        if (taken > 0)
            done += (uint64_t)taken;
        else if (taken == 0 || errno != EINTR)
            cannot_read(event->path, taken ? strerror(errno) : "it has become shorter", error);
    }
    check_unchanged(descriptor, event->path, event->status, error);
    close(descriptor);
    return error->status;
}

void raw_free_event(raw_event *event) {
    if (event)
        free(event->bytes);
    free(event);
}

void raw_close_reader(raw_reader *reader) {
    if (reader->is_open)
        close(reader->descriptor);
    raw_free_event(reader->event);
}
