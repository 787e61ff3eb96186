/* Sums of energy by cell: an array of all cells, or a hash table for events that reach few of them. */
#ifndef SIMULATE_TALLY_H
#define SIMULATE_TALLY_H

#include <calopipe/base.h>
#include <string.h>

typedef struct tally {
    float *energy;
    uint32_t *key; /* for each slot its cell + 1, or 0; NULL if the slots are the cells */
    uint32_t slots;
} tally;

/* The slots of a hash table for so many cells. */
static inline uint32_t tally_slots(uint32_t cells) {
    return cells + cells / 2 + 1;
}

static inline void tally_clear(const tally *self) {
    memset(self->energy, 0, self->slots * sizeof *self->energy);
    if (self->key)
        memset(self->key, 0, self->slots * sizeof *self->key);
}

/* In a hash table: the cell's slot, or the empty one that it would take. */
static inline uint32_t tally_find(const tally *self, uint32_t cell) {
    uint32_t slot = (uint32_t)((uint64_t)(uint32_t)(cell * 0x9E3779B1u) * self->slots >> 32);
    while (self->key[slot] && self->key[slot] != cell + 1)
        slot = slot + 1 < self->slots ? slot + 1 : 0;
    return slot;
}

static inline void tally_add(tally *self, uint32_t cell, float energy) {
    const uint32_t slot = self->key ? tally_find(self, cell) : cell;
    if (self->key)
        self->key[slot] = cell + 1;
    self->energy[slot] += energy;
}

#endif
