/* The commands. Each gets its own name as argv[0], and returns the exit status. */
#ifndef CP_CLI_COMMANDS_H
#define CP_CLI_COMMANDS_H

#include <calopipe/error.h>

#include <limits.h>

int cp_command_run(int argc, char **argv);
int cp_command_check(int argc, char **argv);
int cp_command_bench(int argc, char **argv);
int cp_command_show(int argc, char **argv);
int cp_command_diff(int argc, char **argv);
int cp_command_merge(int argc, char **argv);
int cp_command_submit(int argc, char **argv);
int cp_command_modules(int argc, char **argv);
int cp_command_new_module(int argc, char **argv);

/* Prints a command's usage: as help if that was `asked` for, and else as an error. Returns the exit status. */
int cp_usage(const char *text, bool asked);
/* Prints the error, if there is one, and returns its status. */
int cp_exit_status(const cp_error *error);
/* A file that the command line names: `path` itself, or the installed one, written into `room`, for "calopipe:NAME". */
const char *cp_file_argument(const char *path, char room[PATH_MAX]);

#endif
