/* A filter: the table with which a module marks events, and by which outputs and histograms choose theirs. */
#ifndef CALOPIPE_FILTER_H
#define CALOPIPE_FILTER_H

#include <calopipe/table.h>

#define CP_FILTER_COLUMNS(X) X(uint8_t, pass, 1, CP_SCALAR, "", "1 if the event passes")
CP_TABLE(cp_filter, CP_FILTER_COLUMNS)

/* Whether the event passes. Every event passes an optional filter that is absent. */
CP_INLINE bool cp_passes(cp_event event, cp_table filter) {
    return !cp_present(filter) || *cp_filter_read(event, filter).pass;
}

#endif
