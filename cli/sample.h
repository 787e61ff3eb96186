/* A benchmark's events: read once, with the results that they gave, and copied into batches that the loop replays. */
#ifndef CP_CLI_SAMPLE_H
#define CP_CLI_SAMPLE_H

#include "engine/loop.h"

typedef struct cp_sample_event {
    cp_input input;
    uint64_t rows_digest, digest;
} cp_sample_event;

typedef struct cp_sample_batch {
    cp_input input; /* first, so that a slot's input leads back here */
    const cp_sample_event **events;
} cp_sample_batch;

/* All zeros, but for `job`, is an empty sample. Failures go to the job's error. */
typedef struct cp_sample {
    cp_job *job;
    cp_sample_event *events;
    size_t count, room;
    uint64_t input_bytes, output_bytes; /* of all events: what the source fills, and what consumers read beside it */
    cp_sample_batch *batches;
    size_t batch_count;
    cp_pool pool; /* of the batches */
} cp_sample;

/* Runs the job's first events one at a time, and keeps those that are good. */
int cp_sample_record(cp_sample *sample);
/* Replaces the batches by enough new ones to exceed the caches. They have `wanted` events, or for 0 the default. */
int cp_sample_make_batches(cp_sample *sample, uint64_t wanted);
/* Copies the batches' inputs to the card. */
int cp_sample_make_resident(cp_sample *sample);
/* Fails the slot unless its events have their recorded row counts, and a share of them their recorded bits. */
void cp_sample_verify(cp_slot *slot);
void cp_sample_free(cp_sample *sample);

#endif
