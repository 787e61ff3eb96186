#include "engine/ports.h"

#include <search.h>
#include <string.h>

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static cp_column tidy(cp_column column) {
    column.name = or_empty(column.name);
    column.unit = or_empty(column.unit);
    column.help = or_empty(column.help);
    return column;
}

static chain_port *add_port(chain_module *module, const cp_port *declared, chain_table *table, uint32_t columns,
                            cp_table *id, cp_error *error) {
    job_chain *chain = module->chain;
    chain_port *port = cp_pool_alloc(&chain->pool, 1, sizeof *port, error);
    if (!port)
        return NULL;
    *id = (cp_table){table->extent, chain->address_count};
    *port = (chain_port){*id, module, declared->role, declared->flags, declared->key, or_empty(declared->suffix)};
    port->table = table;
    port->collection = table->scratch ? NULL : find_main(table)->name;
    port->described = cp_pool_alloc(&chain->pool, columns, sizeof(cp_column), error);
    port->columns = cp_pool_alloc(&chain->pool, columns, sizeof(chain_column *), error);
    port->wishes = cp_pool_alloc(&chain->pool, columns, sizeof(uint32_t), error);
    port->schema = (cp_schema){port->described, columns};
    for (uint32_t i = 0; i < cp_most(columns, 1); i++)
        if (!cp_make_room(&chain->port_at, &chain->port_room, chain->address_count, sizeof(chain_port *), error))
            chain->port_at[chain->address_count++] = port;
    if (error->status)
        return NULL;
    *(module->ports ? &module->last_port->next : &module->ports) = port;
    return module->last_port = port;
}

static chain_column *add_to_chain(job_chain *chain, chain_column column, cp_error *error) {
    chain_column *added = cp_pool_copy(&chain->pool, &column, sizeof column, error);
    if (!added)
        return NULL;
    added->index = chain->column_count++;
    *(chain->columns ? &chain->last_column->next : &chain->columns) = added;
    return chain->last_column = added;
}

/* The source's column once more, in another type or unit. */
static chain_column *convert(chain_column *column, cp_type type, const char *unit, cp_error *error) {
    job_chain *chain = column->maker->chain;
    EACH (chain_column, other, column)
        if (other->original == column && other->declared.type == type && strcmp(other->declared.unit, unit) == 0)
            return other;
    chain_column twin = {column->declared, column->table, column->maker, column->refers_to, .original = column};
    twin.declared.type = type;
    twin.declared.unit = unit;
    twin.declared.flags |= CP_OPTIONAL;
    twin.filled = true;
    return add_to_chain(chain, twin, error);
}

/* A reader that names no unit gets a source's rows in ours. */
static const char *usual_unit(const chain_column *column) {
    const char *unit = column->declared.unit, *standard = cp_standard_unit(unit);
    const bool converts = column->filled && column->declared.type >= CP_F32 && !is_scalar(column) && !strchr(unit, '/');
    return converts && *standard ? standard : unit;
}

double unit_factor_of(const cp_column *made, const char *unit) {
    return cp_unit_factor(*made->unit ? made->unit : cp_standard_unit(unit), unit);
}

/* The column as the reader wants it. Only a source's are converted, on their way in. NULL on failure. */
static chain_column *match(const chain_port *port, const cp_column *wanted, chain_column *column, cp_error *error) {
    const cp_column *made = &column->declared;
    const chain_module *module = port->owner;
    const char *unit = *wanted->unit ? wanted->unit : usual_unit(column);
    const double factor = unit_factor_of(made, unit);
    if ((wanted->type != made->type && (!column->filled || (size_t)wanted->type > CP_F64)) ||
        (wanted->width && wanted->width != made->width) || (wanted->flags ^ made->flags) & CP_SCALAR)
        config_fail(module->section, port->key, error,
                    "(module %s) reads %s.%s as %s %s[%u], but [%s] makes it %s %s[%u]", module->plugin->name,
                    column->table->name, made->name, wanted->flags & CP_SCALAR ? "a scalar of" : "a column of",
                    cp_type_name(wanted->type), wanted->width ? wanted->width : made->width, column->maker->name,
                    made->flags & CP_SCALAR ? "a scalar of" : "a column of", cp_type_name(made->type), made->width);
    else if (factor == 0 || (factor != 1 && !column->filled))
        config_fail(module->section, port->key, error,
                    "(module %s) reads %s.%s in %s, but [%s] makes it in %s; declare both in one unit",
                    module->plugin->name, column->table->name, made->name, unit, column->maker->name,
                    *made->unit ? made->unit : cp_standard_unit(unit));
    else
        return wanted->type == made->type && factor == 1 ? column : convert(column, wanted->type, unit, error);
    return NULL;
}

static int no_such_column(const chain_port *port, const char *name, cp_error *error) {
    cp_suggestion nearest = {.wanted = name};
    EACH_COLUMN_OF (column, port->table)
        if (!column->dropped)
            cp_suggest(&nearest, column->declared.name);
    return config_fail(port->owner->section, port->key, error, "needs the column \"%s\", which \"%s\" lacks%s", name,
                       port->table->name, cp_suggestion_text(&nearest));
}

static void bind_column(chain_port *port, uint32_t index, cp_column wanted, cp_error *error) {
    chain_column *column = find_column(port->table, wanted.name);
    if (!column && !(wanted.flags & CP_OPTIONAL))
        no_such_column(port, wanted.name, error);
    port->columns[index] = column = column ? match(port, &wanted, column, error) : NULL;
    port->described[index] = column ? column->declared : wanted;
    port->wishes[index] = wanted.flags;
}

void rebind_column(chain_port *port, uint32_t index, cp_type type, cp_error *error) {
    const cp_column *made = &port->described[index];
    const char *standard = cp_standard_unit(made->unit);
    const char *unit = type >= CP_F32 && *standard && !strchr(made->unit, '/') ? standard : made->unit;
    bind_column(port, index, (cp_column){made->name, type, 0, port->wishes[index], unit, ""}, error);
}

int bind_input(chain_module *module, const cp_port *declared, chain_table *table, cp_table *id, cp_error *error) {
    uint32_t count = declared->schema ? declared->schema->count : 0, next = 0;
    EACH_COLUMN_OF (column, table)
        count += !declared->schema && !column->dropped;
    chain_port *port = add_port(module, declared, table, count, id, error);
    for (; port && declared->schema && next < count && !error->status; next++)
        bind_column(port, next, tidy(declared->schema->columns[next]), error);
    EACH_COLUMN_OF (column, table) {
        const cp_column *made = &column->declared;
        const uint32_t flags = (made->flags & CP_SCALAR) | CP_OPTIONAL;
        if (port && !declared->schema && !column->dropped)
            bind_column(port, next++, (cp_column){made->name, made->type, 0, flags, "", ""}, error);
    }
    return error->status;
}

/* The module's port with that role, key and suffix, or NULL. */
static const chain_port *find_port(const chain_module *module, cp_role role, const char *key, const char *suffix) {
    EACH (const chain_port, port, module->ports)
        if (port->role == role && port->key && strcmp(port->key, key) == 0 &&
            strcmp(port->suffix, or_empty(suffix)) == 0)
            return port;
    return NULL;
}

static int declare_input(chain_module *module, const cp_port *port, const cp_port *ports, cp_table *id,
                         cp_error *error) {
    const chain_port *earlier = find_port(module, CP_ROLE_INPUT, port->key, "");
    chain_table *main = earlier ? earlier->table : NULL;
    if ((!earlier && !*or_empty(port->suffix) && choose_input(module, port, ports, &main, error)) || !main)
        return error->status;
    chain_table *table = find_part(main, port->suffix);
    if (!table && !(port->flags & CP_PORT_OPTIONAL))
        return config_fail(module->section, port->key, error, "needs the table \"%s%s\" beside \"%s\"", main->name,
                           port->suffix, main->name);
    if (table && !bind_input(module, port, table, id, error))
        module->last_port->collection = main->name;
    return error->status;
}

/* A column whose name the table has already gets its section's name in front. */
static chain_column *add_column(chain_module *module, chain_table *table, cp_column declared, cp_error *error) {
    if (table->maker != module && find_column(table, declared.name) &&
        !(declared.name = cp_pool_print(&module->chain->pool, error, "%s_%s", module->name, declared.name)))
        return NULL;
    if (find_column(table, declared.name)) {
        config_fail(module->section, NULL, error, "gives \"%s\" a second column \"%s\"", table->name, declared.name);
        return NULL;
    }
    chain_column **end = &table->columns;
    while (*end)
        end = &(*end)->next_in_table;
    const bool filled = table->filled && table->maker == module;
    return *end = add_to_chain(module->chain, (chain_column){declared, table, module, .filled = filled}, error);
}

static int add_columns(chain_module *module, const cp_port *declared, chain_table *table, cp_table *id,
                       cp_error *error) {
    const uint32_t count = declared->schema ? declared->schema->count : 0;
    chain_port *port = add_port(module, declared, table, count, id, error);
    for (uint32_t i = 0; port && i < count; i++) {
        if (!(port->columns[i] = add_column(module, table, tidy(declared->schema->columns[i]), error)))
            break;
        port->described[i] = port->columns[i]->declared;
        port->wishes[i] = port->described[i].flags | CP_OPTIONAL;
    }
    return error->status;
}

static int add_table(chain_module *module, const cp_port *port, const char *name, cp_table *id, cp_error *error) {
    job_chain *chain = module->chain;
    chain_table *table = name ? cp_pool_alloc(&chain->pool, 1, sizeof *table, error) : NULL;
    if (!table)
        return error->status;
    *table = (chain_table){.name = name, .key = port->key, .maker = module, .scratch = port->role == CP_ROLE_SCRATCH};
    table->hidden = port->flags & CP_PORT_HIDDEN;
    table->filled = module->plugin->claim && !table->scratch;
    chain_table *const *named = table->scratch ? &table : tsearch(table, &chain->by_name, compare_tables);
    if (!named)
        return cp_error_set(error, CP_ERROR, "out of memory");
    if (*named != table)
        return config_fail(module->section, port->key, error, "produces \"%s\", which [%s] produces already", name,
                           (*named)->maker->name);
    table->extent = chain->extent_count++;
    module->tables = module->tables ? module->tables : table;
    *(chain->tables ? &chain->last_table->next : &chain->tables) = table;
    return add_columns(module, port, chain->last_table = table, id, error);
}

/* The main port's fallback names the parts too. */
static const char *collection_name(const chain_module *module, const cp_port *port, cp_error *error) {
    const char *name = port->key ? config_text(module->chain->config, module->section, port->key, error) : NULL;
    if (name && name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-@")])
        config_fail(module->section, port->key, error, "cannot call a collection \"%s\"; use letters, digits, _ and -",
                    name);
    if (name || port->fallback)
        return name ? name : port->fallback;
    const chain_port *main = port->key ? find_port(module, CP_ROLE_PRODUCT, port->key, "") : NULL;
    return main ? main->table->name : module->name;
}

static int declare_product(chain_module *module, const cp_port *port, cp_table *id, cp_error *error) {
    const char *collection = collection_name(module, port, error);
    const char *name = cp_pool_print(&module->chain->pool, error, "%s%s", collection, or_empty(port->suffix));
    if (!error->status && !add_table(module, port, name, id, error))
        module->last_port->collection = collection;
    return error->status;
}

static int declare_extension(chain_module *module, const cp_port *port, cp_table *id, cp_error *error) {
    const chain_port *input = find_port(module, CP_ROLE_INPUT, port->key, port->suffix);
    if (!input && port->flags & CP_PORT_OPTIONAL)
        return CP_OK;
    if (!input || !find_port(module, CP_ROLE_INPUT, port->key, ""))
        return config_fail(module->section, NULL, error,
                           "(module %s) adds columns to `%s`, which is not one of its earlier inputs",
                           module->plugin->name, port->key);
    module->chain->spreads_input |= input->table->filled && module->plugin->flags & (CP_HOST_ONLY | CP_OWN_STREAM);
    return add_columns(module, port, input->table, id, error);
}

int declare_port(chain_module *module, const cp_port *port, const cp_port *ports, cp_table *id, cp_error *error) {
    *id = (cp_table){0, 0};
    if (port->role != CP_ROLE_INPUT && only_consumes(module->plugin))
        return config_fail(module->section, NULL, error, "(module %s) declares a table to write, but has no `produce`",
                           module->plugin->name);
    if (port->role == CP_ROLE_PRODUCT)
        return declare_product(module, port, id, error);
    if (port->role == CP_ROLE_SCRATCH)
        return add_table(module, port,
                         cp_pool_print(&module->chain->pool, error, "%s:%s", module->name, or_empty(port->suffix)), id,
                         error);
    if (port->key && port->role == CP_ROLE_INPUT)
        return declare_input(module, port, ports, id, error);
    if (port->key && port->role == CP_ROLE_EXTENSION)
        return declare_extension(module, port, id, error);
    return config_fail(module->section, NULL, error, "(module %s) has a port without a key or a known role",
                       module->plugin->name);
}
