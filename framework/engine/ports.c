#include "engine/ports.h"

#include <calopipe/tools.h>

#include <string.h>

static void *allocate(cp_step *step, size_t count, size_t size) {
    return cp_pool_alloc(&step->pool, count, size, &step->job->error);
}

static const char *join(cp_step *step, const char *first, const char *second) {
    return cp_pool_print(&step->pool, &step->job->error, "%s%s", first ? first : "", second ? second : "");
}

static cp_column copy_column(cp_step *step, cp_column column) {
    column.name = join(step, column.name, "");
    column.unit = join(step, column.unit, "");
    column.help = join(step, column.help, "");
    return column;
}

static cp_handle *add_handle(cp_step *step, const cp_port *port, cp_rowset *table, uint32_t columns) {
    cp_job *job = step->job;
    cp_handle *handle = allocate(step, 1, sizeof *handle), **end = &step->handles;
    if (!handle)
        return NULL;
    *handle = (cp_handle){.id = {table->extent, job->address_count}, .role = port->role, .flags = port->flags};
    handle->key = port->key ? join(step, port->key, "") : NULL;
    handle->suffix = join(step, port->suffix, "");
    handle->table = table;
    handle->columns = allocate(step, columns, sizeof(cp_column));
    handle->fields = allocate(step, columns, sizeof(cp_field *));
    handle->required = allocate(step, columns, sizeof(bool));
    handle->schema = (cp_schema){handle->columns, columns};
    if (job->error.status)
        return NULL;
    job->address_count += columns ? columns : 1;
    while (*end)
        end = &(*end)->next;
    return *end = handle;
}

/* The module's input with that key and suffix, or NULL. */
static cp_handle *find_input(const cp_step *step, const char *key, const char *suffix) {
    CP_EACH (cp_handle, handle, step->handles)
        if (handle->role == CP_ROLE_INPUT && handle->key && strcmp(handle->key, key) == 0 &&
            strcmp(handle->suffix, suffix ? suffix : "") == 0)
            return handle;
    return NULL;
}

static int check_match(cp_step *step, const char *key, const cp_column *wanted, const cp_field *field) {
    const cp_column *made = &field->column;
    if (wanted->type == made->type && (!wanted->width || wanted->width == made->width) &&
        !((wanted->flags ^ made->flags) & CP_SCALAR))
        return CP_OK;
    return cp_config_fail(
        step->section, key, &step->job->error, "(module %s) reads %s.%s as %s %s[%u], but [%s] makes it %s %s[%u]",
        step->module->name, field->table->name, made->name, wanted->flags & CP_SCALAR ? "a scalar of" : "a column of",
        cp_type_name(wanted->type), wanted->width ? wanted->width : made->width, field->maker->name,
        made->flags & CP_SCALAR ? "a scalar of" : "a column of", cp_type_name(made->type), made->width);
}

static int no_such_column(cp_step *step, const char *key, const cp_rowset *table, const char *name) {
    cp_suggestion nearest = {.wanted = name};
    for (const cp_field *field = table->fields; field; field = field->next_in_table)
        if (!field->dropped)
            cp_suggest(&nearest, field->column.name);
    return cp_config_fail(step->section, key, &step->job->error, "needs the column \"%s\", which \"%s\" lacks%s", name,
                          table->name, cp_suggestion_text(&nearest));
}

static int bind_all_columns(cp_step *step, const cp_port *port, cp_rowset *table, cp_table *id) {
    uint32_t count = 0;
    for (const cp_field *field = table->fields; field; field = field->next_in_table)
        count += !field->dropped;
    cp_handle *handle = add_handle(step, port, table, count);
    if (!handle)
        return step->job->error.status;
    count = 0;
    for (cp_field *field = table->fields; field; field = field->next_in_table)
        if (!field->dropped) {
            handle->columns[count] = field->column;
            handle->fields[count++] = field;
        }
    *id = handle->id;
    return CP_OK;
}

int cp_bind_input(cp_step *step, const cp_port *port, cp_rowset *table, cp_table *id) {
    if (!port->schema)
        return bind_all_columns(step, port, table, id);
    cp_handle *handle = add_handle(step, port, table, port->schema->count);
    for (uint32_t i = 0; handle && i < port->schema->count; i++) {
        const cp_column *wanted = &port->schema->columns[i];
        cp_field *field = handle->fields[i] = cp_find_field(table, wanted->name);
        handle->required[i] = !(wanted->flags & CP_OPTIONAL);
        if (!field && handle->required[i])
            return no_such_column(step, port->key, table, wanted->name);
        if (field && check_match(step, port->key, wanted, field))
            break;
        handle->columns[i] = field ? field->column : copy_column(step, *wanted);
    }
    if (handle)
        *id = handle->id;
    return step->job->error.status;
}

static int declare_input(cp_step *step, const cp_port *port, const cp_port *ports, cp_table *id) {
    cp_job *job = step->job;
    const bool part = port->suffix && *port->suffix;
    const cp_handle *earlier = find_input(step, port->key, "");
    cp_rowset *main = earlier ? earlier->table : NULL;
    if (!earlier && !part && cp_choose_input(step, port, ports, &main))
        return job->error.status;
    if (!main)
        return CP_OK;
    cp_rowset *table = cp_find_part(job, main, port->suffix);
    if (!table && port->flags & CP_PORT_OPTIONAL)
        return CP_OK;
    if (!table)
        return cp_config_fail(step->section, port->key, &job->error, "needs the table \"%s%s\" beside \"%s\"",
                              main->name, port->suffix, main->name);
    if (cp_config_link(job->config, step->section, CP_ROLE_INPUT, port->key, main->name, &job->error))
        return job->error.status;
    return cp_bind_input(step, port, table, id);
}

/* A column whose name the table has already gets its section's name in front. */
static cp_field *add_field(cp_step *step, cp_rowset *table, const cp_column *column) {
    cp_job *job = step->job;
    cp_field *field = allocate(step, 1, sizeof *field), **end;
    if (!field)
        return NULL;
    *field = (cp_field){.column = copy_column(step, *column), .table = table, .maker = step, .filled = false};
    if (!job->error.status && table->maker != step && cp_find_field(table, field->column.name))
        field->column.name = cp_pool_print(&step->pool, &job->error, "%s_%s", step->name, column->name);
    if (!job->error.status && cp_find_field(table, field->column.name))
        cp_config_fail(step->section, NULL, &job->error, "gives \"%s\" a second column \"%s\"", table->name,
                       field->column.name);
    if (job->error.status)
        return NULL;
    field->filled = table->filled && table->maker == step;
    field->index = job->field_count++;
    for (end = &table->fields; *end;)
        end = &(*end)->next_in_table;
    *end = field;
    for (end = &job->fields; *end;)
        end = &(*end)->next;
    return *end = field;
}

static int add_fields(cp_step *step, const cp_port *port, cp_rowset *table, cp_table *id) {
    const uint32_t count = port->schema ? port->schema->count : 0;
    cp_handle *handle = add_handle(step, port, table, count);
    for (uint32_t i = 0; handle && i < count; i++) {
        if (!(handle->fields[i] = add_field(step, table, &port->schema->columns[i])))
            break;
        handle->columns[i] = handle->fields[i]->column;
    }
    if (handle)
        *id = handle->id;
    return step->job->error.status;
}

static int add_table(cp_step *step, const cp_port *port, const char *name, cp_table *id) {
    cp_job *job = step->job;
    cp_rowset *table = name ? allocate(step, 1, sizeof *table) : NULL, **end = &job->tables;
    if (!table)
        return job->error.status;
    *table = (cp_rowset){.name = name, .key = port->key ? join(step, port->key, "") : NULL, .maker = step};
    table->scratch = port->role == CP_ROLE_SCRATCH;
    table->hidden = port->flags & CP_PORT_HIDDEN;
    table->filled = step->module->claim && !table->scratch;
    const cp_rowset *other = table->scratch ? NULL : cp_find_table(job, name);
    if (other)
        return cp_config_fail(step->section, port->key, &job->error, "produces \"%s\", which [%s] produces already",
                              name, other->maker->name);
    table->extent = job->extent_count++;
    job->filled_tables += table->filled;
    while (*end)
        end = &(*end)->next;
    *end = table;
    return add_fields(step, port, table, id);
}

/* The main port's fallback names the parts too. */
static const char *collection_name(cp_step *step, const cp_port *port) {
    cp_job *job = step->job;
    const char *name = port->key ? cp_config_text(job->config, step->section, port->key, &job->error) : NULL;
    if (name && *name) {
        if (name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-@")])
            cp_config_fail(step->section, port->key, &job->error,
                           "cannot call a collection \"%s\"; use letters, digits, _ and -", name);
        return name;
    }
    if (port->fallback)
        return port->fallback;
    CP_EACH (cp_handle, handle, port->key ? step->handles : NULL)
        if (handle->role == CP_ROLE_PRODUCT && !*handle->suffix && handle->key && strcmp(handle->key, port->key) == 0)
            return handle->table->name;
    return step->name;
}

static int declare_product(cp_step *step, const cp_port *port, cp_table *id) {
    cp_job *job = step->job;
    const char *collection = collection_name(step, port);
    if (job->error.status ||
        cp_config_link(job->config, step->section, CP_ROLE_PRODUCT, port->key, collection, &job->error))
        return job->error.status;
    return add_table(step, port, join(step, collection, port->suffix), id);
}

static int declare_extension(cp_step *step, const cp_port *port, cp_table *id) {
    cp_job *job = step->job;
    const cp_handle *input = find_input(step, port->key, port->suffix), *main = find_input(step, port->key, "");
    if (!input && port->flags & CP_PORT_OPTIONAL)
        return CP_OK;
    if (!input || !main)
        return cp_config_fail(step->section, NULL, &job->error,
                              "(module %s) adds columns to `%s`, which is not one of its earlier inputs",
                              step->module->name, port->key);
    if (cp_config_link(job->config, step->section, CP_ROLE_EXTENSION, port->key, main->table->name, &job->error))
        return job->error.status;
    return add_fields(step, port, input->table, id);
}

int cp_declare_port(cp_step *step, const cp_port *port, const cp_port *ports, cp_table *id) {
    cp_error *error = &step->job->error;
    *id = (cp_table){0, 0};
    if (port->role != CP_ROLE_INPUT && cp_only_consumes(step->module))
        return cp_config_fail(step->section, NULL, error, "(module %s) declares a table to write, but has no `produce`",
                              step->module->name);
    if (port->role == CP_ROLE_PRODUCT)
        return declare_product(step, port, id);
    if (port->role == CP_ROLE_SCRATCH)
        return add_table(step, port,
                         cp_pool_print(&step->pool, error, "%s:%s", step->name, port->suffix ? port->suffix : ""), id);
    if (port->key && port->role == CP_ROLE_INPUT)
        return declare_input(step, port, ports, id);
    if (port->key && port->role == CP_ROLE_EXTENSION)
        return declare_extension(step, port, id);
    return cp_config_fail(step->section, NULL, error, "(module %s) has a port without a key or a known role",
                          step->module->name);
}
