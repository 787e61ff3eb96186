/* Maths that gives the same bits on every back end.
 *
 * It uses only + - * /, square roots and bit operations, which round alike everywhere once contraction is off. Results
 * are within a few units in the last place. Zeros and infinities give what C's functions give, and a result that is
 * not a number is always CP_NAN. Names that end in f work in single precision.
 */
#ifndef CALOPIPE_MATH_H
#define CALOPIPE_MATH_H

#include <calopipe/base.h>
#include <calopipe/series.h>
#include <string.h>

CP_REQUIRE_EXACT_MATH

#define CP_PI 0x1.921fb54442d18p+1
#define CP_PI_REST 0x1.1a62633145c07p-53 /* pi - CP_PI */
#define CP_INFINITY cp_bits_double(0x7FF0000000000000u)
#define CP_INFINITYF cp_bits_float(0x7F800000u)
#define CP_NAN cp_bits_double(0x7FF8000000000000u)
#define CP_NANF cp_bits_float(0x7FC00000u)

/* log(2) in two parts. The first is short, so that its product with an exponent is exact. */
#define CP_LN2 0x1.62e42feep-1
#define CP_LN2_REST 0x1.a39ef35793c76p-33
#define CP_LN2F 0x1.62ep-1f
#define CP_LN2_RESTF 0x1.0bfbe8p-15f

/* Adding one of these rounds a small number to an integer, which is then in the low bits of the sum. */
#define CP_ROUNDER 0x1.8p52
#define CP_ROUNDERF 0x1.8p23f

#if defined(__CUDA_ARCH__)
#define CP_UNROLL_SERIES _Pragma("unroll")
#elif defined(__CUDACC__)
#define CP_UNROLL_SERIES
#else
#define CP_UNROLL_SERIES _Pragma("GCC unroll 16")
#endif

/* For double, and with the suffix f for float: cp_abs, cp_copysign, cp_finite, cp_sqrt, cp_min and cp_max. The last two
 * give their second argument if the two are equal or either is NaN. cp_double_bits and cp_float_bits give a number's
 * bits, and cp_bits_double and cp_bits_float the number again. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_MATH_BASICS(f, real, word, SUFFIX)                        \
    CP_INLINE word cp_##real##_bits(real x) {                        \
        word bits;                                                   \
        memcpy(&bits, &x, sizeof bits);                              \
        return bits;                                                 \
    }                                                                \
    CP_INLINE real cp_bits_##real(word bits) {                       \
        real x;                                                      \
        memcpy(&x, &bits, sizeof x);                                 \
        return x;                                                    \
    }                                                                \
    CP_INLINE real cp_abs##f(real x) {                               \
        return __builtin_fabs##f(x);                                 \
    }                                                                \
    CP_INLINE real cp_copysign##f(real size, real sign) {            \
        return __builtin_copysign##f(size, sign);                    \
    }                                                                \
    CP_INLINE bool cp_finite##f(real x) {                            \
        return cp_abs##f(x) < CP_INFINITY##SUFFIX;                   \
    }                                                                \
    CP_INLINE real cp_sqrt##f(real x) {                              \
        return x >= 0 ? __builtin_sqrt##f(x) : CP_NAN##SUFFIX;       \
    }                                                                \
    CP_INLINE real cp_min##f(real a, real b) {                       \
        return a < b ? a : b;                                        \
    }                                                                \
    CP_INLINE real cp_max##f(real a, real b) {                       \
        return a > b ? a : b;                                        \
    }                                                                \
    /* Odd and even powers are two chains, which run side by side */ \
    CP_INLINE real cp_series##f(real t, const real *c, size_t n) {   \
        const real square = t * t;                                   \
        real first = c[0], second = c[1];                            \
        CP_UNROLL_SERIES                                             \
        for (size_t i = 2; i + 1 < n; i += 2) {                      \
            first = first * square + c[i];                           \
            second = second * square + c[i + 1];                     \
        }                                                            \
        if (n % 2)                                                   \
            return first * square + second * t + c[n - 1];           \
        return first * t + second;                                   \
    }
CP_MATH_BASICS(, double, uint64_t, )
CP_MATH_BASICS(f, float, uint32_t, F)
/* NOLINTEND(bugprone-macro-parentheses) */

/* An integer that orders as the floats do. -0 and +0 give the same. */
CP_INLINE uint32_t cp_order_key(float x) {
    const uint32_t bits = cp_float_bits(x);
    return bits >> 31 ? 0u - bits : bits | 0x80000000u;
}

/* exp(x + rest) * 2^shift, for a tiny `rest` and a shift of 0 or -1. */
CP_INLINE double cp_exp_scaled(double x, double rest, int64_t shift) {
    static const double c[] = {CP_SERIES_EXP};
    const double held = cp_min(cp_max(x, -750), 750);
    const double rounded = held * 0x1.71547652b82fep+0 + CP_ROUNDER, k = rounded - CP_ROUNDER;
    const double r = (held - k * CP_LN2) + (rest - k * CP_LN2_REST);
    const double mantissa = 1 + (r + r * r * cp_series(r, c, CP_LENGTH(c)));
    /* 2^k may be no double, so it is applied in halves */
    const uint64_t both = cp_double_bits(rounded) - cp_double_bits(CP_ROUNDER) + (uint64_t)(2046 + shift);
    const double result = mantissa * cp_bits_double(both / 2 << 52) * cp_bits_double((both - both / 2) << 52);
    return x <= CP_INFINITY ? result : CP_NAN;
}

CP_INLINE double cp_exp(double x) {
    return cp_exp_scaled(x, 0, 0);
}

/* cp_expf for -87 <= x <= 88 only. It has no branch, so loops over it vectorise. */
CP_INLINE float cp_exp_normalf(float x) {
    static const float c[] = {CP_SERIES_EXP_F};
    const float rounded = x * 0x1.715476p+0f + CP_ROUNDERF, k = rounded - CP_ROUNDERF;
    const float r = (x - k * CP_LN2F) - k * CP_LN2_RESTF;
    const float mantissa = 1 + (r + r * r * cp_seriesf(r, c, CP_LENGTH(c)));
    return cp_bits_float(cp_float_bits(mantissa) + (cp_float_bits(rounded) << 23));
}

CP_INLINE float cp_expf(float x) {
    if (x >= -87 && x <= 88)
        return cp_exp_normalf(x);
    return x <= CP_INFINITYF ? (float)cp_exp((double)x) : CP_NANF;
}

CP_INLINE double cp_log(double x) {
    static const double c[] = {CP_SERIES_LOG};
    const uint64_t root_half = 0x3FE6A09E667F3BCDu;
    const bool tiny = x < 0x1p-1022;
    /* x is 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2) */
    const uint64_t bits = cp_double_bits(tiny ? x * 0x1p54 : x) + (cp_double_bits(1) - root_half);
    const double k = (int32_t)(bits >> 52) - (tiny ? 1023 + 54 : 1023);
    const double f = cp_bits_double((bits & 0xFFFFFFFFFFFFFu) + root_half) - 1;
    const double s = f / (2 + f), t = s * s;
    const double result = k * CP_LN2 + (f - (s * (f - t * cp_series(t, c, CP_LENGTH(c))) - k * CP_LN2_REST));
    return x > 0 ? (x < CP_INFINITY ? result : x) : x == 0 ? -CP_INFINITY : CP_NAN;
}

/* cp_logf for positive, finite, normal x only. It has no branch, so loops over it vectorise. */
CP_INLINE float cp_log_normalf(float x) {
    static const float c[] = {CP_SERIES_LOG_F};
    const uint32_t root_half = 0x3F3504F3u, bits = cp_float_bits(x) + (cp_float_bits(1) - root_half);
    const float k = (float)((int32_t)(bits >> 23) - 127), f = cp_bits_float((bits & 0x7FFFFFu) + root_half) - 1;
    const float s = f / (2 + f), t = s * s;
    return k * CP_LN2F + (f - (s * (f - t * cp_seriesf(t, c, CP_LENGTH(c))) - k * CP_LN2_RESTF));
}

CP_INLINE float cp_logf(float x) {
    if (x >= 0x1p-126f && x < CP_INFINITYF)
        return cp_log_normalf(x);
    return x >= 0 ? (float)cp_log((double)x) : CP_NANF;
}

CP_INLINE double cp_cosh(double x) {
    const double half = cp_exp_scaled(cp_abs(x), 0, -1);
    return half > 0 ? half + 0.25 / half : CP_NAN;
}

CP_INLINE double cp_sinh(double x) {
    static const double c[] = {CP_SERIES_SINH};
    const double size = cp_abs(x), t = x * x;
    if (size < 1)
        return cp_copysign(size + size * t * cp_series(t, c, CP_LENGTH(c)), x);
    const double half = cp_exp_scaled(size, 0, -1);
    return half > 0 ? cp_copysign(half - 0.25 / half, x) : CP_NAN;
}

CP_INLINE double cp_asinh(double x) {
    const double size = cp_abs(x), t = x * x;
    if (!(size < 0x1p28))
        return size > 0 ? cp_copysign(cp_log(size) + CP_LN2_REST + CP_LN2, x) : CP_NAN;
    const double excess = size + t / (1 + cp_sqrt(1 + t)), sum = 1 + excess;
    return cp_copysign(cp_log(sum) + (excess - (sum - 1)) / sum, x); /* the second term is what the sum lost */
}

/* The same direction, from -CP_PI to CP_PI. It takes off whole turns of 2 * CP_PI, without rounding. */
CP_INLINE double cp_wrap_phi(double phi) {
    double size = cp_abs(phi);
    if (size <= CP_PI)
        return phi;
    if (!cp_finite(phi))
        return CP_NAN;
    while (size > CP_PI * 2) {
        const uint64_t mantissa = 0xFFFFFFFFFFFFFu;
        const double turns = cp_bits_double((cp_double_bits(size) & ~mantissa) | (cp_double_bits(CP_PI) & mantissa));
        size -= turns <= size ? turns : turns / 2;
    }
    size = size > CP_PI ? size - CP_PI * 2 : size;
    return phi < 0 ? -size : size;
}

/* sin(x + quarters * pi / 2). Beyond a million, the error is that of changing x by half a unit in its last place. */
CP_INLINE double cp_sin_turned(double x, uint32_t quarters) {
    static const double odd[] = {CP_SERIES_SIN}, even[] = {CP_SERIES_COS};
    if (!cp_finite(x))
        return CP_NAN;
    x = cp_abs(x) < 0x1p20 ? x : cp_wrap_phi(x);
    const double rounded = x * (2 / CP_PI) + CP_ROUNDER, k = rounded - CP_ROUNDER;
    const double r = x - k * 0x1.921fb544p+0 - k * 0x1.0b4611a6p-34 - k * 0x1.3198a2e037073p-69, t = r * r;
    quarters += (uint32_t)cp_double_bits(rounded);
    const double value = quarters & 1 ? 1 + t * cp_series(t, even, CP_LENGTH(even))
                                      : cp_copysign(r + r * t * cp_series(t, odd, CP_LENGTH(odd)), r);
    return quarters & 2 ? -value : value;
}

CP_INLINE double cp_sin(double x) {
    return cp_sin_turned(x, 0);
}

CP_INLINE double cp_cos(double x) {
    return cp_sin_turned(x, 1);
}

CP_INLINE double cp_atan2(double y, double x) {
    static const double c[] = {CP_SERIES_ATAN};
    const bool steep = cp_abs(y) > cp_abs(x), left = cp_double_bits(x) >> 63;
    double low = cp_abs(steep ? x : y), high = cp_abs(steep ? y : x);
    if (!(low <= high))
        return CP_NAN;
    if (low > 0x1p1020) { /* keeps the sum below finite */
        high = low < CP_INFINITY ? high / 4 : 1;
        low = low < CP_INFINITY ? low / 4 : 1;
    }
    /* The angle is measured from the nearest axis or diagonal, which is `eighths` of a turn from the x axis */
    const bool diagonal = 2 * low > high;
    const double ratio = (diagonal ? low - high : low) / (diagonal ? low + high : high > 0 ? high : 1);
    const double t = ratio * ratio, angle = ratio + ratio * t * cp_series(t, c, CP_LENGTH(c));
    const double within = diagonal ? 1 : steep ? 2 : 0, eighths = left ? 4 - within : within;
    return cp_copysign(eighths * (CP_PI / 4) + (eighths * (CP_PI_REST / 4) + (steep != left ? -angle : angle)), y);
}

CP_INLINE double cp_acos(double x) {
    return cp_atan2(cp_sqrt((1 - x) * (1 + x)), x);
}

/* erf(x), for |x| <= 1/2. */
CP_INLINE double cp_erf_core(double x) {
    static const double c[] = {CP_SERIES_ERF};
    return x + x * cp_series(x * x, c, CP_LENGTH(c));
}

/* erfc(x), for x >= 1/2. */
CP_INLINE double cp_erfc_tail(double x) {
    static const double c[] = {CP_SERIES_ERFC};
    x = cp_min(x, 27.3);                                                         /* the result is 0 from here on */
    const double head = cp_bits_double(cp_double_bits(x) & 0xFFFFFFFFF8000000u); /* its square is exact */
    const double scaled = cp_series((x - 3) / (x + 3), c, CP_LENGTH(c)) / (x + 0.5);
    return scaled * cp_exp_scaled(-head * head, (head - x) * (head + x), 0);
}

CP_INLINE double cp_erf(double x) {
    const double size = cp_abs(x);
    return size <= 0.5 ? cp_erf_core(x) : size > 0.5 ? cp_copysign(1 - cp_erfc_tail(size), x) : CP_NAN;
}

CP_INLINE double cp_erfc(double x) {
    if (cp_abs(x) <= 0.5)
        return 1 - cp_erf_core(x);
    const double tail = cp_erfc_tail(cp_abs(x));
    return x > 0 ? tail : x < 0 ? 2 - tail : CP_NAN;
}

/* The inverse of cp_erf, for every double from -1 to 1. The change of variable is that of M. Giles, "Approximating the
 * erfinv function". */
CP_INLINE double cp_erfinv(double x) {
    static const double core[] = {CP_SERIES_ERFINV}, tail[] = {CP_SERIES_ERFINV_TAIL}, far[] = {CP_SERIES_ERFINV_FAR};
    if (!(cp_abs(x) < 1))
        return cp_abs(x) == 1 ? x * CP_INFINITY : CP_NAN;
    const double w = -cp_log((1 - x) * (1 + x));
    if (w < 4)
        return x * cp_series(w - 2, core, CP_LENGTH(core));
    const double root = cp_sqrt(w);
    if (root < 3.5)
        return x * cp_series(root - 2.75, tail, CP_LENGTH(tail));
    return x * cp_series(root - 4.75, far, CP_LENGTH(far));
}

#endif
