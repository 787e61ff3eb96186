/* Numbers whose type is known only at run time. */
#ifndef CP_IO_NUMBERS_H
#define CP_IO_NUMBERS_H

#include <calopipe/io.h>

enum { CP_NUMBER_TEXT = 32 };

/* Writes number `index` with enough digits to tell it from any other, and returns `text`. */
const char *cp_number_text(cp_type type, const void *numbers, uint64_t index, char text[CP_NUMBER_TEXT]);

/* Converts numbers and multiplies them by `factor`. Returns `count`, or the index of the first one that an integer type
 * cannot hold, or that is a float too large to stand for one integer. */
uint64_t cp_convert_numbers(cp_type from, const void *source, cp_type to, void *target, uint64_t count, double factor);

/* HDF5's shuffle filter, which stores the first bytes of all `count` numbers, then their second bytes, and so on. */
void cp_shuffle(const void *source, void *target, uint64_t count, uint32_t size);
/* Undoes it for the first `wanted` numbers. */
void cp_unshuffle(const void *source, void *target, uint64_t count, uint32_t size, uint64_t wanted);

#endif
