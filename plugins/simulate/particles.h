/* An event's particles: the gun's, then those of the jets, then pile-up. Each is drawn on its own, from its index. */
#ifndef SIMULATE_PARTICLES_H
#define SIMULATE_PARTICLES_H

#include "sky.h"
#include <calopipe/random.h>

enum { PDG_ELECTRON = 11, PDG_MUON = 13, PDG_PHOTON = 22, PDG_PION = 211 };
enum { JET_PARTICLES = 12 };

/* Random streams. Particle i showers with STREAM_SHOWERS + i. */
enum { STREAM_GUN, STREAM_JETS, STREAM_JET_SHARES, STREAM_PILEUP, STREAM_NOISE, STREAM_NOISE_TAIL, STREAM_SHOWERS };

#define JET_WIDTH 0.08    /* in eta and in phi */
#define PHOTON_SHARE 0.35 /* of the particles in jets and pile-up; the others are charged pions */

typedef struct particle {
    int32_t pdg;
    double energy, eta, phi;
    float direction[3];
} particle;

typedef struct interval {
    double low, high;
} interval;

typedef struct generator {
    uint32_t shots, jets, pileup;
    int32_t gun_pdg;
    interval gun_energy, jet_energy, eta, phi, coverage;
    double pileup_energy;
    const double *gun_direction; /* or NULL */
} generator;

static inline cp_random with_stream(cp_random random, uint32_t stream) {
    random.stream = stream;
    return random;
}

static inline double draw_flat(interval range, uint32_t word) {
    return range.low + (range.high - range.low) * cp_uniform(word);
}

static inline double draw_logarithmic(interval range, uint32_t word) {
    return range.low * cp_exp(cp_log(range.high / range.low) * cp_uniform(word));
}

static inline double draw_exponential(uint32_t word) {
    return -cp_log(cp_uniform(word));
}

static inline int32_t draw_species(uint32_t word) {
    return cp_uniform(word) < PHOTON_SHARE ? PDG_PHOTON : word & 1 ? PDG_PION : -PDG_PION;
}

static inline particle aimed_particle(int32_t pdg, double energy, double eta, double phi) {
    particle result = {pdg, energy, eta, cp_wrap_phi(phi), {0, 0, 0}};
    const double along[3] = {cp_cos(phi), cp_sin(phi), cp_sinh(eta)};
    normalise(along, result.direction);
    return result;
}

static inline double direction_eta(const float *unit) {
    const double x = unit[0], y = unit[1];
    return cp_asinh((double)unit[2] / cp_sqrt(x * x + y * y));
}

static inline particle gun_particle(const generator *self, cp_random random, uint32_t index) {
    const cp_random_block block = cp_random_at(with_stream(random, STREAM_GUN), index);
    particle shot = aimed_particle(self->gun_pdg, draw_logarithmic(self->gun_energy, block.word[0]),
                                   draw_flat(self->eta, block.word[1]), draw_flat(self->phi, block.word[2]));
    if (self->gun_direction) {
        normalise(self->gun_direction, shot.direction);
        shot.eta = direction_eta(shot.direction);
        shot.phi = cp_atan2(self->gun_direction[1], self->gun_direction[0]);
    }
    return shot;
}

/* The particles of a jet share its energy in proportion to the squares of exponential numbers, so a few lead. */
static inline particle jet_particle(const generator *self, cp_random random, uint32_t index) {
    const uint32_t jet = index / JET_PARTICLES;
    const cp_random shares = with_stream(random, STREAM_JET_SHARES);
    double total = 0, share = 0;
    for (uint32_t i = jet * JET_PARTICLES; i < (jet + 1) * JET_PARTICLES; i++) {
        const double root = draw_exponential(cp_random_at(shares, i).word[0]);
        total += root * root;
        share = i == index ? root * root : share;
    }
    const cp_random_block axis = cp_random_at(with_stream(random, STREAM_JETS), jet), own = cp_random_at(shares, index);
    const cp_pair offset = cp_normal_pair(own.word[1], own.word[2]);
    return aimed_particle(draw_species(own.word[3]), draw_logarithmic(self->jet_energy, axis.word[0]) * share / total,
                          draw_flat(self->eta, axis.word[1]) + JET_WIDTH * (double)offset.x,
                          draw_flat(self->phi, axis.word[2]) + JET_WIDTH * (double)offset.y);
}

/* Each has its own slice of eta. They sweep the detector in order, so the cells near one are cached for the next. */
static inline particle pileup_particle(const generator *self, cp_random random, uint32_t index) {
    const cp_random_block block = cp_random_at(with_stream(random, STREAM_PILEUP), index);
    const double width = (self->coverage.high - self->coverage.low) / self->pileup;
    const double eta = self->coverage.low + width * (index + cp_uniform(block.word[2]));
    return aimed_particle(draw_species(block.word[0]), self->pileup_energy * draw_exponential(block.word[1]), eta,
                          2 * CP_PI * cp_uniform(block.word[3]));
}

/* The particles that come before the pile-up. */
static inline uint32_t hard_particles(const generator *self) {
    return self->shots + self->jets * JET_PARTICLES;
}

static inline particle draw_particle(const generator *self, cp_random random, uint32_t index) {
    if (index < self->shots)
        return gun_particle(self, random, index);
    if (index < hard_particles(self))
        return jet_particle(self, random, index - self->shots);
    return pileup_particle(self, random, index - hard_particles(self));
}

/* The finite pseudorapidities of the cells, from the least to the greatest; 0 if there are none. */
static inline interval eta_coverage(const sky *view) {
    interval range = {CP_INFINITY, -CP_INFINITY};
    for (uint32_t i = 0; i < view->geometry->cells; i++) {
        const double x = view->points[i].at[0], y = view->points[i].at[1], z = view->points[i].at[2];
        if (x != 0 || y != 0) {
            const double slope = z / cp_sqrt(x * x + y * y);
            range.low = cp_min(range.low, slope);
            range.high = cp_max(range.high, slope);
        }
    }
    const bool found = range.low <= range.high;
    const interval coverage = {found ? cp_asinh(range.low) : 0, found ? cp_asinh(range.high) : 0};
    return coverage;
}

#endif
