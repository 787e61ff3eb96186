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
    uint32_t collections, *places; /* those joined in its hits, and each one's place among the job's */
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

enum { DEPOSITS, FRACTION, COLLECTIONS, ATTRIBUTES }; /* in the order of cp_hits_attributes */

/* A product: every column that a table of this name has in any file. */
typedef struct input_table {
    const char *name, *collection;
    table_kind kind;
    cp_column *columns;
    uint32_t count;
    reference *references;
    const char *attributes[ATTRIBUTES];
    bool mixed;    /* the files join different collections in it */
    uint64_t rows; /* in all files */
    cp_table table;
    struct input_table *next;
} input_table;

typedef struct input_state {
    cp_words files, collections;
    cp_numbers sampling_fraction;
    bool incomplete;
    file_list *list;
    input_table *tables, *last_table;
    void *names;         /* the tables as a search tree */
    const char **wanted; /* `collections` in bytewise order */
    uint32_t table_count;
    uint64_t events;
    const char *geometry_hash, *positions_hash; /* the job's, or else the first that a file has */
    bool positions_differ;
    cp_words joined, chosen; /* the collections in the first file's hits, and those of them that `collections` names */
    input_table *hits;       /* the table that is scaled or chosen from, if any */
    bool rearranges;         /* the choice is not all of each file's hits in their order */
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

/* joined.c */

/* For each file, while it is open and before add_tables. */
int note_collections(input_state *input, cp_context *context, source_file *source);
bool is_chosen_collection(const input_state *input, const char *name);
/* For each file that has the table. */
int note_attributes(input_table *table, cp_context *context, const cp_event_file *file, bool first);
/* Before the tables are declared, and after each one is. */
int check_hits(input_state *input, cp_context *context);
int declare_attributes(const input_state *input, cp_context *context, const input_table *table);
/* In `fill`, once `count` events from the file's `index` on are in the batch from `first` on. */
void arrange_hits(const input_state *input, cp_context *context, const source_file *source, uint64_t index,
                  uint32_t first, uint32_t count, cp_error *error);

#endif
