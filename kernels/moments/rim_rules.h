/* Makes the rules of rim.h from the geometry's links. They hold differences of index, so the cells of a regular grid
 * share a few. */
#ifndef CP_MOMENTS_RIM_RULES_H
#define CP_MOMENTS_RIM_RULES_H

#include "moments/rim.h"
#include <stdlib.h>

typedef struct rim_builder {
    const uint8_t *sampling;
    cp_link_lists out, in; /* the links within a layer, from and to each cell */
    cp_link_lists rules;   /* its steps are from malloc */
    size_t room;           /* for that many */
    uint32_t end;          /* of the rule that is being made */
    uint32_t *look;        /* for each cell, the word of its look in that part, or 0 */
    cp_error error;
} rim_builder;

/* Appends zeros, and returns the first. */
static inline uint32_t rim_append(rim_builder *builder, uint32_t words) {
    const uint32_t first = builder->end;
    if (first >= CP_MAX_ROWS)
        cp_error_set(&builder->error, CP_ERROR, "the cells have too many links within a layer for isolation");
    if (builder->error.status ||
        cp_make_room(&builder->rules.step, &builder->room, first + words, sizeof first, &builder->error))
        return first;
    memset(builder->rules.step + first, 0, words * sizeof first);
    builder->end += words;
    return first;
}

/* Gives the look from `cell` at `other` that effect, in the part that starts at the word `head`. */
static inline void rim_add_look(rim_builder *builder, uint32_t head, uint32_t cell, uint32_t other, uint32_t effect) {
    if (!builder->look[other] && !builder->error.status) {
        const uint32_t k = ((rim_head *)(builder->rules.step + head))->looks++ % RIM_AT_ONCE;
        builder->look[other] = k ? builder->end - 2 * RIM_AT_ONCE + k : rim_append(builder, 2 * RIM_AT_ONCE);
    }
    if (!builder->error.status) {
        builder->rules.step[builder->look[other]] = other - cell;
        builder->rules.step[builder->look[other] + RIM_AT_ONCE] |= effect;
    }
}

static inline void rim_add_part(rim_builder *builder, uint32_t cell, const uint32_t *linked, uint32_t count) {
    const uint32_t head = rim_append(builder, sizeof(rim_head) / sizeof(uint32_t));
    for (uint32_t k = 0; k < count; k++)
        rim_add_look(builder, head, cell, linked[k], (1u << RIM_PART_LINKS | 1) << k);
    for (uint32_t k = 0; k < count; k++) {
        const cp_span span = builder->in.span[linked[k]];
        for (uint32_t link = span.first; link < span.first + span.count; link++)
            if (linked[k] + builder->in.step[link] < cell)
                rim_add_look(builder, head, cell, linked[k] + builder->in.step[link], 1u << k);
    }
    if (builder->error.status)
        return;
    rim_head *const made = (rim_head *)(builder->rules.step + head);
    made->sampling = builder->sampling[linked[0]];
    made->links = (1u << count) - 1;
    for (uint32_t k = 0; k < made->looks; k++)
        builder->look[cell + ((const rim_looks *)(made + 1))[k / RIM_AT_ONCE].step[k % RIM_AT_ONCE]] = 0;
}

/* `linked` has room for all cells. A cell may be linked with two kinds, and then still counts once. */
static inline void rim_add_rule(rim_builder *builder, uint32_t cell, uint32_t *linked) {
    const cp_span span = builder->out.span[cell];
    uint32_t count = 0;
    for (uint32_t link = span.first; link < span.first + span.count; link++)
        if (!builder->look[cell + builder->out.step[link]]++)
            linked[count++] = cell + builder->out.step[link];
    for (uint32_t k = 0; k < count; k++)
        builder->look[linked[k]] = 0;
    builder->end = builder->rules.size;
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        for (uint32_t k = first; k < count && end - first < RIM_PART_LINKS; k++) {
            const uint32_t other = linked[k];
            if (builder->sampling[other] == builder->sampling[linked[first]]) {
                linked[k] = linked[end];
                linked[end++] = other;
            }
        }
        rim_add_part(builder, cell, linked + first, end - first);
    }
    if (count && !builder->error.status)
        cp_keep_list(&builder->rules, cell, builder->rules.step + builder->rules.size,
                     builder->end - builder->rules.size);
}

static inline bool rim_like_previous(const cp_span *span, uint32_t cell) {
    return cell && span[cell].first == span[cell - 1].first && span[cell].count == span[cell - 1].count;
}

/* Whether the cell's surroundings are those of the cell before it, moved by one. */
static inline bool rim_repeats(const rim_builder *builder, uint32_t cell) {
    const cp_span span = builder->out.span[cell];
    bool repeats = rim_like_previous(builder->out.span, cell);
    for (uint32_t link = span.first; repeats && link < span.first + span.count; link++) {
        const uint32_t other = cell + builder->out.step[link];
        repeats =
            rim_like_previous(builder->in.span, other) && builder->sampling[other] == builder->sampling[other - 1];
    }
    return repeats;
}

static inline int rim_build_rules(void *value, CP_UNUSED const void *user, cp_context *context) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    const cp_link_choice out = {CP_2D_LINKS, NULL, false}, in = {CP_2D_LINKS, NULL, true};
    uint32_t *const linked = (uint32_t *)cp_temporary(context, geometry->cells, sizeof *linked);
    rim_builder builder;
    memset(&builder, 0, sizeof builder);
    builder.sampling = geometry->sampling;
    builder.look = (uint32_t *)cp_temporary(context, geometry->cells, sizeof *builder.look);
    builder.rules.span = (cp_span *)cp_alloc(context, geometry->cells, sizeof(cp_span));
    builder.rules.seen = (cp_span *)cp_temporary(context, 1u << CP_SEEN_LIST_BITS, sizeof(cp_span));
    if (!linked || !builder.look || !builder.rules.span || !builder.rules.seen ||
        cp_collect_links(context, out, (cp_span *)cp_temporary(context, geometry->cells, sizeof(cp_span)),
                         &builder.out))
        return CP_ERROR;
    builder.in = builder.out;
    if (!cp_links_are_mutual(geometry, cp_get_repeats(context), in) &&
        cp_collect_links(context, in, (cp_span *)cp_temporary(context, geometry->cells, sizeof(cp_span)), &builder.in))
        return CP_ERROR;
    rim_append(&builder, 0); /* so that there are steps */
    for (uint32_t cell = 0; cell < geometry->cells && !builder.error.status; cell++)
        if (rim_repeats(&builder, cell))
            builder.rules.span[cell] = builder.rules.span[cell - 1];
        else
            rim_add_rule(&builder, cell, linked);
    const int status = builder.error.status ? cp_fail(context, "%s", builder.error.text)
                                            : cp_upload_links(context, builder.rules.span, builder.rules.step,
                                                              builder.rules.size, (cp_links *)value);
    free(builder.rules.step);
    return status;
}

#endif
