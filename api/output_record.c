/* Makes the provenance of a piece, and turns it into text and back. */
#include "api/output.h"

#include "files/provenance.h"

#include <calopipe/calopipe.h>

#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_WHOLE = 1 << 20,       /* of a file of events, of which a shard needs only some */
    LARGEST_WHOLE_OTHER = 1 << 28, /* of the others, which every shard reads anyway */
    END_BYTES = 64 << 10,          /* a larger file is sampled at both ends */
    SAMPLES = 32,
    SAMPLE_BYTES = 4 << 10, /* and evenly between them */
    STAMP_SIZE = 64,
    LONGEST_REPEATED = 2048 /* bytes of a list of inputs that every piece records */
};

static uint32_t add_to_checksum(uint32_t checksum, int descriptor, uint64_t offset, uint64_t bytes) {
    char block[END_BYTES];
    for (ssize_t got; bytes && (got = pread(descriptor, block, cp_least(bytes, sizeof block), (off_t)offset)) > 0;
         offset += (uint64_t)got, bytes -= (uint64_t)got)
        checksum = libdeflate_crc32(checksum, block, (size_t)got);
    return checksum;
}

/* Leaves the stamp empty for a pipe, which must not even be opened: its writer would notice. */
static void stamp_file(const char *path, uint64_t largest_whole, char stamp[STAMP_SIZE]) {
    struct stat status;
    const bool regular = strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    const int descriptor = regular ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    const uint64_t size = (uint64_t)status.st_size;
    const bool whole = size <= largest_whole;
    uint32_t checksum = add_to_checksum(0, descriptor, 0, whole ? size : END_BYTES);
    for (uint64_t i = 1; !whole && i <= SAMPLES; i++)
        checksum = add_to_checksum(checksum, descriptor, size / (SAMPLES + 1) * i, SAMPLE_BYTES);
    if (!whole)
        checksum = add_to_checksum(checksum, descriptor, size - END_BYTES, END_BYTES);
    close(descriptor);
    snprintf(stamp, STAMP_SIZE, "%" PRIu64 " bytes, CRC-32 %08" PRIx32 "%s", size, checksum,
             whole ? "" : " of samples");
}

/* `event_files` is the run of lines in `paths` that names the files of events. */
static void *stamp_inputs(cp_provenance *provenance, const char *paths, const char *event_files, cp_error *error) {
    size_t most = 2;
    for (const char *c = paths; *c; c++)
        most += *c == '\n';
    const char **inputs = calloc(1, most * (2 * sizeof *inputs + STAMP_SIZE) + strlen(paths) + 1);
    if (!inputs) {
        cp_error_set(error, CP_ERROR, "there is not enough memory to list the job's inputs");
        return NULL;
    }
    const char **stamps = inputs + most;
    char *stamp = (char *)(stamps + most), *lines = memcpy(stamp + most * STAMP_SIZE, paths, strlen(paths) + 1);
    const char *first = strstr(lines, event_files), *end = first ? first + strlen(event_files) : NULL;
    for (size_t i = 0; (inputs[i] = strtok_r(lines, "\n", &lines)); i++, stamp += STAMP_SIZE) {
        const bool events = first && inputs[i] >= first && inputs[i] < end;
        stamp_file(inputs[i], events ? LARGEST_WHOLE : LARGEST_WHOLE_OTHER, stamp);
        stamps[i] = stamp;
    }
    provenance->inputs = inputs;
    provenance->stamps = stamps;
    return inputs;
}

void *cp_stamp_inputs(cp_provenance *provenance, const char *paths, cp_error *error) {
    return stamp_inputs(provenance, paths, paths, error);
}

/* Where the facts of a job come from: one of the two is NULL. */
typedef struct facts {
    cp_context *context;
    cp_job *job;
} facts;

static const char *fact(facts from, const char *key) {
    const char *text = from.job ? cp_job_fact(from.job, key) : cp_job_info(from.context, key);
    return text ? text : "";
}

static int describe(facts from, const char *section, cp_host_pool *pool, cp_provenance *provenance, cp_error *error) {
    cp_provenance made = {.job = fact(from, "job"),
                          .version = fact(from, "version"),
                          .selection = fact(from, "selection"),
                          .section = section,
                          .settings = fact(from, "settings"),
                          .writer = fact(from, "writer")};
    char *slash;
    made.shard = strtoull(fact(from, "shard"), &slash, 10);
    made.shards = strtoull(slash + 1, NULL, 10);
    const char *paths = cp_pool_print(pool, error, "%s\n%s", fact(from, "inputs"), fact(from, "plugins"));
    void *stamps = paths ? stamp_inputs(&made, paths, fact(from, "event_files"), error) : NULL;
    if (!stamps)
        return error->status;
    uint64_t contents = 0;
    for (const char *const *stamp = made.stamps; *stamp; stamp++)
        contents = cp_digest(contents, *stamp, strlen(*stamp));
    made.contents = cp_pool_print(pool, error, "%016" PRIx64, contents);
    cp_parse_provenance(cp_print_provenance(&made, pool, error), pool, provenance, error); /* copies it to the pool */
    free(stamps);
    return error->status;
}

int describe_job(cp_context *context, cp_host_pool *pool, cp_provenance *provenance, cp_error *error) {
    return describe((facts){.context = context}, cp_section(context), pool, provenance, error);
}

int cp_job_provenance(cp_job *job, const char *section, cp_host_pool *pool, cp_provenance *provenance,
                      cp_error *error) {
    if (!cp_job_fact(job, "shard"))
        return cp_error_set(error, CP_ERROR, "cp_job_provenance needs a job that is checked or started");
    return describe((facts){.job = job}, section, pool, provenance, error);
}

bool reads_a_pipe(const cp_provenance *provenance) {
    const char *const *stamp = provenance->stamps;
    while (*stamp && **stamp)
        stamp++;
    return *stamp;
}

cp_provenance stored_provenance(cp_provenance whole, cp_host_pool *pool, cp_error *error) {
    static const char *const none[] = {NULL};
    static const char elsewhere[] = "\"<listed in the first part of the first shard>\"";
    size_t bytes = 0;
    for (const char *const *input = whole.inputs; *input && bytes <= LONGEST_REPEATED; input++)
        bytes += strlen(*input);
    char *job = (whole.shard || whole.part) && bytes > LONGEST_REPEATED
                    ? cp_pool_alloc(pool, strlen(whole.job) + 1, 1, error)
                    : NULL;
    if (!job)
        return whole;
    char *end = job;
    for (const char *line = whole.job, *next; *line; line = next) {
        next = strchrnul(line + 1, '\n');
        const char *equals = memmem(line, (size_t)(next - line), " = ", 3), *value = equals ? equals + 3 : next;
        const bool paths = next - value > LONGEST_REPEATED && value[*value == '"'] == '/';
        end = mempcpy(end, line, (size_t)((paths ? value : next) - line));
        if (paths)
            end = stpcpy(end, elsewhere);
    }
    whole.job = job;
    whole.inputs = whole.stamps = none;
    return whole;
}

stream_digests read_stream_digests(const cp_provenance *provenance) {
    char *rest = (char *)(provenance->stream ? provenance->stream : "");
    const uint64_t origin = strtoull(rest, &rest, 16), before = strtoull(rest, &rest, 16);
    return (stream_digests){origin, before, strtoull(rest, NULL, 16)};
}

const char *print_stream_digests(stream_digests digests, cp_host_pool *pool, cp_error *error) {
    return cp_pool_print(pool, error, "%016" PRIx64 " %016" PRIx64 " %016" PRIx64, digests.origin, digests.before,
                         digests.after);
}

/* Each line of a value gets a line "NAME LINE". */
static void print_lines(FILE *out, const char *name, const char *text) {
    for (const char *end; text; text = *end ? end + 1 : NULL) {
        end = strchrnul(text, '\n');
        fprintf(out, "%s %.*s\n", name, (int)(end - text), text);
    }
}

const char *cp_print_provenance(const cp_provenance *provenance, cp_host_pool *pool, cp_error *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = error->status ? NULL : open_memstream(&text, &length);
    for (const provenance_field *field = provenance_fields; out && field->name; field++) {
        const void *value = (const char *)provenance + field->offset;
        if (field->kind == FIELD_NUMBER)
            fprintf(out, "%s %" PRIu64 "\n", field->name, *(const uint64_t *)value);
        else if (field->kind == FIELD_LIST)
            for (const char *const *item = *(const char *const *const *)value; item && *item; item++)
                print_lines(out, field->name, *item);
        else
            print_lines(out, field->name, *(const char *const *)value);
    }
    if (!out || fclose(out) != 0)
        cp_error_set(error, CP_ERROR, "there is not enough memory for the provenance");
    const char *kept = error->status ? NULL : cp_pool_copy(pool, text, length + 1, error);
    free(text);
    return kept;
}

/* The values of the lines "NAME VALUE", each with its newline. */
static char *gather_lines(const char *text, const char *name, cp_host_pool *pool, size_t *count, cp_error *error) {
    const size_t skip = strlen(name) + 1;
    char *values = cp_pool_alloc(pool, strlen(text) + 2, 1, error), *to = values;
    for (const char *end; values && *text; text = end + (*end != '\0')) {
        end = strchrnul(text, '\n');
        if (strncmp(text, name, skip - 1) == 0 && text[skip - 1] == ' ') {
            to = mempcpy(to, text + skip, (size_t)(end - text) - skip);
            *to++ = '\n';
            ++*count;
        }
    }
    return values;
}

int cp_parse_provenance(const char *text, cp_host_pool *pool, cp_provenance *provenance, cp_error *error) {
    for (const provenance_field *field = provenance_fields; field->name && !error->status; field++) {
        void *value = (char *)provenance + field->offset;
        size_t count = 0;
        char *lines = gather_lines(text, field->name, pool, &count, error);
        if (!lines)
            break;
        lines[strlen(lines) - (count > 0)] = '\0';
        if (field->kind == FIELD_NUMBER) {
            *(uint64_t *)value = strtoull(lines, NULL, 10);
        } else if (field->kind == FIELD_LIST) {
            const char **items = *(const char ***)value = cp_pool_alloc(pool, count + 1, sizeof *items, error);
            for (size_t i = 0; items && i < count; i++)
                items[i] = strsep(&lines, "\n");
        } else {
            *(const char **)value = lines;
        }
    }
    if (!error->status && !is_sound_provenance(provenance))
        cp_error_set(error, CP_ERROR, "the provenance is incomplete or damaged");
    return error->status;
}
