/* The value of a histogram's quantity, for a row or for the whole event. */
#ifndef CP_HISTOGRAM_VALUES_H
#define CP_HISTOGRAM_VALUES_H

#include "axis.h"

#define SIGN_BIT 0x8000000000000000u
#define INFINITE_BITS 0x7FF0000000000000u

/* In fixed point, scaled to the largest term, so that neither the order of the rows nor the team changes a bit. */
CP_DEVICE double sum_rows(const operand *of, cp_event event, cp_table table, cp_team team) {
    const uint32_t rows = cp_rows(event, table);
    uint64_t largest = 0, sum = 0;
    CP_FOR (team, row, rows) {
        const uint64_t size = cp_double_bits(operand_value(of, event, table, row).value) & ~SIGN_BIT;
        largest = size > largest ? size : largest;
    }
    largest = cp_team_max64(team, largest);
    if (largest >= INFINITE_BITS)
        return CP_NAN;
    uint64_t exponent = largest >> 52 > 62 ? (largest >> 52) - 61 : 1;
    for (uint32_t rest = rows; rest > 1; rest = (rest + 1) / 2)
        exponent++;
    const double step = cp_bits_double(exponent << 52);
    CP_FOR (team, row, rows)
        sum += (uint64_t)(int64_t)(operand_value(of, event, table, row).value / step);
    return (double)(int64_t)cp_team_add64(team, sum) * step;
}

/* The largest of `sign` times the values, times `sign`. NaN if there is no row, or if one is NaN. */
CP_DEVICE double extreme_row(const operand *of, cp_event event, cp_table table, cp_team team, double sign) {
    uint64_t best = 0; /* ordered like the values; both ends of its range decode to NaN */
    CP_FOR (team, row, cp_rows(event, table)) {
        const double value = sign * operand_value(of, event, table, row).value;
        const uint64_t bits = cp_double_bits(value);
        const uint64_t key = value != value ? UINT64_MAX : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
        best = key > best ? key : best;
    }
    best = cp_team_max64(team, best);
    return sign * cp_bits_double(best & SIGN_BIT ? best & ~SIGN_BIT : ~best);
}

/* The value of a quantity that has one for the whole event. The whole team calls this. */
CP_DEVICE double event_value(const quantity *value, cp_event event, cp_table table, cp_team team) {
    if (value->kind == ROW_SUM)
        return sum_rows(&value->of, event, table, team);
    if (value->kind == ROW_MAX || value->kind == ROW_MIN)
        return extreme_row(&value->of, event, table, team, value->kind == ROW_MAX ? 1 : -1);
    return value->kind == ROW_COUNT ? cp_rows(event, table) : 0;
}

CP_DEVICE double entry_value(const quantity *value, double of_event, cp_event event, cp_table table, uint32_t row) {
    return value->kind == EACH_ROW ? operand_value(&value->of, event, table, row).value : of_event;
}

#endif
