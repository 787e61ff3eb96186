#include "engine/constants.h"

#include "engine/callback.h"

#include <stdlib.h>
#include <string.h>

/* Beyond these, intervals that no batch uses are freed, the least recent first. */
enum { KEPT_INTERVALS = 4 };

typedef struct cp_loaded_table {
    const char *name;
    cp_type type;
    cp_conditions table;
    struct cp_loaded_table *next;
} cp_loaded_table;

struct cp_upload {
    const void *data;
    size_t bytes;
    cp_memory copy;
    struct cp_upload *next;
};

static void free_uploads(struct cp_upload *upload) {
    while (upload) {
        struct cp_upload *next = upload->next;
        cp_memory_free(&upload->copy);
        free(upload);
        upload = next;
    }
}

static void free_constants(const cp_job *job, cp_constants *constants) {
    free_uploads(constants->uploads);
    for (uint32_t i = 0; constants->pools && i < job->step_count; i++)
        cp_pool_free(&constants->pools[i]);
    pthread_mutex_destroy(&constants->lock);
    cp_pool pool = constants->pool;
    cp_pool_free(&pool);
}

void cp_constants_free_all(cp_job *job) {
    while (job->constants) {
        cp_constants *constants = job->constants;
        job->constants = constants->next;
        free_constants(job, constants);
    }
    free_uploads(job->uploads);
}

static bool prepares(const cp_step *step) {
    return step->module->prepare && !(step->job->purpose == CP_BENCH && cp_only_consumes(step->module));
}

static int prepare(cp_step *step, void *user, cp_error *error) {
    cp_constants *constants = user;
    cp_pool *pool = &constants->pools[step->index];
    pool->huge = true;
    void *state = constants->states[step->index] = cp_pool_copy(pool, step->state, step->module->state_size, error);
    if (!state)
        return error->status;
    cp_context context = {.step = step, .phase = CP_IN_PREPARE, .error = error, .pool = pool, .constants = constants};
    return cp_leave(&context, step->module->prepare(state, cp_enter(&context)));
}

static cp_constants *make_constants(cp_job *job, cp_interval interval, cp_error *error) {
    cp_pool pool = {.huge = true};
    cp_constants *constants = cp_pool_alloc(&pool, 1, sizeof *constants, error);
    if (!constants)
        return NULL;
    constants->pool = pool;
    constants->interval = interval;
    constants->serial = ++job->intervals;
    pthread_mutex_init(&constants->lock, NULL);
    constants->states = cp_pool_alloc(&constants->pool, job->step_count, sizeof(void *), error);
    constants->pools = cp_pool_alloc(&constants->pool, job->step_count, sizeof(cp_pool), error);
    for (uint32_t i = 0; constants->states && i < job->step_count; i++)
        constants->states[i] = job->steps[i].state;
    if (!error->status && !cp_for_steps(job, prepares, prepare, constants, error))
        return constants;
    free_constants(job, constants);
    return NULL;
}

int cp_constants_for(cp_job *job, uint32_t run, cp_constants **constants, cp_error *error) {
    cp_interval interval;
    if (cp_conditions_interval(job->conditions, run, &interval, error))
        return error->status;
    cp_constants *found = NULL;
    uint32_t others = 0;
    for (cp_constants **at = &job->constants, *one; (one = *at);) {
        if (one->interval.first_run == interval.first_run) {
            found = one;
            *at = one->next;
        } else if (++others >= KEPT_INTERVALS && one->users == 0) {
            *at = one->next;
            free_constants(job, one);
        } else {
            at = &one->next;
        }
    }
    if (!found && !(found = make_constants(job, interval, error)))
        return error->status;
    found->users++;
    found->next = job->constants;
    *constants = job->constants = found;
    return CP_OK;
}

static const void *find_upload(const struct cp_upload *upload, const void *data, size_t bytes) {
    for (; upload; upload = upload->next)
        if (upload->data == data && upload->bytes >= bytes)
            return upload->copy.data;
    return NULL;
}

static const void *add_upload(cp_context *context, struct cp_upload **list, const void *data, size_t bytes) {
    const cp_card *card = context->step->job->card;
    struct cp_upload *upload = malloc(sizeof *upload);
    if (!upload) {
        cp_fail(context, "is out of memory");
        return NULL;
    }
    *upload = (struct cp_upload){.data = data, .next = *list};
    *list = upload;
    if (cp_memory_reserve(&upload->copy, card, CP_ON_CARD, bytes, context->error))
        return NULL;
    const char *failure = card->gpu->upload(card, upload->copy.data, data, bytes);
    if (failure) {
        cp_fail(context, "cannot copy its constants to the GPU: %s", failure);
        return NULL;
    }
    upload->bytes = bytes;
    return upload->copy.data;
}

const void *cp_upload(cp_context *context, const void *data, size_t bytes) {
    cp_job *job = context->step->job;
    const cp_module *module = context->step->module;
    if (!cp_allowed(context, CP_IN_SETUP | CP_IN_PREPARE, __func__))
        return NULL;
    if (!data || !job->card || !module->produce || module->flags & CP_HOST_ONLY)
        return data;
    struct cp_upload **list = context->constants ? &context->constants->uploads : &job->uploads;
    pthread_mutex_lock(&job->lock);
    const void *copy = find_upload(job->uploads, data, bytes);
    if (!copy && !(copy = find_upload(*list, data, bytes)))
        copy = add_upload(context, list, data, bytes);
    pthread_mutex_unlock(&job->lock);
    return copy;
}

const cp_geometry *cp_get_geometry(cp_context *context) {
    if (!cp_has_geometry(context))
        cp_fail_key(context, NULL, "needs a geometry; name the file with job.geometry");
    return context->step->job->geometry;
}

bool cp_has_geometry(cp_context *context) {
    return context->step->job->geometry != NULL;
}

bool cp_has_conditions(cp_context *context, const char *name) {
    return cp_conditions_has(context->step->job->conditions, name);
}

static const cp_loaded_table *load_table(cp_context *context, const char *name, cp_type type) {
    cp_constants *constants = context->constants;
    CP_EACH (cp_loaded_table, loaded, constants->tables)
        if (loaded->type == type && strcmp(loaded->name, name) == 0)
            return loaded;
    cp_loaded_table *loaded = cp_pool_alloc(&constants->pool, 1, sizeof *loaded, context->error);
    if (!loaded || !(loaded->name = cp_pool_print(&constants->pool, context->error, "%s", name)) ||
        cp_conditions_read(context->step->job->conditions, name, constants->interval.first_run, type, &loaded->table,
                           context->error))
        return NULL;
    void *read = (void *)loaded->table.data;
    const size_t bytes = (size_t)loaded->table.rows * loaded->table.width * cp_type_size(type);
    loaded->table.data = cp_pool_copy(&constants->pool, read, bytes, context->error);
    free(read);
    if (!loaded->table.data)
        return NULL;
    loaded->type = type;
    loaded->next = constants->tables;
    return constants->tables = loaded;
}

int cp_get_conditions(cp_context *context, const char *name, cp_type type, cp_conditions *table) {
    if (!cp_allowed(context, CP_IN_PREPARE, __func__))
        return CP_ERROR;
    pthread_mutex_lock(&context->constants->lock);
    const cp_loaded_table *loaded = load_table(context, name, type);
    pthread_mutex_unlock(&context->constants->lock);
    if (loaded)
        *table = loaded->table;
    return context->error->status;
}
