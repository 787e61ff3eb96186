/* A tree of boxes, to find the items of a list that lie near a place.
 *
 * Each item has a box, and eight consecutive boxes make a node, which a group tests at once. The box around a node is
 * an item of the next level. So the search is quick if items that follow each other lie close together, as cells do in
 * a geometry, and it finds them in ascending order.
 */
#ifndef CP_PF_BOXES_H
#define CP_PF_BOXES_H

#include <pf/lanes.h>

/* A search tests every node of the last level, which covers 512 items, or 4,096 on the CPU. On a GPU a further level
 * would add a barrier, and a load to wait for in every search. */
enum { PF_LEVELS = CP_SERIAL ? 4 : 3, PF_AXES = 3 };

typedef struct pf_box {
    float low[PF_AXES], high[PF_AXES];
} pf_box;

typedef struct pf_node {
    float low[PF_AXES][PF_LANES], high[PF_AXES][PF_LANES];
} pf_node;

typedef struct pf_tree {
    pf_node *level[PF_LEVELS];
    uint32_t nodes[PF_LEVELS];
} pf_tree;

/* The tiles or nodes that hold that many items. */
CP_INLINE uint32_t pf_eighth(uint32_t items) {
    return (items + PF_LANES - 1) / PF_LANES;
}

CP_INLINE uint32_t pf_tree_nodes(uint32_t items) {
    uint32_t nodes = 0;
    for (uint32_t level = 0; level < PF_LEVELS; level++)
        nodes += items = pf_eighth(items);
    return nodes;
}

CP_DEVICE pf_tree pf_tree_at(pf_node *nodes, uint32_t items) {
    pf_tree tree;
    CP_UNROLL
    for (uint32_t level = 0; level < PF_LEVELS; level++) {
        tree.level[level] = nodes;
        nodes += tree.nodes[level] = items = pf_eighth(items);
    }
    return tree;
}

CP_DEVICE pf_box pf_empty_box(void) {
    const pf_box box = {{CP_INFINITYF, CP_INFINITYF, CP_INFINITYF}, {-CP_INFINITYF, -CP_INFINITYF, -CP_INFINITYF}};
    return box;
}

/* Widens a box to hold eight stretches of one axis. It passes over those that are not numbers. */
CP_DEVICE void pf_widen_box(pf_box *box, uint32_t axis, const float *low, const float *high) {
    for (uint32_t lane = 0; lane < PF_LANES; lane++) {
        box->low[axis] = cp_minf(low[lane], box->low[axis]);
        box->high[axis] = cp_maxf(high[lane], box->high[axis]);
    }
}

CP_DEVICE void pf_put_box(pf_node *level, uint32_t item, pf_box box) {
    CP_UNROLL
    for (uint32_t axis = 0; axis < PF_AXES; axis++) {
        level[item / PF_LANES].low[axis][item % PF_LANES] = box.low[axis];
        level[item / PF_LANES].high[axis][item % PF_LANES] = box.high[axis];
    }
}

/* A team fills the upper levels, once it has put every box of the first, with empty ones after the last item. It begins
 * and ends with a barrier. */
CP_DEVICE void pf_raise_tree(cp_team team, const pf_tree *tree) {
    cp_barrier(team);
    CP_UNROLL
    for (uint32_t level = 0; level + 1 < PF_LEVELS; level++) {
        CP_FOR_RANKS (team, node, tree->nodes[level + 1] * PF_LANES) {
            pf_box box = pf_empty_box();
            CP_UNROLL
            for (uint32_t axis = 0; axis < PF_AXES; axis++)
                if (node < tree->nodes[level])
                    pf_widen_box(&box, axis, tree->level[level][node].low[axis], tree->level[level][node].high[axis]);
            pf_put_box(tree->level[level + 1], node, box);
        }
        cp_barrier(team);
    }
}

/* A bit for each of a node's boxes that meets `box`. An empty one meets none, however large. */
CP_DEVICE uint32_t pf_meeting(cp_team group, const pf_node *node, const pf_box *box) {
    uint32_t bits[PF_OWN];
    PF_FOR_LANES (group, own, lane) {
        uint32_t meets = node->low[0][lane] <= node->high[0][lane];
        CP_UNROLL
        for (uint32_t axis = 0; axis < PF_AXES; axis++)
            meets &= (node->low[axis][lane] <= box->high[axis]) & (node->high[axis][lane] >= box->low[axis]);
        bits[own] = meets << lane;
    }
    return pf_or(group, bits);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* A group goes through the items of one node of a level whose boxes meet `box`. */
#define PF_FOR_MEETING(group, tree, at, node, box, item) \
    PF_FOR_BITS (item, PF_LANES * (node), pf_meeting(group, &(tree).level[at][node], &(box)))

/* A group goes through the nodes of the third level, or of the first, that may have such items. */
#if CP_SERIAL
#define PF_FOR_TOP_NODES(group, tree, box, node)               \
    for (uint32_t root_ = 0; root_ < (tree).nodes[3]; root_++) \
        PF_FOR_MEETING (group, tree, 3, root_, box, node)
#else
#define PF_FOR_TOP_NODES(group, tree, box, node) for (uint32_t node = 0; node < (tree).nodes[2]; node++)
#endif
#define PF_FOR_NEAR_NODES(group, tree, box, node)           \
    PF_FOR_TOP_NODES (group, tree, box, top_)               \
        PF_FOR_MEETING (group, tree, 2, top_, box, middle_) \
            PF_FOR_MEETING (group, tree, 1, middle_, box, node)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
