#include "engine/input.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 128 };

static size_t header_bytes(uint32_t events) {
    return cp_round_up(events * sizeof(cp_event_header), 16);
}

size_t directory_bytes(const job_chain *chain, uint32_t events) {
    const size_t each = chain->extent_count * sizeof(cp_extent) + chain->scalar_bytes;
    return cp_round_up(chain->address_count * sizeof(cp_address) + header_bytes(events) + events * each, 256);
}

batch_directory directory_at(const job_chain *chain, char *block, uint32_t events) {
    batch_directory directory = {.addresses = (cp_address *)block, .bytes = directory_bytes(chain, events)};
    directory.fixed_bytes = chain->address_count * sizeof(cp_address);
    directory.grid = (cp_grid){.addresses = directory.addresses, .tables = chain->extent_count, .events = events};
    directory.grid.headers = (cp_event_header *)(block + directory.fixed_bytes);
    directory.grid.extents = (cp_extent *)(block + directory.fixed_bytes + header_bytes(events));
    directory.scalars = (char *)(directory.grid.extents + (size_t)events * chain->extent_count);
    return directory;
}

void bind_addresses(const job_chain *chain, char *const *bases, cp_address *addresses) {
    for (uint32_t i = 0; i < chain->address_count; i++) {
        const chain_column *column = chain->column_at[i];
        if (!column || !bases[column->index])
            addresses[i] = (cp_address){NULL, 0, 0};
        else if (is_scalar(column))
            addresses[i] = (cp_address){bases[column->index], 0, column->bytes};
        else
            addresses[i] = (cp_address){bases[column->index], column->bytes, 0};
    }
}

int input_begin(const job_chain *chain, batch_input *input, cp_error *error) {
    if (!input->largest) {
        input->absent = cp_pool_alloc(&input->pool, chain->column_count, sizeof(bool), error);
        input->bases = cp_pool_alloc(&input->pool, chain->column_count, sizeof(char *), error);
        input->largest =
            error->status ? NULL : cp_pool_alloc(&input->pool, chain->extent_count, sizeof(uint32_t), error);
    }
    if (!input->largest)
        return error->status;
    input_end(input);
    input->events = 0;
    input->on_device = false;
    input->results = RESULTS_ON_HOST;
    memset(input->absent, 0, chain->column_count * sizeof(bool));
    memset(input->largest, 0, chain->extent_count * sizeof(uint32_t));
    return CP_OK;
}

int input_add(const job_chain *chain, batch_input *input, const offered_event *event, const uint32_t *rows,
              cp_error *error) {
    const size_t tables = chain->extent_count;
    if (cp_make_room(&input->offered, &input->offered_room, input->events, sizeof *event, error) ||
        cp_make_room(&input->rows, &input->row_room, input->events, tables * sizeof *rows, error))
        return error->status;
    input->offered[input->events] = *event;
    memcpy(input->rows + input->events++ * tables, rows, tables * sizeof *rows);
    for (size_t i = 0; i < tables; i++)
        input->largest[i] = (uint32_t)cp_most(input->largest[i], rows[i]);
    return CP_OK;
}

static void write_extents(const job_chain *chain, batch_input *input, const uint32_t *strides) {
    const size_t tables = chain->extent_count;
    EACH_TABLE_OF (table, chain->modules) {
        uint64_t first = 0;
        for (size_t at = table->extent; at < input->events * tables; at += tables) {
            input->directory.grid.extents[at] = (cp_extent){input->rows[at], input->rows[at], first};
            first += strides ? strides[table->extent] : input->rows[at];
        }
    }
}

/* Returns the bytes of the columns, and places them if there is `data`. Those that kernels read come first. */
static size_t place_columns(const job_chain *chain, batch_input *input, const uint32_t *strides, char *data) {
    const cp_extent *last = cp_grid_event(&input->directory.grid, input->events - 1).extents;
    size_t bytes = 0;
    for (int host_only = 0; host_only < 2; host_only++) {
        input->kernel_bytes = bytes;
        EACH (const chain_column, column, chain->columns) {
            if (!input_has(input, column) || is_scalar(column) || (column->end == 0) != host_only)
                continue;
            const uint32_t extent = column->table->extent;
            const uint64_t rows = last[extent].first + (strides ? strides[extent] : last[extent].capacity);
            input->bases[column->index] = data ? data + bytes : NULL;
            bytes += cp_round_up(rows * column->bytes, ALIGNMENT);
        }
    }
    return bytes;
}

int input_lay_out(const job_chain *chain, batch_input *input, input_layout layout, cp_error *error) {
    const size_t bytes = directory_bytes(chain, input->events);
    if (block_reserve(&input->block, layout.device, HOST_MEMORY, bytes, error))
        return error->status;
    input->directory = directory_at(chain, memset(input->block.data, 0, bytes), input->events);
    for (uint32_t i = 0; i < input->events; i++)
        input->directory.grid.headers[i] = input->offered[i].header;
    write_extents(chain, input, layout.strides);
    EACH (const chain_column, column, chain->columns)
        input->bases[column->index] = input_has(input, column) && is_scalar(column)
                                          ? input->directory.scalars + column->scalar_offset * input->events
                                          : NULL;
    const size_t room = cp_most(layout.room, place_columns(chain, input, layout.strides, NULL));
    if (block_reserve(&input->data, layout.device, input->on_device ? HOST_MEMORY : layout.space, room, error) ||
        (input->on_device && block_reserve(&input->resident, layout.device, DEVICE_MEMORY, room, error)))
        return error->status;
    place_columns(chain, input, layout.strides, input->data.data);
    bind_addresses(chain, input->bases, input->directory.addresses);
    return CP_OK;
}

char *input_at(const batch_input *input, const chain_column *column, uint32_t index) {
    const cp_extent *extent = &cp_grid_event(&input->directory.grid, index).extents[column->table->extent];
    return input->bases[column->index] + column->bytes * (is_scalar(column) ? index : extent->first);
}

char *input_on_device(const batch_input *input, const chain_column *column, uint32_t index) {
    const bool there = input->on_device && column->end && !is_scalar(column);
    return there ? input->resident.data + (input_at(input, column, index) - input->data.data) : NULL;
}

static void copy_event(const job_chain *chain, batch_input *to, uint32_t index, event_pick from, cp_error *error) {
    const cp_event own = cp_grid_event(&to->directory.grid, index);
    const cp_event other = cp_grid_event(&from.input->directory.grid, from.index);
    *own.header = *other.header;
    for (uint32_t i = 0; i < chain->extent_count; i++)
        own.extents[i].rows = other.extents[i].rows;
    EACH (const chain_column, column, chain->columns) {
        if (!input_has(to, column))
            continue;
        const size_t bytes =
            (size_t)column->bytes * (is_scalar(column) ? 1 : own.extents[column->table->extent].capacity);
        const char *away = input_on_device(from.input, column, from.index);
        if (away)
            device_move(from.input->resident.owner, input_at(to, column, index), away, bytes, error);
        else
            memcpy(input_at(to, column, index), input_at(from.input, column, from.index), bytes);
    }
}

int input_gather(const job_chain *chain, batch_input *input, const event_pick *picks, uint32_t count,
                 input_layout layout, cp_error *error) {
    if (input_begin(chain, input, error))
        return error->status;
    input->constants = picks->input->constants;
    input->constants->users++;
    input->variant = picks->input->variant;
    memcpy(input->absent, picks->input->absent, chain->column_count * sizeof(bool));
    for (const event_pick *pick = picks; pick < picks + count; pick++)
        if (input_add(chain, input, &pick->input->offered[pick->index],
                      pick->input->rows + (size_t)pick->index * chain->extent_count, error))
            return error->status;
    input_lay_out(chain, input, layout, error);
    for (uint32_t i = 0; i < count && !error->status; i++)
        copy_event(chain, input, i, picks[i], error);
    return error->status;
}

void input_end(batch_input *input) {
    if (input->constants)
        input->constants->users--;
    input->constants = NULL;
}

void input_free(batch_input *input) {
    input_end(input);
    free(input->offered);
    free(input->rows);
    block_free(&input->block);
    block_free(&input->data);
    block_free(&input->resident);
    cp_pool_free(&input->pool);
    *input = (batch_input){0};
}

event_text name_event(const cp_event_header *header) {
    event_text name;
    snprintf(name.text, sizeof name.text, "run %u, event %" PRIu64 " (position %" PRIu64 ")", header->run,
             header->number, header->position);
    return name;
}

event_text name_events(const batch_input *input) {
    event_text name = name_event(&input->offered->header);
    const size_t length = strlen(name.text);
    if (input->events > 1)
        snprintf(name.text + length, sizeof name.text - length, " to %.80s",
                 name_event(&input->offered[input->events - 1].header).text);
    return name;
}
