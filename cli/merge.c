/* calopipe merge: joins shards and parts. */
#include "cli/commands.h"

#include <calopipe/output.h>

#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "usage: calopipe merge OUT IN...\n\n"
    "Joins all the shards and parts of one job's output, given in any order, and adds up their histograms.\n"
    "Refuses if one is missing or repeated, or is from other settings or inputs.\n";

static char unfinished[2][PATH_MAX]; /* the lock and the partial file */

static void remove_unfinished(int number) {
    unlink(unfinished[1]);
    unlink(unfinished[0]);
    _exit(128 + number);
}

static void remove_if_stopped(const char *path) {
    snprintf(unfinished[*unfinished[0] != '\0'], PATH_MAX, "%s", path);
    signal(SIGINT, remove_unfinished);
    signal(SIGTERM, remove_unfinished);
}

int cp_command_merge(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    const cp_merge_options wanted = {.uses = remove_if_stopped};
    const int option = getopt_long(argc, argv, "h", options, NULL);
    if (option != -1 || argc - optind < 2)
        return cp_usage(usage, option == 'h');
    const char *output = argv[optind], *const *pieces = (const char **)argv + optind + 1;

    cp_error error = {0};
    uint64_t events;
    if (cp_merge(output, pieces, &wanted, &events, &error) == CP_OK)
        printf("merged %" PRIu64 " events from %u files into %s\n", events, cp_count_names(pieces), output);
    return cp_exit_status(&error);
}
