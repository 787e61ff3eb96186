/* After the merging: the jets by descending pt, and their constituents. */
#ifndef CP_JETS_RESULTS_H
#define CP_JETS_RESULTS_H

#include "jets/particles.h"

/* The jet that a particle ended in. The path is halved on the way, which other threads may do too. */
CP_DEVICE uint32_t find_root(uint32_t *parent, uint32_t row) {
    for (uint32_t up = cp_load(&parent[row]); up != row; up = cp_load(&parent[row])) {
        const uint32_t above = cp_load(&parent[up]);
        cp_store(&parent[row], above);
        row = above;
    }
    return row;
}

/* A jet of one cluster repeats that cluster's numbers, without the rounding of a way through its momentum. */
CP_DEVICE bool is_one_cluster(const jet_finder *self, const pseudojets *all, uint32_t row) {
    return cp_present(self->massless) && !all->merged[row];
}

CP_DEVICE double jet_pt(const jet_finder *self, cp_event event, const pseudojets *all, uint32_t row) {
    return is_one_cluster(self, all, row) ? particle_pt(self, event, row)
                                          : cp_sqrt(pt_squared(((const momentum *)all->momentum)[row]));
}

CP_DEVICE void write_jet(const jet_finder *self, cp_event event, const pseudojets *all, uint32_t row, uint32_t jet) {
    const jets out = jets_write(event, self->jets);
    const momentum p = ((const momentum *)all->momentum)[row];
    out.pt[jet] = (float)jet_pt(self, event, all, row);
    out.energy[jet] = (float)p.energy;
    if (is_one_cluster(self, all, row)) {
        const massless_const in = massless_read(event, self->massless);
        out.rapidity[jet] = in.eta[row];
        out.phi[jet] = (float)cp_wrap_phi((double)in.phi[row]);
        out.mass[jet] = 0;
    } else {
        const double square = transverse_mass_squared(p) - pt_squared(p);
        out.rapidity[jet] = (float)rapidity_of(p);
        out.phi[jet] = (float)azimuth_of(p.px, p.py);
        out.mass[jet] = (float)cp_copysign(cp_sqrt(cp_abs(square)), square);
    }
}

/* Puts the keys that are wanted into `keys`, one after the other. All threads call it together. */
CP_DEVICE void gather_key(cp_team team, bool wanted, uint64_t key, uint64_t *keys, uint32_t *count) {
    uint32_t total;
    const uint32_t before = cp_team_scan(team, wanted, &total);
    if (wanted)
        keys[*count + before] = key;
    *count += total;
}

/* A team for each event. */
CP_KERNEL_AS(write_jets, jet_finder, CP_SHAPE_TEAM, JETS_THREADS, 0) {
    const pseudojets all = pseudojets_write(event, self->pseudojets);
    const sorting order = sorting_write(event, self->sorting);
    const uint32_t rows = cp_rows(event, self->input);
    uint32_t count = 0;
    CP_FOR (team, row, rows)
        all.merged[row] = 0;
    cp_barrier(team);
    CP_FOR (team, row, rows)
        if (all.parent[row] != row && all.parent[row] != CP_NONE)
            cp_store(&all.merged[all.parent[row]], 1);
    cp_barrier(team);
    for (uint32_t row = team.rank; row - team.rank < rows; row += team.size) {
        const double pt = row < rows && all.parent[row] == row ? jet_pt(self, event, &all, row) : -1;
        gather_key(team, pt >= self->min_pt, (uint64_t)~cp_order_key((float)pt) << 32 | row, order.key, &count);
        if (row < rows)
            all.jet[row] = CP_NONE;
    }
    if (!cp_set_rows(event, self->jets, count))
        return;
    cp_sort(team, order.key, order.spare, count);
    CP_FOR (team, jet, count) {
        write_jet(self, event, &all, (uint32_t)order.key[jet], jet);
        all.jet[(uint32_t)order.key[jet]] = jet;
    }
    cp_barrier(team);
    count = 0;
    for (uint32_t row = team.rank; row - team.rank < rows; row += team.size) {
        const bool used = row < rows && cp_load(&all.parent[row]) != CP_NONE;
        const uint32_t jet = used ? all.jet[find_root(all.parent, row)] : CP_NONE;
        gather_key(team, jet != CP_NONE, (uint64_t)jet << 32 | row, order.key, &count);
    }
    if (!cp_set_rows(event, self->constituents, count))
        return;
    cp_sort(team, order.key, order.spare, count);
    const constituents out = constituents_write(event, self->constituents);
    CP_FOR (team, k, count) {
        out.jet[k] = (uint32_t)(order.key[k] >> 32);
        out.cluster[k] = (uint32_t)order.key[k];
    }
}

#endif
