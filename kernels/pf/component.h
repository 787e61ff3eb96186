/* One topological cluster, laid out for the fit.
 *
 * Its hits are in ascending order of cell, in tiles of eight; a hit's place in that order is its slot. A bit matrix,
 * kept both ways round, says which tiles each seed's shower can ever reach. The fit visits only those pairs.
 */
#ifndef CP_PF_COMPONENT_H
#define CP_PF_COMPONENT_H

#include <pf/common.h>
#include <pf/lanes.h>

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
    pf_shower shower[2]; /* iterations take turns; when the fit is over, the first defines the fractions */
    pf_point position[2];
    uint32_t first_near, nears; /* the slots of its position_neighbours */
    float reach;                /* squared distance from the seed, beyond which its shower is always 0 */
    uint32_t component, cluster;
} pf_seed;

/* Where a component's parts are among the event's. */
typedef struct pf_extent {
    uint32_t first_hit, hits, first_seed, seeds, first_tile, first_word;
} pf_extent;

typedef struct pf_component {
    uint32_t hits, seeds, tiles;
    uint32_t tile_words, seed_words; /* in a row of tiles_of_seed, and in one of seeds_of_tile */
    pf_tile *tile;
    pf_seed *seed;
    uint32_t *tiles_of_seed, *seeds_of_tile;
    uint32_t *near; /* the event's */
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

CP_DEVICE uint32_t pf_tiles(uint32_t hits) {
    return (hits + PF_LANES - 1) / PF_LANES;
}

CP_DEVICE uint32_t pf_words(uint32_t bits) {
    return (bits + 31) / 32;
}

CP_DEVICE uint64_t pf_matrix_words(uint32_t hits, uint32_t seeds) {
    return (uint64_t)seeds * pf_words(pf_tiles(hits)) + (uint64_t)pf_tiles(hits) * pf_words(seeds);
}

CP_DEVICE const uint32_t *pf_tiles_of(const pf_component *component, uint32_t seed) {
    return component->tiles_of_seed + (size_t)seed * component->tile_words;
}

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

/* The slot of a cell, or CP_NONE if it is not in the component. */
CP_DEVICE uint32_t pf_slot_of(const pf_component *component, uint32_t cell) {
    uint32_t low = 0;
    for (uint32_t left = component->hits; left > 1; left -= left / 2)
        low += pf_cell_at(component, low + left / 2) <= cell ? left / 2 : 0;
    return pf_cell_at(component, low) == cell ? low : CP_NONE;
}

/* Lists a seed's position_neighbours, in the order of the links. Its centre is a mean over those and itself, so it can
 * never be farther from the seed than they are: that bounds the shower's reach for the whole fit. */
CP_DEVICE void pf_list_neighbours(cp_team alone, const pf_model *model, const pf_component *component, pf_seed *seed) {
    const uint32_t cell = pf_cell_at(component, seed->shower[0].slot);
    uint32_t *near = component->near + seed->first_near, count = 0;
    float farthest = 0;
    CP_FOR_LINKS (alone, model->position_neighbours, cell, neighbour) {
        const uint32_t slot = pf_slot_of(component, neighbour);
        bool fresh = slot != CP_NONE;
        for (uint32_t i = 0; i < count; i++)
            fresh = fresh && near[i] != slot; /* two kinds of link may lead to one cell */
        if (!fresh)
            continue;
        near[count++] = slot;
        farthest = cp_maxf(farthest, pf_distance(seed->shower, &component->tile[slot / PF_LANES], slot % PF_LANES));
    }
    const float reach = 1.001f * (cp_sqrtf(PF_LAST_DISTANCE) * model->sigma + cp_sqrtf(farthest));
    seed->nears = count;
    seed->reach = reach * reach;
}

/* One word of a seed's row of tiles_of_seed. */
CP_DEVICE uint32_t pf_reached_tiles(const pf_component *component, const pf_seed *seed, uint32_t word) {
    const pf_shower start = seed->shower[0];
    uint32_t bits = 0;
    for (uint32_t bit = 0; bit < 32 && 32 * word + bit < component->tiles; bit++) {
        uint32_t reached = 0;
        for (uint32_t lane = 0; lane < PF_LANES; lane++)
            reached |= pf_distance(&start, &component->tile[32 * word + bit], lane) <= seed->reach;
        bits |= reached << bit;
    }
    return bits;
}

/* One word of a tile's row of seeds_of_tile. */
CP_DEVICE uint32_t pf_reaching_seeds(const pf_component *component, uint32_t tile, uint32_t word) {
    uint32_t bits = 0;
    for (uint32_t bit = 0; bit < 32 && 32 * word + bit < component->seeds; bit++)
        bits |= (pf_tiles_of(component, 32 * word + bit)[tile / 32] >> tile % 32 & 1) << bit;
    return bits;
}

/* A team fills the lists and the matrix, once the tiles and the first showers are visible. It ends with a barrier. */
CP_DEVICE void pf_find_reach(cp_team team, const pf_model *model, const pf_component *component) {
    if (component->seeds > 1) {
        CP_FOR_RANKS (team, k, component->seeds)
            pf_list_neighbours(cp_split(team, 1), model, component, &component->seed[k]);
        cp_barrier(team);
    }
    CP_FOR_RANKS (team, i, component->seeds * component->tile_words) {
        const uint32_t k = i % component->seeds, word = i / component->seeds;
        component->tiles_of_seed[k * component->tile_words + word] =
            pf_reached_tiles(component, &component->seed[k], word);
    }
    cp_barrier(team);
    CP_FOR_RANKS (team, i, component->tiles * component->seed_words)
        component->seeds_of_tile[i] =
            pf_reaching_seeds(component, i / component->seed_words, i % component->seed_words);
    cp_barrier(team);
}

#endif
