/* Runs independent tasks on a few threads that last for one call. */
#ifndef CP_IO_TASKS_H
#define CP_IO_TASKS_H

#include "core/error.h"

typedef int (*cp_task)(void *shared, uint64_t index, cp_error *error);

/* Calls `task` for each index below `count`, on up to `threads` threads (0: one for each processor), the caller's among
 * them. After a failure no further task starts, and the failure of the lowest index is the one reported. */
int cp_run_tasks(cp_task task, void *shared, uint64_t count, uint32_t threads, cp_error *error);

#endif
