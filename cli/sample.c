#include "cli/sample.h"

#include <stdlib.h>
#include <string.h>

enum {
    SAMPLE_BYTES = 256 << 20,
    MOST_EVENTS = 4096,
    MOST_BATCHES = 512,
    VERIFIED_SHARE = 32 /* reading all results back would cost as much as making them */
};

static uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9E3779B97F4A7C15u;
    return digest ^ digest >> 32;
}

static uint64_t mix_bytes(uint64_t digest, const char *data, size_t bytes) {
    uint64_t word;
    for (; bytes >= sizeof word; data += sizeof word, bytes -= sizeof word) {
        memcpy(&word, data, sizeof word);
        digest = mix(digest, word);
    }
    while (bytes--)
        digest = mix(digest, (unsigned char)*data++);
    return digest;
}

static uint64_t digest_rows(const cp_job *job, cp_event event) {
    uint64_t digest = 0;
    CP_EACH (const cp_rowset, table, job->tables)
        digest = mix(digest, table->scratch || table->hidden ? 0 : event.extents[table->extent].rows);
    return digest;
}

/* Of the columns that consumers read, as they see them. */
static uint64_t digest_results(const cp_job *job, cp_event event) {
    uint64_t digest = 0;
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++)
        CP_EACH (const cp_handle, handle, step->handles)
            for (uint32_t i = 0; cp_is_consumed(step, handle) && i < handle->schema.count; i++) {
                const cp_field *field = handle->fields[i];
                const char *data = cp_column_data(event, handle->id, i);
                if (data && !field->filled)
                    digest = mix_bytes(digest, data,
                                       (size_t)field->bytes * (cp_is_scalar(field) ? 1 : cp_rows(event, handle->id)));
            }
    return digest;
}

static uint64_t fetched_bytes(const cp_job *job, cp_event event) {
    uint64_t bytes = 0;
    CP_EACH (const cp_field, field, job->fields)
        if (cp_is_fetched(field))
            bytes += (uint64_t)field->bytes * event.extents[field->table->extent].rows;
    return bytes;
}

static void keep_event(void *user, cp_slot *slot) {
    cp_sample *sample = user;
    if (slot->skip_reasons[0] ||
        cp_make_room(&sample->events, &sample->room, sample->count, sizeof *sample->events, &slot->error))
        return;
    cp_sample_event *event = &sample->events[sample->count++];
    *event = (cp_sample_event){.rows_digest = digest_rows(sample->job, *slot->events),
                               .digest = digest_results(sample->job, *slot->events)};
    cp_input_gather(sample->job, &event->input, &(cp_pick){slot->input, 0}, 1, CP_HOST, &slot->error);
    sample->output_bytes += fetched_bytes(sample->job, *slot->events);
    sample->input_bytes += event->input.data.bytes;
}

/* Without --events it stops at SAMPLE_BYTES, judging by the events so far. */
int cp_sample_record(cp_sample *sample) {
    cp_job *job = sample->job;
    const uint64_t end = job->end;
    const bool bounded = job->selection.events != UINT64_MAX || job->selection.only;
    const cp_pass pass = {.batch = 1, .user = sample, .committed = keep_event};
    do {
        const uint64_t fitting = sample->count ? SAMPLE_BYTES * sample->count / sample->input_bytes : 1;
        const uint64_t wanted = cp_least(fitting, MOST_EVENTS);
        if (!bounded && wanted <= sample->count)
            break;
        job->end = bounded ? end : job->position + cp_least(end - job->position, wanted - sample->count);
    } while (!cp_run_pass(job, &pass) && job->position == job->end && job->end < end);
    if (sample->count == 0)
        cp_error_set(&job->error, CP_ERROR, "the job has no good event to measure");
    return job->error.status;
}

static void free_batches(cp_sample *sample) {
    while (sample->batch_count)
        cp_input_free(&sample->batches[--sample->batch_count].input);
    cp_pool_free(&sample->pool);
}

/* Takes the events from `first` on, round and round, that can share a batch with it. */
static int add_batch(cp_sample *sample, size_t first, uint32_t events) {
    cp_error *error = &sample->job->error;
    cp_sample_batch *batch = &sample->batches[sample->batch_count++];
    cp_pick *picks = cp_pool_alloc(&sample->pool, events, sizeof *picks, error);
    batch->events = cp_pool_alloc(&sample->pool, events, sizeof(cp_sample_event *), error);
    if (error->status)
        return error->status;
    const cp_input *leader = &sample->events[first % sample->count].input;
    for (size_t next = first, taken = 0; taken < events; next++) {
        const cp_sample_event *event = &sample->events[next % sample->count];
        if (event->input.constants == leader->constants && event->input.variant == leader->variant) {
            batch->events[taken] = event;
            picks[taken++] = (cp_pick){&event->input, 0};
        }
    }
    return cp_input_gather(sample->job, &batch->input, picks, events, CP_PINNED, error);
}

static uint32_t batch_events(cp_sample *sample, uint64_t wanted) {
    cp_job *job = sample->job;
    cp_plan *plan = NULL;
    for (size_t i = 0; i < sample->count && !job->error.status; i++)
        cp_planner_cover(job, sample->events[i].input.largest, &plan, &job->error);
    const bool fits = plan && !cp_plan_check(job, plan, cp_most(wanted, 1), "a batch", &job->error);
    const uint32_t events = fits ? cp_plan_batch(job, plan, wanted) : 0;
    cp_plan_release(plan);
    return events;
}

int cp_sample_make_batches(cp_sample *sample, uint64_t wanted) {
    cp_job *job = sample->job;
    free_batches(sample);
    const uint32_t events = batch_events(sample, wanted);
    if (events == 0)
        return job->error.status;
    /* Whole rounds of the sample give each event the same weight. */
    const uint64_t rounds = cp_most(1, SAMPLE_BYTES / sample->input_bytes);
    const uint64_t batches = cp_least((rounds * sample->count + events - 1) / events, MOST_BATCHES);
    sample->batches = cp_pool_alloc(&sample->pool, batches, sizeof *sample->batches, &job->error);
    for (uint64_t i = 0; i < batches && !job->error.status; i++)
        add_batch(sample, i * events, events);
    return job->error.status;
}

int cp_sample_make_resident(cp_sample *sample) {
    cp_job *job = sample->job;
    for (size_t i = 0; i < sample->batch_count; i++) {
        cp_input *input = &sample->batches[i].input;
        if (cp_memory_reserve(&input->resident, job->card, CP_ON_CARD, input->card_bytes, &job->error))
            break;
        const char *failure =
            job->card->gpu->upload(job->card, input->resident.data, input->data.data, input->card_bytes);
        if (failure)
            return cp_error_set(&job->error, CP_ERROR, "cannot copy the events to the GPU: %s", failure);
    }
    return job->error.status;
}

void cp_sample_verify(cp_slot *slot) {
    const cp_sample_batch *batch = (const cp_sample_batch *)slot->input;
    const uint64_t start = mix(0, slot->sequence) % VERIFIED_SHARE;
    for (uint32_t i = 0; i < batch->input.events; i++) {
        const bool in_full = !batch->input.resident.data && (start + i) % VERIFIED_SHARE == 0;
        if (digest_rows(slot->job, slot->events[i]) != batch->events[i]->rows_digest ||
            (in_full && digest_results(slot->job, slot->events[i]) != batch->events[i]->digest))
            cp_error_set(&slot->error, CP_ERROR, "%s gave another result when it was timed than it did before",
                         cp_name_event(slot->events[i].header).text);
    }
}

void cp_sample_free(cp_sample *sample) {
    free_batches(sample);
    for (size_t i = 0; i < sample->count; i++)
        cp_input_free(&sample->events[i].input);
    free(sample->events);
}
