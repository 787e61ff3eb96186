/* Copies the chosen rows of one table into the selection. */
#ifndef CP_SELECT_COPY_H
#define CP_SELECT_COPY_H

#include <calopipe/cells.h>
#include <calopipe/scan.h>

#include <stdio.h>
#include <string.h>

enum { BAD_ROW_INDEX };

#define PLACES_COLUMNS(X) X(uint32_t, place, 1, 0, "", "the row in the selection, or CP_NONE")
CP_TABLE(places, PLACES_COLUMNS)

/* The columns of hits without a geometry, beside those of cp_hits. */
#define PLACED_COLUMNS(X)            \
    X(float, x, 1, 0, "mm", "")      \
    X(float, y, 1, 0, "mm", "")      \
    X(float, z, 1, 0, "mm", "")      \
    X(float, r, 1, 0, "mm", "")      \
    X(float, eta, 1, 0, "", "")      \
    X(float, theta, 1, 0, "rad", "") \
    X(float, phi, 1, 0, "rad", "")   \
    X(int32_t, layer, 1, 0, "", "")  \
    X(float, noise, 1, 0, "MeV", "")
CP_TABLE(placed, PLACED_COLUMNS)

static const cp_column source_row = {"source_row", CP_U32, 1, CP_OPTIONAL, "", "the hit's row before any selection"};

/* What kernels know of a column. */
typedef struct column_copy {
    cp_type type;
    uint32_t width;
    bool scalar;
    cp_table targets; /* if it holds rows of one of the collection's tables, that table's places */
} column_copy;

/* One table of the collection on its way into the selection. */
typedef struct table_copy {
    cp_table from, to, places;
    cp_table main_places;
    uint32_t owner; /* in a part, the column with its rows of the main table; or CP_NONE */
    uint32_t column_count;
    const column_copy *columns; /* uploaded */
    bool numbers_rows;          /* whether source_row follows these columns */
} table_copy;

/* One step of a team through `rows` rows: if this thread's row is kept, it gets the next place in the rows' order. */
CP_DEVICE void place_row(cp_team team, uint32_t *place, uint32_t row, uint32_t rows, bool keep, uint32_t *kept) {
    uint32_t total;
    const uint32_t before = cp_team_scan(team, keep, &total);
    if (row < rows)
        place[row] = keep ? *kept + before : CP_NONE;
    *kept += total;
}

CP_DEVICE uint32_t place_of(cp_event event, cp_table targets, uint32_t row) {
    const places_const rows = places_read(event, targets);
    if (row >= rows.rows && row != CP_NONE)
        cp_raise(event, BAD_ROW_INDEX, row);
    return row < rows.rows ? rows.place[row] : CP_NONE;
}

/* The same for a part, whose rows stay if their row of the main table does. */
CP_TEAM_KERNEL(place_part, table_copy) {
    const uint32_t rows = cp_rows(event, self->from);
    if (!cp_set_rows(event, self->places, rows))
        return;
    const uint32_t *owner =
        self->owner == CP_NONE ? NULL : (const uint32_t *)cp_column_data(event, self->from, self->owner);
    uint32_t *place = places_write(event, self->places).place, kept = 0;
    for (uint32_t row = team.rank; row - team.rank < rows; row += team.size) {
        const bool keep = row < rows && (!owner || place_of(event, self->main_places, owner[row]) != CP_NONE);
        place_row(team, place, row, rows, keep, &kept);
    }
    cp_set_rows(event, self->to, kept);
}

CP_DEVICE void copy_number(void *to, size_t at, const void *from, size_t source, cp_type type) {
    switch (cp_type_size(type)) {
    case 1:
        ((uint8_t *)to)[at] = ((const uint8_t *)from)[source];
        break;
    case 2:
        ((uint16_t *)to)[at] = ((const uint16_t *)from)[source];
        break;
    case 4:
        ((uint32_t *)to)[at] = ((const uint32_t *)from)[source];
        break;
    default:
        ((uint64_t *)to)[at] = ((const uint64_t *)from)[source];
    }
}

/* Each thread moves whole rows of every used column to their places, and renumbers references within the collection. */
CP_KERNEL(copy_rows, table_copy) {
    const places_const rows = places_read(event, self->places);
    for (uint32_t c = 0; c < self->column_count; c++) {
        const column_copy column = self->columns[c];
        const void *from = cp_column_data(event, self->from, c);
        void *to = cp_column_data(event, self->to, c);
        CP_FOR (team, row, !to ? 0 : column.scalar ? 1 : rows.rows) {
            const uint32_t place = column.scalar ? 0 : rows.place[row];
            for (uint32_t k = 0; place != CP_NONE && k < column.width; k++) {
                const size_t at = (size_t)place * column.width + k, source = (size_t)row * column.width + k;
                if (cp_present(column.targets))
                    ((uint32_t *)to)[at] = place_of(event, column.targets, ((const uint32_t *)from)[source]);
                else
                    copy_number(to, at, from, source, column.type);
            }
        }
    }
    uint32_t *numbers = self->numbers_rows ? (uint32_t *)cp_column_data(event, self->to, self->column_count) : NULL;
    CP_FOR (team, row, numbers ? rows.rows : 0)
        if (rows.place[row] != CP_NONE)
            numbers[rows.place[row]] = row;
}

static inline const cp_column *find_column(const cp_schema *schema, const char *name) {
    for (uint32_t c = 0; c < schema->count; c++)
        if (strcmp(schema->columns[c].name, name) == 0 && !(schema->columns[c].flags & CP_SCALAR))
            return &schema->columns[c];
    return NULL;
}

/* Only a source's columns are converted for their readers, so a selection of hits takes the standard ones in the types
 * that clusterers read. It also says which hits it kept. */
static inline void take_as_hits(cp_context *context, table_copy *copy) {
    const cp_schema *input = cp_get_schema(context, copy->from);
    if (!find_column(input, "x") || !find_column(input, "y") || find_column(input, "et")) /* clusters have et */
        return;
    for (uint32_t c = 0; c < input->count; c++) {
        const cp_column *standard = find_column(&cp_hits_schema, input->columns[c].name);
        if (standard || (standard = find_column(&placed_schema, input->columns[c].name)))
            cp_prefer_type(context, copy->from, c, standard->type);
    }
    copy->numbers_rows = !find_column(input, source_row.name);
}

/* The product has the input's columns, each with memory only if something uses it. */
static inline int declare_copy(cp_context *context, const char *suffix, table_copy *copy) {
    const cp_schema *input = cp_get_schema(context, copy->from);
    cp_column *columns = (cp_column *)cp_temporary(context, input->count + 1, sizeof *columns);
    if (!columns)
        return CP_ERROR;
    copy->owner = CP_NONE;
    for (uint32_t c = 0; c < input->count; c++) {
        columns[c] = input->columns[c];
        columns[c].flags |= CP_OPTIONAL;
        if (strcmp(suffix, "_members") == 0 && strcmp(columns[c].name, "cluster") == 0)
            columns[c].flags |= CP_ROW_INDEX; /* a file need not say so */
        if (columns[c].flags & CP_ROW_INDEX && columns[c].type != CP_U32)
            return cp_fail_key(context, "collection", "cannot renumber %s, which is not of type u32", columns[c].name);
        if ((columns[c].flags & (CP_ROW_INDEX | CP_SCALAR)) == CP_ROW_INDEX && columns[c].width == 1 && *suffix &&
            copy->owner == CP_NONE) {
            copy->owner = c;
            columns[c].flags &= ~(uint32_t)CP_OPTIONAL;
        }
    }
    columns[input->count] = source_row;
    copy->column_count = input->count;
    char scratch_name[160];
    snprintf(scratch_name, sizeof scratch_name, "places%s", suffix);
    const cp_schema schema = {columns, input->count + copy->numbers_rows};
    const cp_port product = {CP_ROLE_PRODUCT, 0, NULL, suffix, NULL, &schema, 0, ""};
    const cp_port scratch = {CP_ROLE_SCRATCH, 0, NULL, scratch_name, NULL, &places_schema, 0, ""};
    if (cp_declare(context, &product, &copy->to))
        return CP_ERROR;
    cp_copies_columns(context, copy->from, copy->to);
    if (copy->numbers_rows)
        cp_set_reference(context, copy->to, input->count, cp_table_name(context, copy->from));
    return cp_declare(context, &scratch, &copy->places);
}

#endif
