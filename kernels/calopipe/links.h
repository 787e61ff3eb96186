/* A choice of the geometry's links, as a constant for kernels.
 *
 *     CP_FOR_LINKS(team, self->links, cell, other)     // the team's threads share the cell's links
 *
 * A list holds differences of index, and cells with equal lists share one. On a regular grid the lists then stay in
 * the fastest cache.
 */
#ifndef CALOPIPE_LINKS_H
#define CALOPIPE_LINKS_H

#include <calopipe/cells.h>
#include <calopipe/tools.h>
#include <string.h>

/* Sets of link kinds. */
enum { CP_SIDE_LINKS = 0xF, CP_2D_LINKS = 0x1F, CP_3D_LINKS = 0x1FF, CP_ALL_LINKS = 0x7FF };

typedef struct __attribute__((aligned(8))) cp_span {
    uint32_t first, count;
} cp_span;

typedef struct cp_links {
    const cp_span *span;  /* [cells] */
    const uint32_t *step; /* added to the cell's index, modulo 2^32 */
} cp_links;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_FOR_LINKS(team, links, cell, other)                                            \
    for (uint32_t link_ = (links).span[cell].first + (team).rank,                         \
                  last_ = (links).span[cell].first + (links).span[cell].count, other = 0; \
         link_ < last_ && (other = (cell) + (links).step[link_], true); link_ += (team).size)
/* The same in steps of CP_AT_ONCE links, whose loads a GPU overlaps. `rows` gets their rows; test them with cp_is_row.
 */
#define CP_FOR_LINKED_ROWS(team, links, finder, cell, rows)                                      \
    for (uint32_t link_ = (links).span[cell].first + (team).rank,                                \
                  last_ = (links).span[cell].first + (links).span[cell].count, rows[CP_AT_ONCE]; \
         link_ < last_ && cp_linked_rows(links, finder, cell, link_, last_, (team).size, rows);  \
         link_ += CP_AT_ONCE * (team).size)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The threads that best share one cell's links in CP_FOR_LINKED_ROWS. */
enum { CP_LINK_LANES = 4 };

CP_DEVICE bool cp_is_row(cp_cell_finder finder, uint32_t row) {
    return (CP_SERIAL && finder.identity) || row != CP_NONE;
}

CP_DEVICE bool cp_linked_rows(cp_links links, cp_cell_finder finder, uint32_t cell, uint32_t link, uint32_t last,
                              uint32_t stride, uint32_t rows[CP_AT_ONCE]) {
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++)
        rows[k] = k == 0 || link + k * stride < last ? cell + links.step[link + k * stride] : CP_NONE;
    cp_cells_to_rows(finder, rows, CP_AT_ONCE);
    return true;
}

/* For the CPU, ahead of CP_FOR_LINKS: fetches the list of a cell that comes soon, and the span of a later one. */
CP_DEVICE void cp_prefetch_links(CP_UNUSED cp_links links, CP_UNUSED uint32_t soon, CP_UNUSED uint32_t later) {
    CP_PREFETCH(&links.span[later]);
    CP_PREFETCH(&links.step[links.span[soon].first]);
    CP_PREFETCH(&links.step[links.span[soon].first + links.span[soon].count]);
}

typedef struct cp_link_choice {
    uint32_t kinds;            /* bit k keeps links of kind k */
    const uint16_t *kinds_for; /* NULL, or the same for each cell at which links start, in place of `kinds` */
    bool reverse;              /* lists, for each cell, the cells that link to it, in no set order */
} cp_link_choice;

static inline bool cp_link_chosen(const cp_geometry *geometry, cp_link_choice choice, uint32_t cell, uint32_t link) {
    return (choice.kinds_for ? choice.kinds_for[cell] : choice.kinds) >> geometry->link_kind[link] & 1;
}

/* Lists that are being put together. A list that equals one seen lately takes no room. */
enum { CP_SEEN_LIST_BITS = 14 };
typedef struct cp_link_lists {
    cp_span *span, *seen;
    uint32_t *step, size;
} cp_link_lists;

/* Gives the cell a list, which may lie in `step` from `size` on. */
static inline void cp_keep_list(cp_link_lists *lists, uint32_t cell, const uint32_t *list, uint32_t count) {
    uint32_t hash = 0;
    for (uint32_t k = 0; k < count; k++)
        hash += list[k] * (2 * k + 1);
    cp_span *const twin = &lists->seen[hash * 0x9E3779B1u >> (32 - CP_SEEN_LIST_BITS)];
    if (twin->count != count || memcmp(lists->step + twin->first, list, count * sizeof *list) != 0) {
        memmove(lists->step + lists->size, list, count * sizeof *list);
        twin->first = lists->size;
        twin->count = count;
        lists->size += count;
    }
    lists->span[cell] = *twin;
}

/* A bit for each cell, from cp_links_repeat. It stays on the host. */
static inline int cp_build_repeats(void *value, CP_UNUSED const void *user, cp_context *context) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    uint32_t *const repeats = (uint32_t *)cp_alloc(context, geometry->cells / 32 + 1, sizeof *repeats);
    for (uint32_t cell = 0; repeats && cell < geometry->cells; cell++)
        repeats[cell / 32] |= (uint32_t)cp_links_repeat(geometry, cell) << cell % 32;
    *(const uint32_t **)value = repeats;
    return repeats ? CP_OK : CP_ERROR;
}

/* Those bits, or NULL after a failure. */
static inline const uint32_t *cp_get_repeats(cp_context *context) {
    const uint32_t *repeats = NULL;
    cp_share(context, "calopipe/repeats", NULL, 0, cp_build_repeats, NULL, &repeats, sizeof repeats);
    return repeats;
}

/* How many cells in a row, from this one on, are known to have its list. */
static inline uint32_t cp_cells_alike(const uint32_t *repeats, cp_link_choice choice, uint32_t cell) {
    uint32_t end = cell + 1;
    while (repeats[end / 32] >> end % 32 & 1 && (!choice.kinds_for || choice.kinds_for[end] == choice.kinds_for[cell]))
        end++;
    return end - cell;
}

static inline uint64_t cp_scramble_pair(uint64_t one, uint64_t other) {
    uint64_t bits = (cp_least(one, other) << 32 | cp_most(one, other)) * 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9u;
    return (bits ^ bits >> 32) * 0x94D049BB133111EBu;
}

/* Whether each chosen link has a twin in the other direction: their fingerprints then cancel. That of a link (a, b) is
 * the scrambled pair (a + 1, b + 1) less the scrambled (a, b), so along a row of cells only the two ends remain. */
static inline bool cp_links_are_mutual(const cp_geometry *geometry, const uint32_t *repeats, cp_link_choice choice) {
    uint64_t balance = 0;
    for (uint32_t cell = 0, alike; cell < geometry->cells; cell += alike) {
        alike = cp_cells_alike(repeats, choice, cell);
        for (uint32_t link = geometry->link_offsets[cell]; link < geometry->link_offsets[cell + 1]; link++) {
            const uint32_t other = geometry->link_cell[link];
            const uint64_t print = cp_scramble_pair(cell + alike, other + alike) - cp_scramble_pair(cell, other);
            balance += !cp_link_chosen(geometry, choice, cell, link) ? 0 : cell < other ? print : 0 - print;
        }
    }
    return balance == 0;
}

/* Only the steps that are kept ever take memory. */
static inline void cp_list_links(const cp_geometry *geometry, const uint32_t *repeats, cp_link_choice choice,
                                 cp_link_lists *lists) {
    for (uint32_t cell = 0, alike; cell < geometry->cells; cell += alike) {
        uint32_t *const list = lists->step + lists->size, count = 0;
        for (uint32_t link = geometry->link_offsets[cell]; link < geometry->link_offsets[cell + 1]; link++) {
            list[count] = geometry->link_cell[link] - cell;
            count += cp_link_chosen(geometry, choice, cell, link);
        }
        cp_keep_list(lists, cell, list, count);
        alike = cp_cells_alike(repeats, choice, cell);
        for (uint32_t i = 1; i < alike; i++)
            lists->span[cell + i] = lists->span[cell];
    }
}

static inline void cp_list_reverse_links(const cp_geometry *geometry, cp_link_choice choice, cp_span *span,
                                         uint32_t *step) {
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        for (uint32_t link = geometry->link_offsets[cell]; link < geometry->link_offsets[cell + 1]; link++)
            span[geometry->link_cell[link]].count += cp_link_chosen(geometry, choice, cell, link);
    for (uint32_t cell = 0, size = 0; cell < geometry->cells; cell++) {
        span[cell].first = size;
        size += span[cell].count;
        span[cell].count = 0;
    }
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        for (uint32_t link = geometry->link_offsets[cell]; link < geometry->link_offsets[cell + 1]; link++) {
            cp_span *const target = &span[geometry->link_cell[link]];
            if (cp_link_chosen(geometry, choice, cell, link))
                step[target->first + target->count++] = cell - geometry->link_cell[link];
        }
}

/* The chosen lists on the host, until the callback returns. `span` is zero for each cell, or NULL after a failure. */
static inline int cp_collect_links(cp_context *context, cp_link_choice choice, cp_span *span, cp_link_lists *lists) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    const uint32_t *const repeats = cp_get_repeats(context);
    lists->span = span;
    lists->seen = (cp_span *)cp_temporary(context, 1u << CP_SEEN_LIST_BITS, sizeof(cp_span));
    lists->step =
        (uint32_t *)cp_temporary(context, (size_t)geometry->link_offsets[geometry->cells] + 1, sizeof(uint32_t));
    lists->size = 0;
    if (!repeats || !span || !lists->seen || !lists->step)
        return CP_ERROR;
    if (choice.reverse)
        cp_list_reverse_links(geometry, choice, span, lists->step);
    else
        cp_list_links(geometry, repeats, choice, lists);
    for (uint32_t cell = 0; choice.reverse && cell < geometry->cells; cell++)
        cp_keep_list(lists, cell, lists->step + span[cell].first, span[cell].count);
    return CP_OK;
}

/* Uploads `span`, which is from cp_alloc, and a copy of the `size` steps. */
static inline int cp_upload_links(cp_context *context, const cp_span *span, const uint32_t *steps, size_t size,
                                  cp_links *links) {
    uint32_t *const kept = (uint32_t *)cp_alloc(context, size + 1, sizeof *kept);
    if (!kept)
        return CP_ERROR;
    memcpy(kept, steps, size * sizeof *kept);
    links->span = (const cp_span *)cp_upload(context, span, cp_get_geometry(context)->cells * sizeof *span);
    links->step = (const uint32_t *)cp_upload(context, kept, (size + 1) * sizeof *kept);
    return links->span && links->step ? CP_OK : CP_ERROR;
}

static inline int cp_make_links(cp_context *context, cp_link_choice choice, cp_links *links);

static inline int cp_build_links(void *value, const void *user, cp_context *context) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    const cp_link_choice choice = *(const cp_link_choice *)user;
    const cp_link_choice forward = {choice.kinds, choice.kinds_for, false};
    const uint32_t *const repeats = cp_get_repeats(context);
    if (!repeats)
        return CP_ERROR;
    if (choice.reverse && cp_links_are_mutual(geometry, repeats, choice))
        return cp_make_links(context, forward, (cp_links *)value);
    cp_link_lists lists;
    if (cp_collect_links(context, choice, (cp_span *)cp_alloc(context, geometry->cells, sizeof(cp_span)), &lists))
        return CP_ERROR;
    return cp_upload_links(context, lists.span, lists.step, lists.size, (cp_links *)value);
}

/* In `setup`: the uploaded lists, which all who make the same choice share. Returns CP_OK, or fails the callback. */
static inline int cp_make_links(cp_context *context, cp_link_choice choice, cp_links *links) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    if (!geometry)
        return CP_ERROR;
    const uint64_t key[] = {
        choice.kinds, choice.reverse,
        choice.kinds_for ? cp_digest(0, choice.kinds_for, geometry->cells * sizeof *choice.kinds_for) : 0};
    return CP_SHARE(context, "calopipe/links", key, cp_build_links, &choice, *links);
}

#endif
