/* Writes the demo detector: `calopipe-demo-detector GEOMETRY CONDITIONS [SCALE] [--force]`.
 * SCALE multiplies the number of cells.
 *
 * Each of its six layers is a regular grid in eta and phi, whose middle half lies on a cylinder, the barrel, and whose
 * ends lie on two disks, the end-caps.
 */
#include <calopipe/io.h>
#include <calopipe/math.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 6, EM_LAYERS = 3, SAMPLINGS = 2 * LAYERS, MOST_LINKS = 32 }; /* links: for the mean cell */

#define WRITER "calopipe-demo-detector"
#define BARREL_ETA 1.5
#define FULL_ETA 3.0
#define INNER_RADIUS 1500.0

typedef struct layer {
    double start, depth; /* mm, from the inner face */
    uint32_t rows, columns;
    float noise; /* MeV */
    uint32_t first;
} layer;

static const layer design[LAYERS] = {{0, 80, 960, 64, 12, 0},      {80, 320, 240, 256, 28, 0},
                                     {400, 120, 120, 256, 22, 0},  {600, 400, 120, 128, 25, 0},
                                     {1000, 900, 120, 128, 35, 0}, {1900, 500, 60, 64, 40, 0}};

static const char *const sampling_names[SAMPLINGS] = {"EMB1", "EMB2", "EMB3", "EME1", "EME2", "EME3",
                                                      "HB1",  "HB2",  "HB3",  "HE1",  "HE2",  "HE3"};

enum { X, Y, Z, ETA, PHI, VOLUME, DETA, DPHI, DR, DZ, AXIS_X, AXIS_Y, AXIS_Z, COLUMNS };
static const char *const column_names[COLUMNS][2] = {
    {"cells/x", "mm"},       {"cells/y", "mm"},    {"cells/z", "mm"},     {"cells/eta", ""},  {"cells/phi", "rad"},
    {"cells/volume", "mm3"}, {"cells/deta", ""},   {"cells/dphi", "rad"}, {"cells/dr", "mm"}, {"cells/dz", "mm"},
    {"cells/axis_x", ""},    {"cells/axis_y", ""}, {"cells/axis_z", ""}};

typedef struct detector {
    layer layers[LAYERS];
    uint32_t cells, links;
    uint64_t *id;
    uint8_t *sampling, *link_kind;
    uint32_t *link_offsets, *link_cell;
    float *columns, *noise;
} detector;

typedef struct place {
    uint32_t layer, row, column;
} place;

/* Rows come in fours, so that the barrel ends between two of them. */
static void scale_layers(detector *self, double scale) {
    for (uint32_t i = 0; i < LAYERS; i++) {
        layer *own = &self->layers[i];
        *own = design[i];
        own->rows = 4 * (uint32_t)cp_max(own->rows * cp_sqrt(scale) / 4 + 0.5, 1);
        own->columns = (uint32_t)cp_max(own->columns * cp_sqrt(scale) + 0.5, 4);
        own->first = self->cells;
        self->cells += own->rows * own->columns;
    }
}

static bool in_endcap(const layer *own, uint32_t row) {
    return row < own->rows / 4 || row >= own->rows / 4 * 3;
}

/* The squared radius at which a pseudorapidity meets the plane z = 1. */
static double disk_radius_squared(double eta) {
    return 1 / (cp_sinh(eta) * cp_sinh(eta));
}

static void place_cell(detector *self, uint32_t cell, place at) {
    const layer *own = &self->layers[at.layer];
    const bool endcap = in_endcap(own, at.row);
    const double deta = 2 * FULL_ETA / own->rows, eta = (at.row + 0.5) * deta - FULL_ETA;
    const double dphi = 2 * CP_PI / own->columns, phi = (at.column + 0.5) * dphi - CP_PI;
    const double middle = INNER_RADIUS * (endcap ? cp_sinh(BARREL_ETA) : 1) + own->start + own->depth / 2;
    const double radius = endcap ? middle / cp_abs(cp_sinh(eta)) : middle;
    const double face = endcap ? cp_abs(disk_radius_squared(eta - deta / 2) - disk_radius_squared(eta + deta / 2)) / 2
                               : cp_sinh(eta + deta / 2) - cp_sinh(eta - deta / 2);
    const double values[COLUMNS] = {[X] = radius * cp_cos(phi),
                                    [Y] = radius * cp_sin(phi),
                                    [Z] = radius * cp_sinh(eta),
                                    [ETA] = eta,
                                    [PHI] = phi,
                                    [VOLUME] =
                                        face * dphi * own->depth * (middle * middle + own->depth * own->depth / 12),
                                    [DETA] = deta,
                                    [DPHI] = dphi,
                                    [DR] = endcap ? 0 : own->depth,
                                    [DZ] = endcap ? own->depth : 0,
                                    [AXIS_X] = cp_cos(phi) / cp_cosh(eta),
                                    [AXIS_Y] = cp_sin(phi) / cp_cosh(eta),
                                    [AXIS_Z] = cp_sinh(eta) / cp_cosh(eta)};
    for (size_t k = 0; k < COLUMNS; k++)
        self->columns[k * self->cells + cell] = (float)values[k];
    self->id[cell] = (uint64_t)(at.layer + 1) << 32 | (uint64_t)at.row << 16 | at.column;
    self->sampling[cell] =
        (uint8_t)(at.layer / EM_LAYERS * 2 * EM_LAYERS + (endcap ? EM_LAYERS : 0) + at.layer % EM_LAYERS);
    self->noise[cell] = own->noise * (endcap ? 1.25f : 1);
}

static void add_link(detector *self, const layer *to, uint32_t row, uint32_t column, uint32_t kind) {
    self->link_cell[self->links] = to->first + row * to->columns + column % to->columns;
    self->link_kind[self->links++] = (uint8_t)kind;
}

/* The three cells of the row below or above. Between barrel and end-cap, they are in another subdetector. */
static void link_row(detector *self, place at, uint32_t row, uint32_t side) {
    const layer *own = &self->layers[at.layer];
    const bool across = in_endcap(own, row) != in_endcap(own, at.row);
    const uint32_t subdetector = in_endcap(own, row) ? CP_LINK_SUBDET_OUT : CP_LINK_SUBDET_IN;
    add_link(self, own, row, at.column + own->columns - 1, across ? subdetector : CP_LINK_CORNER);
    add_link(self, own, row, at.column, across ? subdetector : side);
    add_link(self, own, row, at.column + 1, across ? subdetector : CP_LINK_CORNER);
}

/* The cells of another layer that overlap this one in eta and phi. */
static void link_layer(detector *self, place at, const layer *to, uint32_t kind) {
    const layer *own = &self->layers[at.layer];
    for (uint32_t row = at.row * to->rows / own->rows; row * own->rows < (at.row + 1) * to->rows; row++)
        for (uint32_t column = at.column * to->columns / own->columns;
             column * own->columns < (at.column + 1) * to->columns; column++)
            add_link(self, to, row, column, kind);
}

static void link_cell(detector *self, place at) {
    const layer *own = &self->layers[at.layer];
    add_link(self, own, at.row, at.column + own->columns - 1, CP_LINK_PHI_DOWN);
    add_link(self, own, at.row, at.column + 1, CP_LINK_PHI_UP);
    if (at.row > 0)
        link_row(self, at, at.row - 1, CP_LINK_ETA_DOWN);
    if (at.row + 1 < own->rows)
        link_row(self, at, at.row + 1, CP_LINK_ETA_UP);
    if (at.layer > 0)
        link_layer(self, at, own - 1, at.layer == EM_LAYERS ? CP_LINK_CALO_IN : CP_LINK_LAYER_IN);
    if (at.layer + 1 < LAYERS)
        link_layer(self, at, own + 1, at.layer + 1 == EM_LAYERS ? CP_LINK_CALO_OUT : CP_LINK_LAYER_OUT);
}

static bool build(detector *self) {
    const size_t cells = self->cells;
    self->id = calloc(cells, sizeof *self->id);
    self->sampling = calloc(cells, sizeof *self->sampling);
    self->columns = calloc(cells * COLUMNS, sizeof *self->columns);
    self->noise = calloc(cells, sizeof *self->noise);
    self->link_offsets = calloc(cells + 1, sizeof *self->link_offsets);
    self->link_cell = calloc(cells * MOST_LINKS, sizeof *self->link_cell);
    self->link_kind = calloc(cells * MOST_LINKS, sizeof *self->link_kind);
    if (!self->id || !self->sampling || !self->columns || !self->noise || !self->link_offsets || !self->link_cell ||
        !self->link_kind)
        return false;
    for (uint32_t i = 0; i < LAYERS; i++) {
        const layer *own = &self->layers[i];
        for (uint32_t k = 0; k < own->rows * own->columns; k++) {
            const place at = {i, k / own->columns, k % own->columns};
            place_cell(self, own->first + k, at);
            link_cell(self, at);
            self->link_offsets[own->first + k + 1] = self->links;
        }
    }
    return true;
}

static void release(detector *self) {
    void *const arrays[] = {self->id,           self->sampling,  self->columns,  self->noise,
                            self->link_offsets, self->link_cell, self->link_kind};
    for (size_t i = 0; i < CP_LENGTH(arrays); i++)
        free(arrays[i]);
}

static void write_list(cp_draft *draft, const char *name, cp_type type, uint64_t length, const char *unit,
                       const void *data, cp_error *error) {
    cp_write_array(draft, name, type, 1, &length, unit, data, error);
}

static cp_draft *open_draft(const char *path, const char *format, cp_error *error) {
    cp_draft *draft = cp_draft_open(path, format, NULL, error);
    cp_write_attribute(draft, "", "written_by", WRITER, error);
    return draft;
}

/* Takes the lock, and unless `force` refuses any file but our own earlier one of that format. */
static void claim_name(cp_lock *lock, const char *path, const char *format, bool force, cp_error *error) {
    cp_error unreadable = {0};
    cp_file *older = cp_file_open(path, format, &unreadable);
    const char *writer = cp_file_attribute(older, "", "written_by", &unreadable);
    const bool own = writer && strcmp(writer, WRITER) == 0;
    cp_file_close(older);
    if (!force)
        cp_check_replacing(path, own ? NULL : "it is not this program's earlier file of that kind", error);
    cp_lock_output(lock, path, error);
}

static void write_geometry(const detector *self, const char *path, cp_error *error) {
    const char *calorimeters[SAMPLINGS];
    for (uint32_t i = 0; i < SAMPLINGS; i++)
        calorimeters[i] = i < 2 * EM_LAYERS ? "EM" : "HAD";
    cp_draft *draft = open_draft(path, "geometry", error);
    write_list(draft, "cells/id", CP_U64, self->cells, "", self->id, error);
    write_list(draft, "cells/sampling", CP_U8, self->cells, "", self->sampling, error);
    for (size_t k = 0; k < COLUMNS; k++)
        write_list(draft, column_names[k][0], CP_F32, self->cells, column_names[k][1], self->columns + k * self->cells,
                   error);
    cp_write_strings(draft, "samplings/name", sampling_names, SAMPLINGS, error);
    cp_write_strings(draft, "samplings/calorimeter", calorimeters, SAMPLINGS, error);
    write_list(draft, "neighbours/offsets", CP_U32, self->cells + 1, "", self->link_offsets, error);
    write_list(draft, "neighbours/cell", CP_U32, self->links, "", self->link_cell, error);
    write_list(draft, "neighbours/kind", CP_U8, self->links, "", self->link_kind, error);
    cp_draft_commit(draft, error);
}

static void write_conditions(const detector *self, const char *path, cp_error *error) {
    const uint32_t first_run = 0;
    const uint64_t shape[] = {1, self->cells};
    char hash[CP_HASH_SIZE];
    cp_geometry_hash(self->id, self->cells, hash);
    cp_draft *draft = open_draft(path, "conditions", error);
    cp_write_attribute(draft, "", "geometry_hash", hash, error);
    write_list(draft, "intervals/first_run", CP_U32, 1, "", &first_run, error);
    cp_write_array(draft, "cells/noise", CP_F32, 2, shape, "MeV", self->noise, error);
    cp_draft_commit(draft, error);
}

static void write_detector(const char *geometry, const char *conditions, double scale, bool force, cp_error *error) {
    detector self = {0};
    cp_lock locks[2];
    claim_name(&locks[0], geometry, "geometry", force, error);
    claim_name(&locks[1], conditions, "conditions", force, error);
    scale_layers(&self, scale);
    if (!error->status && !build(&self))
        cp_error_set(error, CP_ERROR, "there is no memory for %u cells", self.cells);
    if (!error->status) {
        write_geometry(&self, geometry, error);
        write_conditions(&self, conditions, error);
    }
    release(&self);
    cp_unlock_output(&locks[0]);
    cp_unlock_output(&locks[1]);
}

int main(int argc, char **argv) {
    int force = false, unknown;
    const struct option options[] = {{"force", no_argument, &force, true}, {0}};
    while (!(unknown = getopt_long(argc, argv, "", options, NULL)))
        continue;
    const int count = argc - optind;
    char **const words = argv + optind, *rest = "";
    const double scale = count == 3 ? strtod(words[2], &rest) : 1;
    if (unknown != -1 || count < 2 || count > 3 || *rest || !(scale >= 0.001 && scale <= 100) ||
        strcmp(words[0], words[1]) == 0) {
        fprintf(stderr, "usage: %s GEOMETRY.h5 CONDITIONS.h5 [SCALE, from 0.001 to 100] [--force]\n", argv[0]);
        return CP_BAD_JOB;
    }
    cp_error error = {0};
    write_detector(words[0], words[1], scale, force, &error);
    if (error.status)
        fprintf(stderr, "%s: %s\n", argv[0], error.text);
    return error.status;
}
