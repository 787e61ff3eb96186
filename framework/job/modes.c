#include "job/modes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum verb { IS, IS_NOT, HAS } verb;

/* One test of a condition, such as "thresholds is noise". */
typedef struct mode_test {
    char key[MAX_NAME + 1], word[MAX_NAME + 1];
    verb verb;
} mode_test;

/* Copies the next word, and moves past it. False at the end. */
static bool next_word(const char **at, char word[MAX_NAME + 1]) {
    *at += strspn(*at, " ");
    const size_t length = strcspn(*at, " ");
    snprintf(word, MAX_NAME + 1, "%.*s", (int)length, *at);
    *at += length;
    return length > 0;
}

static bool take_word(const char **at, const char *wanted) {
    char word[MAX_NAME + 1];
    const char *rest = *at;
    if (!next_word(&rest, word) || strcmp(word, wanted) != 0)
        return false;
    *at = rest;
    return true;
}

static bool read_test(const char **at, mode_test *test) {
    if (!next_word(at, test->key))
        return false;
    test->verb = take_word(at, "has") ? HAS : IS;
    if (test->verb == IS && !take_word(at, "is"))
        return false;
    if (test->verb == IS && take_word(at, "not"))
        test->verb = IS_NOT;
    return next_word(at, test->word);
}

static const cp_param *find_param(const cp_module *module, const char *key) {
    for (const cp_param *param = module->params; param->name; param++)
        if (strcmp(param->name, key) == 0)
            return param;
    return NULL;
}

static bool has_key(const cp_module *module, const char *key) {
    bool found = find_param(module, key) != NULL;
    for (const cp_port *port = module->ports; port->role; port++)
        found |= port->key && strcmp(port->key, key) == 0;
    return found;
}

static bool is_choice(const cp_param *param, const char *wanted) {
    char word[MAX_NAME + 1];
    bool found = false;
    for (const char *at = param->unit; next_word(&at, word);)
        found |= strcmp(word, wanted) == 0;
    return found;
}

static bool makes_sense(const cp_module *module, const mode_test *test) {
    const cp_param *param = find_param(module, test->key);
    if (test->verb == HAS)
        return param && (param->type == CP_PARAM_WORDS || param->type == CP_PARAM_TEXT);
    if (strcmp(test->word, "set") == 0)
        return has_key(module, test->key);
    if (param && param->type == CP_PARAM_BOOL)
        return strcmp(test->word, "true") == 0 || strcmp(test->word, "false") == 0;
    return param && (param->type != CP_PARAM_CHOICE || is_choice(param, test->word));
}

int modes_check_table(const cp_module *module, cp_error *error) {
    for (const cp_mode *mode = module->modes; mode && mode->keys; mode++) {
        mode_test test;
        for (const char *at = mode->keys; next_word(&at, test.key);)
            if (!has_key(module, test.key))
                return cp_error_set(error, CP_BAD_JOB, "lists \"%s\" in .modes, but has no such key", test.key);
        const char *when = mode->when ? mode->when : "", *at = when;
        bool readable;
        do
            readable = read_test(&at, &test) && makes_sense(module, &test);
        while (readable && take_word(&at, "or"));
        if (!readable || *at)
            return cp_error_set(error, CP_BAD_JOB,
                                "has the condition \"%s\" in .modes, which is no test of its keys and their values",
                                when);
    }
    return CP_OK;
}

/* The key's value as the resolved job writes it. */
static const char *value_of(const job_section *section, const char *key) {
    EACH (const job_setting, setting, section->settings)
        if (strcasecmp(setting->key, key) == 0)
            return setting->resolved ? setting->resolved : setting->value ? setting->value : "";
    return "";
}

/* Whether the parameter is numbers, and then whether all of them are `number`. */
static bool compare_numbers(const cp_param *param, const void *field, double number, bool *equal) {
    const cp_numbers *list = field;
    switch (param->type) {
    case CP_PARAM_INT:
        *equal = (double)*(const int64_t *)field == number;
        return true;
    case CP_PARAM_FLOAT:
        *equal = *(const float *)field == (float)number;
        return true;
    case CP_PARAM_DOUBLE:
        *equal = *(const double *)field == number;
        return true;
    case CP_PARAM_NUMBERS:
        *equal = true;
        for (uint32_t i = 0; i < list->count; i++)
            *equal &= list->value[i] == number;
        return true;
    default:
        return false;
    }
}

static bool has_word(const char *text, const char *word) {
    static const char between[] = " \t,:\"'";
    bool found = false;
    for (size_t length; *(text += strspn(text, between)); text += length) {
        length = strcspn(text, between);
        found |= length == strlen(word) && strncasecmp(text, word, length) == 0;
    }
    return found;
}

static bool holds(const job_section *section, const void *state, const mode_test *test) {
    const cp_param *param = find_param(section->module, test->key);
    const void *field = (const char *)state + (param ? param->offset : 0);
    const char *value = value_of(section, test->key);
    if (test->verb == HAS)
        return has_word(value, test->word);
    const bool any = strcmp(test->word, "set") == 0;
    bool equal; /* to the word, or for "set" to nothing */
    if (!param || !compare_numbers(param, field, any ? 0 : strtod(test->word, NULL), &equal))
        equal = any ? !*value || strcasecmp(value, "none") == 0 || strcmp(value, "false") == 0
                    : strcasecmp(value, test->word) == 0;
    return (equal != any) == (test->verb == IS);
}

/* The layer that last set the mode, or 0 for a default. UINT32_MAX if the condition holds, or a scan may make it hold.
 */
static uint32_t first_refused_layer(const job_section *section, const void *state, const char *when) {
    uint32_t layer = 0;
    mode_test test;
    for (bool more = true; more && read_test(&when, &test); more = take_word(&when, "or")) {
        const job_setting *mode = config_get(section, test.key);
        if (holds(section, state, &test) || (mode && mode->scanned))
            return UINT32_MAX;
        layer = mode && mode->layer > layer ? mode->layer : layer;
    }
    return layer;
}

/* A resolved job spells out every default, of [job] too. Half of a module's keys will do, as later releases add some.
 */
static bool is_resolved(const job_config *config, const job_section *section, const job_setting *given) {
    static const char *const always[] = {"geometry", "conditions", "plugin_path", "on_error"};
    for (size_t i = 0; i < CP_LENGTH(always); i++)
        if (!config_get(config->sections, always[i]))
            return false;
    int balance = 0;
    for (const cp_param *param = section->module->params; param->name; param++)
        balance += config_get(section, param->name) ? 1 : -1;
    const job_setting *module = config_get(section, "module");
    return balance >= 0 && module && module->file == given->file;
}

int modes_check_section(const job_config *config, const job_section *section, const void *state, cp_error *error) {
    for (const cp_mode *mode = section->module->modes; mode && mode->keys; mode++) {
        const uint32_t layer = first_refused_layer(section, state, mode->when);
        char key[MAX_NAME + 1];
        for (const char *at = mode->keys; next_word(&at, key);) {
            const job_setting *given = config_get(section, key);
            /* An empty value or "none" takes a key back, and asks for nothing. */
            if (!given || given->layer < layer || !*given->value || strcasecmp(given->value, "none") == 0)
                continue;
            if (!given->file || !(mode->flags & CP_MODE_READY || is_resolved(config, section, given)))
                return config_fail(section, key, error,
                                   "%s has no effect, as it counts only if %s; change that, or leave the key out", key,
                                   mode->when);
        }
    }
    return CP_OK;
}
