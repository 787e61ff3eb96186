/* The links that eclcc follows, as lists for its kernels. */
#ifndef CP_ECLCC_LINKS_H
#define CP_ECLCC_LINKS_H

#include "state.h"
#include <string.h>
#include <strings.h>

#define KINDS(first, last) ((2u << CP_LINK_##last) - (1u << CP_LINK_##first))

static const struct {
    const char *name;
    uint32_t kinds;
} link_sets[] = {{"none", 0},
                 {"phi", KINDS(PHI_DOWN, PHI_UP)},
                 {"eta", KINDS(ETA_DOWN, ETA_UP)},
                 {"sides", KINDS(PHI_DOWN, ETA_UP)},
                 {"corners", KINDS(PHI_DOWN, CORNER)},
                 {"layers", KINDS(LAYER_IN, LAYER_OUT)},
                 {"subdetectors", KINDS(SUBDET_IN, SUBDET_OUT)},
                 {"calorimeters", KINDS(CALO_IN, CALO_OUT)},
                 {"all", KINDS(PHI_DOWN, CALO_OUT)}};
#define LINK_SETS "none, phi, eta, sides, corners (with the sides), layers, subdetectors, calorimeters or all"

static inline int choose_kinds(eclcc_state *self, cp_context *context) {
    for (uint32_t i = 0; i < self->topo_neighbours.count; i++) {
        size_t set = 0;
        while (set < CP_LENGTH(link_sets) && strcasecmp(link_sets[set].name, self->topo_neighbours.word[i]) != 0)
            set++;
        if (set == CP_LENGTH(link_sets))
            return cp_fail_key(context, "topo_neighbours", "found \"%s\", expected " LINK_SETS,
                               self->topo_neighbours.word[i]);
        self->kinds |= link_sets[set].kinds;
    }
    return CP_OK;
}

/* Moves on the end of the list of each chosen link's larger cell, and puts the smaller there if there are `lists`. */
static inline void deal_links(const eclcc_state *self, const cp_geometry *geometry, uint32_t *ends, uint32_t *lists) {
    for (uint32_t a = 0; a < geometry->cells; a++)
        for (uint32_t link = geometry->link_offsets[a]; link < geometry->link_offsets[a + 1]; link++) {
            const uint32_t b = geometry->link_cell[link];
            if (!(self->kinds >> geometry->link_kind[link] & 1) ||
                !cp_has_sampling(&self->samplings, geometry->sampling[a]) ||
                !cp_has_sampling(&self->samplings, geometry->sampling[b]))
                continue;
            const uint32_t place = ends[a > b ? a : b]++;
            if (lists)
                lists[place] = a > b ? b : a;
        }
}

/* Closes up the lists, of which cell c's ends at offsets[c + 1], without repeats. `last_in` starts as zeros. */
static inline uint32_t drop_repeats(uint32_t cells, uint32_t *offsets, uint32_t *lists, uint32_t *last_in) {
    uint32_t longest = 0;
    for (uint32_t cell = 0, from = 0, to = 0; cell < cells; cell++) {
        for (; from < offsets[cell + 1]; from++)
            if (last_in[lists[from]] != cell) { /* cell 0 has no smaller neighbour */
                last_in[lists[from]] = cell;
                lists[to++] = lists[from];
            }
        offsets[cell + 1] = to;
        longest = to - offsets[cell] > longest ? to - offsets[cell] : longest;
    }
    return longest;
}

typedef struct link_lists {
    const uint32_t *offsets, *cell;
    uint32_t longest;
} link_lists;

/* A link counts in both directions, and ECL-CC handles it at its larger end, so it is kept only there. */
static inline int build_links(void *value, const void *user, cp_context *context) {
    const eclcc_state *const self = (const eclcc_state *)user;
    const cp_geometry *const geometry = cp_get_geometry(context);
    link_lists *const made = (link_lists *)value;
    const uint32_t cells = geometry->cells;
    uint32_t *offsets = (uint32_t *)cp_alloc(context, (size_t)cells + 2, sizeof *offsets);
    uint32_t *last_in = (uint32_t *)cp_temporary(context, cells, sizeof *last_in);
    uint32_t *lists = (uint32_t *)cp_alloc(context, geometry->link_offsets[cells], sizeof *lists);
    if (!offsets || !last_in || !lists)
        return CP_ERROR;
    deal_links(self, geometry, offsets + 2, NULL);
    for (uint32_t cell = 0; cell < cells; cell++)
        offsets[cell + 2] += offsets[cell + 1];
    deal_links(self, geometry, offsets + 1, lists);
    made->longest = drop_repeats(cells, offsets, lists, last_in);
    made->offsets = (const uint32_t *)cp_upload(context, offsets, ((size_t)cells + 1) * sizeof *offsets);
    made->cell = (const uint32_t *)cp_upload(context, lists, offsets[cells] * sizeof *lists);
    return CP_OK;
}

static inline int upload_links(eclcc_state *self, cp_context *context) {
    uint32_t key[1 + CP_LENGTH(self->samplings.bits)] = {self->kinds};
    link_lists lists = {NULL, NULL, 0};
    memcpy(key + 1, self->samplings.bits, sizeof self->samplings.bits);
    const int status = CP_SHARE(context, NULL, key, build_links, self, lists);
    self->link_offsets = lists.offsets;
    self->link_cell = lists.cell;
    self->longest_list = lists.longest;
    return status;
}

#endif
