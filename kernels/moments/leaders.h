/* A chunk's two leading members, and its most significant one. */
#ifndef CP_MOMENTS_LEADERS_H
#define CP_MOMENTS_LEADERS_H

#include "moments/chunks.h"

CP_DEVICE uint32_t chunk_tie(const chunk_items *items, const uint64_t *significance, size_t j) {
    return 2 * (items->traits[j] >> 16) + !(significance[j] >> 63);
}

/* chunk_leaders for a thread that has the whole chunk. An energy is the product of two floats, so the five lowest bits
 * of its mantissa are free to hold the item, and the leaders follow from maxima alone. */
CP_DEVICE moment_leaders chunk_leaders_alone(const chunk_items *items, const uint64_t *significance, uint32_t count) {
    int64_t first = 0, second = 0;
    uint64_t most = 0;
    uint32_t tie = 0;
    for (int64_t j = 0; j < count; j++) {
        const int64_t key = (int64_t)cp_double_bits(moment_positive(items->e[j])) | j,
                      lesser = key < first ? key : first;
        second = lesser > second ? lesser : second;
        first = key > first ? key : first;
        most = significance[j] << 1 > most ? significance[j] << 1 : most;
    }
    for (size_t j = 0; j < count; j++)
        if (significance[j] << 1 == most && chunk_tie(items, significance, j) > tie)
            tie = chunk_tie(items, significance, j);
    const moment_leaders leaders = {
        {(uint64_t)first / CP_SUM_BLOCK * CP_SUM_BLOCK, (uint64_t)second / CP_SUM_BLOCK * CP_SUM_BLOCK},
        most >> 1,
        {items->cell[(uint64_t)first % CP_SUM_BLOCK], items->cell[(uint64_t)second % CP_SUM_BLOCK]},
        tie};
    return leaders;
}

CP_DEVICE moment_leaders chunk_leaders(cp_team team, const chunk_items *items, uint32_t count) {
    moment_leaders own = {{0, 0}, 0, {0, 0}, 0};
    uint64_t significance[CHUNK_ITEMS];
    CHUNK_FOR_ITEMS (j, count) {
        const double sigma = (double)items->sigma[j];
        significance[j] = cp_double_bits(moment_quotient(sigma > 0 ? items->e[j] : 0, sigma > 0 ? sigma : 1) + 0.0);
    }
    if (CP_SERIAL)
        return chunk_leaders_alone(items, significance, count);
    CHUNK_FOR_ITEMS (j, count) {
        const uint32_t tie = chunk_tie(items, significance, j);
        moment_offer_energy(&own, cp_double_bits(cp_max(items->e[j], 0)), items->cell[j]);
        if (team.rank + j * CHUNK_THREADS < count)
            moment_offer_significance(&own, significance[j] << 1 >> 1, tie);
    }
    moment_leaders all;
    all.energy[0] = cp_team_max64(team, own.energy[0]);
    all.cell[0] = cp_team_max(team, own.energy[0] == all.energy[0] ? own.cell[0] : 0);
    const bool leads = own.cell[0] == all.cell[0];
    all.energy[1] = cp_team_max64(team, leads ? own.energy[1] : own.energy[0]);
    all.cell[1] = cp_team_max(team, (leads ? own.energy[1] : own.energy[0]) != all.energy[1] ? 0
                                    : leads                                                  ? own.cell[1]
                                                                                             : own.cell[0]);
    all.significance = cp_team_max64(team, own.significance);
    all.tie = cp_team_max(team, own.significance == all.significance ? own.tie : 0);
    return all;
}

#endif
