/* Tells whether two pieces are from the same job, and names the first difference. */
#include "api/output.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A resolved job has a line "[NAME]" for each section, followed by a line "KEY = VALUE" for each of its keys. */

typedef struct span {
    const char *text; /* NULL for what is not there */
    size_t length;
} span;

static span whole_text(const char *text) {
    return (span){text, text ? strlen(text) : 0};
}

static const char *next_line(const char *line) {
    const char *end = strchrnul(line, '\n');
    return end + (*end != '\0');
}

static const char *next_section(const char *line) {
    do
        line = next_line(line);
    while (*line && *line != '[');
    return line;
}

static span name_of(const char *section) {
    return *section ? (span){section + 1, strcspn(section + 1, "]\n")} : whole_text("");
}

static bool is_same(span a, span b) {
    return a.length == b.length && (!a.length || memcmp(a.text, b.text, a.length) == 0);
}

static span key_of(const char *line) {
    return (span){line, strcspn(line, " \n")};
}

static span value_of(const char *section, span key) {
    for (const char *line = next_line(section); *line && *line != '['; line = next_line(line))
        if (is_same(key_of(line), key)) {
            const char *value = line + key.length;
            value += strncmp(value, " = ", 3) == 0 ? 3 : strspn(value, " =");
            return (span){value, strcspn(value, "\n")};
        }
    return whole_text(NULL);
}

const char *cp_recorded_setting(const cp_provenance *provenance, const char *key) {
    const char *section = provenance->job;
    while (*section && !is_same(name_of(section), whole_text(provenance->section)))
        section = next_section(section);
    return value_of(section, whole_text(key)).text;
}

bool is_from_first_release(const cp_provenance *provenance) {
    return strcmp(provenance->version, "0.2.0") == 0;
}

/* The job text of release 0.2 does not say which keys cannot change a result. These are the ones that it knew. */
static bool was_neutral(const char *section, span key) {
    const span module = value_of(section, whole_text("module"));
    if (is_same(module, whole_text("hdf5_output")) || is_same(module, whole_text("raw_output")))
        return is_same(key, whole_text("file")) || is_same(key, whole_text("compression")) ||
               is_same(key, whole_text("sync"));
    return is_same(name_of(section), whole_text("job")) && is_same(key, whole_text("plugin_path"));
}

typedef struct comparison {
    const char *path, *other_name;
    bool whole_jobs;  /* the texts are jobs, and not their settings alone */
    bool shared_keys; /* a key that only one of them has is no difference */
    cp_error *error;
} comparison;

static void compare(comparison with, const char *what, span own, span other) {
    enum { SHOWN_BEFORE = 100, SHOWN = 300 };
    if (with.error->status || is_same(own, other))
        return;
    size_t same = 0;
    while (same < cp_least(own.length, other.length) && own.text[same] == other.text[same])
        same++;
    const size_t skipped = same > 2 * SHOWN_BEFORE ? same - SHOWN_BEFORE : 0;
    const char *dots = skipped ? "..." : "";
    cp_error_set(with.error, CP_ERROR, "%s: %s differs: it is \"%s%.*s\" in this file, and \"%s%.*s\" in %s", with.path,
                 what, dots, (int)cp_least(own.length - skipped, SHOWN), own.text ? own.text + skipped : "", dots,
                 (int)cp_least(other.length - skipped, SHOWN), other.text ? other.text + skipped : "", with.other_name);
}

static void compare_text(comparison with, const char *what, const char *own, const char *other) {
    compare(with, what, whole_text(own), whole_text(other));
}

/* Compares two sections in the keys that `keys`, which is one of them, has. */
static void compare_keys(comparison with, const char *keys, const char *own, const char *other) {
    for (const char *line = next_line(keys); *line && *line != '['; line = next_line(line)) {
        const span key = key_of(line), name = name_of(own), a = value_of(own, key), b = value_of(other, key);
        if (is_same(a, b) || (with.whole_jobs && was_neutral(own, key)) || (with.shared_keys && !(a.text && b.text)))
            continue;
        char what[512];
        snprintf(what, sizeof what, "the setting %.*s.%.*s", (int)name.length, name.text, (int)key.length, key.text);
        compare(with, what, a, b);
    }
}

static void compare_settings(comparison with, const cp_provenance *own, const cp_provenance *other) {
    const char *a = with.whole_jobs ? own->job : own->settings, *b = with.whole_jobs ? other->job : other->settings;
    for (; (*a || *b) && !with.error->status; a = next_section(a), b = next_section(b)) {
        compare(with, "a section of the job", name_of(a), name_of(b));
        compare_keys(with, a, a, b);
        compare_keys(with, b, a, b);
    }
    compare_text(with, "the section that writes it", own->section, other->section);
    compare_text(with, "the choice of events", own->selection, other->selection);
}

static bool has(const char *text) {
    return text && *text;
}

static void compare_inputs(comparison with, const cp_provenance *own, const cp_provenance *other) {
    const uint32_t count = cp_count_names(own->inputs), other_count = cp_count_names(other->inputs);
    const bool digests = has(own->contents) && has(other->contents);
    if (digests && strcmp(own->contents, other->contents) == 0)
        return;
    if (count != other_count && (!digests || (count && other_count)))
        cp_error_set(with.error, CP_ERROR, "%s: it is from %u input files, and %s from %u", with.path, count,
                     with.other_name, other_count);
    for (uint32_t i = 0; count == other_count && i < count; i++) {
        char what[PATH_MAX];
        snprintf(what, sizeof what, "the input %s", own->inputs[i]);
        compare_text(with, what, own->stamps[i], other->stamps[i]);
    }
    if (digests)
        compare_text(with, "the digest of its inputs and plugins", own->contents, other->contents);
}

int check_same_job(const char *path, const cp_provenance *own, const cp_provenance *other, const char *other_name,
                   cp_error *error) {
    if (error->status)
        return error->status;
    const comparison with = {path, other_name, !has(own->settings) || !has(other->settings), false, error};
    compare_text(with, "the release of calopipe", own->version, other->version);
    compare_settings(with, own, other);
    compare_inputs(with, own, other);
    if (own->shards != other->shards)
        cp_error_set(error, CP_ERROR, "%s: it is one of %" PRIu64 " shards, and %s is one of %" PRIu64, path,
                     own->shards, other_name, other->shards);
    return error->status;
}

int cp_check_same_job(const cp_file *file, const cp_provenance *own, const cp_provenance *other, const char *other_name,
                      cp_error *error) {
    return error->status ? error->status : check_same_job(cp_file_path(file), own, other, other_name, error);
}

int check_same_settings(const char *path, const cp_provenance *old, const cp_provenance *job, cp_error *error) {
    compare_settings((comparison){path, "this job", true, true, error}, old, job);
    return error->status;
}

static uint64_t add_text(uint64_t digest, span text) {
    return cp_digest(digest, text.text, text.length);
}

uint64_t identify_output(const char *path, const cp_provenance *provenance) {
    const bool whole_job = !has(provenance->settings);
    uint64_t job = read_stream_digests(provenance).origin;
    const char *section = whole_job ? provenance->job : provenance->settings;
    for (; *section; section = next_section(section)) {
        job += add_text(0, name_of(section));
        for (const char *line = next_line(section); *line && *line != '['; line = next_line(line))
            if (!is_same(key_of(line), whole_text("events_per_file")) &&
                !(whole_job && was_neutral(section, key_of(line))))
                /* a sum, as the keys may come in any order */
                job += add_text(add_text(0, name_of(section)), (span){line, strcspn(line, "\n")});
    }
    const char *const texts[] = {provenance->version, provenance->section, provenance->selection, provenance->contents};
    for (size_t i = 0; i < CP_LENGTH(texts); i++)
        job = add_text(job, whole_text(texts[i]));
    /* Release 0.2 recorded nothing that tells one stream from another. */
    for (const char *const *stamp = provenance->stamps; is_from_first_release(provenance) && *stamp; stamp++)
        job = add_text(job, whole_text(**stamp ? *stamp : path));
    return job;
}

cp_piece_place cp_place_piece(const char *path, const cp_provenance *provenance) {
    const uint64_t job =
        has(provenance->identity) ? strtoull(provenance->identity, NULL, 16) : identify_output(path, provenance);
    return (cp_piece_place){path, job, provenance->shard, provenance->shards, provenance->part, provenance->last};
}
