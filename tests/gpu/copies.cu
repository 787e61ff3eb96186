/* Copies of every alignment, more than one launch lists, change their own bytes and no others. */
#include "devices/copies.cu"

#include <random>
#include <stdio.h>
#include <string.h>
#include <vector>

enum { COPIES = 3 * LISTED + 5, SPAN = 3 * CHUNK_BYTES, BYTES = COPIES * SPAN, HOST_PERIOD = 50 };

int main(void) {
    std::mt19937 random(1);
    std::vector<char> source(BYTES), expected(BYTES), found(BYTES);
    for (char &byte : source)
        byte = (char)random();
    char *from, *to;
    cudaMalloc(&from, BYTES);
    cudaMalloc(&to, BYTES);
    cudaMemcpy(from, source.data(), BYTES, cudaMemcpyDefault);
    cudaMemset(to, 0, BYTES);
    std::vector<device_copy> copies;
    for (size_t i = 0; i < COPIES; i++) {
        const size_t unit = (size_t)1 << i % 5, start = i * SPAN + random() % 9 * unit, origin = random() % 999 * unit;
        const size_t edges[] = {0, unit, CHUNK_BYTES, CHUNK_BYTES + unit};
        const size_t bytes = i % 7 < CP_LENGTH(edges) ? edges[i % 7] : random() % (SPAN - 256) / unit * unit;
        copies.push_back({to + start, (i % HOST_PERIOD ? from : source.data()) + origin, bytes});
        memcpy(&expected[start], &source[origin], bytes);
    }
    queue_copies(0, copies.data(), copies.size(), cudaStreamLegacy);
    const cudaError_t status = cudaMemcpy(found.data(), to, BYTES, cudaMemcpyDefault);
    const bool right = status == cudaSuccess && found == expected;
    printf("%s; the bytes are %s\n", cudaGetErrorString(status), right ? "right" : "wrong");
    return !right;
}
