#include "layout.h"

#include "plugins/root/podio.h"

#include <sstream>

namespace {

constexpr uint32_t MOST_COUNTED = 1 << 16; /* ids below this were counted from 1; later releases hash the name */

Names split(const std::string &list, char separator) {
    Names parts;
    std::istringstream stream(list);
    for (std::string part; std::getline(stream, part, separator);)
        parts.push_back(part);
    return parts;
}

std::optional<int> small_number(const std::string &word) {
    const size_t sign = starts_with(word, "-");
    const bool digits = word.size() > sign && word.find_first_not_of("0123456789", sign) == std::string::npos;
    return digits && word.size() <= sign + 2 ? std::optional(std::stoi(word)) : std::nullopt;
}

/* A text such as system:5,layer:9,x:32:-16. Gives nothing, and the item that is wrong, on failure. */
std::optional<BitFields> parse_encoding(std::string encoding, std::string &wrong) {
    encoding.erase(std::remove_if(encoding.begin(), encoding.end(), [](unsigned char c) { return c <= ' '; }),
                   encoding.end());
    BitFields fields;
    int next = 0;
    for (const std::string &item : split(encoding, ',')) {
        Names parts = split(wrong = item, ':');
        if (item.empty())
            continue;
        const int width = parts.size() == 2 || parts.size() == 3 ? small_number(parts.back()).value_or(0) : 0;
        const int offset = parts.size() == 3 ? small_number(parts[1]).value_or(-1) : next;
        if (!width || offset < 0 || (next = offset + std::abs(width)) > 64)
            return std::nullopt;
        for (char &c : parts[0])
            c = c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c == '-' ? '_' : c;
        fields[parts[0]] = {offset, width};
    }
    for (const char *other : {"k_1", "k"})
        if (fields.count(other))
            fields.emplace("layer", fields[other]);
    return fields;
}

} // namespace

void refuse_length(const Reader &reader, const Column &column) {
    throw Failure(
        text(column.what, " has another length in entry ", reader.entry(), " than the rest of its collection"));
}

References::Values References::read(Reader &reader) const {
    const View<int32_t> rows = reader.as<int32_t>(*index);
    return {rows, collection ? member<uint32_t>(reader, *collection, rows.count) : View<uint32_t>{}};
}

size_t References::follow(const Reader &reader, int32_t row, size_t size) const {
    if ((size_t)row >= size)
        throw Failure(text(index->what, " points beyond its collection in entry ", reader.entry()));
    return row;
}

Ranges::Values Ranges::read(Reader &reader, size_t objects, size_t size) const {
    const Values values = {member<uint32_t>(reader, *begin, objects), member<uint32_t>(reader, *end, objects)};
    for (size_t i = 0; i < objects; i++)
        if (values.begin[i] > values.end[i] || values.end[i] > size)
            throw Failure(text(end->what, " reaches beyond its vector in entry ", reader.entry()));
    return values;
}

size_t Ranges::total(Reader &reader, size_t size) const {
    const Values values = read(reader, reader.count(*begin), size);
    size_t sum = 0;
    for (size_t i = 0; i < values.begin.count; i++)
        sum += values.end[i] - values.begin[i];
    return sum;
}

Layout::Layout(Tree &from, const Options &chosen) : tree(from), options(chosen) {
    hits = having({"cellID", "energy", "position.x", "position.y", "position.z"});
    for (const std::string &name : having({"time"}))
        if (ends_with(name, "Contributions") || tree.has(name + ".stepPosition.x"))
            contributions.push_back(name);
    for (const std::string &heading : tree.headings)
        owners.insert(heading.substr(0, heading.find('.')));
    for (const std::string &name : owners)
        names[collection_id(name)] = name;
    if (!hits.empty())
        read_metadata();
}

void Layout::read_metadata() {
    const Names trees = tree.file.trees();
    for (const std::string name : {"podio_metadata", "metadata"}) {
        const std::unique_ptr<Tree> about = contains(trees, name) ? open_tree(tree.file, name) : nullptr;
        if (!about || !about->entries)
            continue;
        for (const std::string table : {"", "events___idTable.", "CollectionIDs."}) {
            if (!about->has(table + "m_names") || !about->has(table + "m_collectionIDs"))
                continue;
            Reader reader(*about);
            reader.go_to(0);
            const View<uint32_t> ids = reader.as<uint32_t>(about->column(table + "m_collectionIDs"));
            for (const Names &listed : about->strings(table + "m_names", false))
                for (size_t i = 0; i < std::min(ids.count, listed.size()); i++)
                    names[ids[i]] = listed[i];
        }
        if (!about->has("GPStringKeys") || !about->has("GPStringValues"))
            continue;
        const std::vector<Names> values = about->strings("GPStringValues", true);
        for (const Names &keys : about->strings("GPStringKeys", false))
            for (size_t i = 0; i < std::min(keys.size(), values.size()); i++)
                if (!values[i].empty())
                    encodings[keys[i]] = values[i][0];
    }
}

Names Layout::having(const Names &members) const {
    Names all, found;
    for (const std::string &heading : tree.headings) {
        const std::string name = heading.substr(0, heading.size() - members[0].size() - 1);
        if (ends_with(heading, "." + members[0]) &&
            std::all_of(members.begin(), members.end(),
                        [&](const std::string &one) { return tree.has(text(name, ".", one)); }))
            all.push_back(name);
    }
    for (const std::string &name : all)
        if (!starts_with(name, "n") || !contains(all, name.substr(1))) /* uproot's counters */
            found.push_back(name);
    return found;
}

std::optional<References> Layout::references(const Names &vectors) const {
    for (const std::string &vector : vectors)
        if (tree.has(vector + ".index"))
            return References{find(vector + ".index"), find(vector + ".collectionID")};
    return std::nullopt;
}

std::optional<References> Layout::subset(const std::string &name) const {
    return owners.count(name) ? references({name + "_objIdx"}) : references({name + "_objIdx", name + "#0"});
}

std::optional<References> Layout::relation(const std::string &name, const std::string &member, int number) const {
    return references({text("_", name, "_", member), text(name, "#", number)});
}

const std::string &Layout::name_of(uint32_t id) const {
    static const std::string none;
    const auto found = names.find(id);
    return found == names.end() ? none : found->second;
}

std::optional<size_t> Layout::contributions_of(const std::string &name, uint32_t id) const {
    std::string wanted = name_of(id);
    if (wanted.empty() && id < MOST_COUNTED) { /* the list of the ids was lost; LCIO has one collection for all hits */
        Names shared;
        for (const std::string &one : contributions)
            if (!contains(hits, one.substr(0, one.rfind("Contributions"))))
                shared.push_back(one);
        wanted = name + "Contributions";
        wanted = !contains(contributions, wanted) && shared.size() == 1 ? shared[0] : wanted;
    }
    const auto found = std::find(contributions.begin(), contributions.end(), wanted);
    return found == contributions.end() ? std::nullopt : std::optional<size_t>(found - contributions.begin());
}

BitFields Layout::fields(const std::string &name) const {
    const auto stored = encodings.find(name + ENCODING_SUFFIX);
    const bool given = !options.encoding.empty();
    std::string wrong;
    const std::optional<BitFields> parsed =
        parse_encoding(given || stored == encodings.end() ? options.encoding : stored->second, wrong);
    if (!parsed)
        throw Failure(text(given ? "the encoding" : text(tree.file.path, ": the encoding of ", name), " has \"", wrong,
                           "\"; expected NAME:WIDTH or NAME:OFFSET:WIDTH, within 64 bits"),
                      "encoding");
    return *parsed;
}

std::optional<uint64_t> Layout::first_with(const std::string &heading) const {
    const Column &column = tree.column(heading);
    Reader reader(tree);
    for (uint64_t entry = 0; entry < tree.entries; entry++) {
        reader.go_to(entry);
        if (reader.count(column))
            return entry;
    }
    return std::nullopt;
}
