/* One dense layer on each cluster's features, by one call of cuBLAS for the whole batch. A network that ONNX Runtime or
 * TensorRT runs fits in the same way. A library rounds as it likes, so the scores' last bits may differ between back
 * ends and batch sizes. */
#include <calopipe/clusters.h>
#include <calopipe/math.h>

#ifdef __CUDACC__
#include <cublas_v2.h>
#endif

enum { FEATURES = 3, SCORES = 2 };

/* Columns of one table have their rows in the same places, so the two matrices line up. */
#define DENSE_COLUMNS(X)                                                  \
    X(float, features, FEATURES, 0, "", "energy in GeV, eta and cos phi") \
    X(float, scores, SCORES, 0, "", "the weights times the features")
CP_TABLE(dense_columns, DENSE_COLUMNS)

typedef struct dense {
    cp_numbers weights;
    const float *matrix; /* [SCORES][FEATURES], on the device */
    cp_table clusters, added;
} dense;

static const cp_param params[] = {
    CP_NUMBERS(dense, weights, NULL, "", -CP_HUGE, CP_HUGE, "The three weights of the first score, then the second's."),
    CP_PARAMS_END};
static const cp_port ports[] = {CP_INPUT(dense, clusters, cp_clusters, "The clusters to score."),
                                CP_EXTENSION(dense, added, "clusters", dense_columns, "their scores"), CP_PORTS_END};

static int configure(void *state, cp_context *context) {
    const uint32_t count = ((const dense *)state)->weights.count;
    if (count != SCORES * FEATURES)
        return cp_fail_key(context, "weights", "needs %d weights, but has %u", SCORES * FEATURES, count);
    return CP_OK;
}

static int setup(void *state, cp_context *context) {
    dense *self = (dense *)state;
    float *matrix = (float *)cp_alloc(context, self->weights.count, sizeof *matrix);
    for (uint32_t i = 0; matrix && i < self->weights.count; i++)
        matrix[i] = (float)self->weights.value[i];
    self->matrix = (const float *)cp_upload(context, matrix, self->weights.count * sizeof *matrix);
    return CP_OK;
}

/* A thread writes one cluster's features. */
CP_KERNEL(write_features, dense) {
    const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
    const dense_columns added = dense_columns_write(event, self->added);
    CP_FOR (team, i, clusters.rows) {
        added.features[i * FEATURES] = clusters.energy[i] / 1000;
        added.features[i * FEATURES + 1] = clusters.eta[i];
        added.features[i * FEATURES + 2] = (float)cp_cos((double)clusters.phi[i]);
    }
}

#ifdef __CUDACC__
static void release_handle(void *handle) {
    if (*(cublasHandle_t *)handle)
        cublasDestroy(*(cublasHandle_t *)handle);
}

/* Batches run on several streams at once, and each stream needs a handle of its own. */
static int multiply(cp_context *context, const float *matrix, const float *features, float *scores, uint64_t rows) {
    const float one = 1, zero = 0;
    cublasHandle_t *handle = (cublasHandle_t *)cp_stream_state(context, sizeof *handle, release_handle);
    if (!handle)
        return CP_ERROR;
    cublasStatus_t status = *handle ? CUBLAS_STATUS_SUCCESS : cublasCreate(handle);
    if (!status && !(status = cublasSetStream(*handle, (cudaStream_t)cp_stream(context))))
        status = cublasSgemm(*handle, CUBLAS_OP_T, CUBLAS_OP_N, SCORES, (int)rows, FEATURES, &one, matrix, FEATURES,
                             features, FEATURES, &zero, scores, SCORES);
    return status ? cp_fail(context, "cuBLAS failed: %s", cublasGetStatusString(status)) : (int)CP_OK;
}
#else
static int multiply(CP_UNUSED cp_context *context, const float *matrix, const float *features, float *scores,
                    uint64_t rows) {
    for (uint64_t i = 0; i < rows * SCORES; i++) {
        scores[i] = 0;
        for (uint64_t k = 0; k < FEATURES; k++)
            scores[i] += matrix[i % SCORES * FEATURES + k] * features[i / SCORES * FEATURES + k];
    }
    return CP_OK;
}
#endif

/* Only the device knows the row counts, so the unused rows between events are multiplied too, and never read. */
static int produce(const void *state, cp_context *context) {
    const dense *self = (const dense *)state;
    CP_LAUNCH(context, write_features, self, cp_capacity(context, self->clusters));
    const cp_batch_column features = cp_device_batch(context, self->added, CP_COLUMN(dense_columns, features));
    const cp_batch_column scores = cp_device_batch(context, self->added, CP_COLUMN(dense_columns, scores));
    return multiply(context, self->matrix, (const float *)features.data, (float *)scores.data, features.rows);
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "dense",
             .help = "Scores each cluster with one dense layer.",
             .flags = CP_OWN_STREAM,
             .state_size = sizeof(dense),
             .params = params,
             .ports = ports,
             .configure = configure,
             .setup = setup,
             .produce = produce};
