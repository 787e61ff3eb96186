#include "cli/job_line.h"

#include "api/overwriting.h"
#include "cli/commands.h"
#include "cli/scan.h"
#include "cli/signals.h"
#include <calopipe/tools.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    RUN = 1 << CP_COMMAND_RUN,
    CHECK = 1 << CP_COMMAND_CHECK,
    BENCH = 1 << CP_COMMAND_BENCH,
    SUBMIT = 1 << CP_COMMAND_SUBMIT,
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
    [SHARDS] = {"--shards", "N", SUBMIT, "the size of the job array, from 1 to 100000"},
    [BACKEND] = {"--backend", "auto|cuda|cpu", ALL, "where the kernels run"},
    [THREADS] = {"--threads", "N", ALL, "host threads; by default all that the process may use"},
    [BATCH] = {"--batch", "N", ALL, "the most events in a batch; by default chosen from their size"},
    [EVENTS] = {"--events", "N", RUN | BENCH | SUBMIT, "takes at most N events"},
    [SKIP] = {"--skip", "N", RUN | BENCH | SUBMIT, "passes over the first N events"},
    [ONLY] = {"--only", "RUN:EVENT", RUN | BENCH, "takes only the events with these numbers"},
    [SHARD] = {"--shard", "I/N", RUN, "takes part I, counted from 0, of N contiguous parts"},
    [SCAN] = {"--scan", "SECTION.KEY=A,B,...", ALL, "runs every combination of such values on each event"},
    [RESUME] = {"--resume", "", RUN, "goes on after the output's complete parts"},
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
    cp_job_line line;
    cp_selection selection;
    uint32_t command;
    const char *path;
    const char **overrides, **axes;
    size_t override_count, axis_count, merge_option_count;
    bool help;
    cp_pool pool;
    cp_error error;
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
        cp_pool_print(&all->pool, &all->error, "job.%s=%s", flags[flag].name + 2, value);
    return true;
}

static bool take_value(parser *all, flag_id flag, const char *value) {
    cp_selection *taken = &all->selection;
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

/* Takes `--flag`, `--flag=value` or `--flag value`, and returns the words that it used. */
static int take_flag(parser *all, char **words) {
    const size_t length = strcspn(*words, "=");
    const char *name = cp_pool_print(&all->pool, &all->error, "%.*s", (int)length, *words);
    cp_suggestion nearest = {.wanted = name};
    for (flag_id flag = 0; name && flag < FLAGS; flag++) {
        if (!(flags[flag].commands & all->command))
            continue;
        cp_suggest(&nearest, flags[flag].name);
        if (strcmp(name, flags[flag].name) != 0)
            continue;
        const bool joined = (*words)[length], wanted = *flags[flag].value;
        const char *value = joined ? *words + length + 1 : wanted && words[1] ? words[1] : "";
        if (wanted != (*value != '\0') || !take_value(all, flag, value))
            cp_error_set(&all->error, CP_BAD_JOB, "%s takes %s (%s), and got \"%s\"", name,
                         wanted ? flags[flag].value : "no value", flags[flag].help, value);
        return wanted && !joined && words[1] ? 2 : 1;
    }
    cp_error_set(&all->error, CP_BAD_JOB, "there is no option %s%s%s", *words,
                 all->command == SUBMIT ? " (those of sbatch go after --)" : "", cp_suggestion_text(&nearest));
    return 1;
}

static int parse(parser *all, int argc, char **argv) {
    all->overrides = cp_pool_alloc(&all->pool, (size_t)argc, sizeof(char *), &all->error);
    all->axes = cp_pool_alloc(&all->pool, (size_t)argc, sizeof(char *), &all->error);
    all->line.merge_options = cp_pool_alloc(&all->pool, (size_t)argc, sizeof(char *), &all->error);
    for (int i = 1; i < argc && !all->error.status && !all->help && !all->line.sbatch_options;) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            all->help = true;
        else if (all->command == SUBMIT && strcmp(argv[i], "--") == 0)
            all->line.sbatch_options = (const char **)argv + i + 1;
        else if (argv[i][0] == '-')
            i += take_flag(all, argv + i);
        else if (!all->path)
            all->path = argv[i++];
        else
            all->overrides[all->override_count++] = argv[i++];
    }
    if (!all->path && !all->help)
        cp_error_set(&all->error, CP_BAD_JOB, "name a job file, as in `calopipe %s calopipe:demo.ini`", argv[0]);
    return all->error.status;
}

static void print_warning(CP_UNUSED void *user, const char *text) {
    fprintf(stderr, "calopipe: warning: %s\n", text);
}

/* A shell turns input.files=run{1,2}.h5 into two overrides, of which the first would be lost. */
static void warn_of_repeats(cp_job *job, const char *const *overrides) {
    for (; overrides[0] && overrides[1]; overrides++)
        if (strncasecmp(overrides[0], overrides[1], strcspn(overrides[0], "=") + 1) == 0 &&
            strcmp(overrides[0], overrides[1]) != 0)
            cp_job_warn(job, "%s is replaced by %s; a list is one override, in quotes", overrides[0], overrides[1]);
}

static int open_and_call(parser *all, cp_purpose purpose, int (*command)(const cp_job_line *)) {
    const int opened = cp_job_open(all->path, all->overrides, &all->line.job);
    cp_job *job = all->line.job;
    if (!job)
        return cp_error_set(&all->error, CP_ERROR, "%s", cp_job_error(job));
    job->purpose = purpose;
    job->selection = all->selection;
    cp_job_on_warning(job, print_warning, NULL);
    warn_of_repeats(job, all->overrides);
    cp_watch_signals(job);
    if (opened || cp_prepare_scan(job, all->axes, all->axis_count, &all->line.scan) || command(&all->line))
        cp_error_set(&all->error, job->error.status, "%s", cp_job_error(job));
    cp_watch_signals(NULL);
    cp_job_close(job);
    return all->error.status;
}

int cp_with_job(int argc, char **argv, cp_job_command which, int (*command)(const cp_job_line *line)) {
    const cp_purpose purpose = which == CP_COMMAND_RUN ? CP_RUN : which == CP_COMMAND_BENCH ? CP_BENCH : CP_CHECK;
    parser all = {.line = {.seconds = 0.5, .repeats = 5}, .selection = {.events = UINT64_MAX, .shards = 1}};
    all.command = 1u << which;
    if (!parse(&all, argc, argv) && all.help)
        usage(argv[0], all.command);
    else if (!all.error.status)
        open_and_call(&all, purpose, command);
    cp_pool_free(&all.pool);
    return cp_exit_status(&all.error) && cp_caught_signal() ? 128 + cp_caught_signal() : all.error.status;
}

FILE *cp_open_side_file(cp_job *job, const char *flag, const char *path) {
    if (path && (cp_job_reads(job, path) || cp_find_writer(job, NULL, path)))
        cp_error_set(&job->error, CP_BAD_JOB, "%s %s would overwrite one of the job's own files", flag, path);
    FILE *file = path && !job->error.status ? fopen(path, "we") : NULL;
    if (path && !file)
        cp_error_set(&job->error, CP_ERROR, "%s: cannot write %s: %s", flag, path, strerror(errno));
    return file;
}

void cp_close_side_file(cp_job *job, FILE *file, const char *path) {
    const bool failed = file && ferror(file);
    if (file && (fclose(file) != 0 || failed))
        cp_error_set(&job->error, CP_ERROR, "cannot write %s: %s", path, strerror(errno));
}
