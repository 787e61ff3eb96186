/* The transposes beside plain access to an array of structures: GB/s read plus written, the median of 21 runs over
 * 512 MiB each way, one record for each thread. Gather and scatter follow a random permutation. */
#include <algorithm>
#include <calopipe/transpose.h>
#include <cstdio>
#include <cstdlib>

constexpr size_t BYTES = size_t(512) << 20;
constexpr uint32_t BLOCK = 256, RUNS = 21;

enum Pattern { TO_COLUMNS, TO_RECORDS, GATHER, SCATTER };

struct Arrays {
    uint32_t *in, *out, *index;
};

static void require(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

/* Odd multipliers and xor-shifts permute the numbers up to `mask`; repeating until one is in range permutes the rows.
 */
__global__ void permute(uint32_t *index, uint32_t rows) {
    const uint32_t row = blockIdx.x * BLOCK + threadIdx.x, mask = ~0u >> __clz(rows - 1);
    if (row >= rows)
        return;
    uint32_t value = row;
    do {
        for (int round = 0; round < 4; round++) {
            value = (value * 0x9E3779B1u + round) & mask;
            value ^= value >> 11;
        }
    } while (value >= rows);
    index[row] = value;
}

template <uint32_t words, Pattern pattern, bool transposed>
__global__ void copy(const uint32_t *__restrict__ in, uint32_t *__restrict__ out, const uint32_t *__restrict__ index,
                     uint32_t rows) {
    const cp_team warp = cp_split({threadIdx.x, BLOCK, blockIdx.x, gridDim.x}, 32);
    const uint32_t first = 32 * warp.index, row = first + warp.rank; /* the rows fill the blocks */
    const uint32_t from = pattern == GATHER ? index[row] : row, to = pattern == SCATTER ? index[row] : row;
    uint32_t record[words];

    if (transposed && pattern == GATHER)
        cp_gather_records(warp, in, from, words, record);
    else if (transposed && pattern != TO_RECORDS)
        cp_load_records(warp, in + size_t(first) * words, rows - first, words, record);
    else
        for (uint32_t i = 0; i < words; i++)
            record[i] = in[pattern == TO_RECORDS ? size_t(i) * rows + row : size_t(from) * words + i];

    if (transposed && pattern == SCATTER)
        cp_scatter_records(warp, out, to, words, record);
    else if (transposed && pattern != TO_COLUMNS)
        cp_store_records(warp, out + size_t(first) * words, rows - first, words, record);
    else
        for (uint32_t i = 0; i < words; i++)
            out[pattern == TO_COLUMNS ? size_t(i) * rows + row : size_t(to) * words + i] = record[i];
}

template <uint32_t words, Pattern pattern, bool transposed> double rate(Arrays arrays, uint32_t rows) {
    cudaEvent_t marks[RUNS + 1];
    for (cudaEvent_t &mark : marks) {
        require(cudaEventCreate(&mark));
        copy<words, pattern, transposed><<<rows / BLOCK, BLOCK>>>(arrays.in, arrays.out, arrays.index, rows);
        require(cudaEventRecord(mark));
    }
    require(cudaDeviceSynchronize());
    float ms[RUNS];
    for (uint32_t run = 0; run < RUNS; run++)
        require(cudaEventElapsedTime(&ms[run], marks[run], marks[run + 1]));
    std::sort(ms, ms + RUNS);
    return 2.0 * rows * words * sizeof(uint32_t) / double(ms[RUNS / 2]) / 1e6;
}

template <uint32_t words, Pattern pattern> void print_cell(Arrays arrays, uint32_t rows) {
    const double transposed = rate<words, pattern, true>(arrays, rows);
    printf(" %.0f / %.0f |", transposed, rate<words, pattern, false>(arrays, rows));
}

template <uint32_t words> void print_row(Arrays arrays) {
    const uint32_t rows = BYTES / sizeof(uint32_t) / words / BLOCK * BLOCK;
    permute<<<rows / BLOCK, BLOCK>>>(arrays.index, rows);
    printf("| %u |", words);
    print_cell<words, TO_COLUMNS>(arrays, rows);
    print_cell<words, TO_RECORDS>(arrays, rows);
    print_cell<words, GATHER>(arrays, rows);
    print_cell<words, SCATTER>(arrays, rows);
    printf("\n");
}

template <uint32_t... words> void print_rows(Arrays arrays) {
    (print_row<words>(arrays), ...);
}

int main() {
    Arrays arrays;
    for (uint32_t **array : {&arrays.in, &arrays.out, &arrays.index}) {
        require(cudaMalloc(array, BYTES));
        require(cudaMemset(*array, 1, BYTES));
    }
    printf("GB/s, transposed / plain\n\n| Words | Records to columns | Columns to records | Gather | Scatter |\n");
    printf("|---|---|---|---|---|\n");
    print_rows<2, 3, 4, 5, 7, 8, 12, 16>(arrays);
}
