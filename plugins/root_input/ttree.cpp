/* A TTree's branches as columns. A basket is a key and a body, which holds the entries and then, if they differ in
 * size, where each starts. All of it is big-endian. */
#include "tree.h"

#include <ROOT/TIOFeatures.hxx>
#include <TBasket.h>
#include <TBranchElement.h>
#include <TBuffer.h>
#include <TClass.h>
#include <TFile.h>
#include <TLeaf.h>
#include <TROOT.h>
#include <TStreamerElement.h>
#include <TStreamerInfo.h>
#include <TTree.h>
#include <TVirtualCollectionProxy.h>

#include <cstring>
#include <optional>

namespace {

constexpr size_t VECTOR_HEADER = 6;        /* a byte count and a version, before the vector's length */
constexpr int64_t LOCAL_BLOCK = 256 << 10; /* small baskets are unpacked together, up to this many bytes */
constexpr int64_t REMOTE_BLOCK = 4 << 20;  /* each block of a URL costs a round trip */

template <class T> T big_endian(const char *at) {
    T value;
    memcpy(&value, at, sizeof value);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    if constexpr (sizeof(T) == 2)
        value = __builtin_bswap16(value);
    if constexpr (sizeof(T) == 4)
        value = __builtin_bswap32(value);
    if constexpr (sizeof(T) == 8)
        value = __builtin_bswap64(value);
#endif
    return value;
}

/* The two may overlap if `to` is not after `from`. */
template <class T> void copy_swapped(const char *from, char *to, size_t count) {
    for (size_t i = 0; i < count; i++)
        reinterpret_cast<T *>(to)[i] = big_endian<T>(from + i * sizeof(T));
}

WIDE_LOOPS void copy_swapped(const char *from, char *to, size_t count, uint32_t size) {
    return size == 8   ? copy_swapped<uint64_t>(from, to, count)
           : size == 4 ? copy_swapped<uint32_t>(from, to, count)
           : size == 2 ? copy_swapped<uint16_t>(from, to, count)
                       : copy_swapped<uint8_t>(from, to, count);
}

/* How a branch lays out an entry. */
struct Shape {
    cp_type type = CP_U8;
    uint32_t skip = 0;   /* bytes before the values */
    uint32_t length = 0; /* the values of each entry, or 0 if their number varies */
    uint32_t depth = 0;  /* of vectors, each of which starts with its length */
};

/* An unpacked basket. Places count from the start of its key. */
struct Basket {
    const char *body;
    uint32_t key_size, last; /* where the entries start and end */
    std::vector<uint32_t> places;
};

/* Hands out the bytes of an entry, and fails at its end. */
struct Cursor {
    const Series &series;
    const char *at, *end;
    const char *take(size_t bytes) {
        if (bytes > (size_t)(end - at))
            series.damaged("an entry is shorter than its contents");
        return (at += bytes) - bytes;
    }
    uint32_t length() {
        return big_endian<uint32_t>(take(4));
    }
};

class BranchSeries : public Series {
  public:
    BranchSeries(Tree &owner, std::mutex &owner_mutex, TBranch *from, Shape layout, const std::string &name)
        : tree(owner), mutex(owner_mutex), branch(from), shape(layout) {
        what = name;
        value_bytes = cp_type_size(shape.type);
        width = shape.length;
        const int written = branch->GetWriteBasket();
        if (written < 0 || written >= branch->GetMaxBaskets() || branch->GetBasketEntry()[0] != 0)
            damaged("its list of baskets is wrong");
        basket_edges.assign(branch->GetBasketEntry(), branch->GetBasketEntry() + written + 1);
        if ((uint64_t)branch->GetEntries() > basket_edges.back()) /* the last basket is stored with the tree */
            basket_edges.push_back(branch->GetEntries());
        if (!std::is_sorted(basket_edges.begin(), basket_edges.end()))
            damaged("its list of baskets is wrong");
        const int64_t typical = branch->GetTotBytes() / std::max(written, 1);
        together = 1 + (tree.file.descriptor < 0 ? REMOTE_BLOCK : LOCAL_BLOCK) / std::max<int64_t>(typical, 4096);
        for (size_t i = 0; i + 1 < basket_edges.size(); i += together)
            edges.push_back(basket_edges[std::min(i + together, basket_edges.size() - 1)]);
    }

    uint64_t stored_bytes(size_t index) const override {
        uint64_t bytes = 0;
        for (size_t i = index * together; i < end_of(index); i++)
            bytes += plain_bytes(i);
        return bytes;
    }

    void unpack(size_t index, Block &block) const override {
        thread_local std::vector<Bytes> rooms;
        const size_t first = index * together, end = end_of(index);
        std::vector<Extent> extents;
        for (size_t i = first; i < end; i++)
            if (is_plain(i))
                extents.push_back({(uint64_t)branch->GetBasketSeek((int)i), plain_bytes(i)});
        const char *packed = tree.fetch(extents, what);
        rooms.resize(std::max(rooms.size(), end - first));
        std::vector<Basket> baskets;
        size_t bytes = 0;
        for (size_t i = first; i < end; i++) {
            const uint32_t size = plain_bytes(i);
            Bytes &room = end - first == 1 ? block.values : rooms[i - first]; /* a lone basket is decoded in place */
            baskets.push_back(is_plain(i) ? open_basket(packed, size, i, room) : ask_root(i, room));
            packed += size;
            bytes += baskets.back().last - baskets.back().key_size;
        }
        char *target = block.values.reserve(bytes);
        if (!shape.length)
            block.starts.push_back(0);
        for (size_t i = first; i < end; i++)
            target = decode(baskets[i - first], basket_edges[i + 1] - basket_edges[i], block, target);
    }

  private:
    bool is_plain(size_t basket) const {
        return (int)basket < branch->GetWriteBasket() && branch->GetBasketSeek((int)basket) &&
               !branch->GetIOFeatures().Test(ROOT::Experimental::EIOFeatures::kGenerateOffsetMap);
    }

    /* 0 for a basket that ROOT has to read. */
    uint32_t plain_bytes(size_t basket) const {
        return is_plain(basket) ? branch->GetBasketBytes()[basket] : 0;
    }

    /* After the block's last basket. */
    size_t end_of(size_t index) const {
        return std::min((index + 1) * together, basket_edges.size() - 1);
    }

    /* The key has its total size at byte 0, the unpacked size at 6 and its own at 14. It ends with the number of
     * entries, their end, and a flag. */
    Basket open_basket(const char *key, uint32_t size, size_t index, Bytes &room) const {
        constexpr uint32_t SHORTEST_KEY = 26;
        const uint32_t key_size = size < SHORTEST_KEY ? 0 : big_endian<uint16_t>(key + 14);
        const uint64_t entries = basket_edges[index + 1] - basket_edges[index];
        if (key_size < SHORTEST_KEY || key_size > size || big_endian<uint32_t>(key) != size ||
            big_endian<uint32_t>(key + key_size - 9) != entries)
            damaged(text("there is no basket where that of entry ", basket_edges[index], " should be"));
        const uint64_t body_size = big_endian<uint32_t>(key + 6), last = big_endian<uint32_t>(key + key_size - 5);
        const uint64_t rest = key_size + body_size - last;
        if (last < key_size || last > key_size + body_size || (rest && rest < 4 * (entries + 1)))
            damaged("a basket's sizes do not agree");
        Basket basket = {inflate(key + key_size, size - key_size, body_size, room), key_size, (uint32_t)last};
        for (uint64_t i = 0; rest && i < entries; i++)
            basket.places.push_back(big_endian<uint32_t>(basket.body + (last - key_size) + 4 * (i + 1)));
        return basket;
    }

    Basket ask_root(size_t index, Bytes &room) const {
        Basket basket = {};
        const std::lock_guard<std::mutex> lock(mutex);
        with_root(what + " cannot be read", [&] {
            TBasket *own = branch->GetBasket((int)index);
            const uint64_t entries = basket_edges[index + 1] - basket_edges[index];
            if (!own || (uint64_t)own->GetNevBuf() != entries || own->GetLast() < own->GetKeylen() ||
                own->GetLast() > own->GetBufferRef()->BufferSize())
                damaged("a basket is missing");
            const char *start = own->GetBufferRef()->Buffer();
            std::copy(start + own->GetKeylen(), start + own->GetLast(), room.reserve(own->GetLast()));
            basket = {room.data(), (uint32_t)own->GetKeylen(), (uint32_t)own->GetLast()};
            if (const Int_t *places = own->GetEntryOffset())
                basket.places.assign(places, places + entries);
            branch->DropBaskets();
        });
        return basket;
    }

    char *copy_values(Cursor &from, size_t count, char *target) const {
        copy_swapped(from.take(count * value_bytes), target, count, value_bytes);
        return target + count * value_bytes;
    }

    char *copy_vector(Cursor &from, uint32_t depth, char *target) const { /* NOLINT(misc-no-recursion) */
        const uint32_t length = from.length();
        for (uint32_t i = 0; depth > 1 && i < length; i++)
            target = copy_vector(from, depth - 1, target);
        return depth > 1 ? target : copy_values(from, length, target);
    }

    char *decode(const Basket &basket, uint64_t entries, Block &block, char *target) const {
        const uint64_t size = basket.last - basket.key_size;
        if (shape.length && !shape.skip && size == entries * shape.length * value_bytes) {
            Cursor all = {*this, basket.body, basket.body + size};
            return copy_values(all, entries * shape.length, target);
        }
        if (basket.places.empty() && entries && (size % entries || size < entries))
            damaged("a basket does not say where its entries start");
        const auto place = [&](uint64_t i) -> uint64_t {
            return i == entries            ? size
                   : basket.places.empty() ? size / entries * i
                                           : basket.places[i] - basket.key_size;
        };
        for (uint64_t i = 0; i < entries; i++) {
            if (place(i) > place(i + 1) || place(i + 1) > size)
                damaged("a basket's entries are out of order");
            Cursor entry = {*this, basket.body + place(i), basket.body + place(i + 1)};
            entry.take(shape.skip);
            const size_t rest = (entry.end - entry.at) / value_bytes;
            target = shape.depth ? copy_vector(entry, shape.depth, target)
                                 : copy_values(entry, shape.length ? shape.length : rest, target);
            if (!shape.length && entry.at != entry.end)
                damaged("an entry is longer than its contents");
            if (!shape.length)
                block.starts.push_back((uint32_t)((target - block.values.data()) / value_bytes));
        }
        return target;
    }

    Tree &tree;
    std::mutex &mutex;
    TBranch *branch;
    Shape shape;
    std::vector<uint64_t> basket_edges;
    size_t together = 1;
};

struct BranchColumn : Column {
    std::unique_ptr<BranchSeries> values;
    const Column *counter = nullptr;
    uint32_t each = 1; /* values for each that the counter counts */

    Numbers read(Reader &reader, uint64_t start, uint64_t stop, Room room) const override {
        const auto [data, found] = reader.take(*values, start, stop, room);
        return {type, data, found};
    }
    size_t count(Reader &reader, uint64_t entry) const override {
        if (values->width || !counter)
            return values->width ? values->width : read(reader, entry, entry + 1, {}).count;
        uint32_t items = 0;
        convert(counter->read(reader, entry, entry + 1, {}), CP_U32, &items, 1, counter->what);
        return (size_t)items * each;
    }
};

/* The type on disk. Float16_t and a Double32_t with a range have none of ours. */
std::optional<cp_type> disk_type(int code) {
    static const std::map<int, cp_type> types = {
        {kChar_t, CP_I8},    {kUChar_t, CP_U8},    {kBool_t, CP_U8},   {kShort_t, CP_I16}, {kUShort_t, CP_U16},
        {kInt_t, CP_I32},    {kCounter, CP_I32},   {kUInt_t, CP_U32},  {kLong_t, CP_I64},  {kULong_t, CP_U64},
        {kLong64_t, CP_I64}, {kULong64_t, CP_U64}, {kFloat_t, CP_F32}, {kDouble_t, CP_F64}};
    const auto found = types.find(code);
    return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<cp_type> leaf_type(TLeaf *leaf) {
    const TDataType *type = strcmp(leaf->ClassName(), "TLeafC") ? gROOT->GetType(leaf->GetTypeName()) : nullptr;
    return disk_type(type ? type->GetType() : kOther_t);
}

/* The leaves of a list follow each other in the entry. */
std::optional<Shape> leaf_shape(TBranch *branch, TLeaf *leaf) {
    Shape shape;
    for (TObject *item : *branch->GetListOfLeaves()) {
        auto *own = static_cast<TLeaf *>(item);
        const std::optional<cp_type> type = leaf_type(own);
        if (!type || own->GetLenStatic() < 1 || (own->GetLeafCount() && own != branch->GetListOfLeaves()->Last()))
            return std::nullopt;
        if (own == leaf)
            return Shape{*type, shape.skip, own->GetLeafCount() ? 0u : (uint32_t)own->GetLenStatic()};
        shape.skip += cp_type_size(*type) * own->GetLenStatic();
    }
    return std::nullopt;
}

std::optional<Shape> element_shape(TBranchElement *branch, TLeaf *leaf) {
    constexpr uint32_t DEEPEST = 8;
    TClass *kind = nullptr;
    EDataType code = kOther_t;
    if (branch->GetExpectedType(kind, code) != 0)
        return std::nullopt;
    Shape shape;
    if (kind) {
        for (; kind && kind->GetCollectionProxy() && shape.depth < DEEPEST; shape.depth++) {
            code = kind->GetCollectionProxy()->GetType();
            kind = kind->GetCollectionProxy()->GetValueClass();
        }
        shape.skip = VECTOR_HEADER;
        if (kind || leaf->GetLeafCount())
            return std::nullopt;
    } else { /* what ROOT expects is the type in memory, which a dictionary may have changed */
        const int stored = branch->GetStreamerType();
        const bool pointer = stored > TStreamerInfo::kOffsetP;
        if (stored >= TStreamerInfo::kObject || (pointer && branch->GetBranchCount2()))
            return std::nullopt;
        code = (EDataType)(stored % TStreamerInfo::kOffsetL);
        if (code == kDouble32_t &&
            !branch->GetInfo()->GetElement(branch->GetID())->TestBit(TStreamerElement::kHasRange))
            code = kFloat_t;
        shape.skip = pointer; /* a byte that says whether the array is there */
        shape.length = leaf->GetLeafCount() ? 0 : std::max(leaf->GetLenStatic(), 1);
    }
    const std::optional<cp_type> type = disk_type(code);
    shape.type = type.value_or(CP_U8);
    return type ? std::optional(shape) : std::nullopt;
}

class TTreeColumns : public Tree {
  public:
    TTreeColumns(const RootFile &from, const std::string &name) : Tree(from) {
        auto *tree = file.file->Get<TTree>(name.c_str());
        if (!tree || tree->GetEntries() < 0)
            fail(text(": the tree ", name, " is damaged"));
        entries = tree->GetEntries();
        std::vector<std::pair<TBranch *, std::string>> ends;
        list_ends(tree->GetListOfBranches(), "", ends);
        std::unordered_map<std::string, int> uses;
        for (const auto &[branch, path] : ends)
            uses[branch->GetName()]++;
        for (const auto &[branch, path] : ends)
            for (TObject *leaf : *branch->GetListOfLeaves()) {
                const std::string own = uses[branch->GetName()] == 1 ? branch->GetName() : path;
                add_heading(branch->GetNleaves() > 1 ? text(own, ".", leaf->GetName()) : own);
                leaves.emplace_back(branch, static_cast<TLeaf *>(leaf));
            }
    }

    /* A string starts with its length: one byte, or 255 and four more. */
    std::vector<Names> strings(const std::string &heading, bool nested) override {
        const size_t number = places.at(heading);
        BranchSeries series(*this, file_mutex, leaves[number].first, {CP_U8, VECTOR_HEADER}, describe(number));
        Block block;
        if (series.edges.back() == 0 || series.edges[1] == 0)
            return {};
        series.unpack(0, block);
        Cursor entry = {series, block.values.data(), block.values.data() + block.starts[1]};
        std::vector<Names> lists;
        for (uint32_t left = nested ? entry.length() : 1; left; left--) {
            lists.emplace_back();
            for (uint32_t words = entry.length(); words; words--) {
                uint32_t length = (unsigned char)*entry.take(1);
                length = length == UINT8_MAX ? entry.length() : length;
                lists.back().emplace_back(entry.take(length), length);
            }
        }
        return lists;
    }

  private:
    /* NOLINTNEXTLINE(misc-no-recursion) */
    static void list_ends(TObjArray *branches, const std::string &prefix,
                          std::vector<std::pair<TBranch *, std::string>> &ends) {
        for (TObject *item : *branches) {
            auto *branch = static_cast<TBranch *>(item);
            if (branch->GetListOfBranches()->IsEmpty())
                ends.emplace_back(branch, prefix + branch->GetName());
            else
                list_ends(branch->GetListOfBranches(), text(prefix, branch->GetName(), "."), ends);
        }
    }

    std::unique_ptr<BranchColumn> column_of(TBranch *branch, TLeaf *leaf, const std::string &name) {
        auto *element = dynamic_cast<TBranchElement *>(branch);
        const bool counts = element && !branch->GetListOfBranches()->IsEmpty(); /* the items of a split collection */
        const std::optional<Shape> shape = counts    ? Shape{CP_I32, 0, 1}
                                           : element ? element_shape(element, leaf)
                                                     : leaf_shape(branch, leaf);
        if (!shape)
            return nullptr;
        auto column = std::make_unique<BranchColumn>();
        column->what = name;
        column->type = shape->type;
        column->is_list = shape->length != 1;
        column->values = std::make_unique<BranchSeries>(*this, file_mutex, branch, *shape, name);
        column->each = std::max(leaf->GetLenStatic(), 1);
        return column;
    }

    std::unique_ptr<Column> make_column(size_t number) override {
        std::unique_ptr<BranchColumn> column = column_of(leaves[number].first, leaves[number].second, describe(number));
        if (TLeaf *length = column ? leaves[number].second->GetLeafCount() : nullptr) {
            std::unique_ptr<BranchColumn> &counter = counters[length];
            if (!counter)
                counter = column_of(length->GetBranch(), length,
                                    text(file.path, ": the branch \"", length->GetBranch()->GetName(), "\""));
            column->counter = counter && !counter->is_list ? counter.get() : nullptr;
        }
        return column;
    }

    std::vector<std::pair<TBranch *, TLeaf *>> leaves;
    std::map<TLeaf *, std::unique_ptr<BranchColumn>> counters;
};

} // namespace

std::unique_ptr<Tree> open_ttree(const RootFile &file, const std::string &name) {
    return std::make_unique<TTreeColumns>(file, name);
}
