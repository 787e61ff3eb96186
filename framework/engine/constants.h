/* Constants: what modules build in `setup` and `prepare`, and what they share by key. */
#ifndef ENGINE_CONSTANTS_H
#define ENGINE_CONSTANTS_H

#include "engine/chain.h"
#include "engine/device.h"

#include <pthread.h>

/* sharing.c */

/* The shared values of a detector, or of one of its conditions intervals. */
typedef struct constant_store {
    run_interval interval;
    pthread_mutex_t lock;
    struct shared_value *values;
    struct prepared_states *prepared; /* by the current run, or NULL */
    struct constant_store *next;
} constant_store;

/* NULL on failure. */
constant_store *store_new(run_interval interval, cp_error *error);
/* Frees the values that nothing has asked for since the last call. */
void store_sweep(constant_store *store);
void store_free(constant_store *store);
uint64_t store_bytes(const constant_store *store);
void holding_free(holding *held);

/* constants.c */

/* The modules' states for one conditions interval. */
typedef struct prepared_states {
    uint64_t serial; /* no other ever has it */
    atomic_uint users;
    const void **states; /* [modules] */
    holding *kept;       /* [modules] */
    cp_host_pool pool;
} prepared_states;

/* What a run asks of its modules. */
typedef struct constants_order {
    job_chain *chain;
    const device *device;
    uint32_t threads;
    bool without_consumers;
    bool kernels_only; /* leaves out every module that might open a file or call a library */
} constants_order;

/* Calls every `setup`, several at once. */
int constants_set_up(const constants_order *order, cp_error *error);
/* The states for a run, prepared if need be, with one more user. One thread at a time calls this. */
int constants_for(const constants_order *order, run_interval interval, prepared_states **states, cp_error *error);
/* The host memory of what `setup` and `prepare` have made. */
uint64_t constants_bytes(const job_chain *chain);
/* At the end of a run: frees all prepared states, and the shared values that it did not use. */
void constants_release(const job_chain *chain);

#endif
