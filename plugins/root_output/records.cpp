#include "records.h"

#include <TClass.h>
#include <TInterpreter.h>
#include <TObjArray.h>
#include <TStreamerElement.h>
#include <TStreamerInfo.h>

RecordTypes::RecordTypes(uint32_t schema) {
    const int version = (int)schema;
    const bool renamed = schema >= 6; /* EDM4hep 1.0 made iPhi of phi */
    object_id = {"podio::ObjectID", 1, 0xC1B0BA0F, sizeof(ObjectID), {{"index", CP_I32}, {"collectionID", CP_U32}}};
    vector = {
        "edm4hep::Vector3f", version, 0xAE05C4F4, 3 * sizeof(float), {{"x", CP_F32}, {"y", CP_F32}, {"z", CP_F32}}};
    covariance = {"edm4hep::CovMatrix3f", version, 0xC8ECD6F6, 6 * sizeof(float), {{"values", CP_F32, nullptr, 6}}};
    hit = {"edm4hep::CalorimeterHitData", version, 0xEDDB8E5B, sizeof(HitRecord), {}};
    hit.members = {{"cellID", CP_U64},
                   {"energy", CP_F32},
                   {"energyError", CP_F32},
                   {"time", CP_F32},
                   {"position", CP_F32, &vector},
                   {"type", CP_I32}};
    cluster = {"edm4hep::ClusterData", version, renamed ? 0x05892ADBu : 0x18856CDEu, sizeof(ClusterRecord), {}};
    cluster.members = {{"type", CP_I32},
                       {"energy", CP_F32},
                       {"energyError", CP_F32},
                       {"position", CP_F32, &vector},
                       {"positionError", CP_F32, &covariance},
                       {"iTheta", CP_F32},
                       {renamed ? "iPhi" : "phi", CP_F32},
                       {"directionError", CP_F32, &vector}};
    for (const std::string member : {"shapeParameters", "subdetectorEnergies", "clusters", "hits"})
        cluster.members.insert(cluster.members.end(), {{member + "_begin", CP_U32}, {member + "_end", CP_U32}});
}

namespace {

TStreamerElement *element_for(const RecordType::Member &member) { /* NOLINT(misc-no-recursion) */
    if (member.record)
        return new TStreamerObjectAny(member.name.c_str(), "", 0, class_of(*member.record)->GetName());
    const auto [code, name] = member.type == CP_F32   ? std::pair(TStreamerInfo::kFloat, "float")
                              : member.type == CP_I32 ? std::pair(TStreamerInfo::kInt, "int")
                              : member.type == CP_U32 ? std::pair(TStreamerInfo::kUInt, "unsigned int")
                                                      : std::pair(TStreamerInfo::kULong, "unsigned long");
    auto *element = new TStreamerBasicType(member.name.c_str(), "", 0, code, name);
    element->SetSize((int)cp_type_size(member.type));
    if (member.length) {
        element->SetArrayDim(1);
        element->SetMaxIndex(0, (int)member.length);
        element->SetSize((int)(member.length * cp_type_size(member.type)));
    }
    return element;
}

} // namespace

/* ROOT takes the description as it takes one from a file, and owns it. */
TClass *class_of(const RecordType &type) { /* NOLINT(misc-no-recursion) */
    R__LOCKGUARD(gInterpreterMutex);
    TClass *kind = TClass::GetClass(type.name.c_str(), true, true);
    if (!kind || kind->GetState() < TClass::kEmulated) {
        auto *info = new TStreamerInfo(kind ? kind : new TClass(type.name.c_str(), (Version_t)type.version, true));
        info->SetClassVersion(type.version);
        info->SetOnFileClassVersion(type.version);
        for (const RecordType::Member &member : type.members)
            info->GetElements()->Add(element_for(member));
        info->SetCheckSum(type.checksum); /* ROOT computes it from the C++ class, where an array is a std::array */
        info->BuildCheck();
        kind = TClass::GetClass(type.name.c_str());
    }
    if (!kind || !kind->GetStreamerInfo() || kind->GetStreamerInfo()->GetCheckSum() != type.checksum)
        throw Failure(text("ROOT knows ", type.name, " with other members than schema ", type.version,
                           " has, from another file or from a library; run the job in a process without those"));
    return kind;
}
