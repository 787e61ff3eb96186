/* A spatial grid over an event's hits, to find those near a point: in two or three dimensions, within layers or across
 * them, and with a period in the second coordinate.
 *
 * Space is cut into tiles of a width that the module chooses, best its usual search radius. The tiles are folded into
 * a table of one or two buckets for each hit, so memory follows the hits wherever they lie, and a tile holds any
 * number. Tiles that are adjacent in the first coordinate get adjacent buckets, so a search reads a few runs of points.
 *
 *     const cp_point_grid grid = cp_view_grid(event, &self->space, self->space.kind);
 *     CP_FOR (team, i, grid.points)
 *         CP_FOR_NEARBY (&grid, i, 1, walk, j)
 *             if (cp_square_distance(&grid, &walk, cp_spot_at(&grid, i), cp_spot_at(&grid, j)) <= self->square_limit)
 *                 ... grid.row[i] and grid.row[j] are rows of the hits
 *
 * The loop offers each point that lies within so many widths in every coordinate, here one, in an order that varies
 * from run to run. It also offers points that are farther away, and point i itself. A point passes a test of distance
 * at most once, if that distance is less than half the period.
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
    double per_width[3];
    uint32_t kind, tiles_in_period;
    cp_table points;
    cp_wide_scan buckets;
} cp_space;

/* The hits that are used, in the order of their buckets. */
typedef struct cp_point_grid {
    const cp_space *space;
    uint32_t kind, points, bits;
    const cp_point *point; /* a module may put its own copy here, with other values */
    const uint32_t *row, *start;
    const int32_t *layer;
} cp_point_grid;

/* The table has 2^bits buckets: at least 256, and one for each hit. More make searches shorter, but cost as much. */
CP_INLINE uint32_t cp_bucket_bits(uint32_t hits) {
    const uint32_t last = (hits - (hits > 0)) | 255;
#ifdef __CUDA_ARCH__
    const uint32_t bits = 32 - (uint32_t)__clz((int)last);
#else
    const uint32_t bits = 32 - (uint32_t)__builtin_clz(last);
#endif
    return bits < 29 ? bits : 29;
}

/* `kind` is the space's. Loops are faster where it is a constant. */
CP_DEVICE cp_point_grid cp_view_grid(cp_event event, const cp_space *space, uint32_t kind) {
    const cp_points_const points = cp_points_read(event, space->points);
    const uint32_t bits = cp_bucket_bits(cp_rows(event, space->hits.table));
    const uint32_t *const start = cp_counts_read(event, space->buckets.counts).count;
    const cp_point_grid grid = {space,      kind,  start[1u << bits], bits, (const cp_point *)points.point,
                                points.row, start, points.layer};
    return grid;
}

/* A point with its layer. */
typedef struct cp_spot {
    float at[3], value;
    uint32_t layer;
} cp_spot;

CP_DEVICE cp_spot cp_spot_at(const cp_point_grid *grid, uint32_t i) {
    const cp_point point = grid->point[i];
    const uint32_t layer = grid->kind == CP_PLANES   ? cp_float_bits(point.at[2])
                           : grid->kind == CP_VOLUME ? 0
                                                     : (uint32_t)grid->layer[i];
    const cp_spot spot = {{point.at[0], point.at[1], point.at[2]}, point.value, layer};
    return spot;
}

CP_DEVICE cp_spot cp_spot_of_hit(const cp_hit_view *hits, uint32_t row) {
    const uint32_t layer = hits->layer ? (uint32_t)hits->layer[row] : 0;
    const float third = hits->axis[2] ? hits->axis[2][row] : cp_bits_float(layer);
    const cp_spot spot = {{hits->axis[0][row], hits->axis[1][row], third}, hits->energy[row], layer};
    return spot;
}

/* The number of a value's tile, modulo 2^32. Beyond 2^51 tiles, unequal floats are too far apart for it to matter. */
CP_DEVICE uint32_t cp_tile_along(const cp_space *space, uint32_t axis, float value) {
    return (uint32_t)cp_double_bits(((double)value * space->per_width[axis] - 0.5) + CP_ROUNDER);
}

/* A step to the next line of tiles, plane or layer moves on by a share of the table, here times 2^32. The first two are
 * the inverse of the plastic number and its square, which spread any shape evenly: lines that are at most k tiles
 * apart, for k up to 2 CP_MOST_TILES, start over 1 / (CP_LINE_SPREAD k^2) of the table apart. */
#define CP_LINE_SHARE 0xC13FA9A9u
#define CP_PLANE_SHARE 0x91E10DA5u
#define CP_LAYER_SHARE 0x9E3779B9u
enum { CP_MOST_TILES = 64, CP_LINE_SPREAD = 6 };

CP_DEVICE uint32_t cp_stride(uint32_t share, uint32_t bits) {
    return ((share >> (31 - bits)) + 1) / 2;
}

CP_DEVICE uint32_t cp_bucket(const cp_space *space, uint32_t kind, uint32_t bits, cp_spot spot) {
    const uint32_t plane = kind == CP_PLANES ? 0 : cp_tile_along(space, 2, spot.at[2]);
    return (cp_tile_along(space, 0, spot.at[0]) + cp_tile_along(space, 1, spot.at[1]) * cp_stride(CP_LINE_SHARE, bits) +
            plane * cp_stride(CP_PLANE_SHARE, bits) + (spot.layer * CP_LAYER_SHARE >> (32 - bits))) &
           ((1u << bits) - 1);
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
CP_SWEEP_KERNEL(cp_count_grid, cp_space) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    uint32_t *const count = cp_counts_write(event, self->buckets.counts).count;
    uint32_t *const arrival = cp_points_write(event, self->points).arrival;
    const uint32_t bits = cp_bucket_bits(hits.rows);
    if (!cp_hits_are_fit(team, event, &self->hits))
        return;
    CP_FOR (team, row, hits.rows)
        if (cp_hit_is_used(&hits, row))
            arrival[row] = cp_atomic_add(&count[cp_bucket(self, self->kind, bits, cp_spot_of_hit(&hits, row))], 1);
}

/* On a GPU scattered reads cost far less than scattered writes, so in a large event only the rows are written to their
 * places, and a further kernel fetches the points. */
CP_INLINE bool cp_fetches_points(uint32_t hits) {
    return !CP_SERIAL && hits > 1u << 16;
}

CP_DEVICE void cp_set_point(const cp_points *points, uint32_t place, cp_spot spot) {
    const cp_point point = {{spot.at[0], spot.at[1], spot.at[2]}, spot.value};
    ((cp_point *)points->point)[place] = point;
    if (points->layer)
        points->layer[place] = (int32_t)spot.layer;
}

/* A thread gives each hit its place, now that the counts are the buckets' starts. */
CP_SWEEP_KERNEL(cp_fill_grid, cp_space) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    const uint32_t *const start = cp_counts_read(event, self->buckets.counts).count;
    const cp_points points = cp_points_write(event, self->points);
    const uint32_t bits = cp_bucket_bits(hits.rows);
    CP_FOR (team, row, hits.rows) {
        if (!cp_hit_is_used(&hits, row))
            continue;
        const cp_spot spot = cp_spot_of_hit(&hits, row);
        const uint32_t place = points.arrival[row] + start[cp_bucket(self, self->kind, bits, spot)];
        points.row[place] = row;
        if (!cp_fetches_points(hits.rows))
            cp_set_point(&points, place, spot);
    }
}

CP_SWEEP_KERNEL(cp_fetch_points, cp_space) {
    const cp_hit_view hits = cp_view_hits(event, &self->hits);
    const cp_points points = cp_points_write(event, self->points);
    CP_FOR (team, place, cp_fetches_points(hits.rows) ? cp_view_grid(event, self, self->kind).points : 0)
        cp_set_point(&points, place, cp_spot_of_hit(&hits, points.row[place]));
}

/* The widths that cover a distance, in a space whose widths are all alike. */
CP_DEVICE uint32_t cp_tiles_within(const cp_space *space, float distance) {
    return (uint32_t)__builtin_ceilf(cp_minf(distance / space->width[0], CP_MOST_TILES + 1));
}

/* A search's way through the runs of points. Near an end of the period, a further walk looks beyond that end. */
typedef struct cp_walk {
    float turn;              /* 0, or the period with the sign of the end at which this walk looks for points */
    uint32_t corner, length; /* the first line's first bucket, and the buckets of each line */
    uint32_t lines, planes;
    uint32_t first, end; /* the run in hand */
} cp_walk;

enum { CP_WALK_HERE = 1, CP_WALK_UP = 2, CP_WALK_DOWN = 4 };

/* The walks that the points from `first` to `last` need. */
CP_DEVICE uint32_t cp_walks(const cp_point_grid *grid, uint32_t first, uint32_t last, uint32_t tiles) {
    const uint32_t turn = grid->space->tiles_in_period;
    uint32_t walks = CP_WALK_HERE;
    for (uint32_t i = first; turn && i <= last; i++) {
        const int32_t tile = (int32_t)cp_tile_along(grid->space, 1, grid->point[i].at[1]);
        walks |= (tile < (int32_t)tiles || tiles > CP_MOST_TILES ? CP_WALK_UP : 0) |
                 (tile + tiles >= turn || tiles > CP_MOST_TILES ? CP_WALK_DOWN : 0);
    }
    return walks;
}

/* Begins the first of `walks`. Where its lines could share buckets, or outnumber the points, it is one run of all. */
CP_DEVICE cp_walk cp_begin_walk(const cp_point_grid *grid, uint32_t first, uint32_t last, uint32_t tiles,
                                uint32_t walks) {
    const cp_space *const space = grid->space;
    const int32_t turns = walks & CP_WALK_HERE ? 0 : walks & CP_WALK_UP ? 1 : -1;
    const uint32_t low = cp_bucket(space, grid->kind, grid->bits, cp_spot_at(grid, first));
    const uint32_t high = first == last ? low : cp_bucket(space, grid->kind, grid->bits, cp_spot_at(grid, last));
    const uint32_t apart = 2 * tiles, length = high - low + apart + 1;
    const uint32_t lines = apart + 1, planes = grid->kind == CP_PLANES ? 1 : lines;
    const uint32_t corner = low - tiles +
                            ((uint32_t)turns * space->tiles_in_period - tiles) * cp_stride(CP_LINE_SHARE, grid->bits) -
                            (grid->kind == CP_PLANES ? 0 : tiles * cp_stride(CP_PLANE_SHARE, grid->bits));
    const bool all = tiles > CP_MOST_TILES || 4 * lines * planes > grid->points ||
                     (uint64_t)(CP_LINE_SPREAD * apart * apart) * (length + apart) > 1u << grid->bits;
    const cp_walk walk = {(float)turns * space->hits.period,
                          all ? 0 : corner,
                          all ? 1u << grid->bits : length,
                          all ? 1 : lines,
                          all ? 1 : planes,
                          0,
                          0};
    return walk;
}

CP_DEVICE uint32_t cp_line_start(const cp_point_grid *grid, const cp_walk *walk, uint32_t plane, uint32_t line) {
    return (walk->corner + plane * cp_stride(CP_PLANE_SHARE, grid->bits) +
            line * cp_stride(CP_LINE_SHARE, grid->bits)) &
           ((1u << grid->bits) - 1);
}

/* Sets the run to a line's buckets up to the table's end, and returns how many more lie at the table's start. */
CP_DEVICE uint32_t cp_take_run(const cp_point_grid *grid, cp_walk *walk, uint32_t from, uint32_t buckets) {
    const uint32_t to = from + buckets < 1u << grid->bits ? from + buckets : 1u << grid->bits;
    walk->first = grid->start[from];
    walk->end = grid->start[to];
    return from + buckets - to;
}

/* Runs are short and differ between a warp's threads, so unrolling a loop over one only adds steps. */
#ifdef __CUDACC__
#define CP_ROLLED _Pragma("unroll 1")
#else
#define CP_ROLLED
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* Plain nested loops: CUDA 13.0 miscompiles one loop that keeps these counters as its state. */
/* clang-format off */
#define CP_FOR_RUNS(grid, from, to, tiles, walk)                                                                    \
    CP_ROLLED for (uint32_t walks_ = cp_walks(grid, from, to, tiles); walks_; walks_ &= walks_ - 1)                 \
        for (cp_walk walk = cp_begin_walk(grid, from, to, tiles, walks_), *once_ = &walk; once_; once_ = NULL)      \
            CP_ROLLED for (uint32_t plane_ = 0; plane_ < walk.planes; plane_++)                                     \
                CP_ROLLED for (uint32_t line_ = 0; line_ < walk.lines; line_++)                                     \
                    CP_ROLLED for (uint32_t from_ = cp_line_start(grid, &walk, plane_, line_), left_ = walk.length; \
                                   left_ && (left_ = cp_take_run(grid, &walk, from_, left_), true); from_ = 0)
/* One search for all the points from `from` to `to`. Most of their neighbours are the same, so on the CPU an inner loop
 * over a few of them, which vectorises, is faster than a search for each. */
#define CP_FOR_NEARBY_ALL(grid, from, to, tiles, walk, j) \
    CP_FOR_RUNS (grid, from, to, tiles, walk)             \
        CP_ROLLED for (uint32_t j = walk.first; j < walk.end; j++)
/* clang-format on */
#define CP_FOR_NEARBY(grid, i, tiles, walk, j) CP_FOR_NEARBY_ALL (grid, i, i, tiles, walk, j)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The step between two points along a coordinate, with any sign, on this walk's way round the period. */
CP_DEVICE float cp_step_between(const cp_walk *walk, cp_spot centre, cp_spot other, uint32_t axis) {
    const float step = other.at[axis] - centre.at[axis];
    return axis == 1 ? walk->turn - step : step;
}

/* The square of the distance, which is infinite between layers. */
CP_DEVICE float cp_square_distance(const cp_point_grid *grid, const cp_walk *walk, cp_spot centre, cp_spot other) {
    const float a = cp_step_between(walk, centre, other, 0), b = cp_step_between(walk, centre, other, 1);
    const float c = cp_step_between(walk, centre, other, 2);
    const float square = a * a + (grid->kind == CP_PLANES ? b * b : b * b + c * c);
    return grid->kind == CP_VOLUME || centre.layer == other.layer ? square : CP_INFINITYF;
}

/* The largest square whose rounded root is at most `radius`. For the host. */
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
    const double period = (double)space->hits.period, margin = 0x1p-18; /* for the rounding of a distance */
    for (uint32_t k = 0; k < space->hits.coordinates.count; k++)
        space->per_width[k] = 1 / ((double)space->width[k] * (1 + margin) + (k == 1 ? period * margin / 4 : 0));
    if (period > 0) {
        space->tiles_in_period = (uint32_t)cp_max(period * space->per_width[1], 1);
        space->per_width[1] = space->tiles_in_period / period;
    }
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
    if (cp_fetches_points(rows))
        CP_LAUNCH(context, cp_fetch_points, space, rows);
}

#endif
