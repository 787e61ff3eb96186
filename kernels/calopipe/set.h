/* A team's set of cells or other 32-bit keys, which also lists them in order of arrival.
 *
 * It starts in shared memory. When that is full, cp_set_enlarge moves it to a scratch table and the caller starts
 * again, so a set has no limit. All threads of the team make every call together, except those that add
 * and cp_set_key.
 */
#ifndef CALOPIPE_SET_H
#define CALOPIPE_SET_H

#include <calopipe/links.h>

#define CP_POOL_COLUMNS(X) X(uint32_t, word, 1, 0, "", "room for sets that outgrow shared memory")
CP_TABLE(cp_pool, CP_POOL_COLUMNS)

/* The words of a set with 2^bits slots. It is full when a quarter of them are free, and that must be more than the
 * team's threads.
 */
#define CP_SET_WORDS(bits) ((7u << ((bits)-2)) + 1)

typedef struct cp_set {
    uint32_t *slots, *used, *shared_size;
    uint32_t bits;
    uint32_t size; /* where the event has one thread */
} cp_set;

CP_DEVICE uint32_t cp_set_capacity(const cp_set *set) {
    return 3u << (set->bits - 2);
}

CP_DEVICE cp_set cp_set_open(cp_team team, uint32_t *words, uint32_t bits) {
    const cp_set set = {words, words + (1u << bits), words + CP_SET_WORDS(bits) - 1, bits, 0};
    cp_barrier(team);
    CP_FOR_RANKS (team, slot, 1u << bits)
        words[slot] = CP_NONE;
    if (team.rank == 0)
        *set.shared_size = 0;
    cp_barrier(team);
    return set;
}

/* Adds any key but CP_NONE, unless the set is full. */
CP_DEVICE void cp_set_add(cp_set *set, uint32_t key) {
    if (__builtin_expect((CP_SERIAL ? set->size : cp_load(set->shared_size)) >= cp_set_capacity(set), 0))
        return;
    uint32_t slot = key * 0x9E3779B1u >> (32 - set->bits), found;
    for (;; slot = (slot + 1) & ((1u << set->bits) - 1)) {
        found = CP_SERIAL ? set->slots[slot] : cp_atomic_cas(&set->slots[slot], CP_NONE, key);
        const uint32_t other = found ^ key, filled = ~found;
        if (__builtin_expect((other < filled ? other : filled) == 0, 1)) /* one branch, and a likely one */
            break;
    }
    if (CP_SERIAL) {
        set->slots[slot] = key;
        set->used[set->size] = slot;
        set->size += found == CP_NONE;
    } else if (found == CP_NONE) {
        const uint32_t at = cp_atomic_add(set->shared_size, 1);
        if (at < cp_set_capacity(set))
            set->used[at] = slot;
    }
}

/* Adds the cells to which `cell` links. */
CP_DEVICE void cp_set_add_links(cp_set *set, cp_team team, cp_links links, uint32_t cell) {
    const cp_cell_finder every = {NULL, NULL, 0, true}; /* gives cells, with a hit or not */
    CP_FOR_LINKED_ROWS (cp_split(team, 1), links, every, cell, others) {
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            if (cp_is_row(every, others[k]))
                cp_set_add(set, others[k]);
    }
}

/* The number of keys, or CP_NONE if the set is full and may have lost some. It is a barrier. */
CP_DEVICE uint32_t cp_set_size(cp_team team, const cp_set *set) {
    cp_barrier(team);
    const uint32_t size = CP_SERIAL ? set->size : *set->shared_size;
    cp_barrier(team);
    return size < cp_set_capacity(set) ? size : CP_NONE;
}

/* A key by its place, which is below the last cp_set_size. */
CP_DEVICE uint32_t cp_set_key(const cp_set *set, uint32_t place) {
    return cp_peek(&set->slots[set->used[place]]);
}

/* Empties a set that is not full, at the cost of its keys. */
CP_DEVICE void cp_set_clear(cp_team team, cp_set *set) {
    CP_FOR_RANKS (team, place, cp_set_size(team, set))
        set->slots[set->used[place]] = CP_NONE;
    if (team.rank == 0)
        *set->shared_size = 0;
    set->size = 0;
    cp_barrier(team);
}

/* Empties a full set, and replaces it with a larger one from the scratch table `pool`. False means that the pool is
 * too small: give up, since the event runs again. */
CP_DEVICE bool cp_set_enlarge(cp_team team, cp_set *set, cp_event event, cp_table pool) {
    const uint32_t bits = set->bits + 2;
    *set = cp_set_open(team, set->slots, set->bits);
    uint32_t first = team.rank == 0 ? cp_add_rows(event, pool, bits < 30 ? CP_SET_WORDS(bits) : CP_MAX_ROWS + 1) : 0;
    first = (uint32_t)cp_team_broadcast(team, first, 0);
    if (first != CP_NONE)
        *set = cp_set_open(team, cp_pool_write(event, pool).word + first, bits);
    return first != CP_NONE;
}

#endif
