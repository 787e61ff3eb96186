/* job.debug: every buffer has memory of its own with a guard behind it, and the arena is compared before and after
 * each module. A batch then has one event. */
#include "engine/slot.h"

#include <string.h>

enum { GUARD_BYTE = 0xA5 };

static size_t image_bytes(const cp_slot *slot) {
    return slot->directory.bytes + slot->plan->arena_bytes;
}

/* Copies between the arena and host memory. */
static int transfer(cp_slot *slot, void *to, const void *from, size_t bytes) {
    const cp_card *card = slot->job->card;
    if (!card) {
        memcpy(to, from, bytes);
        return CP_OK;
    }
    card->gpu->copy(slot->queue, to, from, bytes);
    const char *failure = card->gpu->wait(slot->queue, true);
    return failure ? cp_error_set(&slot->error, CP_ERROR, "cannot inspect the GPU's memory: %s", failure) : CP_OK;
}

/* A stretch of the arena. */
typedef struct range {
    size_t offset, bytes;
} range;

static size_t directory_offset(const cp_slot *slot, const void *place) {
    return (size_t)((const char *)place - (const char *)slot->directory.exports);
}

/* Where the event's rows of a field lie. It is empty if kernels cannot reach them. */
static range range_of(const cp_slot *slot, const cp_field *field) {
    const cp_input *input = slot->input;
    if (!field->used || input->absent[field->index])
        return (range){0, 0};
    if (cp_is_scalar(field))
        return (range){directory_offset(slot, slot->directory.scalars) + field->scalar_offset, field->bytes};
    if (field->filled && !field->end_step)
        return (range){0, 0};
    const uint32_t extent = field->table->extent;
    const size_t rows = field->table->filled ? input->rows[extent] : slot->plan->capacity[extent];
    const size_t offset =
        field->filled ? (size_t)(input->bases[field->index] - input->data.data) : slot->plan->offset[field->index];
    return (range){slot->directory.bytes + offset, rows * field->bytes};
}

int cp_debug_poison(cp_slot *slot) {
    if (cp_memory_reserve(&slot->snapshots, NULL, CP_HOST, 2 * image_bytes(slot), &slot->error))
        return slot->error.status;
    char *image = memset(slot->snapshots.data, GUARD_BYTE, image_bytes(slot));
    CP_EACH (cp_field, field, slot->job->fields) {
        const range own = range_of(slot, field);
        memset(image + own.offset, slot->job->settings.poison ? 0x00 : 0xFF, own.bytes);
    }
    return transfer(slot, cp_slot_buffers(slot, slot->arena.data), cp_slot_buffers(slot, image),
                    slot->plan->arena_bytes);
}

/* Takes what the module may change into the earlier snapshot. */
static void accept_changes(const cp_slot *slot, const cp_step *step, char *before, const char *after) {
    const cp_grid *grid = &slot->directory.grid;
    const size_t header = directory_offset(slot, grid->headers);
    memcpy(before + header, after + header, sizeof *grid->headers);
    CP_EACH (cp_rowset, table, slot->job->tables) {
        const size_t rows = directory_offset(slot, &grid->extents[table->extent].rows);
        if (table->maker == step)
            memcpy(before + rows, after + rows, sizeof grid->extents->rows);
    }
    CP_EACH (cp_field, field, slot->job->fields) {
        const range own = range_of(slot, field);
        if (field->maker == step)
            memcpy(before + own.offset, after + own.offset, own.bytes);
    }
}

static int blame(cp_slot *slot, const cp_step *step, size_t offset) {
    const cp_event_text event = cp_name_events(slot->input);
    const cp_field *nearest = NULL;
    range place = {0, 0};
    CP_EACH (cp_field, field, slot->job->fields) {
        const range own = range_of(slot, field);
        if (own.offset && own.offset <= offset && own.offset >= place.offset) {
            nearest = field;
            place = own;
        }
    }
    CP_EACH (cp_rowset, table, slot->job->tables)
        if (offset - directory_offset(slot, &slot->directory.grid.extents[table->extent]) < sizeof(cp_extent))
            return cp_error_set(&slot->error, CP_ERROR,
                                "[%s] changed the row count of \"%s\", which is not its own, in %s", step->name,
                                table->name, event.text);
    if (!nearest)
        return cp_error_set(&slot->error, CP_ERROR, "[%s] wrote outside its buffers in %s", step->name, event.text);
    const size_t row = (offset - place.offset) / nearest->bytes;
    if (offset < place.offset + place.bytes)
        return cp_error_set(&slot->error, CP_ERROR, "[%s] wrote to row %zu of %s.%s, which belongs to [%s], in %s",
                            step->name, row, nearest->table->name, nearest->column.name, nearest->maker->name,
                            event.text);
    return cp_error_set(&slot->error, CP_ERROR, "[%s] wrote past the end of %s.%s, at row %zu of %zu, in %s",
                        step->name, nearest->table->name, nearest->column.name, row, place.bytes / nearest->bytes,
                        event.text);
}

int cp_debug_check(cp_slot *slot, const cp_step *step) {
    const size_t bytes = image_bytes(slot);
    char *before = slot->snapshots.data, *after = before + bytes;
    if (transfer(slot, step ? after : before, slot->arena.data, bytes) || !step)
        return slot->error.status;
    accept_changes(slot, step, before, after);
    if (memcmp(before, after, bytes) == 0)
        return CP_OK;
    size_t offset = 0;
    while (before[offset] == after[offset])
        offset++;
    return blame(slot, step, offset);
}
