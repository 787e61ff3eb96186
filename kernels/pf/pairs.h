/* Lists a component's pairs: each seed with each tile that its shower can ever reach. */
#ifndef CP_PF_PAIRS_H
#define CP_PF_PAIRS_H

#include <pf/layout.h>
#include <pf/measure.h>

/* The slot of a cell, or CP_NONE if it is not in the component. */
CP_DEVICE uint32_t pf_slot_of(const pf_component *component, uint32_t cell) {
    uint32_t low = 0;
    for (uint32_t left = component->hits; left > 1; left -= left / 2)
        low += pf_cell_at(component, low + left / 2) <= cell ? left / 2 : 0;
    return pf_cell_at(component, low) == cell ? low : CP_NONE;
}

/* A group lists a seed's position_neighbours, in the order of the links. Its centre is a mean over those and itself, so
 * it can never be farther from the seed than they are: that bounds the shower's reach for the whole fit. */
CP_DEVICE void pf_list_neighbours(cp_team group, const pf_model *model, const pf_component *component, pf_seed *seed) {
    const uint32_t cell = pf_cell_at(component, seed->shower[0].slot);
    const cp_span links = model->position_neighbours.span[cell];
    uint32_t *near = component->near + seed->first_near, count = 0;
    CP_FOR_RANKS (group, link, links.count)
        near[link] = pf_slot_of(component, cell + model->position_neighbours.step[links.first + link]);
    cp_barrier(group);
    if (group.rank != 0)
        return;
    float farthest = 0;
    for (uint32_t link = 0; link < links.count; link++) {
        const uint32_t slot = near[link];
        bool fresh = slot != CP_NONE;
        for (uint32_t i = 0; i < count; i++)
            fresh = fresh && near[i] != slot; /* two kinds of link may lead to one cell */
        if (!fresh)
            continue;
        near[count++] = slot;
        farthest = cp_maxf(farthest, pf_distance(seed->shower, &component->tile[slot / PF_LANES], slot % PF_LANES));
    }
    const uint32_t home = seed->shower[0].slot;
    seed->weight = pf_threshold_weight(pf_energy_at(component, home),
                                       component->tile[home / PF_LANES].position_threshold[home % PF_LANES]);
    seed->nears = count;
    seed->reach = 1.001f * (cp_sqrtf(PF_LAST_DISTANCE) * model->sigma + cp_sqrtf(farthest));
}

CP_DEVICE pf_visit pf_visit_of(uint32_t seed, uint32_t pair) {
    const pf_visit visit = {seed, pair};
    return visit;
}

/* A team takes room for the pairs, and returns the first. CP_NONE means that the event runs again. */
CP_DEVICE uint32_t pf_take_pairs(cp_team team, cp_event event, const pf_scratch *scratch, uint64_t pairs) {
    return (uint32_t)cp_team_broadcast(team, team.rank == 0 ? pf_take(event, scratch->pairs, pairs) : 0, 0);
}

/* Pairs every seed with every tile. */
CP_DEVICE bool pf_pair_all(cp_team team, cp_event event, const pf_scratch *scratch, const pf_component *component) {
    const uint32_t seeds = component->seeds, tiles = component->tiles;
    const uint32_t first = pf_take_pairs(team, event, scratch, (uint64_t)seeds * tiles);
    if (first == CP_NONE)
        return false;
    CP_FOR_RANKS (team, k, seeds + 1)
        component->first_pair[k] = first + k * tiles;
    CP_FOR_RANKS (team, tile, tiles + 1)
        component->first_visit[tile] = first + tile * seeds;
    CP_FOR_RANKS (team, i, seeds * tiles) {
        component->pair_tile[first + i] = i % tiles;
        component->visit[first + i % tiles * seeds + i / tiles] = pf_visit_of(i / tiles, first + i);
    }
    return true;
}

CP_DEVICE pf_box pf_tile_box(const pf_tile *tile) {
    pf_box box = pf_empty_box();
    pf_widen_box(&box, 0, tile->x, tile->x);
    pf_widen_box(&box, 1, tile->y, tile->y);
    pf_widen_box(&box, 2, tile->z, tile->z);
    return box;
}

/* A group counts the tiles that seed k reaches, and adds 1 to the entry of first_visit after each. With `listing`,
 * those entries say where the tiles' next visits go, and it writes the pairs and the visits. */
CP_DEVICE uint32_t pf_reach_tiles(cp_team group, const pf_component *component, const pf_tree *tree, uint32_t k,
                                  bool listing) {
    const pf_shower start = component->seed[k].shower[0];
    const float reach = component->seed[k].reach;
    const pf_box box = {{start.seed_x - reach, start.seed_y - reach, start.seed_z - reach},
                        {start.seed_x + reach, start.seed_y + reach, start.seed_z + reach}};
    uint32_t count = 0;
    PF_FOR_NEAR_NODES (group, *tree, box, node) {
        uint32_t reached[PF_OWN] = {0};
        PF_FOR_MEETING (group, *tree, 0, node, box, tile)
            PF_FOR_LANES (group, own, lane)
                reached[own] |= (uint32_t)(pf_distance(&start, &component->tile[tile], lane) <= reach * reach)
                                << tile % PF_LANES;
        const uint32_t bits = pf_or(group, reached);
        PF_FOR_LANES (group, own, lane) {
            if (!(bits >> lane & 1))
                continue;
            const uint32_t tile = node * PF_LANES + lane, visit = cp_atomic_add(&component->first_visit[tile + 1], 1);
            if (listing) {
                const uint32_t pair = component->first_pair[k] + count + cp_count_bits(bits & ((1u << lane) - 1));
                component->pair_tile[pair] = tile;
                component->visit[visit] = pf_visit_of(k, pair);
            }
        }
        count += cp_count_bits(bits);
    }
    return count;
}

/* A team turns `count` sizes into the starts of their lists, from `first` on. It begins and ends with a barrier. */
CP_DEVICE void pf_line_up(cp_team team, uint32_t *sizes, uint32_t count, uint32_t first) {
    cp_scan(team, sizes, sizes, count);
    CP_FOR_RANKS (team, i, count)
        sizes[i] += first;
    cp_barrier(team);
}

/* Pairs every seed with the tiles within its reach: it counts them, takes room, and finds them again. */
CP_DEVICE bool pf_pair_near(cp_team team, cp_event event, const pf_scratch *scratch, const pf_component *component) {
    const cp_team group = pf_groups(team);
    const pf_tree tree = pf_tree_at(component->nodes, component->tiles);
    CP_FOR_RANKS (team, tile, tree.nodes[0] * PF_LANES)
        pf_put_box(tree.level[0], tile, tile < component->tiles ? pf_tile_box(&component->tile[tile]) : pf_empty_box());
    CP_FOR_RANKS (team, tile, component->tiles + 1)
        component->first_visit[tile] = 0;
    pf_raise_tree(team, &tree);
    uint64_t pairs = 0;
    CP_FOR_TEAMS (group, k, component->seeds + 1) {
        const uint32_t count = k < component->seeds ? pf_reach_tiles(group, component, &tree, k, false) : 0;
        if (group.rank == 0)
            pairs += component->first_pair[k] = count;
    }
    const uint32_t first = pf_take_pairs(team, event, scratch, cp_team_add64(team, pairs));
    if (first == CP_NONE)
        return false;
    pf_line_up(team, component->first_pair, component->seeds + 1, first);
    pf_line_up(team, component->first_visit, component->tiles + 1, first);
    CP_FOR_TEAMS (group, k, component->seeds)
        pf_reach_tiles(group, component, &tree, k, true);
    cp_barrier(team);
    CP_FOR_TEAMS (group, tile, CP_SERIAL ? 0 : component->tiles) /* one thread lists them in order */
        cp_sort_network(group, (uint64_t *)component->visit + component->first_visit[tile],
                        component->first_visit[tile + 1] - component->first_visit[tile]);
    return true;
}

/* A team lists the neighbours and the pairs, once the tiles and the first showers are visible. It ends with a barrier.
 * False means that the event runs again. */
CP_DEVICE bool pf_list_pairs(cp_team team, cp_event event, const pf_scratch *scratch, const pf_model *model,
                             const pf_component *component) {
    const cp_team group = pf_groups(team);
    CP_FOR_TEAMS (group, k, component->seeds > 1 ? component->seeds : 0)
        pf_list_neighbours(group, model, component, &component->seed[k]);
    const bool listed = pf_is_searched(component->tiles, component->seeds)
                            ? pf_pair_near(team, event, scratch, component)
                            : pf_pair_all(team, event, scratch, component);
    cp_barrier(team);
    return listed;
}

#endif
