#include "job/params.h"

#include "base/units.h"
#include "job/descriptor.h"
#include "job/modes.h"
#include "job/paths.h"
#include "job/text.h"
#include <calopipe/tools.h>

#include <string.h>
#include <strings.h>

/* One parameter on its way into the state. */
typedef struct filling {
    job_config *config;
    const job_section *section;
    const cp_geometry *geometry;
    cp_error *error;
    const cp_param *param;
    job_setting setting; /* the user's, or the default; gets `resolved` */
    bool is_default;
    const char *text; /* the value without quotes */
    void *field;
} filling;

static int refuse(const filling *f, const char *expected) {
    return config_fail(f->section, f->param->name, f->error, "%s is \"%.200s\"%s, but must be %s", f->param->name,
                       f->text, f->is_default ? " by default" : "", expected);
}

static int refuse_number(const filling *f, const char *kind) {
    char units[128], expected[320];
    list_units(f->param->unit, units, sizeof units);
    if (strchr(f->text, ','))
        snprintf(expected, sizeof expected, "%s; a comma is neither a decimal point nor a separator of thousands",
                 kind);
    else if (*units)
        snprintf(expected, sizeof expected, "%s, in %s or with one of the units %s", kind, f->param->unit, units);
    else
        snprintf(expected, sizeof expected, "%s without a unit", kind);
    return refuse(f, expected);
}

static int check_range(const filling *f, double value) {
    const cp_param *param = f->param;
    if (value >= param->least && value <= param->most)
        return CP_OK;
    char expected[128];
    snprintf(expected, sizeof expected, "at %s %.15g%s%s", value < param->least ? "least" : "most",
             value < param->least ? param->least : param->most, *param->unit ? " " : "", param->unit);
    return refuse(f, expected);
}

static int fill_number(filling *f) {
    const bool integer = f->param->type == CP_PARAM_INT;
    cp_quantity number;
    const char *end = cp_parse_quantity(f->text, f->param->unit, &number);
    if (!end || *end || (integer && !number.whole))
        return refuse_number(f, integer ? "a whole number" : "a finite number");
    if (check_range(f, number.value))
        return f->error->status;
    if (integer && number.magnitude > INT64_MAX)
        return refuse(f, "smaller than 2^63");
    if (integer)
        *(int64_t *)f->field = number.value < 0 ? -(int64_t)number.magnitude : (int64_t)number.magnitude;
    else if (f->param->type == CP_PARAM_FLOAT)
        *(float *)f->field = (float)number.value;
    else
        *(double *)f->field = number.value;
    return CP_OK;
}

static int fill_numbers(filling *f) {
    double *values = cp_pool_alloc(&f->config->pool, strlen(f->text) / 2 + 1, sizeof *values, f->error);
    uint32_t count = 0;
    bool with_unit = false, without_unit = false;
    for (const char *at = f->text; values && *at; at += strspn(at, BLANKS)) {
        cp_quantity number;
        at = cp_parse_quantity(at, f->param->unit, &number);
        at = at && *at == ',' ? at + 1 : at;
        if (!at || !strchr(BLANKS, *at))
            return refuse_number(f, "numbers with spaces between them");
        if (check_range(f, number.value))
            return f->error->status;
        values[count++] = number.value;
        with_unit |= number.has_unit;
        without_unit |= !number.has_unit && number.value != 0;
    }
    if (with_unit && without_unit)
        return refuse(f, "numbers that all have a unit, or that all have none");
    *(cp_numbers *)f->field = (cp_numbers){values, count};
    return f->error->status;
}

static int fill_choice(filling *f) {
    const job_setting list = {.key = f->param->name, .value = f->param->unit};
    cp_words choices;
    if (split_words(f->config, f->section, &list, BLANKS, &choices, f->error))
        return f->error->status;
    for (uint32_t i = 0; i < choices.count; i++)
        if (strcasecmp(choices.word[i], f->text) == 0) {
            *(uint32_t *)f->field = i;
            f->setting.resolved = choices.word[i];
            return CP_OK;
        }
    /* All of them, since the nearest may mean the opposite: "cpu" for "gpu". */
    return config_fail(f->section, f->param->name, f->error, "%s cannot be \"%.200s\"; the choices are: %s",
                       f->param->name, f->text, f->param->unit);
}

static int note_words(filling *f, cp_words words) {
    for (uint32_t i = 0; i < words.count; i++)
        if (strpbrk(words.word[i], "\r\n"))
            return refuse(f, "a path without a line break in it");
    const char *list = join_words(f->config, words, f->error);
    const bool names = f->param->type == CP_PARAM_WORDS || f->param->type == CP_PARAM_SAMPLINGS;
    const bool needs_comma = list && names && words.count == 1 && *list == '"';
    f->setting.resolved = needs_comma ? cp_pool_print(&f->config->pool, f->error, "%s,", list) : list;
    return f->error->status;
}

static int fill_words(filling *f) {
    cp_words *words = f->field;
    const int status = f->param->type == CP_PARAM_PATHS
                           ? expand_paths(f->config, f->section, &f->setting, words, f->error)
                           : split_names(f->config, f->section, &f->setting, words, f->error);
    return status ? status : note_words(f, *words);
}

static int fill_path(filling *f) {
    const char **path = f->field;
    if (*f->text && f->text == f->setting.value && strchr("\"'", *f->text))
        return refuse(f, "one path, with quotes at both ends or at neither");
    *path = absolute_path(f->config, f->setting.folder, f->text, f->error);
    return *path ? note_words(f, (cp_words){path, **path != '\0'}) : f->error->status;
}

/* Adds the samplings that `name` covers, as the set's next entry. False if it covers none. */
static bool add_samplings(const cp_geometry *geometry, const char *name, cp_samplings *set, uint8_t *entry) {
    const bool all = strcasecmp(name, "all") == 0;
    bool found = all;
    for (uint32_t s = 0; s < (geometry ? geometry->samplings : 256); s++) {
        if (!all && (!geometry ||
                     (strcmp(geometry->sampling_name[s], name) != 0 && strcmp(geometry->calorimeter[s], name) != 0)))
            continue;
        entry[s] = cp_has_sampling(set, s) ? entry[s] : (uint8_t)set->entries;
        set->bits[s / 32] |= 1u << (s % 32);
        found = true;
    }
    set->entries += found;
    return found;
}

static int refuse_sampling(const filling *f, const char *name) {
    if (!f->geometry)
        return refuse(f, "all or none, since the job names no geometry");
    cp_suggestion nearest = {.wanted = name};
    for (uint32_t s = 0; s < f->geometry->samplings; s++) {
        cp_suggest(&nearest, f->geometry->sampling_name[s]);
        cp_suggest(&nearest, f->geometry->calorimeter[s]);
    }
    return config_fail(f->section, f->param->name, f->error,
                       "%s: the geometry has no sampling or calorimeter \"%.200s\"%s", f->param->name, name,
                       cp_suggestion_text(&nearest));
}

/* A default may name samplings of other detectors, which are left out. */
static int fill_samplings(filling *f) {
    cp_words names;
    uint8_t *entry = cp_pool_alloc(&f->config->pool, 256, 1, f->error);
    const char **known = cp_pool_alloc(&f->config->pool, 256, sizeof(char *), f->error);
    if (!entry || !known || split_names(f->config, f->section, &f->setting, &names, f->error))
        return f->error->status;
    if (names.count > 256)
        return refuse(f, "a list of at most 256 names");
    cp_samplings *set = f->field;
    *set = (cp_samplings){.entry = entry};
    for (uint32_t i = 0; i < names.count && !(names.count == 1 && strcasecmp(names.word[0], "none") == 0); i++) {
        if (add_samplings(f->geometry, names.word[i], set, entry))
            known[set->entries - 1] = names.word[i];
        else if (!f->is_default)
            return refuse_sampling(f, names.word[i]);
    }
    f->setting.resolved = "none";
    return set->entries ? note_words(f, (cp_words){known, set->entries}) : CP_OK;
}

static int fill_field(filling *f) {
    switch (f->param->type) {
    case CP_PARAM_BOOL:
        if (!read_bool(f->config, f->section, &f->setting, f->field, f->error))
            f->setting.resolved = *(bool *)f->field ? "true" : "false";
        return f->error->status;
    case CP_PARAM_INT:
    case CP_PARAM_FLOAT:
    case CP_PARAM_DOUBLE:
        return fill_number(f);
    case CP_PARAM_NUMBERS:
        return fill_numbers(f);
    case CP_PARAM_CHOICE:
        return fill_choice(f);
    case CP_PARAM_WORDS:
    case CP_PARAM_PATHS:
        return fill_words(f);
    case CP_PARAM_PATH:
        return fill_path(f);
    case CP_PARAM_SAMPLINGS:
        return fill_samplings(f);
    default:
        *(const char **)f->field = f->text;
        return CP_OK;
    }
}

static int fill_param(filling *f, job_setting *entry) {
    const cp_param *param = f->param;
    f->is_default = !entry->value;
    f->setting = (job_setting){.key = param->name,
                               .value = entry->value ? entry->value : param->fallback,
                               .folder = entry->value ? entry->folder : f->config->folder};
    f->text = unquote(f->config, f->setting.value ? f->setting.value : "", f->error);
    if (!f->text)
        return f->error->status;
    if (!*f->text && !param->fallback)
        return config_fail(f->section, param->name, f->error, "needs a value for \"%s\" (%s)", param->name,
                           param->help);
    if (!*f->text)
        f->setting.value = "";
    if (fill_field(f))
        return f->error->status;
    entry->resolved = f->setting.resolved ? f->setting.resolved : quote(f->config, f->text, f->error);
    return f->error->status;
}

/* The module's keys by number, or NULL past the last. A port without a key counts as "". */
static const char *key_at(size_t index, bool is_module, const cp_param *params, const cp_port *ports) {
    for (; params && params->name; params++)
        if (index-- == 0)
            return params->name;
    for (; ports && ports->role; ports++)
        if (index-- == 0)
            return ports->key ? ports->key : "";
    return !is_module || index > 1 ? NULL : index ? "enabled" : "module";
}

/* A valid key takes the module's spelling. */
static int check_key(const job_section *section, job_setting *setting, bool is_module, const cp_param *params,
                     const cp_port *ports, cp_error *error) {
    const char *key;
    for (size_t i = 0; (key = key_at(i, is_module, params, ports)); i++)
        if (*key && strcasecmp(key, setting->key) == 0 && !setting->unset) {
            setting->key = key;
            return CP_OK;
        }
    cp_suggestion nearest = {.wanted = setting->key};
    for (size_t i = 0; (key = key_at(i, is_module, params, ports)); i++)
        if (*key)
            cp_suggest(&nearest, key);
    return config_fail(section, setting->key, error, "has no key \"%.200s\"%s", setting->key,
                       cp_suggestion_text(&nearest));
}

int params_check_keys(const job_config *config, job_section *section, const cp_param *params, const cp_port *ports,
                      cp_error *error) {
    for (job_setting *setting = section->settings; setting; setting = setting->next)
        if (setting->value && check_key(section, setting, section != config->sections, params, ports, error))
            return error->status;
    return CP_OK;
}

int params_fill(job_config *config, job_section *section, const cp_param *params, const cp_port *ports,
                const cp_geometry *geometry, void *state, cp_error *error) {
    if (params_check_keys(config, section, params, ports, error))
        return error->status;
    for (const cp_param *param = params; param && param->name; param++) {
        filling f = {config, section, geometry, error, param, .field = (char *)state + param->offset};
        job_setting *entry = config_entry(config, section, param->name, error);
        if (!entry || fill_param(&f, entry))
            return error->status;
        entry->use = section->module ? descriptor_key_use(section->module, param) : KEY_COUNTS;
    }
    return section->module ? modes_check_section(config, section, state, error) : CP_OK;
}
