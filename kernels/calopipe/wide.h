/* Prefix sums and sorting by all the teams of an event, for arrays that are too long for the one team of scan.h and
 * sort.h. Each is a scratch table and a call in `produce`, which launches the kernels. */
#ifndef CALOPIPE_WIDE_H
#define CALOPIPE_WIDE_H

#include <calopipe/module.h>
#include <calopipe/sort.h>

#define CP_COUNTS_COLUMNS(X) X(uint32_t, count, 1, 0, "", "a count, and then the sum of those before it")
CP_TABLE(cp_counts, CP_COUNTS_COLUMNS)

/* Two scratch tables of cp_counts. A kernel sets the rows of `counts` and fills them. */
typedef struct cp_wide_scan {
    cp_table counts, totals;
} cp_wide_scan;

/* A warp takes a stretch of the counts, a few for each thread at once. */
enum { CP_SHORTEST_STRETCH = 256, CP_SCAN_AT_ONCE = CP_SERIAL ? 1 : 8 };

/* There are no more stretches than counts in one, so that adding up the stretches before one takes no longer than it.
 */
CP_INLINE uint32_t cp_stretch_length(uint32_t counts) {
    uint32_t length = CP_SHORTEST_STRETCH;
    while (length * length < counts)
        length *= 2;
    return length;
}

CP_KERNEL(cp_total_stretches, cp_wide_scan) {
    const cp_counts_const counts = cp_counts_read(event, self->counts);
    uint32_t *const totals = cp_counts_write(event, self->totals).count;
    const uint32_t length = cp_stretch_length(counts.rows);
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, stretch, counts.rows / length) {
        const uint32_t *const own = counts.count + (size_t)stretch * length;
        uint32_t total = 0;
        for (uint32_t base = warp.rank; base < length; base += CP_SCAN_AT_ONCE * warp.size) {
            CP_UNROLL
            for (uint32_t k = 0; k < CP_SCAN_AT_ONCE; k++)
                total += own[base + k * warp.size];
        }
        total = cp_team_add(warp, total);
        if (warp.rank == 0)
            totals[stretch] = total;
    }
}

CP_DEVICE void cp_scan_stretch(cp_team warp, uint32_t *counts, uint32_t first, uint32_t end, uint32_t running) {
    for (uint32_t base = first; base < end; base += CP_SCAN_AT_ONCE * warp.size) {
        const uint32_t own = base + warp.rank;
        uint32_t count[CP_SCAN_AT_ONCE];
        CP_UNROLL
        for (uint32_t k = 0; k < CP_SCAN_AT_ONCE; k++)
            count[k] = own + k * warp.size < end ? counts[own + k * warp.size] : 0;
        CP_UNROLL
        for (uint32_t k = 0; k < CP_SCAN_AT_ONCE; k++) {
            uint32_t total;
            const uint32_t before = cp_team_scan(warp, count[k], &total);
            if (own + k * warp.size < end)
                counts[own + k * warp.size] = running + before;
            running += total;
        }
    }
}

CP_KERNEL(cp_scan_stretches, cp_wide_scan) {
    const cp_counts counts = cp_counts_write(event, self->counts);
    const uint32_t *const totals = cp_counts_read(event, self->totals).count;
    const uint32_t length = CP_SERIAL ? counts.rows + 1 : cp_stretch_length(counts.rows);
    const cp_team warp = cp_split(team, 32);
    CP_FOR_TEAMS (warp, stretch, (counts.rows + length - 1) / length) {
        const uint32_t first = stretch * length, end = counts.rows - first < length ? counts.rows : first + length;
        uint32_t before = 0;
        CP_FOR_RANKS (warp, earlier, stretch)
            before += totals[earlier];
        cp_scan_stretch(warp, counts.count, first, end, cp_team_add(warp, before));
    }
}

/* In `size`. */
static inline void cp_size_wide_scan(cp_context *context, const cp_wide_scan *scan, uint64_t counts) {
    cp_reserve(context, scan->totals, cp_reserve(context, scan->counts, counts) / CP_SHORTEST_STRETCH + 1);
}

/* In `produce`: replaces each count by the sum of those before it. */
static inline void cp_launch_wide_scan(cp_context *context, const cp_wide_scan *scan) {
    const uint32_t counts = cp_capacity(context, scan->counts), stretches = counts / cp_stretch_length(counts);
    if (!CP_SERIAL && counts > CP_SHORTEST_STRETCH)
        CP_LAUNCH(context, cp_total_stretches, scan, 32 * (uint64_t)stretches);
    CP_LAUNCH(context, cp_scan_stretches, scan, 32 * ((uint64_t)stretches + 1));
}

#define CP_KEYS_COLUMNS(X)                               \
    X(uint64_t, key, 1, 0, "", "no two may be the same") \
    X(uint64_t, spare, 1, 0, "", "for sorting")
CP_TABLE(cp_keys, CP_KEYS_COLUMNS)

/* A team sorts the first runs in shared memory. Each later pass merges so many runs into one. */
enum { CP_FIRST_RUN = 512, CP_MERGED_RUNS = 8 };

typedef struct cp_sort_pass {
    cp_table keys;
    uint32_t run;  /* the length of the runs that it merges */
    bool to_spare; /* the passes go to and fro, and the last ends in `key` */
} cp_sort_pass;

CP_KERNEL(cp_sort_runs, cp_sort_pass) {
    const cp_keys keys = cp_keys_write(event, self->keys);
    uint64_t *const to = self->to_spare ? keys.spare : keys.key;
    CP_SHARED(team, uint64_t, near, CP_FIRST_RUN);
    CP_FOR_TEAMS (team, run, (keys.rows + CP_FIRST_RUN - 1) / CP_FIRST_RUN) {
        const uint32_t first = run * CP_FIRST_RUN, left = keys.rows - first;
        const uint32_t size = left < CP_FIRST_RUN ? left : (uint32_t)CP_FIRST_RUN;
        CP_FOR_RANKS (team, i, size)
            near[i] = keys.key[first + i];
        cp_barrier(team);
        cp_sort_network(team, near, size);
        CP_FOR_RANKS (team, i, size)
            to[first + i] = near[i];
    }
    cp_barrier(team);
}

/* A thread finds a key's place by bisecting all the runs that are merged, side by side. Asking for only four teams
 * on a multiprocessor leaves the compiler the registers to overlap the runs' loads. */
CP_KERNEL_AS(cp_merge_runs, cp_sort_pass, CP_SHAPE_SWEEP, 256, 4) {
    const cp_keys keys = cp_keys_write(event, self->keys);
    const uint64_t *const from = self->to_spare ? keys.key : keys.spare;
    uint64_t *const to = self->to_spare ? keys.spare : keys.key;
    CP_FOR (team, i, keys.rows) {
        const uint64_t key = from[i];
        const uint32_t first = i & ~(self->run * CP_MERGED_RUNS - 1);
        if (keys.rows - first <= self->run) {
            to[i] = key;
            continue;
        }
        /* Each other run has a mark, which moves on over its smaller keys. */
        uint32_t mark[CP_MERGED_RUNS - 1], place = first + (i & (self->run - 1));
        CP_UNROLL
        for (uint32_t k = 0; k < CP_MERGED_RUNS - 1; k++) {
            const uint32_t start = (i & ~(self->run - 1)) ^ (k + 1) * self->run;
            mark[k] = start < keys.rows ? start : keys.rows;
            place -= mark[k];
        }
        for (uint32_t left = self->run; left > 0; left /= 2) {
            const uint32_t step = (left + 1) / 2;
            CP_UNROLL
            for (uint32_t k = 0; k < CP_MERGED_RUNS - 1; k++) {
                const uint32_t tried = mark[k] + step < keys.rows ? mark[k] + step : keys.rows;
                mark[k] = from[tried - 1] < key ? tried : mark[k];
            }
        }
        CP_UNROLL
        for (uint32_t k = 0; k < CP_MERGED_RUNS - 1; k++)
            place += mark[k];
        to[place] = key;
    }
}

CP_TEAM_KERNEL(cp_sort_alone, cp_sort_pass) {
    const cp_keys keys = cp_keys_write(event, self->keys);
    cp_sort(team, keys.key, keys.spare, keys.rows);
}

/* In `produce`: sorts the rows of a scratch table of cp_keys, ascending. */
static inline void cp_launch_wide_sort(cp_context *context, cp_table keys) {
    cp_sort_pass pass = {keys, CP_FIRST_RUN, false};
    if (CP_SERIAL) {
        CP_LAUNCH(context, cp_sort_alone, &pass, 1);
        return;
    }
    const uint32_t capacity = cp_capacity(context, keys);
    for (uint64_t run = CP_FIRST_RUN; run < capacity; run *= CP_MERGED_RUNS)
        pass.to_spare = !pass.to_spare;
    CP_LAUNCH(context, cp_sort_runs, &pass, capacity / 2 + 1);
    for (; pass.run < capacity; pass.run *= CP_MERGED_RUNS) {
        pass.to_spare = !pass.to_spare;
        CP_LAUNCH(context, cp_merge_runs, &pass, capacity);
    }
}

#endif
