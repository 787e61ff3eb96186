/* What chunks pass through on their way to a file: the byte shuffle, and one kind of compression. */
#ifndef FILES_FILTERS_H
#define FILES_FILTERS_H

#include "files/library.h"

enum { FILTER_LZF = 32000 };

typedef struct codec {
    H5Z_filter_t filter;
    /* It shrinks nothing more than this, so a file cannot claim much more memory than it is worth. */
    uint32_t most_inflation;
    /* Any thread. False unless the packed bytes give exactly `bytes`. */
    bool (*decode)(const uint8_t *packed, size_t packed_bytes, void *data, size_t bytes);
    H5Z_func_t for_library; /* NULL if HDF5 has its own */
} codec;

enum { MOST_GZIP_INFLATION = 1100 };

/* NULL for a filter that is no compression that we read. */
const codec *find_codec(H5Z_filter_t filter);
/* With HDF5's lock: lets H5Dread decode it too, unless the program has given HDF5 that filter already. */
void lend_codec(const codec *lent);

/* Both buffers need LZF_SLACK bytes more than is in them, and `packed` a byte more for each 32. Returns its length. */
enum { LZF_SLACK = 64 };
size_t pack_lzf(const uint8_t *data, size_t bytes, uint8_t *packed);

/* HDF5's shuffle filter, which stores the first bytes of all `count` numbers, then their second bytes, and so on. */
void shuffle_bytes(const void *source, void *target, uint64_t count, uint32_t size);
/* Undoes it for the first `wanted` numbers. */
void unshuffle_bytes(const void *source, void *target, uint64_t count, uint32_t size, uint64_t wanted);

#endif
