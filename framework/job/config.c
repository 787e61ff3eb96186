#include "job/config.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static int compare_sections(const void *first, const void *second) {
    return strcasecmp(((const job_section *)first)->name, ((const job_section *)second)->name);
}

job_config *config_new(const char *name, cp_error *error) {
    char folder[PATH_MAX];
    job_config *config = getcwd(folder, sizeof folder) ? calloc(1, sizeof *config) : NULL;
    if (!config) {
        cp_error_set(error, CP_ERROR, "cannot start a job in the working folder: %s", strerror(errno));
        return NULL;
    }
    config->name = cp_pool_print(&config->pool, error, "%s", name);
    config->files = "";
    config->layer = 1;
    config->folder = cp_pool_print(&config->pool, error, "%s", folder);
    if (config->name && config->folder && config_add(config, NULL, "job", config->name, error))
        return config;
    config_free(config);
    return NULL;
}

static void leave_alone(CP_UNUSED void *section) {}

void config_free(job_config *config) {
    if (config) {
        tdestroy(config->by_name, leave_alone);
        cp_pool_free(&config->pool);
    }
    free(config);
}

job_section *config_find(const job_config *config, const char *name) {
    job_section *const *found = tfind(&(job_section){.name = name}, &config->by_name, compare_sections);
    return found ? *found : NULL;
}

job_setting *config_get(const job_section *section, const char *key) {
    job_setting *setting = section->settings;
    while (setting && strcasecmp(setting->key, key) != 0)
        setting = setting->next;
    return setting && setting->value ? setting : NULL;
}

int config_fail(const job_section *section, const char *key, cp_error *error, const char *format, ...) {
    char sentence[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    const job_setting *setting = key ? config_get(section, key) : NULL;
    const char *place = setting ? setting->place : section->place;
    if (setting && setting->unset) /* the cause of whatever else is wrong with the value */
        return cp_error_set(error, CP_BAD_JOB, "%s: [%s] %s uses ${%s}, which is not set in the environment", place,
                            section->name, setting->key, setting->unset);
    return cp_error_set(error, CP_BAD_JOB, "%s: [%s] %s", place, section->name, sentence);
}

job_section *config_add(job_config *config, job_section *after, const char *name, const char *place, cp_error *error) {
    if (config->count++ >= MAX_SECTIONS) {
        cp_error_set(error, CP_BAD_JOB, "%s: a job may have at most %d sections", place, MAX_SECTIONS);
        return NULL;
    }
    job_section *section = cp_pool_alloc(&config->pool, 1, sizeof *section, error);
    name = cp_pool_print(&config->pool, error, "%s", name);
    place = cp_pool_print(&config->pool, error, "%s", place);
    if (!section || !name || !place)
        return NULL;
    after = after ? after : config->last;
    job_section **at = after ? &after->next : &config->sections;
    *section = (job_section){.name = name, .place = place, .enabled = true, .next = *at};
    if (!tsearch(section, &config->by_name, compare_sections)) {
        cp_error_set(error, CP_ERROR, "out of memory");
        return NULL;
    }
    *at = section;
    if (!section->next)
        config->last = section;
    return section;
}

job_setting *config_entry(job_config *config, job_section *section, const char *key, cp_error *error) {
    job_setting **at = &section->settings;
    uint32_t count = 0;
    for (; *at; at = &(*at)->next, count++)
        if (strcasecmp((*at)->key, key) == 0)
            return *at;
    if (count >= MAX_SECTION_KEYS) {
        config_fail(section, NULL, error, "has more than the %d keys that a section may have", MAX_SECTION_KEYS);
        return NULL;
    }
    key = cp_pool_print(&config->pool, error, "%s", key);
    *at = key ? cp_pool_alloc(&config->pool, 1, sizeof **at, error) : NULL;
    if (*at)
        (*at)->key = key;
    return *at;
}

static const char *copy_text(job_config *config, const char *text, cp_error *error) {
    return text ? cp_pool_print(&config->pool, error, "%s", text) : NULL;
}

static void copy_settings(job_config *config, job_section *section, const job_setting *first, cp_error *error) {
    job_setting **end = &section->settings;
    EACH (const job_setting, setting, first) {
        const job_setting copy = {.key = copy_text(config, setting->key, error),
                                  .value = copy_text(config, setting->value, error),
                                  .unset = copy_text(config, setting->unset, error),
                                  .place = copy_text(config, setting->place, error),
                                  .folder = copy_text(config, setting->folder, error),
                                  .file = setting->file,
                                  .layer = setting->layer,
                                  .scanned = setting->scanned};
        if ((*end = cp_pool_copy(&config->pool, &copy, sizeof copy, error)))
            end = &(*end)->next;
    }
}

job_config *config_copy(const job_config *original, cp_error *error) {
    job_config *config = config_new(original->name, error);
    if (!config)
        return NULL;
    config->folder = copy_text(config, original->folder, error);
    config->layer = original->layer;
    config->files = copy_text(config, original->files, error);
    config->sections->place = copy_text(config, original->sections->place, error);
    copy_settings(config, config->sections, original->sections->settings, error);
    for (const job_section *from = original->sections->next; from && !error->status; from = from->next) {
        job_section *section = config_add(config, NULL, from->name, from->place, error);
        if (section) {
            section->enabled = from->enabled;
            copy_settings(config, section, from->settings, error);
        }
    }
    if (!error->status)
        return config;
    config_free(config);
    return NULL;
}
