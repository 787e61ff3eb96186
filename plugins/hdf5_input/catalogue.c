/* Turns the tables of all the files into the module's products. */
#include "input.h"

#include <calopipe/clusters.h>
#include <calopipe/deposits.h>

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *keep(cp_context *context, const char *text) {
    char *copy = cp_alloc(context, strlen(text) + 1, 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : "";
}

static bool has(const cp_file_table *table, const char *column) {
    return cp_find_file_column(table, column, 0) != NULL;
}

static table_kind classify(const cp_file_table *table) {
    if (has(table, "cluster") && has(table, "cell") && strcmp(table->name, table->collection) != 0)
        return MEMBERS;
    if (has(table, "seed_cell"))
        return CLUSTERS;
    if (has(table, "cell") && has(table, "energy") && strcmp(table->name, "hits") != 0)
        return CELLS;
    const bool measured =
        has(table, "id") && (has(table, "energy") || has(table, "adc")) && strcmp(table->name, "particles") != 0;
    return measured || strcasestr(table->name, "hits") ? HITS : OTHER_TABLE;
}

static cp_column *find_column(const cp_column *columns, uint32_t count, const cp_column *like) {
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(columns[i].name, like->name) == 0 && !((columns[i].flags ^ like->flags) & CP_SCALAR))
            return (cp_column *)&columns[i];
    return NULL;
}

const cp_column *known_column(const input_table *table, const cp_column *column) {
    const cp_schema schemas[] = {{NULL, 0}, cp_hits_schema, cp_cells_schema, cp_clusters_schema, cp_members_schema};
    return find_column(schemas[table->kind].columns, schemas[table->kind].count, column);
}

/* How a column that is not a standard one is given to the job. */
static cp_column other_column(cp_context *context, const input_table *table, cp_column column) {
    const char *standard = cp_standard_unit(column.unit);
    const bool converted =
        *standard && column.type >= CP_F32 && !strchr(column.unit, '/') && strcmp(table->name, "events") != 0;
    column.name = keep(context, column.name);
    column.unit = converted ? standard : keep(context, column.unit);
    if (column.flags & (CP_CELL_INDEX | CP_ROW_INDEX))
        column.type = CP_U32;
    return column;
}

/* A type that holds the values of two different ones. */
static cp_type common_type(cp_type a, cp_type b) {
    if (a >= CP_F32 || b >= CP_F32)
        return CP_F64;
    return a == CP_U64 || b == CP_U64 ? CP_U64 : CP_I64;
}

/* A column without a unit is in ours, which settles nothing if it is to keep another. */
static int agree_on_unit(cp_context *context, const input_table *table, cp_column *column, const cp_event_file *file,
                         const cp_file_column *stored) {
    if (!*column->unit == !*stored->column.unit)
        return CP_OK;
    if (!*column->unit)
        column->unit = other_column(context, table, stored->column).unit;
    const char *standard = cp_standard_unit(column->unit);
    if (*standard && strcmp(standard, column->unit) != 0)
        return cp_fail(context, "%s: /%s has the unit \"%s\" in only some of the input files; give it a unit in each",
                       cp_file_path(file->file), stored->dataset->name, column->unit);
    return CP_OK;
}

/* A default would stand in for the column of hits that was meant. The first, `id`, is checked by those that need it. */
static int check_letter_case(cp_context *context, const cp_event_file *file, const input_table *table,
                             const cp_file_column *stored) {
    for (const cp_column *meant = cp_hits_columns + 1; meant < cp_hits_columns + cp_hits_schema.count; meant++)
        if (strcasecmp(stored->column.name, meant->name) == 0 &&
            !cp_find_file_column(cp_find_file_table(file, table->name), meant->name, 0))
            return cp_fail(context, "%s: /%s is not the standard column \"%s\", since letter case counts; rename it",
                           cp_file_path(file->file), stored->dataset->name, meant->name);
    return CP_OK;
}

/* Notes the table that the column holds rows of, if the file names one. The files must agree on it. */
static int add_reference(cp_context *context, input_table *table, cp_column *column, const cp_event_file *file,
                         const cp_file_column *stored) {
    cp_error error = {0};
    const char *target =
        stored->column.type < CP_F32 ? cp_file_attribute(file->file, stored->dataset->name, "refers_to", &error) : NULL;
    reference **link = &table->references;
    while (*link && &table->columns[(*link)->column] != column)
        link = &(*link)->next;
    if (target && *link && strcmp(target, (*link)->table) != 0)
        cp_file_fail(file->file, &error, "/%s refers to \"%s\", but in the files before it to \"%s\"",
                     stored->dataset->name, target, (*link)->table);
    if (target && !*link && (*link = cp_alloc(context, 1, sizeof **link)))
        **link = (reference){(uint32_t)(column - table->columns), keep(context, target), NULL};
    if (*link)
        column->type = CP_U32;
    return error.status ? cp_fail(context, "%s", error.text) : CP_OK;
}

static int add_column(cp_context *context, input_table *table, const cp_event_file *file,
                      const cp_file_column *stored) {
    const cp_column *known = known_column(table, &stored->column);
    if (!known && !stored->dataset->numbers)
        return CP_OK;
    cp_column *column = find_column(table->columns, table->count, &stored->column);
    if (!column) {
        if ((table->count & (table->count - 1)) == 0) { /* the room doubles */
            cp_column *longer = cp_alloc(context, 2 * table->count + 1, sizeof *longer);
            if (!longer)
                return CP_ERROR;
            table->columns = table->count ? memcpy(longer, table->columns, table->count * sizeof *longer) : longer;
        }
        if (!known && table->kind == HITS && !(stored->column.flags & CP_SCALAR) &&
            check_letter_case(context, file, table, stored))
            return CP_ERROR;
        column = &table->columns[table->count++];
        *column = known ? *known : other_column(context, table, stored->column);
        column->flags |= CP_OPTIONAL; /* so that it is read only if something uses it */
    }
    if (stored->column.width != column->width)
        return cp_fail(context, "%s: /%s has %u numbers in a row; expected %u%s", cp_file_path(file->file),
                       stored->dataset->name, stored->column.width, column->width,
                       known ? "" : ", as in the files before it");
    if (!known && stored->column.type != column->type && !(column->flags & (CP_CELL_INDEX | CP_ROW_INDEX)))
        column->type = common_type(column->type, stored->column.type);
    return known ? CP_OK
                 : add_reference(context, table, column, file, stored) ||
                       agree_on_unit(context, table, column, file, stored);
}

int start_catalogue(input_state *input, cp_context *context) {
    if (!(input->wanted = cp_alloc(context, input->collections.count + 1, sizeof *input->wanted)))
        return CP_ERROR;
    for (uint32_t i = 0; i < input->collections.count; i++)
        input->wanted[i] = input->collections.word[i];
    qsort(input->wanted, input->collections.count, sizeof *input->wanted, cp_compare_names);
    return CP_OK;
}

static void keep_table(CP_UNUSED void *table) {}

void free_catalogue(input_state *input) {
    tdestroy(input->names, keep_table);
}

static bool is_wanted(const input_state *input, const cp_file_table *table) {
    const bool with_hits = strcmp(table->name, "hits") == 0 || strcmp(table->name, "particles") == 0;
    return !input->collections.count || !table->offsets || (input->chosen.count && with_hits) ||
           bsearch(&table->collection, input->wanted, input->collections.count, sizeof *input->wanted,
                   cp_compare_names);
}

bool offers_clusters(const input_state *input, const cp_event_file *file) {
    for (const cp_file_table *stored = file->tables; stored < file->tables + file->count; stored++)
        if (is_wanted(input, stored) && (classify(stored) == CLUSTERS || classify(stored) == MEMBERS))
            return true;
    return false;
}

static input_table *find_table(const input_state *input, const char *name) {
    input_table *const *entry = tfind(&name, &input->names, cp_compare_names);
    return entry ? *entry : NULL;
}

static input_table *new_table(input_state *input, cp_context *context, const cp_file_table *stored) {
    input_table *table = cp_alloc(context, 1, sizeof *table);
    if (!table)
        return NULL;
    *table = (input_table){keep(context, stored->name), keep(context, stored->collection), .kind = classify(stored)};
    if (!tsearch(table, &input->names, cp_compare_names)) {
        cp_fail(context, "there is not enough memory to list the tables");
        return NULL;
    }
    *(input->tables ? &input->last_table->next : &input->tables) = table;
    input->table_count++;
    return input->last_table = table;
}

int add_tables(input_state *input, cp_context *context, const cp_event_file *file) {
    for (const cp_file_table *stored = file->tables; stored < file->tables + file->count; stored++) {
        if (!is_wanted(input, stored))
            continue;
        input_table *table = find_table(input, stored->name);
        const bool first = !table;
        if ((first && !(table = new_table(input, context, stored))) || note_attributes(table, context, file, first))
            return CP_ERROR;
        table->rows += cp_file_table_rows(file, stored);
        for (const cp_file_column *column = stored->columns; column < stored->columns + stored->count; column++) {
            const bool shadowed = column->column.flags & CP_SCALAR && has(stored, column->column.name);
            if (shadowed && first)
                cp_warn(context, "%s: /%s is not read, because a column of the table has its name",
                        cp_file_path(file->file), column->dataset->name);
            if (!shadowed && add_column(context, table, file, column))
                return CP_ERROR;
        }
    }
    return CP_OK;
}

/* A table that lacks one of the columns of cells is someone's own, and keeps no rules but those of indices. */
static void drop_rules(input_table *table) {
    bool whole = true;
    for (uint32_t i = 0; i < cp_cells_schema.count; i++)
        whole = whole && find_column(table->columns, table->count, &cp_cells_schema.columns[i]);
    for (uint32_t i = 0; !whole && i < table->count; i++)
        table->columns[i].flags &= CP_SCALAR | CP_OPTIONAL | CP_CELL_INDEX | CP_ROW_INDEX | CP_NEVER_NONE;
}

int declare_tables(input_state *input, cp_context *context) {
    for (uint32_t i = 0; i < input->collections.count; i++) {
        const char *name = input->collections.word[i];
        if (!find_table(input, name) && !is_chosen_collection(input, name))
            return cp_fail_key(context, "collections",
                               "names \"%s\", which no input file has; `calopipe show %s` lists what is there%s%s",
                               name, input->files.word[0], input->joined.count ? ", and its hits join " : "",
                               cp_join_words(context, input->joined));
    }
    if (check_hits(input, context))
        return CP_BAD_JOB;
    for (input_table *table = input->tables; table; table = table->next) {
        if (table->kind == CELLS)
            drop_rules(table);
        const cp_schema schema = {table->columns, table->count};
        const cp_port port = {CP_ROLE_PRODUCT,   0,       NULL, table->name + strlen(table->collection),
                              table->collection, &schema, 0,    "from the files"};
        if (cp_declare(context, &port, &table->table))
            return CP_ERROR;
        if (declare_attributes(input, context, table))
            return CP_BAD_JOB;
        for (const reference *link = table->references; link; link = link->next)
            cp_set_reference(context, table->table, link->column, link->table);
        if (input->geometry_hash)
            cp_set_attribute(context, table->table, "geometry_hash", input->geometry_hash);
        if (input->positions_hash && !input->positions_differ)
            cp_set_attribute(context, table->table, "positions_hash", input->positions_hash);
    }
    return CP_OK;
}
