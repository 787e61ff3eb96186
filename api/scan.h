/* Scans: a job is rewritten into one that holds a copy, NAME@POINT, of every section that the scanned keys affect.
 *
 * Call scan_add for each axis, wire the job, and call scan_expand. The result is an ordinary job. Each point has a
 * `tally` section, point@POINT, which records its settings.
 */
#ifndef API_SCAN_H
#define API_SCAN_H

#include "engine/chain.h"

enum { MAX_SCAN_POINTS = 1000, MAX_SCAN_AXES = 16 };

typedef struct scan_axis {
    job_section *section;
    const char *key;
    cp_words values;
} scan_axis;

/* Starts as all zeros. The last axis varies fastest. */
typedef struct scan_grid {
    scan_axis axes[MAX_SCAN_AXES];
    uint32_t axis_count, points;
} scan_grid;

/* Takes SECTION.KEY=VALUE,VALUE,... and sets the key to its first value. */
int scan_add(job_config *config, scan_grid *scan, const char *assignment, cp_error *error);
/* An axis's value at a point. */
const char *scan_value(const scan_grid *scan, uint32_t axis, uint32_t point);
/* Refuses an axis that a rewritten job could not vary. */
int scan_check(const job_chain *chain, const scan_grid *scan, cp_error *error);
/* Checks the axes, and rewrites the chain's config. */
int scan_expand(const job_chain *chain, const scan_grid *scan, cp_error *error);

/* The module of an enabled section. */
static inline const chain_module *module_of(const job_chain *chain, const job_section *section) {
    EACH_MODULE (module, chain)
        if (module->section == section)
            return module;
    return NULL;
}

#endif
