#include "job/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* What the reader acts on outside quotes: comments, quotes, a backslash, and the first byte of a no-break space. */
#define NEEDS_QUOTES ";#'\"\\\xC2"

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

const char *cp_skip_quoted(const char *text) {
    if (!is_quote(*text))
        return NULL;
    for (const char *at = strchr(text + 1, *text); at; at = strchr(at + 2, *text))
        if (at[1] != *text)
            return at + 1;
    return NULL;
}

/* Copies what lies between the quotes at `start` and before `end`, and returns the end of the copy. */
static char *copy_quoted(char *to, const char *start, const char *end) {
    for (const char *at = start + 1; at < end - 1; at += 1 + (*at == *start))
        *to++ = *at;
    return to;
}

const char *cp_unquote(cp_config *config, const char *value, cp_error *error) {
    const char *end = cp_skip_quoted(value);
    if (!end || *end)
        return value;
    char *text = cp_config_alloc(config, (size_t)(end - value), 1, error);
    if (text)
        copy_quoted(text, value, end);
    return text;
}

static bool separates(const char *at, const char *separators) {
    return *at && (strchr(separators, *at) || (*at == ',' && strchr(CP_BLANKS, at[1])));
}

int cp_split_words(cp_config *config, const cp_config_section *section, const cp_setting *setting,
                   const char *separators, cp_words *words, cp_error *error) {
    size_t most = 1;
    for (const char *at = setting->value; *at; at++)
        most += separates(at, separators);
    const char **word = cp_config_alloc(config, most, sizeof(char *), error);
    char *to = cp_config_alloc(config, strlen(setting->value) + 1, 1, error);
    if (!word || !to)
        return error->status;
    *words = (cp_words){word, 0};
    for (const char *at = setting->value; *at;) {
        if (separates(at, separators)) {
            at++;
            continue;
        }
        word[words->count++] = to;
        if (is_quote(*at)) {
            const char *end = cp_skip_quoted(at);
            if (!end || (*end && !separates(end, separators)))
                return cp_config_fail(section, setting->key, error, "%s has a quote that does not end its word: %.80s",
                                      setting->key, at);
            to = copy_quoted(to, at, end);
            at = end;
        }
        while (*at && !separates(at, separators))
            *to++ = *at++;
        to++;
    }
    return CP_OK;
}

int cp_split_names(cp_config *config, const cp_config_section *section, const cp_setting *setting, cp_words *names,
                   cp_error *error) {
    const cp_setting list = {.key = setting->key, .value = cp_unquote(config, setting->value, error)};
    return list.value ? cp_split_words(config, section, &list, CP_BLANKS ",", names, error) : error->status;
}

/* Writes text, in quotes if it is empty, has blanks at its ends or holds one of `special`. */
static void write_quoted(FILE *out, const char *text, const char *special) {
    const bool quoted =
        !*text || strpbrk(text, special) || strchr(CP_BLANKS, *text) || strchr(CP_BLANKS, text[strlen(text) - 1]);
    fputs(quoted ? "\"" : "", out);
    for (; *text; text++) {
        if (quoted && *text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}

const char *cp_quote(cp_config *config, const char *text, cp_error *error) {
    cp_memo memo;
    if (cp_memo_open(&memo, error))
        return NULL;
    if (*text)
        write_quoted(memo.out, text, NEEDS_QUOTES);
    return cp_memo_close(&memo, config, error);
}

const char *cp_join_words(cp_config *config, cp_words words, cp_error *error) {
    cp_memo memo;
    if (cp_memo_open(&memo, error))
        return NULL;
    for (uint32_t i = 0; i < words.count; i++) {
        fputs(i ? " " : "", memo.out);
        write_quoted(memo.out, words.word[i], CP_BLANKS "," NEEDS_QUOTES);
    }
    return cp_memo_close(&memo, config, error);
}

int cp_read_bool(cp_config *config, const cp_config_section *section, const cp_setting *setting, bool *value,
                 cp_error *error) {
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    const char *text = cp_unquote(config, setting->value, error);
    for (size_t i = 0; text && i < CP_LENGTH(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0) {
            *value = i % 2;
            return CP_OK;
        }
    return cp_config_fail(section, setting->key, error, "%s is \"%.80s\", but must be true or false", setting->key,
                          setting->value);
}

int cp_memo_open(cp_memo *memo, cp_error *error) {
    memo->out = open_memstream(&memo->text, &memo->length);
    return memo->out ? CP_OK : cp_error_set(error, CP_ERROR, "out of memory");
}

char *cp_memo_close(cp_memo *memo, cp_config *config, cp_error *error) {
    const bool failed = ferror(memo->out);
    if (fclose(memo->out) != 0 || failed)
        cp_error_set(error, CP_ERROR, "out of memory");
    char *text = error->status ? NULL : cp_config_print(config, error, "%s", memo->text);
    free(memo->text);
    return text;
}
