/* A module's parameters: a table that drives parsing, checks, help and the record kept in the output.
 *
 * Each row names a field of the module's state, and the key has the field's name. The framework fills the fields in
 * before `configure`. A default is text, as a user would write it; NULL makes the key required. Text and lists belong
 * to the framework, last as long as the job, and are host memory.
 */
#ifndef CALOPIPE_PARAM_H
#define CALOPIPE_PARAM_H

#include <calopipe/base.h>

typedef struct cp_words {
    const char *const *word;
    uint32_t count;
} cp_words;

typedef struct cp_numbers {
    const double *value;
    uint32_t count;
} cp_numbers;

/* A list of names of samplings or calorimeters, "all" or "none". Kernels may read `bits` through cp_has_sampling. */
typedef struct cp_samplings {
    uint32_t bits[8];
    const uint8_t *entry; /* [256], host: for a sampling in the set, the first name in the list that covers it */
    uint32_t entries;     /* the names in the list; "all" is one, and "none" is none */
} cp_samplings;

CP_INLINE bool cp_has_sampling(const cp_samplings *set, uint32_t sampling) {
    return set->bits[sampling / 32] >> (sampling % 32) & 1;
}

typedef enum cp_param_type {
    CP_PARAM_END,
    CP_PARAM_BOOL,
    CP_PARAM_INT,
    CP_PARAM_FLOAT,
    CP_PARAM_DOUBLE,
    CP_PARAM_NUMBERS,
    CP_PARAM_CHOICE,
    CP_PARAM_TEXT,
    CP_PARAM_WORDS,
    CP_PARAM_PATH,
    CP_PARAM_PATHS,
    CP_PARAM_SAMPLINGS
} cp_param_type;

typedef struct cp_param {
    const char *name;
    cp_param_type type;
    uint32_t offset;
    const char *fallback; /* the default */
    const char *unit;     /* "", or the unit of the stored value: MeV, mm, ns, rad or B; for a choice, its words */
    double least, most;   /* the range, both included; NaN never passes */
    const char *help;
} cp_param;

#define CP_HUGE 3e38 /* for a range without an end */

/* The offset of a field, which does not compile cleanly unless the field has that type. */
/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression) */
#define CP_FIELD(state, field, type) \
    ((uint32_t)(offsetof(state, field) + 0 * sizeof(&((state *)0)->field == (type *)0)))
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */

#define CP_PARAM(state, field, kind, type, fallback, unit, least, most, help) \
    { #field, kind, CP_FIELD(state, field, type), fallback, unit, least, most, help }

#define CP_BOOL(state, field, fallback, help) CP_PARAM(state, field, CP_PARAM_BOOL, bool, fallback, "", 0, 0, help)
#define CP_INT(state, field, fallback, unit, least, most, help) \
    CP_PARAM(state, field, CP_PARAM_INT, int64_t, fallback, unit, least, most, help)
#define CP_FLOAT(state, field, fallback, unit, least, most, help) \
    CP_PARAM(state, field, CP_PARAM_FLOAT, float, fallback, unit, least, most, help)
#define CP_DOUBLE(state, field, fallback, unit, least, most, help) \
    CP_PARAM(state, field, CP_PARAM_DOUBLE, double, fallback, unit, least, most, help)
#define CP_NUMBERS(state, field, fallback, unit, least, most, help) \
    CP_PARAM(state, field, CP_PARAM_NUMBERS, cp_numbers, fallback, unit, least, most, help)
/* The field gets the position of the user's word among `words`, which are separated by spaces. */
#define CP_CHOICE(state, field, fallback, words, help) \
    CP_PARAM(state, field, CP_PARAM_CHOICE, uint32_t, fallback, words, 0, 0, help)
#define CP_TEXT(state, field, fallback, help) \
    CP_PARAM(state, field, CP_PARAM_TEXT, const char *, fallback, "", 0, 0, help)
#define CP_WORDS(state, field, fallback, help) \
    CP_PARAM(state, field, CP_PARAM_WORDS, cp_words, fallback, "", 0, 0, help)
/* A path is made absolute; "" stays "". CP_PATHS also expands patterns, and refuses one that matches nothing. */
#define CP_PATH(state, field, fallback, help) \
    CP_PARAM(state, field, CP_PARAM_PATH, const char *, fallback, "", 0, 0, help)
#define CP_PATHS(state, field, fallback, help) \
    CP_PARAM(state, field, CP_PARAM_PATHS, cp_words, fallback, "", 0, 0, help)
#define CP_SAMPLINGS(state, field, fallback, help) \
    CP_PARAM(state, field, CP_PARAM_SAMPLINGS, cp_samplings, fallback, "", 0, 0, help)
#define CP_PARAMS_END \
    { NULL, CP_PARAM_END, 0, NULL, NULL, 0, 0, NULL }

/* Keys that have an effect only in some mode. A job that gives one in vain is refused: see docs/plugins.md.
 *
 * `when` is tests on the section's keys, joined by "or": "KEY is WORD", "KEY is not WORD" or, for a list, "KEY has
 * WORD". The word "set" stands for any value but an empty one, "none", "false" and zeros. A key in several rows needs
 * them all.
 */
typedef struct cp_mode {
    const char *keys; /* with spaces between them */
    const char *when;
    uint32_t flags;
} cp_mode;

/* The keys describe the detector, so a job file may hold them ready. Only an override or a scan is refused. */
enum { CP_MODE_READY = 1 };

#define CP_MODES_END \
    { NULL, NULL, 0 }

/* A number that a user wrote, in the unit that was asked for. */
typedef struct cp_quantity {
    double value;
    uint64_t magnitude; /* if `whole`, the exact absolute value */
    bool whole;         /* an integer below 2^64 in size */
    bool has_unit;
} cp_quantity;

CP_BEGIN_C
/* For modules with a syntax of their own: reads a finite number, and its unit if it has one that converts to `unit`,
 * from the start of `text`. Returns the text that follows, or NULL if there is no such number. Any thread. */
CP_API const char *cp_parse_quantity(const char *text, const char *unit, cp_quantity *quantity);

struct cp_schema;
/* For a message on a column that `schema` lacks: writes `; did you mean "NAME"?`, or else the choices. Any thread. */
CP_API void cp_suggest_column(const struct cp_schema *schema, const char *name, char *text, size_t size);
CP_END_C

#endif
