#include "files/filters.h"

#include <libdeflate.h>
#include <limits.h>
#include <lz4.h>
#include <lzf.h>
#include <string.h>
#include <zstd.h>

/* The numbers under which The HDF Group has registered them. */
enum { FILTER_LZ4 = 32004, FILTER_ZSTD = 32015 };

static bool decode_gzip(const uint8_t *packed, size_t packed_bytes, void *data, size_t bytes) {
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool done =
        inflater && libdeflate_zlib_decompress(inflater, packed, packed_bytes, data, bytes, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return done;
}

static bool decode_lzf(const uint8_t *packed, size_t packed_bytes, void *data, size_t bytes) {
    return packed_bytes <= UINT_MAX && lzf_decompress(packed, (unsigned)packed_bytes, data, (unsigned)bytes) == bytes;
}

static bool decode_zstd(const uint8_t *packed, size_t packed_bytes, void *data, size_t bytes) {
    return ZSTD_decompress(data, bytes, packed, packed_bytes) == bytes;
}

static uint64_t big_endian(const uint8_t *bytes, size_t count) {
    uint64_t value = 0;
    while (count--)
        value = value << 8 | *bytes++;
    return value;
}

/* The chunk has its size in 8 bytes and the size of its blocks in 4. Each block follows its packed size, in 4 bytes,
 * and is not packed if that is its own size. */
enum { LZ4_HEAD = 12, LZ4_BLOCK_HEAD = 4 };

static bool decode_lz4(const uint8_t *packed, size_t packed_bytes, void *data, size_t bytes) {
    const uint64_t block = packed_bytes >= LZ4_HEAD && big_endian(packed, 8) == bytes ? big_endian(packed + 8, 4) : 0;
    size_t done = 0;
    for (size_t at = LZ4_HEAD; block && done < bytes && packed_bytes - at >= LZ4_BLOCK_HEAD;) {
        const uint64_t length = big_endian(packed + at, LZ4_BLOCK_HEAD), wanted = cp_least(block, bytes - done);
        at += LZ4_BLOCK_HEAD;
        if (length > packed_bytes - at || cp_most(length, wanted) > INT_MAX)
            return false;
        if (length == wanted)
            memcpy((char *)data + done, packed + at, length);
        else if (LZ4_decompress_safe((const char *)packed + at, (char *)data + done, (int)length, (int)wanted) !=
                 (int)wanted)
            return false;
        at += length;
        done += wanted;
    }
    return done == bytes;
}

/* The end of an HDF5 filter: `data` takes the buffer's place unless `bytes` is 0, which stands for a failure. */
static size_t hand_over(void *data, size_t bytes, size_t *room, void **buffer) {
    H5free_memory(bytes ? *buffer : data);
    if (bytes) {
        *buffer = data;
        *room = bytes;
    }
    return bytes;
}

static size_t decode_buffer(H5Z_filter_t filter, uint64_t bytes, size_t packed_bytes, size_t *room, void **buffer) {
    const codec *packing = find_codec(filter);
    void *data = bytes && bytes / packing->most_inflation <= packed_bytes ? H5allocate_memory(bytes, false) : NULL;
    return hand_over(data, data && packing->decode(*buffer, packed_bytes, data, bytes) ? bytes : 0, room, buffer);
}

/* The chunk does not state its size, nor does the dataset if it holds strings. Memory that is not touched is free. */
static size_t filter_lzf(CP_UNUSED unsigned flags, CP_UNUSED size_t count, CP_UNUSED const unsigned values[],
                         size_t packed_bytes, size_t *room, void **buffer) {
    const unsigned most = (unsigned)cp_least(packed_bytes * find_codec(FILTER_LZF)->most_inflation, UINT_MAX);
    void *data = H5allocate_memory(most, false);
    return hand_over(data, data ? lzf_decompress(*buffer, (unsigned)packed_bytes, data, most) : 0, room, buffer);
}

static size_t filter_lz4(CP_UNUSED unsigned flags, CP_UNUSED size_t count, CP_UNUSED const unsigned values[],
                         size_t packed_bytes, size_t *room, void **buffer) {
    return decode_buffer(FILTER_LZ4, packed_bytes >= LZ4_HEAD ? big_endian(*buffer, 8) : 0, packed_bytes, room, buffer);
}

static size_t filter_zstd(CP_UNUSED unsigned flags, CP_UNUSED size_t count, CP_UNUSED const unsigned values[],
                          size_t packed_bytes, size_t *room, void **buffer) {
    return decode_buffer(FILTER_ZSTD, ZSTD_getFrameContentSize(*buffer, packed_bytes), packed_bytes, room, buffer);
}

const codec *find_codec(H5Z_filter_t filter) {
    static const codec codecs[] = {{H5Z_FILTER_DEFLATE, MOST_GZIP_INFLATION, decode_gzip, NULL},
                                   {FILTER_LZF, 100, decode_lzf, filter_lzf},
                                   {FILTER_LZ4, 256, decode_lz4, filter_lz4},
                                   {FILTER_ZSTD, 32768, decode_zstd, filter_zstd}};
    for (size_t i = 0; i < CP_LENGTH(codecs); i++)
        if (codecs[i].filter == filter)
            return &codecs[i];
    return NULL;
}

void lend_codec(const codec *lent) {
    if (lent->for_library && H5Zfilter_avail(lent->filter) <= 0)
        H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                    .id = lent->filter,
                                    .decoder_present = 1,
                                    .name = "calopipe's decoder",
                                    .filter = lent->for_library});
}

/* With a constant size the compiler turns this into vector packs. */
CP_INLINE void separate(const uint8_t *restrict source, uint8_t *restrict target, uint64_t count, uint32_t size) {
    enum { BLOCK = 32 };
    uint64_t done = 0;
    for (; done + BLOCK <= count; done += BLOCK) {
        uint8_t planes[8][BLOCK];
        for (uint64_t i = 0; i < BLOCK; i++)
#pragma GCC unroll 8
            for (uint32_t byte = 0; byte < size; byte++)
                planes[byte][i] = source[(done + i) * size + byte];
        for (uint32_t byte = 0; byte < size; byte++)
            memcpy(target + byte * count + done, planes[byte], BLOCK);
    }
    for (; done < count; done++)
        for (uint32_t byte = 0; byte < size; byte++)
            target[byte * count + done] = source[done * size + byte];
}

void shuffle_bytes(const void *source, void *target, uint64_t count, uint32_t size) {
    if (size == 2)
        separate(source, target, count, 2);
    else if (size == 4)
        separate(source, target, count, 4);
    else if (size == 8)
        separate(source, target, count, 8);
    else
        memcpy(target, source, count);
}

/* With a constant size, and blocks of a constant length, the compiler turns this into vector interleaves. */
CP_INLINE void interleave(const uint8_t *restrict source, uint8_t *restrict target, uint64_t count, uint32_t size,
                          uint64_t wanted) {
    enum { BLOCK = 32 };
    uint64_t done = 0;
    for (; done + BLOCK <= wanted; done += BLOCK)
        for (uint64_t i = 0; i < BLOCK; i++)
#pragma GCC unroll 8
            for (uint32_t byte = 0; byte < size; byte++)
                target[(done + i) * size + byte] = source[byte * count + done + i];
    for (; done < wanted; done++)
        for (uint32_t byte = 0; byte < size; byte++)
            target[done * size + byte] = source[byte * count + done];
}

void unshuffle_bytes(const void *restrict source, void *restrict target, uint64_t count, uint32_t size,
                     uint64_t wanted) {
    if (size == 2)
        interleave(source, target, count, 2, wanted);
    else if (size == 4)
        interleave(source, target, count, 4, wanted);
    else if (size == 8)
        interleave(source, target, count, 8, wanted);
    else
        memcpy(target, source, wanted);
}
