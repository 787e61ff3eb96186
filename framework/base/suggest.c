#include <calopipe/tools.h>

#include <calopipe/param.h>
#include <calopipe/table.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { COMPARED = 64 }; /* letters of a name that count */

static uint32_t smaller(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static bool same(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The letters to insert, drop, replace or swap with their neighbour, ignoring case. */
static uint32_t edit_distance(const char *a, const char *b) {
    const uint32_t rows = (uint32_t)strnlen(a, COMPARED), columns = (uint32_t)strnlen(b, COMPARED);
    uint32_t cost[COMPARED + 1][COMPARED + 1];
    for (uint32_t i = 0; i <= rows; i++)
        for (uint32_t j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i && j)
                cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                     cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

static void add_to_list(cp_suggestion *suggestion, const char *name) {
    const size_t used = strlen(suggestion->all), room = sizeof suggestion->all - used, length = strlen(name);
    for (const char *at = suggestion->all; at; at = strstr(at, ", ") ? strstr(at, ", ") + 2 : NULL)
        if (strncmp(at, name, length) == 0 && (at[length] == ',' || !at[length]))
            return;
    if (!strstr(suggestion->all, "..."))
        snprintf(suggestion->all + used, room, "%s%s", used ? ", " : "", length + 8 < room ? name : "...");
}

void cp_suggest(cp_suggestion *suggestion, const char *name) {
    const uint32_t distance = edit_distance(suggestion->wanted, name);
    if (!suggestion->offered++ || distance < suggestion->distance) {
        suggestion->distance = distance;
        snprintf(suggestion->best, sizeof suggestion->best, "%s", name);
    }
    add_to_list(suggestion, name);
}

const char *cp_suggestion_text(cp_suggestion *suggestion) {
    if (!suggestion->offered)
        return "";
    if (suggestion->distance <= (strnlen(suggestion->wanted, COMPARED) + 2) / 3)
        snprintf(suggestion->text, sizeof suggestion->text, "; did you mean \"%s\"?", suggestion->best);
    else
        snprintf(suggestion->text, sizeof suggestion->text, "; the choices are %s", suggestion->all);
    return suggestion->text;
}

void cp_suggest_column(const cp_schema *schema, const char *name, char *text, size_t size) {
    cp_suggestion nearest = {.wanted = name};
    for (uint32_t i = 0; i < schema->count; i++)
        cp_suggest(&nearest, schema->columns[i].name);
    snprintf(text, size, "%s", cp_suggestion_text(&nearest));
}
