/* From labelled hits to components: their order, their memory, and the size of team that fits each. */
#ifndef CP_PF_LAYOUT_H
#define CP_PF_LAYOUT_H

#include <pf/component.h>
#include <pf/grouping.h>

/* A component is laid out by a whole team, by a warp or by a group. If it needs a fit, a team or a warp makes that. Its
 * result does not depend on which. */
enum { PF_LAY_OUT_BY_TEAM, PF_LAY_OUT_BY_WARP, PF_LAY_OUT_BY_GROUP, PF_FIT_BY_TEAM, PF_FIT_BY_WARP, PF_QUEUES };
enum { PF_WARP_SEEDS = 8, PF_WARP_TILES = 16, PF_GROUP_TILES = 8 };

/* A row for each labelled hit, and one more. `key` and `seeds_before` are in the order of the components. */
#define PF_ORDER_COLUMNS(X)                                                   \
    X(uint64_t, key, 1, 0, "", "label, row, and 1 for a seed")                \
    X(uint64_t, spare, 1, 0, "", "for sorting")                               \
    X(uint32_t, seeds_before, 1, 0, "", "among the earlier keys")             \
    X(uint8_t, opens, 1, 0, "", "1 for the first key of a component")         \
    X(uint32_t, start, 1, 0, "", "the first key of each component")           \
    X(uint32_t, cluster, 1, 0, "", "by row: a seed's row among the clusters") \
    X(float, energy, 1, 0, "MeV", "by row")
CP_TABLE(pf_order, PF_ORDER_COLUMNS)

/* A row for each seed. A component's extent is in the row of its first seed, which is also its number. */
#define PF_WORK_COLUMNS(X)                                                          \
    X(uint64_t, seed, sizeof(pf_seed) / 8, 0, "", "a pf_seed")                      \
    X(uint32_t, extent, sizeof(pf_extent) / 4, 0, "", "a pf_extent")                \
    X(uint32_t, queue, PF_QUEUES, 0, "", "the components in each queue")            \
    X(uint32_t, members, 1, 0, "", "by cluster: their number, and later the first") \
    X(uint32_t, queued, PF_QUEUES, CP_SCALAR, "", "the length of each queue")       \
    X(uint32_t, taken, PF_QUEUES, CP_SCALAR, "", "how much of it has been handed out")
CP_TABLE(pf_work, PF_WORK_COLUMNS)

#define PF_TILES_COLUMNS(X) X(uint32_t, tile, sizeof(pf_tile) / 4, 0, "", "a pf_tile")
CP_TABLE(pf_tile_pool, PF_TILES_COLUMNS)

#define PF_WORDS_COLUMNS(X) X(uint32_t, word, 1, 0, "", "starts of lists, trees, and lists of neighbours")
CP_TABLE(pf_word_pool, PF_WORDS_COLUMNS)

#define PF_PAIRS_COLUMNS(X)                                            \
    X(uint32_t, tile, 1, 0, "", "within its component")                \
    X(float, height, PF_LANES, 0, "MeV", "of the seed's shower there") \
    X(uint64_t, visit, 1, 0, "", "the pairs again, by tile")
CP_TABLE(pf_pair_pool, PF_PAIRS_COLUMNS)

typedef struct pf_scratch {
    cp_table order, work, tiles, words, pairs;
} pf_scratch;

/* Whether it pays to search for the tiles that each seed reaches. */
CP_DEVICE bool pf_is_searched(uint32_t tiles, uint32_t seeds) {
    return seeds > 1 && tiles > PF_WARP_TILES;
}

CP_DEVICE uint64_t pf_component_words(uint32_t tiles, uint32_t seeds) {
    const uint64_t nodes = pf_is_searched(tiles, seeds) ? pf_tree_nodes(tiles) : 0;
    return (uint64_t)seeds + tiles + 2 + nodes * (sizeof(pf_node) / 4);
}

CP_DEVICE uint64_t pf_key(uint32_t label, uint32_t row, bool seed) {
    return (uint64_t)label << 32 | row << 1 | seed;
}

CP_DEVICE uint32_t pf_key_row(uint64_t key) {
    return (uint32_t)key >> 1;
}

CP_DEVICE pf_seed *pf_seeds_of(pf_work work) {
    return (pf_seed *)work.seed;
}

CP_DEVICE pf_extent *pf_extents_of(pf_work work) {
    return (pf_extent *)work.extent;
}

/* The same pointer. nvcc would otherwise keep the pool's address and the offset apart, and add them at every access. */
CP_DEVICE void *pf_fixed(void *pointer) {
#ifdef __CUDACC__
    size_t address = __cvta_generic_to_global(pointer);
    asm("" : "+l"(address));
    pointer = __cvta_global_to_generic(address);
#endif
    return pointer;
}

CP_DEVICE pf_component pf_open_component(cp_event event, const pf_scratch *scratch, pf_extent extent) {
    uint32_t *words = pf_word_pool_write(event, scratch->words).word;
    const pf_pair_pool pairs = pf_pair_pool_write(event, scratch->pairs);
    const uint32_t tiles = pf_eighth(extent.hits);
    uint32_t *const first_pair = words + extent.first_word, *const first_visit = first_pair + extent.seeds + 1;
    pf_tile *const tile = (pf_tile *)pf_tile_pool_write(event, scratch->tiles).tile + extent.first_tile;
    pf_seed *const seed = pf_seeds_of(pf_work_write(event, scratch->work)) + extent.first_seed;
    const pf_component component = {.hits = extent.hits,
                                    .seeds = extent.seeds,
                                    .tiles = tiles,
                                    .tile = (pf_tile *)pf_fixed(tile),
                                    .seed = (pf_seed *)pf_fixed(seed),
                                    .first_pair = first_pair,
                                    .first_visit = first_visit,
                                    .nodes = (pf_node *)(first_visit + tiles + 1),
                                    .pair_tile = pairs.tile,
                                    .height = pairs.height,
                                    .visit = (pf_visit *)pairs.visit,
                                    .near = words};
    return component;
}

/* A team sorts `count` keys, fills `seeds_before` and `start`, and returns the number of components. */
CP_DEVICE uint32_t pf_group_hits(cp_team team, pf_order order, uint32_t count) {
    const uint32_t components = pf_group_keys(team, order.key, order.spare, order.opens, order.start, count);
    CP_FOR_RANKS (team, i, count + 1)
        order.seeds_before[i] = i < count && order.key[i] & 1;
    cp_scan(team, order.seeds_before, order.seeds_before, count + 1);
    return components;
}

CP_DEVICE bool pf_suits_warp(pf_extent extent) {
    return extent.seeds <= PF_WARP_SEEDS && pf_eighth(extent.hits) <= PF_WARP_TILES;
}

CP_DEVICE uint32_t pf_first_queue(pf_extent extent) {
    if (extent.seeds == 1 && pf_eighth(extent.hits) <= PF_GROUP_TILES)
        return PF_LAY_OUT_BY_GROUP;
    return pf_suits_warp(extent) ? PF_LAY_OUT_BY_WARP : PF_LAY_OUT_BY_TEAM;
}

CP_DEVICE void pf_enqueue(pf_work work, uint32_t queue, pf_extent extent) {
    work.queue[(size_t)cp_atomic_add(&work.queued[queue], 1) * PF_QUEUES + queue] = extent.first_seed;
}

CP_DEVICE pf_extent pf_queued_at(pf_work work, uint32_t queue, uint32_t place) {
    return pf_extents_of(work)[work.queue[(size_t)place * PF_QUEUES + queue]];
}

/* A team claims `count` places of a queue, and returns the first. They may lie beyond its end. */
CP_DEVICE uint32_t pf_claim(cp_team team, pf_work work, uint32_t queue, uint32_t count) {
    return (uint32_t)cp_team_broadcast(team, team.rank == 0 ? cp_atomic_add(&work.taken[queue], count) : 0, 0);
}

/* Takes rows of a pool. A request too large for any table stays too large. */
CP_DEVICE uint32_t pf_take(cp_event event, cp_table pool, uint64_t rows) {
    return cp_add_rows(event, pool, rows < CP_MAX_ROWS ? (uint32_t)rows : CP_MAX_ROWS + 1);
}

/* A thread takes memory for one component and queues it, unless it has no seed. */
CP_DEVICE void pf_plan_component(cp_event event, const pf_scratch *scratch, pf_order order, uint32_t index) {
    const uint32_t first = order.start[index], end = order.start[index + 1];
    const uint32_t first_seed = order.seeds_before[first], seeds = order.seeds_before[end] - first_seed;
    if (seeds == 0)
        return;
    const pf_extent extent = {first,
                              end - first,
                              first_seed,
                              seeds,
                              pf_take(event, scratch->tiles, pf_eighth(end - first)),
                              pf_take(event, scratch->words, pf_component_words(pf_eighth(end - first), seeds))};
    const pf_work work = pf_work_write(event, scratch->work);
    pf_extents_of(work)[first_seed] = extent;
    pf_enqueue(work, pf_first_queue(extent), extent);
}

#endif
