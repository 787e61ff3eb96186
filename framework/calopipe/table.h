/* Tables: structures of arrays that are declared once, and the views of them that kernels and host code use.
 *
 *     #define JET_COLUMNS(X)                                        \
 *         X(float, energy, 1, 0, "MeV", "sum over the cone")        \
 *         X(float, axis, 3, 0, "", "unit vector")                   \
 *         X(float, total, 1, CP_SCALAR, "MeV", "sum over the jets")
 *     CP_TABLE(jets, JET_COLUMNS)
 *
 * A line gives type, name, width, flags, unit and help. CP_TABLE then defines `jets_schema`, the view `jets` with its
 * getter `jets_write(event, table)`, and the read-only `jets_const` with `jets_read(event, table)`. A view has a
 * pointer for each column, `rows` and `capacity`. Component k of row i is `column[i * width + k]`; a matrix is a
 * vector of all its elements. Views are valid until the kernel or callback returns.
 */
#ifndef CALOPIPE_TABLE_H
#define CALOPIPE_TABLE_H

#include <calopipe/atomic.h>

/* Flags of a column. */
enum {
    CP_SCALAR = 1,     /* one value for each event; in a product or in scratch it starts at zero */
    CP_OPTIONAL = 2,   /* NULL in an input that lacks it, and in a product if nothing uses it */
    CP_CELL_INDEX = 4, /* holds geometry indices */
    CP_ROW_INDEX = 8,  /* holds rows of the collection's main table, in ascending order */

    /* What a module takes on trust in an input. A source's rows are checked for these, and for the two above. */
    CP_FINITE = 16,
    CP_NEVER_NONE = 32, /* an index that is never CP_NONE */
    CP_ASCENDING = 64   /* each value is above the last, among the rows of one CP_ROW_INDEX if the table has one */
};
#define CP_BELOW(bound) ((bound) << 16) /* a flag like those: each value is below this bound of at most 32,767 */

typedef struct cp_column {
    const char *name;
    cp_type type;
    uint32_t width; /* numbers in a row; 0 in an input takes any width, and in a product awaits cp_set_width */
    uint32_t flags;
    const char *unit;
    const char *help;
} cp_column;

/* The attributes of a table that files keep, then NULL. deposits.h describes them. */
static const char *const cp_hits_attributes[] CP_UNUSED = {"deposits", "sampling_fraction", "collections", NULL};

typedef struct cp_schema {
    const cp_column *columns;
    uint32_t count;
} cp_schema;

/* A module's handle on a table. All zeros is an optional input that is absent: it has no rows and NULL columns. */
typedef struct cp_table {
    uint32_t extent;  /* index among an event's extents; extent 0 is always empty */
    uint32_t columns; /* index of its first column address; the others follow in the order of the module's schema */
} cp_table;

/* The next four structures are the ABI between the framework and the inline functions below. Use those functions. */

typedef struct cp_address {
    char *base;           /* NULL, with both sizes 0, for a column that is absent */
    uint32_t row_bytes;   /* 0 for a scalar */
    uint32_t event_bytes; /* 0 unless a scalar */
} cp_address;

typedef struct cp_extent {
    uint32_t rows; /* starts at 0 in a product; after an overflow, at least what was needed so far */
    uint32_t capacity;
    uint64_t first; /* the event's first row in the batch's columns */
} cp_extent;

typedef struct cp_event_header {
    uint64_t position;
    uint64_t number;
    uint32_t run;
    uint32_t failed_launch; /* CP_NONE, or the launch that flagged the event; later launches skip it */
    uint32_t error;         /* CP_NONE for an overflow, else a row of the module's `errors` */
    uint32_t emptied;       /* for job.debug: bit `extent` % 32 of each table that cp_set_rows gave no rows */
    uint64_t error_value;
} cp_event_header;

/* One event of a batch. */
typedef struct cp_event {
    const cp_address *addresses; /* in a GPU kernel, the cp_event_pointers instead */
    cp_extent *extents;
    cp_event_header *header;
    uint32_t index;
    uint32_t launch;
} cp_event;

/* The event's run, its number, and its position in the job's input, counted from 0 before any are skipped. */
CP_INLINE uint32_t cp_event_run(cp_event event) {
    return event.header->run;
}
CP_INLINE uint64_t cp_event_number(cp_event event) {
    return event.header->number;
}
CP_INLINE uint64_t cp_event_position(cp_event event) {
    return event.header->position;
}

/* Whether an optional input was found. */
CP_INLINE bool cp_present(cp_table table) {
    return table.extent != 0;
}

/* The event's part of a column, by its index in the module's schema; NULL if the column is absent. */
CP_INLINE void *cp_column_data(cp_event event, cp_table table, uint32_t column) {
#ifdef __CUDA_ARCH__
    /* It never changes during a kernel, and saying so lets the compiler share and move the load. */
    const uint64_t *pointers = (const uint64_t *)event.addresses + table.columns;
    uint64_t pointer;
    asm("" : "+l"(pointers)); /* or the compiler regroups the sum, and makes each column's address anew */
    asm("{ .reg .pred there; setp.ne.u32 there, %2, 0; mov.u64 %0, 0; @there ld.global.nc.u64 %0, [%1]; }"
        : "=&l"(pointer)
        : "l"(pointers + column), "r"(table.extent));
    return __cvta_global_to_generic(pointer);
#else
    const cp_address *const address = &event.addresses[table.columns + (table.extent ? column : 0)];
    const uint64_t *const first = &event.extents[table.extent].first;
    const uint64_t offset = *first * address->row_bytes + (uint64_t)event.index * address->event_bytes;
    return (void *)((uintptr_t)address->base + offset); /* NOLINT(performance-no-int-to-ptr): the base may be NULL */
#endif
}

/* The rows for which the event has room. */
CP_INLINE uint32_t cp_row_capacity(cp_event event, cp_table table) {
    return event.extents[table.extent].capacity;
}

/* The rows in use; never more than the capacity. */
CP_INLINE uint32_t cp_rows(cp_event event, cp_table table) {
    const uint32_t rows = cp_peek(&event.extents[table.extent].rows), capacity = cp_row_capacity(event, table);
    return rows < capacity ? rows : capacity;
}

/* Fails the event with row `error` of the module's `errors`, in which "{}" stands for `value`. The kernel goes on, so
 * it must still keep within its buffers and reach its barriers. Later launches skip the event. The first call wins. */
CP_INLINE void cp_raise(cp_event event, uint32_t error, uint64_t value) {
    if (cp_atomic_cas(&event.header->failed_launch, CP_NONE, event.launch) == CP_NONE) {
        event.header->error = error;
        event.header->error_value = value;
    }
}

/* Sets the row count of a product or of scratch; any number of threads may, with one value. False means that the rows
 * do not fit: write none of them. The event then runs again with more room. */
CP_INLINE bool cp_set_rows(cp_event event, cp_table table, uint32_t rows) {
    cp_store(&event.extents[table.extent].rows, rows);
    if (!rows && !(cp_peek(&event.header->emptied) >> table.extent % 32 & 1))
        cp_atomic_or(&event.header->emptied, 1u << table.extent % 32);
    if (rows <= cp_row_capacity(event, table))
        return true;
    cp_raise(event, CP_NONE, 0);
    return false;
}

/* Takes `count` more rows and returns the first, or CP_NONE if they do not fit (the event then runs again). The order
 * among threads varies from run to run, so no result may depend on it. */
CP_INLINE uint32_t cp_add_rows(cp_event event, cp_table table, uint32_t count) {
    const uint32_t first = cp_atomic_add(&event.extents[table.extent].rows, count);
    if ((uint64_t)first + count <= cp_row_capacity(event, table))
        return first;
    cp_raise(event, CP_NONE, 0);
    return CP_NONE;
}

/* The index of a column in its schema. */
#define CP_COLUMN(view, name) ((uint32_t)(offsetof(view, name) / sizeof(void *)))

#define CP_TYPE_uint8_t CP_U8
#define CP_TYPE_int8_t CP_I8
#define CP_TYPE_uint16_t CP_U16
#define CP_TYPE_int16_t CP_I16
#define CP_TYPE_uint32_t CP_U32
#define CP_TYPE_int32_t CP_I32
#define CP_TYPE_uint64_t CP_U64
#define CP_TYPE_int64_t CP_I64
#define CP_TYPE_float CP_F32
#define CP_TYPE_double CP_F64

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define CP_X_FIELD(type, name, width, flags, unit, help) type *name;
#define CP_X_CONST_FIELD(type, name, width, flags, unit, help) const type *name;
#define CP_X_SCHEMA(type, name, width, flags, unit, help) {#name, CP_TYPE_##type, width, flags, unit, help},
#define CP_X_BIND(type, name, width, flags, unit, help) view.name = (type *)cp_column_data(event, table, column++);

#define CP_VIEW(type, getter, COLUMNS, FIELD)               \
    typedef struct type {                                   \
        COLUMNS(FIELD)                                      \
        uint32_t rows, capacity;                            \
    } type;                                                 \
    CP_INLINE type getter(cp_event event, cp_table table) { \
        type view;                                          \
        uint32_t column = 0;                                \
        COLUMNS(CP_X_BIND)                                  \
        view.rows = cp_rows(event, table);                  \
        view.capacity = cp_row_capacity(event, table);      \
        return view;                                        \
    }

#define CP_TABLE(name, COLUMNS)                                                 \
    CP_VIEW(name, name##_write, COLUMNS, CP_X_FIELD)                            \
    CP_VIEW(name##_const, name##_read, COLUMNS, CP_X_CONST_FIELD)               \
    static const cp_column name##_columns[] CP_UNUSED = {COLUMNS(CP_X_SCHEMA)}; \
    static const cp_schema name##_schema CP_UNUSED = {name##_columns, (uint32_t)CP_LENGTH(name##_columns)};
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
