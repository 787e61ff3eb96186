/* The least of the pseudojets' distances, from a tournament. Its first level has a node for each row. A node of each
 * further level is the least of a group of FAN nodes below, and the last level is one group. */
#ifndef CP_JETS_QUEUE_H
#define CP_JETS_QUEUE_H

#include "jets/state.h"

/* A warp takes a group at once, and two levels then hold 4,096 rows. One thread is quicker with small groups. */
enum { FAN = CP_SERIAL ? 4 : 64 };

#define NO_DISTANCE UINT64_MAX

/* A distance is never negative, so its bits order as it does. Of equal distances, the lower row comes first. */
typedef struct candidate {
    uint64_t distance;
    uint32_t row;
} candidate;

CP_DEVICE bool comes_before(candidate a, candidate b) {
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row));
}

CP_DEVICE candidate least_in_team(cp_team team, candidate own) {
    const uint64_t distance = ~cp_team_max64(team, ~own.distance);
    const candidate least = {distance, ~cp_team_max(team, own.distance == distance ? ~own.row : 0)};
    return least;
}

/* The nodes of a level that has so many in use: whole groups, and at least one. */
CP_INLINE uint32_t level_size(uint32_t used) {
    return used ? (used + FAN - 1) / FAN * FAN : (uint32_t)FAN;
}

/* No tournament of so many rows has more nodes. */
CP_INLINE uint64_t most_nodes(uint32_t rows) {
    return (uint64_t)rows + rows / (FAN - 1) + 32 * (uint64_t)FAN;
}

CP_DEVICE candidate least_in_group(cp_team team, nodes queue, uint32_t first) {
    candidate least = {NO_DISTANCE, CP_NONE};
    CP_UNROLL
    for (uint32_t k = 0, share = FAN / team.size; k < share; k++) {
        const uint32_t node = first + k * team.size + team.rank, row = queue.row[node];
        const uint64_t distance = queue.distance[node];
        least.row = cp_either(distance < least.distance, row, least.row);
        least.distance = distance < least.distance ? distance : least.distance;
    }
    return least_in_team(team, least);
}

CP_DEVICE void set_node(nodes queue, uint32_t node, candidate value) {
    queue.distance[node] = value.distance;
    queue.row[node] = value.row;
}

/* Builds the levels above the nodes of the rows, and returns the least of all. */
CP_DEVICE candidate build_queue(cp_team team, nodes queue, uint32_t rows) {
    const candidate none = {NO_DISTANCE, CP_NONE};
    for (uint32_t level = 0, used = rows;; level += level_size(used), used = level_size(used) / FAN) {
        const uint32_t size = level_size(used);
        CP_FOR_RANKS (team, k, size - used)
            set_node(queue, level + used + k, none);
        cp_barrier(team);
        if (size == FAN)
            return least_in_group(team, queue, level);
        for (uint32_t group = 0; group < size / FAN; group++) {
            const candidate least = least_in_group(team, queue, level + group * FAN);
            if (team.rank == 0)
                set_node(queue, level + size + group, least);
        }
    }
}

/* Gives a row a new distance, and returns the least of all. */
CP_DEVICE candidate update_queue(cp_team team, nodes queue, uint32_t rows, candidate changed) {
    for (uint32_t level = 0, place = changed.row, size = level_size(rows);;
         level += size, place /= FAN, size = level_size(size / FAN)) {
        if (team.rank == 0)
            set_node(queue, level + place, changed);
        cp_barrier(team);
        changed = least_in_group(team, queue, level + place / FAN * FAN);
        if (size == FAN)
            return changed;
    }
}

#endif
