/* Writes the geometry of the granular demo detector: `granular-detector GEOMETRY`.
 *
 * It is a block of a silicon end-cap, beside the beam. Its cells have no links, since clusterers of hits need none.
 */
#include <calopipe/io.h>
#include <calopipe/math.h>
#include <stdio.h>

enum { LAYERS = 30, SIDE = 64, CELLS = LAYERS * SIDE * SIDE };
enum { X, Y, Z, ETA, PHI, DZ, COLUMNS };

/* In mm: a cell's side, a layer's depth, and the middle of the front face. */
#define PITCH 5.0
#define DEPTH 6.0
#define MIDDLE_X 600.0
#define FRONT_Z 2500.0

static const char *const column_names[COLUMNS][2] = {{"cells/x", "mm"}, {"cells/y", "mm"},    {"cells/z", "mm"},
                                                     {"cells/eta", ""}, {"cells/phi", "rad"}, {"cells/dz", "mm"}};

static uint64_t id[CELLS];
static uint8_t sampling[CELLS];
static float columns[COLUMNS][CELLS];
static uint32_t no_links[CELLS + 1];

static void place_cell(uint32_t layer, uint32_t row, uint32_t column) {
    const uint32_t cell = (layer * SIDE + row) * SIDE + column;
    const double x = MIDDLE_X + PITCH * (column + 0.5 - 0.5 * SIDE), y = PITCH * (row + 0.5 - 0.5 * SIDE);
    const double z = FRONT_Z + DEPTH * (layer + 0.5), radius = cp_sqrt(x * x + y * y);
    const double values[COLUMNS] = {x,    y, z, cp_log((z + cp_sqrt(z * z + radius * radius)) / radius), cp_atan2(y, x),
                                    DEPTH};
    for (size_t k = 0; k < COLUMNS; k++)
        columns[k][cell] = (float)values[k];
    id[cell] = layer << 16 | row << 8 | column;
    sampling[cell] = (uint8_t)layer;
}

static void write_list(cp_draft *draft, const char *name, cp_type type, uint64_t length, const char *unit,
                       const void *data, cp_error *error) {
    cp_write_array(draft, name, type, 1, &length, unit, data, error);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s GEOMETRY.h5\n", argv[0]);
        return CP_BAD_JOB;
    }
    char labels[LAYERS][16];
    const char *names[LAYERS], *calorimeters[LAYERS];
    for (uint32_t layer = 0; layer < LAYERS; layer++) {
        snprintf(labels[layer], sizeof *labels, "layer%u", layer);
        names[layer] = labels[layer];
        calorimeters[layer] = "ECAL";
        for (uint32_t k = 0; k < SIDE * SIDE; k++)
            place_cell(layer, k / SIDE, k % SIDE);
    }
    cp_error error = {0};
    cp_draft *draft = cp_draft_open(argv[1], "geometry", &(cp_draft_options){.compression = 1}, &error);
    write_list(draft, "cells/id", CP_U64, CELLS, "", id, &error);
    write_list(draft, "cells/sampling", CP_U8, CELLS, "", sampling, &error);
    for (size_t k = 0; k < COLUMNS; k++)
        write_list(draft, column_names[k][0], CP_F32, CELLS, column_names[k][1], columns[k], &error);
    cp_write_strings(draft, "samplings/name", names, LAYERS, &error);
    cp_write_strings(draft, "samplings/calorimeter", calorimeters, LAYERS, &error);
    write_list(draft, "neighbours/offsets", CP_U32, CELLS + 1, "", no_links, &error);
    write_list(draft, "neighbours/cell", CP_U32, 0, "", no_links, &error);
    write_list(draft, "neighbours/kind", CP_U8, 0, "", no_links, &error);
    if (cp_draft_commit(draft, &error))
        fprintf(stderr, "%s: %s\n", argv[0], error.text);
    return error.status;
}
