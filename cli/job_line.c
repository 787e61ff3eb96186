#include "cli/job_line.h"

#include "cli/commands.h"
#include "cli/signals.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    RUN = 1 << COMMAND_RUN,
    CHECK = 1 << COMMAND_CHECK,
    BENCH = 1 << COMMAND_BENCH,
    SUBMIT = 1 << COMMAND_SUBMIT,
    ALL = RUN | CHECK | BENCH | SUBMIT
};

typedef enum flag_id {
    SHARDS,
    BACKEND,
    THREADS,
    BATCH,
    EVENTS,
    SKIP,
    ONLY,
    SHARD,
    SCAN,
    RESUME,
    FORCE,
    REPORT,
    TRACE,
    DUMP,
    SECONDS,
    REPEATS,
    MERGE_OPTION,
    DRY_RUN,
    QUIET,
    FLAGS
} flag_id;

static const struct {
    const char *name, *value;
    uint32_t commands;
    const char *help;
} flags[FLAGS] = {
    [SHARDS] = {"--shards", "N", SUBMIT, "the number of shards, from 1 to 100000"},
    [BACKEND] = {"--backend", "auto|cuda|cpu", ALL, "where the kernels run"},
    [THREADS] = {"--threads", "N", ALL, "host threads; by default all that the process may use"},
    [BATCH] = {"--batch", "N", ALL, "the most events in a batch; by default chosen from their size"},
    [EVENTS] = {"--events", "N", RUN | BENCH | SUBMIT, "takes at most N events"},
    [SKIP] = {"--skip", "N", RUN | BENCH | SUBMIT, "passes over the first N events"},
    [ONLY] = {"--only", "RUN:EVENT", RUN | BENCH, "takes only the events with these numbers"},
    [SHARD] = {"--shard", "I/N", RUN | CHECK, "takes part I, counted from 0, of N contiguous parts"},
    [SCAN] = {"--scan", "SECTION.KEY=A,B,...", ALL, "runs every combination of such values on each event"},
    [RESUME] = {"--resume", "", RUN, "goes on after the output's complete parts"},
    [FORCE] = {"--force", "", ALL, "replaces files that no earlier run of the job wrote"},
    [REPORT] = {"--report", "FILE.json", RUN | BENCH, "writes the summary as JSON"},
    [TRACE] = {"--trace", "FILE.json", RUN, "writes a timeline that Perfetto opens"},
    [DUMP] = {"--dump", "SECTION", RUN, "saves that module's inputs, with a job that replays it alone"},
    [SECONDS] = {"--seconds", "S", BENCH, "the time of each repeat; 0.5 by default"},
    [REPEATS] = {"--repeats", "N", BENCH, "repeats of each measurement; 5 by default"},
    [MERGE_OPTION] = {"--merge-option", "OPTION", SUBMIT, "an sbatch option for the merge alone; may be repeated"},
    [DRY_RUN] = {"--dry-run", "", SUBMIT, "prints the scripts and the sbatch commands, and writes nothing"},
    [QUIET] = {"--quiet", "", RUN, "prints no progress and no summary"},
};

typedef struct parser {
    job_line line;
    uint32_t command;
    const char *path;
    const char **overrides, **axes;
    size_t override_count, axis_count, merge_option_count;
    bool help;
} parser;

static void usage(const char *name, uint32_t command) {
    printf("usage: calopipe %s JOB.ini [SECTION.KEY=VALUE ...] %s\n\n", name,
           command == SUBMIT ? "--shards N [OPTIONS] [-- SBATCH-OPTIONS]" : "[OPTIONS]");
    if (command == SUBMIT)
        puts("Runs the job on Slurm as N shards, and merges them. Run again, it submits only the shards that are "
             "missing.\n"
             "Shards, scripts and logs go in the folder OUTPUT.shards. SBATCH-OPTIONS are such as --gpus=1 --time=30;\n"
             "the merge gets them without the GPUs.\n");
    for (int i = 0; i < FLAGS; i++)
        if (flags[i].commands & command)
            printf("  %s %-*s %s\n", flags[i].name, 30 - (int)strlen(flags[i].name), flags[i].value, flags[i].help);
}

/* Reads digits that end with `end`, and returns what follows that; NULL if the text is anything else. */
static const char *read_count(const char *text, char end, uint64_t *count) {
    char *rest;
    if (!text || !isdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *count = strtoull(text, &rest, 10);
    return errno == 0 && *rest == end ? rest + 1 : NULL;
}

static bool set_job_key(parser *all, flag_id flag, const char *value) {
    all->overrides[all->override_count++] =
        cp_pool_print(&all->line.pool, &all->line.error, "job.%s=%s", flags[flag].name + 2, value);
    return true;
}

static bool take_value(parser *all, flag_id flag, const char *value) {
    cp_selection *taken = &all->line.selection;
    uint64_t count;
    char *rest;
    switch (flag) {
    case BACKEND:
        return set_job_key(all, flag, value);
    case THREADS:
    case BATCH:
        return read_count(value, '\0', &count) && count > 0 && set_job_key(all, flag, value);
    case EVENTS:
        return read_count(value, '\0', &taken->events);
    case SKIP:
        return read_count(value, '\0', &taken->skip);
    case ONLY:
        return taken->only = read_count(read_count(value, ':', &taken->only_run), '\0', &taken->only_number);
    case SHARD:
        return read_count(read_count(value, '/', &taken->shard), '\0', &taken->shards) && taken->shard < taken->shards;
    case SCAN:
        return *(all->axes[all->axis_count++] = value);
    case RESUME:
        return taken->resume = true;
    case FORCE:
        return taken->force = true;
    case REPORT:
        return *(all->line.report = value);
    case TRACE:
        return *(all->line.trace = value);
    case DUMP:
        return *(all->line.dump = value);
    case SECONDS:
        all->line.seconds = strtod(value, &rest);
        return !*rest && all->line.seconds > 0 && all->line.seconds < 1e6;
    case REPEATS:
        return read_count(value, '\0', &all->line.repeats) && all->line.repeats > 0 && all->line.repeats <= 1000;
    case SHARDS:
        return read_count(value, '\0', &all->line.shards) && all->line.shards > 0 && all->line.shards <= 100000;
    case MERGE_OPTION:
        return *(all->line.merge_options[all->merge_option_count++] = value);
    case DRY_RUN:
        return all->line.dry_run = true;
    default:
        return all->line.quiet = true;
    }
}

static void refuse_option(parser *all, const char *word) {
    const char *name = cp_pool_print(&all->line.pool, &all->line.error, "%.*s", (int)strcspn(word, "="), word);
    cp_suggestion nearest = {.wanted = name};
    for (flag_id flag = 0; name && flag < FLAGS; flag++)
        if (flags[flag].commands & all->command)
            cp_suggest(&nearest, flags[flag].name);
    cp_error_set(&all->line.error, CP_BAD_JOB, "there is no option %s%s%s", word,
                 all->command == SUBMIT ? " (those of sbatch go after --)" : "", cp_suggestion_text(&nearest));
}

/* `value` is NULL if it is missing, or there in spite of the flag. */
static void take_flag(parser *all, flag_id flag, const char *value, const char *word) {
    const bool wanted = *flags[flag].value;
    if (!value || (wanted && !*value) || !take_value(all, flag, value))
        cp_error_set(&all->line.error, CP_BAD_JOB, "%s takes %s (%s), and got \"%s\"", flags[flag].name,
                     wanted ? flags[flag].value : "no value", flags[flag].help,
                     value               ? value
                     : strchr(word, '=') ? strchr(word, '=') + 1
                                         : "");
}

static void take_word(parser *all, const char *word) {
    *(all->path ? &all->overrides[all->override_count++] : &all->path) = word;
}

static int parse(parser *all, int argc, char **argv) {
    enum { WORD = 1, FIRST_FLAG = 256 };
    job_line *line = &all->line;
    struct option options[FLAGS + 2] = {{"help", no_argument, NULL, 'h'}}, *next = options + 1;
    for (int flag = 0; flag < FLAGS; flag++)
        if (flags[flag].commands & all->command)
            *next++ = (struct option){flags[flag].name + 2, *flags[flag].value != 0, NULL, FIRST_FLAG + flag};
    all->overrides = cp_pool_alloc(&line->pool, (size_t)argc, sizeof(char *), &line->error);
    all->axes = cp_pool_alloc(&line->pool, (size_t)argc, sizeof(char *), &line->error);
    line->merge_options = cp_pool_alloc(&line->pool, (size_t)argc, sizeof(char *), &line->error);
    for (int option, at = 1;
         !line->error.status && !all->help && (option = getopt_long(argc, argv, "-:h", options, NULL)) != -1;
         at = optind)
        if (option == 'h')
            all->help = true;
        else if (option == WORD)
            take_word(all, optarg);
        else if (option >= FIRST_FLAG)
            take_flag(all, (flag_id)(option - FIRST_FLAG), optarg ? optarg : "", argv[at]);
        else if (optopt >= FIRST_FLAG)
            take_flag(all, (flag_id)(optopt - FIRST_FLAG), NULL, argv[at]);
        else
            refuse_option(all, argv[at]);
    line->sbatch_options = (const char **)argv + optind;
    while (all->command != SUBMIT && !line->error.status && optind < argc)
        take_word(all, argv[optind++]);
    if (!all->path && !all->help)
        cp_error_set(&line->error, CP_BAD_JOB, "name a job file, as in `calopipe %s calopipe:demo.ini`", argv[0]);
    return line->error.status;
}

static void print_warning(CP_UNUSED void *user, const char *text) {
    fprintf(stderr, "calopipe: warning: %s\n", text);
}

/* Whether an override sets a list of paths or names. */
static bool sets_a_list(job_line *line, const char *override) {
    const cp_description *job = cp_job_check(line->job) ? NULL : cp_job_describe(line->job);
    bool list = strncasecmp(override, "job.conditions=", strlen("job.conditions=")) == 0;
    for (uint32_t i = 0; job && i < job->module_count; i++)
        for (const cp_param *param = job->modules[i].module->params; param->name; param++) {
            const char *start =
                cp_pool_print(&line->pool, &line->error, "%s.%s=", job->modules[i].section, param->name);
            list = list || (start && strncasecmp(override, start, strlen(start)) == 0 &&
                            (param->type == CP_PARAM_PATHS || param->type == CP_PARAM_WORDS));
        }
    cp_job_reset(line->job);
    return list;
}

/* A shell turns input.files=run{1,2}.h5 into two overrides, of which the first would be lost. */
static void check_repeats(job_line *line, const char *const *overrides) {
    for (; overrides[0] && overrides[1] && !line->error.status; overrides++) {
        if (strncasecmp(overrides[0], overrides[1], strcspn(overrides[0], "=") + 1) != 0 ||
            strcmp(overrides[0], overrides[1]) == 0)
            continue;
        if (sets_a_list(line, overrides[0]))
            cp_error_set(&line->error, CP_BAD_JOB, "%s would be replaced by %s; a list is one override, in quotes",
                         overrides[0], overrides[1]);
        else
            fprintf(stderr, "calopipe: warning: %s is replaced by %s\n", overrides[0], overrides[1]);
    }
}

int job_says(job_line *line, int status) {
    return status ? cp_error_set(&line->error, status, "%s", cp_job_error(line->job)) : line->error.status;
}

static void open_and_call(parser *all, int (*command)(job_line *)) {
    job_line *line = &all->line;
    if (!job_says(line, cp_job_open(all->path, all->overrides, &line->job))) {
        check_repeats(line, all->overrides);
        cp_job_on_warning(line->job, print_warning, NULL);
        job_says(line, cp_job_select(line->job, &line->selection));
    }
    for (size_t i = 0; i < all->axis_count && !line->error.status; i++)
        job_says(line, cp_job_scan(line->job, all->axes[i]));
    cp_watch_signals(line->job);
    if (!line->error.status)
        command(line);
    cp_watch_signals(NULL);
    cp_job_close(line->job);
}

int with_job(int argc, char **argv, job_command which, int (*command)(job_line *line)) {
    parser all = {.line = {.selection = CP_ALL_EVENTS, .seconds = 0.5, .repeats = 5}, .command = 1u << which};
    if (!parse(&all, argc, argv) && all.help)
        usage(argv[0], all.command);
    else if (!all.line.error.status)
        open_and_call(&all, command);
    cp_pool_free(&all.line.pool);
    return cp_exit_status(&all.line.error) && cp_caught_signal() ? 128 + cp_caught_signal() : all.line.error.status;
}
