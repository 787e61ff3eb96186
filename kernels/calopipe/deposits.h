/* Simulated deposits, and the sampling fractions with which an input turns them into energies.
 *
 * An input puts CP_SAMPLING_FRACTION among its parameters, calls cp_describe_hits in `configure`, and cp_scale_deposits
 * in `fill`. A table of hits then has up to three attributes, which selections and output files keep:
 *
 *   deposits           "simulated" while the energies are only what the active layers recorded
 *   sampling_fraction  what they have been divided by, with blanks between the numbers
 *   collections        the collections that were joined, likewise; the u8 column `collection` counts in this list
 */
#ifndef CALOPIPE_DEPOSITS_H
#define CALOPIPE_DEPOSITS_H

#include <calopipe/module.h>

#include <stdio.h>
#include <string.h>

/* The parameter, for the field `cp_numbers sampling_fraction`. */
#define CP_SAMPLING_FRACTION(state)                                                                                   \
    CP_NUMBERS(state, sampling_fraction, "", "", 1e-9, 1,                                                             \
               "The share of a shower's energy that the active layers record; the hits' energies are divided by it. " \
               "Give one value, or one for each collection of hits.")

/* In `configure`: fails if the table of that key has simulated deposits that no sampling fraction has scaled.
 * `other_remedy` ends the message. */
static inline int cp_refuse_unscaled(cp_context *context, const char *key, cp_table table, const char *other_remedy) {
    const char *mark = cp_get_attribute(context, table, "deposits");
    if (!mark || strcmp(mark, "simulated") != 0)
        return CP_OK;
    return cp_fail_key(
        context, key,
        "\"%s\" are simulated deposits, which hold only the few percent of a shower's energy that the "
        "active layers record; give the input a sampling_fraction, as in input.sampling_fraction=0.028%s",
        cp_table_name(context, table), other_remedy);
}

/* In `configure`: the words with blanks between them. NULL on failure. */
static inline const char *cp_join_words(cp_context *context, cp_words words) {
    size_t size = 1, used = 0;
    for (uint32_t i = 0; i < words.count; i++)
        size += strlen(words.word[i]) + 1;
    char *text = (char *)cp_alloc(context, size, 1);
    for (uint32_t i = 0; text && i < words.count; i++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", i ? " " : "", words.word[i]);
    return text;
}

/* In `configure` of an input: checks the number of fractions, and gives its product `hits` the attributes.
 * `collections` are joined in that table, in this order; there are none if the files name none. */
static inline int cp_describe_hits(cp_context *context, cp_table hits, cp_numbers fractions, cp_words collections,
                                   bool simulated) {
    const size_t size = 32 * (size_t)fractions.count + 1;
    const char *names = cp_join_words(context, collections);
    char *numbers = (char *)cp_temporary(context, size, 1);
    if (!names || !numbers)
        return CP_ERROR;
    if (fractions.count > 1 && collections.count < 2)
        return cp_fail_key(context, "sampling_fraction",
                           "sampling_fraction has %u values, but the hits are one collection; give one value",
                           fractions.count);
    if (fractions.count > 1 && fractions.count != collections.count)
        return cp_fail_key(context, "sampling_fraction",
                           "sampling_fraction has %u values; give one, or one for each of the %u collections %s",
                           fractions.count, collections.count, names);
    for (size_t i = 0, used = 0; i < fractions.count; i++)
        used += (size_t)snprintf(numbers + used, size - used, "%s%.15g", i ? " " : "", fractions.value[i]);
    if (collections.count)
        cp_set_attribute(context, hits, "collections", names);
    if (fractions.count)
        cp_set_attribute(context, hits, "sampling_fraction", numbers);
    else if (simulated)
        cp_set_attribute(context, hits, "deposits", "simulated");
    return CP_OK;
}

/* The fraction of the collection with that place in the list; 1 if none was given. */
static inline double cp_fraction_of(cp_numbers fractions, uint32_t collection) {
    return fractions.count ? fractions.value[fractions.count == 1 ? 0 : collection] : 1;
}

/* Scales `rows` energies in MeV, or their noise, of one collection. `energy` may be NULL. */
static inline void cp_scale_deposits(float *energy, size_t rows, cp_numbers fractions, uint32_t collection) {
    const double fraction = cp_fraction_of(fractions, collection);
    for (size_t row = 0; energy && fractions.count && row < rows; row++)
        energy[row] = (float)((double)energy[row] / fraction);
}

/* In `configure`: gives a product the attributes of the hits that it is made from. */
static inline void cp_keep_hits_attributes(cp_context *context, cp_table from, cp_table to) {
    for (const char *const *key = cp_hits_attributes; *key; key++)
        cp_set_attribute(context, to, *key, cp_get_attribute(context, from, *key));
}

#endif
