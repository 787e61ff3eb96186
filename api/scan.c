/* Rewrites a wired job into the job of a scan. */
#include "api/scan.h"

#include "job/text.h"

#include <string.h>

/* A section of the job as it was wired. */
typedef struct node {
    job_section *section;
    const chain_port *ports;
    bool output;
    uint32_t varies; /* a bit for each axis; it is copied for each combination of their values */
} node;

typedef struct rewriting {
    const job_chain *chain;
    job_config *config;
    const scan_grid *scan;
    cp_error *error;
    node *nodes, *end;
} rewriting;

static const cp_param *find_param(const cp_module *module, const char *key) {
    for (const cp_param *param = module->params; key && param->name; param++)
        if (strcmp(param->name, key) == 0)
            return param;
    return NULL;
}

static bool is_list(const job_section *section, const char *key) {
    const cp_param *param = find_param(section->module, key);
    return param && param->type == CP_PARAM_WORDS;
}

/* An output serves all points: it writes a file, or it only consumes, and can take a list of collections. */
static bool is_output(const chain_module *module) {
    bool output = module->section->unwritten && only_consumes(module->plugin);
    EACH (const chain_port, link, module->ports)
        output |= only_consumes(module->plugin) && is_list(module->section, link->key);
    for (const cp_param *param = module->plugin->params; param->name; param++)
        output |= descriptor_key_use(module->plugin, param) == KEY_WRITES;
    return output;
}

/* The ports that tie a section to a collection, and so all but scratch. */
#define EACH_LINK(link, at)                    \
    EACH (const chain_port, link, (at)->ports) \
        if (link->collection) /* NOLINT(*-parentheses) */

static const chain_port *find_link(const node *at, cp_role role, const char *collection) {
    EACH_LINK (link, at)
        if (link->role == role && strcmp(link->collection, collection) == 0)
            return link;
    return NULL;
}

static node *maker_of(const rewriting *job, const char *collection) {
    for (node *at = job->nodes; at < job->end; at++)
        if (find_link(at, CP_ROLE_PRODUCT, collection))
            return at;
    return NULL;
}

static uint32_t varies(const rewriting *job, const char *collection) {
    const node *maker = maker_of(job, collection);
    return maker ? maker->varies : 0;
}

/* The first point at which those axes have the same values. Its copies serve this point too. */
static uint32_t first_like(const scan_grid *scan, uint32_t axes, uint32_t point) {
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
        const chain_port *link = find_link(at, CP_ROLE_INPUT, collection);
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
    bool changed = at->varies && at->section->module->consume && mark(at, all);
    EACH_LINK (link, at) {
        const uint32_t axes = varies(job, link->collection);
        if (link->role == CP_ROLE_INPUT && axes)
            changed |= at->output ? mark(maker_of(job, link->collection), all) : mark(at, axes);
        if (link->role == CP_ROLE_EXTENSION)
            changed |= mark(maker_of(job, link->collection), at->varies | earlier_readers(job, at, link->collection));
    }
    return changed;
}

static int check_links(const rewriting *job, const node *at) {
    const job_section *section = at->section;
    EACH_LINK (link, at) {
        if (!varies(job, link->collection))
            continue;
        if (section->module->claim)
            return config_fail(section, NULL, job->error,
                               "is read once for a scan, so its \"%s\" cannot get other columns at each point; "
                               "copy it first with `select`",
                               link->collection);
        if (at->output && !is_list(section, link->key))
            return config_fail(section, link->key, job->error,
                               "serves all points of a scan, so it cannot follow \"%s\", which differs between them",
                               link->collection);
        if (!link->key && strcmp(link->collection, section->name) != 0)
            return config_fail(section, NULL, job->error, "cannot be scanned, since no key names its \"%s\"",
                               link->collection);
    }
    return CP_OK;
}

static int find_what_varies(rewriting *job) {
    job->nodes = job->end = cp_pool_alloc(&job->config->pool, job->config->count, sizeof(node), job->error);
    for (job_section *section = job->config->sections->next; section && job->end; section = section->next) {
        if (!section->enabled)
            continue;
        uint32_t scanned = 0;
        for (uint32_t a = 0; a < job->scan->axis_count; a++)
            scanned |= job->scan->axes[a].section == section ? 1u << a : 0;
        if (strchr(section->name, '@'))
            return config_fail(section, NULL, job->error, "is a point of a scan already");
        if (strcmp(section->name, "point") == 0)
            return config_fail(section, NULL, job->error, "has the name that a scan gives its points; rename it");
        const chain_module *module = module_of(job->chain, section);
        if (scanned && is_output(module))
            return config_fail(section, NULL, job->error, "serves all points of a scan, so it cannot be scanned");
        *job->end++ = (node){section, module->ports, is_output(module), scanned};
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
static const char *collection_of(const node *at, const char *key, const char *table) {
    const char *longest = "";
    EACH_LINK (link, at) {
        const size_t length = strlen(link->collection);
        if (link->key && strcmp(link->key, key) == 0 && length > strlen(longest) &&
            strncmp(table, link->collection, length) == 0 && (!table[length] || table[length] == '_'))
            longest = link->collection;
    }
    return longest;
}

/* The tables that the link's key names. One that wiring chose is now named, since the copies would make it ambiguous.
 */
static int named_tables(const rewriting *job, const job_section *section, const chain_port *link, const char **single,
                        cp_words *tables) {
    const cp_param *param = find_param(section->module, link->key);
    const job_setting fallback = {.key = link->key, .value = param && param->fallback ? param->fallback : ""};
    const job_setting *setting = config_get(section, link->key);
    if (is_list(section, link->key))
        return split_names(job->config, section, setting ? setting : &fallback, tables, job->error);
    const char *text = unquote(job->config, setting ? setting->value : fallback.value, job->error);
    *single = text && *text ? text : link->collection;
    *tables = (cp_words){single, 1};
    return job->error->status;
}

/* Sets the link's key in `target` to its tables, of which a varying one stands for those of the points `first` to
 * `last`. */
static int rename_tables(const rewriting *job, const node *at, const chain_port *link, job_section *target,
                         uint32_t first, uint32_t last) {
    const job_section *section = at->section;
    const char *single;
    cp_words tables = {NULL, 0};
    named_tables(job, section, link, &single, &tables);
    const char **names =
        cp_pool_alloc(&job->config->pool, tables.count, (last - first + 1) * sizeof(char *), job->error);
    uint32_t count = 0;
    for (uint32_t t = 0; names && t < tables.count; t++) {
        const char *table = tables.word[t], *collection = collection_of(at, link->key, table);
        const uint32_t axes = varies(job, collection);
        if (!axes)
            names[count++] = table;
        for (uint32_t point = first; axes && point <= last; point++)
            names[count++] = cp_pool_print(&job->config->pool, job->error, "%s@%u%s", collection,
                                           first_like(job->scan, axes, point), table + strlen(collection));
    }
    const char *value = job->error->status ? NULL : join_words(job->config, (cp_words){names, count}, job->error);
    return value ? config_set(job->config, target, link->key, value, config_get(section, link->key), job->error)
                 : job->error->status;
}

static bool is_key(const cp_module *module, const char *key) {
    bool found = find_param(module, key) != NULL;
    for (const cp_port *port = module->ports; key && port->role; port++)
        found |= port->key && strcmp(port->key, key) == 0;
    return found;
}

static int rename_links(const rewriting *job, const node *at, job_section *target, uint32_t first, uint32_t last) {
    EACH_LINK (link, at) {
        bool done = !is_key(at->section->module, link->key) || at->section->module->claim || job->error->status;
        for (const chain_port *earlier = at->ports; !done && earlier != link; earlier = earlier->next)
            done = earlier->key && strcmp(earlier->key, link->key) == 0;
        if (!done)
            rename_tables(job, at, link, target, first, last);
    }
    return job->error->status;
}

static job_section *add_section(const rewriting *job, job_section *after, const char *name, const char *place,
                                uint32_t point) {
    name = cp_pool_print(&job->config->pool, job->error, "%s@%u", name, point);
    return name && after ? config_add(job->config, after, name, place, job->error) : NULL;
}

static job_section *copy_section(const rewriting *job, const node *at, job_section *after, uint32_t point) {
    const job_section *section = at->section;
    job_section *copy = add_section(job, after, section->name, section->place, point);
    for (const job_setting *setting = section->settings; copy && setting; setting = setting->next)
        if (setting->value)
            config_set(job->config, copy, setting->key, setting->value, setting, job->error);
    for (uint32_t a = 0; copy && a < job->scan->axis_count; a++)
        if (job->scan->axes[a].section == section)
            config_set(job->config, copy, job->scan->axes[a].key, scan_value(job->scan, a, point),
                       config_get(section, job->scan->axes[a].key), job->error);
    return copy && !rename_links(job, at, copy, point, point) ? copy : NULL;
}

/* Whether some module reads the collection's rows. */
static bool is_counted(const rewriting *job, const char *collection) {
    for (const node *at = job->nodes; at < job->end; at++) {
        const chain_port *link = find_link(at, CP_ROLE_INPUT, collection);
        if (link && (!link->key || strcmp(link->key, "filter") != 0))
            return true;
    }
    return false;
}

static void write_collections(const rewriting *job, uint32_t point, FILE *out) {
    for (const node *at = job->nodes; at < job->end; at++)
        EACH_LINK (link, at)
            if (at->varies && link == find_link(at, CP_ROLE_PRODUCT, link->collection) &&
                is_counted(job, link->collection))
                fprintf(out, "%s@%u ", link->collection, first_like(job->scan, at->varies, point));
}

static void write_label(const rewriting *job, uint32_t point, FILE *out) {
    for (uint32_t a = 0; a < job->scan->axis_count; a++)
        fprintf(out, "%s%s.%s=%s", a ? "; " : "", job->scan->axes[a].section->name, job->scan->axes[a].key,
                scan_value(job->scan, a, point));
}

static void set_written(const rewriting *job, job_section *section, const char *key, uint32_t point,
                        void (*write)(const rewriting *, uint32_t, FILE *)) {
    text_memo memo;
    if (memo_open(&memo, job->error))
        return;
    write(job, point, memo.out);
    const char *value = memo_close(&memo, job->config, job->error);
    if (value)
        config_set(job->config, section, key, value, NULL, job->error);
}

static job_section *add_tally(const rewriting *job, job_section *after, uint32_t point) {
    job_section *tally = add_section(job, after, "point", "--scan", point);
    if (!tally || config_set(job->config, tally, "module", "tally", NULL, job->error))
        return NULL;
    set_written(job, tally, "label", point, write_label);
    set_written(job, tally, "collections", point, write_collections);
    return tally;
}

/* Each point's sections stand together, so that the next point reuses their memory. */
int scan_expand(const job_chain *chain, const scan_grid *scan, cp_error *error) {
    rewriting job = {chain, chain->config, scan, error, NULL, NULL};
    if (scan_check(chain, scan, error) || find_what_varies(&job))
        return error->status;
    job_section *last = NULL;
    for (const node *at = job.nodes; at < job.end; at++)
        last = at->varies ? at->section : last;
    for (uint32_t point = 0; point < scan->points && !error->status; point++) {
        for (const node *at = job.nodes; at < job.end; at++)
            if (at->varies && first_like(scan, at->varies, point) == point)
                last = copy_section(&job, at, last, point);
        last = add_tally(&job, last, point);
    }
    for (const node *at = job.nodes; at < job.end; at++) {
        at->section->enabled = !at->varies;
        if (!at->varies)
            rename_links(&job, at, at->section, 0, scan->points - 1);
    }
    return error->status;
}
