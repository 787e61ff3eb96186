#include "suite.h"
#include <calopipe/random.h>
#include <math.h>

/* The known answers that the authors of Philox publish. */
static void known_answers(void) {
    static const uint32_t cases[][10] = {{0, 0, 0, 0, 0, 0, 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
                                         {~0u, ~0u, ~0u, ~0u, ~0u, ~0u, 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
                                         {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0,
                                          0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}};
    for (size_t i = 0; i < CP_LENGTH(cases); i++) {
        const uint32_t *row = cases[i];
        const cp_random random = {row[4], row[5], row[1], (uint64_t)row[3] << 32 | row[2]};
        CU_ASSERT_EQUAL(memcmp(cp_random_at(random, row[0]).word, row + 6, sizeof(cp_random_block)), 0);
    }
}

static void extreme_words(void) {
    CU_ASSERT(cp_uniform(0) > 0 && cp_uniform(~0u) < 1);
    CU_ASSERT_DOUBLE_EQUAL(cp_normal_pair(0, 0).x, sqrt(64 * log(2)), 1e-5);
    CU_ASSERT_DOUBLE_EQUAL(cp_normal_pair(~0u, ~0u).y, 0, 1e-3);
}

/* Evenly spaced words give evenly spaced angles. */
static void circle_is_even(void) {
    enum { SECTORS = 64, EACH = 64 };
    int counts[SECTORS] = {0};
    for (uint32_t i = 0; i < SECTORS * EACH; i++) {
        const cp_pair point = cp_on_circle(i << 20 | 1u << 19);
        CU_ASSERT_DOUBLE_EQUAL(hypotf(point.x, point.y), 1, 2e-7);
        counts[(int)((atan2((double)point.y, (double)point.x) + CP_PI) / (2 * CP_PI) * SECTORS)]++;
    }
    for (int sector = 0; sector < SECTORS; sector++)
        CU_ASSERT_EQUAL(counts[sector], EACH);
}

static void normals_are_normal(void) {
    enum { BLOCKS = 250000, CUTS = 9 };
    const cp_random random = {1, 2, 3, 4};
    double below[CUTS] = {0}, products[4] = {0};
    for (uint32_t i = 0; i < BLOCKS; i++) {
        float normal[4];
        cp_four_normals(random, i, normal);
        for (int k = 0; k < 4; k++) {
            products[k] += (double)(normal[0] * normal[k]);
            for (int cut = 0; cut < CUTS; cut++)
                below[cut] += normal[k] < (float)(cut - 4);
        }
    }
    for (int cut = 0; cut < CUTS; cut++) {
        const double share = erfc((4 - cut) / sqrt(2)) / 2, draws = 4.0 * BLOCKS;
        CU_ASSERT_DOUBLE_EQUAL(below[cut], share * draws, 4 * sqrt(draws * share * (1 - share)));
    }
    for (int k = 0; k < 4; k++)
        CU_ASSERT_DOUBLE_EQUAL(products[k] / BLOCKS, k == 0, 4 * sqrt(2.0 / BLOCKS));
}

CP_SUITE("random", CP_TEST(known_answers), CP_TEST(extreme_words), CP_TEST(circle_is_even), CP_TEST(normals_are_normal))
