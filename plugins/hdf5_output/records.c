/* What a part holds beside its events: provenance, results and the list of skipped events. */
#include "output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *job_info(cp_context *context, const char *key) {
    const char *text = cp_job_info(context, key);
    return text ? text : "";
}

int describe_job(output_state *output, cp_context *context) {
    cp_provenance *provenance = &output->provenance;
    *provenance = (cp_provenance){job_info(context, "job"), job_info(context, "version"), job_info(context, "backend"),
                                  .selection = job_info(context, "selection"), .section = cp_section(context)};
    char *slash;
    provenance->shard = strtoull(job_info(context, "shard"), &slash, 10);
    provenance->shards = *slash ? strtoull(slash + 1, NULL, 10) : 1;
    cp_error error = {0};
    output->stamps = cp_stamp_inputs(provenance, job_info(context, "inputs"), &error);
    return error.status ? cp_fail(context, "%s", error.text) : CP_OK;
}

static uint64_t result_length(const cp_result *result) {
    uint64_t length = 1;
    for (uint32_t i = 0; i < result->rank; i++)
        length *= result->shape[i];
    return length;
}

int reserve_results(output_state *output, cp_context *context) {
    uint32_t count = 0;
    while (cp_get_result(context, count))
        count++;
    if (!count && !output->collections.count)
        cp_warn(context,
                "writes only the events' numbers, as the key \"collections\" is empty and the job has no histograms");
    if (!(output->written_counts = cp_alloc(context, count + 1, sizeof *output->written_counts)))
        return CP_ERROR;
    for (uint32_t i = 0; i < count; i++)
        if (!(output->written_counts[i] = cp_alloc(context, result_length(cp_get_result(context, i)), sizeof(int64_t))))
            return CP_ERROR;
    return CP_OK;
}

void set_results_aside(const output_state *output, cp_context *context) {
    const cp_result *result;
    for (uint32_t i = 0; (result = cp_get_result(context, i)); i++)
        memcpy(output->written_counts[i], result->counts, result_length(result) * sizeof(int64_t));
}

static void write_results(const output_state *output, cp_context *context, cp_error *error) {
    const cp_result *result;
    for (uint32_t i = 0; (result = cp_get_result(context, i)); i++) {
        int64_t *added = output->written_counts[i];
        for (uint64_t k = 0; k < result_length(result); k++)
            added[k] = (int64_t)((uint64_t)result->counts[k] - (uint64_t)added[k]);
        char name[1024];
        snprintf(name, sizeof name, "results/%s", result->name);
        cp_write_array(output->draft, name, CP_I64, result->rank, result->shape, "", added, error);
        cp_write_number_attribute(output->draft, name, "scale", CP_F64, &result->scale, error);
        for (const char *const *pair = result->attributes; pair && *pair; pair += 2)
            cp_write_attribute(output->draft, name, pair[0], pair[1], error);
    }
    set_results_aside(output, context);
}

void write_skipped(output_state *output, cp_event event, const char *reason, cp_error *error) {
    skipped_events *skipped = &output->skipped;
    if (!skipped->count) {
        skipped->position = cp_write_list(output->draft, "skipped", "position", CP_U64, error);
        skipped->run = cp_write_list(output->draft, "skipped", "run", CP_U32, error);
        skipped->number = cp_write_list(output->draft, "skipped", "event", CP_U64, error);
    }
    const uint64_t position = cp_event_position(event), number = cp_event_number(event);
    const uint32_t run = cp_event_run(event);
    cp_write_rows(skipped->position, &position, 1, error);
    cp_write_rows(skipped->run, &run, 1, error);
    cp_write_rows(skipped->number, &number, 1, error);
    char **reasons = reallocarray(skipped->reasons, skipped->count + 1, sizeof *reasons);
    if (reasons)
        skipped->reasons = reasons;
    if (!reasons || !(reasons[skipped->count++] = strdup(reason)))
        cp_error_set(error, CP_ERROR, "there is not enough memory to list the skipped events");
}

void free_skipped(skipped_events *skipped) {
    while (skipped->count)
        free(skipped->reasons[--skipped->count]);
    free(skipped->reasons);
    skipped->reasons = NULL;
}

static const char *geometry_hash(const output_state *output, cp_context *context) {
    const cp_geometry *geometry = cp_has_geometry(context) ? cp_get_geometry(context) : NULL;
    if (geometry)
        return geometry->hash;
    return output->tables ? cp_get_attribute(context, output->tables->table, "geometry_hash") : NULL;
}

void write_records(output_state *output, cp_context *context, cp_error *error) {
    const char *hash = geometry_hash(output, context);
    if (hash)
        cp_write_attribute(output->draft, "", "geometry_hash", hash, error);
    output->provenance.backend = job_info(context, "backend");
    cp_write_provenance(output->draft, &output->provenance, error);
    write_results(output, context, error);
    if (output->skipped.count)
        cp_write_strings(output->draft, "skipped/reason", (const char **)output->skipped.reasons, output->skipped.count,
                         error);
    free_skipped(&output->skipped);
}
