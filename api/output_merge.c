/* Joins the shards and parts of an output. */
#include <calopipe/output.h>

#include "files/draft.h"
#include "files/merge.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int refuse_among(const char *output, const char *const *inputs, cp_error *error) {
    for (; *inputs; inputs++)
        if (cp_same_file(*inputs, output))
            return cp_error_set(error, CP_BAD_JOB, "the output would overwrite the input %s; choose another name",
                                *inputs);
    return error->status;
}

/* Where the recorded job has the value of a key of the section that wrote the file, or NULL. */
static const char *recorded_value(const cp_provenance *made, const char *key, cp_host_pool *pool, cp_error *error) {
    const char *heading = cp_pool_print(pool, error, "\n[%s]\n", made->section);
    const char *start = cp_pool_print(pool, error, "\n%s = ", key);
    const char *section = heading && start ? strstr(made->job, heading) : NULL;
    const char *line = section ? strstr(section, start) : NULL;
    return line ? line + strlen(start) : NULL;
}

/* Makes the recorded job name the merged file in place of a piece. */
static void adopt_job(cp_provenance *made, const char *output, cp_host_pool *pool, cp_error *error) {
    char folder[4096] = "";
    const char *old = recorded_value(made, "file", pool, error);
    if (!old || (*output != '/' && !getcwd(folder, sizeof folder)))
        return;
    const char *path = cp_pool_print(pool, error, "%s%s%s", folder, *folder ? "/" : "", output);
    char *value = path ? cp_pool_alloc(pool, strlen(path) + 2, 2, error) : NULL;
    if (!value)
        return;
    const char *quote = strpbrk(path, " \t\"',;#") ? "\"" : "";
    for (char *end = value; *path; *end++ = *path++)
        if (*path == '"' || strncmp(path, "${", 2) == 0)
            *end++ = *path;
    made->job = cp_pool_print(pool, error, "%.*s%s%s%s%s", (int)(old - made->job), made->job, quote, value, quote,
                              strchrnul(old, '\n'));
}

int cp_merge(const char *output, const char *const *pieces, const cp_merge_options *options, uint64_t *events,
             cp_error *error) {
    cp_host_pool pool = {0};
    cp_provenance whole;
    const uint32_t count = cp_count_names(pieces);
    const char **inputs = cp_pool_copy(&pool, pieces, count * sizeof *pieces, error);
    refuse_among(output, pieces, error);
    cp_file *first = inputs ? cp_order_pieces(inputs, count, &whole, error) : NULL;
    if (first) {
        refuse_among(output, whole.inputs, error);
        const char *level = recorded_value(&whole, "compression", &pool, error);
        const cp_draft_options storage = {level ? (uint32_t)strtoul(level, NULL, 10) % 10 : 0, 0, false};
        adopt_job(&whole, output, &pool, error);
        cp_draft *draft = cp_draft_open(output, "events", &storage, error);
        if (draft && options->uses)
            options->uses(draft->file.temporary);
        *events = cp_join_pieces(inputs, count, draft, first, error);
        cp_write_provenance(draft, &whole, error);
        cp_draft_commit(draft, error);
    }
    cp_file_close(first);
    cp_pool_free(&pool);
    return error->status;
}
