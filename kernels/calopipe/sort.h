/* Sorting within one team. All its threads make these calls together; each begins and ends with a barrier. */
#ifndef CALOPIPE_SORT_H
#define CALOPIPE_SORT_H

#include <calopipe/scan.h>

/* The first place in ascending `keys` that holds `key` or more. Any one thread may call this. */
CP_INLINE uint32_t cp_search(const uint64_t *keys, uint32_t count, uint64_t key) {
    uint32_t low = 0;
    for (; count > 1; count -= count / 2)
        low += cp_either(keys[low + count / 2 - 1] < key, count / 2, 0);
    return low + (count == 1 && keys[low] < key);
}

/* Batcher's bitonic network, in the form whose comparisons all point one way, so that any count works in place. These
 * are the steps from `first` down to `last` of the merging of sorted runs of `half` keys. */
CP_DEVICE void cp_sort_merge(cp_team team, uint64_t *keys, uint32_t count, uint32_t half, uint32_t first,
                             uint32_t last) {
    for (uint32_t step = first; step >= last; step /= 2) {
        for (uint32_t pair = team.rank;; pair += team.size) {
            const uint32_t low = 2 * pair - (pair & (step - 1)), high = low ^ (step == half ? 2 * half - 1 : step);
            if (low >= count)
                break;
            if (high >= count)
                continue;
            const uint64_t a = keys[low], b = keys[high];
            if (a > b) {
                keys[low] = b;
                keys[high] = a;
            }
        }
        cp_barrier(team);
    }
}

CP_DEVICE void cp_sort_network(cp_team team, uint64_t *keys, uint32_t count) {
    for (uint32_t half = 1; half < count; half *= 2)
        cp_sort_merge(team, keys, count, half, half, 1);
}

/* The same network, with all steps that stay within a tile of `room` keys, a power of 2, made in `near`. */
CP_DEVICE void cp_sort_in_tiles(cp_team team, uint64_t *keys, uint32_t count, uint64_t *near, uint32_t room) {
    for (uint32_t half = room / 2; half < room || half < count; half *= 2) {
        cp_sort_merge(team, keys, count, half, half, room);
        for (uint32_t first = 0; first < count; first += room) {
            const uint32_t size = count - first < room ? count - first : room;
            CP_FOR_RANKS (team, i, size)
                near[i] = keys[first + i];
            cp_barrier(team);
            if (half < room)
                cp_sort_network(team, near, size);
            else
                cp_sort_merge(team, near, size, half, room / 2, 1);
            CP_FOR_RANKS (team, i, size)
                keys[first + i] = near[i];
            cp_barrier(team);
        }
    }
}

/* One thread: by bytes from the lowest, leaving out those in which all keys agree. */
CP_DEVICE void cp_sort_radix(uint64_t *keys, uint64_t *spare, uint32_t count) {
    uint64_t differing = 0, *from = keys, *to = spare;
    for (uint32_t i = 0; i < count; i++)
        differing |= keys[i] ^ keys[0];
    for (uint32_t shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 255))
            continue;
        uint32_t next[256] = {0};
        for (uint32_t i = 0; i < count; i++)
            next[from[i] >> shift & 255]++;
        for (uint32_t digit = 0, sum = 0; digit < 256; digit++) {
            sum += next[digit];
            next[digit] = sum - next[digit];
        }
        for (uint32_t i = 0; i < count; i++)
            to[next[from[i] >> shift & 255]++] = from[i];
        uint64_t *const written = to;
        to = from;
        from = written;
    }
    for (uint32_t i = 0; from != keys && i < count; i++)
        keys[i] = from[i];
}

/* Sorts keys ascending; put what travels with a key in its low bits. `spare` has room for as many. In a team of more
 * than 32 threads this takes 32 KB of shared memory. */
CP_DEVICE void cp_sort(cp_team team, uint64_t *keys, uint64_t *spare, uint32_t count) {
    cp_barrier(team);
#ifdef __CUDACC__
    __shared__ uint64_t near[4096];
    if (team.size > 32)
        return cp_sort_in_tiles(team, keys, count, near, CP_LENGTH(near));
#endif
    if (CP_SERIAL && count > 32)
        cp_sort_radix(keys, spare, count);
    else
        cp_sort_network(team, keys, count);
}

/* Each thread places `share` keys at a time, a constant of at most 4. */
CP_DEVICE void cp_sort_by_counting(cp_team team, const uint64_t *keys, uint64_t *sorted, uint32_t count,
                                   uint32_t share) {
    for (uint32_t first = team.rank; first < count; first += share * team.size) {
        uint64_t own[4] = {0, 0, 0, 0};
        uint32_t below[4] = {0, 0, 0, 0};
        CP_UNROLL
        for (uint32_t k = 0; k < share; k++)
            own[k] = first + k * team.size < count ? keys[first + k * team.size] : 0;
        for (uint32_t j = 0; j < count; j++) {
            const uint32_t other = (uint32_t)(keys[j] >> 32);
            CP_UNROLL
            for (uint32_t k = 0; k < share; k++)
                below[k] += other < (uint32_t)(own[k] >> 32);
        }
        CP_UNROLL
        for (uint32_t k = 0; k < share; k++)
            if (first + k * team.size < count)
                sorted[below[k]] = own[k];
    }
}

/* Sorts a few keys whose upper halves are distinct into `sorted`: each counts those below it. */
CP_DEVICE void cp_sort_few(cp_team team, const uint64_t *keys, uint64_t *sorted, uint32_t count) {
    cp_barrier(team);
    if (team.size > 32)
        cp_sort_by_counting(team, keys, sorted, count, 1);
    else if (!team.in_step && count <= 2 * team.size)
        cp_sort_by_counting(team, keys, sorted, count, 2);
    else
        cp_sort_by_counting(team, keys, sorted, count, 4);
    cp_barrier(team);
}

/* Sorts keys whose upper halves are distinct row numbers into `sorted`, by marking them in a bitmap that moves over
 * their range. For a kernel's own team; it takes 32 KB of shared memory. */
CP_DEVICE void cp_sort_rows(cp_team team, const uint64_t *keys, uint64_t *sorted, uint32_t count) {
    enum { WORDS = 4096, WINDOW = 32 * WORDS };
    CP_SHARED(team, uint32_t, bits, WORDS);
    CP_SHARED(team, uint32_t, before, WORDS);
    const uint32_t share = WORDS / team.size, own = team.rank * share;
    cp_barrier(team);
    for (uint32_t done = 0, low = 0; done < count; low += WINDOW) {
        uint32_t nearest = 0, marked = 0, total;
        CP_FOR_RANKS (team, i, count) {
            const uint32_t row = (uint32_t)(keys[i] >> 32);
            nearest = row >= low && ~row > nearest ? ~row : nearest;
        }
        CP_FOR_RANKS (team, word, WORDS)
            bits[word] = 0;
        low = ~cp_team_max(team, nearest);
        cp_barrier(team);
        CP_FOR_RANKS (team, i, count) {
            const uint32_t place = (uint32_t)(keys[i] >> 32) - low;
            if (place < WINDOW)
                cp_atomic_or(&bits[place / 32], 1u << place % 32);
        }
        cp_barrier(team);
        for (uint32_t word = own; word < own + share; word++)
            marked += cp_count_bits(bits[word]);
        marked = done + cp_team_scan(team, marked, &total);
        for (uint32_t word = own; word < own + share; word++) {
            before[word] = marked;
            marked += cp_count_bits(bits[word]);
        }
        cp_barrier(team);
        CP_FOR_RANKS (team, i, count) {
            const uint32_t place = (uint32_t)(keys[i] >> 32) - low;
            if (place < WINDOW)
                sorted[before[place / 32] + cp_count_bits(bits[place / 32] & ((1u << place % 32) - 1))] = keys[i];
        }
        cp_barrier(team);
        done = total ? done + total : count;
    }
}

#endif
