/* The host's side of hits.h: finds the hits and their coordinates, and reads distances in the coordinates' unit.
 * The functions that return int return CP_OK, or fail the callback. */
#ifndef CALOPIPE_HITS_SETUP_H
#define CALOPIPE_HITS_SETUP_H

#include <calopipe/deposits.h>
#include <calopipe/hits.h>

/* The key that names the table of hits or of cells. */
static inline const char *cp_hits_key(const cp_hit_input *input) {
    return input->of_cells ? "cells" : "hits";
}

static inline int cp_declare_scratch(cp_context *context, const char *name, const cp_schema *schema, cp_table *table) {
    const cp_port port = {CP_ROLE_SCRATCH, 0, NULL, name, NULL, schema, 0, ""};
    return cp_declare(context, &port, table);
}

static inline int cp_declare_hit_columns(cp_context *context, const cp_hit_input *input, const cp_schema *schema,
                                         cp_table *table) {
    const cp_port port = {CP_ROLE_INPUT, 0, cp_hits_key(input), "", input->of_cells ? NULL : "hits", schema, 0, ""};
    return cp_declare(context, &port, table);
}

/* Sets `*unit` to our unit for the column of that name, or to NULL if the hits have none. `*type` becomes its type,
 * which for a source's column is f32. */
static inline int cp_find_hit_column(cp_context *context, const cp_hit_input *input, const char *name,
                                     const char **unit, cp_type *type) {
    cp_table all;
    *unit = NULL;
    if (cp_open_table(context, cp_hits_key(input), cp_table_name(context, input->table), 0, &all))
        return CP_BAD_JOB;
    const cp_schema *const schema = cp_get_schema(context, all);
    for (uint32_t c = 0; c < schema->count; c++) {
        if (strcmp(schema->columns[c].name, name) == 0) {
            cp_prefer_type(context, all, c, CP_F32);
            *unit = cp_standard_unit(schema->columns[c].unit);
            *type = schema->columns[c].type;
        }
        cp_drop_column(context, all, c);
    }
    return CP_OK;
}

static inline int cp_find_coordinate(cp_context *context, cp_hit_input *input, uint32_t k) {
    static const char *const known[CP_AXIS_COLUMN] = {"x", "y", "z", "eta", "theta", "phi"};
    const char *const name = input->name[k] = input->coordinates.word[input->written_at[k]], *unit = NULL;
    uint32_t source = 0;
    while (source < CP_AXIS_COLUMN && strcmp(known[source], name) != 0)
        source++;
    for (uint32_t earlier = 0; earlier < k; earlier++)
        if (strcmp(input->name[earlier], name) == 0)
            return cp_fail_key(context, "coordinates", "found \"%s\" twice", name);
    if (!input->of_cells && cp_find_hit_column(context, input, name, &unit, &input->type[k]))
        return CP_BAD_JOB;
    if (source == CP_AXIS_COLUMN && !unit)
        return cp_fail_key(context, "coordinates", "found \"%s\", expected x, y, z, eta, theta, phi%s", name,
                           input->of_cells ? "" : " or another column of the hits");
    input->unit[k] = source <= CP_AXIS_Z ? "mm" : source <= CP_AXIS_PHI ? "rad" : unit;
    input->source[k] = unit && source > CP_AXIS_Z ? (uint32_t)CP_AXIS_COLUMN : source;
    input->tells_sides |= source == CP_AXIS_Z || source == CP_AXIS_ETA || source == CP_AXIS_THETA;
    input->second_is_phi |= source == CP_AXIS_PHI;
    return CP_OK;
}

/* In `configure`: sets `of_cells` from the keys `hits` and `cells`. If neither is given, a job that has `cells` takes
 * them. */
static inline int cp_choose_hits(cp_context *context, cp_hit_input *input, const char *hits, const char *cells) {
    if (*hits && *cells)
        return cp_fail_key(context, "cells", "found both \"hits\" and \"cells\", expected one of them");
    input->of_cells = *cells;
    for (const char *const *name = cp_list_tables(context, NULL); !*hits && *name; name++)
        input->of_cells |= strcmp(*name, "cells") == 0;
    return CP_OK;
}

/* In `configure`: finds the table and the coordinates, and gives phi its period. cp_declare_hits must follow. */
static inline int cp_configure_hits(cp_context *context, cp_hit_input *input) {
    const uint32_t count = input->coordinates.count;
    if (count != 2 && count != 3)
        return cp_fail_key(context, "coordinates", "found %u names, expected two or three, such as x y z", count);
    if ((input->of_cells && !cp_get_geometry(context)) ||
        cp_declare_hit_columns(context, input, input->of_cells ? &cp_signal_schema : &cp_placed_schema, &input->table))
        return CP_BAD_JOB;
    if (cp_refuse_unscaled(context, cp_hits_key(input), input->table, ""))
        return CP_BAD_JOB;
    if (input->of_cells && input->with_noise && !cp_has_conditions(context, "noise"))
        return cp_fail_key(context, cp_hits_key(input), "needs /cells/noise, which the job's conditions lack");
    input->type[0] = input->type[1] = input->type[2] = CP_F32;
    uint32_t second = 1;
    for (uint32_t k = 0; k < count; k++)
        second = strcmp(input->coordinates.word[k], "phi") == 0 ? k : second;
    for (uint32_t k = 0; k < count; k++) {
        input->written_at[k] = k == 1 ? second : k == second ? 1 : k;
        if (cp_find_coordinate(context, input, k))
            return CP_BAD_JOB;
    }
    input->period = input->second_is_phi ? (float)(2 * CP_PI) : 0;
    return CP_OK;
}

/* In `configure`: the unit that all the coordinates have, or NULL after failing the callback. */
static inline const char *cp_common_unit(cp_context *context, const cp_hit_input *input) {
    uint32_t known = 0;
    for (uint32_t k = 1; k < input->coordinates.count; k++) {
        if (!*input->unit[known])
            known = k;
        if (*input->unit[k] && strcmp(input->unit[k], input->unit[known]) != 0) {
            cp_fail_key(context, "coordinates", "%s is in %s and %s in %s, but a distance needs one unit for all",
                        input->name[known], input->unit[known], input->name[k], input->unit[k]);
            return NULL;
        }
    }
    return input->unit[known];
}

/* In `configure`: reads a key whose unit depends on other keys. It must be 0, if `may_be_zero`, or positive. */
static inline int cp_read_size(cp_context *context, const char *key, const char *text, const char *unit,
                               bool may_be_zero, float *value) {
    cp_quantity quantity = {0, 0, false, false};
    const char *const rest = cp_parse_quantity(text, unit, &quantity);
    if (!rest || *rest)
        return cp_fail_key(context, key, "found \"%s\", expected a number %s%s", text, *unit ? "in " : "without a unit",
                           unit);
    if (!(quantity.value >= 1e-12 && quantity.value <= 1e12) && !(may_be_zero && quantity.value == 0))
        return cp_fail_key(context, key, "found \"%s\", expected %sa number from 1e-12 to 1e12", text,
                           may_be_zero ? "0 or " : "");
    *value = (float)quantity.value;
    return CP_OK;
}

/* In `configure`: reads the key `period`, which may be empty, and checks that `key` reaches less than half way round.
 */
static inline int cp_read_period(cp_context *context, cp_hit_input *input, const char *text, const char *key,
                                 float reach) {
    if (*text && cp_read_size(context, "period", text, input->unit[1], true, &input->period))
        return CP_BAD_JOB;
    if (input->period > 0 && 2 * reach >= input->period)
        return cp_fail_key(context, key, "found %g, expected less than half the period of %s, which is %g",
                           (double)reach, input->name[1], (double)input->period);
    return CP_OK;
}

/* In `configure`, last: asks for the columns that the module wants, and makes scratch for those that are derived. */
static inline int cp_declare_hits(cp_context *context, cp_hit_input *input) {
    const bool wanted[] = {true,
                           true,
                           input->coordinates.count == 3,
                           input->with_layers,
                           input->with_noise,
                           input->with_ids,
                           !input->of_cells};
    cp_column given[CP_LENGTH(wanted)];
    if (cp_declare_scratch(context, "coordinates", &cp_hit_extras_schema, &input->made) ||
        cp_declare_scratch(context, "checks", &cp_hit_checks_schema, &input->checks) ||
        (input->of_cells && cp_declare_scratch(context, "positions", &cp_placed_schema, &input->positions)))
        return CP_ERROR;
    for (uint32_t c = 0; c < CP_LENGTH(wanted); c++) {
        const bool derived =
            c < 3 ? input->of_cells || (input->source[c] > CP_AXIS_Z && input->source[c] != CP_AXIS_COLUMN)
                  : input->of_cells && c != CP_COLUMN(cp_hit_extras, id);
        given[c] = cp_hit_extras_columns[c];
        if (!wanted[c] || derived) {
            given[c].name = "";
            given[c].flags = CP_OPTIONAL;
        } else if (c < 3) {
            given[c].name = input->name[c];
            given[c].type = input->type[c];
            given[c].unit = strcmp(input->name[c], "eta") == 0 ? "" : input->unit[c];
        }
        if (!wanted[c] || !(derived || given[c].type != cp_hit_extras_columns[c].type || (c == 1 && input->period > 0)))
            cp_drop_column(context, input->made, c);
    }
    if (input->of_cells)
        cp_drop_column(context, input->positions, CP_COLUMN(cp_placed, energy));
    if (input->of_cells && !input->with_noise)
        cp_drop_column(context, input->table, CP_COLUMN(cp_signal, gain));
    const cp_schema schema = {given, (uint32_t)CP_LENGTH(given)};
    if (input->of_cells)
        return CP_OK;
    if (cp_declare_hit_columns(context, input, &schema, &input->given))
        return CP_BAD_JOB;
    if (!input->cuts && !cp_has_column(context, input->given, CP_COLUMN(cp_hit_extras, flags)))
        cp_drop_column(context, input->checks, CP_COLUMN(cp_hit_checks, used));
    return CP_OK;
}

/* In `setup`. */
static inline int cp_setup_hits(cp_context *context, cp_hit_input *input) {
    if (!input->of_cells)
        return CP_OK;
    const cp_geometry *const geometry = cp_get_geometry(context);
    const size_t bytes = geometry->cells * sizeof(float);
    input->cell_x = (const float *)cp_upload(context, geometry->x, bytes);
    input->cell_y = (const float *)cp_upload(context, geometry->y, bytes);
    input->cell_z = (const float *)cp_upload(context, geometry->z, bytes);
    input->cell_eta = (const float *)cp_upload(context, geometry->eta, bytes);
    input->cell_phi = (const float *)cp_upload(context, geometry->phi, bytes);
    input->cell_sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    return CP_OK;
}

/* In `prepare`. */
static inline int cp_prepare_hits(cp_context *context, cp_hit_input *input) {
    if (!input->of_cells || !input->with_noise)
        return CP_OK;
    return cp_prepare_gain_table(context, "noise", &input->cell_noise) || cp_check_some_noise(context, NULL);
}

/* In `size`: returns the capacity of the hits. */
static inline uint32_t cp_size_hits(cp_context *context, const cp_hit_input *input) {
    const uint32_t rows = cp_capacity(context, input->table);
    cp_reserve(context, input->made, rows);
    cp_reserve(context, input->checks, rows);
    if (input->of_cells)
        cp_reserve(context, input->positions, rows);
    return rows;
}

#endif
