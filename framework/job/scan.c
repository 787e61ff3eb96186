/* Rewrites a wired job into the job of a scan. */
#include "job/scan.h"

#include "job/text.h"

#include <string.h>

/* A section of the job as it was wired. */
typedef struct node {
    cp_config_section *section;
    uint32_t varies; /* a bit for each axis; it is copied for each combination of their values */
} node;

typedef struct rewriting {
    cp_config *config;
    const cp_scan_grid *scan;
    cp_error *error;
    node *nodes, *end;
} rewriting;

static const cp_param *find_param(const cp_module *module, const char *key) {
    for (const cp_param *param = module->params; key && param->name; param++)
        if (strcmp(param->name, key) == 0)
            return param;
    return NULL;
}

static bool is_list(const cp_config_section *section, const char *key) {
    const cp_param *param = find_param(section->module, key);
    return param && param->type == CP_PARAM_WORDS;
}

/* An output serves all points: it consumes a list of collections, or writes a file. */
static bool is_output(const cp_config_section *section) {
    bool lists = false, writes = false;
    for (const cp_link *link = section->links; link; link = link->next)
        lists |= is_list(section, link->key);
    for (const cp_param *param = section->module->params; param->name; param++)
        writes |= param->type == CP_PARAM_PATH;
    return (lists && !section->module->produce) || (writes && section->module->consume);
}

static const cp_link *find_link(const cp_config_section *section, cp_role role, const char *collection) {
    const cp_link *link = section->links;
    while (link && (link->role != role || strcmp(link->collection, collection) != 0))
        link = link->next;
    return link;
}

static node *maker_of(const rewriting *job, const char *collection) {
    for (node *at = job->nodes; at < job->end; at++)
        if (find_link(at->section, CP_ROLE_PRODUCT, collection))
            return at;
    return NULL;
}

static uint32_t varies(const rewriting *job, const char *collection) {
    const node *maker = maker_of(job, collection);
    return maker ? maker->varies : 0;
}

/* The first point at which those axes have the same values. Its copies serve this point too. */
static uint32_t first_like(const cp_scan_grid *scan, uint32_t axes, uint32_t point) {
    uint32_t first = 0;
    for (uint32_t a = scan->axis_count, stride = 1; a-- > 0; stride *= scan->axes[a].values.count)
        first += axes >> a & 1 ? point / stride % scan->axes[a].values.count * stride : 0;
    return first;
}

/* A copy comes after the sections that it shares with earlier points. If it takes all of a table's columns, it would
 * then see those that a later section adds. Returns the axes of such readers. */
static uint32_t earlier_readers(const rewriting *job, const node *adder, const char *collection) {
    uint32_t axes = 0;
    for (const node *at = job->nodes; at < adder; at++) {
        const cp_link *link = find_link(at->section, CP_ROLE_INPUT, collection);
        if (link && at->section->module->produce && find_param(at->section->module, link->key))
            axes |= at->varies;
    }
    return axes;
}

static bool mark(node *target, uint32_t axes) {
    const bool fresh = target && axes & ~target->varies;
    if (fresh)
        target->varies |= axes;
    return fresh;
}

/* What reads a varying collection varies, and so does a collection to which a varying section adds columns. What
 * reaches an output gets a copy, and so a name, at every point. */
static bool spread_marks(const rewriting *job, node *at) {
    const uint32_t all = (1u << job->scan->axis_count) - 1;
    const bool output = is_output(at->section);
    bool changed = at->varies && at->section->module->consume && mark(at, all);
    for (const cp_link *link = at->section->links; link; link = link->next) {
        const uint32_t axes = varies(job, link->collection);
        if (link->role == CP_ROLE_INPUT && axes)
            changed |= output ? mark(maker_of(job, link->collection), all) : mark(at, axes);
        if (link->role == CP_ROLE_EXTENSION)
            changed |= mark(maker_of(job, link->collection), at->varies | earlier_readers(job, at, link->collection));
    }
    return changed;
}

static int check_links(const rewriting *job, const node *at) {
    const cp_config_section *section = at->section;
    for (const cp_link *link = section->links; link; link = link->next) {
        if (!varies(job, link->collection))
            continue;
        if (section->module->claim)
            return cp_config_fail(section, NULL, job->error,
                                  "is read once for a scan, so its \"%s\" cannot get other columns at each point; "
                                  "copy it first with `select`",
                                  link->collection);
        if (is_output(section) && !is_list(section, link->key))
            return cp_config_fail(section, link->key, job->error,
                                  "serves all points of a scan, so it cannot follow \"%s\", which differs between them",
                                  link->collection);
        if (!link->key && strcmp(link->collection, section->name) != 0)
            return cp_config_fail(section, NULL, job->error, "cannot be scanned, since no key names its \"%s\"",
                                  link->collection);
    }
    return CP_OK;
}

static int find_what_varies(rewriting *job) {
    size_t count = 0;
    for (const cp_config_section *section = job->config->sections; section; section = section->next)
        count++;
    job->nodes = job->end = cp_config_alloc(job->config, count, sizeof(node), job->error);
    for (cp_config_section *section = job->config->sections->next; section && job->end; section = section->next) {
        if (!section->enabled)
            continue;
        uint32_t scanned = 0;
        for (uint32_t a = 0; a < job->scan->axis_count; a++)
            scanned |= job->scan->axes[a].section == section ? 1u << a : 0;
        if (strchr(section->name, '@'))
            return cp_config_fail(section, NULL, job->error, "is a point of a scan already");
        if (strcmp(section->name, "point") == 0)
            return cp_config_fail(section, NULL, job->error, "has the name that a scan gives its points; rename it");
        if (scanned && is_output(section))
            return cp_config_fail(section, NULL, job->error, "serves all points of a scan, so it cannot be scanned");
        *job->end++ = (node){section, scanned};
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (node *at = job->nodes; at < job->end; at++)
            changed |= spread_marks(job, at);
    }
    for (const node *at = job->nodes; at < job->end; at++)
        check_links(job, at);
    return job->error->status;
}

/* The collection that a table's name belongs to, among those that the key links to. */
static const char *collection_of(const cp_config_section *section, const char *key, const char *table) {
    const char *longest = "";
    for (const cp_link *link = section->links; link; link = link->next) {
        const size_t length = strlen(link->collection);
        if (link->key && strcmp(link->key, key) == 0 && length > strlen(longest) &&
            strncmp(table, link->collection, length) == 0 && (!table[length] || table[length] == '_'))
            longest = link->collection;
    }
    return longest;
}

/* The tables that the link's key names. One that wiring chose is now named, since the copies would make it ambiguous.
 */
static int named_tables(const rewriting *job, const cp_config_section *section, const cp_link *link,
                        const char **single, cp_words *tables) {
    const cp_param *param = find_param(section->module, link->key);
    const cp_setting fallback = {.key = link->key, .value = param && param->fallback ? param->fallback : ""};
    const cp_setting *setting = cp_config_get(section, link->key);
    if (is_list(section, link->key))
        return cp_split_names(job->config, section, setting ? setting : &fallback, tables, job->error);
    const char *text = cp_unquote(job->config, setting ? setting->value : fallback.value, job->error);
    *single = text && *text ? text : link->collection;
    *tables = (cp_words){single, 1};
    return job->error->status;
}

/* Sets the link's key in `target` to its tables, of which a varying one stands for those of the points `first` to
 * `last`. */
static int rename_tables(const rewriting *job, const cp_config_section *section, const cp_link *link,
                         cp_config_section *target, uint32_t first, uint32_t last) {
    const char *single;
    cp_words tables = {NULL, 0};
    named_tables(job, section, link, &single, &tables);
    const char **names = cp_config_alloc(job->config, tables.count, (last - first + 1) * sizeof(char *), job->error);
    uint32_t count = 0;
    for (uint32_t t = 0; names && t < tables.count; t++) {
        const char *table = tables.word[t], *collection = collection_of(section, link->key, table);
        const uint32_t axes = varies(job, collection);
        if (!axes)
            names[count++] = table;
        for (uint32_t point = first; axes && point <= last; point++)
            names[count++] = cp_config_print(job->config, job->error, "%s@%u%s", collection,
                                             first_like(job->scan, axes, point), table + strlen(collection));
    }
    const char *value = job->error->status ? NULL : cp_join_words(job->config, (cp_words){names, count}, job->error);
    return value ? cp_config_set(job->config, target, link->key, value, cp_config_get(section, link->key), job->error)
                 : job->error->status;
}

static bool is_key(const cp_module *module, const char *key) {
    bool found = find_param(module, key) != NULL;
    for (const cp_port *port = module->ports; key && port->role; port++)
        found |= port->key && strcmp(port->key, key) == 0;
    return found;
}

static int rename_links(const rewriting *job, const cp_config_section *section, cp_config_section *target,
                        uint32_t first, uint32_t last) {
    for (const cp_link *link = section->links; link && !job->error->status; link = link->next) {
        bool done = !is_key(section->module, link->key) || section->module->claim;
        for (const cp_link *earlier = section->links; !done && earlier != link; earlier = earlier->next)
            done = earlier->key && strcmp(earlier->key, link->key) == 0;
        if (!done)
            rename_tables(job, section, link, target, first, last);
    }
    return job->error->status;
}

static cp_config_section *add_section(const rewriting *job, cp_config_section *after, const char *name,
                                      const char *place, uint32_t point) {
    name = cp_config_print(job->config, job->error, "%s@%u", name, point);
    return name && after ? cp_config_add(job->config, after, name, place, job->error) : NULL;
}

static cp_config_section *copy_section(const rewriting *job, const cp_config_section *section, cp_config_section *after,
                                       uint32_t point) {
    cp_config_section *copy = add_section(job, after, section->name, section->place, point);
    for (const cp_setting *setting = section->settings; copy && setting; setting = setting->next)
        if (setting->value)
            cp_config_set(job->config, copy, setting->key, setting->value, setting, job->error);
    for (uint32_t a = 0; copy && a < job->scan->axis_count; a++)
        if (job->scan->axes[a].section == section)
            cp_config_set(job->config, copy, job->scan->axes[a].key, cp_scan_value(job->scan, a, point), NULL,
                          job->error);
    return copy && !rename_links(job, section, copy, point, point) ? copy : NULL;
}

/* Whether some module reads the collection's rows. */
static bool is_counted(const rewriting *job, const char *collection) {
    for (const node *at = job->nodes; at < job->end; at++) {
        const cp_link *link = find_link(at->section, CP_ROLE_INPUT, collection);
        if (link && (!link->key || strcmp(link->key, "filter") != 0))
            return true;
    }
    return false;
}

static void write_collections(const rewriting *job, uint32_t point, FILE *out) {
    for (const node *at = job->nodes; at < job->end; at++)
        for (const cp_link *link = at->section->links; at->varies && link; link = link->next)
            if (link->role == CP_ROLE_PRODUCT && is_counted(job, link->collection))
                fprintf(out, "%s@%u ", link->collection, first_like(job->scan, at->varies, point));
}

static void write_label(const rewriting *job, uint32_t point, FILE *out) {
    for (uint32_t a = 0; a < job->scan->axis_count; a++)
        fprintf(out, "%s%s.%s=%s", a ? "; " : "", job->scan->axes[a].section->name, job->scan->axes[a].key,
                cp_scan_value(job->scan, a, point));
}

static void set_written(const rewriting *job, cp_config_section *section, const char *key, uint32_t point,
                        void (*write)(const rewriting *, uint32_t, FILE *)) {
    cp_memo memo;
    if (cp_memo_open(&memo, job->error))
        return;
    write(job, point, memo.out);
    const char *value = cp_memo_close(&memo, job->config, job->error);
    if (value)
        cp_config_set(job->config, section, key, value, NULL, job->error);
}

static cp_config_section *add_tally(const rewriting *job, cp_config_section *after, uint32_t point) {
    cp_config_section *tally = add_section(job, after, "point", "--scan", point);
    if (!tally || cp_config_set(job->config, tally, "module", "tally", NULL, job->error))
        return NULL;
    set_written(job, tally, "label", point, write_label);
    set_written(job, tally, "collections", point, write_collections);
    return tally;
}

/* Each point's sections stand together, so that the next point reuses their memory. */
int cp_scan_expand(cp_config *config, const cp_scan_grid *scan, cp_error *error) {
    rewriting job = {config, scan, error, NULL, NULL};
    if (cp_scan_check(config, scan, error) || find_what_varies(&job))
        return error->status;
    cp_config_section *last = NULL;
    for (const node *at = job.nodes; at < job.end; at++)
        last = at->varies ? at->section : last;
    for (uint32_t point = 0; point < scan->points && !error->status; point++) {
        for (const node *at = job.nodes; at < job.end; at++)
            if (at->varies && first_like(scan, at->varies, point) == point)
                last = copy_section(&job, at->section, last, point);
        last = add_tally(&job, last, point);
    }
    for (const node *at = job.nodes; at < job.end; at++) {
        at->section->enabled = !at->varies;
        if (!at->varies)
            rename_links(&job, at->section, at->section, 0, scan->points - 1);
    }
    return error->status;
}
