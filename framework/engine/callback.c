/* Entering and leaving callbacks, and the calls for messages, memory and facts about the job. */
#include "engine/callback.h"

#include "engine/slot.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local cp_context *current;

static const char *phase_name(cp_phase phase) {
    static const char *const names[] = {"configure", "setup", "prepare", "size",    "produce", "count",
                                        "claim",     "fill",  "pack",    "consume", "finish"};
    return names[__builtin_ctz(phase)];
}

cp_context *cp_enter(cp_context *context) {
    context->outer = current;
    current = context;
    return context;
}

int cp_leave(cp_context *context, int status) {
    if (status != CP_OK)
        cp_fail(context, "failed in `%s`, and gave no reason", phase_name(context->phase));
    cp_pool_free(&context->temporary);
    current = context->outer;
    return context->error->status;
}

bool cp_allowed(cp_context *context, uint32_t phases, const char *function) {
    if (!(context->phase & phases))
        cp_fail(context, "calls %s in `%s`, where that is not allowed", function, phase_name(context->phase));
    return context->phase & phases;
}

cp_handle *cp_find_handle(cp_context *context, cp_table table) {
    if (!cp_present(table))
        return NULL;
    CP_EACH (cp_handle, handle, context->step->handles)
        if (handle->id.columns == table.columns)
            return handle;
    cp_fail(context, "uses a table handle that is not its own");
    return NULL;
}

bool cp_whereabouts(char *text, size_t size) {
    const cp_context *context = current;
    if (!context)
        return false;
    snprintf(text, size, "[%s] (module %s) in `%s`%s%s%s%s", context->step->name, context->step->module->name,
             phase_name(context->phase), context->kernel ? ", kernel " : "", context->kernel ? context->kernel : "",
             context->slot ? ", on " : "", context->slot ? cp_name_events(context->slot->input).text : "");
    return true;
}

typedef struct sweep {
    cp_job *job;
    bool (*wanted)(const cp_step *);
    int (*work)(cp_step *, void *, cp_error *);
    void *user;
    atomic_uint next;
    uint32_t failed_step;
    cp_error error;
} sweep;

static void *sweep_steps(void *argument) {
    sweep *all = argument;
    for (uint32_t index; (index = all->next++) < all->job->step_count;) {
        cp_error error = {0};
        cp_step *step = &all->job->steps[index];
        if (!all->wanted(step) || all->work(step, all->user, &error) == CP_OK)
            continue;
        pthread_mutex_lock(&all->job->lock);
        if (index < all->failed_step) {
            all->failed_step = index;
            all->error = error;
        }
        pthread_mutex_unlock(&all->job->lock);
    }
    return NULL;
}

int cp_for_steps(cp_job *job, bool (*wanted)(const cp_step *), int (*work)(cp_step *, void *, cp_error *), void *user,
                 cp_error *error) {
    sweep all = {.job = job, .wanted = wanted, .work = work, .user = user, .failed_step = CP_NONE};
    pthread_t helpers[15];
    uint32_t tasks = 0, started = 0;
    for (uint32_t i = 0; i < job->step_count; i++)
        tasks += wanted(&job->steps[i]);
    while (started + 1 < cp_least(tasks, job->threads) && started < CP_LENGTH(helpers) &&
           pthread_create(&helpers[started], NULL, sweep_steps, &all) == 0)
        started++;
    sweep_steps(&all);
    while (started)
        pthread_join(helpers[--started], NULL);
    return all.error.status ? cp_error_set(error, all.error.status, "%s", all.error.text) : CP_OK;
}

#define FORMAT(text, format)                          \
    char text[1536];                                  \
    va_list arguments;                                \
    va_start(arguments, format);                      \
    vsnprintf(text, sizeof(text), format, arguments); \
    va_end(arguments)

int cp_fail(cp_context *context, const char *format, ...) {
    FORMAT(text, format);
    cp_error_set(context->error, CP_ERROR, "[%s] %s", context->step->name, text);
    return CP_ERROR;
}

int cp_fail_key(cp_context *context, const char *key, const char *format, ...) {
    FORMAT(text, format);
    cp_config_fail(context->step->section, key, context->error, "%s", text);
    return CP_BAD_JOB;
}

void cp_job_warn(cp_job *job, const char *format, ...) {
    FORMAT(text, format);
    pthread_mutex_lock(&job->lock);
    if (job->warn)
        job->warn(job->warn_user, text);
    pthread_mutex_unlock(&job->lock);
}

void cp_warn(cp_context *context, const char *format, ...) {
    FORMAT(text, format);
    cp_job_warn(context->step->job, "[%s] %s", context->step->name, text);
}

const char *cp_section(cp_context *context) {
    return context->step->name;
}

bool cp_stopping(cp_context *context) {
    return context->step->job->stopping;
}

void *cp_alloc(cp_context *context, size_t count, size_t size) {
    return cp_pool_alloc(context->pool ? context->pool : &context->temporary, count, size, context->error);
}

void *cp_temporary(cp_context *context, size_t count, size_t size) {
    return cp_pool_alloc(&context->temporary, count, size, context->error);
}

const char *cp_job_info(cp_context *context, const char *key) {
    const cp_job *job = context->step->job;
    const char *const facts[][2] = {{"job", job->resolved},
                                    {"version", CP_VERSION},
                                    {"backend", job->card ? "cuda" : "cpu"},
                                    {"inputs", job->inputs},
                                    {"job_files", job->config->files},
                                    {"threads", job->threads_text},
                                    {"events", job->events_text},
                                    {"shard", job->shard_text},
                                    {"selection", job->selection_text},
                                    {"resume", job->selection.resume ? "1" : NULL}};
    for (size_t i = 0; i < CP_LENGTH(facts); i++)
        if (strcmp(facts[i][0], key) == 0)
            return facts[i][1];
    return NULL;
}
