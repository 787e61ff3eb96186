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
    if (!(table.chosen = cp_alloc(self->context, table.schema->count + 1, sizeof *table.chosen)))
        return CP_ERROR;
    self->tables[self->count++] = table;
    return CP_OK;
}

static int add_tables(choice *self, const cp_output *output) {
    for (const char *const *name = cp_list_tables(self->context, NULL); name && *name; name++)
        if (strcmp(*name, "events") == 0 && add_table(self, *name, ""))
            return CP_ERROR;
    for (uint32_t i = 0; i < output->collections.count; i++) {
        const char *name = output->collections.word[i];
        if (add_table(self, name, name))
            return CP_ERROR;
        for (const char *const *part = cp_list_tables(self->context, name); part && *part; part++)
            if ((output->members || strcmp(*part + strlen(name), "_members") != 0) && add_table(self, *part, name))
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
