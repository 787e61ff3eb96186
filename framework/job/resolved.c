/* Writes a config as a job file. */
#include "job/text.h"

static void write_setting(FILE *out, const char *key, const char *value) {
    fprintf(out, "%s =%s", key, *value ? " " : "");
    for (; *value; value++) {
        if (value[0] == '$' && value[1] == '{')
            fputc('$', out);
        fputc(*value, out);
    }
    fputc('\n', out);
}

static bool is_left_out(const job_config *config, const job_section *section, key_use use, resolved_form form) {
    if (form == RESOLVED_SETTINGS)
        return use == KEY_NEUTRAL || use == KEY_WRITES;
    return form == RESOLVED_RECORD && use == KEY_NEUTRAL && section == config->sections;
}

const char *config_resolved(job_config *config, resolved_form form, cp_error *error) {
    text_memo memo;
    if (memo_open(&memo, error))
        return NULL;
    for (const job_section *section = config->sections; section; section = section->next) {
        if (!section->enabled || section->unwritten)
            continue;
        fprintf(memo.out, "%s[%s]\n", section == config->sections ? "" : "\n", section->name);
        for (const job_setting *setting = section->settings; setting; setting = setting->next) {
            const char *value = setting->resolved;
            const char *text = value || !setting->value ? NULL : unquote(config, setting->value, error);
            if (text)
                value = quote(config, text, error);
            if (value && *value && form == RESOLVED_SETTINGS && setting->use == KEY_READS)
                value = "<input>";
            if (value && !is_left_out(config, section, setting->use, form))
                write_setting(memo.out, setting->key, value);
        }
    }
    return memo_close(&memo, config, error);
}
