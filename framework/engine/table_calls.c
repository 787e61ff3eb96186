/* The calls with which a module declares tables and asks about them. */
#include "engine/context.h"
#include "engine/ports.h"
#include "engine/slot.h"

#include <string.h>

static void keep_schema(cp_context *context, const cp_schema *schema, cp_schema *copy) {
    cp_column *columns = cp_temporary(context, schema->count, sizeof *columns);
    for (uint32_t i = 0; columns && i < schema->count; i++) {
        columns[i] = schema->columns[i];
        columns[i].name = keep_text(context, columns[i].name);
        columns[i].unit = keep_text(context, columns[i].unit);
        columns[i].help = keep_text(context, columns[i].help);
    }
    *copy = (cp_schema){columns, schema->count};
}

int cp_declare(cp_context *context, const cp_port *port, cp_table *table) {
    if (!allowed(context, IN_CONFIGURE, __func__))
        return CP_ERROR;
    cp_schema schema;
    if (port->schema)
        keep_schema(context, port->schema, &schema);
    const cp_port copy = {port->role,
                          port->flags,
                          keep_text(context, port->key),
                          keep_text(context, port->suffix),
                          keep_text(context, port->fallback),
                          .schema = port->schema ? &schema : NULL};
    return context->error->status ? CP_ERROR : declare_port(context->module, &copy, NULL, table, context->error);
}

int cp_open_table(cp_context *context, const char *key, const char *name, uint32_t flags, cp_table *table) {
    if (!allowed(context, IN_CONFIGURE, __func__))
        return CP_ERROR;
    chain_module *module = context->module;
    chain_table *found = find_table(module->chain, name);
    *table = (cp_table){0, 0};
    if (!found || found->maker == module)
        return flags & CP_PORT_OPTIONAL ? CP_OK : no_such_table(module, key, name, context->error);
    const char *suffix = found->name + strlen(find_main(found)->name);
    const cp_port port = {.role = CP_ROLE_INPUT, .flags = flags, .key = keep_text(context, key), .suffix = suffix};
    return bind_input(module, &port, found, table, context->error);
}

/* Counts the tables of cp_list_tables, and writes their names if there is room. */
static uint32_t list_tables(const job_chain *chain, const chain_table *main, const char **names) {
    uint32_t count = main != NULL;
    for (const chain_table *table = main ? main->maker->tables : chain->tables;
         table && (!main || table->maker == main->maker); table = table->next)
        if (!table->scratch && !table->hidden && (!main || is_part(table, main)) && ++count && names)
            names[count - 1] = table->name;
    return count;
}

const char *const *cp_list_tables(cp_context *context, const char *collection) {
    static const char *const none[] = {NULL};
    const job_chain *chain = context->module->chain;
    const chain_table *main = collection ? find_table(chain, collection) : NULL;
    const char **names =
        collection && !main ? NULL : cp_alloc(context, list_tables(chain, main, NULL) + 1, sizeof *names);
    if (!names)
        return none;
    names[0] = main ? main->name : NULL;
    list_tables(chain, main, names);
    return names;
}

/* The port, if it is present and has that column. */
static chain_port *port_with(cp_context *context, cp_table table, uint32_t column) {
    chain_port *port = own_port(context, table);
    if (!port || column < port->schema.count)
        return port;
    cp_fail(context, "asks for column %u of \"%s\", which has %u", column, port->table->name, port->schema.count);
    return NULL;
}

/* In `configure`: a column that the module makes, or NULL. */
static chain_column *own_column(cp_context *context, cp_table table, uint32_t column, const char *function,
                                const char *change) {
    const chain_port *port = allowed(context, IN_CONFIGURE, function) ? port_with(context, table, column) : NULL;
    if (port && port->role == CP_ROLE_INPUT)
        cp_fail(context, "sets %s in its input \"%s\"", change, port->table->name);
    return port && port->role != CP_ROLE_INPUT ? port->columns[column] : NULL;
}

void cp_drop_column(cp_context *context, cp_table table, uint32_t column) {
    chain_port *port = allowed(context, IN_CONFIGURE, __func__) ? port_with(context, table, column) : NULL;
    if (!port || !port->columns[column])
        return;
    if (port->role != CP_ROLE_INPUT)
        port->columns[column]->dropped = true;
    port->columns[column] = NULL;
}

static void take_over(cp_context *context, chain_port *input, const chain_port *product) {
    input->copy = product;
    EACH (const chain_attribute, attribute, input->table->attributes)
        if (strcmp(attribute->key, "replaces") != 0 && !cp_get_attribute(context, product->id, attribute->key))
            cp_set_attribute(context, product->id, attribute->key, attribute->text);
    for (uint32_t i = 0; i < input->schema.count; i++)
        if (input->columns[i] && product->columns[i] && !product->columns[i]->refers_to)
            product->columns[i]->refers_to = input->columns[i]->refers_to;
}

void cp_copies_columns(cp_context *context, cp_table from, cp_table to) {
    chain_port *input = allowed(context, IN_CONFIGURE, __func__) ? own_port(context, from) : NULL;
    const chain_port *product = input ? own_port(context, to) : NULL;
    if (product && (input->role != CP_ROLE_INPUT || product->role != CP_ROLE_PRODUCT ||
                    input->schema.count > product->schema.count))
        cp_fail(context, "copies \"%s\" to \"%s\", which must be an input and a product with as many columns",
                input->table->name, product->table->name);
    else if (product)
        take_over(context, input, product);
}

void cp_prefer_type(cp_context *context, cp_table table, uint32_t column, cp_type type) {
    chain_port *port = allowed(context, IN_CONFIGURE, __func__) ? port_with(context, table, column) : NULL;
    if (port && port->role == CP_ROLE_INPUT && port->columns[column] && port->columns[column]->filled)
        rebind_column(port, column, type, context->error);
}

void cp_set_width(cp_context *context, cp_table table, uint32_t column, uint32_t width) {
    chain_column *own = own_column(context, table, column, __func__, "a width");
    if (own)
        own_port(context, table)->described[column].width = own->declared.width = width;
}

void cp_set_reference(cp_context *context, cp_table table, uint32_t column, const char *target) {
    chain_column *own = own_column(context, table, column, __func__, "a reference");
    if (own && target && own->declared.type != CP_U32)
        cp_fail(context, "lets %s.%s refer to rows, which takes a u32", own->table->name, own->declared.name);
    else if (own)
        own->refers_to = keep_text(context, target);
}

const char *cp_get_reference(cp_context *context, cp_table table, uint32_t column) {
    const chain_port *port = port_with(context, table, column);
    return port && port->columns[column] ? port->columns[column]->refers_to : NULL;
}

void cp_set_attribute(cp_context *context, cp_table table, const char *key, const char *text) {
    const chain_port *port = allowed(context, IN_CONFIGURE, __func__) ? own_port(context, table) : NULL;
    chain_attribute *attribute = port && text ? cp_alloc(context, 1, sizeof *attribute) : NULL;
    if (!attribute)
        return;
    *attribute = (chain_attribute){keep_text(context, key), keep_text(context, text), port->table->attributes};
    if (attribute->key)
        port->table->attributes = attribute;
}

const char *cp_get_attribute(cp_context *context, cp_table table, const char *key) {
    const chain_port *port = own_port(context, table);
    EACH (const chain_attribute, attribute, port ? port->table->attributes : NULL)
        if (strcmp(attribute->key, key) == 0)
            return attribute->text;
    return NULL;
}

const char *cp_table_name(cp_context *context, cp_table table) {
    const chain_port *port = own_port(context, table);
    return port ? port->table->name : "";
}

const cp_schema *cp_get_schema(cp_context *context, cp_table table) {
    static const cp_schema empty = {NULL, 0};
    const chain_port *port = own_port(context, table);
    return port ? &port->schema : &empty;
}

bool cp_has_column(cp_context *context, cp_table table, uint32_t column) {
    const chain_port *port = port_with(context, table, column);
    const chain_column *found = port ? port->columns[column] : NULL;
    if (!found || context->phase == IN_CONFIGURE)
        return found != NULL;
    return found->used && !(context->slot && context->slot->input->absent[found->index]);
}
