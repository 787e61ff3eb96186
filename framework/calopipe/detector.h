/* The job's geometry and conditions. Both are read-only host memory that the framework owns; see cp_upload. */
#ifndef CALOPIPE_DETECTOR_H
#define CALOPIPE_DETECTOR_H

#include <calopipe/base.h>

enum {
    CP_LINK_PHI_DOWN,
    CP_LINK_PHI_UP,
    CP_LINK_ETA_DOWN,
    CP_LINK_ETA_UP,
    CP_LINK_CORNER,
    CP_LINK_LAYER_IN,
    CP_LINK_LAYER_OUT,
    CP_LINK_SUBDET_IN,
    CP_LINK_SUBDET_OUT,
    CP_LINK_CALO_IN,
    CP_LINK_CALO_OUT,
    CP_LINK_KINDS
};

/* Checked on loading: ids are unique, positions finite (eta may be infinite), and samplings and links in range.
 * Links are directed. None leads to its own cell, and none is there twice with one kind. Later releases may add
 * fields at the end. */
typedef struct cp_geometry {
    uint32_t cells, samplings;
    const char *hash;
    const uint64_t *id;
    const uint8_t *sampling;
    const float *x, *y, *z, *eta, *phi;
    const float *volume, *deta, *dphi, *dr, *dx, *dy, *dz, *axis_x, *axis_y, *axis_z; /* each NULL if absent */
    const char *const *sampling_name, *const *calorimeter;                            /* [samplings] */
    const uint32_t *link_offsets;                                                     /* [cells + 1] */
    const uint32_t *link_cell;
    const uint8_t *link_kind;
} cp_geometry;

/* Whether a cell has the links of the one before it, each moved on by one cell, as along a row of a grid. */
static inline bool cp_links_repeat(const cp_geometry *geometry, uint32_t cell) {
    const uint32_t first = geometry->link_offsets[cell], count = geometry->link_offsets[cell + 1] - first;
    if (cell == 0 || first - geometry->link_offsets[cell - 1] != count)
        return false;
    for (uint32_t link = first; link < first + count; link++)
        if (geometry->link_cell[link] != geometry->link_cell[link - count] + 1 ||
            geometry->link_kind[link] != geometry->link_kind[link - count] ||
            geometry->link_cell[link] >= geometry->cells)
            return false;
    return true;
}

/* One interval of a conditions table: [rows][width] numbers. */
typedef struct cp_conditions {
    const void *data;
    uint32_t rows, width;
} cp_conditions;

CP_BEGIN_C
/* Any callback. Lasts as long as the job. If the job names no geometry, this fails the callback and returns NULL. */
CP_API const cp_geometry *cp_get_geometry(cp_context *context);

/* Any callback. Whether the job names a geometry. */
CP_API bool cp_has_geometry(cp_context *context);

/* Any callback. Whether a conditions file of the job has the table. The name "noise" is /cells/noise, which has a row
 * for each cell; "group/name" is /group/name, which may have any number of rows. */
CP_API bool cp_has_conditions(cp_context *context, const char *name);

/* In `prepare`: the table for this interval, converted to `type`. It lasts as long as the interval's state.
 * Returns CP_OK, or fails the callback with the file and the cause. */
CP_API int cp_get_conditions(cp_context *context, const char *name, cp_type type, cp_conditions *table);
CP_END_C

#endif
