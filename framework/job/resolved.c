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

const char *cp_config_resolved(cp_config *config, cp_error *error) {
    cp_memo memo;
    if (cp_memo_open(&memo, error))
        return NULL;
    for (const cp_config_section *section = config->sections; section; section = section->next) {
        if (!section->enabled)
            continue;
        fprintf(memo.out, "%s[%s]\n", section == config->sections ? "" : "\n", section->name);
        for (const cp_setting *setting = section->settings; setting; setting = setting->next) {
            const char *value = setting->resolved;
            const char *text = value || !setting->value ? NULL : cp_unquote(config, setting->value, error);
            if (text)
                value = cp_quote(config, text, error);
            if (value)
                write_setting(memo.out, setting->key, value);
        }
    }
    return cp_memo_close(&memo, config, error);
}
