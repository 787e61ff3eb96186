/* Appending to a table, and counting, from many threads. The order of arrival varies from run to run.
 *
 *     cp_list list = cp_list_open(event, self->front);
 *     CP_FOR(team, i, rows) {
 *         uint32_t at;
 *         if (cp_list_take(&list, energy[i] > cut, &at))
 *             front.row[at] = i;
 *     }
 *     cp_list_close(&list);
 */
#ifndef CALOPIPE_LIST_H
#define CALOPIPE_LIST_H

#include <calopipe/table.h>

typedef struct cp_list {
    cp_event event;
    cp_table table;
    uint32_t rows, capacity; /* `rows` is kept only where the event has one thread */
} cp_list;

/* Adds 1 to `counters[index]` and returns what it held. Lanes of a warp that meet here share one atomic. */
CP_DEVICE uint32_t cp_count_up(uint32_t *counters, uint32_t index) {
#ifdef __CUDA_ARCH__
    const uint32_t same = __match_any_sync(__activemask(), index), lane = threadIdx.x % 32, leader = __ffs(same) - 1;
    const uint32_t first = lane == leader ? atomicAdd(&counters[index], __popc(same)) : 0;
    return __shfl_sync(same, first, leader) + __popc(same & ((1u << lane) - 1));
#else
    return cp_atomic_add(&counters[index], 1);
#endif
}

CP_DEVICE cp_list cp_list_open(cp_event event, cp_table table) {
    const cp_list list = {event, table, CP_SERIAL ? event.extents[table.extent].rows : 0,
                          cp_row_capacity(event, table)};
    return list;
}

/* Takes a row if `keep`. True means: write row `*at`. To spare the CPU a branch, that may also be asked for a row that
 * is not kept, and which the next one overwrites. If the table is full, the event runs again with more room. */
CP_DEVICE bool cp_list_take(cp_list *list, bool keep, uint32_t *at) {
    if (CP_SERIAL) {
        *at = list->rows;
        list->rows += keep;
        return __builtin_expect(*at < list->capacity, 1);
    }
    if (!keep)
        return false;
    *at = cp_count_up(&list->event.extents[list->table.extent].rows, 0);
    if (*at >= list->capacity)
        cp_raise(list->event, CP_NONE, 0);
    return *at < list->capacity;
}

/* Every thread calls this before the barrier or the end of the kernel after which the rows are counted. */
CP_DEVICE void cp_list_close(const cp_list *list) {
    if (CP_SERIAL)
        cp_set_rows(list->event, list->table, list->rows);
}

/* After a barrier, and before anyone appends again: the rows of the table, or CP_NONE if it has overflowed. */
CP_DEVICE uint32_t cp_list_rows(cp_event event, cp_table table) {
    const uint32_t rows = cp_load(&event.extents[table.extent].rows);
    return rows <= cp_row_capacity(event, table) ? rows : CP_NONE;
}

#endif
