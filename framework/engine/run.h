/* A run: a chain at work on a device. It has the position in the source, the slots and the counts.
 *
 * Work comes as tickets, each for the next so many events. Any number of threads may bring tickets at once; they work
 * on each other's batches, and a batch may hold the events of several.
 */
#ifndef ENGINE_RUN_H
#define ENGINE_RUN_H

#include "engine/settings.h"
#include "engine/slot.h"

#include <calopipe/selection.h>

typedef struct run_ticket {
    uint64_t count; /* UINT64_MAX for all that are left */
    void *user;
    cp_error *error;
    result_place results;

    /* The loop's. */
    uint64_t first, end; /* positions in the source */
    bool queued;         /* some of its events are in no batch yet */
    uint32_t open;       /* its batches in flight */
    uint32_t helper_count, most_helpers;
    struct worker *helpers;
    struct run_ticket *_Atomic next;
} run_ticket;

/* How the loop goes. It may be changed while no ticket is open. All zeros is the default, and hooks may be NULL. */
typedef struct run_style {
    uint64_t batch; /* instead of job.batch */
    bool serial;    /* one batch at a time, on the calling thread */
    bool time_all, time_none;
    size_t fill_bytes; /* the least input that is worth a thread of its own */
    void *user;
    /* One call at a time: gives filled inputs in place of the source's, and NULL at the end. */
    const batch_input *(*replay)(void *user);
    /* On several threads at once, when a batch is settled. It may fail the slot. */
    void (*inspect)(void *user, batch_slot *slot);
    /* One call at a time and in order, after the consumers. It may fail the slot. */
    void (*committed)(void *user, batch_slot *slot);
} run_style;

/* The time that a kernel or a callback took, over the batches in which it was measured. */
typedef struct part_timing {
    const char *name;
    double seconds;
    uint64_t calls, events, batches, last_batch;
    bool cold; /* from the first batch, in which a GPU loads the code */
    struct part_timing *next;
} part_timing;

/* Only the thread that commits changes these. */
typedef struct run_counts {
    uint64_t events, skipped, batches, reruns;
    uint32_t largest_batch;
    uint64_t plan_bytes, largest_plan_bytes; /* for each event: in the last batch, and in any */
    part_timing **timings;                   /* for each module, and then for the copies */
} run_counts;

/* Only the thread that claims changes these. Positions are in the source. */
typedef struct run_cursor {
    uint64_t position;
    uint64_t claimed; /* events of the job, with those that resuming passed over */
    uint64_t widest;  /* the most events that have waited at once, rounded up */
    bool *absent;     /* [columns], in the last batch */
    uint64_t variant; /* counts the changes of `absent` */
} run_cursor;

/* loop.c's, under its lock. */
typedef struct run_queue {
    pthread_mutex_t lock;
    run_ticket *first, *last;
    uint64_t issued; /* the position after the last ticket */
    struct worker *idle;
    uint32_t spinning, lone_callers; /* the second counts the open tickets of one event */
    uint32_t usable_slots;           /* fewer than all while the memory limit holds no more */
    uint64_t claimed, committed;     /* batches */
    bool claiming, committing;
    cp_error failure; /* after which no ticket succeeds */
} run_queue;

typedef struct job_run {
    /* The caller sets these in a zeroed run. */
    job_chain *chain;
    const device *device;
    const job_settings *settings;
    cp_selection selection;
    bool without_consumers;
    bool forgiving; /* a bad event is always left out, and one that cannot start fails only its ticket */
    run_style style;

    plan_terms terms;
    uint64_t begin, end; /* of the selected events that are left to do; `end` is UINT64_MAX if it is not known */
    bool counted;        /* the source said how many they are */
    uint64_t resumed;
    planner planner;
    batch_slot *slots, *spare;
    pthread_mutex_t spare_lock;
    run_cursor cursor;
    run_queue queue;
    run_counts counts;
    cp_host_pool pool;
} job_run;

plan_terms terms_for(const job_chain *chain, const device *where, const job_settings *settings);

/* Asks the source for its events, and sets `begin` and `end`. */
int run_select(job_run *run, cp_error *error);
/* Sets the modules up, and passes over the events that their outputs have already. */
int run_open(job_run *run, cp_error *error);
/* Frees the slots and the constants, and keeps the counts. No ticket is open. */
void run_stop(job_run *run);
/* Frees the rest, and leaves the run zeroed. */
void run_close(job_run *run);

/* loop.c: returns when the ticket's events are packed, and for the only open ticket when they are committed. */
int run_events(job_run *run, run_ticket *ticket);

#endif
