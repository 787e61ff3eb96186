#include "engine/input.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 128 };

/* All that lies before the addresses. */
static size_t card_bytes(const cp_job *job, uint32_t events) {
    const size_t pointers = job->card ? (size_t)events * job->address_count * sizeof(char *) : 0;
    return cp_round_up(job->export_count * sizeof(cp_export_column) + pointers, 16);
}

static size_t fixed_bytes(const cp_job *job, uint32_t events) {
    return card_bytes(job, events) + job->address_count * sizeof(cp_address);
}

static size_t header_bytes(uint32_t events) {
    return cp_round_up(events * sizeof(cp_event_header), 16);
}

size_t cp_directory_bytes(const cp_job *job, uint32_t events) {
    const size_t each = job->extent_count * sizeof(cp_extent) + job->scalar_bytes;
    return cp_round_up(fixed_bytes(job, events) + header_bytes(events) + events * each, 256);
}

cp_directory cp_directory_at(const cp_job *job, char *block, uint32_t events) {
    cp_directory directory = {.fixed_bytes = fixed_bytes(job, events), .bytes = cp_directory_bytes(job, events)};
    directory.exports = (cp_export_column *)block;
    directory.addresses = (cp_address *)(block + card_bytes(job, events));
    directory.grid = (cp_grid){.addresses = directory.addresses, .tables = job->extent_count, .events = events};
    directory.grid.headers = (cp_event_header *)(block + directory.fixed_bytes);
    directory.grid.extents = (cp_extent *)(block + directory.fixed_bytes + header_bytes(events));
    directory.scalars = (char *)(directory.grid.extents + (size_t)events * job->extent_count);
    return directory;
}

void cp_bind_addresses(const cp_job *job, char *const *bases, cp_address *addresses) {
    for (uint32_t i = 0; i < job->address_count; i++) {
        const cp_field *field = job->field_at[i];
        if (!field || !bases[field->index])
            addresses[i] = (cp_address){NULL, 0, 0};
        else if (cp_is_scalar(field))
            addresses[i] = (cp_address){bases[field->index], 0, field->bytes};
        else
            addresses[i] = (cp_address){bases[field->index], field->bytes, 0};
    }
}

int cp_input_begin(const cp_job *job, cp_input *input, cp_error *error) {
    if (!input->pool.last) {
        input->absent = cp_pool_alloc(&input->pool, job->field_count, sizeof(bool), error);
        input->bases = cp_pool_alloc(&input->pool, job->field_count, sizeof(char *), error);
        input->largest = cp_pool_alloc(&input->pool, job->extent_count, sizeof(uint32_t), error);
    }
    if (error->status)
        return error->status;
    cp_input_end(input);
    input->events = 0;
    memset(input->absent, 0, job->field_count * sizeof(bool));
    memset(input->largest, 0, job->extent_count * sizeof(uint32_t));
    return CP_OK;
}

int cp_input_add(const cp_job *job, cp_input *input, const cp_event_header *header, const uint32_t *rows,
                 cp_error *error) {
    const size_t tables = job->extent_count;
    if (cp_make_room(&input->headers, &input->header_room, input->events, sizeof *header, error) ||
        cp_make_room(&input->rows, &input->row_room, input->events, tables * sizeof *rows, error))
        return error->status;
    input->headers[input->events] = *header;
    memcpy(input->rows + input->events++ * tables, rows, tables * sizeof *rows);
    for (size_t i = 0; i < tables; i++)
        input->largest[i] = (uint32_t)cp_most(input->largest[i], rows[i]);
    return CP_OK;
}

static void write_extents(const cp_job *job, cp_input *input) {
    const size_t tables = job->extent_count;
    for (const cp_rowset *table = job->tables; table && table->maker == job->steps; table = table->next) {
        uint64_t first = 0;
        for (size_t at = table->extent; at < input->events * tables; at += tables) {
            input->directory.grid.extents[at] = (cp_extent){input->rows[at], input->rows[at], first};
            first += input->rows[at];
        }
    }
}

static bool is_present(const cp_input *input, const cp_field *field) {
    return field->filled && field->used && !input->absent[field->index];
}

/* Returns the bytes of the columns, and places them if there is `data`. Those that kernels read come first. */
static size_t place_columns(const cp_job *job, cp_input *input, char *data) {
    const cp_extent *last = cp_grid_event(&input->directory.grid, input->events - 1).extents;
    size_t bytes = 0;
    for (int host_only = 0; host_only < 2; host_only++) {
        input->card_bytes = bytes;
        CP_EACH (cp_field, field, job->fields) {
            if (!is_present(input, field) || cp_is_scalar(field) || (field->end_step == 0) != host_only)
                continue;
            const cp_extent *extent = &last[field->table->extent];
            input->bases[field->index] = data ? data + bytes : NULL;
            bytes += cp_round_up((extent->first + extent->capacity) * field->bytes, ALIGNMENT);
        }
    }
    return bytes;
}

int cp_input_lay_out(const cp_job *job, cp_input *input, cp_space space, size_t room, cp_error *error) {
    const size_t bytes = cp_directory_bytes(job, input->events);
    if (cp_memory_reserve(&input->block, NULL, CP_HOST, bytes, error))
        return error->status;
    input->directory = cp_directory_at(job, memset(input->block.data, 0, bytes), input->events);
    memcpy(input->directory.grid.headers, input->headers, input->events * sizeof *input->headers);
    write_extents(job, input);
    CP_EACH (cp_field, field, job->fields)
        input->bases[field->index] = is_present(input, field) && cp_is_scalar(field)
                                         ? input->directory.scalars + field->scalar_offset * input->events
                                         : NULL;
    if (cp_memory_reserve(&input->data, job->card, space, cp_most(room, place_columns(job, input, NULL)), error))
        return error->status;
    place_columns(job, input, input->data.data);
    cp_bind_addresses(job, input->bases, input->directory.addresses);
    return CP_OK;
}

static void copy_event(const cp_job *job, cp_input *to, uint32_t index, cp_pick from) {
    const cp_event own = cp_grid_event(&to->directory.grid, index);
    const cp_event other = cp_grid_event(&from.input->directory.grid, from.index);
    *own.header = *other.header;
    for (uint32_t i = 0; i < job->extent_count; i++)
        own.extents[i].rows = other.extents[i].rows;
    CP_EACH (cp_field, field, job->fields) {
        const uint32_t extent = field->table->extent;
        const bool scalar = cp_is_scalar(field);
        const size_t bytes = field->bytes;
        if (is_present(to, field))
            memcpy(to->bases[field->index] + bytes * (scalar ? index : own.extents[extent].first),
                   from.input->bases[field->index] + bytes * (scalar ? from.index : other.extents[extent].first),
                   bytes * (scalar ? 1 : own.extents[extent].capacity));
    }
}

int cp_input_gather(const cp_job *job, cp_input *input, const cp_pick *picks, uint32_t count, cp_space space,
                    cp_error *error) {
    if (cp_input_begin(job, input, error))
        return error->status;
    input->constants = picks->input->constants;
    input->constants->users++;
    input->variant = picks->input->variant;
    memcpy(input->absent, picks->input->absent, job->field_count * sizeof(bool));
    for (const cp_pick *pick = picks; pick < picks + count; pick++)
        if (cp_input_add(job, input, &pick->input->headers[pick->index],
                         pick->input->rows + (size_t)pick->index * job->extent_count, error))
            return error->status;
    if (cp_input_lay_out(job, input, space, 0, error))
        return error->status;
    for (uint32_t i = 0; i < count; i++)
        copy_event(job, input, i, picks[i]);
    return CP_OK;
}

void cp_input_end(cp_input *input) {
    if (input->constants)
        input->constants->users--;
    input->constants = NULL;
}

void cp_input_free(cp_input *input) {
    cp_input_end(input);
    free(input->headers);
    free(input->rows);
    cp_memory_free(&input->block);
    cp_memory_free(&input->data);
    cp_memory_free(&input->resident);
    cp_pool_free(&input->pool);
    *input = (cp_input){0};
}

cp_event_text cp_name_event(const cp_event_header *header) {
    cp_event_text name;
    snprintf(name.text, sizeof name.text, "run %u, event %" PRIu64 " (position %" PRIu64 ")", header->run,
             header->number, header->position);
    return name;
}

cp_event_text cp_name_events(const cp_input *input) {
    cp_event_text name = cp_name_event(input->headers);
    const size_t length = strlen(name.text);
    if (input->events > 1)
        snprintf(name.text + length, sizeof name.text - length, " to %.80s",
                 cp_name_event(&input->headers[input->events - 1]).text);
    return name;
}
