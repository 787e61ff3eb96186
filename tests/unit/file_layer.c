#include "base/units.h"
#include "files/detector.h"
#include "files/filters.h"
#include "scratch_folder.h"
#include "suite.h"
#include <calopipe/io.h>
#include <calopipe/tools.h>

#include <lzf.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>

static void integers_convert_exactly_or_not_at_all(void) {
    const int64_t wide[] = {0, 255, 256, -1};
    uint8_t narrow[4];
    CU_ASSERT(cp_convert_numbers(CP_I64, wide, CP_U8, narrow, 4, 1) == 2 && narrow[1] == 255);
    CU_ASSERT(cp_convert_numbers(CP_I64, wide + 3, CP_U8, narrow, 1, 1) == 0);
    const uint64_t large[] = {INT64_MAX, (uint64_t)INT64_MAX + 1};
    int64_t converted[2];
    CU_ASSERT(cp_convert_numbers(CP_U64, large, CP_I64, converted, 2, 1) == 1 && converted[0] == INT64_MAX);
    const float floats[] = {-16777215, 0.5f, NAN, INFINITY, 16777216};
    CU_ASSERT(cp_convert_numbers(CP_F32, floats, CP_I64, converted, 1, 1) == 1 && converted[0] == -16777215);
    for (size_t i = 1; i < CP_LENGTH(floats); i++)
        CU_ASSERT(cp_convert_numbers(CP_F32, floats + i, CP_I64, converted, 1, 1) == 0);
}

static void units_convert_within_a_quantity(void) {
    CU_ASSERT(cp_unit_factor("GeV", "MeV") == 1000 && cp_unit_factor("gev/ADC", "MeV") == 1000);
    CU_ASSERT(cp_unit_factor("cm^3", "mm^3") == 1000 && cp_unit_factor("", "ns") == 1);
    CU_ASSERT(cp_unit_factor("eV", "MeV") == 1e-6 && cp_unit_factor("ps", "ns") == 1e-3 && !*cp_standard_unit("mb"));
    CU_ASSERT(cp_unit_factor("cm", "MeV") == 0 && cp_unit_factor("GeV/mm", "MeV") == 0);
}

static void unshuffling_undoes_shuffling(void) {
    enum { COUNT = 101 };
    uint8_t plain[COUNT * 8], shuffled[sizeof plain], restored[sizeof plain + 1];
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (uint8_t)(i % 251 + 1);
    for (uint32_t size = 1; size <= 8; size *= 2)
        for (uint64_t wanted = 0; wanted <= COUNT; wanted++) {
            memset(restored, 0, sizeof restored);
            shuffle_bytes(plain, shuffled, COUNT, size);
            unshuffle_bytes(shuffled, restored, COUNT, size, wanted);
            CU_ASSERT(memcmp(plain, restored, wanted * size) == 0 && restored[wanted * size] == 0);
        }
}

/* Noise, runs, and copies from up to twice as far back as a match can reach. */
static void fill_with_patterns(uint8_t *data, size_t bytes, unsigned *seed) {
    for (size_t at = 0; at < bytes;) {
        const size_t end = cp_least(bytes, at + 1 + (size_t)rand_r(seed) % (1u << rand_r(seed) % 11));
        const size_t distances[] = {0, 1, 8192, 8193, (size_t)rand_r(seed) % 16384};
        for (const size_t back = distances[(size_t)rand_r(seed) % CP_LENGTH(distances)]; at < end; at++)
            data[at] = back && back <= at ? data[at - back] : (uint8_t)rand_r(seed);
    }
}

static void liblzf_unpacks_what_we_pack(void) {
    for (unsigned trial = 0, seed = 1; trial < 400; trial++) {
        const size_t bytes = trial < 300 ? 1 + trial : 1 + (size_t)rand_r(&seed) % 40000;
        uint8_t *data = calloc(1, bytes + LZF_SLACK), *packed = malloc(bytes + bytes / 32 + LZF_SLACK);
        uint8_t *restored = malloc(bytes);
        if (trial % 4)
            fill_with_patterns(data, bytes, &seed);
        const size_t length = pack_lzf(data, bytes, packed);
        CU_ASSERT(lzf_decompress(packed, (unsigned)length, restored, (unsigned)bytes) == bytes &&
                  memcmp(data, restored, bytes) == 0);
        CU_ASSERT(trial % 4 || length < 8 + bytes / 80);
        free(data);
        free(packed);
        free(restored);
    }
}

enum { ROWS = 200000, PIECE = 777 };

static int check_piece(void *dataset, uint64_t index, cp_error *error) {
    uint32_t values[PIECE];
    cp_dataset_read(dataset, index * PIECE, PIECE, CP_U32, "", values, error);
    for (uint32_t i = 0; i < PIECE && !error->status; i++)
        if (values[i] != index * PIECE + i)
            cp_error_set(error, CP_ERROR, "a wrong value");
    return error->status;
}

static void threads_share_compressed_chunks(void) {
    static uint32_t values[ROWS];
    for (uint32_t i = 0; i < ROWS; i++)
        values[i] = i;
    enter_scratch_folder();
    cp_error error = {0};
    cp_draft *draft = cp_draft_open("a.h5", "events", &(cp_draft_options){1, 4, true}, &error);
    cp_write_array(draft, "values", CP_U32, 1, &(uint64_t){ROWS}, "", values, &error);
    cp_draft_commit(draft, &error);
    cp_file *file = cp_file_open("a.h5", "events", &error);
    void *dataset = (void *)cp_file_dataset(file, "values", &error);
    CU_ASSERT(cp_run_tasks(check_piece, dataset, ROWS / PIECE, 4, &error) == CP_OK);
    cp_run_tasks(check_piece, dataset, ROWS, 4, &error);
    CHECK_TEXT(error.text, "a.h5: /values has 200000 rows; expected at least 200466");
    cp_file_close(file);
    leave_scratch_folder();
}

static void pieces_of_any_size_make_one_column(void) {
    enum { NUMBERS = 3 * ROWS };
    static uint32_t values[NUMBERS];
    for (uint32_t i = 0; i < NUMBERS; i++)
        values[i] = i;
    enter_scratch_folder();
    for (unsigned trial = 0, seed = 1; trial < 9; trial++) {
        cp_error error = {0};
        const uint32_t compression[] = {0, 1, CP_LZF};
        cp_draft *draft = cp_draft_open("a.h5", "events", &(cp_draft_options){compression[trial % 3], 2, true}, &error);
        cp_growing *column = cp_write_column(draft, "t", &(cp_column){"c", CP_U32, 3, 0, "", ""}, &error);
        for (uint32_t row = 0, rows; row < ROWS; row += rows) {
            rows = (uint32_t)rand_r(&seed) % (1u << rand_r(&seed) % 17);
            rows = rows < ROWS - row ? rows : ROWS - row;
            cp_write_rows(column, values + 3 * row, rows, &error);
            if (rand_r(&seed) % 4 == 0)
                cp_draft_flush(draft, &error);
        }
        cp_draft_commit(draft, &error);
        cp_file *file = cp_file_open("a.h5", "events", &error);
        const cp_dataset *dataset = cp_file_dataset(file, "t/c", &error);
        const void *found = cp_dataset_load(dataset, CP_U32, "", &error);
        CU_ASSERT(found && dataset->rows == ROWS && memcmp(found, values, sizeof values) == 0);
        cp_file_close(file);
    }
    leave_scratch_folder();
}

static void write_list(cp_draft *draft, const char *name, const uint32_t *values, uint64_t count, cp_error *error) {
    cp_write_array(draft, name, CP_U32, 1, &count, "", values, error);
}

static void a_write_that_fails_behind_the_caller_is_reported(void) {
    static uint32_t values[ROWS];
    unsigned seed = 1;
    fill_with_patterns((uint8_t *)values, sizeof values, &seed);
    enter_scratch_folder();
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    cp_error error = {0};
    cp_draft *draft = cp_draft_open("a.h5", "events", &(cp_draft_options){CP_LZF, 2, true}, &error);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof values / 8, before.rlim_max});
    write_list(draft, "values", values, ROWS, &error);
    cp_draft_flush(draft, &error);
    setrlimit(RLIMIT_FSIZE, &before); /* so that closing the file does not fail of itself */
    cp_draft_commit(draft, &error);
    CHECK_TEXT(error.text, "a.h5: cannot write it: File too large");
    CU_ASSERT(access("a.h5", F_OK) != 0);
    leave_scratch_folder();
}

static void a_file_that_is_rewritten_while_open_is_refused(void) {
    enter_scratch_folder();
    cp_error error = {0};
    cp_draft *draft = cp_draft_open("a.h5", "events", NULL, &error);
    write_list(draft, "numbers", (uint32_t[]){7, 5, 6}, 3, &error);
    cp_draft_commit(draft, &error);
    cp_file *file = cp_file_open("a.h5", "events", &error);
    const cp_dataset *dataset = cp_file_dataset(file, "numbers", &error);
    CU_ASSERT_PTR_NOT_NULL(cp_dataset_load(dataset, CP_U32, "", &error));
    write_file("a.h5", "other data");
    CU_ASSERT_PTR_NULL(cp_dataset_load(dataset, CP_U32, "", &error));
    CHECK_TEXT(error.text, "a.h5: it has changed since it was opened");
    cp_file_close(file);
    leave_scratch_folder();
}

static void self_links_and_repeats_are_dropped(void) {
    enter_scratch_folder();
    cp_error error = {0};
    cp_draft *draft = cp_draft_open("g.h5", "geometry", NULL, &error);
    const char *const columns[] = {"cells/sampling", "cells/x", "cells/y", "cells/z", "cells/eta", "cells/phi"};
    for (size_t i = 0; i < CP_LENGTH(columns); i++)
        write_list(draft, columns[i], (uint32_t[]){0, 0, 0}, 3, &error);
    write_list(draft, "cells/id", (uint32_t[]){7, 5, 6}, 3, &error);
    write_list(draft, "neighbours/offsets", (uint32_t[]){0, 5, 6, 7}, 4, &error);
    write_list(draft, "neighbours/cell", (uint32_t[]){2, 0, 1, 2, 2, 1, 1}, 7, &error);
    write_list(draft, "neighbours/kind", (uint32_t[]){0, 0, 10, 0, 1, 3, 10}, 7, &error);
    cp_write_strings(draft, "samplings/name", (const char *[]){"A"}, 1, &error);
    cp_write_strings(draft, "samplings/calorimeter", (const char *[]){"EM"}, 1, &error);
    cp_draft_commit(draft, &error);
    cp_geometry *geometry;
    CU_ASSERT(geometry_load("g.h5", 2, &geometry, &error) == CP_OK);
    if (geometry) {
        CU_ASSERT(memcmp(geometry->link_offsets, (uint32_t[]){0, 3, 3, 4}, 4 * sizeof(uint32_t)) == 0);
        CU_ASSERT(memcmp(geometry->link_cell, (uint32_t[]){2, 1, 2, 1}, 4 * sizeof(uint32_t)) == 0);
        CU_ASSERT(memcmp(geometry->link_kind, (uint8_t[]){0, 10, 1, 10}, 4) == 0);
        CU_ASSERT(geometry->volume == NULL);
    }
    geometry_free(geometry);
    leave_scratch_folder();
}

CP_SUITE("file layer", CP_TEST(integers_convert_exactly_or_not_at_all), CP_TEST(units_convert_within_a_quantity),
         CP_TEST(unshuffling_undoes_shuffling), CP_TEST(liblzf_unpacks_what_we_pack),
         CP_TEST(a_write_that_fails_behind_the_caller_is_reported), CP_TEST(threads_share_compressed_chunks),
         CP_TEST(pieces_of_any_size_make_one_column), CP_TEST(a_file_that_is_rewritten_while_open_is_refused),
         CP_TEST(self_links_and_repeats_are_dropped))
