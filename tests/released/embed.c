/* Clusters one event from this program's own memory, in the demo detector.
 *
 *     cc embed.c -o embed $(pkg-config --cflags --libs calopipe) -Wl,-rpath,$(pkg-config --variable=libdir calopipe)
 */
#include <calopipe/calopipe.h>

#include <stdio.h>

/* Without an `id` column, an event has a row for each cell of the geometry. */
#define HIT_COLUMNS(X) X(float, energy, 1, 0, "MeV", "")
CP_TABLE(hits, HIT_COLUMNS)

enum { CELLS = 188160 };
static float energy[CELLS];

static int cluster(cp_job *job) {
    if (cp_job_feed(job, "hits", &hits_schema) || cp_job_keep(job, "clusters") || cp_job_start(job))
        return CP_ERROR;

    energy[1000] = 20000;
    energy[90000] = 5000;
    const uint32_t rows[] = {CELLS};
    const void *const columns[] = {energy};
    if (cp_job_push(job, 1, 42, rows, columns) || cp_job_run(job))
        return CP_ERROR;

    cp_array energies, seeds;
    if (cp_job_column(job, 0, "clusters", "energy", &energies) ||
        cp_job_column(job, 0, "clusters", "seed_cell", &seeds))
        return CP_ERROR;
    for (uint32_t i = 0; i < energies.rows; i++)
        printf("%.0f MeV at cell %u\n", (double)((const float *)energies.data)[i], ((const uint32_t *)seeds.data)[i]);
    return cp_job_finish(job);
}

int main(void) {
    const char *const overrides[] = {"output.enabled=false", NULL};
    cp_job *job;
    const bool failed = cp_job_open("calopipe:demo.ini", overrides, &job) || cluster(job);
    if (failed)
        fprintf(stderr, "%s\n", cp_job_error(job));
    cp_job_close(job);
    return failed;
}
