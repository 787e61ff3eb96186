/* A benchmark's events: read once, with the results that they gave, and copied into batches that the loop replays. */
#ifndef API_SAMPLE_H
#define API_SAMPLE_H

#include "engine/run.h"

typedef struct sample_event {
    batch_input input;
    uint64_t rows_digest, digest;
} sample_event;

typedef struct sample_batch {
    batch_input input; /* first, so that what a slot replays leads back here */
    const sample_event **events;
} sample_batch;

/* All zeros, but for `run` and `error`, is an empty sample. */
typedef struct event_sample {
    job_run *run;
    cp_error *error;
    sample_event *events;
    size_t count, room;
    uint64_t input_bytes, output_bytes; /* of all events: what the source fills, and what consumers read beside it */
    sample_batch *batches;
    size_t batch_count;
    cp_host_pool pool; /* of the batches */
} event_sample;

/* Runs the job's first events one at a time, and keeps those that are good. */
int sample_record(event_sample *sample);
/* Replaces the batches by enough new ones to exceed the caches. They have `wanted` events, or for 0 the default. */
int sample_make_batches(event_sample *sample, uint64_t wanted);
/* Copies the batches' inputs to the device, where their results then stay too. */
int sample_make_resident(event_sample *sample);
/* Fails the slot unless its events have their recorded row counts, and a share of them their recorded bits. */
void sample_verify(void *user, batch_slot *slot);
void sample_free(event_sample *sample);

#endif
