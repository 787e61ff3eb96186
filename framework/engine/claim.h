/* One call of a source's `claim`. */
#ifndef ENGINE_CLAIM_H
#define ENGINE_CLAIM_H

#include "engine/run.h"

typedef struct claim {
    batch_slot *slot;
    uint64_t batch, limit;    /* the events that the job asks for, or 0; and the most that can be taken now */
    uint32_t *rows, *largest; /* by extent: of the offered event, and of the batch with it */
    const char *from;
    run_interval interval;
    bool closed, passed_over;
} claim;

#endif
