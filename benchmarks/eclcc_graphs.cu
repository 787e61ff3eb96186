/* Times the ECL-CC of <calopipe/eclcc.h> on resident adjacency lists, and checks its labels against a serial search.
 *
 * The graphs are symmetric, with ascending lists and without self or repeated edges. A time is the median of 21 runs of
 * all four launches. CONTRIBUTING.md defines the graphs.
 */
#include <calopipe/eclcc.h>

#include <algorithm>
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <vector>

enum { THREADS = 256, RUNS = 21, SIDE = 2048 };
enum graph_kind { GRID, UNIFORM, RMAT, RMAT_PLAIN };
static const uint64_t NO_EDGE = ~0ull;

static __device__ uint64_t splitmix(uint64_t i) {
    uint64_t z = (i + 1) * 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

static __device__ uint2 make_edge(graph_kind kind, uint32_t nodes, uint64_t edge) {
    uint32_t u = 0, v = 0;
    if (kind == GRID) {
        u = edge / 2;
        v = edge % 2 ? (u + SIDE < nodes ? u + SIDE : u) : ((u + 1) % SIDE ? u + 1 : u);
        return make_uint2(u, v);
    }
    if (kind == UNIFORM)
        return make_uint2(splitmix(2 * edge) % nodes, splitmix(2 * edge + 1) % nodes);
    for (uint32_t level = 0; level < 21; level++) {
        const uint32_t r = splitmix(21 * edge + level) % 100;
        u = 2 * u + (r >= 76);
        v = 2 * v + ((r >= 57 && r < 76) || r >= 95);
    }
    if (kind == RMAT_PLAIN)
        return make_uint2(u, v);
    return make_uint2((1664525 * u + 1013904223) % nodes, (1664525 * v + 1013904223) % nodes);
}

static __global__ void make_keys(graph_kind kind, uint32_t nodes, uint64_t *keys) {
    const uint64_t edge = blockIdx.x * THREADS + threadIdx.x;
    const uint2 ends = make_edge(kind, nodes, edge);
    keys[2 * edge] = ends.x == ends.y ? NO_EDGE : (uint64_t)ends.x << 32 | ends.y;
    keys[2 * edge + 1] = ends.x == ends.y ? NO_EDGE : (uint64_t)ends.y << 32 | ends.x;
}

struct adjacency {
    std::vector<uint32_t> offsets, targets;
};

static adjacency make_graph(graph_kind kind, uint32_t nodes, uint32_t edges) {
    thrust::device_vector<uint64_t> keys(2 * edges);
    make_keys<<<edges / THREADS, THREADS>>>(kind, nodes, keys.data().get());
    thrust::sort(keys.begin(), keys.end());
    std::vector<uint64_t> sorted(keys.size());
    thrust::copy(keys.begin(), keys.end(), sorted.begin());
    sorted.erase(std::unique(sorted.begin(), std::lower_bound(sorted.begin(), sorted.end(), NO_EDGE)), sorted.end());
    adjacency lists = {std::vector<uint32_t>(nodes + 1), std::vector<uint32_t>(sorted.begin(), sorted.end())};
    for (const uint64_t key : sorted)
        lists.offsets[(key >> 32) + 1]++;
    for (uint32_t node = 0; node < nodes; node++)
        lists.offsets[node + 1] += lists.offsets[node];
    return lists;
}

static std::vector<uint32_t> serial_labels(const adjacency &lists, uint32_t *components) {
    std::vector<uint32_t> labels(lists.offsets.size() - 1, CP_NONE), found;
    for (uint32_t first = 0; first < labels.size(); first++) {
        if (labels[first] != CP_NONE)
            continue;
        ++*components;
        labels[first] = first;
        found.assign(1, first);
        for (size_t i = 0; i < found.size(); i++)
            for (uint32_t edge = lists.offsets[found[i]]; edge < lists.offsets[found[i] + 1]; edge++)
                if (labels[lists.targets[edge]] == CP_NONE) {
                    labels[lists.targets[edge]] = first;
                    found.push_back(lists.targets[edge]);
                }
    }
    return labels;
}

template <int STEP> static __global__ __launch_bounds__(THREADS, 8) void step(cp_graph graph, cp_eclcc work) {
    const cp_team team = {threadIdx.x, THREADS, blockIdx.x, gridDim.x};
    graph.of_cells = false; /* a constant, as in the module */
    if (STEP == 0 && cp_once(team))
        work.queued[0] = work.queued[1] = 0;
    if (STEP == 0)
        cp_eclcc_start(team, &graph, work);
    if (STEP == 1)
        cp_eclcc_hook(team, &graph, work);
    if (STEP == 2)
        cp_eclcc_hook_queued(team, &graph, work);
    if (STEP == 3)
        cp_eclcc_flatten(team, graph.nodes, work.parent);
}

static float median_milliseconds(cp_graph graph, cp_eclcc work) {
    int processors = 0;
    cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
    const uint32_t blocks = 8 * processors;
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    float times[RUNS];
    for (float &time : times) {
        cudaEventRecord(start);
        step<0><<<blocks, THREADS>>>(graph, work);
        step<1><<<blocks, THREADS>>>(graph, work);
        step<2><<<4 * blocks, THREADS>>>(graph, work); /* the queued lists differ widely in length */
        step<3><<<blocks, THREADS>>>(graph, work);
        cudaEventRecord(stop);
        cudaEventSynchronize(stop);
        cudaEventElapsedTime(&time, start, stop);
    }
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    std::sort(times, times + RUNS);
    return times[RUNS / 2];
}

/* Prints one row of the table, and returns whether the labels are right. */
static bool measure(const char *name, graph_kind kind, uint32_t nodes, uint32_t edges) {
    const adjacency lists = make_graph(kind, nodes, edges);
    thrust::device_vector<uint32_t> offsets(lists.offsets), targets(lists.targets);
    thrust::device_vector<uint32_t> parent(nodes), queue(nodes), queued(2);
    cp_graph graph = {};
    graph.nodes = nodes;
    graph.begin = offsets.data().get();
    graph.end = graph.begin + 1;
    graph.target = targets.data().get();
    const float time = median_milliseconds(graph, {parent.data().get(), queue.data().get(), queued.data().get()});

    std::vector<uint32_t> labels(nodes);
    thrust::copy(parent.begin(), parent.end(), labels.begin());
    uint32_t components = 0;
    const bool right = labels == serial_labels(lists, &components);
    printf("%-24s %8u %10zu %10u %7.3f %s\n", name, nodes, lists.targets.size(), components, (double)time,
           right ? "right" : "WRONG");
    return right;
}

int main() {
    printf("%-24s %8s %10s %10s %7s %s\n", "graph", "nodes", "edges", "components", "ms", "labels");
    bool right = measure("grid", GRID, SIDE * SIDE, 2 * SIDE * SIDE);
    right &= measure("uniform", UNIFORM, 1u << 22, 1u << 24);
    right &= measure("R-MAT", RMAT, 1u << 21, 1u << 25);
    right &= measure("R-MAT, not renumbered", RMAT_PLAIN, 1u << 21, 1u << 25);
    return right ? 0 : 1;
}
