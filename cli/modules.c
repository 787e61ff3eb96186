/* calopipe modules: lists modules, or describes them from their descriptors, as text or as the reference page. */
#include "cli/commands.h"

#include <calopipe/calopipe.h>
#include <calopipe/tools.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "usage: calopipe modules [NAME ...] [--markdown]\n\n"
    "Lists the modules on the search path, or describes those named. A NAME may be the path of\n"
    "a .so file, or `job` for the keys of [job]. --markdown prints reference pages.\n";

enum { CELLS = 4 }; /* of a row in a table */

typedef struct page {
    bool markdown;
    cp_catalogue *catalogue;
    cp_error error;
} page;

static const char *text_or_empty(const char *text) {
    return text ? text : "";
}

static const char *full_stop(const char *text, size_t length) {
    return length && !strchr(".?", text[length - 1]) ? "." : "";
}

/* Bit i of `code` marks cell i as something that a user types. */
static void print_row(const page *out, const char *const cell[CELLS], int code) {
    if (!out->markdown) {
        printf("  %-26s %-22s %-14s %s\n", cell[0], cell[1], cell[2], cell[3]);
        return;
    }
    for (int i = 0; i < CELLS; i++) {
        const bool is_code = (code >> i & 1) && *cell[i];
        printf("| %s", is_code ? "`" : "");
        for (const char *at = cell[i]; *at; at++)
            printf("%s%c", *at == '|' || (!is_code && strchr("*<", *at)) ? "\\" : "", *at);
        printf("%s ", is_code ? "`" : "");
    }
    puts("|");
}

static void print_head(const page *out, const char *const cell[CELLS]) {
    putchar('\n');
    print_row(out, cell, 0);
    if (out->markdown)
        puts("|---|---|---|---|");
}

static void describe_type(const cp_param *param, char *text, size_t size) {
    static const char *const names[] = {
        [CP_PARAM_BOOL] = "true or false", [CP_PARAM_INT] = "integer",        [CP_PARAM_FLOAT] = "number",
        [CP_PARAM_DOUBLE] = "number",      [CP_PARAM_NUMBERS] = "numbers",    [CP_PARAM_CHOICE] = "one of:",
        [CP_PARAM_TEXT] = "text",          [CP_PARAM_WORDS] = "names",        [CP_PARAM_PATH] = "path",
        [CP_PARAM_PATHS] = "paths",        [CP_PARAM_SAMPLINGS] = "samplings"};
    const bool numeric = param->type >= CP_PARAM_INT && param->type <= CP_PARAM_NUMBERS;
    char least[40] = "", most[40] = "";
    if (numeric && param->least > -CP_HUGE)
        snprintf(least, sizeof least, " from %.10g", param->least);
    if (numeric && param->most < CP_HUGE)
        snprintf(most, sizeof most, " %s %.10g", *least ? "to" : "up to", param->most);
    snprintf(text, size, "%s%s%s%s%s", names[param->type], least, most,
             !*param->unit                  ? ""
             : numeric && !*least && !*most ? " in "
                                            : " ",
             param->unit);
}

static bool is_named_by_key(const cp_module *module, const cp_port *port) {
    for (const cp_param *param = module->params; port->key && param->name; param++)
        if (strcmp(param->name, port->key) == 0)
            return false;
    return port->key && !*port->suffix && (port->role == CP_ROLE_INPUT || port->role == CP_ROLE_PRODUCT);
}

/* A key's help, and the modes in which the key counts. */
static void describe_meaning(const cp_module *module, const cp_param *param, char *text, size_t size) {
    char word[256], keys[1024];
    size_t used = (size_t)snprintf(text, size, "%s", param->help);
    const char *joint = used && param->help[used - 1] == '.' ? " Only if" : "; only if";
    snprintf(word, sizeof word, " %s ", param->name);
    for (const cp_mode *mode = module->modes; mode && mode->keys && used < size; mode++) {
        snprintf(keys, sizeof keys, " %s ", mode->keys);
        if (strstr(keys, word)) {
            used += (size_t)snprintf(text + used, size - used, "%s %s", joint, mode->when);
            joint = ", and if";
        }
    }
    if (*joint == ',' && used < size && strstr(text, ". Only if"))
        snprintf(text + used, size - used, ".");
}

static void print_keys(const page *out, const cp_module *module) {
    static const char *const head[] = {"Key", "Value", "Default", "Meaning"};
    int rows = 0;
    for (const cp_port *port = module->ports; port->role; port++) {
        if (!is_named_by_key(module, port))
            continue;
        if (!rows++)
            print_head(out, head);
        const char *implied = port->role == CP_ROLE_PRODUCT    ? "the section"
                              : port->flags & CP_PORT_OPTIONAL ? "none"
                                                               : "latest to fit";
        print_row(out,
                  (const char *const[]){port->key, port->role == CP_ROLE_INPUT ? "input" : "name of a product",
                                        port->fallback ? port->fallback : implied, text_or_empty(port->help)},
                  port->fallback ? 5 : 1);
    }
    for (const cp_param *param = module->params; param->name; param++) {
        char type[512], meaning[4096];
        describe_type(param, type, sizeof type);
        describe_meaning(module, param, meaning, sizeof meaning);
        if (!rows++)
            print_head(out, head);
        print_row(out,
                  (const char *const[]){param->name, type, param->fallback ? param->fallback : "required", meaning},
                  param->fallback ? 5 : 1);
    }
}

static void print_columns(const page *out, const cp_schema *schema) {
    print_head(out, (const char *const[]){"Column", "Type", "Unit", "Meaning"});
    for (const cp_column *column = schema->columns; column < schema->columns + schema->count; column++) {
        char width[16] = "", type[64];
        if (column->width != 1)
            snprintf(width, sizeof width, column->width ? "[%u]" : "[]", column->width);
        snprintf(type, sizeof type, "%s%s%s", cp_type_name(column->type), width,
                 column->flags & CP_SCALAR ? ", one for each event" : "");
        print_row(out,
                  (const char *const[]){column->name, type, text_or_empty(column->unit), text_or_empty(column->help)},
                  1);
    }
}

static void print_port(const page *out, const cp_port *port) {
    const bool input = port->role == CP_ROLE_INPUT;
    const char *quote = out->markdown ? "`" : "";
    const char *name = port->role != CP_ROLE_PRODUCT ? text_or_empty(port->key)
                       : port->fallback              ? port->fallback
                                                     : "SECTION";
    const char *verb = input ? "Reads" : port->role == CP_ROLE_PRODUCT ? "Makes" : "Adds to";
    printf("\n%s %s%s%s%s", verb, quote, name, port->suffix, quote);
    for (uint32_t i = 0; input && port->schema && i < port->schema->count; i++)
        printf("%s %s%s%s%s", i ? "," : ":", quote, port->schema->columns[i].name, quote,
               port->schema->columns[i].flags & CP_OPTIONAL ? " (optional)" : "");
    const char *help = input ? "" : text_or_empty(port->help);
    printf("%s%s%s\n", *help ? ": " : "", help, *help ? full_stop(help, strlen(help)) : ".");
    if (!input)
        print_columns(out, port->schema);
}

/* The length of a module's help without its sample, which follows an empty line. */
static size_t prose_length(const char *help) {
    const char *gap = strstr(help, "\n\n");
    return gap ? (size_t)(gap - help) : strlen(help);
}

/* In Markdown, the name of a page of the manual becomes a link. */
static void print_prose(const page *out, const char *help) {
    const char *const end = help + prose_length(help), *at = help;
    for (const char *page_name; out->markdown && (page_name = strstr(at, "docs/")) && page_name < end;) {
        const char *const target = page_name + strlen("docs/");
        int length = (int)strcspn(target, " ,\n");
        length -= length && target[length - 1] == '.';
        printf("%.*s[the manual](%.*s)", (int)(page_name - at), at, length, target);
        at = target + length;
    }
    printf("%.*s%s\n", (int)(end - at), at, full_stop(help, (size_t)(end - help)));
}

static void print_ports(const page *out, const cp_module *module) {
    bool makes = false;
    for (const cp_port *port = module->ports; port->role; port++) {
        makes |= port->role == CP_ROLE_PRODUCT || port->role == CP_ROLE_EXTENSION;
        const bool optional_part = port->role == CP_ROLE_INPUT && port->flags & CP_PORT_OPTIONAL && *port->suffix;
        if (port->role != CP_ROLE_SCRATCH && !(port->flags & CP_PORT_HIDDEN) && !optional_part)
            print_port(out, port);
    }
    if (!makes && (module->produce || module->claim) && !module->consume)
        puts("\nWhat it makes depends on its settings and its input; `calopipe check` shows that for a job.");
}

/* The sample in the module's help, or else a section with the keys that it requires. */
static void print_section(const page *out, const char *name, const cp_module *module) {
    const char *const sample = module->help + prose_length(module->help);
    printf("\nA section to copy:\n\n%s", out->markdown ? "```ini\n" : "");
    if (*sample) {
        printf("%s%s", sample + 2, sample[strlen(sample) - 1] == '\n' ? "" : "\n");
    } else if (strcmp(name, "job") == 0) {
        puts("[job]\ngeometry   = calopipe:demo-geometry.h5\nconditions = calopipe:demo-conditions.h5");
    } else {
        printf("[%s]\nmodule = %s\n", module->name, name);
        for (const cp_param *param = module->params; param->name; param++)
            if (!param->fallback)
                printf("%s = ...\n", param->name);
    }
    fputs(out->markdown ? "```\n" : "", stdout);
}

static void describe(const page *out, const char *name, const cp_module *module, const char *path) {
    if (out->markdown)
        printf("## %s\n\n", name);
    else
        printf("%s, from %s\n\n", module->name, path);
    print_prose(out, module->help);
    if (module->flags & CP_HOST_ONLY)
        puts("It runs on the host, also in a CUDA job.");
    print_ports(out, module);
    print_keys(out, module);
    print_section(out, name, module);
}

/* A broken plugin on the search path does not hide the others. */
static void list(page *out, const char *const *names) {
    for (const char *path; *names; names++) {
        cp_error error = {CP_OK, ""};
        const cp_module *module = cp_catalogue_module(out->catalogue, *names, &path, &error);
        const char *help = module ? module->help : error.text, *stop = strstr(help, ". ");
        const int prose = (int)prose_length(help),
                  length = stop && stop - help < prose ? (int)(stop - help) + 1 : prose;
        if (out->markdown)
            printf("| [`%s`](#%s) | %.*s%s |\n", *names, *names, length, help, full_stop(help, (size_t)length));
        else
            printf("%-16s %s%.*s%s\n", *names, module ? "" : "unusable: ", length, help,
                   full_stop(help, (size_t)length));
    }
}

static void describe_each(page *out, const char *const *names) {
    const cp_module *module;
    const char *path;
    for (size_t i = 0; names[i] && (module = cp_catalogue_module(out->catalogue, names[i], &path, &out->error)); i++) {
        fputs(i || out->markdown ? "\n" : "", stdout);
        describe(out, names[i], module, path);
    }
}

static void print_all(page *out) {
    const char *const *names = cp_catalogue_names(out->catalogue, &out->error);
    if (!names)
        return;
    if (out->markdown)
        puts("# Modules\n\n"
             "Each entry says what a module does, what it reads and makes, and which keys it has. It ends with a\n"
             "section to copy, whose name `SECTION` stands for. [Job files](job-files.md) explains the kinds of\n"
             "value and \"latest to fit\", and the [glossary](glossary.md) the words.\n\n"
             "`calopipe modules NAME` prints one entry, and `make docs` writes this page from the modules.\n\n"
             "| Module | What it does |\n|---|---|");
    list(out, names);
    if (out->markdown) {
        describe_each(out, (const char *const[]){"job", NULL});
        describe_each(out, names);
    }
}

int cp_command_modules(int argc, char **argv) {
    static const struct option options[] = {
        {"markdown", no_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'}, {0}};
    page out = {.markdown = false};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1; out.markdown = true)
        if (option != 'm')
            return cp_usage(usage, option == 'h');
    out.catalogue = cp_catalogue_open(&out.error);
    if (out.catalogue && optind < argc)
        describe_each(&out, (const char *const *)argv + optind);
    else if (out.catalogue)
        print_all(&out);
    cp_catalogue_close(out.catalogue);
    return cp_exit_status(&out.error);
}
