/* <calopipe/math.h> against the C library's long double functions. */
#include "suite.h"

#include <calopipe/math.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { SAMPLES = 4000 };

typedef struct function {
    double (*ours)(double);
    long double (*exact)(long double);
    double low, high, ulps;
} function;

#define WRAP(name)                       \
    static double our_##name(double x) { \
        return cp_##name(x);             \
    }
WRAP(sqrt)
WRAP(exp)
WRAP(log)
WRAP(cosh)
WRAP(sinh)
WRAP(asinh)
WRAP(sin)
WRAP(cos)
WRAP(acos)
WRAP(erf)
WRAP(erfc)

static const function functions[] = {
    {our_sqrt, sqrtl, 0, 10, 0.501},     {our_exp, expl, -746, 709.7, 1.5},   {our_exp, expl, -1, 1, 1.5},
    {our_log, logl, 0, 3, 1.5},          {our_log, logl, 0, 1e-310, 1.5},     {our_log, logl, 0, 1e308, 1.5},
    {our_cosh, coshl, -3, 3, 2},         {our_cosh, coshl, -710.4, 710.4, 2}, {our_sinh, sinhl, -3, 3, 2},
    {our_sinh, sinhl, -710.4, 710.4, 2}, {our_asinh, asinhl, -3, 3, 2.5},     {our_asinh, asinhl, -1e9, 1e9, 2.5},
    {our_sin, sinl, -7, 7, 2.5},         {our_sin, sinl, -1e6, 1e6, 2.5},     {our_cos, cosl, -7, 7, 2.5},
    {our_cos, cosl, -1e6, 1e6, 2.5},     {our_acos, acosl, -1, 1, 3},         {our_erf, erfl, -6, 6, 3},
    {our_erfc, erfcl, -3, 3, 5},         {our_erfc, erfcl, 3, 28, 5}};

static const double specials[] = {0,    -0.0,    (double)INFINITY, -(double)INFINITY, (double)NAN, -(double)NAN,
                                  1,    -1,      DBL_TRUE_MIN,     -DBL_TRUE_MIN,     1e-200,      800,
                                  -800, DBL_MAX, -DBL_MAX};

static double uniform(double low, double high) {
    static unsigned short state[3] = {1, 2, 3};
    return low + (high - low) * erand48(state);
}

/* Whether a result is within `ulps` of the exact one. Zeros, infinities and NaN must have the right bits. */
static bool agrees(double found, long double exact, double ulps) {
    const double rounded = (double)exact;
    if (isnan(rounded))
        return cp_double_bits(found) == cp_double_bits(CP_NAN);
    if (exact == 0 || isinf(rounded))
        return cp_double_bits(found) == cp_double_bits(rounded);
    return fabsl(found - exact) <= ulps * fmaxl(ldexpl(DBL_EPSILON, ilogbl(exact)), DBL_TRUE_MIN);
}

static bool agrees_float(float found, double exact) {
    const float rounded = (float)exact;
    if (!isfinite(rounded) || exact == 0)
        return cp_float_bits(found) == cp_float_bits(isnan(rounded) ? CP_NANF : rounded);
    return fabs((double)found - exact) <= 1.5 * fmax(ldexp(0x1p-23, ilogb(exact)), 0x1p-149);
}

static void accuracy(void) {
    for (const function *f = functions; f < functions + CP_LENGTH(functions); f++)
        for (int i = 0; i < SAMPLES; i++) {
            const double x = uniform(f->low, f->high);
            CU_ASSERT_FATAL(agrees(f->ours(x), f->exact(x), f->ulps));
        }
}

static void special_values(void) {
    for (const function *f = functions; f < functions + CP_LENGTH(functions); f++)
        for (const double *x = specials; x < specials + CP_LENGTH(specials); x++) {
            const bool no_phase = fabs(*x) == DBL_MAX && (f->ours == our_sin || f->ours == our_cos);
            CU_ASSERT(no_phase ? fabs(f->ours(*x)) <= 1 : agrees(f->ours(*x), f->exact(*x), f->ulps));
        }
}

static void single_precision(void) {
    for (size_t i = 0; i < SAMPLES; i++) {
        const float x = (float)(i < CP_LENGTH(specials) ? specials[i] : uniform(-105, 90));
        const float positive = i < CP_LENGTH(specials) ? x : i % 2 ? expf(x) : (float)uniform(0.5, 2);
        CU_ASSERT_FATAL(agrees_float(cp_expf(x), exp((double)x)));
        CU_ASSERT_FATAL(agrees_float(cp_logf(positive), log((double)positive)));
        CU_ASSERT_FATAL(agrees_float(cp_sqrtf(x), sqrt((double)x)));
        CU_ASSERT_FATAL(cp_finitef(x) == (bool)isfinite(x));
    }
}

static void arc_tangent(void) {
    for (int i = 0; i < SAMPLES; i++) {
        const double y = uniform(-1, 1), x = uniform(-1, 1);
        CU_ASSERT_FATAL(agrees(cp_atan2(y, x), atan2l(y, x), 2));
    }
    for (const double *y = specials; y < specials + CP_LENGTH(specials); y++)
        for (const double *x = specials; x < specials + CP_LENGTH(specials); x++)
            CU_ASSERT(agrees(cp_atan2(*y, *x), atan2l(*y, *x), 2));
}

static void inverse_error_function(void) {
    for (int i = 0; i < SAMPLES; i++) {
        const double x = i % 2 ? uniform(0, 1) : i ? erf(uniform(1, 5.8)) : nextafter(1, 0);
        const long double found = cp_erfinv(x), miss = x < 0.5 ? x - erfl(found) : erfcl(found) - (1 - x);
        CU_ASSERT_FATAL(agrees(cp_erfinv(x), found + miss * expl(found * found) / M_2_SQRTPI, 6)); /* a Newton step */
        CU_ASSERT_FATAL(cp_erfinv(-x) == -cp_erfinv(x));
    }
    CU_ASSERT(agrees(cp_erfinv(-0.0), -0.0, 0));
    CU_ASSERT(cp_erfinv(1) == CP_INFINITY && cp_erfinv(-1) == -CP_INFINITY);
    CU_ASSERT(agrees(cp_erfinv(1.5), CP_NAN, 0) && agrees(cp_erfinv(-CP_NAN), CP_NAN, 0));
}

static void wrapping(void) {
    for (int i = 0; i < SAMPLES; i++) {
        const double phi = ldexp(uniform(-20, 20), i % 2 ? 0 : i % 1000);
        CU_ASSERT_FATAL(cp_wrap_phi(phi) == remainder(phi, 2 * M_PI));
    }
    CU_ASSERT(cp_wrap_phi(CP_PI) == M_PI && cp_wrap_phi(-CP_PI) == -M_PI && cp_wrap_phi(4 * CP_PI) == 0);
    CU_ASSERT(agrees(cp_wrap_phi(CP_INFINITY), CP_NAN, 0));
}

static void ordering(void) {
    const float rising[] = {-INFINITY, -FLT_MAX, -1, -FLT_TRUE_MIN, 0, FLT_TRUE_MIN, 1, FLT_MAX, INFINITY};
    for (size_t i = 1; i < CP_LENGTH(rising); i++) {
        CU_ASSERT(cp_order_key(rising[i - 1]) < cp_order_key(rising[i]));
        CU_ASSERT(cp_minf(rising[i], rising[i - 1]) == rising[i - 1] && cp_maxf(rising[i], rising[i - 1]) == rising[i]);
    }
    CU_ASSERT(cp_order_key(-0.0f) == cp_order_key(0));
    CU_ASSERT(signbit(cp_min(0, -0.0)) && !signbit(cp_max(-0.0, 0)));
}

CP_SUITE("math", CP_TEST(accuracy), CP_TEST(special_values), CP_TEST(single_precision), CP_TEST(arc_tangent),
         CP_TEST(inverse_error_function), CP_TEST(wrapping), CP_TEST(ordering))
