/* Scans: a job is rewritten into one that holds a copy, NAME@POINT, of every section that the scanned keys affect.
 *
 * Call cp_scan_add for each axis, wire the job so that its sections get their links, call cp_scan_expand, and wire it
 * again. The result is an ordinary job. Each point has a `tally` section, point@POINT, which records its settings.
 */
#ifndef CP_JOB_SCAN_H
#define CP_JOB_SCAN_H

#include "job/config.h"

enum { CP_MAX_SCAN_POINTS = 1000, CP_MAX_SCAN_AXES = 16 };

typedef struct cp_scan_axis {
    cp_config_section *section;
    const char *key;
    cp_words values;
} cp_scan_axis;

/* Starts as all zeros. The last axis varies fastest. */
typedef struct cp_scan_grid {
    cp_scan_axis axes[CP_MAX_SCAN_AXES];
    uint32_t axis_count, points;
} cp_scan_grid;

/* Takes SECTION.KEY=VALUE,VALUE,... and sets the key to its first value. */
int cp_scan_add(cp_config *config, cp_scan_grid *scan, const char *assignment, cp_error *error);
/* An axis's value at a point. */
const char *cp_scan_value(const cp_scan_grid *scan, uint32_t axis, uint32_t point);
/* Refuses an axis that a rewritten job could not vary. The job has been wired. */
int cp_scan_check(const cp_config *config, const cp_scan_grid *scan, cp_error *error);
/* Checks the axes, and rewrites the wired job. */
int cp_scan_expand(cp_config *config, const cp_scan_grid *scan, cp_error *error);

#endif
