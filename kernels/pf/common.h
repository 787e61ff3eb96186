/* What the particle-flow modules share: their tables, their view of the detector, and a cluster's kinematics. */
#ifndef CP_PF_COMMON_H
#define CP_PF_COMMON_H

#include <calopipe/by_sampling.h>
#include <calopipe/clusters.h>
#include <calopipe/links.h>
#include <calopipe/math.h>
#include <calopipe/scan.h>
#include <calopipe/sort.h>

/* Ascending in `cell`. */
#define PF_HITS_COLUMNS(X)                                    \
    X(uint32_t, cell, 1, CP_CELL_INDEX, "", "geometry index") \
    X(float, energy, 1, 0, "MeV", "at least hit_threshold")   \
    X(uint8_t, seed, 1, 0, "", "1 for a seed, else 0")
CP_TABLE(pf_hits, PF_HITS_COLUMNS)

/* Ascending in `seed_cell`. */
#define PF_CLUSTERS_COLUMNS(X)          \
    CP_CLUSTERS_COLUMNS(X)              \
    X(float, x, 1, 0, "mm", "position") \
    X(float, y, 1, 0, "mm", "position") \
    X(float, z, 1, 0, "mm", "position") \
    X(float, depth, 1, 0, "", "depth number")
CP_TABLE(pf_clusters, PF_CLUSTERS_COLUMNS)

/* The words of a `..._neighbours` parameter. */
#define PF_NEIGHBOURS "sides corners"

/* Below this sum of weights, a cluster stands at its seed. */
#define PF_LEAST_WEIGHT 1e-9

/* The geometry, at the addresses where kernels read it. */
typedef struct pf_detector {
    const uint8_t *sampling;
    const float *x, *y, *z, *eta, *phi;
} pf_detector;

static inline const float *pf_upload_column(cp_context *context, const cp_geometry *geometry, const float *column) {
    return (const float *)cp_upload(context, column, geometry->cells * sizeof *column);
}

static inline pf_detector pf_upload_detector(cp_context *context, const cp_geometry *geometry) {
    const pf_detector detector = {(const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells),
                                  pf_upload_column(context, geometry, geometry->x),
                                  pf_upload_column(context, geometry, geometry->y),
                                  pf_upload_column(context, geometry, geometry->z),
                                  pf_upload_column(context, geometry, geometry->eta),
                                  pf_upload_column(context, geometry, geometry->phi)};
    return detector;
}

/* In `setup`: the links of `neighbours`, a choice from PF_NEIGHBOURS. Returns CP_OK, or fails the callback. */
static inline int pf_make_links(cp_context *context, uint32_t neighbours, cp_links *links) {
    const cp_link_choice choice = {(uint32_t)(neighbours ? CP_2D_LINKS : CP_SIDE_LINKS), NULL, false};
    return cp_make_links(context, choice, links);
}

/* How many cells of an ascending list are below `cell`. No branch depends on the cells. */
CP_DEVICE uint32_t pf_cells_below(const uint32_t *cells, uint32_t count, uint32_t cell) {
    uint32_t low = 0;
    for (; count > 1; count -= count / 2)
        low += cells[low + count / 2] < cell ? count / 2 : 0;
    return low + (count && cells[low] < cell);
}

/* The place of a cell in an ascending list, or CP_NONE. */
CP_DEVICE uint32_t pf_search(const uint32_t *cells, uint32_t count, uint32_t cell) {
    const uint32_t place = pf_cells_below(cells, count, cell);
    return place < count && cells[place] == cell ? place : CP_NONE;
}

typedef struct pf_point {
    double x, y, z;
} pf_point;

typedef struct pf_direction {
    double eta, phi;
} pf_direction;

/* As seen from the origin. A point on the beam axis gets a large but finite eta. */
CP_DEVICE pf_direction pf_direction_of(pf_point point) {
    const double across = cp_max(cp_sqrt(point.x * point.x + point.y * point.y), 1e-30);
    const pf_direction direction = {cp_asinh(point.z / across), cp_atan2(point.y, point.x)};
    return direction;
}

/* Writes a cluster's energy and position, and returns whether they are finite. */
CP_DEVICE bool pf_set_kinematics(pf_clusters clusters, uint32_t row, float energy, pf_point position) {
    const pf_direction direction = pf_direction_of(position);
    clusters.energy[row] = energy;
    clusters.et[row] = (float)((double)energy / cp_cosh(direction.eta));
    clusters.eta[row] = (float)direction.eta;
    clusters.phi[row] = (float)direction.phi;
    clusters.x[row] = (float)position.x;
    clusters.y[row] = (float)position.y;
    clusters.z[row] = (float)position.z;
    return cp_finitef(energy) && cp_finite(direction.eta);
}

#endif
