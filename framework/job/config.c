#include "job/config.h"

#include "job/text.h"
#include <calopipe/tools.h>

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef struct cp_block {
    struct cp_block *next;
    max_align_t data[];
} cp_block;

void *cp_config_alloc(cp_config *config, size_t count, size_t size, cp_error *error) {
    cp_block *block = size && count > SIZE_MAX / 2 / size ? NULL : calloc(1, sizeof *block + count * size);
    if (!block) {
        cp_error_set(error, CP_ERROR, "out of memory");
        return NULL;
    }
    block->next = config->blocks;
    config->blocks = block;
    return block->data;
}

char *cp_config_print(cp_config *config, cp_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = cp_config_alloc(config, size, 1, error);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

cp_config *cp_config_new(const char *name, cp_error *error) {
    char folder[PATH_MAX];
    cp_config *config = getcwd(folder, sizeof folder) ? calloc(1, sizeof *config) : NULL;
    if (!config) {
        cp_error_set(error, CP_ERROR, "cannot start a job in the working folder: %s", strerror(errno));
        return NULL;
    }
    config->name = cp_config_print(config, error, "%s", name);
    config->files = "";
    config->folder = cp_config_print(config, error, "%s", folder);
    if (config->name && config->folder && cp_config_add(config, NULL, "job", config->name, error))
        return config;
    cp_config_free(config);
    return NULL;
}

void cp_config_free(cp_config *config) {
    while (config && config->blocks) {
        cp_block *block = config->blocks;
        config->blocks = block->next;
        free(block);
    }
    free(config);
}

cp_config_section *cp_config_find(const cp_config *config, const char *name) {
    cp_config_section *section = config->sections;
    while (section && strcasecmp(section->name, name) != 0)
        section = section->next;
    return section;
}

cp_setting *cp_config_get(const cp_config_section *section, const char *key) {
    cp_setting *setting = section->settings;
    while (setting && strcasecmp(setting->key, key) != 0)
        setting = setting->next;
    return setting && setting->value ? setting : NULL;
}

const char *cp_config_text(cp_config *config, const cp_config_section *section, const char *key, cp_error *error) {
    const cp_setting *setting = cp_config_get(section, key);
    const char *text = setting ? cp_unquote(config, setting->value, error) : NULL;
    return text && *text ? text : NULL;
}

int cp_config_fail(const cp_config_section *section, const char *key, cp_error *error, const char *format, ...) {
    char sentence[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    const cp_setting *setting = key ? cp_config_get(section, key) : NULL;
    const char *place = setting ? setting->place : section->place;
    if (setting && setting->unset) /* the cause of whatever else is wrong with the value */
        return cp_error_set(error, CP_BAD_JOB, "%s: [%s] %s uses ${%s}, which is not set in the environment", place,
                            section->name, setting->key, setting->unset);
    return cp_error_set(error, CP_BAD_JOB, "%s: [%s] %s", place, section->name, sentence);
}

cp_config_section *cp_config_add(cp_config *config, cp_config_section *after, const char *name, const char *place,
                                 cp_error *error) {
    cp_config_section **at = &config->sections;
    uint32_t count = 0;
    for (; *at; at = &(*at)->next)
        count++;
    if (count >= CP_MAX_SECTIONS) {
        cp_error_set(error, CP_BAD_JOB, "%s: a job may have at most %d sections", place, CP_MAX_SECTIONS);
        return NULL;
    }
    cp_config_section *section = cp_config_alloc(config, 1, sizeof *section, error);
    name = cp_config_print(config, error, "%s", name);
    place = cp_config_print(config, error, "%s", place);
    if (!section || !name || !place)
        return NULL;
    at = after ? &after->next : at;
    *section = (cp_config_section){.name = name, .place = place, .enabled = true, .next = *at};
    *at = section;
    return section;
}

cp_setting *cp_config_entry(cp_config *config, cp_config_section *section, const char *key, cp_error *error) {
    cp_setting **at = &section->settings;
    uint32_t count = 0;
    for (; *at; at = &(*at)->next, count++)
        if (strcasecmp((*at)->key, key) == 0)
            return *at;
    if (count >= CP_MAX_SECTION_KEYS) {
        cp_config_fail(section, NULL, error, "has more than the %d keys that a section may have", CP_MAX_SECTION_KEYS);
        return NULL;
    }
    key = cp_config_print(config, error, "%s", key);
    *at = key ? cp_config_alloc(config, 1, sizeof **at, error) : NULL;
    if (*at)
        (*at)->key = key;
    return *at;
}

/* A copy on one line, without blanks at its ends. */
static const char *tidy_value(cp_config *config, const char *value, cp_error *error) {
    char *copy = cp_config_print(config, error, "%s", value + strspn(value, CP_BLANKS "\r\n"));
    if (!copy)
        return NULL;
    for (char *at = strpbrk(copy, "\r\n"); at; at = strpbrk(at, "\r\n"))
        *at = ' ';
    for (size_t length = strlen(copy); length && strchr(CP_BLANKS, copy[length - 1]);)
        copy[--length] = '\0';
    return copy;
}

int cp_config_set(cp_config *config, cp_config_section *section, const char *key, const char *value,
                  const cp_setting *like, cp_error *error) {
    cp_setting *setting = cp_config_entry(config, section, key, error);
    value = tidy_value(config, value, error);
    if (!setting || !value)
        return error->status;
    *setting = (cp_setting){.key = setting->key,
                            .value = value,
                            .unset = like ? like->unset : NULL,
                            .place = like ? like->place : "command line",
                            .folder = like ? like->folder : config->folder,
                            .file = like ? like->file : 0,
                            .next = setting->next};
    if (section != config->sections && strcasecmp(key, "enabled") == 0)
        return cp_read_bool(config, section, setting, &section->enabled, error);
    return CP_OK;
}

cp_config_section *cp_config_target(cp_config *config, const char *assignment, const char **key, const char **value,
                                    cp_error *error) {
    char *name = cp_config_print(config, error, "%s", assignment);
    if (!name)
        return NULL;
    char *equals = strchr(name, '='), *dot = strchr(name, '.');
    if (!equals || !dot || dot == name || dot + 1 >= equals) {
        cp_error_set(error, CP_BAD_JOB, "command line: \"%.200s\" is not of the form SECTION.KEY=VALUE", assignment);
        return NULL;
    }
    *dot = *equals = '\0';
    *key = tidy_value(config, dot + 1, error);
    *value = equals + 1;
    cp_config_section *section = cp_config_find(config, name);
    if (section)
        return *key ? section : NULL;
    cp_suggestion nearest = {.wanted = name};
    for (section = config->sections; section; section = section->next)
        cp_suggest(&nearest, section->name);
    cp_error_set(error, CP_BAD_JOB, "command line: %s has no section [%.200s]%s", config->name, name,
                 cp_suggestion_text(&nearest));
    return NULL;
}

int cp_config_override(cp_config *config, const char *assignment, cp_error *error) {
    const char *key, *value;
    cp_config_section *section = cp_config_target(config, assignment, &key, &value, error);
    return section ? cp_config_set(config, section, key, value, NULL, error) : error->status;
}

int cp_config_link(cp_config *config, cp_config_section *section, cp_role role, const char *key, const char *collection,
                   cp_error *error) {
    cp_link **at = &section->links;
    for (; *at; at = &(*at)->next)
        if ((*at)->role == role && strcmp((*at)->collection, collection) == 0 &&
            strcmp((*at)->key ? (*at)->key : "", key ? key : "") == 0)
            return CP_OK;
    const cp_link link = {role, key ? cp_config_print(config, error, "%s", key) : NULL,
                          cp_config_print(config, error, "%s", collection), NULL};
    *at = link.collection ? cp_config_alloc(config, 1, sizeof link, error) : NULL;
    if (!*at)
        return error->status;
    **at = link;
    return CP_OK;
}
