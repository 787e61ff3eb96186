/* An output: writes a line for each cluster. The text is made on many threads, and written on one, in order. */
#include <calopipe/clusters.h>
#include <calopipe/partial.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_LINE = 128 };

typedef struct text_output {
    const char *file;
    cp_table clusters;
    cp_partial partial; /* the file gets its name only when it is complete */
    cp_lock lock;
} text_output;

static const cp_param params[] = {CP_PATH(text_output, file, NULL, "The text file to write."), CP_PARAMS_END};
static const cp_port ports[] = {CP_INPUT(text_output, clusters, cp_clusters, "The clusters to write."), CP_PORTS_END};

static int report(cp_context *context, const cp_error *error) {
    return error->status ? cp_fail(context, "%s", error->text) : (int)CP_OK;
}

/* An earlier output of the same shard, which may be replaced, shows in its first line. */
static const char *objection_to(const char *path, const char *header) {
    char line[LONGEST_LINE];
    FILE *file = fopen(path, "re");
    const bool own = file && fgets(line, sizeof line, file) && strcmp(line, header) == 0;
    if (file)
        fclose(file);
    return own ? NULL : "it is no earlier output of this shard";
}

static int setup(void *state, cp_context *context) {
    text_output *self = (text_output *)state;
    cp_error error = {CP_OK, ""};
    char header[LONGEST_LINE];
    snprintf(header, sizeof header, "# event energy[MeV] eta phi[rad]; shard %s\n", cp_job_info(context, "shard"));
    if (!cp_job_info(context, "force") && cp_check_replacing(self->file, objection_to(self->file, header), &error))
        return cp_fail_key(context, "file", "%s", error.text);
    if (!cp_lock_output(&self->lock, self->file, &error) && !cp_partial_open(&self->partial, self->file, &error) &&
        dprintf(self->partial.descriptor, "%s", header) < 0)
        cp_partial_fail(&self->partial, errno, &error);
    return report(context, &error);
}

/* Memory from cp_alloc lasts until this batch's `consume` has returned. */
static int pack(const void *state, cp_context *context, void **packed) {
    const text_output *self = (const text_output *)state;
    size_t lines = 1;
    for (uint32_t index = 0; index < cp_batch_events(context); index++)
        lines += cp_rows(cp_host_event(context, index), self->clusters);
    char *text = (char *)(*packed = cp_alloc(context, lines, LONGEST_LINE));
    for (uint32_t index = 0; text && index < cp_batch_events(context); index++) {
        const cp_event event = cp_host_event(context, index);
        const cp_clusters_const clusters = cp_clusters_read(event, self->clusters);
        for (uint32_t i = 0; i < clusters.rows; i++)
            text += snprintf(text, LONGEST_LINE, "%llu %.9g %.9g %.9g\n", (unsigned long long)cp_event_number(event),
                             (double)clusters.energy[i], (double)clusters.eta[i], (double)clusters.phi[i]);
    }
    return CP_OK;
}

static int consume(void *state, cp_context *context, void *packed) {
    const text_output *self = (const text_output *)state;
    cp_error error = {CP_OK, ""};
    if (dprintf(self->partial.descriptor, "%s", (const char *)packed) < 0)
        cp_partial_fail(&self->partial, errno, &error);
    return report(context, &error);
}

static int finish(void *state, cp_context *context, bool complete) {
    text_output *self = (text_output *)state;
    cp_error error = {complete ? CP_OK : CP_ERROR, ""};
    if (cp_partial_close(&self->partial, true, &error) == CP_OK)
        cp_report_output(context, self->file);
    cp_unlock_output(&self->lock);
    return complete ? report(context, &error) : (int)CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "text_output",
             .help = "Writes each cluster's event, energy, eta and phi as a line of text.",
             .state_size = sizeof(text_output),
             .params = params,
             .ports = ports,
             .setup = setup,
             .pack = pack,
             .consume = consume,
             .finish = finish,
             .writes = "file"};
