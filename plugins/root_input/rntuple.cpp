/* An RNTuple's fields as columns. A list is a column of where each entry's items end, counted from the start of the
 * cluster, above the columns of the items. A page is little-endian, and mostly split into planes of bytes. */
#include "tree.h"

#include <ROOT/RColumnElementBase.hxx>
#include <ROOT/RNTuple.hxx>
#include <ROOT/RNTupleReader.hxx>
#include <ROOT/RPageStorage.hxx>
#include <TFile.h>

#include <cstring>
#include <typeindex>

namespace {

using Encoding = ROOT::ENTupleColumnType;
using Field = ROOT::RFieldDescriptor;

struct Plain {
    cp_type type;
    std::type_index in_memory;
    Encoding split; /* the encoding that ROOT chooses for it, if we unpack that ourselves */
};

const std::map<std::string, Plain> plain_types = {{"bool", {CP_U8, typeid(bool), Encoding::kUnknown}},
                                                  {"char", {CP_I8, typeid(char), Encoding::kUnknown}},
                                                  {"std::int8_t", {CP_I8, typeid(int8_t), Encoding::kUnknown}},
                                                  {"std::uint8_t", {CP_U8, typeid(uint8_t), Encoding::kUnknown}},
                                                  {"std::int16_t", {CP_I16, typeid(int16_t), Encoding::kUnknown}},
                                                  {"std::uint16_t", {CP_U16, typeid(uint16_t), Encoding::kUnknown}},
                                                  {"std::int32_t", {CP_I32, typeid(int32_t), Encoding::kUnknown}},
                                                  {"std::uint32_t", {CP_U32, typeid(uint32_t), Encoding::kSplitUInt32}},
                                                  {"std::int64_t", {CP_I64, typeid(int64_t), Encoding::kUnknown}},
                                                  {"std::uint64_t", {CP_U64, typeid(uint64_t), Encoding::kSplitUInt64}},
                                                  {"float", {CP_F32, typeid(float), Encoding::kSplitReal32}},
                                                  {"double", {CP_F64, typeid(double), Encoding::kSplitReal64}}};
const Plain list_ends = {CP_U64, typeid(ROOT::Internal::RColumnIndex), Encoding::kUnknown};

class PageSeries : public Series {
  public:
    std::vector<uint64_t> cluster_edges = {0}; /* each cluster's first element, and the last one's end */

    /* A field may be stored in another way in each cluster. `role` is the column's number within one way. */
    PageSeries(Tree &owner, const ROOT::RNTupleDescriptor &about, const std::vector<ROOT::DescriptorId_t> &clusters,
               const Field &field, uint32_t role, const Plain &kind, const std::string &name)
        : tree(owner), plain(kind) {
        what = name;
        value_bytes = cp_type_size(plain.type);
        for (const ROOT::DescriptorId_t id : clusters) {
            const ROOT::RClusterDescriptor &cluster = about.GetClusterDescriptor(id);
            for (const ROOT::DescriptorId_t logical : field.GetLogicalColumnIds()) {
                const ROOT::RColumnDescriptor &column = about.GetColumnDescriptor(logical);
                const ROOT::DescriptorId_t physical = column.GetPhysicalId();
                if (column.GetIndex() != role || !cluster.ContainsColumn(physical) ||
                    cluster.GetColumnRange(physical).IsSuppressed())
                    continue;
                for (const auto &page : cluster.GetPageRange(physical).GetPageInfos()) {
                    pages.push_back({&page, &about.GetColumnDescriptor(physical)});
                    edges.push_back(edges.back() + page.GetNElements());
                }
            }
            cluster_edges.push_back(edges.back());
        }
    }

    uint64_t stored_bytes(size_t index) const override {
        return pages[index].first->GetLocator().GetNBytesOnStorage();
    }

    void unpack(size_t index, Block &block) const override {
        thread_local Bytes room;
        const auto &[page, column] = pages[index];
        const size_t count = page->GetNElements();
        if (page->GetLocator().GetType() == ROOT::RNTupleLocator::kTypePageZero) { /* from before the field was added */
            memset(block.values.reserve(count * value_bytes), 0, count * value_bytes);
            return;
        }
        const uint32_t packed_size = (uint32_t)stored_bytes(index);
        const uint32_t sealed_size = packed_size + (page->HasChecksum() ? sizeof(uint64_t) : 0);
        const char *packed = tree.fetch({{page->GetLocator().GetPosition<uint64_t>(), sealed_size}}, what);
        if (!ROOT::Internal::RPageStorage::RSealedPage(packed, sealed_size, count, page->HasChecksum())
                 .VerifyChecksumIfEnabled())
            damaged("a page has the wrong checksum");
        const bool split = column->GetType() == plain.split && column->GetBitsOnStorage() == 8 * value_bytes;
        const size_t size = (count * column->GetBitsOnStorage() + 7) / 8;
        const char *stored = inflate(packed, packed_size, size, split ? block.values : room);
        char *values = block.values.reserve(count * value_bytes);
        if (split) {
            block.plane = count;
            if (stored != values) /* it was not packed */
                memcpy(values, stored, size);
            return;
        }
        with_root(what + " cannot be read", [&, column = column] {
            const auto element = ROOT::Internal::GenerateColumnElement(plain.in_memory, column->GetType());
            element->SetBitsOnStorage(column->GetBitsOnStorage());
            if (const auto range = column->GetValueRange())
                element->SetValueRange(range->fMin, range->fMax);
            if (element->IsMappable()) /* these have no Unpack of their own */
                memcpy(values, stored, count * value_bytes);
            else
                element->Unpack(values, stored, count);
        });
    }

  private:
    Tree &tree;
    Plain plain;
    std::vector<std::pair<const ROOT::RClusterDescriptor::RPageInfo *, const ROOT::RColumnDescriptor *>> pages;
};

/* Items, counted from the start of a cluster. */
struct Range {
    size_t cluster;
    uint64_t first, end;
};

/* A list, or an array of a fixed length. */
struct Level {
    PageSeries *ends;
    uint64_t length;
};

std::pair<const char *, size_t> take(Reader &reader, PageSeries &series, Range range, Room room = {}) {
    const uint64_t base = series.cluster_edges[range.cluster];
    if (range.first > range.end || range.end > series.cluster_edges[range.cluster + 1] - base)
        series.damaged(text("it lacks the values of entry ", reader.entry()));
    return reader.take(series, base + range.first, base + range.end, room);
}

Range items_of(Reader &reader, const Level &level, Range outer) {
    if (!level.ends)
        return {outer.cluster, outer.first * level.length, outer.end * level.length};
    const auto end_before = [&](uint64_t item) {
        return item ? *reinterpret_cast<const uint64_t *>(
                          take(reader, *level.ends, {outer.cluster, item - 1, item}).first)
                    : 0;
    };
    if (outer.first == outer.end)
        return {outer.cluster, 0, 0};
    const Range inner = {outer.cluster, end_before(outer.first), end_before(outer.end)};
    if (inner.first > inner.end)
        level.ends->damaged("its lists are out of order");
    return inner;
}

struct FieldColumn : Column {
    const std::vector<uint64_t> *cluster_entries = nullptr;
    std::vector<Level> levels;
    PageSeries *values = nullptr;

    Range locate(Reader &reader, uint64_t entry) const {
        const auto after = std::upper_bound(cluster_entries->begin(), cluster_entries->end(), entry);
        Range range = {(size_t)(after - cluster_entries->begin() - 1), entry - after[-1], entry - after[-1] + 1};
        for (const Level &level : levels)
            range = items_of(reader, level, range);
        return range;
    }
    Numbers read(Reader &reader, uint64_t start, uint64_t stop, Room room) const override {
        const auto [data, found] =
            is_list ? take(reader, *values, locate(reader, start), room) : reader.take(*values, start, stop, room);
        return {type, data, found};
    }
    size_t count(Reader &reader, uint64_t entry) const override {
        const Range range = locate(reader, entry);
        return range.end - range.first;
    }
};

class RNTupleColumns : public Tree {
  public:
    RNTupleColumns(const RootFile &from, const std::string &name) : Tree(from), about(describe_ntuple(from, name)) {
        for (const ROOT::RClusterDescriptor &cluster : about.GetClusterIterable())
            clusters.push_back(cluster.GetId());
        std::sort(clusters.begin(), clusters.end(), [&](ROOT::DescriptorId_t a, ROOT::DescriptorId_t b) {
            return about.GetClusterDescriptor(a).GetFirstEntryIndex() <
                   about.GetClusterDescriptor(b).GetFirstEntryIndex();
        });
        for (const ROOT::DescriptorId_t id : clusters) {
            cluster_entries.push_back(entries);
            entries += about.GetClusterDescriptor(id).GetNEntries();
        }
        if (entries != about.GetNEntries())
            fail(text(": ROOT lists only ", entries, " of the ", about.GetNEntries(), " entries of ", name));
        for (const Field &field : about.GetTopLevelFields())
            add_fields(field, field.GetFieldName());
    }

    /* A string is a list of characters. */
    std::vector<Names> strings(const std::string &heading, bool nested) override {
        const size_t number = places.at(heading);
        const std::vector<Level> levels = levels_of(number);
        if (!entries || fields[number]->GetTypeName() != "std::string" || levels.size() != 1u + nested)
            return {};
        const Level letters = {&series_of(*fields[number], 0, list_ends, number), 0};
        PageSeries &characters = series_of(*fields[number], 1, plain_types.at("char"), number);
        Reader reader(*this);
        std::vector<Names> lists;
        const Range outer = nested ? items_of(reader, levels[0], {0, 0, 1}) : Range{0, 0, 1};
        for (uint64_t list = outer.first; list < outer.end; list++) {
            const Range words = items_of(reader, levels.back(), {0, list, list + 1});
            lists.emplace_back();
            for (uint64_t word = words.first; word < words.end; word++) {
                const auto [data, length] = take(reader, characters, items_of(reader, letters, {0, word, word + 1}));
                lists.back().emplace_back(data, length);
            }
        }
        return lists;
    }

  private:
    static ROOT::RNTupleDescriptor describe_ntuple(const RootFile &file, const std::string &name) {
        const std::unique_ptr<ROOT::RNTuple> anchor(file.file->Get<ROOT::RNTuple>(name.c_str()));
        if (!anchor)
            throw Failure(text(file.path, ": the RNTuple ", name, " is damaged"));
        return ROOT::RNTupleReader::Open(*anchor)->GetDescriptor().Clone();
    }

    void add_fields(const Field &field, const std::string &heading) { /* NOLINT(misc-no-recursion) */
        const bool record = field.GetStructure() == ROOT::ENTupleStructure::kRecord;
        if (field.GetLinkIds().empty()) {
            add_heading(heading);
            fields.push_back(&field);
        }
        if (field.GetStructure() != ROOT::ENTupleStructure::kVariant)
            for (const Field &inner : about.GetFieldIterable(field))
                add_fields(inner, record ? text(heading, ".", inner.GetFieldName()) : heading);
    }

    PageSeries &series_of(const Field &field, uint32_t role, const Plain &kind, size_t number) {
        std::unique_ptr<PageSeries> &own = series[{field.GetId(), role}];
        if (!own)
            own = std::make_unique<PageSeries>(*this, about, clusters, field, role, kind, describe(number));
        return *own;
    }

    std::vector<Level> levels_of(size_t number) {
        std::vector<Level> levels;
        for (ROOT::DescriptorId_t id = fields[number]->GetParentId(); id != about.GetFieldZeroId();) {
            const Field &outer = about.GetFieldDescriptor(id);
            if (outer.GetStructure() == ROOT::ENTupleStructure::kCollection)
                levels.insert(levels.begin(), {&series_of(outer, 0, list_ends, number), 0});
            else if (outer.GetNRepetitions())
                levels.insert(levels.begin(), {nullptr, outer.GetNRepetitions()});
            id = outer.GetParentId();
        }
        return levels;
    }

    std::unique_ptr<Column> make_column(size_t number) override {
        const auto plain = plain_types.find(fields[number]->GetTypeName());
        if (plain == plain_types.end())
            return nullptr;
        auto column = std::make_unique<FieldColumn>();
        column->type = plain->second.type;
        column->cluster_entries = &cluster_entries;
        column->levels = levels_of(number);
        column->is_list = !column->levels.empty();
        column->values = &series_of(*fields[number], 0, plain->second, number);
        return column;
    }

    const ROOT::RNTupleDescriptor about;
    std::vector<ROOT::DescriptorId_t> clusters;
    std::vector<uint64_t> cluster_entries; /* each one's first */
    std::vector<const Field *> fields;     /* by heading */
    std::map<std::pair<ROOT::DescriptorId_t, uint32_t>, std::unique_ptr<PageSeries>> series;
};

} // namespace

std::unique_ptr<Tree> open_rntuple(const RootFile &file, const std::string &name) {
    return std::make_unique<RNTupleColumns>(file, name);
}
