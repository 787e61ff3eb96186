/* What raw_input, raw_output and unpack agree on. */
#ifndef CP_RAW_STREAM_H
#define CP_RAW_STREAM_H

#include <calopipe/table.h>

#define RAW_MAGIC "CPEV"

/* In a stream this stands before each event's records, always little-endian. */
typedef struct raw_header {
    char magic[4];
    uint32_t run;
    uint64_t number;
    uint32_t records, record_bytes;
} raw_header;

/* Records as they are in the stream. raw_input's have its keys record, byte_order, energy_unit and time_unit as
 * attributes. */
#define RAW_RECORDS_COLUMNS(X) X(uint8_t, record, 0, 0, "", "the bytes of one packed record")
CP_TABLE(raw_records, RAW_RECORDS_COLUMNS)

#endif
