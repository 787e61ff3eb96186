/* calopipe merge: joins shards and parts. */
#include "io/merge.h"
#include "cli/commands.h"
#include "job/config.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: calopipe merge OUT IN...\n\n"
    "Joins all the shards and parts of one job's output, given in any order, and adds up their histograms.\n"
    "Refuses if one is missing or repeated, or is from other settings or inputs.\n";

/* The level that the job asked for. */
static uint32_t compression_of(const cp_provenance *made, cp_error *error) {
    cp_config *job = NULL;
    if (error->status || cp_config_parse("/provenance/job", made->job, strlen(made->job), &job, error))
        return 0;
    const cp_config_section *section = cp_config_find(job, made->section);
    const char *text = section ? cp_config_text(job, section, "compression", error) : NULL;
    const unsigned long level = text ? strtoul(text, NULL, 10) : 0;
    cp_config_free(job);
    return level <= 9 ? (uint32_t)level : 0;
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
    cp_refuse_among(output, inputs, &error);
    cp_file *first = cp_order_pieces(inputs, count, &whole, &error);
    if (first) {
        cp_refuse_among(output, whole.inputs, &error);
        const cp_draft_options storage = {.compression = compression_of(&whole, &error)};
        cp_draft *draft = cp_draft_open(output, "events", &storage, &error);
        const uint64_t events = cp_join_pieces(inputs, count, draft, first, &error);
        cp_write_provenance(draft, &whole, &error);
        if (cp_draft_commit(draft, &error) == CP_OK)
            printf("merged %" PRIu64 " events from %u files into %s\n", events, count, output);
    }
    cp_file_close(first);
    return cp_exit_status(&error);
}
