#include "suite.h"
#include <calopipe/random.h>
#include <pf/movement.h>

static pf_point point_at(double eta, double phi, double radius) {
    const pf_point point = {radius * cp_cos(phi), radius * cp_sin(phi), radius * cp_sinh(eta)};
    return point;
}

/* Steps of 0.5 to 1.5 tolerances, in all directions, with tolerances from 1e-16 to 3. */
static void bounds_agree_with_the_angles(void) {
    enum { STEPS = 200000 };
    const cp_random random = {1, 2, 3, 4};
    uint32_t wrong = 0, usual[PF_MOVED + 1] = {0};
    for (uint32_t i = 0; i < STEPS; i++) {
        double u[8];
        for (uint32_t k = 0; k < 8; k++)
            u[k] = (double)cp_uniform(cp_random_at(random, 2 * i + k / 4).word[k % 4]);
        const double eta = 16 * u[0] - 8, phi = 7 * u[1], tolerance = cp_exp(1 - 38 * u[2]);
        const double step = tolerance * (0.5 + u[3]), heading = 7 * u[4];
        const pf_point from = point_at(eta, phi, 1000);
        const pf_point to = point_at(eta + step * cp_cos(heading), phi + step * cp_sin(heading), 500 + 1000 * u[5]);
        const uint32_t bound = pf_bound_movement(from, to, tolerance);
        wrong += bound == (pf_has_moved(from, to, tolerance) ? PF_STILL : PF_MOVED);
        usual[bound] += tolerance > 1e-9 && tolerance < 0.01;
    }
    CU_ASSERT_EQUAL(wrong, 0);
    CU_ASSERT(usual[PF_STILL] > 2 * usual[PF_UNCLEAR] && usual[PF_MOVED] > 2 * usual[PF_UNCLEAR]);
}

static void opposite_positions_have_moved(void) {
    const pf_point from = {1000, 200, 300}, to = {-1000, -200, -300};
    CU_ASSERT_NOT_EQUAL(pf_bound_movement(from, to, 1e-3), PF_STILL);
}

CP_SUITE("pf_movement", CP_TEST(bounds_agree_with_the_angles), CP_TEST(opposite_positions_have_moved))
