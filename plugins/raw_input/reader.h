/* Cuts files and pipes into events, without ever waiting for longer than it is told to. */
#ifndef RAW_INPUT_READER_H
#define RAW_INPUT_READER_H

#include "raw/stream.h"
#include <calopipe/error.h>
#include <calopipe/param.h>
#include <sys/stat.h>

/* The records of a pipe's event are in `bytes`. Those of a file's event stay in the file, at `offset`. */
typedef struct raw_event {
    struct raw_event *next; /* for whoever holds the event */
    raw_header header;
    uint64_t position, offset;
    const char *path;
    const struct stat *status;
    uint8_t *bytes;
} raw_event;

/* Starts zeroed, but for the first four fields. */
typedef struct raw_reader {
    cp_words paths;
    const struct stat *statuses; /* of each path when the job began; a regular file must stay so */
    uint32_t record_bytes;
    uint32_t most_records; /* in an event from a pipe */

    uint32_t opened; /* paths so far */
    bool is_open, is_file;
    int descriptor;
    uint64_t offset; /* of the event that is being read */
    uint64_t position;
    uint64_t origin; /* a digest of the first event, if that came through a pipe */
    raw_event *event;
    uint64_t received, room; /* the event's bytes so far, with its header; and the size of its `bytes` */
} raw_reader;

typedef enum raw_outcome { RAW_EVENT, RAW_WAITING, RAW_END, RAW_FAILED } raw_outcome;

/* Goes on reading until an event is complete, which then belongs to the caller, or raw_milliseconds passes `deadline`.
 */
raw_outcome raw_next_event(raw_reader *reader, int64_t deadline, raw_event **event, cp_error *error);
/* Copies an event's records. Any thread may call it. */
int raw_copy_records(const raw_event *event, uint8_t *to, cp_error *error);
/* Takes NULL too. */
void raw_free_event(raw_event *event);
void raw_close_reader(raw_reader *reader);

int64_t raw_milliseconds(void);

#endif
