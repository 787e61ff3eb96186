/* The state and the scratch tables of pf_join. */
#ifndef CP_PF_JOIN_STATE_H
#define CP_PF_JOIN_STATE_H

#include <calopipe/union_find.h>
#include <pf/measure.h>

#define ENERGIES_COLUMNS(X)                                   \
    X(uint32_t, cell, 1, CP_CELL_INDEX, "", "geometry index") \
    X(float, energy, 1, 0, "MeV", "of the hit")
CP_TABLE(energies, ENERGIES_COLUMNS)

/* A row for each input cluster, and one more. */
#define PARTS_COLUMNS(X)                                                                          \
    X(uint32_t, first, 1, 0, "", "its first member")                                              \
    X(float, eta_variance, 1, 0, "", "its squared width")                                         \
    X(float, phi_variance, 1, 0, "", "its squared width")                                         \
    X(uint32_t, parent, 1, 0, "", "of the union-find")                                            \
    X(uint64_t, leader, 1, 0, "", "at a root: the energy and row of the best seed")               \
    X(uint64_t, key, 1, 0, "", "its place on a Z-curve, later its leader, above its row; sorted") \
    X(uint64_t, spare, 1, 0, "", "for sorting")                                                   \
    X(uint8_t, opens, 1, 0, "", "1 for the first key of a joined cluster")                        \
    X(uint32_t, start, 1, 0, "", "by joined cluster: its first key")                              \
    X(uint32_t, first_joined, 1, 0, "", "by joined cluster: its first member in the product")     \
    X(uint32_t, joined, 1, 0, "", "the row of its joined cluster")
CP_TABLE(parts, PARTS_COLUMNS)

/* A row for each input member, and one more. Of the entries of one cell in a joined cluster, the first is its owner. */
#define ENTRIES_COLUMNS(X)                                       \
    X(float, deposit, 1, 0, "MeV", "the hit's energy in a part") \
    X(uint32_t, owners_before, 1, 0, "", "among the earlier entries")
CP_TABLE(entries, ENTRIES_COLUMNS)

#define NODES_COLUMNS(X) X(uint32_t, node, sizeof(pf_node) / 4, 0, "", "a pf_node of the tree of the clusters")
CP_TABLE(nodes, NODES_COLUMNS)

enum { NO_HIT, OTHER_SAMPLING, TOO_LARGE, OUT_OF_ORDER };

typedef struct join_state {
    cp_samplings samplings;
    cp_numbers depth, position_threshold;
    float n_sigma_eta, n_sigma_phi, min_width;
    cp_table clusters, members, hits, lookup, joined, joined_members, parts, entries, nodes;
    pf_detector detector;
    const float *depth_of, *position_threshold_of; /* by sampling */
} join_state;

typedef struct join_event {
    pf_clusters_const clusters;
    cp_members_const members;
    parts part;
    entries entry;
    cp_cell_finder finder;
    const float *hit_energy;
} join_event;

CP_DEVICE join_event open_event(const join_state *self, cp_event event) {
    const energies_const hits = energies_read(event, self->hits);
    const cp_lookup_const lookup = cp_lookup_read(event, self->lookup);
    const cp_cell_finder finder = {lookup.rows ? lookup.word : NULL, hits.cell, hits.rows,
                                   lookup.identity && *lookup.identity};
    const join_event view = {pf_clusters_read(event, self->clusters),
                             cp_members_read(event, self->members),
                             parts_write(event, self->parts),
                             entries_write(event, self->entries),
                             finder,
                             hits.energy};
    return view;
}

CP_DEVICE uint32_t part_at(const join_event *view, uint32_t place) {
    return (uint32_t)view->part.key[place];
}

CP_DEVICE float hit_energy(const join_state *self, cp_event event, const join_event *view, uint32_t cell) {
    const uint32_t row = cp_cell_row(view->finder, cell);
    if (row == CP_NONE)
        cp_raise(event, NO_HIT, cell);
    else if (!cp_has_sampling(&self->samplings, self->detector.sampling[cell]))
        cp_raise(event, OTHER_SAMPLING, cell);
    return row == CP_NONE ? 0 : view->hit_energy[row];
}

#endif
