/* The calls for consumers: parts, resuming, end-of-job results and the names of outputs. */
#include "engine/callback.h"
#include "engine/slot.h"

#include <string.h>

void cp_align_batches(cp_context *context, uint64_t events) {
    if (cp_allowed(context, CP_IN_CONFIGURE, __func__))
        context->step->alignment = events;
}

void cp_resume_after(cp_context *context, uint64_t events) {
    context->step->resumes = cp_allowed(context, CP_IN_CONFIGURE | CP_IN_SETUP, __func__);
    context->step->resume_after = events;
}

uint64_t cp_events_before(cp_context *context) {
    return cp_allowed(context, CP_IN_PACK | CP_IN_CONSUME, __func__) ? context->slot->events_before : 0;
}

static const char *const *copy_attributes(cp_context *context, const char *const *attributes) {
    size_t count = 0;
    while (attributes && attributes[count])
        count++;
    const char **copy = cp_alloc(context, count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = cp_pool_print(context->pool, context->error, "%s", attributes[i]);
    return copy;
}

int64_t *cp_declare_result(cp_context *context, const cp_result *result) {
    if (!cp_allowed(context, CP_IN_CONFIGURE, __func__))
        return NULL;
    uint64_t count = 1;
    bool possible = result->name && result->rank <= CP_LENGTH(result->shape);
    for (uint32_t i = 0; possible && i < result->rank; i++)
        possible = !__builtin_mul_overflow(count, result->shape[i], &count);
    if (!possible) {
        cp_fail(context, "declares a result without a name, or with an impossible shape");
        return NULL;
    }
    cp_declared_result *own = cp_alloc(context, 1, sizeof *own), **end = &context->step->job->results;
    if (!own)
        return NULL;
    own->result = *result;
    own->result.name = cp_pool_print(context->pool, context->error, "%s/%s", context->step->name, result->name);
    own->result.attributes = copy_attributes(context, result->attributes);
    own->result.counts = cp_alloc(context, count, sizeof(int64_t));
    for (; *end && !context->error->status; end = &(*end)->next)
        if (strcmp((*end)->result.name, own->result.name) == 0)
            cp_fail(context, "declares the result \"%s\" twice", result->name);
    if (context->error->status)
        return NULL;
    *end = own;
    context->step->has_results = true;
    return own->result.counts;
}

const cp_result *cp_get_result(cp_context *context, uint32_t index) {
    CP_EACH (cp_declared_result, declared, context->step->job->results)
        if (index-- == 0)
            return &declared->result;
    return NULL;
}

void cp_report_output(cp_context *context, const char *path) {
    cp_job *job = context->step->job;
    cp_pool *pool = &context->step->pool;
    cp_text_list *output = cp_pool_alloc(pool, 1, sizeof *output, context->error), **end = &job->outputs;
    if (!output || !(output->text = cp_pool_print(pool, context->error, "%s", path)))
        return;
    pthread_mutex_lock(&job->lock);
    while (*end)
        end = &(*end)->next;
    *end = output;
    pthread_mutex_unlock(&job->lock);
}
