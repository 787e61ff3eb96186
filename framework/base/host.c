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

/* The first number of a file over its second, if it has one. Infinity for "max", -1 or no file. */
static double read_ratio(const char *folder, const char *name) {
    char path[3 * PATH_MAX], text[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return HUGE_VAL;
    const bool read = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    const double limit = strtod(text, &rest), period = strtod(rest, NULL);
    return !read || limit <= 0 ? HUGE_VAL : period > 0 ? limit / period : limit;
}

/* The group of a line "4:cpu,cpuacct:/group", if the line lists that controller. */
static char *group_of(const char *line, const char *controller) {
    const char *name = strchr(line, ':');
    char *group = name ? strchr(name + 1, ':') : NULL;
    for (size_t length; group && name < group; name += length + 1) {
        length = strcspn(name + 1, ",:");
        if (length == strlen(controller) && strncmp(name + 1, controller, length) == 0)
            return group + 1;
    }
    return NULL;
}

double cgroup_limit(const char *membership, const char *root, const char *controller, const char *name,
                    const char *per) {
    char line[PATH_MAX], folder[2 * PATH_MAX];
    double limit = HUGE_VAL;
    FILE *file = fopen(membership, "re");
    if (!file)
        return limit;
    while (fgets(line, sizeof line, file)) {
        char *group = group_of(line, controller);
        for (char *end = group ? strchr(group, '\n') : NULL; end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", root, controller, group);
            const double divisor = per ? read_ratio(folder, per) : 1;
            limit = isinf(divisor) ? limit : fmin(limit, read_ratio(folder, name) / divisor);
        }
    }
    fclose(file);
    return limit;
}

static double own_limit(const char *controller, const char *name, const char *per) {
    return cgroup_limit("/proc/self/cgroup", "/sys/fs/cgroup", controller, name, per);
}

uint32_t host_processors(void) {
    cpu_set_t set;
    const long allowed = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
    const double quota =
        fmin(own_limit("", "cpu.max", NULL), own_limit("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"));
    return (uint32_t)fmax(1, fmin((double)allowed, ceil(quota)));
}

uint64_t host_memory(void) {
    const double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)fmin(physical,
                          fmin(own_limit("", "memory.max", NULL), own_limit("memory", "memory.limit_in_bytes", NULL)));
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
