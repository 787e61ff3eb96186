/* One call that turns a label or a link for each hit into clusters and their members.
 *
 * Give the state a cp_hit_builder. Call cp_declare_hit_builder in `configure`, once the hits are declared, and
 * cp_size_hit_builder in `size`. In `produce`, launch a kernel that calls cp_begin_links and sets each hit's link, and
 * then one of:
 *
 *   cp_build_labelled_clusters   The link is a label: CP_NONE, or any row. Hits with one label form a cluster, whose
 *                                seed is the hit of highest energy (of equals, the last).
 *   cp_build_linked_clusters     A seed links to itself, and a member to another hit of its cluster, without cycles.
 *                                A hit whose chain ends in CP_NONE is in no cluster.
 *
 * Clusters descend in energy, and equal ones ascend in their seeds' rows. Their position is the mean of their hits',
 * weighted by the size of the energy. Clusters of hits have `seed_hit` and `hit`, those of cells `seed_cell` and
 * `cell`.
 */
#ifndef CALOPIPE_HIT_CLUSTERS_H
#define CALOPIPE_HIT_CLUSTERS_H

#include <calopipe/hits_setup.h>
#include <calopipe/list.h>
#include <calopipe/sum.h>
#include <calopipe/wide.h>

#define CP_HIT_CLUSTERS_COLUMNS(X)                                                                       \
    X(float, energy, 1, 0, "MeV", "sum over the members")                                                \
    X(float, et, 1, 0, "MeV", "energy / cosh(eta)")                                                      \
    X(float, eta, 1, 0, "", "pseudorapidity of the position")                                            \
    X(float, phi, 1, 0, "rad", "azimuth of the position")                                                \
    X(float, x, 1, 0, "mm", "mean over the members, weighted by the size of their energy")               \
    X(float, y, 1, 0, "mm", "likewise")                                                                  \
    X(float, z, 1, 0, "mm", "likewise")                                                                  \
    X(uint32_t, seed_hit, 1, CP_NEVER_NONE, "", "the seed's row among the event's hits")                 \
    X(uint32_t, seed_cell, 1, CP_CELL_INDEX | CP_NEVER_NONE, "", "for cells: the seed's geometry index") \
    X(int32_t, layer, 1, 0, "", "for hits that are clustered by layer: theirs")
CP_TABLE(cp_hit_clusters, CP_HIT_CLUSTERS_COLUMNS)

/* Ordered by `cluster`, then by `hit` or `cell`. */
#define CP_HIT_MEMBERS_COLUMNS(X)                                                                       \
    X(uint32_t, cluster, 1, CP_ROW_INDEX, "", "the cluster's row within its event")                     \
    X(uint32_t, hit, 1, CP_NEVER_NONE | CP_ASCENDING, "", "the row among the event's hits")             \
    X(uint32_t, cell, 1, CP_CELL_INDEX | CP_NEVER_NONE | CP_ASCENDING, "", "for cells: geometry index") \
    X(float, weight, 1, 0, "", "the hit's share in that cluster")
CP_TABLE(cp_hit_members, CP_HIT_MEMBERS_COLUMNS)

/* A row for each hit. A group is a cluster before the clusters are in order, and an entry is a hit in a group. */
#define CP_HIT_LINKS_COLUMNS(X)                                                \
    X(uint32_t, link, 1, 0, "", "a label, or another hit")                     \
    X(uint32_t, tally, 1, 0, "", "of a seed: its hits, and later its group")   \
    X(uint64_t, gathered, 1, 0, "", "entries by group: a row above its group") \
    X(uint64_t, entry, 1, 0, "", "the same, ascending within each group")      \
    X(uint64_t, taken, 1, CP_SCALAR, "", "groups above entries")               \
    X(uint32_t, queued, 2, CP_SCALAR, "", "medium and large groups")
CP_TABLE(cp_hit_links, CP_HIT_LINKS_COLUMNS)

#define CP_HIT_GROUPS_COLUMNS(X)                     \
    X(uint32_t, seed, 1, 0, "", "a row of the hits") \
    X(uint32_t, first, 1, 0, "", "its first entry")  \
    X(uint32_t, size, 1, 0, "", "its entries")       \
    X(float, centre, 4, 0, "", "x, y, z and energy") \
    X(uint32_t, row, 1, 0, "", "in the output")      \
    X(uint32_t, queue, 1, 0, "", "the medium from the front, the large from the back")
CP_TABLE(cp_hit_groups, CP_HIT_GROUPS_COLUMNS)

typedef struct cp_hit_builder {
    cp_table clusters, members, links, groups, keys;
    cp_wide_scan starts; /* of each cluster's members */
} cp_hit_builder;

/* What the builder's kernels see. */
typedef struct cp_hit_building {
    cp_hit_builder tables;
    cp_hit_input hits;
    float least_seed;
} cp_hit_building;

typedef struct __attribute__((aligned(16))) cp_centre {
    float x, y, z, energy;
} cp_centre;

/* A group is summed by one thread up to the first size, by a warp up to the second, and then by a whole team. */
enum { CP_FEW_HITS = 32, CP_MANY_HITS = 512 };

/* In one kernel, by all the event's threads: returns the links, for it to set those of the hits that are used. */
CP_DEVICE uint32_t *cp_begin_links(cp_team team, cp_event event, const cp_hit_builder *builder,
                                   const cp_hit_view *hits) {
    const cp_hit_links links = cp_hit_links_write(event, builder->links);
    CP_FOR (team, row, hits->rows) {
        links.tally[row] = 0;
        if (!cp_hit_is_used(hits, row))
            links.link[row] = CP_NONE;
    }
    return links.link;
}

/* The three steps from labels to links. The best hit of each label so far is kept in `gathered`. */
CP_KERNEL(cp_clear_labels, cp_hit_building) {
    uint64_t *const best = cp_hit_links_write(event, self->tables.links).gathered;
    CP_FOR (team, row, cp_rows(event, self->hits.table))
        best[row] = 0;
}

CP_KERNEL(cp_elect_seeds, cp_hit_building) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    const cp_hit_links links = cp_hit_links_write(event, self->tables.links);
    CP_FOR (team, row, hits.rows) {
        const uint32_t label = links.link[row];
        const uint64_t key = cp_rank_key(hits.energy[row], row);
        if (label < hits.rows && hits.energy[row] >= self->least_seed && key > cp_peek64(&links.gathered[label]))
            cp_atomic_max64(&links.gathered[label], key);
    }
}

CP_KERNEL(cp_link_to_seeds, cp_hit_building) {
    const cp_hit_links links = cp_hit_links_write(event, self->tables.links);
    const uint32_t rows = cp_rows(event, self->hits.table);
    CP_FOR (team, row, rows) {
        const uint64_t best = links.link[row] < rows ? links.gathered[links.link[row]] : 0;
        links.link[row] = best ? (uint32_t)best : CP_NONE;
    }
}

/* The end of a hit's chain. Each hit on the way is pointed two steps on, so that long chains soon become short. */
CP_DEVICE uint32_t cp_follow_links(uint32_t *link, uint32_t row) {
    uint32_t current = cp_peek(&link[row]);
    for (uint32_t next; current != CP_NONE && (next = cp_peek(&link[current])) != current; current = next) {
        cp_store(&link[row], next);
        row = current;
    }
    return current;
}

/* A thread counts each hit at its seed. Other threads may still shorten its link, so the seed is noted in `entry`. */
CP_SWEEP_KERNEL(cp_count_followers, cp_hit_building) {
    const cp_hit_links links = cp_hit_links_write(event, self->tables.links);
    CP_FOR (team, row, cp_rows(event, self->hits.table)) {
        const uint32_t seed = cp_follow_links(links.link, row);
        links.entry[row] = (uint64_t)(seed == CP_NONE ? 0 : cp_atomic_add(&links.tally[seed], 1)) << 32 | seed;
    }
}

/* Gives each seed a group, with room for its entries. A team books those of a tile of hits with one atomic. */
CP_KERNEL(cp_open_groups, cp_hit_building) {
    const cp_hit_links links = cp_hit_links_write(event, self->tables.links);
    const cp_hit_groups groups = cp_hit_groups_write(event, self->tables.groups);
    const uint32_t rows = cp_rows(event, self->hits.table), at_once = CP_AT_ONCE * team.size;
    CP_FOR_TEAMS (team, tile, (rows + at_once - 1) / at_once) {
        const uint32_t own = tile * at_once + team.rank;
        uint32_t size[CP_AT_ONCE], seeds = 0, entries = 0, all_seeds, all_entries;
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            size[k] = own + k * team.size < rows ? links.tally[own + k * team.size] : 0;
            seeds += size[k] > 0;
            entries += size[k];
        }
        uint32_t group = cp_team_scan(team, seeds, &all_seeds), first = cp_team_scan(team, entries, &all_entries);
        const uint64_t booked = cp_team_broadcast(
            team, team.rank == 0 ? cp_atomic_add64(links.taken, (uint64_t)all_seeds << 32 | all_entries) : 0, 0);
        group += (uint32_t)(booked >> 32);
        first += (uint32_t)booked;
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            if (size[k] == 0 || group >= groups.capacity)
                continue;
            groups.seed[group] = own + k * team.size;
            groups.first[group] = first;
            groups.size[group] = size[k];
            if (size[k] > CP_MANY_HITS)
                groups.queue[groups.capacity - 1 - cp_atomic_add(&links.queued[1], 1)] = group;
            else if (size[k] > CP_FEW_HITS)
                groups.queue[cp_atomic_add(&links.queued[0], 1)] = group;
            links.tally[own + k * team.size] = group++;
            first += size[k];
        }
    }
}

/* A thread puts each hit among its group's entries. */
CP_KERNEL(cp_gather_hits, cp_hit_building) {
    const cp_hit_links links = cp_hit_links_write(event, self->tables.links);
    const cp_hit_groups_const groups = cp_hit_groups_read(event, self->tables.groups);
    const uint32_t count = (uint32_t)(*links.taken >> 32);
    if (cp_once(team) && cp_set_rows(event, self->tables.groups, count)) {
        cp_set_rows(event, self->tables.keys, count);
        cp_set_rows(event, self->tables.starts.counts, count);
        cp_set_rows(event, self->tables.clusters, count);
        cp_set_rows(event, self->tables.members, (uint32_t)*links.taken);
    }
    CP_FOR (team, row, count <= groups.capacity ? cp_rows(event, self->hits.table) : 0) {
        const uint64_t noted = links.entry[row];
        if ((uint32_t)noted == CP_NONE)
            continue;
        const uint32_t group = links.tally[(uint32_t)noted];
        links.gathered[groups.first[group] + (noted >> 32)] = (uint64_t)row << 32 | group;
    }
}

/* Sorts each group's entries, which one thread gathers in order anyway. A team takes each large group. In the others, a
 * thread counts the entries before its own. */
CP_KERNEL(cp_sort_entries, cp_hit_building) {
    const cp_hit_links links = cp_hit_links_write(event, self->tables.links);
    const cp_hit_groups_const groups = cp_hit_groups_read(event, self->tables.groups);
    CP_FOR_TEAMS (cp_reversed(team), place, links.queued[1]) {
        const uint32_t group = groups.queue[groups.capacity - 1 - place], first = groups.first[group];
        cp_sort_rows(team, links.gathered + first, links.entry + first, groups.size[group]);
    }
    CP_FOR (team, i, (uint32_t)*links.taken) {
        const uint64_t entry = links.gathered[i];
        const uint32_t first = groups.first[(uint32_t)entry], size = groups.size[(uint32_t)entry];
        if (size > CP_MANY_HITS)
            continue;
        uint32_t place = first;
        for (uint32_t other = first; other < first + size; other++)
            place += (uint32_t)(links.gathered[other] >> 32) < (uint32_t)(entry >> 32);
        links.entry[place] = entry;
    }
}

CP_DEVICE const uint64_t *cp_sorted_entries(cp_event event, const cp_hit_building *self) {
    const cp_hit_links_const links = cp_hit_links_read(event, self->tables.links);
    return CP_SERIAL ? links.gathered : links.entry;
}

enum { CP_CENTRE_SUMS = 5 };

CP_DEVICE void cp_add_to_centre(double *sums, const cp_hit_view *hits, uint64_t entry) {
    const uint32_t row = (uint32_t)(entry >> 32);
    const double energy = (double)hits->energy[row], weight = cp_abs(energy);
    sums[0] += weight * (double)hits->x[row];
    sums[1] += weight * (double)hits->y[row];
    sums[2] += weight * (double)hits->z[row];
    sums[3] += weight;
    sums[4] += energy;
}

/* A group without energy lies at its seed. */
CP_DEVICE void cp_set_centre(const cp_hit_building *self, cp_event event, const cp_hit_view *hits, uint32_t group,
                             const double *sums) {
    const cp_hit_groups groups = cp_hit_groups_write(event, self->tables.groups);
    const uint32_t seed = groups.seed[group];
    const bool weighs = sums[3] > 0;
    const cp_centre centre = {weighs ? (float)(sums[0] / sums[3]) : hits->x[seed],
                              weighs ? (float)(sums[1] / sums[3]) : hits->y[seed],
                              weighs ? (float)(sums[2] / sums[3]) : hits->z[seed], (float)sums[4]};
    ((cp_centre *)groups.centre)[group] = centre;
    cp_keys_write(event, self->tables.keys).key[group] = (uint64_t)~cp_order_key(centre.energy) << 32 | seed;
}

CP_DEVICE void cp_centre_together(const cp_hit_building *self, cp_event event, cp_team team, const cp_hit_view *hits,
                                  uint32_t group) {
    const cp_hit_groups_const groups = cp_hit_groups_read(event, self->tables.groups);
    const uint64_t *const entries = cp_sorted_entries(event, self) + groups.first[group];
    double sums[CP_CENTRE_SUMS];
    CP_SUM (team, sums, terms, i, groups.size[group])
        cp_add_to_centre(terms, hits, entries[i]);
    if (team.rank == 0)
        cp_set_centre(self, event, hits, group, sums);
}

/* Gives each group its energy, position and sort key. The order of its sums depends on its size alone. */
CP_SWEEP_KERNEL(cp_centre_groups, cp_hit_building) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    const cp_hit_groups_const groups = cp_hit_groups_read(event, self->tables.groups);
    const uint32_t *const queued = cp_hit_links_read(event, self->tables.links).queued;
    const uint64_t *const entries = cp_sorted_entries(event, self);
    const cp_team warp = cp_reversed(cp_split(team, 32));
    CP_FOR_TEAMS (cp_reversed(team), place, queued[1])
        cp_centre_together(self, event, team, &hits, groups.queue[groups.capacity - 1 - place]);
    CP_FOR_TEAMS (warp, place, queued[0])
        cp_centre_together(self, event, warp, &hits, groups.queue[place]);
    CP_FOR (team, group, groups.rows) {
        const uint32_t first = groups.first[group], size = groups.size[group];
        double sums[CP_CENTRE_SUMS] = {0, 0, 0, 0, 0};
        if (size > CP_FEW_HITS)
            continue;
        for (uint32_t i = first; i < first + size; i++)
            cp_add_to_centre(sums, &hits, entries[i]);
        cp_set_centre(self, event, &hits, group, sums);
    }
}

/* The CPU fetches what a cluster needs this many clusters before. */
enum { CP_AHEAD = 4 };

/* A thread writes each cluster, once the keys are sorted. */
CP_KERNEL(cp_write_hit_clusters, cp_hit_building) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    const cp_hit_groups groups = cp_hit_groups_write(event, self->tables.groups);
    const cp_hit_clusters clusters = cp_hit_clusters_write(event, self->tables.clusters);
    const uint64_t *const keys = cp_keys_read(event, self->tables.keys).key;
    const uint32_t *const group_of = cp_hit_links_read(event, self->tables.links).tally;
    uint32_t *const sizes = cp_counts_write(event, self->tables.starts.counts).count;
    CP_FOR (team, row, clusters.rows) {
        if (CP_SERIAL && row + 2 * CP_AHEAD < clusters.rows) {
            const uint32_t later = (uint32_t)keys[row + 2 * CP_AHEAD], soon = group_of[(uint32_t)keys[row + CP_AHEAD]];
            CP_PREFETCH(&group_of[later]);
            CP_PREFETCH(clusters.layer ? &hits.layer[later] : NULL);
            CP_PREFETCH(&groups.centre[4 * (size_t)soon]);
            CP_PREFETCH(&groups.size[soon]);
        }
        const uint32_t seed = (uint32_t)keys[row], group = group_of[seed];
        const cp_centre centre = ((const cp_centre *)groups.centre)[group];
        const double x = (double)centre.x, y = (double)centre.y, z = (double)centre.z;
        const double across = x * x + y * y;
        sizes[row] = groups.size[group];
        groups.row[group] = row;
        clusters.energy[row] = centre.energy;
        clusters.et[row] = z == 0 ? centre.energy : (float)((double)centre.energy * cp_sqrt(across / (across + z * z)));
        clusters.eta[row] = cp_eta_of(x, y, z);
        clusters.phi[row] = (float)cp_atan2(y, x);
        clusters.x[row] = centre.x;
        clusters.y[row] = centre.y;
        clusters.z[row] = centre.z;
        if (hits.cell)
            clusters.seed_cell[row] = hits.cell[seed];
        else
            clusters.seed_hit[row] = seed;
        if (clusters.layer)
            clusters.layer[row] = hits.layer[seed];
    }
}

/* A thread writes each entry as a member. */
CP_SWEEP_KERNEL(cp_write_hit_members, cp_hit_building) {
    const uint32_t *const cell = cp_view_hits(event, &self->hits).cell;
    const cp_hit_groups_const groups = cp_hit_groups_read(event, self->tables.groups);
    const cp_hit_members members = cp_hit_members_write(event, self->tables.members);
    const uint32_t *const starts = cp_counts_read(event, self->tables.starts.counts).count;
    const uint64_t *const entries = cp_sorted_entries(event, self);
    CP_FOR (team, i, members.rows) {
        const uint32_t hit = (uint32_t)(entries[i] >> 32), group = (uint32_t)entries[i], row = groups.row[group];
        const uint32_t member = starts[row] + (i - groups.first[group]);
        members.cluster[member] = row;
        members.weight[i] = 1;
        if (cell)
            members.cell[member] = cell[hit];
        else
            members.hit[member] = hit;
    }
}

/* In `configure`. The collection has the section's name. Returns CP_OK, or fails the callback. */
static inline int cp_declare_hit_builder(cp_context *context, cp_hit_builder *builder, const cp_hit_input *hits) {
    const cp_port clusters = {CP_ROLE_PRODUCT, 0, NULL, "", NULL, &cp_hit_clusters_schema, 0, ""};
    const cp_port members = {CP_ROLE_PRODUCT, 0, NULL, "_members", NULL, &cp_hit_members_schema, 0, ""};
    if (cp_declare(context, &clusters, &builder->clusters) || cp_declare(context, &members, &builder->members) ||
        cp_declare_scratch(context, "links", &cp_hit_links_schema, &builder->links) ||
        cp_declare_scratch(context, "groups", &cp_hit_groups_schema, &builder->groups) ||
        cp_declare_scratch(context, "keys", &cp_keys_schema, &builder->keys) ||
        cp_declare_scratch(context, "starts", &cp_counts_schema, &builder->starts.counts) ||
        cp_declare_scratch(context, "start_totals", &cp_counts_schema, &builder->starts.totals))
        return CP_ERROR;
    if (hits->of_cells) {
        cp_drop_column(context, builder->clusters, CP_COLUMN(cp_hit_clusters, seed_hit));
        cp_drop_column(context, builder->members, CP_COLUMN(cp_hit_members, hit));
    } else {
        const char *const name = cp_table_name(context, hits->table);
        cp_drop_column(context, builder->clusters, CP_COLUMN(cp_hit_clusters, seed_cell));
        cp_drop_column(context, builder->members, CP_COLUMN(cp_hit_members, cell));
        cp_set_reference(context, builder->clusters, CP_COLUMN(cp_hit_clusters, seed_hit), name);
        cp_set_reference(context, builder->members, CP_COLUMN(cp_hit_members, hit), name);
    }
    if (hits->of_cells || !hits->with_layers)
        cp_drop_column(context, builder->clusters, CP_COLUMN(cp_hit_clusters, layer));
    return CP_OK;
}

/* In `size`, with the capacity of the hits. The first guess at the clusters is an eighth of a large event's hits. */
static inline void cp_size_hit_builder(cp_context *context, const cp_hit_builder *builder, uint32_t hits) {
    const uint32_t groups = cp_reserve(context, builder->groups, cp_most(hits / 8, cp_least(hits, CP_FIRST_RUN)));
    cp_reserve(context, builder->links, hits);
    cp_reserve(context, builder->members, hits);
    cp_reserve(context, builder->keys, groups);
    cp_reserve(context, builder->clusters, groups);
    cp_size_wide_scan(context, &builder->starts, groups);
}

/* In `produce`. */
static inline void cp_build_linked_clusters(cp_context *context, const cp_hit_builder *builder,
                                            const cp_hit_input *hits) {
    const cp_hit_building building = {*builder, *hits, 0};
    const uint32_t rows = cp_capacity(context, hits->table), groups = cp_capacity(context, builder->groups);
    CP_LAUNCH(context, cp_count_followers, &building, rows);
    CP_LAUNCH(context, cp_open_groups, &building, rows / CP_AT_ONCE + 1);
    CP_LAUNCH(context, cp_gather_hits, &building, rows);
    if (!CP_SERIAL)
        CP_LAUNCH(context, cp_sort_entries, &building, rows);
    CP_LAUNCH(context, cp_centre_groups, &building, 2 * (uint64_t)groups);
    cp_launch_wide_sort(context, builder->keys);
    CP_LAUNCH(context, cp_write_hit_clusters, &building, groups);
    cp_launch_wide_scan(context, &builder->starts);
    CP_LAUNCH(context, cp_write_hit_members, &building, rows);
}

/* In `produce`. A label none of whose hits has the energy `least_seed` makes no cluster. */
static inline void cp_build_labelled_clusters(cp_context *context, const cp_hit_builder *builder,
                                              const cp_hit_input *hits, float least_seed) {
    const cp_hit_building building = {*builder, *hits, least_seed};
    const uint32_t rows = cp_capacity(context, hits->table);
    CP_LAUNCH(context, cp_clear_labels, &building, rows);
    CP_LAUNCH(context, cp_elect_seeds, &building, rows);
    CP_LAUNCH(context, cp_link_to_seeds, &building, rows);
    cp_build_linked_clusters(context, builder, hits);
}

#endif
