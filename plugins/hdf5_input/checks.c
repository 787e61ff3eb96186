/* Kernels index with cells, rows and gains, and rely on their order, so these are checked as they come from a file. */
#include "input.h"

#include <calopipe/clusters.h>

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct inspection {
    const input_table *table;
    cp_event event;
    const cp_event_file *file;
    uint64_t index;
    cp_error *error;
} inspection;

static int refuse(const inspection *at, const char *column, uint64_t row, double value, const char *expected,
                  uint64_t bound) {
    return cp_file_fail(
        at->file->file, at->error, "/%s/%s is %.10g in row %" PRIu64 " of event %u:%" PRIu64 "; expected %s%.0" PRIu64,
        at->table->name, column, value, row, at->file->run[at->index], at->file->number[at->index], expected, bound);
}

/* The place of a column in the table, or the number of its columns. */
static uint32_t find(const input_table *table, const char *name) {
    uint32_t i = 0;
    while (i < table->count && (strcmp(table->columns[i].name, name) != 0 || table->columns[i].flags & CP_SCALAR))
        i++;
    return i;
}

/* NULL if the job does not read it. */
static const void *data_of(const inspection *at, const char *name) {
    const uint32_t column = find(at->table, name);
    return column < at->table->count ? cp_column_data(at->event, at->table->table, column) : NULL;
}

static uint64_t main_rows(const inspection *at) {
    const cp_file_table *main = cp_find_file_table(at->file, at->table->collection);
    return main && main->offsets ? main->offsets[at->index + 1] - main->offsets[at->index] : 0;
}

static int check_indices(const inspection *at, const cp_column *column, const uint32_t *values, uint32_t rows,
                         uint32_t cells) {
    const uint64_t count = (uint64_t)(column->flags & CP_SCALAR ? 1 : rows) * column->width;
    const bool may_be_none = !known_column(at->table, column);
    if (column->flags & CP_CELL_INDEX && cells)
        for (uint64_t i = 0; i < count; i++)
            if (values[i] >= cells && !(may_be_none && values[i] == CP_NONE))
                return refuse(at, column->name, i / column->width, values[i], "a geometry index below ", cells);
    if (column->flags & CP_ROW_INDEX)
        for (uint64_t i = 0, bound = main_rows(at); i < count; i++) {
            if (values[i] >= bound)
                return refuse(at, column->name, i / column->width, values[i],
                              bound ? "a row of the main table, below " : "no rows, as the main table has none", bound);
            if (i >= column->width && values[i] < values[i - column->width])
                return refuse(at, column->name, i / column->width, values[i], "ascending order", 0);
        }
    return CP_OK;
}

static int check_members(const inspection *at, uint32_t rows) {
    const uint32_t *cluster = data_of(at, "cluster"), *cell = data_of(at, "cell");
    for (uint32_t row = 1; cluster && cell && row < rows; row++)
        if (cluster[row] == cluster[row - 1] && cell[row] <= cell[row - 1])
            return refuse(at, "cell", row, cell[row], "a cluster's cells in ascending order, each once", 0);
    return CP_OK;
}

/* A table that lacks one of the columns of cells cannot reach a module that takes cells. */
static int check_cells(const inspection *at, uint32_t rows) {
    for (uint32_t i = 0; i < cp_cells_schema.count; i++)
        if (find(at->table, cp_cells_schema.columns[i].name) == at->table->count)
            return CP_OK;
    const uint32_t *cell = data_of(at, "cell");
    const float *energy = data_of(at, "energy");
    const uint8_t *gain = data_of(at, "gain");
    for (uint32_t row = 0; row < rows; row++) {
        if (cell && row && cell[row] <= cell[row - 1])
            return refuse(at, "cell", row, cell[row], "the cells in ascending order, each once", 0);
        if (energy && !isfinite(energy[row]))
            return refuse(at, "energy", row, (double)energy[row], "a finite number", 0);
        if (gain && gain[row] >= CP_GAINS)
            return refuse(at, "gain", row, gain[row], "a gain below ", CP_GAINS);
    }
    return CP_OK;
}

int check_rows(const input_state *input, const input_table *table, cp_event event, const cp_event_file *file,
               uint64_t index, cp_error *error) {
    const inspection at = {table, event, file, index, error};
    const uint32_t rows = cp_rows(event, table->table);
    for (uint32_t i = 0; i < table->count && !error->status; i++) {
        const void *values = cp_column_data(event, table->table, i);
        if (values && table->columns[i].flags & (CP_CELL_INDEX | CP_ROW_INDEX))
            check_indices(&at, &table->columns[i], values, rows, input->cells);
    }
    if (error->status)
        return error->status;
    return table->kind == MEMBERS ? check_members(&at, rows) : table->kind == CELLS ? check_cells(&at, rows) : CP_OK;
}
