/* calopipe diff: compares two files bit for bit, a block at a time. */
#include "cli/commands.h"

#include <calopipe/event_file.h>

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { DIFFERENT = 1, UNREADABLE = 3, BLOCK_BYTES = 4 << 20 };

static const char usage[] =
    "usage: calopipe diff A B\n\n"
    "Compares two files bit for bit, apart from their provenance, and names the first event that differs.\n"
    "The exit status is 0 if they are the same, 1 if they differ, and 3 if one cannot be read.\n";

/* Differences are ranked: the layout, then each event with its identity and row counts first, then all the rest. */
#define LAYOUT_RANK 0
#define EVENT_RANK(position, is_structure) (2 * (position) + 2 - (is_structure))
#define OTHER_RANK (UINT64_MAX - 1)
#define NO_RANK UINT64_MAX

typedef struct comparison {
    cp_file *files[2];
    const cp_event_file *events[2]; /* NULL for a file of another format */
    uint64_t rank;                  /* of the first difference so far */
    char text[2048];
    cp_error error;
} comparison;

static CP_PRINTF(3, 4) void differ(comparison *self, uint64_t rank, const char *format, ...) {
    if (rank >= self->rank)
        return;
    self->rank = rank;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->text, sizeof self->text, format, arguments);
    va_end(arguments);
}

static void differ_in(comparison *self, uint64_t rank, const char *what, const char *a, const char *b) {
    differ(self, rank, "%s is %s in %s and %s in %s", what, a, cp_file_path(self->files[0]), b,
           cp_file_path(self->files[1]));
}

/* The table that a dataset belongs to, or NULL; `*column` gets its name within that. */
static const cp_file_table *table_of(const cp_event_file *file, const char *name, const char **column) {
    char group[1024];
    const size_t length = strcspn(name, "/");
    snprintf(group, sizeof group, "%.*s", (int)length, name);
    *column = name + length + (name[length] == '/');
    return file && name[length] ? cp_find_file_table(file, group) : NULL;
}

/* Words for one number of a dataset of the first file. Returns the rank of a difference there. */
static uint64_t describe_place(const comparison *self, const cp_dataset *dataset, uint64_t index, char *text,
                               size_t size) {
    const cp_event_file *file = self->events[0];
    const char *column = NULL;
    const cp_file_table *table = table_of(file, dataset->name, &column);
    const uint64_t row = index / dataset->width;
    char component[sizeof(cp_short_text)] = "", within[sizeof(cp_short_text)] = "";
    if (dataset->width > 1)
        snprintf(component, sizeof component, "[%" PRIu64 "]", index % dataset->width);
    uint64_t event = row;
    if (table && table->offsets && !strchr(column, '/')) {
        for (event = 0; event < file->events && table->offsets[event + 1] <= row;)
            event++;
        snprintf(within, sizeof within, ", row %" PRIu64, row - table->offsets[event]);
    }
    if (!table || event >= file->events) {
        snprintf(text, size, "row %" PRIu64 " of /%s%s", row, dataset->name, component);
        return OTHER_RANK;
    }
    snprintf(text, size, "event %u:%" PRIu64 " (position %" PRIu64 ")%s, column %s.%s%s", file->run[event],
             file->number[event], event, within, table->name, strrchr(dataset->name, '/') + 1, component);
    return EVENT_RANK(event, !table->offsets);
}

static void report_values(comparison *self, const cp_dataset *dataset, uint64_t first, char *const blocks[2]) {
    const uint32_t size = cp_type_size(dataset->type);
    uint64_t index = 0;
    while (memcmp(blocks[0] + index * size, blocks[1] + index * size, size) == 0)
        index++;
    char place[1024], values[2][2 * sizeof(cp_short_text)];
    for (int side = 0; side < 2; side++) {
        uint64_t bits = 0;
        memcpy(&bits, blocks[side] + index * size, size);
        const cp_short_text number = cp_format_number(dataset->type, blocks[side], index);
        snprintf(values[side], sizeof values[side], dataset->type >= CP_F32 ? "%s (0x%" PRIx64 ")" : "%s", number.text,
                 bits);
    }
    differ_in(self, describe_place(self, dataset, first * dataset->width + index, place, sizeof place), place,
              values[0], values[1]);
}

static void compare_numbers(comparison *self, const cp_dataset *a, const cp_dataset *b) {
    const uint64_t row_bytes = a->width * cp_type_size(a->type), rows = MIN(a->rows, b->rows);
    const uint64_t step = MIN(BLOCK_BYTES / row_bytes + 1, rows);
    char *blocks[2] = {malloc(step * row_bytes + 1), malloc(step * row_bytes + 1)};
    if (!blocks[0] || !blocks[1])
        cp_file_fail(self->files[0], &self->error, "there is not enough memory to compare /%s", a->name);
    for (uint64_t first = 0; blocks[0] && blocks[1] && first < rows; first += step) {
        const uint64_t count = MIN(step, rows - first);
        if (cp_dataset_read(a, first, count, a->type, "", blocks[0], &self->error) ||
            cp_dataset_read(b, first, count, b->type, "", blocks[1], &self->error))
            break;
        if (memcmp(blocks[0], blocks[1], count * row_bytes) != 0) {
            report_values(self, a, first, blocks);
            break;
        }
    }
    free(blocks[0]);
    free(blocks[1]);
}

static void compare_strings(comparison *self, const char *name) {
    const char *const *a = cp_file_strings(self->files[0], name, NULL, &self->error);
    const char *const *b = cp_file_strings(self->files[1], name, NULL, &self->error);
    for (uint64_t row = 0; a && b && a[row] && b[row]; row++)
        if (strcmp(a[row], b[row]) != 0)
            differ(self, OTHER_RANK, "row %" PRIu64 " of /%s is \"%s\" in %s and \"%s\" in %s", row, name, a[row],
                   cp_file_path(self->files[0]), b[row], cp_file_path(self->files[1]));
}

/* Those that both have: one that says more about a dataset does not change it. */
static void compare_attribute(comparison *self, const char *name, const char *key) {
    const char *a = cp_file_attribute(self->files[0], name, key, &self->error);
    const char *b = cp_file_attribute(self->files[1], name, key, &self->error);
    char what[1024];
    snprintf(what, sizeof what, "the attribute %s of /%s", key, name);
    if (a && b && strcmp(a, b) != 0)
        differ_in(self, LAYOUT_RANK, what, a, b);
}

static const char *describe_row(const cp_dataset *dataset, char *text, size_t size) {
    size_t end = (size_t)snprintf(text, size, "%s", dataset->numbers ? cp_type_name(dataset->type) : "text");
    for (uint32_t i = 1; i < dataset->rank; i++)
        end += (size_t)snprintf(text + end, size - end, "[%" PRIu64 "]", dataset->shape[i]);
    return text;
}

/* A dataset without a unit is in ours. */
static const char *unit_of(const cp_dataset *dataset, const cp_dataset *other) {
    return *dataset->unit ? dataset->unit : cp_standard_unit(other->unit);
}

static void compare_dataset(comparison *self, const cp_dataset *a, const cp_dataset *b) {
    char what[1024], texts[2][CP_MAX_RANK * sizeof(cp_short_text)];
    snprintf(what, sizeof what, "the type of /%s", a->name);
    if (strcmp(describe_row(a, texts[0], sizeof texts[0]), describe_row(b, texts[1], sizeof texts[1])) != 0)
        differ_in(self, LAYOUT_RANK, what, texts[0], texts[1]);
    for (const char *const *pair = cp_file_attributes(self->files[0], a->name, &self->error); pair && *pair; pair += 2)
        compare_attribute(self, a->name, *pair);
    snprintf(what, sizeof what, "the unit of /%s", a->name);
    if (cp_unit_factor(unit_of(a, b), unit_of(b, a)) != 1)
        differ_in(self, LAYOUT_RANK, what, unit_of(a, b), unit_of(b, a));
    if (self->rank == LAYOUT_RANK)
        return;
    if (a->rows != b->rows)
        differ(self, OTHER_RANK, "/%s has %" PRIu64 " rows in %s and %" PRIu64 " in %s", a->name, a->rows,
               cp_file_path(self->files[0]), b->rows, cp_file_path(self->files[1]));
    if (a->numbers)
        compare_numbers(self, a, b);
    else
        compare_strings(self, a->name);
}

static void compare_row_counts(comparison *self) {
    const cp_event_file *a = self->events[0], *b = self->events[1];
    const uint64_t events = MIN(a->events, b->events);
    if (a->events != b->events)
        differ(self, EVENT_RANK(events, true), "%s has %" PRIu64 " events and %s has %" PRIu64, cp_file_path(a->file),
               a->events, cp_file_path(b->file), b->events);
    for (const cp_file_table *table = a->tables + 1; table < a->tables + a->count; table++) {
        const cp_file_table *other = cp_find_file_table(b, table->name);
        uint64_t i = 0;
        while (other && i < events && table->offsets[i + 1] == other->offsets[i + 1])
            i++;
        if (other && i < events && a->run[i] == b->run[i] && a->number[i] == b->number[i])
            differ(self, EVENT_RANK(i, true),
                   "event %u:%" PRIu64 " (position %" PRIu64 ") has %" PRIu64 " rows of %s in %s and %" PRIu64 " in %s",
                   a->run[i], a->number[i], i, table->offsets[i + 1] - table->offsets[i], table->name,
                   cp_file_path(a->file), other->offsets[i + 1] - other->offsets[i], cp_file_path(b->file));
    }
}

static bool is_provenance(const char *name) {
    return strncmp(name, "provenance/", strlen("provenance/")) == 0 || strcmp(name, "skipped/reason") == 0;
}

static void compare_files(comparison *self) {
    compare_attribute(self, "", "calopipe_format");
    compare_attribute(self, "", "geometry_hash");
    compare_attribute(self, "", "positions_hash");
    if (self->events[0] && self->events[1])
        compare_row_counts(self);
    for (int side = 0; side < 2; side++) {
        const cp_dataset *const *dataset = cp_file_datasets(self->files[side], "", &self->error);
        for (; !self->error.status && *dataset; dataset++) {
            const char *name = (*dataset)->name, *column = NULL;
            const bool offsets = table_of(self->events[0], name, &column) && strcmp(column, "offsets") == 0;
            if (is_provenance(name))
                continue;
            if (cp_file_entry(self->files[!side], name, &self->error) != CP_ENTRY_DATASET) {
                differ(self, LAYOUT_RANK, "only %s has /%s", cp_file_path(self->files[side]), name);
            } else if (side == 0 && !offsets) {
                const cp_dataset *other = cp_file_dataset(self->files[1], name, &self->error);
                if (other)
                    compare_dataset(self, *dataset, other);
            }
        }
    }
}

int cp_command_diff(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    const int option = getopt_long(argc, argv, "h", options, NULL);
    if (option != -1 || argc - optind != 2)
        return cp_usage(usage, option == 'h');

    comparison self = {.rank = NO_RANK};
    for (int side = 0; side < 2; side++) {
        char room[PATH_MAX];
        const char *path = cp_file_argument(argv[optind + side], room);
        self.files[side] = cp_file_open(path, NULL, &self.error);
        const char *format = cp_file_attribute(self.files[side], "", "calopipe_format", &self.error);
        if (format && strcmp(format, "events") == 0 && (self.events[side] = cp_event_file_open(path, &self.error))) {
            cp_file_close(self.files[side]);
            self.files[side] = self.events[side]->file;
        }
    }
    if (self.files[0] && self.files[1] && !self.error.status)
        compare_files(&self);
    cp_file_close(self.files[0]);
    cp_file_close(self.files[1]);
    if (cp_exit_status(&self.error))
        return UNREADABLE;
    puts(self.rank == NO_RANK ? "no differences" : self.text);
    return self.rank == NO_RANK ? CP_OK : DIFFERENT;
}
