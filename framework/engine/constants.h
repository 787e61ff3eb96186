/* The modules' states for one conditions interval, with the tables and uploads that they point to. */
#ifndef CP_CORE_CONSTANTS_H
#define CP_CORE_CONSTANTS_H

#include "engine/job.h"

typedef struct cp_constants {
    cp_interval interval;
    uint64_t serial; /* no other interval of the job ever has it */
    atomic_uint users;
    void **states;  /* [steps] */
    cp_pool *pools; /* [steps] */
    cp_pool pool;
    pthread_mutex_t lock;
    struct cp_loaded_table *tables;
    struct cp_upload *uploads;
    struct cp_constants *next;
} cp_constants;

/* The constants for a run, prepared if need be, with one more user. One thread at a time calls this. */
int cp_constants_for(cp_job *job, uint32_t run, cp_constants **constants, cp_error *error);
/* Frees those of all intervals, and what `setup` uploaded. */
void cp_constants_free_all(cp_job *job);

#endif
