/* What the files of hdf5_input share. */
#ifndef HDF5_INPUT_INPUT_H
#define HDF5_INPUT_INPUT_H

#include <calopipe/output.h>

#include <pthread.h>
#include <sys/stat.h>

enum { MOST_IDLE_FILES = 16 };

typedef struct source_file {
    const char *path;
    struct stat status;
    uint64_t first, events; /* `first` is the position of its first event in the job's input */
    const cp_event_file *open;
    uint32_t users;
} source_file;

/* A job may list more files than it can have open, so only those in use and the latest few others are. */
typedef struct file_list {
    source_file *files;
    uint32_t count;
    pthread_mutex_t lock;
    source_file *idle[MOST_IDLE_FILES];
    uint32_t oldest_idle;
} file_list;

typedef enum table_kind { OTHER_TABLE, HITS, CELLS, CLUSTERS, MEMBERS } table_kind;

/* A column that holds rows of another table. */
typedef struct reference {
    uint32_t column;
    const char *table;
    struct reference *next;
} reference;

/* A product: every column that a table of this name has in any file. */
typedef struct input_table {
    const char *name, *collection;
    table_kind kind;
    cp_column *columns;
    uint32_t count;
    reference *references;
    uint64_t rows; /* in all files */
    cp_table table;
    struct input_table *next;
} input_table;

typedef struct input_state {
    cp_words files, collections;
    bool incomplete;
    file_list *list;
    input_table *tables, *last_table;
    void *names;         /* the tables as a search tree */
    const char **wanted; /* `collections` in bytewise order */
    uint32_t table_count;
    uint64_t events;
    const char *geometry_hash, *positions_hash; /* the job's, or else the first that a file has */
    bool positions_differ;
} input_state;

/* files.c */

/* NULL on failure. */
file_list *list_files(cp_context *context, cp_words paths);
/* Any thread. NULL on failure; otherwise the file stays open until release_file. */
const cp_event_file *acquire_file(file_list *list, source_file *file, cp_error *error);
void release_file(file_list *list, source_file *file);
void close_files(file_list *list);
/* The file that holds the position, or the end of the list. */
source_file *find_file(const file_list *list, uint64_t position);

/* catalogue.c */

/* A copy that lasts as long as the job. */
const char *keep(cp_context *context, const char *text);
/* Before the first file. */
int start_catalogue(input_state *input, cp_context *context);
void free_catalogue(input_state *input);
/* Whether the job is offered clusters, or their members, from the file. */
bool offers_clusters(const input_state *input, const cp_event_file *file);
/* Adds the file's tables and columns to those of the files before it. */
int add_tables(input_state *input, cp_context *context, const cp_event_file *file);
int declare_tables(input_state *input, cp_context *context);
/* The column of the table's kind that has this name, or NULL. */
const cp_column *known_column(const input_table *table, const cp_column *column);

#endif
