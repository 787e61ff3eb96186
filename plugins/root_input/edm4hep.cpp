/* The events of an EDM4hep file: its header, hits and particles, and the clusters that the job asks for. */
#include "clusters.h"

#include "plugins/root/podio.h"

#include <cmath>

namespace {

constexpr size_t ORIGINS_PRODUCT = HITS + 1, PARTICLES_PRODUCT = HITS + 2;

/* The header is a collection, and may be empty. */
template <class T> T first_value(Reader &reader, const Column *column, T otherwise) {
    const View<T> values = column ? reader.as<T>(*column) : View<T>{};
    return values.count ? values[0] : otherwise;
}

class Edm4hepSource : public Source {
  public:
    explicit Edm4hepSource(std::unique_ptr<Layout> layout, const Choice &choice)
        : file(std::move(layout)), hits(*file, choice), run(file->find("EventHeader.runNumber")),
          number(file->find("EventHeader.eventNumber")), weight(file->find("EventHeader.weight")) {
        events = file->tree.entries;
        collections = choice.names;
        stores = choice.stores;
        simulated = hits.simulated;
        products = {{"events", "", {}}, {"hits", "", hits.columns()}, {ORIGINS, "", {}}};
        if (weight)
            products[EVENTS].columns.push_back({"weight", CP_F64, "", CP_SCALAR});
        for (const cp_column &column : podio_origins_columns)
            products[ORIGINS_PRODUCT].columns.push_back({column.name, column.type, "", column.flags});
        const std::string particles = choose_particles(*file);
        if (!particles.empty())
            add_particles(particles);
        for (const std::string &wanted : file->options.clusters)
            clusters.push_back(read_stored_clusters(*file, hits, wanted, products));
        if (file->options.true_showers)
            clusters.push_back(read_true_showers(*file, hits, particles, products));
    }

    Identity offer(Reader &reader, uint64_t event, size_t *rows) const override {
        rows[HITS] = rows[ORIGINS_PRODUCT] = hits.count(reader);
        if (status)
            rows[PARTICLES_PRODUCT] = reader.count(*status);
        for (const auto &collection : clusters)
            collection->count(reader, rows);
        return {first_value<uint32_t>(reader, run, 0), first_value(reader, number, event)};
    }

    void fill(Reader &reader, const Target &target) const override {
        JoinedHits joined;
        hits.fill(reader, target, ORIGINS_PRODUCT, clusters.empty() ? nullptr : &joined);
        if (auto *store = target.column<uint32_t>(ORIGINS_PRODUCT, "store"))
            std::transform(store, store + cp_rows(target.event, target.tables[HITS]), store,
                           [&](uint32_t own) { return store_numbers[own]; });
        target.set(ORIGINS_PRODUCT, "file", 0, file->options.file);
        target.set(ORIGINS_PRODUCT, "entry", 0, reader.entry());
        if (auto *value = target.column<double>(EVENTS, "weight"))
            *value = first_value(reader, weight, 1.0);
        if (status)
            fill_particles(reader, target);
        for (const auto &collection : clusters)
            collection->fill(reader, joined, target);
    }

  private:
    void add_particles(const std::string &name) {
        status = file->find(name + ".generatorStatus");
        pdg = file->find(name + ".PDG");
        for (const char *member : {".momentum.x", ".momentum.y", ".momentum.z", ".mass"})
            motion.push_back(file->find(name + member));
        products.push_back({"particles", "", {{"pdg", CP_I32}}});
        for (const char *column : {"energy", "px", "py", "pz"})
            products.back().columns.push_back({column, CP_F32, "MeV"});
        products.back().columns.insert(products.back().columns.end(), {{"eta", CP_F32}, {"phi", CP_F32, "rad"}});
    }

    /* Those that the generator left as its final state. */
    void fill_particles(Reader &reader, const Target &target) const {
        const std::vector<ProductColumn> &columns = products[PARTICLES_PRODUCT].columns;
        const bool used = std::any_of(columns.begin(), columns.end(), [&](const ProductColumn &column) {
            return target.column(PARTICLES_PRODUCT, column.name);
        });
        const View<int32_t> states = member<int32_t>(reader, *status, target.room(PARTICLES_PRODUCT));
        size_t row = 0;
        for (size_t i = 0; i < states.count; row += states[i++] == 1) {
            if (states[i] != 1 || !used)
                continue;
            double p[4], square = 0;
            for (int k = 0; k < 4; k++) {
                p[k] = member<double>(reader, *motion[k], states.count)[i] * 1000;
                square += p[k] * p[k];
            }
            const auto [eta, phi] = eta_and_phi(p[0], p[1], p[2]);
            const float values[] = {(float)std::sqrt(square), (float)p[0], (float)p[1], (float)p[2], eta, phi};
            for (size_t k = 0; k < CP_LENGTH(values); k++)
                target.set(PARTICLES_PRODUCT, columns[k + 1].name, row, values[k]);
            target.set(PARTICLES_PRODUCT, "pdg", row, member<int32_t>(reader, *pdg, states.count)[i]);
        }
        target.set_rows(PARTICLES_PRODUCT, row);
    }

    std::unique_ptr<Layout> file;
    HitReader hits;
    const Column *run, *number, *weight, *status = nullptr, *pdg = nullptr;
    std::vector<const Column *> motion; /* the momentum, and the mass */
    std::vector<std::unique_ptr<ClusterReader>> clusters;
};

} // namespace

std::unique_ptr<Source> open_edm4hep(Tree &tree, const Options &options) {
    auto file = std::make_unique<Layout>(tree, options);
    if (file->hits.empty())
        return nullptr;
    const Choice choice = choose_hits(*file);
    return std::make_unique<Edm4hepSource>(std::move(file), choice);
}
