/* Finds tables and columns by name, and the input that a job leaves unnamed. */
#include "engine/chain.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 1024 };

int compare_tables(const void *first, const void *second) {
    return strcmp(((const chain_table *)first)->name, ((const chain_table *)second)->name);
}

chain_table *find_table(const job_chain *chain, const char *name) {
    chain_table *const *found = tfind(&(chain_table){.name = name}, &chain->by_name, compare_tables);
    return found ? *found : NULL;
}

chain_column *find_column(const chain_table *table, const char *name) {
    EACH_COLUMN_OF (column, table)
        if (!column->dropped && strcmp(column->declared.name, name) == 0)
            return column;
    return NULL;
}

static bool same_key(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool is_part(const chain_table *table, const chain_table *main) {
    const size_t length = strlen(main->name);
    return !table->scratch && !main->scratch && table->maker == main->maker && same_key(table->key, main->key) &&
           strncmp(table->name, main->name, length) == 0 && table->name[length] == '_';
}

chain_table *find_main(const chain_table *table) {
    for (const char *end = strchr(table->name, '_'); end; end = strchr(end + 1, '_')) {
        char name[LONGEST_NAME];
        snprintf(name, sizeof name, "%.*s", (int)(end - table->name), table->name);
        chain_table *main = find_table(table->maker->chain, name);
        if (main && is_part(table, main))
            return main;
    }
    return (chain_table *)table;
}

chain_table *find_part(chain_table *main, const char *suffix) {
    if (!suffix || !*suffix)
        return main;
    char name[LONGEST_NAME];
    snprintf(name, sizeof name, "%s%s", main->name, suffix);
    chain_table *part = find_table(main->maker->chain, name);
    return part && is_part(part, main) ? part : NULL;
}

int no_such_table(const chain_module *module, const char *key, const char *name, cp_error *error) {
    const job_chain *chain = module->chain;
    const job_section *section = config_find(chain->config, name);
    if (section && !section->enabled)
        return config_fail(module->section, key, error, "needs \"%s\", but [%s] is not enabled", name, section->name);
    for (const chain_module *later = module + 1; later < chain->end; later++)
        if (strcmp(later->name, name) == 0 && later->plugin->produce)
            return config_fail(module->section, key, error, "needs \"%s\", but [%s] comes after it", name, name);
    cp_suggestion nearest = {.wanted = name};
    EACH (const chain_table, table, chain->tables)
        if (!table->scratch && !table->hidden && table->maker != module)
            cp_suggest(&nearest, table->name);
    return config_fail(module->section, key, error, "needs \"%s\", which no earlier module produces%s", name,
                       cp_suggestion_text(&nearest));
}

/* The search for one input. */
typedef struct choice {
    chain_module *module;
    const cp_port *port, *ports;
    cp_host_pool pool;
    cp_error *error;
} choice;

/* A table fits a schema of optional columns only if it has one of them. */
static bool has_columns(const chain_table *table, const cp_schema *schema) {
    bool any = !schema || schema->count == 0;
    for (uint32_t i = 0; schema && i < schema->count; i++) {
        const bool found = find_column(table, schema->columns[i].name) != NULL;
        if (!found && !(schema->columns[i].flags & CP_OPTIONAL))
            return false;
        any |= found;
    }
    return any;
}

static bool fits(const choice *search, chain_table *main) {
    if (main->scratch || main->maker == search->module || !has_columns(main, search->port->schema))
        return false;
    for (const cp_port *port = search->ports; port && port->role != CP_ROLE_END; port++) {
        if (port->role != CP_ROLE_INPUT || !same_key(port->key, search->port->key) || port->flags & CP_PORT_OPTIONAL)
            continue;
        const chain_table *part = find_part(main, port->suffix);
        if (!part || !has_columns(part, port->schema))
            return false;
    }
    return find_main(main) == main;
}

/* Marks, by extent, every table that `table` was made from. */
static void mark_origins(const chain_table *table, bool *origins) {
    EACH (const chain_port, port, table->maker->ports)
        if (port->role == CP_ROLE_INPUT && !origins[port->table->extent]) {
            origins[port->table->extent] = true;
            mark_origins(port->table, origins);
        }
}

static bool *no_origins(choice *search) {
    return cp_pool_alloc(&search->pool, search->module->chain->extent_count, sizeof(bool), search->error);
}

static int refuse_two(const choice *search, const chain_table *earlier, const chain_table *later) {
    return config_fail(search->module->section, NULL, search->error,
                       "could take \"%s\" or \"%s\"; say which, as in `%s = %s`", earlier->name, later->name,
                       search->port->key, later->name);
}

/* Sets the latest table that fits, among those marked in `among` or else all. The others must lead to it. */
static int choose_latest(choice *search, const bool *among, chain_table **latest) {
    chain_table *first = search->module->chain->tables;
    EACH (chain_table, table, first)
        if ((!among || among[table->extent]) && fits(search, table))
            *latest = table;
    bool *origins = *latest ? no_origins(search) : NULL;
    if (!origins)
        return search->error->status;
    mark_origins(*latest, origins);
    for (chain_table *table = first; table != *latest; table = table->next)
        if ((!among || among[table->extent]) && !origins[table->extent] && fits(search, table))
            return refuse_two(search, table, *latest);
    return CP_OK;
}

static int nothing_fits(const choice *search) {
    const cp_schema *schema = search->port->schema;
    char columns[512] = "";
    for (uint32_t i = 0; schema && i < schema->count; i++) {
        const size_t length = strlen(columns);
        snprintf(columns + length, sizeof columns - length, "%s%s", i ? ", " : " with the columns ",
                 schema->columns[i].name);
    }
    return config_fail(search->module->section, NULL, search->error,
                       "needs `%s`, but no earlier module produces a table%s", search->port->key, columns);
}

static bool replaces(const chain_table *table, const chain_table *earlier) {
    EACH (const chain_attribute, attribute, table->attributes)
        if (strcmp(attribute->key, "replaces") == 0 && strcmp(attribute->text, earlier->name) == 0)
            return true;
    return false;
}

/* Moves on from a port's fallback to the table that replaces it, and so on. */
static int follow_replacements(const choice *search, chain_table **main) {
    for (chain_table *next = *main; next;) {
        *main = next;
        next = NULL;
        EACH (chain_table, table, search->module->chain->tables) {
            if (!replaces(table, *main) || !fits(search, table))
                continue;
            if (next)
                return refuse_two(search, next, table);
            next = table;
        }
    }
    return search->error->status;
}

int choose_input(chain_module *module, const cp_port *port, const cp_port *ports, chain_table **main, cp_error *error) {
    const job_chain *chain = module->chain;
    const char *name = config_text(chain->config, module->section, port->key, error);
    if (name) {
        *main = find_table(chain, name);
        return *main && (*main)->maker != module ? CP_OK : no_such_table(module, port->key, name, error);
    }
    choice search = {module, port, ports, .error = error};
    *main = port->fallback ? find_table(chain, port->fallback) : NULL;
    if (*main || port->flags & CP_PORT_OPTIONAL)
        return follow_replacements(&search, main);
    bool *origins = no_origins(&search);
    EACH (const chain_port, earlier, origins ? module->ports : NULL)
        if (earlier->role == CP_ROLE_INPUT)
            mark_origins(earlier->table, origins);
    if (origins && !choose_latest(&search, origins, main) && !*main && !choose_latest(&search, NULL, main) && !*main)
        nothing_fits(&search);
    cp_pool_free(&search.pool);
    return error->status;
}
