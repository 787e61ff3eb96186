/* Chooses the tables and the columns to write. */
#include "output.h"

#include <string.h>

static bool is_main(const output_table *table) {
    return strcmp(table->name, table->collection) == 0;
}

static int add_table(output_state *output, cp_context *context, const char *name, const char *collection) {
    output_table **link = &output->tables;
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->name, name) == 0)
            return CP_OK;
    if (strcmp(name, "results") == 0 || strcmp(name, "provenance") == 0 || strcmp(name, "skipped") == 0)
        return cp_fail_key(context, "collections",
                           "cannot write \"%s\", a name that event files keep for themselves; rename it", name);
    output_table *table = cp_alloc(context, 1, sizeof *table);
    if (!table || cp_open_table(context, "collections", name, CP_PORT_CONSUME, &table->table))
        return CP_ERROR;
    table->name = name;
    table->collection = collection;
    table->columns = cp_alloc(context, cp_get_schema(context, table->table)->count + 1, sizeof *table->columns);
    *link = table;
    return table->columns ? CP_OK : CP_ERROR;
}

static int add_collection(output_state *output, cp_context *context, const char *name) {
    if (add_table(output, context, name, name))
        return CP_ERROR;
    for (const char *const *part = cp_list_tables(context, name); part && *part; part++)
        if ((output->members || strcmp(*part + strlen(name), "_members") != 0) &&
            add_table(output, context, *part, name))
            return CP_ERROR;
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

/* An entry of `columns` is TABLE.COLUMN, or a COLUMN of any main table. */
static bool names_column(const char *entry, const output_table *table, const cp_column *column) {
    const char *name = after_table(entry, table->name);
    return name ? strcmp(name, column->name) == 0 : is_main(table) && strcmp(entry, column->name) == 0;
}

static int choose_column(output_state *output, cp_context *context, const char *entry) {
    bool found = false;
    for (output_table *table = output->tables; table; table = table->next) {
        const cp_schema *schema = cp_get_schema(context, table->table);
        for (uint32_t i = 0; i < schema->count; i++)
            if (names_column(entry, table, &schema->columns[i]))
                found = table->columns[i].chosen = true;
    }
    if (found)
        return CP_OK;
    char nearest[1024] = "";
    const char *name = strchr(entry, '.') ? strchr(entry, '.') + 1 : entry;
    for (const output_table *table = output->tables; table && !strchr(nearest, '?'); table = table->next)
        if (name == entry ? is_main(table) : after_table(entry, table->name) != NULL)
            cp_suggest_column(cp_get_schema(context, table->table), name, nearest, sizeof nearest);
    return cp_fail_key(context, "columns", "names the column \"%s\", which the collections to write do not have%s",
                       entry, nearest);
}

/* A table of which `columns` names none keeps them all. */
static void drop_other_columns(const output_table *table, cp_context *context) {
    const uint32_t count = cp_get_schema(context, table->table)->count;
    bool any = false;
    for (uint32_t i = 0; i < count; i++)
        any = any || table->columns[i].chosen;
    for (uint32_t i = 0; i < count; i++)
        if (!any)
            table->columns[i].chosen = true;
        else if (!table->columns[i].chosen)
            cp_drop_column(context, table->table, i);
}

int choose_tables(output_state *output, cp_context *context) {
    for (const char *const *name = cp_list_tables(context, NULL); name && *name; name++)
        if (strcmp(*name, "events") == 0 && add_table(output, context, *name, ""))
            return CP_ERROR;
    for (uint32_t i = 0; i < output->collections.count; i++)
        if (add_collection(output, context, output->collections.word[i]))
            return CP_ERROR;
    for (uint32_t i = 0; i < output->columns.count; i++)
        if (choose_column(output, context, output->columns.word[i]))
            return CP_BAD_JOB;
    for (const output_table *table = output->tables; table; table = table->next)
        drop_other_columns(table, context);
    return CP_OK;
}
