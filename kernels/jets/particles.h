/* Before the merging: reads the particles, removes pile-up, sums the transverse momenta, and fills the tiles. */
#ifndef CP_JETS_PARTICLES_H
#define CP_JETS_PARTICLES_H

#include "jets/tiles.h"
#include <calopipe/sort.h>
#include <calopipe/sum.h>

#define MOST_ENERGY 1e30           /* MeV; sums of it still fit a float */
#define TILED_RAPIDITY 20.0        /* the tiles reach no further */
enum { TILES_FOR_A_PARTICLE = 2 }; /* at most, so that a small radius costs no more than a large one */

/* A cluster's is exactly its et, so that cuts on it mean what they say. */
CP_DEVICE double particle_pt(const jet_finder *self, cp_event event, uint32_t row) {
    if (cp_present(self->massless))
        return (double)massless_read(event, self->massless).et[row];
    return cp_sqrt(pt_squared(((const momentum *)pseudojets_read(event, self->pseudojets).momentum)[row]));
}

/* Gives a row its momentum and its point. Returns false if it is left out. */
CP_DEVICE bool read_particle(const jet_finder *self, cp_event event, uint32_t row, momentum *p, point *at) {
    if (cp_present(self->massless)) {
        const massless_const in = massless_read(event, self->massless);
        const double et = (double)in.et[row], eta = (double)in.eta[row], phi = (double)in.phi[row];
        if (et <= 0)
            return false;
        const momentum found = {et * cp_cos(phi), et * cp_sin(phi), et * cp_sinh(eta), et * cp_cosh(eta)};
        const point given = {eta, cp_wrap_phi(phi), 0, weight_of(self->algorithm, et * et)};
        *p = found;
        *at = self->algorithm == DURHAM ? point_on_sphere(found) : given;
    } else {
        const massive_const in = massive_read(event, self->massive);
        const momentum found = {(double)in.px[row], (double)in.py[row], (double)in.pz[row], (double)in.energy[row]};
        if (found.energy <= 0)
            return false;
        *p = found;
        *at = self->algorithm == DURHAM ? point_on_sphere(found) : point_in_plane(self->algorithm, found);
    }
    if (cp_abs(p->px) + cp_abs(p->py) + cp_abs(p->pz) + p->energy < MOST_ENERGY)
        return true;
    cp_raise(event, NOT_FINITE, row);
    return false;
}

/* SoftKiller's threshold: the median, over patches of equal area, of the highest pt in each. */
CP_DEVICE double softkiller_cut(const jet_finder *self, cp_event event, cp_team team, uint32_t rows) {
    const pseudojets_const all = pseudojets_read(event, self->pseudojets);
    const sorting highest = sorting_write(event, self->sorting);
    const uint32_t patches = self->patch_bands * self->patch_sectors;
    CP_FOR (team, patch, patches)
        highest.key[patch] = 0;
    cp_barrier(team);
    CP_FOR (team, row, rows) {
        if (all.parent[row] == CP_NONE)
            continue;
        const point at = ((const point *)all.point)[row];
        const double along = (at.x + self->patch_rapidity) / (2 * self->patch_rapidity) * self->patch_bands;
        const double around = (at.y < 0 ? at.y + 2 * CP_PI : at.y) / (2 * CP_PI) * self->patch_sectors;
        if (along >= 0 && along < self->patch_bands)
            cp_atomic_max64(
                &highest.key[(uint32_t)along * self->patch_sectors + (uint32_t)around % self->patch_sectors],
                cp_double_bits(particle_pt(self, event, row)));
    }
    cp_sort(team, highest.key, highest.spare, patches);
    return cp_bits_double(highest.key[patches / 2]);
}

CP_DEVICE void sum_particles(const jet_finder *self, cp_event event, cp_team team, uint32_t rows) {
    enum { PX, PY, PT, ENERGY, SUMS };
    const pseudojets all = pseudojets_write(event, self->pseudojets);
    double total[SUMS];
    CP_SUM (team, total, terms, row, rows) {
        if (all.parent[row] == CP_NONE)
            continue;
        const momentum p = ((const momentum *)all.momentum)[row];
        terms[PX] += p.px;
        terms[PY] += p.py;
        terms[PT] += particle_pt(self, event, row);
        terms[ENERGY] += p.energy;
    }
    if (cp_once(team)) {
        const jets out = jets_write(event, self->jets);
        *out.missing_et = (float)cp_sqrt(total[PX] * total[PX] + total[PY] * total[PY]);
        *out.missing_phi = (float)azimuth_of(-total[PX], -total[PY]);
        *out.sum_et = (float)total[PT];
        *all.total_energy = total[ENERGY];
    }
}

/* Chooses tiles that cover the particles, and returns their number. */
CP_DEVICE uint32_t choose_tiles(const jet_finder *self, cp_event event, cp_team team, uint32_t rows) {
    const pseudojets all = pseudojets_write(event, self->pseudojets);
    double below = 0, above = 0; /* the reach from either end of the tiled range, which is never negative */
    uint32_t particles = 0;
    CP_FOR (team, row, rows) {
        if (all.parent[row] == CP_NONE)
            continue;
        const double rapidity = cp_min(cp_max(((const point *)all.point)[row].x, -TILED_RAPIDITY), TILED_RAPIDITY);
        below = cp_max(below, TILED_RAPIDITY - rapidity);
        above = cp_max(above, TILED_RAPIDITY + rapidity);
        particles++;
    }
    particles = cp_team_add(team, particles);
    const double lowest = TILED_RAPIDITY - cp_bits_double(cp_team_max64(team, cp_double_bits(below)));
    const double span = cp_max(cp_bits_double(cp_team_max64(team, cp_double_bits(above))) - TILED_RAPIDITY - lowest, 1);
    const double width =
        cp_max(self->radius * (1 + 1e-9), cp_sqrt(span * 2 * CP_PI / TILES_FOR_A_PARTICLE / (particles + 1)));
    const uint32_t bands = (uint32_t)(span / width) + 1, sectors = (uint32_t)cp_max(2 * CP_PI / width, 3);
    if (cp_once(team)) {
        *all.particles = particles;
        *all.lowest = lowest;
        *all.per_rapidity = 1 / width;
        *all.bands = bands;
        *all.sectors = sectors;
    }
    cp_barrier(team);
    return self->algorithm == DURHAM ? 1 : (bands + 2) * sectors;
}

/* A counting sort. No result depends on the order within a tile. */
CP_DEVICE void fill_tiles(const jet_finder *self, cp_event event, cp_team team, uint32_t rows, uint32_t tile_count) {
    const jet_event view = open_event(self, event);
    CP_FOR (team, t, tile_count)
        view.tiles[t].count = 0;
    cp_barrier(team);
    CP_FOR (team, row, rows) {
        if (view.parent[row] == CP_NONE)
            continue;
        view.tile_of[row] = tile_of(&view, self->algorithm == DURHAM, view.points[row]);
        view.histories[row].slot = cp_atomic_add(&view.tiles[view.tile_of[row]].count, 1);
    }
    cp_barrier(team);
    for (uint32_t t = team.rank, first = 0, total; t - team.rank < tile_count; t += team.size, first += total) {
        const uint32_t before = cp_team_scan(team, t < tile_count ? view.tiles[t].count : 0, &total);
        if (t < tile_count) {
            view.tiles[t].first = first + before;
            view.tiles[t].room = view.tiles[t].count;
        }
    }
    cp_barrier(team);
    CP_FOR (team, row, rows) {
        if (view.parent[row] == CP_NONE)
            continue;
        const uint32_t slot = view.histories[row].slot += view.tiles[view.tile_of[row]].first;
        view.slot_point[slot] = view.points[row];
        view.slot_row[slot] = row;
    }
}

/* A team for each event. Afterwards every particle that takes part is a pseudojet in a tile. */
CP_KERNEL_AS(take_particles, jet_finder, CP_SHAPE_TEAM, JETS_THREADS, 0) {
    const pseudojets all = pseudojets_write(event, self->pseudojets);
    const uint32_t rows = cp_rows(event, self->input);
    CP_FOR (team, row, rows)
        all.parent[row] =
            read_particle(self, event, row, (momentum *)all.momentum + row, (point *)all.point + row) ? row : CP_NONE;
    if (self->pileup == SOFTKILLER) {
        const double cut = softkiller_cut(self, event, team, rows);
        CP_FOR (team, row, rows)
            if (all.parent[row] != CP_NONE && cut > 0 && particle_pt(self, event, row) <= cut)
                all.parent[row] = CP_NONE;
        if (cp_once(team))
            *jets_write(event, self->jets).pileup_cut = (float)cut;
    }
    cp_barrier(team);
    sum_particles(self, event, team, rows);
    const uint32_t tile_count = choose_tiles(self, event, team, rows);
    if (cp_set_rows(event, self->tiles, tile_count))
        fill_tiles(self, event, team, rows, tile_count);
}

#endif
