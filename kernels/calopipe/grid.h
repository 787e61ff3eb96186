/* A spatial grid over an event's hits, to find those near a point: in two or three dimensions, within layers or across
 * them, and with a period in the second coordinate.
 *
 * Space is cut into tiles of a width that the module chooses, best its usual search radius. The tiles are folded into
 * a table of two to four buckets for each hit, so memory follows the hits wherever they lie, and a tile holds any
 * number. Tiles that are adjacent in the first coordinate get adjacent buckets, so a search reads a few runs of points.
 *
 *     const cp_point_grid grid = cp_view_grid(event, &self->space, self->space.kind);
 *     CP_FOR (team, i, grid.points)
 *         CP_FOR_NEARBY (&grid, i, cp_ball(radius), walk, j)
 *             if (cp_square_distance(&grid, &walk, grid.point[j], j) <= self->square_limit)
 *                 ... grid.row[i] and grid.row[j] are rows of the hits
 *
 * The loop also offers points that are farther away, and point i itself. It offers each one that is within reach once,
 * in an order that varies from run to run. A reach must be less than half the period.
 *
 * Give the state a cp_space. Configure its `hits` (hits_setup.h), set `width`, and call cp_declare_space in
 * `configure`, cp_size_space in `size` and cp_build_grid in `produce`.
 */
#ifndef CALOPIPE_GRID_H
#define CALOPIPE_GRID_H

#include <calopipe/hits_setup.h>
#include <calopipe/wide.h>

/* In a plane, the third coordinate holds the bits of the layer. */
typedef struct __attribute__((aligned(16))) cp_point {
    float at[3], value;
} cp_point;

#define CP_POINTS_COLUMNS(X)                                 \
    X(float, point, 4, 0, "", "a cp_point, with the energy") \
    X(uint32_t, row, 1, 0, "", "of the hits")                \
    X(int32_t, layer, 1, 0, "", "only in three dimensions")  \
    X(uint32_t, arrival, 1, 0, "", "by row: its place in its bucket")
CP_TABLE(cp_points, CP_POINTS_COLUMNS)

enum { CP_PLANES, CP_VOLUME, CP_LAYERED_VOLUME };

typedef struct cp_space {
    cp_hit_input hits;
    float width[3]; /* of a tile */
    float per_width[3];
    uint32_t kind;
    cp_table points;
    cp_wide_scan buckets;
} cp_space;

/* The hits in the order of their buckets. */
typedef struct cp_point_grid {
    const cp_space *space;
    uint32_t kind, points, bits;
    const cp_point *point; /* a module may put its own copy here, with other values */
    const uint32_t *row, *start;
    const int32_t *layer;
} cp_point_grid;

/* The table has 2^bits buckets. */
CP_INLINE uint32_t cp_bucket_bits(uint32_t hits) {
    uint32_t bits = 8;
    while (bits < 29 && 1u << bits < 2 * hits)
        bits++;
    return bits;
}

/* `kind` is the space's. Loops are faster where it is a constant. */
CP_DEVICE cp_point_grid cp_view_grid(cp_event event, const cp_space *space, uint32_t kind) {
    const cp_points_const points = cp_points_read(event, space->points);
    const uint32_t hits = cp_rows(event, space->hits.table);
    const cp_point_grid grid = {space,
                                kind,
                                hits,
                                cp_bucket_bits(hits),
                                (const cp_point *)points.point,
                                points.row,
                                cp_counts_read(event, space->buckets.counts).count,
                                points.layer};
    return grid;
}

/* Never descends as the value ascends. Whatever lies beyond a billion tiles shares the last. */
CP_DEVICE uint32_t cp_tile_of(const cp_space *space, uint32_t axis, float value) {
    const float tiles = cp_minf(cp_maxf(value * space->per_width[axis], -0x1p30f), 0x1p30f);
    return (uint32_t)(int32_t)__builtin_floorf(tiles);
}

/* A line of tiles along the first coordinate starts at a fraction of the table, here times 2^32. Steps in the other two
 * add the inverse of the plastic number and its square, which spread any shape evenly: lines that are at most k tiles
 * apart, up to CP_MOST_LINES, start over 1 / (CP_LINE_SPREAD k^2) of the table apart. */
#define CP_LINE_STEP 0xC13FA9A9u
#define CP_PLANE_STEP 0x91E10DA5u
#define CP_LAYER_STEP 0x9E3779B9u
enum { CP_MOST_LINES = 128, CP_LINE_SPREAD = 6 };

CP_DEVICE uint32_t cp_line_start(uint32_t tile1, uint32_t tile2, uint32_t layer) {
    return tile1 * CP_LINE_STEP + tile2 * CP_PLANE_STEP + layer * CP_LAYER_STEP;
}

CP_DEVICE uint32_t cp_bucket(uint32_t bits, uint32_t line_start, uint32_t tile0) {
    return ((line_start >> (32 - bits)) + tile0) & ((1u << bits) - 1);
}

CP_DEVICE cp_point cp_hit_point(const cp_hit_view *hits, uint32_t row) {
    const float third =
        hits->axis[2] ? hits->axis[2][row] : cp_bits_float(hits->layer ? (uint32_t)hits->layer[row] : 0);
    const cp_point point = {{hits->axis[0][row], hits->axis[1][row], third}, 0};
    return point;
}

CP_DEVICE uint32_t cp_hit_bucket(const cp_space *space, const cp_hit_view *hits, uint32_t bits, uint32_t row) {
    const uint32_t tile2 = hits->axis[2] ? cp_tile_of(space, 2, hits->axis[2][row]) : 0;
    const uint32_t line =
        cp_line_start(cp_tile_of(space, 1, hits->axis[1][row]), tile2, hits->layer ? (uint32_t)hits->layer[row] : 0);
    return cp_bucket(bits, line, cp_tile_of(space, 0, hits->axis[0][row]));
}

/* Checks the hits, and empties the buckets. */
CP_KERNEL(cp_clear_grid, cp_space) {
    const uint32_t counts = (1u << cp_bucket_bits(cp_rows(event, self->hits.table))) + 1;
    uint32_t *const count = cp_counts_write(event, self->buckets.counts).count;
    cp_complete_hits(team, event, &self->hits);
    if (cp_once(team))
        cp_set_rows(event, self->buckets.counts, counts);
    CP_FOR (team, bucket, counts)
        count[bucket] = 0;
}

/* A thread counts each hit into its bucket. */
CP_KERNEL(cp_count_grid, cp_space) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    uint32_t *const count = cp_counts_write(event, self->buckets.counts).count;
    uint32_t *const arrival = cp_points_write(event, self->points).arrival;
    const uint32_t bits = cp_bucket_bits(hits.rows);
    if (!cp_hits_are_fit(team, event, &self->hits))
        return;
    CP_FOR (team, row, hits.rows)
        arrival[row] = cp_atomic_add(&count[cp_hit_bucket(self, &hits, bits, row)], 1);
}

/* A thread copies each hit to its place, now that the counts are the buckets' starts. */
CP_KERNEL(cp_fill_grid, cp_space) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    const uint32_t *const start = cp_counts_read(event, self->buckets.counts).count;
    const cp_points points = cp_points_write(event, self->points);
    const uint32_t bits = cp_bucket_bits(hits.rows);
    CP_FOR (team, row, hits.rows) {
        cp_point point = cp_hit_point(&hits, row);
        point.value = hits.energy[row];
        const uint32_t place = points.arrival[row] + start[cp_hit_bucket(self, &hits, bits, row)];
        ((cp_point *)points.point)[place] = point;
        points.row[place] = row;
        if (points.layer)
            points.layer[place] = hits.layer[row];
    }
}

/* How far a search goes along each coordinate. */
typedef struct cp_reach {
    float along[3];
} cp_reach;

CP_INLINE cp_reach cp_ball(float radius) {
    const cp_reach reach = {{radius, radius, radius}};
    return reach;
}

/* A search's way through the runs of points. Near an end of the period, a second one looks beyond that end. */
typedef struct cp_walk {
    cp_point centre;
    uint32_t layer;
    float turn;          /* the period if this walk looks beyond an end, and otherwise 0 */
    uint32_t first, end; /* the run in hand */
    uint32_t tile0, tiles, line_start, lines, line, lines_left;
    uint32_t wrapped; /* buckets of the last line that lie at the start of the table */
} cp_walk;

/* Covers the rounding of a distance. */
#define CP_REACH_MARGIN 0x1.00001p0f

CP_DEVICE float cp_periodic_reach(const cp_point_grid *grid, cp_reach reach) {
    return reach.along[1] * CP_REACH_MARGIN + grid->space->hits.period * (CP_REACH_MARGIN - 1);
}

CP_DEVICE uint32_t cp_walks(const cp_point_grid *grid, uint32_t i, cp_reach reach) {
    const float period = grid->space->hits.period, at = grid->point[i].at[1];
    return period > 0 && cp_minf(at, period - at) <= cp_periodic_reach(grid, reach) ? 2 : 1;
}

/* Where the lines could share buckets, or outnumber the points, the walk is one run over all points. */
CP_DEVICE cp_walk cp_begin_walk(const cp_point_grid *grid, uint32_t i, cp_reach reach, bool beyond) {
    const cp_space *const space = grid->space;
    const cp_point centre = grid->point[i];
    const float turn = beyond ? space->hits.period : 0;
    uint32_t low[3] = {0, 0, 0}, span[3] = {0, 0, 0};
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        if (k == 2 && grid->kind == CP_PLANES)
            continue;
        const float at = centre.at[k] + (k != 1 ? 0 : 2 * centre.at[k] < turn ? turn : -turn);
        const float along = k == 1 ? cp_periodic_reach(grid, reach) : reach.along[k] * CP_REACH_MARGIN;
        low[k] = cp_tile_of(space, k, at - along);
        span[k] = cp_tile_of(space, k, at + along) - low[k];
    }
    const uint32_t layer = grid->kind == CP_PLANES   ? cp_float_bits(centre.at[2])
                           : grid->kind == CP_VOLUME ? 0
                                                     : (uint32_t)grid->layer[i];
    const uint32_t apart = span[1] > span[2] ? span[1] : span[2], lines = (span[1] + 1) * (span[2] + 1);
    const uint32_t start = cp_line_start(low[1], low[2], layer), buckets = 1u << grid->bits;
    cp_walk walk = {centre, layer, turn, 0, 0, low[0], span[0] + 1, start, span[1] + 1, 0, lines, 0};
    if ((span[0] | apart) >= CP_MOST_LINES || CP_LINE_SPREAD * apart * apart * (span[0] + 2) > buckets ||
        4 * lines > grid->points) {
        walk.lines_left = 0;
        walk.wrapped = buckets;
    }
    return walk;
}

/* Moves on to the next run; false if there is none. */
CP_DEVICE bool cp_walk_on(const cp_point_grid *grid, cp_walk *walk) {
    uint32_t from = 0, to = walk->wrapped;
    walk->wrapped = 0;
    if (to == 0) {
        if (walk->lines_left == 0)
            return false;
        from = cp_bucket(grid->bits, walk->line_start, walk->tile0);
        to = from + walk->tiles;
        if (to > 1u << grid->bits) {
            walk->wrapped = to - (1u << grid->bits);
            to = 1u << grid->bits;
        }
        walk->lines_left--;
        walk->line_start += CP_LINE_STEP;
        if (grid->kind != CP_PLANES && ++walk->line == walk->lines) {
            walk->line = 0;
            walk->line_start += CP_PLANE_STEP - walk->lines * CP_LINE_STEP;
        }
    }
    walk->first = grid->start[from];
    walk->end = grid->start[to];
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_FOR_RUNS(grid, i, reach, walk)                                                                   \
    for (uint32_t walk##_number = 0, walk##_count = cp_walks(grid, i, reach); walk##_number < walk##_count; \
         walk##_number++)                                                                                   \
        for (cp_walk walk = cp_begin_walk(grid, i, reach, walk##_number > 0); cp_walk_on(grid, &walk);)
#define CP_FOR_NEARBY(grid, i, reach, walk, j) \
    CP_FOR_RUNS (grid, i, reach, walk)         \
        for (uint32_t j = walk.first; j < walk.end; j++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* How far a point is from the walk's centre along a coordinate, on this walk's way round the period. */
CP_DEVICE float cp_step_to(const cp_walk *walk, cp_point point, uint32_t axis) {
    const float step = cp_absf(walk->centre.at[axis] - point.at[axis]);
    return axis == 1 ? cp_absf(walk->turn - step) : step;
}

CP_DEVICE bool cp_same_layer(const cp_point_grid *grid, const cp_walk *walk, cp_point point, uint32_t j) {
    return grid->kind == CP_PLANES ? cp_float_bits(point.at[2]) == walk->layer
                                   : grid->kind == CP_VOLUME || (uint32_t)grid->layer[j] == walk->layer;
}

/* The square of the distance to point j, which is infinite in another layer. */
CP_DEVICE float cp_square_distance(const cp_point_grid *grid, const cp_walk *walk, cp_point point, uint32_t j) {
    const float a = cp_step_to(walk, point, 0), b = cp_step_to(walk, point, 1), c = cp_step_to(walk, point, 2);
    const float square = a * a + (grid->kind == CP_PLANES ? b * b : b * b + c * c);
    return cp_same_layer(grid, walk, point, j) ? square : CP_INFINITYF;
}

/* The largest square whose rounded root is at most `radius`. Call it once, on the host. */
static inline float cp_square_limit(float radius) {
    uint32_t bits = cp_float_bits(radius * radius);
    while (bits > 0 && cp_sqrtf(cp_bits_float(bits)) > radius)
        bits--;
    while (cp_sqrtf(cp_bits_float(bits + 1)) <= radius)
        bits++;
    return cp_bits_float(bits);
}

/* In `configure`, in place of cp_declare_hits. Returns CP_OK, or fails the callback. */
static inline int cp_declare_space(cp_context *context, cp_space *space) {
    space->kind = space->hits.coordinates.count == 2 ? CP_PLANES
                  : space->hits.with_layers          ? CP_LAYERED_VOLUME
                                                     : CP_VOLUME;
    for (uint32_t k = 0; k < space->hits.coordinates.count; k++)
        space->per_width[k] = 1 / (space->width[k] * CP_REACH_MARGIN);
    if (cp_declare_hits(context, &space->hits) ||
        cp_declare_scratch(context, "points", &cp_points_schema, &space->points) ||
        cp_declare_scratch(context, "buckets", &cp_counts_schema, &space->buckets.counts) ||
        cp_declare_scratch(context, "bucket_totals", &cp_counts_schema, &space->buckets.totals))
        return CP_ERROR;
    if (space->kind != CP_LAYERED_VOLUME)
        cp_drop_column(context, space->points, CP_COLUMN(cp_points, layer));
    return CP_OK;
}

/* In `size`, in place of cp_size_hits: returns the capacity of the hits. */
static inline uint32_t cp_size_space(cp_context *context, const cp_space *space) {
    const uint32_t rows = cp_size_hits(context, &space->hits);
    cp_reserve(context, space->points, rows);
    cp_size_wide_scan(context, &space->buckets, (1u << cp_bucket_bits(rows)) + 1);
    return rows;
}

/* In `produce`, before any kernel that looks at the hits or the grid. */
static inline void cp_build_grid(cp_context *context, const cp_space *space) {
    const uint32_t rows = cp_capacity(context, space->hits.table);
    CP_LAUNCH(context, cp_clear_grid, space, rows);
    CP_LAUNCH(context, cp_count_grid, space, rows);
    cp_launch_wide_scan(context, &space->buckets);
    CP_LAUNCH(context, cp_fill_grid, space, rows);
}

#endif
