/* For each cell that can be a secondary candidate, the cells that lie before and behind it. They are listed in advance
 * where they are few, as in a calorimeter of towers. Elsewhere split_maxima.h walks to them in each event. */
#ifndef CP_TOPO_SPLIT_COLUMNS_H
#define CP_TOPO_SPLIT_COLUMNS_H

#include <calopipe/links.h>

/* A longer list, or one past the budget for all cells, is left out: its span is then empty, and starts at
 * COLUMN_UNLISTED, which a thread's rank cannot make wrap. */
#define COLUMN_UNLISTED 0x80000000u
enum { COLUMN_LONGEST = 512, COLUMN_MEAN = 32 };

typedef struct split_column_builder {
    const cp_geometry *geometry;
    uint32_t *stamp; /* for each cell, the last walk that reached it */
    uint32_t walks;
} split_column_builder;

/* Appends to `list` the steps to all that links of `kinds` lead to from `origin`. Returns the new length, or CP_NONE.
 */
static inline uint32_t split_list_side(split_column_builder *builder, uint32_t origin, uint32_t kinds, uint32_t *list,
                                       uint32_t length) {
    const cp_geometry *const geometry = builder->geometry;
    const uint32_t walk = builder->stamp[origin] = ++builder->walks;
    for (uint32_t next = length, cell = origin;; cell = origin + list[next++]) {
        for (uint32_t link = geometry->link_offsets[cell]; link < geometry->link_offsets[cell + 1]; link++) {
            const uint32_t other = geometry->link_cell[link];
            if (!(kinds >> geometry->link_kind[link] & 1) || builder->stamp[other] == walk)
                continue;
            if (length == COLUMN_LONGEST)
                return CP_NONE;
            builder->stamp[other] = walk;
            list[length++] = other - origin;
        }
        if (next == length)
            return length;
    }
}

typedef struct split_column_choice {
    uint32_t secondary[8]; /* the bits of a cp_samplings */
    uint32_t inward, outward;
} split_column_choice;

typedef struct split_column_lists {
    cp_links columns;
    bool complete; /* no list was left out */
} split_column_lists;

static inline int split_build_columns(void *value, const void *user, cp_context *context) {
    const split_column_choice *const choice = (const split_column_choice *)user;
    split_column_lists *const lists = (split_column_lists *)value;
    cp_samplings secondary;
    memcpy(secondary.bits, choice->secondary, sizeof secondary.bits);
    lists->complete = true;
    const cp_geometry *const geometry = cp_get_geometry(context);
    const size_t wanted = (size_t)COLUMN_MEAN * geometry->cells, budget = wanted < CP_MAX_ROWS ? wanted : CP_MAX_ROWS;
    split_column_builder builder = {geometry, (uint32_t *)cp_temporary(context, geometry->cells, sizeof(uint32_t)), 0};
    cp_span *const span = (cp_span *)cp_alloc(context, geometry->cells, sizeof *span);
    uint32_t *const all = (uint32_t *)cp_temporary(context, budget + COLUMN_LONGEST, sizeof *all), size = 0;
    if (!builder.stamp || !span || !all)
        return CP_ERROR;
    for (uint32_t cell = 0; cell < geometry->cells; cell++) {
        if (!cp_has_sampling(&secondary, geometry->sampling[cell]))
            continue;
        uint32_t length = size < budget ? split_list_side(&builder, cell, choice->inward, all + size, 0) : CP_NONE;
        if (length != CP_NONE)
            length = split_list_side(&builder, cell, choice->outward, all + size, length);
        span[cell].first = length == CP_NONE ? COLUMN_UNLISTED : size;
        span[cell].count = length == CP_NONE ? 0 : length;
        size += span[cell].count;
        lists->complete &= length != CP_NONE;
    }
    return cp_upload_links(context, span, all, size, &lists->columns);
}

/* In `setup`. It clears `*complete` if it leaves a list out. Returns CP_OK, or fails the callback. */
static inline int split_make_columns(cp_context *context, const cp_samplings *secondary, uint32_t inward,
                                     uint32_t outward, cp_links *columns, bool *complete) {
    split_column_choice choice = {{0}, inward, outward};
    split_column_lists lists;
    memcpy(choice.secondary, secondary->bits, sizeof choice.secondary);
    if (CP_SHARE(context, NULL, choice, split_build_columns, &choice, lists))
        return CP_ERROR;
    *columns = lists.columns;
    *complete &= lists.complete;
    return CP_OK;
}

#endif
