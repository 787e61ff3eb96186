/* Conditions with a value for each cell, or for each cell and gain. */
#ifndef CALOPIPE_GAIN_TABLE_H
#define CALOPIPE_GAIN_TABLE_H

#include <calopipe/cells.h>
#include <float.h>
#include <string.h>

/* One interval of a conditions table, as [gains][cells], since nearly all hits have the same gain. */
typedef struct cp_gain_table {
    const float *value;
    uint32_t stride; /* 0 if one value serves all gains */
    uint32_t gains;
} cp_gain_table;

/* `gain` must be below the table's `gains`. */
CP_DEVICE float cp_gain_value(cp_gain_table table, uint32_t cell, uint32_t gain) {
    return table.value[(int32_t)(gain * table.stride + cell)]; /* a signed index lets the CPU gather */
}

static inline int cp_build_gain_table(void *made, const void *user, cp_context *context) {
    cp_gain_table *const table = (cp_gain_table *)made;
    const char *const name = (const char *)user;
    const uint32_t cells = cp_get_geometry(context)->cells;
    cp_conditions given;
    if (cp_get_conditions(context, name, CP_F32, &given) != CP_OK)
        return CP_ERROR;
    if (given.rows != cells || given.width > CP_GAINS)
        return cp_fail(context, "the conditions table \"%s\" has %u rows of %u values, but needs %u rows of 1 to %d",
                       name, given.rows, given.width, cells, CP_GAINS);
    float *const value = (float *)cp_alloc(context, (size_t)cells * given.width, sizeof *value);
    if (!value)
        return CP_ERROR;
    for (size_t cell = 0; cell < cells; cell++)
        for (size_t gain = 0; gain < given.width; gain++)
            value[gain * cells + cell] = ((const float *)given.data)[cell * given.width + gain];
    table->value = (const float *)cp_upload(context, value, (size_t)cells * given.width * sizeof *value);
    table->stride = given.width == 1 ? 0 : cells;
    table->gains = given.width == 1 ? (uint32_t)CP_GAINS : given.width;
    return table->value ? CP_OK : CP_ERROR;
}

/* In `prepare`: uploads a table that has a row for each cell. */
static inline int cp_prepare_gain_table(cp_context *context, const char *name, cp_gain_table *table) {
    return cp_share(context, "calopipe/gain_table", name, strlen(name), cp_build_gain_table, name, table,
                    sizeof *table);
}

/* In `prepare` of a module that cuts on energy over noise: refuses a noise that masks every cell of those samplings, or
 * of all for NULL. */
static inline int cp_check_some_noise(cp_context *context, const cp_samplings *samplings) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    cp_conditions noise;
    if (cp_get_conditions(context, "noise", CP_F32, &noise) != CP_OK)
        return CP_ERROR;
    for (size_t i = 0; noise.rows == geometry->cells && i < (size_t)noise.rows * noise.width; i++) {
        const float sigma = ((const float *)noise.data)[i];
        if (sigma > 0 && sigma <= FLT_MAX &&
            (!samplings || cp_has_sampling(samplings, geometry->sampling[i / noise.width])))
            return CP_OK;
    }
    return cp_fail(context, "every cell that it could use is masked, since its noise in job.conditions is 0, negative "
                            "or not finite; give the cells a positive noise");
}

#endif
