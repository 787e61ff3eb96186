/* The search for parents on a GPU. A warp is as slow as its slowest thread, so the wide searches, which only some
 * points need, are gathered for a kernel of their own. */
#ifndef CP_CLUE_PARENTS_IN_TEAMS_H
#define CP_CLUE_PARENTS_IN_TEAMS_H

#include "parents.h"

/* The grid offers the same points as it did for the density, so those that were no neighbours then are passed over. */
CP_DEVICE choice choose_neighbour(const family *all, uint32_t i, float limit, uint32_t near) {
    const cp_spot centre = cp_spot_at(&all->grid, i);
    choice best = no_choice();
    uint32_t far = ~near;
    CP_FOR_RUNS (&all->grid, i, i, 1, walk) {
        const uint32_t length = walk.end - walk.first;
        CP_ROLLED
        for (uint32_t j = walk.first, rest = far;; j++, rest >>= 1) {
            const uint32_t passed = cp_count_bits(rest & ~(rest + 1)); /* the ones at its low end */
            rest = (uint32_t)((uint64_t)rest >> passed);
            if ((j += passed) >= walk.end)
                break;
            consider(all, &walk, i, centre, limit, j, &best);
        }
        far = length < 32 ? far >> length : 0;
    }
    return best;
}

/* False if point i has no parent among its neighbours, and may look farther. */
CP_DEVICE bool decide_nearby(const clue_state *self, cp_event event, const family *all, uint32_t i, uint32_t near) {
    const bool dense = is_dense(self, all, i);
    const radius reach = reach_of(self, dense);
    const choice best = choose_neighbour(all, i, smaller_of(reach, self->density_reach).square, near);
    if (best.point == CP_NONE && reach.size > self->density_reach.size)
        return false;
    decide(self, event, all, i, dense, best.point, self->shows ? __builtin_sqrtf(best.square) : 0);
    return true;
}

/* A team lists its orphans together and in order, so that neighbouring threads later search the same runs. */
CP_DEVICE void find_near_parents_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind) {
    const family all = view_family(self, event, kind);
    const uint32_t *const near = densities_read(event, self->densities).near;
    CP_FOR_TEAMS (team, tile, (all.grid.points + team.size - 1) / team.size) {
        const uint32_t i = tile * team.size + team.rank;
        const bool orphan = i < all.grid.points && !decide_nearby(self, event, &all, i, near[i]);
        uint32_t count;
        const uint32_t before = cp_team_scan(team, orphan, &count);
        const uint32_t booked = team.rank == 0 ? cp_add_rows(event, self->orphans, count) : 0;
        const uint32_t first = (uint32_t)cp_team_broadcast(team, booked, 0);
        if (orphan && first != CP_NONE)
            orphans_write(event, self->orphans).point[first + before] = i;
    }
}

/* A thread decides each point whose parent is a neighbour, or whose reach ends there, and lists the others. */
SEARCH_KERNEL(find_near_parents) {
    begin_decisions(self, event, team);
    IN_EACH_KIND(find_near_parents_in, self, event, team);
}

CP_DEVICE void find_far_parents_in(const clue_state *self, cp_event event, cp_team team, uint32_t kind) {
    const family all = view_family(self, event, kind);
    const orphans_const listed = orphans_read(event, self->orphans);
    CP_FOR (team, place, listed.rows) {
        const uint32_t i = listed.point[place];
        const bool dense = is_dense(self, &all, i);
        const radius reach = reach_of(self, dense);
        choice best = no_choice();
        for (radius done = self->density_reach; best.point == CP_NONE && done.size < reach.size; done = twice(done))
            best = choose_within(&all, i, smaller_of(twice(done), reach));
        decide(self, event, &all, i, dense, best.point, self->shows ? __builtin_sqrtf(best.square) : 0);
    }
}

/* A thread decides each of those, doubling the radius until it finds a parent. */
SEARCH_KERNEL(find_far_parents) {
    IN_EACH_KIND(find_far_parents_in, self, event, team);
}

static inline void launch_parents(const clue_state *self, cp_context *context, uint32_t rows) {
    CP_LAUNCH(context, find_near_parents, self, rows);
    if (self->outlier_reach.size > self->density_reach.size)
        CP_LAUNCH(context, find_far_parents, self, rows / 2 + 1);
}

#endif
