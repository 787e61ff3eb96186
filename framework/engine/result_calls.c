/* The calls for consumers: parts, resuming and end-of-job results. */
#include "engine/context.h"

#include <calopipe/real_sum.h>
#include <string.h>

void cp_align_batches(cp_context *context, uint64_t events) {
    if (allowed(context, IN_CONFIGURE, __func__))
        context->module->alignment = events;
}

void cp_resume_after(cp_context *context, uint64_t events) {
    context->module->resumes = allowed(context, IN_CONFIGURE | IN_SETUP, __func__);
    context->module->resume_after = events;
}

static const char *const *keep_attributes(cp_context *context, const char *const *attributes) {
    size_t count = 0;
    while (attributes && attributes[count])
        count++;
    const char **copy = cp_alloc(context, count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = keep_text(context, attributes[i]);
    return copy;
}

/* A module's results stand together, at the end so far. */
static bool is_declared(const job_chain *chain, const char *name) {
    const size_t section = strcspn(name, "/") + 1;
    for (uint32_t i = chain->result_count; i-- > 0 && strncmp(chain->results[i]->name, name, section) == 0;)
        if (strcmp(chain->results[i]->name, name) == 0)
            return true;
    return false;
}

int64_t *cp_declare_result(cp_context *context, const cp_result *result) {
    job_chain *chain = context->module->chain;
    uint64_t count = 1;
    bool possible = result->name && result->rank <= CP_LENGTH(result->shape);
    for (uint32_t i = 0; possible && i < result->rank; i++)
        possible = !__builtin_mul_overflow(count, result->shape[i], &count);
    if (possible && cp_has_real_sums(result->attributes))
        possible = result->rank > 0 && result->shape[result->rank - 1] == CP_SUM_WORDS;
    if (allowed(context, IN_CONFIGURE, __func__) && !possible)
        cp_fail(context, "declares a result without a name, or with an impossible shape");
    cp_result *own = context->error->status ? NULL : cp_pool_copy(&chain->pool, result, sizeof *own, context->error);
    if (!own)
        return NULL;
    own->name = cp_pool_print(&chain->pool, context->error, "%s/%s", context->module->name, result->name);
    own->attributes = keep_attributes(context, result->attributes);
    own->counts = cp_alloc(context, count, sizeof(int64_t));
    if (own->name && is_declared(chain, own->name))
        cp_fail(context, "declares the result \"%s\" twice", result->name);
    if (context->error->status ||
        cp_make_room(&chain->results, &chain->result_room, chain->result_count, sizeof(cp_result *), context->error))
        return NULL;
    chain->results[chain->result_count++] = own;
    context->module->has_results = true;
    return own->counts;
}

const cp_result *cp_get_result(cp_context *context, uint32_t index) {
    const job_chain *chain = context->module->chain;
    return index < chain->result_count ? chain->results[index] : NULL;
}
