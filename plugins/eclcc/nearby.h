/* eclcc for hits that are linked by their positions. The nodes are the points of a grid of the hits that pass. */
#ifndef CP_ECLCC_NEARBY_H
#define CP_ECLCC_NEARBY_H

#include "state.h"

CP_KERNEL(start_points, eclcc_state) {
    uint32_t *const parent = nodes_write(event, self->nodes).parent;
    CP_FOR (team, i, cp_view_grid(event, &self->space, self->space.kind).points)
        parent[i] = i;
}

/* A link by distance has an infinite window, and the other way round. */
CP_DEVICE bool are_linked(const eclcc_state *self, const cp_point_grid *grid, const cp_walk *walk, cp_spot a,
                          cp_spot b) {
    return (a.layer == b.layer) & (cp_square_distance(grid, walk, a, b) <= self->square_distance) &
           (cp_absf(cp_step_between(walk, a, b, 0)) <= self->half_width[0]) &
           (cp_absf(cp_step_between(walk, a, b, 1)) <= self->half_width[1]) &
           (grid->kind == CP_PLANES || cp_absf(cp_step_between(walk, a, b, 2)) <= self->half_width[2]);
}

/* A thread joins each point with its smaller neighbours. */
CP_SWEEP_KERNEL(hook_points, eclcc_state) {
    const cp_point_grid grid = cp_view_grid(event, &self->space, self->space.kind);
    uint32_t *const parent = nodes_write(event, self->nodes).parent;
    CP_FOR (team, i, grid.points) {
        const cp_spot centre = cp_spot_at(&grid, i);
        uint32_t root = cp_find(parent, i);
        CP_FOR_NEARBY (&grid, i, 1, walk, j) {
            if (j >= i)
                break; /* the rest of this run */
            if (are_linked(self, &grid, &walk, centre, cp_spot_at(&grid, j)))
                root = cp_hook(parent, root, cp_find(parent, j));
        }
    }
}

/* A thread labels each point's hit with its root. */
CP_KERNEL(label_points, eclcc_state) {
    const cp_point_grid grid = cp_view_grid(event, &self->space, self->space.kind);
    const cp_hit_view hits = cp_view_hits(event, &self->space.hits);
    uint32_t *const label = cp_begin_links(team, event, &self->builder, &hits);
    uint32_t *const parent = nodes_write(event, self->nodes).parent;
    CP_FOR (team, i, grid.points)
        label[grid.row[i]] = cp_flatten(parent, i);
}

static inline int read_distance(eclcc_state *self, cp_context *context) {
    const char *const unit = cp_common_unit(context, &self->space.hits);
    float distance = 0;
    if (!unit || cp_read_size(context, "distance", self->distance, unit, false, &distance))
        return CP_BAD_JOB;
    self->square_distance = cp_square_limit(distance);
    for (uint32_t k = 0; k < 3; k++) {
        self->space.width[k] = distance;
        self->half_width[k] = CP_INFINITYF;
    }
    return cp_read_period(context, &self->space.hits, self->period, "distance", distance);
}

/* Reads a number for each coordinate as the job orders them, in that coordinate's unit, and returns how many there are,
 * or 0. As in other lists, a unit at the end also serves the numbers before it that have none, if it fits them. */
static inline uint32_t parse_window(const char *text, const char *const unit[3], uint32_t most, double value[3]) {
    cp_quantity read[3], bare = {0, 0, false, false};
    uint32_t count = 0;
    for (; text && *text && count < most; count++) {
        cp_parse_quantity(text, "", &bare);
        text = cp_parse_quantity(text, unit[count], &read[count]);
    }
    if (!text || *text)
        return 0;
    for (uint32_t k = 0; k < count; k++) {
        const bool borrows = !read[k].has_unit && strcmp(unit[k], unit[count - 1]) == 0 && bare.value != 0;
        value[k] = read[k].value * (borrows ? read[count - 1].value / bare.value : 1);
    }
    return count;
}

static inline int read_window(eclcc_state *self, cp_context *context) {
    const cp_hit_input *const hits = &self->space.hits;
    const uint32_t axes = hits->coordinates.count;
    const char *unit[3] = {"", "", ""};
    double value[3] = {0, 0, 0};
    for (uint32_t k = 0; k < axes; k++)
        unit[hits->written_at[k]] = hits->unit[k];
    const uint32_t count = parse_window(self->window, unit, axes, value);
    if (count == 1 && !cp_common_unit(context, hits))
        return CP_BAD_JOB;
    for (uint32_t k = 0; k < axes; k++) {
        const double width = value[count == 1 ? 0 : hits->written_at[k]];
        if ((count != 1 && count != axes) || !(width >= 0 && width <= 1e12))
            return cp_fail_key(context, "window",
                               "found \"%s\", expected one number or %u, from 0 to 1e12, each in its coordinate's unit",
                               self->window, axes);
        self->half_width[k] = (float)width;
        self->space.width[k] = cp_maxf((float)width, 1e-6f);
    }
    self->square_distance = CP_INFINITYF;
    return cp_read_period(context, &self->space.hits, self->period, "window", self->half_width[1]);
}

static inline int configure_nearby(eclcc_state *self, cp_context *context) {
    cp_hit_input *const hits = &self->space.hits;
    if (*self->distance && *self->window)
        return cp_fail_key(context, "window", "found both \"distance\" and \"window\", expected one of them");
    if (self->threshold.count != 1)
        return cp_fail_key(context, "threshold", "found %u values, expected one for all hits", self->threshold.count);
    if (self->product != CLUSTERS)
        return cp_fail_key(context, "product", "links by distance or window always give clusters");
    hits->coordinates = self->coordinates;
    hits->with_layers = self->per_layer;
    hits->with_noise = self->noise_threshold > 0;
    hits->cuts = true;
    hits->both_signs = self->both_signs;
    hits->least_energy = (float)self->threshold.value[0];
    hits->least_significance = self->noise_threshold;
    if (cp_choose_hits(context, hits, self->hits, self->cells) || cp_configure_hits(context, hits) ||
        (*self->distance ? read_distance(self, context) : read_window(self, context)))
        return CP_BAD_JOB;
    for (uint32_t column = 0; column < nodes_schema.count; column++)
        if (column != CP_COLUMN(nodes, parent))
            cp_drop_column(context, self->nodes, column);
    return cp_declare_space(context, &self->space) || cp_declare_hit_builder(context, &self->builder, hits);
}

static inline int size_nearby(const eclcc_state *self, cp_context *context) {
    const uint32_t rows = cp_size_space(context, &self->space);
    cp_reserve(context, self->nodes, rows);
    cp_size_hit_builder(context, &self->builder, rows);
    return CP_OK;
}

static inline void cluster_nearby(const eclcc_state *self, cp_context *context) {
    const uint32_t rows = cp_capacity(context, self->space.hits.table);
    cp_build_grid(context, &self->space);
    CP_LAUNCH(context, start_points, self, rows);
    CP_LAUNCH(context, hook_points, self, rows);
    CP_LAUNCH(context, label_points, self, rows);
    cp_build_labelled_clusters(context, &self->builder, &self->space.hits,
                               self->seed_threshold > 0 ? self->seed_threshold : -CP_INFINITYF);
}

#endif
