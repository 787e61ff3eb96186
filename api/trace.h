/* The timeline of cp_job_trace, in Chrome's JSON: a track for each worker and for each stream. */
#ifndef API_TRACE_H
#define API_TRACE_H

#include "api/job.h"

void trace_begin(const job_session *session);
void trace_batch(const job_session *session, const batch_slot *slot);
void trace_end(const job_session *session);

#endif
