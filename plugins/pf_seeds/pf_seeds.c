/* pf_seeds: keeps the hits above a threshold, and marks those that are local maxima. */
#include <calopipe/list.h>
#include <pf/common.h>
#include <unpack/lookup.h>

#define MARKS_COLUMNS(X)                                      \
    X(uint8_t, kept, 1, 0, "", "passes hit_threshold")        \
    X(uint8_t, candidate, 1, 0, "", "no neighbour is higher") \
    X(uint32_t, row, 1, 0, "", "the rows of the kept cells")
CP_TABLE(marks, MARKS_COLUMNS)

typedef struct seeds_state {
    cp_samplings samplings;
    cp_numbers hit_threshold, seed_threshold, seed_et_threshold;
    uint32_t seed_neighbours;
    cp_cells_input cells;
    cp_table hits, lookup, marks;
    uint32_t detector_cells, most_hits;
    pf_detector detector;
    cp_links links;
    const float *least_hit, *least_seed, *least_seed_et; /* by sampling */
} seeds_state;

static const cp_param params[] = {
    CP_SAMPLINGS(seeds_state, samplings, "all", "Only the cells of these samplings are clustered."),
    CP_NUMBERS(seeds_state, hit_threshold, NULL, "MeV", 1e-6, CP_HUGE,
               "A hit is kept if it has at least this energy. Give one value, or one for each name in samplings."),
    CP_NUMBERS(seeds_state, seed_threshold, NULL, "MeV", 0, CP_HUGE,
               "A seed has at least this energy. Give one value, or one for each name in samplings."),
    CP_NUMBERS(seeds_state, seed_et_threshold, "0", "MeV", 0, CP_HUGE,
               "A seed has at least this transverse energy. Give one value, or one for each name in samplings."),
    CP_CHOICE(seeds_state, seed_neighbours, "corners", PF_NEIGHBOURS,
              "A seed has the most energy among these neighbours: those at its sides, or also those at its corners."),
    CP_PARAMS_END};

static const cp_port ports[] = {CP_CELLS_INPUT(seeds_state),
                                CP_PRODUCT(seeds_state, hits, "", pf_hits, "the kept hits, with the seeds marked"),
                                CP_PORT(seeds_state, lookup, CP_ROLE_PRODUCT, CP_PORT_HIDDEN, NULL, "_lookup", NULL,
                                        cp_lookup, "from index to row"),
                                CP_SCRATCH(seeds_state, marks, marks), CP_PORTS_END};

typedef struct seeds_event {
    cp_cells_const cells;
    cp_cell_finder finder;
    cp_team alone;
    marks marks;
} seeds_event;

CP_DEVICE bool passes_seed_cuts(const seeds_state *self, uint32_t cell, float energy) {
    const pf_detector *detector = &self->detector;
    const uint32_t sampling = detector->sampling[cell];
    if (energy < self->least_seed[sampling])
        return false;
    if (self->least_seed_et[sampling] == 0)
        return true;
    const double x = (double)detector->x[cell], y = (double)detector->y[cell], z = (double)detector->z[cell];
    const double across = x * x + y * y, e = (double)energy, least = (double)self->least_seed_et[sampling];
    return e * e * across >= least * least * (across + z * z);
}

/* Whether a kept neighbour has more energy or, `among_candidates`, whether one is a candidate of lower index. */
CP_DEVICE bool is_beaten(const seeds_state *self, const seeds_event *view, uint32_t row, bool among_candidates) {
    const uint32_t cell = view->cells.cell[row];
    CP_FOR_LINKS (view->alone, self->links, cell, neighbour) {
        const uint32_t other = among_candidates && neighbour > cell ? CP_NONE : cp_cell_row(view->finder, neighbour);
        if (other == CP_NONE || !view->marks.kept[other])
            continue;
        if (among_candidates ? view->marks.candidate[other] : view->cells.energy[other] > view->cells.energy[row])
            return true;
    }
    return false;
}

/* The first team lists the kept cells, and then all write the product. */
CP_JOINT_KERNEL(find_seeds, seeds_state) {
    const seeds_event view = {cp_cells_read(event, self->cells.table), cp_find_cells(event, self->cells),
                              cp_split(team, 1), marks_write(event, self->marks)};
    CP_FOR (team, row, view.cells.rows) {
        const uint32_t sampling = self->detector.sampling[view.cells.cell[row]];
        view.marks.kept[row] = view.cells.energy[row] >= self->least_hit[sampling] && !cp_is_bad(view.cells.flags[row]);
    }
    cp_event_barrier(team);
    if (team.index == 0)
        cp_set_rows(event, self->hits, cp_compact(team, view.marks.kept, view.marks.row, view.cells.rows));
    cp_event_barrier(team);
    const uint32_t kept = cp_list_rows(event, self->hits);
    if (kept == CP_NONE || !cp_set_rows(event, self->lookup, cp_lookup_words(self->detector_cells, kept)))
        return;
    const pf_hits hits = pf_hits_write(event, self->hits);
    CP_FOR (team, hit, kept) {
        const uint32_t row = view.marks.row[hit];
        hits.cell[hit] = view.cells.cell[row];
        hits.energy[hit] = view.cells.energy[row];
        CP_PREFETCH(&self->links.span[hits.cell[hit]]);
    }
    CP_FOR (team, hit, kept) {
        const uint32_t row = view.marks.row[hit];
        view.marks.candidate[row] =
            passes_seed_cuts(self, hits.cell[hit], hits.energy[hit]) && !is_beaten(self, &view, row, false);
    }
    cp_build_lookup(team, cp_lookup_write(event, self->lookup).word, self->detector_cells, hits.cell, kept);
    CP_FOR (team, hit, kept) {
        const uint32_t row = view.marks.row[hit];
        hits.seed[hit] = view.marks.candidate[row] && !is_beaten(self, &view, row, true);
    }
}

static int configure(void *state, cp_context *context) {
    seeds_state *self = (seeds_state *)state;
    if (cp_check_by_sampling(context, "hit_threshold", self->hit_threshold, &self->samplings) ||
        cp_check_by_sampling(context, "seed_threshold", self->seed_threshold, &self->samplings) ||
        cp_check_by_sampling(context, "seed_et_threshold", self->seed_et_threshold, &self->samplings))
        return CP_BAD_JOB;
    const cp_geometry *geometry = cp_get_geometry(context);
    if (!geometry)
        return CP_BAD_JOB;
    if (!self->samplings.entries)
        return cp_fail_key(context, "samplings", "samplings is none, which masks every cell");
    self->detector_cells = geometry->cells;
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        self->most_hits += cp_has_sampling(&self->samplings, geometry->sampling[cell]);
    return CP_OK;
}

static int setup(void *state, cp_context *context) {
    seeds_state *self = (seeds_state *)state;
    self->detector = pf_upload_detector(context, cp_get_geometry(context));
    self->least_hit = cp_upload_by_sampling(context, self->hit_threshold, &self->samplings);
    self->least_seed = cp_upload_by_sampling(context, self->seed_threshold, &self->samplings);
    self->least_seed_et = cp_upload_by_sampling(context, self->seed_et_threshold, &self->samplings);
    return pf_make_links(context, self->seed_neighbours, &self->links);
}

/* Later modules size themselves from the product, so it asks for no more rows than the samplings have cells. */
static int size(const void *state, cp_context *context) {
    const seeds_state *self = (const seeds_state *)state;
    const uint32_t rows = cp_capacity(context, self->cells.table);
    cp_reserve(context, self->marks, rows);
    const uint32_t hits = cp_reserve(context, self->hits, rows < self->most_hits ? rows : self->most_hits);
    cp_reserve(context, self->lookup, cp_lookup_words(self->detector_cells, hits));
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const seeds_state *self = (const seeds_state *)state;
    CP_LAUNCH(context, find_seeds, self, cp_capacity(context, self->hits) / 2);
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "pf_seeds",
             .help =
                 "Keeps the hits above a threshold, and marks their local maxima as seeds for particle-flow clusters. "
                 "It follows the CMS Collaboration, arXiv:1706.04965. See docs/particle-flow.md#seeds.\n\n"
                 "[pf_hits]\n"
                 "module         = pf_seeds\n"
                 "samplings      = EMB1 EMB2 EMB3\n"
                 "hit_threshold  = 90 MeV\n"
                 "seed_threshold = 250 MeV\n",
             .state_size = sizeof(seeds_state),
             .params = params,
             .ports = ports,
             .configure = configure,
             .setup = setup,
             .size = size,
             .produce = produce};
