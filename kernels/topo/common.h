/* What growing and splitting have in common: the links that they follow, and the cells that they mask. */
#ifndef CP_TOPO_COMMON_H
#define CP_TOPO_COMMON_H

#include <calopipe/by_sampling.h>
#include <calopipe/cluster_stages.h>
#include <calopipe/links.h>

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_TOPO_PARAMS(state)                                                                                        \
    CP_CHOICE(state, neighbours, "super3D", "all2D all3D super3D",                                                   \
              "The links that count: all2D those within a layer, all3D also those between layers and subdetectors, " \
              "and super3D also those between calorimeters."),                                                       \
        CP_SAMPLINGS(state, restricted_samplings, "none",                                                            \
                     "The cells of these samplings, such as a presampler's, link only to the next layer outwards."), \
        CP_SAMPLINGS(                                                                                                \
            state, restricted_forward_samplings, "none",                                                             \
            "The cells of these samplings link only to the next layer outwards if they lie beyond forward_eta."),    \
        CP_FLOAT(state, forward_eta, "2.5", "", 0, CP_HUGE,                                                          \
                 "The |eta| beyond which the cells of restricted_forward_samplings are restricted."),                \
        CP_BOOL(state, recovered_is_good, "true",                                                                    \
                "Whether a cell that is flagged as both bad and recovered counts as good."),                         \
        CP_CHOICE(state, order_by, "et", "et energy",                                                                \
                  "The clusters descend in this quantity. On the beam axis, where et is 0, take energy.")
#define CP_TOPO_MODES                                                                               \
    {"restricted_samplings restricted_forward_samplings forward_eta", "neighbours is not all2D"}, { \
        "forward_eta", "restricted_forward_samplings is set"                                        \
    }
#define CP_TOPO_FIELDS                                               \
    uint32_t neighbours, order_by;                                   \
    cp_samplings restricted_samplings, restricted_forward_samplings; \
    float forward_eta;                                               \
    bool recovered_is_good
/* NOLINTEND(bugprone-macro-parentheses) */

/* The lanes that share the links of each cell of a front: twice as many if there are threads to spare, so that nearly
 * all cells take one step. */
CP_DEVICE cp_team topo_link_lanes(cp_team team, uint32_t front) {
    const cp_team many = cp_spread(team, 2 * CP_LINK_LANES);
    return front <= many.count ? many : cp_spread(team, CP_LINK_LANES);
}

CP_DEVICE bool cp_masked(uint32_t flags, bool recovered_is_good) {
    return (flags & (recovered_is_good ? CP_HIT_BAD | CP_HIT_RECOVERED : CP_HIT_BAD)) == CP_HIT_BAD;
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
    uint16_t by_sampling[CP_MAX_SAMPLINGS][2]; /* within forward_eta, and beyond it */
    for (uint32_t s = 0; s < geometry->samplings; s++) {
        by_sampling[s][0] = (uint16_t)(cp_has_sampling(restricted, s) ? 1u << CP_LINK_LAYER_OUT : choice->kinds);
        by_sampling[s][1] = cp_has_sampling(forward, s) ? (uint16_t)(1u << CP_LINK_LAYER_OUT) : by_sampling[s][0];
    }
    for (uint32_t cell = 0; kinds && cell < geometry->cells; cell++)
        kinds[cell] = by_sampling[geometry->sampling[cell]][cp_absf(geometry->eta[cell]) > forward_eta];
    choice->kinds_for = kinds;
    return kinds ? CP_OK : CP_ERROR;
}

#endif
