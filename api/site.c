/* The job's geometry, conditions and GPU: loaded when a session first needs them, and kept for the next. */
#include "api/job.h"
#include "devices/devices.h"
#include "files/detector.h"

#include <stdlib.h>
#include <string.h>

/* A conditions table from memory. */
typedef struct given_table {
    const char *name; /* without "cells/" */
    uint32_t first_run;
    cp_array array;
    double factor;
    struct given_table *next;
} given_table;

static const char *short_name(const char *name) {
    name += *name == '/';
    return strncmp(name, "cells/", strlen("cells/")) == 0 ? name + strlen("cells/") : name;
}

/* The table that holds for the run, or else any of that name, or else NULL. */
static const given_table *find_given(const job_site *site, const char *name, uint32_t run) {
    const given_table *any = NULL, *holding = NULL;
    EACH (const given_table, table, site->given)
        if (strcmp(table->name, short_name(name)) == 0) {
            any = table;
            if (table->first_run <= run && (!holding || table->first_run > holding->first_run))
                holding = table;
        }
    return holding ? holding : any;
}

static bool has_table(void *user, const char *name) {
    const job_site *site = user;
    return find_given(site, name, 0) || conditions_has(site->conditions, name);
}

static int find_interval(void *user, uint32_t run, run_interval *interval, cp_error *error) {
    const job_site *site = user;
    conditions_interval(site->conditions, run, interval, error);
    EACH (const given_table, table, site->given)
        if (table->first_run <= run)
            interval->first_run = (uint32_t)cp_most(interval->first_run, table->first_run);
        else if (find_given(site, table->name, run)->first_run <= run)
            interval->last_run = (uint32_t)cp_least(interval->last_run, table->first_run - 1);
        else
            return cp_error_set(error, CP_ERROR, "run %u is before all conditions that were given for \"%s\"", run,
                                table->name);
    return error->status;
}

static int read_table(void *user, const char *name, uint32_t run, cp_type type, cp_host_pool *pool,
                      cp_conditions *table, cp_error *error) {
    const job_site *site = user;
    const given_table *given = find_given(site, name, run);
    if (!given)
        return conditions_read(site->conditions, name, run, type, pool, table, error);
    const cp_array *array = &given->array;
    const uint64_t count = (uint64_t)array->rows * array->width;
    if (!strchr(given->name, '/') && site->geometry && array->rows != site->geometry->cells)
        return cp_error_set(error, CP_ERROR, "the conditions \"%s\" have %u rows, but the geometry has %u cells", name,
                            array->rows, site->geometry->cells);
    void *data = cp_pool_alloc(pool, count, cp_type_size(type), error);
    const uint64_t done = data ? cp_convert_numbers(array->type, array->data, type, data, count, given->factor) : count;
    if (done < count)
        return cp_error_set(error, CP_ERROR, "the conditions \"%s\" have the value %s, which is not an exact %s", name,
                            cp_format_number(array->type, array->data, done).text, cp_type_name(type));
    *table = (cp_conditions){data, array->rows, array->width};
    return error->status;
}

static void drop_conditions(job_site *site) {
    detector_forget(&site->detector);
    conditions_close(site->conditions);
    free(site->paths);
    site->conditions = NULL;
    site->paths = NULL;
}

static void drop_geometry(job_site *site) {
    drop_conditions(site);
    geometry_free(site->geometry);
    free(site->geometry_path);
    site->geometry = NULL;
    site->geometry_path = NULL;
}

int site_take_geometry(job_site *site, const cp_geometry *geometry, cp_error *error) {
    cp_geometry *copy;
    if (geometry_copy(geometry, &copy, &site->given_digest, error))
        return error->status;
    drop_geometry(site);
    site->geometry = copy;
    site->geometry_given = true;
    return CP_OK;
}

int site_take_conditions(job_site *site, const char *name, uint32_t first_run, const cp_array *table, const char *unit,
                         cp_error *error) {
    const bool noise = strcmp(short_name(name), "noise") == 0;
    const double factor = cp_unit_factor(unit, noise ? "MeV" : cp_standard_unit(unit));
    if (!table->data || !table->rows || !table->width || (size_t)table->type > CP_F64 || factor == 0)
        return cp_error_set(error, CP_ERROR, "the conditions \"%s\" need numbers, a type, rows and a width%s", name,
                            noise ? ", and a unit of energy or none" : "");
    const size_t bytes = (size_t)table->rows * table->width * cp_type_size(table->type);
    given_table given = {cp_pool_print(&site->pool, error, "%s", short_name(name)), first_run, *table, factor,
                         site->given};
    given.array.data = cp_pool_copy(&site->pool, table->data, bytes, error);
    given_table *added = error->status ? NULL : cp_pool_copy(&site->pool, &given, sizeof given, error);
    if (!added)
        return error->status;
    detector_forget(&site->detector);
    site->given = added;
    const double numbers[] = {first_run, factor, table->type, table->width};
    site->given_digest = cp_digest(cp_digest(site->given_digest, name, strlen(name)), numbers, sizeof numbers);
    site->given_digest = cp_digest(site->given_digest, table->data, bytes);
    return CP_OK;
}

typedef struct preparation {
    job_site *site;
    const job_settings *settings;
} preparation;

static int load_detector(job_site *site, const job_settings *settings, cp_error *error) {
    if (!site->geometry_given && !site->geometry_path) {
        if (*settings->geometry &&
            geometry_load(settings->geometry, (uint32_t)settings->threads, &site->geometry, error))
            return error->status;
        site->geometry_path = strdup(settings->geometry);
    }
    if (!site->conditions)
        conditions_open(settings->conditions.word, settings->conditions.count, site->geometry, &site->conditions,
                        error);
    site->detector = (detector){
        site->geometry, site, has_table, find_interval, read_table, site->detector.lasting, site->detector.intervals};
    return error->status;
}

static int prepare_part(void *shared, uint64_t index, cp_error *error) {
    const preparation *self = shared;
    job_site *site = self->site;
    if (index == 0)
        return load_detector(site, self->settings, error);
    site->no_gpu.status = CP_OK;
    cuda_open(&site->device, (int)self->settings->device, &site->no_gpu);
    site->asked = self->settings->device + 1;
    return CP_OK;
}

/* Starting a GPU takes about as long as reading a geometry, so the two overlap. */
int site_prepare(job_site *site, const job_settings *settings, bool wants_gpu, cp_error *error) {
    cp_host_pool pool = {0};
    const char *paths = "";
    for (uint32_t i = 0; paths && i < settings->conditions.count; i++)
        paths = cp_pool_print(&pool, error, "%s%s\n", paths, settings->conditions.word[i]);
    const bool opens = wants_gpu && site->asked != settings->device + 1;
    if (!site->geometry_given && (!site->geometry_path || strcmp(site->geometry_path, settings->geometry) != 0))
        drop_geometry(site);
    if (paths && (opens || !site->paths || strcmp(site->paths, paths) != 0)) {
        drop_conditions(site);
        site->paths = strdup(paths);
    }
    cp_pool_free(&pool);
    return cp_run_tasks(prepare_part, &(preparation){site, settings}, 1 + opens, 2, error);
}

uint32_t site_first_run(const job_site *site) {
    uint32_t run = conditions_first_run(site->conditions);
    EACH (const given_table, table, site->given)
        run = (uint32_t)cp_most(run, table->first_run);
    return run;
}

void site_close(job_site *site) {
    drop_geometry(site);
    cp_pool_free(&site->pool);
}
