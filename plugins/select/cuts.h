/* Cuts such as `energy > 5 GeV and not (abs(eta) > 2.5 or flags == 2)`: their parser, and their test of one row. */
#ifndef CP_SELECT_CUTS_H
#define CP_SELECT_CUTS_H

#include "columns/operand.h"

#include <float.h>

enum { MAX_COMPARISONS = 32, MAX_STEPS = 128, MAX_NESTING = 32 };

/* How a value compares with a limit. */
enum { BELOW = 1, EQUAL = 2, ABOVE = 4, UNORDERED = 8 };

typedef struct comparison {
    operand left;
    number limit;
    uint32_t accepted; /* the outcomes that pass */
    bool exact;        /* both sides are integers */
} comparison;

enum { STEP_COMPARE, STEP_AND, STEP_OR, STEP_NOT };

/* The steps are in postfix order; each STEP_COMPARE takes the next comparison. */
typedef struct cut_program {
    comparison comparisons[MAX_COMPARISONS];
    uint8_t steps[MAX_STEPS];
    uint32_t comparison_count, step_count;
} cut_program;

CP_INLINE uint32_t compare(number value, number limit, bool exact) {
    if (value.value != limit.value)
        return value.value < limit.value ? BELOW : value.value > limit.value ? ABOVE : UNORDERED;
    if (!exact || value.magnitude == limit.magnitude)
        return EQUAL;
    return (value.magnitude < limit.magnitude) == (value.value > 0) ? BELOW : ABOVE;
}

CP_INLINE bool passes(const cut_program *cuts, cp_event event, cp_table table, uint32_t row) {
    uint64_t stack = 1; /* of truth values, with its top in bit 0 */
    const comparison *next = cuts->comparisons;
    for (uint32_t i = 0; i < cuts->step_count; i++) {
        const uint8_t step = cuts->steps[i];
        if (step == STEP_COMPARE) {
            const uint32_t outcome = compare(operand_value(&next->left, event, table, row), next->limit, next->exact);
            stack = stack << 1 | ((outcome & next->accepted) != 0);
            next++;
        } else if (step == STEP_NOT) {
            stack ^= 1;
        } else {
            stack = step == STEP_AND ? stack >> 1 & (stack | ~(uint64_t)1) : stack >> 1 | (stack & 1);
        }
    }
    return stack & 1;
}

static inline bool add_step(reader *text, cut_program *cuts, uint8_t step) {
    if (cuts->step_count == MAX_STEPS)
        return complain(text, "there may be at most %d comparisons and operators", MAX_STEPS);
    cuts->steps[cuts->step_count++] = step;
    return true;
}

static inline bool read_relation(reader *text, uint32_t *accepted) {
    static const struct {
        const char *symbol;
        uint32_t accepted;
    } relations[] = {{"<=", BELOW | EQUAL}, {">=", ABOVE | EQUAL}, {"!=", BELOW | ABOVE | UNORDERED},
                     {"==", EQUAL},         {"<", BELOW},          {">", ABOVE}};
    for (size_t i = 0; i < CP_LENGTH(relations); i++)
        if (take(text, relations[i].symbol)) {
            *accepted = relations[i].accepted;
            return true;
        }
    return expected(text, "one of < <= > >= == !=");
}

static inline bool read_comparison(reader *text, cut_program *cuts) {
    if (cuts->comparison_count == MAX_COMPARISONS)
        return complain(text, "there may be at most %d comparisons", MAX_COMPARISONS);
    comparison *result = &cuts->comparisons[cuts->comparison_count++];
    cp_quantity limit;
    if (!read_operand(text, &result->left) || !read_relation(text, &result->accepted) ||
        !read_quantity(text, operand_unit(text->schema, &result->left), &limit))
        return false;
    /* A limit is rounded as the column is, so that a stored 0.1 equals a typed 0.1. */
    const bool single =
        result->left.type == CP_F32 && limit.value <= (double)FLT_MAX && -limit.value <= (double)FLT_MAX;
    result->limit.value = single ? (double)(float)limit.value : limit.value;
    result->limit.magnitude = limit.magnitude;
    result->exact = limit.whole && result->left.type < CP_F32;
    return add_step(text, cuts, STEP_COMPARE);
}

static inline bool read_any(reader *text, cut_program *cuts, uint32_t depth);

static inline bool read_term(reader *text, cut_program *cuts, uint32_t depth) {
    if (depth > MAX_NESTING)
        return complain(text, "brackets and \"not\" may be at most %d deep", MAX_NESTING);
    if (take(text, "not") || take(text, "!"))
        return read_term(text, cuts, depth + 1) && add_step(text, cuts, STEP_NOT);
    if (take(text, "("))
        return read_any(text, cuts, depth + 1) && take_close(text);
    return read_comparison(text, cuts);
}

static inline bool read_all(reader *text, cut_program *cuts, uint32_t depth) {
    bool good = read_term(text, cuts, depth);
    while (good && (take(text, "and") || take(text, "&&")))
        good = read_term(text, cuts, depth) && add_step(text, cuts, STEP_AND);
    return good;
}

static inline bool read_any(reader *text, cut_program *cuts, uint32_t depth) {
    bool good = read_all(text, cuts, depth);
    while (good && (take(text, "or") || take(text, "||")))
        good = read_all(text, cuts, depth) && add_step(text, cuts, STEP_OR);
    return good;
}

/* Fills the zeroed `cuts`, or leaves a problem in `text`. Without any cut, every row passes. */
static inline bool read_cuts(reader *text, cut_program *cuts) {
    if (at_end(text))
        return true;
    return read_any(text, cuts, 0) &&
           (at_end(text) || expected(text, "\"and\", \"or\" or a unit that fits the column"));
}

#endif
