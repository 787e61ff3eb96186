/* The stages from loose entries, each a cell in a group, to a standard cluster collection: gather the entries by group,
 * sort them by cell, sum the kinematics, cut and order the groups, and write them out.
 *
 * build_clusters.h has the one call that most clusterers need. Use the stages to give weights, seeds or cuts.
 */
#ifndef CALOPIPE_CLUSTER_STAGES_H
#define CALOPIPE_CLUSTER_STAGES_H

#include <calopipe/clusters.h>
#include <calopipe/list.h>
#include <calopipe/math.h>
#include <calopipe/sort.h>
#include <calopipe/sum.h>

/* An item is a row of the cells above the bits of its weight. A row is in a group at most once. Where the event has
 * one thread, a group's entries must come in ascending order. */
#define CP_ENTRIES_COLUMNS(X)                     \
    X(uint32_t, group, 1, 0, "", "its group")     \
    X(uint64_t, item, 1, 0, "", "row and weight") \
    X(uint64_t, gathered, 1, 0, "", "the items by group")
CP_TABLE(cp_entries, CP_ENTRIES_COLUMNS)

/* The maker of a group sets `size` to 0, and `seed`: a cell that seeds no other, below any 32 bits. Empty groups
 * vanish. */
#define CP_GROUPS_COLUMNS(X)                                                                            \
    X(uint64_t, seed, 1, 0, "", "geometry index in the low half")                                       \
    X(uint32_t, size, 1, 0, "", "entries")                                                              \
    X(uint32_t, end, 1, 0, "", "of its gathered entries")                                               \
    X(float, kinematics, 4, 0, "", "energy, et, eta and phi")                                           \
    X(uint64_t, key, 1, 0, "", "ascends in the output; 0 if left out")                                  \
    X(uint64_t, sorted, 1, 0, "", "the kept keys")                                                      \
    X(uint64_t, spare, 1, 0, "", "for sorting")                                                         \
    X(uint32_t, queue, 3, 0, "", "a cp_group: the small ones from the front, the medium from the back") \
    X(uint32_t, large, 1, 0, "", "the other groups")                                                    \
    X(uint32_t, row, 1, 0, "", "in the output")                                                         \
    X(uint32_t, first, 1, 0, "", "its first member there")                                              \
    X(uint32_t, starts, 1, 0, "", "the same by output row")                                             \
    X(uint32_t, queued, 3, CP_SCALAR, "", "small, medium and large groups")                             \
    X(uint32_t, gathered, 1, CP_SCALAR, "", "entries given a place")                                    \
    X(uint32_t, kept, 1, CP_SCALAR, "", "groups that pass")
CP_TABLE(cp_groups, CP_GROUPS_COLUMNS)

typedef struct __attribute__((aligned(8))) cp_direction {
    float eta, phi;
} cp_direction;

enum { CP_ORDER_BY_ET, CP_ORDER_BY_ENERGY };

/* Call the field `build`, and put CP_CLUSTER_STAGES_PORTS(state) among the ports. For clusters with further columns
 * after the standard ones, put CP_STAGES_PORTS_OF(state, build, view) instead. */
typedef struct cp_cluster_stages {
    cp_cells_input cells;
    cp_table clusters, members, entries, groups;
    uint32_t order_by;         /* rows descend in this quantity, and then in seed_cell */
    bool cuts, cuts_magnitude; /* whether a cluster needs more than `cut` of it, or of its magnitude */
    float cut;
    const cp_direction *direction;
} cp_cluster_stages;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_STAGES_PORTS_OF(state, at, view)                                                                           \
    CP_PORT(state, at.cells.table, CP_ROLE_INPUT, 0, "cells", "", NULL, cp_cells, "The event's cells, from unpack."), \
        CP_PORT(state, at.cells.lookup, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "cells", "_lookup", NULL, cp_lookup, ""),    \
        CP_PRODUCT(state, at.clusters, "", view, "the clusters"),                                                     \
        CP_PRODUCT(state, at.members, "_members", cp_members, "each cluster's cells"),                                \
        CP_PORT(state, at.entries, CP_ROLE_SCRATCH, 0, NULL, "entries", NULL, cp_entries, ""),                        \
        CP_PORT(state, at.groups, CP_ROLE_SCRATCH, 0, NULL, "groups", NULL, cp_groups, "")
#define CP_STAGES_PORTS_AT(state, at) CP_STAGES_PORTS_OF(state, at, cp_clusters)
#define CP_CLUSTER_STAGES_PORTS(state) CP_STAGES_PORTS_AT(state, build)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A group gets a few lanes up to the first size, a warp up to the second, and then a whole team. */
enum { CP_SMALL_GROUP = CP_SUM_BLOCK, CP_MEDIUM_GROUP = 160, CP_GROUP_THREADS = 512 };

/* A group and its gathered entries. A team with nothing to do gets one of size 0. */
typedef struct cp_group {
    uint32_t index, first, size;
} cp_group;

CP_INLINE uint64_t cp_item(uint32_t row, float weight) {
    return (uint64_t)row << 32 | cp_float_bits(weight);
}

/* A group's items, ascending once cp_sort_group has run. */
CP_DEVICE uint64_t *cp_group_items(const cp_cluster_stages *self, cp_event event, cp_group group) {
    const cp_entries entries = cp_entries_write(event, self->entries);
    return (CP_SERIAL ? entries.gathered : entries.item) + group.first;
}

CP_DEVICE cp_group cp_large_group(cp_groups groups, uint32_t place) {
    const uint32_t index = groups.large[place];
    const cp_group group = {index, groups.end[index] - groups.size[index], groups.size[index]};
    return group;
}

CP_DEVICE cp_group cp_queued_group(cp_groups groups, size_t place, bool there) {
    const uint32_t *const queued = groups.queue + 3 * (there ? place : 0);
    const cp_group group = {there ? queued[0] : 0, there ? queued[1] : 0, there ? queued[2] : 0};
    return group;
}

/* Calls `function(self, event, some team, group)` for each group that has entries. Small teams are in step. */
#define CP_EACH_GROUP(function, self, event, team, groups)                                                  \
    do {                                                                                                    \
        CP_UNUSED const cp_team warp_ = cp_reversed(cp_split(team, 32)),                                    \
                                lanes_ = cp_in_step(cp_split(warp_, CP_SUM_LANES));                         \
        CP_UNUSED const uint32_t small_ = (groups).queued[0], medium_ = (groups).queued[1],                 \
                                 parts_ = warp_.size / lanes_.size;                                         \
        CP_FOR_TEAMS (team, place_, (groups).queued[2])                                                     \
            function(self, event, team, cp_large_group(groups, place_));                                    \
        CP_FOR_TEAMS (warp_, task_, CP_SERIAL ? 0 : medium_ + (small_ + parts_ - 1) / parts_) {             \
            const uint32_t place_ = (task_ - medium_) * parts_ + cp_place_in_warp(lanes_);                  \
            if (task_ < medium_)                                                                            \
                function(self, event, warp_, cp_queued_group(groups, (groups).capacity - 1 - task_, true)); \
            else                                                                                            \
                function(self, event, lanes_, cp_queued_group(groups, place_, place_ < small_));            \
        }                                                                                                   \
    } while (0)

#define CP_GROUP_KERNEL(name, type) CP_KERNEL_AS(name, type, CP_SHAPE_WIDE, CP_GROUP_THREADS, 1024 / CP_GROUP_THREADS)

/* Queues a group for CP_EACH_GROUP by its size, and clears its key. */
CP_DEVICE void cp_queue_group(cp_groups groups, cp_group group) {
    const uint32_t tier = CP_SERIAL || group.size > CP_MEDIUM_GROUP ? 2 : group.size > CP_SMALL_GROUP;
    groups.key[group.index] = 0;
    if (!group.size)
        return;
    const uint32_t place = cp_count_up(groups.queued, tier);
    if (tier == 2) {
        groups.large[place] = group.index;
    } else {
        uint32_t *const queued = groups.queue + 3 * (size_t)(tier ? groups.capacity - 1 - place : place);
        queued[0] = group.index;
        queued[1] = group.first;
        queued[2] = group.size;
    }
}

/* `sizes` starts as 0 for each group. It and `ends` are the groups' own columns, or one array in shared memory. */
CP_DEVICE void cp_gather_with(const cp_cluster_stages *self, cp_event event, cp_team team, uint32_t *sizes,
                              uint32_t *ends) {
    const cp_entries entries = cp_entries_write(event, self->entries);
    const cp_groups groups = cp_groups_write(event, self->groups);
    CP_FOR_TILES (team, tile, entries.rows) {
        uint32_t group[CP_TILE] = {0};
        CP_FOR_TILE (tile, k, i)
            group[k] = entries.group[i];
        CP_FOR_TILE (tile, k, i)
            cp_count_up(sizes, group[k]);
    }
    cp_event_barrier(team);
    CP_FOR (team, group, groups.rows) {
        const cp_group made = {group, cp_atomic_add(groups.gathered, sizes[group]), sizes[group]};
        groups.size[group] = made.size;
        groups.end[group] = made.first + made.size;
        ends[group] = made.first;
        cp_queue_group(groups, made);
    }
    cp_event_barrier(team);
    CP_FOR_TILES (team, tile, entries.rows) {
        uint32_t group[CP_TILE] = {0};
        uint64_t item[CP_TILE] = {0};
        CP_FOR_TILE (tile, k, i) {
            group[k] = entries.group[i];
            item[k] = entries.item[i];
        }
        CP_FOR_TILE (tile, k, i)
            entries.gathered[cp_count_up(ends, group[k])] = item[k];
    }
}

/* Counts the entries of each group, moves their items side by side, and queues the groups by size. */
CP_JOINT_KERNEL(cp_gather_groups, cp_cluster_stages) {
    enum { ROOM = CP_SERIAL ? 1 : 4096 };
    CP_SHARED(team, uint32_t, near, ROOM);
    const cp_groups groups = cp_groups_write(event, self->groups);
    if (CP_SERIAL || team.count > 1 || groups.rows > ROOM) {
        cp_gather_with(self, event, team, groups.size, groups.end);
    } else {
        CP_FOR (team, group, groups.rows)
            near[group] = 0;
        cp_barrier(team);
        cp_gather_with(self, event, team, near, near);
    }
}

CP_DEVICE void cp_sort_group(const cp_cluster_stages *self, cp_event event, cp_team team, cp_group group) {
    if (CP_SERIAL)
        return;
    const uint64_t *const gathered = cp_entries_read(event, self->entries).gathered + group.first;
#ifdef __CUDACC__
    if (team.size <= 32 || group.size <= team.size)
#else
    if (group.size <= CP_MEDIUM_GROUP)
#endif
        cp_sort_few(team, gathered, cp_group_items(self, event, group), group.size);
    else
        cp_sort_rows(team, gathered, cp_group_items(self, event, group), group.size);
}

/* For a GPU, before a group is sorted or summed: starts fetching its cells' energies, and their part of a constant. */
CP_DEVICE void cp_prefetch_group(const cp_cluster_stages *self, cp_event event, cp_team team, cp_group group,
                                 const void *constant, size_t bytes) {
    const uint64_t *const gathered = cp_entries_read(event, self->entries).gathered + group.first;
    const cp_cell_finder finder = cp_find_cells(event, self->cells);
    const float *const energies = cp_cells_read(event, self->cells.table).energy;
    CP_FOR_RANKS (team, i, CP_SERIAL ? 0 : group.size) {
        CP_PREFETCH(&energies[gathered[i] >> 32]);
        CP_PREFETCH((const char *)constant + bytes * cp_row_cell(finder, (uint32_t)(gathered[i] >> 32)));
    }
}

/* Sums a sorted group's kinematics, and gives it a key if it passes the cut. */
CP_DEVICE void cp_measure_group(const cp_cluster_stages *self, cp_event event, cp_team team, cp_group group) {
    const cp_groups groups = cp_groups_write(event, self->groups);
    const cp_entries entries = cp_entries_write(event, self->entries);
    const uint64_t *const items = cp_group_items(self, event, group);
    const float *const energies = cp_cells_read(event, self->cells.table).energy;
    const cp_cell_finder finder = cp_find_cells(event, self->cells);
    const uint32_t seed = group.size ? (uint32_t)groups.seed[group.index] : 0;
    const double seed_phi = (double)self->direction[seed].phi;
    double total[4];
    CP_SUM (team, total, terms, i, group.size) {
        if (CP_SERIAL && finder.identity && items + i + 24 < entries.gathered + entries.rows) {
            CP_PREFETCH(&self->direction[items[i + 24] >> 32]);
            CP_PREFETCH(&energies[items[i + 24] >> 32]);
        }
        const uint32_t row = (uint32_t)(items[i] >> 32);
        const cp_direction at = self->direction[cp_row_cell(finder, row)];
        const double weight = (double)cp_bits_float((uint32_t)items[i]), energy = (double)energies[row];
        const double size = weight * cp_abs(energy);
        terms[0] += weight * energy;
        terms[1] += size;
        terms[2] += size * (double)at.eta;
        terms[3] += size * cp_delta_phi((double)at.phi, seed_phi);
    }
    if (team.rank != 0 || !group.size)
        return;
    const double eta = total[1] != 0 ? total[2] / total[1] : 0;
    const float energy = (float)total[0], et = (float)(total[0] / cp_cosh(eta));
    const float ordered = self->order_by == CP_ORDER_BY_ET ? et : energy;
    float *const kinematics = groups.kinematics + 4 * (size_t)group.index;
    kinematics[0] = energy;
    kinematics[1] = et;
    kinematics[2] = (float)eta;
    kinematics[3] = total[1] != 0 ? (float)cp_delta_phi(seed_phi + total[3] / total[1], 0) : 0;
    if (!self->cuts || (self->cuts_magnitude ? cp_absf(ordered) : ordered) > self->cut)
        groups.key[group.index] = ~cp_rank_key(ordered, seed);
}

CP_DEVICE void cp_sort_and_measure(const cp_cluster_stages *self, cp_event event, cp_team team, cp_group group) {
    cp_prefetch_group(self, event, team, group, self->direction, sizeof *self->direction);
    cp_sort_group(self, event, team, group);
    cp_measure_group(self, event, team, group);
}

CP_GROUP_KERNEL(cp_measure_groups, cp_cluster_stages) {
    const cp_groups groups = cp_groups_write(event, self->groups);
    CP_EACH_GROUP(cp_sort_and_measure, self, event, team, groups);
}

/* Gives each kept group its output row and its first member. */
CP_TEAM_KERNEL(cp_order_groups, cp_cluster_stages) {
    const cp_groups groups = cp_groups_write(event, self->groups);
    CP_FOR_RANKS (team, group, groups.rows)
        if (groups.key[group])
            groups.sorted[cp_count_up(groups.kept, 0)] = groups.key[group];
    cp_barrier(team);
    const uint32_t kept = cp_load(groups.kept);
    cp_sort(team, groups.sorted, groups.spare, kept);
    CP_FOR_RANKS (team, group, groups.rows)
        if (groups.key[group]) {
            groups.row[group] = cp_search(groups.sorted, kept, groups.key[group]);
            groups.starts[groups.row[group]] = groups.size[group];
        }
    const uint32_t members = cp_scan(team, groups.starts, groups.starts, kept);
    CP_FOR_RANKS (team, group, groups.rows)
        if (groups.key[group])
            groups.first[group] = groups.starts[groups.row[group]];
    if (cp_once(team)) {
        cp_set_rows(event, self->clusters, kept);
        cp_set_rows(event, self->members, members);
    }
}

/* The same by brute force, which is sooner done when a few events have the card to themselves: a warp for each group
 * counts those before it. */
CP_KERNEL_AS(cp_rank_groups, cp_cluster_stages, CP_SHAPE_WIDE, 512, 0) {
    const cp_groups groups = cp_groups_write(event, self->groups);
    enum { TILE = 2048 };
    CP_SHARED(team, uint64_t, keys, TILE);
    CP_SHARED(team, uint32_t, sizes, TILE);
    const cp_team warp = cp_split(team, 32);
    const uint32_t warps = team.size / warp.size;
    CP_FOR_TEAMS (team, turn, groups.rows / warps + 1) {
        const uint32_t group = turn * warps + team.rank / warp.size;
        const uint64_t key = group < groups.rows ? groups.key[group] : ~(uint64_t)0;
        uint32_t row = 0, first = 0;
        for (uint32_t base = 0; base < groups.rows; base += TILE) {
            const uint32_t count = groups.rows - base < TILE ? groups.rows - base : (uint32_t)TILE;
            cp_barrier(team);
            CP_UNROLL
            for (uint32_t k = 0; k < TILE / team.size; k++) {
                const uint32_t i = team.rank + k * team.size, other = base + (i < count ? i : 0);
                keys[i] = groups.key[other] - 1; /* so that 0 comes last */
                sizes[i] = groups.size[other];
            }
            cp_barrier(team);
            CP_FOR_RANKS (warp, other, count) {
                row += keys[other] < key - 1;
                first += keys[other] < key - 1 ? sizes[other] : 0;
            }
        }
        row = cp_team_add(warp, row);
        first = cp_team_add(warp, first);
        if (warp.rank == 0 && group < groups.rows) {
            groups.row[group] = row;
            groups.first[group] = first;
        } else if (warp.rank == 0 && group == groups.rows) {
            cp_set_rows(event, self->clusters, row);
            cp_set_rows(event, self->members, first);
        }
    }
}

CP_DEVICE void cp_write_group(const cp_cluster_stages *self, cp_event event, cp_team team, cp_group group) {
    const cp_groups groups = cp_groups_write(event, self->groups);
    if (!group.size)
        return;
    const uint64_t *const items = cp_group_items(self, event, group);
    const cp_cell_finder finder = cp_find_cells(event, self->cells);
    const cp_members members = cp_members_write(event, self->members);
    if (!CP_SERIAL) {
        CP_PREFETCH(&items[team.rank < group.size / 4 ? 4 * team.rank : group.size - 1]);
        CP_PREFETCH(&groups.row[group.index]);
        CP_PREFETCH(&groups.first[group.index]);
        CP_PREFETCH(&groups.kinematics[4 * (size_t)group.index]);
        CP_PREFETCH(&groups.seed[group.index]);
    }
    if (!groups.key[group.index])
        return;
    const uint32_t row = groups.row[group.index], first = groups.first[group.index];
    team.index = 0;
    team.count = 1;
    CP_FOR_TILES (team, tile, group.size) {
        uint64_t item[CP_TILE];
        CP_FOR_TILE (tile, k, i)
            item[k] = items[i];
        CP_FOR_TILE (tile, k, i) {
            members.cell[first + i] = cp_row_cell(finder, (uint32_t)(item[k] >> 32));
            members.cluster[first + i] = row;
            members.weight[first + i] = cp_bits_float((uint32_t)item[k]);
        }
    }
    if (team.rank == 0) {
        const cp_clusters clusters = cp_clusters_write(event, self->clusters);
        const float *const kinematics = groups.kinematics + 4 * (size_t)group.index;
        const float energy = kinematics[0], et = kinematics[1], eta = kinematics[2], phi = kinematics[3];
        clusters.seed_cell[row] = (uint32_t)groups.seed[group.index];
        clusters.energy[row] = energy;
        clusters.et[row] = et;
        clusters.eta[row] = eta;
        clusters.phi[row] = phi;
    }
}

CP_GROUP_KERNEL(cp_write_groups, cp_cluster_stages) {
    const cp_groups groups = cp_groups_write(event, self->groups);
    CP_EACH_GROUP(cp_write_group, self, event, team, groups);
}

static inline int cp_build_directions(void *value, CP_UNUSED const void *user, cp_context *context) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    cp_direction *const direction =
        geometry ? (cp_direction *)cp_alloc(context, geometry->cells, sizeof *direction) : NULL;
    if (!direction)
        return CP_ERROR;
    for (uint32_t cell = 0; cell < geometry->cells; cell++) {
        direction[cell].eta = cp_finite_eta(geometry->eta[cell]);
        direction[cell].phi = geometry->phi[cell];
    }
    *(const void **)value = cp_upload(context, direction, geometry->cells * sizeof *direction);
    return CP_OK;
}

/* In `setup`. Returns CP_OK, or fails the callback. */
static inline int cp_setup_stages(cp_context *context, cp_cluster_stages *stages) {
    return cp_share(context, "calopipe/directions", NULL, 0, cp_build_directions, NULL, &stages->direction,
                    sizeof(void *));
}

/* A first guess at a list that holds 1 / `part` of a large event's rows, but may hold most of a small one's. */
static inline uint32_t cp_guess_rows(uint32_t rows, uint32_t part) {
    const uint32_t ample = 49152 / part;
    return rows / part > ample ? rows / part : rows < ample ? rows : ample;
}

/* In `size`, with guesses at the entries and groups. Returns the capacity for groups. */
static inline uint32_t cp_size_stages(cp_context *context, const cp_cluster_stages *stages, uint64_t entries,
                                      uint64_t groups) {
    cp_reserve(context, stages->members, cp_reserve(context, stages->entries, entries));
    const uint32_t capacity = cp_reserve(context, stages->groups, groups);
    cp_reserve(context, stages->clusters, capacity);
    return capacity;
}

/* The threads for a kernel that uses CP_EACH_GROUP. */
static inline uint64_t cp_group_threads(cp_context *context, const cp_cluster_stages *stages) {
    return (uint64_t)cp_capacity(context, stages->groups) * 10;
}

/* In `produce`: the last stages, once every group is measured. */
static inline void cp_launch_output_stages(cp_context *context, const cp_cluster_stages *stages) {
    const uint64_t groups = cp_capacity(context, stages->groups);
    if (!CP_SERIAL && groups * groups <= (1u << 26) / cp_batch_events(context))
        CP_LAUNCH(context, cp_rank_groups, stages, 32 * (groups + 1));
    else
        CP_LAUNCH(context, cp_order_groups, stages, groups);
    CP_LAUNCH(context, cp_write_groups, stages, cp_group_threads(context, stages));
}

/* In `produce`: all the stages, once the entries and groups are made. */
static inline void cp_launch_stages(cp_context *context, const cp_cluster_stages *stages) {
    CP_LAUNCH(context, cp_gather_groups, stages, cp_capacity(context, stages->entries));
    CP_LAUNCH(context, cp_measure_groups, stages, cp_group_threads(context, stages));
    cp_launch_output_stages(context, stages);
}

#endif
