/* Toy showers. A particle flies straight through the samplings in its way, which are of one material, and leaves its
 * energy in spots: at depths from a gamma distribution, and at radii from 2 r R^2 / (r^2 + R^2)^2. */
#ifndef SIMULATE_SHOWER_H
#define SIMULATE_SHOWER_H

#include "particles.h"
#include "tally.h"
#include <calopipe/by_sampling.h>

enum { LEAST_SPOTS = 4, MOST_SPOTS = 20000 };

#define GEV 1000.0
#define CRITICAL_ENERGY 10.0 /* MeV */
#define IONISATION 4.0       /* MeV that a charged particle leaves in a radiation length */

typedef struct material {
    double radiation_length, interaction_length, moliere_radius, spot_energy;
    double em_stochastic, hadron_stochastic, constant;
    const double *em_signal, *hadron_signal; /* by sampling: what is seen of the energy */
} material;

typedef struct crossing {
    uint32_t cell;
    double distance; /* of the cell from the origin */
    double end;      /* the material passed when the particle leaves it */
} crossing;

/* A particle's way through the detector. */
typedef struct track {
    const float *direction;
    float across[2][3]; /* with the direction, an orthonormal basis */
    uint32_t count;
    crossing crossings[CP_MAX_SAMPLINGS];
} track;

/* One component of a shower. */
typedef struct cloud {
    double energy, start, shape, length, radius; /* nine tenths of the energy are within `radius` */
    const double *signal;
} cloud;

static inline double shorter_path(double path, const float *widths, uint32_t cell, double slope) {
    return widths && widths[cell] > 0 ? cp_min(path, (double)widths[cell] / cp_abs(slope)) : path;
}

/* The path through crossing `index`: from the cell's widths, or else the distance to the next sampling. */
static inline double crossing_path(const cp_geometry *geometry, const track *way, uint32_t index) {
    const uint32_t cell = way->crossings[index].cell;
    const double x = way->direction[0], y = way->direction[1], z = way->direction[2];
    double path = shorter_path(CP_INFINITY, geometry->dr, cell, cp_sqrt(x * x + y * y));
    path = shorter_path(path, geometry->dx, cell, x);
    path = shorter_path(path, geometry->dy, cell, y);
    path = shorter_path(path, geometry->dz, cell, z);
    if (cp_finite(path) || way->count == 1)
        return path;
    const uint32_t next = index + 1 < way->count ? index + 1 : index;
    return way->crossings[next].distance - way->crossings[next - 1].distance;
}

static inline void span_across(track *way) {
    const double x = way->direction[0], y = way->direction[1], z = way->direction[2];
    const double first[3] = {cp_abs(z) < 0.9 ? -y : z, cp_abs(z) < 0.9 ? x : 0, cp_abs(z) < 0.9 ? 0 : -x};
    const double second[3] = {y * first[2] - z * first[1], z * first[0] - x * first[2], x * first[1] - y * first[0]};
    normalise(first, way->across[0]);
    normalise(second, way->across[1]);
}

static inline void trace(const sky *view, const float *direction, track *way) {
    way->direction = direction;
    way->count = 0;
    span_across(way);
    for (uint32_t sampling = 0; sampling < view->geometry->samplings; sampling++) {
        crossing found = {sky_hit(view, sampling, direction), 0, 0};
        if (found.cell == CP_NONE)
            continue;
        float unit[3];
        found.distance = sky_locate(view, found.cell, unit);
        uint32_t place = way->count++;
        for (; place && way->crossings[place - 1].distance > found.distance; place--)
            way->crossings[place] = way->crossings[place - 1];
        way->crossings[place] = found;
    }
    for (uint32_t i = 0; i < way->count; i++)
        way->crossings[i].end = (i ? way->crossings[i - 1].end : 0) + crossing_path(view->geometry, way, i);
}

/* The cell of a spot in a direction. Past the edge of the sampling it is that of another, at the likest distance. */
static inline uint32_t spot_cell(const sky *view, const crossing *layer, const float *direction) {
    uint32_t best = sky_hit(view, view->geometry->sampling[layer->cell], direction);
    if (best != CP_NONE)
        return best;
    double least = CP_INFINITY;
    for (uint32_t sampling = 0; sampling < view->geometry->samplings; sampling++) {
        const uint32_t cell = sky_hit(view, sampling, direction);
        float unit[3];
        const double gap = cell == CP_NONE ? CP_INFINITY : cp_abs(sky_locate(view, cell, unit) - layer->distance);
        best = gap < least ? cell : best;
        least = cp_min(least, gap);
    }
    return best;
}

static inline void drop_spot(const sky *view, const track *way, const cloud *part, cp_random_block block, double energy,
                             tally *deposits) {
    /* Wilson and Hilferty: the cube root of a gamma variable is nearly normal */
    const double spread = 1 / (3 * cp_sqrt(part->shape));
    const double root = 1 - spread * spread + spread * (double)cp_normal_pair(block.word[0], block.word[1]).x;
    const double depth = part->start + part->length * part->shape * cp_max(root * root * root, 0);
    uint32_t index = 0;
    while (index < way->count && way->crossings[index].end <= depth)
        index++;
    if (index == way->count)
        return; /* it leaks out at the back */
    const double inside = 0.99 * cp_uniform(block.word[2]), radius = part->radius / 3 * cp_sqrt(inside / (1 - inside));
    const cp_pair turn = cp_on_circle(block.word[3]);
    double position[3];
    for (int k = 0; k < 3; k++)
        position[k] = way->crossings[index].distance * (double)way->direction[k] +
                      radius * (double)(turn.x * way->across[0][k] + turn.y * way->across[1][k]);
    float direction[3];
    normalise(position, direction);
    const uint32_t cell = spot_cell(view, &way->crossings[index], direction);
    if (cell != CP_NONE)
        tally_add(deposits, cell, (float)(energy * part->signal[view->geometry->sampling[cell]]));
}

/* Leaves ionisation in the cells on the way, as far as `depth` or until the energy is spent. Returns what remains. */
static inline double ionise(const sky *view, const material *matter, const track *way, double depth, double energy,
                            tally *deposits) {
    for (uint32_t i = 0; i < way->count; i++) {
        const double path = cp_min(way->crossings[i].end, depth) - (i ? way->crossings[i - 1].end : 0);
        if (!(path > 0))
            continue;
        const uint32_t cell = way->crossings[i].cell;
        const double loss = cp_min(energy, IONISATION * path / matter->radiation_length);
        tally_add(deposits, cell, (float)(loss * matter->em_signal[view->geometry->sampling[cell]]));
        energy -= loss;
    }
    return energy;
}

/* A log-normal factor with mean 1, and the relative width that the stochastic and constant terms give. */
static inline double smearing(double stochastic, double constant, double energy, float normal) {
    const double variance = cp_log(1 + stochastic * stochastic * GEV / energy + constant * constant);
    return cp_exp(cp_sqrt(variance) * (double)normal - variance / 2);
}

static inline cloud em_cloud(const material *matter, double energy, double start) {
    const double peak = cp_max(cp_log(energy / CRITICAL_ENERGY) - 0.5, 0); /* in radiation lengths */
    const cloud part = {energy,           start, 1 + peak / 2, 2 * matter->radiation_length, matter->moliere_radius,
                        matter->em_signal};
    return part;
}

static inline cloud hadron_cloud(const material *matter, double energy, double start) {
    const double length = matter->interaction_length, peak = cp_max(0.2 * cp_log(energy / GEV) + 0.7, 0);
    const cloud part = {energy, start, 1 + peak / 1.5, length, length, matter->hadron_signal};
    return part;
}

/* The share of a hadron's shower that is electromagnetic. It grows with the energy, and fluctuates. */
static inline double em_share(double energy, float normal) {
    const double mean = 1 - cp_exp(-0.15 * cp_log(1 + energy / GEV));
    return cp_min(cp_max(mean + 0.12 * (double)normal, 0), 1);
}

static inline uint32_t shower_spots(const material *matter, const particle *incoming) {
    if (incoming->pdg == PDG_MUON)
        return 0;
    return (uint32_t)cp_min(LEAST_SPOTS + incoming->energy / matter->spot_energy, MOST_SPOTS);
}

/* No shower of this particle reaches more cells. */
static inline uint32_t shower_cells(const sky *view, const material *matter, const particle *incoming) {
    const bool ionises = incoming->pdg != PDG_PHOTON && incoming->pdg != PDG_ELECTRON;
    return shower_spots(matter, incoming) + (ionises ? view->geometry->samplings : 0);
}

static inline void shower(const sky *view, const material *matter, const particle *incoming, cp_random random,
                          tally *deposits) {
    track way;
    trace(view, incoming->direction, &way);
    if (incoming->pdg == PDG_MUON) {
        ionise(view, matter, &way, CP_INFINITY, incoming->energy, deposits);
        return;
    }
    const cp_random_block fate = cp_random_at(random, 0);
    const cp_pair normal = cp_normal_pair(fate.word[0], fate.word[1]);
    const bool hadron = incoming->pdg != PDG_PHOTON && incoming->pdg != PDG_ELECTRON;
    const double free_path = hadron                        ? matter->interaction_length
                             : incoming->pdg == PDG_PHOTON ? matter->radiation_length * 9 / 7
                                                           : 0;
    const double start = free_path * draw_exponential(fate.word[2]);
    const double energy = hadron ? ionise(view, matter, &way, start, incoming->energy, deposits) : incoming->energy;
    if (!(energy > 0))
        return;
    const double share = hadron ? em_share(energy, normal.y) : 1;
    const cloud em = em_cloud(matter, energy * share, start), rest = hadron_cloud(matter, energy * (1 - share), start);
    const uint32_t spots = shower_spots(matter, incoming), em_spots = (uint32_t)(share * spots + 0.5);
    const double stochastic = hadron ? matter->hadron_stochastic : matter->em_stochastic;
    const double each = energy / spots * smearing(stochastic, matter->constant, energy, normal.x);
    for (uint32_t spot = 0; spot < spots; spot++)
        drop_spot(view, &way, spot < em_spots ? &em : &rest, cp_random_at(random, spot + 1), each, deposits);
}

#endif
