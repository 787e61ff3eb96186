/* A flat tree: an entry is an event whose hits are lists, or it is a hit. */
#include "headings.h"

#include <calopipe/deposits.h>

#include <cmath>
#include <sstream>

namespace {

constexpr uint64_t ROWS_AT_ONCE = 1 << 16;
constexpr double TIME_TOLERANCE = 0.01; /* ns; the best calorimeters resolve about twice this */

struct Branch : FoundColumn {
    const Column *column;
    size_t product;
    cp_type type;
};

/* A 64-bit type does not say how wide a negative id was. */
struct IdRange {
    int64_t least = 0, most = 0;
    void add(View<int64_t> ids) {
        for (const int64_t id : ids) {
            least = std::min(least, id);
            most = std::max(most, id);
        }
    }
    bool is_wide() const {
        return least < INT32_MIN || most > INT32_MAX;
    }
    bool looks_narrow() const {
        return !is_wide() && least < INT16_MIN;
    }
};

class FlatSource : public Source {
  public:
    FlatSource(Tree &from, const Options &options)
        : tree(from), fractions(options.sampling_fraction), file(options.file), id_bits(options.id_bits) {
        const Headings headings(tree, options);
        const bool free =
            !contains(headings.mapped, "id") && !headings.has("id") && headings.has("x") && headings.has("y");
        std::vector<FoundColumn> found = find_columns(headings, free, options);
        take_attributes();
        if (collections.size() > 1 && !contains(headings.mapped, "collection") && headings.has("collection"))
            found.push_back(*headings.find("collection"));
        for (const FoundColumn &one : found)
            listed |= tree.column(one.heading).is_list;
        products = {{"events", "", {}}, {"hits", "", {}}};
        for (const FoundColumn &one : found)
            add_branch(one, free);
        /* A tree without ids may lack z and the event, as CLUE's do, if no branch is left that could be one of them. */
        const bool complete = free && found.size() == tree.headings.size();
        if (free && !headings.has("z")) {
            if (!complete && !contains(headings.mapped, "z"))
                headings.require("z", ", or with map = z= if the hits have none");
            products[HITS].columns.push_back({"z", CP_F32, "mm"});
            flat = true;
        }
        if (!listed && !number && !complete && !contains(headings.mapped, "event"))
            headings.require("event", ", or with map = event= if the file is one event");
        events = listed ? tree.entries : find_events();
        if (fractions.count > 1 && collections.size() > 1 && !(collection = hit_branch("collection")))
            headings.require("collection", ", or give one sampling_fraction for all");
        settle_id_bits();
    }

    uint64_t entry_of(uint64_t event) const override {
        return listed ? event : starts[event];
    }

    Identity offer(Reader &reader, uint64_t event, size_t *rows) const override {
        rows[HITS] = listed ? reader.count(*lengths) : starts[event + 1] - starts[event];
        reader.go_to(entry_of(event));
        return {run ? runs(reader)[0] : 0, number ? reader.as<uint64_t>(*number)[0] : listed ? event : file};
    }

    void fill(Reader &reader, const Target &target) const override {
        const size_t rows = target.room(HITS);
        for (const Branch &branch : branches) {
            void *values = target.column(branch.product, branch.name);
            if (!values)
                continue;
            const Numbers stored = reader.numbers(*branch.column);
            if (branch.product == HITS && stored.count != rows)
                throw Failure(text(branch.column->what, " has ", stored.count, " values in entry ", reader.entry(),
                                   ", which has ", rows, " hits"));
            if (branch.name == "id" && needs_id_bits(stored.type))
                write_ids(reader, *branch.column, static_cast<uint64_t *>(values));
            else
                convert(stored, branch.type, values, branch.factor, branch.column->what);
            if (branch.name == "time" && stored.type != CP_F32)
                check_times(reader, branch);
            if (branch.product == HITS && (branch.name == "energy" || branch.name == "noise"))
                scale(reader, static_cast<float *>(values), rows);
        }
        if (float *z = flat ? target.column<float>(HITS, "z") : nullptr)
            std::fill_n(z, rows, 0.0f);
    }

  private:
    static std::vector<FoundColumn> find_columns(const Headings &headings, bool free, const Options &options) {
        Names wanted = {"run", "event", "id", "energy", "adc", "time", "gain", "quality", "flags"};
        const bool placed =
            free || (headings.has_with_unit("x") && headings.has_with_unit("y") && headings.has_with_unit("z"));
        if (placed)
            wanted.insert(wanted.end(), {"x", "y", "z", "layer"});
        else if (headings.has("x") && headings.has("y") && headings.has("z"))
            options.note("the positions have no unit of length, so they are left out; unit = mm keeps them");
        if (free || (placed && headings.has_with_unit("noise")))
            wanted.emplace_back("noise");
        for (const std::string &name : headings.mapped)
            if (!contains(wanted, name))
                wanted.push_back(name);
        std::vector<FoundColumn> found;
        Names names;
        for (const std::string &name : wanted) {
            if (const std::optional<FoundColumn> one = headings.find(name)) {
                found.push_back(*one);
                names.push_back(name);
            } else if (free ? name == "x" || name == "y" : name == "id" && !contains(headings.mapped, "id")) {
                headings.require(name);
            }
        }
        if (!contains(names, "energy") && !contains(names, "adc")) {
            const std::optional<FoundColumn> weight = free ? headings.find_as("energy", "weight") : std::nullopt;
            if (!weight)
                headings.require("energy");
            found.push_back(*weight); /* CLUE's word for it */
        }
        return found;
    }

    void take_attributes() {
        auto attributes = stored_texts(tree, ATTRIBUTES_KEY, "hits");
        simulated = attributes["deposits"] == "simulated";
        scaled_by = attributes["sampling_fraction"];
        std::istringstream joined(attributes["collections"]);
        for (std::string name; joined >> name;)
            collections.push_back(name);
        if (fractions.count && !scaled_by.empty())
            tree.fail(
                text(": its energies have been divided by the sampling fraction ", scaled_by, " already; leave it out"),
                "sampling_fraction");
    }

    const Column *hit_branch(const std::string &name) const {
        for (const Branch &branch : branches)
            if (branch.name == name && branch.product == HITS)
                return branch.column;
        return nullptr;
    }

    void scale(Reader &reader, float *values, size_t rows) const {
        if (!collection)
            return cp_scale_deposits(values, rows, fractions, 0);
        const View<uint32_t> places = reader.as<uint32_t>(*collection);
        for (size_t row = 0; row < rows; row++) {
            if (row >= places.count || places[row] >= fractions.count)
                throw Failure(text(collection->what, " does not name one of the ", fractions.count,
                                   " collections for each hit of entry ", reader.entry()));
            cp_scale_deposits(values + row, 1, fractions, places[row]);
        }
    }

    void add_branch(const FoundColumn &found, bool free) {
        const Column &column = tree.column(found.heading);
        const std::string &name = found.name;
        if (name == "run" || name == "event") {
            if (column.is_list)
                tree.fail(text(": an entry is an event, so its ", name, " must be one number"), "map");
            (name == "run" ? run : number) = &column;
            return;
        }
        const bool scalar = listed && !column.is_list;
        if (scalar && (contains(Names{"id", "energy", "adc", "time"}, name) ||
                       (free && contains(Names{"x", "y", "z", "layer"}, name))))
            tree.fail(text(": an entry is an event, so its ", name,
                           " must be a list with a value for each hit; name that ", "with map = ", name,
                           "=BRANCH, or leave it out with map = ", name, "="),
                      "map");
        if (!scalar && (!lengths || name == "energy"))
            lengths = &column;
        const cp_type type = standard_type(name).value_or(found.factor == 1 ? column.type : CP_F64);
        branches.push_back({found, &column, (size_t)(scalar ? EVENTS : HITS), type});
        products[branches.back().product].columns.push_back({name, type, found.unit, scalar ? (uint32_t)CP_SCALAR : 0});
    }

    View<uint32_t> runs(Reader &reader) const {
        const View<uint32_t> found = reader.as<uint32_t>(*run);
        if (run->type == CP_I32 &&
            std::any_of(found.begin(), found.end(), [](uint32_t one) { return one > INT32_MAX; }))
            throw Failure(text(run->what, " has a negative run"));
        return found;
    }

    /* Where an entry is a hit: an event is a stretch of entries with one run and number. */
    uint64_t find_events() {
        std::vector<std::pair<uint32_t, uint64_t>> seen;
        Reader reader(tree);
        for (uint64_t first = 0; first < tree.entries; first += ROWS_AT_ONCE) {
            const uint64_t rows = std::min(ROWS_AT_ONCE, tree.entries - first);
            reader.go_to(first, first + rows);
            const uint32_t *in_run = run ? runs(reader).data : nullptr;
            const uint64_t *numbers = number ? reader.as<uint64_t>(*number).data : nullptr;
            for (uint64_t i = 0; i < rows; i++)
                if (const std::pair own(in_run ? in_run[i] : 0, numbers ? numbers[i] : 0);
                    seen.empty() || own != seen.back()) {
                    seen.push_back(own);
                    starts.push_back(first + i);
                }
            tree.cache.pass(first + rows);
        }
        starts.push_back(tree.entries);
        std::sort(seen.begin(), seen.end());
        if (const auto twice = std::adjacent_find(seen.begin(), seen.end()); twice != seen.end())
            tree.fail(text(": the hits of event ", twice->first, ":", twice->second, " lie apart, or its number is ",
                           "used twice; calopipe-convert sorts such a tree into events"));
        return seen.size();
    }

    bool needs_id_bits(cp_type type) const {
        return type == CP_I32 ? id_bits == 64 : type != CP_U64 && type != CP_U32;
    }

    /* The first hits show whether negative ids have 32 bits. */
    void settle_id_bits() {
        const auto ids =
            std::find_if(branches.begin(), branches.end(), [](const Branch &one) { return one.name == "id"; });
        if (id_bits || ids == branches.end() || !needs_id_bits(ids->column->type))
            return;
        IdRange range;
        Reader reader(tree);
        for (uint64_t event = 0, rows = 0; event < events && rows < ROWS_AT_ONCE; event++) {
            reader.go_to(entry_of(event), entry_of(event + 1));
            range.add(reader.as<int64_t>(*ids->column));
            rows += reader.numbers(*ids->column).count;
        }
        shown_bits = range.is_wide() ? 64 : range.looks_narrow() ? 32 : 0;
    }

    void write_ids(Reader &reader, const Column &column, uint64_t *values) const {
        const View<int64_t> ids = reader.as<int64_t>(column);
        IdRange range;
        range.add(ids);
        if (id_bits == 32 && range.least < INT32_MIN)
            throw Failure(text(column.what, " has ", range.least, ", which does not fit in the 32 bits of id_bits"));
        if (!id_bits && (shown_bits ? shown_bits == 32 && range.is_wide() : range.looks_narrow()))
            throw Failure(
                text(column.what, " has negative ids that may be of 32 or of 64 bits; set id_bits = 32 or 64"));
        const uint64_t wrap = id_bits == 32 || shown_bits == 32 ? 1ull << 32 : 0;
        for (size_t i = 0; i < ids.count; i++)
            values[i] = (uint64_t)ids[i] + (ids[i] < 0 ? wrap : 0);
    }

    /* 32 bits hold a late hit well enough, but not a whole event on a running clock. 0 often stands for no time. */
    static void check_times(Reader &reader, const Branch &branch) {
        size_t usable = 0, late = 0;
        bool rounded = false;
        for (const double stored : reader.as<double>(*branch.column)) {
            const double time = stored * branch.factor;
            if (!std::isfinite(time) || time == 0)
                continue;
            usable++;
            late += std::abs(time) > TIME_TOLERANCE * 0x1p24;
            rounded |= std::abs(time - (double)(float)time) > TIME_TOLERANCE;
        }
        if (rounded && 2 * late > usable)
            throw Failure(text(branch.column->what, " has times in entry ", reader.entry(),
                               " that 32 bits would round; ",
                               "leave them out with map = time=, or use calopipe-convert --times relative"));
    }

    Tree &tree;
    cp_numbers fractions;
    uint32_t file, id_bits, shown_bits = 0;
    bool listed = false, flat = false; /* an entry is an event; z is 0 */
    const Column *run = nullptr, *number = nullptr, *lengths = nullptr;
    const Column *collection = nullptr; /* if each has its own sampling fraction */
    std::vector<Branch> branches;
    std::vector<uint64_t> starts; /* unless `listed`: each event's first entry, and the last one's end */
};

} // namespace

std::unique_ptr<Source> open_flat(Tree &tree, const Options &options) {
    return std::make_unique<FlatSource>(tree, options);
}
