/* The fit's stopping test: whether a position has moved by more than a tolerance in eta and phi. */
#ifndef CP_PF_MOVEMENT_H
#define CP_PF_MOVEMENT_H

#include <pf/component.h>

/* The test itself. */
CP_DEVICE bool pf_has_moved(pf_point a, pf_point b, double tolerance) {
    const pf_direction from = pf_direction_of(a), to = pf_direction_of(b);
    const double eta = to.eta - from.eta, phi = cp_wrap_phi(to.phi - from.phi);
    return eta * eta + phi * phi > tolerance * tolerance;
}

enum { PF_STILL = 0, PF_UNCLEAR = 1, PF_MOVED = 2 };

/* Nearly always gives the answer of pf_has_moved without any angles. The distance in eta and phi is the angle between
 * the positions, divided by the sine of a polar angle on the way. With a tolerance below 0.01, a step that is short
 * enough changes that sine by less than 1%. The other margins are for rounding. */
CP_DEVICE uint32_t pf_bound_movement(pf_point a, pf_point b, double tolerance) {
    const double x = a.y * b.z - a.z * b.y, y = a.z * b.x - a.x * b.z, z = a.x * b.y - a.y * b.x;
    const double across_a = a.x * a.x + a.y * a.y, size_a = across_a + a.z * a.z;
    const double across_b = b.x * b.x + b.y * b.y, size_b = across_b + b.z * b.z;
    /* These are squared sines, times size_a * size_b */
    const double step = x * x + y * y + z * z, rounding = 1e-26 * size_a * size_b;
    const double widest = a.z * b.z > 0 ? cp_max(across_a * size_b, across_b * size_a) : size_a * size_b;
    const double narrowest = cp_min(across_a * size_b, across_b * size_a);
    if (step > 1.1 * tolerance * tolerance * widest + rounding)
        return PF_MOVED;
    const double short_step = cp_min(tolerance, 0.01);
    const bool same_side = a.x * b.x + a.y * b.y + a.z * b.z > 0;
    return same_side && step + rounding < 0.9 * short_step * short_step * narrowest ? PF_STILL : PF_UNCLEAR;
}

/* Whether any of a component's clusters has moved in the last round. */
CP_DEVICE bool pf_any_moved(cp_team team, const pf_component *component, double tolerance) {
    const pf_seed *seed = component->seed;
    uint32_t found = PF_STILL;
    PF_ROLLED
    CP_FOR_RANKS (team, k, component->seeds)
        if (!(found & PF_MOVED))
            found |= pf_bound_movement(seed[k].position[0], seed[k].position[1], tolerance);
    const uint32_t all = cp_team_or(team, found);
    if (all != PF_UNCLEAR)
        return all & PF_MOVED;
    bool moved = false;
    CP_FOR_RANKS (team, k, found ? component->seeds : 0)
        moved = moved || pf_has_moved(seed[k].position[0], seed[k].position[1], tolerance);
    return cp_team_or(team, moved);
}

#endif
