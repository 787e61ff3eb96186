/* Hits without the column `id` are a full readout: a row for each cell, in the geometry's order. Host code. */
#ifndef CALOPIPE_READOUT_H
#define CALOPIPE_READOUT_H

#include <calopipe/table.h>

#include <string.h>
#include <strings.h>

/* Whether a column of such hits may be their ids under another name, so that the order of the rows is in doubt. */
static inline bool cp_may_be_ids(const cp_column *column) {
    static const char *const endings[] = {"id",    "ids",     "idx",        "index", "cell",
                                          "cells", "channel", "identifier", "hash"};
    size_t length = strlen(column->name);
    while (length && strchr("0123456789_", column->name[length - 1])) /* LCIO has cellID0 */
        length--;
    bool named = column->flags & CP_CELL_INDEX;
    for (size_t i = 0; i < CP_LENGTH(endings); i++)
        named = named || (length >= strlen(endings[i]) &&
                          strncasecmp(column->name + length - strlen(endings[i]), endings[i], strlen(endings[i])) == 0);
    return named && !(column->flags & CP_SCALAR) && strcasecmp(column->name, "valid") != 0;
}

#endif
