/* The state and the tables of eclcc. */
#ifndef CP_ECLCC_STATE_H
#define CP_ECLCC_STATE_H

#include <calopipe/by_sampling.h>
#include <calopipe/cluster_stages.h>
#include <calopipe/components.h>
#include <calopipe/eclcc.h>
#include <calopipe/gain_table.h>
#include <calopipe/grid.h>
#include <calopipe/hit_clusters.h>

#define SIGNALS_COLUMNS(X)                                    \
    X(uint32_t, cell, 1, CP_CELL_INDEX, "", "geometry index") \
    X(float, energy, 1, 0, "MeV", "may be negative")          \
    X(uint8_t, gain, 1, CP_OPTIONAL, "", "0 to 3")            \
    X(uint8_t, flags, 1, CP_OPTIONAL, "", "bit 1 bad, bit 2 recovered")
CP_TABLE(signals, SIGNALS_COLUMNS)

/* A row for each 32 cells. */
#define CHOSEN_COLUMNS(X) X(uint64_t, word, 1, 0, "", "which of them pass, and the node of the first")
CP_TABLE(chosen, CHOSEN_COLUMNS)

/* A row for each node. */
#define NODES_COLUMNS(X)                                             \
    X(uint32_t, queue, 1, 0, "", "nodes of high degree")             \
    X(uint32_t, parent, 1, 0, "", "cells: of the union-find")        \
    X(uint32_t, group, 1, 0, "", "clusters: that of a root")         \
    X(uint32_t, first, 1, 0, "", "edges: its list's start")          \
    X(uint32_t, end, 1, 0, "", "edges: its list's end")              \
    X(uint32_t, queued, 2, CP_SCALAR, "", "for warps and for teams") \
    X(uint32_t, span, 1, CP_SCALAR, "", "edges: one more than the largest node")
CP_TABLE(nodes, NODES_COLUMNS)

#define LISTS_COLUMNS(X) X(uint32_t, target, 1, 0, "", "the smaller end of an edge")
CP_TABLE(lists, LISTS_COLUMNS)

enum { CLUSTERS, LABELS };
enum { NO_SUCH_NODE = CP_HIT_ERROR_COUNT, NO_SUCH_GAIN };

typedef struct eclcc_state {
    cp_samplings samplings;
    cp_numbers threshold;
    float noise_threshold;
    bool both_signs;
    cp_words topo_neighbours;
    uint32_t product;
    const char *cells, *hits, *distance, *window, *period;
    cp_words coordinates;
    bool per_layer;
    float seed_threshold;

    cp_table edges, labels, nodes, lists, chosen;
    cp_cells_input input;
    cp_cluster_stages build;

    uint32_t kinds; /* a bit for each kind of link */
    uint32_t detector_cells, longest_list;
    const uint8_t *sampling;
    const float *least; /* by sampling */
    cp_gain_table noise;
    const uint32_t *link_offsets, *link_cell; /* each link once, at its larger end */

    bool by_position; /* links come from `distance` or `window` */
    float square_distance, half_width[3];
    cp_space space;
    cp_hit_builder builder;
} eclcc_state;

/* The first three launches of ECL-CC, for the graph that graph_of_KIND gives and the arrays of work_on_KIND. */
#define ECLCC_STEP(step, kind)                                        \
    CP_KERNEL_AS(step##_##kind, eclcc_state, CP_SHAPE_WIDE, 256, 6) { \
        const cp_graph graph = graph_of_##kind(self, event);          \
        cp_eclcc_##step(team, &graph, work_on_##kind(self, event));   \
    }
#define ECLCC_STEPS(kind) ECLCC_STEP(start, kind) ECLCC_STEP(hook, kind) ECLCC_STEP(hook_queued, kind)

#endif
