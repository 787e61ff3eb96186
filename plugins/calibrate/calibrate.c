/* Calibrates clusters with a weight for each sampling and a table of the response in energy and eta. */
#include <calopipe/io.h>
#include <calopipe/math.h>
#include <calopipe/module.h>

#define RAW_COLUMNS(X)                        \
    X(float, eta, 1, 0, "", "pseudorapidity") \
    X(float, energy_sampling, 0, 0, "MeV", "in each sampling; moments adds it with extra = energy_sampling")
CP_TABLE(raw_clusters, RAW_COLUMNS)

#define CALIBRATED_COLUMNS(X)                                                                       \
    X(float, weighted_energy, 1, CP_OPTIONAL, "MeV", "the samplings' energies times their weights") \
    X(float, calibrated_energy, 1, CP_OPTIONAL, "MeV", "weighted_energy over the response")         \
    X(float, calibrated_et, 1, CP_OPTIONAL, "MeV", "calibrated_energy / cosh(eta)")
CP_TABLE(calibrated, CALIBRATED_COLUMNS)

typedef struct numbers {
    const double *value;
    uint32_t count;
} numbers;

typedef struct calibrate {
    const char *file;
    cp_table clusters, added;
    numbers weights, log_energy, eta, response;
} calibrate;

static const cp_param params[] = {
    CP_PATH(calibrate, file, NULL, "The calibration file, as calopipe-calibrate writes it."),
    CP_PARAMS_END,
};

static const cp_port ports[] = {
    CP_INPUT(calibrate, clusters, raw_clusters,
             "The clusters to calibrate. They need the column energy_sampling, from moments."),
    CP_EXTENSION(calibrate, added, "clusters", calibrated, "the calibrated energies"),
    CP_PORTS_END,
};

/* Where a value lies among ascending nodes. Beyond their ends it is at the end. */
typedef struct between {
    uint32_t below, above;
    double share; /* of the node above */
} between;

CP_DEVICE between locate(numbers nodes, double value) {
    between at = {0, 0, 0};
    while (at.above + 1 < nodes.count && nodes.value[at.above] < value)
        at.below = at.above++;
    const double low = nodes.value[at.below], high = nodes.value[at.above];
    at.share = high > low ? cp_min((value - low) / (high - low), 1) : 0;
    return at;
}

CP_DEVICE double interpolate(const double *values, between at) {
    return values[at.below] + at.share * (values[at.above] - values[at.below]);
}

CP_DEVICE double response_at(const calibrate *self, double energy, double eta) {
    const between row = locate(self->log_energy, cp_log(cp_max(energy, 0)));
    const between column = locate(self->eta, self->eta.value[0] < 0 ? eta : cp_abs(eta));
    const double low = interpolate(self->response.value + (size_t)row.below * self->eta.count, column);
    const double high = interpolate(self->response.value + (size_t)row.above * self->eta.count, column);
    return low + row.share * (high - low);
}

/* One thread for each cluster. */
CP_KERNEL(apply, calibrate) {
    const raw_clusters_const clusters = raw_clusters_read(event, self->clusters);
    const calibrated added = calibrated_write(event, self->added);
    CP_FOR (team, c, clusters.rows) {
        const float *energies = clusters.energy_sampling + (size_t)c * self->weights.count;
        double weighted = 0;
        for (uint32_t s = 0; s < self->weights.count; s++)
            weighted += self->weights.value[s] * (double)energies[s];
        const double eta = clusters.eta[c], energy = weighted / response_at(self, weighted, eta);
        if (added.weighted_energy)
            added.weighted_energy[c] = (float)weighted;
        if (added.calibrated_energy)
            added.calibrated_energy[c] = (float)energy;
        if (added.calibrated_et)
            added.calibrated_et[c] = (float)(energy / cp_cosh(eta));
    }
}

/* A dataset of finite numbers above `floor`, in the job's memory. Its pointer is NULL on failure. */
static double *read_numbers(cp_context *context, cp_file *file, const char *name, const char *unit, double floor,
                            numbers *result, cp_error *error) {
    enum { MOST_NUMBERS = 1 << 24 };
    const cp_dataset *dataset = cp_file_dataset(file, name, error);
    if (!dataset)
        return NULL;
    if (!dataset->rows || !dataset->width || dataset->rows > MOST_NUMBERS / dataset->width) {
        cp_file_fail(file, error, "/%s must have from 1 to %d numbers", name, MOST_NUMBERS);
        return NULL;
    }
    result->count = (uint32_t)(dataset->rows * dataset->width);
    double *values = (double *)cp_alloc(context, result->count, sizeof *values);
    if (!values)
        cp_file_fail(file, error, "there is no memory for /%s", name);
    cp_dataset_read(dataset, 0, dataset->rows, CP_F64, unit, values, error);
    for (uint32_t i = 0; values && !error->status && i < result->count; i++)
        if (!cp_finite(values[i]) || values[i] <= floor)
            cp_file_fail(file, error, "/%s holds %g; expected %s numbers", name, values[i],
                         floor == 0 ? "finite, positive" : "finite");
    result->value = values;
    return error->status ? NULL : values;
}

static double *read_nodes(cp_context *context, cp_file *file, const char *name, const char *unit, double floor,
                          numbers *result, cp_error *error) {
    double *nodes = read_numbers(context, file, name, unit, floor, result, error);
    for (uint32_t i = 1; nodes && i < result->count; i++)
        if (nodes[i] <= nodes[i - 1])
            cp_file_fail(file, error, "/%s must ascend, but %g follows %g", name, nodes[i], nodes[i - 1]);
    return nodes;
}

static void read_weights(calibrate *self, cp_context *context, const cp_geometry *geometry, cp_file *file,
                         cp_error *error) {
    uint64_t count = 0;
    const char *const *names = cp_file_strings(file, "samplings/name", &count, error);
    if (!read_numbers(context, file, "samplings/weight", "", -CP_INFINITY, &self->weights, error))
        return;
    if (count != geometry->samplings || self->weights.count != count)
        cp_file_fail(file, error, "it has %llu samplings and %u weights, but the geometry has %u samplings",
                     (unsigned long long)count, self->weights.count, geometry->samplings);
    for (uint32_t s = 0; !error->status && s < geometry->samplings; s++)
        if (strcmp(names[s], geometry->sampling_name[s]) != 0)
            cp_file_fail(file, error, "sampling %u is \"%s\", but in the geometry it is \"%s\"", s, names[s],
                         geometry->sampling_name[s]);
}

static void read_response(calibrate *self, cp_context *context, cp_file *file, cp_error *error) {
    double *energy = read_nodes(context, file, "response/energy", "MeV", 0, &self->log_energy, error);
    for (uint32_t i = 0; energy && i < self->log_energy.count; i++)
        energy[i] = cp_log(energy[i]);
    read_nodes(context, file, "response/eta", "", -CP_INFINITY, &self->eta, error);
    read_numbers(context, file, "response/value", "", 0, &self->response, error);
    const cp_dataset *table = cp_file_dataset(file, "response/value", error);
    if (table && (table->rows != self->log_energy.count || table->width != self->eta.count))
        cp_file_fail(file, error, "/response/value must have the shape [%u, %u] of /response/energy and /response/eta",
                     self->log_energy.count, self->eta.count);
}

static int configure(void *state, cp_context *context) {
    calibrate *self = (calibrate *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    if (!geometry)
        return CP_BAD_JOB;
    const uint32_t width =
        cp_get_schema(context, self->clusters)->columns[CP_COLUMN(raw_clusters, energy_sampling)].width;
    if (width != geometry->samplings)
        return cp_fail(context, "energy_sampling of %s has %u entries, but the geometry has %u samplings",
                       cp_table_name(context, self->clusters), width, geometry->samplings);
    cp_error error = {CP_OK, ""};
    cp_file *file = cp_file_open(self->file, "calibration", &error);
    read_weights(self, context, geometry, file, &error);
    read_response(self, context, file, &error);
    cp_file_close(file);
    return error.status ? cp_fail(context, "%s", error.text) : CP_OK;
}

static int setup(void *state, cp_context *context) {
    calibrate *self = (calibrate *)state;
    numbers *const tables[] = {&self->weights, &self->log_energy, &self->eta, &self->response};
    for (size_t i = 0; i < CP_LENGTH(tables); i++)
        tables[i]->value = (const double *)cp_upload(context, tables[i]->value, tables[i]->count * sizeof(double));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const calibrate *self = (const calibrate *)state;
    CP_LAUNCH(context, apply, self, cp_capacity(context, self->clusters));
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "calibrate",
    .help = "Adds calibrated energies to clusters, from weights for each sampling and a response in energy and eta. "
            "See docs/simulation.md#calibrate.\n\n"
            "[moments]\n"
            "module = moments\n"
            "extra  = energy_sampling\n"
            "\n"
            "[calibrate]\n"
            "module = calibrate\n"
            "file   = calibration.h5\n",
    .state_size = sizeof(calibrate),
    .params = params,
    .ports = ports,
    .configure = configure,
    .setup = setup,
    .produce = produce,
};
