/* The noise of a hit: a conditions table by cell and gain, or the two-Gaussian model. */
#ifndef CP_TOPO_NOISE_H
#define CP_TOPO_NOISE_H

#include <calopipe/gain_table.h>
#include <calopipe/math.h>

/* Row 0 of the `errors` of a module that uses cp_noise_of. */
#define CP_NOISE_ERROR "a hit has gain {}, for which the conditions have no noise"

typedef struct cp_noise {
    cp_gain_table sigma;
    cp_gain_table sigma1, sigma2, ratio, pileup; /* only with two-Gaussian samplings */
    const uint8_t *sampling;
    cp_samplings two_gaussian;
    bool plain; /* cp_gain_value of `sigma` is all there is to it */
} cp_noise;

/* The significance that a single Gaussian would need for the same tail probability. */
CP_DEVICE double cp_equivalent_significance(double energy, double sigma1, double sigma2, double ratio) {
    if (energy == 0 || (sigma1 == 0 && sigma2 == 0))
        return 0;
    if (sigma1 == 0)
        return energy / sigma2;
    if (sigma2 == 0 || ratio == 0)
        return energy / sigma1;
    const double x1 = energy / sigma1, x2 = energy / sigma2, root2 = 1.4142135623730951;
    if (cp_min(x1, x2) > 7.5)
        return cp_min(x1, x2);
    if (cp_max(x1, x2) < 0.9)
        return cp_max(x1, x2);
    const double inside = sigma1 * cp_erf(x1 / root2) + ratio * sigma2 * cp_erf(x2 / root2);
    return root2 * cp_erfinv(inside / (sigma1 + ratio * sigma2));
}

#ifdef __CUDACC__
#define CP_RARE static __device__ __noinline__ CP_UNUSED
#else
#define CP_RARE static __attribute__((noinline, unused))
#endif

CP_RARE float cp_two_gaussian_noise(float energy, float sigma1, float sigma2, float ratio, float pileup) {
    const float q =
        (float)cp_equivalent_significance((double)cp_absf(energy), (double)sigma1, (double)sigma2, (double)ratio);
    const float electronic = q != 0 ? cp_absf(energy) / q : 0;
    return cp_sqrtf(electronic * electronic + pileup * pileup);
}

CP_DEVICE float cp_noise_of(const cp_noise *noise, cp_event event, uint32_t cell, uint32_t gain, float energy) {
    if (noise->plain)
        return cp_gain_value(noise->sigma, cell, gain);
    if (gain >= noise->sigma.gains) {
        cp_raise(event, 0, gain);
        return 0;
    }
    if (!cp_has_sampling(&noise->two_gaussian, noise->sampling[cell]))
        return cp_gain_value(noise->sigma, cell, gain);
    return cp_two_gaussian_noise(energy, cp_gain_value(noise->sigma1, cell, gain),
                                 cp_gain_value(noise->sigma2, cell, gain), cp_gain_value(noise->ratio, cell, gain),
                                 cp_gain_value(noise->pileup, cell, gain));
}

static const char *const cp_two_gaussian_tables[] = {"noise_sigma1", "noise_sigma2", "noise_ratio", "noise_pileup"};

/* In `configure`: checks that the conditions have what the parameter `two_gaussian_samplings` needs. */
static inline int cp_configure_noise(cp_context *context, const cp_samplings *two_gaussian) {
    for (size_t i = 0; two_gaussian->entries && i < CP_LENGTH(cp_two_gaussian_tables); i++)
        if (!cp_has_conditions(context, cp_two_gaussian_tables[i]))
            return cp_fail_key(context, "two_gaussian_samplings",
                               "two-Gaussian noise needs /cells/%s in the conditions", cp_two_gaussian_tables[i]);
    return CP_OK;
}

/* In `prepare`. */
static inline int cp_prepare_noise(cp_context *context, const cp_samplings *two_gaussian, cp_noise *noise) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    cp_gain_table *const further[] = {&noise->sigma1, &noise->sigma2, &noise->ratio, &noise->pileup};
    if (cp_prepare_gain_table(context, "noise", &noise->sigma) != CP_OK)
        return CP_ERROR;
    for (size_t i = 0; two_gaussian->entries && i < CP_LENGTH(further); i++) {
        if (cp_prepare_gain_table(context, cp_two_gaussian_tables[i], further[i]) != CP_OK)
            return CP_ERROR;
        if (further[i]->gains < noise->sigma.gains)
            noise->sigma.gains = further[i]->gains;
    }
    noise->two_gaussian = *two_gaussian;
    noise->sampling = (const uint8_t *)cp_upload(context, geometry->sampling, geometry->cells);
    noise->plain = !two_gaussian->entries && noise->sigma.gains == CP_GAINS;
    return CP_OK;
}

#endif
