/* Keeps the rows of a collection that pass cuts, or marks the events that have such rows. */
#include "cuts.h"

#include <calopipe/filter.h>
#include <calopipe/scan.h>

enum { KEEP_ROWS, KEEP_EVENTS };
enum { BAD_ROW_INDEX };

#define PLACES_COLUMNS(X) X(uint32_t, place, 1, 0, "", "the row in the selection, or CP_NONE")
CP_TABLE(places, PLACES_COLUMNS)

/* One table of the collection on its way into the selection. */
typedef struct table_copy {
    cp_table from, to, places;
    cp_table main_places;
    uint32_t owner; /* in a part, the column with its rows of the main table; or CP_NONE */
    uint32_t column_count;
    const cp_column *columns; /* uploaded; kernels read types, widths and flags */
} table_copy;

typedef struct selection {
    const char *collection, *cuts;
    uint32_t keep;
    int64_t min_rows, max_rows;
    cp_table input, output, places; /* of the main table: the input has the cuts' columns alone, and with KEEP_EVENTS
                                       the output is the filter */
    cut_program program;
    bool by_row;        /* whether the result of the cuts can differ between rows */
    table_copy *copies; /* the main table first */
    uint32_t copy_count;
} selection;

CP_TEAM_KERNEL(mark_event, selection) {
    const uint32_t rows = self->by_row ? cp_rows(event, self->input) : 1;
    uint32_t passing = 0;
    CP_FOR (team, row, rows)
        passing += passes(&self->program, event, self->input, row);
    passing = cp_team_add(team, passing);
    if (cp_once(team))
        *cp_filter_write(event, self->output).pass =
            self->by_row ? passing >= self->min_rows && passing <= self->max_rows : passing;
}

/* One step of a team through `rows` rows: if this thread's row is kept, it gets the next place in the rows' order. */
CP_DEVICE void place_row(cp_team team, uint32_t *place, uint32_t row, uint32_t rows, bool keep, uint32_t *kept) {
    uint32_t total;
    const uint32_t before = cp_team_scan(team, keep, &total);
    if (row < rows)
        place[row] = keep ? *kept + before : CP_NONE;
    *kept += total;
}

/* Gives the rows of the main table their places, and the selection its row count. */
CP_TEAM_KERNEL(place_rows, selection) {
    const uint32_t rows = cp_rows(event, self->input);
    if (!cp_set_rows(event, self->places, rows))
        return;
    uint32_t *place = places_write(event, self->places).place, kept = 0;
    for (uint32_t row = team.rank; row - team.rank < rows; row += team.size)
        place_row(team, place, row, rows, row < rows && passes(&self->program, event, self->input, row), &kept);
    cp_set_rows(event, self->output, kept);
}

CP_DEVICE uint32_t place_of(cp_event event, cp_table main_places, uint32_t row) {
    const places_const rows = places_read(event, main_places);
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

/* Each thread moves whole rows of every used column to their places, and renumbers indices into the main table. */
CP_KERNEL(copy_rows, table_copy) {
    const places_const rows = places_read(event, self->places);
    for (uint32_t c = 0; c < self->column_count; c++) {
        const cp_column column = self->columns[c];
        const void *from = cp_column_data(event, self->from, c);
        void *to = cp_column_data(event, self->to, c);
        CP_FOR (team, row, !to ? 0 : column.flags & CP_SCALAR ? 1 : rows.rows) {
            const uint32_t place = column.flags & CP_SCALAR ? 0 : rows.place[row];
            for (uint32_t k = 0; place != CP_NONE && k < column.width; k++) {
                const size_t at = (size_t)place * column.width + k, source = (size_t)row * column.width + k;
                if (column.flags & CP_ROW_INDEX)
                    ((uint32_t *)to)[at] = place_of(event, self->main_places, ((const uint32_t *)from)[source]);
                else
                    copy_number(to, at, from, source, column.type);
            }
        }
    }
}

/* The product has the input's columns, each with memory only if something uses it. */
static int declare_copy(cp_context *context, const char *suffix, table_copy *copy) {
    const cp_schema *input = cp_get_schema(context, copy->from);
    cp_column *columns = (cp_column *)cp_alloc(context, input->count + 1, sizeof *columns);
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
    copy->columns = columns;
    copy->column_count = input->count;
    char scratch_name[160];
    snprintf(scratch_name, sizeof scratch_name, "places%s", suffix);
    const cp_schema schema = {columns, input->count};
    const cp_port product = {CP_ROLE_PRODUCT, 0, NULL, suffix, NULL, &schema, 0, ""};
    const cp_port scratch = {CP_ROLE_SCRATCH, 0, NULL, scratch_name, NULL, &places_schema, 0, ""};
    if (cp_declare(context, &product, &copy->to))
        return CP_ERROR;
    cp_copies_columns(context, copy->from, copy->to);
    return cp_declare(context, &scratch, &copy->places);
}

static bool is_part(cp_context *context, const char *table) {
    for (const char *const *whole = cp_list_tables(context, NULL); *whole; whole++) {
        if (strlen(*whole) >= strlen(table) || strncmp(*whole, table, strlen(*whole)) != 0)
            continue;
        for (const char *const *part = cp_list_tables(context, *whole); *part; part++)
            if (strcmp(*part, table) == 0)
                return true;
    }
    return false;
}

static int configure_rows(selection *self, cp_context *context) {
    if (self->min_rows != 1 || self->max_rows != CP_MAX_ROWS)
        return cp_fail_key(context, "keep", "min_rows and max_rows apply only with keep = events");
    if (is_part(context, self->collection))
        return cp_fail_key(context, "collection", "%s is part of a collection; select from its main table",
                           self->collection);
    if (strcmp(self->collection, "events") == 0)
        return cp_fail_key(context, "keep", "events has no rows; add keep = events");
    const char *const *tables = cp_list_tables(context, self->collection);
    while (tables[self->copy_count])
        self->copy_count++;
    self->copies = (table_copy *)cp_alloc(context, self->copy_count, sizeof *self->copies);
    if (!self->copies || !self->copy_count)
        return CP_ERROR;
    for (uint32_t t = 0; t < self->copy_count; t++) {
        table_copy *copy = &self->copies[t];
        if (cp_open_table(context, "collection", tables[t], 0, &copy->from) ||
            declare_copy(context, tables[t] + strlen(self->collection), copy))
            return CP_ERROR;
        copy->main_places = self->copies[0].places;
    }
    self->output = self->copies[0].to;
    cp_set_attribute(context, self->output, "replaces", self->collection);
    self->places = self->copies[0].places;
    return CP_OK;
}

static int configure_events(selection *self, cp_context *context) {
    if (self->min_rows > self->max_rows)
        return cp_fail_key(context, "min_rows", "min_rows is above max_rows, so no event could pass");
    const cut_program *cuts = &self->program;
    self->by_row = cuts->comparison_count == 0;
    for (uint32_t i = 0; i < cuts->comparison_count; i++)
        self->by_row |= !cuts->comparisons[i].left.scalar;
    if (!self->by_row && (self->min_rows != 1 || self->max_rows != CP_MAX_ROWS))
        return cp_fail_key(context, "cuts", "min_rows and max_rows count rows, but the cuts are on scalars only");
    const cp_port port = {CP_ROLE_PRODUCT, 0, NULL, "", NULL, &cp_filter_schema, 0, ""};
    return cp_declare(context, &port, &self->output);
}

static int configure(void *state, cp_context *context) {
    selection *self = (selection *)state;
    if (cp_open_table(context, "collection", self->collection, 0, &self->input))
        return CP_ERROR;
    reader text = {self->cuts, cp_get_schema(context, self->input), ""};
    if (!read_cuts(&text, &self->program))
        return cp_fail_key(context, "cuts", "cuts on %s: %s", self->collection, text.problem);
    for (uint32_t c = 0; c < text.schema->count; c++) {
        bool used = false;
        for (uint32_t i = 0; i < self->program.comparison_count; i++)
            used |= self->program.comparisons[i].left.column == c;
        if (!used)
            cp_drop_column(context, self->input, c);
    }
    return self->keep == KEEP_ROWS ? configure_rows(self, context) : configure_events(self, context);
}

static int setup(void *state, cp_context *context) {
    const selection *self = (const selection *)state;
    for (uint32_t t = 0; t < self->copy_count; t++) {
        table_copy *copy = &self->copies[t];
        copy->columns = (const cp_column *)cp_upload(context, copy->columns, copy->column_count * sizeof(cp_column));
    }
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const selection *self = (const selection *)state;
    if (self->keep == KEEP_EVENTS)
        cp_reserve(context, self->output, 0);
    for (uint32_t t = 0; t < self->copy_count; t++) {
        cp_reserve(context, self->copies[t].to, cp_capacity(context, self->copies[t].from));
        cp_reserve(context, self->copies[t].places, cp_capacity(context, self->copies[t].from));
    }
    return CP_OK;
}

static int require_columns(const selection *self, cp_context *context) {
    for (uint32_t i = 0; i < self->program.comparison_count; i++)
        if (require_column(context, self->input, self->program.comparisons[i].left.column))
            return CP_ERROR;
    for (uint32_t t = 0; t < self->copy_count; t++) {
        const table_copy *copy = &self->copies[t];
        for (uint32_t c = 0; c < copy->column_count; c++)
            if (cp_has_column(context, copy->to, c) && require_column(context, copy->from, c))
                return CP_ERROR;
    }
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const selection *self = (const selection *)state;
    if (require_columns(self, context))
        return CP_ERROR;
    if (self->keep == KEEP_EVENTS)
        CP_LAUNCH(context, mark_event, self, cp_capacity(context, self->input));
    else
        CP_LAUNCH(context, place_rows, self, cp_capacity(context, self->input));
    for (uint32_t t = 0; t < self->copy_count; t++) {
        const table_copy *copy = &self->copies[t];
        if (t)
            CP_LAUNCH(context, place_part, copy, cp_capacity(context, copy->from));
        CP_LAUNCH(context, copy_rows, copy, cp_capacity(context, copy->from));
    }
    return CP_OK;
}

static const cp_param params[] = {
    CP_TEXT(selection, collection, NULL, "the collection to cut on"),
    CP_TEXT(selection, cuts, "", "comparisons joined by and, or, not: energy > 5 GeV and abs(eta) < 2.5"),
    CP_CHOICE(selection, keep, "rows", "rows events",
              "rows: make a collection of the rows that pass; events: make a filter, with the scalar `pass`"),
    CP_INT(selection, min_rows, "1", "", 0, CP_MAX_ROWS, "an event passes if at least this many rows do"),
    CP_INT(selection, max_rows, "1073741823", "", 0, CP_MAX_ROWS, "an event passes if at most this many rows do"),
    CP_PARAMS_END,
};

static const char *const errors[] = {"an index names row {}, which the collection does not have", NULL};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "select",
    .help = "Keeps the rows, or marks the events, that pass cuts on any columns. Members follow their clusters.",
    .state_size = sizeof(selection),
    .params = params,
    .errors = errors,
    .configure = configure,
    .setup = setup,
    .size = size,
    .produce = produce,
};
