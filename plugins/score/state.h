/* The tables and the state of the module score. Much is there twice, once for each side of the comparison. */
#ifndef CP_SCORE_STATE_H
#define CP_SCORE_STATE_H

#include <calopipe/math.h>
#include <unpack/lookup.h>

enum { TRUTH, CLUSTERS, SIDES };
enum { NO_SUCH_CLUSTER, NO_SUCH_HIT, BAD_ENERGY };

#define COMPARED_COLUMNS(X)                     \
    X(float, energy, 1, 0, "MeV", "as it says") \
    X(int32_t, pdg, 1, CP_OPTIONAL, "", "marks true showers")
CP_TABLE(compared, COMPARED_COLUMNS)

#define SHARES_COLUMNS(X)                                             \
    X(uint32_t, cluster, 1, 0, "", "the cluster's row")               \
    X(uint32_t, cell, 1, CP_OPTIONAL | CP_CELL_INDEX, "", "its cell") \
    X(uint32_t, hit, 1, CP_OPTIONAL, "", "or its row of the hits")    \
    X(float, weight, 1, 0, "", "the cluster's share of that")
CP_TABLE(shares, SHARES_COLUMNS)

#define SCORED_HITS_COLUMNS(X)                                       \
    X(float, energy, 1, CP_OPTIONAL, "MeV", "of the hit")            \
    X(uint64_t, id, 1, CP_OPTIONAL, "", "the detector's identifier") \
    X(uint32_t, source_row, 1, CP_OPTIONAL, "", "in a selection, the hit's row before it")
CP_TABLE(scored_hits, SCORED_HITS_COLUMNS)

#define SCORED_CELLS_COLUMNS(X)                                                              \
    X(uint32_t, cell, 1, CP_CELL_INDEX | CP_NEVER_NONE | CP_ASCENDING, "", "geometry index") \
    X(float, energy, 1, 0, "MeV", "of the cell")
CP_TABLE(scored_cells, SCORED_CELLS_COLUMNS)

#define TRUTH_SCORES_COLUMNS(X)                                                               \
    X(uint32_t, cluster, 1, 0, "", "its row in the truth")                                    \
    X(float, energy, 1, 0, "MeV", "its energy")                                               \
    X(uint32_t, match, 1, 0, "", "the cluster that shares the most with it, or 4294967295")   \
    X(float, efficiency, 1, 0, "", "the energy that the two share, over all that this holds") \
    X(float, purity, 1, 0, "", "the same energy, over all that the match holds")              \
    X(uint8_t, lost, 1, 0, "", "1 if it is linked to no cluster")                             \
    X(uint8_t, split, 1, 0, "", "1 if it is linked to several")
CP_TABLE(truth_scores, TRUTH_SCORES_COLUMNS)

#define CLUSTER_SCORES_COLUMNS(X)                                                                     \
    X(uint32_t, cluster, 1, 0, "", "its row in the clusters")                                         \
    X(float, energy, 1, 0, "MeV", "its energy")                                                       \
    X(uint32_t, match, 1, 0, "", "the row of the truth that shares the most with it, or 4294967295")  \
    X(float, purity, 1, 0, "", "the energy that the two share, over all that this holds")             \
    X(float, efficiency, 1, 0, "", "the same energy, over all that the match holds")                  \
    X(uint8_t, extra, 1, 0, "", "1 if it is linked to no row of the truth")                           \
    X(uint8_t, merged, 1, 0, "", "1 if it is linked to several")                                      \
    X(uint32_t, n_matched, 1, CP_SCALAR, "", "pairs that are linked to each other alone")             \
    X(uint32_t, n_lost, 1, CP_SCALAR, "", "rows of the truth that are lost")                          \
    X(uint32_t, n_extra, 1, CP_SCALAR, "", "clusters that are extra")                                 \
    X(uint32_t, n_split, 1, CP_SCALAR, "", "rows of the truth that are split")                        \
    X(uint32_t, n_merged, 1, CP_SCALAR, "", "clusters that are merged")                               \
    X(double, true_energy, 1, CP_SCALAR, "MeV", "all that the rows of the truth hold")                \
    X(double, found_energy, 1, CP_SCALAR, "MeV", "the part of it that they share with their matches") \
    X(double, cluster_energy, 1, CP_SCALAR, "MeV", "all that the clusters hold")                      \
    X(double, pure_energy, 1, CP_SCALAR, "MeV", "the part of it that they share with their matches")  \
    X(float, score, 1, CP_SCALAR, "", "the harmonic mean of found / true and pure / cluster energy")
CP_TABLE(cluster_scores, CLUSTER_SCORES_COLUMNS)

/* Scratch. Energies are whole eV, so their sums do not depend on the order. */

/* A row for each cluster of a side. */
#define ACCOUNTS_COLUMNS(X)                                                                  \
    X(uint64_t, held, 1, 0, "", "the energy of its members")                                 \
    X(uint64_t, shared, 1, 0, "", "the most that it shares with one of the other side")      \
    X(uint64_t, gap, 1, 0, "", "among those, the least difference in held energy")           \
    X(uint64_t, match, 1, 0, "", "among those, the least difference in rows, above the row") \
    X(uint32_t, links, 1, 0, "", "with the other side")                                      \
    X(uint32_t, counted_links, 1, 0, "", "those of which both ends reach min_energy")        \
    X(uint64_t, total_held, 1, CP_SCALAR, "", "over the clusters that count")                \
    X(uint64_t, total_shared, 1, CP_SCALAR, "", "over the clusters that count")
CP_TABLE(accounts, ACCOUNTS_COLUMNS)

/* A row for each member of a side. */
#define DEPOSITS_COLUMNS(X)                                          \
    X(uint32_t, row, 1, 0, "", "of the hits or cells, or CP_NONE")   \
    X(uint64_t, held, 1, 0, "", "the cluster's part of that energy") \
    X(uint32_t, next, 1, 0, "", "in the truth: another member in the same hit, or CP_NONE")
CP_TABLE(deposits, DEPOSITS_COLUMNS)

/* A row for each hit or cell. */
#define CHAINS_COLUMNS(X)                                             \
    X(uint32_t, first, 1, 0, "", "a member of the truth that has it") \
    X(uint64_t, meetings, 1, CP_SCALAR, "", "pairs of members, one of each side, in the same hit")
CP_TABLE(chains, CHAINS_COLUMNS)

/* A hash table of the pairs of clusters that share anything. */
#define OVERLAPS_COLUMNS(X)                                                 \
    X(uint64_t, pair, 1, 0, "", "the truth's row, above the cluster's row") \
    X(uint64_t, shared, 1, 0, "", "their energy in common")
CP_TABLE(overlaps, OVERLAPS_COLUMNS)

typedef struct side {
    cp_table clusters, members, accounts, deposits;
    bool by_hit;         /* its members are read by `hit`, not by `cell` */
    bool selected;       /* and those are rows of a selection of the hits */
    bool may_lack_cells; /* true showers also reach cells that were never read out */
} side;

typedef struct score {
    double min_shared;
    float min_energy;
    side sides[SIDES];
    cp_table all_hits;                 /* `hits`, or what that was selected from */
    uint32_t energy_column, id_column; /* of that; CP_NONE if they are not read */
    cp_table hits, cells, lookup, cluster_scores, truth_scores, chains, overlaps;
    bool by_hit; /* both sides are, so the energies are those of the hits; otherwise those of the cells */
    uint32_t detector_cells;
    cp_id_table ids;
} score;

#endif
