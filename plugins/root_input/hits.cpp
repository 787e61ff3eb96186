#include "hits.h"

#include <calopipe/cells.h>
#include <calopipe/deposits.h>

#include <cmath>
#include <numeric>
#include <utility>

/* Hits that follow each other in one chosen collection and lie in one store. */
struct HitReader::Piece {
    uint8_t part;
    size_t store, stored; /* the store, and its number of hits */
    size_t first, count;  /* in the table */
    const int32_t *rows;  /* within the store; NULL for all of it */

    /* Writes what `make` makes of the store's value for each hit. */
    template <class From, class To, class Make>
    void gather(const From *__restrict from, To *__restrict to, Make make) const {
        const size_t end = count; /* stores of bytes could change a member, as far as the compiler knows */
        to += first;
        if (rows)
            for (size_t i = 0; i < end; i++)
                to[i] = make(from[rows[i]]);
        else
            for (size_t i = 0; i < end; i++)
                to[i] = make(from[i]);
    }
    template <class T> void copy(Reader &reader, const Column *column, T *to) const {
        if (to && rows)
            gather(member<T>(reader, *column, stored).data, to, [](T value) { return value; });
        else if (to && reader.copy(*column, type_of<T>(), {to + first, count}) != count)
            refuse_length(reader, *column);
    }
};

/* Where the hits go. What is NULL is not read. */
struct HitReader::Columns {
    uint64_t *id;
    float *energy, *x, *y, *z, *time;
    int32_t *layer;
    uint8_t *flags, *collection;
    uint32_t *store, *index;

    /* Calls `visit` with each pair of like columns of this and `other`. */
    template <class Other, class Visit> void pair_with(Other &other, Visit visit) const {
        visit(id, other.id), visit(energy, other.energy), visit(x, other.x), visit(y, other.y), visit(z, other.z);
        visit(time, other.time), visit(layer, other.layer), visit(flags, other.flags);
        visit(collection, other.collection), visit(store, other.store), visit(index, other.index);
    }
};

namespace {

WIDE_LOOPS void hash_ids(const uint64_t *__restrict ids, size_t count, int bits, uint32_t *__restrict hashes) {
    for (size_t i = 0; i < count; i++) { /* large odd factors; vectors multiply 32 bits at a time */
        const uint32_t mixed = (uint32_t)ids[i] * 0x9E3779B1u + (uint32_t)(ids[i] >> 32) * 0x85EBCA77u;
        hashes[i] = (mixed ^ mixed >> 15) * 0xC2B2AE3Du >> (32 - bits);
    }
}

/* For each hit, the last one before it with the same id, or CP_NONE. Empty if no id is repeated, as is usual. */
std::vector<uint32_t> find_repeats(const uint64_t *ids, size_t count) {
    thread_local Bytes room;
    const int bits = std::min(64 - __builtin_clzll(count | 1) + 2, 32);
    const size_t hashes = size_t{1} << bits; /* 4 to 8 for each hit, so that few share one */
    uint32_t *const before = reinterpret_cast<uint32_t *>(room.reserve((2 * count + 1 + hashes) * sizeof(uint32_t)));
    uint32_t *const suspects = before + count, *const latest = suspects + count + 1;
    std::fill_n(latest, hashes, CP_NONE);
    hash_ids(ids, count, bits, before);
    size_t found = 0;
    for (uint32_t i = 0; i < count; i++) { /* links each hit to the last one with its hash, without a branch */
        const uint32_t other = before[i] = std::exchange(latest[before[i]], i);
        suspects[found] = i;
        found += other != CP_NONE;
    }
    std::vector<uint32_t> earlier;
    for (const uint32_t row : View<uint32_t>{suspects, found}) {
        uint32_t other = before[row];
        while (other != CP_NONE && ids[other] != ids[row])
            other = before[other];
        if (other != CP_NONE) {
            earlier.resize(count, CP_NONE);
            earlier[row] = other;
        }
    }
    return earlier;
}

WIDE_LOOPS void to_mev(float *energies, size_t count) {
    for (size_t i = 0; i < count; i++)
        energies[i] *= 1000.0f;
}

WIDE_LOOPS void read_field(BitField field, const uint64_t *__restrict ids, size_t count, int32_t *__restrict values) {
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)field.of(ids[i]);
}

} // namespace

Store::Store(const Layout &file, const std::string &collection)
    : name(collection), id(file.find(name + ".cellID")),
      energy(file.find(name + ".energy")), position{file.find(name + ".position.x"), file.find(name + ".position.y"),
                                                    file.find(name + ".position.z")},
      layer(file.find(name + ".layer")), time(file.find(name + ".time")), fields(file.fields(name)) {
    if (file.is_simulated(name) && (steps = file.relation(name, "contributions", 0)))
        step_ranges = file.ranges(name + ".contributions");
}

HitReader::HitReader(const Layout &layout, const Choice &choice) : placed(choice.unplaced.empty()), file(layout) {
    Names unlayered;
    for (const std::string &name : choice.stores) {
        const Store &store = stores.emplace_back(file, name);
        const bool has_layer = store.layer || store.fields.count("layer");
        if (!has_layer && contains(choice.filled, name))
            unlayered.push_back(name);
        simulated |= file.is_simulated(name);
        layered |= has_layer;
        timed |= store.time || (store.steps && !file.contributions.empty());
        flagged |= !store.time;
        ids_start_again &= placed && !store.fields.empty() && !store.fields.count("system"); /* as LCIO's do */
    }
    layered &= unlayered.empty();
    flagged &= timed;
    for (const std::string &name : choice.names) {
        const size_t store = std::find(choice.stores.begin(), choice.stores.end(), name) - choice.stores.begin();
        parts.push_back({name, store, contains(file.hits, name) ? std::nullopt : file.subset(name)});
    }
    for (const std::string &name : file.contributions)
        step_times.push_back(file.find(name + ".time"));
    if (!placed)
        file.options.note(text("positions are left out, since those of ", listing(choice.unplaced), " are all 0"));
    if (!unlayered.empty())
        file.options.note(text("layers are left out, since no encoding names the field of the layer in ",
                               listing(unlayered), "; the key \"encoding\" gives one"));
}

std::vector<ProductColumn> HitReader::columns() const {
    std::vector<ProductColumn> all = {{"id", CP_U64}, {"energy", CP_F32, "MeV"}};
    if (placed)
        all.insert(all.end(), {{"x", CP_F32, "mm"}, {"y", CP_F32, "mm"}, {"z", CP_F32, "mm"}});
    if (layered)
        all.push_back({"layer", CP_I32});
    if (timed)
        all.push_back({"time", CP_F32, "ns"});
    if (parts.size() > 1)
        all.push_back({"collection", CP_U8});
    if (flagged)
        all.push_back({"flags", CP_U8});
    return all;
}

size_t HitReader::count(Reader &reader) const {
    size_t total = 0;
    for (const Part &part : parts)
        total += reader.count(part.subset ? *part.subset->index : *stores[part.store].id);
    return total;
}

std::vector<HitReader::Piece> HitReader::find_pieces(Reader &reader) const {
    std::vector<Piece> pieces;
    size_t total = 0;
    for (const Part &part : parts) {
        const auto number = (uint8_t)(&part - parts.data());
        if (!part.subset) {
            if (const size_t count = reader.count(*stores[part.store].id)) {
                pieces.push_back({number, part.store, count, total, count, nullptr});
                total += count;
            }
            continue;
        }
        const References::Values targets = part.subset->read(reader);
        if (targets.index.count != reader.count(*part.subset->index))
            refuse_length(reader, *part.subset->index);
        for (size_t i = 0; i < targets.index.count; i++) {
            if (targets.index[i] < 0)
                continue;
            if (i == 0 || targets.index[i - 1] < 0 || targets.id(i) != targets.id(i - 1)) {
                size_t store = 0; /* the choice has looked at every reference */
                while (stores.at(store).name != file.name_of(targets.id(i)))
                    store++;
                pieces.push_back({number, store, reader.count(*stores[store].id), total, 0, &targets.index[i]});
            }
            part.subset->follow(reader, targets.index[i], pieces.back().stored);
            pieces.back().count++;
            total++;
        }
    }
    return pieces;
}

/* A simulated hit has the time of its earliest contribution. */
void HitReader::gather_times(Reader &reader, const std::vector<Piece> &pieces, const Columns &to) const {
    std::vector<std::vector<float>> earliest(stores.size());
    std::vector<View<float>> times(step_times.size());
    for (const Piece &piece : pieces) {
        const Store &store = stores[piece.store];
        if (!flagged) {
            piece.copy(reader, store.time, to.time);
            continue;
        }
        std::vector<float> &first = earliest[piece.store];
        if (!store.time && first.empty()) {
            first.assign(piece.stored, NAN);
            store.for_steps(reader, file, step_times, [&](size_t hit, size_t owner, size_t row) {
                if (!times[owner].data)
                    times[owner] = member<float>(reader, *step_times[owner], reader.count(*step_times[owner]));
                first[hit] = std::fmin(first[hit], times[owner][row]);
            });
        }
        const float *values = store.time ? member<float>(reader, *store.time, piece.stored).data : first.data();
        if (to.time)
            piece.gather(values, to.time, [](float time) { return std::isfinite(time) ? time : 0; });
        if (to.flags)
            piece.gather(values, to.flags,
                         [](float time) -> uint8_t { return std::isfinite(time) ? CP_HIT_TIMED : 0; });
    }
}

/* Writes every column but the ids, which the caller has gathered. */
void HitReader::gather(Reader &reader, const std::vector<Piece> &pieces, const uint64_t *ids, const Columns &to) const {
    for (const Piece &piece : pieces) {
        const Store &store = stores[piece.store];
        piece.copy(reader, store.energy, to.energy);
        if (to.energy)
            to_mev(to.energy + piece.first, piece.count);
        piece.copy(reader, store.position[0], to.x);
        piece.copy(reader, store.position[1], to.y);
        piece.copy(reader, store.position[2], to.z);
        if (store.layer)
            piece.copy(reader, store.layer, to.layer);
        else if (to.layer)
            read_field(store.fields.at("layer"), ids + piece.first, piece.count, to.layer + piece.first);
        if (to.collection)
            std::fill_n(to.collection + piece.first, piece.count, piece.part);
        if (to.store)
            std::fill_n(to.store + piece.first, piece.count, (uint32_t)piece.store);
        if (to.index && piece.rows)
            std::copy_n(piece.rows, piece.count, to.index + piece.first);
        else if (to.index)
            std::iota(to.index + piece.first, to.index + piece.first + piece.count, 0u);
    }
    if (to.time || to.flags)
        gather_times(reader, pieces, to);
}

/* Digitised hits are often stored again, as with their clusters. Equal deposits within a collection all count. */
bool HitReader::is_copy(const Columns &all, uint32_t later, uint32_t earlier, const Target &target) const {
    const auto agree = [&](const auto *...columns) {
        return ((!columns || columns[later] == columns[earlier]) && ...);
    };
    const bool same_place = agree(all.x, all.y, all.z), across = !agree(all.collection);
    const bool same = same_place && agree(all.energy, all.time, all.layer, all.flags);
    if (across && !same && (same_place || !ids_start_again))
        file.tree.fail(text(": event ", cp_event_run(target.event), ":", cp_event_number(target.event),
                            " has the cell ", all.id[later], " in both ", parts[all.collection[earlier]].name, " and ",
                            parts[all.collection[later]].name, "; choose with the key \"collections\""));
    return same && (across || !simulated);
}

/* The slow way, for an event that may have copies or whose hits are used again. `row_of` comes from find_repeats, and
 * becomes each hit's row in the table. */
void HitReader::fill_by_rows(Reader &reader, const std::vector<Piece> &pieces, const uint64_t *ids, const Columns &to,
                             const Target &target, std::vector<uint32_t> &row_of, JoinedHits *joined) const {
    const size_t total = row_of.size();
    std::vector<Bytes> rooms;
    Columns all = {};
    to.pair_with(all, [&](auto *, auto *&own) {
        own = reinterpret_cast<std::decay_t<decltype(own)>>(rooms.emplace_back().reserve(total * sizeof *own));
    });
    all.x = placed ? all.x : nullptr, all.y = placed ? all.y : nullptr, all.z = placed ? all.z : nullptr;
    all.layer = layered ? all.layer : nullptr;
    all.time = timed ? all.time : nullptr, all.flags = flagged ? all.flags : nullptr;
    std::copy_n(ids, total, all.id);
    gather(reader, pieces, ids, all);
    std::vector<uint32_t> kept;
    for (uint32_t i = 0; i < total; i++) {
        const bool copy = row_of[i] != CP_NONE && is_copy(all, i, row_of[i], target);
        row_of[i] = copy ? row_of[row_of[i]] : (uint32_t)kept.size();
        if (!copy)
            kept.push_back(i);
    }
    const auto compact = [&](auto *values, const auto *from) {
        for (size_t row = 0; values && row < kept.size(); row++)
            values[row] = from[kept[row]];
    };
    to.pair_with(all, compact);
    for (size_t row = 0; to.energy && row < kept.size(); row++)
        cp_scale_deposits(to.energy + row, 1, file.options.sampling_fraction, all.collection[kept[row]]);
    target.set_rows(HITS, kept.size());
    if (!joined)
        return;
    const auto keep = [&](auto &values, const auto *from) {
        values.resize(from ? kept.size() : 0);
        compact(from ? values.data() : nullptr, from);
    };
    keep(joined->id, all.id), keep(joined->energy, all.energy), keep(joined->collection, all.collection);
    keep(joined->position[0], all.x), keep(joined->position[1], all.y), keep(joined->position[2], all.z);
    for (const Store &store : stores)
        joined->rows.emplace_back(reader.numbers(*store.id).count, CP_NONE);
    for (size_t i = 0; i < total; i++)
        joined->rows[all.store[i]][all.index[i]] = row_of[i];
}

void HitReader::fill(Reader &reader, const Target &target, size_t origins, JoinedHits *joined) const {
    thread_local Bytes own_ids;
    const std::vector<Piece> pieces = find_pieces(reader);
    const size_t total = pieces.empty() ? 0 : pieces.back().first + pieces.back().count;
    const auto floats = [&](const char *name) { return target.column<float>(HITS, name); };
    const Columns to = {target.column<uint64_t>(HITS, "id"),
                        floats("energy"),
                        floats("x"),
                        floats("y"),
                        floats("z"),
                        floats("time"),
                        target.column<int32_t>(HITS, "layer"),
                        target.column<uint8_t>(HITS, "flags"),
                        target.column<uint8_t>(HITS, "collection"),
                        target.column<uint32_t>(origins, "store"),
                        target.column<uint32_t>(origins, "index")};
    const bool may_have_copies = !simulated || parts.size() > 1;
    uint64_t *ids = to.id;
    if (!ids && (may_have_copies || joined || to.layer))
        ids = reinterpret_cast<uint64_t *>(own_ids.reserve(total * sizeof *ids));
    for (const Piece &piece : pieces)
        piece.copy(reader, stores[piece.store].id, ids);
    std::vector<uint32_t> earlier = may_have_copies ? find_repeats(ids, total) : std::vector<uint32_t>();
    if (joined || !earlier.empty()) {
        earlier.resize(total, CP_NONE);
        fill_by_rows(reader, pieces, ids, to, target, earlier, joined);
    } else {
        gather(reader, pieces, ids, to);
        for (const Piece &piece : pieces)
            cp_scale_deposits(to.energy ? to.energy + piece.first : nullptr, piece.count,
                              file.options.sampling_fraction, piece.part);
        target.set_rows(HITS, total);
    }
    target.set_rows(origins, cp_rows(target.event, target.tables[HITS]));
}
