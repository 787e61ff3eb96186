#include "hits.h"

#include <calopipe/cells.h>
#include <calopipe/deposits.h>

#include <cmath>
#include <numeric>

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
        if (to)
            gather(member<T>(reader, *column, stored).data, to, [](T value) { return value; });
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

/* For each hit, the last one before it with the same id, or CP_NONE. Empty if no id is repeated, as is usual. */
std::vector<uint32_t> find_repeats(const uint64_t *ids, size_t count) {
    constexpr uint64_t SPREAD = 0x9E3779B97F4A7C15u; /* 2^64 over the golden ratio: its multiples lie far apart */
    constexpr int BITS_FOR_EACH = 5;                 /* 32 to 64 bits for each hit, so that few hits meet */
    thread_local std::vector<uint64_t> bitmap;
    thread_local std::vector<uint32_t> met;
    const int bits = std::min(64 - __builtin_clzll(count | 2) + BITS_FOR_EACH, 32);
    const auto place = [&](uint64_t id) { return (uint32_t)((id ^ id >> 29) * SPREAD >> (64 - bits)); };
    bitmap.assign(size_t{1} << (bits - 6), 0);
    met.resize(std::max(met.size(), count + 1));
    uint64_t *const words = bitmap.data();
    uint32_t *const suspects = met.data();
    size_t found = 0;
    for (size_t i = 0; i < count; i++) { /* marks the hits' places, and lists those that were taken */
        const uint32_t own = place(ids[i]);
        suspects[found] = own;
        found += words[own / 64] >> own % 64 & 1;
        words[own / 64] |= uint64_t{1} << own % 64;
    }
    for (size_t i = 0; i < found; i++)
        words[suspects[i] / 64] &= ~(uint64_t{1} << suspects[i] % 64);
    found = 0;
    for (size_t i = 0; i < count; i++) { /* lists the hits of those places */
        const uint32_t own = place(ids[i]);
        suspects[found] = (uint32_t)i;
        found += ~words[own / 64] >> own % 64 & 1;
    }
    std::vector<uint32_t> earlier, latest(size_t{4} << (64 - __builtin_clzll(found | 1)), CP_NONE);
    for (size_t i = 0; i < found; i++) {
        const uint32_t row = suspects[i];
        size_t slot = (ids[row] * SPREAD ^ ids[row] * SPREAD >> 32) & (latest.size() - 1);
        while (latest[slot] != CP_NONE && ids[latest[slot]] != ids[row])
            slot = (slot + 1) & (latest.size() - 1);
        if (latest[slot] != CP_NONE) {
            earlier.resize(count, CP_NONE);
            earlier[row] = latest[slot];
        }
        latest[slot] = row;
    }
    return earlier;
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
            piece.gather(values, to.time,
                         [all = !flagged](float time) { return all || std::isfinite(time) ? time : 0; });
        if (to.flags)
            piece.gather(values, to.flags,
                         [](float time) -> uint8_t { return std::isfinite(time) ? CP_HIT_TIMED : 0; });
    }
}

void HitReader::gather(Reader &reader, const std::vector<Piece> &pieces, const Columns &to) const {
    for (const Piece &piece : pieces) {
        const Store &store = stores[piece.store];
        piece.copy(reader, store.id, to.id);
        if (to.energy)
            piece.gather(member<float>(reader, *store.energy, piece.stored).data, to.energy,
                         [](float energy) { return energy * 1000.0f; });
        piece.copy(reader, store.position[0], to.x);
        piece.copy(reader, store.position[1], to.y);
        piece.copy(reader, store.position[2], to.z);
        if (store.layer)
            piece.copy(reader, store.layer, to.layer);
        else if (to.layer)
            piece.gather(member<uint64_t>(reader, *store.id, piece.stored).data, to.layer,
                         [field = store.fields.at("layer")](uint64_t id) { return (int32_t)field.of(id); });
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
void HitReader::fill_by_rows(Reader &reader, const std::vector<Piece> &pieces, const Columns &to, const Target &target,
                             std::vector<uint32_t> &row_of, JoinedHits *joined) const {
    const size_t total = row_of.size();
    std::vector<Bytes> rooms;
    Columns all = {};
    to.pair_with(all, [&](auto *, auto *&own) {
        own = reinterpret_cast<std::decay_t<decltype(own)>>(rooms.emplace_back().reserve(total * sizeof *own));
    });
    all.x = placed ? all.x : nullptr, all.y = placed ? all.y : nullptr, all.z = placed ? all.z : nullptr;
    all.layer = layered ? all.layer : nullptr;
    all.time = timed ? all.time : nullptr, all.flags = flagged ? all.flags : nullptr;
    gather(reader, pieces, all);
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
    Columns to = {target.column<uint64_t>(HITS, "id"),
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
    uint64_t *ids = to.id;
    std::vector<uint32_t> earlier;
    const bool may_have_copies = !simulated || parts.size() > 1;
    if (may_have_copies) {
        ids = ids ? ids : reinterpret_cast<uint64_t *>(own_ids.reserve(total * sizeof *ids));
        gather(reader, pieces, {ids});
        earlier = find_repeats(ids, total);
    }
    if (joined || !earlier.empty()) {
        earlier.resize(total, CP_NONE);
        fill_by_rows(reader, pieces, to, target, earlier, joined);
    } else {
        to.id = may_have_copies ? nullptr : to.id;
        gather(reader, pieces, to);
        for (const Piece &piece : pieces)
            cp_scale_deposits(to.energy ? to.energy + piece.first : nullptr, piece.count,
                              file.options.sampling_fraction, piece.part);
        target.set_rows(HITS, total);
    }
    target.set_rows(origins, cp_rows(target.event, target.tables[HITS]));
}
