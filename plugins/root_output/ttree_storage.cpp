/* A file that is taken whole has its baskets copied as they are. Otherwise ROOT unpacks and packs each entry. */
#include "storage.h"

#include <TBranchElement.h>
#include <TClass.h>
#include <TFile.h>
#include <TStreamerElement.h>
#include <TStreamerInfo.h>
#include <TTree.h>
#include <TTreeCloner.h>
#include <TVirtualCollectionProxy.h>

#include <cstring>
#include <deque>

namespace {

constexpr int BASKET_BYTES = 256 << 10, FULLY_SPLIT = 99;

TTree *get_tree(const RootFile &file, const std::string &name) {
    auto *tree = file.file->Get<TTree>(name.c_str());
    if (!tree)
        throw Failure(text(file.path, " has no TTree ", name));
    return tree;
}

void set_status(TBranch *branch, bool active) { /* NOLINT(misc-no-recursion) */
    branch->SetStatus(active);
    for (TObject *inner : *branch->GetListOfBranches())
        set_status(static_cast<TBranch *>(inner), active);
}

/* An empty tree with the active branches, which shares their objects. */
TTree *clone_into(TTree *tree, RootFile &to) {
    const TDirectory::TContext current(to.file);
    TTree *clone = tree->CloneTree(0);
    if (!clone)
        throw Failure(text(to.path, ": ROOT cannot copy the tree ", tree->GetName()));
    clone->SetAutoSave(0);
    for (TObject *branch : *clone->GetListOfBranches())
        static_cast<TBranch *>(branch)->SetCompressionSettings(to.file->GetCompressionSettings());
    return clone;
}

void unlink_clone(TTree *tree, TTree *clone) {
    tree->CopyAddresses(clone, true);
    if (tree->GetListOfClones())
        tree->GetListOfClones()->Remove(clone);
}

/* An entry passes through ROOT's class in memory, which would lose members that only the file's class has. */
void refuse_other_classes(const RootFile &from) {
    const std::unique_ptr<TList> infos(from.file->GetStreamerInfoList());
    for (TObject *item : *infos) {
        auto *info = dynamic_cast<TStreamerInfo *>(item);
        TClass *kind = info && strstr(info->GetName(), "::") ? TClass::GetClass(info->GetName(), true, true) : nullptr;
        if (kind && !starts_with(kind->GetName(), "ROOT::") && !kind->GetCollectionProxy() && kind->GetStreamerInfo() &&
            kind->GetStreamerInfo()->GetCheckSum() != info->GetCheckSum())
            throw Failure(
                text(from.path, ": ROOT knows ", info->GetName(), " with other members, from another file or ",
                     "from a library, so it cannot copy single events; run the job in a process without those"));
    }
}

/* A class without a dictionary has a layout of ROOT's own in memory, into which our records are copied. */
class AddedBranch {
  public:
    AddedBranch(TTree *tree, const Added &from) : source(from) {
        TClass *item = source.type ? class_of(*source.type) : nullptr;
        if (!item) {
            branch = tree->Bronch(source.name.c_str(), "vector<float>", &address, BASKET_BYTES, FULLY_SPLIT);
            return;
        }
        TVirtualCollectionProxy *proxy =
            TClass::GetClass(text("vector<", item->GetName(), ">").c_str())->GetCollectionProxy();
        branch = new TBranchElement(tree, source.name.c_str(), proxy, BASKET_BYTES, FULLY_SPLIT);
        tree->GetListOfBranches()->Add(branch);
        branch->SetAddress(&address);
        stride = item->Size();
        find_places(*source.type, 0);
    }
    AddedBranch(const AddedBranch &) = delete;

    void fill() {
        const size_t count = source.type ? source.bytes.size() / source.type->size : 0;
        if (source.type)
            objects.resize(count * stride);
        else
            objects = source.bytes;
        for (size_t word = 0; word < places.size(); word++)
            for (size_t i = 0; i < count; i++)
                memcpy(&objects[i * stride + places[word]], &source.bytes[i * source.type->size + word * WORD], WORD);
        branch->Fill();
    }

  private:
    static constexpr size_t WORD = 4; /* every member is a number of these */

    void find_places(const RecordType &type, size_t start) { /* NOLINT(misc-no-recursion) */
        for (const RecordType::Member &member : type.members) {
            const size_t place = start + class_of(type)->GetStreamerInfo()->GetOffset(member.name.c_str());
            if (member.record)
                find_places(*member.record, place);
            for (size_t at = 0; !member.record && at < cp_type_size(member.type) * std::max(member.length, 1u);
                 at += WORD)
                places.push_back(place + at);
        }
    }

    const Added &source;
    std::vector<char> objects;
    void *address = &objects;
    TBranch *branch;
    size_t stride = 0;
    std::vector<size_t> places; /* of each word of a record */
};

class TTreeCopy : public TreeCopy {
  public:
    TTreeCopy(const RootFile &like, const std::string &tree, RootFile &to, const CopyPlan &chosen)
        : name(tree), plan(chosen), target(to) {
        TTree *pattern = open(like);
        out = clone_into(pattern, to);
        unlink_clone(pattern, out);
        for (TObject *branch : *out->GetListOfBranches())
            copied.push_back(static_cast<TBranch *>(branch));
        for (size_t i = 0; plan.added && i < plan.added->size(); i++)
            added.emplace_back(out, (*plan.added)[i]);
    }
    ~TTreeCopy() override {
        if (linked)
            unlink_clone(in, out);
        delete out;
    }

    uint64_t enter(const RootFile &from) override {
        leave();
        file = &from;
        in = open(from);
        for (TBranch *branch : copied)
            if (!in->GetBranch(branch->GetName()))
                throw Failure(text(from.path, " lacks the branch ", branch->GetName(), ", which other files have"));
        return in->GetEntries();
    }

    /* The first entries wait for as long as they may turn out to be the whole file. */
    void take(uint64_t entry) override {
        for (AddedBranch &branch : added)
            branch.fill();
        if (!linked && entry == waiting) {
            waiting++;
            return;
        }
        copy_waiting();
        copy_entry(entry);
    }

    void close() override {
        leave();
        target.write_tree(*out);
    }

  private:
    TTree *open(const RootFile &from) const {
        TTree *tree = get_tree(from, name);
        for (TObject *branch : *tree->GetListOfBranches())
            set_status(static_cast<TBranch *>(branch), plan.keeps(branch->GetName()));
        return tree;
    }

    void copy_entry(uint64_t entry) {
        if (!linked) {
            refuse_other_classes(*file);
            in->CopyAddresses(out);
            in->AddClone(out); /* so that it learns when the buffer of an array moves */
            linked = true;
        }
        if (in->GetEntry((Long64_t)entry) <= 0)
            throw Failure(text(file->path, ": ROOT cannot read entry ", entry, " of ", name));
        for (TBranch *branch : copied)
            branch->Fill();
        out->SetEntries(out->GetEntriesFast() + 1);
    }

    void copy_waiting() {
        for (uint64_t entry = 0; entry < waiting; entry++)
            copy_entry(entry);
        waiting = 0;
    }

    void leave() {
        if (waiting && waiting == (uint64_t)in->GetEntries()) {
            TTreeCloner cloner(in, out, "", TTreeCloner::kNoWarnings | TTreeCloner::kIgnoreMissingTopLevel);
            if (!cloner.IsValid())
                throw Failure(
                    text(file->path, ": its branches differ from those of the other files: ", cloner.GetWarning()));
            out->SetEntries(out->GetEntriesFast() + in->GetEntries());
            cloner.Exec();
            waiting = 0;
        }
        copy_waiting();
        if (linked)
            unlink_clone(in, out);
        linked = false;
    }

    std::string name;
    CopyPlan plan;
    RootFile &target;
    const RootFile *file = nullptr;
    TTree *in = nullptr, *out;
    std::vector<TBranch *> copied;
    std::deque<AddedBranch> added;
    uint64_t waiting = 0;
    bool linked = false; /* `out` has the objects of `in` */
};

/* An object that ROOT has read, whose class we know only by its description. */
struct Object {
    TClass *kind = nullptr;
    char *start = nullptr;

    /* NULL if there is no such member. */
    template <class T> T *member(std::initializer_list<const char *> names, const char *type) const {
        for (const char *name : names) {
            int offset = 0;
            const TStreamerElement *element = kind->GetStreamerInfo()->GetStreamerElement(name, offset);
            if (element && strcmp(element->GetTypeName(), type) != 0)
                throw Failure(text("the member ", name, " of ", kind->GetName(), " is no ", type));
            if (element)
                return reinterpret_cast<T *>(start + offset);
        }
        return nullptr;
    }
};

Object object_of(TTree *tree, const char *name, const char *type = nullptr) {
    auto *branch = dynamic_cast<TBranchElement *>(tree->GetBranch(name));
    if (!branch || !branch->GetObject() || (type && strcmp(branch->GetClassName(), type) != 0))
        return {};
    return {branch->GetClass(), branch->GetObject()};
}

/* Until podio 1.2 a row is a tuple without a name, and the names have a table of their own. Calls `visit` with each
 * member of ours, and that of the file's or NULL. */
template <class Row, class Visit> void pair_members(Row &row, const Object &stored, Visit visit) {
    visit(row.id, stored.member<uint32_t>({"collectionID", "_0"}, "unsigned int"));
    visit(row.type, stored.member<std::string>({"dataType", "_1"}, "string"));
    visit(row.is_subset, stored.member<bool>({"isSubset", "_2"}, "bool"));
    visit(row.schema, stored.member<uint32_t>({"schemaVersion", "_3"}, "unsigned int"));
    visit(row.name, stored.member<std::string>({"name"}, "string"));
    visit(row.storage_type, stored.member<std::string>({"storageType"}, "string"));
}

/* The first entries of podio's two trees, in ROOT's memory. */
struct StoredMetadata {
    TTree *lists, *parameters;
    Object rows;
    std::vector<uint32_t> *ids = nullptr;
    Names *names = nullptr, *keys = nullptr;
    std::vector<Names> *values = nullptr;

    explicit StoredMetadata(const RootFile &from)
        : lists(get_tree(from, PODIO_METADATA)), parameters(from.file->Get<TTree>(METADATA)) {
        if (lists->GetEntry(0) > 0)
            rows = object_of(lists, COLLECTION_LIST);
        if (const Object table = object_of(lists, "events___idTable"); table.start) {
            ids = table.member<std::vector<uint32_t>>({"m_collectionIDs"}, "vector<unsigned int>");
            names = table.member<Names>({"m_names"}, "vector<string>");
        }
        if (parameters && parameters->GetEntries() == 1 && parameters->GetEntry(0) > 0) {
            keys = reinterpret_cast<Names *>(object_of(parameters, "GPStringKeys", "vector<string>").start);
            values = reinterpret_cast<std::vector<Names> *>(
                object_of(parameters, "GPStringValues", "vector<vector<string> >").start);
        }
    }
};

class TTreeStorage : public Storage {
    uint64_t count(const RootFile &file, const std::string &tree) const override {
        return get_tree(file, tree)->GetEntries();
    }

    std::unique_ptr<TreeCopy> start(const RootFile &like, const std::string &tree, RootFile &to,
                                    const CopyPlan &plan) const override {
        return std::make_unique<TTreeCopy>(like, tree, to, plan);
    }

    Metadata read_metadata(const RootFile &from) const override {
        const StoredMetadata stored(from);
        Metadata found;
        TVirtualCollectionProxy *proxy = stored.rows.start ? stored.rows.kind->GetCollectionProxy() : nullptr;
        if (!proxy || !proxy->GetValueClass())
            return found;
        const TVirtualCollectionProxy::TPushPop use(proxy, stored.rows.start);
        found.collections.resize(proxy->Size());
        for (uint32_t i = 0; i < proxy->Size(); i++) {
            CollectionRow &row = found.collections[i];
            pair_members(row, {proxy->GetValueClass(), static_cast<char *>(proxy->At(i))},
                         [](auto &own, const auto *theirs) {
                             if (theirs)
                                 own = *theirs;
                         });
            for (size_t k = 0; stored.ids && stored.names && k < std::min(stored.ids->size(), stored.names->size());
                 k++)
                row.name = (*stored.ids)[k] == row.id ? (*stored.names)[k] : row.name;
        }
        if ((found.has_parameters = stored.keys && stored.values)) {
            found.keys = *stored.keys;
            found.values = *stored.values;
        }
        return found;
    }

    void write_metadata(const RootFile &from, RootFile &to, const Metadata &metadata) const override {
        const StoredMetadata stored(from);
        rewrite(stored.lists, to, [&] { set_rows(stored, metadata.collections); });
        if (metadata.has_parameters)
            rewrite(stored.parameters, to, [&] {
                *stored.keys = metadata.keys;
                *stored.values = metadata.values;
            });
    }

    /* Cloning reads the entry again, so the edit comes after it. */
    static void rewrite(TTree *tree, RootFile &to, const std::function<void()> &edit) {
        const std::unique_ptr<TTree> clone(clone_into(tree, to));
        tree->GetEntry(0);
        edit();
        clone->Fill();
        to.write_tree(*clone);
        unlink_clone(tree, clone.get());
    }

    static void set_rows(const StoredMetadata &stored, const std::vector<CollectionRow> &rows) {
        TVirtualCollectionProxy *proxy = stored.rows.kind->GetCollectionProxy();
        const TVirtualCollectionProxy::TPushPop use(proxy, stored.rows.start);
        proxy->Clear("force"); /* growing would move the strings as plain bytes */
        proxy->Commit(proxy->Allocate((uint32_t)rows.size(), true));
        for (uint32_t i = 0; i < rows.size(); i++) {
            pair_members(rows[i], {proxy->GetValueClass(), static_cast<char *>(proxy->At(i))},
                         [](const auto &own, auto *theirs) {
                             if (theirs)
                                 *theirs = own;
                         });
            if (stored.ids && stored.names && !contains(*stored.ids, rows[i].id)) {
                stored.ids->push_back(rows[i].id);
                stored.names->push_back(rows[i].name);
            }
        }
    }
};

} // namespace

const Storage &ttree_storage() {
    static const TTreeStorage storage;
    return storage;
}
