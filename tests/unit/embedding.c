/* The embedding calls, on a job of the toy plugins. */
#include "scratch_folder.h"
#include "suite.h"

#include "../plugins/toy.h"

#include <calopipe/calopipe.h>

static const uint32_t numbers[] = {4, 5, 6, 7}, tag = 9;
static const void *const columns[] = {numbers, &tag};

/* The job's own source has ten events of five rows. */
static cp_job *open_job(const char *override) {
    char text[PATH_MAX + 256];
    char *plugins = realpath("tests/plugins", NULL);
    snprintf(text, sizeof text,
             "[job]\nplugin_path = \"%s\"\nbackend = cpu\nthreads = 2\n[input]\nmodule = toy_source\n"
             "[more]\nmodule = toy_repeat\nfactor = 2\n",
             plugins ? plugins : "");
    free(plugins);
    enter_scratch_folder();
    write_file("job.ini", text);
    cp_job *job;
    cp_job_open("job.ini", (const char *const[]){"more.fault=raise", override, NULL}, &job);
    leave_scratch_folder();
    return job;
}

static cp_job *start_fed_job(const char *override) {
    cp_job *job = open_job(override);
    cp_job_feed(job, "mine", &toy_items_schema);
    cp_job_keep(job, "more");
    cp_job_start(job);
    CHECK_TEXT(cp_job_error(job), "");
    return job;
}

static void check_doubled(cp_job *job, uint64_t event, uint32_t rows) {
    cp_array values, tags;
    CU_ASSERT_FATAL(cp_job_column(job, event, "more", "value", &values) == CP_OK);
    CU_ASSERT_FATAL(values.rows == 2 * rows && values.width == 1 && values.type == CP_U32);
    for (uint32_t i = 0; i < values.rows; i++)
        CU_ASSERT(((const uint32_t *)values.data)[i] == numbers[i / 2]);
    CU_ASSERT_FATAL(cp_job_column(job, event, "more", "tag", &tags) == CP_OK && tags.rows == 1);
    CU_ASSERT(*(const uint32_t *)tags.data == tag);
}

static void pushed_events_come_back_run_after_run(void) {
    cp_job *job = start_fed_job("more.fault=none");
    for (uint32_t events = 0; events < 40; events += 13) {
        for (uint32_t i = 0; i < events; i++)
            CU_ASSERT(cp_job_push(job, 1, i, (const uint32_t[]){i % 5}, columns) == CP_OK);
        CU_ASSERT(cp_job_run(job) == CP_OK);
        for (uint32_t i = 0; i < events; i++)
            check_doubled(job, i, i % 5);
    }
    CU_ASSERT(cp_job_finish(job) == CP_OK);
    CU_ASSERT(cp_job_run(job) == CP_ERROR);
    CHECK_TEXT(cp_job_error(job), "cp_job_run was called after cp_job_finish");
    cp_job_close(job);
}

static void a_bad_event_is_skipped_or_returned(void) {
    for (int skip = 0; skip < 2; skip++) {
        cp_job *job = start_fed_job(skip ? "job.on_error=skip" : NULL);
        for (uint32_t i = 0; i < 5; i++)
            cp_job_push(job, 7, 50 + i, (const uint32_t[]){4}, columns);
        CU_ASSERT(cp_job_run(job) == (skip ? CP_OK : CP_ERROR));
        CHECK_TEXT(cp_job_error(job), skip ? "" : "run 7, event 53 (position 3): [more] dislikes the value 4");
        if (skip) {
            cp_array values;
            CU_ASSERT(cp_job_column(job, 3, "more", "value", &values) == CP_OK && values.rows == 0);
            CHECK_TEXT(cp_job_skip_reason(job, 3), "[more] dislikes the value 4");
            CU_ASSERT(cp_job_skip_reason(job, 4) == NULL);
            check_doubled(job, 4, 4);
        }
        cp_job_close(job);
    }
}

static void products_of_the_own_source_can_be_kept(void) {
    cp_job *job = open_job("more.fault=none");
    cp_array values;
    CU_ASSERT_FATAL(!cp_job_keep(job, "more") && !cp_job_start(job) && !cp_job_run(job));
    CU_ASSERT_FATAL(cp_job_column(job, 9, "more", "value", &values) == CP_OK && values.rows == 10);
    CU_ASSERT(((const uint32_t *)values.data)[9] == 9004);
    CU_ASSERT(cp_job_column(job, 10, "more", "value", &values) == CP_ERROR);
    CHECK_PART(cp_job_error(job), "event 10, but the last run kept 10");
    cp_job_close(job);
}

static void check_failure(cp_job *job, int status, int expected, const char *message) {
    CU_ASSERT(status == expected);
    CHECK_PART(cp_job_error(job), message);
    cp_job_close(job);
}

static void mistakes_are_returned(void) {
    cp_job *job = open_job("mroe.factor=1");
    check_failure(job, cp_job_start(job), CP_BAD_JOB, "did you mean \"more\"");
    job = open_job(NULL);
    check_failure(job, cp_job_run(job), CP_ERROR, "cp_job_run was called before cp_job_start");
    job = open_job(NULL);
    cp_job_keep(job, "mor");
    check_failure(job, cp_job_start(job), CP_BAD_JOB, "did you mean \"more\"");
    job = start_fed_job(NULL);
    check_failure(job, cp_job_push(job, 1, 1, (const uint32_t[]){1}, (const void *[]){NULL, &tag}), CP_ERROR,
                  "NULL for mine.value");
    job = start_fed_job(NULL);
    cp_job_stop(job);
    check_failure(job, cp_job_run(job), CP_ERROR, "the job was stopped");
}

CP_SUITE("embedding", CP_TEST(pushed_events_come_back_run_after_run), CP_TEST(a_bad_event_is_skipped_or_returned),
         CP_TEST(products_of_the_own_source_can_be_kept), CP_TEST(mistakes_are_returned))
