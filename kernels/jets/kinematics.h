/* From momenta to the points that distances are measured between. The special cases follow FastJet's conventions. */
#ifndef CP_JETS_KINEMATICS_H
#define CP_JETS_KINEMATICS_H

#include "jets/state.h"

#define BEAM_RAPIDITY 1e5       /* plus |pz|, for a massless particle along the beam */
#define LEAST_PT_SQUARED 1e-200 /* so that a particle without pt still has a nearest neighbour */

CP_INLINE double pt_squared(momentum p) {
    return p.px * p.px + p.py * p.py;
}

CP_INLINE double transverse_mass_squared(momentum p) {
    return (p.energy + p.pz) * (p.energy - p.pz);
}

/* A mass whose square is negative counts as 0. */
CP_INLINE double rapidity_of(momentum p) {
    const double across = cp_max(transverse_mass_squared(p), pt_squared(p)), along = p.energy + cp_abs(p.pz);
    const double size = across > 0 ? -0.5 * cp_log(across / (along * along)) : BEAM_RAPIDITY + cp_abs(p.pz);
    return p.pz < 0 ? -size : size;
}

CP_INLINE double azimuth_of(double px, double py) {
    return px == 0 && py == 0 ? 0 : cp_atan2(py, px);
}

CP_INLINE double weight_of(uint32_t algorithm, double pt2) {
    pt2 = cp_max(pt2, LEAST_PT_SQUARED);
    return algorithm == KT ? pt2 : algorithm == CAMBRIDGE ? 1 : 1 / pt2;
}

CP_INLINE point point_in_plane(uint32_t algorithm, momentum p) {
    const point at = {rapidity_of(p), azimuth_of(p.px, p.py), 0, weight_of(algorithm, pt_squared(p))};
    return at;
}

/* A particle at rest points along z. */
CP_INLINE point point_on_sphere(momentum p) {
    const double size = cp_sqrt(pt_squared(p) + p.pz * p.pz), scale = size > 0 ? 1 / size : 0;
    const point at = {p.px * scale, p.py * scale, size > 0 ? p.pz * scale : 1, p.energy * p.energy};
    return at;
}

/* The square of delta R; or on the sphere that of the chord, which is 2 (1 - cos(angle)). */
CP_INLINE double separation(bool on_sphere, point a, point b) {
    const double x = a.x - b.x, y = cp_abs(a.y - b.y);
    if (on_sphere)
        return x * x + y * y + (a.z - b.z) * (a.z - b.z);
    const double around = cp_min(y, 2 * CP_PI - y);
    return x * x + around * around;
}

#endif
