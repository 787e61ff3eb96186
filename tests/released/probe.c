/* A plugin that leans on every structure which crosses the ABI. */
#include <calopipe/cells.h>

#define PROBED_COLUMNS(X)                                        \
    X(float, value, 2, 0, "", "scaled energy, and noise plus x") \
    X(uint64_t, number, 1, CP_SCALAR, "", "the event's")
CP_TABLE(probed, PROBED_COLUMNS)

typedef struct probe {
    float scale;
    cp_numbers wanted;
    cp_samplings samplings;
    cp_cells_input cells;
    cp_table probed;
    const double *cell;
    const float *x, *noise;
    int64_t *rows;
} probe;

CP_KERNEL(look_up, probe) {
    const cp_cells_const cells = cp_cells_read(event, self->cells.table);
    if (!cp_set_rows(event, self->probed, self->wanted.count))
        return;
    const probed out = probed_write(event, self->probed);
    CP_FOR (team, i, out.rows) {
        const uint32_t cell = (uint32_t)self->cell[i], row = cp_cell_row(cp_find_cells(event, self->cells), cell);
        if (row == CP_NONE)
            cp_raise(event, 0, cell);
        out.value[2 * i] = row == CP_NONE ? 0 : cells.energy[row] * self->scale;
        out.value[2 * i + 1] = cp_has_sampling(&self->samplings, 1) ? self->noise[cell] + self->x[cell] : 0;
    }
    if (cp_once(team))
        *out.number = cp_event_number(event);
}

static int configure(void *state, cp_context *context) {
    const cp_result result = {"rows", 1, {1, 0, 0, 0}, 1, NULL, NULL};
    ((probe *)state)->rows = cp_declare_result(context, &result);
    return CP_OK;
}

static int prepare(void *state, cp_context *context) {
    probe *self = (probe *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    cp_conditions noise;
    if (!geometry || cp_get_conditions(context, "noise", CP_F32, &noise))
        return CP_ERROR;
    self->cell = (const double *)cp_upload(context, self->wanted.value, self->wanted.count * sizeof(double));
    self->x = (const float *)cp_upload(context, geometry->x, geometry->cells * sizeof(float));
    self->noise = (const float *)cp_upload(context, noise.data, noise.rows * sizeof(float));
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    cp_reserve(context, ((const probe *)state)->probed, 1);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    CP_LAUNCH(context, look_up, (const probe *)state, 32);
    return CP_OK;
}

static int consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    const probe *self = (const probe *)state;
    for (uint32_t i = 0; i < cp_batch_events(context); i++)
        *self->rows += cp_rows(cp_host_event(context, i), self->probed);
    return CP_OK;
}

static const cp_param params[] = {
    CP_FLOAT(probe, scale, "2 cm", "mm", 0, 100, "factor"),
    CP_NUMBERS(probe, wanted, NULL, "", 0, CP_HUGE, "geometry indices"),
    CP_SAMPLINGS(probe, samplings, "EM2", "must include the second"),
    CP_PARAMS_END,
};

static const cp_port ports[] = {
    CP_CELLS_INPUT(probe),
    CP_PORT(probe, probed, CP_ROLE_PRODUCT, CP_PORT_CONSUME, NULL, "", NULL, probed, ""),
    CP_PORTS_END,
};

static const char *const errors[] = {"cell {} has no hit", NULL};

CP_MODULE = {
    CP_MODULE_HEAD, .name = "probe",    .state_size = sizeof(probe), .params = params,
    .ports = ports, .errors = errors,   .configure = configure,      .prepare = prepare,
    .size = size,   .produce = produce, .consume = consume,
};
