/* Rows of cells whose links repeat take short cuts. These must give what going through every link gives. */
#include "files/detector.h"
#include "scratch_folder.h"
#include "suite.h"

#include <calopipe/links.h>
#include <stdlib.h>

enum { CELLS = 70, MOST_LINKS = 5 * CELLS, TRIALS = 300 };

typedef struct row_of_cells {
    cp_geometry geometry;
    uint32_t offsets[CELLS + 1], cell[MOST_LINKS];
    uint8_t kind[MOST_LINKS], sampling[CELLS];
    uint64_t id[CELLS];
    float position[CELLS];
} row_of_cells;

/* Links the cells that are 1 and 7 apart. From a random cell on, a few lack a link, or have one of another kind, one to
 * themselves or one twice. */
static void make_row(row_of_cells *self, unsigned *seed) {
    static const char *const names[] = {"A"};
    const int steps[] = {-1, 1, -7, 7};
    const int first_odd = rand_r(seed) % CELLS, last_odd = first_odd + rand_r(seed) % 3, oddity = rand_r(seed) % 5;
    uint32_t count = 0;
    *self = (row_of_cells){0};
    for (int cell = 0; cell < CELLS; cell++) {
        const int odd = cell >= first_odd && cell <= last_odd ? oddity : 0;
        for (int i = odd == 1; i < 4 + (odd > 2); i++) {
            const int other = cell + (i < 4 ? steps[i] : odd == 3 ? 0 : 1);
            self->cell[count] = (uint32_t)other;
            self->kind[count] = odd == 2 && i == 0 ? CP_LINK_LAYER_IN : i < 4 ? (uint8_t)i : 1;
            count += other >= 0 && other < CELLS;
        }
        self->offsets[cell + 1] = count;
        self->id[cell] = (uint64_t)cell;
    }
    const float *at = self->position;
    self->geometry = (cp_geometry){CELLS,
                                   1,
                                   "",
                                   self->id,
                                   self->sampling,
                                   at,
                                   at,
                                   at,
                                   at,
                                   at,
                                   .sampling_name = names,
                                   names,
                                   self->offsets,
                                   self->cell,
                                   self->kind};
}

static uint32_t count_links(const cp_geometry *geometry, cp_link_choice choice, uint32_t from, uint32_t to) {
    uint32_t count = 0;
    for (uint32_t link = geometry->link_offsets[from]; link < geometry->link_offsets[from + 1]; link++)
        count += geometry->link_cell[link] == to && cp_link_chosen(geometry, choice, from, link);
    return count;
}

/* Returns whether the links are mutual. */
static bool check_lists(const cp_geometry *given, const cp_geometry *clean, cp_link_choice choice) {
    uint32_t repeats[CELLS / 32 + 1] = {0}, steps[MOST_LINKS];
    cp_span span[CELLS], *seen = calloc(1u << CP_SEEN_LIST_BITS, sizeof *seen);
    for (uint32_t cell = 0; cell < CELLS; cell++)
        repeats[cell / 32] |= (uint32_t)cp_links_repeat(clean, cell) << cell % 32;
    cp_list_links(clean, repeats, choice, &(cp_link_lists){span, seen, steps, 0});
    bool right = true, mutual = true;
    for (uint32_t cell = 0; cell < CELLS; cell++)
        for (uint32_t other = 0; other < CELLS; other++) {
            uint32_t listed = 0;
            for (uint32_t i = 0; i < span[cell].count; i++)
                listed += cell + steps[span[cell].first + i] == other;
            right &= listed == (cell != other && count_links(given, choice, cell, other));
            mutual &= listed == count_links(clean, choice, other, cell);
        }
    CU_ASSERT(right && mutual == cp_links_are_mutual(clean, repeats, choice));
    free(seen);
    return mutual;
}

static void lists_have_each_chosen_link_once(void) {
    uint32_t mutual = 0;
    for (unsigned trial = 0, seed = 1; trial < TRIALS; trial++) {
        row_of_cells row;
        make_row(&row, &seed);
        uint16_t kinds[CELLS];
        for (uint32_t cell = 0; cell < CELLS; cell++)
            kinds[cell] = cell == trial % CELLS ? 1 : CP_ALL_LINKS;
        cp_geometry *clean;
        CU_ASSERT_FATAL(geometry_copy(&row.geometry, &clean, &(uint64_t){0}, &(cp_error){0}) == CP_OK);
        mutual += check_lists(&row.geometry, clean, (cp_link_choice){CP_2D_LINKS, trial % 4 ? NULL : kinds, false});
        geometry_free(clean);
    }
    CU_ASSERT(mutual > TRIALS / 4 && mutual < TRIALS * 3 / 4);
}

static void a_row_cannot_run_past_the_last_cell(void) {
    row_of_cells row;
    make_row(&row, &(unsigned){1});
    for (uint32_t cell = 0; cell < CELLS; cell++) {
        row.offsets[cell + 1] = row.cell[cell] = cell + 1;
        row.kind[cell] = 0;
    }
    cp_geometry *clean;
    cp_error error = {0};
    geometry_copy(&row.geometry, &clean, &(uint64_t){0}, &error);
    CHECK_TEXT(error.text,
               "the program's geometry: /neighbours/cell links cell 69 to cell 70, but there are only 70 cells");
}

CP_SUITE("links", CP_TEST(lists_have_each_chosen_link_once), CP_TEST(a_row_cannot_run_past_the_last_cell))
