/* The transposes of every record size, in whole warps and in teams of eight lanes. */
#include "../unit/transpose_cases.h"
#include <cstdio>

template <uint32_t words, uint32_t lanes> __global__ void check(uint32_t *wrong) {
    __shared__ __align__(16) uint32_t memory[64 / lanes][MEMORY_WORDS];
    const cp_team warp = cp_split({threadIdx.x, 64, 0, 1}, lanes);
    atomicAdd(wrong + words, check_records(warp, memory[warp.index], words));
}

template <uint32_t words> void check_up_to(uint32_t *wrong) {
    check<words, 32><<<1, 64>>>(wrong);
    if constexpr (words == 3 || words == 10 || words == 16)
        check<words, 8><<<1, 64>>>(wrong);
    if constexpr (words > 1)
        check_up_to<words - 1>(wrong);
}

int main() {
    uint32_t wrong[CP_RECORD_WORDS + 1] = {}, *on_device = nullptr;
    cudaMalloc(&on_device, sizeof wrong);
    cudaMemset(on_device, 0, sizeof wrong);
    check_up_to<CP_RECORD_WORDS>(on_device);
    cudaMemcpy(wrong, on_device, sizeof wrong, cudaMemcpyDeviceToHost);
    const cudaError_t error = cudaGetLastError();
    int failed = error != cudaSuccess;
    if (failed)
        printf("%s\n", cudaGetErrorString(error));
    for (uint32_t words = 1; words <= CP_RECORD_WORDS; words++)
        if (wrong[words]) {
            printf("records of %u words: %u wrong words\n", words, wrong[words]);
            failed = 1;
        }
    return failed;
}
