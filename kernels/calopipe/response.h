/* What modules that model the readout share: their hits, a factor for each sampling, and the noise of a cell. */
#ifndef CALOPIPE_RESPONSE_H
#define CALOPIPE_RESPONSE_H

#include <calopipe/by_sampling.h>

/* Hits with nothing but an energy. */
#define CP_READOUT_COLUMNS(X)                                                                \
    X(uint64_t, id, 1, CP_OPTIONAL, "", "the detector's identifier; absent in full readout") \
    X(float, energy, 1, 0, "MeV", "may be negative")
CP_TABLE(cp_readout, CP_READOUT_COLUMNS)

/* The factor that a list by sampling gives one of them, or 1 for a sampling that is not named. */
static inline double cp_sampling_factor(cp_numbers numbers, const cp_samplings *samplings, uint32_t sampling) {
    return cp_has_sampling(samplings, sampling) ? (double)cp_by_sampling(numbers, samplings, sampling) : 1;
}

/* In `configure`: checks that the job has the noise that the parameter `noise` asks for. */
static inline int cp_check_noise(cp_context *context) {
    if (cp_has_conditions(context, "noise"))
        return CP_OK;
    return cp_fail_key(context, "noise",
                       "noise needs job.conditions with the table /cells/noise; or set noise = false");
}

/* In `prepare`: each cell's noise at gain 0, and 0 where that is not finite and positive. NULL on failure. */
static inline const float *cp_readout_noise(cp_context *context) {
    cp_conditions table;
    if (cp_get_conditions(context, "noise", CP_F32, &table) != CP_OK)
        return NULL;
    float *noise = (float *)cp_alloc(context, table.rows, sizeof *noise);
    for (size_t cell = 0; noise && cell < table.rows; cell++) {
        const float sigma = ((const float *)table.data)[cell * table.width];
        noise[cell] = sigma > 0 && cp_finitef(sigma) ? sigma : 0;
    }
    return noise;
}

#endif
