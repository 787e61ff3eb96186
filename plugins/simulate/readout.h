/* From deposits to hits: noise in every cell, or only in those that pass zero suppression. */
#ifndef SIMULATE_READOUT_H
#define SIMULATE_READOUT_H

#include "particles.h"
#include "tally.h"
#include <calopipe/response.h>

enum { NOISE_CHUNK = 64 };

/* The columns after those of cp_readout are there with the key `positions`. */
#define READ_HITS_COLUMNS(X)                               \
    CP_READOUT_COLUMNS(X)                                  \
    X(float, x, 1, CP_OPTIONAL, "mm", "the cell's centre") \
    X(float, y, 1, CP_OPTIONAL, "mm", "the cell's centre") \
    X(float, z, 1, CP_OPTIONAL, "mm", "the cell's centre") \
    X(int32_t, layer, 1, CP_OPTIONAL, "", "the number of the cell's sampling")
CP_TABLE(read_hits, READ_HITS_COLUMNS)

typedef struct electronics {
    const cp_geometry *geometry;
    const float *noise; /* by cell, or NULL */
    double threshold;   /* in units of the noise */
} electronics;

/* Adds noise to the energies of all cells. Chunks of a fixed length let the compiler vectorise the draws. */
static CP_CPU_TARGETS CP_UNUSED void add_noise(const electronics *self, cp_random random, float *energy) {
    const uint32_t cells = self->geometry->cells;
    random.stream = STREAM_NOISE;
    for (uint32_t first = 0; first < cells; first += NOISE_CHUNK) {
        float normal[NOISE_CHUNK];
        for (size_t i = 0; i < NOISE_CHUNK / 4; i++)
            cp_four_normals(random, first / 4 + (uint32_t)i, normal + 4 * i);
        for (uint32_t i = 0; i < NOISE_CHUNK && first + i < cells; i++)
            energy[first + i] += self->noise[first + i] * normal[i];
    }
}

/* The chance that noise alone passes the threshold in a cell. */
static inline double tail_chance(const electronics *self) {
    return cp_erfc(self->threshold / cp_sqrt(2));
}

/* Noise alone passes in more cells than this in fewer than one event of 10^20. */
static inline uint64_t most_noise_hits(const electronics *self) {
    const double mean = tail_chance(self) * self->geometry->cells;
    return (uint64_t)(mean + 10 * cp_sqrt(mean)) + 32;
}

/* A standard normal number beyond the threshold on either side, by Robert's rejection from an exponential. */
static inline float draw_tail(double threshold, cp_random random, uint32_t *draws) {
    const double rate = (threshold + cp_sqrt(threshold * threshold + 4)) / 2;
    for (;;) {
        const cp_random_block block = cp_random_at(random, (*draws)++);
        const double value = threshold + draw_exponential(block.word[0]) / rate;
        if (2 * draw_exponential(block.word[1]) >= (value - rate) * (value - rate))
            return (float)(block.word[2] & 1 ? value : -value);
    }
}

static inline void place_hit(const cp_geometry *geometry, read_hits hits, uint32_t row, uint32_t cell) {
    if (hits.x)
        hits.x[row] = geometry->x[cell];
    if (hits.y)
        hits.y[row] = geometry->y[cell];
    if (hits.z)
        hits.z[row] = geometry->z[cell];
    if (hits.layer)
        hits.layer[row] = geometry->sampling[cell];
}

/* Counts a hit, and writes it if there is room. */
static inline void write_hit(const electronics *self, read_hits hits, uint32_t *rows, uint32_t cell, float energy) {
    if (hits.id && *rows < hits.rows)
        hits.id[*rows] = self->geometry->id[cell];
    if (*rows < hits.rows) {
        hits.energy[*rows] = energy;
        place_hit(self->geometry, hits, *rows, cell);
    }
    ++*rows;
}

/* Writes the cells without a deposit whose noise passes. It jumps from one to the next, and visits no others. */
static inline void write_noise_hits(const electronics *self, cp_random random, const tally *deposits, read_hits hits,
                                    uint32_t *rows) {
    const double rate = -cp_log(1 - tail_chance(self));
    random.stream = STREAM_NOISE_TAIL;
    for (uint32_t cell = 0, draws = 0; rate > 0; cell++) {
        const double gap = draw_exponential(cp_random_at(random, draws++).word[0]) / rate;
        if (gap >= self->geometry->cells - cell)
            return;
        cell += (uint32_t)gap;
        const float energy = self->noise[cell] * draw_tail(self->threshold, random, &draws);
        if (energy != 0 && !deposits->key[tally_find(deposits, cell)])
            write_hit(self, hits, rows, cell, energy);
    }
}

/* Writes the hits that pass the threshold, and returns their number. If `row_of` is not NULL, it gets
 * the row of each slot's hit, or CP_NONE. */
static inline uint32_t write_suppressed(const electronics *self, cp_random random, const tally *deposits,
                                        read_hits hits, uint32_t *row_of) {
    uint32_t rows = 0;
    random.stream = STREAM_NOISE;
    for (uint32_t slot = 0; slot < deposits->slots; slot++) {
        if (!deposits->key[slot])
            continue;
        const uint32_t cell = deposits->key[slot] - 1;
        const float sigma = self->noise ? self->noise[cell] : 0;
        float normal[4] = {0, 0, 0, 0};
        if (sigma > 0)
            cp_four_normals(random, cell / 4, normal);
        const float energy = deposits->energy[slot] + sigma * normal[cell % 4];
        const bool passes = cp_absf(energy) > (float)self->threshold * sigma;
        if (row_of)
            row_of[slot] = passes ? rows : CP_NONE;
        if (passes)
            write_hit(self, hits, &rows, cell, energy);
    }
    if (self->noise)
        write_noise_hits(self, random, deposits, hits, &rows);
    return rows;
}

#endif
