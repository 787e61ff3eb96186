#include "job/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* What the reader acts on outside quotes: comments, quotes, a backslash, and the first byte of a no-break space. */
#define NEEDS_QUOTES ";#'\"\\\xC2"

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

const char *skip_quoted(const char *text) {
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

const char *unquote(job_config *config, const char *value, cp_error *error) {
    const char *end = skip_quoted(value);
    if (!end || *end)
        return value;
    char *text = cp_pool_alloc(&config->pool, (size_t)(end - value), 1, error);
    if (text)
        copy_quoted(text, value, end);
    return text;
}

static bool separates(const char *at, const char *separators) {
    return *at && (strchr(separators, *at) || (*at == ',' && strchr(BLANKS, at[1])));
}

int split_words(job_config *config, const job_section *section, const job_setting *setting, const char *separators,
                cp_words *words, cp_error *error) {
    size_t most = 1;
    for (const char *at = setting->value; *at; at++)
        most += separates(at, separators);
    const char **word = cp_pool_alloc(&config->pool, most, sizeof(char *), error);
    char *to = cp_pool_alloc(&config->pool, strlen(setting->value) + 1, 1, error);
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
            const char *end = skip_quoted(at);
            if (!end || (*end && !separates(end, separators)))
                return config_fail(section, setting->key, error, "%s has a quote that does not end its word: %.80s",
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

int split_names(job_config *config, const job_section *section, const job_setting *setting, cp_words *names,
                cp_error *error) {
    const job_setting list = {.key = setting->key, .value = unquote(config, setting->value, error)};
    return list.value ? split_words(config, section, &list, BLANKS ",", names, error) : error->status;
}

/* Writes text, in quotes if it is empty, has blanks at its ends or holds one of `special`. */
static void write_quoted(FILE *out, const char *text, const char *special) {
    const bool quoted =
        !*text || strpbrk(text, special) || strchr(BLANKS, *text) || strchr(BLANKS, text[strlen(text) - 1]);
    fputs(quoted ? "\"" : "", out);
    for (; *text; text++) {
        if (quoted && *text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}

const char *quote(job_config *config, const char *text, cp_error *error) {
    text_memo memo;
    if (memo_open(&memo, error))
        return NULL;
    if (*text)
        write_quoted(memo.out, text, NEEDS_QUOTES);
    return memo_close(&memo, config, error);
}

const char *join_words(job_config *config, cp_words words, cp_error *error) {
    text_memo memo;
    if (memo_open(&memo, error))
        return NULL;
    for (uint32_t i = 0; i < words.count; i++) {
        fputs(i ? " " : "", memo.out);
        write_quoted(memo.out, words.word[i], BLANKS "," NEEDS_QUOTES);
    }
    return memo_close(&memo, config, error);
}

int read_bool(job_config *config, const job_section *section, const job_setting *setting, bool *value,
              cp_error *error) {
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    const char *text = unquote(config, setting->value, error);
    for (size_t i = 0; text && i < CP_LENGTH(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0) {
            *value = i % 2;
            return CP_OK;
        }
    return config_fail(section, setting->key, error, "%s is \"%.80s\", but must be true or false", setting->key,
                       setting->value);
}

int memo_open(text_memo *memo, cp_error *error) {
    memo->out = open_memstream(&memo->text, &memo->length);
    return memo->out ? CP_OK : cp_error_set(error, CP_ERROR, "out of memory");
}

char *memo_close(text_memo *memo, job_config *config, cp_error *error) {
    const bool failed = ferror(memo->out);
    if (fclose(memo->out) != 0 || failed)
        cp_error_set(error, CP_ERROR, "out of memory");
    char *text = error->status ? NULL : cp_pool_print(&config->pool, error, "%s", memo->text);
    free(memo->text);
    return text;
}
