/* Records of 1 to 16 words in each thread's registers, moved to and from memory in whole cache lines.
 *
 *     const cp_team warp = cp_split(team, 32);
 *     uint32_t record[5] = {...};
 *     cp_store_records(warp, out + 5 * first, count, 5, record);
 *
 * The warp accesses consecutive addresses, and transposes in its registers by the decomposition of Catanzaro, Keller
 * and Garland, "A Decomposition for In-place Matrix Transposition", PPoPP 2014: each lane rotates its registers, each
 * register is shuffled among the lanes, and each lane rotates again.
 *
 * All lanes of `warp` make a call, also those without a record. `words` is a constant, or the record leaves the
 * registers. Memory is aligned to the largest of 4, 8 and 16 bytes that divides a record; the framework's columns are.
 */
#ifndef CALOPIPE_TRANSPOSE_H
#define CALOPIPE_TRANSPOSE_H

#include <calopipe/team.h>
#include <string.h>

#define CP_RECORD_WORDS 16

/* A record is `items` pieces of `unit` words, each moved by one instruction. `common` is the greatest common divisor
 * of `items` and the lanes. */
typedef struct cp_tile {
    uint32_t unit, items, common;
} cp_tile;

CP_DEVICE cp_tile cp_tile_of(cp_team warp, uint32_t words) {
    const uint32_t unit = words % 4 == 0 ? 4 : words % 2 == 0 ? 2 : 1;
    const uint32_t items = words / unit, both = items | warp.size;
    const cp_tile tile = {unit, items, both & (0u - both)};
    return tile;
}

/* The value of the lane `from`, which may differ between lanes. */
CP_DEVICE uint32_t cp_shuffle(cp_team warp, uint32_t value, uint32_t from) {
#ifdef __CUDACC__
    return __shfl_sync(cp_lane_mask(warp), value, from, warp.size);
#else
    return (uint32_t)cp_team_broadcast(warp, value, from);
#endif
}

/* Item i becomes what item i + `by` was, or item i - `by` if `back`, for `by` < `bound`. Registers cannot be indexed,
 * so each bit of `by` makes a fixed rotation or none. */
CP_DEVICE void cp_tile_rotate(cp_tile tile, uint32_t *record, uint32_t by, uint32_t bound, bool back) {
    const uint32_t words = tile.items * tile.unit;
    CP_UNROLL
    for (uint32_t bit = 0; bit < 4; bit++) {
        if (1u << bit >= bound)
            continue;
        const uint32_t distance = back ? words - (tile.unit << bit) : tile.unit << bit;
        uint32_t rotated[CP_RECORD_WORDS] = {0};
        CP_UNROLL
        for (uint32_t i = 0; i < words; i++)
            rotated[i] = record[(i + distance) % words];
        CP_UNROLL
        for (uint32_t i = 0; i < words; i++)
            record[i] = by >> bit & 1 ? rotated[i] : record[i];
    }
}

/* The permutation that all lanes share: item i becomes what item (i * lanes - i / (items / common)) % items was. */
CP_DEVICE void cp_tile_permute(cp_team warp, cp_tile tile, uint32_t *record, bool back) {
    const uint32_t words = tile.items * tile.unit;
    uint32_t permuted[CP_RECORD_WORDS] = {0};
    CP_UNROLL
    for (uint32_t i = 0; i < words; i++) {
        const uint32_t item = i / tile.unit,
                       other = (item * warp.size - item / (tile.items / tile.common)) % tile.items;
        const uint32_t j = other * tile.unit + i % tile.unit;
        permuted[back ? j : i] = record[back ? i : j];
    }
    CP_UNROLL
    for (uint32_t i = 0; i < words; i++)
        record[i] = permuted[i];
}

/* Between the rotations, the lane that stores this lane's item. */
CP_DEVICE uint32_t cp_tile_target(cp_team warp, cp_tile tile, uint32_t item) {
    const uint32_t turned = item + warp.rank / (warp.size / tile.common);
    return ((turned < tile.items ? turned : turned - tile.items) + warp.rank * tile.items) % warp.size;
}

/* The inverse of cp_tile_target. An odd number's inverse modulo 32 is its seventh power. */
CP_DEVICE uint32_t cp_tile_source(cp_team warp, cp_tile tile, uint32_t item) {
    const uint32_t odd = tile.items / tile.common, cube = odd * odd * odd, group = warp.size / tile.common;
    const uint32_t turn = (warp.rank - item) % tile.common;
    const uint32_t turned = item + turn < tile.items ? item + turn : item + turn - tile.items;
    return turn * group + (warp.rank - turned) / tile.common * (cube * cube * odd) % group;
}

/* Each lane gives its record. Afterwards its item i is item i * lanes + rank of the warp's records, end to end. */
CP_DEVICE void cp_records_to_stripes(cp_team warp, uint32_t words, uint32_t *record) {
    const cp_tile tile = cp_tile_of(warp, words);
    if (tile.items == 1 || warp.size == 1)
        return;
    cp_tile_rotate(tile, record, warp.rank / (warp.size / tile.common), tile.common, false);
    CP_UNROLL
    for (uint32_t i = 0; i < words; i++)
        record[i] = cp_shuffle(warp, record[i], cp_tile_source(warp, tile, i / tile.unit));
    cp_tile_rotate(tile, record, warp.rank % tile.items, tile.items, false);
    cp_tile_permute(warp, tile, record, false);
}

/* The inverse of cp_records_to_stripes. */
CP_DEVICE void cp_stripes_to_records(cp_team warp, uint32_t words, uint32_t *record) {
    const cp_tile tile = cp_tile_of(warp, words);
    if (tile.items == 1 || warp.size == 1)
        return;
    cp_tile_permute(warp, tile, record, true);
    cp_tile_rotate(tile, record, warp.rank % tile.items, tile.items, true);
    CP_UNROLL
    for (uint32_t i = 0; i < words; i++)
        record[i] = cp_shuffle(warp, record[i], cp_tile_target(warp, tile, i / tile.unit));
    cp_tile_rotate(tile, record, warp.rank / (warp.size / tile.common), tile.common, true);
}

/* Moves one item from registers to memory if `store`, and otherwise back. */
CP_DEVICE void cp_tile_move(cp_tile tile, uint32_t *memory, uint32_t *item, bool store) {
#ifdef __CUDACC__
    if (tile.unit == 4 && store) {
        *(uint4 *)memory = make_uint4(item[0], item[1], item[2], item[3]);
    } else if (tile.unit == 4) {
        const uint4 value = *(const uint4 *)memory;
        item[0] = value.x, item[1] = value.y, item[2] = value.z, item[3] = value.w;
    } else if (tile.unit == 2 && store) {
        *(uint2 *)memory = make_uint2(item[0], item[1]);
    } else if (tile.unit == 2) {
        const uint2 value = *(const uint2 *)memory;
        item[0] = value.x, item[1] = value.y;
    } else {
        *(store ? memory : item) = *(store ? item : memory);
    }
#else
    memcpy(store ? memory : item, store ? item : memory, tile.unit * sizeof *item);
#endif
}

/* Moves the stripes of `count` consecutive records. */
CP_DEVICE void cp_move_stripes(cp_team warp, uint32_t *records, uint32_t count, uint32_t words, uint32_t *stripes,
                               bool store) {
    const cp_tile tile = cp_tile_of(warp, words);
    const uint32_t end = (count < warp.size ? count : warp.size) * tile.items;
    CP_UNROLL
    for (uint32_t i = 0; i < tile.items; i++)
        if (i * warp.size + warp.rank < end)
            cp_tile_move(tile, records + (i * warp.size + warp.rank) * tile.unit, stripes + i * tile.unit, store);
}

/* Moves the stripes of the records that the lanes name. */
CP_DEVICE void cp_move_indexed_stripes(cp_team warp, uint32_t *records, uint32_t index, uint32_t words,
                                       uint32_t *stripes, bool store) {
    const cp_tile tile = cp_tile_of(warp, words);
    CP_UNROLL
    for (uint32_t i = 0; i < tile.items; i++) {
        const uint32_t item = i * warp.size + warp.rank;
        const uint32_t row = tile.items == 1 ? index : cp_shuffle(warp, index, item / tile.items);
        if (row != CP_NONE)
            cp_tile_move(tile, records + (size_t)row * words + item % tile.items * tile.unit, stripes + i * tile.unit,
                         store);
    }
}

CP_DEVICE void cp_clear_record(uint32_t words, uint32_t *record) {
    CP_UNROLL
    for (uint32_t i = 0; i < words; i++)
        record[i] = 0;
}

/* Lane r gets record r of the `count` at `records`, or zeros if there is none. */
CP_DEVICE void cp_load_records(cp_team warp, const uint32_t *records, uint32_t count, uint32_t words,
                               uint32_t *record) {
    cp_clear_record(words, record);
    cp_move_stripes(warp, (uint32_t *)records, count, words, record, false);
    cp_stripes_to_records(warp, words, record);
}

/* Lane r gives record r; the first `count` are written. This scrambles `record`. */
CP_DEVICE void cp_store_records(cp_team warp, uint32_t *records, uint32_t count, uint32_t words, uint32_t *record) {
    cp_records_to_stripes(warp, words, record);
    cp_move_stripes(warp, records, count, words, record, true);
}

/* Each lane gets the record at its `index`, or zeros for CP_NONE. */
CP_DEVICE void cp_gather_records(cp_team warp, const uint32_t *records, uint32_t index, uint32_t words,
                                 uint32_t *record) {
    cp_clear_record(words, record);
    cp_move_indexed_stripes(warp, (uint32_t *)records, index, words, record, false);
    cp_stripes_to_records(warp, words, record);
}

/* Each lane writes its record at its `index`, or nowhere for CP_NONE. Indices are distinct. This scrambles `record`. */
CP_DEVICE void cp_scatter_records(cp_team warp, uint32_t *records, uint32_t index, uint32_t words, uint32_t *record) {
    cp_records_to_stripes(warp, words, record);
    cp_move_indexed_stripes(warp, records, index, words, record, true);
}

#endif
