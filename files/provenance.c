/* Records which job wrote a file, and tells whether two files are from the same one. */
#include "files/file.h"
#include "job/config.h"

#include <calopipe/event_file.h>

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LARGEST_CHECKSUMMED = 1 << 20, STAMP_SIZE = 64 };

typedef struct field {
    const char *name;
    size_t offset;
} field;

#define DATASET(name) \
    { "provenance/" #name, offsetof(cp_provenance, name) }
#define ATTRIBUTE(name) \
    { #name, offsetof(cp_provenance, name) }
static const field texts[] = {DATASET(job), DATASET(version), DATASET(backend), DATASET(selection), DATASET(section)};
static const field lists[] = {DATASET(inputs), DATASET(stamps)};
static const field numbers[] = {ATTRIBUTE(shard), ATTRIBUTE(shards), ATTRIBUTE(part), ATTRIBUTE(last),
                                ATTRIBUTE(events)};

static void *at(const cp_provenance *provenance, field place) {
    return (char *)provenance + place.offset;
}

const char *cp_part_name(const char *path, uint64_t part, char *name, size_t size) {
    const char *extension = cp_path_extension(path);
    snprintf(name, size, "%.*s.%06" PRIu64 "%s", (int)(extension - path), path, part, extension);
    return name;
}

static void stamp_file(const char *path, char stamp[STAMP_SIZE]) {
    struct stat status;
    stamp[0] = '\0';
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    FILE *file = status.st_size <= LARGEST_CHECKSUMMED ? fopen(path, "rbe") : NULL;
    if (!file) {
        snprintf(stamp, STAMP_SIZE, "%jd bytes, changed at %jd.%09ld", (intmax_t)status.st_size,
                 (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
        return;
    }
    uint32_t checksum = 0;
    char block[1 << 16];
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, file));)
        checksum = libdeflate_crc32(checksum, block, bytes);
    fclose(file);
    snprintf(stamp, STAMP_SIZE, "%jd bytes, CRC-32 %08" PRIx32, (intmax_t)status.st_size, checksum);
}

void *cp_stamp_inputs(cp_provenance *provenance, const char *paths, cp_error *error) {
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
    for (size_t i = 0; (inputs[i] = strtok_r(lines, "\n", &lines)); i++, stamp += STAMP_SIZE) {
        stamp_file(inputs[i], stamp);
        stamps[i] = stamp;
    }
    provenance->inputs = inputs;
    provenance->stamps = stamps;
    return inputs;
}

int cp_write_provenance(cp_draft *draft, const cp_provenance *provenance, cp_error *error) {
    for (size_t i = 0; i < CP_LENGTH(texts); i++)
        cp_write_text(draft, texts[i].name, *(const char **)at(provenance, texts[i]), error);
    for (size_t i = 0; i < CP_LENGTH(lists); i++)
        cp_write_strings(draft, lists[i].name, *(const char ***)at(provenance, lists[i]),
                         cp_count_names(provenance->inputs), error);
    for (size_t i = 0; i < CP_LENGTH(numbers); i++)
        cp_write_number_attribute(draft, "provenance", numbers[i].name, CP_U64, at(provenance, numbers[i]), error);
    return error->status;
}

int cp_read_provenance(cp_file *file, cp_provenance *provenance, cp_error *error) {
    if (!cp_file_entry(file, "provenance/job", error))
        return cp_file_fail(file, error, "there is no /provenance/job, so no calopipe job wrote this file");
    for (size_t i = 0; i < CP_LENGTH(texts); i++) {
        const char *const *text = cp_file_strings(file, texts[i].name, NULL, error);
        *(const char **)at(provenance, texts[i]) = text && *text ? *text : "";
    }
    for (size_t i = 0; i < CP_LENGTH(lists); i++)
        *(const char *const **)at(provenance, lists[i]) = cp_file_strings(file, lists[i].name, NULL, error);
    bool whole = cp_count_names(provenance->inputs) == cp_count_names(provenance->stamps);
    for (size_t i = 0; i < CP_LENGTH(numbers); i++) {
        const char *text = cp_file_attribute(file, "provenance", numbers[i].name, error);
        *(uint64_t *)at(provenance, numbers[i]) = text ? strtoull(text, NULL, 10) : 0;
        whole = whole && text;
    }
    if (!whole || provenance->shard >= provenance->shards)
        return cp_file_fail(file, error, "/provenance is incomplete or damaged");
    return error->status;
}

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

/* The same input gives the same bits, however the job is run and wherever they are stored. */
static bool changes_results(const job_section *section, const char *key) {
    if (strcmp(section->name, "job") == 0)
        return strcmp(key, "plugin_path") != 0; /* the keys that say how to run are not recorded */
    const job_setting *module = config_get(section, "module");
    return !module || !is_among(module->value, (const char *[]){"hdf5_output", "raw_output", NULL}) ||
           !is_among(key, (const char *[]){"file", "compression", "sync", NULL});
}

typedef struct comparison {
    const cp_file *file;
    const char *other_name;
    cp_error *error;
} comparison;

/* Fails unless the texts are equal. A long one is quoted from just before the difference. */
static void compare(comparison with, const char *what, const char *own, const char *other) {
    if (strcmp(own, other) == 0)
        return;
    size_t same = 0;
    while (own[same] == other[same])
        same++;
    const size_t skipped = same > 200 ? same - 100 : 0;
    const char *dots = skipped ? "..." : "";
    cp_file_fail(with.file, with.error, "%s differs: it is \"%s%.300s\" in this file, and \"%s%.300s\" in %s", what,
                 dots, own + skipped, dots, other + skipped, with.other_name);
}

static const char *value_of(const job_section *section, const char *key) {
    const job_setting *setting = config_get(section, key);
    return setting && setting->value ? setting->value : "";
}

static void compare_keys(comparison with, const job_setting *keys, const job_section *own, const job_section *other) {
    for (; keys; keys = keys->next) {
        char what[3 * MAX_NAME];
        snprintf(what, sizeof what, "the setting %s.%s", own->name, keys->key);
        if (changes_results(own, keys->key))
            compare(with, what, value_of(own, keys->key), value_of(other, keys->key));
    }
}

static void compare_jobs(comparison with, const char *own_text, const char *other_text) {
    job_config *own = NULL, *other = NULL;
    if (!with.error->status && !config_parse(with.file->path, own_text, strlen(own_text), &own, with.error) &&
        !config_parse(with.other_name, other_text, strlen(other_text), &other, with.error))
        for (const job_section *a = own->sections, *b = other->sections; a || b; a = a->next, b = b->next) {
            compare(with, "a section of the job", a ? a->name : "", b ? b->name : "");
            if (!a || !b || with.error->status)
                break;
            compare_keys(with, a->settings, a, b);
            compare_keys(with, b->settings, a, b);
        }
    config_free(own);
    config_free(other);
}

int cp_check_same_job(const cp_file *file, const cp_provenance *own, const cp_provenance *other, const char *other_name,
                      cp_error *error) {
    if (error->status)
        return error->status;
    const comparison with = {file, other_name, error};
    compare(with, "the release of calopipe", own->version, other->version);
    compare_jobs(with, own->job, other->job);
    compare(with, "the section that writes it", own->section, other->section);
    compare(with, "the choice of events", own->selection, other->selection);
    for (size_t i = 0; !error->status && (own->inputs[i] || other->inputs[i]); i++) {
        char what[sizeof error->text];
        compare(with, "an input", own->inputs[i] ? own->inputs[i] : "", other->inputs[i] ? other->inputs[i] : "");
        if (!own->inputs[i] || !other->inputs[i])
            break;
        snprintf(what, sizeof what, "the input %s", own->inputs[i]);
        compare(with, what, own->stamps[i], other->stamps[i]);
    }
    if (own->shards != other->shards)
        return cp_file_fail(file, error, "it is one of %" PRIu64 " shards, and %s is one of %" PRIu64, own->shards,
                            other_name, other->shards);
    return error->status;
}
