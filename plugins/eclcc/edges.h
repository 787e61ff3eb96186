/* The kernels of eclcc for a list of edges, in the order of their launches. */
#ifndef CP_ECLCC_EDGES_H
#define CP_ECLCC_EDGES_H

#include "state.h"

/* A thread checks the ends of each edge; `span` covers them all afterwards. */
CP_KERNEL(check_edges, eclcc_state) {
    const cp_edges_const edges = cp_edges_read(event, self->edges);
    const uint32_t limit = edges.nodes ? *edges.nodes : CP_MAX_ROWS - 1;
    uint32_t span = edges.nodes ? limit : 0;
    CP_FOR (team, edge, edges.rows) {
        const uint32_t high = edges.source[edge] > edges.target[edge] ? edges.source[edge] : edges.target[edge];
        if (high >= limit)
            cp_raise(event, NO_SUCH_NODE, high);
        else if (high >= span)
            span = high + 1;
    }
    span = cp_team_max(team, span);
    if (team.rank == 0)
        cp_atomic_max(nodes_write(event, self->nodes).span, span);
}

CP_KERNEL(clear_lists, eclcc_state) {
    const nodes node = nodes_write(event, self->nodes);
    if (cp_set_rows(event, self->labels, *node.span))
        CP_FOR (team, v, *node.span)
            node.end[v] = 0;
}

/* A thread moves on the end of the list of each edge's larger node and, if `record`, puts the edge there. */
CP_DEVICE void deal_edges(cp_team team, const eclcc_state *self, cp_event event, bool record) {
    const cp_edges_const edges = cp_edges_read(event, self->edges);
    uint32_t *end = nodes_write(event, self->nodes).end, *target = lists_write(event, self->lists).target;
    CP_FOR (team, edge, edges.rows) {
        const uint32_t a = edges.source[edge], b = edges.target[edge];
        if (a == b)
            continue;
        const uint32_t place = cp_atomic_add(&end[a > b ? a : b], 1);
        if (record)
            target[place] = a > b ? b : a;
    }
}

CP_KERNEL(count_edges, eclcc_state) {
    deal_edges(team, self, event, false);
}

/* A thread takes room for each node's list, and leaves it empty. No label depends on the lists' order. */
CP_KERNEL(place_lists, eclcc_state) {
    const nodes node = nodes_write(event, self->nodes);
    CP_FOR (team, v, *node.span)
        node.first[v] = node.end[v] = node.end[v] ? cp_add_rows(event, self->lists, node.end[v]) : 0;
}

CP_KERNEL(fill_lists, eclcc_state) {
    deal_edges(team, self, event, true);
}

CP_DEVICE cp_graph graph_of_edges(const eclcc_state *self, cp_event event) {
    const nodes_const node = nodes_read(event, self->nodes);
    const cp_graph graph = {
        *node.span, node.first, node.end, lists_read(event, self->lists).target, false, NULL, {NULL, NULL, 0, false},
        NULL};
    return graph;
}

CP_DEVICE cp_eclcc work_on_edges(const eclcc_state *self, cp_event event) {
    const nodes node = nodes_write(event, self->nodes);
    const cp_eclcc work = {cp_node_labels_write(event, self->labels).label, node.queue, node.queued};
    return work;
}

ECLCC_STEPS(edges)

CP_KERNEL(flatten_edges, eclcc_state) {
    cp_eclcc_flatten(team, cp_rows(event, self->labels), work_on_edges(self, event).parent);
}

static inline void label_edges(const eclcc_state *self, cp_context *context) {
    const uint32_t edge_rows = cp_capacity(context, self->edges), node_rows = cp_capacity(context, self->labels);
    CP_LAUNCH(context, check_edges, self, edge_rows);
    CP_LAUNCH(context, clear_lists, self, node_rows);
    CP_LAUNCH(context, count_edges, self, edge_rows);
    CP_LAUNCH(context, place_lists, self, node_rows);
    CP_LAUNCH(context, fill_lists, self, edge_rows);
    CP_LAUNCH(context, start_edges, self, node_rows);
    CP_LAUNCH(context, hook_edges, self, node_rows);
    CP_LAUNCH(context, hook_queued_edges, self, edge_rows);
    CP_LAUNCH(context, flatten_edges, self, node_rows);
}

#endif
