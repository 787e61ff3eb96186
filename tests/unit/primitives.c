/* Sort, scan, sum, set and union-find against plain loops: with one thread, or with four in a build with test teams. */
#include "suite.h"
#include <calopipe/kernel.h>
#include <calopipe/math.h>
#include <calopipe/set.h>
#include <calopipe/sort.h>
#include <calopipe/sum.h>
#include <calopipe/union_find.h>
#include <stdlib.h>
#include <string.h>

/* The counts lie on both sides of the limits at which a primitive changes its method. */
enum { MOST = 1500, SET_BITS = 11 };
static const uint32_t counts[] = {0, 1, 2, 3, 7, 8, 9, 31, 32, 33, 64, 65, 257, MOST};

static uint32_t count, result, values[MOST], others[MOST], out[MOST];
static uint64_t keys[MOST], sorted[MOST], expected[MOST];

typedef void work(const void *unused, cp_event event, cp_team team);

static void run(work *kernel) {
    cp_event_header header = {.failed_launch = CP_NONE};
    cp_extent extent = {0};
    const cp_grid grid = {.extents = &extent, .headers = &header, .events = 1};
#ifdef CP_TEST_THREADS
    cp_test_launch(kernel, NULL, &grid, CP_SHAPE_TEAM);
#else
    kernel(NULL, cp_grid_event(&grid, 0), (cp_team){.size = 1, .count = 1});
#endif
}

#define WORK(name) static void name(CP_UNUSED const void *unused, CP_UNUSED cp_event event, cp_team team)

/* Marsaglia's xorshift. */
static uint64_t draw(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

static int ascending(const void *first, const void *second) {
    const uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

static void expect_sorted_keys(void) {
    memcpy(expected, keys, sizeof keys);
    qsort(expected, count, sizeof *expected, ascending);
}

WORK(sort_in_place) {
    cp_sort(team, keys, sorted, count);
}

static void sorting_and_searching(void) {
    static const uint64_t masks[] = {UINT64_MAX, 0, 7, 0xFF0000FF00000300u};
    for (size_t k = 0; k < CP_LENGTH(masks); k++)
        for (size_t size = 0; size < CP_LENGTH(counts); size++) {
            count = counts[size];
            for (uint32_t i = 0; i < count; i++)
                keys[i] = draw() & masks[k];
            expect_sorted_keys();
            run(sort_in_place);
            CU_ASSERT_EQUAL(memcmp(keys, expected, count * sizeof *keys), 0);
            const uint64_t wanted = draw() & masks[k];
            uint32_t below = 0;
            for (uint32_t i = 0; i < count; i++)
                below += expected[i] < wanted;
            CU_ASSERT_EQUAL(cp_search(expected, count, wanted), below);
        }
}

WORK(sort_few) {
    cp_sort_few(team, keys, sorted, count);
}

WORK(sort_rows) {
    cp_sort_rows(team, keys, sorted, count);
}

/* The rows are distinct, since 7919 and 1511 are primes, and span several of the bitmap's windows. */
static void sorting_distinct_rows(void) {
    work *const sorts[] = {sort_few, sort_rows};
    for (size_t k = 0; k < CP_LENGTH(sorts); k++)
        for (size_t size = 0; size < CP_LENGTH(counts); size++) {
            count = counts[size];
            for (uint32_t i = 0; i < count; i++)
                keys[i] = (uint64_t)(i * 7919 % 1511 * 700) << 32 | (uint32_t)draw();
            expect_sorted_keys();
            run(sorts[k]);
            CU_ASSERT_EQUAL(memcmp(sorted, expected, count * sizeof *keys), 0);
        }
}

WORK(scan_in_place) {
    const uint32_t total = cp_scan(team, out, out, count);
    if (team.rank == team.size - 1)
        result = total;
}

static void prefix_sums(void) {
    for (size_t size = 0; size < CP_LENGTH(counts); size++) {
        count = counts[size];
        for (uint32_t i = 0; i < count; i++)
            out[i] = values[i] = draw() % 1000;
        run(scan_in_place);
        uint32_t sum = 0;
        for (uint32_t i = 0; i < count; sum += values[i++])
            CU_ASSERT_EQUAL(out[i], sum);
        CU_ASSERT_EQUAL(result, sum);
    }
}

static uint8_t keep[MOST];

WORK(compact) {
    const uint32_t kept = cp_compact(team, keep, out, count);
    if (team.rank == team.size - 1)
        result = kept;
}

static void compacting(void) {
    for (size_t size = 0; size < CP_LENGTH(counts); size++) {
        count = counts[size];
        for (uint32_t i = 0; i < count; i++)
            keep[i] = draw() % 3;
        run(compact);
        uint32_t kept = 0;
        for (uint32_t i = 0; i < count; i++)
            if (keep[i])
                CU_ASSERT_EQUAL(out[kept++], i);
        CU_ASSERT_EQUAL(result, kept);
    }
}

static double terms[MOST], totals[2];

WORK(add_terms) {
    double total[2];
    CP_SUM (team, total, sums, i, count) {
        sums[0] += terms[i];
        sums[1] += 1;
    }
    if (team.rank == team.size - 1)
        memcpy(totals, total, sizeof total);
}

/* The terms differ so much in size that another order gives other bits. */
static void sums_have_the_stated_order(void) {
    for (size_t size = 0; size < CP_LENGTH(counts); size++) {
        count = counts[size];
        for (uint32_t i = 0; i < count; i++)
            terms[i] = (double)(int64_t)draw() / (double)(1ull << draw() % 40);
        run(add_terms);
        double sum = 0;
        for (uint32_t first = 0; first < count; first += 32) {
            double lane[8] = {0};
            for (uint32_t i = first; i < count && i < first + 32; i++)
                lane[i % 8] += terms[i];
            sum += ((lane[0] + lane[1]) + (lane[2] + lane[3])) + ((lane[4] + lane[5]) + (lane[6] + lane[7]));
        }
        CU_ASSERT_EQUAL(cp_double_bits(totals[0]), cp_double_bits(sum));
        CU_ASSERT_EQUAL(totals[1], count);
    }
}

static uint32_t set_bits;

/* Lists the set of `values`, after the set has held `others` and been cleared. */
WORK(collect) {
    static uint32_t words[CP_SET_WORDS(SET_BITS)];
    cp_set set = cp_set_open(team, words, set_bits);
    CP_FOR_RANKS (team, i, 5)
        cp_set_add(&set, others[i]);
    cp_set_clear(team, &set);
    CP_FOR_RANKS (team, i, count)
        cp_set_add(&set, values[i]);
    const uint32_t size = cp_set_size(team, &set);
    CP_FOR_RANKS (team, i, size == CP_NONE ? 0 : size)
        keys[i] = cp_set_key(&set, i);
    if (team.rank == 0)
        result = size;
}

static void a_set_has_each_key_once_or_says_that_it_is_full(void) {
    for (set_bits = 5; set_bits <= SET_BITS; set_bits += 3)
        for (size_t size = 0; size < CP_LENGTH(counts); size++) {
            count = counts[size];
            for (uint32_t i = 0; i < 5; i++)
                others[i] = 2 * i + 1;
            for (uint32_t i = 0; i < count; i++)
                keys[i] = values[i] = (uint32_t)(draw() % count) << 20;
            expect_sorted_keys();
            uint32_t distinct = 0;
            for (uint32_t i = 0; i < count; i++)
                if (!distinct || expected[i] != expected[distinct - 1])
                    expected[distinct++] = expected[i];
            run(collect);
            CU_ASSERT_EQUAL_FATAL(result, distinct < 3u << (set_bits - 2) ? distinct : CP_NONE);
            if (result == CP_NONE)
                continue;
            qsort(keys, distinct, sizeof *keys, ascending);
            CU_ASSERT_EQUAL(memcmp(keys, expected, distinct * sizeof *keys), 0);
        }
}

/* An edge joins values[i] and others[i]. */
WORK(unite) {
    CP_FOR_RANKS (team, i, count)
        out[i] = i;
    cp_barrier(team);
    CP_FOR_RANKS (team, i, count * 2 / 3)
        cp_unite(out, values[i], others[i]);
}

static void a_root_is_the_smallest_node_of_its_component(void) {
    for (size_t size = 0; size < CP_LENGTH(counts); size++) {
        count = counts[size];
        for (uint32_t i = 0; i < count; i++) {
            values[i] = draw() % count;
            others[i] = draw() % count;
            expected[i] = i;
        }
        run(unite);
        for (uint32_t edge = 0; edge < count * 2 / 3; edge++) {
            const uint64_t a = expected[values[edge]], b = expected[others[edge]];
            for (uint32_t i = 0; i < count; i++)
                if (expected[i] == a || expected[i] == b)
                    expected[i] = a < b ? a : b;
        }
        for (uint32_t i = 0; i < count; i++) {
            CU_ASSERT_EQUAL(cp_root(out, i), expected[i]);
            CU_ASSERT_EQUAL(cp_find(out, i), expected[i]);
        }
    }
}

CP_SUITE("primitives", CP_TEST(sorting_and_searching), CP_TEST(sorting_distinct_rows), CP_TEST(prefix_sums),
         CP_TEST(compacting), CP_TEST(sums_have_the_stated_order),
         CP_TEST(a_set_has_each_key_once_or_says_that_it_is_full),
         CP_TEST(a_root_is_the_smallest_node_of_its_component))
