/* Reads job files into a config.
 *
 * inih cuts long lines and names and never reports an empty section, so it is fed one statement's head at a time, up to
 * its "=". Headings and values are taken whole from the text. */
#include "job/lines.h"
#include "job/paths.h"
#include "job/text.h"
#include <calopipe/install.h>

#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* What all the files of one job share. */
typedef struct reading {
    job_config *config;
    cp_error *error;
    size_t bytes;
    uint32_t files;
} reading;

typedef struct job_file {
    reading *all;
    const struct job_file *parent;
    const char *name, *folder;
    struct stat identity;
    job_setting here; /* the place, folder and number of the file, for its settings */
    line_reader lines;
    job_section *section;
    const char *statement; /* with inih, and not yet accepted */
    const char *value;
} job_file;

static int read_file(reading *all, const job_file *parent, const char *name, const char *path);

static int count_bytes(reading *all, const char *place, size_t bytes) {
    all->bytes += bytes;
    if (all->bytes > MAX_JOB_BYTES)
        return cp_error_set(all->error, CP_BAD_JOB, "%s: a job may have at most %d MiB of text", place,
                            MAX_JOB_BYTES >> 20);
    return CP_OK;
}

/* Writes the variable whose name starts at `name`, and returns what follows its brace. */
static const char *write_variable(job_file *file, FILE *out, const char *name) {
    cp_error *error = file->all->error;
    const size_t length = name_length(name);
    if (!length || name[length] != '}') {
        cp_error_set(error, CP_BAD_JOB, "%s: \"${%.40s\" is not of the form ${NAME}; write $${ for a plain ${",
                     file->here.place, name);
        return "";
    }
    const char *variable = cp_pool_print(&file->all->config->pool, error, "%.*s", (int)length, name);
    const char *text = variable ? getenv(variable) : NULL;
    if (!text)
        file->here.unset = variable;
    else if (count_bytes(file->all, file->here.place, strlen(text)))
        return "";
    fputs(text ? text : "?", out);
    return name + length + 1;
}

static const char *expand_variables(job_file *file, const char *value) {
    text_memo memo;
    file->here.unset = NULL;
    if (memo_open(&memo, file->all->error))
        return NULL;
    while (*value) {
        if (strncmp(value, "$${", 3) == 0) {
            fputs("${", memo.out);
            value += 3;
        } else if (strncmp(value, "${", 2) == 0) {
            value = write_variable(file, memo.out, value + 2);
        } else {
            fputc(*value++, memo.out);
        }
    }
    return memo_close(&memo, file->all->config, file->all->error);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_INCLUDE_DEPTH */
static int include(job_file *file, const char *value) {
    job_config *config = file->all->config;
    cp_error *error = file->all->error;
    if (file->here.unset)
        return cp_error_set(error, CP_BAD_JOB, "%s: include uses ${%s}, which is not set in the environment",
                            file->here.place, file->here.unset);
    for (const job_section *section = config->sections; section; section = section->next)
        if (section->file == file->here.file && (section != config->sections || section->settings))
            return cp_error_set(error, CP_BAD_JOB, "%s: include must come before the file's sections and keys",
                                file->here.place);
    const char *name = unquote(config, value, error);
    const char *path = name ? absolute_path(config, file->folder, name, error) : NULL;
    return path ? read_file(file->all, file, name, path) : error->status;
}

static int accept_setting(job_file *file, const char *key) {
    job_config *config = file->all->config;
    cp_error *error = file->all->error;
    const char *value = expand_variables(file, file->value + strspn(file->value, BLANKS));
    if (!value)
        return error->status;
    if (strcasecmp(key, "include") == 0 && (!file->section || file->section == config->sections))
        return include(file, value);
    if (!file->section)
        return cp_error_set(error, CP_BAD_JOB, "%s: the key \"%s\" comes before any [section]", file->here.place, key);
    const job_setting *earlier = config_get(file->section, key);
    if (earlier && earlier->file == file->here.file)
        return cp_error_set(error, CP_BAD_JOB, "%s: [%s] repeats the key \"%s\" of %s", file->here.place,
                            file->section->name, key, earlier->place);
    file->section->file = file->here.file;
    file->here.layer = config->layer;
    return config_set(config, file->section, key, value, &file->here, error);
}

static int on_key(void *user, CP_UNUSED const char *section, const char *key, CP_UNUSED const char *value) {
    job_file *file = user;
    if (!*key || strlen(key) > MAX_NAME || key[name_length(key)])
        return false;
    file->statement = NULL;
    return accept_setting(file, key) == CP_OK;
}

static int open_section(job_file *file, char *heading) {
    job_config *config = file->all->config;
    cp_error *error = file->all->error;
    char *name = heading + 1 + strspn(heading + 1, BLANKS);
    const size_t length = name_length(name);
    if (!length || length > MAX_NAME || strcmp(name + length + strspn(name + length, BLANKS), "]") != 0)
        return cp_error_set(error, CP_BAD_JOB,
                            "%s: expected [NAME] alone on its line, with up to %d letters, digits, \"_\" or \"-\", but "
                            "found %.200s",
                            file->here.place, MAX_NAME, heading);
    name[length] = '\0';
    job_section *section = config_find(config, name);
    if (section && section->file == file->here.file)
        return cp_error_set(error, CP_BAD_JOB, "%s: the section [%s] is already at %s", file->here.place, name,
                            section->place);
    file->section = section ? section : config_add(config, NULL, name, file->here.place, error);
    if (!file->section)
        return error->status;
    file->section->place = file->here.place;
    file->section->file = file->here.file;
    return CP_OK;
}

static char *feed_inih(char *buffer, int size, void *user) {
    job_file *file = user;
    cp_error *error = file->all->error;
    while (!error->status && !file->statement) {
        uint32_t number;
        char *statement = lines_next(&file->lines, &number);
        if (!statement ||
            !(file->here.place = cp_pool_print(&file->all->config->pool, error, "%s:%u", file->name, number)))
            return NULL;
        if (*statement == '[') {
            open_section(file, statement);
            continue;
        }
        size_t head = strcspn(statement, "=:");
        file->statement = statement;
        file->value = statement + head + (statement[head] != '\0');
        while (head && strchr(BLANKS, statement[head - 1]))
            head--;
        snprintf(buffer, (size_t)size, "%.*s%s", (int)head, statement, strpbrk(statement, "=:") ? "=" : "");
        return buffer;
    }
    return NULL;
}

static int parse_text(job_file *file, const char *text, size_t length) {
    cp_error *error = file->all->error;
    if (count_bytes(file->all, file->name, length))
        return error->status;
    if (memchr(text, 0, length))
        return cp_error_set(error, CP_BAD_JOB, "%s: this is UTF-16 or a binary file, but a job file is UTF-8 text",
                            file->name);
    char *copy = cp_pool_print(&file->all->config->pool, error, "%.*s", (int)length, text);
    if (!copy)
        return error->status;
    file->here.file = ++file->all->files;
    file->lines = lines_start(copy);
    ini_parse_stream(feed_inih, file, on_key, file);
    file->all->config->layer++;
    if (file->statement)
        cp_error_set(error, CP_BAD_JOB, "%s: expected KEY = VALUE, [SECTION] or a comment, but found \"%.200s\"",
                     file->here.place, file->statement);
    return error->status;
}

static int check_nesting(const job_file *file) {
    uint32_t depth = 0;
    for (const job_file *outer = file->parent; outer; outer = outer->parent, depth++)
        if (outer->identity.st_dev == file->identity.st_dev && outer->identity.st_ino == file->identity.st_ino)
            return cp_error_set(file->all->error, CP_BAD_JOB, "%s: %s includes itself", file->parent->here.place,
                                file->name);
    if (file->parent && (depth > MAX_INCLUDE_DEPTH || file->all->files >= MAX_JOB_FILES))
        return cp_error_set(file->all->error, CP_BAD_JOB, "%s: includes may be %d deep, with %d files in all",
                            file->parent->here.place, MAX_INCLUDE_DEPTH, MAX_JOB_FILES);
    return CP_OK;
}

static bool is_installed(const char *folder) {
    char real[PATH_MAX];
    return realpath(folder, real) && strcmp(real, cp_install_folder(CP_INSTALL_DATA)) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_INCLUDE_DEPTH */
static int read_file(reading *all, const job_file *parent, const char *name, const char *path) {
    job_file file = {.all = all, .parent = parent, .name = name};
    FILE *stream = fopen(path, "rbe");
    const bool opened = stream && fstat(fileno(stream), &file.identity) == 0, regular = S_ISREG(file.identity.st_mode);
    const size_t room =
        1 + (regular && file.identity.st_size < MAX_JOB_BYTES ? (size_t)file.identity.st_size : (size_t)MAX_JOB_BYTES);
    char *text = opened ? malloc(room) : NULL;
    const size_t length = text ? fread(text, 1, room, stream) : 0;
    if (!text || ferror(stream)) {
        cp_error_set(all->error, CP_BAD_JOB, "%s%scannot read the job file %s: %s", parent ? parent->here.place : "",
                     parent ? ": " : "", path, strerror(errno));
    } else if (!check_nesting(&file)) {
        file.folder = regular ? parent_folder(all->config, path, all->error) : all->config->folder;
        const char *files = cp_pool_print(&all->config->pool, all->error, "%s%s\n", all->config->files, path);
        if (file.folder && files) {
            /* An installed job must not write into the installation. */
            file.here.folder = is_installed(file.folder) ? all->config->folder : file.folder;
            all->config->files = files;
            parse_text(&file, text, length);
        }
    }
    free(text);
    if (stream)
        fclose(stream);
    return all->error->status;
}

static int hand_over(const reading *all, job_config **config) {
    *config = all->error->status ? NULL : all->config;
    if (!*config)
        config_free(all->config);
    return all->error->status;
}

int config_read(const char *path, job_config **config, cp_error *error) {
    reading all = {.config = config_new(path, error), .error = error};
    const char *absolute = all.config ? absolute_path(all.config, all.config->folder, path, error) : NULL;
    if (absolute)
        read_file(&all, NULL, all.config->name, absolute);
    return hand_over(&all, config);
}

int config_parse(const char *name, const char *text, size_t length, job_config **config, cp_error *error) {
    reading all = {.config = config_new(name, error), .error = error};
    if (all.config) {
        job_file file = {.all = &all, .name = all.config->name, .folder = all.config->folder};
        file.here.folder = file.folder;
        parse_text(&file, text, length);
    }
    return hand_over(&all, config);
}
