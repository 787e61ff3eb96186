/* Any text is refused with a message, or gives fields that lie apart within the record and keep their values. */
#include "fuzz.h"
#include "raw/layout.h"

static void check_layout(const raw_layout *layout) {
    uint32_t words[RAW_MAX_BYTES / 4] = {0};
    REQUIRE(layout->bytes >= 1 && layout->bytes <= RAW_MAX_BYTES);
    for (uint32_t i = 0; i < layout->count; i++) {
        const raw_field field = layout->entries[i].field;
        REQUIRE(field.bytes <= 8 && field.shift + field.bits <= 8 * field.bytes);
        REQUIRE(field.offset + field.bytes <= layout->bytes);
        REQUIRE(raw_read(field, (const uint8_t *)words) == 0);
        const uint64_t value = (0x9E3779B97F4A7C15u * (i + 1) | 1) & raw_mask(field);
        for (uint32_t word = field.offset / 4; 4 * word < (uint32_t)field.offset + field.bytes; word++)
            words[word] |= raw_word_part(field, value, word);
        REQUIRE((raw_read(field, (const uint8_t *)words) & raw_mask(field)) == value);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static raw_layout layout;
    char *const text = fuzz_text(data, size);
    for (int big_endian = 0; big_endian < 2; big_endian++) {
        cp_error error = {0};
        if (raw_parse_layout(text, big_endian, &layout, &error) == CP_OK)
            check_layout(&layout);
        else
            REQUIRE(error.status == CP_BAD_JOB && error.text[0]);
    }
    free(text);
    return 0;
}
