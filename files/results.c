/* Writes a job's results, and adds up those of several files.
 *
 * A result of real sums is two datasets: NAME has the values, and NAME_exact the integers that add up. */
#include "files/results.h"

#include <calopipe/event_file.h>
#include <calopipe/real_sum.h>

#include <stdlib.h>
#include <string.h>

#define EXACT "_exact"

static uint64_t count_numbers(const cp_result *result) {
    uint64_t count = 1;
    for (uint32_t i = 0; i < result->rank; i++)
        count *= result->shape[i];
    return count;
}

static void write_real_sums(cp_draft *draft, const char *name, const cp_result *result, cp_host_pool *pool,
                            cp_error *error) {
    const uint64_t count = count_numbers(result) / CP_SUM_WORDS;
    const char *exact = cp_pool_print(pool, error, "%s" EXACT, name);
    double *values = cp_pool_alloc(pool, count, sizeof *values, error);
    for (uint64_t i = 0; values && i < count; i++)
        values[i] = cp_real_value((const cp_real_sum *)result->counts + i);
    cp_write_array(draft, name, CP_F64, result->rank - 1, result->shape, "", values, error);
    cp_write_array(draft, exact, CP_I64, result->rank, result->shape, "", result->counts, error);
}

int cp_write_result(cp_draft *draft, const cp_result *result, cp_error *error) {
    cp_host_pool pool = {0};
    const char *name = cp_pool_print(&pool, error, "results/%s", result->name);
    if (name && cp_has_real_sums(result->attributes))
        write_real_sums(draft, name, result, &pool, error);
    else
        cp_write_array(draft, name, CP_I64, result->rank, result->shape, "", result->counts, error);
    cp_write_number_attribute(draft, name, "scale", CP_F64, &result->scale, error);
    for (const char *const *pair = result->attributes; pair && *pair; pair += 2)
        if (strcmp(pair[0], "scale") != 0)
            cp_write_attribute(draft, name, pair[0], pair[1], error);
    cp_pool_free(&pool);
    return error->status;
}

/* The dataset with a result's integers. */
static const cp_dataset *find_counts(cp_file *file, const cp_result *result, cp_error *error) {
    const char *suffix = cp_has_real_sums(result->attributes) ? EXACT : "";
    return cp_file_dataset(file, file_print(file, error, "results/%s%s", result->name, suffix), error);
}

static bool is_exact_form(cp_file *file, const char *name, cp_error *error) {
    const size_t length = strlen(name), suffix = strlen(EXACT);
    if (length <= suffix || strcmp(name + length - suffix, EXACT) != 0)
        return false;
    const char *values = file_print(file, error, "%.*s", (int)(length - suffix), name);
    return cp_file_entry(file, values, error) && cp_file_attribute(file, values, CP_REAL_SUMS, error);
}

cp_result *results_like(cp_file *file, cp_error *error) {
    const cp_dataset *const *stored = cp_file_datasets(file, "results", error);
    size_t count = 0;
    while (stored && stored[count])
        count++;
    cp_result *results = cp_file_alloc(file, count + 1, sizeof *results, error), *next = results;
    for (size_t i = 0; results && i < count && !error->status; i++) {
        const char *name = stored[i]->name, *scale = cp_file_attribute(file, name, "scale", error);
        if (is_exact_form(file, name, error))
            continue;
        *next = (cp_result){name + strlen("results/"), .scale = scale ? strtod(scale, NULL) : 1,
                            .attributes = cp_file_attributes(file, name, error)};
        const cp_dataset *counts = find_counts(file, next, error);
        if (!counts)
            break;
        if (cp_has_real_sums(next->attributes) && (!counts->rank || counts->shape[counts->rank - 1] != CP_SUM_WORDS))
            cp_file_fail(file, error, "/%s must have %d numbers for each sum", counts->name, CP_SUM_WORDS);
        next->rank = counts->rank;
        memcpy(next->shape, counts->shape, sizeof next->shape);
        next++;
    }
    return error->status ? NULL : results;
}

static bool add_counts(cp_result *sum, const int64_t *counts) {
    const uint64_t count = count_numbers(sum);
    const bool real = cp_has_real_sums(sum->attributes);
    bool fits = true;
    for (uint64_t i = 0; real && i < count / CP_SUM_WORDS; i++)
        fits &= cp_real_join((cp_real_sum *)sum->counts + i, (const cp_real_sum *)counts + i, 1);
    for (uint64_t i = 0; !real && i < count; i++)
        fits &= !__builtin_add_overflow(sum->counts[i], counts[i], &sum->counts[i]);
    return fits;
}

int results_add(cp_result *sums, cp_file *first, cp_file *file, cp_error *error) {
    for (cp_result *sum = sums; sum->name && !error->status; sum++) {
        const cp_dataset *own = find_counts(file, sum, error);
        if (own && (own->rank != sum->rank || memcmp(own->shape, sum->shape, sizeof own->shape) != 0))
            cp_file_fail(file, error, "/%s has another shape than in %s", own->name, first->path);
        const int64_t *counts = cp_dataset_load(own, CP_I64, "", error);
        if (counts && !sum->counts)
            sum->counts = cp_file_alloc(first, count_numbers(sum), sizeof *counts, error);
        if (counts && sum->counts && !add_counts(sum, counts))
            cp_file_fail(file, error, "a sum in /results/%s does not fit in 64 bits", sum->name);
    }
    return error->status;
}
