/* Runs a batch on a GPU: the copies in, the chain's launches, the export, and one wait at the end.
 *
 * Before the directory, in the arena and in its pinned copy, lie the columns to export and each event's pointers.
 */
#include "devices/devices.h"
#include "devices/driver.h"
#include "engine/run.h"

#include <string.h>

/* Callers that bring single events make batches of every small size. */
enum { KEPT_GRAPHS = 24, BLOCKS_PER_MULTIPROCESSOR = 2 };

/* Up to this size a batch comes in through the first kernel of its graph, which is sooner done than two copies. */
enum { IMPORT_BYTES = 128 << 10 };

/* All that recorded launches depend on. */
typedef struct graph_key {
    uint64_t plan, constants, variant, events, crowded, imported;
    const void *arena, *staging, *side, *results;
} graph_key;

typedef struct kept_graph {
    graph_key key;
    void *graph; /* NULL until the key comes a second time */
} kept_graph;

/* A slot's part of the GPU. */
typedef struct lane {
    const cuda_driver *driver;
    cuda_queue *queue;
    batch_directory on_device;
    memory_block staging, mirror, side;
    memory_block results, resident_results;
    kept_graph graphs[KEPT_GRAPHS];
    uint32_t next_graph;
} lane;

static size_t prefix_bytes(const job_chain *chain, uint32_t events) {
    return cp_round_up(
        chain->fetched_count * sizeof(export_column) + (size_t)events * chain->address_count * sizeof(char *), 256);
}

/* The bytes at the start of the arena that a kernel fetches from their pinned copy, or 0. They do not follow the rows,
 * so that one graph serves every batch of a plan. */
static size_t imported_bytes(const batch_slot *slot) {
    const batch_input *input = slot->input;
    const memory_plan *plan = slot->plan;
    const size_t rows = input->on_device ? 0 : cp_least(plan->input_bytes, plan->arena_bytes) * input->events;
    const size_t bytes = (size_t)(slot_buffers(slot, slot->image) - slot->arena.data) + rows;
    const bool covered = input->on_device || input->kernel_bytes <= rows;
    return bytes <= IMPORT_BYTES && covered && !slot->run->settings->debug && !slot->timed ? bytes : 0;
}

/* `culprit` is the only module that can have failed, if that is known. */
static int wait_for_gpu(batch_slot *slot, const chain_module *culprit) {
    const lane *own = slot->lane;
    const uint32_t mode = slot->run->settings->wait;
    const bool urgent = slot->input->events == 1 || slot->awaited || slot->input->results == RESULTS_ON_DEVICE;
    const bool spin = mode == WAIT_AUTO ? urgent : mode == WAIT_SPIN;
    const char *failure = own->driver->wait(own->queue, spin);
    if (failure && culprit)
        cp_error_set(&slot->error, CP_ERROR, "[%s] failed on the GPU, on %s: %s", culprit->name,
                     name_events(slot->input).text, failure);
    else if (failure)
        cp_error_set(&slot->error, CP_ERROR, "the GPU failed on or near %s: %s; job.debug=true names the module",
                     name_events(slot->input).text, failure);
    return slot->error.status;
}

static void time_until_here(batch_slot *slot, chain_module *module, const char *name) {
    const lane *own = slot->lane;
    if (slot->timed) {
        slot_add_span(slot, (time_span){module, name, 0, 0, CP_NONE});
        own->driver->mark(own->queue, (uint32_t)(slot->span_count - slot->first_mark));
    }
}

const char *cuda_mark(batch_slot *slot, chain_module *module, const char *name) {
    const char *failure = ((const lane *)slot->lane)->driver->failure();
    if (name)
        time_until_here(slot, module, name);
    return failure;
}

static void read_marks(batch_slot *slot) {
    const lane *own = slot->lane;
    double time = slot->started;
    for (size_t i = slot->first_mark; i < slot->span_count; i++) {
        slot->spans[i].begin = time;
        slot->spans[i].end = time =
            slot->started + own->driver->elapsed(own->queue, (uint32_t)(i - slot->first_mark) + 1);
    }
}

static void copy_directory(const lane *own, const batch_directory *to, const batch_directory *from) {
    own->driver->copy(own->queue, to->grid.headers, from->grid.headers, from->bytes - from->fixed_bytes);
}

/* Copies a host-only module's inputs from the arena to its mirror, or what it wrote back. */
static void copy_columns(batch_slot *slot, const chain_module *module, bool written) {
    const lane *own = slot->lane;
    const size_t events = slot->input->events;
    EACH (const chain_port, port, module->ports)
        for (uint32_t i = 0; i < port->schema.count && (port->role != CP_ROLE_INPUT) == written; i++) {
            const chain_column *column = port->columns[i];
            if (!column || !column->used || column->filled || is_scalar(column) ||
                (written && column->end == module->index + 1))
                continue;
            const size_t offset = slot->plan->offset[column->index] * events;
            char *away = slot_buffers(slot, slot->image) + offset, *host = own->mirror.data + offset;
            own->driver->copy(own->queue, written ? away : host, written ? host : away,
                              column_bytes(slot->plan, column) * events);
        }
}

static int produce_on_host(batch_slot *slot, chain_module *module) {
    lane *own = slot->lane;
    if (block_reserve(&own->mirror, slot->run->device, HOST_MEMORY, slot->plan->arena_bytes * slot->room, &slot->error))
        return slot->error.status;
    copy_directory(own, &slot->directory, &own->on_device);
    copy_columns(slot, module, false);
    if (wait_for_gpu(slot, NULL))
        return slot->error.status;
    slot_locate(slot, slot->directory.scalars, slot->input->data.data, own->mirror.data);
    bind_addresses(slot->run->chain, slot->bases, slot->addresses);
    cp_grid grid = slot->directory.grid;
    grid.addresses = slot->addresses;
    if (slot_produce(slot, module, grid))
        return slot->error.status;
    copy_directory(own, &own->on_device, &slot->directory);
    copy_columns(slot, module, true);
    return CP_OK;
}

/* Where the export packs the columns to, or NULL if it leaves them. */
static char *export_target(const batch_slot *slot) {
    const lane *own = slot->lane;
    const result_place place = slot->input->results;
    return place == RESULTS_ON_HOST     ? own->results.data
           : place == RESULTS_ON_DEVICE ? own->resident_results.data
                                        : NULL;
}

/* More blocks would slow the other batches' copies down, but a single event wants the whole bus. */
static uint32_t export_blocks(const batch_slot *slot) {
    if (slot->input->results == RESULTS_ON_DEVICE)
        return slot->run->device->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return (uint32_t)slot->run->settings->export_blocks * (slot->input->events == 1 ? 2 : 1);
}

static export_order export_of(const batch_slot *slot, uint32_t first, uint32_t count) {
    char *workspace = slot_buffers(slot, slot->image) + slot->plan->arena_bytes * slot->input->events;
    return (export_order){.grid = ((const lane *)slot->lane)->on_device.grid,
                          .columns = (const export_column *)slot->arena.data,
                          .first = first,
                          .count = count,
                          .blocks = export_blocks(slot),
                          .workspace = (uint64_t *)workspace,
                          .to = export_target(slot)};
}

/* The columns that have left, and the first that is not yet finished. */
typedef struct early_export {
    uint32_t sent;
    const chain_column *next;
} early_export;

/* A lone event's finished columns leave while `module` runs. In a larger batch, an event that failed later would move
 * the rows of the others. */
static void export_early(batch_slot *slot, const chain_module *module, early_export *early) {
    const lane *own = slot->lane;
    if (slot->input->events > 1 || slot->run->settings->debug || slot->input->results != RESULTS_ON_HOST)
        return;
    uint32_t finished = early->sent;
    for (; early->next && early->next->maker->index < module->index; early->next = early->next->next)
        finished += is_fetched(early->next);
    if (finished > early->sent) {
        const export_order order = export_of(slot, early->sent, finished);
        own->driver->export_aside(own->queue, &order);
    }
    early->sent = finished;
}

static void export_rest(batch_slot *slot, uint32_t sent) {
    const lane *own = slot->lane;
    export_order order = export_of(slot, sent, export_target(slot) ? slot->run->chain->fetched_count : 0);
    order.directory = (const char *)own->on_device.grid.headers;
    order.directory_to = (char *)slot->directory.grid.headers;
    order.directory_bytes = slot->directory.bytes - slot->directory.fixed_bytes;
    own->driver->export_batch(own->queue, &order);
    time_until_here(slot, NULL, "copy out");
}

/* Starts a side branch, and returns its grid. That has its own copy of the events' headers, and of the pointers that
 * lie before them, since all threads of a kernel must agree on whether an event has failed. */
static cp_grid fork_branch(const batch_slot *slot) {
    const lane *own = slot->lane;
    cp_grid grid = own->on_device.grid;
    const char *from = slot->arena.data;
    const device_copy copy = {own->side.data, from, (size_t)((const char *)grid.extents - from)};
    grid.addresses = (const cp_address *)(own->side.data + ((const char *)grid.addresses - from));
    grid.headers = (cp_event_header *)(own->side.data + ((const char *)grid.headers - from));
    grid.stream = own->driver->fork_branch(own->queue, copy);
    return grid;
}

static int queue_chain(batch_slot *slot) {
    const lane *own = slot->lane;
    const job_chain *chain = slot->run->chain;
    const bool branches = !slot->run->settings->debug && !slot->timed;
    early_export early = {0, chain->columns};
    cp_grid side = {0}; /* its stream is set while a side branch is open */
    if (imported_bytes(slot))
        own->driver->import_batch(own->queue, (device_copy){slot->arena.data, own->staging.data, imported_bytes(slot)});
    for (chain_module *module = chain->modules; module < chain->end && !slot->error.status; module++) {
        if (!module->plugin->produce)
            continue;
        const bool aside = branches && module->aside;
        if (!aside || !module[-1].aside)
            export_early(slot, module, &early);
        if (branches && module->forks)
            side = fork_branch(slot);
        own->driver->push_range(module->name);
        if (module->plugin->flags & CP_HOST_ONLY)
            produce_on_host(slot, module);
        else
            slot_produce(slot, module, aside ? side : own->on_device.grid);
        if (side.stream && (slot->error.status || (aside && (module + 1 == chain->end || !module[1].aside)))) {
            own->driver->join_branch(own->queue, &own->on_device.grid, side.headers);
            side.stream = NULL;
        }
        if (slot->run->settings->debug && !wait_for_gpu(slot, module))
            debug_check(slot, module);
        own->driver->pop_range();
    }
    slot->producing = NULL; /* the host no longer knows which kernel runs */
    if (early.sent)
        own->driver->join(own->queue);
    if (!slot->error.status)
        export_rest(slot, early.sent);
    return slot->error.status;
}

static bool can_replay(const batch_slot *slot) {
    const job_run *run = slot->run;
    EACH_MODULE (module, run->chain)
        if (module->plugin->produce && module->plugin->flags & (CP_HOST_ONLY | CP_OWN_STREAM))
            return false;
    return run->settings->graphs && !run->settings->debug && !slot->timed;
}

/* The slot's entry for this kind of batch, or NULL the first time: one that never comes again is not worth a graph. */
static kept_graph *find_graph(batch_slot *slot) {
    lane *own = slot->lane;
    const batch_input *input = slot->input;
    const graph_key key = {slot->plan->serial, input->constants->serial, input->variant,   input->events,
                           slot->crowded,      imported_bytes(slot),     slot->arena.data, own->staging.data,
                           own->side.data,     export_target(slot)};
    for (kept_graph *entry = own->graphs; entry < own->graphs + KEPT_GRAPHS; entry++)
        if (memcmp(&entry->key, &key, sizeof key) == 0)
            return entry;
    kept_graph *oldest = &own->graphs[own->next_graph++ % KEPT_GRAPHS];
    if (oldest->graph)
        own->driver->free_graph(oldest->graph);
    *oldest = (kept_graph){key, NULL};
    return NULL;
}

static int queue_or_replay(batch_slot *slot) {
    const lane *own = slot->lane;
    kept_graph *entry = can_replay(slot) ? find_graph(slot) : NULL;
    if (!entry)
        return queue_chain(slot);
    if (!entry->graph) {
        own->driver->begin_graph(own->queue);
        queue_chain(slot);
        const char *failure = own->driver->end_graph(own->queue, &entry->graph);
        if (failure)
            cp_error_set(&slot->error, CP_ERROR, "cannot record the launches: %s; try job.graphs=false", failure);
    }
    if (!slot->error.status)
        own->driver->replay(own->queue, entry->graph);
    return slot->error.status;
}

/* Spares each warp of each kernel the arithmetic of cp_column_data. */
static void write_pointers(const job_chain *chain, const cp_grid *grid) {
    for (uint32_t index = 0; index < grid->events; index++) {
        const cp_extent *extents = cp_grid_event(grid, index).extents;
        uint64_t *pointers = cp_event_pointers(grid, index);
        for (uint32_t i = 0; i < chain->address_count; i++) {
            const cp_address address = grid->addresses[i];
            const uint64_t first = address.row_bytes ? extents[chain->column_at[i]->table->extent].first : 0;
            pointers[i] = (uintptr_t)address.base + first * address.row_bytes + (uint64_t)index * address.event_bytes;
        }
    }
}

static void write_addresses(batch_slot *slot) {
    const lane *own = slot->lane;
    const job_chain *chain = slot->run->chain;
    char *buffers = slot_buffers(slot, slot->image);
    slot_locate(slot, own->on_device.scalars, slot->input->on_device ? slot->input->resident.data : buffers, buffers);
    bind_addresses(chain, slot->bases, slot->directory.addresses);
    write_pointers(chain, &slot->directory.grid);
    export_column *next = (export_column *)own->staging.data;
    EACH (const chain_column, column, chain->columns)
        if (is_fetched(column))
            *next++ = (export_column){slot->bases[column->index], column->bytes, column->table->extent,
                                      column->table->filled, 0};
}

static void queue_input(batch_slot *slot) {
    const lane *own = slot->lane;
    char *buffers = slot_buffers(slot, slot->image);
    const size_t front = (size_t)(buffers - slot->arena.data);
    slot->started = cp_now();
    if (imported_bytes(slot)) {
        if (!slot->input->on_device && slot->input->kernel_bytes)
            memcpy(own->staging.data + front, slot->input->data.data, slot->input->kernel_bytes);
        return;
    }
    if (slot->timed)
        own->driver->mark(own->queue, 0);
    own->driver->copy(own->queue, slot->arena.data, own->staging.data, front);
    if (!slot->input->on_device)
        own->driver->copy(own->queue, buffers, slot->input->data.data, slot->input->kernel_bytes);
    time_until_here(slot, NULL, "copy in");
}

/* Moves a table's extents to where the export put its events, and returns their rows. */
static uint64_t pack_extents(const cp_grid *grid, const chain_table *table) {
    uint64_t rows = 0;
    for (uint32_t i = 0; i < grid->events; i++) {
        cp_extent *extent = &grid->extents[(size_t)i * grid->tables + table->extent];
        if (table->filled) {
            rows = extent->first + extent->capacity;
            continue;
        }
        extent->first = rows;
        rows += grid->headers[i].failed_launch == CP_NONE ? cp_least(extent->rows, extent->capacity) : 0;
    }
    return rows;
}

/* Sets the bases of the exported columns. Of those that were to stay, it fetches any that a host module reads. */
static int locate_results(batch_slot *slot) {
    lane *own = slot->lane;
    const chain_table *table = NULL;
    char *target = export_target(slot);
    uint64_t rows = 0, bytes = 0;
    slot_locate(slot, slot->directory.scalars, slot->input->data.data, NULL);
    EACH (const chain_column, column, target ? slot->run->chain->columns : NULL) {
        if (!is_fetched(column))
            continue;
        if (column->table != table)
            rows = pack_extents(&slot->directory.grid, table = column->table);
        char **base = &slot->bases[column->index];
        *base = target + bytes;
        if (target != own->results.data && column->read_on_host &&
            (*base = cp_pool_alloc(&slot->batch.pool, rows, column->bytes, &slot->error)))
            device_move(slot->run->device, *base, target + bytes, rows * column->bytes, &slot->error);
        bytes += cp_round_up(rows * column->bytes, EXPORT_TILE);
    }
    return slot->error.status;
}

static int open_lane(batch_slot *slot) {
    const device *gpu = slot->run->device;
    if (!slot->lane && !(slot->lane = cp_pool_alloc(&slot->lasting, 1, sizeof(lane), &slot->error)))
        return slot->error.status;
    lane *own = slot->lane;
    own->driver = driver_of(gpu);
    const char *failure = own->queue ? NULL : own->driver->open_queue(gpu, &own->queue);
    return failure ? cp_error_set(&slot->error, CP_ERROR, "cannot make a CUDA stream: %s", failure) : CP_OK;
}

static bool has_branches(const job_chain *chain) {
    EACH_MODULE (module, chain)
        if (module->forks)
            return true;
    return false;
}

static int reserve_memory(batch_slot *slot) {
    lane *own = slot->lane;
    const device *gpu = slot->run->device;
    const job_chain *chain = slot->run->chain;
    const size_t room = slot->room, front = prefix_bytes(chain, slot->room) + directory_bytes(chain, slot->room);
    const size_t arena = front + slot->plan->arena_bytes * room + export_workspace(chain->fetched_count, room);
    const size_t results = slot->plan->fetched_bytes * room + (size_t)chain->fetched_count * EXPORT_TILE;
    if (block_reserve(&slot->arena, gpu, DEVICE_MEMORY, arena, &slot->error) ||
        block_reserve(&own->staging, gpu, STAGING_MEMORY, cp_most(front, IMPORT_BYTES), &slot->error) ||
        (has_branches(chain) && block_reserve(&own->side, gpu, DEVICE_MEMORY, front, &slot->error)) ||
        slot->input->results == RESULTS_UNUSED)
        return slot->error.status;
    return slot->input->results == RESULTS_ON_HOST
               ? block_reserve(&own->results, gpu, STAGING_MEMORY, results, &slot->error)
               : block_reserve(&own->resident_results, gpu, DEVICE_MEMORY, results, &slot->error);
}

int cuda_execute(batch_slot *slot) {
    const bool debug = slot->run->settings->debug;
    if (open_lane(slot) || reserve_memory(slot))
        return slot->error.status;
    lane *own = slot->lane;
    const size_t prefix = prefix_bytes(slot->run->chain, slot->input->events);
    slot_write_directory(slot, own->staging.data + prefix);
    slot->image = slot->arena.data + prefix;
    own->on_device = directory_at(slot->run->chain, slot->image, slot->input->events);
    own->on_device.grid.stream = own->driver->begin(own->queue);
    if (debug && debug_poison(slot))
        return slot->error.status;
    write_addresses(slot);
    queue_input(slot);
    if (!debug || (!wait_for_gpu(slot, NULL) && !debug_check(slot, NULL)))
        queue_or_replay(slot);
    if (wait_for_gpu(slot, NULL))
        return slot->error.status;
    read_marks(slot);
    return locate_results(slot);
}

void cuda_close_lane(batch_slot *slot) {
    lane *own = slot->lane;
    for (kept_graph *entry = own->graphs; entry < own->graphs + KEPT_GRAPHS; entry++)
        if (entry->graph)
            own->driver->free_graph(entry->graph);
    if (own->queue)
        own->driver->close_queue(own->queue);
    block_free(&own->staging);
    block_free(&own->mirror);
    block_free(&own->side);
    block_free(&own->results);
    block_free(&own->resident_results);
}
