/* What this machine offers the process: a clock, processors and memory. */
#ifndef CP_CORE_HOST_H
#define CP_CORE_HOST_H

#include <calopipe/tools.h>

/* The processors of the affinity mask, or the cgroup's quota if that is less. */
uint32_t cp_host_processors(void);
/* The bytes of physical memory, or the cgroup's limit if that is less. */
uint64_t cp_host_memory(void);

/* The least limit that the file `name` sets along the process's cgroup path, or infinity. `membership` is a file like
 * /proc/self/cgroup, `root` where the hierarchies are mounted, and `controller` "" for version 2. A file of two numbers
 * gives their ratio. */
double cp_cgroup_limit(const char *membership, const char *root, const char *controller, const char *name);

#endif
