/* Runs a batch on a GPU: two copies in, the chain's launches, the export, and one wait at the end. */
#include "base/host.h"
#include "engine/slot.h"
#include "job/install.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int cp_card_open(cp_card *card, cp_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/backends/cuda.so", cp_install_folder(CP_INSTALL_PLUGINS));
    if (access(path, F_OK) != 0)
        return cp_error_set(error, CP_ERROR, "this calopipe was built without CUDA");
    void *library = dlopen(path, RTLD_NOW);
    card->gpu = library ? dlsym(library, "cp_cuda_backend") : NULL;
    if (!card->gpu)
        return cp_error_set(error, CP_ERROR, "%s", dlerror());
    const char *failure = card->gpu->open(card);
    return failure ? cp_error_set(error, CP_ERROR, "GPU %d: %s", card->index, failure) : CP_OK;
}

static const cp_gpu *gpu_of(const cp_slot *slot) {
    return slot->job->card->gpu;
}

/* `culprit` is the only module that can have failed, if that is known. */
static int wait_for_card(cp_slot *slot, const cp_step *culprit) {
    const uint32_t mode = slot->job->settings.wait;
    const char *failure =
        gpu_of(slot)->wait(slot->queue, mode == CP_WAIT_AUTO ? slot->room == 1 : mode == CP_WAIT_SPIN);
    if (failure && culprit)
        cp_error_set(&slot->error, CP_ERROR, "[%s] failed on the GPU, on %s: %s", culprit->name,
                     cp_name_events(slot->input).text, failure);
    else if (failure)
        cp_error_set(&slot->error, CP_ERROR, "the GPU failed on or near %s: %s; job.debug=true names the module",
                     cp_name_events(slot->input).text, failure);
    return slot->error.status;
}

static void copy_directory(cp_slot *slot, const cp_directory *to, const cp_directory *from) {
    gpu_of(slot)->copy(slot->queue, to->grid.headers, from->grid.headers, from->bytes - from->fixed_bytes);
}

/* Copies a host-only module's inputs from the arena to its mirror, or what it wrote back. */
static void copy_columns(cp_slot *slot, const cp_step *step, bool written) {
    const size_t events = slot->input->events;
    CP_EACH (cp_handle, handle, step->handles)
        for (uint32_t i = 0; i < handle->schema.count && (handle->role != CP_ROLE_INPUT) == written; i++) {
            const cp_field *field = handle->fields[i];
            if (!field || !field->used || field->filled || cp_is_scalar(field) ||
                (written && field->end_step == step->index + 1))
                continue;
            const size_t offset = slot->plan->offset[field->index] * events;
            char *card = cp_slot_buffers(slot, slot->arena.data) + offset, *host = slot->mirror.data + offset;
            gpu_of(slot)->copy(slot->queue, written ? card : host, written ? host : card,
                               cp_field_bytes(slot->plan, field) * events);
        }
}

static int produce_on_host(cp_slot *slot, cp_step *step) {
    if (cp_memory_reserve(&slot->mirror, NULL, CP_HOST, slot->plan->arena_bytes * slot->room, &slot->error))
        return slot->error.status;
    copy_directory(slot, &slot->directory, &slot->on_card);
    copy_columns(slot, step, false);
    if (wait_for_card(slot, NULL))
        return slot->error.status;
    cp_slot_locate(slot, slot->directory.scalars, slot->input->data.data, slot->mirror.data);
    cp_bind_addresses(slot->job, slot->bases, slot->addresses);
    cp_grid grid = slot->directory.grid;
    grid.addresses = slot->addresses;
    if (cp_slot_produce(slot, step, grid, false))
        return slot->error.status;
    copy_directory(slot, &slot->on_card, &slot->directory);
    copy_columns(slot, step, true);
    return CP_OK;
}

/* A benchmark's resident input leaves the columns on the card too. */
static uint32_t columns_to_export(const cp_slot *slot) {
    return slot->input->resident.data ? 0 : slot->job->export_count;
}

static cp_export export_of(const cp_slot *slot, uint32_t first, uint32_t count) {
    /* More blocks would slow the other batches' copies down, but a single event wants the whole bus. */
    const uint32_t blocks = (uint32_t)slot->job->settings.export_blocks * (slot->room == 1 ? 2 : 1);
    char *workspace = cp_slot_buffers(slot, slot->arena.data) + slot->plan->arena_bytes * slot->input->events;
    return (cp_export){.grid = slot->on_card.grid,
                       .columns = slot->on_card.exports,
                       .first = first,
                       .count = count,
                       .blocks = blocks,
                       .workspace = (uint64_t *)workspace,
                       .to = slot->results.data};
}

/* A lone event's finished columns leave while `step` runs; returns how many have left. In a larger batch, an event that
 * failed later would move the rows of the others. */
static uint32_t export_early(cp_slot *slot, const cp_step *step, uint32_t sent) {
    if (slot->room > 1 || slot->job->settings.debug || !columns_to_export(slot))
        return sent;
    uint32_t finished = 0;
    for (const cp_field *field = slot->job->fields; field && field->maker->index < step->index; field = field->next)
        finished += cp_is_fetched(field);
    if (finished > sent) {
        const cp_export request = export_of(slot, sent, finished);
        gpu_of(slot)->export_aside(slot->queue, &request);
    }
    return finished;
}

static void export_rest(cp_slot *slot, uint32_t sent) {
    cp_export request = export_of(slot, sent, columns_to_export(slot));
    request.directory = (const char *)slot->on_card.grid.headers;
    request.directory_to = (char *)slot->directory.grid.headers;
    request.directory_bytes = slot->directory.bytes - slot->directory.fixed_bytes;
    gpu_of(slot)->export_batch(slot->queue, &request);
    cp_slot_mark(slot, NULL, "copy out");
}

static int queue_chain(cp_slot *slot) {
    cp_job *job = slot->job;
    uint32_t sent = 0;
    for (cp_step *step = job->steps; step < job->steps + job->step_count && !slot->error.status; step++) {
        if (!step->module->produce)
            continue;
        sent = export_early(slot, step, sent);
        gpu_of(slot)->push_range(step->name);
        if (step->module->flags & CP_HOST_ONLY)
            produce_on_host(slot, step);
        else
            cp_slot_produce(slot, step, slot->on_card.grid, true);
        if (job->settings.debug && !wait_for_card(slot, step))
            cp_debug_check(slot, step);
        gpu_of(slot)->pop_range();
    }
    if (sent)
        gpu_of(slot)->join(slot->queue);
    if (!slot->error.status)
        export_rest(slot, sent);
    return slot->error.status;
}

static bool can_replay(const cp_slot *slot) {
    const cp_job *job = slot->job;
    for (uint32_t i = 0; i < job->step_count; i++)
        if (job->steps[i].module->produce && job->steps[i].module->flags & (CP_HOST_ONLY | CP_OWN_STREAM))
            return false;
    return job->settings.graphs && !job->settings.debug && !slot->timed;
}

/* The slot's entry for this kind of batch, or NULL the first time: one that never comes again is not worth a graph. */
static cp_graph *find_graph(cp_slot *slot) {
    const cp_input *input = slot->input;
    const cp_graph_key key = {slot->plan->serial,
                              input->constants->serial,
                              input->variant,
                              input->events,
                              slot->arena.data,
                              slot->staging.data,
                              input->resident.data ? NULL : slot->results.data};
    for (cp_graph *entry = slot->graphs; entry < slot->graphs + CP_KEPT_GRAPHS; entry++)
        if (memcmp(&entry->key, &key, sizeof key) == 0)
            return entry;
    cp_graph *oldest = &slot->graphs[slot->next_graph++ % CP_KEPT_GRAPHS];
    if (oldest->graph)
        gpu_of(slot)->free_graph(oldest->graph);
    *oldest = (cp_graph){key, NULL};
    return NULL;
}

static int queue_or_replay(cp_slot *slot) {
    const cp_gpu *gpu = gpu_of(slot);
    cp_graph *entry = can_replay(slot) ? find_graph(slot) : NULL;
    if (!entry)
        return queue_chain(slot);
    if (!entry->graph) {
        gpu->begin_graph(slot->queue);
        queue_chain(slot);
        const char *failure = gpu->end_graph(slot->queue, &entry->graph);
        if (failure)
            cp_error_set(&slot->error, CP_ERROR, "cannot record the launches: %s; try job.graphs=false", failure);
    }
    if (!slot->error.status)
        gpu->replay(slot->queue, entry->graph);
    return slot->error.status;
}

/* Spares each warp of each kernel the arithmetic of cp_column_data. */
static void write_pointers(const cp_job *job, const cp_grid *grid) {
    for (uint32_t index = 0; index < grid->events; index++) {
        const cp_extent *extents = cp_grid_event(grid, index).extents;
        uint64_t *pointers = cp_event_pointers(grid, index);
        for (uint32_t i = 0; i < job->address_count; i++) {
            const cp_address address = grid->addresses[i];
            const uint64_t first = address.row_bytes ? extents[job->field_at[i]->table->extent].first : 0;
            pointers[i] = (uintptr_t)address.base + first * address.row_bytes + (uint64_t)index * address.event_bytes;
        }
    }
}

static void write_addresses(cp_slot *slot) {
    char *buffers = cp_slot_buffers(slot, slot->arena.data), *resident = slot->input->resident.data;
    cp_slot_locate(slot, slot->on_card.scalars, resident ? resident : buffers, buffers);
    cp_bind_addresses(slot->job, slot->bases, slot->directory.addresses);
    write_pointers(slot->job, &slot->directory.grid);
    cp_export_column *column = slot->directory.exports;
    CP_EACH (cp_field, field, slot->job->fields)
        if (cp_is_fetched(field))
            *column++ = (cp_export_column){slot->bases[field->index], field->bytes, field->table->extent,
                                           field->table->filled, 0};
}

static void queue_input(cp_slot *slot) {
    const cp_gpu *gpu = gpu_of(slot);
    slot->first_mark = slot->span_count;
    slot->started = cp_now();
    if (slot->timed)
        gpu->mark(slot->queue, 0);
    gpu->copy(slot->queue, slot->arena.data, slot->staging.data, slot->directory.bytes);
    if (!slot->input->resident.data)
        gpu->copy(slot->queue, cp_slot_buffers(slot, slot->arena.data), slot->input->data.data,
                  slot->input->card_bytes);
    cp_slot_mark(slot, NULL, "copy in");
}

/* Moves a table's extents to where the export put its events, and returns their rows. */
static uint64_t pack_extents(const cp_grid *grid, const cp_rowset *table) {
    uint64_t rows = 0;
    for (uint32_t i = 0; i < grid->events; i++) {
        cp_extent *extent = &grid->extents[(size_t)i * grid->tables + table->extent];
        extent->first = rows;
        if (table->filled)
            rows += extent->capacity;
        else if (grid->headers[i].failed_launch == CP_NONE)
            rows += cp_least(extent->rows, extent->capacity);
    }
    return rows;
}

/* Sets the bases of the exported columns. */
static void locate_results(cp_slot *slot) {
    const cp_rowset *table = NULL;
    uint64_t rows = 0, bytes = 0;
    cp_slot_locate(slot, slot->directory.scalars, slot->input->data.data, NULL);
    CP_EACH (cp_field, field, columns_to_export(slot) ? slot->job->fields : NULL) {
        if (!cp_is_fetched(field))
            continue;
        if (field->table != table)
            rows = pack_extents(&slot->directory.grid, table = field->table);
        slot->bases[field->index] = slot->results.data + bytes;
        bytes += cp_round_up(rows * field->bytes, CP_EXPORT_TILE);
    }
}

static void read_marks(cp_slot *slot) {
    double time = slot->started;
    for (size_t i = slot->first_mark; i < slot->span_count; i++) {
        slot->spans[i].begin = time;
        slot->spans[i].end = time =
            slot->started + gpu_of(slot)->elapsed(slot->queue, (uint32_t)(i - slot->first_mark) + 1);
    }
}

static int open_slot(cp_slot *slot) {
    const cp_job *job = slot->job;
    const char *failure = slot->queue ? NULL : gpu_of(slot)->open_queue(job->card, &slot->queue);
    if (failure)
        return cp_error_set(&slot->error, CP_ERROR, "cannot make a CUDA stream: %s", failure);
    slot->on_card = cp_directory_at(job, slot->arena.data, slot->input->events);
    slot->on_card.grid.stream = gpu_of(slot)->begin(slot->queue);
    const size_t bytes = slot->plan->export_bytes * slot->room + (size_t)job->export_count * CP_EXPORT_TILE;
    return cp_memory_reserve(&slot->results, job->card, CP_PINNED, bytes, &slot->error);
}

int cp_execute_on_card(cp_slot *slot) {
    const cp_settings *settings = &slot->job->settings;
    if (open_slot(slot) || (settings->debug && cp_debug_poison(slot)))
        return slot->error.status;
    write_addresses(slot);
    queue_input(slot);
    if (!settings->debug || !cp_debug_check(slot, NULL))
        queue_or_replay(slot);
    if (wait_for_card(slot, NULL))
        return slot->error.status;
    read_marks(slot);
    locate_results(slot);
    return CP_OK;
}
