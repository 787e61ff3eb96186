/* Adds a column to clusters: the transverse energy of the cells in a ring around each. It shows columns added to
 * another module's collection, constants from the geometry, scratch, and sums in a fixed order. */
#include <calopipe/clusters.h>
#include <calopipe/math.h>
#include <calopipe/sum.h>

#define RING_COLUMNS(X) X(float, ring_et, 1, 0, "MeV", "transverse energy of the cells in the ring")
CP_TABLE(ring, RING_COLUMNS)

#define TRANSVERSE_COLUMNS(X) X(float, et, 1, 0, "MeV", "for each cell")
CP_TABLE(transverse, TRANSVERSE_COLUMNS)

typedef struct isolation {
    double inner, outer;
    cp_table clusters, ring, transverse;
    cp_cells_input cells;
    const float *eta, *phi;
} isolation;

/* One thread handles a cell. */
CP_KERNEL(find_et, isolation) {
    const cp_cells_const cells = cp_cells_read(event, self->cells.table);
    float *et = transverse_write(event, self->transverse).et;
    CP_FOR (team, row, cells.rows)
        et[row] = (float)((double)cells.energy[row] / cp_cosh((double)self->eta[cells.cell[row]]));
}

/* One warp handles a cluster, and sums over all the cells. */
CP_KERNEL(sum_rings, isolation) {
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    const cp_cells_const cells = cp_cells_read(event, self->cells.table);
    const float *et = transverse_read(event, self->transverse).et;
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, c, clusters.rows) {
        double total[1];
        CP_SUM (warp, total, terms, row, cells.rows) {
            const double deta = (double)self->eta[cells.cell[row]] - (double)clusters.eta[c];
            if (cp_abs(deta) >= self->outer)
                continue;
            const double dphi = cp_wrap_phi((double)self->phi[cells.cell[row]] - (double)clusters.phi[c]);
            const double distance = cp_sqrt(deta * deta + dphi * dphi);
            if (distance >= self->inner && distance < self->outer)
                terms[0] += (double)et[row];
        }
        if (warp.rank == 0)
            ring_write(event, self->ring).ring_et[c] = (float)total[0];
    }
}

static int configure(void *state, cp_context *context) {
    const isolation *self = (const isolation *)state;
    return self->inner < self->outer ? CP_OK : cp_fail_key(context, "inner", "inner must be smaller than outer");
}

static int setup(void *state, cp_context *context) {
    isolation *self = (isolation *)state;
    const cp_geometry *geometry = cp_get_geometry(context);
    if (!geometry)
        return CP_ERROR;
    self->eta = (const float *)cp_upload(context, geometry->eta, geometry->cells * sizeof(float));
    self->phi = (const float *)cp_upload(context, geometry->phi, geometry->cells * sizeof(float));
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const isolation *self = (const isolation *)state;
    cp_reserve(context, self->transverse, cp_capacity(context, self->cells.table));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const isolation *self = (const isolation *)state;
    CP_LAUNCH(context, find_et, self, cp_capacity(context, self->cells.table));
    CP_LAUNCH(context, sum_rings, self, 32 * (uint64_t)cp_capacity(context, self->clusters));
    return CP_OK;
}

static const cp_param params[] = {
    CP_DOUBLE(isolation, inner, "0.1", "", 0, CP_HUGE, "the ring's inner radius in eta and phi"),
    CP_DOUBLE(isolation, outer, "0.4", "", 0, CP_HUGE, "its outer radius"),
    CP_PARAMS_END,
};

static const cp_port ports[] = {
    CP_INPUT(isolation, clusters, cp_clusters, "the clusters"),
    CP_CELLS_INPUT(isolation),
    CP_EXTENSION(isolation, ring, "clusters", ring, "the isolation"),
    CP_SCRATCH(isolation, transverse, transverse),
    CP_PORTS_END,
};

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "isolation",
    .help = "Adds to each cluster the transverse energy in a ring around it.",
    .state_size = sizeof(isolation),
    .params = params,
    .ports = ports,
    .configure = configure,
    .setup = setup,
    .size = size,
    .produce = produce,
};
