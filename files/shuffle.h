/* The byte shuffle of compressed chunks. */
#ifndef FILES_SHUFFLE_H
#define FILES_SHUFFLE_H

#include <calopipe/base.h>

/* HDF5's shuffle filter, which stores the first bytes of all `count` numbers, then their second bytes, and so on. */
void cp_shuffle(const void *source, void *target, uint64_t count, uint32_t size);
/* Undoes it for the first `wanted` numbers. */
void cp_unshuffle(const void *source, void *target, uint64_t count, uint32_t size, uint64_t wanted);

#endif
