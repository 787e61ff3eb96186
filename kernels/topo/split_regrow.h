/* Splitting, second part: one team regrows a parent from its maxima, and spreads the sharing, in rounds.
 *
 * Most cells are reached from one cluster only, so a claim just names the cluster. Only where two clusters meet are the
 * front cells ranked, through the reverse links. A settled cell that links to one of a later round is always of that
 * round's front, since it would otherwise have claimed it sooner.
 */
#ifndef CP_TOPO_SPLIT_REGROW_H
#define CP_TOPO_SPLIT_REGROW_H

#include "topo/split_ridge.h"

/* The lengths of the two lists. */
enum { LENGTH_QUEUE, LENGTH_BORDER, LENGTHS };

/* A parent in the hands of a team. The arrays go by place in the parent. */
typedef struct split_parent {
    cp_cell_finder finder;
    const uint32_t *marks;
    const float *energy;
    const uint32_t *cell;
    uint32_t first, size;
    uint32_t *state, *queue, *note; /* see split_work */
    uint32_t *border;               /* the contested members, in the order in which they were reached */
    uint32_t *length;
} split_parent;

/* How many of a parent's members ended as what. */
typedef struct split_outcome {
    uint32_t maxima, shared, free;
} split_outcome;

/* A barrier, after which all threads get the same length of a list. */
CP_DEVICE uint32_t split_length(cp_team team, const split_parent *at, uint32_t list) {
    cp_barrier(team);
    const uint32_t length = at->length[list];
    cp_barrier(team);
    return length;
}

/* The places of the rows of CP_FOR_LINKED_ROWS, with `own` for those outside the parent, and their states. */
CP_DEVICE void split_look(const split_parent *at, const uint32_t rows[CP_AT_ONCE], uint32_t own,
                          uint32_t places[CP_AT_ONCE], uint32_t states[CP_AT_ONCE]) {
    split_read_marks(at->finder, at->marks, rows, places);
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
        const uint32_t place = split_place(places[k], at->first);
        places[k] = cp_either(place < at->size, place, own);
        states[k] = cp_peek(&at->state[places[k]]);
    }
}

/* Numbers the maxima, and makes them the first front. `given` may be the states themselves. */
CP_DEVICE uint32_t split_start(cp_team team, const split_parent *at, const uint32_t *given) {
    cp_barrier(team);
    CP_FOR_RANKS (team, list, LENGTHS)
        at->length[list] = 0;
    cp_barrier(team);
    CP_FOR_RANKS (team, i, at->size) {
        uint32_t state = given[i];
        if (!CP_SERIAL)
            CP_PREFETCH(&at->cell[i]);
        if (state != STATE_FREE) {
            state |= cp_atomic_add(&at->length[LENGTH_QUEUE], 1);
            at->queue[state & STATE_NUMBER] = i;
            at->note[2 * (size_t)i + 1] = 0;
        }
        at->state[i] = state;
    }
    return split_length(team, at, LENGTH_QUEUE);
}

/* One thread for each maximum adds its ridge to the first front, and all get that front's length. A ridge counts as
 * far as each step back would return the same way. So two ridges never meet: between two maxima on one such path, the
 * energy falls below the floors of both. */
CP_DEVICE uint32_t split_add_ridges(const topo_split *self, cp_team team, const split_parent *at, uint32_t maxima) {
    const ridge_walker walker = {cp_split(team, 1), at->finder, at->marks, at->energy, {at->first, at->size}};
    CP_FOR_RANKS (team, number, maxima)
        for (uint32_t side = 0; side < 2; side++) {
            uint32_t cell = at->cell[at->queue[number]];
            const uint64_t floor = ridge_floor(self, &walker, cell);
            for (uint32_t steps = 0; steps < RIDGE_LONGEST / 2; steps++) {
                const uint64_t next = ridge_step(self, &walker, cell, side);
                const uint64_t back = next < floor ? 0 : ridge_step(self, &walker, (uint32_t)next, !side);
                if (!back || (uint32_t)back != cell)
                    break;
                cell = (uint32_t)next;
                const uint32_t place = split_place(at->marks[cp_cell_row(at->finder, cell)], at->first);
                if (cp_atomic_cas(&at->state[place], STATE_FREE, STATE_JOINED | number) != STATE_FREE)
                    break;
                at->queue[cp_atomic_add(&at->length[LENGTH_QUEUE], 1)] = place;
                at->note[2 * (size_t)place + 1] = 0;
            }
        }
    return split_length(team, at, LENGTH_QUEUE);
}

/* Gives a member the state `claim` if it is free, and returns the state that it had. */
CP_DEVICE uint32_t split_take(const split_parent *at, uint32_t place, uint32_t seen, uint32_t claim) {
    return CP_SERIAL || seen == STATE_FREE ? cp_atomic_cas(&at->state[place], STATE_FREE, claim) : seen;
}

/* Puts on the border those members that were `found` with the claim of another cluster. */
CP_DEVICE void split_contest(const split_parent *at, const uint32_t places[CP_AT_ONCE],
                             const uint32_t found[CP_AT_ONCE], uint32_t claim) {
    CP_UNROLL
    for (uint32_t k = 0; k < CP_AT_ONCE; k++)
        if ((found[k] ^ claim) - 1 < STATE_NUMBER &&
            cp_atomic_exchange(&at->state[places[k]], STATE_CONTESTED) != STATE_CONTESTED)
            at->border[cp_atomic_add(&at->length[LENGTH_BORDER], 1)] = places[k];
}

/* The queue's joined members from `begin` to `end` claim the free ones that they link to, and queue them. One that two
 * clusters claim goes on the border too. `kind` is STATE_JOINED where the parent has only one maximum. */
CP_DEVICE void split_claim(const topo_split *self, cp_team team, const split_parent *at, uint32_t begin, uint32_t end,
                           uint32_t kind) {
    const cp_links links = self->links;
    const cp_team lanes = topo_link_lanes(team, end - begin);
    uint32_t next = end;
    CP_FOR_TEAMS (lanes, i, end - begin) {
        const uint32_t own = at->queue[begin + i], state = cp_peek(&at->state[own]), cell = at->cell[own];
        const uint32_t claim = kind | (state & STATE_NUMBER);
        if (kind == STATE_JOINED && (CP_SERIAL ? next : cp_load(&at->length[LENGTH_QUEUE])) == at->size)
            break;
        if ((state & STATE_KIND) != STATE_JOINED)
            continue;
        CP_FOR_LINKED_ROWS (lanes, links, at->finder, cell, rows) {
            uint32_t places[CP_AT_ONCE], found[CP_AT_ONCE];
            if (CP_SERIAL && !cp_is_row(at->finder, rows[0]))
                continue;
            split_look(at, rows, own, places, found);
            uint32_t won = 0, rivals = 0;
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                found[k] = split_take(at, places[k], found[k], claim);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                won += found[k] == STATE_FREE;
                rivals |= (found[k] ^ claim) - 1 < STATE_NUMBER;
            }
            if (!CP_SERIAL && won)
                next = cp_atomic_add(&at->length[LENGTH_QUEUE], won);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
                if (CP_SERIAL || found[k] == STATE_FREE)
                    at->queue[next] = places[k];
                next += found[k] == STATE_FREE;
            }
            if (__builtin_expect(rivals, 0))
                split_contest(at, places, found, claim);
        }
    }
    if (CP_SERIAL)
        at->length[LENGTH_QUEUE] = next;
}

/* A few lanes give a contested member the cluster of the best front cell that links to it, and note that of the best in
 * another cluster. */
CP_DEVICE void split_rank_claims(const topo_split *self, cp_team lanes, const split_parent *at, uint32_t own,
                                 bool idle) {
    const uint32_t cell = at->cell[own];
    const uint32_t round = self->share_border_cells ? at->note[2 * (size_t)own + 1] : CP_NONE;
    uint64_t rank[2] = {0, 0};
    uint32_t peak[2] = {0, 0};
    CP_FOR_LINKED_ROWS (lanes, self->reverse_links, at->finder, cell, rows) {
        uint32_t places[CP_AT_ONCE], found[CP_AT_ONCE], rounds[CP_AT_ONCE];
        float energy[CP_AT_ONCE];
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            energy[k] = cp_is_row(at->finder, rows[k]) ? at->energy[rows[k]] : 0;
        split_look(at, rows, own, places, found);
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++)
            rounds[k] =
                CP_SERIAL || (found[k] & STATE_KIND) == STATE_JOINED ? at->note[2 * (size_t)places[k] + 1] : round;
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            const bool in_front = ((found[k] & STATE_KIND) == STATE_JOINED) & (rounds[k] < round);
            const uint32_t its = found[k] & STATE_NUMBER;
            const uint64_t key = in_front ? cp_rank_key(energy[k], rows[k]) : 0;
            if (its != peak[0] && key > rank[1]) {
                rank[1] = key > rank[0] ? rank[0] : key;
                peak[1] = key > rank[0] ? peak[0] : its;
            }
            peak[0] = key > rank[0] ? its : peak[0];
            rank[0] = key > rank[0] ? key : rank[0];
        }
    }
    const uint32_t best = cp_team_max(lanes, rank[0] == cp_team_max64(lanes, rank[0]) ? peak[0] : 0);
    const uint64_t second = peak[0] != best ? rank[0] : rank[1];
    const uint32_t other =
        cp_team_max(lanes, second == cp_team_max64(lanes, second) ? (peak[0] != best ? peak[0] : peak[1]) : 0);
    if (lanes.rank == 0 && !idle) {
        cp_atomic_exchange(&at->state[own], (self->share_border_cells ? STATE_SHARED : STATE_CONTESTED) | best);
        at->note[2 * (size_t)own] = other;
    }
}

/* Ends a round for the members of a list from `begin` to `end`: they note the `round`, the contested ones become
 * `contested`, and the others join. */
CP_DEVICE void split_settle(cp_team team, const split_parent *at, const uint32_t *list, uint32_t begin, uint32_t end,
                            uint32_t contested, uint32_t round) {
    CP_FOR_RANKS (team, i, end - begin) {
        const uint32_t own = list[begin + i], state = at->state[own];
        at->state[own] = (state & STATE_NUMBER) | (state >= STATE_CONTESTED ? contested : STATE_JOINED);
        at->note[2 * (size_t)own + 1] = round;
    }
    cp_barrier(team);
}

/* The border's members from `begin` to `end` contest the free ones that they link to, and add them to it. */
CP_DEVICE void split_spread(const topo_split *self, cp_team team, const split_parent *at, uint32_t begin,
                            uint32_t end) {
    const cp_team lanes = topo_link_lanes(team, end - begin);
    CP_FOR_TEAMS (lanes, i, end - begin) {
        const uint32_t own = at->border[begin + i], cell = at->cell[own];
        CP_FOR_LINKED_ROWS (lanes, self->links, at->finder, cell, rows) {
            uint32_t places[CP_AT_ONCE], found[CP_AT_ONCE];
            split_look(at, rows, own, places, found);
            CP_UNROLL
            for (uint32_t k = 0; k < CP_AT_ONCE; k++)
                if (found[k] == STATE_FREE && split_take(at, places[k], STATE_FREE, STATE_CONTESTED) == STATE_FREE)
                    at->border[cp_atomic_add(&at->length[LENGTH_BORDER], 1)] = places[k];
        }
    }
}

/* A few lanes give a contested member the clusters of the first shared cell that links to it: the one that was shared
 * soonest, and of those the best. */
CP_DEVICE void split_inherit(const topo_split *self, cp_team lanes, const split_parent *at, uint32_t own, bool idle) {
    const uint32_t cell = at->cell[own];
    uint32_t sooner = 0, from = own;
    uint64_t rank = 0;
    CP_FOR_LINKED_ROWS (lanes, self->reverse_links, at->finder, cell, rows) {
        uint32_t places[CP_AT_ONCE], found[CP_AT_ONCE];
        split_look(at, rows, own, places, found);
        CP_UNROLL
        for (uint32_t k = 0; k < CP_AT_ONCE; k++) {
            if ((found[k] & STATE_KIND) != STATE_SHARED)
                continue;
            const uint32_t early = ~at->note[2 * (size_t)places[k] + 1];
            const uint64_t key = cp_rank_key(at->energy[rows[k]], rows[k]);
            if (early > sooner || (early == sooner && key > rank)) {
                sooner = early;
                rank = key;
                from = places[k];
            }
        }
    }
    rank = sooner == cp_team_max(lanes, sooner) ? rank : 0;
    from = cp_team_max(lanes, rank == cp_team_max64(lanes, rank) ? from : 0);
    if (lanes.rank == 0 && !idle) {
        cp_atomic_exchange(&at->state[own], STATE_CONTESTED | (at->state[from] & STATE_NUMBER));
        at->note[2 * (size_t)own] = at->note[2 * (size_t)from];
    }
}

/* Decides on the border's members from `begin` to `end`. Other lanes read a member's state while it changes, and pass
 * over both its old and its new kind. The change is an exchange, since racecheck takes cp_store for a plain store. */
CP_DEVICE void split_decide(const topo_split *self, cp_team team, const split_parent *at, uint32_t begin, uint32_t end,
                            bool spreading) {
    const cp_team lanes = cp_in_step(cp_split(team, CP_LINK_LANES));
    CP_FOR_TEAMS_IN_STEP (lanes, i, end - begin) {
        const bool idle = i >= end - begin;
        const uint32_t own = at->border[begin + (idle ? 0 : i)];
        if (spreading)
            split_inherit(self, lanes, at, own, idle);
        else
            split_rank_claims(self, lanes, at, own, idle);
    }
    cp_barrier(team);
}

/* Starts fetching what the rounds will read. */
CP_DEVICE void split_prefetch(const topo_split *self, cp_team team, const split_parent *at) {
    CP_FOR_RANKS (team, i, at->size) {
        const uint32_t cell = at->cell[i];
        CP_PREFETCH(&at->marks[at->finder.identity ? cell : 0]);
        CP_PREFETCH(&self->links.span[cell]);
    }
    for (uint32_t i = 0; CP_SERIAL && i < at->size; i++) {
        const cp_span span = self->links.span[at->cell[i]];
        CP_PREFETCH(&self->links.step[span.first]);
        CP_PREFETCH(&self->links.step[span.first + span.count]);
    }
}

/* Afterwards each member is joined, shared or still free, and the queue starts with the maxima. The team is the only
 * one of its kind: its index is 0 and its count 1. */
CP_DEVICE split_outcome split_rounds(const topo_split *self, cp_team team, const split_parent *at,
                                     const uint32_t *given) {
    const uint32_t maxima = split_start(team, at, given);
    uint32_t begin = 0, end = maxima, border = 0;
    if (maxima > 1 && self->ridge_fraction > 0)
        end = split_add_ridges(self, team, at, maxima);
    if (maxima)
        split_prefetch(self, team, at);
    while (begin < end && end < at->size) {
        split_claim(self, team, at, begin, end, maxima == 1 ? STATE_JOINED : STATE_CLAIMED);
        begin = end;
        cp_barrier(team);
        end = at->length[LENGTH_QUEUE];
        const uint32_t decided = border;
        border = at->length[LENGTH_BORDER];
        if (!self->share_border_cells)
            split_decide(self, team, at, decided, border, false);
        split_settle(team, at, at->queue, maxima == 1 ? end : begin, end,
                     self->share_border_cells ? STATE_SHARED : STATE_JOINED, begin);
    }
    split_outcome outcome = {maxima, self->share_border_cells ? border : 0, at->size - end};
    if (outcome.shared) /* they do not grow, so their clusters could wait */
        split_decide(self, team, at, 0, border, false);
    for (begin = 0; begin < outcome.shared && outcome.free;) {
        split_spread(self, team, at, begin, outcome.shared);
        begin = outcome.shared;
        outcome.shared = split_length(team, at, LENGTH_BORDER);
        outcome.free -= outcome.shared - begin;
        split_decide(self, team, at, begin, outcome.shared, true);
        split_settle(team, at, at->border, begin, outcome.shared, STATE_SHARED, 0);
    }
    return outcome;
}

#endif
