/* Which collections of an EDM4hep file to take, so that no energy counts twice. docs/converting.md has the rules. */
#include "layout.h"

#include <cmath>
#include <tuple>

namespace {

constexpr size_t MOST_COLLECTIONS = 256; /* the column `collection` has 8 bits */
constexpr uint64_t SAMPLE_EVENTS = 8;

/* A collection's hits in a few events: the event, the id and the energy of each. */
struct Sample {
    uint64_t start = 0;
    std::vector<std::tuple<uint64_t, uint64_t, float>> hits;
    std::vector<double> sums = std::vector<double>(SAMPLE_EVENTS);
    bool placed = false, measured = false;
};

Sample take_sample(const Layout &file, const std::string &name, uint64_t start) {
    Sample sample = {start};
    Reader reader(file.tree);
    for (uint64_t entry = start; entry < std::min(start + SAMPLE_EVENTS, file.tree.entries); entry++) {
        reader.go_to(entry);
        const View<uint64_t> ids = reader.as<uint64_t>(file.tree.column(name + ".cellID"));
        const View<float> energies = member<float>(reader, file.tree.column(name + ".energy"), ids.count);
        for (size_t i = 0; i < ids.count; i++) {
            sample.hits.emplace_back(entry, ids[i], std::isnan(energies[i]) ? 0 : energies[i]);
            sample.sums[entry - start] += (double)energies[i];
            sample.measured |= ids[i] || energies[i] != 0;
        }
        for (const char *axis : {".position.x", ".position.y", ".position.z"})
            for (const float value : sample.placed ? View<float>{} : reader.as<float>(file.tree.column(name + axis)))
                sample.placed |= value != 0;
    }
    return sample;
}

Names stores_of(const Layout &file, const std::string &name) {
    if (contains(file.hits, name))
        return {name};
    const std::optional<References> subset = file.subset(name);
    if (!subset)
        file.tree.fail(text(" ", lacks("collection of calorimeter hits", name, file.hits)), "collections");
    Names stores;
    std::set<uint32_t> seen;
    Reader reader(file.tree);
    for (uint64_t entry = 0; entry < file.tree.entries; entry++) {
        reader.go_to(entry);
        const References::Values targets = subset->read(reader);
        for (size_t i = 0; i < targets.index.count; i++) {
            if (targets.index[i] < 0 || !seen.insert(targets.id(i)).second)
                continue;
            stores.push_back(file.name_of(targets.id(i)));
            if (!contains(file.hits, stores.back()))
                file.tree.fail(text(": ", name, " is a subset of something else than its calorimeter hits, which are ",
                                    listing(file.hits)),
                               "collections");
        }
        file.tree.cache.pass(entry);
    }
    return stores;
}

struct Survey : Choice {
    std::map<std::string, Sample> samples; /* of the stores that are filled */
};

Survey survey(const Layout &file, const Names &names) {
    Survey found;
    for (const std::string &name : names) {
        if (contains(found.names, name))
            continue;
        found.names.push_back(name);
        for (const std::string &store : stores_of(file, name))
            if (!contains(found.stores, store))
                found.stores.push_back(store);
    }
    for (const std::string &store : found.stores)
        if (const std::optional<uint64_t> start = file.first_with(store + ".cellID")) {
            found.filled.push_back(store);
            if (!(found.samples[store] = take_sample(file, store, *start)).placed)
                found.unplaced.push_back(store);
        }
    return found;
}

/* ePIC stores a calorimeter's RecHits again, summed as MergedHits or divided as SubcellHits. */
bool repeats_rec_hits(const Layout &file, const std::string &name) {
    for (const std::string ending : {"MergedHits", "SubcellHits"})
        if (ends_with(name, ending))
            return contains(file.hits, name.substr(0, name.size() - ending.size()) + "RecHits");
    return false;
}

/* Which calorimeter the hits are in. Without an encoding: DD4hep's ids begin with its number, in 5 to 8 bits. */
std::set<int64_t> systems(const Layout &file, const std::string &name, const Sample &sample) {
    const BitFields fields = file.fields(name);
    if (!fields.empty() && !fields.count("system"))
        return {};
    const BitField field = fields.empty() ? BitField{0, 8} : fields.at("system");
    std::set<int64_t> found;
    for (const auto &[entry, id, energy] : sample.hits)
        found.insert(field.of(id));
    if (!fields.empty())
        return found;
    if (std::any_of(found.begin(), found.end(), [&](int64_t low) { return (low - *found.begin()) % 32; }))
        return {};
    found.erase(0);
    return found;
}

bool have_equal_sums(const Sample &a, const Sample &b) {
    constexpr double TOLERANCE = 1e-5;
    bool any = false, equal = a.hits.size() != b.hits.size();
    for (size_t i = 0; i < SAMPLE_EVENTS; i++) {
        any |= a.sums[i] != 0;
        equal &= std::abs(a.sums[i] - b.sums[i]) <= TOLERANCE * std::abs(b.sums[i]);
    }
    return any && equal;
}

/* Exact copies do no harm, since they count once. */
bool is_copy(const Sample &a, const Sample &b) {
    std::set few(a.hits.begin(), a.hits.end()), many(b.hits.begin(), b.hits.end());
    if (few.size() > many.size())
        few.swap(many);
    return !few.empty() && std::includes(many.begin(), many.end(), few.begin(), few.end());
}

void refuse_overlaps(const Layout &file, const Survey &found) {
    std::map<std::string, std::set<int64_t>> calorimeters;
    for (const auto &[name, sample] : found.samples)
        calorimeters[name] = systems(file, name, sample);
    for (auto first = found.filled.begin(); first != found.filled.end(); ++first)
        for (auto second = first + 1; second != found.filled.end(); ++second) {
            const Sample *pair[] = {&found.samples.at(*first), &found.samples.at(*second)};
            const size_t earlier = pair[1]->start < pair[0]->start;
            Sample again;
            if (pair[0]->start != pair[1]->start)
                pair[earlier] = &(again = take_sample(file, earlier ? *second : *first, pair[!earlier]->start));
            const std::set<int64_t> &own = calorimeters[*first], &other = calorimeters[*second];
            const bool together = std::find_first_of(own.begin(), own.end(), other.begin(), other.end()) != own.end();
            if ((together || have_equal_sums(*pair[0], *pair[1])) && !is_copy(*pair[0], *pair[1]))
                file.tree.fail(
                    text(": ", *first, " and ", *second,
                         together ? " are in one calorimeter" : " have the same sums of energy",
                         ", so taking both may count energy twice; choose with the key \"collections\" among ",
                         listing(found.filled)),
                    "collections");
        }
}

/* The digitised collections or, if these are all empty, the simulated ones. */
Survey by_default(const Layout &file) {
    Names simulated, digitised, others;
    for (const std::string &name : file.hits)
        if (file.is_simulated(name) || !repeats_rec_hits(file, name))
            (file.is_simulated(name) ? simulated : digitised).push_back(name);
    Survey found = survey(file, digitised);
    if (found.filled.empty())
        if (Survey deposits = survey(file, simulated); !deposits.filled.empty() || digitised.empty())
            found = std::move(deposits);
    refuse_overlaps(file, found);
    std::copy_if(file.hits.begin(), file.hits.end(), std::back_inserter(others),
                 [&](const std::string &name) { return !contains(found.names, name); });
    if (!others.empty())
        file.options.note(text("takes the hits of ", listing(found.names), "; the key \"collections\" can also take ",
                               listing(others)));
    return found;
}

} // namespace

Choice choose_hits(const Layout &file) {
    const Survey found = file.options.collections.empty() ? by_default(file) : survey(file, file.options.collections);
    if (found.names.size() > MOST_COLLECTIONS)
        file.tree.fail(text(": at most ", MOST_COLLECTIONS, " collections can be joined"), "collections");
    for (const std::string &store : found.stores)
        if (file.is_simulated(store) != file.is_simulated(found.stores[0]))
            file.tree.fail(text(": of ", found.stores[0], " and ", store,
                                ", one holds simulated deposits and the other ",
                                "digitised hits, so they cannot be joined"),
                           "collections");
    for (const auto &[name, sample] : found.samples)
        if (!sample.measured)
            file.tree.fail(text(": the hits of ", name, " have neither ids nor energies, as in a fast simulation"));
    return found; /* NOLINT(cppcoreguidelines-slicing): the samples have served */
}

std::string choose_particles(const Layout &file) {
    const Names present = file.having({"PDG", "generatorStatus", "mass", "momentum.x", "momentum.y", "momentum.z"});
    const std::string &wanted = file.options.particles;
    if (wanted == "none")
        return "";
    if (!wanted.empty() && !contains(present, wanted))
        file.tree.fail(text(" ", lacks("collection of particles", wanted, present)), "particles");
    for (const std::string &name : Names{wanted, "MCParticles", "MCParticle"})
        if (contains(present, name))
            return name;
    if (present.size() > 1)
        file.tree.fail(
            text(" has the particles ", listing(present), "; choose one with the key \"particles\", or none"),
            "particles");
    return present.empty() ? "" : present[0];
}
