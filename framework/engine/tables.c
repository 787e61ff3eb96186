/* The calls with which a module declares tables and asks about them. */
#include "engine/callback.h"
#include "engine/ports.h"
#include "engine/slot.h"

#include <string.h>

int cp_declare(cp_context *context, const cp_port *port, cp_table *table) {
    if (!cp_allowed(context, CP_IN_CONFIGURE, __func__))
        return CP_ERROR;
    return cp_declare_port(context->step, port, NULL, table);
}

static const cp_rowset *main_table(const cp_job *job, const cp_rowset *table) {
    CP_EACH (cp_rowset, other, job->tables)
        if (cp_is_part(table, other))
            return other;
    return table;
}

int cp_open_table(cp_context *context, const char *key, const char *name, uint32_t flags, cp_table *table) {
    if (!cp_allowed(context, CP_IN_CONFIGURE, __func__))
        return CP_ERROR;
    cp_step *step = context->step;
    cp_rowset *found = cp_find_table(step->job, name);
    *table = (cp_table){0, 0};
    if (!found || found->maker == step)
        return flags & CP_PORT_OPTIONAL ? CP_OK : cp_no_such_table(step, key, name);
    const char *collection = main_table(step->job, found)->name;
    if (cp_config_link(step->job->config, step->section, CP_ROLE_INPUT, key, collection, context->error))
        return context->error->status;
    const cp_port port = {.role = CP_ROLE_INPUT, .flags = flags, .key = key, .suffix = name + strlen(collection)};
    return cp_bind_input(step, &port, found, table);
}

const char *const *cp_list_tables(cp_context *context, const char *collection) {
    static const char *const none[] = {NULL};
    cp_job *job = context->step->job;
    const char **names = cp_alloc(context, job->extent_count, sizeof *names);
    const cp_rowset *main = collection ? cp_find_table(job, collection) : NULL;
    if (!names || (collection && !main))
        return none;
    uint32_t count = 0;
    if (main)
        names[count++] = main->name;
    CP_EACH (cp_rowset, table, job->tables)
        if (!table->scratch && !table->hidden && (!main || cp_is_part(table, main)))
            names[count++] = table->name;
    return names;
}

/* The handle, if it is present and has that column. */
static cp_handle *find_column(cp_context *context, cp_table table, uint32_t column) {
    cp_handle *handle = cp_find_handle(context, table);
    if (!handle || column < handle->schema.count)
        return handle;
    cp_fail(context, "asks for column %u of \"%s\", which has %u", column, handle->table->name, handle->schema.count);
    return NULL;
}

void cp_drop_column(cp_context *context, cp_table table, uint32_t column) {
    cp_handle *handle = cp_allowed(context, CP_IN_CONFIGURE, __func__) ? find_column(context, table, column) : NULL;
    if (!handle || !handle->fields[column])
        return;
    if (handle->role != CP_ROLE_INPUT)
        handle->fields[column]->dropped = true;
    handle->fields[column] = NULL;
}

void cp_copies_columns(cp_context *context, cp_table from, cp_table to) {
    cp_handle *input = cp_allowed(context, CP_IN_CONFIGURE, __func__) ? cp_find_handle(context, from) : NULL;
    const cp_handle *product = input ? cp_find_handle(context, to) : NULL;
    if (product && (input->role != CP_ROLE_INPUT || product->role != CP_ROLE_PRODUCT ||
                    input->schema.count != product->schema.count))
        cp_fail(context, "copies \"%s\" to \"%s\", which must be an input and a product with as many columns",
                input->table->name, product->table->name);
    else if (product)
        input->copy = product;
}

void cp_set_width(cp_context *context, cp_table table, uint32_t column, uint32_t width) {
    cp_handle *handle = cp_allowed(context, CP_IN_CONFIGURE, __func__) ? find_column(context, table, column) : NULL;
    if (handle && handle->role == CP_ROLE_INPUT)
        cp_fail(context, "sets a width in its input \"%s\"", handle->table->name);
    else if (handle && handle->fields[column])
        handle->columns[column].width = handle->fields[column]->column.width = width;
}

void cp_set_attribute(cp_context *context, cp_table table, const char *key, const char *text) {
    cp_handle *handle = cp_allowed(context, CP_IN_CONFIGURE, __func__) ? cp_find_handle(context, table) : NULL;
    cp_attribute *attribute = handle && text ? cp_alloc(context, 1, sizeof *attribute) : NULL;
    if (!attribute)
        return;
    attribute->key = cp_pool_print(context->pool, context->error, "%s", key);
    attribute->text = cp_pool_print(context->pool, context->error, "%s", text);
    attribute->next = handle->table->attributes;
    if (attribute->key)
        handle->table->attributes = attribute;
}

const char *cp_get_attribute(cp_context *context, cp_table table, const char *key) {
    const cp_handle *handle = cp_find_handle(context, table);
    CP_EACH (cp_attribute, attribute, handle ? handle->table->attributes : NULL)
        if (strcmp(attribute->key, key) == 0)
            return attribute->text;
    return NULL;
}

const char *cp_table_name(cp_context *context, cp_table table) {
    const cp_handle *handle = cp_find_handle(context, table);
    return handle ? handle->table->name : "";
}

const cp_schema *cp_get_schema(cp_context *context, cp_table table) {
    static const cp_schema empty = {NULL, 0};
    const cp_handle *handle = cp_find_handle(context, table);
    return handle ? &handle->schema : &empty;
}

bool cp_has_column(cp_context *context, cp_table table, uint32_t column) {
    const cp_handle *handle = find_column(context, table, column);
    const cp_field *field = handle ? handle->fields[column] : NULL;
    if (!field || context->phase == CP_IN_CONFIGURE)
        return field != NULL;
    return field->used && !(context->slot && context->slot->input->absent[field->index]);
}
