/* calopipe merge: joins shards and parts. */
#include "cli/commands.h"

#include <calopipe/output.h>

#include <getopt.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "usage: calopipe merge [--force] [--format MODULE] OUT IN...\n\n"
    "Joins all the shards and parts of one job's output, given in any order, and adds up their histograms.\n"
    "Refuses if one is missing or repeated, or is from other settings or inputs.\n"
    "An IN may be a pattern in quotes, for more files than a command line holds.\n\n"
    "  --force          replaces OUT even if it is no earlier merge\n"
    "  --format MODULE  the name or path of the module that wrote the files, if it is not on the plugin path\n";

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
    static const struct option options[] = {{"force", no_argument, NULL, 'f'},
                                            {"format", required_argument, NULL, 'm'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    cp_merge_options wanted = {.uses = remove_if_stopped};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        if (option == 'f')
            wanted.force = true;
        else if (option == 'm')
            wanted.format = optarg;
        else
            return cp_usage(usage, option == 'h');
    if (argc - optind < 2)
        return cp_usage(usage, false);

    cp_error error = {0};
    cp_host_pool pool = {0};
    const char *output = argv[optind], **pieces = NULL;
    size_t count = 0, room = 0;
    for (char **word = argv + optind + 1; *word; word++) {
        glob_t matches = {0};
        const bool pattern = access(*word, F_OK) != 0 && glob(*word, 0, NULL, &matches) == 0;
        for (size_t i = 0; i < (pattern ? matches.gl_pathc : 1); i++)
            if (!cp_make_room(&pieces, &room, count + 1, sizeof *pieces, &error)) {
                pieces[count++] = pattern ? cp_pool_print(&pool, &error, "%s", matches.gl_pathv[i]) : *word;
                pieces[count] = NULL;
            }
        globfree(&matches);
    }
    uint64_t events;
    if (!error.status && cp_merge(output, pieces, &wanted, &events, &error) == CP_OK)
        printf("merged %" PRIu64 " events from %zu files into %s\n", events, count, output);
    free(pieces);
    cp_pool_free(&pool);
    return cp_exit_status(&error);
}
