/* The transposes, with warps of four, two and one threads. */
#ifndef CP_TEST_TEAMS
#define CP_TEST_TEAMS
#endif
#include "suite.h"
#include "transpose_cases.h"
#include <calopipe/kernel.h>

static uint32_t memory[CP_TEST_THREADS][MEMORY_WORDS], wrong;

static void check_all_sizes(const void *lanes, CP_UNUSED cp_event event, cp_team team) {
    const cp_team warp = cp_split(team, *(const uint32_t *)lanes);
    for (uint32_t words = 1; words <= CP_RECORD_WORDS; words++)
        cp_atomic_add(&wrong, check_records(warp, memory[warp.index], words));
}

static uint32_t wrong_words(cp_shape shape, uint32_t lanes) {
    cp_event_header header = {.failed_launch = CP_NONE};
    cp_extent extent = {0};
    const cp_grid grid = {.extents = &extent, .headers = &header, .events = 1};
    wrong = 0;
    cp_test_launch(check_all_sizes, &lanes, &grid, shape);
    return wrong;
}

static void four_lanes(void) {
    CU_ASSERT_EQUAL(wrong_words(CP_SHAPE_TEAM, 32), 0);
}

static void two_lanes(void) {
    CU_ASSERT_EQUAL(wrong_words(CP_SHAPE_WIDE, 32), 0);
}

static void one_lane(void) {
    CU_ASSERT_EQUAL(wrong_words(CP_SHAPE_WIDE, 1), 0);
}

CP_SUITE("transpose", CP_TEST(four_lanes), CP_TEST(two_lanes), CP_TEST(one_lane))
