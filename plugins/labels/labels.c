/* The module labels: turns the members of clusters round, and gives each hit its cluster. */
#include <calopipe/math.h>
#include <calopipe/module.h>

#include <string.h>

#define SHARES_COLUMNS(X)                                      \
    X(uint32_t, cluster, 1, 0, "", "the cluster's row")        \
    X(uint32_t, hit, 1, CP_OPTIONAL, "", "the hit's row")      \
    X(uint32_t, cell, 1, CP_OPTIONAL, "", "or else its index") \
    X(float, weight, 1, 0, "", "its share in that cluster")
CP_TABLE(shares, SHARES_COLUMNS)

#define IDS_COLUMNS(X) X(uint64_t, id, 1, CP_OPTIONAL, "", "absent in full readout")
CP_TABLE(ids, IDS_COLUMNS)

#define SELECTED_COLUMNS(X) X(uint32_t, source_row, 1, 0, "", "the row among the hits")
CP_TABLE(selected, SELECTED_COLUMNS)

#define LABELS_COLUMNS(X)                                                           \
    X(int32_t, label, 1, 0, "", "the row of the hit's cluster in its event, or -1") \
    X(float, weight, 1, 0, "", "the hit's share in that cluster, or 0")
CP_TABLE(labels, LABELS_COLUMNS)

#define CLAIMS_COLUMNS(X) X(uint64_t, best, 1, 0, "", "each hit's largest weight and its cluster, or 0")
CP_TABLE(claims, CLAIMS_COLUMNS)

#define SLOTS_COLUMNS(X) X(uint32_t, hit, 1, 0, "", "a hash table of the hits' rows, by id")
CP_TABLE(slots, SLOTS_COLUMNS)

typedef struct labeller {
    cp_table clusters, members, hits, selection, labels, claims, slots;
    bool by_id;              /* the members are cells, and the hits only some of those */
    uint32_t cells;          /* of the geometry, if the members are cells */
    const uint64_t *cell_id; /* if `by_id` */
} labeller;

static const cp_schema no_columns_schema = {NULL, 0};
static const cp_param params[] = {CP_PARAMS_END};
static const cp_port ports[] = {
    CP_INPUT(labeller, clusters, no_columns, "The clusters whose rows become the labels."),
    CP_INPUT_PART(labeller, members, "clusters", "_members", shares),
    CP_PORT(labeller, hits, CP_ROLE_INPUT, 0, "hits", "", "hits", ids, "The hits to label."),
    CP_PORT(labeller, selection, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "selection", "", NULL, selected,
            "The selection of the hits that was clustered, if the hits outside it are to be labelled too."),
    CP_PRODUCT(labeller, labels, "", labels, "a row for each hit, in the hits' order"),
    CP_SCRATCH(labeller, claims, claims),
    CP_SCRATCH(labeller, slots, slots),
    CP_PORTS_END};

enum { NO_SUCH_ROW, NOT_ALL_CELLS };
static const char *const errors[] = {
    "a cluster has the member {}, which is no row of the hits or no cell of the geometry",
    "hits without an id column need a row for each cell of the geometry, but there are {}", NULL};

/* At least half of the slots stay free, so that a search soon ends. */
CP_INLINE uint32_t slot_count(uint32_t hits) {
    return 2 * hits + 1;
}

CP_DEVICE uint32_t first_slot(uint64_t id, uint32_t count) {
    return (uint32_t)((((id ^ id >> 32) * 0x9E3779B97F4A7C15u) >> 32) * count >> 32);
}

/* The row of the hit with that id, or CP_NONE: a module such as digitize may have added the cell. */
CP_DEVICE uint32_t find_hit(ids_const hits, const uint32_t *table, uint64_t id) {
    const uint32_t count = slot_count(hits.rows);
    uint32_t slot = first_slot(id, count);
    while (table[slot] != CP_NONE && hits.id[table[slot]] != id)
        slot = slot + 1 < count ? slot + 1 : 0;
    return table[slot];
}

/* Afterwards no hit is claimed, and the hash table is empty. */
CP_KERNEL(clear_claims, labeller) {
    const uint32_t hits = cp_rows(event, self->hits);
    uint64_t *const best = claims_write(event, self->claims).best;
    uint32_t *const table = slots_write(event, self->slots).hit;
    if (self->cells && !self->by_id && hits != self->cells)
        cp_raise(event, NOT_ALL_CELLS, hits);
    CP_FOR (team, hit, hits)
        best[hit] = 0;
    CP_FOR (team, slot, self->by_id ? slot_count(hits) : 0)
        table[slot] = CP_NONE;
}

/* A thread puts a hit into the hash table. */
CP_KERNEL(enter_ids, labeller) {
    const ids_const hits = ids_read(event, self->hits);
    uint32_t *const table = slots_write(event, self->slots).hit;
    const uint32_t count = slot_count(hits.rows);
    CP_FOR (team, hit, hits.rows) {
        uint32_t slot = first_slot(hits.id[hit], count);
        while (cp_atomic_cas(&table[slot], CP_NONE, hit) != CP_NONE)
            slot = slot + 1 < count ? slot + 1 : 0;
    }
}

/* A thread claims a member's hit for its cluster. The largest weight wins, and among equal ones the first cluster. */
CP_KERNEL(claim_hits, labeller) {
    const shares_const members = shares_read(event, self->members);
    const ids_const hits = ids_read(event, self->hits);
    const selected_const chosen = selected_read(event, self->selection);
    const uint32_t *const named = members.hit ? members.hit : members.cell;
    const uint32_t *const table = slots_read(event, self->slots).hit;
    uint64_t *const best = claims_write(event, self->claims).best;
    CP_FOR (team, m, members.rows) {
        uint32_t row = named[m];
        if (members.hit && cp_present(self->selection))
            row = row < chosen.rows ? chosen.source_row[row] : CP_NONE;
        if (row >= (self->by_id ? self->cells : hits.rows)) {
            cp_raise(event, NO_SUCH_ROW, named[m]);
            continue;
        }
        const uint32_t hit = self->by_id ? find_hit(hits, table, self->cell_id[row]) : row;
        if (hit != CP_NONE)
            cp_atomic_max64(&best[hit], (uint64_t)cp_order_key(members.weight[m]) << 32 | ~members.cluster[m]);
    }
}

/* A thread unpacks a hit's winning claim. */
CP_KERNEL(write_labels, labeller) {
    const uint32_t hits = cp_rows(event, self->hits);
    if (!cp_set_rows(event, self->labels, hits))
        return;
    const uint64_t *const best = claims_read(event, self->claims).best;
    const labels out = labels_write(event, self->labels);
    CP_FOR (team, hit, hits) {
        const uint32_t key = (uint32_t)(best[hit] >> 32);
        out.label[hit] = (int32_t) ~(uint32_t)best[hit];
        out.weight[hit] = cp_bits_float(key >> 31 ? key & 0x7FFFFFFFu : 0u - key);
    }
}

static int configure(void *state, cp_context *context) {
    labeller *const self = (labeller *)state;
    const uint32_t id = CP_COLUMN(ids, id), hit = CP_COLUMN(shares, hit);
    const char *const hits = cp_table_name(context, self->hits);
    const char *const named = cp_present(self->selection) ? cp_table_name(context, self->selection) : hits;
    const char *const clustered = cp_get_reference(context, self->members, hit);
    if (clustered && strcmp(clustered, named) != 0)
        return cp_fail_key(context, "hits", "would label \"%s\", but the clusters are made of \"%s\"", named,
                           clustered);
    if (cp_has_column(context, self->members, hit)) {
        cp_drop_column(context, self->hits, id);
        return CP_OK;
    }
    if (!cp_has_column(context, self->members, CP_COLUMN(shares, cell)))
        return cp_fail_key(context, "clusters", "needs members with the column \"hit\" or \"cell\"");
    if (cp_get_attribute(context, self->hits, "record"))
        return cp_fail_key(context, "hits", "cannot label the packed records of \"%s\"", hits);
    const cp_geometry *const geometry = cp_get_geometry(context);
    self->cells = geometry ? geometry->cells : 0;
    self->by_id = cp_has_column(context, self->hits, id);
    return geometry ? CP_OK : CP_BAD_JOB;
}

static int setup(void *state, cp_context *context) {
    labeller *const self = (labeller *)state;
    if (self->by_id)
        self->cell_id =
            (const uint64_t *)cp_upload(context, cp_get_geometry(context)->id, self->cells * sizeof(uint64_t));
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const labeller *const self = (const labeller *)state;
    const uint32_t hits = cp_capacity(context, self->hits);
    cp_reserve(context, self->labels, hits);
    cp_reserve(context, self->claims, hits);
    cp_reserve(context, self->slots, self->by_id ? slot_count(hits) : 0);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const labeller *const self = (const labeller *)state;
    const uint32_t hits = cp_capacity(context, self->hits);
    if (self->by_id && !cp_has_column(context, self->hits, CP_COLUMN(ids, id)))
        return cp_fail(context, "only some of the input files have the column id");
    CP_LAUNCH(context, clear_claims, self, hits);
    if (self->by_id)
        CP_LAUNCH(context, enter_ids, self, hits);
    CP_LAUNCH(context, claim_hits, self, cp_capacity(context, self->members));
    CP_LAUNCH(context, write_labels, self, hits);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "labels",
             .help = "Gives each hit the cluster that has the largest share of it, and that share.\n\n"
                     "[labels]\n"
                     "module   = labels\n"
                     "clusters = clusters\n",
             .state_size = sizeof(labeller),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce};
