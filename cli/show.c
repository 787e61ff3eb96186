/* calopipe show: what a file holds. */
#include "cli/commands.h"

#include <calopipe/event_file.h>

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SKIPPED_SHOWN = 10 };

static const char usage[] = "usage: calopipe show [--job | --event POSITION] FILE\n\n"
                            "Lists what an event, geometry or conditions file holds.\n\n"
                            "  --job             prints the resolved job that wrote the file, ready to run again\n"
                            "  --event POSITION  prints every row of one event, counted from 0\n";

static void print_dataset(const char *name, const cp_dataset *dataset) {
    char shape[CP_MAX_RANK * sizeof(cp_short_text)] = "";
    for (size_t i = 0, end = 0; i < dataset->rank; i++)
        end += (size_t)snprintf(shape + end, sizeof shape - end, "%s%" PRIu64, i ? ", " : "", dataset->shape[i]);
    printf("  %-28s %-5s [%s]%s%s\n", name, dataset->numbers ? cp_type_name(dataset->type) : "other", shape,
           *dataset->unit ? " " : "", dataset->unit);
}

static void print_datasets(cp_file *file, const char *group, cp_error *error) {
    const cp_dataset *const *dataset = cp_file_datasets(file, group, error);
    if (dataset && *dataset)
        printf("\n%s\n", *group ? group : "datasets");
    for (; dataset && *dataset; dataset++)
        print_dataset((*dataset)->name + strlen(group) + (*group != '\0'), *dataset);
}

static void print_tables(const cp_event_file *file) {
    for (const cp_file_table *table = file->tables; table < file->tables + file->count; table++) {
        if (table->offsets)
            printf("\n%s: %" PRIu64 " rows\n", table->name, table->offsets[file->events]);
        else if (file->events)
            printf("\n%" PRIu64 " events, from %u:%" PRIu64 " to %u:%" PRIu64 "\n", file->events, file->run[0],
                   file->number[0], file->run[file->events - 1], file->number[file->events - 1]);
        else
            puts("\n0 events");
        for (uint32_t i = 0; i < table->count; i++)
            print_dataset(table->columns[i].dataset->name + strlen(table->name) + 1, table->columns[i].dataset);
    }
}

static void print_skipped(cp_file *file, cp_error *error) {
    uint64_t count = 0;
    const char *const *reasons =
        cp_file_entry(file, "skipped/reason", error) ? cp_file_strings(file, "skipped/reason", &count, error) : NULL;
    if (reasons)
        printf("\n%" PRIu64 " skipped events\n", count);
    for (uint64_t i = 0; reasons && i < count && i <= MOST_SKIPPED_SHOWN; i++)
        printf("  %s\n", i < MOST_SKIPPED_SHOWN ? reasons[i] : "and more, in /skipped");
}

static void print_provenance(cp_file *file, cp_error *error) {
    cp_provenance made;
    if (!cp_file_entry(file, "provenance/stamps", error) || cp_read_provenance(file, &made, error))
        return;
    printf("\nwritten by calopipe %s on %s, from %" PRIu64 " events (%s)\n", made.version, made.backend, made.events,
           made.selection);
    if (made.shards > 1 || made.part || !made.last)
        printf("  shard %" PRIu64 "/%" PRIu64 ", part %" PRIu64 "%s\n", made.shard, made.shards, made.part,
               made.last ? " (the last)" : "");
    for (const char *const *input = made.inputs; *input; input++)
        printf("  read %s\n", *input);
    if (!*made.inputs && (made.shard || made.part))
        puts("  the first part of the first shard lists any inputs");
}

static void show_contents(cp_file *file, cp_error *error) {
    const char *format = cp_file_attribute(file, "", "calopipe_format", error);
    const cp_event_file *events =
        format && strcmp(format, "events") == 0 ? cp_event_file_open(cp_file_path(file), error) : NULL;
    const char *const *pair = cp_file_attributes(file, "", error);
    if (pair)
        puts(cp_file_path(file));
    for (; pair && *pair; pair += 2)
        printf("  %s: %s\n", pair[0], pair[1]);
    if (!events) {
        print_datasets(file, "", error);
        return;
    }
    print_tables(events);
    print_datasets(file, "results", error);
    print_skipped(file, error);
    print_provenance(file, error);
    cp_file_close(events->file);
}

static void show_job(cp_file *file, cp_error *error) {
    cp_provenance made;
    if (cp_read_provenance(file, &made, error) == CP_OK)
        printf("; Run by calopipe %s with %s shard=%" PRIu64 "/%" PRIu64 ".\n%s", made.version, made.selection,
               made.shard, made.shards, made.job);
}

static void print_value(const cp_column *column, const void *values, uint64_t row) {
    for (uint32_t k = 0; k < column->width; k++)
        printf("%c%s", k ? ',' : '\t', cp_format_number(column->type, values, row * column->width + k).text);
}

/* Scalars come one to a line, and then the rows, with tabs between the columns. */
static void print_rows(const cp_event_file *file, const cp_file_table *table, uint64_t event, cp_error *error) {
    const uint64_t first = table->offsets ? table->offsets[event] : 0,
                   rows = table->offsets ? table->offsets[event + 1] - first : 0;
    void **values = cp_file_alloc(file->file, table->count, sizeof *values, error);
    for (uint32_t i = 0; i < table->count && !error->status; i++) {
        const cp_column *column = &table->columns[i].column;
        const bool scalar = column->flags & CP_SCALAR;
        if (!table->columns[i].dataset->numbers)
            continue;
        void *data = cp_file_alloc(file->file, (scalar ? 1 : rows) * column->width, cp_type_size(column->type), error);
        if (!cp_dataset_read(table->columns[i].dataset, scalar ? event : first, scalar ? 1 : rows, column->type, "",
                             data, error) &&
            scalar) {
            printf("%s.%s", table->name, column->name);
            print_value(column, data, 0);
            putchar('\n');
        }
        values[i] = scalar ? NULL : data;
    }
    for (uint64_t line = 0; table->offsets && line <= rows && !error->status; line++) {
        if (line)
            printf("%" PRIu64, line - 1);
        else
            fputs(table->name, stdout);
        for (uint32_t i = 0; i < table->count; i++)
            if (values[i] && line)
                print_value(&table->columns[i].column, values[i], line - 1);
            else if (values[i])
                printf("\t%s", table->columns[i].column.name);
        putchar('\n');
    }
}

static void show_event(const char *path, const char *position, cp_error *error) {
    const uint64_t event = strtoull(position, NULL, 10);
    if (!*position || position[strspn(position, "0123456789")])
        cp_error_set(error, CP_BAD_JOB, "--event is \"%s\"; expected a position in the file, counted from 0", position);
    const cp_event_file *file = cp_event_file_open(path, error);
    if (!file)
        return;
    if (event < file->events)
        printf("event %u:%" PRIu64 "\n", file->run[event], file->number[event]);
    else
        cp_error_set(error, CP_BAD_JOB, "--event is %s, but %s has only %" PRIu64 " events", position, path,
                     file->events);
    for (uint32_t i = 0; i < file->count && !error->status; i++)
        print_rows(file, &file->tables[i], event, error);
    cp_file_close(file->file);
}

int cp_command_show(int argc, char **argv) {
    static const struct option options[] = {{"job", no_argument, NULL, 'j'},
                                            {"event", required_argument, NULL, 'e'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool job = false;
    const char *position = NULL;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        if (option == 'j')
            job = true;
        else if (option == 'e')
            position = optarg;
        else
            return cp_usage(usage, option == 'h');
    if (argc - optind != 1 || (job && position))
        return cp_usage(usage, false);

    cp_error error = {0};
    char room[PATH_MAX];
    const char *path = cp_file_argument(argv[optind], room);
    cp_file *file = position ? NULL : cp_file_open(path, NULL, &error);
    if (position)
        show_event(path, position, &error);
    else if (file)
        (job ? show_job : show_contents)(file, &error);
    cp_file_close(file);
    return cp_exit_status(&error);
}
