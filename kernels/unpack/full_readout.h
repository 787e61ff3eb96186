/* Hits without the column `id` count as full readout: a row for each cell, in the geometry's order. */
#ifndef CP_UNPACK_FULL_READOUT_H
#define CP_UNPACK_FULL_READOUT_H

#include <calopipe/module.h>
#include <calopipe/readout.h>
#include <strings.h>

/* Whether a column says which cell a row belongs to, so that the rows may be in any order. */
static inline bool locates_a_hit(const cp_column *column) {
    static const char *const names[] = {"x", "y", "z", "eta", "phi"};
    bool found = cp_may_be_ids(column);
    for (size_t i = 0; i < CP_LENGTH(names); i++)
        found |= strcasecmp(column->name, names[i]) == 0;
    return found && !(column->flags & CP_SCALAR);
}

/* In `configure`, for the input under `key` if it has no `id`: refuses hits that locate themselves in another way. */
static inline int check_full_readout(cp_context *context, const char *key, cp_table hits) {
    cp_table whole;
    if (cp_open_table(context, key, cp_table_name(context, hits), 0, &whole))
        return CP_BAD_JOB;
    const cp_schema *schema = cp_get_schema(context, whole);
    for (uint32_t i = 0; i < schema->count; i++) {
        const cp_column *column = &schema->columns[i];
        if (locates_a_hit(column))
            return cp_fail_key(context, key,
                               "\"%s\" has the column \"%s\" but no \"id\", so its rows cannot be matched with the "
                               "geometry's cells; %s",
                               cp_table_name(context, hits), column->name,
                               cp_may_be_ids(column)
                                   ? "call the cells' identifiers \"id\""
                                   : "add their ids, or cluster them by position with calopipe:clue.ini");
        cp_drop_column(context, whole, i);
    }
    return CP_OK;
}

#endif
