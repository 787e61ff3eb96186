/* calopipe merge: joins shards and parts. */
#include "files/merge.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "files/draft.h"
#include "job/paths.h"
#include "job/text.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "usage: calopipe merge OUT IN...\n\n"
    "Joins all the shards and parts of one job's output, given in any order, and adds up their histograms.\n"
    "Refuses if one is missing or repeated, or is from other settings or inputs.\n";

static int refuse_among(const char *output, const char *const *inputs, cp_error *error) {
    for (; *inputs; inputs++)
        if (cp_same_file(*inputs, output))
            return cp_error_set(error, CP_BAD_JOB, "the output would overwrite the input %s; choose another name",
                                *inputs);
    return error->status;
}

/* Makes the recorded job name the merged file in place of a piece, and gives the storage that the job asked for.
 * The new text lasts until `*job` is freed. */
static cp_draft_options adopt_job(cp_provenance *made, const char *output, cp_config **job, cp_error *error) {
    cp_draft_options storage = {0};
    if (error->status || cp_config_parse("/provenance/job", made->job, strlen(made->job), job, error))
        return storage;
    for (const cp_config_section *section = (*job)->sections; section; section = section->next)
        for (cp_setting *setting = section->settings; setting; setting = setting->next)
            setting->resolved = setting->value;
    const cp_config_section *writer = cp_config_find(*job, made->section);
    cp_setting *file = writer ? cp_config_get(writer, "file") : NULL;
    const char *path = cp_absolute_path(*job, (*job)->folder, output, error);
    if (file && path)
        file->resolved = cp_join_words(*job, (cp_words){&path, 1}, error);
    made->job = cp_config_resolved(*job, error);
    const cp_setting *level = writer ? cp_config_get(writer, "compression") : NULL;
    cp_quantity number;
    if (level && cp_parse_quantity(level->value, "", &number) && number.magnitude <= 9)
        storage.compression = (uint32_t)number.magnitude;
    return storage;
}

int cp_command_merge(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    const int option = getopt_long(argc, argv, "h", options, NULL);
    if (option != -1 || argc - optind < 2)
        return cp_usage(usage, option == 'h');
    const char *output = argv[optind], **inputs = (const char **)argv + optind + 1;
    const uint32_t count = cp_count_names(inputs);

    cp_error error = {0};
    cp_provenance whole;
    cp_config *job = NULL;
    refuse_among(output, inputs, &error);
    cp_file *first = cp_order_pieces(inputs, count, &whole, &error);
    if (first) {
        refuse_among(output, whole.inputs, &error);
        const cp_draft_options storage = adopt_job(&whole, output, &job, &error);
        cp_draft *draft = cp_draft_open(output, "events", &storage, &error);
        if (draft)
            cp_remove_if_stopped(draft->file.temporary);
        const uint64_t events = cp_join_pieces(inputs, count, draft, first, &error);
        cp_write_provenance(draft, &whole, &error);
        if (cp_draft_commit(draft, &error) == CP_OK)
            printf("merged %" PRIu64 " events from %u files into %s\n", events, count, output);
    }
    cp_config_free(job);
    cp_file_close(first);
    return cp_exit_status(&error);
}
