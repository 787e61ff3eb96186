/* Hits that were joined from several collections, or are simulated deposits: choosing among them, and scaling them. */
#include "input.h"

#include <calopipe/deposits.h>

enum { MOST_COLLECTIONS = 256, NOT_CHOSEN = MOST_COLLECTIONS, SCALED = 2 /* columns of a table */ };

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

static cp_column *scaled_column(const input_state *input, const input_table *table, size_t which) {
    return hit_column(table, which == 0 ? "energy" : table == input->hits ? "noise" : "et");
}

/* Whether the table, such as the true showers, holds sums of the deposits that the job scales. */
static bool sums_scaled_hits(const input_state *input, const input_table *table) {
    return input->sampling_fraction.count && table != input->hits && table->attributes[DEPOSITS] &&
           hit_column(table, "et");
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
    for (const input_table *table = input->tables; table; table = table->next)
        for (size_t i = 0; i < SCALED && (table == hits || sums_scaled_hits(input, table)); i++)
            if (scaled_column(input, table, i))
                scaled_column(input, table, i)->type = CP_F32;
    return CP_OK;
}

int declare_attributes(const input_state *input, cp_context *context, const input_table *table) {
    const char *const *stored = table->attributes;
    cp_set_attribute(context, table->table, cp_hits_attributes[FRACTION], stored[FRACTION]);
    if (table != input->hits) {
        cp_set_attribute(context, table->table, cp_hits_attributes[DEPOSITS],
                         sums_scaled_hits(input, table) ? NULL : stored[DEPOSITS]);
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

/* A column of one event, as doubles. NULL on failure. */
static const double *read_doubles(cp_context *context, const cp_event_file *file, const cp_file_table *table,
                                  const char *name, uint64_t index, cp_error *error) {
    const cp_file_column *column = table ? cp_find_file_column(table, name, 0) : NULL;
    if (!column || column->column.width != 1) {
        cp_file_fail(file->file, error, "its true showers lack members with \"%s\"; give one sampling_fraction for all",
                     name);
        return NULL;
    }
    const uint64_t rows = table->offsets[index + 1] - table->offsets[index];
    double *values = cp_temporary(context, rows + 1, sizeof *values);
    return values && !cp_dataset_read(column->dataset, table->offsets[index], rows, CP_F64, "", values, error) ? values
                                                                                                               : NULL;
}

/* For each shower of an event, the fraction of its own mix of collections. NULL on failure. */
static const double *mix_fractions(const input_state *input, const arrangement *hits, const cp_event_file *file,
                                   const input_table *showers, uint64_t index, cp_error *error) {
    cp_context *context = hits->context;
    char name[256];
    snprintf(name, sizeof name, "%s_members", showers->name);
    const cp_file_table *members = cp_find_file_table(file, name);
    const uint32_t rows = cp_rows(hits->event, showers->table);
    const double *owner = read_doubles(context, file, members, "cluster", index, error);
    const double *hit = read_doubles(context, file, members, "hit", index, error);
    const double *weight = read_doubles(context, file, members, "weight", index, error);
    const double *energy =
        read_doubles(context, file, cp_find_file_table(file, hits->table->name), "energy", index, error);
    double *seen = cp_temporary(context, rows + 1, sizeof *seen),
           *whole = cp_temporary(context, rows + 1, sizeof *whole);
    if (!owner || !hit || !weight || !energy || !seen || !whole)
        return NULL;
    for (uint64_t m = 0; m < members->offsets[index + 1] - members->offsets[index]; m++) {
        if (!(owner[m] >= 0 && owner[m] < rows && hit[m] >= 0 && hit[m] < hits->rows)) {
            cp_file_fail(file->file, error, "/%s names a shower or a hit that its event lacks", name);
            return NULL;
        }
        const double share = weight[m] * energy[(uint32_t)hit[m]];
        seen[(uint32_t)owner[m]] += share;
        whole[(uint32_t)owner[m]] +=
            share / cp_fraction_of(input->sampling_fraction, hits->collection[(uint32_t)hit[m]]);
    }
    for (uint32_t row = 0; row < rows; row++)
        seen[row] = seen[row] != 0 && whole[row] != 0 ? seen[row] / whole[row] : 1;
    return seen;
}

static void scale_showers(const input_state *input, const arrangement *hits, const cp_event_file *file,
                          const input_table *showers, uint64_t index, cp_error *error) {
    const arrangement at = {showers, hits->context, hits->event, cp_rows(hits->event, showers->table)};
    const bool one = input->sampling_fraction.count == 1;
    const double *mixed = NULL;
    for (size_t i = 0; i < SCALED && at.rows; i++) {
        float *values = column_data(&at, scaled_column(input, showers, i));
        if (values && !one && !mixed)
            mixed = mix_fractions(input, hits, file, showers, index, error);
        for (uint32_t row = 0; values && (one || mixed) && row < at.rows; row++)
            values[row] = (float)((double)values[row] / (one ? input->sampling_fraction.value[0] : mixed[row]));
    }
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
        for (size_t k = 0; input->sampling_fraction.count && k < SCALED; k++)
            scale(&at, input->sampling_fraction, scaled_column(input, table, k));
        for (const input_table *other = input->tables; other; other = other->next)
            if (sums_scaled_hits(input, other))
                scale_showers(input, &at, source->open, other, index + i, error);
    }
}
