/* Columns that go into a job and come out of it in device memory. Run it in the build folder. */
#include "../plugins/toy.h"

#include <calopipe/calopipe.h>
#include <stdio.h>
#include <string>
#include <vector>

enum { EVENTS = 3000, FACTOR = 3 };

/* Writes the values late, so that a job which does not wait for it reads zeros. */
static __global__ void write_values(uint32_t *values, uint32_t count) {
    for (const long long start = clock64(); clock64() - start < 20000000;)
        ;
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x)
        values[i] = 5 * i;
}

static std::vector<uint32_t> fetch(const void *data, size_t count) {
    std::vector<uint32_t> copy(count);
    cudaPointerAttributes place;
    if (cudaPointerGetAttributes(&place, data) == cudaSuccess && place.type == cudaMemoryTypeDevice)
        cudaMemcpy(copy.data(), data, count * sizeof(uint32_t), cudaMemcpyDeviceToHost);
    return copy;
}

static bool is_right(const cp_events *result, const std::vector<uint64_t> &offsets) {
    const cp_table_data *more = &result->tables[0], *mine = &result->tables[1];
    const uint64_t rows = offsets[result->count];
    const std::vector<uint32_t> repeated = fetch(more->columns[0], FACTOR * rows),
                                given = fetch(mine->columns[0], rows);
    const std::vector<uint32_t> tags = fetch(more->columns[1], result->count);
    bool right = result->location == CP_ON_DEVICE;
    for (uint64_t i = 0; i < result->count; i++)
        right = right && more->offsets[i + 1] == FACTOR * offsets[i + 1] && tags[i] == 5 * i;
    for (uint64_t row = 0; row < FACTOR * rows; row++)
        right = right && repeated[row] == 5 * (row / FACTOR) && given[row / FACTOR] == 5 * (row / FACTOR);
    return right;
}

/* The plan is too small at first, so events run again. */
static bool check(const char *more_sections, bool with_event) {
    std::vector<uint64_t> offsets(EVENTS + 1);
    for (uint32_t i = 0; i < EVENTS; i++)
        offsets[i + 1] = offsets[i] + (i + 1) % 11;
    const std::string text =
        "[job]\nplugin_path = tests/plugins\nbackend = cuda\n[more]\nmodule = toy_repeat\nfactor = 3\n";
    cp_job *job;
    cudaStream_t stream;
    cudaEvent_t written;
    uint32_t *values;
    bool right = !cp_job_open_text((text + more_sections).c_str(), NULL, &job) &&
                 !cp_job_feed(job, "mine", &toy_items_schema) && !cp_job_keep(job, "more") &&
                 !cp_job_keep(job, "mine") && !cp_job_start(job);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreate(&written);
    cudaMalloc(&values, offsets[EVENTS] * sizeof *values);
    for (const uint64_t count : {1, 1, 1, 7, (int)EVENTS, (int)EVENTS}) {
        cudaMemsetAsync(values, 0, offsets[EVENTS] * sizeof *values, stream);
        write_values<<<1, 256, 0, stream>>>(values, (uint32_t)offsets[EVENTS]);
        cudaEventRecord(written, stream);
        const void *const columns[] = {values, values};
        const cp_table_data table = {offsets.data(), columns};
        const cp_events events = {
            count, &table, 1, NULL, NULL, CP_ON_DEVICE, with_event ? written : NULL, with_event ? NULL : stream};
        cp_events *result = NULL;
        cp_error error = {};
        right = right && !cp_job_process(job, &events, &result, &error) && result->count == count &&
                is_right(result, offsets);
        fputs(error.text, stderr);
        cp_events_release(result);
    }
    fputs(cp_job_error(job), stderr);
    cp_job_close(job);
    cudaFree(values);
    return right;
}

int main(void) {
    const bool plain = check("", false), spread = check("[next]\nmodule = toy_stream\nitems = mine\n", true);
    const bool on_host = check("[sum]\nmodule = toy_ledger\nitems = more\n", true);
    printf("plain %d, spread %d, with a host module %d\n", plain, spread, on_host);
    return !(plain && spread && on_host);
}
