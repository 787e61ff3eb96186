/* A consumer that writes event files. */
#include "output.h"

#include <stdlib.h>
#include <string.h>

static const cp_param params[] = {
    CP_PATH(output_state, file, NULL, "the file to write; it gets this name only when it is complete"),
    CP_WORDS(output_state, collections, "",
             "the collections to write, each with its members and the columns added to it"),
    CP_WORDS(output_state, columns, "",
             "writes only these columns, each a COLUMN of the main tables or TABLE.COLUMN; a table with none here "
             "keeps all"),
    CP_BOOL(output_state, members, "true", "whether to write the tables NAME_members"),
    CP_INT(output_state, compression, "0", "", 0, 9, "the gzip level, or 0 for none"),
    CP_INT(output_state, events_per_file, "0", "", 0, 1e15,
           "starts a new part, NAME.000000.h5 and so on, after this many of the job's events; 0 for one file"),
    CP_BOOL(output_state, sync, "true",
            "whether a file is on the disk before it gets its name, so that it outlasts a power cut"),
    CP_PARAMS_END};

static const cp_port ports[] = {CP_PORT(output_state, filter, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "filter", "", NULL,
                                        cp_filter, "writes only the events that pass this filter"),
                                CP_PORTS_END};

static int report(cp_context *context, const cp_error *error) {
    return error->status ? cp_fail(context, "%s", error->text) : CP_OK;
}

static int configure(void *state, cp_context *context) {
    output_state *output = state;
    if (output->file[0] != '/')
        return cp_fail_key(context, "file", "needs the name of a file; HDF5 cannot be written to a stream");
    if (output->file[strlen(output->file) - 1] == '/')
        return cp_fail_key(context, "file", "needs the name of a file, but %s is a folder's", output->file);
    if (cp_refuse_overwriting(context, "file", output->file))
        return CP_BAD_JOB;
    if (output->events_per_file)
        cp_align_batches(context, (uint64_t)output->events_per_file);
    return choose_tables(output, context);
}

static void start_part(output_state *output, cp_context *context, cp_error *error) {
    const char *threads = cp_job_info(context, "threads");
    const cp_draft_options options = {(uint32_t)output->compression, threads ? (uint32_t)strtoul(threads, NULL, 10) : 0,
                                      !output->sync};
    output->draft = cp_draft_open(part_name(output, context, output->provenance.part), "events", &options, error);
    output->provenance.events = 0;
    start_rows(output, error);
}

static void end_part(output_state *output, cp_context *context, bool last, cp_error *error) {
    output->provenance.last = last;
    end_rows(output, context, error);
    write_records(output, context, error);
    if (cp_draft_commit(output->draft, error) == CP_OK)
        cp_report_output(context, part_name(output, context, output->provenance.part));
    output->draft = NULL;
    output->provenance.part++;
}

static int setup(void *state, cp_context *context) {
    output_state *output = state;
    const bool resume = cp_job_info(context, "resume") != NULL;
    if (describe_job(output, context) || reserve_results(output, context) || claim_name(output, context, resume))
        return CP_ERROR;
    if (resume)
        cp_resume_after(context, output->resumed);
    cp_error error = {0};
    if (!output->provenance.last)
        start_part(output, context, &error);
    return report(context, &error);
}

static int consume(void *state, cp_context *context, CP_UNUSED void *packed) {
    output_state *output = state;
    const uint64_t done = cp_events_before(context) + cp_batch_events(context);
    if (done <= output->resumed) { /* another output was further behind */
        set_results_aside(output, context);
        return CP_OK;
    }
    if (!output->draft)
        return cp_fail(context, "%s: the input has more events than when its last part was written", output->file);
    cp_error error = {0};
    write_rows(output, context, &error);
    output->provenance.events += cp_batch_events(context);
    if (output->provenance.events == (uint64_t)output->events_per_file) {
        const char *total = cp_job_info(context, "events");
        const bool last = total && done == strtoull(total, NULL, 10);
        end_part(output, context, last, &error);
        if (!last)
            start_part(output, context, &error);
    }
    return report(context, &error);
}

static int finish(void *state, cp_context *context, bool complete) {
    output_state *output = state;
    cp_error error = {0};
    if (complete && output->draft)
        end_part(output, context, true, &error);
    cp_draft_discard(output->draft);
    free_skipped(&output->skipped);
    free(output->stamps);
    release_name(output);
    return report(context, &error);
}

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "hdf5_output",
    .help =
        "Writes collections to an event file, with the job's histograms, its skipped events and its resolved settings.",
    .state_size = sizeof(output_state),
    .params = params,
    .ports = ports,
    .configure = configure,
    .setup = setup,
    .consume = consume,
    .finish = finish,
    .writes = "file",
    .neutral = "compression sync"};
