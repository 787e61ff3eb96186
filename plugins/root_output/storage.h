/* Copies trees from file to file, and edits podio's. There is one storage for TTrees and one for RNTuples. */
#ifndef ROOT_OUTPUT_STORAGE_H
#define ROOT_OUTPUT_STORAGE_H

#include "plugins/root/session.h"
#include "records.h"

/* A row of podio's list of the events' collections, laid out as its own. */
struct CollectionRow {
    uint32_t id;
    std::string type;
    bool is_subset;
    uint32_t schema;
    std::string name, storage_type;
};

struct Metadata {
    std::vector<CollectionRow> collections;
    bool has_parameters = false; /* the tree `metadata`; those of its parameters that are texts follow */
    Names keys;
    std::vector<Names> values;
};

/* What to make of a tree. */
struct CopyPlan {
    std::function<bool(const std::string &)> keeps = [](const std::string &) { return true; }; /* a top-level branch */
    std::vector<Added> *added = nullptr;
};

/* A tree of the output, made of entries of like trees. */
class TreeCopy {
  public:
    virtual ~TreeCopy() = default;
    /* Goes on to a file, and returns its number of entries. The file stays open until the next call, or `close`. */
    virtual uint64_t enter(const RootFile &from) = 0;
    /* Adds an entry of it, with what the added branches hold now. Entries ascend. */
    virtual void take(uint64_t entry) = 0;
    virtual void close() = 0;

    void take_all(const RootFile &from) {
        for (uint64_t entry = 0, entries = enter(from); entry < entries; entry++)
            take(entry);
    }
};

/* All calls are made within with_root. */
class Storage {
  public:
    virtual ~Storage() = default;
    virtual uint64_t count(const RootFile &file, const std::string &tree) const = 0;
    /* `like` has a tree of that name, and stays open as long as the copy. */
    virtual std::unique_ptr<TreeCopy> start(const RootFile &like, const std::string &tree, RootFile &to,
                                            const CopyPlan &plan) const = 0;
    /* Has no collections if the file's list is in a layout that we do not write. */
    virtual Metadata read_metadata(const RootFile &from) const = 0;
    /* Copies `podio_metadata` and `metadata`, with these contents. */
    virtual void write_metadata(const RootFile &from, RootFile &to, const Metadata &metadata) const = 0;
};

const Storage &ttree_storage();
const Storage &rntuple_storage();

inline const Storage &storage_of(const RootFile &file, const std::string &tree) {
    return file.is_rntuple(tree) ? rntuple_storage() : ttree_storage();
}

/* Copies one tree of the file. */
inline void copy_tree(const RootFile &from, const std::string &tree, RootFile &to) {
    const std::unique_ptr<TreeCopy> copy = storage_of(from, tree).start(from, tree, to, {});
    copy->take_all(from);
    copy->close();
}

constexpr char EVENTS[] = "events", PODIO_METADATA[] = "podio_metadata", METADATA[] = "metadata";
constexpr char COLLECTION_LIST[] = "events___CollectionTypeInfo";

#endif
