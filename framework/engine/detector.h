/* A geometry and conditions, from wherever they came. They outlast chains, and so do the constants made from them. */
#ifndef ENGINE_DETECTOR_H
#define ENGINE_DETECTOR_H

#include <calopipe/detector.h>
#include <calopipe/tools.h>

/* The runs, both included, over which no conditions table changes. */
typedef struct run_interval {
    uint32_t first_run, last_run;
} run_interval;

typedef struct detector {
    const cp_geometry *geometry; /* or NULL */

    /* Any thread may call these. Names are those of cp_has_conditions, and `read` puts the table into `pool`. */
    void *user;
    bool (*has)(void *user, const char *name);
    int (*interval)(void *user, uint32_t run, run_interval *interval, cp_error *error);
    int (*read)(void *user, const char *name, uint32_t run, cp_type type, cp_host_pool *pool, cp_conditions *table,
                cp_error *error);

    /* The engine's, and NULL at first: what `setup` shared, and what `prepare` shared, the latest interval first. */
    struct constant_store *lasting, *intervals;
} detector;

/* Frees the constants. No run is using them, and their device is still open. */
void detector_forget(detector *place);

#endif
