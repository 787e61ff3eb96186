/* A batch's input in host memory, and the directory that says where a batch's tables are.
 *
 * A directory is one block: the columns to export, for a card each event's pointers (see cp_event_pointers), the
 * addresses, the headers, the extents and the scalars.
 */
#ifndef CP_CORE_INPUT_H
#define CP_CORE_INPUT_H

#include "engine/constants.h"

typedef struct cp_directory {
    cp_grid grid;
    cp_address *addresses;
    cp_export_column *exports;
    char *scalars;
    size_t fixed_bytes; /* before the headers; kernels change only what follows */
    size_t bytes;
} cp_directory;

size_t cp_directory_bytes(const cp_job *job, uint32_t events);
cp_directory cp_directory_at(const cp_job *job, char *block, uint32_t events);
/* Writes the addresses for columns that start at `bases`, by field. */
void cp_bind_addresses(const cp_job *job, char *const *bases, cp_address *addresses);

/* All zeros is an empty input. Once it is filled it does not change, so an event can run again. */
typedef struct cp_input {
    uint32_t events;
    cp_constants *constants;
    uint64_t variant; /* inputs with the same one lack the same columns */
    bool *absent;     /* [fields] */

    cp_event_header *headers; /* as claimed, like `rows` */
    uint32_t *rows;           /* [events][extents] */
    uint32_t *largest;        /* [extents] */
    size_t header_room, row_room;

    cp_memory block, data;
    cp_directory directory; /* in `block`; only the source's tables are set */
    char **bases;           /* [fields] */
    size_t card_bytes;      /* the start of `data` that kernels read */
    cp_memory resident;     /* a copy of that on the card, for a benchmark */
    cp_pool pool;
} cp_input;

/* Empties the input and keeps its memory. */
int cp_input_begin(const cp_job *job, cp_input *input, cp_error *error);
/* Adds an event, with its rows by extent. */
int cp_input_add(const cp_job *job, cp_input *input, const cp_event_header *header, const uint32_t *rows,
                 cp_error *error);
/* Packs the events' rows in at least `room` bytes of `space`, and writes the directory. */
int cp_input_lay_out(const cp_job *job, cp_input *input, cp_space space, size_t room, cp_error *error);

typedef struct cp_pick {
    const cp_input *input;
    uint32_t index;
} cp_pick;

/* Makes an input from copies of events that have the same constants and variant. */
int cp_input_gather(const cp_job *job, cp_input *input, const cp_pick *picks, uint32_t count, cp_space space,
                    cp_error *error);
/* Lets go of the constants. */
void cp_input_end(cp_input *input);
void cp_input_free(cp_input *input);

/* For messages. */
typedef struct cp_event_text {
    char text[192];
} cp_event_text;
cp_event_text cp_name_event(const cp_event_header *header);
cp_event_text cp_name_events(const cp_input *input);

#endif
