/* A column as cuts and histograms name it: `energy`, `axis[2]` or `abs(eta)`, of any number type. */
#ifndef CP_COLUMNS_OPERAND_H
#define CP_COLUMNS_OPERAND_H

#include <calopipe/module.h>

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct operand {
    uint32_t column, width, component;
    cp_type type;
    bool scalar, absolute;
} operand;

/* A value of any type. The sign and `magnitude` hold an integer exactly, which a double may not. */
typedef struct number {
    double value;
    uint64_t magnitude;
} number;

CP_INLINE number from_signed(int64_t value) {
    const number result = {(double)value, value < 0 ? 0 - (uint64_t)value : (uint64_t)value};
    return result;
}

CP_INLINE number read_number(const void *data, cp_type type, size_t at) {
    number result = {0, 0};
    switch (type) {
    case CP_U8:
        return from_signed(((const uint8_t *)data)[at]);
    case CP_I8:
        return from_signed(((const int8_t *)data)[at]);
    case CP_U16:
        return from_signed(((const uint16_t *)data)[at]);
    case CP_I16:
        return from_signed(((const int16_t *)data)[at]);
    case CP_U32:
        return from_signed(((const uint32_t *)data)[at]);
    case CP_I32:
        return from_signed(((const int32_t *)data)[at]);
    case CP_I64:
        return from_signed(((const int64_t *)data)[at]);
    case CP_U64:
        result.magnitude = ((const uint64_t *)data)[at];
        result.value = (double)result.magnitude;
        return result;
    default:
        result.value = type == CP_F32 ? (double)((const float *)data)[at] : ((const double *)data)[at];
        return result;
    }
}

/* A scalar has the same value in every row. */
CP_INLINE number operand_value(const operand *of, cp_event event, cp_table table, uint32_t row) {
    const size_t at = (of->scalar ? 0 : (size_t)row * of->width) + of->component;
    number result = read_number(cp_column_data(event, table, of->column), of->type, at);
    result.value = of->absolute && result.value < 0 ? -result.value : result.value;
    return result;
}

/* Text being read against a table's columns. The first problem stays. */
typedef struct reader {
    const char *at;
    const cp_schema *schema;
    char problem[1024];
} reader;

static inline CP_PRINTF(2, 3) bool complain(reader *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!text->problem[0])
        vsnprintf(text->problem, sizeof text->problem, format, arguments);
    va_end(arguments);
    return false;
}

static inline bool expected(reader *text, const char *what) {
    text->at += strspn(text->at, " \t");
    return *text->at ? complain(text, "expected %s, but found \"%.60s\"", what, text->at)
                     : complain(text, "expected %s at the end", what);
}

static inline size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

/* Takes a symbol, or a whole word in any letter case, if it comes next. */
static inline bool take(reader *text, const char *token) {
    text->at += strspn(text->at, " \t");
    const size_t length = strlen(token);
    if (strncasecmp(text->at, token, length) != 0 || (name_length(token) && name_length(text->at) != length))
        return false;
    text->at += length;
    return true;
}

/* Takes `name(`, and leaves a column of that name alone. */
static inline bool take_call(reader *text, const char *name) {
    const char *start = text->at;
    if (take(text, name) && take(text, "("))
        return true;
    text->at = start;
    return false;
}

static inline bool take_close(reader *text) {
    return take(text, ")") || expected(text, "\")\"");
}

static inline bool at_end(reader *text) {
    return !text->at[strspn(text->at, " \t")];
}

static inline bool read_column(reader *text, operand *result) {
    text->at += strspn(text->at, " \t");
    const size_t length = name_length(text->at);
    if (!length || isdigit((unsigned char)*text->at))
        return expected(text, "a column");
    for (uint32_t i = 0; i < text->schema->count; i++) {
        const cp_column *column = &text->schema->columns[i];
        if (strlen(column->name) == length && strncmp(column->name, text->at, length) == 0) {
            const operand found = {i, column->width, 0, column->type, (column->flags & CP_SCALAR) != 0, false};
            *result = found;
            text->at += length;
            return true;
        }
    }
    char name[128], nearest[640];
    snprintf(name, sizeof name, "%.*s", (int)length, text->at);
    cp_suggest_column(text->schema, name, nearest, sizeof nearest);
    return complain(text, "there is no column \"%s\"%s", name, nearest);
}

static inline bool read_component(reader *text, operand *result) {
    const char *name = text->schema->columns[result->column].name;
    if (!take(text, "[") && result->width == 1)
        return true;
    cp_quantity index;
    const char *end = text->at[-1] == '[' ? cp_parse_quantity(text->at, "", &index) : NULL;
    if (!end || !index.whole || index.value < 0 || index.magnitude >= result->width)
        return complain(text, "expected one of the components %s[0] to %s[%u]", name, name, result->width - 1);
    text->at = end;
    result->component = (uint32_t)index.magnitude;
    return take(text, "]") || expected(text, "\"]\"");
}

static inline bool read_operand(reader *text, operand *result) {
    const bool absolute = take_call(text, "abs");
    if (!read_column(text, result) || !read_component(text, result))
        return false;
    result->absolute = absolute;
    return !absolute || take_close(text);
}

static inline const char *operand_unit(const cp_schema *schema, const operand *of) {
    return schema->columns[of->column].unit ? schema->columns[of->column].unit : "";
}

/* Reads a number in the unit of a column. */
static inline bool read_quantity(reader *text, const char *unit, cp_quantity *quantity) {
    char what[192];
    const char *end = cp_parse_quantity(text->at, unit, quantity);
    snprintf(what, sizeof what, "a finite number%s%.100s", *unit ? " in " : " without a unit", unit);
    if (!end || (end[0] == ',' && isdigit((unsigned char)end[1])))
        return expected(text, what);
    text->at = end;
    return true;
}

/* In `produce`: a source's files may differ in their columns, so each batch is checked. */
static inline int require_column(cp_context *context, cp_table table, uint32_t column) {
    if (cp_has_column(context, table, column))
        return CP_OK;
    return cp_fail(context, "needs the column %s of %s, which some of the input lacks",
                   cp_get_schema(context, table)->columns[column].name, cp_table_name(context, table));
}

#endif
