/* Parameters that are one number, or a list with one number for each name in the module's `samplings`. */
#ifndef CALOPIPE_BY_SAMPLING_H
#define CALOPIPE_BY_SAMPLING_H

#include <calopipe/math.h>
#include <calopipe/module.h>
#include <calopipe/tools.h>

enum { CP_MAX_SAMPLINGS = 256 };

/* In `configure`: checks the length of the list under `key`. */
static inline int cp_check_by_sampling(cp_context *context, const char *key, cp_numbers numbers,
                                       const cp_samplings *samplings) {
    if (numbers.count == 1 || numbers.count == samplings->entries)
        return CP_OK;
    return cp_fail_key(context, key,
                       "%s: found %u values, expected one, or one for each of the %u names in \"samplings\"", key,
                       numbers.count, samplings->entries);
}

/* Whether the samplings differ in their values. */
static inline bool cp_varies_by_sampling(cp_numbers numbers) {
    bool varies = false;
    for (uint32_t i = 1; i < numbers.count; i++)
        varies |= numbers.value[i] != numbers.value[0];
    return varies;
}

/* The value for one sampling, or NaN if that is not in the set. */
static inline float cp_by_sampling(cp_numbers numbers, const cp_samplings *samplings, uint32_t sampling) {
    if (!cp_has_sampling(samplings, sampling))
        return CP_NANF;
    return (float)numbers.value[numbers.count == 1 ? 0 : samplings->entry[sampling]];
}

/* Stands for those values of all samplings in a key of cp_share. */
static inline uint64_t cp_digest_by_sampling(cp_numbers numbers, const cp_samplings *samplings) {
    float values[CP_MAX_SAMPLINGS];
    for (uint32_t sampling = 0; sampling < CP_MAX_SAMPLINGS; sampling++)
        values[sampling] = cp_by_sampling(numbers, samplings, sampling);
    return cp_digest(0, values, sizeof values);
}

/* In `setup`: the values as an array that kernels index by sampling. A sampling outside the set has NaN, which no
 * energy reaches as a threshold. NULL on failure. */
static inline const float *cp_upload_by_sampling(cp_context *context, cp_numbers numbers,
                                                 const cp_samplings *samplings) {
    float *values = (float *)cp_alloc(context, CP_MAX_SAMPLINGS, sizeof *values);
    for (uint32_t sampling = 0; values && sampling < CP_MAX_SAMPLINGS; sampling++)
        values[sampling] =
            cp_has_sampling(samplings, sampling) ? cp_by_sampling(numbers, samplings, sampling) : CP_NANF;
    return (const float *)cp_upload(context, values, CP_MAX_SAMPLINGS * sizeof *values);
}

#endif
