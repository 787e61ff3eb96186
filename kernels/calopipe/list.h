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
#include <calopipe/team.h>

typedef struct cp_list {
    cp_event event;
    cp_table table;
    uint32_t capacity;
    uint32_t next[CP_AT_ONCE]; /* the rows that are booked; with one thread, the length of the list */
} cp_list;

/* Adds 1 to `counters[index]` and returns what it held. Adjacent lanes with the same index share one atomic. */
CP_DEVICE uint32_t cp_count_up(uint32_t *counters, uint32_t index) {
#ifdef __CUDA_ARCH__
    const uint32_t active = __activemask(), lane = threadIdx.x % 32;
    const uint32_t before = __shfl_up_sync(active, index, 1);
    const uint32_t starts = ~__ballot_sync(active, (active << 1 >> lane & 1) && before == index);
    const uint32_t leader = 31 - __clz(starts << (31 - lane) >> (31 - lane)), later = starts >> lane >> 1;
    const uint32_t first = lane == leader ? atomicAdd(&counters[index], later ? __ffs(later) : 32 - lane) : 0;
    return __shfl_sync(active, first, leader) + lane - leader;
#else
    return cp_atomic_add(&counters[index], 1);
#endif
}

CP_DEVICE cp_list cp_list_open(cp_event event, cp_table table) {
    const cp_list list = {
        event, table, cp_row_capacity(event, table), {CP_SERIAL ? event.extents[table.extent].rows : 0}};
    return list;
}

/* Books a row for each item k of a tile that has bit k set in `kept`, with one atomic for the warp. cp_list_put then
 * hands them out. With one thread there is nothing to book. */
CP_DEVICE void cp_list_book(cp_list *list, uint32_t kept, uint32_t items) {
    CP_UNUSED uint32_t *const rows = &list->event.extents[list->table.extent].rows;
#ifdef __CUDA_ARCH__
    const uint32_t active = __activemask(), lane = threadIdx.x % 32, leader = __ffs(active) - 1;
    uint32_t total = 0, first = 0;
    CP_UNROLL
    for (uint32_t k = 0; k < items; k++) {
        const uint32_t lanes = __ballot_sync(active, kept >> k & 1);
        list->next[k] = total + __popc(lanes & ((1u << lane) - 1));
        total += __popc(lanes);
    }
    if (lane == leader && total && (first = atomicAdd(rows, total)) + total > list->capacity)
        cp_raise(list->event, CP_NONE, 0);
    first = __shfl_sync(active, first, leader);
    CP_UNROLL
    for (uint32_t k = 0; k < items; k++)
        list->next[k] += first;
#else
    for (uint32_t k = 0; !CP_SERIAL && k < items; k++)
        if (kept >> k & 1 && (list->next[k] = cp_atomic_add(rows, 1)) >= list->capacity)
            cp_raise(list->event, CP_NONE, 0);
#endif
}

/* Bit k for cp_list_book. */
CP_DEVICE uint32_t cp_list_bit(bool keep, size_t k) {
    return CP_SERIAL ? 0 : (uint32_t)keep << k;
}

/* Gives item k its booked row if `keep`. True means: write row `*at`. To spare the CPU a branch, that may also be asked
 * for an item that is not kept, which the next one overwrites. If the table is full, the event runs again. */
CP_DEVICE bool cp_list_put(cp_list *list, size_t k, bool keep, uint32_t *at) {
    *at = list->next[CP_SERIAL ? 0 : k];
    if (CP_SERIAL)
        list->next[0] += keep;
    return (CP_SERIAL || keep) && __builtin_expect(*at < list->capacity, 1);
}

/* Books and puts a single item. */
CP_DEVICE bool cp_list_take(cp_list *list, bool keep, uint32_t *at) {
    cp_list_book(list, keep, 1);
    return cp_list_put(list, 0, keep, at);
}

/* Every thread calls this before the barrier or the end of the kernel after which the rows are counted. */
CP_DEVICE void cp_list_close(const cp_list *list) {
    if (CP_SERIAL)
        cp_set_rows(list->event, list->table, list->next[0]);
}

/* After a barrier, and before anyone appends again: the rows of the table, or CP_NONE if it has overflowed. */
CP_DEVICE uint32_t cp_list_rows(cp_event event, cp_table table) {
    const uint32_t rows = cp_load(&event.extents[table.extent].rows);
    return rows <= cp_row_capacity(event, table) ? rows : CP_NONE;
}

#endif
