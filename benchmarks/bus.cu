/* The events a second that the bus allows: pinned copies of an event's input and output, both ways at once.
 *
 *     bus BYTES_IN BYTES_OUT
 */
#include <chrono>
#include <cstdio>
#include <cstdlib>

enum { EVENTS = 64, REPEATS = 7 };

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: bus BYTES_IN BYTES_OUT\n");
        return 2;
    }
    size_t bytes[2];
    void *host[2], *card[2];
    cudaStream_t streams[2];
    for (int way = 0; way < 2; way++) {
        bytes[way] = EVENTS * strtoull(argv[1 + way], NULL, 10);
        cudaMallocHost(&host[way], bytes[way]);
        cudaMalloc(&card[way], bytes[way]);
        cudaStreamCreate(&streams[way]);
    }
    double least = 1e9;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        const auto start = std::chrono::steady_clock::now();
        cudaMemcpyAsync(card[0], host[0], bytes[0], cudaMemcpyHostToDevice, streams[0]);
        cudaMemcpyAsync(host[1], card[1], bytes[1], cudaMemcpyDeviceToHost, streams[1]);
        cudaDeviceSynchronize();
        least = fmin(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) {
        fprintf(stderr, "bus: %s\n", cudaGetErrorString(status));
        return 1;
    }
    printf("%.0f\n", EVENTS / least);
    return 0;
}
