/* From hits in any order to rows in the geometry's order. Building the look-up bitmap of cells.h is the sort: a cell's
 * row is the number of bits before its own. */
#ifndef CP_UNPACK_LOOKUP_H
#define CP_UNPACK_LOOKUP_H

#include <calopipe/cells.h>
#include <calopipe/scan.h>
#include <calopipe/tools.h>

/* Open addressing: a slot holds a geometry index, or CP_NONE. */
typedef struct cp_id_table {
    const uint32_t *slots;
    const uint64_t *id;
    uint32_t bits;
} cp_id_table;

CP_INLINE uint32_t cp_id_slot(uint64_t id, uint32_t bits) {
    id = (id ^ id >> 32) * 0x9E3779B97F4A7C15u;
    return (uint32_t)((id ^ id >> 29) * 0xBF58476D1CE4E5B9u >> (64 - bits));
}

/* The geometry index of an id, or CP_NONE. */
CP_DEVICE uint32_t cp_id_cell(cp_id_table table, uint64_t id) {
    for (uint32_t slot = cp_id_slot(id, table.bits);; slot = (slot + 1) & ((1u << table.bits) - 1)) {
        const uint32_t cell = table.slots[slot];
        if (cell == CP_NONE || table.id[cell] == id)
            return cell;
    }
}

/* From this many cells on the table fits no cache, so a fuller one costs little time. */
enum { LARGE_DETECTOR = 1 << 20 };

static inline int cp_build_id_table(void *value, CP_UNUSED const void *user, cp_context *context) {
    cp_id_table *const table = (cp_id_table *)value;
    const cp_geometry *const geometry = cp_get_geometry(context);
    enum { CELLS_AHEAD = 32 }; /* whose slots are on their way to the cache */
    const size_t slots_for_cell = geometry->cells < LARGE_DETECTOR ? 4 : 2;
    for (table->bits = 4; (size_t)1 << table->bits < slots_for_cell * geometry->cells;)
        table->bits++;
    const size_t size = (size_t)1 << table->bits;
    uint32_t *const slots = (uint32_t *)cp_alloc(context, size, sizeof *slots);
    if (!slots)
        return CP_ERROR;
    for (size_t slot = 0; slot < size; slot++)
        slots[slot] = CP_NONE;
    for (uint32_t cell = 0; cell < geometry->cells; cell++) {
        __builtin_prefetch(
            &slots[cp_id_slot(geometry->id[cp_least(cell + CELLS_AHEAD, geometry->cells - 1)], table->bits)]);
        size_t slot = cp_id_slot(geometry->id[cell], table->bits);
        while (slots[slot] != CP_NONE)
            slot = (slot + 1) % size;
        slots[slot] = cell;
    }
    table->slots = (const uint32_t *)cp_upload(context, slots, size * sizeof *slots);
    table->id = (const uint64_t *)cp_upload(context, geometry->id, geometry->cells * sizeof *geometry->id);
    return table->slots && table->id ? CP_OK : CP_ERROR;
}

/* In `setup`. Returns CP_OK, or fails the callback. */
static inline int cp_make_id_table(cp_context *context, cp_id_table *table) {
    return cp_share(context, "calopipe/ids", NULL, 0, cp_build_id_table, NULL, table, sizeof *table);
}

CP_INLINE uint32_t cp_lookup_top_words(uint32_t cells) {
    return (cells + 1023) / 1024;
}

/* The most words that the look-up table of an event with that many hits can have. */
CP_INLINE uint32_t cp_lookup_words(uint32_t cells, uint32_t hits) {
    return cp_lookup_top_words(cells) + (hits < (cells + 31) / 32 ? hits : (cells + 31) / 32);
}

/* One team: gives each word the place of its first bit, counting on from `place`, and returns the place after the last.
 */
CP_DEVICE uint32_t cp_number_bits(cp_team team, uint64_t *words, uint32_t count, uint32_t place) {
    for (uint32_t base = 0; base < count; base += team.size) {
        const uint32_t i = base + team.rank, bits = i < count ? (uint32_t)words[i] : 0;
        uint32_t total;
        const uint32_t before = cp_team_scan(team, cp_count_bits(bits), &total);
        if (i < count)
            words[i] = (uint64_t)(place + before) << 32 | bits;
        place += total;
    }
    return place;
}

/* All threads of a joint kernel: builds the table for the `hits` cells in `cell`, leaving out those that are CP_NONE.
 * Returns to some thread a cell that is there twice, and otherwise CP_NONE. It ends with a barrier. */
CP_DEVICE uint32_t cp_build_lookup(cp_team team, uint64_t *words, uint32_t cells, const uint32_t *cell, uint32_t hits) {
    const uint32_t top = cp_lookup_top_words(cells);
    uint32_t used = 0, repeated = CP_NONE;
    CP_FOR (team, word, cp_lookup_words(cells, hits))
        words[word] = 0;
    cp_event_barrier(team);
    CP_FOR (team, hit, hits) {
        const uint64_t bit = (uint64_t)1 << cell[hit] / 32 % 32;
        if (cell[hit] != CP_NONE && (CP_SERIAL || !(cp_load64(&words[cell[hit] / 1024]) & bit)))
            cp_atomic_or64(&words[cell[hit] / 1024], bit);
    }
    cp_event_barrier(team);
    if (team.index == 0)
        used = cp_number_bits(team, words, top, top);
    cp_event_barrier(team);
    CP_FOR (team, hit, hits) {
        const uint64_t bit = (uint64_t)1 << cell[hit] % 32;
        if (cell[hit] != CP_NONE &&
            cp_atomic_or64(&words[cp_lookup_step(words[cell[hit] / 1024], cell[hit] / 32 % 32)], bit) & bit)
            repeated = cell[hit];
    }
    cp_event_barrier(team);
    if (team.index == 0)
        cp_number_bits(team, words + top, used - top, 0);
    cp_event_barrier(team);
    return repeated;
}

#endif
