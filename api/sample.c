#include "api/sample.h"

#include <stdlib.h>

enum {
    SAMPLE_BYTES = 256 << 20,
    MOST_EVENTS = 4096,
    MOST_BATCHES = 512,
    VERIFIED_SHARE = 32 /* reading all results back would cost as much as making them */
};

static uint64_t digest_rows(const job_chain *chain, cp_event event) {
    uint64_t digest = 0;
    EACH (const chain_table, table, chain->tables)
        if (!table->scratch && !table->hidden)
            digest = cp_digest(digest, &(uint64_t){event.extents[table->extent].rows}, sizeof(uint64_t));
    return digest;
}

/* Of the columns that consumers read, as they see them. */
static uint64_t digest_results(const job_chain *chain, cp_event event) {
    uint64_t digest = 0;
    EACH_MODULE (module, chain)
        EACH (const chain_port, port, module->ports)
            for (uint32_t i = 0; is_consumed(port) && i < port->schema.count; i++) {
                const chain_column *column = port->columns[i];
                const char *data = cp_column_data(event, port->id, i);
                if (data && !column->filled)
                    digest = cp_digest(digest, data,
                                       (size_t)column->bytes * (is_scalar(column) ? 1 : cp_rows(event, port->id)));
            }
    return digest;
}

static uint64_t fetched_bytes(const job_chain *chain, cp_event event) {
    uint64_t bytes = 0;
    EACH (const chain_column, column, chain->columns)
        if (is_fetched(column))
            bytes += (uint64_t)column->bytes * event.extents[column->table->extent].rows;
    return bytes;
}

static void keep_event(void *user, batch_slot *slot) {
    event_sample *sample = user;
    const job_chain *chain = sample->run->chain;
    if (slot->skip_reasons[0] ||
        cp_make_room(&sample->events, &sample->room, sample->count, sizeof *sample->events, &slot->error))
        return;
    sample_event *event = &sample->events[sample->count++];
    *event = (sample_event){.rows_digest = digest_rows(chain, *slot->events),
                            .digest = digest_results(chain, *slot->events)};
    input_gather(chain, &event->input, &(event_pick){slot->input, 0}, 1, (input_layout){.device = sample->run->device},
                 &slot->error);
    sample->output_bytes += fetched_bytes(chain, *slot->events);
    sample->input_bytes += event->input.data.bytes;
}

/* Without --events it stops at SAMPLE_BYTES, judging by the events so far. */
int sample_record(event_sample *sample) {
    job_run *run = sample->run;
    const bool bounded = run->selection.events != UINT64_MAX || run->selection.only;
    run->style = (run_style){.batch = 1, .user = sample, .committed = keep_event};
    for (bool more = true; more;) {
        const uint64_t fitting = sample->count ? SAMPLE_BYTES * sample->count / sample->input_bytes : 1;
        const uint64_t wanted = cp_least(fitting, MOST_EVENTS);
        if (!bounded && wanted <= sample->count)
            break;
        run_ticket ticket = {bounded ? UINT64_MAX : wanted - sample->count, .error = sample->error};
        more = !run_events(run, &ticket) && run->cursor.position == ticket.end && ticket.end < run->end;
    }
    if (sample->count == 0)
        cp_error_set(sample->error, CP_ERROR, "the job has no good event to measure");
    return sample->error->status;
}

static void free_batches(event_sample *sample) {
    while (sample->batch_count)
        input_free(&sample->batches[--sample->batch_count].input);
    cp_pool_free(&sample->pool);
}

/* Takes the events from `first` on, round and round, that can share a batch with it. */
static int add_batch(event_sample *sample, size_t first, uint32_t events) {
    sample_batch *batch = &sample->batches[sample->batch_count++];
    event_pick *picks = cp_pool_alloc(&sample->pool, events, sizeof *picks, sample->error);
    batch->events = cp_pool_alloc(&sample->pool, events, sizeof(sample_event *), sample->error);
    if (sample->error->status)
        return sample->error->status;
    const batch_input *leader = &sample->events[first % sample->count].input;
    for (size_t next = first, taken = 0; taken < events; next++) {
        const sample_event *event = &sample->events[next % sample->count];
        if (event->input.constants == leader->constants && event->input.variant == leader->variant) {
            batch->events[taken] = event;
            picks[taken++] = (event_pick){&event->input, 0};
        }
    }
    const input_layout layout = {sample->run->device, .space = STAGING_MEMORY};
    return input_gather(sample->run->chain, &batch->input, picks, events, layout, sample->error);
}

static uint32_t batch_events(event_sample *sample, uint64_t wanted) {
    memory_plan *plan = NULL;
    for (size_t i = 0; i < sample->count && !sample->error->status; i++)
        planner_cover(&sample->run->planner, sample->events[i].input.largest, &plan, sample->error);
    const bool fits = plan && !sample->error->status && !plan_check(plan, cp_most(wanted, 1), "a batch", sample->error);
    const uint32_t events = fits ? plan_batch(plan, wanted) : 0;
    plan_release(plan);
    return events;
}

int sample_make_batches(event_sample *sample, uint64_t wanted) {
    free_batches(sample);
    const uint32_t events = batch_events(sample, wanted);
    if (events == 0)
        return sample->error->status;
    /* Whole rounds of the sample give each event the same weight. */
    const uint64_t rounds = cp_most(1, SAMPLE_BYTES / sample->input_bytes);
    const uint64_t batches = cp_least((rounds * sample->count + events - 1) / events, MOST_BATCHES);
    sample->batches = cp_pool_alloc(&sample->pool, batches, sizeof *sample->batches, sample->error);
    for (uint64_t i = 0; i < batches && !sample->error->status; i++)
        add_batch(sample, i * events, events);
    return sample->error->status;
}

int sample_make_resident(event_sample *sample) {
    const device *where = sample->run->device;
    for (size_t i = 0; i < sample->batch_count; i++) {
        batch_input *input = &sample->batches[i].input;
        if (block_reserve(&input->resident, where, DEVICE_MEMORY, input->kernel_bytes, sample->error) ||
            device_move(where, input->resident.data, input->data.data, input->kernel_bytes, sample->error))
            break;
        input->on_device = true;
        input->results = RESULTS_UNUSED;
    }
    return sample->error->status;
}

void sample_verify(CP_UNUSED void *user, batch_slot *slot) {
    const sample_batch *batch = (const sample_batch *)slot->replayed;
    const job_chain *chain = slot->run->chain;
    const uint64_t start = cp_digest(0, &slot->sequence, sizeof slot->sequence) % VERIFIED_SHARE;
    for (uint32_t i = 0; i < batch->input.events; i++) {
        const bool in_full = batch->input.results == RESULTS_ON_HOST && (start + i) % VERIFIED_SHARE == 0;
        if (digest_rows(chain, slot->events[i]) != batch->events[i]->rows_digest ||
            (in_full && digest_results(chain, slot->events[i]) != batch->events[i]->digest))
            cp_error_set(&slot->error, CP_ERROR, "%s gave another result when it was timed than it did before",
                         name_event(slot->events[i].header).text);
    }
}

void sample_free(event_sample *sample) {
    free_batches(sample);
    for (size_t i = 0; i < sample->count; i++)
        input_free(&sample->events[i].input);
    free(sample->events);
}
