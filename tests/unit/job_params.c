/* Parameters: numbers and units, choices, lists, paths and samplings. */
#include "every_param.h"
#include "job/params.h"
#include "scratch_folder.h"
#include "suite.h"

static job_config *config;
static cp_error error;
static settings state;

static int fill_job(const char *text, const cp_param *table) {
    config_free(config);
    error = (cp_error){CP_OK, ""};
    state = (settings){.flag = false};
    if (config_parse("job.ini", text, strlen(text), &config, &error))
        return error.status;
    return params_fill(config, config->sections->next, table, ports, &geometry, &state, &error);
}

/* Whatever is accepted must also come back unchanged from the resolved job. */
static bool fill(const char *line) {
    char text[2 * PATH_MAX];
    snprintf(text, sizeof text, "[a]\n%s\n", line);
    if (fill_job(text, params))
        return false;
    snprintf(text, sizeof text, "%s", config_resolved(config, RESOLVED_WHOLE, &error));
    return !fill_job(text, params) && text_matches(config_resolved(config, RESOLVED_WHOLE, &error), text, true);
}

#define CHECK_REFUSED(line, message) \
    CU_ASSERT(!fill(line) && error.status == CP_BAD_JOB && text_matches(error.text, message, false))

static void defaults_reach_the_state_and_the_resolved_job(void) {
    CU_ASSERT(fill("Cells = x") && state.count == 3 && state.memory == 1 << 20 && state.cut == 500 && state.mode == 1);
    CHECK_TEXT(config_resolved(config, RESOLVED_WHOLE, &error),
               "[job]\n\n[a]\ncells = x\nflag = false\ncount = 3\nmemory = 1 MiB\ncut = 500\nangle = 0\nsteps =\n"
               "mode = slow\nlabel =\nfile =\nnames = a b\nfiles =\nlayers = EMB2\n");
    const cp_param required[] = {CP_PATH(settings, file, NULL, "where to write"), CP_PARAMS_END};
    CU_ASSERT_EQUAL(fill_job("[a]\nfile =", required), CP_BAD_JOB);
    CHECK_TEXT(error.text, "job.ini:2: [a] needs a value for \"file\" (where to write)");
}

static void numbers_convert_exactly(void) {
    CU_ASSERT(fill("cut = 0.5 GeV") && state.cut == 500);
    CU_ASSERT(fill("cut = 3 mev") && state.cut == 3 && fill("cut = 4 MEV") && state.cut == 4);
    CU_ASSERT(cp_unit_factor("µm", "mm") == 1e-3 && cp_unit_factor("Mm", "mm") == 0 && cp_unit_factor("Ps", "ns") == 0);
    cp_quantity angle;
    CU_ASSERT(!*cp_parse_quantity("180°", "rad", &angle) && angle.value == 3.141592653589793);
    CU_ASSERT(fill("CUT = '.25gev'") && state.cut == 250);
    CU_ASSERT(fill("cut = 2eV") && state.cut == 2e-6f);
    CU_ASSERT(fill("cut = +1E3") && state.cut == 1000);
    CU_ASSERT(fill("angle = \xE2\x88\x92"
                   "180 deg") &&
              state.angle == -3.141592653589793);
    CU_ASSERT(fill("steps = 0 1.1 GeV, 2 TeV") && state.steps.count == 3 && state.steps.value[1] == 1100);
    CU_ASSERT(fill("count = 9007199254740993") && state.count == 9007199254740993);
    CU_ASSERT(fill("count = 1e6") && state.count == 1000000);
    CU_ASSERT(fill("count = 010") && state.count == 10);
    CU_ASSERT(fill("count = 0x10") && state.count == 16);
    CU_ASSERT(fill("count = -5") && state.count == -5);
    CU_ASSERT(fill("memory = 1.5 GiB") && state.memory == 3 << 29);
}

static void wrong_numbers_name_the_cause(void) {
    CHECK_REFUSED("cut = 4,5", "job.ini:2: [a] cut is \"4,5\", but must be a finite number; a comma");
    CHECK_REFUSED("steps = 4,5", "a comma is neither");
    CHECK_REFUSED("steps = 1 2 GeV", "all have a unit");
    CHECK_REFUSED("cut = 5 meV", "with one of the units");
    CHECK_REFUSED("cut = 5 mm", "in MeV or with one of the units eV, keV, MeV, GeV, TeV");
    CHECK_REFUSED("count = 5 GeV", "a whole number without a unit");
    CHECK_REFUSED("count = 2.5", "a whole number");
    CHECK_REFUSED("count = 9223372036854775808", "smaller than 2^63");
    CHECK_REFUSED("cut = nan", "a finite number");
    CHECK_REFUSED("cut = 1e999", "a finite number");
    CHECK_REFUSED("cut = 1 000", "a finite number");
    CHECK_REFUSED("cut =", "a finite number");
    CHECK_REFUSED("cut = -1", "at least 0 MeV");
    CHECK_REFUSED("cut = 11 TeV", "at most 10000000 MeV");
}

static void wrong_names_get_the_nearest(void) {
    CHECK_REFUSED("cuont = 1", "job.ini:2: [a] has no key \"cuont\"; did you mean \"count\"?");
    CHECK_REFUSED("cell = x", "did you mean \"cells\"?");
    CHECK_REFUSED("mode = quick", "mode cannot be \"quick\"; the choices are: fast slow");
    CHECK_REFUSED("layers = EMB1 tile", "no sampling or calorimeter \"tile\"; did you mean \"Tile\"?");
    CHECK_REFUSED("label = ${CP_TEST_UNSET}", "job.ini:2: [a] label uses ${CP_TEST_UNSET}, which is not set");
    CHECK_REFUSED("file = \"out.h5", "with quotes at both ends or at neither");
    CHECK_REFUSED("names = a \"b", "a quote that does not end its word");
}

static void words_and_samplings_are_lists(void) {
    CU_ASSERT(fill("flag = Yes\nmode = FAST") && state.flag && state.mode == 0);
    CU_ASSERT_FATAL(fill("names = x,y, 'p ; q' \"\"\"\"") && state.names.count == 4);
    CHECK_TEXT(state.names.word[2], "p ; q");
    CHECK_TEXT(state.names.word[3], "\"");
    CU_ASSERT(fill("names = 'p q'") && state.names.count == 2);
    CU_ASSERT(fill("names = 'p q',") && state.names.count == 1);
    CU_ASSERT_FATAL(fill("layers = EMB2 HAD EM") && state.layers.bits[0] == 7 && state.layers.entries == 3);
    CU_ASSERT(memcmp(state.layers.entry, (uint8_t[]){2, 0, 1}, 3) == 0);
    CU_ASSERT(fill("layers = all") && state.layers.bits[0] == 7 && state.layers.entries == 1);
    CU_ASSERT(fill("layers = none") && state.layers.bits[0] == 0 && state.layers.entries == 0);
}

static void paths_start_at_their_file_and_patterns_expand_bytewise(void) {
    static const char *const names[] = {"z.h5", "r10.h5", "r9.h5", "rB.h5", "ra.h5", "x[1].h5", "my ${file}.h5"};
    enter_scratch_folder();
    char path[2 * PATH_MAX];
    for (size_t i = 0; i < CP_LENGTH(names); i++) {
        snprintf(path, sizeof path, "odd [1]/%s", names[i]);
        write_file(path, "");
    }
    write_file("odd [1]/a.ini", "[a]\nfiles = z.h5, r*.h5\n  x[1].h5 \"my *.h5\"\nfile = ./out put.h5");
    CU_ASSERT_FATAL(fill_job("include = odd [1]/a.ini", params) == CP_OK && state.files.count == CP_LENGTH(names));
    snprintf(path, sizeof path, "%s", config_resolved(config, RESOLVED_WHOLE, &error));
    CU_ASSERT_FATAL(fill_job(path, params) == CP_OK && state.files.count == CP_LENGTH(names));
    for (size_t i = 0; i < CP_LENGTH(names); i++) {
        snprintf(path, sizeof path, "%s/odd [1]/%s", scratch_folder, names[i]);
        CHECK_TEXT(state.files.word[i], path);
    }
    CHECK_PART(state.file, "/odd [1]/out put.h5");
    CU_ASSERT(fill("files = odd [1]/z.h5") && state.files.count == 1);
    CU_ASSERT(fill("files = -\nfile = -") && strcmp(state.files.word[0], "-") == 0 && strcmp(state.file, "-") == 0);
    CHECK_REFUSED("files = */r9.h5 */z.h5 */r*.h5", "/odd [1]/r9.h5 twice");
    CHECK_REFUSED("files = */z.h5 *.root", "job.ini:2: [a] files: no file matches \"/");
    CU_ASSERT(fill("file = calopipe:demo.ini") && text_matches(state.file, "/calopipe/demo.ini", false));
    leave_scratch_folder();
}

CP_SUITE("parameters", CP_TEST(defaults_reach_the_state_and_the_resolved_job), CP_TEST(numbers_convert_exactly),
         CP_TEST(wrong_numbers_name_the_cause), CP_TEST(wrong_names_get_the_nearest),
         CP_TEST(words_and_samplings_are_lists), CP_TEST(paths_start_at_their_file_and_patterns_expand_bytewise))
