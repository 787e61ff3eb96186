#include "cli/commands.h"

#include <calopipe/install.h>
#include <calopipe/tools.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *help;
} commands[] = {
    {"run", cp_command_run, "runs a job"},
    {"check", cp_command_check, "validates a job, and prints its chain and memory plan"},
    {"bench", cp_command_bench, "measures a job's throughput and latency"},
    {"show", cp_command_show, "lists what a file holds, or prints the job that wrote it"},
    {"diff", cp_command_diff, "compares two files bit for bit"},
    {"merge", cp_command_merge, "joins the shards and parts of an output"},
    {"submit", cp_command_submit, "runs a job in shards on Slurm"},
    {"modules", cp_command_modules, "lists the modules, or describes one"},
    {"new-module", cp_command_new_module, "writes a working plugin project"},
};

int cp_usage(const char *text, bool asked) {
    fputs(text, asked ? stdout : stderr);
    return asked ? CP_OK : CP_BAD_JOB;
}

int cp_exit_status(const cp_error *error) {
    if (error->status)
        fprintf(stderr, "calopipe: %s\n", error->text);
    return error->status;
}

const char *cp_file_argument(const char *path, char room[PATH_MAX]) {
    const char *name = cp_installed_name(path);
    if (name)
        snprintf(room, PATH_MAX, "%s/%s", cp_install_folder(CP_INSTALL_DATA), name);
    return name ? room : path;
}

static int usage(FILE *to, int status) {
    fputs("usage: calopipe COMMAND [ARGUMENTS]\n\n", to);
    for (size_t i = 0; i < CP_LENGTH(commands); i++)
        fprintf(to, "  %-11s %s\n", commands[i].name, commands[i].help);
    fputs("\n`calopipe COMMAND --help` says more. Try `calopipe run calopipe:demo.ini`.\n", to);
    return status;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2)
        return usage(stderr, CP_BAD_JOB);
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return usage(stdout, CP_OK);
    if (strcmp(name, "--version") == 0) {
        puts("calopipe " CP_VERSION);
        return CP_OK;
    }
    cp_suggestion nearest = {.wanted = name};
    for (size_t i = 0; i < CP_LENGTH(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].main(argc - 1, argv + 1);
        cp_suggest(&nearest, commands[i].name);
    }
    fprintf(stderr, "calopipe: there is no command \"%s\"%s\n", name, cp_suggestion_text(&nearest));
    return CP_BAD_JOB;
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* the write fails instead, and the command says so */
    const int status = dispatch(argc, argv);
    if (status != CP_OK || (fflush(stdout) == 0 && !ferror(stdout)))
        return status;
    fputs("calopipe: cannot write to the standard output\n", stderr);
    return CP_ERROR;
}
