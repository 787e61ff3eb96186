/* EDM4hep: the input's events with the job's clusters added. podio has no side files, so the input is copied. */
#include "collections.h"
#include "plugins/root/podio.h"
#include "writer.h"

#include <cstring>
#include <map>
#include <set>

namespace {

Names lines_of(const char *list) {
    Names lines;
    for (const char *end; list && (end = strchr(list, '\n')); list = end + 1)
        lines.emplace_back(list, end);
    return lines;
}

[[noreturn]] void refuse(const std::string &sentence) {
    throw Failure(sentence + "; a name without \".edm4hep.\" gives a flat tree", "file");
}

Metadata metadata_of(const RootFile &file) {
    const Names trees = file.trees();
    Metadata found;
    if (contains(trees, PODIO_METADATA) && contains(trees, EVENTS))
        with_root(text(file.path, ": ROOT cannot read its metadata"),
                  [&] { found = storage_of(file, EVENTS).read_metadata(file); });
    if (found.collections.empty())
        refuse(
            text(file.path,
                 " does not list its collections as podio has since 1.0 (for an RNTuple, 1.3), so none can be added"));
    return found;
}

/* What files must agree in to become one. */
std::set<std::string> facts_of(const RootFile &file, const Metadata &metadata) {
    std::set<std::string> facts = {file.is_rntuple(EVENTS) ? "an RNTuple" : "a TTree"};
    for (const CollectionRow &row : metadata.collections)
        facts.insert(text(row.is_subset ? "the subset " : "the collection ", row.name, " (", row.type, ", schema ",
                          row.schema, ", id ", row.id, ")"));
    for (size_t i = 0; i < std::min(metadata.keys.size(), metadata.values.size()); i++)
        if (ends_with(metadata.keys[i], ENCODING_SUFFIX) || ends_with(metadata.keys[i], "Names"))
            facts.insert(text(metadata.keys[i], " = ", listing(metadata.values[i])));
    return facts;
}

class Edm4hepWriter : public EventWriter {
  public:
    Edm4hepWriter(const cp_output &output, bool slim, cp_context *context) {
        must(cp_open_table(context, "file", ORIGINS, CP_PORT_OPTIONAL | CP_PORT_CONSUME, &origins));
        if (!cp_present(origins))
            refuse("EDM4hep can be written only from EDM4hep, since its clusters point at the input's hits");
        paths = lines_of(cp_get_attribute(context, origins, "files"));
        first = std::make_unique<RootFile>(paths.at(0));
        metadata = metadata_of(*first);
        compare_inputs(context);
        std::vector<CollectionRow> stores;
        for (const std::string &name : lines_of(cp_get_attribute(context, origins, "stores")))
            stores.push_back(row_named(name));
        added = std::make_unique<NewCollections>(output, context, origins, stores, metadata, find_schema());
        for (const Added &branch : added->branches)
            if (branch.type)
                class_of(*branch.type);
        plan.added = &added->branches;
        if (slim)
            keep_only_hits();
        list_new_collections();
    }

    void open(RootFile &piece) override {
        file = &piece;
        copy = storage_of(*first, EVENTS).start(*first, EVENTS, piece, plan);
        entered = CP_NONE;
    }

    void append(cp_context *context, const cp_event *events, uint32_t count) override {
        for (const cp_event *event = events; event < events + count; event++) {
            const podio_origins_const from = podio_origins_read(*event, origins);
            if (*from.file != entered) {
                std::unique_ptr<RootFile> next = *from.file ? std::make_unique<RootFile>(paths[*from.file]) : nullptr;
                copy->enter(next ? *next : *first);
                current = std::move(next);
                entered = *from.file;
            }
            added->convert(context, *event);
            copy->take(*from.entry);
        }
    }

    void close() override {
        copy->close();
        storage_of(*first, EVENTS).write_metadata(*first, *file, metadata);
        for (const std::string &tree : other_trees(*first))
            copy_tree(*first, tree, *file);
    }

    void release() override {
        copy.reset();
        current.reset();
    }

  private:
    /* Such as `runs`. */
    Names other_trees(const RootFile &from) const {
        Names others;
        for (const std::string &tree : from.trees())
            if (!contains(Names{EVENTS, PODIO_METADATA, SKIPPED, metadata.has_parameters ? METADATA : ""}, tree) &&
                tree.find('/') == std::string::npos)
                others.push_back(tree);
        return others;
    }

    void compare_inputs(cp_context *context) const {
        const std::set<std::string> expected = facts_of(*first, metadata);
        for (size_t i = 1; i < paths.size() && !cp_stopping(context); i++) {
            const RootFile other(paths[i]);
            const std::set<std::string> own = facts_of(other, metadata_of(other));
            Names odd;
            std::set_symmetric_difference(own.begin(), own.end(), expected.begin(), expected.end(),
                                          std::back_inserter(odd));
            if (!odd.empty())
                refuse(text("only one of ", paths[0], " and ", paths[i], " has ", odd[0],
                            ", so they cannot become one EDM4hep file"));
        }
        if (const Names others = other_trees(*first); paths.size() > 1 && !others.empty())
            cp_warn(context, "only the first input's %s and metadata are copied", listing(others).c_str());
    }

    const CollectionRow &row_named(const std::string &name) const {
        for (const CollectionRow &row : metadata.collections)
            if (row.name == name)
                return row;
        refuse(text(first->path, " does not list ", name, " among its collections"));
    }

    uint32_t find_schema() const {
        for (const CollectionRow &row : metadata.collections)
            if (starts_with(row.type, "edm4hep::") && row.schema >= RecordTypes::OLDEST &&
                row.schema <= RecordTypes::NEWEST)
                return row.schema;
        refuse(text(first->path, " is of none of EDM4hep's schemas ", RecordTypes::OLDEST, " to ", RecordTypes::NEWEST,
                    ", for which clusters can be written"));
    }

    /* A branch belongs to the collection with the longest name that fits: NAME, NAME_objIdx or _NAME_member. The
     * events' parameters belong to none, and stay. */
    void keep_only_hits() {
        std::map<std::string, bool> kept;
        std::vector<CollectionRow> rows;
        for (const CollectionRow &row : metadata.collections)
            if ((kept[row.name] =
                     row.type == "edm4hep::EventHeaderCollection" || contains(added->hit_collections, row.name)))
                rows.push_back(row);
        metadata.collections = rows;
        plan.keeps = [kept](const std::string &branch) {
            for (auto owner = kept.rbegin(); owner != kept.rend(); ++owner)
                if (branch == owner->first || branch == owner->first + "_objIdx" ||
                    starts_with(branch, text("_", owner->first, "_")))
                    return owner->second;
            return true;
        };
    }

    void list_new_collections() {
        for (const CollectionRow &row : added->rows) {
            for (const CollectionRow &other : metadata.collections)
                if (other.id == row.id || other.name == row.name)
                    throw Failure(text("cannot add ", row.name, ", since the file has ",
                                       other.name == row.name ? "it" : other.name + " with the same id",
                                       "; give the section another name, or set slim = true"),
                                  "collections");
            metadata.collections.push_back(row);
        }
        metadata.values.resize(metadata.keys.size());
        for (const auto &[key, value] : added->parameters) {
            const size_t place = std::find(metadata.keys.begin(), metadata.keys.end(), key) - metadata.keys.begin();
            if (place == metadata.keys.size()) {
                metadata.keys.push_back(key);
                metadata.values.emplace_back();
            }
            metadata.values[place] = value;
        }
    }

    cp_table origins = {};
    Names paths;
    std::unique_ptr<RootFile> first, current; /* inputs; `first` gives all that is not an event */
    Metadata metadata;
    std::unique_ptr<NewCollections> added;
    CopyPlan plan;

    RootFile *file = nullptr;
    std::unique_ptr<TreeCopy> copy;
    uint32_t entered = CP_NONE;
};

} // namespace

std::unique_ptr<EventWriter> edm4hep_writer(const cp_output &output, bool slim, cp_context *context) {
    return std::make_unique<Edm4hepWriter>(output, slim, context);
}
