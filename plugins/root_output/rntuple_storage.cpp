/* RNTuples are copied entry by entry, since ROOT's way to copy pages is not a public one. */
#include "storage.h"

#include <ROOT/RField.hxx>
#include <ROOT/RNTuple.hxx>
#include <ROOT/RNTupleModel.hxx>
#include <ROOT/RNTupleReader.hxx>
#include <ROOT/RNTupleWriteOptions.hxx>
#include <ROOT/RNTupleWriter.hxx>
#include <TClass.h>
#include <TFile.h>
#include <TVirtualStreamerInfo.h>

namespace {

using FieldPointer = std::unique_ptr<ROOT::RFieldBase>;
using Fields = std::vector<FieldPointer>;

constexpr size_t CLUSTER_BYTES = 32 << 20; /* packed; a writer holds a cluster in memory */

/* A class of which ROOT has no dictionary. ROOT's own stand-in for one can be read, but not written. */
class NamedRecord : public ROOT::RRecordField {
  public:
    NamedRecord(std::string_view name, std::string_view type, uint32_t class_version, uint32_t class_checksum,
                Fields members)
        : RRecordField(name, type), version(class_version), checksum(class_checksum) {
        AttachItemFields(std::move(members));
        fTraits |= checksum ? kTraitTypeChecksum : 0;
    }
    uint32_t GetTypeVersion() const override {
        return version;
    }
    uint32_t GetTypeChecksum() const override {
        return checksum;
    }

  protected:
    FieldPointer CloneImpl(std::string_view name) const override {
        Fields members;
        for (const ROOT::RFieldBase *member : GetConstSubfields())
            members.push_back(member->Clone(member->GetFieldName()));
        return std::make_unique<NamedRecord>(name, GetTypeName(), version, checksum, std::move(members));
    }
    void ReconcileOnDiskField(const ROOT::RNTupleDescriptor &) override { /* it was made from what is on disk */
    }

  private:
    uint32_t version, checksum;
};

/* NOLINTNEXTLINE(misc-no-recursion) */
FieldPointer field_like(const ROOT::RNTupleDescriptor &about, const ROOT::RFieldDescriptor &field) {
    const std::string &name = field.GetFieldName(), &type = field.GetTypeName();
    const bool record = field.GetStructure() == ROOT::ENTupleStructure::kRecord && !starts_with(type, "std::");
    if (!record && !starts_with(type, "std::vector<") && !starts_with(type, "std::array<"))
        return field.CreateField(about);
    Fields members;
    for (const ROOT::RFieldDescriptor &member : about.GetFieldIterable(field))
        members.push_back(field_like(about, member));
    if (record)
        return std::make_unique<NamedRecord>(name, type, field.GetTypeVersion(), field.GetTypeChecksum().value_or(0),
                                             std::move(members));
    if (field.GetNRepetitions())
        return std::make_unique<ROOT::RArrayField>(name, std::move(members.at(0)), field.GetNRepetitions());
    return std::make_unique<ROOT::RVectorField>(name, std::move(members.at(0)));
}

FieldPointer field_for(const RecordType::Member &member) { /* NOLINT(misc-no-recursion) */
    if (const RecordType *type = member.record) {
        Fields members;
        for (const RecordType::Member &inner : type->members)
            members.push_back(field_for(inner));
        class_of(*type);
        return std::make_unique<NamedRecord>(member.name, type->name, type->version, type->checksum,
                                             std::move(members));
    }
    const std::string number = member.type == CP_F32 ? "float"
                                                     : text(member.type == CP_I32 ? "std::int" : "std::uint",
                                                            8 * cp_type_size(member.type), "_t");
    return ROOT::RFieldBase::Create(member.name,
                                    member.length ? text("std::array<", number, ",", member.length, ">") : number)
        .Unwrap();
}

/* The names and types of a field and of all within it. */
std::string signature(const ROOT::RNTupleDescriptor &about, ROOT::DescriptorId_t id) { /* NOLINT(misc-no-recursion) */
    if (id == ROOT::kInvalidDescriptorId)
        return "";
    const ROOT::RFieldDescriptor &field = about.GetFieldDescriptor(id);
    std::string inner;
    for (const ROOT::DescriptorId_t member : field.GetLinkIds())
        inner += signature(about, member);
    return text(field.GetTypeName(), " ", field.GetFieldName(), inner.empty() ? ";" : "{" + inner + "}");
}

/* An RNTuple that is open for reading, with the fields that a plan keeps. */
struct Input {
    std::unique_ptr<ROOT::RNTupleReader> reader;
    Names names;
    std::string fields;

    Input(const RootFile &file, const std::string &tree, const CopyPlan &plan = {}) {
        const std::unique_ptr<ROOT::RNTuple> anchor(file.file->Get<ROOT::RNTuple>(tree.c_str()));
        if (!anchor)
            throw Failure(text(file.path, " has no RNTuple ", tree));
        const std::unique_ptr<ROOT::RNTupleReader> bare = ROOT::RNTupleReader::Open(*anchor);
        const ROOT::RNTupleDescriptor &about = bare->GetDescriptor();
        std::unique_ptr<ROOT::RNTupleModel> model = ROOT::RNTupleModel::Create();
        for (const ROOT::RFieldDescriptor &field : about.GetTopLevelFields())
            if (plan.keeps(field.GetFieldName()) && !field.IsProjectedField()) {
                model->AddField(field_like(about, field));
                names.push_back(field.GetFieldName());
                fields += signature(about, field.GetId());
            }
        reader = ROOT::RNTupleReader::Open(std::move(model), *anchor);
    }

    void *value(const std::string &name) const {
        return reader->GetModel().GetDefaultEntry().GetPtr<void>(name).get();
    }
    /* NULL unless the field has that signature. */
    template <class T> T *value(const std::string &name, const std::string &expected) const {
        const ROOT::RNTupleDescriptor &about = reader->GetDescriptor();
        const std::string own = signature(about, about.FindFieldId(name));
        return own.substr(std::min(own.find('{'), own.size())) == expected ? static_cast<T *>(value(name)) : nullptr;
    }
};

class RNTupleCopy : public TreeCopy {
  public:
    RNTupleCopy(const RootFile &like, const std::string &tree, RootFile &to, const CopyPlan &chosen)
        : name(tree), plan(chosen) {
        const Input pattern(like, name, plan);
        fields = pattern.fields;
        std::unique_ptr<ROOT::RNTupleModel> model = ROOT::RNTupleModel::CreateBare();
        for (const std::string &field : pattern.names)
            model->AddField(pattern.reader->GetModel().GetConstField(field).Clone(field));
        for (size_t i = 0; plan.added && i < plan.added->size(); i++)
            model->AddField(std::make_unique<ROOT::RVectorField>((*plan.added)[i].name,
                                                                 field_for({"_0", CP_F32, (*plan.added)[i].type})));
        ROOT::RNTupleWriteOptions options;
        options.SetCompression(to.file->GetCompressionSettings());
        options.SetApproxZippedClusterSize(CLUSTER_BYTES);
        writer = ROOT::RNTupleWriter::Append(std::move(model), name, *to.file, options);
        values = writer->GetModel().CreateBareEntry();
        for (size_t i = 0; plan.added && i < plan.added->size(); i++)
            values->BindRawPtr<void>((*plan.added)[i].name, &(*plan.added)[i].bytes);
        for (const ROOT::RFieldBase &field : writer->GetModel().GetConstFieldZero())
            describe_class(field, to);
    }

    uint64_t enter(const RootFile &from) override {
        input = std::make_unique<Input>(from, name, plan);
        if (input->fields != fields)
            throw Failure(text(from.path, ": its fields differ from those of the other files"));
        for (const std::string &field : input->names)
            values->BindRawPtr<void>(field, input->value(field));
        return input->reader->GetNEntries();
    }
    void take(uint64_t entry) override {
        input->reader->LoadEntry(entry);
        fill();
    }
    void close() override {
        writer->CommitDataset();
    }
    void fill() {
        writer->Fill(*values);
    }

    std::unique_ptr<Input> input;

  private:
    /* A reader with a later version of the class needs the file's description of it. */
    static void describe_class(const ROOT::RFieldBase &field, RootFile &to) {
        TClass *kind = dynamic_cast<const NamedRecord *>(&field)
                           ? TClass::GetClass(field.GetTypeName().c_str(), true, true)
                           : nullptr;
        if (TVirtualStreamerInfo *info = kind ? kind->FindStreamerInfo(field.GetTypeChecksum()) : nullptr)
            info->ForceWriteInfo(to.file);
    }

    std::string name, fields;
    CopyPlan plan;
    std::unique_ptr<ROOT::RNTupleWriter> writer;
    std::unique_ptr<ROOT::REntry> values;
};

/* These give NULL for another layout. */
std::vector<CollectionRow> *rows_of(const Input &lists) {
    return lists.value<std::vector<CollectionRow>>(
        COLLECTION_LIST, "{podio::root_utils::CollectionWriteInfo _0{std::uint32_t collectionID;std::string dataType;"
                         "bool isSubset;std::uint32_t schemaVersion;std::string name;std::string storageType;}}");
}

Names *keys_of(const Input &parameters) {
    return parameters.value<Names>("GPStringKeys", "{std::string _0;}");
}

std::vector<Names> *values_of(const Input &parameters) {
    return parameters.value<std::vector<Names>>("GPStringValues", "{std::vector<std::string> _0{std::string _0;}}");
}

class RNTupleStorage : public Storage {
    uint64_t count(const RootFile &file, const std::string &tree) const override {
        return Input(file, tree).reader->GetNEntries();
    }

    std::unique_ptr<TreeCopy> start(const RootFile &like, const std::string &tree, RootFile &to,
                                    const CopyPlan &plan) const override {
        return std::make_unique<RNTupleCopy>(like, tree, to, plan);
    }

    Metadata read_metadata(const RootFile &from) const override {
        Metadata found;
        const Input lists(from, PODIO_METADATA);
        lists.reader->LoadEntry(0);
        if (rows_of(lists))
            found.collections = *rows_of(lists);
        if (!contains(from.trees(), METADATA))
            return found;
        const Input parameters(from, METADATA);
        if ((found.has_parameters =
                 parameters.reader->GetNEntries() == 1 && keys_of(parameters) && values_of(parameters))) {
            parameters.reader->LoadEntry(0);
            found.keys = *keys_of(parameters);
            found.values = *values_of(parameters);
        }
        return found;
    }

    void write_metadata(const RootFile &from, RootFile &to, const Metadata &metadata) const override {
        const auto rewrite = [&](const char *tree, const auto &edit) {
            RNTupleCopy copy(from, tree, to, {});
            copy.enter(from);
            copy.input->reader->LoadEntry(0);
            edit(*copy.input);
            copy.fill();
            copy.close();
        };
        rewrite(PODIO_METADATA, [&](const Input &lists) { *rows_of(lists) = metadata.collections; });
        if (metadata.has_parameters)
            rewrite(METADATA, [&](const Input &parameters) {
                *keys_of(parameters) = metadata.keys;
                *values_of(parameters) = metadata.values;
            });
    }
};

} // namespace

const Storage &rntuple_storage() {
    static const RNTupleStorage storage;
    return storage;
}
