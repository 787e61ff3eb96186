/* calopipe new-module: writes a plugin project from the installed templates. */
#include "cli/commands.h"

#include <calopipe/install.h>
#include <calopipe/tools.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] = "usage: calopipe new-module NAME [--clusterer]\n\n"
                            "Writes a working plugin project in ./NAME: one source file, a Makefile and a job.\n"
                            "With --clusterer the plugin makes a standard cluster collection.\n";

enum { LONGEST_NAME = 128 }; /* of a section */

typedef struct project {
    const char *name;
    bool clusterer;
    cp_host_pool pool;
    cp_error error;
} project;

static int check_name(const char *name, cp_error *error) {
    static const char *const taken[] = {"job",       "input",  "cells",   "moments",    "output", "hits",
                                        "particles", "events", "results", "provenance", "skipped"};
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (!*name || *name == '-' || name[strspn(name, letters)] || strlen(name) > LONGEST_NAME)
        return cp_error_set(error, CP_BAD_JOB, "\"%s\" cannot name a module; use letters, digits, \"_\" and \"-\"",
                            name);
    for (size_t i = 0; i < CP_LENGTH(taken); i++)
        if (strcasecmp(name, taken[i]) == 0)
            return cp_error_set(error, CP_BAD_JOB,
                                "the project's job or its output has a \"%s\" already; choose another name", name);
    return CP_OK;
}

/* Writes a path so that make, and then the shell, read it as one word of plain text. */
static void write_path(FILE *out, const char *path) {
    fputc('\'', out);
    for (; *path; path++) {
        const char *escape = *path == '\'' ? "'\\'" : *path == '$' ? "$" : *path == '#' ? "\\" : "";
        fprintf(out, "%s%c", escape, *path);
    }
    fputc('\'', out);
}

static bool take(const char **at, const char *mark) {
    const bool found = strncmp(*at, mark, strlen(mark)) == 0;
    *at += found ? strlen(mark) : 0;
    return found;
}

static void fill_in(const project *made, const char *line, FILE *out) {
    char program[PATH_MAX];
    while (*line) {
        if (take(&line, "@NAME@"))
            fputs(made->name, out);
        else if (take(&line, "@MOMENTS@"))
            fputs(made->clusterer ? "[moments]\nmodule = moments\n\n" : "", out);
        else if (take(&line, "@PROGRAM@"))
            write_path(out, realpath("/proc/self/exe", program) ? program : "calopipe");
        else if (take(&line, "@LIBDIR@"))
            write_path(out, cp_install_folder(CP_INSTALL_LIBRARY));
        else
            fputc(*line++, out);
    }
}

static int write_file(project *made, const char *template, const char *name, const char *suffix) {
    const char *from =
        cp_pool_print(&made->pool, &made->error, "%s/templates/%s", cp_install_folder(CP_INSTALL_DATA), template);
    const char *to = cp_pool_print(&made->pool, &made->error, "%s/%s%s", made->name, name, suffix);
    if (!from || !to)
        return made->error.status;
    FILE *in = fopen(from, "re");
    if (!in)
        return cp_error_set(&made->error, CP_ERROR, "cannot read %s: %s", from, strerror(errno));
    FILE *out = fopen(to, "wxe");
    for (char line[256]; out && fgets(line, sizeof line, in);)
        fill_in(made, line, out);
    if (!out || (ferror(out) | fclose(out)))
        cp_error_set(&made->error, CP_ERROR, "cannot write %s: %s", to, strerror(errno));
    fclose(in);
    return made->error.status;
}

static int write_project(project *made) {
    if (mkdir(made->name, 0777) != 0)
        return cp_error_set(&made->error, errno == EEXIST ? CP_BAD_JOB : CP_ERROR, "cannot make the folder %s: %s",
                            made->name, strerror(errno));
    if (write_file(made, made->clusterer ? "clusterer.c" : "module.c", made->name, ".c") ||
        write_file(made, "job.ini", "job", ".ini") || write_file(made, "project.mk", "Makefile", ""))
        return made->error.status;
    printf("Wrote %s/%s.c, with a Makefile and job.ini. Next:\n  cd %s && make && make check\n", made->name, made->name,
           made->name);
    return CP_OK;
}

int cp_command_new_module(int argc, char **argv) {
    static const struct option options[] = {
        {"clusterer", no_argument, NULL, 'c'}, {"help", no_argument, NULL, 'h'}, {0}};
    project made = {.clusterer = false};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1; made.clusterer = true)
        if (option != 'c')
            return cp_usage(usage, option == 'h');
    if (argc - optind != 1)
        return cp_usage(usage, false);
    made.name = argv[optind];
    if (!check_name(made.name, &made.error))
        write_project(&made);
    cp_pool_free(&made.pool);
    return cp_exit_status(&made.error);
}
