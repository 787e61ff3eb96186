/* Joins the shards and parts of one job's output into the file that the whole job would have written. */
#ifndef FILES_MERGE_H
#define FILES_MERGE_H

#include <calopipe/event_file.h>

/* Sorts the paths into the order of their events. Fails unless they are all the shards and parts of one job,
 * each once. `whole` gets the provenance of their union, which lasts until the file that is returned is closed. */
cp_file *cp_order_pieces(const char **paths, uint32_t count, cp_provenance *whole, cp_error *error);

/* Writes the files, in that order, to the draft. `pool` provides the memory. Returns the number of events written. */
uint64_t cp_join_pieces(const char *const *paths, uint32_t count, cp_draft *draft, cp_file *pool, cp_error *error);

#endif
