/* The command's signal handlers. The library has none. */
#ifndef CP_CLI_SIGNALS_H
#define CP_CLI_SIGNALS_H

#include <calopipe/calopipe.h>

/* From now on SIGINT and SIGTERM stop this job, or none for NULL, and a crash in a module names it. */
void cp_watch_signals(cp_job *job);
/* The signal that stopped the job, or 0. */
int cp_caught_signal(void);

#endif
