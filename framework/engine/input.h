/* A batch's input, and the directory that says where a batch's tables are.
 *
 * A directory is one block: the columns' addresses, the events' headers, their extents and the scalars.
 */
#ifndef ENGINE_INPUT_H
#define ENGINE_INPUT_H

#include "engine/constants.h"

typedef struct batch_directory {
    cp_grid grid;
    cp_address *addresses;
    char *scalars;
    size_t fixed_bytes; /* before the headers; kernels change only what follows */
    size_t bytes;
} batch_directory;

size_t directory_bytes(const job_chain *chain, uint32_t events);
batch_directory directory_at(const job_chain *chain, char *block, uint32_t events);
/* Writes the addresses for columns that start at `bases`. */
void bind_addresses(const job_chain *chain, char *const *bases, cp_address *addresses);

/* Where a device with its own memory leaves the columns that consumers read. */
typedef enum result_place { RESULTS_ON_HOST, RESULTS_ON_DEVICE, RESULTS_UNUSED } result_place;

/* An event as the source offered it. */
typedef struct offered_event {
    cp_event_header header;
    const char *from; /* see cp_claim_from */
} offered_event;

/* All zeros is an empty input. Once it is filled it does not change, so an event can run again. */
typedef struct batch_input {
    uint32_t events;
    prepared_states *constants;
    uint64_t variant; /* inputs with the same one lack the same columns */
    bool *absent;     /* [columns] */
    result_place results;

    offered_event *offered;
    uint32_t *rows;    /* [events][extents] */
    uint32_t *largest; /* [extents] */
    size_t offered_room, row_room;

    memory_block block, data;
    batch_directory directory; /* in `block`; only the source's tables are set */
    char **bases;              /* [columns], in `data` */
    size_t kernel_bytes;       /* the start of `data` that kernels read */
    /* If set, those bytes are in `resident`, and `data` need have only the columns that are read on the host. */
    bool on_device;
    memory_block resident;
    cp_host_pool pool;
} batch_input;

/* Empties the input and keeps its memory. */
int input_begin(const job_chain *chain, batch_input *input, cp_error *error);
/* Adds an event, with its rows by extent. */
int input_add(const job_chain *chain, batch_input *input, const offered_event *event, const uint32_t *rows,
              cp_error *error);

typedef struct input_layout {
    const device *device;
    memory_space space;
    size_t room;             /* the least bytes to reserve */
    const uint32_t *strides; /* by extent, the rows from one event to the next; NULL packs them */
} input_layout;

/* Finds places for the events' rows, and writes the directory. */
int input_lay_out(const job_chain *chain, batch_input *input, input_layout layout, cp_error *error);

typedef struct event_pick {
    const batch_input *input;
    uint32_t index;
} event_pick;

/* Makes an input in host memory from copies of events that have the same constants and variant. */
int input_gather(const job_chain *chain, batch_input *input, const event_pick *picks, uint32_t count,
                 input_layout layout, cp_error *error);
/* Lets go of the constants. */
void input_end(batch_input *input);
void input_free(batch_input *input);

static inline bool input_has(const batch_input *input, const chain_column *column) {
    return column->filled && column->used && !input->absent[column->index];
}

/* Where an event's part of a column lies in `data`, or for a scalar in the directory. */
char *input_at(const batch_input *input, const chain_column *column, uint32_t index);
/* The same place in `resident`, or NULL if the column is not there. */
char *input_on_device(const batch_input *input, const chain_column *column, uint32_t index);

/* For messages. */
typedef struct event_text {
    char text[192];
} event_text;
event_text name_event(const cp_event_header *header);
event_text name_events(const batch_input *input);

/* entry.c: what happens to any source's rows on their way in. */

/* The `error` in the header of an event that entry_admit refused. */
#define REFUSED_ON_ENTRY (CP_NONE - 1)

/* Converts the columns of a filled event for their readers, and checks what those take on trust. */
int entry_admit(const job_chain *chain, const batch_input *input, uint32_t index, cp_error *error);

#endif
