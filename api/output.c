/* The callbacks of an output module: they cut the job's events into pieces, and hand those to the format. */
#include "api/output.h"
#include "engine/context.h"

#include <calopipe/real_sum.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int report(cp_context *context, const cp_error *error) {
    if (error->status == CP_BAD_JOB)
        return cp_fail_key(context, "file", "%s", error->text);
    return error->status ? cp_fail(context, "%s", error->text) : CP_OK;
}

int cp_output_configure(void *state, cp_context *context, const cp_format *format) {
    cp_output *output = state;
    if (output->file[0] != '/')
        return cp_fail_key(context, "file", "needs the name of a file; this format cannot be written to a stream");
    if (output->file[strlen(output->file) - 1] == '/')
        return cp_fail_key(context, "file", "needs the name of a file, but %s is a folder's", output->file);
    if (cp_refuse_overwriting(context, "file", output->file))
        return CP_BAD_JOB;
    cp_error error = {0};
    if (check_ending(context->module->plugin, output->file, &error))
        return report(context, &error);
    if (output->events_per_file)
        cp_align_batches(context, (uint64_t)output->events_per_file);
    if (!(output->service = cp_alloc(context, 1, sizeof *output->service)))
        return CP_ERROR;
    output->service->format = format;
    return choose_tables(output, context);
}

static size_t result_bytes(const cp_result *result) {
    size_t bytes = sizeof *result->counts;
    for (uint32_t i = 0; i < result->rank; i++)
        bytes *= result->shape[i];
    return bytes;
}

static int reserve_results(output_service *self, cp_context *context) {
    uint32_t count = 0;
    while (cp_get_result(context, count))
        count++;
    self->record.result_count = count;
    if (!(self->counts_before = cp_alloc(context, count + 1, sizeof *self->counts_before)))
        return CP_ERROR;
    for (uint32_t i = 0; i < count; i++)
        if (!(self->counts_before[i] = cp_alloc(context, result_bytes(cp_get_result(context, i)), 1)))
            return CP_ERROR;
    return CP_OK;
}

static void subtract_counts(const cp_result *result, const int64_t *before, int64_t *gain) {
    const size_t bytes = result_bytes(result);
    const bool real = cp_has_real_sums(result->attributes);
    memcpy(gain, result->counts, bytes);
    for (size_t k = 0; real && k < bytes / sizeof(cp_real_sum); k++)
        cp_real_join((cp_real_sum *)gain + k, (const cp_real_sum *)before + k, -1);
    for (size_t k = 0; !real && k < bytes / sizeof *gain; k++)
        gain[k] = (int64_t)((uint64_t)gain[k] - (uint64_t)before[k]);
}

/* What the results have gained since the last call, in the piece's pool. */
static const cp_result *take_results(output_service *self, cp_context *context, cp_error *error) {
    cp_result *gains = cp_pool_alloc(&self->piece_pool, self->record.result_count, sizeof *gains, error);
    for (uint32_t i = 0; i < self->record.result_count && !error->status; i++) {
        const cp_result *result = cp_get_result(context, i);
        const size_t bytes = result_bytes(result);
        int64_t *gain = cp_pool_alloc(&self->piece_pool, bytes, 1, error);
        if (gain)
            subtract_counts(result, self->counts_before[i], gain);
        memcpy(self->counts_before[i], result->counts, bytes);
        gains[i] = *result;
        gains[i].counts = gain;
        if (self->is_stream && gain)
            self->stream.after = cp_digest(self->stream.after, gain, bytes);
    }
    return gains;
}

static void find_hashes(const cp_output *output, cp_context *context) {
    cp_output_record *record = &output->service->record;
    const cp_geometry *geometry = cp_has_geometry(context) ? cp_get_geometry(context) : NULL;
    char *positions = geometry ? cp_alloc(context, CP_HASH_SIZE, 1) : NULL;
    if (positions) {
        cp_positions_hash(geometry, positions);
        record->geometry_hash = geometry->hash;
        record->positions_hash = positions;
    } else if (output->table_count) {
        record->geometry_hash = cp_get_attribute(context, output->tables->table, "geometry_hash");
        record->positions_hash = cp_get_attribute(context, output->tables->table, "positions_hash");
    }
}

static void open_piece(cp_output *output, cp_context *context, cp_error *error) {
    output_service *self = output->service;
    cp_pool_free(&self->path_pool);
    const char *path = piece_name(output, self->whole.part, &self->path_pool, error);
    self->whole.events = self->whole.skipped = 0;
    if (!self->force)
        cp_check_replacing_piece(self->format, path, &self->whole, error);
    if (cp_partial_open(&self->file, path, error) == CP_OK)
        self->format->open(output, context, &self->file, error);
}

/* After a piece that was written, or that a stream was compared with. */
static void leave_piece(output_service *self, uint64_t part) {
    if (part == 0)
        self->stream.origin = self->stream.after;
    self->stream.before = self->stream.after;
    self->record.provenance = (cp_provenance){0};
    self->record.results = NULL;
    cp_pool_free(&self->piece_pool);
}

static void complete_record(output_service *self, cp_context *context, cp_error *error) {
    self->events += self->whole.events;
    self->skipped += self->whole.skipped;
    if (self->whole.last && self->whole.shards == 1 && self->events && self->skipped == self->events)
        cp_error_set(error, CP_ERROR, "%s: job.on_error left out all %" PRIu64 " events, so there is nothing to write",
                     self->file.path, self->events);
    self->record.results = take_results(self, context, error);
    self->record.skipped = self->skipped_events;
    const char *start = cp_job_info(context, "stream");
    if (self->whole.shards > 1)
        self->stream.origin = start ? strtoull(start, NULL, 16) : 0;
    else if (self->whole.part == 0)
        self->stream.origin = self->stream.after;
    self->whole.backend = cp_job_info(context, "backend");
    self->record.provenance = stored_provenance(self->whole, &self->piece_pool, error);
    if (self->is_stream)
        self->record.provenance.stream = print_stream_digests(self->stream, &self->piece_pool, error);
    self->record.provenance.identity = cp_pool_print(&self->piece_pool, error, "%016" PRIx64,
                                                     identify_output(self->file.path, &self->record.provenance));
}

/* Names the piece, or removes it if `error` holds a failure. */
static void close_piece(cp_output *output, cp_context *context, bool last, cp_error *error) {
    output_service *self = output->service;
    self->whole.last = last;
    if (!error->status)
        complete_record(self, context, error);
    self->format->close(output, context, &self->record, error);
    if (!self->force) /* a lock may not reach other machines, so a file may have come meanwhile */
        cp_check_replacing_piece(self->format, self->file.path, &self->whole, error);
    if (cp_partial_close(&self->file, output->sync, error) == CP_OK)
        cp_report_output(context, self->file.path);
    leave_piece(self, self->whole.part++);
}

int cp_output_setup(void *state, cp_context *context) {
    cp_output *output = state;
    output_service *self = output->service;
    self->force = cp_job_info(context, "force") != NULL;
    self->resume = cp_job_info(context, "resume") != NULL;
    if (reserve_results(self, context))
        return CP_ERROR;
    if (!output->collections.count && !output->columns.count && !self->record.result_count &&
        !cp_present(output->filter))
        return cp_fail_key(context, "collections",
                           "has nothing to write, as \"collections\" is empty and the job has no histograms; name a "
                           "collection, or set enabled = false");
    find_hashes(output, context);
    cp_error error = {0};
    if (describe_job(context, &self->pool, &self->whole, &error) || cp_lock_output(&self->lock, output->file, &error))
        return report(context, &error);
    self->is_stream = !cp_job_info(context, "events") || reads_a_pipe(&self->whole);
    if (survey_pieces(output, context))
        return CP_ERROR;
    if (self->resume) /* a stream is run from its start again, to see that it is the same one */
        cp_resume_after(context, self->is_stream ? 0 : self->events);
    if (!self->whole.last)
        open_piece(output, context, &error);
    return report(context, &error);
}

static uint64_t digest_event(const cp_output *output, cp_event event, bool written, uint64_t digest) {
    const uint64_t identity[] = {cp_event_run(event), cp_event_number(event), written};
    digest = cp_digest(digest, identity, sizeof identity);
    for (const cp_output_table *table = output->tables; written && table < output->tables + output->table_count;
         table++)
        for (uint32_t i = 0; i < table->schema->count; i++) {
            const cp_column *column = &table->schema->columns[i];
            const void *data = table->chosen[i] ? cp_column_data(event, table->table, i) : NULL;
            const size_t rows = column->flags & CP_SCALAR ? 1 : cp_rows(event, table->table);
            digest = cp_digest(digest, data, data ? rows * column->width * cp_type_size(column->type) : 0);
        }
    return digest;
}

static void note_skipped(output_service *self, cp_event event, const char *reason, cp_error *error) {
    if (!cp_make_room(&self->skipped_events, &self->skipped_room, self->whole.skipped, sizeof(cp_skipped_event), error))
        self->skipped_events[self->whole.skipped++] =
            (cp_skipped_event){cp_event_position(event), cp_event_number(event), cp_event_run(event),
                               cp_pool_print(&self->piece_pool, error, "%s", reason)};
}

/* Adds the batch to a stream's digest, and if `writing` to the current piece. */
static void take_batch(cp_output *output, cp_context *context, bool writing, cp_error *error) {
    output_service *self = output->service;
    cp_event *events = cp_temporary(context, cp_batch_events(context), sizeof *events);
    uint32_t count = 0;
    for (uint32_t i = 0; events && i < cp_batch_events(context); i++) {
        const cp_event event = cp_host_event(context, i);
        const char *reason = cp_skip_reason(context, i);
        const bool chosen = !reason && cp_passes(event, output->filter);
        if (reason && writing)
            note_skipped(self, event, reason, error);
        if (chosen)
            events[count++] = event;
        if (self->is_stream)
            self->stream.after = digest_event(output, event, chosen, self->stream.after);
    }
    if (writing && !error->status)
        self->format->append(output, context, events, count, error);
}

static void refuse_stream(const cp_output *output, cp_error *error) {
    output_service *self = output->service;
    const uint64_t part = cp_least(self->replayed, self->kept_count - 1);
    cp_error_set(error, CP_ERROR,
                 "cannot resume from %s: it was written from another stream; send that one from its start, or choose "
                 "another output",
                 piece_name(output, part, &self->pool, error));
}

/* The batch is in the parts of an earlier run: this is a stream, or another output was further behind. */
static void pass_over_batch(cp_output *output, cp_context *context, uint64_t done, cp_error *error) {
    output_service *self = output->service;
    if (!self->is_stream) {
        if (done == self->events)
            take_results(self, context, error);
        return;
    }
    take_batch(output, context, false, error);
    while (self->replayed < self->kept_count && self->kept[self->replayed].end <= done && !error->status) {
        const kept_part *part = &self->kept[self->replayed];
        take_results(self, context, error);
        if (part->end != done || part->digest != self->stream.after)
            refuse_stream(output, error);
        leave_piece(self, self->replayed++);
    }
}

int cp_output_consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    cp_output *output = state;
    output_service *self = output->service;
    const uint64_t done = cp_events_before(context) + cp_batch_events(context);
    cp_error error = {0};
    if (done <= self->events) {
        pass_over_batch(output, context, done, &error);
        return report(context, &error);
    }
    if (!self->file.temporary)
        return cp_fail(context, "%s: the input has more events than when its last part was written", output->file);
    take_batch(output, context, true, &error);
    self->whole.events += cp_batch_events(context);
    if (self->whole.events == (uint64_t)output->events_per_file) {
        const char *total = cp_job_info(context, "events");
        const bool last = total && done == strtoull(total, NULL, 10);
        close_piece(output, context, last, &error);
        if (!last && !error.status)
            open_piece(output, context, &error);
    }
    return report(context, &error);
}

int cp_output_finish(void *state, cp_context *context, bool complete) {
    cp_output *output = state;
    output_service *self = output->service;
    if (!self)
        return CP_OK;
    cp_error error = {.status = complete ? CP_OK : CP_ERROR};
    if (self->is_stream && self->replayed < self->kept_count && self->events) /* it has ended sooner */
        refuse_stream(output, &error);
    if (self->file.temporary)
        close_piece(output, context, true, &error);
    cp_unlock_output(&self->lock);
    free(self->kept);
    free(self->skipped_events);
    cp_pool_free(&self->piece_pool);
    cp_pool_free(&self->path_pool);
    cp_pool_free(&self->pool);
    return complete ? report(context, &error) : CP_OK;
}
