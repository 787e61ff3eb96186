/* The event loop. */
#ifndef CP_CORE_LOOP_H
#define CP_CORE_LOOP_H

#include "engine/slot.h"

/* One run of the loop. Zero gives what `calopipe run` does by default, and every hook may be NULL. */
typedef struct cp_pass {
    uint64_t batch; /* instead of job.batch */
    bool serial;    /* one batch at a time, on the calling thread */
    bool time_all;  /* a GPU times every batch, instead of a sample */
    bool time_none;
    void *user;
    /* One call at a time: gives filled inputs in place of the source's, and NULL at the end. */
    const cp_input *(*replay)(void *user);
    /* On several threads at once, when a batch is settled. It may fail the slot. */
    void (*inspect)(void *user, cp_slot *slot);
    /* One call at a time and in order, after the consumers. It may fail the slot. */
    void (*committed)(void *user, cp_slot *slot);
} cp_pass;

/* Runs the events from the job's position to its end. The calling thread is one of the workers. */
int cp_run_pass(cp_job *job, const cp_pass *pass);
/* cp_job_run, with hooks. */
int cp_job_run_with(cp_job *job, const cp_pass *pass);

#endif
