/* Events from a program, and results for it. A source and a consumer stand for it in the chain. */
#ifndef API_EXCHANGE_H
#define API_EXCHANGE_H

#include "api/job.h"

/* Copying less than this is quicker than waking a thread for it. */
enum { FILL_BYTES = 512 << 10 };

/* One call's events; the `user` of its ticket. */
typedef struct request {
    const cp_events *events;
    bool one_by_one; /* `events` has an entry for each event */
    cp_location location;
    bool wants_tables;
    struct result *_Atomic pieces; /* one from each batch, in any order */
} request;

extern const cp_module feed_module, keep_module;

/* feed.c: refuses events that do not suit the fed tables. */
int check_events(const own_table *fed, const cp_events *events, cp_error *error);

/* keep.c: joins the request's pieces into a result, or frees them if `joined` is NULL or `error` holds a failure. */
int join_pieces(const job_session *session, request *asked, cp_events **joined, cp_error *error);
/* Fails for the first event of the pieces that was left out. */
int refuse_skipped(const request *asked, cp_error *error);

/* The first of a slot's tickets that has the event at that position. */
static inline run_ticket *ticket_at(run_ticket *ticket, uint64_t position) {
    while (ticket->end <= position)
        ticket = ticket->next;
    return ticket;
}

#endif
