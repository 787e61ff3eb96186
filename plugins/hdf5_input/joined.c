/* Hits that were joined from several collections, or are simulated deposits: choosing among them, and scaling them. */
#include "input.h"

#include <calopipe/deposits.h>

enum { MOST_COLLECTIONS = 256, NOT_CHOSEN = MOST_COLLECTIONS };

static uint32_t place_of(cp_words words, const char *word) {
    uint32_t place = 0;
    while (place < words.count && strcmp(words.word[place], word) != 0)
        place++;
    return place;
}

/* The words of a text that may be NULL. They last as long as the job. */
static cp_words split_words(cp_context *context, const char *text) {
    char *copy = (char *)keep(context, text ? text : ""), *rest;
    const char **list = cp_alloc(context, strlen(copy) / 2 + 1, sizeof *list);
    cp_words words = {list, 0};
    for (const char *word = list && *copy ? strtok_r(copy, " ", &rest) : NULL; word; word = strtok_r(NULL, " ", &rest))
        list[words.count++] = word;
    return words;
}

/* The first file with hits settles which of the key's names are collections within them. */
static int find_chosen(input_state *input, cp_context *context, const cp_event_file *file, cp_words joined) {
    const char **chosen = cp_alloc(context, input->collections.count + 1, sizeof *chosen);
    input->chosen = (cp_words){chosen, 0};
    for (uint32_t i = 0; chosen && i < input->collections.count; i++) {
        const char *name = input->collections.word[i];
        if (place_of(joined, name) == joined.count || cp_find_file_table(file, name))
            continue;
        if (place_of(input->chosen, name) < input->chosen.count)
            return cp_fail_key(context, "collections", "names \"%s\" twice", name);
        chosen[input->chosen.count++] = name;
    }
    return chosen ? CP_OK : CP_ERROR;
}

int note_collections(input_state *input, cp_context *context, source_file *source) {
    cp_error error = {0};
    const cp_event_file *file = source->open;
    if (!cp_find_file_table(file, "hits"))
        return CP_OK;
    const cp_words joined = split_words(context, cp_file_attribute(file->file, "hits", "collections", &error));
    if (joined.count > MOST_COLLECTIONS)
        cp_file_fail(file->file, &error, "/hits joins %u collections; the limit is %d", joined.count, MOST_COLLECTIONS);
    if (error.status)
        return cp_fail(context, "%s", error.text);
    if (!input->chosen.word && find_chosen(input, context, file, input->joined = joined))
        return CP_BAD_JOB;
    if (!(source->places = cp_alloc(context, joined.count + 1, sizeof *source->places)))
        return CP_ERROR;
    source->collections = joined.count;
    for (uint32_t i = 0; i < joined.count; i++) {
        const uint32_t place = input->chosen.count ? place_of(input->chosen, joined.word[i]) : i;
        source->places[i] = input->chosen.count && place == input->chosen.count ? NOT_CHOSEN : place;
        input->rearranges |= source->places[i] != i;
    }
    for (uint32_t i = 0; i < input->chosen.count; i++)
        if (place_of(joined, input->chosen.word[i]) == joined.count)
            return cp_fail_key(context, "collections", "names \"%s\", which %s lacks", input->chosen.word[i],
                               source->path);
    return CP_OK;
}

bool is_chosen_collection(const input_state *input, const char *name) {
    return place_of(input->chosen, name) < input->chosen.count;
}

int note_attributes(input_table *table, cp_context *context, const cp_event_file *file, bool first) {
    cp_error error = {0};
    for (uint32_t i = 0; i < ATTRIBUTES; i++) {
        const char *text = cp_file_attribute(file->file, table->name, cp_hits_attributes[i], &error);
        const char *known = table->attributes[i];
        if (first)
            table->attributes[i] = text ? keep(context, text) : NULL;
        else if (text && known ? strcmp(text, known) == 0 : text == known)
            continue;
        else if (i == DEPOSITS)
            cp_file_fail(file->file, &error, "/%s is %smarked as simulated deposits, unlike in the files before it",
                         table->name, text ? "" : "not ");
        else if (i == COLLECTIONS)
            table->mixed = true;
        else if (!known)
            table->attributes[i] = keep(context, text);
    }
    return error.status ? cp_fail(context, "%s", error.text) : CP_OK;
}

/* `hits`, or else the only table of hits or cells. */
static input_table *main_hits(const input_state *input) {
    input_table *found = NULL;
    uint32_t count = 0;
    for (input_table *table = input->tables; table; table = table->next) {
        if (strcmp(table->name, "hits") == 0)
            return table;
        if ((table->kind == HITS || table->kind == CELLS) && ++count)
            found = table;
    }
    return count == 1 ? found : NULL;
}

static cp_column *hit_column(const input_table *table, const char *name) {
    for (cp_column *column = table->columns; column < table->columns + table->count; column++)
        if (strcmp(column->name, name) == 0 && !(column->flags & CP_SCALAR))
            return column;
    return NULL;
}

int check_hits(input_state *input, cp_context *context) {
    for (const input_table *table = input->tables; table && input->rearranges; table = table->next)
        for (const reference *link = table->references; link; link = link->next)
            if (strcmp(link->table, "hits") == 0)
                return cp_fail_key(context, "collections",
                                   "cannot choose among the hits, since %s.%s holds rows of all of them; convert only "
                                   "the collections that you want",
                                   table->name, table->columns[link->column].name);
    if (!input->sampling_fraction.count && !input->chosen.count)
        return CP_OK;
    input_table *hits = input->hits = main_hits(input);
    if (!input->sampling_fraction.count)
        return CP_OK;
    if (!hits || !hit_column(hits, "energy"))
        return cp_fail_key(context, "sampling_fraction",
                           "sampling_fraction needs one table of hits with energies; name it in \"collections\"");
    if (hits->attributes[FRACTION])
        return cp_fail_key(context, "sampling_fraction",
                           "the energies of \"%s\" have been divided by the sampling fraction %s already; leave it out",
                           hits->name, hits->attributes[FRACTION]);
    if (input->sampling_fraction.count > 1 && hits->mixed && !input->chosen.count)
        return cp_fail_key(context, "sampling_fraction",
                           "the files join different collections, so name those that the fractions are for in "
                           "\"collections\"");
    hit_column(hits, "energy")->type = CP_F32;
    if (hit_column(hits, "noise"))
        hit_column(hits, "noise")->type = CP_F32;
    return CP_OK;
}

int declare_attributes(const input_state *input, cp_context *context, const input_table *table) {
    const char *const *stored = table->attributes;
    cp_set_attribute(context, table->table, cp_hits_attributes[FRACTION], stored[FRACTION]);
    if (table != input->hits) {
        cp_set_attribute(context, table->table, cp_hits_attributes[DEPOSITS], stored[DEPOSITS]);
        cp_set_attribute(context, table->table, cp_hits_attributes[COLLECTIONS],
                         table->mixed ? NULL : stored[COLLECTIONS]);
        return CP_OK;
    }
    const bool joined = !table->mixed && strcmp(table->name, "hits") == 0;
    return cp_describe_hits(context, table->table, input->sampling_fraction,
                            input->chosen.count ? input->chosen
                            : joined            ? input->joined
                                                : (cp_words){0},
                            stored[DEPOSITS] && strcmp(stored[DEPOSITS], "simulated") == 0);
}

/* One event's hits on their way into the job's order. */
typedef struct arrangement {
    const input_table *table;
    cp_context *context;
    cp_event event;
    uint32_t rows;
    uint8_t *collection; /* of each row: first as the file numbers them, and then as the job does */
    uint32_t *order;
    char *spare;
} arrangement;

static size_t row_bytes(const cp_column *column) {
    return column->flags & CP_SCALAR ? 0 : (size_t)column->width * cp_type_size(column->type);
}

static void *column_data(const arrangement *at, const cp_column *column) {
    const uint32_t index = column ? (uint32_t)(column - at->table->columns) : 0;
    const bool there = column && cp_has_column(at->context, at->table->table, index);
    return there ? cp_column_data(at->event, at->table->table, index) : NULL;
}

static void gather(const arrangement *at, char *data, size_t bytes) {
    for (uint32_t row = 0; row < at->rows; row++)
        memcpy(at->spare + row * bytes, data + at->order[row] * bytes, bytes);
    memcpy(data, at->spare, at->rows * bytes);
}

/* Keeps the chosen collections, in the order in which the job names them. A counting sort keeps each one's order. */
static void rearrange(arrangement *at, const uint32_t *places) {
    uint32_t first[MOST_COLLECTIONS + 2] = {0};
    for (uint32_t row = 0; row < at->rows; row++)
        first[places[at->collection[row]] + 1]++;
    for (uint32_t place = 0; place < MOST_COLLECTIONS; place++)
        first[place + 1] += first[place];
    const uint32_t kept = first[NOT_CHOSEN];
    for (uint32_t row = 0; row < at->rows; row++) {
        const uint32_t place = places[at->collection[row]];
        at->order[first[place]++] = row;
        at->collection[row] = (uint8_t)place;
    }
    at->rows = kept;
    gather(at, (char *)at->collection, 1);
    for (const cp_column *column = at->table->columns; column < at->table->columns + at->table->count; column++)
        if (row_bytes(column) && column_data(at, column))
            gather(at, column_data(at, column), row_bytes(column));
    const cp_column *numbers = hit_column(at->table, "collection");
    if (column_data(at, numbers))
        cp_convert_numbers(CP_U8, at->collection, numbers->type, column_data(at, numbers), kept, 1);
    cp_set_rows(at->event, at->table->table, kept);
}

static void scale(const arrangement *at, cp_numbers fractions, const cp_column *column) {
    float *values = column_data(at, column);
    for (uint32_t row = 0, end = 0; values && row < at->rows; row = end) {
        while (end < at->rows && at->collection[end] == at->collection[row])
            end++;
        cp_scale_deposits(values + (size_t)row * column->width, (size_t)(end - row) * column->width, fractions,
                          at->collection[row]);
    }
}

/* The column `collection` of these rows, if the job needs it, and otherwise zeros. NULL on failure. */
static uint8_t *read_collections(const input_state *input, cp_context *context, const source_file *source,
                                 const cp_file_table *stored, uint64_t row, uint64_t rows, cp_error *error) {
    uint8_t *collection = cp_temporary(context, rows + 1, 1);
    if (!collection || source->collections < 2 || !(input->rearranges || input->sampling_fraction.count > 1))
        return collection;
    const cp_file_column *column = cp_find_file_column(stored, "collection", 0);
    if (!column || column->column.width != 1)
        cp_file_fail(source->open->file, error, "/hits joins several collections, but has no column \"collection\"");
    else
        cp_dataset_read(column->dataset, row, rows, CP_U8, "", collection, error);
    for (uint64_t i = 0; i < rows && !error->status; i++)
        if (collection[i] >= source->collections)
            cp_file_fail(source->open->file, error, "/hits/collection has %u, but /hits joins only %u collections",
                         collection[i], source->collections);
    return error->status ? NULL : collection;
}

void arrange_hits(const input_state *input, cp_context *context, const source_file *source, uint64_t index,
                  uint32_t first, uint32_t count, cp_error *error) {
    const input_table *table = input->hits;
    const cp_file_table *stored = table ? cp_find_file_table(source->open, table->name) : NULL;
    if (!stored || error->status)
        return;
    const uint64_t *offsets = stored->offsets + index;
    uint64_t most = 1, widest = 1;
    for (uint32_t i = 0; input->rearranges && i < count; i++)
        most = cp_most(most, offsets[i + 1] - offsets[i]);
    for (uint32_t i = 0; i < table->count; i++)
        widest = cp_most(widest, cp_has_column(context, table->table, i) ? row_bytes(&table->columns[i]) : 0);
    uint8_t *collections = read_collections(input, context, source, stored, *offsets, offsets[count] - *offsets, error);
    arrangement at = {table, context, .order = cp_temporary(context, most, sizeof *at.order),
                      .spare = cp_temporary(context, most, widest)};
    for (uint32_t i = 0; collections && at.order && at.spare && i < count; i++) {
        at.event = cp_host_event(context, first + i);
        at.rows = (uint32_t)(offsets[i + 1] - offsets[i]);
        at.collection = collections + (offsets[i] - *offsets);
        if (input->rearranges)
            rearrange(&at, source->places);
        if (input->sampling_fraction.count) {
            scale(&at, input->sampling_fraction, hit_column(table, "energy"));
            scale(&at, input->sampling_fraction, hit_column(table, "noise"));
        }
    }
}
