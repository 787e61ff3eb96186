/* What growing and splitting have in common: the links that they follow, and the cells that they mask. */
#ifndef CP_TOPO_COMMON_H
#define CP_TOPO_COMMON_H

#include <calopipe/cluster_stages.h>
#include <calopipe/links.h>

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_TOPO_PARAMS(state)                                                                                     \
    CP_CHOICE(state, neighbours, "super3D", "all2D all3D super3D", "link kinds: 0 to 4, 0 to 8, or 0 to 10"),     \
        CP_SAMPLINGS(state, restricted_samplings, "none", "cells that only link to the next layer outwards"),     \
        CP_SAMPLINGS(state, restricted_forward_samplings, "none", "the same, beyond forward_eta"),                \
        CP_FLOAT(state, forward_eta, "2.5", "", 0, CP_HUGE, "the |eta| beyond which those cells are restricted"), \
        CP_BOOL(state, recovered_is_good, "true", "bad cells that were recovered are not masked"),                \
        CP_CHOICE(state, order_by, "et", "et energy", "the quantity in which the clusters descend")
#define CP_TOPO_FIELDS                                               \
    uint32_t neighbours, order_by;                                   \
    cp_samplings restricted_samplings, restricted_forward_samplings; \
    float forward_eta;                                               \
    bool recovered_is_good
/* NOLINTEND(bugprone-macro-parentheses) */

/* One team takes a front of up to this many cells in one step, so from then on the others would only slow it down. */

enum { CP_SMALL_FRONT = CP_SERIAL ? 0 : 256 };

CP_DEVICE bool cp_masked(uint32_t flags, bool recovered_is_good) {
    return (flags & (recovered_is_good ? CP_HIT_BAD | CP_HIT_RECOVERED : CP_HIT_BAD)) == CP_HIT_BAD;
}

/* For the CPU, at a place of a front with 16 more rows: fetches the links of those, and the `words` that they lead to.
 */
CP_DEVICE void cp_prefetch_front(cp_links links, cp_cell_finder finder, const uint32_t *rows, const uint32_t *words) {
    cp_prefetch_links(links, cp_row_cell(finder, rows[10]), cp_row_cell(finder, rows[16]));
    const cp_span span = links.span[cp_row_cell(finder, rows[2])];
    for (uint32_t link = 0; finder.identity && link < 5 && span.count; link++)
        CP_PREFETCH(&words[rows[2] + links.step[span.first + (span.count - 1) * link / 4]]);
}

static inline uint32_t cp_topo_kinds(uint32_t neighbours) {
    return neighbours == 0 ? CP_2D_LINKS : neighbours == 1 ? CP_3D_LINKS : CP_ALL_LINKS;
}

/* In `setup`: the links along which clusters grow. `kinds_for` stays NULL if no cell is restricted. */
static inline int cp_topo_link_choice(cp_context *context, uint32_t neighbours, const cp_samplings *restricted,
                                      const cp_samplings *forward, float forward_eta, cp_link_choice *choice) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    choice->kinds = cp_topo_kinds(neighbours);
    choice->kinds_for = NULL;
    choice->reverse = false;
    if (choice->kinds == CP_2D_LINKS || !(restricted->entries || forward->entries))
        return CP_OK;
    uint16_t *const kinds = (uint16_t *)cp_temporary(context, geometry->cells, sizeof *kinds);
    for (uint32_t cell = 0; kinds && cell < geometry->cells; cell++) {
        const uint32_t sampling = geometry->sampling[cell];
        const bool beyond = cp_has_sampling(forward, sampling) && cp_absf(geometry->eta[cell]) > forward_eta;
        kinds[cell] =
            (uint16_t)(beyond || cp_has_sampling(restricted, sampling) ? 1u << CP_LINK_LAYER_OUT : choice->kinds);
    }
    choice->kinds_for = kinds;
    return kinds ? CP_OK : CP_ERROR;
}

#endif
