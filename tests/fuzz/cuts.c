/* The cuts of `select`, run on a small table, and the quantities and edges of `histogram`. */
#include "../../plugins/select/cuts.h"
#include "../../plugins/histogram/axis.h"
#include "fuzz.h"

#define SAMPLE_COLUMNS(X)             \
    X(float, energy, 1, 0, "MeV", "") \
    X(double, axis, 3, 0, "", "")     \
    X(int64_t, id, 1, 0, "", "")      \
    X(uint8_t, good, 1, CP_SCALAR, "", "")
CP_TABLE(sample, SAMPLE_COLUMNS)

static bool first_row_passes(const cut_program *cuts) {
    static float energy[] = {5000};
    static double direction[] = {0, -1, 0.5};
    static int64_t id[] = {INT64_MIN};
    static uint8_t good[] = {1};
    const cp_address addresses[] = {
        {(char *)energy, 4, 0}, {(char *)direction, 24, 0}, {(char *)id, 8, 0}, {(char *)good, 0, 1}};
    cp_extent extents[] = {{0, 0, 0}, {1, 1, 0}};
    return passes(cuts, (cp_event){addresses, extents, NULL, 0, 0}, (cp_table){1, 0}, 0);
}

/* "not (CUTS)" must give the opposite of CUTS. */
static void check_cuts(const char *text) {
    cut_program cuts = {.step_count = 0}, opposite = cuts;
    reader plain = {text, &sample_schema, ""};
    REQUIRE(read_cuts(&plain, &cuts) == !plain.problem[0]);
    char *negated;
    REQUIRE(asprintf(&negated, "not (%s)", text) > 0);
    reader wrapped = {negated, &sample_schema, ""};
    if (!plain.problem[0] && read_cuts(&wrapped, &opposite))
        REQUIRE(first_row_passes(&cuts) != first_row_passes(&opposite));
    free(negated);
}

static void check_axis(const char *text) {
    quantity value;
    reader name = {text, &sample_schema, ""}, range = name;
    REQUIRE(read_reduction(&name, &value) == !name.problem[0]);
    double edges[8] = {0};
    const axis along = {{ROW_COUNT, {0}}, 7, edges};
    if (read_edges(&range, "MeV", edges, 2) && divide_range(&range, edges, along.bins, strlen(text) % 2))
        for (uint32_t i = 0; i <= along.bins; i++)
            REQUIRE(find_slot(&along, edges[i]) == i + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size);
    check_cuts(text);
    check_axis(text);
    free(text);
    return 0;
}
