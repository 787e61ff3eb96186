/* Whole batches, many threads, a detector from memory, scans and changes of parameters, through <calopipe/calopipe.h>.
 */
#include "scratch_folder.h"
#include "suite.h"

#include "../plugins/toy.h"

#include <calopipe/calopipe.h>
#include <pthread.h>
#include <stdatomic.h>

enum { EVENTS = 300, THREADS = 8 };

static uint64_t offsets[EVENTS + 1];
static uint32_t values[EVENTS * 7], tags[EVENTS], runs[EVENTS];
static char warnings[1024];

static void note(CP_UNUSED void *user, const char *text) {
    snprintf(warnings + strlen(warnings), sizeof warnings - strlen(warnings), "%s;", text);
}

static cp_job *open_text(const char *sections) {
    const char *backend = getenv("CALOPIPE_TEST_BACKEND");
    char text[1024];
    snprintf(text, sizeof text, "[job]\nplugin_path = tests/plugins\nbackend = %s\nthreads = 3\nbatch = 64\n%s",
             backend ? backend : "cpu", sections);
    for (uint32_t i = 0; i < EVENTS; i++) {
        offsets[i + 1] = offsets[i] + i % 7;
        tags[i] = 1000 + i;
    }
    for (uint32_t i = 0; i < CP_LENGTH(values); i++)
        values[i] = 3 * i;
    cp_job *job;
    cp_job_open_text(text, NULL, &job);
    cp_job_on_warning(job, note, NULL);
    *warnings = '\0';
    return job;
}

static cp_job *open_fed(const char *sections) {
    cp_job *job = open_text(sections);
    cp_job_feed(job, "mine", &toy_items_schema);
    cp_job_keep(job, "more");
    return job;
}

#define REPEAT "[more]\nmodule = toy_repeat\nfactor = 2\n"

static int process(cp_job *job, uint64_t first, uint64_t count, cp_events **result, cp_error *error) {
    const cp_table_data table = {offsets + first, .columns = (const void *const[]){values, tags + first}};
    return cp_job_process(job, &(cp_events){count, &table, 1, .run = runs + first}, result, error);
}

static bool is_repeated(const cp_events *result, uint32_t t, uint64_t first, uint32_t factor, uint32_t offset) {
    const cp_table_data *table = &result->tables[t];
    bool right = true;
    for (uint64_t i = 0; i < result->count; i++)
        right = right && table->offsets[i + 1] == factor * (offsets[first + i + 1] - offsets[first]) &&
                ((const uint32_t *)table->columns[1])[i] == tags[first + i] && result->number[i] == i;
    for (uint64_t row = 0; right && row < table->offsets[result->count]; row++)
        right = ((const uint32_t *)table->columns[0])[row] == values[offsets[first] + row / factor] + offset;
    return right;
}

static bool gives(cp_job *job, uint64_t first, uint64_t count, uint32_t factor, uint32_t offset) {
    cp_events *result;
    cp_error error;
    const bool right = !process(job, first, count, &result, &error) && result->count == count &&
                       is_repeated(result, 0, first, factor, offset);
    cp_events_release(result);
    return right;
}

static void a_result_is_whole_and_outlasts_its_job(void) {
    cp_job *job = open_fed(REPEAT);
    cp_events *result;
    cp_error error;
    CU_ASSERT_FATAL(cp_job_start(job) == CP_OK);
    CU_ASSERT(gives(job, 0, 0, 2, 0) && gives(job, 0, 1, 2, 0) && gives(job, 5, 1, 2, 0));
    CU_ASSERT_FATAL(process(job, 3, EVENTS - 3, &result, &error) == CP_OK);
    CU_ASSERT(cp_job_report(job)->batches > 3 && cp_job_report(job)->reruns > 0);
    cp_job_close(job);
    CU_ASSERT(result->count == EVENTS - 3 && is_repeated(result, 0, 3, 2, 0));
    CHECK_TEXT(result->tables->name, "more");
    CHECK_TEXT(result->tables->schema.columns[1].name, "tag");
    cp_events_release(result);
}

static atomic_uint turn, wrong;

/* Every tenth call has an event of a run without conditions, and only that call may fail. */
static void *submit(void *job) {
    for (uint32_t mine; (mine = turn++) < 3000;) {
        const uint32_t first = mine % 100, count = mine % 3 ? 1 : mine % 50;
        cp_error error;
        if (mine % 10 == 9)
            wrong += process(job, EVENTS - 2, 2, NULL, &error) != CP_ERROR || !strstr(error.text, "run 0 is before");
        else
            wrong += !gives(job, first, count, 2, 40);
    }
    return NULL;
}

static void threads_share_one_job(void) {
    cp_job *job = open_fed(REPEAT "table = toy/shift\n");
    for (uint32_t i = 0; i < EVENTS; i++)
        runs[i] = i + 1 < EVENTS ? 1 + i / 30 : 0;
    for (uint32_t run = 1; run < 8; run++)
        cp_job_conditions(job, "toy/shift", run, &(cp_array){&(double){40}, 1, 1, CP_F64}, "");
    CU_ASSERT_FATAL(cp_job_start(job) == CP_OK);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CU_ASSERT_FATAL(pthread_create(&threads[i], NULL, submit, job) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CU_ASSERT(wrong == 0 && cp_job_finish(job) == CP_OK);
    memset(runs, 0, sizeof runs);
    cp_job_close(job);
}

static void the_job_goes_on_after_a_mistake(void) {
    cp_job *job = open_fed(REPEAT "fault = raise\n");
    cp_events *result;
    cp_error error;
    CU_ASSERT(process(job, 0, 1, &result, &error) == CP_ERROR && !result);
    CU_ASSERT_FATAL(cp_job_start(job) == CP_OK);
    CU_ASSERT(process(job, 0, 9, &result, &error) == CP_ERROR && !result);
    CHECK_TEXT(error.text, "run 0, event 3 (position 3): [more] dislikes the value 9");
    const cp_table_data backwards = {(const uint64_t[]){4, 2}, .columns = (const void *const[]){values, tags}};
    CU_ASSERT(cp_job_process(job, &(cp_events){1, &backwards, .table_count = 1}, &result, &error) == CP_ERROR);
    CHECK_PART(error.text, "go from 4 to 2 in event 0");
    CU_ASSERT(cp_job_column(job, 0, "more", "nothing", &(cp_array){0}) == CP_ERROR &&
              cp_job_keep(job, "mine") == CP_ERROR);
    CU_ASSERT(gives(job, 0, 9, 2, 0));
    cp_job_stop(job);
    CU_ASSERT(!gives(job, 0, 1, 2, 0));
    CU_ASSERT(!cp_job_reset(job) && !cp_job_start(job) && gives(job, 0, 2, 2, 0));
    cp_job_close(job);
}

static void parameters_change_and_constants_stay(void) {
    cp_job *job = open_fed(REPEAT "[a]\nmodule = toy_ledger\nkey = 5\n[b]\nmodule = toy_ledger\nkey = 5\n");
    CU_ASSERT_FATAL(cp_job_set(job, (const char *const[]){"job.threads=1", NULL}) == CP_OK &&
                    cp_job_start(job) == CP_OK);
    CU_ASSERT(cp_job_set(job, (const char *const[]){"more.factor=3", NULL}) == CP_OK && gives(job, 0, 50, 3, 0));
    CU_ASSERT(cp_job_set(job, (const char *const[]){"more.offset=1", "more.factor=many", NULL}) == CP_BAD_JOB);
    CHECK_PART(cp_job_error(job), "factor is \"many\"");
    CU_ASSERT(gives(job, 0, 50, 3, 0));
    CU_ASSERT(cp_job_set(job, (const char *const[]){"b.key=6", NULL}) == CP_OK);
    CHECK_TEXT(warnings, "[a] built 5;[b] built 6;");
    cp_job_close(job);
}

static void a_change_loses_no_output(void) {
    cp_job *job = open_fed(REPEAT "[output]\nmodule = hdf5_output\ncollections = more\nfile = unset.h5\n");
    enter_scratch_folder();
    char file[PATH_MAX + 32] = "output.file=";
    CU_ASSERT_FATAL(getcwd(file + strlen(file), PATH_MAX) != NULL);
    snprintf(file + strlen(file), 32, "/out.h5");
    const char *const overrides[] = {file, NULL};
    CU_ASSERT(!cp_job_set(job, overrides) && !cp_job_start(job) && gives(job, 0, 5, 2, 0));
    CU_ASSERT(cp_job_set(job, overrides) == CP_ERROR);
    CHECK_PART(cp_job_error(job), "call cp_job_finish first");
    CU_ASSERT(cp_job_finish(job) == CP_OK && access("out.h5", F_OK) == 0);
    cp_job_close(job);
    leave_scratch_folder();
}

static void a_scan_is_listed_and_gives_every_point(void) {
    cp_job *job = open_fed(REPEAT);
    cp_events *result = NULL;
    cp_error error;
    CU_ASSERT_FATAL(!cp_job_scan(job, "more.offset=1,20") && !cp_job_check(job));
    const cp_description *found = cp_job_describe(job);
    CU_ASSERT_FATAL(found && found->scan.points == 2 && found->table_count == 5 && found->result_count == 2);
    CHECK_TEXT(found->scan.values[1], "20");
    CHECK_TEXT(found->tables[3].name, "more@1");
    CHECK_TEXT(found->tables[3].schema.columns[0].name, "value");
    CU_ASSERT_FATAL(!cp_job_start(job) && !process(job, 0, 20, &result, &error) && result->table_count == 2);
    CU_ASSERT(result && is_repeated(result, 0, 0, 2, 1) && is_repeated(result, 1, 0, 2, 20));
    CU_ASSERT(cp_job_describe(job)->results[1]->counts[1] == 2 * (int64_t)offsets[20]);
    cp_events_release(result);
    cp_job_close(job);
}

static void the_own_source_is_taken_in_steps(void) {
    cp_job *job = open_text("[input]\nmodule = toy_source\n" REPEAT);
    CU_ASSERT_FATAL(!cp_job_keep(job, "more") && !cp_job_start(job));
    for (uint32_t step = 0; step < 4; step++) {
        cp_events *result;
        cp_error error;
        CU_ASSERT_FATAL(cp_job_take(job, 4, CP_ON_HOST, &result, &error) == CP_OK);
        CU_ASSERT(result->count == (step < 2 ? 4 : step == 2 ? 2 : 0));
        CU_ASSERT(!result->count || *(const uint32_t *)result->tables->columns[1] == 4 * step);
        cp_events_release(result);
    }
    cp_job_close(job);
}

#define GEV_HITS(X) X(int32_t, id, 1, 0, "", "") X(double, energy, 1, 0, "GeV", "")
CP_TABLE(gev_hits, GEV_HITS)

/* Three cells in a row, of which the last is too noisy to count. */
static void a_detector_comes_from_memory(void) {
    const float x[] = {100, 110, 120}, zero[] = {0, 0, 0};
    cp_geometry geometry = {.cells = 3,
                            .samplings = 1,
                            .id = (const uint64_t[]){7, 8, 9},
                            .sampling = (const uint8_t[]){0, 0, 0},
                            .x = x,
                            .y = zero,
                            .z = zero,
                            .eta = zero,
                            .phi = zero,
                            .sampling_name = (const char *const[]){"L"},
                            .calorimeter = (const char *const[]){"C"},
                            .link_offsets = (const uint32_t[]){0, 1, 3, 4},
                            .link_cell = (const uint32_t[]){1, 0, 2, 3},
                            .link_kind = (const uint8_t[]){1, 0, 1, 0}};
    cp_job *job = open_text(
        "geometry = absent.h5\n[cells]\nmodule = unpack\n[clusters]\nmodule = topo_grow\ncell_threshold = 1\n");
    CU_ASSERT(cp_job_geometry(job, &geometry) == CP_ERROR);
    CHECK_PART(cp_job_error(job), "links cell 2 to cell 3, but there are only 3 cells");
    geometry.link_cell = (const uint32_t[]){1, 0, 2, 1};
    const void *const columns[] = {(const int32_t[]){9, 8, 7}, (const double[]){0.25, 0.5, 2}};
    cp_array energy = {0};
    CU_ASSERT_FATAL(
        !cp_job_geometry(job, &geometry) &&
        !cp_job_conditions(job, "noise", 0, &(cp_array){(const float[]){0.1f, 0.1f, 1}, 3, 1, CP_F32}, "GeV") &&
        !cp_job_feed(job, "hits", &gev_hits_schema) && !cp_job_keep(job, "clusters") && !cp_job_start(job) &&
        !cp_job_push(job, 1, 1, (const uint32_t[]){3}, columns) && !cp_job_run(job) &&
        !cp_job_column(job, 0, "clusters", "energy", &energy));
    CU_ASSERT(energy.rows == 1 && *(const float *)energy.data == 2500);
    cp_job_close(job);
}

CP_SUITE("exchange", CP_TEST(a_result_is_whole_and_outlasts_its_job), CP_TEST(threads_share_one_job),
         CP_TEST(the_job_goes_on_after_a_mistake), CP_TEST(parameters_change_and_constants_stay),
         CP_TEST(a_change_loses_no_output), CP_TEST(a_scan_is_listed_and_gives_every_point),
         CP_TEST(the_own_source_is_taken_in_steps), CP_TEST(a_detector_comes_from_memory))
