/* Chooses the tables and the columns to write. */
#include "api/output.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct choice {
    cp_context *context;
    cp_output_table *tables;
    uint32_t count;
    size_t room;
    void *names; /* a search tree */
} choice;

static bool is_main(const cp_output_table *table) {
    return strcmp(table->name, table->collection) == 0;
}

static int compare_text(const void *first, const void *second) {
    return strcmp(first, second);
}

static void keep_text(CP_UNUSED void *text) {}

/* An attribute of any table, which need not be written or even exist. */
static const char *attribute_of(cp_context *context, const char *name, const char *key) {
    cp_table table;
    if (!name || cp_open_table(context, "collections", name, CP_PORT_OPTIONAL, &table) || !cp_present(table))
        return NULL;
    for (uint32_t i = 0; i < cp_get_schema(context, table)->count; i++)
        cp_drop_column(context, table, i);
    return cp_get_attribute(context, table, key);
}

/* Members also say which collections their hits were joined from, since the file may lack the hits. */
static const char *const *list_attributes(cp_context *context, const cp_output_table *table) {
    const char **pairs = cp_alloc(context, 2 * CP_LENGTH(cp_hits_attributes), sizeof *pairs), **next = pairs;
    for (const char *const *key = cp_hits_attributes; pairs && *key; key++) {
        const char *text = cp_get_attribute(context, table->table, *key);
        for (uint32_t i = 0; !text && strcmp(*key, "collections") == 0 && i < table->schema->count; i++)
            if (strcmp(table->schema->columns[i].name, "hit") == 0)
                text = attribute_of(context, cp_get_reference(context, table->table, i), *key);
        if (text) {
            *next++ = *key;
            *next++ = text;
        }
    }
    return pairs;
}

static int add_table(choice *self, const char *name, const char *collection) {
    if (tfind(name, &self->names, compare_text))
        return CP_OK;
    cp_error error = {0};
    if (!tsearch(name, &self->names, compare_text) ||
        cp_make_room(&self->tables, &self->room, self->count, sizeof *self->tables, &error))
        return cp_fail(self->context, "there is not enough memory to list the tables");
    cp_output_table table = {.name = name, .collection = collection};
    if (cp_open_table(self->context, "collections", name, CP_PORT_CONSUME, &table.table))
        return CP_ERROR;
    table.schema = cp_get_schema(self->context, table.table);
    if (!(table.chosen = cp_alloc(self->context, table.schema->count + 1, sizeof *table.chosen)) ||
        !(table.attributes = list_attributes(self->context, &table)))
        return CP_ERROR;
    self->tables[self->count++] = table;
    return CP_OK;
}

static int add_collection(choice *self, const cp_output *output, const char *name) {
    if (add_table(self, name, name))
        return CP_ERROR;
    for (const char *const *part = cp_list_tables(self->context, name); part && *part; part++)
        if ((output->members || strcmp(*part + strlen(name), "_members") != 0) && add_table(self, *part, name))
            return CP_ERROR;
    return CP_OK;
}

/* A selection that a column refers to comes along, since its rows are in no other file. */
static int add_tables(choice *self, const cp_output *output) {
    for (const char *const *name = cp_list_tables(self->context, NULL); name && *name; name++)
        if (strcmp(*name, "events") == 0 && add_table(self, *name, ""))
            return CP_ERROR;
    for (uint32_t i = 0; i < output->collections.count; i++)
        if (add_collection(self, output, output->collections.word[i]))
            return CP_ERROR;
    for (uint32_t t = 0; t < self->count; t++)
        for (uint32_t i = 0; i < self->tables[t].schema->count; i++) {
            const char *target = cp_get_reference(self->context, self->tables[t].table, i);
            if (target && !tfind(target, &self->names, compare_text) &&
                attribute_of(self->context, target, "replaces") && add_collection(self, output, target))
                return CP_ERROR;
        }
    return CP_OK;
}

/* What follows "TABLE." in the entry, or NULL. A scan's "@POINT" in the table's name may be left out. */
static const char *after_table(const char *entry, const char *name) {
    while (*name) {
        if (*name == '@' && *entry != '@')
            name += 1 + strspn(name + 1, "0123456789");
        else if (*name++ != *entry++)
            return NULL;
    }
    return *entry == '.' ? entry + 1 : NULL;
}

/* An entry of `columns` is TABLE.COLUMN, or a COLUMN of any main table. Gives the column's name, or NULL. */
static const char *column_named(const char *entry, const cp_output_table *table) {
    const char *name = after_table(entry, table->name);
    return name ? name : is_main(table) ? entry : NULL;
}

static int choose_column(const cp_output *output, cp_context *context, const char *entry) {
    const cp_output_table *end = output->tables + output->table_count;
    bool found = false;
    for (const cp_output_table *table = output->tables; table < end; table++) {
        const char *name = column_named(entry, table);
        for (uint32_t i = 0; name && i < table->schema->count; i++)
            if (strcmp(name, table->schema->columns[i].name) == 0)
                found = ((bool *)table->chosen)[i] = true;
    }
    if (found)
        return CP_OK;
    char nearest[1024] = "";
    for (const cp_output_table *table = output->tables; table < end && !strchr(nearest, '?'); table++) {
        const char *name = column_named(entry, table);
        if (name && !strchr(name, '.'))
            cp_suggest_column(table->schema, name, nearest, sizeof nearest);
    }
    return cp_fail_key(context, "columns", "names the column \"%s\", which the collections to write do not have%s",
                       entry, nearest);
}

/* A table of which `columns` names none keeps them all. */
static void drop_other_columns(const cp_output_table *table, cp_context *context) {
    const bool any = memchr(table->chosen, true, table->schema->count);
    for (uint32_t i = 0; i < table->schema->count; i++)
        if (!any)
            ((bool *)table->chosen)[i] = true;
        else if (!table->chosen[i])
            cp_drop_column(context, table->table, i);
}

int choose_tables(cp_output *output, cp_context *context) {
    choice found = {.context = context};
    cp_output_table *tables = add_tables(&found, output) ? NULL : cp_alloc(context, found.count + 1, sizeof *tables);
    for (; tables && output->table_count < found.count; output->table_count++)
        tables[output->table_count] = found.tables[output->table_count];
    tdestroy(found.names, keep_text);
    free(found.tables);
    if (!(output->tables = tables))
        return CP_ERROR;
    for (uint32_t i = 0; i < output->columns.count; i++)
        if (choose_column(output, context, output->columns.word[i]))
            return CP_BAD_JOB;
    for (uint32_t i = 0; i < output->table_count; i++)
        drop_other_columns(&tables[i], context);
    return CP_OK;
}
