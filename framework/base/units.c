#include "base/units.h"

#include <calopipe/param.h>
#include <calopipe/tools.h>
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* One of these is `factor` times ten to the `power` of its base. */
typedef struct unit_row {
    const char *name, *base;
    int power;
    double factor;
} unit_row;

static const unit_row units[] = {
#define UNIT(name, base, power, factor) {name, base, power, factor},
#include "base/units.def"
#undef UNIT
};

static bool is_mixed_case(const char *word, size_t length) {
    bool lower = false, upper = false;
    for (size_t i = 0; i < length; i++) {
        lower |= word[i] >= 'a' && word[i] <= 'z';
        upper |= word[i] >= 'A' && word[i] <= 'Z';
    }
    return lower && upper;
}

/* Letter case is free, except where it makes another prefix: meV is not MeV. */
static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && strncasecmp(name, word, length) == 0 &&
           (*word == *name || !strchr("mMpP", *name) || !is_mixed_case(word, length));
}

static const unit_row *find_unit(const char *word, size_t length) {
    for (size_t i = 0; i < CP_LENGTH(units); i++)
        if (spells(word, length, units[i].name))
            return &units[i];
    return NULL;
}

void list_units(const char *unit, char *text, size_t size) {
    const unit_row *target = find_unit(unit, strlen(unit));
    size_t used = 0;
    snprintf(text, size, "%s", unit);
    for (size_t i = 0; target && i < CP_LENGTH(units) && used < size; i++)
        if (strcmp(units[i].base, target->base) == 0)
            used += (size_t)snprintf(text + used, size - used, "%s%s", used ? ", " : "", units[i].name);
}

/* A unit for each count, such as "GeV/ADC", converts like its first part. In a dataset, "mb" is no number of bytes. */
static const unit_row *find_dataset_unit(const char *name) {
    const size_t length = strcspn(name, "/");
    if (name[length] && strcasecmp(name + length, "/ADC") != 0 && strcasecmp(name + length, "/count") != 0)
        return NULL;
    const unit_row *found = find_unit(name, length);
    return found && strcmp(found->base, "B") != 0 ? found : NULL;
}

double cp_unit_factor(const char *from, const char *to) {
    if (!*from || !*to || strcmp(from, to) == 0)
        return 1;
    const unit_row *source = find_dataset_unit(from), *target = find_dataset_unit(to);
    if (!source || !target || strcmp(source->base, target->base) != 0)
        return 0;
    return pow(10, source->power - target->power) * source->factor / target->factor;
}

const char *cp_standard_unit(const char *unit) {
    const unit_row *found = find_dataset_unit(unit);
    return found ? found->base : "";
}

/* A number as digits and a power of ten. A unit then only moves the power, so that 1.1 GeV is exactly 1100 MeV, and
 * there is no decimal point for the locale to interpret. */
typedef struct decimal {
    char digits[128];
    long power;
    bool negative;
} decimal;

static const char *read_decimal(const char *at, decimal *number) {
    static const char minus_sign[] = "\xE2\x88\x92", digits[] = "0123456789";
    const bool typeset = strncmp(at, minus_sign, strlen(minus_sign)) == 0;
    number->negative = typeset || *at == '-';
    at += typeset ? strlen(minus_sign) : (size_t)(*at == '-' || *at == '+');
    char *end;
    const size_t hexadecimals = strncasecmp(at, "0x", 2) == 0 ? strspn(at + 2, "0123456789abcdefABCDEF") : 0;
    if (hexadecimals) {
        snprintf(number->digits, sizeof number->digits, "%llu", strtoull(at, &end, 16));
        return hexadecimals <= 16 ? end : NULL;
    }
    const size_t whole = strspn(at, digits);
    const char *fraction = at + whole + (at[whole] == '.');
    const size_t decimals = strspn(fraction, digits);
    if (whole + decimals == 0 || whole + decimals >= sizeof number->digits)
        return NULL;
    snprintf(number->digits, sizeof number->digits, "%.*s%.*s", (int)whole, at, (int)decimals, fraction);
    number->power = -(long)decimals;
    at = fraction + decimals;
    if ((*at != 'e' && *at != 'E') || !isdigit((unsigned char)at[1 + (at[1] == '-' || at[1] == '+')]))
        return at;
    const long exponent = strtol(at + 1, &end, 10);
    number->power += exponent < -9999 ? -9999 : exponent > 9999 ? 9999 : exponent;
    return end;
}

/* Applies the unit at `at`, and returns what follows it; or `at`, if it is none that converts to `unit`. */
static const char *read_unit(const char *at, const char *unit, decimal *number, double *factor) {
    const char *name = at + strspn(at, " \t");
    const size_t length = isalpha((unsigned char)*name) || *name & 0x80 ? strcspn(name, " \t,&|)") : 0;
    const unit_row *from = find_unit(name, length), *to = find_unit(unit, strlen(unit));
    if (length && length == strlen(unit) && strncmp(name, unit, length) == 0)
        return name + length;
    if (!from || !to || strcmp(from->base, to->base) != 0)
        return at;
    number->power += from->power - to->power;
    *factor = from->factor / to->factor;
    return name + length;
}

const char *cp_parse_quantity(const char *text, const char *unit, cp_quantity *quantity) {
    decimal number = {.power = 0};
    const char *after_number = read_decimal(text + strspn(text, " \t"), &number);
    if (!after_number)
        return NULL;
    double factor = 1;
    const char *end = read_unit(after_number, unit, &number, &factor);
    char plain[sizeof number.digits + 32];
    snprintf(plain, sizeof plain, "%se%ld", number.digits, number.power);
    const double size = strtod(plain, NULL) * factor;
    const long double exact = strtold(plain, NULL) * (long double)factor;
    const bool whole = exact < 0x1p64L && exact == (long double)(uint64_t)exact;
    *quantity = (cp_quantity){number.negative ? -size : size, whole ? (uint64_t)exact : 0, whole, end != after_number};
    return isfinite(size) && !isalnum((unsigned char)*end) && *end != '.' && *end != '_' ? end : NULL;
}
