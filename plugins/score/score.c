/* The module score: compares two clusterings of the same hits or cells by the energy that their clusters share. */
#include "kernels.h"

#include <calopipe/deposits.h>

static const cp_param params[] = {
    CP_DOUBLE(score, min_shared, "0.5", "", 0, 1,
              "A cluster is linked to its match if the two share more than this part of the energy that it holds."),
    CP_FLOAT(score, min_energy, "-3e38", "MeV", -3.1e38, CP_HUGE,
             "Clusters of either side with less energy than this are left out of the event's counts and sums."),
    CP_PARAMS_END};

#define SCRATCH(field, name, view) CP_PORT(score, field, CP_ROLE_SCRATCH, 0, NULL, name, NULL, view, "")

static const cp_port ports[] = {
    CP_PORT(score, sides[CLUSTERS].clusters, CP_ROLE_INPUT, 0, "clusters", "", "clusters", compared,
            "The clusters to score."),
    CP_INPUT_PART(score, sides[CLUSTERS].members, "clusters", "_members", shares),
    CP_PORT(score, sides[TRUTH].clusters, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "truth", "", "showers", compared,
            "The clusters to score them against: true showers, or any other clustering."),
    CP_INPUT_PART(score, sides[TRUTH].members, "truth", "_members", shares),
    CP_PORT(score, hits, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "hits", "", "hits", scored_hits,
            "The hits, for members that have the column hit."),
    CP_PORT(score, cells, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "cells", "", "cells", scored_cells,
            "The cells, for members that have the column cell."),
    CP_PORT(score, lookup, CP_ROLE_INPUT, CP_PORT_OPTIONAL, "cells", "_lookup", NULL, cp_lookup, ""),
    CP_PRODUCT(score, cluster_scores, "", cluster_scores, "a row for each cluster, and the event's figures"),
    CP_PRODUCT(score, truth_scores, "_truth", truth_scores, "a row for each row of the truth"),
    SCRATCH(sides[TRUTH].accounts, "true_accounts", accounts),
    SCRATCH(sides[TRUTH].deposits, "true_deposits", deposits),
    SCRATCH(sides[CLUSTERS].accounts, "accounts", accounts),
    SCRATCH(sides[CLUSTERS].deposits, "deposits", deposits),
    CP_SCRATCH(score, chains, chains),
    CP_SCRATCH(score, overlaps, overlaps),
    CP_PORTS_END};

static const char *const errors[] = {
    "a member belongs to cluster {}, which its collection does not have",
    "a member names the hit or cell {}, which is not among those of the keys `hits` and `cells`",
    "the weight or the energy of a member in row {} of the hits or cells is NaN, or above 1 PeV", NULL};

static const char *const side_keys[SIDES] = {"truth", "clusters"};
static const uint32_t hit_column = CP_COLUMN(shares, hit), cell_column = CP_COLUMN(shares, cell);

/* Takes one column of a table that was opened with all of them. Returns its place, or CP_NONE. */
static uint32_t take_column(cp_context *context, cp_table table, const cp_column *wanted) {
    const cp_schema *const schema = cp_get_schema(context, table);
    uint32_t found = CP_NONE;
    for (uint32_t c = 0; c < schema->count; c++) {
        if (strcmp(schema->columns[c].name, wanted->name) == 0 && schema->columns[c].width == 1) {
            cp_prefer_type(context, table, c, wanted->type);
            found = schema->columns[c].type == wanted->type ? c : CP_NONE;
        } else {
            cp_drop_column(context, table, c);
        }
    }
    return found;
}

/* Finds the hits as they were before any selection, and in them the energies or else the ids. */
static int open_hits(score *self, cp_context *context) {
    const char *const source = cp_get_reference(context, self->hits, CP_COLUMN(scored_hits, source_row));
    uint32_t *const column = self->by_hit ? &self->energy_column : &self->id_column;
    const uint32_t own = self->by_hit ? CP_COLUMN(scored_hits, energy) : CP_COLUMN(scored_hits, id);
    if (source && cp_open_table(context, NULL, source, CP_PORT_OPTIONAL, &self->all_hits))
        return CP_BAD_JOB;
    if (cp_present(self->all_hits)) {
        *column = take_column(context, self->all_hits, &scored_hits_columns[own]);
    } else {
        self->all_hits = self->hits;
        *column = cp_has_column(context, self->hits, own) ? own : CP_NONE;
    }
    if (self->by_hit && *column == CP_NONE)
        return cp_fail_key(context, "hits", "\"%s\" has no column \"energy\"", cp_table_name(context, self->all_hits));
    return CP_OK;
}

/* A side's members may be rows of the key `hits`, or of what that was selected from. */
static int place_members(const score *self, cp_context *context, side *own) {
    const char *const stated = cp_get_reference(context, own->members, hit_column);
    const char *const all = cp_table_name(context, self->all_hits), *const target = stated ? stated : all;
    own->selected = strcmp(target, all) != 0;
    if (own->selected && strcmp(target, cp_table_name(context, self->hits)) != 0)
        return cp_fail_key(context, "hits", "%s has rows of \"%s\", not of \"%s\"; name those with the key `hits`",
                           cp_table_name(context, own->members), target, cp_table_name(context, self->hits));
    return CP_OK;
}

static int connect_hits(score *self, cp_context *context) {
    self->energy_column = self->id_column = CP_NONE;
    if (!self->sides[TRUTH].by_hit && !self->sides[CLUSTERS].by_hit) {
        for (uint32_t c = 0; cp_present(self->hits) && c < scored_hits_schema.count; c++)
            cp_drop_column(context, self->hits, c);
        return CP_OK;
    }
    if (!cp_present(self->hits))
        return cp_fail_key(context, "hits", "the members are rows of some hits; name them with the key `hits`");
    int status = open_hits(self, context);
    for (uint32_t s = 0; s < SIDES && !status; s++)
        status = self->sides[s].by_hit ? place_members(self, context, &self->sides[s]) : CP_OK;
    cp_drop_column(context, self->hits, self->by_hit ? CP_COLUMN(scored_hits, id) : CP_COLUMN(scored_hits, energy));
    return status;
}

/* Members are read by `hit` if both sides have it, and otherwise by `cell` where they can be. */
static int choose_columns(score *self, cp_context *context) {
    self->by_hit = cp_has_column(context, self->sides[TRUTH].members, hit_column) &&
                   cp_has_column(context, self->sides[CLUSTERS].members, hit_column);
    for (uint32_t s = 0; s < SIDES; s++) {
        side *const own = &self->sides[s];
        own->by_hit = self->by_hit || !cp_has_column(context, own->members, cell_column);
        own->may_lack_cells = cp_has_column(context, own->clusters, CP_COLUMN(compared, pdg));
        if (own->by_hit && !cp_has_column(context, own->members, hit_column))
            return cp_fail_key(context, side_keys[s], "%s has neither of the columns \"cell\" and \"hit\"",
                               cp_table_name(context, own->members));
        cp_drop_column(context, own->members, own->by_hit ? cell_column : hit_column);
        cp_drop_column(context, own->clusters, CP_COLUMN(compared, pdg));
    }
    return CP_OK;
}

static int configure(void *state, cp_context *context) {
    score *const self = (score *)state;
    if (!cp_present(self->sides[TRUTH].clusters))
        return cp_fail_key(context, "truth",
                           "there is no collection \"showers\"; name the truth, as in `truth = NAME`");
    if (self->min_shared == 1)
        return cp_fail_key(context, "min_shared", "min_shared is 1; expected less, since no two clusters share more");
    if (self->min_energy > 0 &&
        cp_refuse_unscaled(context, "min_energy", self->sides[TRUTH].clusters, ", or leave min_energy out"))
        return CP_BAD_JOB;
    if (choose_columns(self, context) || connect_hits(self, context))
        return CP_BAD_JOB;
    if (!self->by_hit && !cp_present(self->cells))
        return cp_fail_key(context, "cells", "needs the cells' energies; name them with the key `cells`, after unpack");
    const cp_geometry *const geometry = self->by_hit ? NULL : cp_get_geometry(context);
    self->detector_cells = geometry ? geometry->cells : 0;
    const char *const truth = cp_table_name(context, self->sides[TRUTH].clusters);
    const char *const clusters = cp_table_name(context, self->sides[CLUSTERS].clusters);
    cp_set_reference(context, self->cluster_scores, CP_COLUMN(cluster_scores, cluster), clusters);
    cp_set_reference(context, self->cluster_scores, CP_COLUMN(cluster_scores, match), truth);
    cp_set_reference(context, self->truth_scores, CP_COLUMN(truth_scores, cluster), truth);
    cp_set_reference(context, self->truth_scores, CP_COLUMN(truth_scores, match), clusters);
    return CP_OK;
}

static int setup(void *state, cp_context *context) {
    score *const self = (score *)state;
    return self->id_column != CP_NONE ? cp_make_id_table(context, &self->ids) : CP_OK;
}

static int size(const void *state, cp_context *context) {
    const score *const self = (const score *)state;
    for (uint32_t s = 0; s < SIDES; s++) {
        const side *const own = &self->sides[s];
        cp_reserve(context, s == TRUTH ? self->truth_scores : self->cluster_scores,
                   cp_capacity(context, own->clusters));
        cp_reserve(context, own->accounts, cp_capacity(context, own->clusters));
        cp_reserve(context, own->deposits, cp_capacity(context, own->members));
    }
    cp_reserve(context, self->chains, cp_capacity(context, self->by_hit ? self->all_hits : self->cells));
    cp_reserve(context, self->overlaps, 2 * (uint64_t)cp_capacity(context, self->sides[CLUSTERS].members));
    return CP_OK;
}

/* A source's files may differ in their optional columns. */
static bool has_columns(const score *self, cp_context *context) {
    bool all = !self->by_hit || cp_has_column(context, self->all_hits, self->energy_column);
    all &= self->id_column == CP_NONE || cp_has_column(context, self->all_hits, self->id_column);
    for (uint32_t s = 0; s < SIDES; s++)
        all &= cp_has_column(context, self->sides[s].members, self->sides[s].by_hit ? hit_column : cell_column) &&
               (!self->sides[s].selected || cp_has_column(context, self->hits, CP_COLUMN(scored_hits, source_row)));
    return all;
}

static int produce(const void *state, cp_context *context) {
    const score *const self = (const score *)state;
    if (!has_columns(self, context))
        return cp_fail(context, "some events lack a column of the members or of the hits that others have");
    const uint32_t members = cp_capacity(context, self->sides[CLUSTERS].members);
    CP_LAUNCH(context, open_accounts, self, cp_capacity(context, self->chains));
    CP_LAUNCH(context, weigh_members, self, members + (uint64_t)cp_capacity(context, self->sides[TRUTH].members));
    CP_LAUNCH(context, count_meetings, self, members);
    CP_LAUNCH(context, clear_overlaps, self, cp_capacity(context, self->overlaps));
    CP_LAUNCH(context, share_energy, self, members);
    CP_LAUNCH(context, judge, self, cp_capacity(context, self->overlaps));
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "score",
             .help = "Scores clusters against true showers, or another clustering, by the energy that they share. See "
                     "docs/scores.md.\n\n"
                     "[score]\n"
                     "module     = score\n"
                     "truth      = showers\n"
                     "min_energy = 1 GeV\n",
             .state_size = sizeof(score),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce};
