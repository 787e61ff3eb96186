/* A calopipe module that lists the cells above a threshold. This one source is built for the CPU and for the GPU. */
#include <calopipe/cells.h>
#include <calopipe/scan.h>

/* The product. Each column has a type, a name, the numbers in a row, flags, a unit and help. */
#define HOT_COLUMNS(X)                                        \
    X(uint32_t, cell, 1, CP_CELL_INDEX, "", "geometry index") \
    X(float, energy, 1, 0, "MeV", "the cell's energy")
CP_TABLE(hot, HOT_COLUMNS)

/* The framework fills in the parameters and the handles on tables. Kernels get a copy. */
typedef struct settings {
    float threshold;
    cp_cells_input cells;
    cp_table found;
} settings;

/* A team of threads handles one event: a block on the GPU, a single thread on the CPU. Each thread looks at one cell
 * at a time, and a scan over the team keeps the rows in order, so that every run gives the same bits. */
CP_TEAM_KERNEL(find_hot_cells, settings) {
    const cp_cells_const cells = cp_cells_read(event, self->cells.table);
    const hot found = hot_write(event, self->found);
    uint32_t rows = 0;
    for (uint32_t first = 0; first < cells.rows; first += team.size) {
        const uint32_t i = first + team.rank;
        const bool keep = i < cells.rows && cells.energy[i] > self->threshold;
        uint32_t kept;
        const uint32_t row = rows + cp_team_scan(team, keep, &kept);
        if (keep && row < found.capacity) {
            found.cell[row] = cells.cell[i];
            found.energy[row] = cells.energy[i];
        }
        rows += kept;
    }
    cp_set_rows(event, self->found, rows);
}

/* A guess is enough: an event that needs more rows runs again with more room. */
static int size(const void *state, cp_context *context) {
    const settings *self = (const settings *)state;
    cp_reserve(context, self->found, cp_capacity(context, self->cells.table) / 10);
    return CP_OK;
}

/* Called for each batch. The last argument says how many threads one event can keep busy. */
static int produce(const void *state, cp_context *context) {
    const settings *self = (const settings *)state;
    CP_LAUNCH(context, find_hot_cells, self, cp_capacity(context, self->cells.table));
    return CP_OK;
}

/* The keys of the module's section: field, default, unit, range and help. */
static const cp_param params[] = {
    CP_FLOAT(settings, threshold, "1 GeV", "MeV", 0, CP_HUGE, "The cells above this energy are kept."),
    CP_PARAMS_END,
};

/* What the module reads and makes. The product is named after the section. */
static const cp_port ports[] = {
    CP_CELLS_INPUT(settings),
    CP_PRODUCT(settings, found, "", hot, "the cells above the threshold"),
    CP_PORTS_END,
};

/* Keep these fields in the order of <calopipe/module.h>, since nvcc reads this file as C++. */
CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "@NAME@",
    .help = "Lists the cells above a threshold.",
    .state_size = sizeof(settings),
    .params = params,
    .ports = ports,
    .size = size,
    .produce = produce,
};
