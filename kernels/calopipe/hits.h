/* Hits with positions, as a clusterer sees them: rows of a table with x, y, z and energy, or the cells of a geometry.
 *
 * Give the state a cp_hit_input. In `configure`, fill in what the module wants and call cp_configure_hits; call
 * cp_setup_hits in `setup` and cp_prepare_hits in `prepare`. grid.h launches the kernel that checks and completes the
 * hits, after which cp_view_hits holds. The module's `errors` must start with CP_HIT_ERRORS.
 */
#ifndef CALOPIPE_HITS_H
#define CALOPIPE_HITS_H

#include <calopipe/clusters.h>
#include <calopipe/gain_table.h>
#include <calopipe/tools.h>

#define CP_PLACED_COLUMNS(X)            \
    X(float, x, 1, 0, "mm", "position") \
    X(float, y, 1, 0, "mm", "position") \
    X(float, z, 1, 0, "mm", "position") \
    X(float, energy, 1, 0, "MeV", "may be negative")
CP_TABLE(cp_placed, CP_PLACED_COLUMNS)

#define CP_SIGNAL_COLUMNS(X)                                                                 \
    X(uint32_t, cell, 1, CP_CELL_INDEX | CP_NEVER_NONE | CP_ASCENDING, "", "geometry index") \
    X(float, energy, 1, 0, "MeV", "may be negative")                                         \
    X(uint8_t, gain, 1, CP_OPTIONAL, "", "0 to 3")                                           \
    X(uint8_t, flags, 1, CP_OPTIONAL, "", "bit 1 bad, bit 2 recovered")
CP_TABLE(cp_signal, CP_SIGNAL_COLUMNS)

/* What else a module may want. Each comes from the hits themselves, or else from scratch with these columns. */
#define CP_HIT_EXTRAS_COLUMNS(X)                                        \
    X(float, axis0, 1, 0, "", "the first coordinate")                   \
    X(float, axis1, 1, 0, "", "the second, within its period if any")   \
    X(float, axis2, 1, 0, "", "the third")                              \
    X(int32_t, layer, 1, 0, "", "any number")                           \
    X(float, noise, 1, 0, "MeV", "the standard deviation of the noise") \
    X(uint64_t, id, 1, CP_OPTIONAL, "", "the detector's identifier")    \
    X(uint8_t, flags, 1, CP_OPTIONAL, "", "bit 1 bad, bit 2 recovered")
CP_TABLE(cp_hit_extras, CP_HIT_EXTRAS_COLUMNS)

#define CP_HIT_CHECKS_COLUMNS(X)                               \
    X(uint8_t, used, 1, 0, "", "0 for a hit that is left out") \
    X(uint64_t, fault, 1, CP_SCALAR, "", "the complement of the first unfit row and its error; 0 if none")
CP_TABLE(cp_hit_checks, CP_HIT_CHECKS_COLUMNS)

enum { CP_BAD_POSITION, CP_BAD_ENERGY, CP_BAD_NOISE, CP_BAD_GAIN, CP_HIT_ERROR_COUNT };
#define CP_HIT_ERRORS                                                                                            \
    "the hit in row {} has a position that is not finite", "the hit in row {} has an energy that is not finite", \
        "the hit in row {} has a noise that is negative or not finite",                                          \
        "the cell in row {} has a gain for which the conditions have no noise"

/* Where a coordinate's values come from. */
enum { CP_AXIS_X, CP_AXIS_Y, CP_AXIS_Z, CP_AXIS_ETA, CP_AXIS_THETA, CP_AXIS_PHI, CP_AXIS_COLUMN };

typedef struct cp_hit_input {
    /* What the module wants */
    cp_words coordinates; /* the key `coordinates`: two or three names */
    bool of_cells, with_layers, with_noise, with_ids;
    bool cuts, both_signs; /* whether hits are left out below the next two, and whether by the size of the energy */
    float least_energy, least_significance; /* energy / noise must be above the latter, unless that is 0 */
    float period;                           /* of coordinate 1, or 0. The module may set it until cp_declare_hits. */

    /* What cp_configure_hits finds. The coordinates are in the job's order, except that phi comes second. */
    const char *name[3], *unit[3];
    uint32_t written_at[3]; /* each one's place in `coordinates` */
    uint32_t source[3];
    cp_type type[3];                 /* of the column: f32, unless a module has made it otherwise */
    bool second_is_phi, tells_sides; /* whether the coordinates tell z from -z */

    cp_table table, given, made, positions, checks;
    const float *cell_x, *cell_y, *cell_z, *cell_eta, *cell_phi;
    const uint8_t *cell_sampling;
    cp_gain_table cell_noise;
} cp_hit_input;

/* A column that was not asked for, or that the hits lack, is NULL. */
typedef struct cp_hit_view {
    const float *x, *y, *z, *energy, *axis[3], *noise;
    const int32_t *layer;
    const uint64_t *id;
    const uint32_t *cell;
    const uint8_t *used;
    uint32_t rows;
} cp_hit_view;

CP_DEVICE cp_hit_view cp_view_hits(cp_event event, const cp_hit_input *input) {
    const cp_placed_const placed = cp_placed_read(event, input->of_cells ? input->positions : input->table);
    const cp_hit_extras_const given = cp_hit_extras_read(event, input->given),
                              made = cp_hit_extras_read(event, input->made);
    const cp_hit_view view = {placed.x,
                              placed.y,
                              placed.z,
                              input->of_cells ? cp_signal_read(event, input->table).energy : placed.energy,
                              {made.axis0 ? made.axis0 : given.axis0, made.axis1 ? made.axis1 : given.axis1,
                               made.axis2 ? made.axis2 : given.axis2},
                              input->of_cells ? made.noise : given.noise,
                              input->of_cells ? made.layer : given.layer,
                              given.id,
                              input->of_cells ? cp_signal_read(event, input->table).cell : NULL,
                              cp_hit_checks_read(event, input->checks).used,
                              cp_rows(event, input->table)};
    return view;
}

/* False for a hit that is bad or fails the module's cuts, and for a cell that its noise masks. */
CP_DEVICE bool cp_hit_is_used(const cp_hit_view *hits, uint32_t row) {
    return !hits->used || hits->used[row];
}

/* The pseudorapidity of a position, which is 0 at the origin and at most CP_MAX_ETA in size. */
CP_INLINE float cp_eta_of(double x, double y, double z) {
    return z == 0 ? 0 : cp_finite_eta((float)cp_asinh(z / cp_sqrt(x * x + y * y)));
}

/* The same value within [0, period). */
CP_INLINE float cp_within_period(float value, float period) {
    if (value >= 0 && value < period)
        return value;
    const double turns = __builtin_floor((double)value / (double)period);
    const float wrapped = (float)((double)value - turns * (double)period);
    return wrapped >= 0 && wrapped < period ? wrapped : 0;
}

CP_DEVICE float cp_derive_coordinate(const cp_hit_input *input, const cp_hit_view *hits, uint32_t source,
                                     uint32_t row) {
    const double x = (double)hits->x[row], y = (double)hits->y[row], z = (double)hits->z[row];
    if (source == CP_AXIS_ETA)
        return input->of_cells ? cp_finite_eta(input->cell_eta[hits->cell[row]]) : cp_eta_of(x, y, z);
    if (source == CP_AXIS_PHI)
        return input->of_cells ? input->cell_phi[hits->cell[row]] : (float)cp_atan2(y, x);
    if (source == CP_AXIS_THETA)
        return (float)cp_atan2(cp_sqrt(x * x + y * y), z);
    return (float)(source == CP_AXIS_X ? x : source == CP_AXIS_Y ? y : z);
}

CP_DEVICE float cp_read_coordinate(const void *column, cp_type type, uint32_t row) {
    switch (type) {
    case CP_U8:
        return (float)((const uint8_t *)column)[row];
    case CP_I8:
        return (float)((const int8_t *)column)[row];
    case CP_U16:
        return (float)((const uint16_t *)column)[row];
    case CP_I16:
        return (float)((const int16_t *)column)[row];
    case CP_U32:
        return (float)((const uint32_t *)column)[row];
    case CP_I32:
        return (float)((const int32_t *)column)[row];
    case CP_U64:
        return (float)((const uint64_t *)column)[row];
    case CP_I64:
        return (float)((const int64_t *)column)[row];
    case CP_F64:
        return (float)((const double *)column)[row];
    default:
        return ((const float *)column)[row];
    }
}

/* The column itself if it is of f32, and otherwise `spare`, to which each thread converts its own rows. */
CP_DEVICE const float *cp_as_floats(cp_team team, const void *column, cp_type type, uint32_t rows, float *spare) {
    CP_FOR (team, row, type == CP_F32 ? 0 : rows)
        spare[row] = cp_read_coordinate(column, type, row);
    return type == CP_F32 ? (const float *)column : spare;
}

CP_DEVICE void cp_note_fault(cp_event event, const cp_hit_input *input, uint32_t row, uint32_t error) {
    cp_atomic_max64(cp_hit_checks_write(event, input->checks).fault, ~((uint64_t)row << 32 | error));
}

/* A cell's layer is its sampling, but the two end caps must not meet where the coordinates lay them on each other. */
CP_DEVICE void cp_place_cells(cp_team team, cp_event event, const cp_hit_input *input) {
    const cp_signal_const cells = cp_signal_read(event, input->table);
    const cp_placed placed = cp_placed_write(event, input->positions);
    const cp_hit_extras made = cp_hit_extras_write(event, input->made);
    uint8_t *const used = cp_hit_checks_write(event, input->checks).used;
    CP_FOR (team, row, cells.rows) {
        const uint32_t cell = cells.cell[row], gain = cells.gain ? cells.gain[row] : 0;
        const float z = input->cell_z[cell];
        placed.x[row] = input->cell_x[cell];
        placed.y[row] = input->cell_y[cell];
        placed.z[row] = z;
        if (made.layer)
            made.layer[row] = input->cell_sampling[cell] + (input->tells_sides || z >= 0 ? 0 : 256);
        used[row] = !(cells.flags && cp_is_bad(cells.flags[row]));
        if (!made.noise)
            continue;
        if (gain >= input->cell_noise.gains)
            cp_note_fault(event, input, row, CP_BAD_GAIN);
        const float noise = cp_gain_value(input->cell_noise, cell, gain < input->cell_noise.gains ? gain : 0);
        used[row] = used[row] && noise > 0 && cp_finitef(noise);
        made.noise[row] = used[row] ? noise : 0;
    }
}

CP_DEVICE void cp_mask_bad_hits(cp_team team, cp_event event, const cp_hit_input *input) {
    const uint8_t *const flags = cp_hit_extras_read(event, input->given).flags;
    uint8_t *const used = cp_hit_checks_write(event, input->checks).used;
    CP_FOR (team, row, used ? cp_rows(event, input->table) : 0)
        used[row] = !(flags && cp_is_bad(flags[row]));
}

CP_DEVICE void cp_cut_hits(cp_team team, cp_event event, const cp_hit_input *input, const cp_hit_view *hits) {
    uint8_t *const used = cp_hit_checks_write(event, input->checks).used;
    CP_FOR (team, row, hits->rows) {
        const float energy = input->both_signs ? cp_absf(hits->energy[row]) : hits->energy[row];
        used[row] = used[row] && energy >= input->least_energy &&
                    (input->least_significance == 0 || energy / hits->noise[row] > input->least_significance);
    }
}

/* Fills the scratch of the hits, and notes the first that is unfit. Each thread keeps to its own rows. */
CP_DEVICE void cp_complete_hits(cp_team team, cp_event event, const cp_hit_input *input) {
    if (input->of_cells)
        cp_place_cells(team, event, input);
    else
        cp_mask_bad_hits(team, event, input);
    const cp_hit_view hits = cp_view_hits(event, input);
    const cp_hit_extras_const given = cp_hit_extras_read(event, input->given);
    const cp_hit_extras scratch = cp_hit_extras_write(event, input->made);
    float *const made[3] = {scratch.axis0, scratch.axis1, scratch.axis2};
    const float *const column[3] = {cp_as_floats(team, given.axis0, input->type[0], hits.rows, made[0]),
                                    cp_as_floats(team, given.axis1, input->type[1], hits.rows, made[1]),
                                    cp_as_floats(team, given.axis2, input->type[2], hits.rows, made[2])};
    CP_FOR (team, row, hits.rows) {
        const float x = hits.x[row], y = hits.y[row], z = hits.z[row], energy = hits.energy[row];
        const float noise = hits.noise ? hits.noise[row] : 0;
        bool placed = cp_finitef(x) && cp_finitef(y) && cp_finitef(z);
        CP_UNROLL
        for (uint32_t k = 0; k < 3; k++) {
            if (!made[k] && input->source[k] != CP_AXIS_COLUMN)
                continue;
            const float value = column[k] ? column[k][row] : cp_derive_coordinate(input, &hits, input->source[k], row);
            placed = placed && cp_finitef(value);
            if (made[k])
                made[k][row] = k == 1 && input->period > 0 ? cp_within_period(value, input->period) : value;
        }
        if (!placed || !cp_finitef(energy) || !(noise >= 0 && noise < CP_INFINITYF)) {
            const uint32_t error = !placed ? CP_BAD_POSITION : !cp_finitef(energy) ? CP_BAD_ENERGY : CP_BAD_NOISE;
            cp_note_fault(event, input, row, error);
        }
    }
    if (input->cuts)
        cp_cut_hits(team, event, input, &hits);
}

/* In the launch after cp_complete_hits: false if a hit is unfit, which fails the event. */
CP_DEVICE bool cp_hits_are_fit(cp_team team, cp_event event, const cp_hit_input *input) {
    const uint64_t fault = *cp_hit_checks_read(event, input->checks).fault;
    if (fault && cp_once(team))
        cp_raise(event, (uint32_t)~fault, ~fault >> 32);
    return !fault;
}

#endif
