#include "headings.h"

#include <jansson.h>

#include <cstring>

namespace {

const char *const prefixes[] = {
    "",
#define PREFIX(word) word,
#define HEADING(name, word)
#include "python/calopipe/convert/headings.def"
#undef PREFIX
#undef HEADING
};

const std::pair<std::string, std::string> other_words[] = {
#define PREFIX(word)
#define HEADING(name, word) {name, word},
#include "python/calopipe/convert/headings.def"
};

struct Standard {
    cp_type type;
    const char *unit;
};

const Standard ENERGY = {CP_F32, "MeV"}, LENGTH = {CP_F32, "mm"}, ANGLE = {CP_F32, "rad"};
const std::map<std::string, Standard> standards = {
    {"run", {CP_U32, ""}},  {"event", {CP_U64, ""}}, {"id", {CP_U64, ""}},
    {"adc", {CP_I32, ""}},  {"gain", {CP_U8, ""}},   {"quality", {CP_U16, ""}},
    {"flags", {CP_U8, ""}}, {"layer", {CP_I32, ""}}, {"collection", {CP_U8, ""}},
    {"pdg", {CP_I32, ""}},  {"eta", {CP_F32, ""}},   {"time", {CP_F32, "ns"}},
    {"energy", ENERGY},     {"et", ENERGY},          {"noise", ENERGY},
    {"x", LENGTH},          {"y", LENGTH},           {"z", LENGTH},
    {"r", LENGTH},          {"phi", ANGLE},          {"theta", ANGLE}};

/* In lower case, with letters and digits alone. */
std::string letters(const std::string &heading) {
    std::string word;
    for (const char c : heading)
        if (c >= 'A' && c <= 'Z')
            word += (char)(c - 'A' + 'a');
        else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c & 0x80)
            word += c;
    return word;
}

std::string trimmed(const std::string &words, const char *blanks = " \t") {
    const size_t first = words.find_first_not_of(blanks);
    return first == std::string::npos ? "" : words.substr(first, words.find_last_not_of(blanks) + 1 - first);
}

bool is_unit(const std::string &word) {
    return word.find('/') == std::string::npos && *cp_standard_unit(word.c_str());
}

/* The name and the unit in headings such as E [GeV], E (GeV), E/GeV, energy_GeV and Energy in GeV. */
std::pair<std::string, std::string> split_unit(const std::string &whole) {
    static const char separators[] = " \t_/,.-";
    const std::string heading = trimmed(whole);
    const size_t open = heading.find_last_of("[({"), gap = heading.find_last_of(separators);
    if (open != std::string::npos && heading.find_first_of("])}", open) == heading.size() - 1) {
        const std::string inside = trimmed(heading.substr(open + 1, heading.size() - open - 2));
        return {trimmed(heading.substr(0, open)), starts_with(inside, "in ") ? inside.substr(3) : inside};
    }
    if (gap == std::string::npos || gap == 0 || !is_unit(heading.substr(gap + 1)))
        return {heading, ""};
    const std::string name = trimmed(heading.substr(0, gap), separators);
    return {ends_with(name, " in") || ends_with(name, "_in") ? name.substr(0, name.size() - 3) : name,
            heading.substr(gap + 1)};
}

/* 2 if the heading spells the name, 1 if it is another word for it, and otherwise 0. */
int closeness(const std::string &heading, const std::string &name) {
    const std::string word = letters(split_unit(heading).first), own = letters(name);
    for (const char *prefix : prefixes)
        if (const std::string stem = starts_with(word, prefix) ? word.substr(strlen(prefix)) : word;
            stem == own || contains(other_words, std::pair(name, stem)))
            return word == own ? 2 : 1;
    return 0;
}

std::string value_of(const std::map<std::string, std::string> &values, const std::string &key) {
    const auto found = values.find(key);
    return found == values.end() ? "" : found->second;
}

} // namespace

std::map<std::string, std::string> stored_texts(const Tree &tree, const char *key, const char *member) {
    const std::string json = tree.file.read_text(key);
    const std::unique_ptr<json_t, void (*)(json_t *)> whole(json_loads(json.c_str(), 0, nullptr), json_decref);
    if (!json.empty() && !json_is_object(whole.get()))
        tree.fail(text(": its ", key, " are damaged"));
    json_t *const object = member ? json_object_get(whole.get(), member) : whole.get(), *value;
    std::map<std::string, std::string> texts;
    const char *name;
    json_object_foreach(object, name, value) {
        if (json_is_string(value))
            texts[name] = json_string_value(value);
    }
    return texts;
}

std::optional<cp_type> standard_type(const std::string &name) {
    const auto found = standards.find(name);
    return found == standards.end() ? std::nullopt : std::optional(found->second.type);
}

Headings::Headings(Tree &from, const Options &options) : tree(from), stored_units(stored_texts(from, UNITS_KEY)) {
    for (const std::string &item : options.map) {
        const size_t sign = item.find('=');
        if (sign == 0 || sign == std::string::npos || !map.emplace(item.substr(0, sign), item.substr(sign + 1)).second)
            throw Failure(text("map has \"", item, "\"; expected COLUMN=BRANCH, once for each column"), "map");
        mapped.push_back(item.substr(0, sign));
    }
    for (const std::string &item : options.unit) {
        const size_t sign = item.find('=');
        const std::string unit = item.substr(sign + 1);
        const std::string key = sign == std::string::npos ? cp_standard_unit(unit.c_str()) : item.substr(0, sign);
        if (!is_unit(unit) || !chosen_units.emplace(key, unit).second)
            throw Failure(text("unit has \"", item, "\"; expected a unit such as GeV, or COLUMN=UNIT, once for each"),
                          "unit");
        if (sign != std::string::npos && !standards.count(key) && !map.count(key))
            throw Failure(text("unit has \"", item, "\", but there is no column \"", key, "\""), "unit");
    }
}

bool Headings::has(const std::string &name) const {
    if (map.count(name))
        return !map.at(name).empty();
    return std::any_of(tree.headings.begin(), tree.headings.end(),
                       [&](const std::string &heading) { return closeness(heading, name); });
}

bool Headings::has_with_unit(const std::string &name) const {
    try {
        return find(name).has_value();
    } catch (const Failure &) {
        return false;
    }
}

FoundColumn Headings::with_unit(const std::string &name, const std::string &heading,
                                const std::string &mapped_unit) const {
    const std::string where = text(": the branch \"", heading, "\""), chosen = value_of(chosen_units, name);
    std::string in_heading = split_unit(heading).second;
    const bool is_length = in_heading.find_first_not_of("0123456789") == std::string::npos || tree.has(in_heading);
    if ((is_length && ends_with(heading, "]")) || (!(mapped_unit + chosen).empty() && !is_unit(in_heading)))
        in_heading = ""; /* as in energy[n], or a remark as in "energy (calibrated)" */
    Names stated;
    for (const std::string &unit : {in_heading, value_of(stored_units, heading), mapped_unit, chosen})
        if (!unit.empty())
            stated.push_back(unit);
    const auto known = std::find_if(stated.begin(), stated.end(), is_unit);
    const std::string ours = standards.count(name)   ? standards.at(name).unit
                             : known != stated.end() ? cp_standard_unit(known->c_str())
                                                     : "";
    if (ours.empty())
        return {name, heading, ""};
    if (stated.empty() && !chosen_units.count(ours))
        tree.fail(text(where, " has no unit; give it with the key \"unit\", such as unit = ", ours), "unit");
    if (stated.empty())
        stated.push_back(chosen_units.at(ours));
    const double factor = cp_unit_factor(stated[0].c_str(), ours.c_str());
    for (const std::string &unit : stated)
        if (!is_unit(unit) || cp_unit_factor(unit.c_str(), ours.c_str()) == 0)
            tree.fail(text(where, " has the unit \"", unit, "\", which does not convert to ", ours), "unit");
        else if (cp_unit_factor(unit.c_str(), ours.c_str()) != factor)
            tree.fail(text(where, " is given two units, ", stated[0], " and ", unit), "unit");
    return {name, heading, ours, factor};
}

FoundColumn Headings::find_mapped(const std::string &name) const {
    const std::string &wanted = map.at(name);
    if (tree.has(wanted))
        return with_unit(name, wanted, "");
    const auto [stem, unit] = split_unit(wanted);
    for (const bool exactly : {true, false}) {
        Names found;
        for (const std::string &heading : tree.headings)
            if (const std::string own = split_unit(heading).first;
                exactly ? own == stem : letters(own) == letters(stem))
                found.push_back(heading);
        if (found.size() == 1)
            return with_unit(name, found[0], unit);
    }
    tree.fail(text(" ", lacks("branch", wanted, tree.headings)), "map");
}

std::optional<FoundColumn> Headings::find(const std::string &name) const {
    if (map.count(name))
        return has(name) ? std::optional(find_mapped(name)) : std::nullopt;
    Names ranks[3];
    for (const std::string &heading : tree.headings)
        if (std::none_of(map.begin(), map.end(), [&](const auto &pair) { return pair.second == heading; }))
            ranks[closeness(heading, name)].push_back(heading);
    const Names &best = ranks[2].empty() ? ranks[1] : ranks[2];
    if (best.size() > 1)
        tree.fail(text(": both \"", best[0], "\" and \"", best[1], "\" could be the ", name,
                       "; choose with map = ", name, "=BRANCH"),
                  "map");
    return best.empty() ? std::nullopt : std::optional(with_unit(name, best[0], ""));
}

std::optional<FoundColumn> Headings::find_as(const std::string &name, const std::string &word) const {
    Names found;
    for (const std::string &heading : tree.headings)
        if (closeness(heading, word) == 2)
            found.push_back(heading);
    return found.size() == 1 && !map.count(name) ? std::optional(with_unit(name, found[0], "")) : std::nullopt;
}

void Headings::require(const std::string &name, const std::string &otherwise) const {
    if (map.count(name))
        tree.fail(text(": the ", name, " is needed, so \"map\" cannot leave it out"), "map");
    tree.fail(text(" has no branch for the ", name, " among ", listing(tree.headings), "; name it with map = ", name,
                   "=BRANCH", otherwise),
              "map");
}
