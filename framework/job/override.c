/* Sets a config's values, from a file or from SECTION.KEY=VALUE, and reads them back. */
#include "job/text.h"

#include <string.h>
#include <strings.h>

const char *config_text(job_config *config, const job_section *section, const char *key, cp_error *error) {
    const job_setting *setting = config_get(section, key);
    const char *text = setting ? unquote(config, setting->value, error) : NULL;
    return text && *text ? text : NULL;
}

/* A copy on one line, without blanks at its ends. */
static const char *tidy_value(job_config *config, const char *value, cp_error *error) {
    char *copy = cp_pool_print(&config->pool, error, "%s", value + strspn(value, BLANKS "\r\n"));
    if (!copy)
        return NULL;
    for (char *at = strpbrk(copy, "\r\n"); at; at = strpbrk(at, "\r\n"))
        *at = ' ';
    for (size_t length = strlen(copy); length && strchr(BLANKS, copy[length - 1]);)
        copy[--length] = '\0';
    return copy;
}

int config_set(job_config *config, job_section *section, const char *key, const char *value, const job_setting *like,
               cp_error *error) {
    job_setting *setting = config_entry(config, section, key, error);
    value = tidy_value(config, value, error);
    if (!setting || !value)
        return error->status;
    *setting = (job_setting){.key = setting->key,
                             .value = value,
                             .unset = like ? like->unset : NULL,
                             .place = like ? like->place : "command line",
                             .folder = like ? like->folder : config->folder,
                             .file = like ? like->file : 0,
                             .layer = like ? like->layer : config->layer,
                             .scanned = like && like->scanned,
                             .next = setting->next};
    if (section != config->sections && strcasecmp(key, "enabled") == 0)
        return read_bool(config, section, setting, &section->enabled, error);
    return CP_OK;
}

job_section *config_target(job_config *config, const char *assignment, const char **key, const char **value,
                           cp_error *error) {
    char *name = cp_pool_print(&config->pool, error, "%s", assignment);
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
    job_section *section = config_find(config, name);
    if (section)
        return *key ? section : NULL;
    cp_suggestion nearest = {.wanted = name};
    for (section = config->sections; section; section = section->next)
        cp_suggest(&nearest, section->name);
    cp_error_set(error, CP_BAD_JOB, "command line: %s has no section [%.200s]%s", config->name, name,
                 cp_suggestion_text(&nearest));
    return NULL;
}

int config_override(job_config *config, const char *assignment, cp_error *error) {
    const char *key, *value;
    job_section *section = config_target(config, assignment, &key, &value, error);
    return section ? config_set(config, section, key, value, NULL, error) : error->status;
}
