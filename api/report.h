/* The parts of a report that a run and a benchmark share. They lie in the session's `report_pool`. */
#ifndef API_REPORT_H
#define API_REPORT_H

#include "api/job.h"

/* The back end, the counts and the times so far. */
cp_report report_so_far(job_session *session, cp_error *error);

#endif
