/* Scales clusters and their members by a conditions table with a row for each sampling. It shows two tables in and two
 * out, a short conditions table of one's own, a scalar that one thread writes, and an error raised in a kernel. */
#include <calopipe/clusters.h>

enum { NO_FACTOR };

#define SCALED_COLUMNS(X)                                                    \
    X(float, energy, 1, 0, "MeV", "times the factor of the seed's sampling") \
    X(uint32_t, version, 1, CP_SCALAR, "", "of the factors that were used")
CP_TABLE(scaled, SCALED_COLUMNS)

typedef struct rescale {
    cp_table clusters, members, scaled, scaled_members;
    const uint8_t *sampling;
    const float *factors;
    uint32_t factor_count, version;
} rescale;

CP_DEVICE float factor_of(const rescale *self, cp_event event, uint32_t cell) {
    if (self->sampling[cell] < self->factor_count)
        return self->factors[self->sampling[cell]];
    cp_raise(event, NO_FACTOR, self->sampling[cell]);
    return 0;
}

/* The threads share the rows of each table in turn. */
CP_KERNEL(apply_factors, rescale) {
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    const cp_members_const members = cp_members_read(event, self->members);
    if (!cp_set_rows(event, self->scaled, clusters.rows) || !cp_set_rows(event, self->scaled_members, members.rows))
        return;
    const scaled out = scaled_write(event, self->scaled);
    const cp_members out_members = cp_members_write(event, self->scaled_members);
    if (cp_once(team))
        *out.version = self->version;
    CP_FOR (team, c, clusters.rows)
        out.energy[c] = clusters.energy[c] * factor_of(self, event, clusters.seed_cell[c]);
    CP_FOR (team, m, members.rows) {
        out_members.cluster[m] = members.cluster[m];
        out_members.cell[m] = members.cell[m];
        out_members.weight[m] = members.weight[m] * factor_of(self, event, members.cell[m]);
    }
}

/* Called again whenever the run number enters another interval. */
static int prepare(void *state, cp_context *context) {
    rescale *self = (rescale *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    cp_conditions factors, version;
    if (!geometry || cp_get_conditions(context, "rescale/factor", CP_F32, &factors) ||
        cp_get_conditions(context, "rescale/version", CP_U32, &version))
        return CP_ERROR;
    if (factors.width != 1 || version.rows * version.width != 1)
        return cp_fail(context, "expected one factor for each sampling, and one version, in each interval");
    self->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    self->factors = (const float *)cp_upload(context, factors.data, factors.rows * sizeof(float));
    self->factor_count = factors.rows;
    self->version = *(const uint32_t *)version.data;
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const rescale *self = (const rescale *)state;
    cp_reserve(context, self->scaled, cp_capacity(context, self->clusters));
    cp_reserve(context, self->scaled_members, cp_capacity(context, self->members));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const rescale *self = (const rescale *)state;
    CP_LAUNCH(context, apply_factors, self, cp_capacity(context, self->members));
    return CP_OK;
}

static const cp_port ports[] = {
    CP_CLUSTERS_INPUT(rescale),
    CP_PRODUCT(rescale, scaled, "", scaled, "the scaled clusters"),
    CP_PRODUCT(rescale, scaled_members, "_members", cp_members, "their members, with scaled weights"),
    CP_PORTS_END,
};

static const char *const errors[] = {"rescale/factor has no row for sampling {}", NULL};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "rescale",
    .help = "Scales clusters and members by a factor for each sampling.",
    .state_size = sizeof(rescale),
    .ports = ports,
    .errors = errors,
    .prepare = prepare,
    .size = size,
    .produce = produce,
};
