#include "base/host.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

double cp_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double read_limit(const char *path) {
    char text[64] = "", *rest;
    FILE *file = fopen(path, "re");
    if (!file)
        return HUGE_VAL;
    const bool read = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    const double limit = strtod(text, &rest), period = strtod(rest, NULL);
    return !read || limit <= 0 ? HUGE_VAL : period > 0 ? limit / period : limit;
}

double cgroup_limit(const char *membership, const char *root, const char *controller, const char *name) {
    char line[PATH_MAX], path[2 * PATH_MAX], tag[64];
    double limit = HUGE_VAL;
    FILE *file = fopen(membership, "re");
    if (!file)
        return limit;
    const int length = snprintf(tag, sizeof tag, ":%s:", controller);
    while (fgets(line, sizeof line, file)) {
        char *group = strstr(line, tag);
        if (!group)
            continue;
        group += length;
        for (char *end = strchr(group, '\n'); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(path, sizeof path, "%s/%s%s/%s", root, controller, group, name);
            limit = fmin(limit, read_limit(path));
        }
    }
    fclose(file);
    return limit;
}

static double own_limit(const char *controller, const char *name) {
    return cgroup_limit("/proc/self/cgroup", "/sys/fs/cgroup", controller, name);
}

uint32_t host_processors(void) {
    cpu_set_t set;
    const long allowed = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
    return (uint32_t)fmax(1, fmin((double)allowed, ceil(own_limit("", "cpu.max"))));
}

uint64_t host_memory(void) {
    const double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)fmin(physical, fmin(own_limit("", "memory.max"), own_limit("memory", "memory.limit_in_bytes")));
}

host_manners host_set_aside(void) {
    host_manners manners = {.locale = uselocale(newlocale(LC_ALL_MASK, "C", NULL))}; /* "C" takes no memory */
    fegetenv(&manners.floats);
    fesetenv(FE_DFL_ENV);
    return manners;
}

void host_restore(const host_manners *manners) {
    fesetenv(&manners->floats);
    uselocale(manners->locale);
}

void lock_briefly(pthread_mutex_t *mutex) {
    enum { TRIES = 1000 };
    for (int i = 0; i < TRIES; i++) {
        if (pthread_mutex_trylock(mutex) == 0)
            return;
        spin_once();
    }
    pthread_mutex_lock(mutex);
}
