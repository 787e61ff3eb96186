#include "clusters.h"

#include <calopipe/deposits.h>

#include <cmath>
#include <numeric>
#include <tuple>

std::pair<float, float> eta_and_phi(double x, double y, double z) {
    return {z == 0 ? 0.0f : (float)std::asinh(z / std::hypot(x, y)), (float)std::atan2(y, x)};
}

namespace {

struct Member {
    uint32_t cluster, hit;
    double weight;
};

/* Returns the number of the first. */
size_t add_products(const std::string &name, std::vector<Product> &products) {
    std::vector<ProductColumn> columns = {
        {"energy", CP_F32, "MeV"}, {"et", CP_F32, "MeV"}, {"eta", CP_F32}, {"phi", CP_F32, "rad"}};
    for (const char *axis : {"x", "y", "z"})
        columns.push_back({axis, CP_F32, "mm"});
    products.push_back({name, "", columns});
    products.push_back(
        {name,
         "_members",
         {{"cluster", CP_U32, "", CP_ROW_INDEX}, {"hit", CP_U32, "", CP_NEVER_NONE, "hits"}, {"weight", CP_F32}}});
    return products.size() - 2;
}

void write_cluster(const Target &target, size_t product, size_t row, double energy, const double *at) {
    const auto [eta, phi] = eta_and_phi(at[0], at[1], at[2]);
    const double across = std::hypot(at[0], at[1]), distance = std::hypot(across, at[2]);
    const std::pair<const char *, double> values[] = {
        {"energy", energy}, {"et", distance == 0 ? 0 : energy * across / distance},
        {"eta", eta},       {"phi", phi},
        {"x", at[0]},       {"y", at[1]},
        {"z", at[2]}};
    for (const auto &[name, value] : values)
        target.set(product, name, row, (float)value);
}

void write_members(const Target &target, size_t product, std::vector<Member> &members) {
    std::stable_sort(members.begin(), members.end(), [](const Member &a, const Member &b) {
        return std::tie(a.cluster, a.hit) < std::tie(b.cluster, b.hit);
    });
    auto *cluster = target.column<uint32_t>(product, "cluster"), *hit = target.column<uint32_t>(product, "hit");
    auto *weight = target.column<float>(product, "weight");
    for (size_t i = 0; i < members.size(); i++) {
        if (cluster)
            cluster[i] = members[i].cluster;
        if (hit)
            hit[i] = members[i].hit;
        if (weight)
            weight[i] = (float)members[i].weight;
    }
    target.set_rows(product, members.size());
}

/* The rows in the table of a stored collection's hits, or NULL if none of them was chosen. */
const std::vector<uint32_t> *rows_of(const HitReader &reader, const JoinedHits &hits, const std::string &store) {
    for (size_t i = 0; i < reader.stores.size(); i++)
        if (reader.stores[i].name == store)
            return &hits.rows[i];
    return nullptr;
}

class StoredClusters : public ClusterReader {
  public:
    StoredClusters(const Layout &layout, const HitReader &chosen, const std::string &stored, size_t first)
        : file(layout), hit_reader(chosen), name(stored), product(first),
          energy(file.find(name + ".energy")), position{file.find(name + ".position.x"),
                                                        file.find(name + ".position.y"),
                                                        file.find(name + ".position.z")},
          references(file.relation(name, "hits", 1)), ranges(file.ranges(name + ".hits")) {
        /* ePIC's clusters share hits, and list the energy that they take of each. EDM4hep's hold theirs whole. */
        if (file.tree.has(name + ".nhits") && (shares = file.find(text("_", name, "_hitContributions"))))
            share_ranges = file.ranges(name + ".hitContributions");
    }

    void count(Reader &reader, size_t *rows) const override {
        rows[product] = reader.count(*energy);
        rows[product + 1] = references ? ranges.total(reader, reader.count(*references->index)) : 0;
    }

    void fill(Reader &reader, const JoinedHits &hits, const Target &target) const override {
        const size_t clusters = target.room(product);
        for (size_t i = 0; i < clusters; i++) {
            double at[3];
            for (int axis = 0; axis < 3; axis++)
                at[axis] = member<double>(reader, *position[axis], clusters)[i];
            write_cluster(target, product, i, member<double>(reader, *energy, clusters)[i] * 1000, at);
        }
        std::vector<Member> members;
        if (references)
            members = find_members(reader, hits, clusters, *references);
        write_members(target, product + 1, members);
    }

  private:
    std::vector<Member> find_members(Reader &reader, const JoinedHits &hits, size_t clusters,
                                     const References &vector) const {
        const References::Values targets = vector.read(reader);
        const Ranges::Values own = ranges.read(reader, clusters, targets.index.count);
        const View<double> taken = shares ? reader.as<double>(*shares) : View<double>{};
        const Ranges::Values listed = shares ? share_ranges.read(reader, clusters, taken.count) : Ranges::Values{};
        std::vector<Member> members;
        for (uint32_t cluster = 0; cluster < clusters; cluster++) {
            const uint32_t begin = own.begin[cluster], end = own.end[cluster];
            const bool shared = shares && listed.end[cluster] - listed.begin[cluster] == end - begin;
            for (uint32_t i = begin; i < end; i++) {
                const std::string &store = file.name_of(targets.id(i));
                const std::vector<uint32_t> *rows = rows_of(hit_reader, hits, store);
                if (targets.index[i] < 0)
                    continue;
                if (!rows && !contains(file.hits, store)) {
                    file.options.note(text(name, " lacks some members, since the file does not hold their hits"));
                    continue;
                }
                const uint32_t hit = rows ? (*rows)[vector.follow(reader, targets.index[i], rows->size())] : CP_NONE;
                if (hit == CP_NONE)
                    file.tree.fail(text(": the clusters of ", name, " have hits in ", store,
                                        "; take those with the key \"collections\""));
                const double whole = (double)hits.energy[hit];
                members.push_back(
                    {cluster, hit, shared && whole != 0 ? taken[listed.begin[cluster] + i - begin] * 1000 / whole : 1});
            }
        }
        return members;
    }

    const Layout &file;
    const HitReader &hit_reader;
    std::string name;
    size_t product;
    const Column *energy, *position[3], *shares = nullptr;
    std::optional<References> references;
    Ranges ranges, share_ranges;
};

/* A shower is all that one of the generator's particles and its simulated descendants left in the chosen hits. */
class TrueShowers : public ClusterReader {
  public:
    TrueShowers(const Layout &layout, const HitReader &chosen, const std::string &collection, size_t first)
        : file(layout), hit_reader(chosen), particles(collection), product(first), pdg(file.find(particles + ".PDG")),
          status(file.find(particles + ".generatorStatus")), parents(file.relation(particles, "parents", 0)) {
        if (parents)
            parent_ranges = file.ranges(particles + ".parents");
        for (const std::string &name : file.hits)
            if (file.is_simulated(name))
                deposits.emplace_back(file, name);
        for (const std::string &name : file.contributions)
            steps.push_back({&file.tree.column(name + ".energy"), file.relation(name, "particle", 0)});
    }

    void count(Reader &reader, size_t *rows) const override {
        rows[product] = reader.count(*pdg);
        rows[product + 1] = 0;
        for (const Store &store : deposits)
            rows[product + 1] += store.steps ? store.step_ranges.total(reader, reader.count(*store.steps->index)) : 0;
    }

    void fill(Reader &reader, const JoinedHits &hits, const Target &target) const override {
        struct Shower {
            uint32_t particle;
            double energy = 0, size = 0, centre[3] = {};
        };
        std::vector<Member> members = find_shares(reader, hits, target.room(product));
        std::vector<Shower> showers;
        for (Member &share : members) {
            if (showers.empty() || showers.back().particle != share.cluster)
                showers.push_back({share.cluster});
            float scaled = hits.energy[share.hit];
            cp_scale_deposits(&scaled, 1, file.options.sampling_fraction, hits.collection[share.hit]);
            const double energy = share.weight * (double)scaled;
            showers.back().energy += energy;
            showers.back().size += std::abs(energy);
            for (int axis = 0; axis < 3; axis++)
                showers.back().centre[axis] += std::abs(energy) * (double)hits.position[axis][share.hit];
        }
        const auto key = [](const Shower &shower) { return std::isnan(shower.energy) ? -HUGE_VAL : shower.energy; };
        std::stable_sort(showers.begin(), showers.end(),
                         [&](const Shower &a, const Shower &b) { return key(a) > key(b); });
        std::vector<uint32_t> row_of(target.room(product));
        for (uint32_t row = 0; row < showers.size(); row++) {
            Shower &shower = showers[row];
            for (double &coordinate : shower.centre)
                coordinate /= shower.size == 0 ? 1 : shower.size;
            write_cluster(target, product, row, shower.energy, shower.centre);
            target.set(product, "pdg", row, member<int32_t>(reader, *pdg, row_of.size())[shower.particle]);
            row_of[shower.particle] = row;
        }
        for (Member &share : members)
            share.cluster = row_of[share.cluster];
        target.set_rows(product, showers.size());
        write_members(target, product + 1, members);
    }

  private:
    struct Steps {
        const Column *energy;
        std::optional<References> particle;
    };

    /* The particle of a reference, or CP_NONE. */
    uint32_t particle_at(Reader &reader, const std::optional<References> &vector, size_t row, size_t size) const {
        if (!vector)
            file.tree.fail(text(": true_showers needs the links to ", particles, ", which the file lacks"));
        const References::Values targets = vector->read(reader);
        if (row >= targets.index.count)
            refuse_length(reader, *vector->index);
        if (targets.index[row] < 0)
            return CP_NONE;
        if (const std::string &name = file.name_of(targets.id(row)); name != particles)
            throw Failure(text(vector->index->what, " refers to ",
                               name.empty() ? "particles that the file lacks" : name, ", and not to ", particles,
                               ", which the key \"particles\" chooses"));
        return (uint32_t)vector->follow(reader, targets.index[row], size);
    }

    /* For each particle, the nearest among itself and its ancestors that the generator made. */
    std::vector<uint32_t> find_ancestors(Reader &reader, size_t size) const {
        std::vector<uint32_t> rows(size);
        std::iota(rows.begin(), rows.end(), 0u);
        if (!parents)
            return rows;
        const Ranges::Values own = parent_ranges.read(reader, size, reader.count(*parents->index));
        const View<int32_t> generated = member<int32_t>(reader, *status, size);
        for (size_t i = 0; i < size; i++)
            if (generated[i] == 0 && own.end[i] > own.begin[i])
                if (const uint32_t parent = particle_at(reader, parents, own.begin[i], size); parent != CP_NONE)
                    rows[i] = parent;
        for (size_t generations = 1; generations < size; generations *= 2)
            for (uint32_t &row : rows)
                row = rows[row];
        return rows;
    }

    /* For each hit of a simulated collection, the row of the chosen hit that it belongs to, or CP_NONE. */
    std::vector<uint32_t> rows_for(Reader &reader, const Store &store, const JoinedHits &hits,
                                   const std::unordered_map<uint64_t, uint32_t> &by_id) const {
        const View<uint64_t> ids = member<uint64_t>(reader, *store.id, reader.count(*store.id));
        if (const std::vector<uint32_t> *own = rows_of(hit_reader, hits, store.name))
            return *own;
        std::vector<uint32_t> rows;
        for (const uint64_t id : ids)
            rows.push_back(by_id.count(id) ? by_id.at(id) : CP_NONE);
        return rows;
    }

    /* Each pair of a generated particle, as `cluster`, and a hit that it reached, in that order, and its share. */
    std::vector<Member> find_shares(Reader &reader, const JoinedHits &hits, size_t size) const {
        const std::vector<uint32_t> ancestors = find_ancestors(reader, size);
        std::unordered_map<uint64_t, uint32_t> by_id; /* a digitised hit has the id of its deposits */
        for (uint32_t row = 0; !hit_reader.simulated && row < hits.id.size(); row++)
            by_id.emplace(hits.id[row], row);
        std::vector<double> totals(hits.id.size());
        std::map<std::pair<uint32_t, uint32_t>, double> sums;
        for (const Store &store : deposits) {
            const std::vector<uint32_t> rows = rows_for(reader, store, hits, by_id);
            store.for_steps(reader, file, hit_reader.step_times, [&](size_t hit, size_t owner, size_t row) {
                if (rows[hit] == CP_NONE)
                    return;
                const View<double> energies = reader.as<double>(*steps[owner].energy);
                if (row >= energies.count)
                    refuse_length(reader, *steps[owner].energy);
                const uint32_t particle = particle_at(reader, steps[owner].particle, row, size);
                totals[rows[hit]] += energies[row];
                if (particle != CP_NONE && energies[row] > 0)
                    sums[{ancestors[particle], rows[hit]}] += energies[row];
            });
        }
        if (contains(totals, 0))
            file.options.note("some hits belong to no true shower, since no simulated deposit has their cell");
        std::vector<Member> shares;
        shares.reserve(sums.size());
        for (const auto &[pair, sum] : sums)
            shares.push_back({pair.first, pair.second, sum / totals[pair.second]});
        return shares;
    }

    const Layout &file;
    const HitReader &hit_reader;
    std::string particles;
    size_t product;
    const Column *pdg, *status;
    std::optional<References> parents;
    Ranges parent_ranges;
    std::vector<Store> deposits;
    std::vector<Steps> steps; /* by collection of contributions */
};

} // namespace

std::unique_ptr<ClusterReader> read_stored_clusters(const Layout &file, const HitReader &hits,
                                                    const std::string &wanted, std::vector<Product> &products) {
    const Names present = file.having({"hits_begin", "hits_end", "energy", "position.x", "position.y", "position.z"});
    const size_t sign = wanted.find('=');
    const std::string stored = wanted.substr(sign + 1);
    if (!contains(present, stored))
        file.tree.fail(text(" ", lacks("collection of clusters", stored, present)), "clusters");
    return std::make_unique<StoredClusters>(file, hits, stored, add_products(wanted.substr(0, sign), products));
}

std::unique_ptr<ClusterReader> read_true_showers(const Layout &file, const HitReader &hits,
                                                 const std::string &particles, std::vector<Product> &products) {
    const bool stepped =
        !file.contributions.empty() && std::any_of(file.hits.begin(), file.hits.end(),
                                                   [&](const std::string &name) { return file.is_simulated(name); });
    if (particles.empty() || !stepped || !hits.placed)
        file.tree.fail(text(": true_showers needs ",
                            particles.empty() ? "the particles"
                            : !stepped        ? "simulated hits with their contributions"
                                              : "the hits' positions",
                            ", and there are none"),
                       "true_showers");
    const size_t first = add_products("showers", products);
    products[first].columns.push_back({"pdg", CP_I32});
    return std::make_unique<TrueShowers>(file, hits, particles, first);
}
