/* The module unpack: turns a source's hits into the cells that the algorithms read. */
#include "layout.h"
#include "unpack/fill.h"
#include "unpack/full_readout.h"
#include "unpack/sort.h"
#include <calopipe/deposits.h>

enum { SIGNAL_AUTO, SIGNAL_ENERGY, SIGNAL_ADC };

static const cp_param params[] = {
    CP_TEXT(unpack, pedestal, "",
            "The name of a conditions table, by cell and gain, that is subtracted from the signal."),
    CP_TEXT(unpack, scale, "",
            "The name of a conditions table, by cell and gain, that turns the signal less its pedestal into MeV."),
    CP_TEXT(unpack, bad_cells, "", "The name of a conditions table that is not 0 for the cells to flag as bad."),
    CP_CHOICE(unpack, signal, "auto", "auto energy adc",
              "The column of the hits that gives the energy. auto takes adc if there is one and a pedestal or scale is "
              "named."),
    CP_PARAMS_END};

static const cp_port ports[] = {
    CP_PORT(unpack, hits, CP_ROLE_INPUT, 0, "hits", "", "hits", cp_hits, "The hits to turn into cells."),
    CP_PRODUCT(unpack, cells, "", cp_cells, "a row for each hit, in the geometry's order"),
    CP_PORT(unpack, lookup, CP_ROLE_PRODUCT, CP_PORT_HIDDEN, NULL, "_lookup", NULL, cp_lookup, "from index to row"),
    CP_SCRATCH(unpack, order, unpack_order), CP_PORTS_END};

static const char *const errors[] = {
    "the geometry has no cell with the id {}",
    "two hits have the id {}",
    "hits without an id column need a row for each cell of the geometry, but there are {}",
    "the energy of the hit with the id {} is NaN or infinite",
    "the time of the hit with the id {} is NaN or infinite",
    "the hit with the id {} has a gain above 3",
    "a hit has gain {}, for which a calibration table has no value",
    "the hits of this event lack the energy or adc column that the others have",
    "the value at byte {} of a record does not fit its column of the hits",
    NULL};

static int check_table(cp_context *context, const char *key, const char *name) {
    if (*name && !cp_has_conditions(context, name))
        return cp_fail_key(context, key, "no file that job.conditions names has the table \"%s\"", name);
    return CP_OK;
}

static int configure(void *state, cp_context *context) {
    unpack *const self = (unpack *)state;
    const cp_geometry *const geometry = cp_get_geometry(context);
    if (!geometry || check_table(context, "pedestal", self->pedestal) || check_table(context, "scale", self->scale) ||
        check_table(context, "bad_cells", self->bad_cells) || open_records(self, context))
        return CP_BAD_JOB;
    const uint32_t adc = CP_COLUMN(cp_hits, adc), energy = CP_COLUMN(cp_hits, energy);
    const bool has_adc = hits_have(self, context, adc);
    self->detector_cells = geometry->cells;
    self->has_ids = hits_have(self, context, CP_COLUMN(cp_hits, id));
    if (!self->has_ids && check_full_readout(context, "hits", self->hits))
        return CP_BAD_JOB;
    if (!hits_have(self, context, CP_COLUMN(cp_hits, time)))
        cp_set_attribute(context, self->cells, "time", "absent");
    self->uses_adc =
        self->signal == SIGNAL_ADC || (self->signal == SIGNAL_AUTO && has_adc && (*self->pedestal || *self->scale));
    if (!hits_have(self, context, self->uses_adc ? adc : energy))
        return cp_fail_key(context, "hits", "\"%s\" has no column \"%s\"%s", cp_table_name(context, self->hits),
                           self->uses_adc ? "adc" : "energy",
                           has_adc ? "; to use its \"adc\", name a scale table" : "");
    if (!self->uses_adc && !*self->scale) { /* a scale table calibrates deposits too */
        if (cp_refuse_unscaled(context, "hits", self->hits, ", or put digitize before unpack"))
            return CP_BAD_JOB;
        cp_keep_hits_attributes(context, self->hits, self->cells);
    }
    cp_drop_column(context, self->hits, self->uses_adc ? energy : adc);
    return CP_OK;
}

static int setup(void *state, cp_context *context) {
    unpack *const self = (unpack *)state;
    const cp_geometry *const geometry = cp_get_geometry(context);
    if (self->has_ids)
        return cp_make_id_table(context, &self->ids);
    self->ids.id = (const uint64_t *)cp_upload(context, geometry->id, geometry->cells * sizeof *geometry->id);
    return CP_OK;
}

static int check_some_cell_is_good(const unpack *self, cp_context *context) {
    cp_conditions bad;
    if (cp_get_conditions(context, self->bad_cells, CP_F32, &bad))
        return CP_ERROR;
    for (size_t i = 0; i < (size_t)bad.rows * bad.width; i++)
        if (((const float *)bad.data)[i] == 0)
            return CP_OK;
    return cp_fail_key(context, "bad_cells", "the table \"%s\" masks every cell; it must be 0 for the good ones",
                       self->bad_cells);
}

static int prepare(void *state, cp_context *context) {
    unpack *const self = (unpack *)state;
    if (*self->bad_cells && check_some_cell_is_good(self, context))
        return CP_BAD_JOB;
    return (*self->pedestal && cp_prepare_gain_table(context, self->pedestal, &self->pedestals)) ||
           (*self->scale && cp_prepare_gain_table(context, self->scale, &self->scales)) ||
           (*self->bad_cells && cp_prepare_gain_table(context, self->bad_cells, &self->bad));
}

static int size(const void *state, cp_context *context) {
    const unpack *const self = (const unpack *)state;
    const uint32_t hits = cp_capacity(context, self->hits);
    cp_reserve(context, self->cells, hits);
    cp_reserve(context, self->order, self->has_ids ? hits : 0);
    cp_reserve(context, self->lookup, self->has_ids ? cp_lookup_words(self->detector_cells, hits) : 0);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const unpack *const self = (const unpack *)state;
    const uint32_t hits = cp_capacity(context, self->hits);
    if (cp_present(self->records)) {
        if (self->has_ids)
            CP_LAUNCH(context, unpack_sort_records, self, hits / 2);
        CP_LAUNCH(context, unpack_fill_records, self, hits / CP_AT_ONCE);
    } else {
        if (self->has_ids)
            CP_LAUNCH(context, unpack_sort, self, hits / 2);
        CP_LAUNCH(context, unpack_fill, self, hits / CP_AT_ONCE);
    }
    return CP_OK;
}

CP_MODULE = {CP_MODULE_HEAD,
             .name = "unpack",
             .help = "Turns hits into cells: orders them by geometry index, fills in absent columns, calibrates and "
                     "checks. See docs/algorithms.md#unpacking.\n\n"
                     "[cells]\n"
                     "module = unpack\n",
             .state_size = sizeof(unpack),
             .params = params,
             .ports = ports,
             .errors = errors,
             .configure = configure,
             .setup = setup,
             .prepare = prepare,
             .size = size,
             .produce = produce};
