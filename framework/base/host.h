/* What this machine offers the process: a clock, processors and memory. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include <calopipe/tools.h>

#include <fenv.h>
#include <locale.h>
#include <pthread.h>

/* The processors of the affinity mask, or the cgroup's quota if that is less. */
uint32_t host_processors(void);
/* The bytes of physical memory, or the cgroup's limit if that is less. */
uint64_t host_memory(void);

/* The least limit that the file `name` sets along the process's cgroup path, or infinity. `membership` is a file like
 * /proc/self/cgroup, `root` where the hierarchies are mounted, and `controller` "" for version 2. A file of two numbers
 * gives their ratio. Unless it is NULL, `per` names a file beside it whose number divides the limit. */
double cgroup_limit(const char *membership, const char *root, const char *controller, const char *name,
                    const char *per);

/* Locks a mutex that is held only briefly. It spins first, as going to sleep can cost a hundred times the wait. */
void lock_briefly(pthread_mutex_t *mutex);

static inline void spin_once(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* A host program may trap floating-point exceptions, round otherwise or write a decimal comma. Each thread sets that
 * aside while it works for the library. */
typedef struct host_manners {
    fenv_t floats;
    locale_t locale;
} host_manners;

host_manners host_set_aside(void);
void host_restore(const host_manners *manners);
/* Sets them aside until the end of the block. */
#define IN_OWN_MANNERS const host_manners manners __attribute__((cleanup(host_restore), unused)) = host_set_aside()

#endif
