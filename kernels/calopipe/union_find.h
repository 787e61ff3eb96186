/* The lock-free union-find of ECL-CC (Jaiganesh and Burtscher, HPDC 2018).
 *
 * `parent[v] <= v` always holds. Start each entry at v itself or at any smaller neighbour. Any threads of the event may
 * then unite and find at once; after a barrier, the root of a set is its smallest node.
 */
#ifndef CALOPIPE_UNION_FIND_H
#define CALOPIPE_UNION_FIND_H

#include <calopipe/atomic.h>

/* In shared memory it is an atomic, which costs little there, since racecheck would take a store for a race. */
CP_DEVICE void cp_shorten(uint32_t *parent, uint32_t node, uint32_t ancestor) {
#ifdef __CUDA_ARCH__
    if (__isShared(parent)) {
        cp_atomic_min(&parent[node], ancestor);
        return;
    }
#endif
    cp_store(&parent[node], ancestor);
}

/* The root of `node`. Each node on the way is pointed at its grandparent; a race can only lose such a shortcut. */
CP_DEVICE uint32_t cp_find(uint32_t *parent, uint32_t node) {
    uint32_t current = cp_peek(&parent[node]);
    if (current == node)
        return node;
    for (uint32_t next; (next = cp_peek(&parent[current])) < current; node = current, current = next)
        cp_shorten(parent, node, next);
    return current;
}

/* The root of `node`, without writing. Use it to flatten: parent[v] may be set to the result with cp_store. */
CP_DEVICE uint32_t cp_root(const uint32_t *parent, uint32_t node) {
    for (uint32_t next; (next = cp_peek(&parent[node])) < node;)
        node = next;
    return node;
}

/* Joins the sets of two nodes that were roots when cp_find returned them, and returns the smaller root. */
CP_DEVICE uint32_t cp_hook(uint32_t *parent, uint32_t a, uint32_t b) {
    while (a != b) {
        const uint32_t high = a > b ? a : b, low = a > b ? b : a;
        const uint32_t found = cp_atomic_cas(&parent[high], high, low);
        a = found == high ? low : found;
        b = low;
    }
    return a;
}

/* Joins the sets of any two nodes. */
CP_DEVICE void cp_unite(uint32_t *parent, uint32_t a, uint32_t b) {
    cp_hook(parent, cp_find(parent, a), cp_find(parent, b));
}

#endif
