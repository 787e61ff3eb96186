/* The reader of job files: syntax, includes, variables, overrides, limits and the resolved job. */
#include "job/config.h"
#include "scratch_folder.h"
#include "suite.h"

#include <stdlib.h>
#include <string.h>

static cp_error error;

static job_config *parse(const char *text) {
    job_config *config;
    error = (cp_error){CP_OK, ""};
    config_parse("job.ini", text, strlen(text), &config, &error);
    return config;
}

static void check_resolved(job_config *config, const char *expected) {
    CHECK_TEXT(config ? config_resolved(config, RESOLVED_WHOLE, &error) : error.text, expected);
    config_free(config);
}

static void check_refused(const char *text, const char *message) {
    CU_ASSERT_PTR_NULL(parse(text));
    CU_ASSERT_EQUAL(error.status, CP_BAD_JOB);
    CHECK_PART(error.text, message);
}

static void typed_forms_equal_the_clean_file(void) {
    static const char *const forms[] = {
        "[a]\nx = 1 2\ny = z\n[empty]",
        "\xEF\xBB\xBF[a]\r\nx = 1 2\r\ny = z\r\n[empty]\r\n",
        "[a]\rx = 1 2\ry = z\r[empty]\r",
        "  [ a ] ; first\n    x=1 2 # why\n\ty\t=\tz\t; so\n\n# [b]\n; y = 1\n[empty]# none\n",
        "[a]\nx: \"1 2\"\ny = 'z'\n[empty]\n",
        "[a]\nx =\n   1 ; one\n\n   2\ny = z\n[empty]\n",
        "[a]\n  x:1\n    2\n  y:z\n[empty]\n",
        "[a]\nx = 1\\\n2\ny = z\n[empty]\n",
        "[JOB]\n[a]\nx\xC2\xA0=\302\2401 2\ny = z\n[empty]\n",
    };
    for (size_t i = 0; i < CP_LENGTH(forms); i++)
        check_resolved(parse(forms[i]), "[job]\n\n[a]\nx = 1 2\ny = z\n\n[empty]\n");
}

static void comment_marks_within_words_and_quotes_are_text(void) {
    check_resolved(parse("[a]\nx = run#1;2\ny = \"a ; b\" ; c\nz = it's ; d\nw = 'it''s'\n"),
                   "[job]\n\n[a]\nx = \"run#1;2\"\ny = \"a ; b\"\nz = \"it's\"\nw = \"it's\"\n");
}

static void long_lines_and_names_stay_whole(void) {
    char text[12000];
    snprintf(text, sizeof text, "; %03000d = 1\n[%0100d]\nfiles = %05000d=x\n[%0100d]\nkey%300s= 2\n", 0, 1, 7, 2, "");
    job_config *config = parse(text);
    CU_ASSERT_PTR_NOT_NULL(config);
    if (!config)
        return;
    const job_section *first = config->sections->next;
    CU_ASSERT_EQUAL(strlen(first->name), 100);
    CU_ASSERT_EQUAL(strlen(first->settings->value), 5002);
    CU_ASSERT_PTR_NULL(first->settings->next);
    CHECK_TEXT(config_get(first->next, "key")->place, "job.ini:5");
    config_free(config);
}

static void mistakes_name_their_line(void) {
    check_refused("[a]\nx = 1\n\nX = 2\n", "job.ini:4: [a] repeats the key \"X\" of job.ini:2");
    check_refused("[a]\n[b]\n[A]\n", "job.ini:3: the section [A] is already at job.ini:1");
    check_refused("x = 1\n", "job.ini:1: the key \"x\" comes before any [section]");
    check_refused("[a]\r\n\r\nx 1\r\n", "job.ini:3: expected KEY = VALUE, [SECTION] or a comment, but found \"x 1\"");
    check_refused("[a]\nseed threshold = 1\n", "job.ini:2: expected KEY = VALUE");
    check_refused("[a]\n  file = out.h5\n  sync no\n", "job.ini:3: expected KEY = VALUE");
    check_refused("[a]\n= 1\n", "job.ini:2: expected KEY = VALUE");
    check_refused("[a\n", "job.ini:1: expected [NAME]");
    check_refused("[a.b]\n", "job.ini:1: expected [NAME]");
    check_refused("[a] x = 1\n", "job.ini:1: expected [NAME]");
    check_refused("[a]\nenabled = maybe\n", "job.ini:2: [a] enabled is \"maybe\", but must be true or false");
    check_refused("[a]\nx = ${HOME\n", "job.ini:2: \"${HOME\" is not of the form ${NAME}");
    job_config *config;
    error = (cp_error){CP_OK, ""};
    config_parse("job.ini", "\xFF\xFE[\0a\0", 6, &config, &error);
    CHECK_PART(error.text, "UTF-16");
}

static void variables_expand_once(void) {
    setenv("CP_TEST_TEXT", "a ; ${HOME}", 1);
    const char *resolved = "[job]\n\n[a]\nx = \"<a ; $${HOME}>\"\ny = $${HOME} $HOME\n";
    check_resolved(parse("[a]\nx = <${CP_TEST_TEXT}>\ny = $${HOME} $HOME\n"), resolved);
    check_resolved(parse(resolved), resolved);
}

static void overrides_keep_the_order(void) {
    job_config *config = parse("[grown]\nx = 1\ny = 2\n[b]\nenabled = no\n[c]\n");
    static const char *const overrides[] = {"grown.x=3", "Grown.X=4=5 ; 6", "job.threads=2", "b.enabled=on",
                                            "c.enabled=0"};
    for (size_t i = 0; i < CP_LENGTH(overrides); i++)
        CU_ASSERT_EQUAL(config_override(config, overrides[i], &error), CP_OK);
    CHECK_TEXT(config_resolved(config, RESOLVED_WHOLE, &error),
               "[job]\nthreads = 2\n\n[grown]\nx = \"4=5 ; 6\"\ny = 2\n\n[b]\nenabled = on\n");
    CU_ASSERT_EQUAL(config_override(config, "gorwn.x=1", &error), CP_BAD_JOB);
    CHECK_TEXT(error.text, "command line: job.ini has no section [gorwn]; did you mean \"grown\"?");
    error = (cp_error){CP_OK, ""};
    CU_ASSERT_EQUAL(config_override(config, "x=1.5", &error), CP_BAD_JOB);
    CHECK_PART(error.text, "is not of the form SECTION.KEY=VALUE");
    config_free(config);
}

static void a_job_changes_what_it_includes(void) {
    enter_scratch_folder();
    write_file("standard/base.ini", "[job]\nbatch = 1\n[a]\nx = 1\ny = 2\n[b]\n");
    write_file("standard/middle.ini", "include = base.ini\n[a]\ny = 3\n");
    job_config *config = parse("[job]\ninclude = standard/middle.ini\nbatch = 2\n[c]\n[a]\nz = 4\n");
    CU_ASSERT_PTR_NOT_NULL_FATAL(config);
    const job_setting *inherited = config_get(config_find(config, "a"), "x");
    CHECK_TEXT(inherited->place, "base.ini:4");
    CHECK_PART(inherited->folder, "/standard");
    check_resolved(config, "[job]\nbatch = 2\n\n[a]\nx = 1\ny = 3\nz = 4\n\n[b]\n\n[c]\n");
    check_refused("[job]\nbatch = 2\ninclude = standard/base.ini\n", "job.ini:3: include must come before");
    check_refused("\ninclude = absent.ini\n", "job.ini:2: cannot read the job file");
    check_refused("include = standard\n", "Is a directory");
    check_refused("include = ${CP_TEST_UNSET}/a.ini\n", "${CP_TEST_UNSET}, which is not set");
    leave_scratch_folder();
}

static void limits_are_refused_by_name(void) {
    enter_scratch_folder();
    write_file("loop.ini", "include = ./loop.ini\n");
    check_refused("include = loop.ini\n", "loop.ini:1: ./loop.ini includes itself");
    for (int depth = 0; depth <= MAX_INCLUDE_DEPTH; depth++) {
        char name[16], text[32] = "";
        snprintf(name, sizeof name, "%d.ini", depth);
        if (depth < MAX_INCLUDE_DEPTH)
            snprintf(text, sizeof text, "include = %d.ini", depth + 1);
        write_file(name, text);
    }
    check_resolved(parse("include = 1.ini"), "[job]\n");
    check_refused("include = 0.ini", "includes may be 16 deep");
    CU_ASSERT_EQUAL(truncate("16.ini", MAX_JOB_BYTES + 1), 0);
    check_refused("include = 16.ini", "at most 64 MiB");
    leave_scratch_folder();
}

CP_SUITE("job files", CP_TEST(typed_forms_equal_the_clean_file),
         CP_TEST(comment_marks_within_words_and_quotes_are_text), CP_TEST(long_lines_and_names_stay_whole),
         CP_TEST(mistakes_name_their_line), CP_TEST(variables_expand_once), CP_TEST(overrides_keep_the_order),
         CP_TEST(a_job_changes_what_it_includes), CP_TEST(limits_are_refused_by_name))
