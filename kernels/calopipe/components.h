/* The tables of the module eclcc: the graphs that it takes, and the labels that it gives. */
#ifndef CALOPIPE_COMPONENTS_H
#define CALOPIPE_COMPONENTS_H

#include <calopipe/table.h>

/* One row for each cell that passes, ascending in `cell`. */
#define CP_COMPONENTS_COLUMNS(X)                              \
    X(uint32_t, cell, 1, CP_CELL_INDEX, "", "geometry index") \
    X(uint32_t, label, 1, CP_CELL_INDEX, "", "the smallest geometry index of the cell's component")
CP_TABLE(cp_components, CP_COMPONENTS_COLUMNS)

/* A graph on the nodes 0 to `nodes` - 1. An edge counts in both directions, may repeat, and may join a node to itself.
 */
#define CP_EDGES_COLUMNS(X)                  \
    X(uint32_t, source, 1, 0, "", "a node")  \
    X(uint32_t, target, 1, 0, "", "another") \
    X(uint32_t, nodes, 1, CP_SCALAR | CP_OPTIONAL, "", "their number; if absent, one more than the largest in an edge")
CP_TABLE(cp_edges, CP_EDGES_COLUMNS)

/* One row for each node of such a graph. */
#define CP_NODE_LABELS_COLUMNS(X) X(uint32_t, label, 1, 0, "", "the smallest node of this node's component")
CP_TABLE(cp_node_labels, CP_NODE_LABELS_COLUMNS)

#endif
