/* Connected components by ECL-CC (Jaiganesh and Burtscher, HPDC 2018), on the union-find of union_find.h.
 *
 * All the event's threads call the four steps in order, each in a launch of its own:
 * cp_eclcc_start, cp_eclcc_hook, cp_eclcc_hook_queued and cp_eclcc_flatten. Then `parent` holds the smallest node of
 * each node's component. An edge must be in the list of its larger end; it may be in the other's too, and may repeat.
 */
#ifndef CALOPIPE_ECLCC_H
#define CALOPIPE_ECLCC_H

#include <calopipe/cells.h>
#include <calopipe/union_find.h>

/* The longest lists that one thread and one warp handle. */
enum { CP_ECLCC_THREAD_DEGREE = 16, CP_ECLCC_WARP_DEGREE = 352 };

/* Node v has the neighbours target[begin[v]] to target[end[v] - 1]. For compressed rows, `end` is `begin + 1`. */
typedef struct cp_graph {
    uint32_t nodes;
    const uint32_t *begin, *end, *target;
    /* If `of_cells`, the lists are those of the whole detector, and the nodes are some of an event's cells. */
    bool of_cells;
    const uint32_t *cell;   /* the geometry index of each node, ascending */
    cp_cell_finder finder;  /* from a geometry index to a row */
    const uint64_t *chosen; /* from a row to a node: a word for cp_lookup_step for each 32 rows */
} cp_graph;

typedef struct cp_eclcc {
    uint32_t *parent; /* [nodes] */
    uint32_t *queue;  /* [nodes]: work for warps from the front, and for whole teams from the back */
    uint32_t *queued; /* [2]: how much there is of each; zero at the start */
} cp_eclcc;

typedef struct cp_edge_range {
    uint32_t begin, end;
} cp_edge_range;

CP_DEVICE cp_edge_range cp_edges_of(const cp_graph *graph, uint32_t node) {
    const uint32_t list = graph->of_cells ? graph->cell[node] : node;
    const cp_edge_range range = {graph->begin[list], graph->end[list]};
    return range;
}

/* The node that an edge leads to, or CP_NONE. */
CP_DEVICE uint32_t cp_edge_target(const cp_graph *graph, uint32_t edge) {
    if (!graph->of_cells)
        return graph->target[edge];
    const uint32_t row = cp_cell_row(graph->finder, graph->target[edge]);
    return row == CP_NONE ? CP_NONE : cp_lookup_step(graph->chosen[row / 32], row % 32);
}

/* For the CPU: the lists of cells are scattered, so it fetches those of the nodes that come soon. */
CP_DEVICE void cp_prefetch_edges(const cp_graph *graph, uint32_t node) {
    if (!CP_SERIAL || !graph->of_cells || node + 16 >= graph->nodes)
        return;
    CP_PREFETCH(&graph->begin[graph->cell[node + 16]]);
    CP_PREFETCH(&graph->target[graph->begin[graph->cell[node + 8]]]);
}

/* A thread points each node at its first smaller neighbour. It gives up on a long list, which would hold up the whole
 * launch for the sake of one shortcut. */
CP_DEVICE void cp_eclcc_start(cp_team team, const cp_graph *graph, cp_eclcc work) {
    CP_FOR (team, node, graph->nodes) {
        cp_prefetch_edges(graph, node);
        const cp_edge_range edges = cp_edges_of(graph, node);
        const uint32_t degree = edges.end - edges.begin;
        uint32_t smaller = CP_NONE;
        for (uint32_t i = 0; i < degree && i < CP_ECLCC_THREAD_DEGREE && smaller >= node; i++)
            smaller = cp_edge_target(graph, edges.begin + i);
        work.parent[node] = smaller < node ? smaller : node;
    }
}

/* Joins a node with its smaller neighbours along every `step`th edge of a range. */
CP_DEVICE void cp_hook_edges(const cp_graph *graph, uint32_t *parent, uint32_t node, cp_edge_range edges,
                             uint32_t step) {
    uint32_t root = cp_find(parent, node);
    for (uint32_t edge = edges.begin; edge < edges.end; edge += step) {
        const uint32_t other = cp_edge_target(graph, edge);
        if (other < node)
            root = cp_hook(parent, root, cp_find(parent, other));
    }
}

/* A thread hooks each node of low degree, and queues the others. */
CP_DEVICE void cp_eclcc_hook(cp_team team, const cp_graph *graph, cp_eclcc work) {
    CP_FOR (team, node, graph->nodes) {
        const cp_edge_range edges = cp_edges_of(graph, node);
        const uint32_t degree = edges.end - edges.begin;
        if (degree > CP_ECLCC_WARP_DEGREE)
            work.queue[graph->nodes - 1 - cp_atomic_add(&work.queued[1], 1)] = node;
        else if (degree > CP_ECLCC_THREAD_DEGREE)
            work.queue[cp_atomic_add(&work.queued[0], 1)] = node;
        else if (cp_peek(&work.parent[node]) != node) /* a node that is still a root has no smaller neighbour */
            cp_hook_edges(graph, work.parent, node, edges, 1);
    }
}

CP_DEVICE void cp_hook_together(cp_team team, const cp_graph *graph, uint32_t *parent, uint32_t node) {
    cp_edge_range edges = cp_edges_of(graph, node);
    edges.begin += team.rank;
    cp_hook_edges(graph, parent, node, edges, team.size);
}

/* A team hooks each queued node of high degree, and then a warp each of the others. No launch is needed if no list is
 * longer than CP_ECLCC_THREAD_DEGREE. */
CP_DEVICE void cp_eclcc_hook_queued(cp_team team, const cp_graph *graph, cp_eclcc work) {
    CP_FOR_TEAMS (team, i, work.queued[1])
        cp_hook_together(team, graph, work.parent, work.queue[graph->nodes - 1 - i]);
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, i, work.queued[0])
        cp_hook_together(warp, graph, work.parent, work.queue[i]);
}

/* Points a node at its root, and returns that. For the last step, when all hooks are done. */
CP_DEVICE uint32_t cp_flatten(uint32_t *parent, uint32_t node) {
    const uint32_t first = cp_peek(&parent[node]), root = cp_root(parent, first);
    if (root != first)
        cp_store(&parent[node], root);
    return root;
}

CP_DEVICE void cp_eclcc_flatten(cp_team team, uint32_t nodes, uint32_t *parent) {
    CP_FOR (team, node, nodes)
        cp_flatten(parent, node);
}

#endif
