/* One topological cluster, laid out for the fit.
 *
 * Its hits are in ascending order of cell, in tiles of eight; a hit's place in that order is its slot. A pair is a seed
 * and a tile that its shower can ever reach. The fit visits only those, by seed and by tile.
 */
#ifndef CP_PF_COMPONENT_H
#define CP_PF_COMPONENT_H

#include <pf/boxes.h>
#include <pf/common.h>

/* Squared distances from a shower's centre, in units of shower_sigma. Beyond the first a hit is a member only if no
 * other cluster competes for it, and beyond the second the shower counts as 0. */
#define PF_MEMBER_DISTANCE 100.0f
#define PF_LAST_DISTANCE 160.0f

/* Lanes after the last hit repeat its cell, and are not open. */
typedef struct pf_tile {
    float x[PF_LANES], y[PF_LANES], z[PF_LANES], energy[PF_LANES];
    float least_total[PF_LANES]; /* the showers must add up to more than this; infinite for a seed or an empty lane */
    float inverse[PF_LANES];     /* 1 / that sum, or 0 if it is too small */
    float position_threshold[PF_LANES];
    uint32_t cell[PF_LANES];
    /* Only for the depth correction: */
    float axis_x[PF_LANES], axis_y[PF_LANES], axis_z[PF_LANES], radius[PF_LANES], t0[PF_LANES];
} pf_tile;

/* The centre is an offset from the seed, which keeps single precision as good far from the origin as near it. */
typedef struct __attribute__((aligned(16))) pf_shower {
    float seed_x, seed_y, seed_z, energy;
    float dx, dy, dz;
    uint32_t slot; /* of the seed */
} pf_shower;

typedef struct pf_seed {
    pf_shower shower[2];        /* iterations take turns; when the fit is over, the first is final */
    pf_point position[2];       /* likewise */
    uint32_t first_near, nears; /* the slots of its position_neighbours */
    float reach;                /* the distance from the seed beyond which its shower is always 0 */
    float weight;               /* of the seed itself in the centre */
    uint32_t component, cluster;
} pf_seed;

/* Where a component's parts are among the event's. */
typedef struct pf_extent {
    uint32_t first_hit, hits, first_seed, seeds, first_tile, first_word;
} pf_extent;

/* A pair as its tile lists it. As a 64-bit key it orders by one of the two, and they ascend together. */
typedef struct __attribute__((aligned(8), may_alias)) pf_visit {
    uint32_t seed, pair;
} pf_visit;

typedef struct pf_component {
    uint32_t hits, seeds, tiles;
    pf_tile *tile;
    pf_seed *seed;
    uint32_t *first_pair;  /* by seed, and one more; a seed's pairs ascend in their tile */
    uint32_t *first_visit; /* by tile, and one more; a tile's visits ascend in their seed */
    pf_node *nodes;        /* a tree of the tiles, if it is searched */
    /* The event's: */
    uint32_t *pair_tile;
    float *height; /* [pairs][PF_LANES]; see pf_kept_height */
    pf_visit *visit;
    uint32_t *near;
} pf_component;

/* All that a tile takes from the geometry, side by side. The axis and `t0` are only for the depth correction. */
typedef struct __attribute__((aligned(16))) pf_cell {
    float x, y, z, radius, axis_x, axis_y, axis_z, t0;
} pf_cell;

/* The parameters of the fit. */
typedef struct pf_model {
    const pf_cell *cells;
    const uint8_t *sampling;
    cp_links position_neighbours;
    const float *depth, *position_threshold, *energy_scale; /* by sampling */
    uint32_t max_iterations;
    bool depth_correction;
    float sigma, per_sigma_squared, min_fraction, log_weight_offset;
    float heavy_share; /* a member with less than this share of the seed's energy has no weight in the position */
    float radiation_length;
    double stopping_tolerance;
} pf_model;

CP_DEVICE uint32_t pf_cell_at(const pf_component *component, uint32_t slot) {
    return component->tile[slot / PF_LANES].cell[slot % PF_LANES];
}

/* The squared distance from a shower's centre, in mm^2, of a point that is given from its seed. */
CP_DEVICE float pf_from_centre(const pf_shower *shower, float x, float y, float z) {
    x -= shower->dx;
    y -= shower->dy;
    z -= shower->dz;
    return x * x + y * y + z * z;
}

/* The same of a hit. */
CP_DEVICE float pf_distance(const pf_shower *shower, const pf_tile *tile, uint32_t lane) {
    return pf_from_centre(shower, tile->x[lane] - shower->seed_x, tile->y[lane] - shower->seed_y,
                          tile->z[lane] - shower->seed_z);
}

/* Fills one lane. Clusters can compete for it only if it is `open`. */
CP_DEVICE void pf_load_hit(const pf_model *model, pf_tile *tile, uint32_t lane, uint32_t cell, float energy,
                           bool open) {
    const uint32_t sampling = model->sampling[cell];
    const pf_cell place = model->cells[cell];
    tile->cell[lane] = cell;
    tile->x[lane] = place.x;
    tile->y[lane] = place.y;
    tile->z[lane] = place.z;
    tile->energy[lane] = energy;
    tile->least_total[lane] = open ? 1e-20f * model->energy_scale[sampling] : CP_INFINITYF;
    tile->inverse[lane] = 0;
    tile->position_threshold[lane] = model->position_threshold[sampling];
    if (!model->depth_correction)
        return;
    tile->axis_x[lane] = place.axis_x;
    tile->axis_y[lane] = place.axis_y;
    tile->axis_z[lane] = place.axis_z;
    tile->radius[lane] = place.radius;
    tile->t0[lane] = place.t0;
}

#endif
