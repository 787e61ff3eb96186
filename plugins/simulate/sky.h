/* The detector as seen from the particles' origin: for each sampling, a k-d tree of the directions of its cells.
 * It needs only positions, so it serves barrels, disks and planes alike. */
#ifndef SIMULATE_SKY_H
#define SIMULATE_SKY_H

#include <calopipe/math.h>
#include <calopipe/module.h>

enum { SKY_LEAF = 8, SKY_DEPTH = 32 };

typedef struct sky_point {
    float at[3]; /* unit vector */
    uint32_t cell;
} sky_point;

/* The points `first` to `last` - 1. A range longer than a leaf is divided at its middle point. */
typedef struct sky_range {
    uint32_t first, last;
    float gap; /* in a search: no point in it is nearer than this, squared */
} sky_range;

typedef struct sky_cut {
    float value;
    uint32_t axis;
} sky_cut;

typedef struct sky_sampling {
    sky_range points;
    float reach;           /* the largest of its cells' */
    float low[3], high[3]; /* a box around all that they reach */
} sky_sampling;

typedef struct sky {
    const cp_geometry *geometry;
    double origin[3];
    sky_sampling *samplings;
    sky_point *points;
    sky_cut *cuts; /* by the middle point, over half a leaf: no two middles are closer */
    float *reach;  /* for each cell: the squared chord within which a direction still hits it */
} sky;

static inline float chord_squared(const float *a, const float *b) {
    const float x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return x * x + y * y + z * z;
}

/* Sets `unit` to the direction of `vector`, and returns its length. The null vector points along z. */
static inline double normalise(const double *vector, float *unit) {
    const double length = cp_sqrt(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]);
    for (int k = 0; k < 3; k++)
        unit[k] = length > 0 ? (float)(vector[k] / length) : (float)(k == 2);
    return length;
}

/* Sets `unit` to the direction of a cell, and returns its distance. */
static inline double sky_locate(const sky *self, uint32_t cell, float *unit) {
    const cp_geometry *geometry = self->geometry;
    const double offset[3] = {(double)geometry->x[cell] - self->origin[0], (double)geometry->y[cell] - self->origin[1],
                              (double)geometry->z[cell] - self->origin[2]};
    return normalise(offset, unit);
}

/* The cell other than `except` that is nearest to a direction and within the squared chord `*limit`, or CP_NONE.
 * `*limit` becomes its own squared chord. */
static inline uint32_t sky_nearest(const sky *self, sky_range all, const float *direction, uint32_t except,
                                   float *limit) {
    sky_range waiting[SKY_DEPTH];
    uint32_t count = 0, nearest = CP_NONE;
    float best = *limit;
    for (waiting[count++] = all; count;) {
        sky_range range = waiting[--count];
        if (range.gap >= best)
            continue;
        while (range.last - range.first > SKY_LEAF) {
            const uint32_t middle = range.first + (range.last - range.first) / 2;
            const sky_cut cut = self->cuts[middle / (SKY_LEAF / 2)];
            const float side = direction[cut.axis] - cut.value;
            const sky_range beyond = {side < 0 ? middle : range.first, side < 0 ? range.last : middle, side * side};
            waiting[count] = beyond;
            count += beyond.gap < best;
            range.first = side < 0 ? range.first : middle;
            range.last = side < 0 ? middle : range.last;
        }
        for (uint32_t i = range.first; i < range.last; i++) {
            const float chord = chord_squared(self->points[i].at, direction);
            const bool nearer = (chord < best) & (self->points[i].cell != except);
            nearest = nearer ? self->points[i].cell : nearest;
            best = nearer ? chord : best;
        }
    }
    *limit = best;
    return nearest;
}

/* The cell of a sampling that lies in a direction, or CP_NONE. */
static inline uint32_t sky_hit(const sky *self, uint32_t sampling, const float *direction) {
    const sky_sampling *layer = &self->samplings[sampling];
    for (int k = 0; k < 3; k++)
        if (direction[k] < layer->low[k] || direction[k] > layer->high[k])
            return CP_NONE;
    float chord = layer->reach;
    const uint32_t cell = sky_nearest(self, layer->points, direction, CP_NONE, &chord);
    return cell != CP_NONE && chord <= self->reach[cell] ? cell : CP_NONE;
}

/* Hoare's selection: afterwards no point before `middle` is above it along `axis`, and none after it below. */
static inline void select_middle(sky_point *points, int64_t low, int64_t high, int64_t middle, uint32_t axis) {
    while (low < high) {
        const float pivot = points[middle].at[axis];
        int64_t up = low, down = high;
        while (up <= down) {
            while (points[up].at[axis] < pivot)
                up++;
            while (points[down].at[axis] > pivot)
                down--;
            if (up <= down) {
                const sky_point moved = points[up];
                points[up++] = points[down];
                points[down--] = moved;
            }
        }
        low = down < middle ? up : low;
        high = up > middle ? down : high;
    }
}

static inline void bound_points(const sky_point *points, sky_range range, float *low, float *high) {
    for (int k = 0; k < 3; k++) {
        float least = 1, most = -1;
        for (uint32_t i = range.first; i < range.last; i++) {
            least = cp_minf(least, points[i].at[k]);
            most = cp_maxf(most, points[i].at[k]);
        }
        low[k] = least;
        high[k] = most;
    }
}

/* Divides each range across its longest side. */
static inline void sky_divide(sky *self, sky_range all) {
    sky_range waiting[SKY_DEPTH];
    uint32_t count = 0;
    for (waiting[count++] = all; count;) {
        for (sky_range range = waiting[--count]; range.last - range.first > SKY_LEAF;) {
            float low[3], high[3];
            bound_points(self->points, range, low, high);
            uint32_t axis = 0;
            for (uint32_t k = 1; k < 3; k++)
                axis = high[k] - low[k] > high[axis] - low[axis] ? k : axis;
            const uint32_t middle = range.first + (range.last - range.first) / 2;
            select_middle(self->points, range.first, range.last - 1, middle, axis);
            const sky_cut cut = {self->points[middle].at[axis], axis};
            const sky_range upper = {middle, range.last, 0};
            self->cuts[middle / (SKY_LEAF / 2)] = cut;
            waiting[count++] = upper;
            range.last = middle;
        }
    }
}

/* A cell reaches a little beyond half-way to its farthest neighbour in the sampling, which covers its corners. Without
 * such links the nearest other cell sets the scale, and a cell that is alone reaches everywhere. */
static inline float cell_reach(const sky *self, const sky_point *by_cell, uint32_t cell) {
    const cp_geometry *geometry = self->geometry;
    const uint8_t sampling = geometry->sampling[cell];
    float farthest = 0;
    for (uint32_t link = geometry->link_offsets[cell]; link < geometry->link_offsets[cell + 1]; link++) {
        const uint32_t other = geometry->link_cell[link];
        if (geometry->link_kind[link] < CP_LINK_CORNER && geometry->sampling[other] == sampling)
            farthest = cp_maxf(farthest, chord_squared(by_cell[cell].at, by_cell[other].at));
    }
    if (farthest == 0) {
        farthest = 8;
        sky_nearest(self, self->samplings[sampling].points, by_cell[cell].at, cell, &farthest);
    }
    return 0.6f * farthest;
}

static inline void sky_build_sampling(sky *self, const sky_point *by_cell, sky_sampling *layer) {
    sky_divide(self, layer->points);
    for (uint32_t i = layer->points.first; i < layer->points.last; i++) {
        const uint32_t cell = self->points[i].cell;
        self->reach[cell] = cell_reach(self, by_cell, cell);
        layer->reach = cp_maxf(layer->reach, self->reach[cell]);
    }
    bound_points(self->points, layer->points, layer->low, layer->high);
    for (int k = 0; k < 3; k++) {
        layer->low[k] -= cp_sqrtf(layer->reach);
        layer->high[k] += cp_sqrtf(layer->reach);
    }
}

/* In `setup`, with `geometry` and `origin` set. */
static inline int sky_build(sky *self, cp_context *context) {
    const cp_geometry *geometry = self->geometry;
    sky_point *by_cell = (sky_point *)cp_temporary(context, geometry->cells, sizeof *by_cell);
    self->samplings = (sky_sampling *)cp_alloc(context, geometry->samplings, sizeof *self->samplings);
    self->points = (sky_point *)cp_alloc(context, geometry->cells, sizeof *self->points);
    self->cuts = (sky_cut *)cp_alloc(context, geometry->cells / (SKY_LEAF / 2) + 1, sizeof *self->cuts);
    self->reach = (float *)cp_alloc(context, geometry->cells, sizeof *self->reach);
    if (!by_cell || !self->samplings || !self->points || !self->cuts || !self->reach)
        return CP_ERROR;
    for (uint32_t cell = 0; cell < geometry->cells; cell++) {
        by_cell[cell].cell = cell;
        sky_locate(self, cell, by_cell[cell].at);
        self->samplings[geometry->sampling[cell]].points.last++;
    }
    for (uint32_t sampling = 0, first = 0; sampling < geometry->samplings; sampling++) {
        sky_range *range = &self->samplings[sampling].points;
        range->first = first;
        first += range->last;
        range->last = range->first;
    }
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        self->points[self->samplings[geometry->sampling[cell]].points.last++] = by_cell[cell];
    for (uint32_t sampling = 0; sampling < geometry->samplings; sampling++)
        sky_build_sampling(self, by_cell, &self->samplings[sampling]);
    return CP_OK;
}

#endif
