/* Entering and leaving callbacks, and the calls for messages, memory and facts about the job. */
#include "engine/context.h"

#include <stdio.h>

static _Thread_local cp_context *current;

const char *phase_name(call_phase phase) {
    static const char *const names[] = {"configure", "setup", "prepare", "size",    "produce", "count",
                                        "claim",     "fill",  "pack",    "consume", "finish"};
    return names[__builtin_ctz(phase)];
}

cp_context *enter(cp_context *context) {
    context->outer = current;
    current = context;
    return context;
}

int leave(cp_context *context, int status) {
    if (status != CP_OK)
        cp_fail(context, "failed in `%s`, and gave no reason", phase_name(context->phase));
    cp_pool_free(&context->temporary);
    current = context->outer;
    return context->error->status;
}

const cp_context *current_context(void) {
    return current;
}

bool allowed(cp_context *context, uint32_t phases, const char *function) {
    if (!(context->phase & phases))
        cp_fail(context, "calls %s in `%s`, where that is not allowed", function, phase_name(context->phase));
    return context->phase & phases;
}

chain_port *own_port(cp_context *context, cp_table table) {
    const job_chain *chain = context->module->chain;
    if (!cp_present(table))
        return NULL;
    chain_port *port = table.columns && table.columns < chain->address_count ? chain->port_at[table.columns] : NULL;
    if (port && port->owner == context->module && port->id.columns == table.columns)
        return port;
    cp_fail(context, "uses a table handle that is not its own");
    return NULL;
}

#define FORMAT(text, format)                          \
    char text[1536];                                  \
    va_list arguments;                                \
    va_start(arguments, format);                      \
    vsnprintf(text, sizeof(text), format, arguments); \
    va_end(arguments)

int cp_fail(cp_context *context, const char *format, ...) {
    FORMAT(text, format);
    cp_error_set(context->error, CP_ERROR, "[%s] %s", context->module->name, text);
    return CP_ERROR;
}

int cp_fail_key(cp_context *context, const char *key, const char *format, ...) {
    FORMAT(text, format);
    config_fail(context->module->section, key, context->error, "%s", text);
    return CP_BAD_JOB;
}

void chain_warn(const job_chain *chain, const char *format, ...) {
    FORMAT(text, format);
    chain->owner->warn(chain->owner->user, text);
}

void cp_warn(cp_context *context, const char *format, ...) {
    FORMAT(text, format);
    chain_warn(context->module->chain, "[%s] %s", context->module->name, text);
}

const char *cp_section(cp_context *context) {
    return context->module->name;
}

bool cp_stopping(cp_context *context) {
    return context->module->chain->owner->stopping;
}

const char *cp_job_info(cp_context *context, const char *key) {
    const chain_owner *owner = context->module->chain->owner;
    return owner->fact(owner->user, key);
}

void cp_report_output(cp_context *context, const char *path) {
    const chain_owner *owner = context->module->chain->owner;
    owner->wrote(owner->user, path, context->error);
}

static cp_host_pool *pool_of(cp_context *context) {
    return context->kept ? &context->kept->pool : &context->temporary;
}

void *cp_alloc(cp_context *context, size_t count, size_t size) {
    return cp_pool_alloc(pool_of(context), count, size, context->error);
}

void *cp_temporary(cp_context *context, size_t count, size_t size) {
    return cp_pool_alloc(&context->temporary, count, size, context->error);
}

const char *keep_text(cp_context *context, const char *text) {
    return text ? cp_pool_print(pool_of(context), context->error, "%s", text) : NULL;
}

bool cp_has_geometry(cp_context *context) {
    return context->module->chain->detector->geometry != NULL;
}

const cp_geometry *cp_get_geometry(cp_context *context) {
    if (!cp_has_geometry(context))
        cp_fail_key(context, NULL, "needs a geometry; name the file with job.geometry");
    return context->module->chain->detector->geometry;
}

bool cp_has_conditions(cp_context *context, const char *name) {
    const detector *place = context->module->chain->detector;
    return place->has(place->user, name);
}
