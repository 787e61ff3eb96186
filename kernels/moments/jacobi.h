/* The eigenvalues and eigenvectors of a symmetric 3 x 3 matrix. */
#ifndef CP_MOMENTS_JACOBI_H
#define CP_MOMENTS_JACOBI_H

#include <calopipe/math.h>
#include <calopipe/team.h>

/* Jacobi's method converges quadratically, and a 3 x 3 matrix is diagonal to rounding after this many sweeps. A fixed
 * number lets the CPU take several clusters at once. */
enum { AXIS_SWEEPS = 5 };
#ifdef __CUDACC__
#define AXIS_UNROLL _Pragma("unroll 1")
#else
#define AXIS_UNROLL CP_UNROLL
#endif

/* Rotates in the plane of p and q, so that their element `pq` becomes 0. `rp` and `rq` are their elements with the
 * third axis, and `p` and `q` the eigenvectors so far. */
CP_DEVICE void axis_rotate(double *pp, double *qq, double *pq, double *rp, double *rq, double p[3], double q[3]) {
    const double off = cp_abs(*pq) > 1e-40 ? *pq : 0; /* denormal numbers are slow */
    const double half = (*qq - *pp) / 2, sign = half < 0 ? -1 : 1;
    const double radius = cp_sqrt(half * half + off * off), lean = cp_abs(half) + radius;
    const double scale = 1 / cp_sqrt(cp_max(2 * radius * lean, 1e-200));
    const double cosine = off != 0 ? lean * scale : 1, sine = sign * off * scale,
                 shift = sign * (radius - cp_abs(half));
    const double old_rp = *rp, old_rq = *rq;
    *pp -= shift;
    *qq += shift;
    *pq = 0;
    *rp = cosine * old_rp - sine * old_rq;
    *rq = sine * old_rp + cosine * old_rq;
    CP_UNROLL
    for (uint32_t k = 0; k < 3; k++) {
        const double old_p = p[k], old_q = q[k];
        p[k] = cosine * old_p - sine * old_q;
        q[k] = sine * old_p + cosine * old_q;
    }
}

/* The matrix is xx, yy, zz, xy, xz and yz. The vectors u, v and w belong to the three values, in no order. */
CP_DEVICE void axis_eigenvectors(const double matrix[6], double values[3], double u[3], double v[3], double w[3]) {
    double xx = matrix[0], yy = matrix[1], zz = matrix[2], xy = matrix[3], xz = matrix[4], yz = matrix[5];
    u[0] = v[1] = w[2] = 1;
    u[1] = u[2] = v[0] = v[2] = w[0] = w[1] = 0;
    AXIS_UNROLL
    for (uint32_t sweep = 0; sweep < AXIS_SWEEPS; sweep++) {
        axis_rotate(&xx, &yy, &xy, &xz, &yz, u, v);
        axis_rotate(&xx, &zz, &xz, &xy, &yz, u, w);
        axis_rotate(&yy, &zz, &yz, &xy, &xz, v, w);
    }
    values[0] = xx;
    values[1] = yy;
    values[2] = zz;
}

#endif
