/* Finds tables and columns by name, and the input that a job leaves unnamed. */
#include "engine/job.h"
#include <calopipe/tools.h>

#include <stdio.h>
#include <string.h>

cp_rowset *cp_find_table(const cp_job *job, const char *name) {
    CP_EACH (cp_rowset, table, job->tables)
        if (!table->scratch && strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

cp_field *cp_find_field(const cp_rowset *table, const char *name) {
    for (cp_field *field = table->fields; field; field = field->next_in_table)
        if (!field->dropped && strcmp(field->column.name, name) == 0)
            return field;
    return NULL;
}

static bool same_key(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool cp_is_part(const cp_rowset *table, const cp_rowset *main) {
    const size_t length = strlen(main->name);
    return !table->scratch && !main->scratch && table->maker == main->maker && same_key(table->key, main->key) &&
           strncmp(table->name, main->name, length) == 0 && table->name[length] == '_';
}

cp_rowset *cp_find_part(const cp_job *job, cp_rowset *main, const char *suffix) {
    if (!suffix || !*suffix)
        return main;
    CP_EACH (cp_rowset, table, job->tables)
        if (cp_is_part(table, main) && strcmp(table->name + strlen(main->name), suffix) == 0)
            return table;
    return NULL;
}

int cp_no_such_table(cp_step *step, const char *key, const char *name) {
    cp_job *job = step->job;
    const cp_config_section *section = cp_config_find(job->config, name);
    if (section && !section->enabled)
        return cp_config_fail(step->section, key, &job->error, "needs \"%s\", but [%s] is not enabled", name,
                              section->name);
    for (const cp_step *later = step + 1; later < job->steps + job->step_count; later++)
        if (strcmp(later->name, name) == 0 && later->module->produce)
            return cp_config_fail(step->section, key, &job->error, "needs \"%s\", but [%s] comes after it", name, name);
    cp_suggestion nearest = {.wanted = name};
    CP_EACH (cp_rowset, table, job->tables)
        if (!table->scratch && !table->hidden && table->maker != step)
            cp_suggest(&nearest, table->name);
    return cp_config_fail(step->section, key, &job->error, "needs \"%s\", which no earlier module produces%s", name,
                          cp_suggestion_text(&nearest));
}

/* A table fits a schema of optional columns only if it has one of them. */
static bool has_columns(const cp_rowset *table, const cp_schema *schema) {
    bool any = !schema || schema->count == 0;
    for (uint32_t i = 0; schema && i < schema->count; i++) {
        const bool found = cp_find_field(table, schema->columns[i].name) != NULL;
        if (!found && !(schema->columns[i].flags & CP_OPTIONAL))
            return false;
        any |= found;
    }
    return any;
}

static bool fits(const cp_step *step, cp_rowset *main, const cp_port *port, const cp_port *ports) {
    const cp_job *job = step->job;
    if (main->scratch || main->maker == step || !has_columns(main, port->schema))
        return false;
    for (; ports && ports->role != CP_ROLE_END; ports++) {
        if (ports->role != CP_ROLE_INPUT || !same_key(ports->key, port->key) || ports->flags & CP_PORT_OPTIONAL)
            continue;
        const cp_rowset *part = cp_find_part(job, main, ports->suffix);
        if (!part || !has_columns(part, ports->schema))
            return false;
    }
    CP_EACH (cp_rowset, other, job->tables)
        if (cp_is_part(main, other))
            return false;
    return true;
}

/* Marks, by extent, every table that `table` was made from. */
static void mark_origins(const cp_rowset *table, bool *origins) {
    CP_EACH (cp_handle, handle, table->maker->handles)
        if (handle->role == CP_ROLE_INPUT && !origins[handle->table->extent]) {
            origins[handle->table->extent] = true;
            mark_origins(handle->table, origins);
        }
}

/* Sets the latest table that fits, among those marked in `among` or else all. The others must lead to it. */
static int choose_latest(cp_step *step, const cp_port *port, const cp_port *ports, const bool *among,
                         cp_rowset **latest) {
    cp_job *job = step->job;
    CP_EACH (cp_rowset, table, job->tables)
        if ((!among || among[table->extent]) && fits(step, table, port, ports))
            *latest = table;
    bool *origins = *latest ? cp_pool_alloc(&step->pool, job->extent_count, sizeof(bool), &job->error) : NULL;
    if (!origins)
        return job->error.status;
    mark_origins(*latest, origins);
    for (cp_rowset *table = job->tables; table != *latest; table = table->next)
        if ((!among || among[table->extent]) && !origins[table->extent] && fits(step, table, port, ports))
            return cp_config_fail(step->section, NULL, &job->error,
                                  "could take \"%s\" or \"%s\"; say which, as in `%s = %s`", table->name,
                                  (*latest)->name, port->key, (*latest)->name);
    return CP_OK;
}

static int nothing_fits(cp_step *step, const cp_port *port) {
    char columns[512] = "";
    for (uint32_t i = 0; port->schema && i < port->schema->count; i++) {
        const size_t length = strlen(columns);
        snprintf(columns + length, sizeof columns - length, "%s%s", i ? ", " : " with the columns ",
                 port->schema->columns[i].name);
    }
    return cp_config_fail(step->section, NULL, &step->job->error,
                          "needs `%s`, but no earlier module produces a table%s", port->key, columns);
}

static bool replaces(const cp_rowset *table, const cp_rowset *earlier) {
    CP_EACH (cp_attribute, attribute, table->attributes)
        if (strcmp(attribute->key, "replaces") == 0 && strcmp(attribute->text, earlier->name) == 0)
            return true;
    return false;
}

/* Moves on from a port's fallback to the table that replaces it, and so on. */
static int follow_replacements(cp_step *step, const cp_port *port, const cp_port *ports, cp_rowset **main) {
    for (cp_rowset *next = *main; next;) {
        *main = next;
        next = NULL;
        CP_EACH (cp_rowset, table, step->job->tables) {
            if (!replaces(table, *main) || !fits(step, table, port, ports))
                continue;
            if (next)
                return cp_config_fail(step->section, NULL, &step->job->error,
                                      "could take \"%s\" or \"%s\"; say which, as in `%s = %s`", next->name,
                                      table->name, port->key, table->name);
            next = table;
        }
    }
    return step->job->error.status;
}

int cp_choose_input(cp_step *step, const cp_port *port, const cp_port *ports, cp_rowset **main) {
    cp_job *job = step->job;
    const char *name = cp_config_text(job->config, step->section, port->key, &job->error);
    if (name && *name) {
        *main = cp_find_table(job, name);
        return *main && (*main)->maker != step ? CP_OK : cp_no_such_table(step, port->key, name);
    }
    *main = port->fallback ? cp_find_table(job, port->fallback) : NULL;
    if (*main || port->flags & CP_PORT_OPTIONAL)
        return follow_replacements(step, port, ports, main);
    bool *origins = cp_pool_alloc(&step->pool, job->extent_count, sizeof(bool), &job->error);
    if (!origins)
        return job->error.status;
    CP_EACH (cp_handle, handle, step->handles)
        if (handle->role == CP_ROLE_INPUT)
            mark_origins(handle->table, origins);
    if (choose_latest(step, port, ports, origins, main) || (!*main && choose_latest(step, port, ports, NULL, main)))
        return job->error.status;
    return *main ? CP_OK : nothing_fits(step, port);
}
