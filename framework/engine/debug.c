/* job.debug: every buffer has memory of its own with a guard behind it, and the arena is compared before and after
 * each module. A batch then has one event. */
#include "engine/run.h"

#include <string.h>

enum { GUARD_BYTE = 0xA5 };

/* The poison of a product. Like plain ones it is NaN, or a huge index, but it is not CP_NONE or -1, which kernels
 * write. */
static const unsigned char unwritten[] = {0xDA, 0xDA, 0xFF, 0xFF};

/* Whether other modules, or the user, may read every row of the column. */
static bool is_product(const chain_column *column) {
    return !column->filled && !is_scalar(column) && !column->table->scratch && !column->table->hidden;
}

static size_t image_bytes(const batch_slot *slot) {
    return slot->directory.bytes + slot->plan->arena_bytes;
}

/* Copies between the arena and host memory. */
static int transfer(batch_slot *slot, void *to, const void *from, size_t bytes) {
    return device_move(slot->run->device, to, from, bytes, &slot->error);
}

/* A stretch of the arena. */
typedef struct range {
    size_t offset, bytes;
} range;

static size_t directory_offset(const batch_slot *slot, const void *place) {
    return (size_t)((const char *)place - (const char *)slot->directory.addresses);
}

/* Where the event's rows of a column lie. It is empty if kernels cannot reach them. */
static range range_of(const batch_slot *slot, const chain_column *column) {
    const batch_input *input = slot->input;
    if (!column->used || input->absent[column->index])
        return (range){0, 0};
    if (is_scalar(column))
        return (range){directory_offset(slot, slot->directory.scalars) + column->scalar_offset, column->bytes};
    if (column->filled && !column->end)
        return (range){0, 0};
    const uint32_t extent = column->table->extent;
    const size_t rows = column->table->filled && (column->filled || !slot->run->chain->spreads_input)
                            ? input->rows[extent]
                            : slot->plan->capacity[extent];
    const size_t offset =
        column->filled ? (size_t)(input->bases[column->index] - input->data.data) : slot->plan->offset[column->index];
    return (range){slot->directory.bytes + offset, rows * column->bytes};
}

int debug_poison(batch_slot *slot) {
    if (block_reserve(&slot->snapshots, slot->run->device, HOST_MEMORY, 2 * image_bytes(slot), &slot->error))
        return slot->error.status;
    char *image = memset(slot->snapshots.data, GUARD_BYTE, image_bytes(slot));
    EACH (chain_column, column, slot->run->chain->columns) {
        const range own = range_of(slot, column);
        memset(image + own.offset, slot->run->settings->poison ? 0x00 : 0xFF, own.bytes);
        for (size_t i = 0; is_product(column) && !slot->run->settings->poison && i < own.bytes; i++)
            image[own.offset + i] = (char)unwritten[i % sizeof unwritten];
    }
    return transfer(slot, slot_buffers(slot, slot->image), slot_buffers(slot, image), slot->plan->arena_bytes);
}

/* Takes what the module may change into the earlier snapshot. */
static void accept_changes(const batch_slot *slot, const chain_module *module, char *before, const char *after) {
    const cp_grid *grid = &slot->directory.grid;
    const size_t header = directory_offset(slot, grid->headers);
    memcpy(before + header, after + header, sizeof *grid->headers);
    EACH (chain_table, table, slot->run->chain->tables) {
        const size_t rows = directory_offset(slot, &grid->extents[table->extent].rows);
        if (table->maker == module)
            memcpy(before + rows, after + rows, sizeof grid->extents->rows);
    }
    EACH (chain_column, column, slot->run->chain->columns) {
        const range own = range_of(slot, column);
        if (column->maker == module)
            memcpy(before + own.offset, after + own.offset, own.bytes);
    }
}

static int blame(batch_slot *slot, const chain_module *module, size_t offset) {
    const event_text event = name_events(slot->input);
    const chain_column *nearest = NULL;
    range place = {0, 0};
    EACH (chain_column, column, slot->run->chain->columns) {
        const range own = range_of(slot, column);
        if (own.offset && own.offset <= offset && own.offset >= place.offset) {
            nearest = column;
            place = own;
        }
    }
    EACH (chain_table, table, slot->run->chain->tables)
        if (offset - directory_offset(slot, &slot->directory.grid.extents[table->extent]) < sizeof(cp_extent))
            return cp_error_set(&slot->error, CP_ERROR,
                                "[%s] changed the row count of \"%s\", which is not its own, in %s", module->name,
                                table->name, event.text);
    if (!nearest)
        return cp_error_set(&slot->error, CP_ERROR, "[%s] wrote outside its buffers in %s", module->name, event.text);
    const size_t row = (offset - place.offset) / nearest->bytes;
    if (offset < place.offset + place.bytes)
        return cp_error_set(&slot->error, CP_ERROR, "[%s] wrote to row %zu of %s.%s, which belongs to [%s], in %s",
                            module->name, row, nearest->table->name, nearest->declared.name, nearest->maker->name,
                            event.text);
    return cp_error_set(&slot->error, CP_ERROR, "[%s] wrote past the end of %s.%s, at row %zu of %zu, in %s",
                        module->name, nearest->table->name, nearest->declared.name, row, place.bytes / nearest->bytes,
                        event.text);
}

/* The first row with a number that still has its poison, or CP_NONE. A short number may equal that by chance, so such a
 * column counts only if none of it has changed. */
static uint32_t first_unwritten(const chain_column *column, const char *before, const char *after, uint32_t rows) {
    const size_t size = cp_type_size(column->declared.type), bytes = (size_t)rows * column->bytes;
    if (size < sizeof unwritten)
        return bytes >= sizeof unwritten && memcmp(before, after, bytes) == 0 ? 0 : CP_NONE;
    for (size_t at = 0; at < bytes; at += size)
        if (memcmp(before + at, after + at, size) == 0)
            return (uint32_t)(at / column->bytes);
    return CP_NONE;
}

/* Compares the rows that a module wrote with those that it declared. */
static int check_products(batch_slot *slot, const chain_module *module, const char *before, const char *after) {
    const cp_grid *grid = &slot->directory.grid;
    const cp_event_header *header = (const cp_event_header *)(after + directory_offset(slot, grid->headers));
    const cp_extent *extents = (const cp_extent *)(after + directory_offset(slot, grid->extents));
    EACH (chain_column, column, header->failed_launch == CP_NONE ? slot->run->chain->columns : NULL) {
        const range own = range_of(slot, column);
        const chain_table *table = column->table;
        if (column->maker != module || !is_product(column) || !own.bytes)
            continue;
        const uint32_t rows = (uint32_t)cp_least(extents[table->extent].rows, own.bytes / column->bytes);
        if (!rows && table->maker == module && !(header->emptied >> table->extent % 32 & 1) &&
            memcmp(before + own.offset, after + own.offset, own.bytes) != 0)
            return cp_error_set(
                &slot->error, CP_ERROR,
                "[%s] wrote to %s.%s, but gave the table no rows with cp_set_rows or cp_add_rows, in %s", module->name,
                table->name, column->declared.name, name_events(slot->input).text);
        const uint32_t row = slot->run->settings->poison
                                 ? CP_NONE
                                 : first_unwritten(column, before + own.offset, after + own.offset, rows);
        if (row != CP_NONE)
            return cp_error_set(&slot->error, CP_ERROR, "[%s] left row %u of the %u rows of %s.%s unwritten in %s",
                                module->name, row, rows, table->name, column->declared.name,
                                name_events(slot->input).text);
    }
    return CP_OK;
}

int debug_check(batch_slot *slot, const chain_module *module) {
    const size_t bytes = image_bytes(slot);
    char *before = slot->snapshots.data, *after = before + bytes;
    if (transfer(slot, module ? after : before, slot->image, bytes) || !module)
        return slot->error.status;
    cp_error earlier = slot->error;
    check_products(slot, module, before, after);
    accept_changes(slot, module, before, after);
    if (memcmp(before, after, bytes) == 0)
        return slot->error.status;
    slot->error = earlier; /* a stray write explains more than the row that it missed */
    size_t offset = 0;
    while (before[offset] == after[offset])
        offset++;
    return blame(slot, module, offset);
}
