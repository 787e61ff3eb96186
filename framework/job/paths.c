#include "job/paths.h"

#include "job/text.h"
#include <calopipe/install.h>

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Moves what `*path` starts from into `*folder`, which is "" for an absolute path. */
static void split_base(const char **folder, const char **path) {
    const char *installed = cp_installed_name(*path), *home = getenv("HOME");
    if (installed) {
        *folder = cp_install_folder(CP_INSTALL_DATA);
        *path = installed;
    } else if (strncmp(*path, "~/", 2) == 0 && home) {
        *folder = home;
        *path += 2;
    } else if (**path == '/') {
        *folder = "";
        *path += 1;
    }
    while (strncmp(*path, "./", 2) == 0)
        *path += 2;
    if (strcmp(*folder, "/") == 0)
        *folder = "";
}

bool is_url(const char *path) {
    const size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789");
    return scheme && strncmp(path + scheme, "://", 3) == 0 && !cp_installed_name(path);
}

const char *absolute_path(job_config *config, const char *folder, const char *path, cp_error *error) {
    if (!*path || strcmp(path, "-") == 0 || is_url(path))
        return path;
    if (strcmp(path, "/dev/stdout") == 0)
        return "-";
    split_base(&folder, &path);
    return cp_pool_print(&config->pool, error, "%s/%s", folder, path);
}

const char *parent_folder(job_config *config, const char *path, cp_error *error) {
    const char *slash = strrchr(path, '/');
    return cp_pool_print(&config->pool, error, "%.*s", slash ? (int)(slash - path) : 0, path);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sort_names(const char **names, size_t count) {
    qsort(names, count, sizeof(char *), compare_names);
}

static bool exists(const char *path) {
    return path && *path && (strcmp(path, "-") == 0 || access(path, F_OK) == 0);
}

static void write_literal(FILE *out, const char *text) {
    for (; *text; text++)
        fprintf(out, "%s%c", strchr("*?[\\", *text) ? "\\" : "", *text);
}

/* The pattern for glob. Only what the user wrote may be special, and not even that if a file has this very name. */
static const char *make_pattern(job_config *config, const char *folder, const char *word, bool literal,
                                cp_error *error) {
    text_memo memo;
    if (memo_open(&memo, error))
        return NULL;
    if (strcmp(word, "-") != 0 && !is_url(word)) {
        split_base(&folder, &word);
        write_literal(memo.out, folder);
        fputc('/', memo.out);
    }
    if (literal)
        write_literal(memo.out, word);
    else
        fputs(word, memo.out);
    return memo_close(&memo, config, error);
}

static int add_matches(job_config *config, const job_section *section, const job_setting *setting, const char *word,
                       glob_t *found, cp_error *error) {
    const char *path = absolute_path(config, setting->folder, word, error);
    const char *pattern = make_pattern(config, setting->folder, word, exists(path), error);
    if (!path || !pattern)
        return error->status;
    const size_t before = found->gl_pathc;
    const bool as_it_is = strcmp(word, "-") == 0 || is_url(word);
    const int flags = GLOB_NOSORT | (before ? GLOB_APPEND : 0) | (as_it_is ? GLOB_NOCHECK : 0);
    if (!*word || glob(pattern, flags, NULL, found) != 0)
        return config_fail(section, setting->key, error, "%s: no file matches \"%.1000s\"%s", setting->key, path,
                           strchr(word, ',') ? "; separate names with spaces" : "");
    sort_names((const char **)found->gl_pathv + before, found->gl_pathc - before);
    return CP_OK;
}

typedef struct identity {
    dev_t device;
    ino_t inode;
    size_t place; /* in the list */
} identity;

static int compare_identities(const void *first, const void *second) {
    const identity *a = first, *b = second;
    return a->device != b->device ? (a->device > b->device) - (a->device < b->device)
           : a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
                                  : (a->place > b->place) - (a->place < b->place);
}

/* Folders and pipes may repeat. */
static int refuse_repeats(job_config *config, const job_section *section, const char *key, cp_words paths,
                          cp_error *error) {
    identity *files = cp_pool_alloc(&config->pool, paths.count, sizeof *files, error);
    if (!files)
        return error->status;
    size_t count = 0;
    struct stat status;
    for (size_t i = 0; i < paths.count; i++)
        if (stat(paths.word[i], &status) == 0 && S_ISREG(status.st_mode))
            files[count++] = (identity){status.st_dev, status.st_ino, i};
    qsort(files, count, sizeof *files, compare_identities);
    for (size_t i = 1; i < count; i++)
        if (files[i].device == files[i - 1].device && files[i].inode == files[i - 1].inode) {
            const char *earlier = paths.word[files[i - 1].place], *later = paths.word[files[i].place];
            const bool renamed = strcmp(earlier, later) != 0;
            return config_fail(section, key, error, "%s lists %s twice%s%s", key, earlier,
                               renamed ? ", the second time as " : "", renamed ? later : "");
        }
    return CP_OK;
}

int expand_paths(job_config *config, const job_section *section, const job_setting *setting, cp_words *paths,
                 cp_error *error) {
    /* A shell takes the quotes off one name with spaces, so the whole value is tried as a name first. */
    cp_words words = {&setting->value, 1};
    if (!exists(absolute_path(config, setting->folder, setting->value, error)) &&
        split_words(config, section, setting, BLANKS, &words, error))
        return error->status;
    glob_t found = {0};
    for (uint32_t i = 0; i < words.count && !error->status; i++)
        add_matches(config, section, setting, words.word[i], &found, error);
    const char **path = cp_pool_alloc(&config->pool, found.gl_pathc + 1, sizeof(char *), error);
    for (size_t i = 0; path && i < found.gl_pathc; i++)
        path[i] = cp_pool_print(&config->pool, error, "%s", found.gl_pathv[i]);
    *paths = (cp_words){path, (uint32_t)found.gl_pathc};
    globfree(&found);
    return error->status ? error->status : refuse_repeats(config, section, setting->key, *paths, error);
}
