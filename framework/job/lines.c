#include "job/lines.h"

#include "job/text.h"

#include <string.h>

size_t name_length(const char *text) {
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-@");
}

static void trim_end(const char *start, char *end) {
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    *end = '\0';
}

/* Drops the comment, and turns the no-break spaces of pasted text into blanks. Quoted words stay as they are. */
static void clean(char *line) {
    char *to = line;
    for (const char *at = line; *at;) {
        const char *before = to == line ? " " : to - 1;
        const char *quoted = strchr(BLANKS "=:,", *before) ? skip_quoted(at) : NULL;
        if (quoted) {
            while (at < quoted)
                *to++ = *at++;
        } else if (strchr(";#", *at) && (strchr(BLANKS, *before) || (*before == ']' && *line == '['))) {
            break;
        } else if (strncmp(at, "\xC2\xA0", 2) == 0) {
            *to++ = ' ';
            at += 2;
        } else {
            *to++ = *at++;
        }
    }
    trim_end(line, to);
}

static void advance(line_reader *lines) {
    lines->ahead = NULL;
    while (lines->rest && !lines->ahead) {
        char *line = lines->rest, *end = line + strcspn(line, "\r\n");
        lines->rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
        lines->number++;
        *end = '\0';
        if (strncmp(line, "\xEF\xBB\xBF", 3) == 0) /* on any line, since files get concatenated */
            line += 3;
        clean(line);
        lines->indent = strspn(line, BLANKS);
        lines->ahead = line[lines->indent] ? line + lines->indent : NULL;
    }
}

/* Tells "key = ..." and "[name]" from the rest of a list, such as "size == 2" or "calopipe:demo.ini". */
static bool starts_statement(const char *line) {
    const char *after = line + name_length(line);
    after += strspn(after, BLANKS);
    return *line == '[' || (after[0] == '=' && after[1] != '=') || (after[0] == ':' && strchr(BLANKS, after[1]));
}

line_reader lines_start(char *text) {
    line_reader lines = {.rest = text};
    advance(&lines);
    return lines;
}

char *lines_next(line_reader *lines, uint32_t *number) {
    char *statement = lines->ahead;
    if (!statement)
        return NULL;
    *number = lines->number;
    const size_t indent = lines->indent;
    char *end = statement + strlen(statement);
    for (advance(lines); lines->ahead && *statement != '['; advance(lines)) {
        const bool backslash = end[-1] == '\\';
        if (!backslash && (lines->indent <= indent || starts_statement(lines->ahead)))
            break;
        end -= backslash;
        *end++ = ' ';
        const size_t length = strlen(lines->ahead);
        memmove(end, lines->ahead, length + 1);
        end += length;
    }
    return statement;
}
