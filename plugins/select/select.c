/* Keeps the rows of a collection that pass cuts, or marks the events that have such rows. */
#include "copy.h"
#include "cuts.h"

#include <calopipe/filter.h>

enum { KEEP_ROWS, KEEP_EVENTS };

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

/* A reference to a table of the collection is renumbered, and leads to that table's copy. Others stay as they are. */
static int describe_columns(const selection *self, cp_context *context, table_copy *copy) {
    column_copy *columns = (column_copy *)cp_alloc(context, copy->column_count + 1, sizeof *columns);
    for (uint32_t c = 0; columns && c < copy->column_count; c++) {
        const cp_column *column = &cp_get_schema(context, copy->to)->columns[c];
        const char *target = cp_get_reference(context, copy->from, c);
        columns[c].type = column->type;
        columns[c].width = column->width;
        columns[c].scalar = column->flags & CP_SCALAR;
        if (column->flags & CP_ROW_INDEX)
            columns[c].targets = self->places;
        for (const table_copy *other = self->copies; target && other < self->copies + self->copy_count; other++)
            if (strcmp(target, cp_table_name(context, other->from)) == 0) {
                columns[c].targets = other->places;
                cp_set_reference(context, copy->to, c, cp_table_name(context, other->to));
            }
    }
    copy->columns = columns;
    return columns ? CP_OK : CP_ERROR;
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
        if (cp_open_table(context, "collection", tables[t], 0, &copy->from))
            return CP_ERROR;
        if (self->copy_count == 1)
            take_as_hits(context, copy);
        if (declare_copy(context, tables[t] + strlen(self->collection), copy))
            return CP_ERROR;
        copy->main_places = self->copies[0].places;
    }
    self->output = self->copies[0].to;
    cp_set_attribute(context, self->output, "replaces", self->collection);
    self->places = self->copies[0].places;
    for (uint32_t t = 0; t < self->copy_count; t++)
        if (describe_columns(self, context, &self->copies[t]))
            return CP_ERROR;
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
        copy->columns =
            (const column_copy *)cp_upload(context, copy->columns, copy->column_count * sizeof(column_copy));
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
    for (uint32_t t = 1; t < self->copy_count; t++)
        CP_LAUNCH(context, place_part, &self->copies[t], cp_capacity(context, self->copies[t].from));
    for (uint32_t t = 0; t < self->copy_count; t++)
        CP_LAUNCH(context, copy_rows, &self->copies[t], cp_capacity(context, self->copies[t].from));
    return CP_OK;
}

static const cp_param params[] = {
    CP_TEXT(selection, collection, NULL, "The collection to cut on."),
    CP_TEXT(selection, cuts, "",
            "Comparisons that are joined by and, or and not, such as energy > 5 GeV and abs(eta) < 2.5."),
    CP_CHOICE(selection, keep, "rows", "rows events",
              "With rows, the product is the rows that pass. With events, it is a filter, whose scalar `pass` marks "
              "the events."),
    CP_INT(selection, min_rows, "1", "", 0, CP_MAX_ROWS, "An event passes only if at least this many of its rows do."),
    CP_INT(selection, max_rows, "1073741823", "", 0, CP_MAX_ROWS,
           "An event passes only if at most this many of its rows do."),
    CP_PARAMS_END,
};

static const cp_mode modes[] = {
    {"min_rows max_rows", "keep is events"},
    CP_MODES_END,
};

static const char *const errors[] = {"an index names row {}, which the collection does not have", NULL};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "select",
    .help = "Keeps the rows, or marks the events, that pass cuts on any columns. Members follow their clusters. See "
            "docs/cuts-and-histograms.md#cuts.\n\n"
            "[central]\n"
            "module     = select\n"
            "collection = clusters\n"
            "cuts       = energy > 5 GeV and abs(eta) < 2.5\n",
    .state_size = sizeof(selection),
    .params = params,
    .errors = errors,
    .configure = configure,
    .setup = setup,
    .size = size,
    .produce = produce,
    .modes = modes,
};
