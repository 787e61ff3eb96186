/* Which of its source's events a job takes. Start from CP_ALL_EVENTS. */
#ifndef CALOPIPE_SELECTION_H
#define CALOPIPE_SELECTION_H

#include <calopipe/base.h>

typedef struct cp_selection {
    uint64_t skip, events;  /* passes over the first `skip` events, and takes at most `events` of the rest */
    uint64_t shard, shards; /* of those, takes one of `shards` contiguous parts, counted from 0 */
    bool only;              /* of those, takes only the events with the next two numbers */
    uint64_t only_run, only_number;
    bool resume; /* goes on after the complete parts of the outputs */
    bool force;  /* outputs may replace files that no earlier run of the job wrote */
} cp_selection;

#define CP_ALL_EVENTS \
    { 0, UINT64_MAX, 0, 1, false, 0, 0, false, false }

#endif
